"""What users stored with a release opens whole. `samples` is of 70f45a3, and has a folder for each later one.

70f45a3's datasets, designs and index policy lie beside their readers' tests.
"""

import json
import pickle
import runpy
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mdp_sr
from mdp_sr import ThresholdPolicy, ThresholdRegressor, evaluate, load_policy, solve_many

from . import own

FIRST = Path(__file__).with_name("samples")
SECOND = FIRST / "cf8c974"
WRITE_BEHIND = {"lam": 1, "beta1": 0.25, "a": 1, "b": 0.125, "Q": 12, "B": 10}
SHOP = {"lam": 0.5, "mu": 1}
# Each action is worked out by hand from the file's formula and the model's conditions.
DECISIONS = {
    "fitted": [({"lam": 2, "mu": 6, "n": n}, action) for n, action in ((3, "admit"), (4, "reject"))],
    "curve": [
        (WRITE_BEHIND | {"x": x, "y": y}, action)
        for x, y, action in ((4, 6, "store"), (4, 7, "flush"), (0, 1, "flush"), (0, 0, "idle"))
    ],
    "argument": [({"d": 5, "h": 1, "K": 10, "x": 2}, ("order", 15))],
    "limit": [
        ({"lam": 0.8, "mu": 1, "eps": 0.01, "n": n}, action) for n, action in ((20, "admit"), (21, "reject"))
    ],
    "own": [
        (SHOP | {"n": 2, "helper": "away"}, "call"),
        (SHOP | {"n": 2, "helper": "here"}, "carry on"),
        (SHOP | {"n": 1, "helper": "away"}, "carry on"),
    ],
    "own-chosen-form": [(SHOP | {"n": n}, action) for n, action in ((4, "admit"), (5, "reject"))],
    "queues": [({"lam": 1, "mu": [4, 2, 1], "n": [2, 0, 1]}, ("join", 1))],
    "own-queues": [
        ({"lam": 1, "mu": [4, 1], "n": n}, action)
        for n, action in (([2, 1], ("join", 0)), ([4, 3], ("join", 1)), ([4, 4], ("lose", None)))
    ],
    "index": [({"y": 0, "v": 1}, {"a": -1})],
    "gym": [({"x0": 0, "x1": 0, "x2": 0.1, "x3": -0.1}, {"a": 1})],
    "direct": [({"y": 0.5, "v": -1}, {"a": 0.5}), ({"y": 0.5, "v": 0}, {"a": -1})],
}
POLICIES = [FIRST / "fitted-policy.json", FIRST / "fitted-table.json", *sorted(SECOND.glob("*.json"))]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("path", POLICIES, ids=lambda path: path.stem)
def test_a_policy_loses_nothing_when_it_is_opened_and_saved_again(path, tmp_path):
    stored = json.loads(path.read_text())
    load_policy(path).save(tmp_path / "again.json")
    for policy in map(load_policy, (path, tmp_path / "again.json")):
        assert {key: str(formula) for key, formula in policy.formulas.items()} == stored["formulas"]
        if stored["front"]:
            assert len(policy.front_table()) == len(stored["front"])
        for key in {"er", "baselines", "provenance", "discount", "horizon", "search"} & set(stored):
            assert getattr(policy, key) == stored[key]
        if "far" in stored:
            assert (policy.far.instances, policy.far.er) == (stored["far"]["instances"], stored["far"]["er"])
        if "learning_curve" in stored:
            assert len(policy.learning_curve) == len(stored["learning_curve"])


@pytest.mark.filterwarnings("ignore::mdp_sr.MdpSrWarning")
@pytest.mark.parametrize("name", DECISIONS)
def test_a_policy_decides_without_its_model(name):
    policy = load_policy(SECOND / f"{name}.json")
    assert [policy.decide(**state) for state, _ in DECISIONS[name]] == [each for _, each in DECISIONS[name]]


@pytest.mark.parametrize("name", ["fitted", "curve", "argument", "limit", "own", "queues", "own-queues"])
def test_its_export_decides_alike(name, tmp_path):
    mdp_sr.export(load_policy(SECOND / f"{name}.json"), "python", out=tmp_path / "rule.py")
    decide = runpy.run_path(str(tmp_path / "rule.py"))["decide"]
    assert [decide(**state) for state, _ in DECISIONS[name]] == [each for _, each in DECISIONS[name]]


