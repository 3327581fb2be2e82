import numpy as np
import pandas as pd
import pytest

from mdp_sr import parse
from mdp_sr.dataset import CostTable
from mdp_sr.regression.costs import TabulatedCost
from mdp_sr.regression.front import Front, Row, front_by_cost, on_convex_hull
from mdp_sr.regression.search import Method

OFFSETS = np.arange(-4, 5)


@pytest.fixture
def cost():
    """Four instances whose threshold is 10, and which pay the square of an error."""
    rows = pd.DataFrame(
        {"instance": range(4), "threshold": 10, "target": 10.0, "kind": "exact", "probability": 1.0}
    )
    table = CostTable(rows, OFFSETS, np.tile(OFFSETS**2.0, (4, 1)))
    return TabulatedCost(table, pd.Series([0.45, 0.45, 0.05, 0.05]))


def row(text, score, exact=False):
    return Row({"T": parse(text)}, score, score, exact)


def test_a_score_is_the_weighted_mean_cost_and_a_bounded_term_for_relative_error(cost):
    expected = 0.45 * (1 + 2 * 0.01 / 1.01) + 0.05 * (16 + 2 * 0.16 / 1.16)
    assert cost.score(np.array([10, 11, 10, 14])) == pytest.approx(expected)
    assert cost.score(np.full(4, 1e6)) == pytest.approx(16 + 2)


def test_small_errors_are_free_only_in_the_search_for_a_law(cost):
    near = np.full(4, 10.05)
    assert cost.loss_for_laws().of(near) == 0
    assert cost.loss().of(near) == pytest.approx(0.05**2 + 2 * 0.005**2, rel=1e-3)


@pytest.mark.parametrize(("short", "long"), [(0.03, 0.001), (2.0, 1.8)])
def test_further_steps_must_each_lower_the_score_and_its_offset_by_one_and_a_half_per_cent(short, long):
    steps = np.log((short + 0.15) / (long + 0.15)) / 0.015
    for terms in range(1, 8):
        rows = [row("x", short), row("x" + " + y" * terms, long)]
        assert front_by_cost(rows, Method()).chosen == rows[int(2 * terms < steps)]


def test_a_law_beats_a_shorter_formula_that_costs_next_to_nothing():
    rows = [row("sqrt(2*x)", 1e-4), row("sqrt(2*x*(1 - y) + 0.25)", 0, exact=True)]
    assert front_by_cost(rows, Method()).chosen == rows[1]


def test_the_front_keeps_the_rows_that_some_price_would_choose_and_the_two_that_are_printed():
    rows = [row("x" + " + y" * k, score) for k, score in enumerate([8, 7.9, 1, 0.99, 0.98, 0.3])]
    assert on_convex_hull(Front(rows, rows[5])).rows == [rows[0], rows[2], rows[4], rows[5]]
    assert on_convex_hull(Front(rows, rows[3])).rows == [rows[0], rows[2], rows[3], rows[5]]
