"""The values of a policy with wells: regions that its chain leaves only after very many events, or never.

They come with rare failures, and with a drift that turns. Values then differ so much between wells that a
double loses what tells the actions apart within one. So each well gets an anchor. With u the excess cost on
the way to the next anchor, and p_a the chance that this is a, a state near the anchor b has

    h - h(b) = u + sum_a p_a (h(a) - h(b))

Each term keeps its digits. The anchors form a small chain of their own, which gives their differences.
"""

import decimal
import math
from decimal import Decimal

import numpy as np

from mdp_sr.solver.bellman import best_of_each_decision, option_values, without_costs
from mdp_sr.solver.chain import Chain, chain_of, classes, reachable
from mdp_sr.solver.linear.elimination import Banded
from mdp_sr.solver.linear.factors import Factors, factorise
from mdp_sr.solver.outcome import Outcome
from mdp_sr.solver.problem import Problem, Tables

_LONG = 1e6
"""Events. A value that sums no more shows any decision that changes the cost rate by a millionth."""
_VERY_LONG, _MANY_WELLS, _MOST_WELLS = 1e9, 20, 200
_EQUAL = 1e-12
_STEP, _LARGEST = 200, 650
"""Logarithms: values are scaled in such steps, and a double holds this much with room for sums."""

_decimals = np.frompyfunc(Decimal, 1, 1)


def has_large_values(problem: Problem, outcome: Outcome) -> bool:
    """Whether the start leads to one that is too large to compare."""
    long, bias = _LONG / problem.tables.total.max(), np.abs(outcome.bias)
    if bias[bias.argmax()] <= long * outcome.spread:
        return False
    is_large = ~(bias <= long * (outcome.spread + np.abs(outcome.cost_rates - outcome.gain)))
    return bool(is_large.any() and is_large[reachable(problem.tables, problem.start)].any())


def misses_cheap_class(problem: Problem, outcome: Outcome, values: np.ndarray) -> bool:
    """Whether options that seem to tie lead to one."""
    tables, gains = problem.tables, outcome.gains
    # Of many ends, some are rare as a matter of course.
    found = gains[outcome.reached].min() if outcome.closed_classes > _MANY_WELLS else gains[problem.start]
    if gains[gains.argmin()] >= (cheaper := found - _EQUAL * outcome.gross):
        return False
    tied = tables._replace(target=np.where(values < np.inf, tables.target, np.int32(-1)))
    is_rare = outcome.probability + outcome.passing < 1 / _VERY_LONG
    return bool(((gains < cheaper) & is_rare & reachable(tied, problem.start)).any())


def wells_of(tables: Tables, chosen: np.ndarray, live: np.ndarray) -> "Wells | None":
    """Among the `live` states. None if there are too many."""
    chain = chain_of(tables, chosen)
    member, _ = classes(chain.first, chain.successor, 0, True)
    ends = np.flatnonzero(live & (np.diff(chain.first) == 0))
    # Node 0 is the end that a discount leads to, and all that is out of reach. Dead ends of one cost are one.
    node = np.where(live, -1, 0)
    node[ends] = 1 + np.unique(chain.cost[ends], return_inverse=True)[1]
    jumps = _by_jumps(chain)
    while node.max() <= _MOST_WELLS:
        system = factorise(jumps, member, np.flatnonzero(node >= 0))
        counts = system.solve(1.0 * (node < 0))
        visits = system.solve_transposed(1.0 * (np.arange(node.size) == counts.argmax()))
        if not math.isfinite(counts.sum() + visits.sum()):
            break
        # A long way is no well unless it comes back to one state. Nor is a shallow one worth many anchors.
        is_shallow = visits.max() < _LONG / 100 or node.max() >= _MANY_WELLS
        if counts.max() < (_VERY_LONG if is_shallow else _LONG) / 10:
            system = factorise(chain, member, np.flatnonzero(node >= 0), directly=True)
            return Wells(tables, chain, node, system)
        node[visits.argmax()] = max(node.max(), 0) + 1
    return None