def test_a_decision_at_an_event_and_one_that_needs_the_model():
    shop = load_policy(SECOND / "own.json")
    assert shop.decide("arrival", **SHOP, n=[11, 12], helper="here").tolist() == ["admit", "reject"]
    pairs = load_policy(SECOND / "own-unwritten.json", model=own.Pairs)
    assert pairs.decide(**SHOP, n=[2, 3, 4]).tolist() == ["admit", "admit", "reject"]


@pytest.mark.parametrize(
    ("name", "model"),
    [("fitted", None), ("own", own.Shop), ("own-chosen-form", own.Formless), ("own-queues", own.Farm)],
)
def test_a_policy_is_evaluated_on_the_instances_that_it_lists(name, model):
    stored = json.loads((SECOND / f"{name}.json").read_text())
    result = evaluate(load_policy(SECOND / f"{name}.json", model=model), jobs=1)
    assert result.er["mean"] == pytest.approx(stored["er"]["mean"], abs=1e-6)


def test_a_policy_keeps_its_tested_region():
    policy = load_policy(SECOND / "curve.json")
    assert policy.predict(**WRITE_BEHIND, x=4).thresholds == {"flush": 7}
    with pytest.warns(mdp_sr.MdpSrWarning, match="tested"):
        policy.predict(**WRITE_BEHIND | {"lam": 1.2}, x=4)


@pytest.mark.parametrize("path", [FIRST / "fitted-table.json", SECOND / "table.json"])
def test_the_law_of_a_table(path):
    assert ThresholdPolicy.load(path).predict(x=3).thresholds == {"T": 6}


def test_policies_for_tasks_play_as_their_formulas_do():
    for name, direct in (("index", False), ("lookahead", False), ("direct", True)):
        policy = load_policy(SECOND / f"{name}.json")
        (formula,) = policy.formulas.values()
        assert policy.score() == mdp_sr.score("lp", str(formula), direct=direct)
    assert load_policy(SECOND / "gym.json").act(np.array([0, 0, -0.1, 0.1])) == 0


def naor(lam, mu):
    """The room with the least mean number plus rate of rejections."""
    weights = [(lam / mu) ** np.arange(room + 1) for room in range(30)]
    return int(np.argmin([(each @ np.arange(each.size) + lam * each[-1]) / each.sum() for each in weights]))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_a_dataset(suffix):
    dataset = mdp_sr.read_dataset(SECOND / f"dataset.{suffix}")
    table, written = dataset.table, pd.read_csv(SECOND / "dataset.csv")
    assert list(table.threshold) == [*map(naor, table.lam, table.mu)] and len(table) == 16
    assert list(dataset.rows("test").instance) == list(written.instance[written.split == "test"])


def test_a_dataset_can_be_fitted():
    policy = mdp_sr.fit(SECOND / "dataset.parquet", effort=0.002, jobs=1)
    assert policy.er["mean"] < policy.baselines["never reject"]["mean"]


def test_a_design():
    instances = mdp_sr.load_design("n-policy", SECOND / "design.toml").instances()
    assert len(instances) == 500 and (instances.lam / instances.mu).between(0.1, 0.9).all()


@pytest.mark.parametrize("release", [FIRST, SECOND])
def test_a_pickled_regressor(release):
    regressor = pickle.loads((release / "regressor.pickle").read_bytes())
    table = pd.DataFrame({"p": [2.0, 5.0], "q": [3.0, 7.0]})
    assert isinstance(regressor, ThresholdRegressor)
    np.testing.assert_allclose(regressor.predict(table), table.p * table.q + 2)
    assert (regressor.formula_.size, regressor.get_params()["effort"]) == (5, 0.01)
    assert regressor.formula_ in set(regressor.front_.formula)
    assert np.isfinite(regressor.predict(table, row=0)).all()


@pytest.mark.parametrize("release", [FIRST, SECOND])
def test_a_cache_is_read_or_rebuilt_but_never_misread(release, tmp_path, monkeypatch):
    queues = pd.DataFrame({"lam": [1, 3, 9, 19], "mu": [2, 4, 10, 20]})

    def answers(cache):
        monkeypatch.setenv("MDP_SR_CACHE", str(cache))
        solutions = solve_many("admission", queues, jobs=1)
        assert [solution.thresholds["reject"] for solution in solutions] == [1, 2, 4, 6]  # Naor's.
        result = evaluate(ThresholdPolicy.from_formula("admission", "1"), queues, jobs=1)
        return [result.er["mean"], result.baselines["never reject"]["mean"]]

    old = shutil.copytree(release / "cache", tmp_path / "old")
    assert answers(old) == pytest.approx(answers(tmp_path / "new"))
