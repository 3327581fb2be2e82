import json
import math
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mdp_sr
from mdp_sr import Action, Event, InputError, Model, Parameter, State, Threshold, ThresholdPolicy, growth
from mdp_sr.cli.app import main
from mdp_sr.policy.asymptotics import Law, law_of
from mdp_sr.policy.growth import Growth, with_formulas

X = 2.0 ** np.arange(24)


class Servers(Model):
    """An M/M/c queue with rejections, in which waiting costs a power of the queue."""

    lam, r = Parameter(), Parameter()
    c, p = Parameter(default=1, integer=True), Parameter(default=1)
    n = State(0, None)
    features = {"rho": "lam/c"}
    thresholds = {"T": Threshold("reject", on="n")}

    def cost_rate(self, s):
        return np.maximum(s.n - self.c, 0) ** float(self.p)

    def events(self, s):
        yield Event(
            "arrival", self.lam, choose=[Action("admit", to={"n": s.n + 1}), Action("reject", cost=self.r)]
        )
        yield Event("service", np.minimum(s.n, self.c), to={"n": s.n - 1})


class Discounted(Servers):
    """A customer who stays for ever costs 100, so at a higher price none is rejected."""

    discount_rate = 0.01


class Stopping(Model):
    """Going on earns z - n and adds one to n, so it pays until n reaches z."""

    z = Parameter()
    n, job = State(0, None), mdp_sr.Mode("on", "done")
    total_cost = True
    thresholds = {"T": Threshold("stop", on="n", at={"job": "on"})}

    def actions(self, s):
        yield Action("go on", reward=(self.z - s.n) * (s.job == "on"))
        yield Action("stop", allowed=s.job == "on", to={"job": "done", "n": 0})

    def events(self, s):
        yield Event("step", probability=1, to={"n": np.where(s.job == "on", s.n + 1, 0)})


class Matching(Model):
    """Going on costs n - r*left in each period, and changes nothing, so the threshold is r*left."""

    r, size = Parameter(), Parameter(default=8, integer=True)
    left = mdp_sr.Horizon("size")
    n = State(0, None, start=1)
    thresholds = {"T": Threshold("stop", on="n")}

    def cost_rate(self, s):
        return 0.0 * s.n

    def actions(self, s):
        yield Action("go on", cost=s.n - self.r * s.left)
        yield Action("stop")

    def events(self, s):
        yield Event("period", probability=1.0)


@pytest.mark.parametrize(
    ("model", "values", "along", "to", "kind", "exponent", "factor"),
    [
        ("n-policy", {"lam": 0.5, "mu": 1, "h": 1}, "K", math.inf, "power", 0.5, 0.5**0.5),
        ("n-policy", {"lam": 0.5, "mu": 1, "K": 10}, "h", 0, "power", -0.5, 5**0.5),
        ("n-policy", {"lam": 0.5, "mu": 1, "K": 10}, "h", math.inf, "constant", 0, 1),
        ("n-policy", {"lam": 0.5, "h": 1, "K": 100}, "mu", math.inf, "constant", 0, 10),
        ("base-stock", {"lam": 0.7, "mu": 1, "h": 1}, "b", math.inf, "log", 0, -1 / math.log(0.7)),
        ("base-stock", {"lam": 0.1, "mu": 1, "b": 1}, "h", 0, "log", 0, 1 / math.log(10)),
        ("base-stock", {"mu": 3, "h": 1, "b": 5}, "rho", 1, "power", -1, math.log(6)),
        ("admission", {"lam": 0.95, "mu": 1}, "r", math.inf, "power", 1, 0.05),
        ("admission", {"lam": 1, "mu": 1}, "r", math.inf, "power", 0.5, 2**0.5),
        ("admission", {"lam": 1.02, "mu": 1}, "r", math.inf, "log", 0, 1 / math.log(1.02)),
        (Servers, {"lam": 1, "p": 2}, "r", math.inf, "power", 1 / 3, 1.5 ** (1 / 3)),
        (Servers, {"lam": "c - sqrt(c)", "r": 3, "c": 4}, "c", math.inf, "power", 1, 1),
        ("admission", {"lam": 0.5, "mu": 1, "r": 1e6}, "r", math.inf, "power", 1, 0.5),
        ("admission", {"lam": 2, "mu": 1, "r": 1e9}, "r", math.inf, "log", 0, 1 / math.log(2)),
        (Discounted, {"lam": 1e-9, "r": 300}, "r", 0, "constant", 0, 1),
        (Matching, {"r": 2.3}, "left", math.inf, "power", 1, 2.3),
    ],
)
def test_the_laws_of_theory(model, values, along, to, kind, exponent, factor):
    (law,) = growth(model, values, along=along, to=to).growth.values()
    assert (law.kind, law.exponent) == (kind, exponent)
    assert law.factor == pytest.approx(factor, rel=0.02)


