"""The one compiled form of a formula, and the cuts and joins that kernels make on it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

from mdp_sr.formula import operators as op
from mdp_sr.formula.expression import Formula, name, number, postfix

kernel = njit(cache=True, error_model="numpy")
_OPERATOR_OF = {operator.code: (key, operator.arity) for key, operator in op.OPERATORS.items()}


class Program(NamedTuple):
    """Operator codes in postfix order. `operands` holds a number's value or a name's column."""

    codes: np.ndarray
    operands: np.ndarray


def to_program(formula: Formula, names: Sequence[str]) -> Program:
    return Program(*postfix(formula, names))


def to_formula(program: Program, names: Sequence[str]) -> Formula:
    stack: list[Formula] = []
    for code, operand in zip(program.codes.tolist(), program.operands.tolist(), strict=True):
        if code <= op.NAME:
            stack.append(name(names[int(operand)]) if code == op.NAME else number(operand))
        else:
            key, arity = _OPERATOR_OF[code]
            stack[-arity:] = [Formula(key, tuple(stack[-arity:]))]
    return stack[0]
