"""Laws come out exact, with round constants, and hold far outside their design."""

import numpy as np
import pandas as pd
import pytest

from mdp_sr import (
    InputError,
    ThresholdPolicy,
    build_dataset,
    discover,
    evaluate,
    fit,
    load_design,
    load_model,
    parse,
)
from mdp_sr.formula.constants import fitted_constants
from mdp_sr.regression.request import Request
from mdp_sr.regression.responses import response_table
from mdp_sr.regression.search import Method
from mdp_sr.regression.settings import Settings
from mdp_sr.regression.ties import near_ties
from mdp_sr.regression.training import Training
from mdp_sr.runtime import Deadline

N_POLICY = "sqrt(2*K*lam*(1 - rho)/h + 0.25)"
STOCK = {"points": 12, "vary": {"d": {"low": 2, "high": 4}, "h": 1, "b": 9, "K": {"low": 20, "high": 60}}}


@pytest.fixture(scope="module")
def starts():
    return build_dataset("n-policy", jobs=1)


def test_a_law_is_found_whole_and_ends_the_search(starts):
    policy = fit(starts, effort=0.25, derive=False, jobs=1)
    rng = np.random.default_rng(0)
    far = {"K": 10 ** rng.uniform(-2, 6, 50), "rho": rng.uniform(0, 1, 50), "lam": 3, "h": 0.2}
    far["mu"] = far["lam"] / far["rho"]
    np.testing.assert_allclose(policy.formulas["N"].evaluate(far), parse(N_POLICY).evaluate(far))
    assert policy.size == 14
    assert fitted_constants(policy.formulas["N"]) == []
    assert [row.exact for row in policy.front] == [False] * (len(policy.front) - 1) + [True]
    assert policy.provenance["searches"]["N"]["stopped"] == "exact"
    assert policy.far.er["max"] < 1e-6 < policy.far.baselines["start at once"]["mean"]


@pytest.mark.parametrize("shape", [N_POLICY, "sqrt(c0*K*lam*(c1 - rho)/h + c2)"])
def test_the_loss_does_not_pull_a_law_off(starts, shape):
    assert fit(starts, shape=shape, effort=0.001, jobs=1).formulas["N"] == parse(N_POLICY)


def test_only_the_law_is_right_where_two_levels_nearly_tie():
    model, ranges = load_model("n-policy"), {"lam": {"low": 0.2, "high": 0.6}, "K": {"low": 5, "high": 50}}
    design = load_design(model, {"points": 20, "vary": ranges | {"mu": 1, "h": 1}})
    settings = Settings(None, (), "cost", 25, True, 0.01, None, 0, ())
    request = Request(settings, Method(), None, None, {}, Deadline(np.inf), 1)
    training = Training(model, build_dataset(model, design, jobs=1), design, True, request)
    law, imitation = (model.expand(N_POLICY + extra) for extra in ("", " + 0.001"))
    training.add_ties("N", imitation)

    def is_right(formula, split):
        rows = training.dataset.rows(None, "N", copies=False)
        rows = rows[rows["instance"].isin(training.weights(split).index)]
        return (np.floor(formula.evaluate(rows) + 0.5) == rows["threshold"]).all()

    assert is_right(imitation, "train") and is_right(law, "tie of N")
    assert not is_right(imitation, "tie of N")


def test_near_ties_keep_the_ratios_that_the_known_instances_keep():
    model, rng = load_model("n-policy"), np.random.default_rng(0)
    h = 10 ** rng.uniform(-3, 3, 30)
    rows = pd.DataFrame({"lam": 0.5, "mu": 1.0, "h": h, "K": h * rng.uniform(5, 500, 30)})
    near = near_ties(model, "N", parse("sqrt(K)"), rows, 50, rng)
    assert len(near) > 25 and (near["K"] / near["h"]).between(5, 500).all()
    assert np.median(np.abs(near["K"] ** 0.5 % 1 - 0.5)) < 0.005


def test_an_imitation_is_not_marked_exact_on_a_table_of_instances():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"lam": rng.uniform(0.3, 0.7, 12), "mu": 1, "h": 1, "K": rng.uniform(2e3, 9e3, 12)})
    policy = discover("n-policy", table, shape="sqrt(2*K*lam*(1 - rho)/h)", effort=0.02, jobs=1)
    assert policy.er["max"] < 1e-9 and not any(row.exact for row in policy.front)


def test_a_reply_is_priced_at_the_joint_cost_and_moves_the_formulas_that_use_it():
    model, dataset = load_model("inventory"), build_dataset("inventory", STOCK, jobs=1)
    table, base = response_table(model, dataset.cost_table("s"), "s", {"S": parse("s + 7")}, 1)
    row = table.rows.iloc[0]
    for offset in (-2, 0, 1):
        level = row["threshold"] + offset
        typed = ThresholdPolicy.from_formula(model, {"s": f"{level}", "S": f"{level + 7}"})
        exact = evaluate(typed, pd.DataFrame([row[list(model.parameters)]]), jobs=1).er["mean"]
        assert base[row["instance"]] + table.extra[0, table.offsets == offset] == pytest.approx(
            exact, rel=1e-6
        )


def test_one_threshold_may_be_built_on_another():
    policy = discover("inventory", STOCK, shape=["s=c0*d - c1", "S=s + sqrt(2*K*d/h)"], effort=0.001, jobs=1)
    assert policy.formulas["S"].args[0] == policy.formulas["s"]
    assert policy.size == 10


def test_a_baseline_that_is_undefined_far_outside_loses_no_result():
    class Narrow(load_model("n-policy")):
        baselines = {"narrow": "sqrt(K - 4)"}

    design = {"points": 20, "vary": {"lam": 0.5, "mu": 1, "h": 1, "K": {"low": 5, "high": 50}}}
    policy = discover(Narrow, design, effort=0.003, derive=False, jobs=1)
    assert policy.baselines["narrow"]["mean"] < policy.far.baselines["narrow"]["mean"] == np.inf
    with pytest.raises(InputError, match="baseline 'narrow'"):
        evaluate(policy, {"vary": design["vary"] | {"K": 3}}, jobs=1)
