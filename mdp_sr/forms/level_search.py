"""The best levels of a form by exact costs: a descent, and then branch and bound (Land and Doig 1960).

A node gives each level a range. Its bound is the least cost of any policy that, in each state, takes an
option that some of those levels would take there, and keeps the limits: the programme of solver/bound.py.
So bound <= cost(levels) for all levels in the node. The node with the least bound is split next, until
that bound reaches the cost of the best rule found.
"""

import heapq
import itertools
import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from mdp_sr.forms.controls import Controls
from mdp_sr.forms.costing import MOST_DOUBT, PolicyCost, PolicyEvaluator
from mdp_sr.forms.descent import Descent, Trial
from mdp_sr.forms.form import LevelForm, Levels
from mdp_sr.runtime.heartbeat import working
from mdp_sr.solver.bound import Bound, Programme
from mdp_sr.solver.space import Space, Truncation, open_sides, resized, space_of, state_count, widened
from mdp_sr.solver.widening import Reaches, truncation_with_break_points

FEW = 2
"""Up to this many levels, the search goes on until it has shown that they are the best."""
FULL_WORK, BRIEF_WORK = 2e9, 2e7
"""As `work_of` counts: about a minute, and half a second."""
_VISITED, _MOST_POINTS = 1e-6, 48
"""The points of a curve that are improved one by one: the share of the time in each, and their number."""
_NOISE, _CLOSED = 1e-9, 1e-7
"""Of a cost: what counts as no gain, and as no gap to a bound, which comes from another truncation."""
_CROWDED, _CLEAR, _NEVER = 1e-8, 1e-3, 10**9
_MOST_FALLS = 20
"""Doublings of a truncation, after which none would fit."""
_DEAR, _SHORT = 1e5, 10
"""Less work than this is mostly that of the call, and a shorter side shows no trend."""


def work_of(system: Controls) -> float:
    """Of evaluating one policy: a call, the tables, and a banded solve. A unit took about 25 ns."""
    band = min(system.space.size / max(axis.size for axis in system.space.truncation), 200)
    return 10_000 + system.problem.tables.target.size + system.space.size * band**2 / 250


class _Node(NamedTuple):
    bound: float
    order: int
    low: np.ndarray
    high: np.ndarray
    near: np.ndarray
    """Levels from which to start."""
    truncation: Truncation


