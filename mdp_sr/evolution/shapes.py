"""Every short expression whose units add up, each distinct function once."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mdp_sr.formula.expression import Formula

_BINARY = {"mul": np.multiply, "div": np.divide, "add": np.add, "sub": np.subtract}
_UNARY = {"sqrt": np.sqrt, "log": np.log}


class Shape(NamedTuple):
    formula: Formula
    unit: int
    """A code that adds under multiplication; 0 is a pure number."""
    values: np.ndarray


def enumerate_shapes(
    leaves: Mapping[int, Sequence[Shape]], operators: Collection[str], limit: int
) -> list[Shape]:
    """Up to `limit` shapes, smallest first, built from `leaves`, which are listed by their length.

    Shapes are told apart by their values, up to a constant factor. One that is not finite is left out.
    """
    levels: dict[int, list[Shape]] = {}
    seen: set[tuple[int, bytes]] = set()
    with np.errstate(all="ignore"):
        for length in range(1, 8):
            levels[length] = []
            for shape in _of_length(length, levels, leaves, operators):
                largest = np.abs(shape.values).max()
                if not 1e-100 < largest < 1e100:
                    continue
                scaled = shape.values / np.copysign(largest, shape.values.sum())
                key = (shape.unit, (scaled.round(9) + 0.0).tobytes())
                if key not in seen:
                    seen.add(key)
                    levels[length].append(shape)
                if len(seen) == limit:
                    break
            if len(seen) == limit:
                break
    return sorted((shape for level in levels.values() for shape in level), key=lambda s: s.formula.size)


def _of_length(
    length: int,
    levels: Mapping[int, list[Shape]],
    leaves: Mapping[int, Sequence[Shape]],
    operators: Collection[str],
) -> Iterator[Shape]:
    yield from leaves.get(length, ())
    for op, function in _UNARY.items():
        for shape in levels.get(length - 1, ()) if op in operators else ():
            if shape.unit == 0:
                yield Shape(Formula(op, (shape.formula,)), 0, function(shape.values))
    # Pure numbers are of most use, so they come first in case the limit cuts this length short.
    for pure in (True, False):
        for op, combine in _BINARY.items():
            for left_length in range(1, length - 1) if op in operators else ():
                for left in levels[left_length]:
                    for right in levels[length - 1 - left_length]:
                        unit = left.unit + {"mul": right.unit, "div": -right.unit}.get(op, 0)
                        if (unit == 0) == pure and (op in ("mul", "div") or left.unit == right.unit):
                            formula = Formula(op, (left.formula, right.formula))
                            yield Shape(formula, unit, combine(left.values, right.values))
