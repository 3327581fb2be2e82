"""The kernel that interprets a Program."""

import math

import numpy as np

from mdp_sr.formula import operators as op
from mdp_sr.runtime.kernels import kernel

# Rows per pass, so that the stack stays in the processor's cache.
_BLOCK = 512


@kernel
def lambertw(x: float) -> float:
    """The principal branch W0, by Halley's iteration; NaN below -1/e."""
    gap = math.e * x + 1.0
    if not gap >= 0.0 or x == math.inf:
        return math.nan
    if x < -0.25:
        root = math.sqrt(2.0 * gap)
        w = -1.0 + root * (1.0 - root * (1.0 / 3.0 - root * 11.0 / 72.0))
        if root < 1e-4:
            return w
    else:
        w = math.log1p(x)
        w *= 1.0 - math.log1p(w) / (2.0 + w)
    for _ in range(12):
        residual = w - x * math.exp(-w)
        step = residual / (w + 1.0 - (w + 2.0) * residual / (2.0 * w + 2.0))
        w -= step
        if abs(step) <= 1e-6 * abs(w):  # Convergence is cubic, so the next step would change nothing.
            break
    return w


@kernel
def apply_binary(code: int, left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """out = left (code) right. `out` may be one of the inputs. Infinities are the caller's to catch."""
    rows = range(out.size)
    if code == op.ADD:
        for i in rows:
            out[i] = left[i] + right[i]
    elif code == op.SUB:
        for i in rows:
            out[i] = left[i] - right[i]
    elif code == op.MUL:
        for i in rows:
            out[i] = left[i] * right[i]
    elif code == op.DIV:
        for i in rows:
            out[i] = left[i] / right[i]
    elif code == op.POW:
        for i in rows:
            out[i] = left[i] ** right[i]
    elif code == op.MIN:
        for i in rows:
            out[i] = np.minimum(left[i], right[i])
    else:
        for i in rows:
            out[i] = np.maximum(left[i], right[i])


@kernel
def apply_unary(code: int, operand: np.ndarray, out: np.ndarray) -> None:
    """out = code(operand), on the same terms as `apply_binary`."""
    rows = range(out.size)
    if code == op.NEG:
        for i in rows:
            out[i] = -operand[i]
    elif code == op.INV:
        for i in rows:
            out[i] = 1.0 / operand[i]
    elif code == op.SQRT:
        for i in rows:
            out[i] = np.sqrt(operand[i])
    elif code == op.LOG:
        for i in rows:
            out[i] = np.log(operand[i])
    elif code == op.EXP:
        for i in rows:
            out[i] = np.exp(operand[i])
    elif code == op.ABS:
        for i in rows:
            out[i] = abs(operand[i])
    else:
        for i in rows:
            out[i] = lambertw(operand[i])


@kernel
def run(codes: np.ndarray, operands: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Evaluate a program on `columns[name, row]`; NaN in a row where any node is not finite."""
    result = np.zeros(columns.shape[1])
    stack = np.empty((codes.size // 2 + 1, min(_BLOCK, result.size)))
    for first in range(0, result.size, _BLOCK):
        out = result[first : first + _BLOCK]
        rows = out.size
        top = -1
        for step in range(codes.size):
            code = codes[step]
            top += 1 if code <= op.NAME else -1 if code < op.NEG else 0
            value = stack[top, :rows]
            if code == op.NUMBER:
                value[:] = operands[step]
            elif code == op.NAME:
                column = columns[int(operands[step]), first:]
                for i in range(rows):
                    value[i] = column[i]
            elif code < op.NEG:
                apply_binary(code, value, stack[top + 1, :rows], value)
            else:
                apply_unary(code, value, value)
            for i in range(rows):
                out[i] += 0.0 * value[i]  # Zero, or NaN from here on if this node is not finite.
        for i in range(rows):
            out[i] += stack[0, i]
    return result
