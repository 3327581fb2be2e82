"""Fitting a formula's constants: Levenberg-Marquardt steps on derivatives found in reverse mode.

The loss is the sum over rows of r**2, or of |r|. A row's residual r is any piecewise linear function of
its error e = value - target: `table[row, k]` at `e = knots[k]`, continued straight beyond the ends.
That covers weighted and relative errors, one-sided bounds, and tables of cost.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numba import njit

from mdp_sr.formula import operators as op
from mdp_sr.formula.evaluation import apply_binary, apply_unary
from mdp_sr.formula.trees import Tree

FITTED = -1
"""The code of a constant to be fitted. Its operand is its place among the constants."""

_CODES = {key: operator.code for key, operator in op.OPERATORS.items()} | {"power": op.POW}


class Program(NamedTuple):
    steps: tuple[float, ...]
    """Postfix codes, each followed by its operand. Trees that differ only in constants have equal steps."""
    constants: list[float]


def to_program(tree: Tree, columns: Mapping[str, int]) -> Program:
    steps: list[float] = []
    constants: list[float] = []

    def emit(node: Tree) -> None:
        if type(node) is tuple:
            emit(node[1])
            if node[0] == "power":
                steps.extend((op.NUMBER, node[2]))
            elif len(node) == 3:
                emit(node[2])
            steps.extend((_CODES[node[0]], 0))
        elif type(node) is str:
            steps.extend((op.NAME, columns[node]))
        else:
            steps.extend((FITTED, len(constants)))
            constants.append(node)

    emit(tree)
    return Program(tuple(steps), constants)


@njit(cache=True, error_model="numpy")
def _links(steps: np.ndarray) -> np.ndarray:
    """Per node: its code, its first argument, and whether a fitted constant lies in it.

    A node's last argument is always the node before it.
    """
    count = steps.size // 2
    links = np.zeros((count, 4), np.int64)
    for node in range(count):
        code = int(steps[2 * node])
        first, start, live = node, node, 1 if code == FITTED else 0
        if code > op.NAME:
            first = links[node - 1, 3] - 1 if code < op.NEG else node - 1
            start, live = links[first, 3], links[first, 2] | links[node - 1, 2]
        links[node, 0], links[node, 1], links[node, 2], links[node, 3] = code, first, live, start
    return links


@njit(cache=True, error_model="numpy")
def _forward(
    steps: np.ndarray,
    links: np.ndarray,
    constants: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    skip: np.int64,
) -> None:
    """Fill values[node, row]. With `skip` 1, nodes that no constant affects keep their values."""
    rows = values.shape[1]
    for node in range(links.shape[0]):
        code, operand = links[node, 0], steps[2 * node + 1]
        if links[node, 2] < skip:
            continue
        if code == op.NAME:
            for i in range(rows):
                values[node, i] = columns[int(operand), i]
        elif code < op.NAME:
            value = constants[int(operand)] if code == FITTED else operand
            for i in range(rows):
                values[node, i] = value
        elif code < op.NEG:
            apply_binary(code, values[links[node, 1]], values[node - 1], values[node])
        else:
            apply_unary(code, values[node - 1], values[node])


@njit(cache=True, error_model="numpy")
def _backward(links: np.ndarray, values: np.ndarray, slopes: np.ndarray, skip: np.int64) -> None:
    """Given the last row of `slopes`, fill the others: the residual's derivative by each node's value."""
    rows = range(values.shape[1])
    for node in range(links.shape[0] - 1, 0, -1):
        code, first = links[node, 0], links[node, 1]
        if code <= op.NAME or links[node, 2] < skip:
            continue
        a, b, value = values[first], values[node - 1], values[node]
        da, db, slope = slopes[first], slopes[node - 1], slopes[node]
        if code in (op.ADD, op.SUB):
            sign = 1.0 if code == op.ADD else -1.0
            for i in rows:
                da[i], db[i] = slope[i], sign * slope[i]
        elif code == op.MUL:
            for i in rows:
                da[i], db[i] = slope[i] * b[i], slope[i] * a[i]
        elif code == op.DIV:
            for i in rows:
                share = slope[i] / b[i]
                da[i], db[i] = share, -share * value[i]
        elif code == op.SQRT:
            for i in rows:
                da[i] = 0.5 * slope[i] / value[i] if value[i] > 0 else 0.0
        elif code == op.LOG:
            for i in rows:
                da[i] = slope[i] / a[i]
        elif code == op.POW:
            by_exponent = links[node - 1, 2] >= skip
            for i in rows:
                da[i] = slope[i] * b[i] * value[i] / a[i] if a[i] != 0 else 0.0
                db[i] = slope[i] * value[i] * math.log(a[i]) if by_exponent and a[i] > 0 else 0.0
        elif code < op.NEG:
            for i in rows:
                da[i] = slope[i] if value[i] == a[i] else 0.0
                db[i] = slope[i] - da[i]
        else:
            for i in rows:
                da[i] = slope[i] * _unary_slope(code, a[i], value[i])


@njit(cache=True, error_model="numpy")
def _unary_slope(code: int, argument: float, value: float) -> float:
    if code == op.NEG:
        return -1.0
    if code == op.INV:
        return -value * value
    if code == op.EXP:
        return value
    if code == op.ABS:
        return 1.0 if argument >= 0 else -1.0
    return math.exp(-value) / (1.0 + value)


@njit(cache=True, error_model="numpy")
def residuals(
    value: np.ndarray,
    target: np.ndarray,
    knots: np.ndarray,
    table: np.ndarray,
    absolute: bool,
    out: np.ndarray,
    slope: np.ndarray,
) -> float:
    """Return the loss, and fill `out` and `slope` so that least squares on them descends it."""
    middle, last = knots.size // 2, knots.size - 2
    total = 0.0
    for i in range(value.size):
        error = value[i] - target[i]
        k = middle - (error < 0)
        while k < last and error > knots[k + 1]:
            k += 1
        while k > 0 and error < knots[k]:
            k -= 1
        slope[i] = (table[i, k + 1] - table[i, k]) / (knots[k + 1] - knots[k])
        out[i] = table[i, k] + slope[i] * (error - knots[k])
        total += abs(out[i]) if absolute else out[i] * out[i]
    if absolute:
        floor = 1e-2 * total / value.size + 1e-300
        for i in range(value.size):
            weight = 1.0 / math.sqrt(abs(out[i]) + floor)
            out[i] *= weight
            slope[i] *= weight
    return total if total < math.inf else math.inf


@njit(cache=True, error_model="numpy", fastmath={"reassoc", "contract"})
def _normal_equations(
    steps: np.ndarray, slopes: np.ndarray, residual: np.ndarray, system: np.ndarray
) -> None:
    """Fill `system` with [J'J | -J'r]. A constant may stand at several nodes."""
    system.fill(0.0)
    for node in range(slopes.shape[0]):
        if steps[2 * node] != FITTED:
            continue
        row = int(steps[2 * node + 1])
        total = 0.0
        for i in range(residual.size):
            total += slopes[node, i] * residual[i]
        system[row, -1] -= total
        for other in range(node + 1):
            if steps[2 * other] == FITTED:
                total = 0.0
                for i in range(residual.size):
                    total += slopes[node, i] * slopes[other, i]
                column = int(steps[2 * other + 1])
                system[row, column] += total
                if other != node:
                    system[column, row] += total


@njit(cache=True, error_model="numpy")
def _damped_step(system: np.ndarray, damping: float, constants: np.ndarray, trial: np.ndarray) -> None:
    """trial = constants + the solution of the damped system, which is positive definite."""
    work = system.copy()
    count = constants.size
    for row in range(count):
        work[row, row] = work[row, row] * (1.0 + damping) + 1e-300
    for pivot in range(count):
        for row in range(count):
            if row != pivot:
                factor = work[row, pivot] / work[pivot, pivot]
                for column in range(pivot, count + 1):
                    work[row, column] -= factor * work[pivot, column]
    for row in range(count):
        trial[row] = constants[row] + work[row, count] / work[row, row]


@njit(cache=True, error_model="numpy")
def fit_constants(
    steps: np.ndarray,
    constants: np.ndarray,
    columns: np.ndarray,
    target: np.ndarray,
    knots: np.ndarray,
    table: np.ndarray,
    absolute: bool,
    iterations: int,
    goal: float,
    tolerance: float,
) -> float:
    """Improve `constants` in place and return the loss, which is infinite for an undefined formula.

    Stops when a step gains less than the fraction `tolerance`, or too little to reach `goal` in time.
    """
    links = _links(steps)
    values, slopes = np.empty((len(links), target.size)), np.empty((len(links), target.size))
    residual, trial = np.empty(target.size), np.empty(constants.size)
    system = np.empty((constants.size, constants.size + 1))
    _forward(steps, links, constants, columns, values, np.int64(0))
    loss = residuals(values[-1], target, knots, table, absolute, residual, slopes[-1])
    damping = 1e-4
    for iteration in range(iterations if constants.size and loss < math.inf else 0):
        _backward(links, values, slopes, np.int64(1))
        _normal_equations(steps, slopes, residual, system)
        lower = math.inf
        for _ in range(5):
            _damped_step(system, damping, constants, trial)
            _forward(steps, links, trial, columns, values, np.int64(1))
            lower = residuals(values[-1], target, knots, table, absolute, residual, slopes[-1])
            if lower < loss:
                break
            damping = max(20.0 * damping, 1e-4)
        if not lower < loss:
            break
        for index in range(constants.size):
            constants[index] = trial[index]
        ratio, loss, damping = lower / loss, lower, max(0.1 * damping, 1e-10)
        if ratio > 1.0 - tolerance or (iteration > 0 and loss * ratio**4 > goal):
            break
    return loss


@njit(cache=True, error_model="numpy")
def linearise(
    steps: np.ndarray,
    constants: np.ndarray,
    columns: np.ndarray,
    target: np.ndarray,
    knots: np.ndarray,
    table: np.ndarray,
    absolute: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each node's values, the residual's derivative by each node, and the residual."""
    links = _links(steps)
    values, slopes = np.empty((len(links), target.size)), np.empty((len(links), target.size))
    residual = np.empty(target.size)
    _forward(steps, links, constants, columns, values, np.int64(0))
    residuals(values[-1], target, knots, table, absolute, residual, slopes[-1])
    _backward(links, values, slopes, np.int64(0))
    return values, slopes, residual


@njit(cache=True, error_model="numpy")
def regular_values(steps: np.ndarray, constants: np.ndarray, blocks: np.ndarray, out: np.ndarray) -> bool:
    """Evaluate `blocks[block, column, row]` into `out[block, row]`, unless the formula is irregular.

    It is irregular if a node is not finite, or if a divisor changes sign, which hides a pole between rows.
    """
    links = _links(steps)
    values = np.empty((len(links), blocks.shape[2]))
    signs = np.zeros(len(links))
    for block in range(len(blocks)):
        _forward(steps, links, constants, blocks[block], values, np.int64(0))
        for node in range(len(links)):
            code = links[node, 0]
            faults = 0
            if code > op.NAME:
                for i in range(values.shape[1]):
                    faults += not abs(values[node, i]) < 1e100
            negative_power = code == op.POW and values[node - 1, 0] < 0
            if code in (op.DIV, op.INV) or negative_power:
                divisor = values[links[node, 1] if negative_power else node - 1]
                if block == 0:
                    signs[node] = divisor[0]
                for i in range(divisor.size):
                    faults += (divisor[i] > 0) != (signs[node] > 0)
            if faults:
                return False
        for i in range(values.shape[1]):
            out[block, i] = values[-1, i]
    return True
