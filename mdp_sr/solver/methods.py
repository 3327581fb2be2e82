"""Three ways to find the optimal policy of a Problem. Each ends with an exact evaluation of that policy."""

import dataclasses
import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mdp_sr.runtime import InputError, match_name, progress, require
from mdp_sr.solver import bellman
from mdp_sr.solver.chain import chain_of
from mdp_sr.solver.criterion import Discounted
from mdp_sr.solver.outcome import Outcome, outcome_of
from mdp_sr.solver.problem import Problem, Tables

ROUNDING = 1e-12
"""Two values that differ by less than this, relatively, are equal."""
SPAN = 1e-10
"""Value iteration stops when its bounds on the optimal cost are this close, relatively."""
MAX_IMPROVEMENTS = 500
MAX_SWEEPS = 2_000_000

# Leaving a tenth of each step unused gives every state a self-loop, so that no chain is periodic.
_DAMPING = 0.9
# Plain improvement overshoots, into policies that are slow to evaluate. Looking further ahead stops that.
# A sweep takes every event once for each action, so it pays only if those are few.
_EARLY_STEPS, _LOOK_AHEAD_SWEEPS, _FEW_ACTIONS = 12, 2, 8


class Optimum(NamedTuple):
    chosen: np.ndarray
    outcome: Outcome
    values: np.ndarray
    """[option, state], under the bias of `chosen`."""
    converged: bool
    iterations: int


def value_scale(problem: Problem, outcome: Outcome) -> float:
    """The cost of a typical step, which is the size of the rounding error in values near zero."""
    return outcome.gross / float(problem.tables.total[:, problem.start].max())


