"""Rivals that a user gives by label, and the comparison as a table."""

import math
from itertools import count

import numpy as np
import pandas as pd
import pytest

import mdp_sr
from mdp_sr import InputError, MdpSrWarning, State, Threshold, ThresholdPolicy, Tuned, evaluate

SETUPS = pd.DataFrame({"lam": 0.5, "mu": 1, "h": 1, "K": [8, 50, 200]})
FIVE = ThresholdPolicy.from_formula("n-policy", "5")
LABEL = r"[Lee & Wu] 5% <b>$c_1$ \input{x} μ"


def er_of(levels):
    """From the cost of the N-policy, 1 + (N - 1)/2 + K/(4 N)."""
    setup = SETUPS["K"].to_numpy()
    least = np.min([(n + 1) / 2 + setup / (4 * n) for n in range(1, 40)], axis=0)
    levels = np.asarray(levels)
    return pytest.approx(100 * (((levels + 1) / 2 + setup / (4 * levels)) / least - 1), abs=1e-6)


def ers(model, formula, instances, **rivals):
    policy = ThresholdPolicy.from_formula(model, formula)
    return evaluate(policy, pd.DataFrame(instances), rivals=rivals, jobs=1).baseline_table


def test_each_kind_of_rival_has_its_closed_form(tmp_path):
    (rounded_up := ThresholdPolicy.from_formula("n-policy", "2.1", rounding="up")).save(tmp_path / "up.json")
    rivals = {
        "text": "sqrt(K)",
        "policy": rounded_up,
        "file": str(tmp_path / "up.json"),
        "tuned": Tuned("k*N", N=[1, 3], k=[1, 2]),
        "function": lambda m, s: np.full(s.n.shape, m.K // 8),
        "start at once": "7",
    }
    result = evaluate(FIVE, SETUPS, rivals=rivals, baseline="4", jobs=1)
    levels = {"text": [3, 7, 14], "policy": 3, "file": 3, "tuned": [2, 6, 6], "function": [1, 6, 25]}
    levels |= {"your rule": 4, "start at once": 7, "start at once (the model's)": 1}
    for label, level in levels.items():
        assert result.baseline_table[label].to_numpy() == er_of(level)
    assert result.tuned["tuned"].to_dict("list") == {"N": [1, 3, 3], "k": [2, 2, 2]}
    assert result.full_table()["tuned N"].tolist() == [1, 3, 3]


def test_a_function_gives_curves_arguments_and_indices():
    cache = {"lam": [1], "beta1": 0.25, "a": 1, "b": 0.125}
    stock, queues = {"d": [2], "h": 1, "b": 9, "K": 8}, {"lam": [1.5], "mu": [(2, 1)]}
    tables = [
        ers("write-behind", "3", cache, text="sqrt(x) + 4", code=lambda m, s: np.sqrt(s.x) + 4),
        ers(
            "inventory",
            {"s": "1", "S": "5"},
            stock,
            text={"s": "d", "S": "s + 9"},
            code=lambda m, s: {"s": m.d, "S": 11},
        ),
        ers(
            "dispatch",
            "n",
            queues,
            text="n*mu",
            code=lambda m, s: [n * mu for n, mu in zip(s.n, m.mu, strict=True)],
        ),
    ]
    assert all(0.1 < table["text"][0] == table["code"][0] for table in tables)


def test_tuning_keeps_the_limit_with_phases():
    buffer = {"lam": [0.6], "mu": 1, "eps": 0.01, "scv": 0.5}
    best = mdp_sr.solve(mdp_sr.load_model("buffer")(lam=0.6, mu=1, eps=0.01, scv=0.5)).thresholds["K"]
    rivals = {"tuned": Tuned("k", k=range(1, 12)), "small": Tuned("k", k=[1, 2]), "code": lambda m, s: best}
    result = evaluate(
        ThresholdPolicy.from_formula("buffer", "9"), pd.DataFrame(buffer), rivals=rivals, jobs=1
    )
    assert result.tuned.iloc[0].tolist() == [best, 2]
    assert [result.baselines[label]["missed"] for label in rivals] == [0, 100, 0]
    assert result.baselines["code"]["max"] == pytest.approx(0, abs=1e-6)
    assert "missed" in result.to_latex()


def test_a_function_sees_no_hidden_variable():
    class Veiled(mdp_sr.load_model("admission")):
        mood = State(0, 1, hidden=True)

    with pytest.raises(InputError, match=r"rival 'spy'.*no state variable 'mood'"):
        ers(Veiled, "3", {"lam": [1], "mu": 2}, spy=lambda m, s: 2 + s.mood)


def test_a_policy_of_another_form_keeps_its_meaning():
    class Capped(mdp_sr.load_model("n-policy")):
        thresholds = {"N": Threshold("start", on="n", at={"server": "off"}, limits=("1", "3"))}

    assert ers("n-policy", "5", SETUPS, capped=ThresholdPolicy.from_formula(Capped, "9"))[
        "capped"
    ].to_numpy() == er_of(3)


@pytest.mark.parametrize(
    "rule", ["sqrt(K - 9)", lambda m, s: math.sqrt(m.K - 9), Tuned("sqrt(K - k)", k=[100, 9])]
)
def test_a_rival_that_fails_somewhere_is_infinite_there_and_says_so(rule):
    with pytest.warns(MdpSrWarning, match="rival 'root' fails in 1 of 3 instances"):
        result = evaluate(FIVE, SETUPS, rivals={"root": rule}, jobs=1)
    assert (result.failed_rivals, result.baselines["root"]["mean"]) == ({"root": 1}, math.inf)
    assert all(
        "root: undefined or unstable in 1 of 3" in view for view in (repr(result), result._repr_html_())
    )
    assert r"$\infty$ & $\infty$ & $1$ \\" in result.to_latex()


@pytest.mark.parametrize(
    ("rivals", "message"),
    [
        (["3"], "by label"),
        ({"this policy": "3"}, "cannot label"),
        ({3: "3"}, "cannot label"),
        ({"a": "__import__('os')"}, "rival 'a'"),
        ({"a": "rules.py:mine"}, "rival 'a'"),
        ({"a": "absent.json"}, "rival 'a'.*absent.json"),
        ({"a": Tuned("h*K", h=[1])}, "h is a name in the model"),
        ({"a": Tuned("K", c=[1])}, "no formula holds the constant c"),
        ({"a": lambda m, s: s.n}, "differs between states"),
        ({"a": lambda m, s: s.n > 3}, "a level is a number"),
        ({"a": lambda m, s: {"M": 3}}, "level of each of N"),
        ({"a": mdp_sr.IndexPolicy.from_formula("car", "s*u")}, "on a simulator"),
    ],
)
def test_mistakes_are_named(rivals, message):
    with pytest.raises(InputError, match=message):
        evaluate(FIVE, SETUPS, rivals=rivals, jobs=1)


@pytest.mark.parametrize("values", [[], "12", [math.nan], count()])
def test_values_that_cannot_be_tried_are_refused(values):
    with pytest.raises(InputError, match=r"finite numbers|combinations"):
        Tuned("c", c=values)


def test_a_fit_keeps_its_rivals_and_their_labels_stay_text(tmp_path):
    design = {"points": 20, "vary": {"lam": 0.5, "mu": 1, "h": 1, "K": {"low": 5, "high": 50}}}
    rivals = {LABEL: lambda m, s: 1, "tuned": Tuned("k", k=range(1, 12))}
    mdp_sr.discover("n-policy", design, rivals=rivals, shape="c0*sqrt(K*lam/h)", effort=0.001, jobs=1).save(
        tmp_path / "policy.json"
    )
    policy = mdp_sr.load_policy(tmp_path / "policy.json")
    for summaries in (policy.baselines, policy.far.baselines, evaluate(policy, jobs=1).baselines):
        assert summaries[LABEL] == pytest.approx(summaries["start at once"])
        assert summaries["tuned"]["max"] < 1e-6
    assert LABEL not in evaluate(policy, SETUPS, jobs=1).baselines
    table = mdp_sr.export(policy, "latex-table")
    assert (
        table.count(
            r"{[Lee \& Wu] 5\% \textless{}b\textgreater{}\$c\_1\$ \textbackslash{}input\{x\} $\mu$} &"
        )
        == 2
    )
    assert "&lt;b&gt;$c_1$" in policy._repr_html_() and "<b>" not in policy._repr_html_()


def test_rivals_are_simulated_on_many_queues():
    policy = ThresholdPolicy.from_formula("dispatch", "(n + 1)/mu")
    design = pd.DataFrame({"lam": [7], "mu": [(4, 2, 1, 1, 1, 1)]})
    options = {"events": 50_000, "jobs": 1}
    with pytest.raises(InputError, match="only an index formula"):
        mdp_sr.simulate(policy, design, rivals={"code": lambda m, s: s.n}, **options)
    run = mdp_sr.simulate(policy, design, rivals={"tuned": Tuned("(n + 1)/mu**p", p=[-1, 1])}, **options)
    assert run.ratios["tuned"] == {"mean": 0, "low": 0, "high": 0}
    assert "{tuned} & $0$" in run.to_latex()
    assert r"\frac{n_{i} + 1}{\mu_{i}}" in policy._repr_html_()
