"""What it costs to run a formula on a wrong estimate.

The instances are the truth. The formula is given other values, and the policy that results is costed exactly,
against the optimal policy of the truth. So an E_r here includes the formula's own.
"""

import math
import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mdp_sr.analysis import domain
from mdp_sr.analysis.domain import Point
from mdp_sr.analysis.estimates import Estimates, estimated_parameters
from mdp_sr.evaluation.gaps import Gaps, summarise
from mdp_sr.policy import ThresholdPolicy
from mdp_sr.policy.front import STATISTICS
from mdp_sr.runtime import InputError, match_name, progress, whole_number

ERRORS = (-50, -20, -10, -5, 0, 5, 10, 20, 50)
MAX_DRAWS = 100_000
MAX_ERRORS = 1000
# Ratios of estimate to truth, or their inverses, in which the edge of a tolerance is looked for.
_RATIOS = (1.01, 1.02, 1.05, 1.1, 1.15, 1.2, 1.3, 1.5, 1.75, 2, 2.5, 3, 4, 6, 10)
_PRECISION = 1e-3


def _summary(gaps: Gaps) -> dict[str, float]:
    figures = gaps.summary() if gaps.er.size else dict.fromkeys(STATISTICS, math.nan)
    return figures | {"cases": gaps.er.size, "undefined": int(np.isnan(gaps.er).sum())}


def misestimation_cost(
    policy: ThresholdPolicy,
    design: Any = None,
    *,
    at: Point | None = None,
    errors: Iterable[float] = ERRORS,
    parameters: Iterable[str] | None = None,
    seed: int = 0,
    jobs: int | None = None,
) -> pd.DataFrame:
    """Give the E_r of a policy whose formula gets one parameter wrong at a time.

    Parameters
    ----------
    policy : ThresholdPolicy
    design : Design or its source, default 100 of the policy's own instances
        The true values.
    at : mapping, optional
        One true instance, in place of a design.
    errors : list of float, default 0 and 5, 10, 20 and 50 either way
        In per cent of the true value.
    parameters
        By default those that the formulas use, but for whole numbers. "mu[1]" is one queue's value.
    seed : int
    jobs : int, default all cores

    Returns
    -------
    DataFrame
        For each `parameter` and `error`: the figures of `Evaluation.er` over its `cases`, of which the
        `undefined` count as infinite. Among queues, one queue's value is wrong at a time.

    Examples
    --------
    >>> policy = mdp_sr.ThresholdPolicy.from_formula("admission", "0.4*r")
    >>> costs = mdp_sr.misestimation_cost(policy, at={"lam": 1, "mu": 1, "r": 5}, errors=[0, 50])
    >>> costs["mean"].round(6).tolist()  # Levels 2 and 3 cost 8/3 and 11/4.
    [0.0, 3.125]
    """
    percents = [errors] if isinstance(errors, numbers.Real) else list(errors)
    if not 1 <= len(percents) <= MAX_ERRORS:
        raise InputError(f"there are {len(percents):,} errors: give from 1 to {MAX_ERRORS:,}")
    for error in percents:
        if not (isinstance(error, numbers.Real) and -100 < float(error) <= 1e6):
            raise InputError(f"an error is a percentage above -100, such as -20 or 20, got {error!r:.40}")
    keys, estimates = estimated_parameters(policy, parameters), Estimates(policy, design, at, seed, jobs)
    pairs = [(key, float(error)) for key in estimates.singly(keys) for error in percents]
    cases = estimates.cases([{key: 1 + error / 100} for key, error in pairs])
    rows = [
        {"parameter": key, "error": error} | _summary(gaps)
        for (key, error), gaps in zip(pairs, cases, strict=True)
    ]
    return pd.DataFrame(
        rows, columns=None if rows else ["parameter", "error", *STATISTICS, "cases", "undefined"]
    )


