"""What users stored with release 70f45a3 opens whole.

The samples of datasets, designs and index policies lie beside their readers' tests.
"""

import json
import pickle
import shutil

import numpy as np
import pandas as pd
import pytest

from mdp_sr import ThresholdPolicy, ThresholdRegressor, evaluate, solve_many

from .surface import QUEUES, SAMPLES


def unpickled(name):
    return pickle.loads((SAMPLES / f"{name}.pickle").read_bytes())


@pytest.mark.parametrize(("name", "values"), [("policy", {"lam": 2, "mu": 6}), ("table", {"x": 3})])
def test_a_fitted_policy(name, values):
    path = SAMPLES / f"fitted-{name}.json"
    stored, policy = json.loads(path.read_text()), ThresholdPolicy.load(path)
    assert {key: str(formula) for key, formula in policy.formulas.items()} == stored["formulas"]
    assert (policy.er, policy.provenance) == (stored["er"], stored["provenance"])
    assert len(policy.front_table()) == len(stored["front"])
    # Naor's threshold, and the table's law T = 2x.
    assert list(policy.predict(**values).thresholds.values()) == [{"policy": 4, "table": 6}[name]]


def test_a_pickled_regressor():
    regressor, table = unpickled("regressor"), pd.DataFrame({"p": [2.0, 5.0], "q": [3.0, 7.0]})
    assert isinstance(regressor, ThresholdRegressor)
    np.testing.assert_allclose(regressor.predict(table), table.p * table.q + 2)
    assert (regressor.formula_.size, regressor.get_params()["effort"]) == (5, 0.01)
    assert regressor.formula_ in set(regressor.front_.formula)
    assert np.isfinite(regressor.predict(table, row=0)).all()


def test_a_cache_is_read_or_rebuilt_but_never_misread(tmp_path, monkeypatch):
    def answers(cache):
        monkeypatch.setenv("MDP_SR_CACHE", str(cache))
        solutions = solve_many("admission", QUEUES, jobs=1)
        assert [solution.thresholds["reject"] for solution in solutions] == [1, 2, 4, 6]  # Naor's.
        result = evaluate(ThresholdPolicy.from_formula("admission", "1"), QUEUES, jobs=1)
        return [result.er["mean"], result.baselines["never reject"]["mean"]]

    assert answers(shutil.copytree(SAMPLES / "cache", tmp_path / "old")) == pytest.approx(
        answers(tmp_path / "new")
    )
