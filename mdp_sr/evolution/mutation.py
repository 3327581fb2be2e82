"""Random changes to a program. Most keep its value about the same, so that refitting starts close.

They need no loss, only the values of the nodes at some points. A child may break the units or use an operator
that was not asked for: whoever keeps it checks that.

From `with_term` on they serve a search with no gradient, where a constant must be about right when drawn.
"""

import math

import numpy as np

from mdp_sr.evolution.library import Library, any_shape, below
from mdp_sr.formula import operators as op
from mdp_sr.formula.evaluation import run
from mdp_sr.formula.program import (
    Program,
    applied,
    constant,
    copied,
    joined,
    part,
    same_unit,
    single,
    spliced,
    starts_of,
)
from mdp_sr.runtime.kernels import kernel


@kernel
def edited(
    parent: Program,
    values: np.ndarray,
    units: np.ndarray,
    operators: np.ndarray,
    library: Library,
    shrink: bool,
    rng: np.random.Generator,
) -> Program:
    """A change at one node. `values[node, point]` give new constants their scale; `operators` are codes."""
    starts, node = starts_of(parent.codes), below(parent.codes.size, rng)
    old, unit = part(parent, starts[node], node), units[node]
    typical = values[node, below(values.shape[1], rng)]
    code = operators[below(operators.size, rng)]
    draw = rng.random() * (0.4 if shrink else 1.0)
    if draw < 0.18 and starts[node] < node:
        inner = starts[node - 1] - 1 if old.codes[-1] < op.NEG and rng.random() < 0.5 else node - 1
        inner = inner if rng.random() < 0.7 else starts[node] + below(node - starts[node], rng)
        new = part(parent, starts[inner], inner)
    elif draw < 0.24:
        new = constant(8 * rng.random() - 4 if old.codes[-1] == op.NUMBER else typical)
    elif draw < 0.4:
        new = any_shape(library, unit, rng)
    elif draw < 0.5 and starts[node] < node:
        new = _with_operator(old, code)
    elif draw < 0.65:
        new = _with_constant(old, typical, rng)
    elif code >= op.NEG:
        new = _wrapped(old, code, typical, rng)
    elif code == op.POW:
        new = _raised(old, any_shape(library, 0.0, rng), typical, rng)
    else:
        other = any_shape(library, 0.0 if code in (op.MUL, op.DIV) else unit, rng)
        other = constant(typical) if code >= op.MIN and rng.random() < 0.3 else other
        new = joined(code, old, other) if rng.random() < 0.7 else joined(code, other, old)
    return spliced(parent, starts[node], node, new)


@kernel
def _with_operator(old: Program, code: int) -> Program:
    """Another operator at the root. A power and a function turn into each other."""
    last = old.codes.size - 1
    own = old.codes[last]
    if (own < op.NEG) == (code < op.NEG):
        return spliced(old, last, last, single(code, 0.0))
    first = part(old, np.int64(0), starts_of(old.codes)[last - 1] - 1 if own < op.NEG else last - 1)
    return applied(code, first) if own < op.NEG else joined(op.POW, first, constant(0.51))


@kernel
def _with_constant(old: Program, typical: float, rng: np.random.Generator) -> Program:
    draw, nudge = rng.random(), 0.001 + 0.01 * rng.random()
    if draw < 0.45:
        return joined(op.MUL, constant(1 + nudge), old)
    step = nudge * abs(typical) if draw < 0.8 else 0.5 if draw < 0.9 else 1.0
    return joined(op.ADD if rng.random() < 0.5 else op.SUB, old, constant(step))


@kernel
def _wrapped(old: Program, code: int, typical: float, rng: np.random.Generator) -> Program:
    draw, scale = rng.random(), abs(typical)
    if draw < 0.35:
        return applied(code, old)
    if draw < 0.55 and code == op.SQRT:  # A soft floor under the value.
        return applied(code, joined(op.ADD, joined(op.POW, old, constant(2.0)), constant(0.1 * scale**2)))
    if draw < 0.7:
        return joined(op.MUL, constant(math.sqrt(scale) if code == op.SQRT else scale), applied(code, old))
    inner = joined(op.MUL, constant(1 / typical), old)
    inner = joined(op.ADD, inner, constant(1.0)) if code == op.LOG or rng.random() < 0.3 else inner
    return joined(op.MUL, constant(typical), applied(code, inner))


@kernel
def _raised(old: Program, shape: Program, typical: float, rng: np.random.Generator) -> Program:
    draw, nudge = rng.random(), 0.1 * rng.random() - 0.05
    if draw < 0.25:
        return joined(op.POW, old, constant(2.0))
    if draw < 0.45:
        square = joined(op.POW, joined(op.ADD, old, constant(abs(typical) * rng.random())), constant(2.0))
        return square if draw < 0.35 else joined(op.MUL, constant(0.5 / typical), square)
    if draw < 0.8:
        return joined(op.POW, old, constant(1 + nudge))
    if draw < 0.9:
        return joined(op.MUL, old, joined(op.POW, shape, constant(nudge)))
    return joined(op.POW, old, shape) if draw < 0.95 else joined(op.POW, shape, old)


@kernel
def rescaled(parent: Program, names: int, rng: np.random.Generator) -> Program:
    """Times or over one of the names. No other change gives a formula another unit."""
    return joined(op.MUL if rng.random() < 0.5 else op.DIV, parent, single(op.NAME, float(below(names, rng))))


