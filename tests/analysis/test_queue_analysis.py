"""The analyses of an index over queues, against finite differences and closed forms for priority queues."""

import html
import math
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import mdp_sr
from mdp_sr import InputError, MdpSrWarning, ThresholdPolicy, export, plots
from mdp_sr.formula import parse
from mdp_sr.policy.front import Far, FrontRow
from tests.analysis.queue_models import Farm, farm

PATIENT = {"lam": [0.3, 0.3], "mu": [1, 2], "c": [3, 1], "theta": [0, 0]}
C_MU = ThresholdPolicy.from_formula("scheduling", "c*mu")
DELAY = ThresholdPolicy.from_formula("dispatch", "(n + 1)/mu")
LARGE = [{"queues": 30, "instances": 6, "ratios": {"<b>old": {"mean": -3.25, "low": -4.5, "high": None}}}, 7]


def priority_cost(first, second):
    """Of two classes (lam, mu, c) under preemptive priority."""
    (lam1, mu1, c1), (lam2, mu2, c2) = first, second
    free, work = 1 - lam1 / mu1, lam1 / mu1**2 + lam2 / mu2**2
    return c1 * lam1 / mu1 / free + c2 * lam2 * (1 / mu2 + work / (free - lam2 / mu2)) / free


WRONG_ORDER = 100 * (priority_cost((0.3, 2, 1), (0.3, 1, 3)) / priority_cost((0.3, 1, 3), (0.3, 2, 1)) - 1)


@pytest.mark.parametrize(
    ("formula", "count"),
    [
        ("load/sum(load) + rho", 2),
        ("sum(lam*n/sum(mu**2))", 3),
        ("(n + 1)/mu**rho", 4),
        ("sqrt(sum(rho + mu))", 5),
    ],
)
def test_derivatives_follow_one_queues_input_through_the_totals(formula, count):
    policy = ThresholdPolicy.from_formula(Farm, formula)
    mu, n = np.random.default_rng(count).uniform(0.5, 3, count), np.arange(1.0, count + 1)
    point, text = {"lam": 1.3, "mu": mu, "n": n}, str(policy.expanded["index"])
    result = mdp_sr.sensitivity(policy, point, value=9)

    def index(values):
        def total(terms):
            return np.broadcast_to(terms, mu.shape).sum()

        return eval(text, {"sum": total, "sqrt": np.sqrt} | values) * np.ones(mu.size)

    for name, value in point.items():
        for queue, own in enumerate(np.eye(mu.size)):
            step = 1e-6 * (own if name != "lam" else 1)
            slope = (index(point | {name: value + step}) - index(point | {name: value - step}))[queue] / 2e-6
            ratio = slope * np.broadcast_to(value, mu.size)[queue] / index(point)[queue]
            assert result.derivatives["index"][name][queue] == pytest.approx(slope, rel=1e-5, abs=1e-7)
            assert result.elasticities["index"][name][queue] == pytest.approx(ratio, rel=1e-5, abs=1e-7)
    written = policy.signature.written_out(result.elasticity_formulas["index"]["mu"])
    shown = replace(policy, formulas={"index": written}).predict(point, value=9, best=0, allowed=0)
    assert shown.values["index"] == pytest.approx(result.elasticities["index"]["mu"], abs=1e-9)


def test_stable_ranges_end_where_the_choice_changes():
    result = mdp_sr.sensitivity(DELAY, mu=[4, 2, 1], n=[2, 0, 1])  # The indices are 3/4, 1/2 and 2.
    ranges = {name: np.array(ends).T for name, ends in result.stable_ranges["index"].items()}
    assert (result.action, result.argument) == ("join", 1)
    assert ranges["mu"] == pytest.approx(np.array([[0, 6], [4 / 3, math.inf], [0, 4]]))
    assert ranges["n"].tolist() == [[2, math.inf], [0, 0], [0, math.inf]]
    assert len(result.table()) == 9
    emptied = mdp_sr.sensitivity(C_MU, PATIENT).stable_ranges["index"]["n"]
    assert emptied[0].tolist() == [1, 0]


def test_a_state_may_be_bounded_by_a_total():
    model = type("Pooled", (Farm,), {"n": mdp_sr.State(0, "sum(value)", each=True)})
    result = mdp_sr.sensitivity(ThresholdPolicy.from_formula(model, "-n"), lam=1, mu=1, n=[0, 1], best="up")
    assert result.stable_ranges["index"]["n"][1].tolist() == [1, 4]


def test_among_many_queues_the_nearest_get_ranges():
    mu = np.linspace(1, 2, 500)
    low, high = mdp_sr.sensitivity(DELAY, mu=mu, n=0).stable_ranges["index"]["mu"]
    assert low[-1] == pytest.approx(mu[-2])
    assert high[-20:-1] == pytest.approx(2)
    assert np.isnan(high[:-20]).all()


