"""E_r of known rules, against published and independently computed figures."""

import numpy as np
import pandas as pd
import pytest

from mdp_sr import ThresholdPolicy, build_dataset, evaluate, load_design, load_model
from mdp_sr.evaluation import GapEvaluator

# formula: median and 95th percentile when rounding up, then when rounding to the nearest
WRITE_BEHIND = {
    "(3*a*lam - 0.37)/(lam*beta1) - lam/(lam - 1/beta1) + 0.27*x + 0.96": (1.198, 4.252, 1.098, 3.552),
    "lam*(beta1 + a) + (a - b*x)/beta1 + x": (0.300, 1.421, 0.104, 0.718),
    "lam*(beta1 + a + b) + (a - 2*b)/beta1 + 0.75*x + 0.4": (0.253, 1.334, 0.073, 0.506),
    "2*lam*(beta1 + a + b) + 0.75*(a - 2*b)/beta1 + 0.5*x": (0.046, 0.643, 0.060, 0.444),
    "1.5*lam*(beta1 + a + b) + a*(2*lam + 1/beta1) + 0.33*x": (0.733, 2.338, 0.433, 1.635),
    "sqrt(0.4*(a*lam + x))*(1.6*sqrt(a/beta1) + 0.6*lam)": (0.209, 3.544, 0.828, 5.309),
    "a*lam + sqrt(x)*(a*lam + 1.5) + sqrt(sqrt(x)*(a*lam + 1.5))": (0.230, 3.988, 0.102, 2.750),
}


def table(names, *rows):
    return pd.DataFrame(rows, columns=names.split())


def evaluated(model, formula, instances, **options):
    return evaluate(ThresholdPolicy.from_formula(model, formula), instances, jobs=1, **options)


def test_write_behind_formulas_on_the_whole_grid():
    grid = load_design(load_model("write-behind")).instances()
    ers = [
        np.array(
            [gaps.er for gaps in GapEvaluator("write-behind", grid, rounding=rounding).gaps(WRITE_BEHIND)]
        )
        for rounding in ("up", "nearest")
    ]
    found = np.hstack([np.percentile(er, [50, 95], axis=1).T for er in ers])
    np.testing.assert_allclose(found, list(WRITE_BEHIND.values()), atol=5.01e-4, rtol=0)


def test_a_truncation_does_not_flatter_a_poor_policy():
    result = evaluated("admission", "mu - lam - 0.657 + lam/(mu - lam)", table("lam mu", (0.95, 1)))
    assert round(result.er["max"]) == 691
    assert result.baselines["never reject"]["max"] == pytest.approx(1900)


def test_routing_baselines():
    rows = [
        (1, 1, 1, 1, 1),
        (1.5, 2, 1, 1, 1),
        (2.4, 2, 1, 1, 1),
        (2, 4, 1, 1, 1),
        (3.5, 4, 1, 1, 1),
        (1.4, 1, 1, 1, 3),
    ]
    found = evaluated("routing", "y + 1", table("lam mu1 mu2 h1 h2", *rows)).baseline_table.round(3)
    assert found["greedy"].tolist() == [0, 6.220, 4.171, 4.165, 9.429, 17.215]
    assert found["shorter queue"].tolist() == [0, 1.836, 2.409, 18.089, 18.508, 10.211]


def test_tandem_baseline():
    rows = [
        (1, 1.5, 1.5, 1, 1, 10),
        (1, 2, 1.2, 1, 1, 20),
        (1, 1.2, 2, 2, 1, 30),
        (2, 1.5, 1.5, 1, 1, 25),
        (0.8, 1, 1, 1, 2, 40),
    ]
    result = evaluated("tandem", "8 - y", table("lam mu1 mu2 h1 h2 r", *rows))
    assert result.baseline_table.iloc[:, 0].round(3).tolist() == [1.476, 0.027, 1.999, 2.520, 0.487]
    assert result.table["er"].round(3)[[1, 4]].tolist() == [0.027, 0.487]


def test_inventory_baseline_and_two_formulas_as_one_policy():
    rows = [(6, 1, 4, 5), (10, 1, 9, 64), (21, 1, 9, 64), (2, 1, 2, 100), (4, 0.5, 25, 32)]
    result = evaluated(
        "inventory", {"s": "4", "S": "12"}, table("d h b K", *rows), baseline={"s": "-5", "S": "15"}
    )
    assert result.baseline_table["power approximation"].round(3).tolist() == [1.552, 0, 0.255, 1.350, 0.484]
    assert round(result.table["er"][0], 3) == 1.552
    assert round(result.baseline_table["your rule"][3], 3) == 1.350


def test_the_cost_table_is_exact_for_one_number():
    found = build_dataset("n-policy", table("lam mu h K", (2, 10, 0.5, 100)), jobs=1).cost_table("N")
    levels = 25 + found.offsets
    costs = 0.5 * (0.25 + (levels - 1) / 2) + 160 / levels
    np.testing.assert_allclose(found.extra[0], 100 * (costs / 12.525 - 1), atol=1e-7)
    assert found.rows["target"][0] == pytest.approx(np.sqrt(640), abs=0.05)


def test_the_cost_table_of_a_curve_adds_up_to_a_uniform_shift():
    equal_queues = table("lam mu1 mu2 h1 h2", (1, 1, 1, 1, 1))
    found = build_dataset("routing", equal_queues, jobs=1).cost_table("T")
    exact = GapEvaluator("routing", equal_queues, jobs=1).gaps(["y + 2"])[0].er[0]
    assert found.extra[:, list(found.offsets).index(2)].sum() == pytest.approx(exact, rel=1e-5)
