"""The models of the benchmark of laws, against their closed forms and a separate value iteration."""

import importlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mdp_sr

FOLDER = Path(__file__).parent.parent / "experiments" / "laws"


def script(name):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(FOLDER)
        return importlib.import_module(name)


catalog, far, interacting, recovery = map(script, ("catalog", "far", "interacting", "recovery"))
CATALOG = catalog.LAWS | catalog.HELD_OUT

# The parameters in the order of their declaration, the thresholds, and the cost.
REFERENCE = [
    ("n-policy", (0.099, 0.194, 7.89, 57700), [27], 214.3944),
    ("n-policy", (1.58, 4.52, 0.658, 5.42), [4], 2.733151),
    ("base-stock", (0.123, 0.194, 7.89, 1210), [11], 87.16221),
    ("base-stock", (2.27, 4.52, 0.658, 6.2), [3], 2.186553),
    ("warm-up", (3.62, 7.89, 0.42, 0.42, 6.39), [3], 5.16194),
    ("warm-up", (0.498, 1.26, 0.0834, 0.114, 38.1), [10], 1.794883),
    ("menu-cost", (7.96, 0.194, 70), [11], 8.484959),
    ("menu-cost", (0.42, 0.703, 1.68e6), [50], 575.0395),
    ("burglar", (0.769, 0.983, 3, 7.89), [7], -21.08621),
    ("burglar", (0.703, 0.909, 9, 0.658), [9], -2.795826),
    ("house-selling", (23, 1.07, 0.194), [8], -1.468875),
    ("house-selling", (58, 0.514, 0.703), [50], -34.64956),
    ("job-search", (46.4, 0.194, 0.769, 7.89), [16], -119.1869),
    ("job-search", (95.3, 4.52, 0.703, 0.658), [7], -3.953663),
    ("parking", (0.113, 0.194, 32.4), [25], 0.06197401),
    ("parking", (0.35, 0.703, 11.1), [5], 0.04504735),
    ("harvest", (835, 7.7, 7.89, 70.5, 0.42), [[43, 49, 50, 51, 52, 52, 53, 53]], -64.618),
    ("harvest", (91, 0.999, 1.26, 3.99, 0.114), [[25, 33, 36, 37, 38, 38, 39, 39]], -12.72803),
    ("speed-scaling", (4.98, 7.89, 9.51, 0.42, 0.00257), [4, 8], 125.6625),
    ("speed-scaling", (0.742, 1.26, 1.61, 0.114, 0.242), [4, 13], 218.1099),
    ("cache-tiers", (1.07, 0.42, 0.144, 5.84, 8.03), [19, 16], 0.329919),
    ("cache-tiers", (0.993, 0.114, 0.048, 1.06, 1.94), [14, 18], 0.08150391),
]


@pytest.mark.parametrize(("name", "values", "thresholds", "cost"), REFERENCE)
def test_reference_rows(name, values, thresholds, cost):
    model = catalog.LAWS[name].model
    solution = mdp_sr.solve(model(**dict(zip(model.parameters, values, strict=True))))
    assert solution.converged
    assert list(solution.thresholds.values()) == thresholds
    assert solution.cost == pytest.approx(cost, rel=2e-6)


def solved(model, count):
    for values in mdp_sr.load_design(model).instances().head(count).to_dict("records"):
        solution = mdp_sr.solve(model(**values))
        assert solution.converged and not solution.exceptions
        yield values, solution


@pytest.mark.parametrize("name", CATALOG)
def test_laws_give_the_optimal_thresholds(name):
    model, law = CATALOG[name]
    assert list(law) == list(model.thresholds)
    for values, solution in solved(model, 8):
        for key, curve in solution.curves.items():
            levels = np.floor(model.expand(law[key]).evaluate(values | curve.over) + 0.5)
            assert np.all(levels == curve.level)


def test_second_server_has_hysteresis():
    for _, solution in solved(interacting.SecondServer, 8):
        assert solution.thresholds["U"] > solution.thresholds["L"] + 1


def test_rationing_is_the_best_pair_of_levels():
    lam1, lam2, c1, c2 = 0.5, 0.6, 200, 30

    def cost(pair):
        """A birth-death chain on 0..S, with mu = h = 1."""
        stock = np.arange(pair[0] + 1)
        weight = np.cumprod(np.where(stock > 0, 1 / (lam1 + lam2 * (stock >= pair[1])), 1))
        return weight @ (stock + c1 * lam1 * (stock == 0) + c2 * lam2 * (stock < pair[1])) / weight.sum()

    best = min(((S, R) for S in range(1, 30) for R in range(1, S + 1)), key=cost)
    solution = mdp_sr.solve(interacting.Rationing(lam1=lam1, lam2=lam2, mu=1, h=1, c1=c1, c2=c2))
    assert tuple(solution.thresholds.values()) == best
    assert solution.cost == pytest.approx(cost(best))


@pytest.mark.parametrize(
    ("text", "close", "recovered"),
    [
        ("x - 2", True, True),
        ("x - 2 + 1/3", True, True),
        ("x - 2 + 1/7", True, False),
        ("x - 15 + 13", True, False),
        ("1.004*x - 2", True, False),
        ("1.02*x - 2", False, False),
        ("x - 1.25", False, False),
        ("sqrt(x - 2.5)**2 + 0.5", True, True),  # Undefined only where the law is below 0.5.
        ("sqrt(x - 3.5)**2 + 1.5", True, True),  # Undefined at one point in 198.
        ("sqrt(x - 4.5)**2 + 2.5", False, False),  # And at two.
    ],
)
def test_recovery(text, close, recovered):
    verdict = recovery.judge(mdp_sr.parse(text), mdp_sr.parse("x - 2"), pd.DataFrame({"x": range(1, 201)}))
    assert (verdict.close, verdict.recovered) == (close, recovered)


def test_recovery_needs_every_threshold_and_every_point_of_a_curve():
    def recovered(name, **texts):
        model, law = CATALOG[name]
        formulas = {key: mdp_sr.parse(text) for key, text in (law | texts).items()}
        return recovery.judge_policy(model, formulas, law).recovered

    assert recovered("n-policy") and recovered("harvest")
    assert not recovered("harvest", T="(lam - c/v)/(mu + r) + 0.5")
    assert recovered("speed-scaling", T3="T2 + k*mu2*(mu3 - mu1)*(mu1 + mu2 + mu3)/h")
    assert not recovered("speed-scaling", T3="T2")


@pytest.mark.parametrize("name", far.DESIGNS)
def test_far_instances_are_valid_and_seeded(name):
    model, table = mdp_sr.load_model(name), far.far_instances(name, 10, seed=1)
    assert len([model(**values) for values in table.to_dict("records")]) == 10
    assert table.equals(far.far_instances(name, 10, seed=1))
    assert not table.equals(far.far_instances(name, 10, seed=2))


@pytest.mark.filterwarnings("ignore:.*never optimal")
def test_a_bound_admits_every_level_that_acts_the_same():
    def bound(name, key, **values):
        solution = mdp_sr.solve(catalog.LAWS[name].model(**values))
        return solution.curves[key].kind[0], solution.curves[key].level[0], solution.thresholds[key]

    # A job costs (h*n + k*mu**3)/mu to clear: slow is best for n = 1, and fast from 2 on.
    assert bound("speed-scaling", "T2", mu1=1, mu2=1.1, mu3=1.2, h=1, k=0.5) == ("lower bound", 2, None)
    assert bound("parking", "T", p=0.2, w=2, C=1) == ("upper bound", 0, None)