def test_a_threshold_that_becomes_infinite_has_no_law():
    law = growth(Discounted, lam=0.5, along="r").growth["T"]
    assert (law.kind, law.exponent) == ("unclear", None)
    assert "infinite" in law.note


def test_a_level_that_rounding_error_hides_is_marked_as_a_bound():
    with pytest.warns(mdp_sr.MdpSrWarning, match="reject is not exact"):
        solution = mdp_sr.solve(mdp_sr.load_model("admission")(lam=2, mu=1, r=2.0**50))
    level = solution.thresholds["reject"]
    assert 30 < level <= 49  # Naor's level is the largest n with 2**(n + 1) - n - 2 <= r.
    assert f"reject >= {int(level)}" in repr(solution)


def test_a_constant_at_a_tie_is_the_level_that_solve_gives():
    level = mdp_sr.solve(mdp_sr.load_model("n-policy")(lam=0.5, mu=1, K=112, h=1)).thresholds["N"]
    assert level in (7, 8)  # They tie, since 7*8 = 2*lam*(1 - rho)*K/h.
    assert growth("n-policy", lam=0.5, mu=1, h="K/112", along="K").growth["N"].factor == level


def test_a_process_that_stops_far_out_has_a_total():
    assert mdp_sr.solve(Stopping(z=40_000.5)).cost == pytest.approx(-(40_001**2) / 2)


def test_a_faulty_model_is_an_error_and_not_unclear():
    class Faulty(Servers):
        def cost_rate(self, s):
            return s.queue

    with pytest.raises(InputError, match="queue"):
        growth(Faulty, lam=1, along="r")


def test_a_slow_approach_to_a_bound_is_no_logarithm():
    class Bounded(Stopping):
        n = State(0, 40)

        def actions(self, s):
            yield Action("go on", reward=(math.log2(self.z) - s.n) * (s.job == "on"))
            yield Action("stop", allowed=s.job == "on", to={"job": "done", "n": 0})

        def events(self, s):
            yield Event("step", probability=1, to={"n": np.where(s.job == "on", np.minimum(s.n + 1, 40), 0)})

    law = growth(Bounded, z=2.5, along="z").growth["T"]
    assert law.kind == "unclear" and "bound" in law.note


@pytest.mark.parametrize("turn", np.geomspace(1e4, 1e8, 25))
def test_a_crossover_is_no_power_between_its_two_laws(turn):
    assert law_of(X, np.sqrt(X) + X / math.sqrt(turn), 0.05, whole=True).exponent in (None, 1)


@pytest.mark.parametrize("slower", [1, 3, 5])
def test_a_slower_term_is_within_the_error_of_a_factor(slower):
    x = 2.0 ** np.arange(1, 29)
    law = law_of(x, 5 * np.log(x) + slower * np.log(np.log(x)), 0.05, whole=True)
    assert abs(law.factor - 5) < 1.5 * law.error
    assert law.text("x", falls=False) in ("5*log(x)", "5.1*log(x)")


@pytest.mark.parametrize(
    ("text", "verdict"),
    [("r/2 + 9", "same"), ("10*r", "same order, ratio 20"), ("log(r)", "differs"), ("r*log(r)", "")],
)
def test_the_verdict_heeds_the_factor(text, verdict):
    optimum = Growth("r", math.inf, {"lam": 1, "mu": 2, "h": 1, "r": 1}, {"reject": Law("power", 1, 0.5)})
    policy = ThresholdPolicy.from_formula("admission", text)
    assert with_formulas(optimum, policy.signature, policy.formulas).verdict("reject") == verdict


