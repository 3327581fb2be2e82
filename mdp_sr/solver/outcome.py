"""Exact evaluation of one policy on one truncation, whatever its closed classes."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mdp_sr.runtime.kernels import kernel
from mdp_sr.solver.chain import Chain, chain_of, classes
from mdp_sr.solver.linear.elimination import Banded, eliminate, lay_out, substitute, substitute_transposed
from mdp_sr.solver.linear.factors import Factors, factorise, without_subtraction
from mdp_sr.solver.problem import Problem, Tables

_NONE = np.empty(0)
# In prices, a policy that never ends counts as running for this many of its steps.
_FOREVER = 1e9
# A passage that takes too long for doubles is cut off at this rate. A total would change, so it is not.
_NEXT_TO_NEVER = 1e-250
# Chances that should sum to 1 may miss it by this much: after iteration, and after elimination.
_LOST, _ROUNDING = 1e-4, 1e-13
_MOST_JUMPS = 1e10
# Up to this much work `factorise` always takes the band. On larger chains, calls from Python cost little.
_SMALL_WORK, _SMALL_SIZE = 4.8e7, 100_000


class Outcome(NamedTuple):
    """Everything but `gains` and `bias` is seen from the start state."""

    cost: float
    """The average or the total. A total that never ends is infinite."""
    gain: float
    """The mean cost rate."""
    gross: float
    """The mean of the absolute cost rate: the scale of rounding error."""
    spread: float
    """The mean distance of the cost rate from `gain`: a scale that no constant changes."""
    duration: float
    """What turns a mean rate into a cost: 1 for the average, or else the (discounted) time to the end."""
    probability: np.ndarray
    """The share of that time in each state."""
    cost_rates: np.ndarray
    reached: np.ndarray
    passing: np.ndarray | float = 0.0
    """For the average: the share in each state of the time before a closed class is reached."""
    ended: np.ndarray = _NONE
    """For a total that ends: the states in which it has."""
    closed_classes: int = 1
    """How many the start state can end in, where that bears on the cost."""
    gains: np.ndarray = _NONE
    bias: np.ndarray = _NONE
    """Empty, like `gains`, unless values were asked for. At a discount rate r, a value adds gains / r."""

    @property
    def scale(self) -> float:
        """What errors in a rate are measured against. No constant inflates it, nor rewards that cancel."""
        return max(min(self.spread, abs(self.gain)), 1e-4 * self.gross)


def outcome_of(
    problem: Problem,
    chosen: np.ndarray,
    *,
    values: bool = False,
    likely: int | None = None,
    checked: bool = False,
    method: Callable[..., Factors] = factorise,
) -> Outcome:
    """Evaluate a policy. `likely` is a guess at a frequent state, which saves a factorisation if right.

    If its values are large, or if `checked`, one more solve looks for wells in a wide chain.
    """
    start = problem.start
    # Values lose as many digits as their anchor is rare.
    guess, rarest = start if likely is None else likely, 1e-2 if values else 1e-6
    if problem.size <= _SMALL_SIZE and not (problem.criterion.total or problem.tables.discount_rate):
        shares, costs, reached, gains, bias, gain, gross, spread = _of_one_class(
            problem.tables, chosen, start, guess, rarest, values
        )
        if shares.size and math.isfinite(bias.sum()):
            return Outcome(gain, gain, gross, spread, 1.0, shares, costs, reached, gains=gains, bias=bias)
    chain = chain_of(problem.tables, chosen)
    member, closed = classes(chain.first, chain.successor, start, values)
    reached = member.view(np.uint32) <= member[start]
    if chain.discount_rate:
        return _discounted(chain, member, start, reached, values)
    system, anchors, shares = _stationary(chain, member, closed, guess, rarest, method)
    recurrent, weights = closed[member], 1.0 * reached[anchors]
    at_start = _only_at(problem.size, start, 1.0)
    times = at_start if recurrent[start] else system.solve_transposed(at_start)
    if weights.sum() > 1:
        # On a way too long for doubles chance is lost, and then the class in which it ends is not known.
        weights = times[anchors] * (1.0 if abs(times[anchors].sum() - 1) < _LOST else math.nan)
    gains, excess = _gains(chain, member, system, anchors, shares, weights) if values else (_NONE, _NONE)
    if anchors.size > 1:
        shares = shares * _only_at(closed.size, member[anchors], weights)[member]
    bias = system.solve(excess) if values else _NONE
    if method is factorise and not isinstance(system, Banded):
        is_large = (
            values and not np.abs(bias).max() * chain.rate.max() <= _MOST_JUMPS * np.abs(excess).mean() / 100
        )
        if (checked or is_large) and not _is_shallow(chain, system, anchors):
            return outcome_of(problem, chosen, values=values, likely=likely, method=without_subtraction)
    may_cut_off = isinstance(system, Banded) and not problem.criterion.total
    if may_cut_off and not np.isfinite(np.append(times, bias)).all():
        system = factorise(chain._replace(discount_rate=_NEXT_TO_NEVER), member, anchors)
        times, bias = system.solve_transposed(at_start), system.solve(excess) if values else _NONE
    if not recurrent[start]:
        times[recurrent] = 0.0
    if problem.criterion.total and not chain.cost[recurrent & reached].any():
        ending = _summed(chain, times / times.sum(), float(times.sum()), reached)
        return ending._replace(ended=recurrent, gains=gains, bias=bias)
    outcome = _summed(chain, shares, 1.0, reached)._replace(
        passing=0.0 if recurrent[start] else times / times.sum(),
        closed_classes=int(np.count_nonzero(weights)),
        gains=gains,
        bias=bias,
    )
    if problem.criterion.total:
        duration = _FOREVER / float(problem.tables.total.max())
        return outcome._replace(cost=math.copysign(math.inf, outcome.gain), duration=duration)
    return outcome


@kernel
def _of_one_class(
    tables: Tables, chosen: np.ndarray, start: int, guess: int, rarest: float, values: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, float, float, float]:
    """The usual case in one call: a narrow band, and one closed class that holds the start.

    In any other case the shares that come first are empty.
    """
    chain = chain_of(tables, chosen)
    member, closed = classes(chain.first, chain.successor, start, values)
    size, costs = member.size, chain.cost
    times, reached, none = np.zeros(size), np.empty(size, np.bool_), np.empty(size - size)
    times[guess] = 1.0
    anchors = _most_likely(member, closed, times)
    for _ in range(2 if anchors.size == 1 and closed[member[start]] else 0):
        layout = lay_out(chain.first, chain.successor, member, anchors)
        if layout.work > _SMALL_WORK:
            break
        band = np.empty(layout.offset[-1])
        inverse = eliminate(chain, layout, band)
        times = substitute_transposed(_outflow(chain, anchors), chain, layout, band, inverse)
        anchor = anchors[0]
        times[anchor] = 1.0
        overflows, underflows = _out_of_range(chain, member, closed, times)
        if overflows or underflows:
            break
        anchors = _most_likely(member, closed, times)
        if times[anchors[0]] * rarest > 1.0:
            continue
        total = 0.0
        for state in range(size):
            total += times[state]
        for state in range(size):
            times[state] /= total
            reached[state] = member[state] == member[start]
        gain, rest, gross, spread = _moments(costs, times)
        if not values:
            return times, costs, reached, none, none, gain + rest, gross, spread
        gains, excess = np.empty(size), np.empty(size)
        for state in range(size):
            gains[state], excess[state] = gain, (costs[state] - gain) - rest
        excess[anchor] = 0.0
        bias = substitute(excess, chain, layout, band, inverse)
        return times, costs, reached, gains, bias, gain + rest, gross, spread
    return none, none, reached, none, none, 0.0, 0.0, 0.0


def _summed(chain: Chain, shares: np.ndarray, duration: float, reached: np.ndarray) -> Outcome:
    gain, rest, gross, spread = _moments(chain.cost, shares)
    gain += rest
    return Outcome(gain * duration, gain, gross, spread, duration, shares, chain.cost, reached)


def _discounted(chain: Chain, member: np.ndarray, start: int, reached: np.ndarray, values: bool) -> Outcome:
    is_slight = chain.discount_rate * _MOST_JUMPS < chain.rate.max(initial=0.0)
    system = (without_subtraction if is_slight else factorise)(chain, member, np.empty(0, np.int64))
    times = system.solve_transposed(_only_at(member.size, start, 1.0))
    outcome = _summed(chain, times / times.sum(), 1 / chain.discount_rate, reached)
    if not values:
        return outcome
    # Without the part that all values share, their differences keep their digits, and no value grows.
    bias = system.solve(chain.cost)
    gain = chain.discount_rate * min(max(0.0, bias.min()), bias.max())
    return outcome._replace(
        gains=np.full(member.size, gain), bias=system.solve(chain.cost - gain) if gain else bias
    )


def _gains(
    chain: Chain,
    member: np.ndarray,
    system: Factors,
    anchors: np.ndarray,
    shares: np.ndarray,
    ends: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each state's gain, and the excess cost rates whose sum on the way to an anchor is its bias.

    Chance that is lost on the way is shared out among the anchors by `ends`, like that of the start.
    """
    if anchors.size > 1:
        class_gains = np.bincount(member + 1, shares * chain.cost)[member[anchors] + 1]
        gains = system.solve(_only_at(member.size, anchors, class_gains))
        if isinstance(system, Banded):
            lost = 1 - system.solve(_only_at(member.size, anchors, 1.0))
            gains += np.where(lost > _ROUNDING, lost * (ends @ class_gains), 0.0)
        excess = chain.cost - gains
    else:
        gain, rest, _, _ = _moments(chain.cost, shares)
        gains, excess = np.full(member.size, gain), chain.cost - gain - rest
    excess[anchors] = 0.0
    return gains, excess


