"""Every order of the break points, and the few formulas that they come down to."""

import functools
import itertools
import math
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq

from mdp_sr.derivation import space as spaces
from mdp_sr.derivation.algebra import ONE, SLOTS, Budget, OutOfReach, Rational, variable
from mdp_sr.derivation.arranging import added, constant_term
from mdp_sr.derivation.chain import Chain, Layout
from mdp_sr.derivation.ordering import Bounds, Direction, Ordering, Tie
from mdp_sr.derivation.sequences import Point
from mdp_sr.derivation.space import Space
from mdp_sr.derivation.values import Values
from mdp_sr.formula import Formula, call, name
from mdp_sr.formula.logic import all_of, any_of

MOST_WHOLE, _MOST_CASES = 3, 400
_WINDOW, _APART = 18, 6
"""The grid holds the values this near to each break point. Three numbers that are _APART fit in."""
_TRIALS = 3
Study = Callable[[Values], Any] | None
Quantity = Rational | tuple[object, Rational]
"""A value, or a kind and a value."""


class Case(NamedTuple):
    order: Ordering
    values: Values | None
    totals: dict[str, Rational | None]
    margins: dict[str, Rational | None]
    """By threshold, the advantage of acting at its level. None if there is no choice there."""
    fault: OutOfReach | None = None
    """Why it has no values."""
    findings: Any = None


class Piece(NamedTuple):
    """One formula, which `case` gave, and where it applies unless an earlier piece does."""

    case: Case
    regions: list[Bounds]
    served: list[Case]


def solved(layout: Layout, space: Space, witness: spaces.Values, study: Study = None) -> Case:
    """The case that a witness lies in. A `study` may ask about every other action, and gives the findings."""
    ties: dict[int, Rational] = {}
    while True:
        order = Ordering(space, witness, ties)
        try:
            values = Values(chain := Chain(layout, order), bool(study))
            rows = {key: chain.margin(key) for key in layout.model.thresholds}
            case = Case(order, values, values.totals(), {k: r and values.cost_of(r) for k, r in rows.items()})
            case = case._replace(findings=study and study(values))
            order.refuse_ties()
        except OutOfReach as fault:
            case = Case(order, None, {}, {}, fault)
        except Tie as tie:
            slot = max((gap := tie.args[0]).slots)
            if not order.is_whole(value := gap.solved_for(slot)):
                raise OutOfReach("a break point in it is a multiple of a parameter") from None
            ties = {other: old.put(slot, value) for other, old in ties.items()} | {slot: value}
            continue
        for slot, value in ties.items():
            order.is_zero(variable(slot) - value)
        return case


