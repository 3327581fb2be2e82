"""How a formula responds to its inputs over a whole design: Sobol indices and monotonicity.

Take independent samples A and B. Let C be B with factor i from A, and D be A with factor i from B. Then

    first = mean((f(A) - mean f(A)) (f(C) - f(B)))/Var f    (Saltelli et al. 2010)
    total = mean((f(A) - f(D))**2)/(2 Var f)                (Jansen 1999)
"""

import numbers
from typing import Any

import numpy as np
import pandas as pd

from mdp_sr.analysis import domain
from mdp_sr.analysis.domain import Point
from mdp_sr.dataset import Design
from mdp_sr.formula.derivatives import derivative
from mdp_sr.policy import ThresholdPolicy
from mdp_sr.policy.tested import tied
from mdp_sr.runtime import InputError, match_name, progress, warn, whole_number

MAX_SAMPLES = 2**20
_REDRAWS = 120
_RESAMPLES = 200
_MONOTONE_POINTS, _MOST_CELLS = 20_000, 2_000_000
_SOBOL_COLUMNS = ["first", "first_low", "first_high", "total", "total_low", "total_high"]


def sobol_indices(
    policy: ThresholdPolicy,
    design: Any = None,
    *,
    at: Point | None = None,
    samples: int = 8192,
    seed: int = 0,
) -> pd.DataFrame:
    """Split the variance of each formula's real value among the factors of a design.

    Points outside the design's constraints are drawn again, which makes the factors dependent: `first` may
    then exceed `total`.

    Parameters
    ----------
    policy : ThresholdPolicy
    design : Design or its source, default the policy's or the model's
    at : mapping, optional
        The state variables to fix. Any other is a factor too, uniform over its range.
    samples
        Rounded up to a power of two.
    seed : int

    Returns
    -------
    DataFrame
        For each `threshold` and `factor`: `first`, Var(E[f | factor])/Var(f), and `total`, E[Var(f | the
        other factors)]/Var(f), each with a 95% bootstrap interval from `_low` to `_high`.

    Examples
    --------
    >>> policy = mdp_sr.ThresholdPolicy.from_formula("admission", "lam + 2*mu")
    >>> design = {"vary": {"lam": {"low": 1, "high": 2}, "mu": {"low": 3, "high": 4}}}
    >>> mdp_sr.sobol_indices(policy, design)["first"].round(2).tolist()  # Variances of 1 to 4.
    [0.2, 0.8]
    """
    domain.require_levels(policy, "a split of the variance")
    count = 1 << (whole_number("samples", samples, 64, MAX_SAMPLES) - 1).bit_length()
    loaded, rows = tied(policy.signature, domain.design_of(policy, design)), []
    for key in policy.formulas:
        sampler = _Sampler(policy, key, loaded, _fixed_states(policy, at or {}), domain.random_numbers(seed))
        rows += [(key, *row) for row in sampler.indices(count)]
    return pd.DataFrame(rows, columns=["threshold", "factor", *_SOBOL_COLUMNS])


def _fixed_states(policy: ThresholdPolicy, at: Point) -> dict[str, float]:
    variables, fixed = policy.signature.variables, {}
    for given, value in at.items():
        name = match_name(given, variables, "state variable")
        if isinstance(value, str) and (modes := variables[name].modes):
            value = modes.index(match_name(value, modes, name))
        if not (isinstance(value, numbers.Real) and float(value).is_integer()):
            raise InputError(f"{name} must be a whole number, got {value!r:.40}")
        fixed[name] = float(value)
    return fixed


