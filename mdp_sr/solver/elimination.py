"""Linear systems of a chain in which one state of each closed class, its anchor, is made absorbing.

`solve(b)` returns x with x = b at the anchors and, elsewhere, sum_j rate(i, j) (x_i - x_j) = b_i.
`solve_transposed(b)` returns the expected time in each state when b is fed in, and at an anchor the inflow.

Classes are solved one at a time, so a transient state that is a class of its own costs one substitution.
Within a class, elimination stays inside the band, in the subtraction-free form of Grassmann, Taksar
and Heyman (1985). Where the band is wide, SuperLU and its fill-reducing order take over.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from mdp_sr.solver.chain import Chain

_WIDEST_MEAN_BAND = 400
_MOST_BAND_ENTRIES = 80_000_000
# Smaller numbers would turn denormal, which is slow.
_TINY = 1e-280

# Reordering sums lets them vectorise. NaN and infinity keep their meaning.
_kernel = njit(cache=True, error_model="numpy", fastmath={"reassoc", "contract"})


class _Layout(NamedTuple):
    """The states in order of class. Row r is state order[r], in a block that starts at row block[r].

    For an anchor, block[r] is -1. The band starts at column left[r], and is stored from offset[r] on.
    """

    order: np.ndarray
    row_of: np.ndarray
    block: np.ndarray
    left: np.ndarray
    offset: np.ndarray


class _Banded:
    def __init__(self, chain: Chain, layout: _Layout) -> None:
        self._factored = (chain, layout, *_factorise(chain, layout))

    def solve(self, right: np.ndarray) -> np.ndarray:
        return _substitute(right, *self._factored)

    def solve_transposed(self, right: np.ndarray) -> np.ndarray:
        return _substitute_transposed(right, *self._factored)


class _Sparse:
    def __init__(self, chain: Chain, member: np.ndarray, anchors: np.ndarray) -> None:
        from scipy import sparse
        from scipy.sparse.linalg import splu

        size = member.size
        free = np.ones(size)
        free[anchors] = 0.0
        rates = sparse.diags_array(free) @ sparse.csr_array(
            (chain.rate, chain.successor, chain.first), (size, size)
        )
        diagonal = rates.sum(axis=1) + 1.0 - free
        self._states = np.flatnonzero(member >= 0)
        matrix = (sparse.diags_array(diagonal) - rates)[self._states][:, self._states].tocsc()
        try:
            self._factors = splu(matrix, diag_pivot_thresh=0.0)
        except RuntimeError:  # An anchor that is hardly ever reached. A small leak still shows a better one.
            self._factors = splu(
                matrix + sparse.diags_array(1e-12 * matrix.diagonal()), diag_pivot_thresh=0.0
            )

    def solve(self, right: np.ndarray, transposed: str = "N") -> np.ndarray:
        result = np.zeros(right.size)
        result[self._states] = self._factors.solve(right[self._states], transposed)
        return result

    def solve_transposed(self, right: np.ndarray) -> np.ndarray:
        return np.abs(self.solve(right, "T"))


Factors = _Banded | _Sparse


def factorise(chain: Chain, member: np.ndarray, anchors: np.ndarray) -> Factors:
    layout = _lay_out(chain.first, chain.successor, member, anchors)
    if layout.offset[-1] > min(_WIDEST_MEAN_BAND * layout.order.size, _MOST_BAND_ENTRIES):
        return _Sparse(chain, member, anchors)
    return _Banded(chain, layout)


@_kernel
def _lay_out(first: np.ndarray, successor: np.ndarray, member: np.ndarray, anchors: np.ndarray) -> _Layout:
    begin = np.zeros(member.size + 1, np.int32)
    for state in range(member.size):
        if member[state] >= 0:
            begin[member[state] + 1] += 1
    for number in range(member.size):
        begin[number + 1] += begin[number]
    rows = begin[member.size]
    order, block = np.empty(rows, np.uint32), np.empty(rows, np.int32)
    row_of = np.full(member.size, -1, np.int32)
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
    left, offset = np.empty(rows, np.uint32), np.zeros(rows + 1, np.int64)
    right = 0
    for row in range(rows):
        low, right = row, max(right, row)
        if block[row] >= 0:
            for edge in range(first[order[row]], first[order[row] + 1]):
                column = row_of[successor[edge]]
                if column >= block[row]:
                    low, right = min(low, column), max(right, column)
        left[row] = low
        offset[row + 1] = offset[row] + right - low + 1
    return _Layout(order, row_of, block, left, offset)


@njit(inline="always")
def _add_multiple(out: np.ndarray, at: int, weight: float, source: np.ndarray, begin: int, end: int) -> None:
    for step in range(end - begin):
        out[np.uint64(at + step)] += weight * source[np.uint64(begin + step)]


@njit(inline="always")
def _dot(vector: np.ndarray, at: int, source: np.ndarray, begin: int, end: int) -> float:
    total = 0.0
    for step in range(end - begin):
        total += vector[np.uint64(at + step)] * source[np.uint64(begin + step)]
    return total


@_kernel
def _factorise(chain: Chain, layout: _Layout) -> tuple[np.ndarray, np.ndarray]:
    """The factors of (I - L)(D - U): L and U in the band, and the inverse of D."""
    first, successor, rate, _ = chain
    order, row_of, block, left, offset = layout
    band, inverse = np.empty(offset[-1]), np.ones(order.size)
    leak, work = np.zeros(order.size), np.zeros(order.size)
    for row in range(order.size):
        if block[row] < 0:
            continue
        outflow = 0.0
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
                outflow += weight * leak[pivot]
                _add_multiple(
                    work, pivot + 1, weight, band, offset[pivot] + pivot + 1 - left[pivot], offset[pivot + 1]
                )
        leak[row] = outflow if outflow > _TINY else 0.0
        work[row] = 0.0
        for step in range(offset[row + 1] - offset[row]):
            band[np.uint64(offset[row] + step)] = work[np.uint64(left[row] + step)]
            work[np.uint64(left[row] + step)] = 0.0
        for at in range(np.uint64(offset[row] + row - left[row]), np.uint64(offset[row + 1])):
            outflow += band[at]
        inverse[row] = 1.0 / max(outflow, _TINY)
    return band, inverse


@_kernel
def _substitute(
    right: np.ndarray, chain: Chain, layout: _Layout, band: np.ndarray, inverse: np.ndarray
) -> np.ndarray:
    first, successor, rate, _ = chain
    order, row_of, block, left, offset = layout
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


@_kernel
def _substitute_transposed(
    right: np.ndarray, chain: Chain, layout: _Layout, band: np.ndarray, inverse: np.ndarray
) -> np.ndarray:
    first, successor, rate, _ = chain
    order, row_of, block, left, offset = layout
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
