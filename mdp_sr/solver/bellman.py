"""The optimality equation of `problem.py`, as kernels."""

import numpy as np

from mdp_sr.runtime.kernels import kernel
from mdp_sr.solver.problem import Tables


def option_values(tables: Tables, gains: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """[option, state]: the value of taking the option and acting best at the next event; inf if forbidden."""
    values = np.empty(tables.target.shape)
    _fill_values(tables, gains, bias, values)
    return values


def without_costs(tables: Tables) -> Tables:
    """An option's value is then the mean of a quantity after the next event."""
    return tables._replace(impulse=np.zeros_like(tables.impulse), running=np.zeros_like(tables.running))


def best_of_each_decision(tables: Tables, values: np.ndarray) -> np.ndarray:
    return np.repeat(np.minimum.reduceat(values, tables.first[:-1]), np.diff(tables.first), axis=0)


@kernel
def _fill_values(tables: Tables, gains: np.ndarray, bias: np.ndarray, values: np.ndarray) -> None:
    first, target, impulse, running, rate, group, members, total, _ = tables
    size = bias.size
    best, ahead = np.empty(rate.shape), np.zeros(total.shape)
    for event in range(rate.shape[0]):
        for move in range(first[event + 1], first[event + 2]):
            for state in range(size):
                to = target[move, state]
                values[move, state] = impulse[move, state] + bias[np.uint64(to)] if to >= 0 else np.inf
            if move == first[event + 1]:
                for state in range(size):
                    best[event, state] = values[move, state]
            else:
                for state in range(size):
                    best[event, state] = min(best[event, state], values[move, state])
    for shared in range(members.shape[0]):
        for event in members[shared]:
            if event >= 0:
                for state in range(size):
                    ahead[shared, state] += rate[event, state] * best[event, state]
    for action in range(first[1]):
        shared = group[action]
        for state in range(size):
            post = np.uint64(target[action, state])
            if target[action, state] < 0:
                values[action, state] = np.inf
            else:
                flow = running[action, state] - gains[state] + ahead[shared, post]
                values[action, state] = impulse[action, state] + flow / total[shared, post]


@kernel
def improve(
    first: np.ndarray, values: np.ndarray, chosen: np.ndarray, tolerance: float, margins: np.ndarray
) -> int:
    """Switch to the best option where it wins by more than rounding error. Return the number of switches."""
    switches = 0
    for decision in range(first.size - 1):
        if first[decision + 1] - first[decision] < 2:
            continue
        for state in range(values.shape[1]):
            current = best = chosen[decision, state]
            for option in range(first[decision], first[decision + 1]):
                if values[option, state] < values[best, state]:
                    best = option
            margin = tolerance * abs(values[best, state]) + margins[state]
            if best != current and values[best, state] + margin < values[current, state]:
                chosen[decision, state] = best
                switches += 1
    return switches


@kernel
def regrets(
    tables: Tables, values: np.ndarray, chosen: np.ndarray, weights: np.ndarray, after_action: bool
) -> np.ndarray:
    """Each state's rate of loss against the best options, times its weight; there, or after its action."""
    first, target, _, _, rate, group, members, total, _ = tables
    losses = np.zeros(weights.size)
    for state in range(weights.size):
        if weights[state] == 0:
            continue
        post, shared = target[chosen[0, state], state], group[chosen[0, state]]
        for slot in range(-1, members.shape[1]):
            if slot < 0:
                decision, at, speed = 0, state, total[shared, post]
            elif members[shared, slot] >= 0:
                decision, at, speed = members[shared, slot] + 1, post, rate[members[shared, slot], post]
            else:
                break
            own = least = values[chosen[decision, at], at]
            for option in range(first[decision], first[decision + 1]):
                least = min(least, values[option, at])
            if own != least and speed > 0:
                losses[post if after_action else state] += weights[state] * (speed * (own - least))
    return losses


@kernel
def sweep(tables: Tables, bias: np.ndarray, step: float, start: int, sweeps: int) -> tuple[float, float]:
    """Run sweeps of relative value iteration on `bias`, and return the last bounds on the optimal gain.

    The bias of `start` stays 0, so a discount rate acts as a restart from there.
    """
    first, target, group, total = tables.first, tables.target, tables.group, tables.total
    values, no_gain, drift = np.empty(target.shape), np.zeros(bias.size), np.empty(bias.size)
    low = high = 0.0
    for _ in range(sweeps):
        _fill_values(tables, no_gain, bias, values)
        low, high = np.inf, -np.inf
        for state in range(bias.size):
            least = np.inf
            for action in range(first[1]):
                if target[action, state] >= 0:
                    speed = total[group[action], target[action, state]]
                    least = min(least, speed * (values[action, state] - bias[state]))
            drift[state] = least
            low, high = min(low, least), max(high, least)
        for state in range(bias.size):
            bias[state] += step * (drift[state] - drift[start])
    return low, high
