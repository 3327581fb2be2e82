"""The levels at which a log itself keeps the limits at the least cost.

On a log, one more place in a queue can lose more requests, so no figure is taken to be monotone. A run stands
for all the levels that decide alike in the states that it visited, which make a box. The search takes such
boxes out of the space of levels, nearest to the best first, until nothing is left or its work is spent. A
pattern search, in steps that double and halve, leads the way, so that the best is good by then too.
"""

import heapq
import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import permutations, product
from typing import Any, NamedTuple

import numpy as np

from mdp_sr.forms.costing import charge
from mdp_sr.forms.form import LevelForm
from mdp_sr.forms.threshold import ThresholdForm
from mdp_sr.formula import number
from mdp_sr.formula.constants import shifted
from mdp_sr.logs.comparison import outcome
from mdp_sr.logs.running import Rule, Run, Runner
from mdp_sr.models.limits import Limit
from mdp_sr.policy.policy import ThresholdPolicy
from mdp_sr.runtime import InputError, progress

WORK = 100_000_000
"""What a search may spend, in steps of a run. That is about ten seconds."""
# Setting up a run takes as long as this many steps, a tenth more for each stretch, and two a state.
_SETUP = 15_000
# Enough for the pattern search to reach a level of a million, however long the log.
_FEWEST_TRIALS = 60
_MOST_STATES = 300_000
_FAR = 2**40

Point = tuple[float, ...]
"""A level for each threshold, or the shift of its curve."""


class Trial(NamedTuple):
    """The better of two sorts first."""

    miss: float
    cost: float
    size: float
    point: Point
    low: Point
    high: Point
    """All from `low` to `high` give the same run."""


