"""A look at the model far past its first box, for what no box nearby would show.

Along each unbounded variable it reads the costs, rates and moves of a few hundred states. That solves
nothing: it only says how wide a box has to be before its answer can be believed.
"""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from mdp_sr.models import Action, Model, States
from mdp_sr.models.parts import listed
from mdp_sr.models.whole import as_named
from mdp_sr.runtime.kernels import kernel
from mdp_sr.solver.space import Box, Side, first_box, open_sides, state_count

FAR_STATES = 50_000
"""The look goes as far as a box of this many states would."""

# Every step up to here, and then a tenth further each time.
_DENSE = 256
_LADDER = np.concatenate([np.arange(_DENSE), np.round(_DENSE * 1.1 ** np.arange(60)).astype(int)])
_HUGE = 1e200
# A series that turns more often is a pattern, such as n % 2, which the first box shows as well as any.
_MOST_TURNS = 8
_STEEPEST_POWER, _KINK = 6, 3
_COST, _RATE, _OTHER = range(3)


class Outlook(NamedTuple):
    """Distances from the start, along one side."""

    landmark: int = 0
    """The furthest place at which the model changes its ways, and so may hide a better policy."""
    treacherous: int = 0
    """Up to here a tail that looks thin may thicken: rates turn outwards, or costs outgrow any power."""
    ceiling: float = math.inf
    """Beyond this its numbers overflow."""


class Ladder(States):
    """States that are spaced ever further apart, and form no box."""


class _Series(NamedTuple):
    kind: int
    values: Any
    to: Any = None
    """For a rate: where the event leads along this side's variable."""


def outlooks(instance: Model) -> dict[Side, Outlook]:
    box = first_box(instance)
    found = dict.fromkeys(open_sides(box), Outlook())
    try:
        with np.errstate(all="ignore"):
            if not _grows_with_the_box(instance, box):
                found = {side: _look(instance, box, side) for side in found}
    except Exception:  # A model need not be defined out there. A box that gets so far will say so.
        return found
    return found


_growing: dict[type[Model], bool] = {}


def _grows_with_the_box(instance: Model, box: Box) -> bool:
    """Whether a wider box has more actions or events, as with an order-up-to level for each state."""
    if type(instance) not in _growing:
        counts = set()
        for reach in (4, 8):
            steps = np.arange(-reach, reach + 1)
            ends = {
                a.name: (-math.inf if a.open_low else a.low, math.inf if a.open_high else a.high) for a in box
            }
            named = {
                a.name: as_named(a.labels, np.clip(a.start + steps, *ends[a.name]).astype(int)) for a in box
            }
            counts.add(sum(1 for _ in _series(instance, Ladder(**named), "")))
        _growing[type(instance)] = len(counts) > 1
    return _growing[type(instance)]


