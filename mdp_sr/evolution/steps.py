"""Changes for a search that has no gradient, so that a constant has to be about right when it is drawn."""

import math

import numpy as np

from mdp_sr.evolution.library import Library, any_shape, below
from mdp_sr.formula import operators as op
from mdp_sr.formula.evaluation import run
from mdp_sr.formula.program import Program, constant, copied, joined, part, spliced, starts_of
from mdp_sr.runtime.kernels import kernel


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
