"""The one compiled form of a formula, and the cuts and joins that kernels make on it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mdp_sr.formula import operators as op
from mdp_sr.formula.expression import Formula, leaves_of, name, number, postfix
from mdp_sr.runtime.kernels import kernel

_OPERATOR_OF = {operator.code: (key, operator.arity) for key, operator in op.OPERATORS.items()}


class Program(NamedTuple):
    """Operator codes in postfix order. `operands` holds a number's value or a name's column."""

    codes: np.ndarray
    operands: np.ndarray


def to_program(formula: Formula, names: Sequence[str] | None = None) -> Program:
    return Program(*postfix(formula, list(leaves_of(formula)) if names is None else names))


def to_formula(program: Program, names: Sequence[str]) -> Formula:
    stack: list[Formula] = []
    for code, operand in zip(program.codes.tolist(), program.operands.tolist(), strict=True):
        if code <= op.NAME:
            stack.append(name(names[int(operand)]) if code == op.NAME else number(operand))
        else:
            key, arity = _OPERATOR_OF[code]
            stack[-arity:] = [Formula(key, tuple(stack[-arity:]))]
    return stack[0]


@kernel
def starts_of(codes: np.ndarray) -> np.ndarray:
    """Where each node's subformula starts.

    A node's last argument is the node before it, and a first argument ends just before that one starts.
    """
    starts = np.empty(codes.size, np.int64)
    for node in range(codes.size):
        if codes[node] <= op.NAME:
            starts[node] = node
        else:
            starts[node] = starts[starts[node - 1] - 1] if codes[node] < op.NEG else starts[node - 1]
    return starts


@kernel
def single(code: int, operand: float) -> Program:
    program = Program(np.empty(1, np.int64), np.empty(1))
    program.codes[0], program.operands[0] = code, operand
    return program


@kernel
def constant(value: float) -> Program:
    return single(op.NUMBER, value)


@kernel
def part(program: Program, first: int, last: int) -> Program:
    """The nodes from `first` to `last`, which share their memory with `program`."""
    return Program(program.codes[first : last + 1], program.operands[first : last + 1])


@kernel
def spliced(program: Program, first: int, last: int, new: Program) -> Program:
    """A copy with `new` in place of the nodes from `first` to `last`."""
    end = first + new.codes.size
    size = program.codes.size + end - last - 1
    codes, operands = np.empty(size, np.int64), np.empty(size)
    for node in range(size):
        if first <= node < end:
            codes[node], operands[node] = new.codes[node - first], new.operands[node - first]
        else:
            old = node if node < first else node - end + last + 1
            codes[node], operands[node] = program.codes[old], program.operands[old]
    return Program(codes, operands)


@kernel
def copied(program: Program) -> Program:
    return Program(program.codes.copy(), program.operands.copy())


@kernel
def applied(code: int, argument: Program) -> Program:
    return spliced(argument, argument.codes.size, argument.codes.size - 1, single(code, 0.0))


@kernel
def joined(code: int, left: Program, right: Program) -> Program:
    return applied(code, spliced(left, left.codes.size, left.codes.size - 1, right))


@kernel
def units_of(program: Program, name_units: np.ndarray) -> np.ndarray:
    """Each node's unit, as a number that adds under multiplication; NaN from where units do not add up."""
    codes, operands = program
    starts, units = starts_of(codes), np.zeros(codes.size)
    for node in range(codes.size):
        code = codes[node]
        if code <= op.NAME:
            units[node] = name_units[int(operands[node])] if code == op.NAME else 0.0
            continue
        last = units[node - 1]
        first = units[starts[node - 1] - 1] if code < op.NEG else last
        if code in (op.MUL, op.DIV):
            units[node] = first + last if code == op.MUL else first - last
        elif code in (op.SQRT, op.INV):
            units[node] = first / 2 if code == op.SQRT else -first
        elif code == op.POW and codes[node - 1] == op.NUMBER and operands[node - 1] % 0.25 == 0:
            units[node] = first * operands[node - 1]
        elif code in (op.POW, op.LOG, op.EXP, op.LAMBERTW):
            units[node] = 0.0 if same_unit(first, 0.0) and same_unit(last, 0.0) else np.nan
        else:
            units[node] = first if same_unit(first, last) else np.nan
    return units


@kernel
def same_unit(one: float, other: float) -> bool:
    return abs(one - other) < 1e-9
