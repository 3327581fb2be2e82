"""Iterative solution of (D - R) x = b, for rates R and a diagonal D.

It is BiCGSTAB (van der Vorst 1992), preconditioned by a modified incomplete factorisation (Gustafsson 1978)
in Eisenstat's (1981) form. Each round starts from the true residual, and only that decides when to stop.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mdp_sr.runtime.heartbeat import heartbeat
from mdp_sr.runtime.kernels import kernel

_ACCURACY = 2e-14
"""The residual that is accepted, against the sizes of the terms that it is the sum of."""
_ROUNDS, _STEPS = 12, 600
_COMPENSATED = 0.9
# Flow along a line of queues makes the best step tiny, and that stalls (Sleijpen and van der Vorst 1995).
_LEAST_COSINE = 0.7
# Python must get its turn this often, to show progress and to see Ctrl-C.
_ROWS_AT_A_TIME = 4_000_000

_kernel = kernel(fastmath={"reassoc", "contract"})


class _Triangle(NamedTuple):
    first: np.ndarray
    column: np.ndarray
    weight: np.ndarray


class Iteration:
    """The methods return None if they do not converge."""

    def __init__(self, rates: Any, diagonal: np.ndarray, pivots: np.ndarray) -> None:
        self._pivots, self._diagonal = pivots, diagonal / pivots
        self._lower, self._upper = _split(rates.indptr, rates.indices, rates.data, pivots)

    def values(self, right: np.ndarray) -> np.ndarray | None:
        """Accurate in each row, since values may differ by many orders of magnitude."""

        def excess(residual: np.ndarray, size: np.ndarray) -> float:
            errors = np.abs(residual) / (size + np.quantile(size[::16], 0.05) + 1e-300)
            # Rounding error in the large rows must not drown what is left in the small ones.
            residual[errors < _ACCURACY / 10] = 0.0
            return float(errors.max()) / (10 * _ACCURACY)

        return self._refine(right, excess)

    def times(self, right: np.ndarray, costs: np.ndarray) -> np.ndarray | None:
        """Accurate in sum, and in the sum that `costs` weigh."""

        def excess(residual: np.ndarray, size: np.ndarray) -> float:
            flows, errors = size * self._pivots, np.abs(residual) * self._pivots
            residual[errors < _ACCURACY / 10 * flows] = 0.0
            shares = [(errors * w).sum() / ((flows * w).sum() + 1e-300) for w in (1.0, costs)]
            return float(np.max(shares)) / _ACCURACY

        return self._refine(right, excess)

    def _refine(
        self, right: np.ndarray, excess: Callable[[np.ndarray, np.ndarray], float]
    ) -> np.ndarray | None:
        right, found = right / self._pivots, np.zeros(right.size)
        for _ in range(_ROUNDS):
            residual, size = _residual(self._lower, self._upper, self._diagonal, right, found)
            if (too_large := excess(residual, size)) <= 1:
                return found
            if not np.isfinite(too_large):
                break
            found += self._correction(residual, max(0.1 / too_large, 1e-10))
        return None

    def _correction(self, residual: np.ndarray, reduction: float) -> np.ndarray:
        scale = np.abs(residual).max()
        vectors = np.zeros((8, residual.size))
        vectors[7] = self._diagonal - 2
        _forward(self._lower, residual / scale, vectors[1])
        vectors[2] = np.random.default_rng(0).random(residual.size)
        goal, scalars = reduction**2 * float(np.square(vectors[1]).sum()), np.ones(3)
        steps = max(_ROWS_AT_A_TIME // residual.size, 1)
        for _ in range(0, _STEPS, steps):
            if _advance(self._lower, self._upper, vectors, scalars, goal, min(steps, _STEPS)):
                break
            heartbeat()
        _backward(self._upper, vectors[0], vectors[1])
        return scale * vectors[1]


def pivots_of(rates: Any, diagonal: np.ndarray) -> np.ndarray:
    """Of an incomplete factorisation that nearly keeps each row's sum. They serve the transpose too."""
    return _pivots(rates.indptr, rates.indices, rates.data, diagonal)


@_kernel
def _pivots(first: np.ndarray, column: np.ndarray, rate: np.ndarray, diagonal: np.ndarray) -> np.ndarray:
    pivots, onward = diagonal.copy(), np.zeros(diagonal.size)
    for row in range(diagonal.size):
        for edge in range(first[row], first[row + 1]):
            if column[edge] < row:
                pivots[row] -= _COMPENSATED * rate[edge] * onward[column[edge]]
            else:
                onward[row] += rate[edge]
        onward[row] /= pivots[row]
    return pivots