class Cases:
    """They cover a grid of the whole numbers that is wide enough to meet every order."""

    def __init__(self, layout: Layout, space: Space, budget: Budget, study: Study = None) -> None:
        if len(space.whole) > MOST_WHOLE:
            raise OutOfReach(f"it has more than {MOST_WHOLE} thresholds and whole-number parameters")
        self._layout, self._space, self.all = layout, space, list[Case]()
        self._names = {slot: key for key, slot in space.slots.items()}
        self.poles: dict[str, np.ndarray] = {}
        """Instances at which a base is 1, by parameter and feature."""
        self._lay_out({0})
        while not self._covered.all():
            if budget.passed:
                raise OutOfReach("the time ran out")
            if len(self.all) >= _MOST_CASES:
                raise OutOfReach(f"it has too many orders of its break points: {_MOST_CASES} were not enough")
            row = int(np.argmax(np.where(self._covered, -np.inf, self._spread)))
            self.all.append(case := solved(layout, space, self.point(row, space.samples[0]), study))
            ends = {int(end) for span in case.order.bounds.values() for end in span if math.isfinite(end)}
            if far := [end for end in ends if all(abs(end - old) > _APART for old in self._breaks)]:
                self._lay_out(self._breaks | {far[0]} | {e for e in far if abs(e - far[0]) > _APART})
            self._covered |= self.mask(case.order.bounds)
        self._masks = [self.mask(case.order.bounds) for case in self.all]

    def _lay_out(self, breaks: set[int]) -> None:
        layout, whole = self._layout, self._space.whole
        axis = sorted({at + step for at in breaks for step in range(-_WINDOW, _WINDOW + 1)})
        grid = dict(zip(whole, (a.ravel() for a in np.meshgrid(*[axis] * len(whole))), strict=True))
        named = {self._names[slot]: column for slot, column in grid.items()}
        valid = np.ones(len(axis) ** len(whole), bool)
        for key, column in named.items():
            if p := layout.model.parameters.get(key):
                valid &= (column >= (1 if p.at_least is None else p.at_least)) & (column <= p.at_most)
                valid &= column < p.below
                continue
            for op, limit in layout.signature.outputs[key].limits.items():
                if not layout.signature.is_whole(limit):
                    raise OutOfReach(f"the limit {limit} of {key} is not a sum of whole numbers")
                valid &= (np.greater_equal if op == "max" else np.less_equal)(column, limit.evaluate(named))
        for condition in layout.model.conditions(layout.model.makes_sense_if):
            valid &= condition.holds(named) if set(condition.names) <= named.keys() else True
        bounds = layout.signature.variables[layout.on]
        if bounds.low and bounds.high and {*bounds.low.names, *bounds.high.names} <= named.keys():
            valid &= bounds.low.evaluate(named) <= bounds.high.evaluate(named)
        self._grid = {slot: column[valid] for slot, column in grid.items()}
        columns = list(self._grid.values())
        gaps = [a - b for a, b in (*itertools.combinations(columns, 2), *itertools.product(columns, breaks))]
        # The general cases come first, each with the smallest witness that is not negative.
        self._spread = sum(np.minimum(abs(gap), _APART) for gap in gaps)
        self._spread = self._spread - 1e-4 * sum(np.where(c < 0, 100 - c, c) for c in columns)
        self._breaks, self._covered = breaks, np.zeros(columns[0].size, bool)
        for case in self.all:
            self._covered |= self.mask(case.order.bounds)

    def point(self, row: int, parameters: spaces.Values) -> spaces.Values:
        return [fmpq(int(self._grid[s][row])) if s in self._grid else v for s, v in enumerate(parameters)]

    def rows(self, case: Case) -> list[int]:
        """A few points of the grid in a case."""
        rows = np.flatnonzero(self.mask(case.order.bounds)).tolist()
        return random.Random(0).sample(rows, min(len(rows), _TRIALS))

    def mask(self, bounds: Bounds, points: Mapping[int, np.ndarray] | None = None) -> np.ndarray:
        points = points or self._grid
        inside = np.ones(len(next(iter(points.values()))), bool)
        for direction, (low, high) in bounds.items():
            total = sum(factor * points[slot] for slot, factor in direction)
            inside &= (low <= total) & (total <= high)
        return inside

    def has_choice_above(self, case: Case, key: str) -> bool:
        """Whether, from a level with no choice, raising the threshold leads to one that has."""
        own, at = self._space.slots[key], {s: int(case.order.witness[s]) for s in self._grid}
        line = self.mask({((s, 1),): (v + 1, math.inf) if s == own else (v, v) for s, v in at.items()})
        masks = zip(self.all, self._masks, strict=True)
        return any((mask & line).any() for other, mask in masks if other.margins.get(key) is not None)

    def pieces(self, quantity: Callable[[Case], Quantity | None]) -> tuple[list[Piece], bool]:
        """The formulas of a quantity, and whether they leave no gap. It is None where it has no value.

        A formula serves another case too if the two agree exactly at random parameters.
        """
        draw = random.Random(1)
        generic = [fmpq(draw.randrange(1, 2**20), 2**20 + 7) for _ in range(SLOTS)]
        found = {place: each for place, each in enumerate(map(quantity, self.all)) if each is not None}
        own = {place: each if isinstance(each, tuple) else ("", each) for place, each in found.items()}

        @functools.cache
        def value(place: int, row: int) -> object:
            kind, found = own[place]
            try:
                return kind, Point(self.all[place].order, self.point(row, generic)).of(found)
            except ZeroDivisionError:
                return object()

        rows, groups = [self.rows(case) for case in self.all], []
        due = sorted(own, key=lambda place: (bool(self.all[place].order.ties), not own[place][1].slots))
        while due:
            served = [p for p in due if p == due[0] or all(value(due[0], r) == value(p, r) for r in rows[p])]
            groups.append([self.all[place] for place in served])
            due = [place for place in due if place not in served]
        return self._in_turn(groups)

    def usual_first(self, pieces: Sequence[Piece], optima: Mapping[str, np.ndarray]) -> list[Piece]:
        """By how many of these thresholds and parameters each one serves. Signs that swing go last."""
        columns = {slot: optima[self._names[slot]] for slot in self._grid}

        def rank(piece: Piece) -> tuple[int, bool]:
            swings = any(own.ratio == -ONE for own, _ in piece.case.order.atoms.values())
            return -sum(self.mask(case.order.bounds, columns).sum() for case in piece.served), swings

        return self._in_turn([piece.served for piece in sorted(pieces, key=rank)])[0]

    def _in_turn(self, groups: Sequence[list[Case]]) -> tuple[list[Piece], bool]:
        pieces, done = [], np.zeros_like(self._covered)
        for served in groups:
            masks = [self.mask(case.order.bounds) for case in served]
            allowed, regions = np.any([done, *masks], axis=0), []
            for case, mask in zip(served, masks, strict=True):
                if (mask & ~done).any():
                    regions.append(self._widened(case.order.bounds, allowed))
                    done = done | self.mask(regions[-1])
            pieces += [Piece(served[0], regions, served)] if regions else []
        return pieces, bool(done.all())

    def witness(self, case: Case) -> dict[str, int]:
        return {self._names[slot]: int(case.order.witness[slot]) for slot in self._grid}

    def breaks(self, pieces: Sequence[Piece], key: str) -> Iterator[Formula]:
        """The levels of a threshold at which a region begins, or has just ended."""
        own = self._space.slots[key]
        regions = [bounds for piece in pieces for bounds in piece.regions]
        for direction, (low, high) in (item for bounds in regions for item in bounds.items()):
            others = [(-factor, name(self._names[slot])) for slot, factor in direction if slot != own]
            for end in filter(math.isfinite, (low, high + 1)) if own in dict(direction) else ():
                yield added(([(1, added(others))] if others else []) + constant_term(end))

    def _widened(self, bounds: Bounds, allowed: np.ndarray) -> Bounds:
        """Each end goes as far out as it can, or altogether."""
        for steps in ([math.inf], range(_APART, 0, -1), [math.inf]):
            for direction, side in itertools.product(sorted(bounds, key=len), (0, 1)):
                for step in steps if math.isfinite(bounds[direction][side]) else ():
                    low, high = bounds[direction]
                    wider = bounds | {direction: (low, high + step) if side else (low - step, high)}
                    if not (self.mask(wider) & ~allowed).any():
                        bounds = wider
                        break
        return bounds

    def condition(self, *regions: Bounds) -> Formula:
        """That the whole numbers lie in one of the regions."""
        return any_of(map(self._inside, regions))

    def _inside(self, bounds: Bounds) -> Formula:
        def side(direction: Direction, sign: int, constant: float = 0) -> Formula:
            terms = [(1, name(self._names[s])) for s, factor in direction for _ in range(sign * factor)]
            return added(terms + constant_term(constant))

        tests = []
        for direction, (low, high) in bounds.items():
            for op, end in [("eq", low)] if low == high else [("ge", low), ("le", high)]:
                if math.isfinite(end):
                    tests.append(call(op, side(direction, 1), side(direction, -1, end)))
        return all_of(tests)
