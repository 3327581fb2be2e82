"""(P, R) arrays, against hiive, a linear program and closed forms."""

import numpy as np
import pandas as pd
import pytest
from hiive.mdptoolbox import mdp
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import linprog

from mdp_sr import InputError, solve_arrays


def random_process(seed, states, actions, density):
    rng = np.random.default_rng(seed)
    moves = rng.random((actions, states, states)) * (rng.random((actions, states, states)) < density)
    moves[:, np.arange(states), rng.integers(states, size=states)] += 0.1
    return moves / moves.sum(axis=2, keepdims=True), rng.normal(size=(states, actions))


processes = st.builds(
    random_process, st.integers(0, 10**6), st.integers(1, 12), st.integers(1, 4), st.floats(0, 0.5)
)


@given(processes, st.sampled_from(["pi", "vi"]))
def test_discounted_values_agree_with_hiive(process, method):
    peer = mdp.PolicyIteration(*process, 0.9, skip_check=True)
    peer.run()
    np.testing.assert_allclose(solve_arrays(*process, discount=0.9, method=method).values, peer.V, atol=1e-8)


@pytest.mark.filterwarnings("ignore:there are several closed classes")
@given(processes)
def test_average_reward_agrees_with_the_multichain_linear_program(process):
    moves, rewards = process
    eye = np.eye(len(rewards))
    rows = [np.hstack([p - eye, 0 * eye]) for p in moves] + [np.hstack([-eye, p - eye]) for p in moves]
    bounds = np.concatenate([np.zeros(rewards.size), -rewards.T.ravel()])
    program = linprog(np.repeat([1, 0], len(eye)), np.vstack(rows), bounds, bounds=(None, None))
    solution = solve_arrays(moves, rewards)
    assert solution.converged
    assert solution.average_reward == pytest.approx(program.x[0], abs=1e-6)


@pytest.mark.parametrize("method", ["pi", "vi", "hiive"])
def test_a_periodic_chain(method):
    assert solve_arrays([[[0, 1], [1, 0]]], [1, 0], method=method).average_reward == pytest.approx(0.5)


def test_sparse_matrices_rewards_on_moves_and_forbidden_actions():
    stay, swap = sparse.eye(2, format="csr"), sparse.csr_matrix([[0, 1], [1, 0]])
    assert solve_arrays([stay, swap], np.array([[[1, 9], [9, 2]], [[9, 0], [0, 9]]])).average_reward == 2
    assert list(solve_arrays([stay, swap], [[1, 0], [-np.inf, 0]]).policy) == [0, 1]


@pytest.mark.parametrize(
    ("moves", "rewards", "message"),
    [
        ([[[1, 0], [0.5, 0.4]]], [0, 0], r"P\[0\]\[1\] sums to 0\.9"),
        ([[[1, 0], [1.5, -0.5]]], [0, 0], "negative"),
        ([[[1, 0], [0, 1]]], [0, 0, 0], "R has shape"),
        ([[[1, 0], [0, 1]]], [0, np.nan], "nan in state 1"),
        ([[[1, 0], [0, 1]]], [0, -np.inf], "every action"),
        ([[[1, 0]]], [0], "square"),
    ],
)
def test_bad_arrays(moves, rewards, message):
    with pytest.raises(InputError, match=message):
        solve_arrays(moves, rewards)


MOVES, REWARDS = random_process(3, 4, 3, 0.6)
REWARDS[1, 2] = -np.inf
STATES, ACTIONS = list("wxyz"), ["left", "stay", "right"]
TABLES = {a: pd.DataFrame(moves, STATES, STATES) for a, moves in zip(ACTIONS, MOVES, strict=True)}
PAIRS = np.nonzero(-np.inf < REWARDS)
ON_MOVES = np.repeat(REWARDS.T[:, :, None], 4, axis=2)


def as_matrix(array):
    return array.view(np.matrix)


def iterated(moves, rewards, discount, periods, values=0):
    values = values + np.zeros(len(rewards))
    for _ in range(periods):
        values = (rewards.T + discount * moves @ values).max(axis=0)
    return values


