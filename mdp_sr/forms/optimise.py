"""Solving one instance: widen its truncation until the cost and the thresholds settle."""

import math
import warnings
from typing import NamedTuple

import numpy as np

from mdp_sr.forms.costing import carried, cost_of_levels, measures_of, regret_rates
from mdp_sr.forms.reading import KINDS, LOWER, UPPER, Reading, read_thresholds
from mdp_sr.forms.rules import Controls, Levels
from mdp_sr.forms.shifts import OFFSETS, shift_costs
from mdp_sr.forms.solution import Curve, Solution
from mdp_sr.forms.truncation import Widener
from mdp_sr.models import Model, load_model
from mdp_sr.runtime import ConvergenceWarning, InputError, MdpSrWarning
from mdp_sr.solver.methods import Method, Optimum, method_named
from mdp_sr.solver.space import Box, Side, box_text, first_box, state_count
from mdp_sr.solver.unit_check import check_units

SETTLED = 1e-8
"""The cost has settled when a box half as wide again changes it by less than this, relatively."""
VISITED = 1e-7
"""The part of a curve where the system spends more than this share of its time should settle too."""

# How many states to spend looking for a threshold past the truncation, for one number and for a curve.
_SEARCH_FOR_NUMBER, _SEARCH_FOR_CURVE = 100_000, 8_000
# At a tie the least change flips the level, so there it is enough that the break-even point has settled.
_NEAR_TIE = 0.01


class _Stage(NamedTuple):
    controls: Controls
    optimum: Optimum
    readings: dict[str, Reading]

    @property
    def levels(self) -> Levels:
        return {key: reading.level for key, reading in self.readings.items()}

    def grid(self, key: str) -> dict[str, np.ndarray]:
        return self.controls.space.grid(self.controls.instance.thresholds[key].over)


def solve(instance: Model, *, method: str = "pi") -> Solution:
    """Find the optimal policy of an instance, such as `Admission(lam=1, mu=2)`.

    `method` is "pi" (policy iteration), "vi" (relative value iteration) or "hiive". An unbounded
    variable is truncated, and widened until the cost and the thresholds settle. If they do not, or if
    the policy is not of the declared form, a warning says so.
    """
    solution = solve_quietly(instance, method_named(method))
    for note in solution.notes:
        warnings.warn(f"{instance!r}: {note}", MdpSrWarning if solution.converged else ConvergenceWarning, 2)
    return solution


def solve_quietly(
    instance: Model, method: Method, priced: bool = False, most_states: float = math.inf
) -> Solution:
    if not isinstance(instance, Model):
        raise InputError(
            f"solve needs a model with its parameters, such as MyModel(lam=1); got {instance!r:.60}"
        )
    load_model(type(instance))
    check_size(instance, state_count(first_box(instance)), most_states)
    check_units(instance)
    stage, widener = _solve_on(instance, first_box(instance), method), Widener()
    confirmed = stage
    while stage.controls.space.truncated and stage.optimum.converged:
        sides = widener.crowded_sides(stage.controls, stage.optimum.chosen, stage.optimum.outcome)
        sides |= _sides_hiding_thresholds(stage)
        box = widener.next_box(
            stage.controls, sides or stage.controls.space.truncated, None if sides else 1.5
        )
        if box is None:
            cause = (
                f"the cost and thresholds had not settled at {box_text(stage.controls.space.box)}, so the "
                "result is not exact; the system may be unstable: check its load"
            )
            return _summarise(stage, stage, cause)
        check_size(instance, state_count(box), most_states)
        confirmed, stage = stage, _solve_on(instance, box, method, stage)
        if not sides and stage.optimum.converged and _agree(confirmed, stage):
            break
    if not stage.optimum.converged:
        cause = f"no convergence in {stage.optimum.iterations:,} iterations, so the policy may not be optimal"
        return _summarise(stage, stage, cause)
    return _summarise(confirmed, stage, "", priced)


def check_size(instance: Model, states: int, most_states: float) -> None:
    if states > most_states:
        raise InputError(f"{instance!r} needs more than {most_states:,} states")


def _solve_on(instance: Model, box: Box, method: Method, previous: _Stage | None = None) -> _Stage:
    controls = Controls(instance, box)
    guess = (
        carried(previous.controls, previous.levels, controls.space) if previous else controls.first_guess()
    )
    optimum = method(controls.problem, controls.policy(guess))
    return _Stage(controls, optimum, read_thresholds(controls, optimum))


def _matters(reading: Reading) -> np.ndarray:
    return (reading.probability > VISITED) | (reading.level.size == 1)


def _sides_hiding_thresholds(stage: _Stage) -> set[Side]:
    return {
        (stage.controls.switch_of(key).axis.name, int(side))
        for key, reading in stage.readings.items()
        if stage.controls.space.size < (_SEARCH_FOR_NUMBER if reading.level.size == 1 else _SEARCH_FOR_CURVE)
        and stage.controls.problem.tables.target.size < 10 * _SEARCH_FOR_NUMBER
        for side in set(reading.beyond[_matters(reading)]) - {0}
    }


