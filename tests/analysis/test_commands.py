from dataclasses import replace

import pytest

from mdp_sr import IndexPolicy, ThresholdPolicy, parse
from mdp_sr.policy import FrontRow

POINT = ["lambda=0.8", "mu=1", "h=1", "K=200"]


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    policy = ThresholdPolicy.from_formula("n-policy", "sqrt(2*K*lam*(1 - rho)/h)")
    replace(policy, front_rows=(FrontRow({"N": parse("K/20")}), FrontRow(policy.formulas))).save("n.json")
    index = IndexPolicy.from_formula("lp", "-v*a")
    replace(index, front_rows=(FrontRow({"index": parse("a")}, score=1.0, stderr=0.1),)).save("lp.json")


def test_sensitivity_by_threshold_and_name(run, saved):
    _, result = run("sensitivity", "n.json", *POINT, "--json")
    assert result["derivatives"] == {"N": pytest.approx({"lam": -15, "mu": 16, "h": -4, "K": 0.02})}
    assert result["elasticities"]["N"]["K"] == pytest.approx(0.5)
    assert run("sensitivity", "n.json", *POINT, "--row", 0, "--json")[1]["derivatives"]["N"]["K"] == 0.05
    assert "175.78 to 225.78" in run("sensitivity", "n.json", *POINT)[1]
    assert "elasticity to K = 0.5" in run("sensitivity", "n.json")[1]


def test_typed_formulas_and_curves(run):
    _, result = run("sensitivity", "inventory", "--formula", "s=d", "--formula", "S=d*d", "d=3", "--json")
    assert [result["derivatives"][key]["d"] for key in "sS"] == [1, 6]
    curve = ["sensitivity", "write-behind", "--formula", "a*sqrt(x)", "a=2", "Q=4"]
    assert run(*curve, "--json")[1]["derivatives"]["flush"]["x"][::4] == [None, 0.5]
    assert "add x=VALUE" in run(*curve)[1]


def test_the_further_analyses(run, saved):
    options = ["--sobol", "--error", "56.25", "--uncertain", "K=10%", "--bound", "1"]
    _, result = run("sensitivity", "n.json", *POINT, *options, "--json")
    costs = {(row["parameter"], row["error"]): row["mean"] for row in result["misestimation"]}
    assert costs["K", 56.25] == pytest.approx(100 * (11.7 / 11.5 - 1))
    assert result["tolerances"][-1]["high"] == pytest.approx(9.5**2 / 0.32, rel=1e-3)
    assert 0 < result["uncertainty"][1]["mean"] < 1
    assert max(result["sobol"], key=lambda row: row["total"])["first"] > 0.8
    assert "Sobol indices" in run("sensitivity", "n.json", *POINT, *options)[1]


def test_an_index_policy_is_opened_like_any_other(run, saved):
    assert run("predict", "lp.json", "y=0", "v=1", "--json")[1]["action"] == {"a": -1}
    assert run("predict", "lp.json", "y=0", "v=1", "--row", 0, "--json")[1]["action"] == {"a": 1}
    assert run("predict", "lp", "--formula", "v*a", "v=2", "--json")[1]["values"] == [-2, 2]


def test_export(run, saved, tmp_path):
    module = {}
    exec(run("export", "n.json", "--to", "python", "--row", 0, "--json")[1]["text"], module)
    assert module["N"](K=200) == 10
    assert "ceil" in run("export", "admission", "--formula", "mu", "--rounding", "up", "--to", "c")[1]
    assert "Index: a\n" in run("export", "lp.json", "--row", 0)[1]
    assert "car_action" in run("export", "car", "--formula", "s*u", "--to", "c")[1]
    assert run("export", "n.json", "--to", "latex", "--out", "n.tex") == (0, "Wrote n.tex\n")
    assert r"\begin{align*}" in (tmp_path / "n.tex").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("sensitivity n.json lam=1", "needs K"),
        ("sensitivity n.json lam=2 mu=1 h=1 K=1", "makes sense only if"),
        ("sensitivity n.json rho=0.5", "rho is computed"),
        ("sensitivity n.json --design d.toml", "add --sobol"),
        ("sensitivity n.json --uncertain K=much", "standard error"),
        ("sensitivity n.json --error nan", "percentage"),
        ("sensitivity lp.json", "index policy"),
        ("evaluate lp.json", "use mdp-sr score"),
        ("export lp --formula a --rounding up", "no rounding"),
        ("export n.json --to fortran", "use one of python"),
        ("export n.json --out n.json", "the policy itself"),
        ("export n.json --to c --out n.xlsx", "not Excel"),
        ("export lp.json --row 3", "no row 3"),
        ("export missing.json", "no such file"),
        ("report n.json --out n.txt", ".html"),
        ("report n.json --out n.json", "the policy itself"),
        ("report lp.json --design d.toml", "no design"),
    ],
)
def test_bad_input_is_one_line_with_status_2(run, saved, arguments, message):
    status, error = run(*arguments.split())
    assert status == 2 and message in error and error.count("\n") == 1