class LevelSearch:
    """From `levels` over the variables of `space`.

    All levels lie in one vector, a point. After `run`, no rule of the form costs `gap` less than the one
    found. If that misses a limit, a gap of 0 shows that all do.
    """

    def __init__(self, evaluator: PolicyEvaluator, levels: Levels, space: Space) -> None:
        self.evaluator, self.space = evaluator, space
        self.gap, self.work = math.inf, 0.0
        self._start_from(levels)

    def _start_from(self, levels: Levels) -> None:
        sizes = [level.size for level in levels.values()]
        owners = np.repeat(list(levels), sizes)
        self.shifts = {key: (owners == key).astype(np.int64) for key in levels}
        self._exact: dict[bytes, Trial] = {}
        forms = self.evaluator.systems[0].level_forms
        self.ends = np.array([forms[key].ends for key in levels], float).repeat(sizes, axis=0).T
        start = self._within_ends(np.rint(np.concatenate([*levels.values()])))
        self.costed = self.evaluator.of_levels(self.levels_at(start), self.space, confirm=False)
        """That of the best point."""
        self.descent = Descent(self._screened, start, self._recorded(start, self.costed))
        self.evaluator.keep_truncations(self.costed)

    def _within_ends(self, point: np.ndarray) -> np.ndarray:
        return point.clip(*self.ends).astype(np.int64)

    def levels_at(self, point: np.ndarray) -> Levels:
        return {key: point[shift > 0] * 1.0 for key, shift in self.shifts.items()}

    def run(self, most_work: float = FULL_WORK) -> "LevelSearch":
        self.most_work = most_work
        with working("Finding the best rule"):
            self._descend()
            while self._covers_more():
                self._descend()
            self._branch()
        for shift in self.shifts.values():
            if shift.sum() == 1 and not self.descent.best.violation:
                self.descent.tighten(shift)
        self._move_to_offers()
        return self

    @property
    def levels(self) -> Levels:
        return self.levels_at(self.descent.point)

    def confirmed(self) -> PolicyCost:
        """The best rule on a wider truncation. If it does worse there, a level past its own meant "never"."""
        costed, levels = self.evaluator.of_levels(self.levels, self.space), self.levels
        if self.descent.best.beats(self._trial(costed)._replace(noise=10 * _CLOSED * costed.gross_cost)):
            for key, form in self.costed.finest.system.level_forms.items():
                (low, high), (first, last) = form.ends, form.levels_on_truncation[[0, -1]]
                ends = np.select([levels[key] <= first, levels[key] >= last], [low, high], levels[key])
                levels[key] = form.on_offer(ends.clip(-_NEVER, _NEVER))
            self.descent.point = np.concatenate([*levels.values()]).astype(np.int64)
            costed = self.evaluator.of_levels(levels, self.space)
        return costed

    def exact(self, point: np.ndarray, *, widest: bool = False) -> Trial:
        """With `widest`, its truncation is kept for the next trials, though the point is no better."""
        if (point := self._within_ends(point)).tobytes() not in self._exact:
            costed = self.evaluator.of_levels(self.levels_at(point), self.space, confirm=False)
            self._take(point, costed)
            if widest:
                self.evaluator.keep_truncations(costed)
        return self._exact[point.tobytes()]

    def _screened(self, point: np.ndarray) -> Trial:
        """A nearly unstable rule takes long to cost. So only one that may win gets a wider truncation."""
        if (point := self._within_ends(point)).tobytes() in self._exact or self.evaluator.has_rare_bound:
            return self.exact(point)
        costed = self.evaluator.on_truncation(self.levels_at(point), self.space)
        if costed.converged and costed.cost_doubt <= MOST_DOUBT:
            self._take(point, costed)
        elif self.descent.best.beats(rough := self._trial(costed)):
            return rough
        return self.exact(point)

    def _take(self, point: np.ndarray, costed: PolicyCost) -> None:
        if self.descent.offer(point, self._recorded(point, costed)):
            self.costed = costed
            self.evaluator.keep_truncations(costed)

    def _recorded(self, point: np.ndarray, costed: PolicyCost) -> Trial:
        if not costed.converged:  # It went through every truncation that fits.
            self.work += BRIEF_WORK / 2
        return self._exact.setdefault(point.tobytes(), self._trial(costed))

    def _trial(self, costed: PolicyCost) -> Trial:
        self.work += sum(work_of(part.system) for part in costed.costings)
        return Trial(costed.cost, costed.misses, _NOISE * costed.gross_cost)

    def _descend(self) -> None:
        descent, few = self.descent, self.descent.point.size <= FEW
        strides = (1,) if few else (1, 4, 16)
        shifts = [stride * shift for stride in strides for shift in self.shifts.values()]

        def single_steps() -> np.ndarray:
            return np.vstack([self.steps(key, self.visited(key, self.costed)[0]) for key in self.shifts])

        if not few:
            descent.repair(np.vstack([single_steps(), *self.shifts.values()]))
        descent.shift(shifts)
        while descent.point.size > 1 and (few or self.work < self.most_work):
            if not descent.reshape(single_steps()):
                break
            descent.shift(shifts)

    def descend_from(self, point: np.ndarray) -> None:
        """Keep the better of the best point, and where a fresh descent ends."""
        before = self.descent, self.costed, self._exact, self.evaluator.systems
        self._start_from(self.levels_at(point))
        self._descend()
        if not self.descent.best.beats(before[0].best):
            self.descent, self.costed, self._exact, self.evaluator.systems = before

    def _covers_more(self) -> bool:
        """Give the curves a point for each state that the search has come to, and say if any was new."""
        old, new, declared = (
            self.space,
            space_of(self.evaluator.truncation),
            self.evaluator.instance.thresholds,
        )
        if all(old.axes[name] == new.axes[name] for part in declared.values() for name in part.over):
            return False
        levels, self.space = self.levels, new
        self._start_from({k: levels[k][old.nearest_rows(new.grid(declared[k].over))] for k in levels})
        return True

    def _move_to_offers(self) -> None:
        forms, levels = self.costed.finest.system.level_forms, self.levels
        self.descent.point = np.concatenate([forms[k].on_offer(levels[k]) for k in levels]).astype(np.int64)

    def visited(self, key: str, costed: PolicyCost) -> tuple[np.ndarray, np.ndarray]:
        """The likeliest rows of a curve, or all that a short one can come to, and their shares of time."""
        outcome = costed.finest.outcome
        shares = self.evaluator.by_row(costed, self.space, key, outcome.probability)
        on_the_way = outcome.passing + 1e-30 * outcome.reached
        weights = shares + self.evaluator.by_row(costed, self.space, key, on_the_way)
        count = np.count_nonzero(weights > (_VISITED if weights.size > _MOST_POINTS else 0))
        rows = np.sort(np.argsort(-weights, kind="stable")[: np.clip(count, 1, _MOST_POINTS)])
        return rows, shares[rows]

    def steps(self, key: str, rows: np.ndarray) -> np.ndarray:
        places = np.flatnonzero(self.shifts[key])[rows]
        return (places[:, None] == np.arange(self.descent.point.size)).astype(np.int64)

    def _branch(self) -> None:
        """Best bound first. While no rule keeps the limits, the bounds only ask whether one can."""
        self._move_to_offers()
        tree, order, self.work, unsettled = _Tree(self), itertools.count(0, -1), 0.0, math.inf
        seeking = self.descent.best.violation > 0
        if not self.costed.converged:  # Most likely no rule is stable, which no bound can show.
            most = 5 * BRIEF_WORK
        else:
            most = math.inf if seeking or self.descent.point.size <= FEW else BRIEF_WORK
        nodes = [
            _Node(-math.inf, next(order), *ends, self.descent.point, tree.truncation) for ends in tree.roots()
        ]
        heapq.heapify(nodes)
        while nodes and nodes[0].bound < tree.closing and self.work < min(most, self.most_work):
            if (children := tree.children(node := heapq.heappop(nodes))) is None:
                unsettled = min(unsettled, node.bound)
            for child in children or ():
                heapq.heappush(nodes, child._replace(order=next(order)))
            if seeking and not self.descent.best.violation:
                self._descend()
                return self._branch()
        least = min([unsettled, *(node.bound for node in nodes)])
        self.gap = 0.0 if least >= tree.closing else tree.ceiling - least
        return None


