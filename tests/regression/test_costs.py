import numpy as np
import pandas as pd
import pytest

from mdp_sr.dataset import CostTable
from mdp_sr.regression.costs import TabulatedCost
from mdp_sr.regression.training import balanced_shares

OFFSETS = np.arange(-4, 5)


@pytest.fixture
def cost():
    """Four instances whose threshold is 10, and which pay the square of an error."""
    rows = pd.DataFrame(
        {"instance": range(4), "threshold": 10, "target": 10.0, "kind": "exact", "probability": 1.0}
    )
    instances = pd.DataFrame({"kind": ["own", "own", "far", "far"], "weight": [0.45, 0.45, 0.05, 0.05]})
    return TabulatedCost(CostTable(rows, OFFSETS, np.tile(OFFSETS**2.0, (4, 1))), instances, 0.0)


def test_each_kind_counts_for_its_share_of_its_own_mean_and_tail(cost):
    own, far = 0.5 + 0.25 * np.sqrt(1 / 2), 8 + 0.25 * np.sqrt(16**2 / 2)
    assert cost.score(np.array([10, 11, 10, 14])) == pytest.approx(0.9 * own + 0.1 * far)


def test_an_instance_gains_weight_by_how_dear_it_is_for_its_kind(cost):
    weights = cost.stressing([np.array([10, 11, 10, 14])])["weight"]
    gain = 1 + 0.5 * np.sqrt(2)
    assert weights.to_numpy() == pytest.approx([0.45, 0.45 * gain, 0.05, 0.05 * gain])


def test_small_errors_are_free_only_while_a_law_is_in_reach(cost):
    near = np.full(4, 10.05)
    assert cost.loss(spare_laws=True).of(near) == 0
    assert cost.loss(spare_laws=False).of(near) == pytest.approx(0.05**2)


@pytest.mark.parametrize(
    ("own", "far", "infill_share", "far_share"),
    [
        (0.01, 0.1, 0.15, 1 / 4),
        (0.06, 0.1, 0.15 / 4, 1 / 32),
        (0.06, 1.25, 0.15 / 4, 125 / 2048),
        (9, 99, 0.15 / 9, 1 / (4 * 27**0.5)),
    ],
)
def test_weight_moves_to_where_most_is_left_to_gain(own, far, infill_share, far_share):
    shares = balanced_shares({"own": own, "far": far})
    assert [shares[kind] for kind in ("own", "infill", "far")] == pytest.approx([1, infill_share, far_share])
