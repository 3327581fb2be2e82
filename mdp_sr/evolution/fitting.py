"""Fitting a formula's constants: Levenberg-Marquardt steps on derivatives found in reverse mode.

For residuals r with Jacobian J, a step solves (J'J + damping diag(J'J)) step = -J'r (Marquardt 1963). The
damping falls after a step that lowers the loss, and rises after one that does not.

`slots[node]` is a constant's place among those that are fitted, and -1 at every other node. Nodes that
share a slot share their value.
"""

import math
from typing import NamedTuple

import numpy as np

from mdp_sr.formula import operators as op
from mdp_sr.formula.complexity import is_settled
from mdp_sr.formula.constants import is_round
from mdp_sr.formula.evaluation import apply_binary, apply_unary
from mdp_sr.formula.program import Program, starts_of
from mdp_sr.runtime.kernels import kernel

_ALL, _LIVE = np.arange(2)
"""Which nodes a pass visits: all, or only those that a fitted constant affects."""


class Rows(NamedTuple):
    """Data with a loss: the sum over rows of r**2, or of |r| if `absolute`.

    A row's error e = value - target first shrinks by its `slack`. Its residual r is then `table[row, k]` at
    `e = knots[k]`, straight between and beyond them. That covers weights, bounds, and tables of cost.

    With twice as many points as targets, row i is the pair of points i and i + rows, and its value is their
    gap. That is the loss of a formula that only has to put points in order.
    """

    columns: np.ndarray
    """`columns[name, point]`."""
    target: np.ndarray
    slack: np.ndarray
    knots: np.ndarray
    table: np.ndarray
    absolute: bool


class Linearised(NamedTuple):
    values: np.ndarray
    """[node, point]"""
    slopes: np.ndarray
    """[node, point]: the residual's derivative by the node's value."""
    residual: np.ndarray


@kernel
def free_slots(program: Program, keep_round: bool) -> np.ndarray:
    """A slot for each constant, but for round exponents and, with `keep_round`, all round constants."""
    codes, operands = program
    slots, count = np.full(codes.size, -1, np.int64), 0
    for node in range(codes.size):
        if codes[node] != op.NUMBER or (keep_round and is_settled(program, node)):
            continue
        if not (node + 1 < codes.size and codes[node + 1] == op.POW and is_round(operands[node])):
            slots[node] = count
            count += 1
    return slots


