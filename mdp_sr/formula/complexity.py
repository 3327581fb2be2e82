"""What a formula costs a reader: its nodes, and more for digits, free exponents and rare functions."""

import math

import numpy as np
from numba.extending import register_jitable

from mdp_sr.formula import operators as op
from mdp_sr.formula.constants import LARGEST_ROUND, is_round, is_third
from mdp_sr.formula.expression import Formula
from mdp_sr.formula.program import Program, kernel, to_program

_MOST_DIGITS = 5
_FREE_EXPONENT = 2
_CHEAP_FITTED = 2
"""So many fitted constants still read like a law. Each further one costs twice as much."""
_SURCHARGES = np.zeros(op.LAMBERTW + 1, np.int64)
_SURCHARGES[[op.MIN, op.MAX, op.EXP, op.LAMBERTW]] = 1, 1, 1, 3

register_jitable(is_round)
register_jitable(is_third)


def complexity(formula: Formula) -> int:
    program = to_program(formula, formula.names)
    return int(written_size(program) + surcharge(program, _MOST_DIGITS))


@kernel
def _is_inverse(value: float) -> bool:
    return 2.5 < abs(1 / value) < LARGEST_ROUND + 0.5 and abs(1 / value - np.rint(1 / value)) < 1e-12


@kernel
def is_factor(codes: np.ndarray, node: int) -> bool:
    """Whether a number is an argument of a multiplication."""
    return codes[parent_of(codes, node)] == op.MUL


@kernel
def parent_of(codes: np.ndarray, node: int) -> int:
    """The operator that takes `node` as an argument; for the root, itself."""
    above = 0
    for later in range(node + 1, codes.size):
        above += 1 if codes[later] <= op.NAME else -1 if codes[later] < op.NEG else 0
        if above <= 0:
            return later
    return node


@kernel
def is_settled(program: Program, node: int) -> bool:
    """Whether a number will be written with round numbers alone."""
    value = program.operands[node]
    return is_round(value) or (_is_inverse(value) and is_factor(program.codes, node))


@kernel
def written_size(program: Program) -> int:
    """The size once thirds are written as fractions."""
    codes, operands = program
    size = codes.size
    for node in range(codes.size):
        if codes[node] == op.NUMBER and is_third(operands[node]):
            size += 0 if _is_inverse(operands[node]) and is_factor(codes, node) else 2
    return size


@kernel
def round_price(value: float) -> int:
    return 0 if abs(value) in (0.0, 0.5, 1.0, 2.0) else 1


@kernel
def surcharge(program: Program, most_digits: int) -> int:
    """What comes on top of the size. A constant that is still being fitted counts with `most_digits`."""
    codes, operands = program
    total = fitted = 0
    for node in range(codes.size):
        total += _SURCHARGES[codes[node]]
        if codes[node] == op.POW and not (codes[node - 1] == op.NUMBER and is_round(operands[node - 1])):
            total += _FREE_EXPONENT
        if codes[node] != op.NUMBER:
            continue
        if is_settled(program, node):
            total += round_price(operands[node])
        else:
            fitted += 1
            total += (1 + _digits(operands[node], most_digits)) * (1 if fitted <= _CHEAP_FITTED else 2)
    return total


@kernel
def _digits(value: float, most: int) -> int:
    scaled = abs(value) / 10.0 ** np.floor(math.log10(abs(value)))
    for digits in range(1, most):
        if abs(scaled - np.rint(scaled)) < 1e-9:
            return digits
        scaled *= 10
    return most
