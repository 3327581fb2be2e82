"""Short cuts for policy iteration: leaps, and Gauss-Seidel sweeps on a flat copy of the optimality equation.

The copy is a list of minima. Each is over sums of the form cost - gain * time + sum weight * value. A state
has one for each choice at an event, whose result is held in a spare value, and last the one for itself.
"""

import functools
import itertools
from typing import NamedTuple

import numpy as np

from mdp_sr.runtime.heartbeat import heartbeat
from mdp_sr.runtime.kernels import kernel
from mdp_sr.solver.problem import Tables

_MOST_TERMS = 20_000_000
_EARLY_STEPS, _FEW_ACTIONS, _MANY_STATES = 12, 8, 4_000
_LINE_WIDTH = 8
"""A line may have a few phases. Early sweeps triple the time of a long queue with two of them."""


class Equations(NamedTuple):
    first_minimum: np.ndarray
    """[state]"""
    minima: np.ndarray
    """[minimum]: its first sum, and where its result goes."""
    first_term: np.ndarray
    cost: np.ndarray
    time: np.ndarray
    """These three are [sum]."""
    source: np.ndarray
    weight: np.ndarray
    """These two are [term]."""


class Front:
    """Where a way is shut, improvement opens it by one state at a time. This guesses where that leads."""

    def __init__(self, tables: Tables) -> None:
        self._allowed, self._switches = tables.target >= 0, list[np.ndarray]()
        self._step, self._length = 0, 1

    def leaps(self, before: np.ndarray, chosen: np.ndarray) -> bool:
        """If switches have twice moved on by one step, repeat them further on, ever further while they do."""
        self._switches = [*self._switches[-2:], np.flatnonzero(before != chosen)]
        if len(self._switches) < 3:
            return False
        first, second, last = self._switches
        step = int(last[0] - second[0])
        if not (
            step and (moving := last[np.isin(last - step, second) & np.isin(last - 2 * step, first)]).size
        ):
            return False
        self._switches, self._length = [], 4 * (self._length if step * self._step > 0 else 1)
        self._step, size = step, chosen.shape[1]
        for decision, state in zip(*np.divmod(moving, size), strict=True):
            ahead, option = (
                np.arange(state, size if step > 0 else -1, step)[: self._length],
                chosen[decision, state],
            )
            chosen[decision, ahead[self._allowed[option, ahead]]] = option
        return True


class LookAhead:
    """Brings a policy's bias nearer to the optimal one, so that fewer policies need evaluating."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables

    def is_due(self, iteration: int, switches: int) -> bool:
        """Early sweeps pay while many decisions switch, if actions are few and evaluating is dearer.

        Later they are a safeguard, as improvement alone may carry news along a chain by one state at a time.
        """
        target, middle = self._tables.target, self._tables.target.shape[1] // 2
        is_line = all(to < 0 or abs(to - middle) <= _LINE_WIDTH for to in target[:, middle].tolist())
        early = iteration <= _EARLY_STEPS and target.shape[1] < _MANY_STATES * switches
        pays = early and self._tables.first[1] <= _FEW_ACTIONS and not is_line
        return (pays or iteration % 8 == 0) and self._most_terms <= _MOST_TERMS

    def from_bias(self, gain: float, bias: np.ndarray, iteration: int) -> np.ndarray:
        """A policy that is greedy under the result is no worse than the one that has this bias."""
        values = np.concatenate([bias, np.empty(self._tables.first[1] * self._tables.members.shape[1])])
        # The more states there are, the more sweeps an evaluation is worth. The first has most to mend.
        rounds = min(1 + bias.size // _MANY_STATES, 8)
        for _ in range(2 * rounds if iteration == 1 and bias.size > 2_000 else rounds):
            _sweep(self._equations, gain, values, 3)
            heartbeat()
        return values[: bias.size]

    @functools.cached_property
    def _equations(self) -> Equations:
        room, first = self._most_terms + 1, self._tables.first
        equations = Equations(
            first_minimum=np.empty(self._tables.target.shape[1] + 1, np.uint32),
            minima=np.empty((room, 2), np.uint32),
            first_term=np.empty(room, np.uint32),
            cost=np.empty(room),
            time=np.empty(room),
            source=np.empty(room, np.uint32),
            weight=np.empty(room),
        )
        choosing = first[2:] - first[1:-1] > 1
        _flatten(self._tables, choosing, any(choosing.tolist()), equations)
        return equations

    @functools.cached_property
    def _most_terms(self) -> int:
        moves = [end - begin for begin, end in itertools.pairwise(self._tables.first[1:].tolist())]
        terms = [1 + count * (count > 1) for count in moves]
        by_group = [1 + sum(terms[e] for e in events if e >= 0) for events in self._tables.members.tolist()]
        return sum(by_group[shared] for shared in self._tables.group.tolist()) * self._tables.target.shape[1]


@kernel
def _flatten(tables: Tables, choosing: np.ndarray, has_choices: bool, equations: Equations) -> None:
    first, target, impulse, running, rate, group, members, total, _ = tables
    first_minimum, minima, first_term, cost, time, source, weight = equations
    size, one = target.shape[1], np.uint64(1)
    minimum = at = term = np.uint64(0)
    for state in range(size):
        first_minimum[state] = minimum
        for action in range(first[1] if has_choices else 0):
            post = target[action, state]
            for slot in range(members.shape[1] if post >= 0 else 0):
                event = members[group[action], slot]
                if event >= 0 and choosing[event] and rate[event, post] > 0:
                    minima[minimum, 0], minima[minimum, 1] = at, size + action * members.shape[1] + slot
                    minimum += one
                    for move in range(first[event + 1], first[event + 2]):
                        if target[move, post] >= 0:
                            first_term[at], cost[at], time[at] = term, impulse[move, post], 0.0
                            source[term], weight[term] = target[move, post], 1.0
                            at, term = at + one, term + one
        minima[minimum, 0], minima[minimum, 1] = at, state
        minimum += one
        for action in range(first[1]):
            if target[action, state] < 0:
                continue
            there, shared = np.uint64(target[action, state]), np.uint64(group[action])
            stay, flow = 1 / total[shared, there], running[action, state]
            first_term[at] = term
            for slot in range(members.shape[1]):
                if members[shared, slot] < 0:
                    break
                own = np.uint64(members[shared, slot])
                if rate[own, there] > 0:
                    if choosing[own]:
                        source[term] = size + action * members.shape[1] + slot
                    else:
                        only = np.uint64(first[own + one])
                        source[term] = target[only, there]
                        flow += rate[own, there] * impulse[only, there]
                    weight[term] = rate[own, there] * stay
                    term += one
            cost[at], time[at] = impulse[action, state] + flow * stay, stay
            at += one
    first_minimum[size], minima[minimum, 0], first_term[at] = minimum, at, term


@kernel(fastmath={"contract"})
def _sweep(equations: Equations, gain: float, values: np.ndarray, rounds: int) -> None:
    """Down and up, `rounds` times. The spare values come after those of the states."""
    first_minimum, minima, first_term, cost, time, source, weight = equations
    size, one = first_minimum.size - 1, np.uint32(1)
    for sweep in range(2 * rounds):
        for step in range(size):
            state = np.uint32(step if sweep % 2 else size - 1 - step)
            for minimum in range(first_minimum[state], first_minimum[state + one]):
                least = np.inf
                for at in range(minima[minimum, 0], minima[minimum + one, 0]):
                    value = cost[at] - gain * time[at]
                    for term in range(first_term[at], first_term[at + one]):
                        value += weight[term] * values[source[term]]
                    least = value if value < least else least
                values[minima[minimum, 1]] = least
