import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from mdp_sr import Parameter, ThresholdPolicy, export, load_design, load_model, load_policy, parse
from mdp_sr.policy import Signature, ranges_of
from mdp_sr.policy.front import Far
from mdp_sr.policy.ranges import ranges_of_table

ER = {"median": 0.0, "p95": 0.5, "mean": 0.25, "max": 1.5}
RATES = {"mu1": {"low": 1, "high": 5}, "mu2": {"low": 1, "high": 5}, "h1": 1, "h2": 1}
LOADS = {
    "points": 30,
    "vary": RATES | {"load": {"low": 0.3, "high": 0.8}},
    "derive": {"lam": "load*(mu1 + mu2)"},
}


class Plain(load_model("routing")):
    """With no feature that gives the load away."""

    features, makes_sense_if = {}, ["lam < 0.85*(mu1 + mu2)"]
    h1 = h2 = Parameter("money/time", default=1)


def fitted(tmp_path, design, model=Plain, formula="mu1/mu2", **fields):
    """As a fit leaves it, read back with no model at hand."""
    policy, loaded = ThresholdPolicy.from_formula(model, formula), load_design(load_model(model), design)
    ranges = ranges_of(policy.signature, policy.formulas.values(), loaded.instances())
    replace(policy, ranges=ranges, design=loaded.to_dict(), **fields).save(tmp_path / "policy.json")
    return load_policy(tmp_path / "policy.json")


def said(policy, **point):
    """The warning, with which the exported check must agree."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        policy.predict(point)
    exec(export(policy, "python"), module := {})
    assert module["in_tested_range"](**point) == (not caught)
    return "".join(str(item.message) for item in caught)


@pytest.mark.parametrize("unit", [1, 1000])
def test_a_varied_name_is_worked_out_from_the_parameters(tmp_path, unit):
    policy = fitted(tmp_path, LOADS)
    message = said(policy, lam=1.9 * unit, mu1=unit, mu2=unit)
    assert "load = lam/(mu1 + mu2) = 0.95 (tested from 0.3 to 0.8)" in message
    for load, mu1, mu2 in [(0.8, 5, 1), (0.3, 1, 5), (0.8, 1, 5), (0.3, 5, 1), (0.5, 2, 2)]:
        assert not said(policy, lam=load * (mu1 + mu2) * unit, mu1=mu1 * unit, mu2=mu2 * unit)


@pytest.mark.parametrize("key", ["require", "sample_where"])
@pytest.mark.parametrize("condition", ["lam < 0.8*(mu1 + mu2)", "0.8 > lam/(mu1 + mu2)"])
def test_the_designs_conditions_count(tmp_path, key, condition):
    policy = fitted(tmp_path, {"points": 30, "vary": RATES | {"lam": {"low": 1, "high": 8}}, key: condition})
    assert said(policy, lam=3.2, mu1=2, mu2=2)
    assert not said(policy, lam=3.19, mu1=2, mu2=2)


def test_names_that_cannot_be_worked_out_one_by_one(tmp_path):
    vary = {"total": {"low": 4, "high": 5}, "share": {"low": 0.2, "high": 0.8}, "lam": 2}
    policy = fitted(tmp_path, {"vary": vary, "derive": {"mu1": "share*total", "mu2": "total - share*total"}})
    assert said(policy, lam=2, mu1=1.2, mu2=1.2)
    assert not said(policy, lam=2, mu1=4, mu2=1) + said(policy, lam=2, mu1=2, mu2=2)


def test_an_end_that_has_three_digits(tmp_path):
    policy = fitted(tmp_path, None, "replacement", "K/c")
    assert said(policy, p=0.5, K=50, c=1, beta=0.999) and not said(policy, p=1, K=500, c=1, beta=0.995)


def test_tables_tie_their_columns_together(tmp_path):
    rows = load_design(Plain, LOADS | {"points": 100}).instances()
    table = rows[["lam", "mu1", "mu2"]]
    signature = Signature.of_table(table, "T")
    plain = ThresholdPolicy(None, {"T": parse("lam")}, signature, ranges=ranges_of_table(signature, table))
    listed = fitted(tmp_path, rows)
    for policy in (plain, listed, replace(listed, design=None, test_instances=rows.to_dict("list"))):
        assert "lam/(mu1 + mu2) = 0.95" in said(policy, lam=3.8, mu1=2, mu2=2)
        with warnings.catch_warnings(action="error"):
            policy.predict(pd.concat([table, table.rolling(2).mean().dropna()]))


def test_independent_columns_have_no_ties():
    table = pd.DataFrame(np.random.default_rng(0).uniform(1, 9, (300, 4)), columns=list("abcd"))
    assert list(ranges_of_table(Signature.of_table(table, "T"), table)) == list("abcd")


def test_the_far_figure_is_given_only_where_it_applies(tmp_path):
    policy = fitted(tmp_path, LOADS, far=Far(3, 40, 0, ER, {}))
    assert "a mean of 0.25% and at worst 1.5%" in said(policy, lam=3.3, mu1=2, mu2=2)
    for lam in (3.6, 0.2):  # The model says that it makes no sense; more than three times past the end.
        assert "evaluate the policy there first" in said(policy, lam=lam, mu1=2, mu2=2)


def test_a_policy_that_was_evaluated_elsewhere_is_tested_there(tmp_path):
    rows = pd.DataFrame({"lam": [3.5, 3.7], "mu1": 2, "mu2": 2, "h1": 1, "h2": 1})
    policy = fitted(tmp_path, LOADS)
    moved = replace(policy, ranges=ranges_of(policy.signature, [], rows), test_instances=rows.to_dict("list"))
    assert not said(moved, lam=3.6, mu1=2, mu2=2) and said(moved, lam=2, mu1=2, mu2=2)


def test_the_number_of_queues_counts_up_to_the_most_that_were_simulated():
    policy = ThresholdPolicy.from_formula("dispatch", "(n + 1)/mu")
    rows = pd.DataFrame({"lam": [1, 1.5], "mu": [(1, 1), (1, 1, 1)]})
    policy = replace(policy, ranges=ranges_of(policy.signature, policy.formulas.values(), rows))
    large = [{"queues": 30, "instances": 4, "ratios": {"rival": {"mean": 0, "low": -1, "high": 1}}}]
    thirty = {"lam": 15, "mu": [1] * 30, "n": 0}
    assert "queues = sum(1) = 30 (tested from 2 to 3)" in said(policy, **thirty)
    assert not said(replace(policy, provenance={"large": large}), **thirty)