def regret_rates(problem: Problem, values: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """In each state, the rate at which a policy loses against the best options under `values`.

    Under the optimal values, its mean over the policy's own distribution is exactly the policy's extra gain.
    """
    tables, states, post = problem.tables, np.arange(problem.size), problem.post_states(chosen)
    group, regrets = tables.group[chosen[0]], np.zeros(problem.size)
    for decision in problem.choices:
        options = problem.options_of(decision)
        loss = values[chosen[decision], states] - values[options.start : options.stop].min(axis=0)
        if decision:
            happens = (tables.members == decision - 1).any(axis=1)[group]
            regrets += happens * (tables.rate[decision - 1] * loss)[post]
        else:
            regrets += tables.total[group, post] * loss
    return regrets


def policy_iteration(problem: Problem, chosen: np.ndarray) -> Optimum:
    """Howard's method, in its form for several closed classes (Puterman 1994, section 9.2).

    It stops when no decision in any state can be improved, so the policy is optimal even in states
    that are never visited.
    """
    optimum = _improve_until_stable(problem, chosen)
    if optimum.converged:
        return optimum
    # A policy with a nearly closed class has values too large to compare. Discounting keeps them small.
    for discount in (1e-2, 1e-4, 1e-6):
        restarting = _with_restarts(problem, discount * float(problem.tables.total.max()))
        restart = np.full((1, problem.size), problem.tables.first[-1], np.int32)
        chosen = _improve_until_stable(restarting, np.vstack([chosen, restart])).chosen[:-1]
    return _improve_until_stable(problem, chosen)


def _improve_until_stable(problem: Problem, chosen: np.ndarray) -> Optimum:
    tables, chosen = problem.tables, chosen.copy()
    likely, tolerance, seen = None, ROUNDING, set()
    for iteration in itertools.count(1):
        outcome = outcome_of(problem, chosen, values=True, likely=likely)
        likely = int(np.argmax(outcome.probability))
        worthwhile = _gain_optimal(tables, outcome.gains)
        values = bellman.option_values(worthwhile, outcome.gains, outcome.bias)
        if not math.isfinite(outcome.bias.sum()) or iteration > MAX_IMPROVEMENTS or tolerance > 1e-8:
            break
        scale = value_scale(problem, outcome)
        if not bellman.improve(tables.first, values, chosen, tolerance, scale):
            return Optimum(chosen, outcome, values, True, iteration)
        if iteration <= _EARLY_STEPS and worthwhile is tables and tables.first[1] <= _FEW_ACTIONS:
            for _ in range(_LOOK_AHEAD_SWEEPS):
                bellman.look_ahead(tables, outcome.gain, outcome.bias)
            values = bellman.option_values(tables, outcome.gains, outcome.bias)
            bellman.improve(tables.first, values, chosen, tolerance, scale)
        elif (key := hash(chosen[problem.choices].tobytes())) in seen:
            tolerance *= 10  # Rounding error is switching between tied actions.
        else:
            seen.add(key)
    return Optimum(chosen, outcome, values, False, iteration)


def _gain_optimal(tables: Tables, gains: np.ndarray) -> Tables:
    """Forbid the options that lead to a dearer closed class than another option does."""
    margin = 1e-9 * max(abs(gains.max()), abs(gains.min()))
    if not gains.max() - gains.min() > margin:
        return tables
    free = tables._replace(lump=np.zeros_like(tables.lump), running=np.zeros_like(tables.running))
    reach = bellman.option_values(free, np.zeros_like(gains), gains)
    best = np.repeat(np.minimum.reduceat(reach, tables.first[:-1]), np.diff(tables.first), axis=0)
    return tables._replace(lump=np.where(reach > best + margin, np.inf, tables.lump))


def _with_restarts(problem: Problem, rate: float) -> Problem:
    old, row = problem.tables, np.ones((1, problem.size))
    tables = old._replace(
        first=np.append(old.first, old.first[-1] + 1),
        target=np.vstack([old.target, (row * problem.start).astype(np.int32)]),
        lump=np.vstack([old.lump, row * 0]),
        rate=np.vstack([old.rate, row * rate]),
        members=np.insert(old.members, 0, len(old.rate), axis=1),
        total=old.total + rate,
    )
    return dataclasses.replace(problem, tables=tables, criterion=Discounted(rate))


def value_iteration(problem: Problem, chosen: np.ndarray) -> Optimum:
    """Relative value iteration, stopped when the span of its bounds over all states is below SPAN."""
    tables, bias = problem.tables, np.zeros(problem.size)
    fastest, batch = float(tables.total.max()), 50
    converged, sweeps = False, 0
    with progress("Value iteration", None) as advance:
        while not converged and sweeps < MAX_SWEEPS:
            low, high = bellman.sweep(tables, bias, _DAMPING / fastest, problem.start, batch)
            noise = 16 * np.finfo(float).eps * fastest * np.abs(bias).max()
            converged, sweeps = high - low <= max(SPAN * abs(high), noise), sweeps + batch
            advance(batch, f"cost between {problem.cost_of(low):.10g} and {problem.cost_of(high):.10g}")
    return _greedy(problem, chosen, (low + high) / 2, bias, bool(converged), sweeps)


def hiive_iteration(problem: Problem, chosen: np.ndarray) -> Optimum:
    """The relative value iteration of mdptoolbox-hiive, on the uniformised chain."""
    from scipy import sparse

    toolbox = require("hiive.mdptoolbox.mdp", "hiive")
    size, step = problem.size, _DAMPING / float(problem.tables.total.max())
    policies = _joint_actions(problem)
    moves, rewards = [], []
    for policy in policies:
        chain = chain_of(problem.tables, policy)
        jumps = sparse.csr_matrix((chain.rate * step, chain.successor, chain.first), (size, size))
        moves.append(sparse.csr_matrix(jumps + sparse.diags(1 - np.ravel(jumps.sum(axis=1)))))
        rewards.append(-chain.cost * step)
    first_guess = outcome_of(problem, chosen, values=True)
    noise = 16 * np.finfo(float).eps * np.abs(first_guess.bias).max()
    epsilon = max(10 * SPAN * first_guess.gross * step, noise) or SPAN
    # Its input check takes quadratic memory, and it reads a discount that it never sets.
    solver = toolbox.RelativeValueIteration(
        moves, np.column_stack(rewards), epsilon, MAX_SWEEPS, skip_check=True
    )
    solver.gamma = 1.0
    solver.run()
    gain, bias = -solver.average_reward / step, -np.array(solver.V)
    return _greedy(problem, chosen, gain, bias, solver.iter < MAX_SWEEPS, solver.iter)


def _joint_actions(problem: Problem) -> list[np.ndarray]:
    """A policy for each way to take all decisions at once. A forbidden option stands for an allowed one."""
    options = [problem.options_of(decision) for decision in problem.choices]
    if (count := math.prod(map(len, options))) > 2000:
        raise InputError(f"hiive would need {count:,} joint actions and the limit is 2,000: use method pi")
    plain, policies = problem.plain_policy(), []
    for joint in itertools.product(*options):
        policies.append(plain.copy())
        for decision, option in zip(problem.choices, joint, strict=True):
            policies[-1][decision, problem.tables.target[option] >= 0] = option
    return policies


def _greedy(
    problem: Problem, chosen: np.ndarray, gain: float, bias: np.ndarray, converged: bool, iterations: int
) -> Optimum:
    """The best policy under approximate values, evaluated exactly."""
    chosen, values = chosen.copy(), bellman.option_values(problem.tables, np.full(problem.size, gain), bias)
    bellman.improve(problem.tables.first, values, chosen, 0.0, 0.0)
    outcome = outcome_of(problem, chosen, values=True)
    values = bellman.option_values(problem.tables, outcome.gains, outcome.bias)
    return Optimum(chosen, outcome, values, converged, iterations)


Method = Callable[[Problem, np.ndarray], Optimum]
_METHODS: dict[str, Method] = {"pi": policy_iteration, "vi": value_iteration, "hiive": hiive_iteration}


def method_named(name: str) -> Method:
    return _METHODS[match_name(name, _METHODS, "method")]
