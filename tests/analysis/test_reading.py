"""What a reader sees: the front, the cost far outside, named parts and short derivatives."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import sympy

import mdp_sr
from mdp_sr import InputError, ThresholdPolicy, export, load_policy, parse
from mdp_sr.cli.fit_output import print_result
from mdp_sr.formula.derivatives import readable_slopes
from mdp_sr.policy import FrontRow
from mdp_sr.policy.front import Far

LAW = "sqrt(2*K*lam*(1 - rho)/h + 0.25)"
ER = {"median": 0.0, "p95": 0.5, "mean": 0.321, "max": 7.89}
FAR = Far(3.0, 40, 2, ER, {"start at once": ER | {"max": 456.0}, "your rule": ER | {"max": 987.0}})
ROWS = pd.DataFrame({"lam": [0.5, 0.8], "mu": 1, "h": 1, "K": [50, 200]})
ORDERS = {"s": "d + sqrt(d)", "S": "d + sqrt(d) + sqrt(2*K*d/h)"}


@pytest.fixture(scope="module")
def fitted():
    policy = mdp_sr.evaluate(ThresholdPolicy.from_formula("n-policy", LAW), ROWS, jobs=1).policy
    front = (FrontRow({"N": parse("0.1591*K/h")}, ER), FrontRow(policy.formulas, policy.er, exact=True))
    provenance = {"searches": {}, "instances": {"test": 2}, "threshold_error": 0.0}
    return replace(policy, front_rows=front, far=FAR, provenance=provenance)


def test_the_front_counts_digits_and_marks_a_law(fitted, capsys):
    table = fitted.front_table()
    assert table[["size", "fitted", "exact"]].to_numpy().tolist() == [[5, 1, False], [14, 0, True]]
    print_result(fitted, None, as_json=True)
    result = json.loads(capsys.readouterr().out)
    assert [row["fitted_constants"] for row in result["front"]] == [[0.1591], []]
    # Two for a fitted constant, and one for each of its digits.
    assert result["front"][0]["complexity"] == table["complexity"][0] == 5 + 2 + 4
    assert (result["exact"], result["far"]["er"], result["far"]["unsolved"]) == (True, ER, 2)


@pytest.mark.parametrize(("last", "shown"), [(0.1, True), (0.3209, False), (0.5, False)])
def test_the_result_comes_first_and_then_its_neighbours(fitted, capsys, last, shown):
    texts = ["3", "K/20", "(K/h + lam)/sqrt(K/h + lam)", "K/21 + lam", "K/22 + lam + mu"]
    means = [9, 2, ER["mean"], 0.2, last]
    front = tuple(FrontRow({"N": parse(t)}, ER | {"mean": m}) for t, m in zip(texts, means, strict=True))
    print_result(replace(fitted, formulas=front[2].formulas, front_rows=front), None, as_json=False)
    text = capsys.readouterr().out
    assert text.startswith("N = u/sqrt(u)\n  where u = K/h + lam\nChosen: row 2")
    assert "Shorter: row 1, size 3, E_r mean 2% and max 7.89%\n  N = K/20\n" in text
    assert ("More accurate: row 4" in text) == ("K/22" in text) == shown
    assert "K/21" not in text and text.index("Shorter") < text.index("start at once")


@pytest.mark.parametrize(
    ("model", "formula"),
    [
        ("write-behind", "sqrt(a*(x + rho)/((b + beta1)*(1 - lam*(b + beta1)))) + 0.5"),
        ("admission", "r*(mu - lam)/h + rho/(1 - rho + sqrt(h/(mu*r))) - 0.5"),
        ("routing", "(y + 1 + rho)*(mu1*h2/(mu2*h1))**(1 - rho/2) + sqrt(mu1/mu2)"),
    ],
)
def test_each_derivative_of_a_plain_formula_fits_on_a_line(run, model, formula):
    lines = run("sensitivity", model, "--formula", formula)[1].splitlines()
    assert sum(line.startswith("elasticity") for line in lines) >= 4
    assert max(map(len, lines)) <= 100


def test_every_view_has_the_far_cost_after_saving(fitted, capsys, tmp_path):
    fitted.save(tmp_path / "policy.json")
    policy = load_policy(tmp_path / "policy.json")
    assert (policy.far, policy.exact) == (FAR, True)
    print_result(policy, None, as_json=False)
    page = mdp_sr.report(policy, tmp_path / "report.html", jobs=1).read_text()
    views = [capsys.readouterr().out, policy._repr_html_(), page]
    assert all("every optimal threshold" in text for text in views)
    assert all("omplexity" in text for text in views[1:])
    for text in views + [export(policy, target) for target in ("python", "c", "latex", "excel")]:
        assert all(part in text for part in ("40 instances far outside", "2 more", "7.89", "456"))


def test_the_far_cost_is_kept_but_never_stale(fitted, run, tmp_path):
    fitted.save(saved := tmp_path / "policy.json")
    ROWS.to_csv(rows := tmp_path / "rows.csv", index=False)
    assert mdp_sr.evaluate(fitted, jobs=1).policy.far == FAR

    def far(*options):
        return run("evaluate", saved, "--jobs", 1, "--json", *options)[1]["far"]

    assert far()["baselines"] == FAR.baselines
    assert list(far("--baseline", "3")["baselines"]) == ["start at once"]
    assert far("--row", 0) is far("--design", rows) is None
    assert fitted.with_model(type("Mine", (fitted.load_model(),), {"__module__": __name__})).far is None


def test_the_worst_case_in_a_command(run, tmp_path):
    ROWS.head(1).to_csv(rows := tmp_path / "rows.csv", index=False)
    command = ["evaluate", "n-policy", "--formula", "10", "--design", rows, "--jobs", 1, "--worst"]
    result = run(*command, "--json")[1]
    assert result["converged"] and result["absolute_gap"]["max"] == pytest.approx(6.75 - 5.5)
    worst = result["worst"]
    assert worst["er"] == pytest.approx(100 * (6.75 / 5.5 - 1))
    assert worst["instance"] == {"lam": 0.5, "mu": 1, "h": 1, "K": 50}
    assert "not a proof" in run(*command)[1]


def test_an_output_path_is_refused_before_the_work(run, tmp_path):
    status, error = run("evaluate", "n-policy", "--formula", "log(-K)", "--out", tmp_path / "table.doc")
    assert status == 2 and "table.doc" in error


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("sqrt((x/y + 0.5)**2 + z) - x/y", {"T": "sqrt((v + 0.5)**2 + z) - v", "v": "x/y"}),
        ("log(1 - x)/(1 - x) + x*y*z + x*y/z", {"T": "log(1 - x)/(1 - x) + x*y*z + x*y/z"}),
        ("(U + x)*log(U + x)", {"T": "v*log(v)", "v": "U + x"}),
    ],
)
def test_shared_parts_get_a_free_name(plain_policy, text, shown):
    book = plain_policy({"T": text}, "xyzU").textbook()
    assert {key: str(formula) for key, formula in (book.formulas | book.where).items()} == shown


def test_one_threshold_is_named_in_another_for_display_only(run, tmp_path):
    policy = ThresholdPolicy.from_formula("inventory", ORDERS | {"S": "s + sqrt(2*K*d/h)"})
    policy.save(saved := tmp_path / "policy.json")
    assert json.loads(saved.read_text())["formulas"] == ORDERS
    assert "S = s + u\n  where u = sqrt(2*K*d/h)" in run("sensitivity", saved)[1]
    assert r"$$S = s + \sqrt" in policy._repr_html_()
    # In LaTeX, s is the rounded level, which is not what S adds to.
    assert r"\left\lfloor s_{\mathrm{real}} + \sqrt" in export(policy, "latex")
    with pytest.raises(InputError, match="unknown name"):
        ThresholdPolicy.from_formula("inventory", {"s": "S - 1", "S": "s + 1"})


def test_derivatives_read_like_a_textbooks(run):
    flush = "a/(b + beta1) + 2.2*sqrt(a*x/(1/lam - beta1))"
    lines = run("sensitivity", "write-behind", "--formula", flush)[1].splitlines()
    assert {"d flush/d x = 1.1*u/x", "d flush/d b = -a/(b + beta1)**2", "  where v = 1/lam - beta1"} <= set(
        lines
    )
    assert "d N/d K = lam*(1 - rho)/(h*N)" in run("sensitivity", "n-policy", "--formula", LAW)[1]
    assert str(readable_slopes(parse("(K/h)**(1/3)"), "K", {})[1]) == "1/3"


@pytest.mark.parametrize(
    "text",
    [
        "(x + 1)/(2/(y*z) - 2) + 0.5",
        "0.5 - lambertw(x*y*log(y)/(z*(y - 1)))/log(y)",
        "(0.75*x*z)**(log(2.5 - y/x) + 0.187) - 0.25",
        "0.5 - log(1 + y*(x/z - 1))/log(1 - y)",
        "sqrt(sqrt(6*x*y/z) + 0.25) - 2*x**(2/3)/3",
        "(x**0.1591 - 0.328/log(y*z) + 0.364*sqrt(x/(y + z)))**3.11 - 1.353",
    ],
)
def test_short_derivatives_agree_with_sympys(text):
    formula, point = parse(text), {"x": 2.5, "y": 0.7, "z": 0.4}
    for name, value in point.items():
        slope = float(sympy.sympify(formula).diff(name).subs(point))
        found = [part.evaluate(point) for part in readable_slopes(formula, name, {})]
        np.testing.assert_allclose(found, [slope, value * slope / formula.evaluate(point)], rtol=1e-10)