@dataclass
class Search:
    """From a policy's own levels. A curve keeps its shape, and is shifted as a whole.

    The limits must hold over the whole log, and in each of so many equal `stretches` of its time. `tuned` is
    the policy with the best levels, and `found` says how they did.
    """

    runner: Runner
    given: ThresholdPolicy
    limits: Sequence[Limit]
    seed: np.random.SeedSequence
    stretches: int
    work: float
    """What is left to spend."""

    def __post_init__(self) -> None:
        runner, given, values = self.runner, self.given, self.runner.instance.values
        self._most_states = max(_MOST_STATES, runner.system.space.size)
        self._curves = {key: f for key, f in given.expanded.items() if {*f.names} - {*values}}
        self._trials: dict[Point, Trial | None] = {}
        self._best: Trial | None = None
        with progress("Trying levels", None) as self._advance:
            self._descend(self._start())
            radius = self._exhaust()
        if self._best is None:
            raise InputError(f"no levels near those of {given!r} can be run on this log: give other ones")
        thresholds = self._policy_at(self._best.point).predict(values).thresholds
        # A number is saved as `predict` gives it: within its limits, and on offer.
        levels = zip(self._best.point, thresholds.values(), strict=True)
        saved = tuple(at if np.ndim(level) else level for at, level in levels)
        self.tuned: ThresholdPolicy = self._policy_at(saved)
        run = runner.run(Rule.of(self.tuned), self.seed, self.stretches)
        self.found: dict[str, Any] = {
            "thresholds": thresholds,
            "formulas": {key: str(formula) for key, formula in self.tuned.formulas.items()},
            **outcome(runner.instance, run, self.limits),
            "kept": self._best.miss == 0,
            "stretches": self.stretches,
            "worst": [_worst_stretch(runner, run, limit) for limit in self.limits],
            "exhaustive": radius == math.inf,
            "radius": radius,
        }

    def held_out(self) -> list[dict[str, Any]]:
        """Each half is tuned like the whole, in stretches of about that length, and judged on the other."""
        halves, stretches, rows = [*self.runner.halves()], max(self.stretches // 2, 1), []
        searches = {
            name: replace(self, runner=half, stretches=stretches, work=WORK / 4)
            for name, half in zip(("first half", "second half"), halves, strict=True)
        }
        for (tuned_on, own), (tested_on, other) in permutations(searches.items()):
            run = other.runner.run(Rule.of(own.tuned), self.seed, 1)
            there = outcome(other.runner.instance, run, self.limits)
            rows.append(
                {"tuned_on": tuned_on, "tested_on": tested_on, "kept_where_tuned": own.found["kept"]}
                | {key: own.found[key] for key in ("thresholds", "formulas")}
                | there
                | {"kept": all(each["kept"] for each in there["limits"]), "least_cost": other.found["cost"]}
            )
        return rows

    def _start(self) -> Point:
        system = self.runner.system
        levels = system.levels_of(*Rule.of(self.given))
        return tuple(
            0.0
            if key in self._curves
            else float(level[0].clip(*system.level_forms[key].levels_on_truncation[[0, -1]]))
            for key, level in levels.items()
        )

    def _rule_at(self, point: Point) -> Rule:
        """A curve is fixed at the log's parameters, as a number is."""
        values = {key: number(value) for key, value in self.runner.instance.values.items()}
        formulas = {
            key: shifted(self._curves[key].substitute(values), level)
            if key in self._curves
            else number(level)
            for key, level in zip(self.runner.instance.thresholds, point, strict=True)
        }
        return Rule(formulas, self.given.rounding)

    def _policy_at(self, point: Point) -> ThresholdPolicy:
        given, formulas = self.given, dict(self._rule_at(point).formulas)
        return ThresholdPolicy(given.model, formulas, given.signature, given.rounding, system=given.system)

    def _tried(self, point: Point) -> Trial | None:
        """None if it cannot be run, as when its queues grow too long."""
        if point not in self._trials:
            try:
                run = self.runner.run(self._rule_at(point), self.seed, self.stretches, self._most_states)
            except InputError:
                self._trials[point], self.work = None, self.work - _SETUP
                return None
            self._trials[point] = trial = self._trial_of(point, run)
            self._best = min(self._best or trial, trial)
            self.work -= run.steps + _SETUP * (0.9 + self.stretches / 10) + 2 * run.visited.size
            self._advance()
        return self._trials[point]

    def _trial_of(self, point: Point, run: Run) -> Trial:
        runner, low, high, simplest = self.runner, [], [], []
        for (key, level), at in zip(runner.levels.items(), point, strict=True):
            below, above = _alike(runner.system.level_forms[key], level, run.visited)
            low.append(at - below)
            high.append(at + above)
            ends = [end for end in (low[-1], high[-1]) if math.isfinite(end)]
            simplest.append(ends[0] if len(ends) == 1 else at)
        misses = (_worst_stretch(runner, run, limit)["miss"] for limit in self.limits)
        miss, cost = float(sum(map(charge, misses))), float(f"{run.value('cost'):.12g}")
        return Trial(miss, cost, sum(map(abs, simplest)), tuple(simplest), tuple(low), tuple(high))

    def _descend(self, start: Point) -> None:
        """Along one level or two at once, in steps that double after a gain and halve otherwise."""
        ways = [way for way in product((0, 1, -1), repeat=len(start)) if 0 < np.count_nonzero(way) <= 2]
        self._tried(start)
        step = 1
        while step and (best := self._best) and (self.work > 0 or len(self._trials) < _FEWEST_TRIALS):
            points = (
                tuple(at + step * sign for at, sign in zip(best.point, way, strict=True)) for way in ways
            )
            gains = any((trial := self._tried(point)) and trial < best for point in points)
            step = 2 * step if gains else step // 2

    def _exhaust(self) -> float:
        """A radius: every level nearer than this to the best was tried, or acts like one that was."""

        def ranked(low: Point, high: Point) -> tuple[float, Point, Point, Point]:
            assert self._best
            nearest = tuple(map(min, map(max, self._best.point, low), high))
            return math.dist(nearest, self._best.point), nearest, low, high

        if not self._best:
            return 0
        count, failed = len(self._best.point), []
        boxes = [ranked((-math.inf,) * count, (math.inf,) * count)]
        while boxes and self.work > 0:
            (_, point, low, high), before = heapq.heappop(boxes), self._best
            if (trial := self._tried(point)) is None:
                failed.append((low, high))
                continue
            for box in _without(low, high, trial):
                heapq.heappush(boxes, ranked(*box))
            if self._best is not before:
                self._descend(point)
                boxes = sorted(ranked(*box[2:]) for box in boxes)
        left = [*failed, *(box[2:] for box in boxes)]
        return min((ranked(*box)[0] for box in left), default=math.inf)


def _worst_stretch(runner: Runner, run: Run, limit: Limit) -> dict[str, Any]:
    """Where a limit is missed most: in a stretch, counted from 1, or in 0, which is the whole log.

    A stretch in which the figure has no value, as when nothing came, misses nothing.
    """
    values = [run.value(limit.measure), *run.in_blocks(limit.measure)]
    instances = [runner.instance] * len(values)
    if limit.bound.names and len(values) > 2:
        instances[1:] = [each.instance for each in runner.by_stretch(len(values) - 1)]
    places = [place for place, value in enumerate(values) if not math.isnan(value)] or [0]
    misses = {place: limit.miss({limit.measure: values[place]}, instances[place].values) for place in places}
    worst = max(misses, key=misses.__getitem__)
    return {"limit": str(limit), "stretch": worst, "value": float(values[worst]), "miss": misses[worst]}


def _alike(form: LevelForm, level: np.ndarray, visited: np.ndarray) -> tuple[float, float]:
    """How far down and up a level can go before it decides otherwise in a state that was visited."""

    def decisions(shift: float) -> np.ndarray:
        return (
            form.acts(level + shift)
            if isinstance(form, ThresholdForm)
            else form.on_offer(level + shift)[:, None]
        )

    own, matters = decisions(0), visited[form.cells] & form.choices()

    def differs(shift: float) -> bool:
        return bool(((decisions(shift) != own) & matters).any())

    def reach(sign: int) -> float:
        if differs(sign):
            return 0
        if not differs(sign * math.inf):
            return math.inf
        return bisect_left(range(_FAR), True, key=lambda step: differs(sign * step)) - 1

    return reach(-1), reach(1)


def _without(low: Point, high: Point, trial: Trial) -> Iterator[tuple[Point, Point]]:
    """The boxes that make up what is left of one when that of a trial is taken out."""
    for axis, (first, last) in enumerate(zip(trial.low, trial.high, strict=True)):
        if low[axis] < first:
            yield low, _with(high, axis, first - 1)
        if last < high[axis]:
            yield _with(low, axis, last + 1), high
        low, high = _with(low, axis, max(low[axis], first)), _with(high, axis, min(high[axis], last))


def _with(point: Point, axis: int, value: float) -> Point:
    return (*point[:axis], value, *point[axis + 1 :])
