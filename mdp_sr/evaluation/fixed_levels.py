"""The best rule of one instance in which every threshold is a number, and none a curve."""

import functools
import math
from collections.abc import Callable, Mapping
from itertools import combinations, product

import numpy as np

from mdp_sr.forms import Solution
from mdp_sr.forms.costing import Coster, Verdict, extrapolated
from mdp_sr.forms.descent import Descent, Trial
from mdp_sr.forms.solution import Curve
from mdp_sr.formula import number
from mdp_sr.policy.signature import Output

_NOISE = 1e-9
_STAIRS = 4
_ROUGH_WIDENING = 3
"""A rough cost is on at most this many times the states of the optimum's box."""

_Point = tuple[int, ...]


def best_fixed_levels(coster: Coster, solution: Solution, outputs: Mapping[str, Output]) -> Verdict:
    """A descent from the mean of each optimal curve, to levels that no step in one or two of them improves.

    A level that is nearly unstable takes a thousand times longer to cost than a good one. So the descent
    first runs on a limited box, which flatters such a level, and goes on only if one of them wins there.
    """
    instance = coster.instance
    limited = Coster(instance, solution.box, _ROUGH_WIDENING * coster.systems[-1].space.size)
    low, high = (
        [default if end is None else np.trunc(end.evaluate(instance.values)) for end in ends]
        for ends, default in (
            ([output.low for output in outputs.values()], -math.inf),
            ([output.high for output in outputs.values()], math.inf),
        )
    )

    def within_limits(levels: np.ndarray) -> _Point:
        return tuple(np.clip(levels, low, high).astype(int).tolist())

    @functools.cache
    def verdict_of(point: _Point, by: Coster) -> Verdict:
        formulas = {key: number(float(level)) for key, level in zip(outputs, point, strict=True)}
        return by.of(formulas, "nearest", confirm=False)

    def descended(point: _Point, by: Coster, cost: Callable[[Verdict], float]) -> _Point:
        def trial(levels: np.ndarray) -> Trial:
            verdict = verdict_of(within_limits(levels), by)
            return Trial(cost(verdict), np.nan_to_num(verdict.misses), _NOISE * verdict.gross_cost)

        # Past a limit all levels cost the same, so a descent that ends there starts again from the limit.
        while (found := within_limits(_local_optimum(Descent(trial, np.array(point))))) != point:
            point = found
        return point

    point = within_limits(np.array([_mean_level(solution.curves[key]) for key in outputs]))
    point = descended(point, limited, lambda v: extrapolated([part.outcome.cost for part in v.costings]))
    if verdict_of(point, limited).converged:
        return verdict_of(point, limited)
    if math.isinf(verdict_of(point, coster).cost):
        stable = descended(point, limited, lambda v: v.cost if v.converged else math.inf)
        if stable == point:
            return verdict_of(point, coster)
        point = stable
    return verdict_of(descended(point, coster, lambda v: v.cost), coster)


def _mean_level(curve: Curve) -> int:
    weights = (curve.probability + 1e-12) * np.where(curve.kind == "forced", 1e-12, 1.0)
    return round(np.average(curve.level, weights=weights)) if weights.size else 0


def _local_optimum(descent: Descent) -> np.ndarray:
    singles = list(np.eye(descent.point.size, dtype=np.int64))
    pairs = [one + sign * other for one, other in combinations(singles, 2) for sign in (1, -1)]
    _descend(descent, singles + pairs)
    if pairs and descent.at().misses.size:
        for (axis, step), sign in product(enumerate(singles), (1, -1)):
            _follow_limit(descent, sign * step, singles[:axis] + singles[axis + 1 :])
    return descent.point


def _descend(descent: Descent, shifts: list[np.ndarray]) -> None:
    steps = [sign * shift for shift in shifts for sign in (1, -1)]
    while any(map(descent.along, steps)):
        pass
    here = descent.at()
    # Neighbours say nothing on a plateau, or while a limit is missed. Only then is a wider look worth it.
    if here.violation or not all(here.beats(descent.at(step)) for step in steps):
        descent.shift(shifts)


def _follow_limit(descent: Descent, step: np.ndarray, others: list[np.ndarray]) -> None:
    """A limit's edge is a staircase of local optima. So move one level, and mend the rest."""
    best, least, no_better = descent.point, descent.at(), 0
    while no_better < _STAIRS:
        descent.point = descent.point + step
        _descend(descent, others)
        no_better += 1
        if descent.at().beats(least):
            best, least, no_better = descent.point, descent.at(), 0
    descent.point = best
