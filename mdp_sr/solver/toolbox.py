"""Processes given as (P, R) arrays, in the convention of the MDP toolboxes."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from mdp_sr.runtime import ConvergenceWarning, InputError, MdpSrWarning
from mdp_sr.solver.criterion import Criterion, Discounted
from mdp_sr.solver.methods import method_named
from mdp_sr.solver.moves import Clock, Option
from mdp_sr.solver.problem import assemble, check_cells


@dataclass(frozen=True, eq=False)
class ArraySolution:
    policy: np.ndarray
    """The best action in each state."""
    values: np.ndarray
    """The discounted reward from each state or, without a discount, its value relative to state 0."""
    average_reward: float | None
    """Per step, from state 0; None under a discount."""
    converged: bool
    iterations: int


def solve_arrays(P: Any, R: Any, *, discount: float | None = None, method: str = "pi") -> ArraySolution:
    """Maximise the reward of a discrete-time process: its average, or its sum under `discount`.

    `P[a][s, t]` is the probability of going from s to t under action a; each matrix is dense or sparse.
    `R` has shape (S, A), (S,) or (A, S, S). A reward of -inf forbids an action.
    """
    if discount is not None and not 0 < discount <= 1:
        raise InputError(f"discount must be above 0 and at most 1, got {discount}")
    criterion = Discounted(1 - discount, per_period=True) if discount and discount < 1 else Criterion()
    try:
        matrices = _matrices(P)
        rewards = _rewards(R, matrices)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(
            f"P must hold an (S, S) matrix of numbers for each action, and R numbers: {error}"
        ) from None
    allowed, states = rewards > -np.inf, np.arange(rewards.shape[1], dtype=np.int32)
    if not allowed.any(axis=0).all():
        raise InputError(f"every action has reward -inf in state {np.argmin(allowed.any(axis=0))}: allow one")
    check_cells(sum(int(np.diff(matrix.indptr).max()) for matrix in matrices), states.size)
    actions = [Option(str(action), np.where(row, states, -1)) for action, row in enumerate(allowed)]
    clocks = [clock for a, matrix in enumerate(matrices) for clock in _clocks(a, matrix, allowed[a])]
    problem = assemble(actions, np.where(allowed, -rewards, 0.0), clocks, 0, criterion)

    chosen, outcome, _, converged, iterations = method_named(method)(problem, problem.plain_policy())
    if not converged:
        warnings.warn(
            f"no convergence in {iterations:,} iterations: the policy may not be optimal",
            ConvergenceWarning,
            2,
        )
    if np.ptp(outcome.gains) > 1e-8 * np.abs(outcome.gains).max():
        warnings.warn(
            "there are several closed classes: the average reward is that from state 0", MdpSrWarning, 2
        )
    values = outcome.bias[0] - outcome.bias - (problem.cost_of(outcome.gain) if criterion.restarts else 0.0)
    return ArraySolution(
        chosen[0].astype(int), values, None if criterion.restarts else -outcome.gain, converged, iterations
    )


def _matrices(given: Any) -> list[Any]:
    from scipy import sparse

    matrices = [
        sparse.csr_array(m if sparse.issparse(m) else np.asarray(m, float), dtype=float) for m in given
    ]
    shapes = {matrix.shape for matrix in matrices}
    if not matrices or shapes != {(matrices[0].shape[0],) * 2}:
        raise InputError(
            f"give one square matrix for each action, all of one size; got shapes {sorted(shapes)}"
        )
    return matrices


def _rewards(given: Any, matrices: list[Any]) -> np.ndarray:
    """[action, state]"""
    actions, states = len(matrices), matrices[0].shape[0]
    if np.ndim(given[0]) == 2:
        rewards = np.array([(p * r).sum(axis=1) for p, r in zip(matrices, _matrices(given), strict=True)])
    else:
        rewards = np.asarray(given.toarray() if hasattr(given, "toarray") else given, float)
        if rewards.shape not in ((states,), (states, actions)):
            raise InputError(f"R has shape {rewards.shape}: give ({states}, {actions}), a row for each state")
        rewards = np.broadcast_to(rewards.T, (actions, states))
    if (wrong := np.argwhere(~(rewards < np.inf))).size:
        action, state = wrong[0]
        raise InputError(
            f"R is {rewards[action, state]} in state {state}, action {action}: use a number or -inf"
        )
    return rewards


def _clocks(action: int, matrix: Any, allowed: np.ndarray) -> list[Clock]:
    """Event k of an action is the k-th entry in each row of its matrix."""
    sums, lengths = matrix.sum(axis=1), np.diff(matrix.indptr)
    wrong = allowed & (~(np.abs(sums - 1) <= 1e-6) | (abs(matrix).sum(axis=1) > sums))
    if wrong.any():
        state = np.argmax(wrong)
        raise InputError(
            f"P[{action}][{state}] sums to {sums[state]:.10g} or has a negative entry: "
            "each row must hold probabilities that sum to 1"
        )
    clocks = []
    for slot in range(lengths.max()):
        present = allowed & (slot < lengths)
        entries = np.where(present, matrix.indptr[:-1] + slot, 0)
        rate = np.where(present, matrix.data[entries], 0.0) / np.where(present, sums, 1.0)
        clocks.append(Clock("", rate, [Option("", matrix.indices[entries])], frozenset([action])))
    return clocks
