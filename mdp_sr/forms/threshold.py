"""The form "take this action iff a variable is at or past the level"."""

import math
from collections.abc import Mapping

import numpy as np

from mdp_sr.forms.form import (
    BLURRED,
    EXACT,
    FADED,
    FORCED,
    LOWER,
    UPPER,
    Form,
    LevelForm,
    Levels,
    OptimalCurve,
)
from mdp_sr.models import Model, Threshold
from mdp_sr.runtime import InputError
from mdp_sr.runtime.kernels import kernel
from mdp_sr.solver.methods import ROUNDING, Optimum, value_margins
from mdp_sr.solver.space import Side, Space
from mdp_sr.solver.system import System

SEARCH_FOR_NUMBER, SEARCH_FOR_CURVE = 100_000, 8_000
"""How many states to spend looking for a threshold past the truncation."""

# Two actions that break even within this many levels of a state are tied there.
_TIE = 1e-7
# A regret below this many times the rounding error does not decide between two switching points.
_NEGLIGIBLE = 100
_UNSEEN = 1e-12


class ThresholdForm(LevelForm):
    """Each row of `cells` runs along the variable, ordered so that the action is taken at its far end.

    Each value of the variable has `width` cells: one for each value of the variables that the level ignores.
    """

    def __init__(self, system: System, key: str, others: Mapping[str, Form]) -> None:
        super().__init__(system, key, others)
        declared = system.instance.thresholds[key]
        assert isinstance(declared, Threshold)
        self.axis = system.space.axes[declared.on]
        self.sign, self.origin = (1, self.axis.low) if declared.direction == "above" else (-1, self.axis.high)
        self.cells = _cells(system.space, declared)[:, :: self.sign]
        self._along = self.space.values[declared.on][self.cells[0]].astype(float)
        self._first_allowed = self.problem.first_allowed(self.options)[self.cells]
        self._allowed = self._first_allowed >= 0
        self.width = self.cells.shape[1] // self.axis.size
        self.rest = [o for o in self.problem.options_of(self.decision) if o not in self.options]
        self.limits = limits_of(system.instance, declared)
        self.overruling = [
            f for f in others.values() if isinstance(f, ThresholdForm) and f.decision == self.decision
        ]

    def column_of(self, level: np.ndarray) -> np.ndarray:
        return level - self.origin if self.sign > 0 else self.origin - level

    def acts(self, level: np.ndarray) -> np.ndarray:
        """Which of `cells` are at or past the level of their row, once that is within its limits."""
        limited = self._limited(level)[:, None]
        return self._along >= limited if self.sign > 0 else self._along <= limited

    def choices(self) -> np.ndarray:
        return self._allowed & (self.problem.first_allowed(self.rest)[self.cells] >= 0)

    def switch_past_truncation(self, level: np.ndarray) -> dict[Side, int]:
        level, (low, high) = np.nan_to_num(self._limited(level), nan=self.axis.start), self.axis.inner
        if level.min() <= high and level.max() >= low:
            return {}
        sign, distance = 1 if level.min() > high else -1, min(np.abs(level - self.axis.start).min(), 1e15)
        return {(self.axis.name, sign): int(1.2 * distance) + 64}

    def _limited(self, level: np.ndarray) -> np.ndarray:
        low, high = self.limits
        return level if low == -math.inf == -high else np.minimum(np.maximum(level, low), high)

    def first_guess(self) -> float:
        """A little way from the start: few states recur, so the first evaluation is cheap."""
        return self.axis.start + (math.isqrt(self.axis.size) if self.sign > 0 else 0)

    def decide(self, chosen: np.ndarray, levels: Levels) -> None:
        acts = self.acts(levels[self.key]) & self._allowed
        chosen[self.decision][self.cells[acts]] = self._first_allowed[acts]

    def allow(self, possible: np.ndarray, low: Levels, high: Levels) -> None:
        one, other = (self.acts(end[self.key]) & self._allowed for end in (low, high))
        possible[np.ix_(self.problem.options_of(self.decision), self.cells[one & other])] = False
        possible[self._first_allowed[one | other], self.cells[one | other]] = True

    @property
    def levels_on_truncation(self) -> np.ndarray:
        return np.unique(self._limited(self.origin + self.sign * np.arange(self.axis.size + 1.0)))

    @property
    def ends(self) -> tuple[float, float]:
        levels, (low, high) = self.levels_on_truncation, self.limits
        return low if self.axis.open_low else levels[0], high if self.axis.open_high else levels[-1]

    def departures(self, time: np.ndarray) -> np.ndarray:
        rest = [o for o in self.rest if not any(o in form.options for form in self.overruling)]
        acting, waiting = (
            time[part].sum(axis=0)[self.cells] * self._allowed for part in (self.options, rest)
        )
        before = np.pad(np.cumsum(acting - waiting, axis=1), ((0, 0), (1, 0)))
        columns = self.column_of(self.levels_on_truncation).clip(0, self.axis.size).astype(int)
        return before[:, columns * self.width] + waiting.sum(axis=1, keepdims=True)

    def read(self, optimum: Optimum, others: Mapping[str, OptimalCurve]) -> OptimalCurve:
        problem, axis = self.problem, self.axis
        probability = problem.where_decided(self.decision, optimum.chosen, optimum.outcome.probability)
        acting, waiting = (_least(optimum.values, part) for part in (self.options, self.rest))
        for form in self.overruling:
            states = form.cells[form.acts(others[form.key].level)]
            acting[states[_least(optimum.values, form.options)[states] < np.inf]] = np.inf
        acting, waiting, probability = acting[self.cells], waiting[self.cells], probability[self.cells]
        margins = value_margins(problem, optimum.outcome, ROUNDING)[self.cells]
        if self.width > 1:
            acting, waiting, probability, margins = self._pooled(acting, waiting, probability, margins)
        home = abs(axis.start - self.origin)
        first, column, kind, crossing, blurred = _scan(acting, waiting, probability, margins, home)
        if self.sign < 0:
            kind = np.array([EXACT, UPPER, LOWER, FORCED])[kind]
        onset, level, target = (self.origin + self.sign * at for at in (first, column * 1.0, crossing))
        low, high = axis.inner
        beyond = ((level > high).astype(int) - (level < low)) * (kind != FORCED)
        found, unresolved = first < axis.size, np.where(blurred, ">=" if self.sign > 0 else "<=", "")
        return OptimalCurve(level, kind, target, found, probability.sum(axis=1), onset, beyond, unresolved)

    def _pooled(self, *tables: np.ndarray) -> tuple[np.ndarray, ...]:
        """One column for each value of the variable: the mean over its cells with a choice, by their time."""
        acting, waiting, time, margins = (t.reshape(len(t), self.axis.size, self.width) for t in tables)
        weights = np.isfinite(acting + waiting) * (time + 1e-30 * time.sum(axis=1, keepdims=True) + 1e-200)
        weights[..., 0] += ~weights.any(axis=2)
        weights /= weights.sum(axis=2, keepdims=True)
        acting, waiting = ((np.where(weights > 0, v, 0) * weights).sum(axis=2) for v in (acting, waiting))
        time = time.sum(axis=2)
        # With no time to weigh by, the truncation would set the level. Out there it is only a bound.
        acting[(time < _UNSEEN * time.sum(axis=1, keepdims=True)) & (waiting < np.inf)] = np.inf
        return acting, waiting, time, margins.max(axis=2)

    def hidden_sides(self, curve: OptimalCurve) -> set[Side]:
        budget = SEARCH_FOR_NUMBER if curve.level.size == self.width == 1 else SEARCH_FOR_CURVE
        if self.problem.size >= budget or self.problem.tables.target.size >= 10 * SEARCH_FOR_NUMBER:
            return set()
        return {(self.axis.name, int(side)) for side in set(curve.beyond[curve.matters]) - {0}}

    def settled(self, own: OptimalCurve, wide: OptimalCurve) -> tuple[OptimalCurve, np.ndarray]:
        """Where both truncations put the threshold past the narrow one, its edge is a bound."""
        _, same = super().settled(own, wide)
        if np.count_nonzero(same) == same.size:
            return wide, same
        (low, high), above = self.axis.inner, own.beyond > 0
        bound = ~same & ((above & (wide.level > high)) | ((own.beyond < 0) & (wide.level < low)))
        edge = np.where(above, high + 1, low - 1)
        return wide._replace(
            level=np.where(bound, edge, wide.level),
            target=np.where(bound, edge, wide.target),
            kind=np.where(bound, np.where(above, LOWER, UPPER), wide.kind),
            found=wide.found & ~bound,
        ), same | bound


