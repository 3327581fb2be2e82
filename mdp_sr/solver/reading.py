"""Thresholds read from the optimal values. Values can tell two actions apart where costs cannot."""

from typing import NamedTuple

import numpy as np
from numba import njit

from mdp_sr.solver.methods import ROUNDING, Optimum, value_scale
from mdp_sr.solver.rules import Controls, Switch

KINDS = ("exact", "lower bound", "upper bound", "forced")
EXACT, LOWER, UPPER, FORCED = range(4)

# Two actions that break even within this many levels of a state are tied there.
_TIE = 1e-7
# States that are never visited still count a little, so that their thresholds are read too.
_LEAST_WEIGHT = 1e-12


class Reading(NamedTuple):
    """One threshold on one box, with an entry for each value of the other variables."""

    level: np.ndarray
    kind: np.ndarray
    target: np.ndarray
    """The real level at which the two actions break even; it rounds to `level`."""
    found: np.ndarray
    """False where the action is never taken in the box."""
    beyond: np.ndarray
    """1 or -1 where the level is at or past the truncation on that side, and otherwise 0."""
    probability: np.ndarray


def read_thresholds(controls: Controls, optimum: Optimum) -> dict[str, Reading]:
    problem, readings = controls.problem, {}
    at_events = np.bincount(problem.post_states(optimum.chosen), optimum.outcome.probability, problem.size)
    overruled: dict[int, np.ndarray] = {}
    for key, switch in reversed(controls.switches.items()):
        probability = (at_events if switch.decision else optimum.outcome.probability)[switch.cells]
        ignored = overruled.setdefault(switch.decision, np.zeros(problem.size, bool))
        others = [option for option in problem.options_of(switch.decision) if option not in switch.options]
        acting, waiting = (
            optimum.values[options].min(axis=0, initial=np.inf)[switch.cells]
            for options in (switch.options, others)
        )
        acting[ignored[switch.cells]] = np.inf
        column, kind, crossing = _scan(acting, waiting, probability, value_scale(problem, optimum.outcome))
        ignored[switch.cells[(np.arange(switch.axis.size) >= column[:, None]) & (acting < np.inf)]] = True
        if switch.sign < 0:
            kind = np.array([EXACT, UPPER, LOWER, FORCED])[kind]
        level, (low, high) = switch.level_at(column), switch.axis.inner
        beyond = ((level > high).astype(int) - (level < low)) * (kind != FORCED)
        found = column < switch.axis.size
        readings[key] = Reading(
            level * 1.0, kind, switch.level_at(crossing), found, beyond, probability.sum(axis=1)
        )
        if key in controls.arguments:
            readings[controls.arguments[key]] = _read_argument(
                controls, switch, optimum, column, readings[key]
            )
    return {key: readings[key] for key in controls.instance.thresholds}


def _read_argument(
    controls: Controls, switch: Switch, optimum: Optimum, column: np.ndarray, owner: Reading
) -> Reading:
    """The best argument in the first state where the action is taken."""
    offered = controls.offered_arguments(switch)
    order, rows = np.argsort(offered), np.arange(column.size)
    states = switch.cells[rows, np.minimum(column, switch.axis.size - 1)]
    values = optimum.values[np.array(switch.options)[order]][:, states]
    least = values.min(axis=0)
    best = np.argmax(values <= least + ROUNDING * np.abs(least), axis=0)
    level = offered[order][best]
    kind = np.select([~owner.found, best == 0, best == offered.size - 1], [FORCED, UPPER, LOWER], EXACT)
    padded = np.pad(values, ((1, 1), (0, 0)), constant_values=np.inf)
    with np.errstate(all="ignore"):
        below, above = padded[best, rows] - least, padded[best + 2, rows] - least
        vertex = np.nan_to_num((below - above) / (2 * (below + above)))
    return Reading(level, kind, level + vertex, owner.found, np.zeros_like(column), owner.probability)


@njit(cache=True, error_model="numpy")
def _scan(
    acting: np.ndarray, waiting: np.ndarray, probability: np.ndarray, scale: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """In each row: the first column from which to act, its kind, and the real column where it starts to pay.

    Where the optimal action switches more than once, the column is the one with the least weighted regret.
    """
    rows, size = acting.shape
    columns, kinds, crossings = np.empty(rows, np.int64), np.empty(rows, np.int64), np.empty(rows)
    extra, regret = np.empty(size), np.empty(size + 1)
    for row in range(rows):
        first_free, last_free = size, -1
        for at in range(size):
            extra[at] = acting[row, at] - waiting[row, at]
            if np.isfinite(extra[at]):
                first_free, last_free = min(first_free, at), at
        for at in range(first_free, last_free + 1):
            slope = abs(extra[at + 1 if at < last_free else max(at - 1, first_free)] - extra[at])
            noise = ROUNDING * (abs(acting[row, at]) + scale) + (_TIE * slope if slope < np.inf else 0.0)
            if np.isfinite(extra[at]) and abs(extra[at]) <= noise:
                extra[at] = 0.0
        regret[size] = 0.0
        for at in range(size - 1, -1, -1):
            too_early = extra[at] if 0 < extra[at] < np.inf else 0.0
            regret[at] = regret[at + 1] + too_early * (probability[row, at] + _LEAST_WEIGHT)
        column, too_late = 0, 0.0
        for at in range(size):
            if -np.inf < extra[at] < 0:
                too_late -= extra[at] * (probability[row, at] + _LEAST_WEIGHT)
            regret[at + 1] += too_late
            if regret[at + 1] < regret[column]:
                column = at + 1
        while column < size and acting[row, column] == np.inf:
            column += 1
        columns[row], crossings[row] = column, column
        if last_free < 0:
            kinds[row] = FORCED
        elif column > last_free:
            kinds[row] = LOWER
        elif column <= first_free:
            kinds[row] = UPPER
            crossings[row] += 0.5 * (extra[column] == 0)
        else:
            kinds[row] = LOWER if extra[column] == 0 else EXACT
            before, after = extra[column - 1], extra[column]
            if 0 < before < np.inf and -np.inf < after <= 0:
                crossings[row] = column - 0.5 + before / (before - after)
    return columns, kinds, crossings