def test_stable_ranges_need_the_conditions():
    policy = ThresholdPolicy.from_formula(farm(lambda self, s, i: s.n[i] <= i), "mu")
    with pytest.warns(MdpSrWarning, match="stable ranges are left out"):
        result = mdp_sr.sensitivity(policy, lam=1, mu=[2, 1], best="up")
    assert (result.argument, result.derivatives["index"]["mu"].tolist()) == (1, [1, 1])


def test_trends():
    policy = ThresholdPolicy.from_formula("dispatch", "n/sum(n + 1) + (rho - 0.5)**2 + 100*sum(mu)/mu")
    trends = mdp_sr.monotonicity(policy).set_index("input")
    assert trends["trend"].to_dict() == {"lam": "mixed", "mu": "decreasing", "n": "increasing"}
    assert trends["rising"]["lam"] == pytest.approx(50, abs=3)


def test_one_queues_estimate_is_wrong_at_a_time():
    table = mdp_sr.misestimation_cost(C_MU, at=PATIENT, errors=[-40, 40, 60], parameters="c")
    assert table["parameter"].tolist() == ["c[0]"] * 3 + ["c[1]"] * 3
    assert table["mean"].tolist() == pytest.approx([WRONG_ORDER, 0, 0, 0, 0, WRONG_ORDER], abs=1e-4)
    limits = mdp_sr.tolerances(C_MU, at=PATIENT, parameters=["mu[1]", "c[0]"])
    assert limits[["value", "low", "high"]].to_numpy() == pytest.approx(
        np.array([[2, 0, 3], [3, 2, math.inf]]), rel=2e-3
    )


def test_a_wrong_estimate_enters_the_totals():
    # The first class goes first only while sum(c) seems to be under 5.
    policy = ThresholdPolicy.from_formula("scheduling", "mu*(sum(c) - 5)")
    table = mdp_sr.misestimation_cost(policy, at=PATIENT, errors=[50], parameters="c")
    assert table["mean"].tolist() == pytest.approx([WRONG_ORDER, 0], abs=1e-4)


def test_each_queues_estimate_is_drawn_independently():
    table = mdp_sr.uncertainty_cost(C_MU, {"c": 40}, at=PATIENT, draws=200)
    swapped = stats.norm.cdf(-math.log(1.5) / math.sqrt(2 * math.log(1.16)))
    assert table["mean"].tolist() == pytest.approx([0, swapped * WRONG_ORDER], rel=0.2, abs=1e-4)


def test_instances_with_different_numbers_of_queues():
    design = pd.DataFrame({"lam": [1, 1], "mu": [(3, 1), (3, 2, 1)]})
    table = mdp_sr.misestimation_cost(DELAY, design, errors=[10], jobs=1)
    assert dict(zip(table["parameter"], table["cases"], strict=True)) == {"mu[0]": 2, "mu[1]": 2, "mu[2]": 1}
    assert mdp_sr.uncertainty_cost(DELAY, {"mu": 5}, design, draws=2, jobs=1)["cases"].tolist() == [2, 4]


@pytest.mark.parametrize(
    ("analysis", "message"),
    [
        (lambda: mdp_sr.sobol_indices(DELAY), "no meaning for an index"),
        (lambda: plots.tornado(DELAY), "no meaning for an index"),
        (lambda: plots.trajectory(DELAY), "use policy_map"),
        (lambda: plots.policy_map(DELAY, along="n[0]"), "two axes"),
        (lambda: plots.policy_map(DELAY, {"mu": [2, 1]}, along=("n[0]", "n[2]")), r"n\[2\]"),
        (lambda: mdp_sr.sensitivity(DELAY, mu=[2, 1], n=[[0, 1], [1, 1]]), "one point"),
        (lambda: mdp_sr.sensitivity(DELAY, mu=2), "two or more queues"),
        (lambda: mdp_sr.tolerances(DELAY, parameters="lam[0]"), "no value for each queue"),
        (lambda: mdp_sr.tolerances(C_MU, at=PATIENT, parameters="c[2]"), "from 0 to 1"),
    ],
)
def test_what_has_no_meaning_is_refused(analysis, message):
    with pytest.raises(InputError, match=message):
        analysis()


def test_the_map_marks_where_the_optimum_differs():
    def drawn(formula):
        ax = plots.policy_map(
            ThresholdPolicy.from_formula("scheduling", formula), PATIENT, ax=Figure().subplots()
        )
        cells, *dots = ax.collections
        return cells.get_array(), {d.get_label(): {*map(tuple, d.get_offsets().tolist())} for d in dots}

    cells, dots = drawn("n")  # The longest queue, where the first class should always go first.
    assert dots == {"optimal: serve 0": {(x, y) for x in range(1, 13) for y in range(x + 1, 13)}}
    assert cells[1, 5] == cells[5, 5] != cells[5, 1] != cells[0, 0]
    assert drawn("c*mu")[1] == {}


