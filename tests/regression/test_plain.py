"""Which fits must give a plain formula, and gplearn's run beside them."""

import numpy as np
import pandas as pd
import pytest

import mdp_sr
from mdp_sr import (
    Action,
    Event,
    Formula,
    InputError,
    Model,
    Parameter,
    State,
    Threshold,
    build_dataset,
    fit,
    parse,
)
from mdp_sr.formula.plainness import is_plain
from mdp_sr.regression.front import Row
from mdp_sr.regression.thresholds import ThresholdSearch

QUICK = {"effort": 0.01, "max_size": 7, "derive": False, "jobs": 1}


class OddPower(Model):
    """A batch of n costs (n - k**0.59)**2 + 1 for each item, so its best size is k**0.59, rounded."""

    k = Parameter()
    n = State(0, 120)
    thresholds = {"T": Threshold("ship", on="n", limits=(1, 120))}
    design = {"points": 120, "vary": {"k": {"low": 3, "high": 300, "log": True}}}

    def actions(self, s):
        yield Action("wait", allowed=s.n < 120)
        yield Action("ship", allowed=s.n > 0, cost=s.n * ((s.n - self.k**0.59) ** 2 + 1), to={"n": 0})

    def events(self, s):
        yield Event("arrival", probability=1, to={"n": s.n + 1})


@pytest.fixture(scope="module")
def data():
    return build_dataset(OddPower, jobs=1)


@pytest.fixture(scope="module")
def default(data):
    return fit(data, model=OddPower, **QUICK)


def test_every_row_is_plain_unless_that_is_lifted(data, default):
    assert all(is_plain(row.formulas["T"]) for row in default.front)
    assert fit(data, model=OddPower, plain=False, **QUICK).formulas["T"] == parse("k**0.59")


@pytest.mark.parametrize("given", [{"seeds": "k**0.7"}, {"shape": "k**c"}])
def test_seeds_and_shapes_keep_their_freedom(data, given):
    assert fit(data, model=OddPower, **given, **QUICK).formulas["T"] == parse("k**0.59")


def test_a_table_and_the_estimator_keep_their_freedom():
    table = pd.DataFrame({"k": np.geomspace(3, 300, 50)}).assign(T=lambda rows: rows["k"] ** 0.59)
    assert fit(table, target="T", **QUICK).formulas["T"] == parse("k**0.59")
    assert mdp_sr.ThresholdRegressor(effort=0.01).fit(table[["k"]], table["T"]).formula_ == parse("k**0.59")


def test_a_formula_that_is_not_plain_goes_if_it_proves_inexact(data, monkeypatch):
    rows = [Row({"T": parse("sqrt(k)")}, 9, 9, False), Row({"T": parse("k**0.75 - 1")}, 0, 0, True)]
    monkeypatch.setattr(ThresholdSearch, "rows", lambda _: rows)
    assert [row.formulas for row in fit(data, model=OddPower, **QUICK).front] == [rows[0].formulas]


def test_no_row_is_called_exact_on_the_strength_of_a_fitted_constant(data):
    policy = fit(data, model=OddPower, shape="k**0.59 + 0*c", **QUICK)
    assert policy.er["max"] < 1e-9 and not policy.exact


def test_a_rival_that_cannot_be_costed_far_outside_loses_no_result(data, default, monkeypatch):
    evaluate = Formula.evaluate

    def refusing(self, values):
        if self == default.gplearn_formulas["T"] and np.size(values["k"]) == 1 and values["k"] > 300:
            raise InputError("no box is wide enough")
        return evaluate(self, values)

    monkeypatch.setattr(Formula, "evaluate", refusing)
    policy = fit(data, model=OddPower, **QUICK)
    assert policy.formulas == default.formulas
    assert default.far.baselines["gplearn"]["max"] < policy.far.baselines["gplearn"]["max"] == np.inf


def test_gplearn_runs_beside_the_search_and_is_costed_on_the_same_instances(data, default):
    found, k = default.provenance["gplearn"], np.array(default.test_instances["k"])
    size = np.floor(parse(found["formulas"]["T"]).evaluate({"k": k}) + 0.5).clip(1, 120)
    costs = [(n - k**0.59) ** 2 + 1 for n in (size, np.rint(k**0.59))]
    assert default.baselines["gplearn"]["mean"] == pytest.approx(100 * np.mean(costs[0] / costs[1] - 1))
    assert found["fitness"] == "wrmse" and "gplearn" in default.far.baselines
    assert fit(data, model=OddPower, fitness="wmape", **QUICK).provenance["gplearn"]["fitness"] == "wmape"
    alone = fit(data, model=OddPower, without=["gplearn"], **QUICK)
    assert "gplearn" not in alone.baselines and alone.formulas == default.formulas