def _confirm(key: str, narrow: _Stage, wide: _Stage) -> tuple[Reading, np.ndarray]:
    """The wide box's reading on the narrow box's rows, and the rows on which both boxes agree.

    Where both put the threshold past the narrow box, its edge is a bound.
    """
    old = narrow.readings[key]
    if narrow is wide:
        return old._replace(found=old.found & (old.beyond == 0)), np.ones(old.level.size, bool)
    rows = wide.controls.space.nearest_rows(narrow.grid(key))
    new = Reading(*(column[rows] for column in wide.readings[key]))
    level_settled = (new.level == old.level) | (np.abs(new.target - old.target) < _NEAR_TIE)
    same = level_settled & (new.found == old.found) & (new.beyond == 0)
    same |= ~new.found & ~old.found & (old.beyond == 0)
    low, high = narrow.controls.switch_of(key).axis.inner
    bound = ~same & (((old.beyond > 0) & (new.level > high)) | ((old.beyond < 0) & (new.level < low)))
    edge = np.where(old.beyond > 0, high + 1, low - 1)
    return new._replace(
        level=np.where(bound, edge, new.level),
        target=np.where(bound, edge, new.target),
        kind=np.where(bound, np.where(old.beyond > 0, LOWER, UPPER), new.kind),
        found=new.found & ~bound,
    ), same | bound


def _agree(narrow: _Stage, wide: _Stage) -> bool:
    before, after = narrow.optimum.outcome, wide.optimum.outcome
    if abs(before.gain - after.gain) > SETTLED * after.gross:
        return False
    # Part of a curve can be so flat that no box settles it. In the end that part is left out.
    last_try = wide.controls.space.size > 2 * _SEARCH_FOR_CURVE
    confirmations = (_confirm(key, narrow, wide) for key in narrow.readings)
    return all(
        agreed[_matters(reading)].all() or (last_try and agreed.size > 1 and agreed.any())
        for reading, agreed in confirmations
    )


def _curve(key: str, narrow: _Stage, wide: _Stage, prices: np.ndarray) -> Curve:
    reading, keep = _confirm(key, narrow, wide)
    level, kind, target, found, _, probability = (column[keep] for column in reading)
    over = {name: values[keep] for name, values in narrow.grid(key).items()}
    return Curve(over, level.astype(int), np.array(KINDS)[kind], target, found, probability, prices[keep])


def _summarise(narrow: _Stage, wide: _Stage, failure: str, priced: bool = False) -> Solution:
    controls, optimum = wide.controls, wide.optimum
    problem, outcome = controls.problem, optimum.outcome
    prices = {key: np.full((level.size, OFFSETS.size), np.nan) for key, level in narrow.levels.items()}
    if priced:
        prices = shift_costs(narrow.controls, narrow.optimum, narrow.levels)
    curves = {key: _curve(key, narrow, wide, prices[key]) for key in wide.readings}
    cost = threshold_cost = problem.cost_of(outcome.gain)
    exceptions = [] if failure else _exceptions(narrow, wide)
    if failure:
        notes = [failure]
    elif exceptions:
        threshold_cost = cost_of_levels(controls, wide.levels).cost
        notes = [
            f"the optimal policy is not of the declared threshold form; see {'; '.join(exceptions[:3])}. "
            f"The nearest threshold policy costs {threshold_cost:.10g}, against {cost:.10g}"
        ]
    else:
        notes = [
            f"{key} has no value: its action is never optimal in {box_text(controls.space.box)}"
            for key, curve in curves.items()
            if not curve.found.any()
        ]
    if np.ptp(outcome.gains) > SETTLED * outcome.gross:
        start = controls.space.describe(problem.start)
        notes.append(f"there are several closed classes, and the cost is that from the start state, {start}")
    return Solution(
        cost=cost,
        converged=not failure,
        error_bound=problem.cost_of(
            float(regret_rates(problem, optimum.values, optimum.chosen).sum(axis=0).max())
        ),
        iterations=optimum.iterations,
        measures=measures_of(controls, optimum.chosen, outcome),
        exceptions=exceptions,
        threshold_cost=threshold_cost,
        notes=notes,
        gross_cost=problem.cost_of(outcome.gross),
        box=narrow.controls.space.box,
        levels=narrow.levels,
        curves=curves,
        states=controls.space.size,
    )


def _exceptions(narrow: _Stage, wide: _Stage) -> list[str]:
    """The likeliest states where the thresholds' action is not the best, unless the truncation is why."""
    controls, optimum = wide.controls, wide.optimum
    space, problem = controls.space, controls.problem
    nearest = controls.policy(wide.levels)
    decisions, states = np.nonzero(nearest != optimum.chosen)
    best, own = (optimum.values[policy[decisions, states], states] for policy in (optimum.chosen, nearest))
    wrong = own - best > 1e-6 * (np.abs(best) + optimum.outcome.gross / problem.tables.total.max())
    central = np.ones(states.size, bool)
    for axis in narrow.controls.space.box:
        twice_as_far = 2 * space.values[axis.name][states] - axis.start
        central &= (axis.inner[0] <= twice_as_far) & (twice_as_far <= axis.inner[1])
    wrong &= central | (optimum.outcome.probability[states] > VISITED)
    likeliest = np.flatnonzero(wrong)[np.argsort(-optimum.outcome.probability[states[wrong]], kind="stable")][
        :20
    ]
    options = optimum.chosen[decisions, states]
    return [
        f"state {space.describe(states[k])}, where {problem.option_text(options[k])} is best"
        for k in likeliest
    ]