def is_well(tables: Tables, chosen: np.ndarray, states: np.ndarray) -> bool:
    """Whether a chain that starts in these states spends most of a very long time there."""
    jumps = _by_jumps(chain_of(tables, chosen))
    member, _ = classes(jumps.first, jumps.successor, 0, True)
    visits = factorise(jumps, member, np.empty(0, np.int64)).solve_transposed(1.0 * states)
    return bool(visits[states].sum() > visits.sum() / 2)


def _by_jumps(chain: Chain) -> Chain:
    """With one jump in each unit of time, and an end after very many."""
    rate = chain.rate / chain.outflows.repeat(np.diff(chain.first))
    return chain._replace(rate=rate, discount_rate=1 / _VERY_LONG)


class Wells:
    """`node` numbers the anchors, and is -1 in the other states."""

    def __init__(self, tables: Tables, chain: Chain, node: np.ndarray, system: Factors) -> None:
        self._tables, self._chain, self._system, self._is_free = tables, chain, system, node < 0
        self.count = int(node.max())
        self._anchors = [int(np.argmax(node == each)) for each in range(1, self.count + 1)]
        ending = (node == 0) + chain.discount_rate * self._is_free
        self._logs = np.array(
            [self._log_solve(ending), *(self._log_solve(node == node[a]) for a in self._anchors)]
        )
        """[node, state]: of the chance that the node comes first."""
        with decimal.localcontext(Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN):
            self._solve()

    def _solve(self) -> None:
        chain, rates = self._chain, np.full((self.count + 1,) * 2, Decimal(0))
        for row, anchor in zip(rates[1:], self._anchors, strict=True):
            edges = slice(chain.first[anchor], chain.first[anchor + 1])
            logs = np.logaddexp.reduce(
                np.log(chain.rate[edges]) + self._logs[:, chain.successor[edges]], axis=1
            )
            row[:] = [Decimal(log).exp() for log in logs]
            row[0] += Decimal(chain.discount_rate)
        times = self._per_stay(np.ones(chain.cost.size))[0]
        times[0] = Decimal(1)
        anchors = _SmallChain(rates, times)
        gross = anchors.gathered(self._per_stay(np.abs(chain.cost))[0])
        gains = anchors.gathered(self._per_stay(chain.cost)[0]) / anchors.times
        apart, noise = gains[:, None] - gains, Decimal(_EQUAL) * gross / anchors.times
        gain_gaps = anchors.differences(apart * (abs(apart) > noise[:, None] + noise), 0 * gains)
        gains = anchors.spread(gains).astype(float)
        self._gains = gains @ np.exp(self._logs)
        excess, self._on_the_way = self._per_stay(chain.cost - self._gains)
        excess = anchors.gathered(excess)
        gaps = anchors.differences(0 * apart, excess * (abs(excess) > Decimal(_EQUAL / 10) * gross))
        self._discounts = (Decimal(chain.discount_rate) * gaps[:, 0]).astype(float)
        self._gain_gaps, self._gaps = _in_logs(gain_gaps), _in_logs(gaps)

    def values_from(self, start: int) -> np.ndarray:
        """Each state's value less that of `start`, where all have one gain."""
        (signs, gaps), node = self._gaps, self._logs[:, start].argmax()
        values = self._on_the_way + signs[:, node] @ np.exp(
            np.minimum(self._logs + gaps[:, node, None], _LARGEST)
        )
        return np.where(np.abs(values) < math.exp(_LARGEST - 1), values - values[start], np.nan)

    def option_values(self) -> tuple[np.ndarray, np.ndarray]:
        """[option, state], each state with an origin of its own; and the size of the terms that they sum."""
        tables, none = self._tables, np.zeros(self._gains.size)
        if self._gain_gaps[0][1:, 1:].any():  # An option that leads to a dearer closed class is forbidden.
            free, (signs, logs) = without_costs(tables), self._gain_gaps
            reach, noise = (
                self._summed(free, none, none, each, logs, True)[0] for each in (signs, abs(signs))
            )
            noise = np.where(tables.target >= 0, 10 * _EQUAL * noise, 0.0)
            is_dearer = reach - noise > best_of_each_decision(tables, reach + noise)
            tables = tables._replace(impulse=np.where(is_dearer, np.inf, tables.impulse))
        return self._summed(tables, self._gains, self._on_the_way, *self._gaps, False)

    def _summed(
        self,
        tables: Tables,
        gains: np.ndarray,
        base: np.ndarray,
        signs: np.ndarray,
        gaps: np.ndarray,
        free: bool,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Terms too large for a double are scaled down, and those that are `free` of costs also up."""
        values, sizes, nearest = np.empty(tables.target.shape), np.empty(base.size), self._logs.argmax(axis=0)
        for node in np.unique(nearest):
            logs = self._logs + gaps[:, node, None]
            least = logs[logs > -np.inf].min(initial=0.0) if free else _STEP
            scales = _STEP * (np.maximum(logs.max(axis=0), least) // _STEP - 1)
            for scale in np.unique(scales[nearest == node]):
                terms, own = np.exp(np.minimum(logs - scale, _LARGEST)), (nearest == node) & (scales == scale)
                bias = base + signs[:, node] @ terms
                values[:, own] = option_values(tables, gains + self._discounts[node], bias)[:, own]
                sizes[own] = terms[:, own].sum(axis=0)
        return values, sizes

    def _log_solve(self, right: np.ndarray) -> np.ndarray:
        chances = np.abs(self._system.solve(1.0 * right))
        if isinstance(self._system, Banded) and chances[chances > 0].min(initial=1.0) < 1e-200:
            return self._system.log_solve(1.0 * right)
        with np.errstate(divide="ignore"):
            return np.log(chances)

    def _per_stay(self, rates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What accrues in a unit of time at each anchor, with its trips; and on the way to the next one."""
        (first, successor, rate, _, _), ahead = self._chain, self._system.solve(rates * self._is_free)
        edges = (slice(first[anchor], first[anchor + 1]) for anchor in self._anchors)
        trips = [rate[each] @ ahead[successor[each]] for each in edges]
        return _decimals(np.append(0.0, rates[self._anchors] + trips)), ahead


class _SmallChain:
    """Its states are eliminated in the order of their stays, the shortest first, so that nothing cancels.

    One of each closed class is left. Decimals hold the exponents that doubles do not.
    """

    def __init__(self, rates: np.ndarray, times: np.ndarray) -> None:
        self._steps, self.times = [], times
        np.fill_diagonal(rates, Decimal(0))
        while (outflows := rates.sum(axis=1)).any():
            state = int(np.argmax(outflows / self.times))
            chances, inflows = rates[state] / outflows[state], rates[:, state].copy()
            rates[state] = rates[:, state] = Decimal(0)
            rates[inflows > 0] += np.outer(inflows[inflows > 0], chances)
            np.fill_diagonal(rates, Decimal(0))
            self.times = self.times + inflows / outflows[state] * self.times[state]
            self._steps.append((state, chances, inflows, outflows[state]))

    def gathered(self, rates: np.ndarray) -> np.ndarray:
        """Each with its share of those that were eliminated before it."""
        for state, _, inflows, outflow in self._steps:
            rates = rates + inflows / outflow * rates[state]
        return rates

    def spread(self, gains: np.ndarray) -> np.ndarray:
        """From the states that were left to all others."""
        for state, chances, _, _ in reversed(self._steps):
            gains[state] = chances @ gains
        return gains

    def differences(self, gaps: np.ndarray, gathered: np.ndarray) -> np.ndarray:
        """[state, other], from the `gaps` between those that were left."""
        for state, chances, _, outflow in reversed(self._steps):
            gaps[state] = gathered[state] / outflow + chances[chances > 0] @ gaps[chances > 0]
            gaps[:, state], gaps[state, state] = -gaps[state], Decimal(0)
        return gaps


def _in_logs(gaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Their signs, and the logarithms of their sizes."""
    return np.sign(gaps).astype(float), np.frompyfunc(Decimal.ln, 1, 1)(abs(gaps)).astype(float)
