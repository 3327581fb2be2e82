"""Exact evaluation of one policy on one box, whatever its closed classes."""

from typing import NamedTuple

import numpy as np
from numba import njit

from mdp_sr.solver.chain import Chain, chain_of, classes
from mdp_sr.solver.elimination import Factors, factorise
from mdp_sr.solver.problem import Problem


class Outcome(NamedTuple):
    gain: float
    """The average cost rate from the start state."""
    gross: float
    """The average of the absolute cost rate: the scale against which `gain` is small or not."""
    probability: np.ndarray
    """The long-run share of time in each state, from the start state."""
    closed_classes: int
    """How many the start state can end in."""
    gains: np.ndarray
    bias: np.ndarray
    """Empty, like `gains`, unless values were asked for."""


def outcome_of(
    problem: Problem, chosen: np.ndarray, *, values: bool = False, likely: int | None = None
) -> Outcome:
    """Evaluate a policy. `likely` is a guess at a frequent state, which saves a factorisation if right."""
    chain = chain_of(problem.tables, chosen)
    member, closed = classes(chain.first, chain.successor, problem.start, values)
    # Values lose as many digits as their anchor is rare. Under restarts every state leads to the start,
    # and only as the anchor does it stay out of the band.
    rarest = 1e-2 if values and not problem.criterion.restarts else 1e-6
    guess = problem.start if likely is None or problem.criterion.restarts else likely
    system, anchors, shares = _stationary(chain, member, closed, guess, rarest)

    weights, class_gains = np.ones(1), np.array([average(chain.cost, shares)])
    if anchors.size > 1:
        class_gains = np.bincount(member + 1, shares * chain.cost)[member[anchors] + 1]
        weights = system.solve_transposed(_only_at(problem.size, problem.start, 1.0))[anchors]
        shares = shares * _only_at(closed.size, member[anchors], weights)[member]
    gains = bias = np.empty(0)
    if values:
        several = anchors.size > 1
        gains = (
            system.solve(_only_at(problem.size, anchors, class_gains))
            if several
            else np.full(problem.size, class_gains[0])
        )
        excess = chain.cost - gains
        excess[anchors] = 0.0
        bias = system.solve(excess)
    gross = average(np.abs(chain.cost), shares)
    return Outcome(float(weights @ class_gains), gross, shares, int(np.count_nonzero(weights)), gains, bias)


def average(values: np.ndarray, probability: np.ndarray) -> float:
    # Not a dot product: BLAS would start threads, which is slower and makes the last digit depend on them.
    return float((values * probability).sum())


def _only_at(size: int, where: np.ndarray | int, values: np.ndarray | float) -> np.ndarray:
    vector = np.zeros(size)
    vector[where] = values
    return vector


def _stationary(
    chain: Chain, member: np.ndarray, closed: np.ndarray, guess: int, rarest: float
) -> tuple[Factors, np.ndarray, np.ndarray]:
    """Each closed class's distribution, with a system whose anchors are not rare in it."""
    anchors = _most_likely(member, closed, _only_at(member.size, guess, 1.0))
    for _ in range(50):
        system = factorise(chain, member, anchors)
        # The time in each state between two visits to the anchor, per unit of time spent there.
        times = system.solve_transposed(_outflow(chain, anchors))
        times[anchors] = 1.0
        modes = _most_likely(member, closed, times)
        if times[modes].max() * rarest <= 1.0:
            break
        anchors = modes
    totals = times.sum() if anchors.size == 1 else np.maximum(np.bincount(member + 1, times)[member + 1], 1.0)
    return system, anchors, times / totals


@njit(cache=True)
def _most_likely(member: np.ndarray, closed: np.ndarray, score: np.ndarray) -> np.ndarray:
    """In each closed class, the first state with the highest score."""
    best = np.full(closed.size, -1, np.int64)
    for state in range(member.size):
        number = member[state]
        if number >= 0 and closed[number] and (best[number] < 0 or score[state] > score[best[number]]):
            best[number] = state
    count = 0
    for winner in best:
        if winner >= 0:
            best[count] = winner
            count += 1
    return best[:count]


@njit(cache=True)
def _outflow(chain: Chain, anchors: np.ndarray) -> np.ndarray:
    first, successor, rate, _ = chain
    flow = np.zeros(first.size - 1)
    for anchor in anchors:
        for edge in range(first[anchor], first[anchor + 1]):
            flow[successor[edge]] += rate[edge]
    return flow