class _Tree:
    """The bounds and the splits of a search's nodes, on the finest expansion into phases."""

    def __init__(self, search: LevelSearch) -> None:
        self._search, costed = search, search.costed
        system = costed.finest.system if costed.converged else search.evaluator.systems[-1]
        self._bounds, self._relaxed = costed.finest_bounds, dict[Truncation, tuple[Controls, Programme]]()
        self._offset = costed.finest.cost - costed.cost if math.isfinite(costed.cost) else 0.0
        self.truncation = truncation_with_break_points(
            system, costed.finest.outcome if costed.converged else None
        )
        self._system = system
        if self.truncation == system.space.truncation:
            self._relaxed[self.truncation] = system, Programme(system, self._bounds)

    @property
    def ceiling(self) -> float:
        best = self._search.descent.best
        return math.inf if best.violation else best.cost + self._offset

    @property
    def closing(self) -> float:
        """A node with such a bound holds no better rule."""
        outcome = self._search.costed.finest.outcome
        return self.ceiling - (_CLOSED * outcome.scale + _NOISE * outcome.gross) * outcome.duration

    def roots(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """A few levels are mostly the best already, so the ranges around them are quickest to rule out."""
        search, point = self._search, self._search.descent.point
        low, high = search.ends
        if point.size > FEW or search.descent.best.violation:
            yield low, high
            return
        for place, level in enumerate(point):
            *beside, (low, high) = self._split(self._system.level_forms, low, high, place, level)
            yield from beside

    def children(self, node: _Node) -> list[_Node] | None:
        """Empty if the node holds no better rule. None if no truncation that fits can tell."""
        search, near = self._search, node.near.clip(node.low, node.high)
        if (children := self._children_on_half(node, near)) is not None:
            return children
        bound, allowed, crowded = self._bound(node, near)
        while bound.cost >= self.closing:
            if not crowded:
                return []
            if not (truncation := self._wider(node.truncation, crowded)):
                return None
            node, narrow = node._replace(truncation=truncation), bound
            bound, allowed, crowded = self._bound(node, near)
            if bound.cost >= self.closing and self._stays_up(narrow, bound):
                return []
        system = self._relaxed[node.truncation][0]
        point, split = self._rounded(system, node, bound, allowed)
        node = node._replace(bound=max(bound.cost, node.bound), near=point)
        if split:
            if (
                point.size > FEW
                and math.isfinite(bound.cost)
                and not crowded
                and search.work < BRIEF_WORK / 2
            ):
                search.descend_from(point)
            search.descent.at(point)
            parts = self._split(system.level_forms, node.low, node.high, *split)
            return [node._replace(low=low, high=high) for low, high in parts]
        search.exact(point)
        if not crowded or (node.low == node.high).all():
            return []
        return (
            [node._replace(truncation=truncation)]
            if (truncation := self._wider(node.truncation, crowded))
            else None
        )

    def _children_on_half(self, node: _Node, near: np.ndarray) -> list[_Node] | None:
        """Most levels are so poor that half the truncation shows it, at a tenth of the work. None if not.

        The half is compared with a quarter, which must hold the model's break points. It must also hold the
        node's levels, unless the best of them keep clear of the edges.
        """
        system, sides = self._system, open_sides(node.truncation)
        if self._bounds or near.size > FEW or work_of(system) < _DEAR or not sides:
            return None
        room, starts = min(sides.values()) // 4, [axis.start for axis in node.truncation]
        held = max(max(tail.break_point, tail.turn, tail.thickens) for tail in system.tails.values())
        if room <= max(2 * held, _SHORT):
            return None
        half, quarter = (
            node._replace(truncation=resized(node.truncation, {s: far // k for s, far in sides.items()}))
            for k in (2, 4)
        )
        bound, allowed, crowded = self._bound(half, near)
        system, mass = self._relaxed[half.truncation][0], bound.optimum.outcome.probability
        if bound.cost < self.closing:
            point, split = self._rounded(system, node, bound, allowed)
            parts = self._split(system.level_forms, node.low, node.high, *split) if split else ()
            node = node._replace(bound=max(bound.cost, node.bound), near=point)
            return [node._replace(low=low, high=high) for low, high in parts] or None
        is_clear = all(system.space.eighths(mass, side)[0].sum() < _CLEAR for side in crowded)
        if not is_clear and np.abs(np.append(node.low, node.high)[:, None] - starts).max() >= room:
            return None
        return [] if not crowded or self._stays_up(self._bound(quarter, near)[0], bound) else None

    def _stays_up(self, narrow: Bound, wide: Bound) -> bool:
        """The truncation may be what holds a bound up. Then it falls on a wider one, and may fall again."""
        fall = narrow.prices @ (narrow.figures - wide.figures)
        spare = 0.0 if self._bounds else (wide.cost - self.closing) / _MOST_FALLS
        return bool(fall <= _CLOSED * narrow.prices @ np.abs(narrow.figures) + spare)

    def _bound(self, node: _Node, near: np.ndarray) -> tuple[Bound, np.ndarray, Reaches]:
        """With the options that the node allows, and how far the sides that its policy crowds should go."""
        search = self._search
        if node.truncation not in self._relaxed:
            system = Controls(search.evaluator.instance, node.truncation)
            self._relaxed[node.truncation] = system, Programme(system, self._bounds)
        system, programme = self._relaxed[node.truncation]
        low, high, guess = (
            search.evaluator.spread(search.levels_at(point), search.space, system)
            for point in (node.low, node.high, near)
        )
        # No solve is spent on improving the states that nothing leads to.
        allowed, before = system.options_between(low, high) & system.reachable, programme.solves
        np.put_along_axis(allowed, chosen := system.decisions(guess), True, axis=0)
        bound = programme.bound(chosen, self.ceiling, allowed)
        search.work += (programme.solves - before) * work_of(system)
        mass, space = bound.optimum.outcome.probability + bound.optimum.outcome.passing, system.space
        least = _CROWDED * min([1, *(abs(each) for each in self._bounds if each)])
        crowded = (side for side in space.truncated if space.eighths(mass, side)[0].sum() > least)
        reaches = {
            s: int(min(2 * space.truncated[s], system.tails[s].finite, system.tails[s].defined))
            for s in crowded
        }
        return bound, allowed, {side: far for side, far in reaches.items() if far > space.truncated[side]}

    def _wider(self, truncation: Truncation, reaches: Reaches) -> Truncation:
        search, system, wider = self._search, self._relaxed[truncation][0], widened(truncation, reaches)
        # The options may grow with the truncation, and a bound takes many solves.
        affordable = 20 * work_of(system) < search.most_work - search.work
        return wider if affordable and state_count(wider) <= search.evaluator.most_states else ()

    def _rounded(
        self, system: Controls, node: _Node, bound: Bound, allowed: np.ndarray
    ) -> tuple[np.ndarray, tuple[int, float] | None]:
        """The levels that act most like a bound's policies, and where to split the node, if it can be here.

        That is at the level least like them, and in the middle of the time that its range leaves open.
        """
        problem, time = system.problem, np.zeros(allowed.shape)
        for (chance, (_, chosen, outcome)), decision in itertools.product(bound.mixture, problem.choices):
            mass = chance * (outcome.probability + 1e-3 * outcome.passing + 1e-15)
            is_open = allowed[problem.options_of(decision)].sum(axis=0) > 1
            decided = problem.where_decided(decision, chosen, mass)
            time[chosen[decision], system.space.index] += is_open * decided
        point, split, most = node.near.clip(node.low, node.high), None, -1.0
        for key, shift in self._search.shifts.items():
            form, own = system.level_forms[key], np.flatnonzero(shift)
            levels = form.levels_on_truncation
            table = 1e-20 * np.abs(levels - point[own, None])
            np.add.at(table, form.rows_in(self._search.space), form.departures(time))
            inside = (node.low[own, None] <= levels) & (levels <= node.high[own, None])
            table[~inside] = np.inf
            point[own] = np.where(inside.any(axis=1), levels[table.argmin(axis=1)], point[own])
            unlike = np.where(inside.sum(axis=1) > 1, table.min(axis=1).clip(0), -1)
            if unlike[row := unlike.argmax()] > most:
                open_time = np.abs(np.diff(table[row, inside[row]])).cumsum()
                middle = levels[inside[row]][np.searchsorted(open_time, open_time[-1] / 2)]
                split, most = (own[row], middle), unlike[row]
        return point.astype(np.int64), split

    def _split(
        self, forms: Mapping[str, LevelForm], low: np.ndarray, high: np.ndarray, place: int, level: float
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The ranges with one level below a value, above it, and at it."""
        key = next(key for key, shift in self._search.shifts.items() if shift[place])
        before, after = forms[key].neighbours(np.array(level))
        for ends in ((low[place], before), (after, high[place]), (level, level)):
            if ends[0] <= ends[1]:
                lows, highs = low.copy(), high.copy()
                lows[place], highs[place] = ends
                yield lows, highs
