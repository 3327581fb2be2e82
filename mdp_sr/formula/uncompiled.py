"""A formula's values without Numba, which is slow to start. They are the kernel's, to the last bit."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from mdp_sr.formula import operators as op


def _by_element(function: Callable[..., float], arity: int) -> Callable[..., np.ndarray]:
    """The kernel calls the C library, as `math` does. NumPy's own routines may round otherwise."""

    def value(*arguments: float) -> float:
        try:
            return function(*arguments)
        except (ValueError, OverflowError):
            return math.nan

    each = np.frompyfunc(value, arity, 1)
    return lambda *arguments: np.asarray(each(*arguments), float)


_FUNCTIONS: dict[int, Callable[..., Any]] = {
    op.ADD: np.add,
    op.SUB: np.subtract,
    op.MUL: np.multiply,
    op.DIV: np.divide,
    op.POW: _by_element(math.pow, 2),
    op.MIN: np.minimum,
    op.MAX: np.maximum,
    op.NEG: np.negative,
    op.INV: np.reciprocal,
    op.SQRT: np.sqrt,
    op.LOG: _by_element(math.log, 1),
    op.EXP: _by_element(math.exp, 1),
    op.ABS: np.abs,
}
"""By operator code. Lambert's W is left to the kernel."""


def run_uncompiled(codes: np.ndarray, operands: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """As `evaluation.run`."""
    stack: list[Any] = []
    undefined = np.zeros(columns.shape[1])
    with np.errstate(all="ignore"):
        for code, operand in zip(codes.tolist(), operands, strict=True):
            if code <= op.NAME:
                stack.append(columns[int(operand)] if code == op.NAME else operand)
            else:
                arity = 2 if code < op.NEG else 1
                stack[-arity:] = [_FUNCTIONS[code](*stack[-arity:])]
            undefined += 0.0 * stack[-1]  # Zero, or NaN from here on if this node is not finite.
        return undefined + stack[0]


def without_opcode(key: str, args: list[np.ndarray]) -> np.ndarray:
    """The value of an operator that no kernel has, from arrays of one shape. NaN stands for undefined."""
    first, last = args[0], args[-1]
    if key == "sum":  # In order, as exported code adds. NumPy's own sum pairs its terms.
        return first.cumsum(axis=-1)[..., -1:] if first.ndim else first
    if key == "defined":
        return 1.0 - np.isnan(first)
    if key == "lookup":
        is_entry = np.isin(first, np.arange(len(args) - 1))
        place = np.where(is_entry, first + 1, 0).astype(int)
        return np.where(is_entry, np.take_along_axis(np.array(args), place[None], 0)[0], np.nan)
    with np.errstate(all="ignore"):
        if key in ("and", "or", "where"):
            sides = {"and": (last, 0.0), "or": (1.0, last)}.get(key, args[1:])
            return np.where(first, *sides) + 0.0 * first
        function = np.logical_not if key == "not" else getattr(operator, key, None) or getattr(np, key)
        return function(*args) + 0.0 * first + 0.0 * last
