import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mdp_sr import IndexPolicy, InputError, Task

SAMPLE = Path(__file__).with_name("index-policy-v1.json")


def altered(folder, **changes):
    path = folder / "policy.json"
    path.write_text(json.dumps(json.loads(SAMPLE.read_text()) | changes))
    return path


def test_the_first_stored_format_opens_and_survives_a_round_trip(tmp_path):
    policy = IndexPolicy.load(SAMPLE)
    assert str(policy.formula) == "(-y - v)*a"
    assert policy.predict({"y": 0.5, "v": -1}) == {"a": 1}
    assert policy.score().score == pytest.approx(5.642, abs=1e-3)
    assert list(policy.front.length) == [1, 2, 3, 4, 5, 6]
    policy.save(tmp_path / "again.json")
    again = IndexPolicy.load(tmp_path / "again.json")
    assert (again.formula, again.search, again.training_box) == (
        policy.formula,
        policy.search,
        policy.training_box,
    )
    assert again.learning_curve.equals(policy.learning_curve)


def test_simulators_do_without_the_solver_and_pandas():
    code = "import sys, mdp_sr.control; print(*{'mdp_sr.solver', 'pandas'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.split() == []


def test_predict_takes_grids_rows_and_any_letter_case():
    policy = IndexPolicy.from_formula("lp", "(-y - v)*a")
    y, v = np.meshgrid([-1, 0.3, 1], [-2, 0.1])
    assert (policy.predict({"Y": y, "v": v})["a"] == -np.sign(y + v)).all()
    assert (policy.predict(np.stack([y, v], axis=-1))["a"] == -np.sign(y + v)).all()
    assert policy.indices([1, 2]).tolist() == [3, -3]


def test_invalid_indices_rank_last_and_ties_are_uniform():
    assert IndexPolicy.from_formula("lor", "inv(sqrt(x - u))").predict({"x": [1, 3]})["u"].tolist() == [-2, 2]
    for formula in ("1", "log(-1 - x)"):
        chosen = IndexPolicy.from_formula("lor", formula).predict({"x": np.ones(4000)}, seed=0)["u"]
        assert np.mean(chosen == 2) == pytest.approx(0.5, abs=0.03)


def test_lookahead_is_simulated_or_given():
    policy = IndexPolicy.from_formula("lp", "r + v'")
    assert policy.lookahead
    np.testing.assert_allclose(policy.indices({"y": 0.5, "v": -1}), [0.84 - 1.1, 0.84 - 0.9])
    assert policy.predict({"r": [5, 0], "v_next": [1, 2]}) == {"a": -1}


def test_a_trajectory_follows_the_dynamics():
    path = IndexPolicy.from_formula("lp", "a").trajectory({"y": 0, "v": 0})
    steps = np.arange(51)
    np.testing.assert_allclose(path.y, 0.005 * steps * (steps - 1), atol=1e-12)
    np.testing.assert_allclose(path.r[:-1], np.maximum(0, 1 - path.y[1:] ** 2))


@pytest.mark.parametrize(
    "state",
    [
        {"y": 1},
        {"y": 1, "w": 2},
        {"y": "abc", "v": 1},
        {"y": np.nan, "v": 1},
        {"y": [1, 2], "v": [1, 2, 3]},
        [1],
        None,
    ],
)
def test_bad_states_are_refused(state):
    with pytest.raises(InputError):
        IndexPolicy.load(SAMPLE).predict(state)


def test_a_users_task_is_given_again_and_must_match(tmp_path):
    class Mine(Task):
        states = {"x": (0, 1)}
        actions = {"u": (0, 1)}
        horizon = 1

        def step(self, state, action, noise):
            return state + action, 0, True

    path = tmp_path / "mine.json"
    IndexPolicy.from_formula(Mine, "x_next").save(path)
    with pytest.raises(InputError, match="--model"):
        IndexPolicy.load(path).predict({"x": 0})
    assert IndexPolicy.load(path, task=Mine).predict({"x": 0}) == {"u": 1}
    with pytest.raises(InputError, match="does not have the states and actions"):
        IndexPolicy.load(path, task="lp")


def test_a_file_never_runs_code(tmp_path, monkeypatch):
    marker = tmp_path / "ran"
    (tmp_path / "marking.py").write_text(f"open({str(marker)!r}, 'w').close()")
    monkeypatch.syspath_prepend(tmp_path)
    for model in (f"{tmp_path}/marking.py:Name", "gym:marking:CartPole-v1"):
        with pytest.raises(InputError, match="--model"):
            IndexPolicy.load(altered(tmp_path, model=model)).score()
    with pytest.raises(InputError):
        IndexPolicy.load(altered(tmp_path, formulas={"index": "__import__('marking')"}))
    assert not marker.exists()


def test_text_stays_text_in_a_notebook(tmp_path):
    page = IndexPolicy.load(altered(tmp_path, model="<b>mine</b>"))._repr_html_()
    assert "&lt;b&gt;mine" in page
    assert "<table" in page


@pytest.mark.parametrize(
    ("changes", "message"), [({"format": 2}, "upgrade"), ({"kind": "threshold"}, "kind")]
)
def test_other_files_are_named(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        IndexPolicy.load(altered(tmp_path, **changes))


def opens_or_is_refused(path):
    try:
        policy = IndexPolicy.load(path)
        policy.predict(dict.fromkeys(policy.states, 0.5))
        policy.save(path)
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert IndexPolicy.load(path).formula == policy.formula


VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.just(10**400)
    | st.floats()
    | st.text(max_size=8)
    | st.sampled_from(["y", "a", "r"]),
    lambda parts: (
        st.lists(parts, max_size=3) | st.dictionaries(st.sampled_from(["a", "y", "index", "\n"]), parts)
    ),
    max_leaves=5,
)


@settings(max_examples=150)
@given(st.data())
def test_any_value_in_any_place_opens_or_is_refused(tmp_path, data):
    content = owner = json.loads(SAMPLE.read_text())
    while True:
        key = data.draw(st.sampled_from(list(owner) if isinstance(owner, dict) else range(len(owner))))
        if not isinstance(owner[key], dict | list) or data.draw(st.booleans()):
            break
        owner = owner[key]
    if data.draw(st.integers(0, 4)):
        owner[key] = data.draw(VALUES)
    else:
        del owner[key]
    (tmp_path / "fuzzed.json").write_text(json.dumps(content))
    opens_or_is_refused(tmp_path / "fuzzed.json")


@given(st.integers(0, 600), st.integers(0, 20), st.binary(max_size=8))
def test_damaged_bytes_open_or_are_refused(tmp_path, place, lost, inserted):
    original = SAMPLE.read_bytes()
    (tmp_path / "damaged.json").write_bytes(original[:place] + inserted + original[place + lost :])
    opens_or_is_refused(tmp_path / "damaged.json")
