import base64
import re
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import mdp_sr
from mdp_sr import IndexPolicy, InputError, MdpSrWarning, ThresholdPolicy, parse, plots
from mdp_sr.analysis.reporting.objective import conditions
from mdp_sr.policy.front import CurvePoint, FrontRow

INSTANCES = pd.DataFrame({"lam": [0.5, 0.8, 2], "mu": [1, 1, 10], "h": [1, 1, 0.5], "K": [50, 200, 100]})
POINT = {"lam": 0.8, "mu": 1, "h": 1, "K": 200}
# With N = 10 for all three, by the closed form; the optimal costs are 5.5, 11.5 and 12.525.
ER_OF_TEN = [100 * (6.75 / 5.5 - 1), 100 * (11.7 / 11.5 - 1), 100 * (18.375 / 12.525 - 1)]
LABEL = "<script>alert(1)</script> $\\frac$ & _x"
USER_MODEL = f"""
from mdp_sr import *

class Door(Model):
    lam = Parameter(range=(0.3, 0.6), label={LABEL!r})
    n = State(0, 8, label={LABEL!r})
    thresholds = {{"T": Threshold({LABEL!r}, on="n")}}
    baselines = {{{LABEL!r}: "2"}}
    design = {{"vary": {{"lam": [0.3, 0.45, 0.6]}}}}

    def cost_rate(self, s):
        return s.n

    def events(self, s):
        enter = Action("enter", allowed=s.n < 8, to={{"n": s.n + 1}})
        yield Event("arrival", self.lam, choose=[enter, Action({LABEL!r}, cost=6)])
        yield Event("service", 1, when=s.n > 0, to={{"n": s.n - 1}})
"""


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture(scope="module")
def fitted():
    results = [
        mdp_sr.evaluate(ThresholdPolicy.from_formula("n-policy", text), INSTANCES, jobs=1)
        for text in ("10", "sqrt(2*K*lam*(1 - rho)/h)")
    ]
    front = tuple(FrontRow(result.policy.formulas, result.er) for result in results)
    provenance = {"settings": {"seed": 4711}, "progress": {"N": {"candidates": [10, 20], "loss": [3, 1]}}}
    return replace(results[1].policy, front_rows=front, provenance=provenance)


@pytest.fixture(scope="module")
def searched():
    policy = IndexPolicy.from_formula("lp", "(-y - v)*a")
    front = (
        FrontRow({"index": parse("a")}, score=1.0, stderr=0.1),
        FrontRow(policy.formulas, score=5.0, stderr=0.1),
    )
    return replace(policy, front_rows=front, curve=(CurvePoint(100, 900, policy.formula, 5.0, 0.1),))


def lines(ax):
    return {line.get_label(): line.get_xydata() for line in ax.lines}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.links = set(), "", []
        self.feed(path.read_text(encoding="utf-8"))
        self.pictures = [ElementTree.fromstring(base64.b64decode(link.split(",")[1])) for link in self.links]

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for key, value in attributes if key in ("src", "href")]

    def handle_data(self, data):
        self.text += data + "|"


def test_the_map_shows_the_published_optimal_thresholds(ax):
    policy = ThresholdPolicy.from_formula("write-behind", "x/2")
    assert plots.policy_map(policy, {"lam": 1, "beta1": 0.25, "a": 1, "b": 0.125}, ax=ax) is ax
    assert (ax.patches[0].get_data().values[[1, 2, 3, 4, 5, 10, 20]] + 0.5).tolist() == [
        5,
        6,
        7,
        8,
        9,
        11,
        15,
    ]
    assert lines(ax)["formula, rounded"][:6, 1].tolist() == [1, 1, 1, 2, 2, 3]


def test_a_single_threshold_is_mapped_along_a_parameter(fitted, ax):
    values, edges, _ = plots.policy_map(fitted, POINT, along="K", ax=ax).patches[0].get_data()
    K = (edges[1:] + edges[:-1]) / 2
    assert values.tolist() == np.ceil(np.sqrt(0.32 * K + 0.25) - 0.5).tolist()
    assert np.ptp(values) > 5


def test_plots_of_costs(fitted):
    result = mdp_sr.evaluate(fitted.row(0), jobs=1)
    first, second, third, fourth = Figure().subplots(4)
    shares = lines(plots.er_distribution(result, ax=first))["this policy"][1:]
    assert shares == pytest.approx(np.column_stack([sorted(ER_OF_TEN), [100 / 3, 200 / 3, 100]]))
    dots = plots.er_against(result, "rho", ax=second).collections[0].get_offsets().data
    assert dots == pytest.approx(np.column_stack([[0.5, 0.8, 0.2], ER_OF_TEN]))
    assert lines(plots.front(fitted, ax=third))["worst"][0] == pytest.approx([1, max(ER_OF_TEN)])
    costs = mdp_sr.misestimation_cost(fitted, at=POINT, errors=[56.25, 0])
    assert lines(plots.misestimation(costs, ax=fourth))["K"][1] == pytest.approx([56.25, ER_OF_TEN[1]])


def test_the_tornado_is_sorted_and_marks_what_is_undefined(fitted, ax):
    plots.tornado(fitted, POINT, change=21, ax=ax)
    names = [label.get_text() for label in ax.get_yticklabels()]
    assert (names[0], names[-1]) == ("K", "lam")
    assert ax.containers[1][0].get_width() == pytest.approx(0.8)
    assert [text.get_text() for text in ax.texts] == [" no value"]