@_kernel
def _split(
    first: np.ndarray, column: np.ndarray, rate: np.ndarray, diagonal: np.ndarray
) -> tuple[_Triangle, _Triangle]:
    """The parts of R, over the pivots, below and above the diagonal."""
    starts, columns = np.zeros((2, first.size), np.uint32), np.empty((2, rate.size), np.uint32)
    weights = np.empty((2, rate.size))
    for row in range(diagonal.size):
        starts[0, row + 1], starts[1, row + 1] = starts[0, row], starts[1, row]
        for edge in range(first[row], first[row + 1]):
            part = int(column[edge] > row)
            at = starts[part, row + 1]
            columns[part, at], weights[part, at] = column[edge], rate[edge] / diagonal[row]
            starts[part, row + 1] += 1
    return _Triangle(starts[0], columns[0], weights[0]), _Triangle(starts[1], columns[1], weights[1])


@kernel
def _forward(lower: _Triangle, right: np.ndarray, out: np.ndarray) -> None:
    first, column, weight = lower
    for row in range(right.size):
        total = right[row]
        for edge in range(first[row], first[row + 1]):
            total += weight[edge] * out[column[edge]]
        out[row] = total


@kernel
def _backward(upper: _Triangle, right: np.ndarray, out: np.ndarray) -> None:
    first, column, weight = upper
    for step in range(right.size):
        row = np.uint64(right.size - 1 - step)
        total = right[row]
        for edge in range(first[row], first[row + np.uint64(1)]):
            total += weight[edge] * out[column[edge]]
        out[row] = total


@_kernel
def _residual(
    lower: _Triangle, upper: _Triangle, diagonal: np.ndarray, right: np.ndarray, found: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """In each row, the residual and the sum of the sizes of its terms."""
    residual, size = right - diagonal * found, np.abs(right) + diagonal * np.abs(found)
    for first, column, weight in (lower, upper):
        for row in range(right.size):
            for edge in range(first[row], first[row + 1]):
                residual[row] += weight[edge] * found[column[edge]]
                size[row] += weight[edge] * abs(found[column[edge]])
    return residual, size


@_kernel
def _apply(
    lower: _Triangle,
    upper: _Triangle,
    vector: np.ndarray,
    out: np.ndarray,
    spare: np.ndarray,
    rest: np.ndarray,
) -> None:
    _backward(upper, vector, spare)
    for row in range(out.size):
        out[row] = vector[row] + rest[row] * spare[row]
    _forward(lower, out, out)
    for row in range(out.size):
        out[row] += spare[row]


@_kernel
def _dot(one: np.ndarray, other: np.ndarray) -> float:
    total = 0.0
    for row in range(one.size):
        total += one[row] * other[row]
    return total


@_kernel
def _advance(
    lower: _Triangle, upper: _Triangle, vectors: np.ndarray, scalars: np.ndarray, goal: float, steps: int
) -> bool:
    """Take steps of BiCGSTAB, whose state is in `vectors` and `scalars`. True if it has no more to give."""
    found, residual, shadow, direction = vectors[0], vectors[1], vectors[2], vectors[3]
    image, second, spare, rest = vectors[4], vectors[5], vectors[6], vectors[7]
    rho, alpha, omega = scalars[0], scalars[1], scalars[2]
    for _ in range(steps):
        before, rho = rho, _dot(shadow, residual)
        beta = rho / before * alpha / omega
        for row in range(found.size):
            direction[row] = residual[row] + beta * (direction[row] - omega * image[row])
        _apply(lower, upper, direction, image, spare, rest)
        alpha = rho / _dot(shadow, image)
        if not np.isfinite(alpha):
            return True
        for row in range(found.size):
            residual[row] -= alpha * image[row]
        _apply(lower, upper, residual, second, spare, rest)
        square = _dot(second, second) + 1e-300
        omega, least = _dot(second, residual) / square, np.sqrt(_dot(residual, residual) / square)
        omega = np.copysign(max(abs(omega), _LEAST_COSINE * least), omega)
        for row in range(found.size):
            found[row] += alpha * direction[row] + omega * residual[row]
            residual[row] -= omega * second[row]
        if not _dot(residual, residual) > goal:
            return True
    scalars[0], scalars[1], scalars[2] = rho, alpha, omega
    return False
