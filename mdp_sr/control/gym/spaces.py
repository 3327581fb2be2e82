"""Gymnasium's spaces as rows of numbers."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mdp_sr.policy.task_forms import MAX_ACTIONS
from mdp_sr.runtime import InputError, require


def flatten(observation: Any, space: Any, dtype: type = float) -> np.ndarray:
    """One row of numbers. A dictionary's parts come in the order of `space`, or without one by their keys."""
    if isinstance(observation, np.ndarray):
        return observation.astype(dtype).ravel()
    parts = getattr(space, "spaces", None)
    if isinstance(observation, Mapping):
        parts = parts if isinstance(parts, Mapping) else dict.fromkeys(sorted(observation))
        return np.concatenate([flatten(observation[key], part, dtype) for key, part in parts.items()])
    if isinstance(observation, tuple):
        parts = parts or [None] * len(observation)
        return np.concatenate(
            [flatten(each, part, dtype) for each, part in zip(observation, parts, strict=True)]
        )
    return np.array(observation, dtype).ravel()


def has_sorted_keys(space: Any) -> bool:
    parts = getattr(space, "spaces", ())
    if isinstance(parts, Mapping):
        return list(parts) == sorted(parts, key=str) and all(map(has_sorted_keys, parts.values()))
    return all(map(has_sorted_keys, parts))


def check_continuous(space: Any, task: str) -> None:
    if space.dtype is None or space.dtype.kind != "f":
        raise InputError(f"--direct needs continuous actions, and {task} has {space}; leave it out")


def action_values(space: Any, grid: Any, task: str, direct: bool) -> dict[str, list[float]]:
    """Each action variable with the values to try, or if `direct` with its bounds. `grid` is the user's."""
    low, high = _bounds(space, task)
    if direct:
        check_continuous(space, task)
    if grid is None:
        grid = _whole_space(space, low, high, task, direct)
    try:
        rows = [[float(value) for value in row] for row in (grid if np.ndim(grid[0]) else [grid])]
    except (TypeError, ValueError, LookupError) as error:
        raise InputError(
            f"actions must be a list of numbers, or a list of such lists: {grid!r:.80}"
        ) from error
    if len(rows) == 1:
        rows *= len(low)
    if len(rows) != len(low):
        raise InputError(
            f"{task} has {len(low)} action components; give one list or that many, not {len(rows)}"
        )
    for row, least, most in zip(rows, low, high, strict=True):
        for value in row:
            exact = float(space.dtype.type(value)) if space.dtype.kind == "f" else value
            if not (space.dtype.kind == "f" or value.is_integer()) or not least <= exact <= most:
                raise InputError(f"{task} has no action {value:g}; choose values in {space}")
    return {"a" if len(low) == 1 else f"a{i}": row for i, row in enumerate(rows)}


def _bounds(space: Any, task: str) -> tuple[list[Any], list[Any]]:
    """As Python's numbers, which do not overflow as those of a small type do."""
    spaces = require("gymnasium", "gym").spaces
    if isinstance(space, spaces.Box):
        return space.low.ravel().tolist(), space.high.ravel().tolist()
    if isinstance(space, spaces.MultiBinary):
        size = int(np.prod(space.shape))
        return [0] * size, [1] * size
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        raise InputError(f"{task} has actions in {space}; wrap it so that they are discrete or a box")
    low = np.ravel(space.start).tolist()
    counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
    return low, [start + count - 1 for start, count in zip(low, counts, strict=True)]


def _whole_space(space: Any, low: list[Any], high: list[Any], task: str, direct: bool) -> list[Any]:
    ends = list(zip(low, high, strict=True))
    if space.dtype.kind != "f":
        return [range(least, min(most, least + MAX_ACTIONS) + 1) for least, most in ends]
    if not direct:
        example = ",".join(f"{value:g}" for value in np.linspace(max(low[0], -9), min(high[0], 9), 3))
        raise InputError(
            f"{task} has continuous actions; add --direct (direct=True), "
            f"or state a grid, such as --actions={example}"
        )
    if not np.isfinite(ends).all():
        raise InputError(f"{task} has unbounded actions; state their bounds, such as --actions=-9,9")
    # The shortest decimals that the space's type reads as its bounds: 0.4, not 0.4000000059604645.
    return [[float(str(space.dtype.type(end))) for end in pair] for pair in ends]
