"""Linear systems of a chain in which one state of each closed class, its anchor, is made absorbing.

`solve(b)` returns x with x = b at the anchors and, elsewhere, r x_i + sum_j rate(i, j) (x_i - x_j) = b_i,
for the discount rate r.
`solve_transposed(b)` returns the expected time in each state when b is fed in, and at an anchor the inflow.

The method follows the shape: elimination in a narrow band, SuperLU for a wide sheet of two long variables,
and iteration for three or more, where any elimination fills in.
"""

import functools
from typing import Any

import numpy as np

from mdp_sr.runtime.heartbeat import interruptibly, kept_for
from mdp_sr.solver.chain import Chain
from mdp_sr.solver.linear.elimination import Banded, Layout, lay_out
from mdp_sr.solver.linear.krylov import Iteration, pivots_of

_WIDEST_MEAN_BAND = 400
_MOST_BAND_ENTRIES = 80_000_000
# Elimination takes about the square of the band's width for each row, and iteration this much for each move.
_WORK_OF_ITERATING = 4000
_WORK_OF_A_MOMENT = 1e9
# With three long variables, SuperLU takes minutes and gigabytes past this many states.
_MOST_STATES_TO_FALL_BACK = 100_000


class _Sparse:
    def __init__(self, chain: Chain, layout: Layout) -> None:
        from scipy import sparse

        self._chain, self._states, size = chain, layout.order, chain.cost.size
        moves = sparse.csr_array(
            (chain.rate, chain.successor.view(np.int32), chain.first.view(np.int32)), (size, size)
        )
        free = layout.block >= 0
        rates = moves[self._states]
        rates.data *= np.repeat(free, np.diff(rates.indptr))
        self._rates = sparse.csr_array(
            (rates.data, layout.row_of[rates.indices], rates.indptr), (free.size,) * 2
        )
        self._diagonal = np.where(free, self._rates.sum(axis=1) + chain.discount_rate, 1.0)

    def solve(self, right: np.ndarray) -> np.ndarray:
        return self._spread(self._in_order(right[self._states], False))

    def solve_transposed(self, right: np.ndarray) -> np.ndarray:
        return self._spread(np.abs(self._in_order(right[self._states], True)))

    def _spread(self, ordered: np.ndarray) -> np.ndarray:
        result = np.zeros(self._chain.cost.size)
        result[self._states] = ordered
        return result

    def _in_order(self, right: np.ndarray, transposed: bool) -> np.ndarray:
        return self._factors[0].solve(right, "T" if transposed else "N")

    @functools.cached_property
    def _factors(self) -> list[Any]:
        from scipy import sparse
        from scipy.sparse.linalg import splu

        def factors(discount_rate: float) -> list[Any]:
            matrix = (sparse.diags_array(self._diagonal * (1 + discount_rate)) - self._rates).tocsc()
            return kept_for(self, lambda: splu(matrix, diag_pivot_thresh=0.0))

        try:
            return factors(0.0)
        except RuntimeError:  # An anchor that is hardly ever reached. A discount still shows a better one.
            return factors(1e-12)


class _Iterative(_Sparse):
    """Where it does not converge, SuperLU takes over if it can. Otherwise the result is NaN."""

    def _in_order(self, right: np.ndarray, transposed: bool) -> np.ndarray:
        if transposed:
            found = self._backwards.times(right, np.abs(self._chain.cost[self._states]))
        else:
            found = Iteration(self._rates, self._diagonal, self._pivots).values(right)
        if found is None and right.size <= _MOST_STATES_TO_FALL_BACK:
            return super()._in_order(right, transposed)
        return np.full(right.size, np.nan) if found is None else found

    @functools.cached_property
    def _backwards(self) -> Iteration:
        return Iteration(self._rates.T.tocsr(), self._diagonal, self._pivots)

    @functools.cached_property
    def _pivots(self) -> np.ndarray:
        return pivots_of(self._rates, self._diagonal)


class _Unknown(_Sparse):
    def _in_order(self, right: np.ndarray, transposed: bool) -> np.ndarray:
        return np.full(right.size, np.nan)


Factors = Banded | _Sparse


def factorise(chain: Chain, member: np.ndarray, anchors: np.ndarray, directly: bool = False) -> Factors:
    """Only a direct method keeps the digits of the smallest parts of a solution."""
    layout = lay_out(chain.first, chain.successor, member, anchors)
    entries, work, moves = float(layout.offset[-1]), layout.work, layout.moves
    if _suits_iteration(entries, work, moves) and not (directly and member.size <= _MOST_STATES_TO_FALL_BACK):
        return _Iterative(chain, layout)
    if entries > min(_WIDEST_MEAN_BAND * layout.order.size, _MOST_BAND_ENTRIES):
        return _Sparse(chain, layout)
    return Banded(chain, layout) if work < _WORK_OF_A_MOMENT else interruptibly(lambda: Banded(chain, layout))


def without_subtraction(chain: Chain, member: np.ndarray, anchors: np.ndarray) -> Factors:
    """For a chain with wells, whose digits the other methods lose. If the band does not fit, all is NaN."""
    layout = lay_out(chain.first, chain.successor, member, anchors)
    if layout.offset[-1] > _MOST_BAND_ENTRIES:
        return _Unknown(chain, layout)
    return interruptibly(lambda: Banded(chain, layout))


def _suits_iteration(entries: float, work: float, moves: float) -> bool:
    """Whether the band is costly, and wide for its length: then the chain is compact, and mixes quickly."""
    width, rows = work / entries, entries**2 / work
    return work > _WORK_OF_ITERATING * moves and width**2 > 12 * rows and rows > 2000
