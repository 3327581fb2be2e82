"""The Markov chain of a policy, and its communicating classes."""

from typing import NamedTuple

import numpy as np
from numba import njit

from mdp_sr.solver.problem import Tables


class Chain(NamedTuple):
    """State s moves to successor[k] at rate[k], for k in first[s]:first[s + 1]. Self-loops are left out."""

    first: np.ndarray
    successor: np.ndarray
    rate: np.ndarray
    cost: np.ndarray
    """The cost rate of each state, lump costs included."""


def chain_of(tables: Tables, chosen: np.ndarray) -> Chain:
    return Chain(*_transitions(*tables, chosen))


@njit(cache=True)
def _transitions(
    first_option: np.ndarray,
    target: np.ndarray,
    lump: np.ndarray,
    running: np.ndarray,
    rate: np.ndarray,
    group: np.ndarray,
    members: np.ndarray,
    total: np.ndarray,
    chosen: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    size, width = target.shape[1], members.shape[1]
    first = np.empty(size + 1, np.int32)
    successors, rates, costs = np.empty(size * width, np.int32), np.empty(size * width), np.empty(size)
    count = 0
    for state in range(size):
        first[state] = count
        action = chosen[0, state]
        post, shared = target[action, state], group[action]
        cost = running[action, state] + lump[action, state] * total[shared, post]
        for slot in range(width):
            event = members[shared, slot]
            if event < 0:
                break
            if rate[event, post] > 0:
                move = chosen[event + 1, post]
                cost += rate[event, post] * lump[move, post]
                if target[move, post] != state:
                    successors[count], rates[count] = target[move, post], rate[event, post]
                    count += 1
        costs[state] = cost
    first[size] = count
    return first, successors[:count], rates[:count], costs


@njit(cache=True)
def classes(
    first: np.ndarray, successor: np.ndarray, start: int, everywhere: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Tarjan's algorithm: each state's class, and whether each class is closed.

    A class leads only to classes with lower numbers. Unless `everywhere`, the states that cannot be reached
    from `start` get -1.
    """
    size = first.size - 1
    member = np.full(size, -1, np.int32)
    seen_at = np.zeros(size, np.int32)
    lowest, cursor = np.empty(size, np.int32), np.empty(size, np.int32)
    path, waiting = np.empty(size, np.int32), np.empty(size, np.int32)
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
            edge, low = cursor[state], lowest[state]
            while edge < first[state + 1] and seen_at[successor[edge]]:
                if member[successor[edge]] < 0:
                    low = min(low, lowest[successor[edge]])
                edge += 1
            cursor[state], lowest[state] = edge, low
            if edge < first[state + 1]:
                depth += 1
                path[depth] = successor[edge]
                continue
            depth -= 1
            if low == seen_at[state]:
                while member[state] < 0:
                    held -= 1
                    member[waiting[held]] = count
                count += 1
    closed = np.ones(count, np.bool_)
    for state in range(size):
        if member[state] >= 0:
            for edge in range(first[state], first[state + 1]):
                if member[successor[edge]] != member[state]:
                    closed[member[state]] = False
    return member, closed
