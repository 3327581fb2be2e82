"""Derived results against stationary laws, renewal arguments, published conditions and the solver."""

import functools
import itertools
import json
import math
import subprocess
import sys
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from scipy.special import lambertw

import mdp_sr
from mdp_sr import Action, Event, InputError, Model, Parameter, State, Threshold
from mdp_sr.cli.fit_output import print_result
from mdp_sr.derivation.chain import Layout
from mdp_sr.derivation.checking import Checker
from mdp_sr.derivation.precision import unless_cancelled
from mdp_sr.derivation.space import Space
from mdp_sr.formula.derivatives import derivative
from mdp_sr.policy.derived import Line, as_latex

EXPERIMENTS = Path(__file__).parents[2] / "experiments"
LOADS = [0.3, 0.99, 1 - 1e-9, 1, 1 + 1e-12, 1.004, 1.3, 4]


@functools.cache
def model_of(name):
    return mdp_sr.load_model(f"{EXPERIMENTS}/derivation/classics.py:{name}" if name[0].isupper() else name)


@functools.cache
def derived(name):
    return mdp_sr.derive(model_of(name), prove=name in ("admission", "AgeSquared"))


def stationary_mean(last, ratio, value):
    """Over the levels 0 to `last` of a birth-death chain, in fractions."""
    weights = [Fraction(1)]
    for level in range(last):
        weights.append(weights[-1] * Fraction(ratio(level)))
    return float(sum(w * Fraction(value(level)) for level, w in enumerate(weights)) / sum(weights))


def naor(rho, level):
    return sum((level + 1 - j) * Fraction(rho) ** j for j in range(level + 1))


@pytest.mark.parametrize("rho", LOADS)
def test_admission_keeps_its_digits_at_every_load(rho):
    result, values = derived("admission"), {"lam": rho, "mu": 1, "h": 2, "r": 81}
    for level in (0, 1, 2, 7, 60, 600):
        point, mean = values | {"reject": level}, functools.partial(stationary_mean, level, lambda _: rho)
        lost, queue = mean(lambda n, level=level: n == level), mean(lambda n: n)
        assert result.measures["blocking_probability"].evaluate(point) == pytest.approx(
            lost, rel=1e-11, abs=0
        )
        assert result.measures["mean_in_system"].evaluate(point) == pytest.approx(queue, rel=1e-11)
        assert result.cost.evaluate(point) == pytest.approx(2 * queue + 81 * rho * lost, rel=1e-11)
    best = next(level for level in range(99) if 2 * naor(rho, level) >= 81)
    assert result.policy.predict(values).thresholds == {"reject": best}
    assert math.floor(result.formulas["reject"].evaluate(values) + 0.5) == best
    assert result.index["reject"].evaluate(values | {"reject": 9}) == pytest.approx(
        2 * naor(rho, 9), rel=1e-12
    )
    acts = result.conditions["reject"].evaluate(values | {"reject": np.array([best - 1, best])})
    assert acts.tolist() == [0, 1]


def test_the_papers_tau_opt_is_where_the_derived_cost_is_flat():
    lam, mu = np.array([1, 3, 9, 19]), np.array([2, 4, 10, 20])
    rho = lam / mu
    tau = mu - lam - 1 - (1 + lambertw(-(rho ** (mu - lam)) / math.e).real) / np.log(rho)
    slope, values = derivative(derived("admission").cost, "reject"), {"lam": lam, "mu": mu, "h": 1, "r": 1}
    assert (slope.evaluate(values | {"reject": tau - 1e-5}) < 0).all()
    assert (slope.evaluate(values | {"reject": tau + 1e-5}) > 0).all()


