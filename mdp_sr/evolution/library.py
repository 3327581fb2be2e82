"""Short shapes to build with, and a fast way to find the one that best improves a formula.

Near a fitted formula the residual is linear in a change at any one node. So the gain of putting w*g there,
with all other constants refitted, is a projection, and a few dot products score each shape g.
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mdp_sr.evolution.fitting import Linearised, by_row, dot
from mdp_sr.formula import operators as op
from mdp_sr.formula.evaluation import run
from mdp_sr.formula.expression import Formula
from mdp_sr.formula.program import Program, constant, joined, part, same_unit, spliced, starts_of
from mdp_sr.runtime.kernels import kernel

_BINARY = {"mul": np.multiply, "div": np.divide, "add": np.add, "sub": np.subtract}
_UNARY = {"sqrt": np.sqrt, "log": np.log}
_ADD, _SCALE, _MULTIPLY, _REPLACE, _LIMIT = range(5)
_WAYS = (_ADD, _ADD, _ADD, _SCALE, _SCALE, _MULTIPLY, _MULTIPLY, _REPLACE, _REPLACE, _REPLACE, _LIMIT)
_LONGEST = 13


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
    for key, function in _UNARY.items():
        for shape in levels.get(length - 1, ()) if key in operators else ():
            if shape.unit == 0:
                yield Shape(Formula(key, (shape.formula,)), 0, function(shape.values))
    # Pure numbers are of most use, so they come first in case the limit cuts this length short.
    for pure in (True, False):
        for key, combine in _BINARY.items():
            for left_length in range(1, length - 1) if key in operators else ():
                for left in levels[left_length]:
                    for right in levels[length - 1 - left_length]:
                        unit = left.unit + {"mul": right.unit, "div": -right.unit}.get(key, 0)
                        if (unit == 0) == pure and (key in ("mul", "div") or left.unit == right.unit):
                            formula = Formula(key, (left.formula, right.formula))
                            yield Shape(formula, unit, combine(left.values, right.values))


class Library(NamedTuple):
    """Shapes in one program, end to end, on a shelf for each unit. On a shelf the shortest come first."""

    shapes: Program
    first: np.ndarray
    """Shape k has the nodes first[k]:first[k + 1]."""
    units: np.ndarray
    shelves: np.ndarray
    """The shapes of units[k] are shelves[k]:shelves[k + 1]."""
    values: np.ndarray
    """[shape, row], once `on` has been called; 0 for a shape that is not finite.

    Reading these is most of a search's work, so they are in single precision, each divided by its scale.
    """
    scales: np.ndarray

    @classmethod
    def of(cls, shelves: dict[float, Sequence[Program]]) -> "Library":
        programs = [
            shape for shelf in shelves.values() for shape in sorted(shelf, key=lambda p: p.codes.size)
        ]
        return cls(
            Program(*map(np.concatenate, zip(*programs, strict=True))),
            np.cumsum([0, *(program.codes.size for program in programs)]),
            np.array(list(shelves), float),
            np.cumsum([0, *map(len, shelves.values())]),
            np.empty((0, 0), np.float32),
            np.empty(0),
        )

    def on(self, columns: np.ndarray) -> "Library":
        values = _values(self.shapes, self.first, columns)
        scales = np.abs(values).max(axis=1) + 1e-300
        return self._replace(values=(values / scales[:, None]).astype(np.float32), scales=scales)


@kernel
def _values(shapes: Program, first: np.ndarray, columns: np.ndarray) -> np.ndarray:
    values = np.zeros((first.size - 1, columns.shape[1]))
    for index in range(len(values)):
        shape = part(shapes, first[index], first[index + 1] - 1)
        found = run(shape.codes, shape.operands, columns)
        if dot(found, found) < 1e200:
            for i in range(found.size):
                values[index, i] = found[i]
    return values


@kernel
def below(count: int, rng: np.random.Generator) -> int:
    return int(rng.random() * count)


@kernel
def _shelf(library: Library, unit: float) -> tuple[int, int]:
    for shelf in range(library.units.size):
        if same_unit(library.units[shelf], unit):
            return library.shelves[shelf], library.shelves[shelf + 1]
    return 0, 0


@kernel
def _shape(library: Library, index: int) -> Program:
    return part(library.shapes, library.first[index], library.first[index + 1] - 1)


@kernel
def any_shape(library: Library, unit: float, rng: np.random.Generator) -> Program:
    """A shape of this unit, most likely a short one; failing that, a number."""
    low, high = _shelf(library, unit)
    return _shape(library, low + int((high - low + 1.0) ** rng.random()) - 1) if high else constant(1.0)


@kernel
def improvements(
    parent: Program,
    at: Linearised,
    slots: np.ndarray,
    units: np.ndarray,
    library: Library,
    room: int,
    rng: np.random.Generator,
) -> list[Program]:
    """Promising changes at one node, of about `room` more nodes at most. The constants in `slots` follow."""
    children = [parent][:0]
    node = below(slots.size, rng) if rng.random() < 0.92 else slots.size - 1
    start, way = starts_of(parent.codes)[node], _WAYS[int(rng.random() * len(_WAYS))]
    way = way if room > 1 else _REPLACE
    old, value, slope = part(parent, start, node), at.values[node], at.slopes[node]
    low, high = _shelf(library, 0.0 if way in (_SCALE, _MULTIPLY) else units[node])
    longest = min(room + old.codes.size if way == _REPLACE else room - 1, 2 + int(rng.random() * _LONGEST))
    end = low
    while end < high and library.first[end + 1] - library.first[end] <= longest:
        end += 1
    # Looking at only some shapes is quicker, and lets the second best have their turn.
    stride = 1 + int(rng.random() * 5)
    shapes = range(low + below(stride, rng), end, stride)
    if way == _LIMIT:
        code = op.MIN if rng.random() < 0.5 else op.MAX
        best = _best_limit(library, shapes, value, slope, at.residual, code == op.MIN)
        if best >= 0:
            children.append(spliced(parent, start, node, joined(code, old, _shape(library, best))))
        return children

    direction, rest = slope.copy(), at.residual.copy()
    for i in range(value.size):
        direction[i] *= value[i] if way in (_SCALE, _MULTIPLY) else 1.0
        rest[i - rest.size * (i >= rest.size)] -= slope[i] * value[i] if way in (_MULTIPLY, _REPLACE) else 0.0
    basis = _orthonormal(at, slots, start if way == _REPLACE else node + 1, node)
    weighted, weight, plain, sign = _best_shapes(library, shapes, direction, basis, rest)
    for best, factor in ((weighted, weight), (plain, sign)):
        if best >= 0 and (factor > 0 or way != _MULTIPLY or best == weighted):
            children.append(
                spliced(parent, start, node, _changed(old, way, _shape(library, best), factor, rng))
            )
    return children


@kernel
def _changed(old: Program, way: int, shape: Program, weight: float, rng: np.random.Generator) -> Program:
    sign = op.ADD if weight > 0 else op.SUB
    factor = weight if way in (_MULTIPLY, _REPLACE) else abs(weight)
    term = constant(factor) if shape.codes[-1] == op.NUMBER else joined(op.MUL, constant(factor), shape)
    if way == _REPLACE:
        return term
    if way == _ADD:
        return joined(sign, old, term)
    if way == _MULTIPLY:
        return joined(op.MUL, old, term)
    if shape.codes[-1] == op.LOG and rng.random() < 0.5:
        base = part(shape, np.int64(0), shape.codes.size - 2)
        return joined(op.MUL, old, joined(op.POW, base, constant(weight)))
    if rng.random() < 0.5:
        return joined(op.MUL, old, joined(sign, constant(1.0), term))
    return joined(op.DIV, old, joined(op.ADD + op.SUB - sign, constant(1.0), term))


@kernel
def _orthonormal(at: Linearised, slots: np.ndarray, first: int, last: int) -> np.ndarray:
    """The directions in which refitting can move the residual, without the nodes from `first` to `last`."""
    basis, count = np.empty((slots.max() + 1, at.residual.size)), 0
    for node in range(slots.size):
        if slots[node] >= 0 and not first <= node <= last:
            vector = by_row(at.slopes[node], at.residual.size).copy()
            before = dot(vector, vector)
            _project_out(vector, basis[:count])
            after = dot(vector, vector)
            if after > 1e-12 * before:
                for i in range(vector.size):
                    basis[count, i] = vector[i] / math.sqrt(after)
                count += 1
    return basis[:count]


@kernel
def _project_out(vector: np.ndarray, basis: np.ndarray) -> None:
    for axis in range(len(basis)):
        share = dot(vector, basis[axis])
        for i in range(vector.size):
            vector[i] -= share * basis[axis, i]


@kernel(fastmath={"reassoc", "contract"})
def _best_shapes(
    library: Library, shapes: range, direction: np.ndarray, basis: np.ndarray, rest: np.ndarray
) -> tuple[int, float, int, float]:
    """The shape g and weight w that minimise `rest + w*direction*g`: for any w, and for w of 1 or -1."""
    _project_out(rest, basis)
    count, values, length = rest.size, library.values, math.sqrt(dot(direction, direction)) + 1e-300
    rows, column = range(count), np.empty(count, np.float32)
    way, axes = np.empty(direction.size, np.float32), np.empty((len(basis) + 1, count), np.float32)
    for i in range(direction.size):
        way[i] = direction[i] / length
    for axis in range(len(axes)):
        for i in rows:
            axes[axis, i] = basis[axis - 1, i] if axis else rest[i]
    weighted, weight, most, plain, sign, most_plain = -1, 0.0, 0.0, -1, 0.0, -math.inf
    for shape in shapes:
        projection = norm = apart = np.float32(0)
        for i in rows:
            column[i] = values[shape, i] * way[i]
        for i in range(way.size - count):  # The second point of each pair.
            apart += column[i] * column[i]
            column[i] += values[shape, count + i] * way[count + i]
        for i in rows:
            projection += column[i] * axes[0, i]
            norm += column[i] * column[i]
        novel = norm + 1e-6 * (norm + apart)
        for axis in range(1, len(axes)):
            share = np.float32(0)
            for i in rows:
                share += column[i] * axes[axis, i]
            novel -= share * share
        scale = length * library.scales[shape]
        along, novel = projection * scale, novel * scale**2
        gain, plain_gain = along * along / novel, 2 * abs(along) - novel
        if novel > 0 and gain > most * (1 + 1e-4):
            weighted, weight, most = shape, -along / novel, gain
        if novel > 0 and plain_gain > most_plain:
            plain, sign, most_plain = shape, -math.copysign(1.0, along), plain_gain
    return weighted, weight, plain, sign


@kernel(fastmath={"reassoc", "contract"})
def _best_limit(
    library: Library, shapes: range, value: np.ndarray, slope: np.ndarray, residual: np.ndarray, upper: bool
) -> int:
    """The shape that is the best upper or lower limit on `value`, or -1 if none is any good."""
    best, least, sign = -1, 0.95 * dot(residual, residual), -1.0 if upper else 1.0
    moved, count, values = np.empty(value.size), residual.size, library.values
    for shape in shapes:
        total, scale = 0.0, library.scales[shape]
        for i in range(value.size):
            change = sign * (scale * values[shape, i] - value[i])
            moved[i] = slope[i] * sign * (change if change > 0 else 0.0)
        for i in range(value.size - count):
            moved[i] += moved[count + i]
        for i in range(count):
            total += (residual[i] + moved[i]) ** 2
        if total < least:
            best, least = shape, total
    return best
