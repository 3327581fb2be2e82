"""Whether a formula is plain enough to print: usual exponents, shallow nesting, few fitted constants."""

import math

import numpy as np

from mdp_sr.formula import operators as op
from mdp_sr.formula.constants import fitted_constants
from mdp_sr.formula.expression import Formula
from mdp_sr.formula.program import Program, starts_of, to_program
from mdp_sr.runtime.kernels import kernel

EXPONENTS = np.array([1 / 4, 1 / 3, 1 / 2, 2 / 3, 1, 3 / 2, 2, 3, 4])
MOST_FITTED, MOST_DIGITS, DEEPEST = 2, 3, 2
NAMES, FUNCTIONS, FRACTIONS, _ABOVE, _BELOW = range(5)


def is_plain(formula: Formula) -> bool:
    fitted = fitted_constants(formula)
    are_short = all(float(f"{value:.{MOST_DIGITS}g}") == value for value in fitted)
    return len(fitted) <= MOST_FITTED and are_short and has_plain_shape(to_program(formula))


@kernel
def has_plain_shape(program: Program) -> bool:
    """All but the rule on fitted constants."""
    codes, starts, depths = program.codes, starts_of(program.codes), nesting(program)
    for node in range(codes.size):
        if codes[node] == op.LAMBERTW:
            return False
        if codes[node] != op.POW:
            continue
        base, last = starts[node - 1] - 1, node - 1
        if depths[last, NAMES]:
            if depths[last, NAMES] > 1 or depths[last, FUNCTIONS] or depths[base, FUNCTIONS]:
                return False
        # A power of a power, such as sqrt(x)**1.5, is another exponent in disguise.
        elif codes[base] in (op.SQRT, op.POW) or not is_usual(exponent_of(program, node)):
            return False
    return not is_too_deep(depths)


@kernel
def is_too_deep(depths: np.ndarray) -> bool:
    return max(depths[-1, FUNCTIONS], depths[-1, FRACTIONS]) > DEEPEST


@kernel
def exponent_of(program: Program, power: int) -> float:
    """That of the node `power` if it is a number or a fraction of two, and otherwise NaN."""
    codes, operands = program
    if codes[power - 1] == op.DIV and codes[power - 2] == codes[power - 3] == op.NUMBER:
        return operands[power - 3] / operands[power - 2]
    return operands[power - 1] if codes[power - 1] == op.NUMBER else math.nan


@kernel
def is_usual(exponent: float) -> bool:
    return abs(nearest_usual(exponent) - exponent) < 1e-9


@kernel
def nearest_usual(exponent: float) -> float:
    nearest = EXPONENTS[0]
    for usual in EXPONENTS:
        if abs(usual - abs(exponent)) < abs(nearest - abs(exponent)):
            nearest = usual
    return math.copysign(nearest, exponent)


@kernel
def nesting(program: Program) -> np.ndarray:
    """For each node, how many NAMES it holds, and how deep its FUNCTIONS and FRACTIONS nest.

    A whole power is no function. A chain of products and quotients is one fraction, if a name is below.
    """
    codes, starts = program.codes, starts_of(program.codes)
    table = np.zeros((codes.size, 5), np.int64)
    for node in range(codes.size):
        code, last = codes[node], node - 1
        if code <= op.NAME:
            table[node, NAMES] = table[node, _ABOVE] = code == op.NAME
            continue
        first = starts[last] - 1 if code < op.NEG else last
        table[node, NAMES] = table[last, NAMES] + (table[first, NAMES] if code < op.NEG else 0)
        is_function = exponent_of(program, node) % 1 != 0 if code == op.POW else op.POW < code != op.NEG
        table[node, FUNCTIONS] = max(table[first, FUNCTIONS], table[last, FUNCTIONS]) + is_function
        if code in (op.MUL, op.DIV):
            up, down = (_ABOVE, _BELOW) if code == op.MUL else (_BELOW, _ABOVE)
            table[node, _ABOVE] = table[first, _ABOVE] | table[last, up]
            table[node, _BELOW] = table[first, _BELOW] | table[last, down]
            table[node, FRACTIONS] = table[node, _BELOW] + max(
                table[first, FRACTIONS] - table[first, _BELOW], table[last, FRACTIONS] - table[last, _BELOW]
            )
        else:
            table[node, _ABOVE] = table[node, NAMES] > 0
            table[node, FRACTIONS] = max(table[first, FRACTIONS], table[last, FRACTIONS])
    return table
