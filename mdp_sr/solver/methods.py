"""Three ways to find the optimal policy of a Problem. Each ends with an exact evaluation of that policy.

With cost rates c and a generator Q, the optimal gain g and bias h solve g = min_a (c_a + Q_a h) in each
state. Policy iteration (Howard 1960) solves g = c + Q h for its policy, takes the minimising actions under
that h, and repeats until none changes. Relative value iteration (White 1963) repeats

    d = min_a (c_a + Q_a h),    h <- h + step (d - d(start))

and min d <= g <= max d says when to stop. Both are in Puterman (1994), chapters 8 and 9.
"""

import dataclasses
import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mdp_sr.runtime import InputError, match_name, require
from mdp_sr.runtime.heartbeat import heartbeat
from mdp_sr.solver import bellman
from mdp_sr.solver.chain import chain_of, reachable
from mdp_sr.solver.criterion import Criterion
from mdp_sr.solver.lookahead import Front, LookAhead
from mdp_sr.solver.outcome import Outcome, outcome_of
from mdp_sr.solver.problem import Problem, Tables
from mdp_sr.solver.wells import has_large_values, misses_cheap_class, wells_of

ROUNDING = 1e-12
"""Two values that differ by less than this, relatively, are equal."""
SPAN = 1e-10
"""Value iteration stops when its bounds on the optimal cost are this close, relatively."""
MAX_IMPROVEMENTS = 500
MAX_SWEEPS = 2_000_000

# Leaving a tenth of each step unused gives every state a self-loop, so that no chain is periodic.
_DAMPING = 0.9


class Optimum(NamedTuple):
    chosen: np.ndarray
    outcome: Outcome
    values: np.ndarray
    """[option, state], under the bias of `chosen`."""
    converged: bool
    iterations: int


def value_margins(problem: Problem, outcome: Outcome, tolerance: float) -> np.ndarray:
    """In each state, the difference between values near zero that counts as none.

    It is `tolerance` times the cost of a typical step. A total may be far smaller in some states than
    from the start, and then sets its own scale.
    """
    speed, discount_rate = max(problem.tables.total[:, problem.start].tolist()), problem.tables.discount_rate
    margin = (tolerance * outcome.spread + ROUNDING / 100 * outcome.gross) / speed
    if not problem.criterion.total:
        return np.full(problem.size, margin)
    totals = outcome.bias + (outcome.gains / discount_rate if discount_rate else 0.0)
    return np.minimum(margin, tolerance * (np.abs(totals) + np.abs(outcome.cost_rates) / speed))