@pytest.mark.parametrize(
    ("name", "values", "level", "cost"),
    [
        ("n-policy", {"lam": 9, "mu": 10, "h": 2, "K": 500}, 21, 59.42857143),
        ("n-policy", {"lam": 0.5, "mu": 1, "h": 1, "K": 1}, 1, 1.25),
        ("base-stock", {"lam": 0.95, "mu": 1, "h": 1, "b": 100}, 89, 89.97449671),
        ("base-stock", {"lam": 0.3, "mu": 1, "h": 1, "b": 1}, 0, 0.4285714286),
        ("replacement", {"p": 1, "c": 2, "K": 300, "beta": 0.99}, 18, 3158.764832),
        ("replacement", {"p": 0.7, "c": 0.5, "K": 400, "beta": 0.8}, 163, 7),
    ],
)
def test_known_optima(name, values, level, cost):
    result = derived(name)
    ((key, found),) = result.policy.predict(values).thresholds.items()
    assert (found, result.cost.evaluate(values | {key: level})) == (level, pytest.approx(cost, rel=1e-9))
    assert result.monotone == {key: True}


@pytest.mark.parametrize("digits", [2, 4, 6, 8, 10, 12, 14])
def test_a_slight_discount_is_right_or_refused(digits):
    result, values = derived("replacement"), {"p": 0.5, "c": 1, "K": 52, "beta": 1 - 10.0**-digits}
    beta = Fraction(values["beta"])
    z = beta / (2 - beta)

    def cost(T):
        return (sum(x * z**x for x in range(T)) / (1 - beta / 2) + 52 * z**T) / (1 - z**T)

    found = float(result.cost.evaluate(values | {"T": 5}))
    if digits <= 4 or all(condition.evaluate(values) == 1 for condition in result.valid_if):
        assert found == pytest.approx(float(cost(5)), rel=1e-6)
        assert result.policy.predict(values).thresholds == {"T": min(range(1, 20), key=cost)}
    else:
        assert math.isnan(found)
        with pytest.raises(InputError, match=r"derived only for .*beta"):
            result.policy.predict(values)


@pytest.mark.parametrize(("rho", "r"), [(20, 50), (2, 1100), (0.05, 700), (0.3, 2500)])
def test_lamberts_form_holds_where_its_argument_leaves_the_doubles(rho, r):
    found = derived("admission").formulas["reject"].evaluate({"lam": rho, "mu": 1, "h": 1, "r": r})
    level = math.floor(found + 0.5)
    below, above = (sum((T + 1 - j) * rho**j for j in range(T + 1)) for T in (level - 1, level))
    assert below < r <= above


def test_levels_at_which_powers_leave_the_doubles():
    result, values = derived("Hysteresis"), {"lam": 0.05, "mu1": 1, "mu2": 2, "h": 1, "k": 400, "K": 40}
    assert (
        result.policy.predict(values).thresholds == mdp_sr.solve(model_of("Hysteresis")(**values)).thresholds
    )
    assert not result.evidence["fails_at"]


def test_sums_that_cancel_are_right_or_undefined():
    tail = unless_cancelled(mdp_sr.parse("exp(a) - sum_over(j, 0, n, product_over(k, 1, j, a/k))"))
    found = tail.evaluate({"a": 2, "n": np.arange(40)})
    true = [sum(2**j / math.factorial(j) for j in range(n + 1, 80)) for n in range(40)]
    assert (np.isclose(found, true, 1e-6, 0) | np.isnan(found)).all() and not np.isnan(found[:12]).any()


def test_rates_that_fall_to_nothing_at_a_bound():
    result = mdp_sr.derive(f"{EXPERIMENTS}/derivation/further.py:Repairman")
    cost = stationary_mean(4, lambda n: (18 - n) / 8, lambda n: n + 5 * (18 - n) / 8 * (n == 4))
    point = {"lam": 1 / 8, "mu": 1, "h": 1, "K": 5, "N": 18, "T": 4}
    assert result.cost.evaluate(point) == pytest.approx(cost, rel=1e-11)


def test_a_short_rule_is_explicit_and_refuses_where_it_is_not_valid():
    result = derived("n-policy")
    assert result.policy.size <= 14 and [*map(str, result.valid_if)] == ["lam/mu < 1"]
    with pytest.raises(InputError, match="makes sense only if"):
        result.policy.predict(lam=2, mu=1, h=1, K=5)
    assert result.evidence["kind"] == "sample" and "prov" not in str(result).lower()


