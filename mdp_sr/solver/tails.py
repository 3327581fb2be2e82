"""The tail check: how wide a truncation has to be before its answer can be believed.

The description gives the break points. It does not say where a curve turns, and some code has none. So a
method that is not linear between its break points is also run on states far along each unbounded variable.
"""

import bisect
import functools
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from mdp_sr.models import Model, States
from mdp_sr.models.describing.recording import Reader
from mdp_sr.models.terms import ActionTerms, EventTerms
from mdp_sr.models.whole import as_named
from mdp_sr.runtime.kernels import kernel
from mdp_sr.solver.break_points import FURTHEST, Shape, shapes_of
from mdp_sr.solver.space import (
    MAX_STATES,
    Side,
    Truncation,
    far_reach,
    first_truncation,
    open_sides,
    spaced_steps,
)

_MOST_LEVELS = 2_000
"""How far actions are listed where each level has its own. Solving takes the square of this."""
_DENSE = 1_000_000
"""Code with no description is run on every state up to this, over the square of its actions and events."""
_FEW_STATES, _SLOW_STATES = 1_000, 2_048
"""Fewer states are worth no run of their own. More are too many for code that may loop over them."""
_HUGE = 1e200
# A series that goes on turning more often is a pattern, such as n % 2, which its first turns show.
_MOST_TURNS = 8
_STEEPEST_POWER, _STEEPER, _SHARPER = 6, 3, 10
_COST, _RATE, _OTHER = range(3)

_added: dict[tuple[type, str, Side], Counter[type]] = {}
"""The events and actions that a method adds as a side moves out."""


class Tail(NamedTuple):
    """Distances from the start, along one side."""

    break_points: tuple[int, ...] = ()
    """In order: those of the description, and distant dips in a cost. A better policy may hide there."""
    turn: int = 0
    """The furthest that only the numbers show: a jump, a kink, a turn, or where a cost falls fastest."""
    thickens: int = 0
    """Up to here a tail that looks thin may thicken: rates turn outwards, or costs outgrow any power."""
    finite: float = math.inf
    """Beyond this its numbers overflow."""
    defined: float = math.inf
    """Beyond this its code raises, as at the end of a table."""

    @property
    def break_point(self) -> int:
        return self.break_points[-1] if self.break_points else 0

    def joined(self, other: "Tail") -> "Tail":
        points = tuple(sorted({*self.break_points, *other.break_points}))
        return Tail._make((points, *map(max, self[1:3], other[1:3]), *map(min, self[3:], other[3:])))


def tails_of(instance: Model) -> dict[Side, Tail]:
    truncation, values, tails = first_truncation(instance), instance.values, {}
    if instance.has_queues:
        lists = {key: value for key, value in values.items() if isinstance(value, tuple)}
        values = values | {f"{key}[{i}]": own for key, each in lists.items() for i, own in enumerate(each)}
    for side, edge in open_sides(truncation).items():
        tail = Tail()
        for method, shape in shapes_of(instance).items():
            found = Tail(tuple(sorted(shape.break_points(values, truncation, side))))
            if method != "measures" and not (shape.linear and found.break_point <= edge):
                found = found.joined(_from_numbers(instance, method, shape, truncation, side))
            tail = tail.joined(found)
        tails[side] = tail
    return tails


def _from_numbers(instance: Model, method: str, shape: Shape, truncation: Truncation, side: Side) -> Tail:
    try:
        with np.errstate(all="ignore"):
            return _Run(instance, method, truncation, side).tail(shape)
    except Exception:  # A model's mistake, which the builder will name.
        return Tail()


