"""The Markov chain of a policy, and its communicating classes."""

from typing import NamedTuple

import numpy as np

from mdp_sr.runtime.kernels import kernel
from mdp_sr.solver.problem import Tables


class Chain(NamedTuple):
    """State s moves to successor[k] at rate[k], for k in first[s]:first[s + 1]. Self-loops are left out.

    Positions are unsigned here and in the kernels, which spares Numba a test for negative ones at every use.
    """

    first: np.ndarray
    successor: np.ndarray
    rate: np.ndarray
    cost: np.ndarray
    """The cost rate of each state, impulse costs included."""
    discount_rate: float
    """The rate at which every state leaves the chain for good."""

    @property
    def outflows(self) -> np.ndarray:
        states = np.repeat(np.arange(self.cost.size), np.diff(self.first))
        return np.bincount(states, self.rate, self.cost.size)


@kernel
def chain_of(tables: Tables, chosen: np.ndarray) -> Chain:
    _, target, impulse, running, rate, group, members, total, discount_rate = tables
    size, width = target.shape[1], members.shape[1]
    first = np.empty(size + 1, np.uint32)
    successors, rates, costs = np.empty(size * width, np.uint32), np.empty(size * width), np.empty(size)
    count = 0
    for state in range(size):
        first[state] = count
        action = np.uint32(chosen[0, state])
        post, shared = np.uint32(target[action, state]), np.uint32(group[action])
        cost = running[action, state] + impulse[action, state] * total[shared, post]
        for slot in range(width):
            if members[shared, slot] < 0:
                break
            event = np.uint32(members[shared, slot])
            if rate[event, post] > 0:
                move = np.uint32(chosen[event + 1, post])
                cost += rate[event, post] * impulse[move, post]
                if target[move, post] != state:
                    successors[count], rates[count] = target[move, post], rate[event, post]
                    count += 1
        costs[state] = cost
    first[size] = count
    return Chain(first, successors[:count], rates[:count], costs, discount_rate)


@kernel
def reachable(tables: Tables, start: int) -> np.ndarray:
    """The states in which some policy takes a decision, from `start` on."""
    first, target, _, _, rate, group, members, _, _ = tables
    visited, passed = np.zeros(target.shape[1], np.bool_), np.zeros((len(members), target.shape[1]), np.bool_)
    waiting, visited[start] = [start], True
    while waiting:
        state = waiting.pop()
        for action in range(first[1]):
            post = target[action, state]
            if post < 0 or passed[group[action], post]:
                continue
            passed[group[action], post] = True
            for event in members[group[action]]:
                if event >= 0 and rate[event, post] > 0:
                    for move in range(first[event + 1], first[event + 2]):
                        if target[move, post] >= 0 and not visited[target[move, post]]:
                            visited[target[move, post]] = True
                            waiting.append(np.int64(target[move, post]).item())
    for shared in passed:
        visited |= shared
    return visited


@kernel
def classes(
    first: np.ndarray, successor: np.ndarray, start: int, everywhere: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Tarjan's algorithm: each state's class, and whether each class is closed.

    A class leads only to classes with lower numbers. Unless `everywhere`, the states that cannot be reached
    from `start` get -1.
    """
    size = first.size - 1
    member, seen_at = np.empty(size, np.int32), np.empty(size, np.uint32)
    lowest, cursor = np.empty(size, np.uint32), np.empty(size, np.uint32)
    path, waiting = np.empty(size, np.uint32), np.empty(size, np.uint32)
    leaves, closed = np.empty(size, np.bool_), np.empty(size, np.bool_)
    for fresh in range(size):
        member[fresh], seen_at[fresh], leaves[fresh], closed[fresh] = -1, 0, False, True
    clock = count = held = 0
    for turn in range(size + 1 if everywhere else 1):
        root = start if turn == 0 else turn - 1
        if seen_at[root]:
            continue
        depth, path[0] = 0, root
        while depth >= 0:
            state = path[depth]
            if not seen_at[state]:
                clock += 1
                seen_at[state] = lowest[state] = clock
                cursor[state], waiting[held] = first[state], state
                held += 1
            low, descended = lowest[state], False
            for edge in range(cursor[state], first[state + 1]):
                child = successor[edge]
                if not seen_at[child]:
                    depth += 1
                    cursor[state], path[depth], descended = edge, child, True
                    break
                if member[child] < 0:
                    low = min(low, lowest[child])
                else:
                    leaves[state] = True
            lowest[state] = low
            if descended:
                continue
            depth -= 1
            if low == seen_at[state]:
                while member[state] < 0:
                    held -= 1
                    member[waiting[held]] = count
                    closed[count] &= not leaves[waiting[held]]
                count += 1
    return member, closed[:count]
