"""Reading a process from the arrays and tables that users of the MDP toolboxes hold."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from mdp_sr.runtime import InputError


class Process(NamedTuple):
    matrices: list[Any]
    """For each action, a CSR array whose rows sum to 1, and are empty where it is forbidden."""
    rewards: np.ndarray
    """[action, state], and -inf where forbidden."""
    states: list[Any] | None
    actions: list[Any] | None
    """The labels, if the input had any."""


def read_process(P: Any, R: Any, state_first: bool, pairs: tuple[Any, Any] | None) -> Process:
    P, R = _plain(P), _plain(R)
    try:
        states = actions = None
        if pairs:
            matrices, rewards = _from_pairs(P, R, *pairs)
        else:
            states, actions = _labels(P, R)
            matrices = _matrices(_by_action(P, actions, state_first), states)
            rewards = _rewards(R, matrices, states, actions, state_first)
    except InputError:
        raise
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(
            f"P must hold an (S, S) matrix of numbers for each action, and R numbers: {error}"
        ) from None
    if (wrong := np.argwhere(~(rewards < np.inf))).size:
        action, state = wrong[0]
        raise InputError(
            f"R is {rewards[action, state]} in state {state}, action {action}: use a number or -inf"
        )
    allowed = rewards > -np.inf
    if not allowed.any(axis=0).all():
        raise InputError(f"every action has reward -inf in state {np.argmin(allowed.any(axis=0))}: allow one")
    checked = [_stochastic(action, matrix, allowed[action]) for action, matrix in enumerate(matrices)]
    return Process(checked, rewards, states, actions)


def _plain(given: Any) -> Any:
    """A np.matrix as an array. It has two dimensions even where it stands for a vector, as its rows do."""
    if isinstance(given, Mapping):
        return {key: _plain(part) for key, part in given.items()}
    if isinstance(given, np.matrix):
        return given.A1 if 1 in given.shape and given.size > 1 else given.A
    return given


def aligned(given: Any, rows: list[Any] | None, columns: list[Any] | None = None) -> np.ndarray:
    """Dense numbers. A labelled table is put in the order of these labels."""
    given = _plain(given)
    if hasattr(given, "loc"):
        for own, wanted in zip(given.axes, (rows, columns), strict=False):
            if wanted is not None and (len(own) != len(wanted) or set(own) != set(wanted)):
                raise InputError(f"a table has the labels {list(own)!r:.80}: use {wanted!r:.80}")
        given = given if rows is None else given.loc[rows]
        given = given if columns is None or given.ndim == 1 else given[columns]
    return np.asarray(given.toarray() if hasattr(given, "toarray") else given, float)


def _labels(P: Any, R: Any) -> tuple[list[Any] | None, list[Any] | None]:
    """Those of the states and of the actions, from P if it has them and otherwise from R."""
    actions = list(P) if isinstance(P, Mapping) else list(R.columns) if hasattr(R, "columns") else None
    tables = [*(P.values() if isinstance(P, Mapping) else P), R]
    return next((list(table.index) for table in tables if hasattr(table, "loc")), None), actions


def _by_action(given: Any, actions: list[Any] | None, state_first: bool) -> list[Any]:
    if isinstance(given, Mapping):
        if actions is None or set(given) != set(actions):
            raise InputError(f"R has the actions {list(given)!r:.80}: give it those of P")
        return [given[action] for action in actions]
    if state_first or _shape_says_state_first(given):
        return list(np.swapaxes(np.asarray(given, float), 0, 1))
    return list(given)


def _shape_says_state_first(given: Any) -> bool:
    shape = np.shape(given[0])
    return len(shape) == 2 and shape[0] != shape[1] == len(given) and not hasattr(given[0], "toarray")


def _matrices(given: list[Any], states: list[Any] | None) -> list[Any]:
    from scipy import sparse

    matrices = []
    for matrix in given:
        if hasattr(matrix, "loc") and set(matrix.columns) != set(matrix.index):
            matrix = (
                matrix.set_axis(matrix.index, axis=1)
                if list(matrix.columns) == [*range(len(matrix))]
                else matrix
            )
        dense = matrix if sparse.issparse(matrix) else aligned(matrix, states, states)
        matrices.append(sparse.csr_array(dense, dtype=float, copy=True))
    shapes = {matrix.shape for matrix in matrices}
    if not matrices or shapes != {(matrices[0].shape[0],) * 2}:
        raise InputError(
            f"give one square matrix for each action, all of one size; got shapes {sorted(shapes)}"
        )
    return matrices


def _rewards(
    given: Any, matrices: list[Any], states: list[Any] | None, actions: list[Any] | None, state_first: bool
) -> np.ndarray:
    count, size = len(matrices), matrices[0].shape[0]
    one_table = hasattr(given, "loc") or hasattr(given, "toarray")
    if isinstance(given, Mapping):
        given = _by_action(given, actions, False)
        if np.ndim(given[0]) < 2:
            given = np.column_stack([aligned(column, states) for column in given])
    if not one_table and np.ndim(given[0]) == 2:
        on_moves = _matrices(_by_action(given, actions, state_first), states)
        return np.array([_expected(*pair) for pair in zip(matrices, on_moves, strict=True)])
    rewards = aligned(given, states, actions)
    if rewards.shape not in ((size,), (size, count)) and not (
        one_table and rewards.shape in ((1, size), (size, 1))
    ):
        raise InputError(f"R has shape {rewards.shape}: give ({size}, {count}), a row for each state")
    return np.broadcast_to(rewards.T if rewards.shape == (size, count) else rewards.ravel(), (count, size))


def _expected(matrix: Any, on_moves: Any) -> np.ndarray:
    """The reward of a move that cannot happen does not count, unless it is -inf for the whole row."""
    moves, size = matrix.tocoo(), matrix.shape[0]
    possible = moves.data != 0
    rows, columns = moves.row[possible], moves.col[possible]
    expected = np.bincount(rows, moves.data[possible] * on_moves[rows, columns], size) if rows.size else 0.0
    return np.where((on_moves == -np.inf).sum(axis=1) == size, -np.inf, expected)


def _from_pairs(P: Any, R: Any, s_indices: Any, a_indices: Any) -> tuple[list[Any], np.ndarray]:
    """Row k of P and R belongs to state s_indices[k] and action a_indices[k]. Other pairs are forbidden."""
    from scipy import sparse

    moves, given = (
        sparse.csr_array(P if sparse.issparse(P) else aligned(P, None), dtype=float),
        aligned(R, None),
    )
    (count, size), states, actions = moves.shape, np.asarray(s_indices), np.asarray(a_indices)
    if not given.shape == states.shape == actions.shape == (count,):
        raise InputError(f"P has {count} rows: give R, s_indices and a_indices one entry for each")
    if (
        min(states.min(), actions.min()) < 0
        or states.max() >= size
        or np.unique(actions * size + states).size < count
    ):
        raise InputError(f"list each pair once, with states from 0 to {size - 1} and actions from 0")
    rewards = np.full((actions.max() + 1, size), -np.inf)
    rewards[actions, states] = given
    stacked = (
        sparse.csr_array((np.ones(count), (actions * size + states, np.arange(count))), (rewards.size, count))
        @ moves
    )
    return [stacked[first : first + size] for first in range(0, rewards.size, size)], rewards


def _stochastic(action: int, matrix: Any, allowed: np.ndarray) -> Any:
    matrix.data[np.repeat(~allowed, np.diff(matrix.indptr))] = 0.0
    matrix.eliminate_zeros()
    sums = matrix.sum(axis=1)
    wrong = allowed & (~(np.abs(sums - 1) <= 1e-6) | ((matrix < 0).sum(axis=1) > 0))
    if wrong.any():
        state = np.argmax(wrong)
        raise InputError(
            f"P[{action}][{state}] sums to {sums[state]:.10g} or has a negative entry: "
            "each row must hold probabilities that sum to 1, unless a reward of -inf forbids it"
        )
    matrix.data /= np.repeat(sums, np.diff(matrix.indptr))
    return matrix
