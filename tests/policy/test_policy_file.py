import contextlib
import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mdp_sr import IndexPolicy, InputError, MdpSrWarning, ThresholdPolicy, evaluate, load_model, load_policy

# Written by the first release. Every later one must open it.
FORMAT_1 = Path(__file__).parent / "policy-format-1.json"
INDEX_FORMAT_1 = Path(__file__).parents[1] / "control" / "index-policy-v1.json"
CACHE = {"lam": 1, "beta1": 0.25, "a": 1, "b": 0.125}


def test_format_1_opens_whole():
    policy = ThresholdPolicy.load(FORMAT_1)
    assert policy.predict(**CACHE, x=4) == ({"flush": 2 * 2 + 4 * 0.6875}, {"flush": 7})
    assert policy.row(0).predict(**CACHE, x=4).thresholds == {"flush": 6}
    assert (policy.chosen_row, policy.size, policy.ranges["rho"]) == (1, 8, (0.16, 0.69))
    assert evaluate(policy, jobs=1).er == pytest.approx(policy.er)


def test_a_file_written_by_hand_needs_only_the_contract(tmp_path):
    data = {
        "format": 1,
        "kind": "threshold",
        "model": "admission",
        "formulas": {"reject": "mu*rho"},
        "rounding": "up",
    }
    (tmp_path / "policy.json").write_text(json.dumps(data))
    assert ThresholdPolicy.load(tmp_path / "policy.json").predict(lam=2.1, mu=5).thresholds == {"reject": 3}


def test_a_users_model_is_never_loaded_from_the_file(tmp_path):
    class Mine(load_model("admission")):
        pass

    ThresholdPolicy.from_formula(Mine, "mu - lam").save(tmp_path / "policy.json")
    policy = ThresholdPolicy.load(tmp_path / "policy.json")
    assert policy.predict(lam=1, mu=2).thresholds == {"reject": 1}
    with pytest.raises(InputError, match=r"--model path/to/file\.py:Mine"):
        evaluate(policy)
    assert evaluate(policy.with_model(Mine), pd.DataFrame([{"lam": 1, "mu": 2}])).er["max"] < 1e-9


def test_predict_gives_curves_arrays_and_limits():
    policy = ThresholdPolicy.from_formula("write-behind", "x - 0.5")
    assert policy.predict(**CACHE, Q=5, B=3).thresholds["flush"].tolist() == [1, 1, 2, 3, 3, 3]
    rows = pd.DataFrame([CACHE | {"X": 7, "note": "text"}, CACHE | {"X": 9, "note": ""}])
    np.testing.assert_array_equal(policy.predict(rows).values["flush"], [6.5, 8.5])


def test_predict_warns_outside_the_tested_range_in_any_unit():
    policy = ThresholdPolicy.load(FORMAT_1)
    with warnings.catch_warnings(action="error"):
        policy.predict(lam=1000, beta1=0.00025, a=0.001, b=0.000125, x=1)
    with pytest.warns(MdpSrWarning, match=r"rho = 1\.375 \(tested from 0\.16 to 0\.69\)"):
        policy.predict(CACHE | {"lam": 2}, x=1)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"lam": -1}, "lam must be positive"),
        ({"lam": [1, np.nan]}, "finite"),
        ({"x": 101}, r"x must be a whole number in 0\.\.100, got 101"),
        ({"rho": 0.5}, "rho is computed"),
        ({"x": 1, "z": 1}, "unknown name 'z'"),
        ({"lam": [1, 2], "x": [1, 2, 3]}, "shapes"),
        ({"x": 0}, "undefined at x=0"),
    ],
)
def test_bad_values(values, message):
    with pytest.raises(InputError, match=message):
        ThresholdPolicy.from_formula("write-behind", "log(x) + rho").predict(CACHE | values)


def places(value, path=()):
    children = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    return [place for key, child in children for place in [(*path, key), *places(child, (*path, key))]]


junk = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=8)
    | st.sampled_from(["x", "rho", "1/0"]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["x", "flush", "", "a b"]), inner)
    ),
    max_leaves=4,
)


@pytest.mark.filterwarnings("ignore::mdp_sr.runtime.MdpSrWarning")
@settings(max_examples=400)
@given(st.sampled_from(places(json.loads(FORMAT_1.read_text()))), junk)
def test_any_damage_gives_a_policy_or_a_clean_error(tmp_path, place, value):
    data = parent = json.loads(FORMAT_1.read_text())
    for key in place[:-1]:
        parent = parent[key]
    parent[place[-1]] = value
    (tmp_path / "policy.json").write_text(json.dumps(data))
    with contextlib.suppress(InputError):
        policy = ThresholdPolicy.load(tmp_path / "policy.json")
        assert policy.predict(CACHE).values.keys() == policy.formulas.keys()
        assert policy._repr_html_()


@pytest.mark.parametrize(("path", "kind"), [(FORMAT_1, ThresholdPolicy), (INDEX_FORMAT_1, IndexPolicy)])
def test_load_policy_opens_any_form_and_saving_loses_nothing(tmp_path, path, kind):
    stored, policy = json.loads(path.read_text()), load_policy(path)
    assert isinstance(policy, kind)
    assert {key: str(formula) for key, formula in policy.formulas.items()} == stored["formulas"]
    assert policy.front_table()["size"].tolist() == [
        row.get("size") or row["length"] for row in stored["front"]
    ]
    assert policy.row(0).chosen_row == 0
    policy.save(tmp_path / "copy.json")
    assert json.loads((tmp_path / "copy.json").read_text()).items() >= stored.items()


def test_load_policy_takes_a_users_model_or_task(tmp_path):
    class Mine(load_model("admission")):
        pass

    ThresholdPolicy.from_formula(Mine, "mu - lam").save(tmp_path / "policy.json")
    assert load_policy(tmp_path / "policy.json", model=Mine).load_model() is Mine
    with pytest.raises(InputError, match="does not have the states and actions"):
        load_policy(INDEX_FORMAT_1, model="car")


def test_load_policy_names_the_kinds_that_it_knows(tmp_path):
    (tmp_path / "policy.json").write_text(json.dumps({"format": 1, "kind": "table"}))
    with pytest.raises(InputError, match=r"'table'.*threshold or index"):
        load_policy(tmp_path / "policy.json")


@pytest.mark.parametrize(
    ("place", "named"),
    [
        (("Rounding",), "'Rounding'.*did you mean rounding"),
        (("thresholds", "flush", "hihg"), r"'thresholds\.flush\.hihg'.*did you mean high"),
        (("parameters", "lam", "minimum"), r"parameters\.lam\.minimum"),
        (("front", 0, "er", "worst"), r"front\[\]\.er\.worst"),
    ],
)
def test_an_unknown_key_is_named(tmp_path, place, named):
    data = parent = json.loads(FORMAT_1.read_text())
    for key in place[:-1]:
        parent = parent[key]
    parent[place[-1]] = 1
    (tmp_path / "policy.json").write_text(json.dumps(data))
    with pytest.warns(MdpSrWarning, match=named) as caught:
        load_policy(tmp_path / "policy.json")
    assert len(caught) == 1