@functools.lru_cache(maxsize=32)
def _ladder(box: Box, side: Side) -> tuple[Ladder, np.ndarray, int]:
    """The states, the steps along the side, and the first of those that is past the box.

    The steps are repeated on several rays. On ray k the other variables are k from their start, so that
    each mode is seen.
    """
    name, sign = side
    axis = next(axis for axis in box if axis.name == name)
    steps = _LADDER[
        : np.searchsorted(_LADDER, max(FAR_STATES * axis.size // state_count(box), axis.reach(sign)), "right")
    ]
    rays = np.arange(1 if len(box) == 1 else max(2, *(len(other.labels) for other in box)))
    values = {a.name: np.repeat(a.low + (a.start - a.low + rays) % a.size, steps.size) for a in box}
    values[name] = np.tile(axis.start + sign * steps, rays.size)
    named = {a.name: as_named(a.labels, values[a.name]) for a in box}
    for array in named.values():
        array.flags.writeable = False
    return Ladder(**named), steps, min(int(np.searchsorted(steps, axis.reach(sign))), steps.size - 1)


def _look(instance: Model, box: Box, side: Side) -> Outlook:
    (name, sign), (states, steps, edge) = side, _ladder(box, side)
    along, last = np.asarray(getattr(states, name)), steps.size - 1
    kinds, rows, jump = [], [], 0.0
    for kind, given, to in _series(instance, states, name):
        outward = 0.0
        if to is not None:
            moves = np.asarray(to) - along
            outward = sign * moves[last]
            if kind != _RATE:
                given, jump = moves, max(jump, sign * moves[0])
        if getattr(given, "ndim", 0):
            kinds += [(kind, outward)] * (along.size // steps.size)
            rows.append(given)
    table = np.array(rows, float).reshape(len(kinds), steps.size)
    landmark, treacherous, ceiling = _read(table, np.array(kinds, float).reshape(-1, 2), steps, edge)
    return Outlook(max(landmark, int(min(jump, steps[-1]))), treacherous, ceiling)


@kernel
def _read(table: np.ndarray, kinds: np.ndarray, steps: np.ndarray, edge: int) -> tuple[int, int, float]:
    """The outlook from [series on one ray, step], and the kind of each and how far out its event moves."""
    end, ceiling = steps.size, np.inf
    for series in range(len(table)):
        for step in range(edge + 1, end):
            huge = abs(table[series, step]) > _HUGE
            if huge or (kinds[series, 0] == _RATE and table[series, step] < 0):
                end, ceiling = step, float(steps[step - 1]) if huge else np.inf
                break
    landmark, treacherous = 0, False
    for series in range(len(table)):
        values, kind, outward = table[series], kinds[series, 0], kinds[series, 1]
        turn, steepest, at_edge, at_end = _slopes(values, steps[:end], edge)
        landmark = max(max(landmark, turn), steepest if kind == _COST else 0)
        if kind == _COST and at_edge:
            treacherous |= abs(at_end / at_edge) > (steps[end - 1] / steps[edge]) ** _STEEPEST_POWER
        elif kind == _RATE:
            treacherous |= np.sign(outward) * (values[end - 1] - values[edge]) > 0.01 * values[edge]
    return landmark, steps[end - 1] * treacherous, ceiling


@kernel
def _slopes(values: np.ndarray, steps: np.ndarray, edge: int) -> tuple[int, int, float, float]:
    """Where a series last turns, where it falls far faster than at the edge, and two slopes: edge, end."""
    turns = turn = steepest = 0
    slope = at_edge = least = 0.0
    for step in range(1, steps.size):
        before, change = slope, values[step] - values[step - 1]
        slope = change / (steps[step] - steps[step - 1]) if abs(change) > 1e-9 * abs(values[step]) else 0.0
        if step > 1 and (before * slope < 0 or abs(slope) > _KINK * abs(before)):
            turns, turn = turns + 1, steps[step]
        if step == edge:
            at_edge, least = slope, 1.5 * min(slope, 0.0)
        elif step > edge and slope < least:
            least, steepest = slope, steps[step]
    return turn * (turns <= _MOST_TURNS), steepest, at_edge, slope


def _series(instance: Model, states: States, name: str) -> Iterator[_Series]:
    yield _Series(_COST, _net(instance.cost_rate(states), instance.reward_rate(states)))
    events = listed(instance.events(states))
    choices = [listed(event.choose) for event in events]
    for event, options in zip(events, choices, strict=True):
        rate = event.probability if event.rate is None else getattr(event.rate, "rate", event.rate)
        if event.when is not True:
            rate = np.where(np.asarray(event.when), np.asarray(rate), 0.0)
        for part in options or [event]:
            yield _Series(_RATE, rate, part.to.get(name, event.to.get(name)))
    for part in itertools.chain(listed(instance.actions(states)), events, *choices):
        yield _Series(_COST, _net(part.cost, part.reward))
        if isinstance(part, Action):
            yield _Series(_COST, part.cost_rate)
            yield _Series(_OTHER, part.allowed)
        for key, given in part.to.items():
            if key == name:
                yield _Series(_OTHER, given, given)
            elif isinstance(given, np.ndarray) and given.ndim:
                yield _Series(_OTHER, given == given[0] if given.dtype.kind == "U" else given)


def _net(cost: Any, reward: Any) -> Any:
    """A constant reward changes no trend."""
    return cost if isinstance(reward, float) else np.subtract(cost, reward, dtype=float)
