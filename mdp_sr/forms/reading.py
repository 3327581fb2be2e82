"""Thresholds read from the optimal values. Values can tell two actions apart where costs cannot."""

from typing import NamedTuple

import numpy as np
from numba import njit

from mdp_sr.forms.rules import Controls, Switch
from mdp_sr.solver.methods import ROUNDING, Optimum, value_scale

KINDS = ("exact", "lower bound", "upper bound", "forced")
EXACT, LOWER, UPPER, FORCED = range(4)

# Two actions that break even within this many levels of a state are tied there.
_TIE = 1e-7
# A regret below this share of a typical step's cost does not decide between two switching points.
_NEGLIGIBLE = 1e-10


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
        home = abs(switch.axis.start - int(switch.level_at(np.array(0))))
        column, kind, crossing = _scan(
            acting, waiting, probability, value_scale(problem, optimum.outcome), home
        )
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
    acting: np.ndarray, waiting: np.ndarray, probability: np.ndarray, scale: float, home: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """In each row: the first column from which to act, its kind, and the real one where that pays."""
    rows, size = acting.shape
    columns, kinds, crossings = np.empty(rows, np.int64), np.empty(rows, np.int64), np.empty(rows)
    extra = np.empty(size)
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
        column = _switching_point(extra, probability[row], _NEGLIGIBLE * scale, home)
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


@njit(cache=True)
def _switching_point(extra: np.ndarray, probability: np.ndarray, negligible: float, home: int) -> int:
    """The column where acting starts to cost no extra, or one past the end if it never does.

    If there are several, it is the one with the least regret, and of equals the nearest to `home`, the
    start: far from there, the truncation can switch the action back.
    """
    best, least = -1, np.inf
    regret, acting = 0.0, False
    for at in range(extra.size + 1):
        acts = at == extra.size or extra[at] <= 0
        if acts and not acting:
            nearer = at < extra.size and abs(at - home) < abs(best - home)
            if best < 0 or regret < least - negligible or (regret <= least + negligible and nearer):
                best, least = at, regret
        if at < extra.size and np.isfinite(extra[at]):
            regret -= extra[at] * probability[at]
            acting = acts
        elif acts:
            acting = True
    return best
