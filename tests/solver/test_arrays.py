"""(P, R) arrays, against hiive, a linear program and closed forms."""

import numpy as np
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
