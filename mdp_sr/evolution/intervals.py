"""Whether a formula is defined on a whole box, by interval arithmetic."""

import math

import numpy as np

from mdp_sr.formula import operators as op
from mdp_sr.formula.evaluation import lambertw
from mdp_sr.formula.program import Program, starts_of
from mdp_sr.runtime.kernels import kernel


@kernel
def is_defined_on(program: Program, box: np.ndarray) -> bool:
    """`box[name]` is (low, high). Samples would miss a pole on a line, as in 1/abs(x).

    True is a proof. False is not: a name that occurs twice is taken to vary twice, except in a square.
    """
    codes, operands = program
    starts, low, high = starts_of(codes), np.empty(codes.size), np.empty(codes.size)
    for node in range(codes.size):
        code, last = codes[node], node - 1
        if code == op.NUMBER:
            ends = operands[node], operands[node]
        elif code == op.NAME:
            ends = box[int(operands[node]), 0], box[int(operands[node]), 1]
        elif code >= op.NEG:
            ends = _of_function(code, low[last], high[last])
        elif code == op.MUL and _are_equal(program, starts[node], starts[last], node):
            ends = _of_operator(op.POW, low[last], high[last], 2.0, 2.0)
        else:
            first = starts[last] - 1
            ends = _of_operator(code, low[first], high[first], low[last], high[last])
        low[node], high[node] = ends
        if not -math.inf < low[node] <= high[node] < math.inf:
            return False
    return True


@kernel
def _are_equal(program: Program, first: int, second: int, end: int) -> bool:
    """Whether the nodes first:second are the nodes second:end."""
    size, same = second - first, end - second == second - first
    for node in range(first, second if same else first):
        same &= program.codes[node] == program.codes[node + size]
        same &= program.operands[node] == program.operands[node + size]
    return same


@kernel
def _of_function(code: int, low: float, high: float) -> tuple[float, float]:
    if code == op.NEG:
        return -high, -low
    if code == op.ABS:
        return max(low, -high, 0.0), max(-low, high)
    if code == op.INV:
        return _of_operator(op.DIV, 1.0, 1.0, low, high)
    if code == op.SQRT:
        return np.sqrt(low), np.sqrt(high)
    if code == op.LOG:
        return np.log(low), np.log(high)
    return (np.exp(low), np.exp(high)) if code == op.EXP else (lambertw(low), lambertw(high))


@kernel
def _of_operator(code: int, a: float, b: float, c: float, d: float) -> tuple[float, float]:
    """[a, b] (code) [c, d]"""
    if code in (op.ADD, op.SUB):
        return (a + c, b + d) if code == op.ADD else (a - d, b - c)
    if code in (op.MIN, op.MAX):
        return (min(a, c), min(b, d)) if code == op.MIN else (max(a, c), max(b, d))
    if code == op.MUL:
        corners = a * c, a * d, b * c, b * d
    elif code == op.DIV and (c > 0 or d < 0):
        corners = a / c, a / d, b / c, b / d
    elif code == op.POW and (a > 0 or (a == 0 and c > 0)):
        corners = a**c, a**d, b**c, b**d
    elif code == op.POW and c == d and c % 1 == 0:
        corners = a**c, b**c, min(0.0, b) ** c, a**c
    else:
        return math.nan, math.nan
    return min(corners), max(corners)
