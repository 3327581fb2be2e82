"""`fit` and `discover` derive the rule first."""

import json

import pytest

from mdp_sr import build_dataset, fit, load_policy
from mdp_sr.cli.app import app

RANGES = {"lam": {"low": 0.1, "high": 0.8}, "mu": 1, "h": 1, "K": {"low": 5, "high": 200}}
QUICK = {"effort": 0.001, "without": ["gplearn", "far", "infill"], "jobs": 1}


@pytest.fixture(scope="module")
def starts():
    return build_dataset("n-policy", {"points": 20, "vary": RANGES}, jobs=1)


def test_a_short_exact_rule_is_the_answer(starts, tmp_path, capsys):
    starts.write(data := tmp_path / "data.parquet")
    arguments = ["fit", data, "--out", tmp_path / "policy.json", "--effort", "0.001", "--jobs", "1", "--json"]
    app([*map(str, arguments)], standalone_mode=False)
    shown, policy = json.loads(capsys.readouterr().out), load_policy(tmp_path / "policy.json")
    assert shown["exact"] and shown["stopped"] == {} and shown["derived"]["formulas"] == shown["formulas"]
    assert policy.predict(lam=0.5, mu=1, h=1, K=50).values["N"] == pytest.approx(25.25**0.5)
    assert policy.er["max"] < 1e-6 < policy.baselines["start at once"]["mean"]


@pytest.mark.parametrize(
    ("options", "is_shown"),
    [({"max_size": 7}, True), ({"derive": False}, False), ({"seeds": "sqrt(K*lam/h)"}, False)],
)
def test_otherwise_it_searches(starts, options, is_shown):
    policy = fit(starts, **options, **QUICK)
    assert policy.provenance["searches"].keys() == {"N"} and policy.size <= options.get("max_size", 25)
    assert ("derived" in policy.provenance) == is_shown
