import numpy as np
import pandas as pd
import pytest

from mdp_sr import InputError, Parameter, ThresholdPolicy, evaluate, load_model, worst_case
from mdp_sr.evaluation.worst import WorstCaseSearch

CURVE_FIT = "1.5608*sqrt(mu*r/h + 0.3666*(r*(mu - lam)/h)**2.0189) - 1.33"
GRID = {"vary": {"mu": [1, 11, 1000], "rho": [0.05, 0.95]}, "derive": {"lam": "rho*mu"}}


def admission_er(lam, mu, level):
    """By the closed form of M/M/1/K, with h = r = 1."""

    def cost(room):
        weights = (lam / mu) ** np.arange(room + 1)
        return (weights @ np.arange(room + 1) + lam * weights[-1]) / weights.sum()

    return 100 * (cost(level) / min(map(cost, range(60))) - 1)


def worst(formula, design, model="admission", **options):
    return worst_case(
        ThresholdPolicy.from_formula(model, formula), design, jobs=1, **{"budget": 100} | options
    )


@pytest.mark.parametrize("seed", [0, 1])
def test_a_tooth_between_two_grid_points(seed):
    found = worst(CURVE_FIT, GRID, budget=400, seed=seed)
    lam, mu = found.instance["lam"], found.instance["mu"]
    assert 1.25 < mu < 1.4
    assert found.er == pytest.approx(admission_er(lam, mu, 0)) == pytest.approx(16.77, abs=0.02)


def test_the_ends_of_a_range_count():
    found = worst("1", {"points": 4, "vary": {"lam": {"low": 1, "high": 4}, "mu": {"low": 5, "high": 20}}})
    assert found.instance == {"lam": 4, "mu": 20, "h": 1, "r": 1}
    assert found.er == pytest.approx(admission_er(4, 20, 1))


def test_the_edge_of_a_condition_counts():
    design = {"points": 4, "vary": {"lam": 3, "mu": {"low": 5, "high": 50}}, "require": "lam/mu >= 0.2"}
    assert worst("1", design).er == pytest.approx(admission_er(3, 15, 1), rel=1e-4)


def test_whole_numbers_stay_whole():
    class Whole(load_model("admission")):
        mu = Parameter("1/time", integer=True)

    found = worst("1 + 9*min(abs(mu - 17), 1)", {"vary": {"lam": 3, "mu": [5, 30]}}, Whole)
    assert (found.instance["mu"], found.tried) == (17, 2 + 26)
    assert found.er == pytest.approx(admission_er(3, 17, 1))


def test_a_table_is_searched_between_its_rows_at_their_loads():
    rows = pd.DataFrame({"lam": [0.5, 2, 5, 30], "mu": [1, 5, 10, 50]})
    found = worst(CURVE_FIT, rows, budget=200)
    assert found.er > 10 and 0.4 <= found.instance["lam"] / found.instance["mu"] <= 0.6 + 1e-9


def test_it_is_never_below_the_designs_own_instances():
    result = evaluate(ThresholdPolicy.from_formula("admission", "2"), GRID, jobs=1)
    assert worst_case(result.policy, budget=0, jobs=1).er == pytest.approx(result.er["max"])


def test_a_place_where_the_formula_is_undefined_is_the_worst():
    found = worst("sqrt(abs(mu - 5) - 0.2)", GRID)
    assert found.er == np.inf and abs(found.instance["mu"] - 5) < 0.2


def test_an_interrupt_keeps_the_worst_so_far(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(WorstCaseSearch, "_around", interrupt)
    with pytest.warns(match="interrupted"):
        assert worst("1", GRID).tried > 6


def test_a_bad_budget():
    with pytest.raises(InputError, match="budget"):
        worst("1", GRID, budget=-1)
