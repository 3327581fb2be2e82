"""The rules that stand beside a policy, and the count of its wrong thresholds."""

import json
import warnings
from dataclasses import replace
from itertools import count, product

import numpy as np
import pandas as pd
import pytest

import mdp_sr
from mdp_sr import Action, Event, MdpSrWarning, Model, Parameter, State, Threshold, ThresholdPolicy, evaluate
from mdp_sr.cli.fit_output import print_result
from mdp_sr.evaluation import GapEvaluator
from mdp_sr.policy import FrontRow
from mdp_sr.policy.words import BEST_FIXED

CACHES = pd.DataFrame(
    {"lam": 1, "beta1": [0.1, 0.25, 1 / 1.2], "a": [0.2, 1, 1 / 1.2], "b": [0.02, 0.125, 0.1 / 1.2]}
)
TANDEMS = pd.DataFrame(
    [(1, 2, 1.5, 1, 2, 20), (1.8, 3.9, 0.75, 8.5, 3.5, 330)], columns=["lam", "mu1", "mu2", "h1", "h2", "r"]
)
QUEUES = pd.DataFrame({"lam": [2, 1, 1], "mu": [1, 2, 4], "r": [4, 3, 3]})


class TwoGates(Model):
    lam, fee = Parameter(), Parameter()
    x, y = State(0, 6), State(0, 6)
    thresholds = {"X": Threshold("refuse x", on="x"), "Y": Threshold("refuse y", on="y")}

    def cost_rate(self, s):
        return s.x + s.y

    def events(self, s):
        for name, n, fee in (("x", s.x, self.fee), ("y", s.y, 2 * self.fee)):
            admit = Action(f"admit {name}", allowed=n < 6, to={name: n + 1})
            yield Event(f"{name} arrives", self.lam, choose=[admit, Action(f"refuse {name}", cost=fee)])
            yield Event(f"{name} leaves", n / np.maximum(s.x + s.y, 1), when=n > 0, to={name: n - 1})

    def measures(self, s, taken):
        return {"waiting": s.x + s.y}


def evaluated(model, formula, instances, **options):
    return evaluate(ThresholdPolicy.from_formula(model, formula), instances, jobs=1, **options)


@pytest.mark.parametrize(
    ("model", "instances", "levels"),
    [("write-behind", CACHES, range(1, 51)), ("tandem", TANDEMS[:1], range(15))],
)
def test_the_best_fixed_threshold_is_the_best_of_all_levels(model, instances, levels):
    every = np.array([gaps.er for gaps in GapEvaluator(model, instances, jobs=1).gaps(map(str, levels))])
    found = evaluated(model, "3", instances).baseline_table[BEST_FIXED]
    assert found.tolist() == pytest.approx(every.min(axis=0), abs=1e-5)


class Lorries(Model):
    """Of a hundred lorries in turn, the first half are cheaper with 10 crates, and the rest with 40."""

    rebate = Parameter()
    x, y = State(0, 60), State(0, 99)
    thresholds = {"T": Threshold("ship", on="x")}

    def cost_rate(self, s):
        return s.x

    def actions(self, s):
        price = 300 - self.rebate * np.where(s.y < 50, s.x == 10, 4 * (s.x == 40))
        yield Action("wait", allowed=s.x < 60)
        yield Action("ship", allowed=s.x > 0, cost=price, to={"x": 0, "y": (s.y + 1) % 100})

    def events(self, s):
        yield Event("crate", 1, when=s.x < 60, to={"x": s.x + 1})


@pytest.mark.filterwarnings("ignore:.*need a look")
def test_the_best_fixed_threshold_of_a_large_system_is_found_past_a_nearer_minimum():
    result = evaluated(Lorries, "24", pd.DataFrame({"rebate": [150]}))
    by_renewal = [(T - 1) / 2 + (300 - 75 * (T == 10) - 300 * (T == 40)) / T for T in range(1, 61)]
    optimum = result.table["optimal_cost"].item()
    assert result.baseline_table[BEST_FIXED].item() == pytest.approx(100 * (min(by_renewal) / optimum - 1))


def test_the_best_fixed_threshold_is_the_best_where_poor_levels_overload_a_queue():
    busy = pd.DataFrame([{"lam": 10, "mu1": 9.9, "mu2": 3, "h1": 0.5, "h2": 1.25}])
    every = [gaps.er for gaps in GapEvaluator("routing", busy, jobs=1).gaps(map(str, range(4, 20)))]
    assert evaluated("routing", "9", busy).baseline_table[BEST_FIXED].item() == pytest.approx(np.min(every))


def test_the_best_fixed_threshold_where_only_refusing_all_is_stable():
    # With room for one, station 1 passes on 1.8*3.9/5.7 jobs per unit of time, and station 2 serves 0.75.
    result = evaluated("tandem", "0", TANDEMS[1:])
    assert result.table["cost"].item() == pytest.approx(1.8 * 330)
    assert result.baselines[BEST_FIXED] == pytest.approx(result.er)


