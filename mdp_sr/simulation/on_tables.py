"""Simulation of two policies on common random numbers."""

import numpy as np

from mdp_sr.runtime.kernels import kernel
from mdp_sr.solver.outcome import outcome_of
from mdp_sr.solver.problem import Problem

RUNS = 20
STEPS = 50_000
"""Per run, after a fifth as many to warm up."""
# Student's t at 97.5% with RUNS - 1 degrees of freedom.
_T_QUANTILE = 2.093


def simulate_pair(
    problem: Problem, policy: np.ndarray, reference: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """For the cost of `policy`, that of `reference` and their difference: the mean and its 95% interval.

    Each event has a fixed share of every random number, so both policies see the same arrivals.
    """
    tables = problem.tables
    edges = np.cumsum([0.0, *tables.rate.max(axis=1), tables.discount_rate])
    happens = (tables.members[:, None, :] == np.arange(len(tables.rate))[:, None]).any(axis=2)
    arrays = (tables.target, tables.impulse, tables.running, tables.rate, happens[tables.group], edges)
    policies = [(chosen, outcome_of(problem, chosen)) for chosen in (policy, reference)]
    gains = np.empty((RUNS, 2))
    for run in gains:
        draws = rng.random(STEPS + STEPS // 5) * edges[-1]
        events = np.searchsorted(edges[1:-1], draws, side="right")
        share = rng.random()
        for place, (chosen, outcome) in enumerate(policies):
            # From the stationary law, since no fixed warm-up is long enough for a chain that mixes slowly.
            first = np.searchsorted(np.cumsum(outcome.probability)[:-1], share * outcome.probability.sum())
            starts = problem.start, problem.start if outcome.ended.size else int(first)
            run[place] = _run(*arrays, chosen, outcome.ended.astype(bool), *starts, draws, events, STEPS)
    costs = np.array([*gains.T, gains[:, 0] - gains[:, 1]]) / (tables.discount_rate or 1.0)
    mean, margin = costs.mean(axis=1), _T_QUANTILE * costs.std(axis=1, ddof=1) / np.sqrt(RUNS)
    return np.column_stack([mean, mean - margin, mean + margin])


@kernel
def _run(
    target: np.ndarray,
    impulse: np.ndarray,
    running: np.ndarray,
    rate: np.ndarray,
    happens: np.ndarray,
    edges: np.ndarray,
    chosen: np.ndarray,
    ended: np.ndarray,
    start: int,
    first: int,
    draws: np.ndarray,
    events: np.ndarray,
    counted: int,
) -> float:
    """The average cost rate over the last `counted` steps of the uniformised chain. A discount restarts it.

    If there are states in which it has `ended`, they restart it, and the result is the mean total.
    """
    cost, tick, state = 0.0, 1.0 / edges[-1], first
    totals, episodes = 0.0, 0
    for step in range(draws.size):
        if ended.size and ended[state]:
            totals, episodes, state = cost, episodes + 1, start
        elif not ended.size and step == draws.size - counted:
            cost = 0.0
        action, event = chosen[0, state], events[step]
        post = target[action, state]
        cost += running[action, state] * tick
        if event == len(rate):
            cost += impulse[action, state]
            state = start
        elif happens[action, event] and draws[step] - edges[event] < rate[event, post]:
            move = chosen[event + 1, post]
            cost += impulse[action, state] + impulse[move, post]
            state = target[move, post]
    if ended.size:
        return totals / episodes if episodes else np.nan
    return cost / (counted * tick)
