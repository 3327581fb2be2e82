"""How far an input can move before a threshold changes or, among queues, the choice."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from mdp_sr.analysis.domain import state_bounds, valid_range
from mdp_sr.forms.running import run
from mdp_sr.policy import Policy

# Moves relative to a value, at which a change is looked for: in steps of 4%, then of a factor 2.
_MOVES = np.concatenate([[0], np.geomspace(1e-3, 100, 300), np.geomspace(200, 1e9, 23)])
TOLERANCE = 0.01
"""The change that counts in a quantity that is not rounded."""
_STAGES = np.digitize(_MOVES, [0.7, 100])
"""Farther moves are tried only where the nearer ones changed nothing."""
_BITS, _AT_ONCE = 40, 512
"""An end is narrowed by so many bits, with about so many values in each call."""
_MOST_PAIRS = 10_000
"""Of a queue that moves and a queue that it is compared with."""


def stable_range(policy: Policy, key: str, name: str, point: Mapping[str, np.ndarray]) -> list[np.ndarray]:
    """The last value on each side at which nothing changes, or the end of the input's range.

    `point` has arrays of one shape.
    """
    parameter, shape = policy.signature.parameters.get(name), next(iter(point.values())).shape
    whole = parameter is None or parameter.integer
    ends = valid_range(parameter) if parameter else state_bounds(policy, name, point)
    found = [np.broadcast_to(end, shape).astype(float) for end in ends]
    asked = policy.decider.functions[0] if policy.signature.each else policy.lowering.of_formula(key)[0]
    if name not in point or name not in (item.name for item in asked.inputs):
        return found
    own, changes = (_choice_changes if policy.signature.each else _level_changes)(policy, key, name, point)
    lasts = _last_unchanged(changes, point[name][own], np.array([end[own] for end in found]), whole)
    for end, last in zip(found, lasts, strict=True):
        end[...] = np.nan
        end[own if name in policy.signature.each else ...] = last
    return found


def _level_changes(
    policy: Policy, key: str, name: str, point: Mapping[str, np.ndarray]
) -> tuple[Any, Callable]:
    around = {other: values[..., None] for other, values in point.items()}
    level = policy.levels_at(key, around)
    slack = TOLERANCE * np.abs(level) if policy.signature.quantity_name else 0.0
    return ..., lambda tried: ~(np.abs(policy.levels_at(key, around | {name: tried}) - level) <= slack)


def _choice_changes(
    policy: Policy, key: str, name: str, point: Mapping[str, np.ndarray]
) -> tuple[Any, Callable]:
    """One queue's value moves at a time. Among very many, only those that are nearest to being chosen do."""
    decide, given = policy.decider.functions[0], {other: values[None] for other, values in point.items()}
    now, queues, each = run(decide, given, 1), np.arange(point[name].size), name in policy.signature.each
    index = policy.signature.outputs[key].sign * policy.expanded[key].evaluate(point)
    own = np.lexsort((index, queues != now.values[0, 0]))[: max(1, _MOST_PAIRS // queues.size) if each else 1]
    moves = (own[:, None, None] == queues) | (not each)

    def changes(tried: np.ndarray) -> np.ndarray:
        moved = np.where(moves, tried[..., None], point[name]).reshape(-1, queues.size)
        then = run(decide, given | {name: moved}, len(moved))
        other_queue = np.nan_to_num(then.values[:, 0]) != np.nan_to_num(now.values[0, 0])
        return ((then.actions != now.actions[0]) | other_queue).reshape(tried.shape)

    return own, changes


def _last_unchanged(
    changes: Callable[[np.ndarray], np.ndarray], start: np.ndarray, ends: np.ndarray, whole: bool
) -> np.ndarray:
    """Below and above `start`, the last value at which nothing `changes`, or the end if nothing ever does.

    `changes` is given values to try along a new last axis. A call of it can be slow, and more so far away.
    """
    start, side = start[..., None], np.reshape([-1, 1], (2, *[1] * ends.ndim))
    scale = np.where(start == 0, 1.0, np.abs(start))
    # The end of a range need not be a valid value, so stop just short of it.
    room = np.abs(ends[..., None] - start) * (1 if whole else 1 - 1e-9)

    def moved(distance: np.ndarray) -> np.ndarray:
        return start + side * (np.floor(distance) if whole else distance)

    def bracket(distances: np.ndarray, changed: np.ndarray) -> list[np.ndarray]:
        first = changed.argmax(axis=-1, keepdims=True)
        return [np.take_along_axis(distances, place, -1) for place in (np.maximum(first - 1, 0), first)]

    distances, parts = np.minimum(scale * _MOVES, room), max(2, _AT_ONCE // ends.size)
    changed = np.zeros(distances.shape, bool)
    for stage in (k == _STAGES for k in np.unique(_STAGES)):
        if (is_open := ~changed.any(axis=-1, keepdims=True)).any():
            changed[..., stage] = changes(moved(np.where(is_open, distances[..., stage], 0)))
    near, far = bracket(distances, changed)
    for _ in range(math.ceil(_BITS / math.log2(parts)) if changed.any() else 0):
        between = near + (far - near) * np.arange(1, parts) / parts
        beyond = changes(moved(between))
        sides = np.zeros(near.shape, bool), beyond, np.ones(near.shape, bool)
        near, far = bracket(np.concatenate([near, between, far], -1), np.concatenate(sides, -1))
    return np.where(changed.any(axis=-1), moved(near)[..., 0], ends)
