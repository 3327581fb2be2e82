import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from mdp_sr import InputError, ThresholdPolicy, misestimation_cost, tolerances, uncertainty_cost

POLICY = ThresholdPolicy.from_formula("n-policy", "sqrt(2*K*lam*(1 - rho)/h)")
TRUTH = {"lam": 0.8, "mu": 1, "h": 1, "K": 200}


def er_of_level(level, lam, mu, h, K):
    """Heyman's closed form for the N-policy."""

    def cost(n):
        return h * (lam / (mu - lam) + (n - 1) / 2) + K * lam * (1 - lam / mu) / n

    return 100 * (cost(level) / min(map(cost, range(1, 200))) - 1)


def er_with(truth, **ratios):
    lam, mu, h, K = (truth[name] * ratios.get(name, 1) for name in TRUTH)
    if lam > mu:
        return math.inf
    return er_of_level(max(1, math.floor(math.sqrt(2 * K * lam * (1 - lam / mu) / h) + 0.5)), **truth)


def test_wrong_parameters_cost_what_the_closed_form_says():
    table = misestimation_cost(POLICY, at=TRUTH, errors=[-30, 0, 15, 40])
    expected = [er_with(TRUTH, **{row.parameter: 1 + row.error / 100}) for row in table.itertuples()]
    assert table["mean"].tolist() == pytest.approx(expected, abs=1e-6)
    assert table["undefined"].tolist() == np.isinf(expected).tolist()
    assert table["undefined"].sum() == 2


def test_a_design_is_summarised():
    truths = [TRUTH, {"lam": 0.5, "mu": 1, "h": 1, "K": 50}, {"lam": 2, "mu": 10, "h": 0.5, "K": 100}]
    (row,) = misestimation_cost(
        POLICY, pd.DataFrame(truths), errors=[-50], parameters=["k"], jobs=1
    ).itertuples()
    expected = [er_with(truth, K=0.5) for truth in truths]
    assert (row.median, row.max, row.cases) == pytest.approx((np.median(expected), max(expected), 3))


def test_an_impossible_estimate_is_no_case():
    policy = ThresholdPolicy.from_formula("replacement", "sqrt(2*K*p/c)")
    at = {"p": 0.9, "c": 1, "K": 20, "beta": 0.9}
    assert misestimation_cost(policy, at=at, errors=[10, 20], parameters="p")["cases"].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("stated", "law"),
    [(30, stats.lognorm(math.sqrt(math.log(1.09)), scale=1.09**-0.5)), (stats.uniform(0.5, 1),) * 2],
)
def test_uncertain_estimates_give_the_expected_cost(stated, law):
    levels = np.arange(1, 40)
    chances = np.diff(law.cdf((np.append(levels, 40) - 0.5) ** 2 / 64))  # The formula is 8 sqrt(ratio).
    exact, uncertain = uncertainty_cost(POLICY, {"K": stated}, at=TRUTH).itertuples()
    assert exact.max == pytest.approx(0, abs=1e-6)
    assert uncertain.mean == pytest.approx(chances @ er_of_level(levels, **TRUTH), rel=0.02)
    assert uncertain.cases == 1000


def test_tolerances_end_where_the_cost_passes_the_bound():
    assert [level for level in range(1, 30) if er_of_level(level, **TRUTH) <= 1] == [7, 8, 9]
    table = tolerances(POLICY, 1, at=TRUTH).set_index("parameter")
    assert table.loc["K", ["low", "high"]].tolist() == pytest.approx([6.5**2 / 0.32, 9.5**2 / 0.32], rel=1e-3)
    for name, row in table.iterrows():
        for error, step in ((row["error_low"], 0.998), (row["error_high"], 1.002)):
            ratio = 1 + error / 100
            assert er_with(TRUTH, **{name: ratio}) <= 1 < er_with(TRUTH, **{name: ratio * step})


def test_tolerances_that_are_endless_or_empty():
    (wide,) = tolerances(POLICY, 1000, at=TRUTH, parameters=["K"]).itertuples()
    assert (wide.error_low, wide.low, wide.high) == (-100, 0, math.inf)
    poor = ThresholdPolicy.from_formula("n-policy", "K/h")
    assert tolerances(poor, 1, at=TRUTH)[["low", "high"]].isna().all(axis=None)


def test_both_thresholds_get_the_same_wrong_estimate():
    policy = ThresholdPolicy.from_formula("inventory", {"s": "d/3", "S": "d*5/6"})
    table = misestimation_cost(policy, at={"d": 6, "h": 1, "b": 4, "K": 5}, errors=[0, 100])
    assert table["mean"][0] > 10
    assert table["mean"][1] == pytest.approx(0, abs=1e-6)  # The published optimum is (4, 10).


@pytest.mark.parametrize(
    ("analyse", "message"),
    [
        (lambda: misestimation_cost(POLICY, at=TRUTH, errors=[-100]), "above -100"),
        (lambda: misestimation_cost(POLICY, at={"lam": 1}), "needs mu"),
        (lambda: misestimation_cost(POLICY, pd.DataFrame([TRUTH]), at=TRUTH), "give one of them"),
        (lambda: uncertainty_cost(POLICY, {"rho": 10}, at=TRUTH), "unknown parameter 'rho'"),
        (lambda: uncertainty_cost(POLICY, {"K": -1}, at=TRUTH), "from 0 to 1000"),
        (lambda: tolerances(POLICY, 0, at=TRUTH), "positive"),
        (lambda: tolerances("policy.json"), "a policy is needed"),
    ],
)
def test_bad_input(analyse, message):
    with pytest.raises(InputError, match=message):
        analyse()