def test_a_map_of_many_queues_has_no_optimum():
    with pytest.warns(MdpSrWarning, match="40 queues are too many"):
        ax = plots.policy_map(DELAY, {"lam": 9, "mu": [1] * 40, "n": 3}, ax=Figure().subplots())
    assert ax.get_legend_handles_labels()[1] == ["join 0", "join 1", "join 2"]


@pytest.fixture(scope="module")
def fitted():
    """As a search leaves it."""
    design = mdp_sr.load_design("scheduling").instances().iloc[:4]
    policy = mdp_sr.evaluate(
        ThresholdPolicy.from_formula("scheduling", "c*mu/theta**0.5"), design, jobs=1
    ).policy
    front = (FrontRow(C_MU.formulas, er=policy.baselines["c*mu"]), FrontRow(policy.formulas, er=policy.er))
    far = Far(factor=3, instances=5, unsolved=0, er=policy.er | {"max": 77.7}, baselines={})
    return replace(policy, front_rows=front, far=far, provenance={"large": LARGE})


def test_the_report(fitted, tmp_path, recwarn):
    fitted.save(tmp_path / "policy.json")
    page = mdp_sr.report(
        mdp_sr.load_policy(tmp_path / "policy.json"), tmp_path / "a.html", jobs=1
    ).read_text()
    assert [str(warning.message) for warning in recwarn if warning.category is MdpSrWarning] == []
    titles = "What it costs|On larger systems|Shorter and|The policy|Where it costs most|What moves the index"
    assert len(re.findall(f"<h2[^>]*>({titles}|If an estimate)", page)) == 7
    assert "<b>old" not in page
    cells = [html.unescape(cell) for cell in re.findall(r"<td[^>]*>([^<]*)", page)]
    assert {"<b>old", "-3.25", "77.7", "Baseline: c*mu/theta", "theta[1]", "-0.5"} <= set(cells)


def test_the_report_without_the_model(tmp_path):
    policy = ThresholdPolicy.from_formula(Farm, "mu*sum(best + 1) - load")
    mdp_sr.evaluate(policy, pd.DataFrame({"lam": [1], "mu": [(2, 1)]}), jobs=1).policy.save(
        tmp_path / "p.json"
    )
    with pytest.warns(MdpSrWarning) as caught:
        page = mdp_sr.report(mdp_sr.load_policy(tmp_path / "p.json"), tmp_path / "a.html").read_text()
    assert ["model was not given" in str(warning.message) for warning in caught] == [True]
    assert "What moves the index" in page


def test_results_on_larger_systems_are_those_of_the_chosen_row(fitted):
    for target in ("python", "c", "latex", "excel"):
        assert "On 30 queues, against <b>old: -3.25 (-4.5 to" in export(fitted, target)
    assert "30 queues" in export(fitted.row(1), "c")
    assert "30 queues" not in export(fitted.row(0), "c")


def test_an_empty_queue_is_in_the_tested_range(fitted, recwarn):
    instance = {name: column[0] for name, column in fitted.test_instances.items()}
    assert fitted.decide(instance, n=[0, 1]) == ("serve", 1)
    assert not recwarn


def test_er_against_a_total_or_each_queue(fitted):
    evaluation = mdp_sr.evaluate(fitted, jobs=1)
    table = evaluation.table
    loads = [sum(np.divide(lam, mu)) for lam, mu in zip(table["lam"], table["mu"], strict=True)]
    for quantity, expected in (("rho", loads), ("C", np.concatenate(table["c"].tolist()))):
        ax = plots.er_against(evaluation, quantity, ax=Figure().subplots())
        assert ax.collections[0].get_offsets()[:, 0].tolist() == pytest.approx(expected)


def test_the_command(run):
    rule = ("sensitivity", "scheduling", "--formula", "c*mu", "lam=0.3,0.3", "mu=1,2", "c=3,1", "theta=0")
    status, text = run(*rule, "--error", 40, "--sobol")
    assert status == 0
    assert re.search(r"action: serve 0\n.*\n.*\n +0 +3 +c +1 +1 +2 to inf\n", text)
    assert re.search(rf"c\[0\] +-40 +{WRONG_ORDER:.3g}\n", text)
    answer = run(*rule, "n=0,2", "--json")[1]
    assert (answer["argument"], answer["derivatives"]["index"]["mu"]) == (1, [3, 1])
    assert parse(answer["derivative_formulas"]["index"]["c"]) == parse("mu")