def test_index_plots(searched):
    first, second, third = Figure().subplots(3)
    cells = plots.policy_map(searched, ax=first).collections[0]
    y, v = np.moveaxis((cells.get_coordinates()[1:, 1:] + cells.get_coordinates()[:-1, :-1]) / 2, -1, 0)
    assert np.array_equal(cells.get_array(), y + v < 0)
    path = lines(plots.trajectory(searched, {"y": 1, "v": 0}, ax=second))
    assert path["v"][:3, 1] == pytest.approx([0, -0.1, -0.2])
    assert plots.learning_curve(searched, ax=third).lines[0].get_xydata().tolist() == [[100, 5]]


@pytest.mark.parametrize("plot", [plots.front, plots.progress, plots.learning_curve, plots.trajectory])
def test_a_plot_without_its_data_says_so(plot, ax):
    with pytest.raises(InputError, match=r"only|needs"):
        plot(ThresholdPolicy.from_formula("n-policy", "3"), ax=ax)


def test_the_report_opens_with_the_rule_and_holds_everything(fitted, tmp_path):
    page = Page(mdp_sr.report(fitted, tmp_path / "report.html", jobs=1))
    order = [
        "Start when the number in the system, n, is at least N and server is off.",
        "The model allows start only where server == off and n > 0.",
        "The cost is the long-run average over time of these",
        "At each start",
        "K: cost of a start",
        "Baseline: start at once",
    ]
    order += ["Where it was tested", "Shorter and longer", "46.7", "Sobol indices", "4711", "numpy"]
    places = [page.text.index(text) for text in order]
    assert places == sorted(places)
    assert "svg" in page.tags and "script" not in page.tags
    assert len(page.links) >= 5 and all(link.startswith("data:image/svg+xml") for link in page.links)
    assert "Warning" not in page.text


def test_a_users_model_and_its_labels(run, tmp_path):
    model, saved, out = f"{tmp_path / 'door.py'}:Door", tmp_path / "door.json", tmp_path / "door.html"
    (tmp_path / "door.py").write_text(USER_MODEL)
    mdp_sr.evaluate(ThresholdPolicy.from_formula(model, "1/lam"), jobs=1).policy.save(saved)
    assert run("report", saved, "--model", model, "--out", out, "--jobs", 1, "--json") == (
        0,
        {"path": str(out)},
    )
    page = Page(out)
    assert "script" not in page.tags and "The worst instances" in page.text
    assert f"Baseline: {LABEL}" in page.text
    assert any(LABEL in "".join(picture.itertext()) for picture in page.pictures)

    with pytest.warns(MdpSrWarning, match="add --model"):
        mdp_sr.report(ThresholdPolicy.load(saved), out)
    assert "add --model" in Page(out).text and f"Baseline: {LABEL}" in Page(out).text
    assert run("sensitivity", saved, "lam=0.5", "--json")[1]["derivatives"] == {"T": {"lam": -4}}
    assert re.search("add --model", run("sensitivity", saved, "lam=0.5", "--error", 10)[1])


class Crew(mdp_sr.Model):
    lam = mdp_sr.Parameter()
    n, k = mdp_sr.State(0, 9), mdp_sr.State(1, 3)
    thresholds = {
        "U": mdp_sr.Threshold("hire", on="n", over=()),
        "D": mdp_sr.Threshold("fire", on="n", over=(), direction="below"),
    }

    def actions(self, s):
        yield mdp_sr.Action("hold", allowed=(s.n < 9) | (s.k == 3))
        yield mdp_sr.Action("hire", allowed=s.k < 3, to={"k": s.k + 1})
        yield mdp_sr.Action("fire", allowed=(s.k > 1) & (s.n < 9), to={"k": s.k - 1})

    def events(self, s):
        yield mdp_sr.Event("arrival", self.lam, when=s.n < 9, to={"n": s.n + 1})
        yield mdp_sr.Event("service", np.minimum(s.n, s.k), to={"n": s.n - 1})


def test_the_words_say_where_the_level_does_not_decide():
    policy = ThresholdPolicy.from_formula(Crew, {"U": "4", "D": "5"})
    allowed, forced, rival = conditions(policy, "U")
    assert (allowed, policy.decide(n=7, k=3)) == ("The model allows hire only where k < 3.", "hold")
    assert ("rule for fire applies too, that comes first" in rival, policy.decide(n=4, k=2)) == (True, "fire")
    never = ThresholdPolicy.from_formula(Crew, {"U": "99", "D": "-1"})
    where = parse(re.fullmatch(r"It allows nothing else where (.*), and there .*", forced)[1])
    for n, k in np.ndindex(10, 3):
        assert bool(where.evaluate({"n": n, "k": k + 1})) == (never.decide(n=n, k=k + 1) == "hire")


def test_a_table_has_a_report_without_costs(plain_policy, tmp_path):
    policy = plain_policy({"N": "sqrt(x)"}, "x", ranges={"x": (1, 90)}, provenance={"progress": {"N": 3}})
    page = Page(mdp_sr.report(policy, tmp_path / "table.html"))
    assert "the cost of this rule is unknown" in page.text and "increasing" in page.text


def test_an_index_policy_has_a_report(searched, tmp_path):
    page = Page(mdp_sr.report(searched, tmp_path / "index.html"))
    assert "Take the action with the largest index." in page.text and "random actions" in page.text
    assert len(page.pictures) == 4


def test_a_failed_report_leaves_the_old_one(tmp_path):
    (out := tmp_path / "report.html").write_text("old")
    with pytest.raises(InputError, match="undefined"):
        mdp_sr.report(ThresholdPolicy.from_formula("n-policy", "log(-K)"), out, design=INSTANCES, jobs=1)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