@pytest.mark.parametrize("mu", [math.pi, math.e / 2, 1 / 0.77])
def test_a_limit_that_is_known_to_eleven_digits_hides_no_power(mu):
    policy = ThresholdPolicy.from_formula("base-stock", "-1/log(rho)")
    way = Growth("lam", float(f"{mu:.11g}"), {"lam": 1, "mu": mu, "h": 1, "b": 1})
    law = with_formulas(way, policy.signature, policy.formulas).formula["S"]
    assert (law.exponent, law.factor) == (-1, pytest.approx(mu, rel=0.002))


def test_a_typed_formula_needs_no_design():
    result = growth(ThresholdPolicy.from_formula(Servers, "1/(1 - rho)"), r=3, rho=0.5, along="rho", to=1)
    assert (result.formula["T"].exponent, result.verdict("T")) == (-1, "differs")


@given(
    st.sampled_from([1 / 3, 0.5, 2 / 3, 1, 2]),
    st.floats(0.5, 50),
    st.floats(-1e4, 1e4),
    st.integers(0, 2**16),
)
def test_neither_an_offset_nor_noise_hides_a_power(exponent, factor, offset, seed):
    noise = np.random.default_rng(seed).uniform(-0.03, 0.03, X.size)
    law = law_of(
        X, offset + factor * X**exponent + 3 * np.log(X) * (exponent > 0.6) + noise, 0.05, whole=True
    )
    assert (law.kind, law.exponent) == ("power", exponent)
    assert law.factor == pytest.approx(factor, rel=0.03)


@pytest.mark.parametrize(
    "text",
    [
        "r*log(r)",
        "sqrt(r*log(r))",
        "r/log(r + 1)",
        "log(r)**2",
        "sqrt(log(r))",
        "log(r)/log(log(r + 9))",
        "exp(r)",
    ],
)
def test_other_laws_are_unclear(text):
    with np.errstate(all="ignore"):
        values = mdp_sr.parse(f"20*{text}").evaluate({"r": X})
    assert law_of(X, values[np.isfinite(values)], 0.05, whole=True).kind == "unclear"


@pytest.mark.parametrize(
    ("text", "said", "agrees"),
    [
        ("100 + 2*log(r + 5)", "2*log(r)", True),
        ("r**0.47 - 3", "1*r**0.47", False),
        ("7*r/(r + 50)", "constant, 7", False),
        ("5 - r", "constant, 0", False),
        ("sqrt(9 - r)", "unclear", None),
    ],
)
def test_a_formula_beside_the_optimum(text, said, agrees):
    result = growth(ThresholdPolicy.from_formula("admission", text), lam=2, mu=1, along="r")
    assert (result.text(result.formula["reject"]), result.agrees("reject")) == (said, agrees)


@pytest.mark.parametrize(
    ("model", "values", "along", "to", "message"),
    [
        ("n-policy", {"mu": 2, "h": 1, "K": 1}, "lam", math.inf, "add --to 2"),
        ("n-policy", {"lam": 3, "mu": 2, "h": 1}, "K", math.inf, "make no sense"),
        ("n-policy", {"lam": 1, "mu": 2}, "K", math.inf, "needs h"),
        ("n-policy", {"lam": 1, "mu": 2, "h": 1, "K": 1}, "n", math.inf, "no threshold is a curve"),
        ("n-policy", {"lam": 1, "mu": 2, "h": 1, "rho": 0.5}, "K", math.inf, "leave one of those out"),
        (Servers, {"lam": 1, "r": 1}, "c", 10, "whole number"),
        ("dispatch", {}, "lam", math.inf, "an index has no growth"),
    ],
)
def test_refusals(model, values, along, to, message):
    with pytest.raises(InputError, match=message):
        growth(model, values, along=along, to=to)


def test_the_command_prints_both_laws(monkeypatch, capsys):
    line = "mdp-sr growth base-stock lam=1 mu=2 h=1 --along b --formula sqrt(b) --json"
    monkeypatch.setattr(sys, "argv", line.split())
    with pytest.raises(SystemExit, match="0"):
        main()
    found = json.loads(capsys.readouterr().out)
    assert (found["growth"]["S"]["kind"], found["formula"]["S"]["exponent"]) == ("log", 0.5)