@kernel
def _links(codes: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """Per node: its code, its first argument, and whether a fitted constant lies in it."""
    starts, links = starts_of(codes), np.empty((codes.size, 3), np.int64)
    for node in range(codes.size):
        first, live = node, 1 if slots[node] >= 0 else 0
        if codes[node] > op.NAME:
            first = starts[node - 1] - 1 if codes[node] < op.NEG else node - 1
            live = links[first, 2] | links[node - 1, 2]
        links[node, 0], links[node, 1], links[node, 2] = codes[node], first, live
    return links


@kernel
def _forward(
    links: np.ndarray, operands: np.ndarray, columns: np.ndarray, values: np.ndarray, skip: int
) -> None:
    """Fill values[node, row]."""
    rows = range(values.shape[1])
    for node in range(links.shape[0]):
        code, first, operand = links[node, 0], links[node, 1], operands[node]
        if links[node, 2] < skip:
            continue
        if code == op.NAME:
            column = np.uint64(operand)
            for i in rows:
                values[node, i] = columns[column, i]
        elif code == op.NUMBER:
            for i in rows:
                values[node, i] = operand
        elif code == op.POW and links[node - 1, 0] == op.NUMBER and operands[node - 1] == 2:
            apply_binary(op.MUL, values[first], values[first], values[node])
        elif code < op.NEG:
            apply_binary(code, values[first], values[node - 1], values[node])
        else:
            apply_unary(code, values[node - 1], values[node])


@kernel
def _backward(links: np.ndarray, values: np.ndarray, slopes: np.ndarray, skip: int) -> None:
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


@kernel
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


@kernel
def residuals(value: np.ndarray, rows: Rows, out: np.ndarray, slope: np.ndarray) -> float:
    """Return the loss, and fill `out` and `slope` so that least squares on them descends it."""
    count = rows.target.size
    if value.size == count:
        return _looked_up(value, rows, out, slope)
    rise = np.empty(count)
    total = _looked_up(gaps(value, rows.table[:, 0], slope), rows, out, rise)
    for i in range(count):
        slope[i] *= rise[i]
        slope[count + i] *= rise[i]
    return total


@kernel
def gaps(value: np.ndarray, root_weight: np.ndarray, slope: np.ndarray) -> np.ndarray:
    """How far each pair's second value is above its first, and in `slope` the derivatives of that.

    A gap is relative to its two values, and then to the mean gap. So neither a factor nor a power nor a
    large constant makes a formula look surer of its order.
    """
    count = root_weight.size
    gap, total, weights = np.empty(count), 0.0, 1e-300
    for i in range(count):
        first, second = value[i], value[count + i]
        share = 1 / (abs(first) + abs(second) + 1e-300)
        gap[i] = (second - first) * share
        slope[i], slope[count + i] = (
            -(1 + gap[i] * np.sign(first)) * share,
            (1 - gap[i] * np.sign(second)) * share,
        )
        if first == second == 0:
            slope[i] = slope[count + i] = 0.0
        total, weights = total + root_weight[i] ** 2 * abs(gap[i]), weights + root_weight[i] ** 2
    scale = 1 / (total / weights + 1e-9)  # Rounding error is no gap.
    for i in range(count):
        gap[i] *= scale
        slope[i] *= scale
        slope[count + i] *= scale
    return gap


@kernel
def by_row(slope: np.ndarray, count: int) -> np.ndarray:
    """A derivative by something that all points share, from those by each point's own."""
    if slope.size == count:
        return slope
    total = np.empty(count)
    for i in range(count):
        total[i] = slope[i] + slope[count + i]
    return total


@kernel
def _looked_up(value: np.ndarray, rows: Rows, out: np.ndarray, slope: np.ndarray) -> float:
    _, target, slack, knots, table, absolute = rows
    middle, last = knots.size // 2, knots.size - 2
    total = 0.0
    for i in range(value.size):
        error = value[i] - target[i]
        error -= min(max(error, -slack[i]), slack[i])
        k = np.uint64(middle - (error < 0))
        while k < last and error > knots[k + np.uint64(1)]:
            k += np.uint64(1)
        while k > 0 and error < knots[k]:
            k -= np.uint64(1)
        rise = (table[i, k + np.uint64(1)] - table[i, k]) / (knots[k + np.uint64(1)] - knots[k])
        inner = k + np.uint64(error < 0)  # Going from the knot nearer to 0 keeps the digits of a tiny error.
        out[i], slope[i] = table[i, inner] + rise * (error - knots[inner]), rise
        total += abs(out[i]) if absolute else out[i] * out[i]
    if absolute:
        floor = 1e-2 * total / value.size + 1e-300
        for i in range(value.size):
            weight = 1.0 / math.sqrt(abs(out[i]) + floor)
            out[i] *= weight
            slope[i] *= weight
    return total if total < math.inf else math.inf


@kernel(fastmath={"reassoc", "contract"})
def dot(left: np.ndarray, right: np.ndarray) -> float:
    total = 0.0
    for i in range(left.size):
        total += left[i] * right[i]
    return total


@kernel
def normal_equations(slots: np.ndarray, slopes: np.ndarray, residual: np.ndarray) -> np.ndarray:
    """[J'J | -J'r]"""
    count = slots.max() + 1
    system = np.zeros((count, count + 1))
    for node in range(slots.size):
        if slots[node] < 0:
            continue
        own = by_row(slopes[node], residual.size)
        system[slots[node], count] -= dot(own, residual)
        for other in range(node + 1):
            if slots[other] >= 0:
                total = dot(own, by_row(slopes[other], residual.size))
                system[slots[node], slots[other]] += total
                if other != node:
                    system[slots[other], slots[node]] += total
    return system


@kernel
def damped_solution(system: np.ndarray, damping: float) -> np.ndarray:
    """The solution of normal equations, which damping makes positive definite."""
    work, count = system.copy(), len(system)
    for row in range(count):
        work[row, row] = work[row, row] * (1.0 + damping) + 1e-300
    for pivot in range(count):
        for row in range(count):
            if row != pivot:
                factor = work[row, pivot] / work[pivot, pivot]
                for column in range(pivot, count + 1):
                    work[row, column] -= factor * work[pivot, column]
    solution = np.empty(count)
    for row in range(count):
        solution[row] = work[row, count] / work[row, row]
    return solution


@kernel
def fit_constants(
    program: Program, slots: np.ndarray, rows: Rows, iterations: int, goal: float, tolerance: float
) -> float:
    """Improve the program's constants in place and return the loss, which is infinite if it is undefined.

    Stops when a step gains less than the fraction `tolerance`, or too little to reach `goal` in time.
    """
    links, operands, count = _links(program.codes, slots), program.operands, rows.columns.shape[1]
    values, slopes = np.empty((slots.size, count)), np.empty((slots.size, count))
    residual, trial = np.empty(rows.target.size), operands.copy()
    _forward(links, operands, rows.columns, values, _ALL)
    loss = residuals(values[-1], rows, residual, slopes[-1])
    damping = 1e-4
    for iteration in range(iterations if links[-1, 2] and 0 < loss < math.inf else 0):
        _backward(links, values, slopes, _LIVE)
        system = normal_equations(slots, slopes, residual)
        lower = math.inf
        for _ in range(4):
            step = damped_solution(system, damping)
            for node in range(slots.size):
                if slots[node] >= 0:
                    trial[node] = operands[node] + step[slots[node]]
            _forward(links, trial, rows.columns, values, _LIVE)
            lower = residuals(values[-1], rows, residual, slopes[-1])
            if lower < loss * (1.0 + tolerance):
                break
            damping = max(50.0 * damping, 1e-3)
        if not lower < loss:
            break
        for node in range(slots.size):
            operands[node] = trial[node]
        ratio, loss, damping = lower / loss, lower, max(0.1 * damping, 1e-10)
        if ratio > 1.0 - tolerance or loss * ratio ** (4 if iteration else 12) > goal:
            break
    return loss


@kernel
def linearise(program: Program, rows: Rows) -> Linearised:
    size, count = program.codes.size, rows.columns.shape[1]
    links = _links(program.codes, np.full(size, -1, np.int64))
    values, slopes, residual = np.empty((size, count)), np.empty((size, count)), np.empty(rows.target.size)
    _forward(links, program.operands, rows.columns, values, _ALL)
    residuals(values[-1], rows, residual, slopes[-1])
    _backward(links, values, slopes, _ALL)
    return Linearised(values, slopes, residual)


@kernel
def is_regular(program: Program, points: np.ndarray) -> bool:
    """Whether a formula is finite, free of poles and in order on `points[block, layer, name, row]`.

    A divisor that changes sign hides a pole between two rows; an input that does so is the data's own affair.
    In order means that no layer has a lower value than the first.
    """
    codes, count = program.codes, points.shape[3]
    links = _links(codes, np.full(codes.size, -1, np.int64))
    values, signs, lowest = np.empty((codes.size, count)), np.zeros(codes.size), np.empty(count)
    for block in range(points.shape[0]):
        for layer in range(points.shape[1]):
            _forward(links, program.operands, points[block, layer], values, _ALL)
            faults = 0
            for node in range(codes.size):
                if codes[node] <= op.NAME:
                    continue
                for i in range(count):
                    faults += not abs(values[node, i]) < 1e100
                negative_power = codes[node] == op.POW and values[node - 1, 0] < 0
                divisor = links[node, 1] if negative_power else node - 1
                if (negative_power or codes[node] in (op.DIV, op.INV)) and codes[divisor] != op.NAME:
                    if block == layer == 0:
                        signs[node] = values[divisor, 0]
                    for i in range(count):
                        faults += (values[divisor, i] > 0) != (signs[node] > 0)
            for i in range(count):
                if layer == 0:
                    lowest[i] = values[-1, i] - 1e-13 * abs(values[-1, i])
                faults += values[-1, i] < lowest[i]
            if faults:
                return False
    return True
