"""Banded elimination, in the subtraction-free form of Grassmann, Taksar and Heyman (1985).

Removing state k turns each rate q(i, j) into q(i, j) + q(i, k) q(k, j) / d(k). The pivot d(k) is the sum of
the rates that leave k, and never a difference, so even tiny probabilities keep their digits.
Classes are solved one at a time, so a transient state that is a class of its own costs one substitution.
"""

from typing import NamedTuple

import numpy as np

from mdp_sr.runtime.kernels import kernel
from mdp_sr.solver.chain import Chain

# Smaller numbers would turn denormal, which is slow.
_TINY = 1e-280

# Reordering sums lets them vectorise. NaN and infinity keep their meaning.
_vectorised = kernel(fastmath={"reassoc", "contract"})


class Layout(NamedTuple):
    """The states in order of class. Row r is state order[r], in a block that starts at row block[r].

    For an anchor, block[r] is -1. The band starts at column left[r], and is stored from offset[r] on.
    """

    order: np.ndarray
    row_of: np.ndarray
    block: np.ndarray
    left: np.ndarray
    offset: np.ndarray
    work: float
    """The sum of the squares of the band's widths."""
    moves: float


class Banded:
    def __init__(self, chain: Chain, layout: Layout) -> None:
        band = np.empty(layout.offset[-1])  # NumPy, unlike Numba, asks the system for large pages.
        self._factored = (chain, layout, band, eliminate(chain, layout, band))

    def solve(self, right: np.ndarray) -> np.ndarray:
        return substitute(right, *self._factored)

    def solve_transposed(self, right: np.ndarray) -> np.ndarray:
        return substitute_transposed(right, *self._factored)

    def log_solve(self, right: np.ndarray) -> np.ndarray:
        """The logarithm of `solve` for a positive right side, however small it is."""
        return _log_substitute(right, *self._factored)

    def log_times(self, right: np.ndarray) -> np.ndarray:
        """The logarithm of `solve_transposed` within closed classes, however far it is from 1."""
        return _log_times(right, *self._factored[1:])


@kernel
def lay_out(first: np.ndarray, successor: np.ndarray, member: np.ndarray, anchors: np.ndarray) -> Layout:
    begin, row_of = np.empty(member.size + 1, np.int32), np.empty(member.size, np.int32)
    begin[0] = 0
    for state in range(member.size):
        begin[state + 1], row_of[state] = 0, -1
    for state in range(member.size):
        if member[state] >= 0:
            begin[member[state] + 1] += 1
    for number in range(member.size):
        begin[number + 1] += begin[number]
    rows = np.int64(begin[member.size])
    order, block = np.empty(rows, np.uint32), np.empty(rows, np.int32)
    for anchor in anchors:
        row = begin[member[anchor]]
        order[row], row_of[anchor], block[row] = anchor, row, -1
        begin[member[anchor]] += 1
    free = begin.copy()
    for state in range(member.size):
        if member[state] >= 0 and row_of[state] < 0:
            row = free[member[state]]
            order[row], row_of[state], block[row] = state, row, begin[member[state]]
            free[member[state]] += 1
    left, offset = np.empty(rows, np.uint32), np.empty(rows + 1, np.int64)
    right = offset[0] = 0
    work = moves = 0.0
    for row in range(rows):
        low, right = row, max(right, row)
        if block[row] >= 0:
            for edge in range(first[order[row]], first[order[row] + 1]):
                column = row_of[successor[edge]]
                if column >= block[row]:
                    low, right = min(low, column), max(right, column)
        left[row] = low
        offset[row + 1] = offset[row] + right - low + 1
        work += (right - low + 1.0) * (right - low + 1.0)
        moves += first[order[row] + 1] - first[order[row]]
    return Layout(order, row_of, block, left, offset, work, moves)


@kernel(inline="always")
def _add_multiple(out: np.ndarray, at: int, weight: float, source: np.ndarray, begin: int, end: int) -> None:
    for step in range(end - begin):
        out[np.uint64(at + step)] += weight * source[np.uint64(begin + step)]


@kernel(inline="always")
def _dot(vector: np.ndarray, at: int, source: np.ndarray, begin: int, end: int) -> float:
    total = 0.0
    for step in range(end - begin):
        total += vector[np.uint64(at + step)] * source[np.uint64(begin + step)]
    return total


@_vectorised
def eliminate(chain: Chain, layout: Layout, band: np.ndarray) -> np.ndarray:
    """The factors of (I - L)(D - U). It writes L and U into the band, and returns the inverse of D."""
    first, successor, rate, _, cut_off = chain
    order, row_of, block, left, offset, _, _ = layout
    inverse, lost, work = np.zeros(order.size), np.zeros(order.size), np.zeros(order.size)
    for row in range(order.size):
        if block[row] < 0:
            inverse[row] = 1.0
            continue
        outflow = cut_off
        for edge in range(first[order[row]], first[order[row] + 1]):
            column = row_of[successor[edge]]
            if column >= block[row]:
                work[column] += rate[edge]
            else:
                outflow += rate[edge]
        for pivot in range(left[row], np.uint32(row)):
            weight = work[pivot] * inverse[pivot]
            work[pivot] = weight
            if weight > _TINY:
                outflow += weight * lost[pivot]
                _add_multiple(
                    work, pivot + 1, weight, band, offset[pivot] + pivot + 1 - left[pivot], offset[pivot + 1]
                )
        lost[row] = outflow if outflow > _TINY else 0.0
        work[row] = 0.0
        for step in range(offset[row + 1] - offset[row]):
            band[np.uint64(offset[row] + step)] = work[np.uint64(left[row] + step)]
            work[np.uint64(left[row] + step)] = 0.0
        for at in range(np.uint64(offset[row] + row - left[row]), np.uint64(offset[row + 1])):
            outflow += band[at]
        inverse[row] = 1.0 / max(outflow, _TINY)
    return inverse