def regret_rates(problem: Problem, values: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """In each state, the rate at which a policy loses against the best options under `values`.

    Under the optimal values, its mean over the policy's own distribution is exactly the policy's extra gain.
    """
    return bellman.regrets(problem.tables, values, chosen, np.ones(problem.size), False)


def policy_iteration(problem: Problem, chosen: np.ndarray) -> Optimum:
    """Howard's method, in its form for several closed classes (Puterman 1994, section 9.2).

    It stops when no decision in any state can be improved, so the policy is optimal even in states
    that are never visited.
    """
    optimum = _improve_until_stable(problem, chosen)
    if not optimum.converged:
        # A policy with a well has values too large to compare. Discounting keeps them small.
        for discount in (1e-2, 1e-4, 1e-6):
            discounted = _discounted(problem, discount * float(problem.tables.total.max()))
            chosen = _improve_until_stable(discounted, chosen).chosen
        optimum = _improve_until_stable(problem, chosen)
    outcome = optimum.outcome
    if problem.choices and (
        has_large_values(problem, outcome) or misses_cheap_class(problem, outcome, optimum.values)
    ):
        optimum = _improve_by_wells(problem, optimum)
    return _least_total(problem, optimum)


def _improve_by_wells(problem: Problem, rough: Optimum) -> Optimum:
    """Go on with values that keep their digits in every well."""
    tables, chosen, live = problem.tables, rough.chosen.copy(), reachable(problem.tables, problem.start)
    values, tolerance, seen, converged = rough.values.copy(), ROUNDING, set[int](), False
    front = Front(tables)
    for iteration in range(2 * MAX_IMPROVEMENTS):
        if not (wells := wells_of(tables, chosen, live)) or tolerance > 1e-8:
            break
        if wells.count == 1 and rough.converged and not (iteration or tables.discount_rate):
            return rough
        heartbeat()
        (found, sizes), before = wells.option_values(), chosen.copy()
        values[:, live] = found[:, live]
        margins = np.where(live, value_margins(problem, rough.outcome, tolerance) + tolerance * sizes, np.inf)
        if converged := not bellman.improve(tables.first, values, chosen, tolerance, margins):
            break
        if iteration < MAX_IMPROVEMENTS and front.leaps(before, chosen):
            seen.clear()
        tolerance *= 10 if (key := hash(chosen[problem.choices].tobytes())) in seen else 1
        seen.add(key)
    outcome = outcome_of(problem, chosen, values=True)
    return Optimum(chosen, outcome, values, converged, rough.iterations + iteration)


def _least_total(problem: Problem, optimum: Optimum) -> Optimum:
    """Waiting for ever at no cost ties with paying to end, step by step, though its total is less.

    The best of the tied options are those with the least average of -bias (Puterman 1994, section 10.3).
    """
    tables, bias = problem.tables, optimum.outcome.bias
    if not (optimum.converged and problem.criterion.total and not tables.discount_rate and bias.max() > 0):
        return optimum
    best = bellman.best_of_each_decision(tables, optimum.values)
    tied = optimum.values <= best + 1e-11 * np.abs(best)
    np.put_along_axis(tied, optimum.chosen, True, axis=0)
    if np.count_nonzero(tied) == optimum.chosen.size:
        return optimum
    among_ties = tables._replace(
        impulse=np.where(tied, 0.0, np.inf), running=np.tile(-bias, (tables.first[1], 1))
    )
    second = _improve_until_stable(
        dataclasses.replace(problem, tables=among_ties, criterion=Criterion()), optimum.chosen
    )
    return _improve_until_stable(problem, second.chosen) if second.outcome.gains.min() < 0 else optimum


def _improve_until_stable(problem: Problem, chosen: np.ndarray) -> Optimum:
    tables, chosen, look_ahead = problem.tables, chosen.copy(), LookAhead(problem.tables)
    likely, tolerance, seen = None, ROUNDING, set()
    for iteration in itertools.count(1):
        outcome = outcome_of(problem, chosen, values=True, likely=likely)
        heartbeat()
        likely = int(outcome.probability.argmax())
        worthwhile = _gain_optimal(tables, outcome.gains)
        values = bellman.option_values(worthwhile, outcome.gains, outcome.bias)
        if not math.isfinite(outcome.bias.sum()) or iteration > MAX_IMPROVEMENTS or tolerance > 1e-8:
            break
        margins = value_margins(problem, outcome, tolerance)
        if not (switches := bellman.improve(tables.first, values, chosen, tolerance, margins)):
            return Optimum(chosen, outcome, values, True, iteration)
        if worthwhile is tables and look_ahead.is_due(iteration, switches):
            bias = look_ahead.from_bias(outcome.gains[0], outcome.bias, iteration)
            values = bellman.option_values(tables, outcome.gains, bias)
            bellman.improve(tables.first, values, chosen, tolerance, margins)
        elif (key := hash(chosen[problem.choices].tobytes())) in seen:
            tolerance *= 10  # Rounding error is switching between tied actions.
        else:
            seen.add(key)
    return Optimum(chosen, outcome, values, False, iteration)


def _gain_optimal(tables: Tables, gains: np.ndarray) -> Tables:
    """Forbid the options that lead to a dearer closed class than another option does."""
    low, high = gains[gains.argmin()], gains[gains.argmax()]
    if not high - low > 1e-11 * max(-low, high):
        return tables
    reach = bellman.option_values(bellman.without_costs(tables), np.zeros_like(gains), gains)
    best = bellman.best_of_each_decision(tables, reach)
    return tables._replace(impulse=np.where(reach > best + 1e-11 * max(-low, high), np.inf, tables.impulse))


def _discounted(problem: Problem, rate: float) -> Problem:
    old = problem.tables
    tables = old._replace(total=old.total + rate, discount_rate=old.discount_rate + rate)
    return dataclasses.replace(problem, tables=tables, criterion=Criterion(True, tables.discount_rate))


def value_iteration(problem: Problem, chosen: np.ndarray) -> Optimum:
    """Relative value iteration, stopped when the span of its bounds over all states is below SPAN."""
    tables, bias = problem.tables, np.zeros(problem.size)
    fastest, batch = float(tables.total.max()), min(1 + 20_000_000 // tables.target.size, 50)
    converged, sweeps = False, 0
    while not converged and sweeps < MAX_SWEEPS:
        low, high = bellman.sweep(tables, bias, _DAMPING / fastest, problem.start, batch)
        noise = 16 * np.finfo(float).eps * fastest * np.abs(bias).max()
        converged, sweeps = high - low <= max(SPAN * abs(high), noise), sweeps + batch
        heartbeat(f"sweep {sweeps:,}: cost rate between {low:.10g} and {high:.10g}")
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
        restarts = (
            np.full(size, chain.discount_rate * step),
            np.full(size, problem.start),
            np.arange(size + 1),
        )
        jumps = jumps + sparse.csr_matrix(restarts, (size, size))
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
    """The best policy under approximate values, evaluated exactly.

    One bound for all states says little about those with small values, so any gain left there is taken.
    """
    chosen, values = chosen.copy(), bellman.option_values(problem.tables, np.full(problem.size, gain), bias)
    bellman.improve(problem.tables.first, values, chosen, 0.0, np.zeros(problem.size))
    outcome = outcome_of(problem, chosen, values=True)
    values = bellman.option_values(problem.tables, outcome.gains, outcome.bias)
    margins = value_margins(problem, outcome, 1e-7)
    if converged and bellman.improve(problem.tables.first, values, chosen.copy(), 1e-7, margins):
        return policy_iteration(problem, chosen)._replace(iterations=iterations)
    return _least_total(problem, Optimum(chosen, outcome, values, converged, iterations))


Method = Callable[[Problem, np.ndarray], Optimum]
_METHODS: dict[str, Method] = {"pi": policy_iteration, "vi": value_iteration, "hiive": hiive_iteration}


def method_named(name: str) -> Method:
    return _METHODS[match_name(name, _METHODS, "method")]