def average(values: np.ndarray, probability: np.ndarray) -> float:
    # Not a dot product: BLAS would start threads, which is slower and makes the last digit depend on them.
    return float((values * probability).sum())


def _only_at(size: int, where: np.ndarray | int, values: np.ndarray | float) -> np.ndarray:
    vector = np.zeros(size)
    vector[where] = values
    return vector


def _stationary(
    chain: Chain,
    member: np.ndarray,
    closed: np.ndarray,
    guess: int,
    rarest: float,
    method: Callable[..., Factors],
) -> tuple[Factors, np.ndarray, np.ndarray]:
    """Each closed class's distribution, with a system whose anchors are not rare in it."""
    anchors = _most_likely(member, closed, _only_at(member.size, guess, 1.0))
    for attempt in range(8):
        system = method(chain, member, anchors)
        # The time in each state between two visits to the anchor, per unit of time spent there.
        times = system.solve_transposed(_outflow(chain, anchors))
        times[anchors] = 1.0
        overflows, underflows = _out_of_range(chain, member, closed, times)
        if isinstance(system, Banded) and (overflows or underflows):
            times = _times_of_any_size(chain, member, closed)
        elif overflows and not attempt:
            anchors = _most_likely(member, closed, _times_soon_after(chain, member, anchors))
            continue
        modes = _most_likely(member, closed, times)
        if not (times[modes] * rarest > times[anchors]).any():
            break
        anchors = modes
    totals = times.sum() if anchors.size == 1 else np.maximum(np.bincount(member + 1, times)[member + 1], 1.0)
    return system, anchors, times / totals