def uncertainty_cost(
    policy: ThresholdPolicy,
    uncertainty: Mapping[str, Any],
    design: Any = None,
    *,
    at: Point | None = None,
    draws: int | None = None,
    seed: int = 0,
    jobs: int | None = None,
) -> pd.DataFrame:
    """Give the E_r of a policy whose estimates of some parameters are random, all at once and independently.

    Parameters
    ----------
    policy : ThresholdPolicy
    uncertainty
        By parameter: the standard error, in per cent, of an unbiased lognormal estimate, or a SciPy
        distribution of estimate/truth. Each queue's value is drawn on its own.
    design, at : Design or its source, and mapping, optional
        The true values, as for `misestimation_cost`.
    draws : int, default 1,000 over the number of instances, and at least 32
        Every instance meets the same ones, a Latin hypercube.
    seed : int
    jobs : int, default all cores

    Returns
    -------
    DataFrame
        As from `misestimation_cost`, with a row for "exact" and one for "uncertain" `estimates`.

    Examples
    --------
    >>> policy = mdp_sr.ThresholdPolicy.from_formula("admission", "0.4*r")
    >>> costs = mdp_sr.uncertainty_cost(policy, {"r": 10}, at={"lam": 1, "mu": 1, "r": 5}, draws=100)
    >>> costs["max"].round(6).tolist()  # Some estimate gives the level 3.
    [0.0, 3.125]
    """
    if not uncertainty:
        raise InputError("no parameter is uncertain: give one, such as lam=10 for a standard error of 10%")
    keys = estimated_parameters(policy, uncertainty)
    laws = {key: _law(key, stated) for key, stated in zip(keys, uncertainty.values(), strict=True)}
    if draws is not None:
        whole_number("draws", draws, 1, MAX_DRAWS)
    estimates, rng = Estimates(policy, design, at, seed, jobs), domain.random_numbers(seed)
    laws = {own: law for key, law in laws.items() for own in estimates.singly([key])}
    count = draws or max(32, 1000 // len(estimates.instances))
    columns = {key: law.ppf((rng.permutation(count) + 0.5) / count) for key, law in laws.items()}
    if wrong := [key for key, column in columns.items() if not np.isfinite(column).all()]:
        raise InputError(
            f"the distribution of {wrong[0]} gives values that are not finite: check its parameters"
        )
    exact, *cases = estimates.cases([{}, *pd.DataFrame(columns).to_dict("records")])
    rows = {"exact": exact, "uncertain": Gaps.joined(cases)}
    return pd.DataFrame([{"estimates": label} | _summary(gaps) for label, gaps in rows.items()])


def _law(key: str, stated: Any) -> Any:
    from scipy import stats

    if hasattr(stated, "ppf"):
        return stated
    if not (isinstance(stated, numbers.Real) and 0 <= float(stated) <= 1000):
        raise InputError(f"the standard error of {key} must be from 0 to 1000 per cent, got {stated!r:.40}")
    variance = math.log1p((float(stated) / 100) ** 2)
    return stats.lognorm(max(math.sqrt(variance), 1e-300), scale=math.exp(-variance / 2))


@dataclass
class _Edge:
    """The search along one side of one parameter. Ratios are 1 or more, and inverted for the low side."""

    key: str
    side: int
    inside: float = 1.0
    outside: float = math.inf

    def next_ratio(self) -> float | None:
        if math.isinf(self.outside):
            return next((ratio for ratio in _RATIOS if ratio > self.inside), None)
        is_wide = self.outside > self.inside * (1 + _PRECISION)
        return math.sqrt(self.inside * self.outside) if is_wide else None

    @property
    def ratio(self) -> float:
        """Of estimate to truth; 0 or infinity if the bound was never passed."""
        return (self.inside if self.outside < math.inf else math.inf) ** self.side


def tolerances(
    policy: ThresholdPolicy,
    bound: float = 1.0,
    design: Any = None,
    *,
    at: Point | None = None,
    statistic: str = "p95",
    parameters: Iterable[str] | None = None,
    seed: int = 0,
    jobs: int | None = None,
) -> pd.DataFrame:
    """Find how wrong each parameter may be, alone, before E_r first passes a bound or a limit is missed.

    Parameters
    ----------
    policy : ThresholdPolicy
    bound
        On E_r, in per cent.
    design, at, parameters : as for `misestimation_cost`, optional
    statistic
        What is bounded, over several instances: "median", "p95", "mean" or "max".
    seed : int
    jobs : int, default all cores

    Returns
    -------
    DataFrame
        For each `parameter`, `error_low` and `error_high` in per cent, to a thousandth of the estimate. They
        are -100 and infinity if a factor of 10 does no harm, and NaN if the true values already pass the
        bound. With one instance, `low` and `high` are the estimates themselves.

    Examples
    --------
    >>> policy = mdp_sr.ThresholdPolicy.from_formula("admission", "0.4*r")  # It is 2 from 1.5 to 2.5.
    >>> mdp_sr.tolerances(policy, at={"lam": 1, "mu": 1, "r": 5}).filter(like="error").round()
       error_low  error_high
    0      -25.0        25.0
    """
    if not (isinstance(bound, numbers.Real) and 0 < bound < math.inf):
        raise InputError(f"the bound on E_r must be a positive percentage such as 1, got {bound!r:.40}")
    statistic = match_name(statistic, STATISTICS, "statistic")
    keys, estimates = estimated_parameters(policy, parameters), Estimates(policy, design, at, seed, jobs)
    edges = {key: (_Edge(key, -1), _Edge(key, 1)) for key in estimates.singly(keys)}

    def within(gaps: Gaps) -> bool:
        return gaps.er.size > 0 and summarise(gaps.strict)[statistic] <= bound

    attainable = within(estimates.cases([{}])[0])
    searching = [edge for pair in edges.values() for edge in pair] if attainable else []
    with progress("Trying wrong estimates", None) as advance:
        while trials := [(edge, ratio) for edge in searching if (ratio := edge.next_ratio())]:
            cases = estimates.cases([{edge.key: ratio**edge.side} for edge, ratio in trials])
            for (edge, ratio), gaps in zip(trials, cases, strict=True):
                edge.inside, edge.outside = (ratio, edge.outside) if within(gaps) else (edge.inside, ratio)
            advance(len(trials))
    ratios = np.array([[edge.ratio if attainable else np.nan for edge in pair] for pair in edges.values()])
    low, high = ratios.reshape(-1, 2).T
    table = pd.DataFrame(
        {"parameter": list(edges), "error_low": 100 * (low - 1), "error_high": 100 * (high - 1)}
    )
    if len(estimates.instances) == 1:
        truth = np.array([estimates.truth(key)[0] for key in edges])
        with np.errstate(invalid="ignore"):
            ends = np.where(truth == 0, 0 * low, [truth * low, truth * high])
        table = table.assign(value=truth, low=ends.min(axis=0), high=ends.max(axis=0))
    return table
