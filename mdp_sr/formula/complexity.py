"""What a formula costs a reader: its nodes, more for digits, nesting, odd exponents and some functions."""

import math

import numpy as np
from numba.extending import register_jitable

from mdp_sr.formula import operators as op
from mdp_sr.formula.constants import LARGEST_ROUND, is_round, is_third
from mdp_sr.formula.expression import Formula
from mdp_sr.formula.plainness import FRACTIONS, FUNCTIONS, exponent_of, is_usual, nesting
from mdp_sr.formula.program import Program, to_program
from mdp_sr.runtime.kernels import kernel

PRICE = 0.015
"""The share by which one more step of complexity must lower a score to be worth it."""
_MOST_DIGITS = 5
_UNUSUAL_EXPONENT, _ODD_DIVISOR, _NESTED_FUNCTION, _NESTED_FRACTION = 2, 2, 2, 1
_SURCHARGES = np.zeros(op.LAMBERTW + 1, np.int64)
_SURCHARGES[[op.MIN, op.MAX, op.LOG, op.EXP, op.LAMBERTW]] = 1, 1, 2, 2, 3

register_jitable(is_round)
register_jitable(is_third)


def complexity(formula: Formula) -> int:
    program = to_program(formula)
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
    """A constant such as 5.75 is round by the letter, but reads like a fitted one."""
    size = abs(value)
    if size in (0.0, 0.5, 1.0, 2.0):
        return 0
    return 1 if size < 1 or size == 1.5 or size % 1 == 0 or is_third(size) else 2


@kernel
def surcharge(program: Program, most_digits: int) -> int:
    """What comes on top of the size. A constant that is still being fitted counts with `most_digits`."""
    codes, operands = program
    depths = nesting(program)
    total = _NESTED_FUNCTION * max(depths[-1, FUNCTIONS] - 1, 0)
    total += _NESTED_FRACTION * max(depths[-1, FRACTIONS] - 1, 0)
    for node in range(codes.size):
        total += _SURCHARGES[codes[node]]
        if codes[node] == op.POW and not is_usual(exponent_of(program, node)):
            total += _UNUSUAL_EXPONENT
        if codes[node] == op.NUMBER:
            value = operands[node]
            total += _ODD_DIVISOR * (node + 1 < codes.size and codes[node + 1] == op.DIV and value % 1 != 0)
            total += round_price(value) if is_settled(program, node) else 2 + _digits(value, most_digits)
    return total


@kernel
def _digits(value: float, most: int) -> int:
    scaled = abs(value) / 10.0 ** np.floor(math.log10(abs(value)))
    for digits in range(1, most):
        if abs(scaled - np.rint(scaled)) < 1e-9:
            return digits
        scaled *= 10
    return most