def _is_shallow(chain: Chain, system: Factors, anchors: np.ndarray) -> bool:
    """Whether every state is near an anchor. A method that subtracts errs by rounding times the jumps."""
    jumps = chain.outflows
    jumps[anchors] = 0.0
    return bool(np.abs(system.solve(jumps)).max() < _MOST_JUMPS)


def _times_of_any_size(chain: Chain, member: np.ndarray, closed: np.ndarray) -> np.ndarray:
    """Times against the mode of each class, which may lie behind states too rare for a double."""
    member = np.where(closed[member], member, -1).astype(np.int32)
    last = _most_likely(member, closed, np.arange(float(member.size)))
    logs = Banded(chain, lay_out(chain.first, chain.successor, member, last)).log_times(_outflow(chain, last))
    logs[last] = 0.0
    modes = _most_likely(member, closed, logs)
    return np.exp(logs - _only_at(closed.size, member[modes], logs[modes])[member])


def _times_soon_after(chain: Chain, member: np.ndarray, states: np.ndarray) -> np.ndarray:
    """Where the chain goes from states that it hardly ever comes back to."""
    system = factorise(chain._replace(discount_rate=1e-4 * chain.rate.mean()), member, states[:0])
    return system.solve_transposed(_only_at(member.size, states, 1.0))


@kernel
def _out_of_range(
    chain: Chain, member: np.ndarray, closed: np.ndarray, times: np.ndarray
) -> tuple[bool, bool]:
    """Whether times overflow, and whether they underflow where the chain drifts away from the known ones."""
    first, successor, rate, _, _ = chain
    overflows = underflows = False
    known = np.zeros(closed.size)
    for state in range(member.size):
        overflows |= not times[state] < 1e200
        if member[state] < 0 or not closed[member[state]]:
            continue
        known[member[state]] += times[state] > 0
        if times[state] == 0:
            drift = 0.0
            for edge in range(first[state], first[state + 1]):
                drift += rate[edge] * (float(successor[edge]) - state)
            underflows |= drift > 0 if known[member[state]] else drift < 0
    return overflows, underflows


@kernel
def _moments(costs: np.ndarray, shares: np.ndarray) -> tuple[float, float, float, float]:
    """The mean, the digits of it that a large constant had pushed out, and Outcome's `gross` and `spread`."""
    gain = gross = spread = rest = 0.0
    for state in range(costs.size):
        gain += shares[state] * costs[state]
        gross += shares[state] * abs(costs[state])
    for state in range(costs.size):
        rest += shares[state] * (costs[state] - gain)
        spread += shares[state] * abs(costs[state] - gain)
    return gain, rest, gross, spread


@kernel
def _most_likely(member: np.ndarray, closed: np.ndarray, score: np.ndarray) -> np.ndarray:
    """In each closed class, the first state with the highest score."""
    best = np.empty(closed.size, np.int64)
    for number in range(closed.size):
        best[number] = -1
    for state in range(member.size):
        own = member[state]
        if own >= 0 and closed[own] and (best[own] < 0 or score[state] > score[best[own]]):
            best[own] = state
    count = 0
    for winner in best:
        if winner >= 0:
            best[count] = winner
            count += 1
    return best[:count]


@kernel
def _outflow(chain: Chain, anchors: np.ndarray) -> np.ndarray:
    first, successor, rate, _, _ = chain
    flow = np.zeros(first.size - 1)
    for anchor in anchors:
        for edge in range(first[anchor], first[anchor + 1]):
            flow[successor[edge]] += rate[edge]
    return flow