@_vectorised
def substitute(
    right: np.ndarray, chain: Chain, layout: Layout, band: np.ndarray, inverse: np.ndarray
) -> np.ndarray:
    first, successor, rate, _, _ = chain
    order, row_of, block, left, offset, _, _ = layout
    values, result = np.empty(order.size), np.zeros(right.size)
    for row in range(order.size):
        state = order[row]
        total = right[state]
        if block[row] < 0:
            values[row] = result[state] = total
            continue
        for edge in range(first[state], first[state + 1]):
            if row_of[successor[edge]] < block[row]:
                total += rate[edge] * result[successor[edge]]
        values[row] = total + _dot(values, left[row], band, offset[row], offset[row] + row - left[row])
        if row + 1 == order.size or block[row + 1] != block[row]:
            for back in range(row, block[row] - 1, -1):
                above = _dot(values, back + 1, band, offset[back] + back + 1 - left[back], offset[back + 1])
                values[back] = result[order[back]] = (values[back] + above) * inverse[back]
    return result


@_vectorised
def substitute_transposed(
    right: np.ndarray, chain: Chain, layout: Layout, band: np.ndarray, inverse: np.ndarray
) -> np.ndarray:
    first, successor, rate, _, _ = chain
    order, row_of, block, left, offset, _, _ = layout
    values, result = np.empty(order.size), np.zeros(right.size)
    for row in range(order.size):
        values[row] = right[order[row]]
    for row in range(order.size - 1, -1, -1):
        if block[row] >= 0 and (row + 1 == order.size or block[row + 1] != block[row]):
            for ahead in range(block[row], row + 1):
                values[ahead] *= inverse[ahead]
                if values[ahead] > _TINY:
                    above = offset[ahead] + ahead + 1 - left[ahead]
                    _add_multiple(values, ahead + 1, values[ahead], band, above, offset[ahead + 1])
        if not values[row] > _TINY:
            continue
        state = order[row]
        result[state] = values[row]
        if block[row] >= 0:
            _add_multiple(values, left[row], values[row], band, offset[row], offset[row] + row - left[row])
            for edge in range(first[state], first[state + 1]):
                if row_of[successor[edge]] < block[row]:
                    values[row_of[successor[edge]]] += result[state] * rate[edge]
    return result


@kernel
def _log_substitute(
    right: np.ndarray, chain: Chain, layout: Layout, band: np.ndarray, inverse: np.ndarray
) -> np.ndarray:
    first, successor, rate, _, _ = chain
    order, row_of, block, left, offset, _, _ = layout
    result = np.log(right)
    for row in range(order.size):
        state, diagonal = order[row], offset[row] + row - left[row]
        if block[row] < 0:
            continue
        for edge in range(first[state], first[state + 1]):
            if row_of[successor[edge]] < block[row]:
                result[state] = np.logaddexp(result[state], np.log(rate[edge]) + result[successor[edge]])
        for at in range(offset[row], diagonal):
            result[state] = np.logaddexp(result[state], np.log(band[at]) + result[order[row + at - diagonal]])
        if row + 1 == order.size or block[row + 1] != block[row]:
            for back in range(row, block[row] - 1, -1):
                total, diagonal = result[order[back]], offset[back] + back - left[back]
                for at in range(diagonal + 1, offset[back + 1]):
                    total = np.logaddexp(total, np.log(band[at]) + result[order[back + at - diagonal]])
                result[order[back]] = total + np.log(inverse[back])
    return result


@_vectorised
def _log_times(right: np.ndarray, layout: Layout, band: np.ndarray, inverse: np.ndarray) -> np.ndarray:
    order, _, block, left, offset, _, _ = layout
    values, result = np.empty(order.size), np.empty(right.size)
    for state in range(right.size):
        result[state] = -np.inf
    for row in range(order.size):
        values[row] = right[order[row]]
    for row in range(order.size):
        if block[row] >= 0 and values[row] > 0:
            above = offset[row] + row + 1 - left[row]
            _add_multiple(values, row + 1, values[row] * inverse[row], band, above, offset[row + 1])
        values[row] = np.log(values[row]) + np.log(inverse[row])
    for row in range(order.size - 1, -1, -1):
        result[order[row]] = values[row]
        if block[row] >= 0 and values[row] > -np.inf:
            for step in range(row - left[row]):
                column, weight = left[row] + step, band[offset[row] + step]
                if weight > 0:
                    values[column] = np.logaddexp(values[column], values[row] + np.log(weight))
    return result
