"""Totals until the end, and finite horizons, against backward induction and closed forms."""

import math
import warnings

import numpy as np
import pandas as pd
import pytest

import mdp_sr
from mdp_sr import (
    Action,
    Argument,
    ConvergenceWarning,
    Event,
    Horizon,
    InputError,
    Mode,
    Model,
    Parameter,
    State,
    Threshold,
    ThresholdPolicy,
    evaluate,
    solve,
)

pytestmark = pytest.mark.filterwarnings("error::mdp_sr.runtime.MdpSrWarning")


class Sale(Model):
    """Offers are uniform on 1..M, and each costs c."""

    M = Parameter(integer=True, range=(10, 30))
    c = Parameter(at_least=0, default=1)
    x = State(0, "M")
    house = Mode("for sale", "sold")
    total_cost = True
    thresholds = {"T": Threshold("accept", on="x", at={"house": "for sale"})}

    def actions(self, s):
        yield Action("wait", cost=self.c * (s.house == "for sale"))
        yield Action("accept", allowed=s.house == "for sale", reward=s.x, to={"house": "sold", "x": 0})

    def events(self, s):
        for offer in range(1, self.M + 1):
            yield Event("offer", probability=1 / self.M, to={"x": np.where(s.house == "sold", 0, offer)})


class Deadline(Sale):
    N = Parameter(capacity=True, default=8)
    beta = Parameter(default=1, at_least=0)
    left = Horizon("N")
    discount_factor = "beta"

    def final_cost(self, s):
        return -0.5 * s.x


def sale_cost(level, M=20, c=1):
    return c * M / (M - level + 1) - (level + M) / 2


def backward_induction(M, c, N, beta, rule=None):
    offers, levels = np.arange(M + 1), []
    values = 0.5 * offers
    for left in range(1, N + 1):
        waiting = beta * values[1:].mean() - c
        levels.append(rule(left) if rule else max(math.ceil(waiting), 0))
        values = np.where(offers >= levels[-1], offers, waiting)
    return -values[0], levels


@pytest.mark.parametrize("method", ["pi", "vi", "hiive"])
def test_the_total_until_the_end(method):
    solution, best = solve(Sale(M=20), method=method), min(range(1, 21), key=sale_cost)
    assert (solution.cost, solution.thresholds) == (pytest.approx(sale_cost(best), rel=1e-12), {"T": best})


def test_a_rule_that_never_ends_costs_infinity():
    instances = pd.DataFrame({"M": [20, 5]})
    with pytest.warns(ConvergenceWarning, match="1 of 2.*never end"):
        result = evaluate(ThresholdPolicy.from_formula(Sale, "10"), instances, simulate=True, jobs=1)
    assert result.table["cost"].tolist() == [pytest.approx(sale_cost(10)), math.inf]
    assert result.simulation["cost"][0] == pytest.approx(sale_cost(10), rel=0.01)


def test_a_process_that_cannot_end_has_no_total():
    endless = type("Endless", (mdp_sr.load_model("admission"),), {"total_cost": True})
    with pytest.warns(ConvergenceWarning, match="never ends"):
        assert not solve(endless(lam=1, mu=2)).converged


def test_a_total_in_continuous_time_with_an_unbounded_variable():
    class BusyPeriod(mdp_sr.load_model("admission")):
        n = State(0, None, start=1)
        discount_rate = 0

        def events(self, s):
            choice = [Action("admit", to={"n": s.n + 1}), Action("reject", cost=self.r)]
            yield Event("arrival", self.lam, when=s.n > 0, choose=choice)
            yield Event("service", self.mu, when=s.n > 0, to={"n": s.n - 1})

    result = evaluate(
        ThresholdPolicy.from_formula(BusyPeriod, "1e9"), {"vary": {"lam": 0.9, "mu": 1, "r": 30}}
    )
    assert result.table["cost"][0] == pytest.approx(1 / 0.1**2, rel=1e-8)
    assert result.measures["mean_in_system"]["policy"] == pytest.approx(1 / 0.1)


@pytest.mark.parametrize("beta", [1, 0.9, 0])
def test_a_finite_horizon(beta):
    cost, levels = backward_induction(20, 0.3, 8, beta)
    solution = solve(Deadline(M=20, c=0.3, beta=beta))
    assert (solution.cost, solution.thresholds) == (pytest.approx(cost, abs=1e-12), {"T": levels})


def test_the_time_left_is_an_input_to_the_formula():
    policy = ThresholdPolicy.from_formula(Deadline, "M*(1 - 0.8/left)")
    levels = policy.predict(M=20).thresholds["T"]
    assert list(levels[:3]) == [4, 12, 15]
    cost, _ = backward_induction(20, 1, 8, 1, lambda left: levels[left - 1])
    result = evaluate(policy, {"vary": {"M": 20}}, simulate=True, jobs=1)
    assert result.table["cost"][0] == pytest.approx(cost)
    assert result.simulation["cost"][0] == pytest.approx(cost, rel=0.01)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"later": Horizon(3)}, "two horizons"),
        ({"left": State(0, 3)}, "final_cost is paid at the end of a horizon"),
        ({"events": lambda self, s: [Event("tick", probability=1, to={"left": 1})]}, "counts itself down"),
        ({"events": lambda self, s: [Event("tick", 1)], "discount_factor": None}, "left counts periods"),
        (
            {"actions": lambda self, s: [Action("accept"), Action("accept", cost=1)]},
            "'accept' is offered twice",
        ),
    ],
)
def test_mistakes(members, message):
    with pytest.raises(InputError, match=message):
        solve(type("Broken", (Deadline,), members)(M=5))


def test_an_argument_with_no_threshold_is_the_critical_fractile():
    class Stock(Model):
        b = Parameter()
        x = State(None, None)
        thresholds = {"S": Argument("order")}

        def actions(self, s):
            yield Action("wait")
            for level in range(12):
                yield Action("order", argument=level, allowed=s.x < level, to={"x": level})

        def events(self, s):
            for demand in range(10):
                left = s.x - demand
                yield Event("demand", probability=0.1, cost=np.maximum(left, -self.b * left), to={"x": left})

    assert solve(Stock(b=3)).thresholds == {"S": 7}
    result = evaluate(ThresholdPolicy.from_formula(Stock, "b"), {"vary": {"b": 3}}, jobs=1)
    assert result.table["cost"][0] == pytest.approx((6 + 3 * 21) / 10)


def test_a_discovered_policy_is_costed_as_it_predicts():
    warnings.simplefilter("ignore", mdp_sr.MdpSrWarning)  # The search is cut short.
    policy = mdp_sr.discover(Deadline, {"vary": {"M": list(range(12, 24)), "N": 5}}, time_limit=3, jobs=1)
    levels = policy.predict(M=20, N=5).thresholds["T"]
    cost, _ = backward_induction(20, 1, 5, 1, lambda left: levels[left - 1])
    assert evaluate(policy, {"vary": {"M": 20, "N": 5}}, jobs=1).table["cost"][0] == pytest.approx(cost)
