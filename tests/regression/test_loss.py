import numpy as np
import pytest

from mdp_sr.regression.loss import cost_loss, threshold_loss

OFFSETS = np.array([-8, -4, -2, -1, 0, 1, 2, 4, 8])


def test_cost_loss_recovers_a_parabola_from_its_staircase():
    target, curvature = np.array([10.3, 20.0, 6.55]), np.array([1.0, 0.01, 5.0])
    level = np.round(target)
    cost = curvature[:, None] * (level[:, None] + OFFSETS - target[:, None]) ** 2
    no_tie_break = threshold_loss(target, np.ones(3), np.zeros(3), "wrmse")
    no_tie_break.table[:] = 0
    loss = cost_loss(level, OFFSETS, cost - cost[:, [4]], no_tie_break)
    for error in (-3.3, -0.2, 0.0, 0.7, 2.5):
        np.testing.assert_allclose(loss.by_row(target + error), curvature * error**2, atol=1e-9)


def test_threshold_error_decides_where_cost_is_flat():
    target = np.array([700.0])
    tie_break = threshold_loss(target, np.ones(1), np.zeros(1), "wrmse")
    loss = cost_loss(target, OFFSETS, np.zeros((1, OFFSETS.size)), tie_break)
    assert loss.of(target * 1.1) == pytest.approx(0.01, rel=0.01)


def test_bounds_are_not_data():
    loss = threshold_loss(np.array([0.0, 20.0]), np.ones(2), np.array([-1, 1]), "wmape")
    assert loss.of(np.array([-3.0, 45.0])) == 0
    assert loss.of(np.array([1.0, 10.0])) == pytest.approx(0.75)


@pytest.mark.parametrize("fitness", ["wrmse", "wmape"])
def test_a_sample_of_rows_is_unbiased(fitness):
    rng = np.random.default_rng(0)
    target, guess = rng.uniform(1, 9, (2, 500))
    loss = threshold_loss(target, rng.lognormal(0, 2, 500), np.zeros(500), fitness)
    samples = [loss.sample(loss.importance(), 60, rng) for _ in range(200)]
    assert {len(rows) for rows, _ in samples} <= {59, 60, 61}
    mean = np.mean([sample.by_row(guess[rows]).sum() for rows, sample in samples])
    assert mean == pytest.approx(loss.by_row(guess).sum(), rel=0.04)