def test_every_order_of_the_threshold_and_the_servers():
    result = derived("ManyServers")
    for c, level, lam in itertools.product((1, 2, 4), range(8), (0.7, 2, 4, 9)):
        cost = stationary_mean(
            level,
            lambda n, c=c, lam=lam: Fraction(lam) / min(n + 1, c),
            lambda n, lam=lam, level=level: n + 5 * lam * (n == level),
        )
        point = {"lam": lam, "mu": 1, "h": 1, "r": 5, "c": c, "T": level}
        assert result.cost.evaluate(point) == pytest.approx(cost, rel=1e-11), point
    assert "erlang_b" in str(result) and "not shown" not in str(result)
    for level in (0, 1, 2):  # With a server free, an admission costs just its own service.
        assert result.index["T"].evaluate({"lam": 2, "mu": 4, "h": 3, "c": 3, "T": level}) == 0.75


def test_an_index_with_an_endless_tail():
    p, level = 0.3, 6
    tail = sum((level + k) ** 2 * (1 - p) ** (k - 1) for k in range(1, 400))
    index = p * p * level * tail - p * sum(age * age for age in range(level + 1))
    assert derived("AgeSquared").index["T"].evaluate({"p": p, "w": 1, "T": level}) == pytest.approx(index)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("DiscountedAdmission", {"lam": 1.4, "mu": 1, "alpha": 0.02, "h": 1, "r": 15}),
        ("Hysteresis", {"lam": 1, "mu1": 1, "mu2": 2, "h": 1, "k": 30, "K": 40}),
        ("blending", {"lam": 14, "mu": 1, "c": 20, "wait": 0.05}),
    ],
)
def test_the_solver_agrees(name, values, tmp_path):
    result, best = derived(name), mdp_sr.solve(model_of(name)(**values))
    result.policy.save(tmp_path / "policy.json")
    policy, module = mdp_sr.load_policy(tmp_path / "policy.json"), {}
    exec(mdp_sr.export(policy, "python"), module)
    assert policy.predict(values).thresholds == best.thresholds
    assert {key: module[key](**values) for key in policy.formulas} == best.thresholds
    assert result.cost.evaluate(values | best.thresholds) == pytest.approx(best.cost, rel=1e-7)


@pytest.mark.parametrize("name", ["admission", "AgeSquared"])
def test_a_proof_lists_its_assumptions(name):
    evidence = derived(name).evidence
    assert evidence["kind"] == "proof"
    assert ("rho != 1" in evidence["assumptions"]) == (name != "AgeSquared")


def test_the_rational_check_takes_only_the_optimal_level():
    model, values = model_of("base-stock"), {"lam": 0.8, "mu": 1, "h": 1, "b": 20}
    check = Checker(Layout(model), Space(model, [values]))
    assert [level for level in range(-2, 20) if check(values, {"S": level}).is_optimal] == [13]


class Ageing(Model):
    K = Parameter(range=(5, 20))
    x = State(0, None)
    thresholds = {"T": Threshold("reset", on="x", limits=(1, None))}

    def cost_rate(self, s):
        return s.x

    def actions(self, s):
        return Action("wait"), Action("reset", allowed=s.x > 0, cost=self.K, to={"x": 0})

    def events(self, s):
        yield Event("step", 1, to={"x": s.x + 1})


class DearLater(Ageing):
    """Far in the tail, waiting on is better than a reset."""

    discount_rate = 0.1

    def actions(self, s):
        return Action("wait"), Action("reset", allowed=s.x > 0, cost=self.K + s.x**3 / 1e4, to={"x": 0})