class _Run:
    """One method, on states along one side."""

    def __init__(self, instance: Model, method: str, truncation: Truncation, side: Side) -> None:
        self._instance, self._method, self._truncation, self._side = instance, method, truncation, side
        self._edge = open_sides(truncation)[side]

    def tail(self, shape: Shape) -> Tail:
        far, known = far_reach(self._truncation, self._side), None
        if shape.grows or not shape.complete:
            key = type(self._instance), self._method, self._side
            if key not in _added:
                _added[key] = _counts(self._parts(max(self._edge, 16))) - _counts(self._parts(8))
            if _added[key][EventTerms]:
                return Tail()
            if _added[key][ActionTerms]:
                far, known = min(far, _MOST_LEVELS), {*map(_key, self._parts(8))}
        try:
            parts, tail = self._parts(far), Tail()
        except Exception:  # A model need not be defined out there.
            far = bisect.bisect(range(far + 1), False, self._edge, key=self._raises) - 1
            parts, tail = self._parts(far), Tail(defined=far)
        tail = tail.joined(self._tail_of(parts, far, 0, known))
        if shape.complete and not shape.linear and tail.defined == math.inf:
            tail = tail.joined(Tail(self._last_falls(far)))
        dense = min(_DENSE // max(len(parts), 1) ** 2, far, far if shape.vectorised else _SLOW_STATES)
        if shape.complete or known or dense < min(_FEW_STATES, far):
            return tail
        return tail.joined(self._tail_of(self._parts(dense, dense), dense, dense, None))

    def _last_falls(self, far: int) -> tuple[int, ...]:
        """Where a cost stops falling, if it dips smoothly or only starts to fall near `far` or past it."""
        try:
            parts, steps = self._parts(FURTHEST), spaced_steps(FURTHEST)
        except Exception:  # A model need not be defined out there.
            return ()
        costs = [row for kind, row, _ in _series(parts, "") if kind == _COST and np.ndim(row)]
        table = np.array(costs, float).reshape(-1, steps.size)
        changes, found = np.diff(table) * (steps[:-1] >= self._edge), []
        for change, noise in zip(changes, 1e-9 * np.abs(table[:, 1:]), strict=True):
            falls = np.flatnonzero(change < -noise)
            if falls.size and np.ptp(falls) < falls.size and 2 * steps[falls[-1]] > far:  # No pattern.
                rises_again, starts_far = (change > noise)[falls[-1] :].any(), 2 * steps[falls[0]] > far
                if rises_again or starts_far:
                    found.append(int(steps[falls[-1] + 1]))
        return tuple(found)

    def _raises(self, reach: int) -> bool:
        try:
            self._parts(reach)
        except Exception:
            return True
        return False

    def _parts(self, reach: int, dense: int = 0) -> list[Any]:
        """A cost, or the events and actions, with arrays for fields."""
        states = _rays(self._truncation, self._side, reach, dense)[0]
        terms = getattr(reader_on(self._instance, states), self._method)()
        if not isinstance(terms, tuple):
            return [terms]
        if self._method == "actions":
            return [*terms]
        return [each for event in terms for each in (event, *event.choose)]

    def _tail_of(self, parts: list[Any], reach: int, dense: int, known: set[Any] | None) -> Tail:
        """Actions other than the `known` ones come with a wider truncation, and are read in turn."""
        name, sign = self._side
        states, steps = _rays(self._truncation, self._side, reach, dense)
        along, tail = np.asarray(getattr(states, name)), Tail()
        if known is not None:
            tail = self._across([part for part in parts if isinstance(part, ActionTerms)], steps, known)
            parts = [part for part in parts if _key(part) in known]
        kinds, rows, jump = [], [], 0
        edge = min(int(np.searchsorted(steps, self._edge)), steps.size - 1)
        for kind, values, to in _series(parts, name):
            if to is not None and kind != _RATE:
                values = np.asarray(to) - along
                jump = max(jump, sign * values[0])
            if getattr(values, "ndim", 0):
                outward = 0 if to is None else sign * (_at(to, steps.size - 1) - along[steps.size - 1])
                kinds += [(kind, outward)] * (along.size // steps.size)
                rows.append(values)
        table = np.array(rows, float).reshape(len(kinds), steps.size)
        turn, thickens, finite = _read(table, np.array(kinds, float).reshape(-1, 2), steps, edge)
        return tail.joined(Tail((), max(turn, int(min(jump, reach))), thickens, finite))

    def _across(self, actions: list[ActionTerms], steps: np.ndarray, known: set[Any]) -> Tail:
        """The cost of each level in turn: from the start or, if the last is not allowed there, from afar."""
        levels: dict[str, list[ActionTerms]] = {}
        for action in actions:
            levels.setdefault("" if action.argument is None else action.name, []).append(action)
        tail = Tail()
        for alike in levels.values():
            if known.issuperset(map(_key, alike)):
                continue
            if _key(alike[0]) not in known:
                alike.reverse()
            state = 0 if _at(alike[-1].allowed, 0) else steps.size - 1
            fields = (map(attrgetter(field), alike) for field in ("cost", "cost_rate", "allowed"))
            table = np.array([_each_at(column, state) for column in fields], float)
            places, kinds = np.arange(len(alike)), np.array([(_COST, 0), (_COST, 0), (_OTHER, 0)], float)
            turn = _read(table, kinds, places, min(self._edge, len(alike) - 1))[0]
            tail = tail.joined(Tail(turn=math.ceil(turn * steps[-1] / len(alike))))
        return tail


def may_loop(instance: Model, side: Side, reach: int) -> bool:
    """Whether running its methods this far out could take a turn of a loop for each level on the way."""
    return any(
        shape.grows
        or (not shape.vectorised and (reach > MAX_STATES or _added.get((type(instance), method, side))))
        for method, shape in shapes_of(instance).items()
        if method != "measures"
    )


class _OnArrays(Reader):
    """Its terms have arrays for fields. With an action for each level it reads thousands."""

    def _action(self, action: Any) -> ActionTerms:
        cost = _net(action)
        return ActionTerms(action.name, action.allowed, action.to, cost, action.cost_rate, action.argument)

    def _effects(self, part: Any) -> tuple[dict[str, Any], Any]:
        return part.to, _net(part)


def _net(part: Any) -> Any:
    if isinstance(part.cost, float) and isinstance(part.reward, float):
        return part.cost - part.reward
    return np.subtract(part.cost, part.reward, dtype=float)


def reader_on(instance: Model, states: States) -> Any:
    return _OnArrays(instance, states, None, lambda given, words=(): given)


def _counts(parts: list[Any]) -> Counter[type]:
    return Counter(map(type, parts))


def _key(part: ActionTerms | EventTerms) -> tuple[str, Any]:
    return part.name, getattr(part, "argument", None)


def _at(values: Any, state: int) -> float:
    return values[state] if getattr(values, "ndim", 0) else values


def _each_at(fields: Iterable[Any], state: int) -> list[float]:
    return [each.item(state) if isinstance(each, np.ndarray) and each.ndim else each for each in fields]


@functools.lru_cache(maxsize=32)
def _rays(truncation: Truncation, side: Side, reach: int, dense: int) -> tuple[States, np.ndarray]:
    """The states, and the steps along the side, which are repeated on several rays.

    On ray k the other variables are k from their start, so that each mode is seen.
    """
    (name, sign), steps = side, spaced_steps(reach, dense)
    rays = np.arange(1 if len(truncation) == 1 else max(2, *(len(other.labels) for other in truncation)))
    values = {a.name: np.repeat(a.low + (a.start - a.low + rays) % a.size, steps.size) for a in truncation}
    values[name] = np.tile(next(a.start for a in truncation if a.name == name) + sign * steps, rays.size)
    named = {a.name: as_named(a.labels, values[a.name]) for a in truncation}
    for array in named.values():
        array.flags.writeable = False
    return States(**named), steps


def _series(parts: list[Any], name: str) -> Iterator[tuple[int, Any, Any]]:
    """The kind of each, its values, and where it leads the variable `name`, if it does."""
    for part in parts:
        yield _COST, getattr(part, "cost", part), None
        if isinstance(part, EventTerms):
            when, rate = np.asarray(part.when), np.asarray(part.rate)
            rate = np.where(when, rate, 0.0) if when.ndim else rate
            for option in part.choose or [part]:
                yield _RATE, rate, option.to.get(name, part.to.get(name))
        elif isinstance(part, ActionTerms):
            yield _COST, part.cost_rate, None
            yield _OTHER, part.allowed, None
        for key, given in getattr(part, "to", {}).items():
            if key == name:
                yield _OTHER, given, given
            elif np.ndim(given):
                yield _OTHER, given == given[0] if given.dtype.kind == "U" else given, None


@kernel
def _read(table: np.ndarray, kinds: np.ndarray, steps: np.ndarray, edge: int) -> tuple[int, int, float]:
    """Three fields of a Tail from [series, step], and the kind of each and how far out its event moves."""
    end, finite = steps.size, np.inf
    for series in range(len(table)):
        for step in range(edge + 1, end):
            huge = abs(table[series, step]) > _HUGE
            if huge or (kinds[series, 0] == _RATE and table[series, step] < 0):
                end, finite = step, float(steps[step - 1]) if huge else np.inf
                break
    furthest, thickens = 0, False
    for series in range(len(table)):
        values, kind, outward = table[series], kinds[series, 0], kinds[series, 1]
        turn, steepest, at_edge, at_end = _slopes(values, steps[:end], edge)
        furthest = max(max(furthest, turn), steepest if kind == _COST else 0)
        if kind == _COST and at_edge:
            thickens |= abs(at_end / at_edge) > (steps[end - 1] / steps[edge]) ** _STEEPEST_POWER
        elif kind == _RATE:
            thickens |= np.sign(outward) * (values[end - 1] - values[edge]) > 0.01 * values[edge]
    return furthest, steps[end - 1] * thickens, finite


@kernel
def _slopes(values: np.ndarray, steps: np.ndarray, edge: int) -> tuple[int, int, float, float]:
    """Where a series last turns, where it falls far faster than at the edge, and two slopes: edge, end."""
    turns = turn = early = steepest = 0
    slope = at_edge = least = peak = change = bend = 0.0
    for step in range(1, steps.size):
        before, change_before, bend_before = slope, change, bend
        change, peak = values[step] - values[step - 1], max(peak, abs(values[step]))
        slope = change / (steps[step] - steps[step - 1]) if abs(change) > 1e-9 * abs(values[step]) else 0.0
        bend = abs(change - change_before)
        kink = steps[step] == step and bend > _SHARPER * bend_before and bend > 1e-9 * peak
        if step > 1 and (kink or before * slope < 0 or abs(slope) > _STEEPER * abs(before)):
            turns, turn = turns + 1, steps[step]
            early = turn if turns <= 2 else early
        if step == edge:
            at_edge, least = slope, 1.5 * min(slope, 0.0)
        elif step > edge and slope < least:
            least, steepest = slope, steps[step]
    return early if turns > _MOST_TURNS and 2 * turn > steps[-1] else turn, steepest, at_edge, slope
