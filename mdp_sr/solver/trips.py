"""What lies past a truncation: whether a trip to a break point could pay, and whether the drift turns."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mdp_sr.models import Action, Model, States
from mdp_sr.models.whole import as_named
from mdp_sr.solver.break_points import FURTHEST, shapes_of
from mdp_sr.solver.space import Axis, Side, first_truncation, spaced_steps
from mdp_sr.solver.tails import Tail, may_loop, reader_on

_MOST_MIXES = 2000
"""Of the other variables' values."""
_FORGOTTEN = 100
"""A discount by exp of minus this leaves nothing of any reward."""


def cost_of_reaching(
    instance: Model, tails: Mapping[Side, Tail], side: Side, points: list[int], rate: float, discount: float
) -> float:
    """The least that the trip costs on top of `rate`, at the rate `discount`. Negative if it may pay.

    From halfway to the first point, each stay is charged the lowest cost rates and paid the largest rewards.
    """
    (name, sign), reach = side, min(2 * points[-1], FURTHEST)
    if may_loop(instance, side, reach):
        return -math.inf
    steps = np.union1d(spaced_steps(reach), _beside(points))
    steps = np.append(0, steps[2 * steps >= points[0]])  # The longest moves may be from the start.
    states = _states(instance, tails, side, steps)
    reader, along = reader_on(instance, states), np.asarray(getattr(states, name))
    try:
        with np.errstate(all="ignore"):
            actions, events = reader.actions(), reader.events()
            net, pace = reader.cost_rate() + _least(actions, "cost_rate") - rate, np.zeros(along.size)
            for event in events:
                speed, cost = np.where(event.when, event.rate, 0.0), event.cost + _least(event.choose, "cost")
                net, pace = net + speed * (np.minimum(cost, 0) if event.during else cost), pace + speed
            pace = np.maximum(pace, 1.0 if events[0].per_period else 1e-100)
            stays = net / pace + np.minimum(_least(actions, "cost"), 0) + np.minimum(reader.final_cost(), 0)
    except Exception:  # A model need not be defined out there.
        return -math.inf
    parts = [*actions, *events, *(choice for event in events for choice in event.choose)]
    moves = [np.max(sign * (np.asarray(part.to[name]) - along)) for part in parts if name in part.to]
    count = max(points[0] // (2 * max([1, *moves])), 1)
    if count * math.log1p(discount / pace.max()) > _FORGOTTEN:
        return math.inf
    return float(count * stays.reshape(-1, steps.size)[:, 1:].min())


def turns_outwards(instance: Model, tails: Mapping[Side, Tail], side: Side, edge: int) -> tuple[int, int]:
    """How far past `edge` the drift turns outwards, or 0: under some decisions, and under all."""
    (name, sign), points = side, tails[side].break_points
    reach = int(min(FURTHEST, tails[side].finite, tails[side].defined))
    is_even = shapes_of(instance)["events"].linear and tails[side].break_point < edge
    if is_even or reach <= edge or may_loop(instance, side, reach):
        return 0, 0
    steps = np.union1d(spaced_steps(reach), _beside([edge, *points]))
    steps = steps[(edge <= steps) & (steps <= reach)]
    states = _states(instance, tails, side, steps)
    reader, along = reader_on(instance, states), np.asarray(getattr(states, name))

    def move(part: Any) -> np.ndarray:
        return sign * (np.asarray(part.to.get(name, along), float) - along)

    def turn(way: int) -> int:
        """Under the decisions that lead furthest out, for 1, or in, for -1."""
        flows = []
        for event in events:
            moves = [np.where(each.allowed, way * move(each), -np.inf) for each in event.choose]
            flow = event.rate * (move(event) + (way * np.max(moves, axis=0) if moves else 0))
            flows.append((event.during, np.where(event.when, flow, 0.0)))
        drifts = []
        for action in actions or [Action("")]:
            drift = sum(flow for during, flow in flows if not during or action.name in during)
            drift = np.where(move(action) < 0, -np.inf, drift)
            drifts.append(np.where(action.allowed, way * drift, -np.inf))
        outwards = (way * np.max(drifts, axis=0) > 0).reshape(-1, steps.size).all(axis=0)
        return 0 if outwards[0] else int(steps[outwards.argmax()] * outwards.any())

    try:
        with np.errstate(all="ignore"):
            actions, events = reader.actions(), reader.events()
            some, every = turn(1), turn(-1)
            return some or every, every
    except Exception:  # A model need not be defined out there.
        return 0, 0


def rates_change(instance: Model, tails: Mapping[Side, Tail], side: Side, edge: int) -> bool:
    """Whether some rate is another at twice `edge`, so that a drift outwards may yet end."""
    states = _states(instance, tails, side, np.array([edge, 2 * edge]))
    try:
        with np.errstate(all="ignore"):
            rates = [np.where(each.when, each.rate, 0.0) for each in reader_on(instance, states).events()]
    except Exception:  # A model need not be defined out there.
        return False
    return any((rate[::2] != rate[1::2]).any() for rate in rates if rate.ndim)


def _least(actions: Sequence[Any], field: str) -> np.ndarray:
    each = (np.where(action.allowed, getattr(action, field), np.inf) for action in actions)
    return np.nan_to_num(np.min(np.broadcast_arrays(np.inf, *each), axis=0), nan=np.nan, posinf=0.0)


def _beside(points: Sequence[int]) -> np.ndarray:
    return np.add.outer(np.array(points, np.int64), [-1, 0, 1]).ravel()


def _states(instance: Model, tails: Mapping[Side, Tail], side: Side, steps: np.ndarray) -> States:
    """Each step along the side, with each mix of the others: near their start, or at their break points."""

    def values_of(axis: Axis) -> np.ndarray:
        far = (
            axis.start + way * _beside(tails[key, way].break_points) for key, way in tails if key == axis.name
        )
        return np.unique(np.concatenate([np.arange(axis.low, axis.high + 1), *far]))

    axes = {axis.name: axis for axis in first_truncation(instance)}
    others = {key: values_of(axis) for key, axis in axes.items() if key != side[0]}
    if math.prod(values.size for values in others.values()) <= _MOST_MIXES:
        mixes = [grid.ravel() for grid in np.meshgrid(*others.values())]
    else:
        rng = np.random.default_rng(0)
        mixes = [
            np.append(axes[key].start, rng.choice(values, _MOST_MIXES)) for key, values in others.items()
        ]
    columns = {key: mix.repeat(steps.size) for key, mix in zip(others, mixes, strict=True)}
    columns[side[0]] = np.tile(axes[side[0]].start + side[1] * steps, mixes[0].size if mixes else 1)
    return States(**{key: as_named(axis.labels, columns[key]) for key, axis in axes.items()})