class Curved(Ageing):
    def cost_rate(self, s):
        return s.x**1.5


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ("routing", "two long state variables"),
        ("inventory", "argument"),
        ("buffer", "Duration"),
        (Curved, "no ratio of polynomials"),
        (DearLater, "not optimal|too high"),
    ],
)
def test_refusals_say_why(model, cause):
    with pytest.raises(InputError, match=f"({cause}).*discover"):
        mdp_sr.derive(model)


def test_the_price_may_be_named():
    assert mdp_sr.derive("n-policy", price="h").prices == {"N": "h"}
    result = mdp_sr.derive("n-policy", price="mu")
    assert result.index == {} and "no index for mu" in str(result)
    with pytest.raises(InputError, match="price"):
        mdp_sr.derive("n-policy", price="fee")


def test_words_in_latex_need_no_other_package():
    lines = [Line("Stop when the λ-jobs, 5% of n^2, are many, if U >= 1.")]
    assert as_latex(lines) == (
        r"Stop when the $\lambda$-jobs, 5\% of n\textasciicircum{}2, are many, if U $\ge$ 1." + "\n"
    )


def test_a_condition_is_a_policy_like_any_other(tmp_path):
    policy, values = derived("admission").policy, {"lam": 1.3, "mu": 1, "r": 40}
    assert [policy.decide(values, n=n) for n in (5, 6)] == ["admit", "reject"]
    design = {"vary": {"lam": [0.5, 1, 2], "mu": 1, "r": [3.5, 40]}}
    assert mdp_sr.evaluate(policy, design, jobs=1).er["max"] < 1e-7
    low, high = (local := mdp_sr.sensitivity(policy, values)).stable_ranges["reject"]["r"]
    assert local.derivatives["reject"]["r"] == pytest.approx(1 / (high - low))
    assert "crossing" not in f"{local} {policy}"
    assert (low, high) == pytest.approx((float(naor(1.3, 5)), float(naor(1.3, 6))))
    assert r"{\rho}^{T + 2}" in mdp_sr.export(policy, "latex") and "$$" in derived("admission")._repr_html_()
    symbolic = mdp_sr.export(policy, "sympy")
    point = {symbolic.symbols[key]: value for key, value in (values | {"h": 1}).items()}
    assert symbolic.thresholds["reject"].subs(point) == 6
    policy.save(path := tmp_path / "policy.json")
    script = "import sys, mdp_sr; p = mdp_sr.load_policy(sys.argv[1]); p.predict(lam=1, mu=1); "
    script += "mdp_sr.export(p, 'c'); print({'flint', 'sympy', 'pandas', 'mdp_sr.solver'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True).strip() == "set()"


@pytest.mark.parametrize(("name", "is_shown"), [("admission", True), ("Hysteresis", False)])
def test_a_search_shows_an_exact_rule_only_if_it_is_short(name, is_shown, capsys):
    exact = derived(name).policy
    short = mdp_sr.ThresholdPolicy.from_formula(model_of(name), dict.fromkeys(exact.formulas, "3"))
    print_result(replace(short, provenance=exact.provenance), None, False, ["my model.py:M"])
    after = capsys.readouterr().out.partition("`mdp-sr derive 'my model.py:M'` shows it in full.\n")
    assert after[1] and ("rho**(T + 2)" in after[2] if is_shown else not after[2])


def test_the_command(tmp_path, capsys):
    from mdp_sr.cli.app import app

    (design := tmp_path / "design.toml").write_text("[vary]\nlam = [0.3, 0.6]\nmu = 1\nh = 1\nK = [9, 70]\n")
    arguments = ["derive", "n-policy", "--design", design, "--out", tmp_path, "--jobs", "1", "--json"]
    app([*map(str, arguments)], standalone_mode=False)
    shown = json.loads(capsys.readouterr().out)
    assert {"conditions", "index", "formulas", "cost", "measures", "valid_if", "evidence"} <= shown.keys()
    assert mdp_sr.parse(shown["index"]["N"]).evaluate({"lam": 0.5, "mu": 1, "h": 1, "N": 4}) == 40
    assert "The exact result" in (tmp_path / "report.html").read_text()