@pytest.mark.parametrize("discount", [0, 0.9])
@pytest.mark.parametrize(
    ("moves", "rewards", "options"),
    [
        (MOVES, sparse.csr_matrix(REWARDS), {}),
        (MOVES, ON_MOVES, {}),
        ([*map(as_matrix, MOVES)], as_matrix(REWARDS), {}),
        (MOVES, [*map(as_matrix, ON_MOVES)], {}),
        (TABLES, dict(zip(ACTIONS, as_matrix(REWARDS.T), strict=True)), {}),
        (
            as_matrix(MOVES[PAIRS[::-1]]),
            as_matrix(REWARDS[PAIRS]),
            {"s_indices": PAIRS[0], "a_indices": PAIRS[1]},
        ),
        (MOVES, np.where(MOVES > 0, ON_MOVES, -np.inf), {}),
        ([*map(sparse.coo_matrix, MOVES)], [*map(sparse.lil_matrix, ON_MOVES)], {}),
        (np.array([*map(sparse.csr_matrix, MOVES)], object), REWARDS, {}),
        (np.where(-np.inf < ON_MOVES, MOVES, np.nan), REWARDS, {}),
        (MOVES.swapaxes(0, 1), REWARDS, {}),
        (MOVES, pd.DataFrame(REWARDS, STATES, ACTIONS), {}),
        (
            TABLES | {"stay": TABLES["stay"].iloc[::-1, ::-1]},
            pd.DataFrame(REWARDS, STATES, ACTIONS).iloc[::-1, ::-1],
            {},
        ),
        (TABLES, dict(zip(ACTIONS, REWARDS.T, strict=True)), {}),
        (
            sparse.csr_matrix(MOVES[PAIRS[::-1]]),
            REWARDS[PAIRS],
            {"s_indices": PAIRS[0], "a_indices": PAIRS[1]},
        ),
    ],
)
def test_the_layouts_that_toolboxes_use(moves, rewards, options, discount):
    solution = solve_arrays(moves, rewards, discount=discount, **options)
    assert solution.values == pytest.approx(iterated(MOVES, REWARDS, discount, 400))


def test_as_many_states_as_actions_need_the_layout_to_be_named():
    moves, rewards = random_process(1, 3, 3, 0.6)
    solution = solve_arrays(moves.swapaxes(0, 1), rewards, discount=0.5, state_first=True)
    assert solution.values == pytest.approx(iterated(moves, rewards, 0.5, 100))


def test_a_horizon_and_labels():
    terminal = pd.Series([4.0, 3, 2, 1], STATES[::-1])
    solution = solve_arrays(TABLES, REWARDS, discount=0.8, horizon=5, terminal=terminal)
    assert solution.values[0] == pytest.approx(iterated(MOVES, REWARDS, 0.8, 5, np.arange(1, 5)))
    assert (solution.policy.shape, solution.states, solution.actions) == ((5, 4), STATES, ACTIONS)


@pytest.mark.parametrize("method", ["pi", "vi"])
@pytest.mark.parametrize("seed", range(12))
def test_totals_where_waiting_is_free_agree_with_plain_iteration(seed, method):
    moves, rewards = random_process(seed, 7, 3, 0.1)
    moves[0] = 0.5 * moves[0] + 0.5 * np.eye(7)[0]
    moves[:, 0], rewards = np.eye(7)[0], -np.abs(rewards) * (rewards < 0) * (np.arange(7) > 0)[:, None]
    rewards[1:, 0] -= 1
    solution = solve_arrays(moves, rewards, discount=1, method=method)
    assert solution.criterion == "total"
    assert solution.values == pytest.approx(iterated(moves, rewards, 1, 3000), abs=1e-8)


def test_a_discount_of_one_is_the_average_where_nothing_ends():
    solution = solve_arrays([[[0, 1], [1, 0]]], [1, 0], discount=1)
    assert (solution.criterion, solution.average_reward) == ("average", pytest.approx(0.5))


@pytest.mark.parametrize("method", ["pi", "vi"])
@pytest.mark.parametrize("order", [1, -1])
def test_values_from_tiny_to_huge(order, method):
    moves, rewards = random_process(0, 30, 3, 0.2)
    moves = np.tril(moves) + np.eye(30) * np.triu(moves, 1).sum(axis=2, keepdims=True)
    moves, rewards = moves[:, ::order, ::order], (-np.abs(rewards) * 10.0 ** np.arange(30)[:, None])[::order]
    solution = solve_arrays(moves, rewards, discount=0.9, method=method)
    assert solution.values == pytest.approx(iterated(moves, rewards, 0.9, 600), rel=1e-9)