@pytest.mark.filterwarnings("ignore:in each instance the rule to beat")
@pytest.mark.parametrize("limits", [(), ["waiting <= 1.2"]])
def test_several_fixed_thresholds_are_chosen_together_and_keep_the_limits(limits):
    model = type("Gates", (TwoGates,), {"subject_to": limits, "__module__": __name__})
    instances = pd.DataFrame({"lam": [0.4, 0.7], "fee": [12, 9]})
    rules = [{"X": str(x), "Y": str(y)} for x, y in product(range(7), repeat=2)]
    every = np.array([gaps.strict for gaps in GapEvaluator(model, instances, jobs=1).gaps(rules)])
    result = evaluated(model, rules[8], instances)
    assert result.baseline_table[BEST_FIXED].tolist() == pytest.approx(every.min(axis=0), abs=1e-5)
    assert not result.baselines[BEST_FIXED].get("missed")


def test_the_best_fixed_threshold_is_given_once_and_only_for_a_curve():
    def labels(levels):
        class Cache(mdp_sr.load_model("write-behind")):
            baselines = {"mine": lambda _: map(str, levels())}

        return list(evaluated(Cache, "3", CACHES[:2]).baselines)

    assert labels(lambda: count(1)) == ["mine"]
    assert labels(lambda: (1, 16)) == ["mine", BEST_FIXED]
    assert list(evaluated("admission", "3", QUEUES[1:]).baselines) == ["never reject"]


def with_gplearn(text):
    record = {"formulas": {"reject": text}, "fitness": "wmape", "candidates": 1234}
    return replace(ThresholdPolicy.from_formula("admission", "3"), provenance={"gplearn": record})


@pytest.mark.parametrize("text", ["3 + 0*sqrt(mu - lam)", "3 + 1e12*max(lam - mu, 0)"])
def test_gplearn_is_a_rival_that_may_fail_without_a_warning(text, capsys, tmp_path):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        result = evaluate(with_gplearn(text), QUEUES, baseline="2", jobs=1)
    assert list(result.baselines)[:2] == ["your rule", "gplearn"]
    assert result.baseline_table["gplearn"][1:].tolist() == pytest.approx(result.table["er"][1:].tolist())
    assert (result.failed_rivals["gplearn"], result.baselines["gplearn"]["mean"]) == (1, np.inf)

    policy = result.policy
    found = policy.provenance | result.findings() | {"searches": {}, "instances": {"test": 3}}
    policy = replace(policy, provenance=found, front_rows=(FrontRow(policy.formulas, policy.er),))
    print_result(policy, None, as_json=True)
    assert json.loads(capsys.readouterr().out)["gplearn"]["er"]["mean"] is None
    print_result(policy, None, as_json=False)
    views = [capsys.readouterr().out]
    if "sqrt" in text:
        views.append(mdp_sr.report(policy, tmp_path / "report.html", jobs=1).read_text())
    for view in views:
        assert all(part in view for part in ("wMAPE", "1,234", str(policy.gplearn_formulas["reject"])))
        assert "gplearn: undefined or unstable in 1 of 3 instances" in view


def test_a_damaged_record_of_gplearn_is_left_out():
    with pytest.warns(MdpSrWarning, match="gplearn's formula is left out"):
        assert with_gplearn(3).gplearn_formulas == {}


def test_a_record_of_gplearn_that_is_only_a_formula_has_a_title():
    policy = replace(with_gplearn("2"), provenance={"gplearn": "mu"})
    assert str(policy.gplearn_formulas["reject"]) == "mu"
    assert policy.gplearn_title == "What gplearn, the published method, found"


def test_wrong_thresholds_are_counted_and_measured():
    # The best N is the nearest whole number to sqrt(K/2 + 1/4): 4, 5, 5, 8 and 10.
    instances = pd.DataFrame({"lam": 0.5, "mu": 1, "h": 1, "K": [32, 50, 52, 128, 200]})
    wrong = evaluated("n-policy", "5", instances).wrong_thresholds
    expected = {"share": 60, "median_levels": 3, "max_levels": 5, "median_percent": 37.5, "max_percent": 50}
    assert wrong == pytest.approx(expected)
    assert evaluated("n-policy", "5", instances[1:3]).wrong_thresholds == {"share": 0}


def test_states_that_are_hardly_visited_do_not_set_the_largest_error():
    # The published optimum starts 2, 4, 4, 5, and reaches 19 at x = 90.
    result = evaluated("write-behind", "2", CACHES[:1])
    assert result.wrong_thresholds["median_levels"] == 2 <= result.wrong_thresholds["max_levels"] <= 3
    assert result.wrong_thresholds["share"] == pytest.approx(100 - result.thresholds_found)