class _Sampler:
    """One formula as a function on the unit cube of a design's factors and the free state variables."""

    def __init__(
        self, policy: ThresholdPolicy, key: str, design: Design, fixed: Point, rng: np.random.Generator
    ) -> None:
        self.policy, self.key, self.design, self.fixed, self.rng = policy, key, design, fixed, rng
        self.formula = policy.expanded[key]
        self.states = [name for name in policy.signature.outputs[key].over if name not in fixed]
        self.factors = [*design.factors, *self.states]

    def indices(self, count: int) -> list[tuple[Any, ...]]:
        from scipy.stats import qmc

        if not (width := len(self.factors)):
            return []
        first_draw, second_draw = np.hsplit(qmc.Sobol(2 * width, rng=self.rng).random(count), 2)
        self._check_defined(first_draw)
        everything = np.ones(width, bool)
        base, value = self._redrawn(first_draw, everything)
        control = self._redrawn(second_draw, everything)[1]
        kept = ~np.isnan(value + control)
        base, second_draw, value, control = base[kept], second_draw[kept], value[kept], control[kept]
        terms = []
        with progress(f"Splitting the variance of {self.key}", width) as advance:
            for alone in np.eye(width, dtype=bool):
                same_factor = self._redrawn(np.where(alone, base, second_draw), ~alone)[1]
                same_others = self._redrawn(np.where(alone, second_draw, base), alone)[1]
                # Where no other point was found, the constraints leave the base point next to no room.
                same_factor, same_others = (
                    np.where(np.isnan(f), value, f) for f in (same_factor, same_others)
                )
                terms += [(value - value.mean()) * (same_factor - control), (value - same_others) ** 2 / 2]
                advance()
        if np.ptp(value) <= 1e-12 * np.abs(value).max():
            return [(factor, *[0.0] * len(_SOBOL_COLUMNS)) for factor in self.factors]
        estimates = self._ratios(np.array(terms), (value - value.mean()) ** 2).reshape(width, -1)
        return [(factor, *row) for factor, row in zip(self.factors, estimates.tolist(), strict=True)]

    def _ratios(self, terms: np.ndarray, squares: np.ndarray) -> np.ndarray:
        """For each row of terms: its mean over the variance, and the ends of the interval of that ratio."""
        count = squares.size
        weights = (
            np.bincount(self.rng.integers(count, size=count), minlength=count) for _ in range(_RESAMPLES)
        )
        with np.errstate(invalid="ignore"):
            resampled = [terms @ weight / (squares @ weight) for weight in weights]
        ends = np.nanpercentile(resampled, [2.5, 97.5], axis=0)
        return np.column_stack([terms.sum(axis=1) / squares.sum(), *ends]).clip(0, 1)

    def _values(self, unit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The formula's values, and which points lie in the design."""
        table = self.design.from_unit(unit[:, : len(self.design.factors)])
        feasible = table["feasible"].to_numpy()
        point = {name: table[name].to_numpy(float) for name in self.design.parameters} | dict(self.fixed)
        for name, value in self.fixed.items():
            low, high = domain.state_bounds(self.policy, name, point)
            feasible = feasible & (low <= value) & (value <= high)
        for name, column in zip(self.states, unit.T[len(self.design.factors) :], strict=True):
            point[name] = domain.state_at(self.policy, name, point, column)
        return self.formula.evaluate(point), feasible

    def _redrawn(self, unit: np.ndarray, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Draw the `free` columns again until each point is usable. Its value stays NaN if it never is."""
        found, feasible = self._values(unit)
        unit, values = unit.copy(), np.where(feasible, found, np.nan)
        for _ in range(_REDRAWS):
            if not (pending := np.flatnonzero(np.isnan(values))).size:
                break
            rows = np.repeat(pending, len(unit) // pending.size)  # The fewer are left, the more tries each.
            tries = np.where(free, self.rng.random((rows.size, free.size)), unit[rows])
            found, feasible = self._values(tries)
            usable = np.flatnonzero(feasible & ~np.isnan(found))
            done, first = np.unique(rows[usable], return_index=True)
            unit[done], values[done] = tries[usable[first]], found[usable[first]]
        return unit, values

    def _check_defined(self, unit: np.ndarray) -> None:
        values, feasible = self._values(unit)
        undefined = np.isnan(values[feasible])
        if (~undefined).sum() < 0.01 * len(unit):
            raise InputError(
                f"under 1% of the design's ranges meet its constraints and give {self.key} a value: "
                "narrow the ranges, and check the formula and any fixed state"
            )
        _warn_if_undefined(self.key, undefined)


def _warn_if_undefined(key: str, undefined: np.ndarray) -> None:
    if undefined.any():
        share = f"{100 * undefined.mean():.3g}%"
        message = f"the formula for {key} is undefined on {share} of the design, which is left out"
        warn(message, stacklevel=4)


def monotonicity(policy: ThresholdPolicy, design: Any = None, *, seed: int = 0) -> pd.DataFrame:
    """Check how each formula moves with each input, on up to 20,000 of a design's instances and states.

    A state variable is judged by its steps from x to x + 1, and an index by one queue's own inputs.

    Parameters
    ----------
    policy : ThresholdPolicy
    design : Design or its source, default the policy's or the model's
    seed : int

    Returns
    -------
    DataFrame
        For each `threshold` and `input`: the `trend`, which is "increasing", "decreasing", "constant" or
        "mixed", and the per cent of the points that are `rising` and `falling`.

    Examples
    --------
    >>> trends = mdp_sr.monotonicity(mdp_sr.ThresholdPolicy.from_formula("n-policy", "sqrt(K*lam/h)"))
    >>> trends.set_index("input")["trend"]["h"]
    'decreasing'
    """
    domain.require_thresholds(policy)
    instances, rng, rows = domain.design_of(policy, design).instances(), domain.random_numbers(seed), []
    picked = np.resize(rng.permutation(len(instances)), _MONOTONE_POINTS)
    for key in policy.formulas:
        value, changes = _changes(policy, key, instances, picked, rng)
        _warn_if_undefined(key, np.isnan(value))
        for name, change in changes.items():
            rising, falling = (100 * np.mean(sign * change > 1e-10 * np.abs(value)) for sign in (1, -1))
            trend = ("constant", "increasing", "decreasing", "mixed")[bool(rising) + 2 * bool(falling)]
            rows.append(
                (key, name, "undefined" if np.isnan(change + value).all() else trend, rising, falling)
            )
    return pd.DataFrame(rows, columns=["threshold", "input", "trend", "rising", "falling"])


def _changes(
    policy: ThresholdPolicy, key: str, instances: pd.DataFrame, picked: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The formula's value in a random state of each `picked` instance, and how it moves with each input.

    Among queues it is the index of a random one, by that queue's own inputs.
    """
    signature, formula, names = policy.signature, policy.expanded[key], domain.analysed_names(policy, key)
    slopes = {
        name: derivative(formula, name, signature.each) for name in names if name in signature.parameters
    }
    counts = (
        instances[signature.each[0]].map(len).to_numpy() if signature.each else np.ones(len(instances), int)
    )
    # With no state to draw, an instance says the same each time.
    has_state = signature.outputs[key].over or signature.each
    picked = picked[: _MOST_CELLS // counts.max() if has_state else len(instances)]
    values, changes = [], {name: list[np.ndarray]() for name in names}
    for count in np.unique(counts[picked]):
        rows = instances.iloc[picked[counts[picked] == count]]
        point = {name: np.array(rows[name].tolist(), float).reshape(len(rows), -1) for name in rows}
        for name in signature.outputs[key].over:
            # Cubing favours the low states, where curves bend most.
            unit = rng.random((len(rows), count if name in signature.each else 1)) ** 3
            point[name] = domain.state_at(policy, name, point, unit)
        own = rng.integers(count, size=(len(rows), 1)) == np.arange(count)
        values.append(formula.evaluate(point)[own])
        for name in names:
            if name in slopes:
                scale = np.where(point[name], np.abs(point[name]), 1)
                changes[name].append((slopes[name].evaluate(point) * scale)[own])
            else:
                step = own | (name not in signature.each)
                following = np.minimum(point[name] + step, domain.state_bounds(policy, name, point)[1])
                changes[name].append(formula.evaluate(point | {name: following})[own] - values[-1])
    return np.concatenate(values), {name: np.concatenate(parts) for name, parts in changes.items()}
