import numpy as np
import pandas as pd
import pytest

from mdp_sr import (
    ConvergenceWarning,
    InputError,
    MdpSrWarning,
    ThresholdPolicy,
    evaluate,
    extrapolate,
    load_design,
    load_model,
)
from mdp_sr.evaluation import GapEvaluator

CACHE = pd.DataFrame([{"lam": 1, "beta1": 0.25, "a": 1, "b": 0.125}])
QUEUE = pd.DataFrame([{"lam": 2, "mu": 1, "r": 4}, {"lam": 1, "mu": 2, "r": 1}])


def test_an_undefined_formula_is_reported_not_scored():
    with pytest.raises(InputError, match="undefined in 4 of 101 states, first at x=1"):
        evaluate(ThresholdPolicy.from_formula("write-behind", "sqrt(x - 5)"), CACHE)
    assert np.isnan(GapEvaluator("write-behind", CACHE).gaps(["sqrt(x - 5)"])[0].er).all()


def test_a_formula_may_be_undefined_where_there_is_no_choice():
    er = evaluate(ThresholdPolicy.from_formula("write-behind", "x + 2 + 0.1/x"), CACHE).er["max"]
    assert np.array(
        [gaps.er for gaps in GapEvaluator("write-behind", CACHE).gaps(["x + 2", "x + 2 + 0.1/x"])]
    ) == pytest.approx(er)


def test_an_unstable_policy_costs_infinity():
    with pytest.warns(ConvergenceWarning, match="1 of 2 instances"):
        result = evaluate(ThresholdPolicy.from_formula("admission", "1e12"), QUEUE, jobs=1)
    assert result.table["cost"].tolist() == [np.inf, pytest.approx(1)]
    assert result.er["mean"] == result.er["max"] == np.inf


def test_a_far_threshold_in_overload_is_finite():
    result = evaluate(ThresholdPolicy.from_formula("admission", "5000"), QUEUE[:1], jobs=1)
    assert result.table["cost"][0] == pytest.approx(4999 + 4)


def test_one_failing_instance_does_not_lose_the_rest():
    instances = pd.DataFrame({"lam": [0.5, 2], "mu": 1, "h": 1, "K": 50})
    with pytest.warns(MdpSrWarning, match="1 of 2 instances are left out"):
        result = evaluate(ThresholdPolicy.from_formula("n-policy", "4"), instances, jobs=1)
    assert list(result.failures) == [1]
    assert result.table["cost"].tolist() == [pytest.approx(1 + 1.5 + 12.5 / 4)]


def test_a_model_with_no_baseline_gets_a_fixed_threshold():
    class Bare(load_model("admission")):
        baselines = {}

    instances = pd.DataFrame({"lam": [1, 3, 9], "mu": [2, 4, 10]})
    result = evaluate(ThresholdPolicy.from_formula(Bare, "2"), instances, jobs=1)
    assert result.baselines == {"fixed at reject = 2": pytest.approx(result.er, abs=1e-9)}
    assert result.thresholds_found == pytest.approx(100 / 3)


@pytest.mark.parametrize(
    ("model", "formula"),
    [
        ("write-behind", "x + 2"),
        ("replacement", "6"),
        ("inventory", {"s": "d", "S": "3*d"}),
        ("n-policy", "3"),
    ],
)
def test_simulated_intervals_cover_the_exact_values(model, formula):
    instances = load_design(load_model(model)).instances().sample(12, random_state=1)
    result = evaluate(ThresholdPolicy.from_formula(model, formula), instances, simulate=True, jobs=1)
    for column in ("cost", "optimal_cost", "er"):
        low, high = (result.simulation[f"{column}_{end}"] for end in ("low", "high"))
        assert result.table[column].between(low - 1e-6, high + 1e-6).sum() >= 9
    widths = (result.simulation["cost_high"] - result.simulation["cost_low"]) / result.table["cost"]
    assert widths.median() < 0.1


def test_extrapolation_finds_where_a_formula_stops_holding():
    design = {"vary": {"lam": 0.5, "mu": 1, "h": 1, "K": {"low": 50, "high": 200, "log": True}}, "points": 8}
    capped = ThresholdPolicy.from_formula("n-policy", "min(sqrt(K/2), 10)")
    sides = extrapolate(capped, design, factor=4, jobs=1).sides.set_index(["quantity", "side"])
    assert np.isnan(sides["fails_at"]["K", "below"])
    # 5.5 + K/40 passes 1.01 times 0.5 + sqrt(K/2) at K = 267.
    assert 255 < sides["fails_at"]["K", "above"] < 285


def test_a_saved_policy_is_not_costed_again_but_warns_again(tmp_path, monkeypatch):
    instances = QUEUE.assign(r=[4.5, 1.25]).set_axis(["over", "under"])
    with pytest.warns(ConvergenceWarning, match="1 of 2 instances"):
        evaluate(ThresholdPolicy.from_formula("admission", "2e12"), instances, jobs=1).policy.save(
            saved := tmp_path / "policy.json"
        )
    monkeypatch.setattr(
        "mdp_sr.evaluation.evaluation.SolvedInstances", lambda *_: pytest.fail("costed again")
    )
    with pytest.warns(ConvergenceWarning, match="1 of 2 instances"):
        again = evaluate(ThresholdPolicy.load(saved), jobs=1)
    assert again.table["cost"].to_dict() == {0: np.inf, 1: pytest.approx(1)}
    assert again.measure_table["mean_in_system", "policy"][1] == pytest.approx(1)
    with pytest.raises(pytest.fail.Exception):
        evaluate(ThresholdPolicy.load(saved), baseline="3", jobs=1)


def test_optimal_and_wrong_levels_have_their_closed_forms():
    instances = pd.DataFrame({"lam": 0.5, "mu": 1, "h": 1, "K": [32, 50]})
    result = evaluate(ThresholdPolicy.from_formula("n-policy", "4"), instances, baseline="5", jobs=1)
    assert result.table["cost"].tolist() == pytest.approx([2.5 + 8 / 4, 2.5 + 12.5 / 4])
    assert result.baseline_table["your rule"].tolist() == pytest.approx([100 * 0.1 / 4.5, 0], abs=1e-6)