def _least(values: np.ndarray, options: list[int]) -> np.ndarray:
    return values[options[0]].copy() if len(options) == 1 else values[options].min(axis=0, initial=np.inf)


def limits_of(instance: Model, declared: Threshold) -> tuple[float, float]:
    low, high = declared.limits or (None, None)
    return (
        -math.inf if low is None else np.trunc(instance.value_of(low)),
        math.inf if high is None else np.trunc(instance.value_of(high)),
    )


def _cells(space: Space, declared: Threshold) -> np.ndarray:
    """State numbers, with a row for each value of the variables `over`, along which `on` changes slowest."""
    cells = np.array(0)
    for name, value in declared.at.items():
        axis = space.axes[name]
        choices = list(axis.labels if isinstance(value, str) else range(axis.low, axis.high + 1))
        if value not in choices:
            raise InputError(f"a threshold is at {name}={value!r}: use a value that {name} can take")
        cells += choices.index(value) * space.stride[name]
    along = dict.fromkeys([declared.on, *space.axes])
    return cells + space.table(declared.over, [n for n in along if n not in (*declared.over, *declared.at)])


@kernel
def _scan(
    acting: np.ndarray, waiting: np.ndarray, probability: np.ndarray, margins: np.ndarray, home: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """In each row: the first column that acts, the level's column, its kind, where acting breaks even, and
    whether the two actions have merely come too close to be told apart.

    A bound lies next to the columns that have a choice, so that it admits every level that acts the same.
    """
    rows, size = acting.shape
    columns, kinds, crossings = np.empty(rows, np.int64), np.empty(rows, np.int64), np.empty(rows)
    onsets, extra, blurred = np.empty(rows, np.int64), np.empty(size), np.zeros(rows, np.bool_)
    for row in range(rows):
        first_free, last_free, margin = size, -1, 0.0
        for at in range(size):
            extra[at], margin = acting[row, at] - waiting[row, at], max(margin, margins[row, at])
            if np.isfinite(extra[at]):
                first_free, last_free = min(first_free, at), at
        for at in range(first_free, last_free + 1):
            slope = abs(extra[at + 1 if at < last_free else max(at - 1, first_free)] - extra[at])
            noise = (
                ROUNDING * abs(acting[row, at]) + margins[row, at] + (_TIE * slope if slope < np.inf else 0.0)
            )
            if np.isfinite(extra[at]) and abs(extra[at]) <= noise:
                extra[at] = 0.0
        column = _switching_point(extra, probability[row], _NEGLIGIBLE * margin, home)
        onsets[row] = column
        if last_free >= 0:
            column = min(max(column, first_free), last_free + 1)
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
        if first_free <= column <= last_free and extra[column] == 0 and first_free < last_free:
            noise = ROUNDING * abs(acting[row, column]) + margins[row, column]
            near = extra[column - 1] if column > first_free else 0.0
            far = extra[column + 1] if column < last_free else near
            blurred[row] = abs(far) <= BLURRED * noise and near <= FADED * noise
    return onsets, columns, kinds, crossings, blurred


@kernel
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
