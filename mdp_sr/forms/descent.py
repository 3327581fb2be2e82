"""A search over whole-number levels by exact costs: first to keep the limits, and then for the least cost."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mdp_sr.forms.form import OFFSETS, Levels

FURTHEST = 2**15
_MOST_TRIES, _MOST_REPAIRS = 8, 20
_RATIOS = np.array([1, 2, 3, 5])


class Trial(NamedTuple):
    cost: float
    misses: np.ndarray
    noise: float
    """Costs that differ by less are equal."""

    @property
    def violation(self) -> float:
        return float(self.misses.clip(0).sum()) if math.isfinite(self.cost) else math.inf

    def beats(self, other: "Trial") -> bool:
        own, theirs = self.violation, other.violation
        if own or theirs:
            return own < theirs * (1 - 1e-7)
        return self.cost < other.cost - self.noise


def last_true(holds: Callable[[int], bool]) -> int:
    """The last of 1, 2, ... for which something holds before it first fails, or 0; FURTHEST at the most."""
    low, high = 0, 1
    while holds(high):
        low, high = high, 2 * high
        if low >= FURTHEST:
            return low
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low


def best_shift(levels: Levels, key: str, cost: Callable[[Levels], float], noise: float) -> int:
    """How far to move one formula's levels: for as long as that lowers the cost by more than noise."""
    at = functools.cache(lambda shift: cost(levels | {key: levels[key] + shift}))

    def gains(sign: int, count: int) -> bool:
        return at(sign * count) < at(sign * (count - 1)) - noise

    return min((sign * last_true(functools.partial(gains, sign)) for sign in (1, -1)), key=at)


class Descent:
    """`point` holds the best levels so far, and `best` their trial. A step is a vector to add to it."""

    def __init__(self, trial: Callable[[np.ndarray], Trial], start: np.ndarray, first: Trial) -> None:
        self._trial, self.point, self.best = trial, start, first
        self.known = {start.tobytes(): first}

    def at(self, point: np.ndarray) -> Trial:
        if point.tobytes() not in self.known:
            self.known[point.tobytes()] = self._trial(point)
        return self.known[point.tobytes()]

    def offer(self, point: np.ndarray, trial: Trial) -> bool:
        """Take in an exact trial, and say whether it is the best."""
        self.known[point.tobytes()] = trial
        if trial.beats(self.best):
            self.point, self.best = point, trial
        return self.best is trial

    def along(self, origin: np.ndarray, step: np.ndarray) -> bool:
        """Repeat a step for as long as that gains, and say whether it found a better point."""
        before = self.best
        last_true(lambda k: self.at(origin + k * step).beats(self.at(origin + (k - 1) * step)))
        return self.best is not before

    def shift(self, shifts: Sequence[np.ndarray]) -> None:
        """Move whole curves until no shift gains."""
        while any(self.along(self.point, sign * shift) for shift in shifts for sign in (1, -1)):
            pass

    def repair(self, steps: np.ndarray) -> None:
        """Walk towards the limits by the steps that cost least for what they mend. Bolder ones overshoot."""
        point, here = self.point, self.best
        for _ in range(_MOST_REPAIRS):
            near = point + np.vstack([steps, -steps]) if 0 < here.violation < math.inf else ()
            nearer = [(each, t) for each in near if (t := self.at(each)).violation < 0.999 * here.violation]
            if not nearer:
                return
            prices = [(t.cost - here.cost) / (here.violation - t.violation) for _, t in nearer]
            point, here = nearer[int(np.argmin(prices))]

    def reshape(self, steps: np.ndarray) -> bool:
        """Make the best change that single steps and their sums suggest, and say whether there was one."""
        origin, here, steps = self.point, self.best, np.vstack([steps, -steps])
        trials = [self.at(origin + step) for step in steps]
        sound = np.array([math.isfinite(trial.cost) for trial in trials])
        if sound.any() and math.isfinite(here.cost):
            effects = np.array([[t.cost - here.cost, *(t.misses - here.misses)] for t in trials])[sound]
            counts = np.vstack([*_mixtures(effects, here)])
            costs, misses = counts @ effects[:, 0], here.misses + counts @ effects[:, 1:]
            order = np.lexsort((costs, misses.clip(0).sum(axis=1)))
            hopeful = order[(costs[order] < -here.noise) | (here.violation > 0)]
            moves = {move.tobytes(): move for move in counts[hopeful[: 8 * _MOST_TRIES]] @ steps[sound]}
            any(self.along(origin, move) for move in list(moves.values())[:_MOST_TRIES])
        return self.best is not here

    def tighten(self, shift: np.ndarray) -> None:
        """Of levels that do equally well, take one where a limit binds, or the first of a flat side."""

        def ties(step: np.ndarray, count: int) -> bool:
            return not self.best.beats(self.at(origin + count * step))

        origin, before = self.point, self.best
        for step in (-shift, shift) if before.misses.size else ():
            count = last_true(functools.partial(ties, step))
            if 0 < self.at(origin + (count + 1) * step).violation < math.inf and ties(step, count):
                self.point = origin + count * step
                return
        for step in (shift, -shift):
            flat = all(ties(step, offset) for offset in OFFSETS[OFFSETS > 0])
            if flat and (count := last_true(functools.partial(ties, -step))) < FURTHEST:
                self.point = origin - count * step if self.best is before else self.point
                return


def _mixtures(effects: np.ndarray, here: Trial) -> Iterator[np.ndarray]:
    """How often to take each step: alone, all that gain at some price on the tightest limit, and in pairs."""
    single, costs = np.eye(len(effects), dtype=np.int64), effects[:, 0]
    yield single
    yield (costs < -here.noise)[None] * 1
    if here.misses.size:
        misses = effects[:, 1 + np.argmax(here.misses)]
        trades = costs * misses < 0
        prices = -costs[trades] / misses[trades] * (1 + 1e-9)
        yield (costs + prices[:, None] * misses < 0) * 1
    if here.misses.size or len(effects) <= 8:
        for ratio in _RATIOS:
            yield (single[:, None] + ratio * single).reshape(-1, len(effects))
