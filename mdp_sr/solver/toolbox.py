"""Processes given as (P, R) arrays, in the conventions of pymdptoolbox and QuantEcon."""

from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from mdp_sr.runtime import ConvergenceWarning, InputError, warn
from mdp_sr.runtime.heartbeat import heartbeat, working
from mdp_sr.solver.arrays import Process, aligned, read_process
from mdp_sr.solver.chain import chain_of, classes
from mdp_sr.solver.criterion import Criterion
from mdp_sr.solver.methods import Method, method_named
from mdp_sr.solver.moves import Clock, Option
from mdp_sr.solver.problem import Problem, assemble, check_cells


@dataclass(frozen=True, eq=False)
class ArraySolution:
    policy: np.ndarray
    """The position of the best action in each state; with a horizon, [period, state]."""
    values: np.ndarray
    """The total reward from each state or, for the average, its value relative to state 0.

    With a horizon it is [period, state], and has one more row for the end.
    """
    average_reward: float | None
    """Per step, from state 0; None under a discount or a horizon."""
    converged: bool
    iterations: int
    criterion: str = "average"
    """What was maximised: "average", "discounted", "total" or "horizon"."""
    states: list[Any] | None = None
    actions: list[Any] | None = None
    """The labels that positions stand for, if the input had any."""


def solve_arrays(
    P: Any,
    R: Any,
    *,
    discount: float | None = None,
    method: str = "pi",
    horizon: int | None = None,
    terminal: Any = None,
    state_first: bool = False,
    s_indices: Any = None,
    a_indices: Any = None,
) -> ArraySolution:
    """Maximise the reward of a discrete-time process, given as the arrays of pymdptoolbox or QuantEcon.

    Parameters
    ----------
    P : arrays, dense, sparse or labelled
        `P[a][s, t]` or `P[s, a, t]` is the probability of going from s to t under action a.
    R : array
        Of shape (S, A), (S,), or that of P. A reward of -inf forbids an action.
    discount
        From 0 to 1. None maximises the average, as does 1 unless the process ends or has a horizon.
    method
        As for `solve`.
    horizon
        Maximise the sum over this many periods.
    terminal : array, optional
        The reward of each state after the last period.
    state_first
        P is `P[s, a, t]`. Say so if S = A.
    s_indices, a_indices : array, optional
        The state and action of each row, where P and R have one for each allowed pair.

    Returns
    -------
    ArraySolution
        `policy` holds the position of each state's best action, and `values` its total reward or, for the
        average, its value relative to state 0. With a horizon both are [period, state]. It also has
        `criterion`, `average_reward`, `converged`, `iterations`, and any labels as `states` and `actions`.

    Examples
    --------
    >>> stay, swap = [[1, 0], [0, 1]], [[0, 1], [1, 0]]
    >>> result = mdp_sr.solve_arrays([stay, swap], [[1, 0], [2, 0]], discount=0.9)
    >>> result.policy, result.values  # State 1 earns 2/(1 - 0.9).
    (array([1, 0]), array([18., 20.]))
    """
    if discount is not None and not (isinstance(discount, Real) and 0 <= discount <= 1):
        raise InputError(f"discount must be from 0 to 1, got {discount!r}")
    if horizon is not None and not (isinstance(horizon, Integral) and horizon >= 1):
        raise InputError(f"horizon must be a whole number of periods, 1 or more; got {horizon!r}")
    if terminal is not None and horizon is None:
        raise InputError("terminal is the reward at the end of a horizon: add horizon=PERIODS")
    pairs = None if s_indices is None and a_indices is None else (s_indices, a_indices)
    process, solver = read_process(P, R, state_first, pairs), method_named(method)
    with working("Solving"):
        if horizon:
            solution = _backward_induction(process, 1.0 if discount is None else discount, horizon, terminal)
        else:
            solution = _stationary(
                process, Criterion() if discount is None else Criterion.per_period(discount), solver
            )
    return replace(solution, states=process.states, actions=process.actions)


def _stationary(process: Process, criterion: Criterion, method: Method) -> ArraySolution:
    problem = _problem(process, criterion)
    chosen, outcome, _, converged, iterations = method(problem, problem.plain_policy())
    if not converged:
        warn(
            f"no convergence in {iterations:,} iterations: the policy may not be optimal",
            ConvergenceWarning,
            stacklevel=3,
        )
    policy = chosen[0].astype(int)
    if criterion.discount_rate:
        values = 0.0 - outcome.bias - outcome.gains / criterion.discount_rate
        return ArraySolution(policy, values, None, converged, iterations, "discounted")
    if criterion.total and _always_ends(problem, chosen):
        return ArraySolution(policy, 0.0 - outcome.bias, 0.0, converged, iterations, "total")
    if np.ptp(outcome.gains) > 1e-8 * np.abs(outcome.gains).max():
        warn("there are several closed classes: the average reward is that from state 0", stacklevel=3)
    return ArraySolution(
        policy, outcome.bias[0] - outcome.bias, -float(outcome.gains[0]), converged, iterations
    )


def _always_ends(problem: Problem, chosen: np.ndarray) -> bool:
    chain = chain_of(problem.tables, chosen)
    member, closed = classes(chain.first, chain.successor, 0, True)
    return not chain.cost[closed[member]].any()


def _problem(process: Process, criterion: Criterion) -> Problem:
    """Event k of an action is the k-th entry in each row of its matrix."""
    allowed, states = process.rewards > -np.inf, np.arange(process.rewards.shape[1], dtype=np.int32)
    check_cells(sum(int(np.diff(matrix.indptr).max()) for matrix in process.matrices), states.size)
    actions = [Option(str(action), np.where(row, states, -1)) for action, row in enumerate(allowed)]
    clocks = []
    for action, matrix in enumerate(process.matrices):
        lengths = np.diff(matrix.indptr)
        for slot in range(lengths.max()):
            entries = np.where(slot < lengths, matrix.indptr[:-1] + slot, 0)
            rate = np.where(slot < lengths, matrix.data[entries], 0.0)
            clocks.append(Clock("", rate, [Option("", matrix.indices[entries])], frozenset([action])))
    return assemble(actions, np.where(allowed, -process.rewards, 0.0), clocks, 0, criterion)


def _backward_induction(process: Process, discount: float, horizon: int, terminal: Any) -> ArraySolution:
    size = process.rewards.shape[1]
    check_cells(horizon, size)
    policy, values = np.empty((horizon, size), int), np.zeros((horizon + 1, size))
    try:
        values[-1] = 0.0 if terminal is None else aligned(terminal, process.states)
    except (TypeError, ValueError) as error:
        raise InputError(f"terminal must hold a number for each of the {size} states: {error}") from None
    if not np.isfinite(values[-1]).all():
        raise InputError(
            f"terminal is not finite in state {np.argmin(np.isfinite(values[-1]))}: use a number"
        )
    for period in reversed(range(horizon)):
        options = process.rewards + discount * np.array(
            [moves @ values[period + 1] for moves in process.matrices]
        )
        policy[period], values[period] = options.argmax(axis=0), options.max(axis=0)
        heartbeat()
    return ArraySolution(policy, values, None, True, horizon, "horizon")
