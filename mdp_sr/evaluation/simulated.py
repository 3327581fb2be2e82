"""The cost of an index rule on any number of queues, by simulation beside its rivals.

The intervals come from batch means (Law and Kelton 2000, chapter 9). After a warm-up, a run is cut into
b = 20 batches of equal time. If their costs have the mean m and the standard deviation s, the interval is
m +- t s/sqrt(b), with Student's t on b - 1 degrees of freedom.
"""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from mdp_sr.dataset import load_design
from mdp_sr.dataset.queue_design import QueueDesign
from mdp_sr.evaluation.baselines import default_baselines, listed_rules, relabelled, warn_of_stop
from mdp_sr.evaluation.gaps import pooled
from mdp_sr.evaluation.rivals import PATIENCE, Rival, read_rivals
from mdp_sr.formula import Formula, call
from mdp_sr.formula.latex import notebook_table
from mdp_sr.models import Model, Rule, model_of
from mdp_sr.policy.comparison import tabular
from mdp_sr.policy.policy import ThresholdPolicy
from mdp_sr.policy.signature import Signature
from mdp_sr.policy.words import OWN
from mdp_sr.runtime import ConvergenceWarning, InputError, warn, whole_number
from mdp_sr.simulation.large import LargeSystem, Run
from mdp_sr.solver.batch import instances_of, map_instances

BATCHES, _WARM_UP = 20, 3
"""A run is cut into batches of equal time, after so many more to warm up."""
# Student's t at 97.5% with BATCHES - 1 degrees of freedom.
_T_QUANTILE = 2.093
_INSTANCES = 6
_MOST_INSTANCES = 1000
_DOUBLINGS = 2
_QUARTERS = 4
_MOST_CORRELATION = 0.55
"""Of a quarter of a batch with the next. If the memory fades exponentially, that is where a quarter is as
long as the memory. The warm-up is then twelve times as long, and whole batches correlate by 0.16."""


@dataclass(frozen=True, eq=False, repr=False)
class Simulation:
    """Costs with 95% intervals, on common random numbers. The optimum is not known, so there is no E_r.

    Attributes
    ----------
    instances : DataFrame
    table : DataFrame
        For each `instance` and `rule`: its `cost`, and by how many per cent the policy's is `above` that,
        each from `_low` to `_high`. `steady` is False where the cost still drifts, as under an unstable rule.
    ratios : dict
        By rival: the `mean` of `above` over the instances, with an interval from `low` to `high`.
    converged : bool
        Whether every run is steady.

    Examples
    --------
    >>> policy = mdp_sr.ThresholdPolicy.from_formula("dispatch", "(n + 1)/mu")
    >>> design = {"vary": {"queues": 2, "lam": 2, "mu": [9, 1]}}  # It pays to know the speeds.
    >>> mdp_sr.simulate(policy, design, events=50_000, jobs=1).ratios["shortest queue"]["high"] < 0
    True
    """

    instances: pd.DataFrame
    table: pd.DataFrame

    @property
    def ratios(self) -> dict[str, dict[str, float]]:
        """By baseline: the `mean` of `above` over the instances, with an interval from `low` to `high`."""
        rivals = self.table[self.table["rule"] != OWN].groupby("rule", sort=False)
        return {str(label): pooled(rows["above"], rows["above_high"]) for label, rows in rivals}

    @property
    def converged(self) -> bool:
        return bool(self.table["steady"].all())

    def full_table(self) -> pd.DataFrame:
        return self.table.join(self.instances, on="instance")

    def to_latex(self) -> str:
        """`ratios` as a LaTeX `tabular`."""
        header = [r"Its cost, in \% above that of", "mean", r"95\% from", "to"]
        return tabular(header, ([label, *ratio.values()] for label, ratio in self.ratios.items()))

    def _repr_html_(self) -> str:
        return notebook_table(self.table, 4, index=False)

    def __repr__(self) -> str:
        return self.table.to_string(index=False, float_format="{:.4g}".format, max_rows=60)