@kernel
def crossed(
    parent: Program, units: np.ndarray, donor: Program, donor_units: np.ndarray, rng: np.random.Generator
) -> Program:
    """`parent` with a part of `donor` in place of one of its own, or added to it."""
    node, other = below(units.size, rng), below(donor_units.size, rng)
    for _ in range(8):
        if not same_unit(units[node], donor_units[other]) or donor.codes[other] <= op.NAME:
            node, other = below(units.size, rng), below(donor_units.size, rng)
    start = starts_of(parent.codes)[node]
    new = part(donor, starts_of(donor.codes)[other], other)
    if rng.random() < 0.3:
        new = joined(op.MUL, constant(0.1), new) if rng.random() < 0.5 else new
        new = joined(op.ADD if rng.random() < 0.5 else op.SUB, part(parent, start, node), new)
    return spliced(parent, start, node, new)


@kernel
def regrouped(program: Program, rng: np.random.Generator) -> Program:
    """The same value with three terms or factors paired anew, which gives edits a new node to act on."""
    codes, starts = program.codes, starts_of(program.codes)
    node = below(codes.size, rng)
    if not op.ADD <= codes[node] <= op.DIV:
        return program
    plus = op.ADD if codes[node] <= op.SUB else op.MUL
    left, right, sign = starts[node - 1] - 1, node - 1, 1 if codes[node] == plus else -1
    if plus <= codes[left] <= plus + 1:
        inner, inner_sign, outer, outer_sign = left, 1, right, sign
    elif plus <= codes[right] <= plus + 1:
        inner, inner_sign, outer, outer_sign = right, sign, left, 1
    else:
        return program
    first = (part(program, starts[inner], starts[inner - 1] - 1), inner_sign)
    second = (
        part(program, starts[inner - 1], inner - 1),
        inner_sign if codes[inner] == plus else -inner_sign,
    )
    moved, kept = (first, second) if rng.random() < 0.5 else (second, first)
    pair = _paired(plus, moved, (part(program, starts[outer], outer), outer_sign))
    return spliced(program, starts[node], node, _paired(plus, kept, pair)[0])


@kernel
def _paired(plus: int, one: tuple[Program, int], other: tuple[Program, int]) -> tuple[Program, int]:
    """Two parts with signs as one. The inverse of the operator `plus` has the next code."""
    if one[1] == other[1]:
        return joined(plus, one[0], other[0]), one[1]
    above, under = (one, other) if one[1] > 0 else (other, one)
    return joined(plus + 1, above[0], under[0]), above[1]


@kernel
def with_term(
    parent: Program, values: np.ndarray, columns: np.ndarray, library: Library, rng: np.random.Generator
) -> Program:
    """One node scaled, or joined to a shape of comparable size. `values[node]` are those on `columns`."""
    node, draw = below(parent.codes.size, rng), rng.random()
    start = starts_of(parent.codes)[node]
    old = part(parent, start, node)
    if draw < 0.08:  # Its sign then changes where a shape passes one of its own values.
        shape = any_shape(library, 0.0, rng)
        level = constant(run(shape.codes, shape.operands, columns)[below(columns.shape[1], rng)])
        factor = joined(op.SUB, shape, level) if rng.random() < 0.5 else joined(op.SUB, level, shape)
        return spliced(parent, start, node, joined(op.MUL, factor, old))
    if draw < 0.24:
        return spliced(parent, start, node, joined(op.MUL, constant(math.exp(3 * rng.random() - 1.5)), old))
    shape = constant(1.0) if rng.random() < 0.25 else any_shape(library, 0.0, rng)
    weight = _typical(values[node], rng) / _typical(run(shape.codes, shape.operands, columns), rng)
    weight *= 10 ** (2 * rng.random() - 1.5 if draw < 0.8 else rng.random() - 0.5)
    code = op.ADD if draw < 0.5 else op.SUB if draw < 0.8 else op.MIN if draw < 0.9 else op.MAX
    term = joined(op.MUL, constant(-weight if code >= op.MIN and rng.random() < 0.5 else weight), shape)
    return spliced(parent, start, node, joined(code, old, term))


@kernel
def _typical(values: np.ndarray, rng: np.random.Generator) -> float:
    return (abs(values[below(values.size, rng)]) + abs(values[below(values.size, rng)])) / 2


@kernel
def jittered(program: Program, rng: np.random.Generator) -> Program:
    """About half of the constants, and at least one, moved by factors that may be coarse or fine."""
    child, spread, node = copied(program), 10 ** (1.8 * rng.random() - 1.9), below(program.codes.size, rng)
    moved = False
    for _ in range(program.codes.size):
        node = (node + 1) % program.codes.size
        if program.codes[node] == op.NUMBER and (not moved or rng.random() < 0.5):
            child.operands[node] *= math.exp(spread * 2 * (rng.random() + rng.random() - 1))
            moved = True
    return child


@kernel
def folded(program: Program) -> Program:
    """Each part that names no variable as one number."""
    node = 0
    while node < program.codes.size:
        codes = program.codes
        first = node - 2 if codes[node] < op.NEG else node - 1
        if codes[node] > op.NAME and codes[first] == codes[node - 1] == op.NUMBER:
            numbers = part(program, first, node)
            value = run(numbers.codes, numbers.operands, np.empty((0, 1)))[0]
            program, node = spliced(program, first, node, constant(value)), first
        node += 1
    return program


@kernel
def to_digits(value: float, digits: int) -> float:
    """The number that `value` is when written with so many significant digits."""
    if not 1e-18 < abs(value) < 1e18:
        return value
    shift = digits - 1 - np.floor(math.log10(abs(value)))
    scale = 10.0 ** abs(shift)  # Exact, where its inverse is not.
    return np.rint(value * scale) / scale if shift > 0 else np.rint(value / scale) * scale
