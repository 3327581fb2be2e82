"""A look at the model far past its first box, for what no box nearby would show.

Along each unbounded variable it reads the costs, rates and moves of a few hundred states. That solves
nothing: it only says how wide a box has to be before its answer can be believed.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from mdp_sr.models import Action, Event, Model, States
from mdp_sr.solver.space import Box, Side, as_named, first_box, open_sides, state_count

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
            named = {a.name: as_named(a, np.clip(a.start + steps, *ends[a.name]).astype(int)) for a in box}
            counts.add(sum(1 for _ in _series(instance, Ladder(**named), "")))
        _growing[type(instance)] = len(counts) > 1
    return _growing[type(instance)]


def _look(instance: Model, box: Box, side: Side) -> Outlook:
    name, sign = side
    axis = next(axis for axis in box if axis.name == name)
    steps = _LADDER[max(FAR_STATES * axis.size // state_count(box), axis.reach(sign)) >= _LADDER]
    # On ray k the other variables are k steps from their start, so that each mode is seen.
    rays = np.arange(1 if len(box) == 1 else max(2, *(len(other.labels) for other in box)))
    along = np.tile(axis.start + sign * steps, rays.size)
    values = {a.name: np.repeat(a.low + (a.start - a.low + rays) % a.size, steps.size) for a in box} | {
        name: along
    }
    states = Ladder(**{a.name: as_named(a, values[a.name]) for a in box})

    kinds, rows, outwards, jump = [], [], [], 0.0
    for kind, given, to in _series(instance, states, name):
        moves = sign * (np.asarray(to) - along) if to is not None else None
        if moves is not None and kind != _RATE:
            jump = max(jump, moves[0])
            given = moves
        if np.ndim(given):
            kinds.append(kind)
            rows.append(given)
            outwards.append(0 if moves is None else np.sign(moves[steps.size - 1]))
    table = np.array(rows, float).reshape(-1, steps.size)
    kind_of, outward = np.repeat(kinds, rays.size), np.repeat(outwards, rays.size)
    outlook = _read(table, kind_of, outward, steps, axis.reach(sign))
    return outlook._replace(landmark=max(outlook.landmark, int(min(jump, steps[-1]))))


def _read(
    table: np.ndarray, kinds: np.ndarray, outward: np.ndarray, steps: np.ndarray, reach: int
) -> Outlook:
    """The outlook from [series, step]."""
    edge, ceiling = min(int(np.searchsorted(steps, reach)), steps.size - 1), math.inf
    huge = (np.abs(table[:, edge:]) > _HUGE).any(axis=0)
    invalid = huge | (table[kinds == _RATE, edge:] < 0).any(axis=0)
    if invalid.any():
        end = edge + max(int(np.argmax(invalid)), 1)
        ceiling = steps[end - 1] if huge[end - edge : end - edge + 1].any() else ceiling
        table, steps = table[:, :end], steps[:end]

    change = table[:, 1:] - table[:, :-1]
    change[~(np.abs(change) > 1e-9 * np.abs(table[:, 1:]))] = 0.0
    slope = change / (steps[1:] - steps[:-1])
    before, after = slope[:, :-1], slope[:, 1:]
    turns = (before * after < 0) | (np.abs(after) > _KINK * np.abs(before))
    turning = np.flatnonzero(turns[turns.sum(axis=1) <= _MOST_TURNS].any(axis=0))
    landmark = steps[turning[-1] + 2] if turning.size else 0

    costs, stretch = slope[kinds == _COST, edge - 1 :], steps[-1] / steps[edge]
    falls_faster = costs.min(axis=1) < 1.5 * np.minimum(costs[:, 0], 0)
    landmark = max([landmark, *steps[edge + costs[falls_faster].argmin(axis=1)]])
    costs_soar = (np.abs(costs[:, -1]) > np.abs(costs[:, 0]) * stretch**_STEEPEST_POWER) & (costs[:, 0] != 0)
    rates_turn = (kinds == _RATE) & (outward * (table[:, -1] - table[:, edge]) > 0.01 * table[:, edge])
    return Outlook(int(landmark), int(steps[-1] if rates_turn.any() or costs_soar.any() else 0), ceiling)


def _series(instance: Model, states: States, name: str) -> Iterator[_Series]:
    yield _Series(_COST, np.subtract(instance.cost_rate(states), instance.reward_rate(states), dtype=float))
    events = _listed(instance.events(states))
    choices = [_listed(event.choose) for event in events]
    for event, options in zip(events, choices, strict=True):
        rate = np.where(event.when, event.probability if event.rate is None else event.rate, 0.0)
        for part in options or [event]:
            yield _Series(_RATE, rate, part.to.get(name, event.to.get(name)))
    for part in itertools.chain(_listed(instance.actions(states)), events, *choices):
        yield _Series(_COST, np.subtract(part.cost, part.reward, dtype=float))
        if isinstance(part, Action):
            yield _Series(_COST, part.cost_rate)
            yield _Series(_OTHER, part.allowed)
        for key, given in part.to.items():
            if key == name:
                yield _Series(_OTHER, given, given)
            elif np.ndim(given):
                yield _Series(_OTHER, given == given[0] if given.dtype.kind == "U" else given)


def _listed(parts: Any) -> list[Any]:
    return [parts] if isinstance(parts, Action | Event) else list(parts)