def simulate(
    policy: ThresholdPolicy,
    design: Any = None,
    *,
    queues: int | None = None,
    rivals: Mapping[str, Any] | None = None,
    baseline: Rule | None = None,
    events: int = 2_000_000,
    seed: int = 0,
    jobs: int | None = None,
) -> Simulation:
    """Simulate an index rule beside its rivals and the model's baselines, on any number of queues.

    Parameters
    ----------
    policy : ThresholdPolicy
    design : Design or its source, default the policy's or the model's
    queues
        In place of the design's instances, take six from its ranges, each with this many queues.
    rivals, baseline
        As for `evaluate`, but each must be an index formula, a policy or a `Tuned` family.
    events
        About how many in each run; up to four times as many if the policy's cost has not settled.
    seed : int
    jobs : int, default all cores

    Returns
    -------
    Simulation

    Examples
    --------
    >>> policy = mdp_sr.ThresholdPolicy.from_formula("dispatch", "n")
    >>> mdp_sr.simulate(policy, queues=10, events=50_000, jobs=1).ratios["shortest queue"]  # The same rule.
    {'mean': 0.0, 'low': 0.0, 'high': 0.0}
    """
    model, seed = policy.load_model(), whole_number("seed", seed, 0)
    loaded = load_design(model, policy.design if design is None else design)
    if not isinstance(loaded, QueueDesign):
        raise InputError(f"{model.name} has no list of queues: use evaluate, with simulate to check it")
    instances = (loaded if queues is None else loaded.resized(queues, _INSTANCES)).instances()
    if len(instances) > _MOST_INSTANCES:
        raise InputError(f"the design has {len(instances):,} instances: simulate {_MOST_INSTANCES:,} at most")
    rules = {OWN: Rival(policy.expanded)} | read_rivals(model, rivals, baseline)
    if others := [label for label, rival in rules.items() if not rival.is_formula]:
        raise InputError(
            f"only an index formula can be simulated, and {others[0]!r:.60} is none: give its text"
        )
    for doubling in range(_DOUBLINGS + 1):
        length = whole_number("events", events, 10_000, 10**10) << doubling
        result = compared(model, instances, rules, length, seed, jobs)
        own = result.table[result.table["rule"] == OWN]
        if (own["steady"] | own["cost"].isna()).all():
            break
    for label, rows in result.table.groupby("rule", sort=False):
        if label == OWN and rows["cost"].isna().any():
            raise InputError(
                "the index is undefined in some state: keep roots, logarithms and divisors valid"
            )
        if count := int((~rows["steady"]).sum()):
            message = (
                f"in {count} of {len(rows)} instances the cost of {label} is undefined or still drifts, so "
                "its interval cannot be trusted: the rule may be unstable, or need more events"
            )
            warn(message, ConvergenceWarning)
    return result


def compared(
    model: type[Model],
    instances: pd.DataFrame,
    rules: Mapping[str, Rival],
    events: int,
    seed: int,
    jobs: int | None,
) -> Simulation:
    """The rules and then the baselines, with the first rule as the policy. An undefined cost is NaN."""
    tasks = list(enumerate(instances_of(model, instances)))
    for label in model.baselines:
        if any(listed_rules(instance, label)[1] for _, instance in tasks):
            warn_of_stop(label, PATIENCE)
    parts = map_instances("Simulating", functools.partial(_rows, rules, events, seed), tasks, jobs)
    return Simulation(instances.reset_index(drop=True), pd.DataFrame([row for rows in parts for row in rows]))


def _rows(rivals: Mapping[str, Rival], events: int, seed: int, task: tuple[int, Model]) -> list[dict]:
    position, instance = task
    model, baselines = model_of(instance), {}
    for label in instance.baselines:
        rules, endless = listed_rules(instance, label)
        baselines[label] = [*islice(rules, PATIENCE if endless else None)]
    baselines = baselines or {label: [rival.rule] for label, rival in default_baselines(model).items()}
    groups = {label: [*rival.rules()] for label, rival in rivals.items()} | relabelled(baselines, rivals)
    output = Signature.of_model(model).outputs["index"]
    system = LargeSystem(instance, output.action)

    def run(rule: Mapping[str, Formula]) -> Run:
        index = rule["index"] if output.sign > 0 else call("neg", rule["index"])
        return Run(system, index, np.random.SeedSequence([seed, position]))

    # All rules run for the same time, which a baseline sets, so that their batches pair up.
    each = events // (BATCHES + _WARM_UP)
    time = max(run(group[0]).advance(math.inf, each)[1] for group in baselines.values())
    costs = {}
    for label, group in groups.items():
        runs = (_batches(run(rule), time, 100 * each) for rule in group)
        costs[label] = min(runs, key=lambda quarters: np.fmin(quarters.mean(), np.inf))
    own, rows = next(iter(costs.values())).mean(axis=1), []
    for label, quarters in costs.items():
        batches = quarters.mean(axis=1)
        mean = batches.mean()
        # The second term is what the rival's own noise adds to the ratio.
        gaps = own - batches - (own.mean() - mean) * (batches - mean) / (mean or 1.0)
        intervals = _interval("cost", batches) | _interval("above", 100 * gaps / abs(mean or 1.0))
        rows.append({"instance": position, "rule": label, **intervals, "steady": _is_steady(quarters)})
    return rows


def _batches(run: Run, time: float, most_events: int) -> np.ndarray:
    """The mean cost in [batch, quarter]."""
    costs = np.full((_WARM_UP + BATCHES, _QUARTERS), np.nan)
    for place in range(costs.size):
        costs.flat[place] = run.advance(time / _QUARTERS, most_events // _QUARTERS)[0]
        if np.isnan(costs.flat[place]):
            return np.full((BATCHES, _QUARTERS), np.nan)
    return costs[_WARM_UP:]


def _interval(name: str, batches: np.ndarray) -> dict[str, float]:
    mean, margin = float(batches.mean()), _T_QUANTILE * float(batches.std(ddof=1)) / math.sqrt(BATCHES)
    return {name: mean, f"{name}_low": mean - margin, f"{name}_high": mean + margin}


def _is_steady(quarters: np.ndarray) -> bool:
    """A slow drift under much noise shows only in whole batches."""
    swings = (series - series.mean() for series in (quarters.ravel(), quarters.mean(axis=1)))
    return all(swing[1:] @ swing[:-1] <= _MOST_CORRELATION * (swing @ swing) for swing in swings)
