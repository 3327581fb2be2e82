"""What a truncation that looks wide enough can hide, and numbers that a double can lose."""

import math

import numpy as np
import pandas as pd
import pytest

import mdp_sr
from mdp_sr import (
    Action,
    ConvergenceWarning,
    Event,
    MdpSrWarning,
    Model,
    Parameter,
    PerEvent,
    State,
    Threshold,
    solve,
)
from mdp_sr.evaluation import GapEvaluator
from mdp_sr.forms.costing import PolicyEvaluator
from mdp_sr.runtime import reporting
from mdp_sr.solver import methods, widening
from mdp_sr.solver.linear import factors
from mdp_sr.solver.space import first_truncation

ONE = pd.DataFrame({"lam": [0.5], "mu": 1, "r": 10})
OTHER_FORM = pytest.mark.filterwarnings("ignore:.*not of the declared")


def queue(holding=lambda n: n, service=lambda n: 1):
    class Queue(Model):
        lam, mu, r = Parameter(), Parameter(), Parameter()
        n = State(0, None)
        thresholds = {"T": Threshold("reject", on="n")}

        def cost_rate(self, s):
            return holding(s.n)

        def events(self, s):
            choice = [Action("admit", to={"n": s.n + 1}), Action("reject", cost=self.r)]
            yield Event("arrival", self.lam, choose=choice)
            yield Event("service", self.mu * service(s.n), when=s.n > 0, to={"n": s.n - 1})

    return Queue


def queue_cost(level, holding=lambda n: n, service=lambda n: 1 + 0 * n):
    n = np.arange(level + 1.0)
    logs = np.append(0, np.cumsum(np.log(0.5 / service(n[1:]))))
    shares = np.exp(logs - logs.max())
    return (shares @ holding(n) + 5 * shares[-1]) / shares.sum()


def evaluated(model, formula, instances=ONE):
    return mdp_sr.evaluate(mdp_sr.ThresholdPolicy.from_formula(model, formula), instances, jobs=1)


@pytest.mark.parametrize(
    ("level", "shape"),
    [
        (500, {"service": lambda n: 1 / (1 + n / 150)}),
        (20_000, {"service": lambda n: 1 / (1 + n / 6000)}),  # The states between are too rare for a double.
        (300, {"holding": lambda n: 2**n}),
        (150, {"holding": lambda n: n * n * n**10}),
        (200, {"holding": lambda n: np.exp(n * n / 250)}),
        (120, {"holding": lambda n: n + 1e40 * (n > 110)}),
    ],
)
def test_a_thin_tail_that_matters(level, shape):
    model, cost = queue(**shape), queue_cost(level, **shape)
    result = evaluated(model, str(level))
    assert result.converged and result.table["cost"][0] == pytest.approx(cost, rel=1e-7)
    assert GapEvaluator(model, ONE).gaps([str(level)])[0].er == pytest.approx(result.table["er"][0], rel=1e-6)


@pytest.mark.parametrize("shape", [{"service": lambda n: 1 / (1 + n / 150)}, {"holding": lambda n: 3**n}])
def test_a_cost_that_grows_without_end_is_not_confirmed(shape):
    with pytest.warns(ConvergenceWarning, match="does not settle"):
        result = evaluated(queue(**shape), "1e9")
    assert (result.unconfirmed, result.table["cost"][0]) == (1, math.inf)


def test_a_cost_with_no_room_to_confirm_it_says_so(monkeypatch):
    instances = pd.DataFrame({"lam": [0.9], "mu": 1, "r": 10})
    monkeypatch.setattr(widening, "MAX_STATES", 260)
    with pytest.warns(ConvergenceWarning, match="not confirmed"):
        result = evaluated(queue(), "1e9", instances)
    assert not result.converged and result.table["cost"][0] == pytest.approx(9)


class Truck(Model):
    """Orders wait for a truck, which is free from F orders up."""

    K, F = Parameter(), Parameter()
    n = State(0, None)
    thresholds = {"N": Threshold("ship", on="n")}

    def cost_rate(self, s):
        return np.minimum(s.n, 1)

    def actions(self, s):
        yield Action("wait")
        yield Action("ship", allowed=s.n > 0, reward=np.where(s.n >= self.F, self.K, -0.5), to={"n": 0})

    def events(self, s):
        yield Event("order", 1, to={"n": s.n + 1})


@OTHER_FORM
def test_an_optimum_far_past_the_first_truncation():
    solution = solve(Truck(K=4000, F=3000))
    assert solution.converged and solution.cost == pytest.approx((2999 - 4000) / 3000)


@OTHER_FORM
def test_a_reward_that_sets_in_smoothly_far_out():
    def reward(n):
        return 4000 / (1 + np.exp((3000 - n) / 200)) - 0.5

    class Smooth(Truck):
        def actions(self, s):
            return [Action("wait"), Action("ship", allowed=s.n > 0, reward=reward(s.n), to={"n": 0})]

    n = np.arange(1, 10_000)
    assert solve(Smooth(K=1, F=1)).cost == pytest.approx(((n - 1 - reward(n)) / n).min())


@OTHER_FORM
def test_a_rule_that_beats_the_optimum_reopens_it():
    class Opaque(Truck):
        def actions(self, s):
            reward = np.interp(s.n, [self.F - 1, self.F], [-0.5, self.K])
            return [Action("wait"), Action("ship", allowed=s.n > 0, reward=reward, to={"n": 0})]

    instances = pd.DataFrame({"K": [1e5], "F": 60_000})  # Further than code with no description is read.
    assert solve(Opaque(K=1e5, F=60_000)).cost == pytest.approx(0.5)
    row = evaluated(Opaque, "60000", instances).table.iloc[0]
    assert row["converged"]
    assert (row["optimal_cost"], row["er"]) == pytest.approx(((59_999 - 1e5) / 60_000, 0), abs=1e-7)


def test_a_model_need_not_be_defined_far_from_where_it_is_used():
    table = np.arange(150.0)
    best = min(map(queue_cost, range(20)))
    assert solve(queue(holding=lambda n: table[n])(lam=0.5, mu=1, r=10)).cost == pytest.approx(best)


def test_five_thousand_servers():
    def service(n):
        return np.minimum(n, 5000)

    with pytest.warns(MdpSrWarning, match="never optimal"):
        solution = solve(queue(holding=service, service=service)(lam=4500, mu=1, r=2))
    assert solution.converged and solution.cost == pytest.approx(4500)


@pytest.mark.parametrize("constant", [0, 1e6, 1e9])
def test_a_constant_changes_neither_the_threshold_nor_the_warning(constant):
    class Odd(queue(holding=lambda n: n + constant)):
        def events(self, s):
            price = np.where(s.n == 8, 17.2, 10)
            yield Event(
                "arrival", 0.5, choose=[Action("admit", to={"n": s.n + 1}), Action("reject", cost=price)]
            )
            yield Event("service", 1, when=s.n > 0, to={"n": s.n - 1})

    with pytest.warns(MdpSrWarning, match="not of the declared threshold form.*n=8"):
        solution = solve(Odd(lam=1, mu=1, r=1))
    assert solution.thresholds == {"T": np.argmin([*map(queue_cost, range(8))])}


def test_rewards_that_nearly_cancel_costs_get_a_note_and_the_gap():
    best = min(map(queue_cost, range(20)))
    with pytest.warns(MdpSrWarning, match="nearly cancel.*absolute gap"):
        result = evaluated(queue(holding=lambda n: n - best + 1e-4), "1")
    assert result.absolute_gap["max"] == pytest.approx(queue_cost(1) - best)


def test_a_method_that_stops_early_gives_no_bound(monkeypatch):
    monkeypatch.setattr(methods, "MAX_SWEEPS", 50)
    with pytest.warns(ConvergenceWarning):
        solution = solve(mdp_sr.load_model("base-stock")(lam=0.995, mu=1, h=1, b=5), method="vi")
    assert solution.error_bound == math.inf


def test_never_optimal_is_one_line_with_a_count():
    instances = pd.DataFrame({"lam": 0.5, "mu": 1, "r": [0.1, 10, 20]})
    with pytest.warns(MdpSrWarning, match="never optimal in 2 of 3 instances") as caught:
        mdp_sr.solve_many(queue(holding=lambda n: np.minimum(n, 1)), instances, jobs=1)
    assert len(caught) == 1


@OTHER_FORM
def test_limits_hold_wherever_a_rule_is_costed():
    class Capped(queue()):
        thresholds = {"T": Threshold("reject", on="n", limits=(2, "3*mu"))}

    best = min(map(queue_cost, range(20)))
    assert evaluated(Capped, "0").table["cost"][0] == pytest.approx(queue_cost(2))
    for text in ("5", "40"):
        assert GapEvaluator(Capped, ONE).gaps([text])[0].er == pytest.approx(100 * (queue_cost(3) / best - 1))


def test_a_measure_for_each_event():
    class Impatient(queue()):
        def events(self, s):
            yield Event(
                "arrival", 1 + s.n, choose=[Action("admit", to={"n": s.n + 1}), Action("reject", cost=1)]
            )
            yield Event("service", 4, when=s.n > 0, to={"n": s.n - 1})

        def measures(self, s, taken):
            return {"full": taken("reject"), "lost": PerEvent("arrival", taken("reject"))}

    measures = evaluated(Impatient, "2").measures  # The times in 0, 1 and 2 are as 8, 2 and 1.
    assert (measures["full"]["policy"], measures["lost"]["policy"]) == pytest.approx((1 / 11, 3 / 15))


class Series(Model):
    """Three stations in series. Where nothing is rejected, each is an M/M/1 queue (Burke 1956)."""

    lam = Parameter()
    a, b, c = State(0, None), State(0, None), State(0, None)
    thresholds = {"T": Threshold("reject", on="a")}

    def cost_rate(self, s):
        return s.a + s.b + s.c**2

    def events(self, s):
        yield Event(
            "arrival", self.lam, choose=[Action("admit", to={"a": s.a + 1}), Action("reject", cost=20)]
        )
        yield Event("first", 1, when=s.a > 0, to={"a": s.a - 1, "b": s.b + 1})
        yield Event("second", 2, when=s.b > 0, to={"b": s.b - 1, "c": s.c + 1})
        yield Event("third", 1, when=s.c > 0, to={"c": s.c - 1})


def test_three_unbounded_queues_are_each_widened_as_far_as_they_need():
    instance = Series(lam=0.5)
    costing = PolicyEvaluator(instance, solve(instance).truncation).of({"T": mdp_sr.parse("1e9")}, "nearest")
    assert costing.converged and costing.cost == pytest.approx(1 + 1 / 3 + 3, rel=1e-8)
    a, b, _ = costing.finest.system.space.truncation
    assert b.high < 0.7 * a.high


def test_iteration_does_not_stall_on_a_long_line():
    class Four(Series):
        """It pays for the last station's busy time, which is the flow through the first, an M/M/1/3 queue."""

        a, b, c, d = State(0, 8), State(0, 47), State(0, 48), State(0, 50)

        def cost_rate(self, s):
            return s.d > 0

        def events(self, s):
            admit = Action("admit", allowed=s.a < 8, to={"a": s.a + 1})
            yield Event("arrival", self.lam, choose=[admit, Action("reject")])
            yield Event("first", 1, when=s.a > 0, to={"a": s.a - 1, "b": np.minimum(s.b + 1, 47)})
            yield Event("second", 1, when=s.b > 0, to={"b": s.b - 1, "c": np.minimum(s.c + 1, 48)})
            yield Event("third", 1, when=s.c > 0, to={"c": s.c - 1, "d": np.minimum(s.d + 1, 50)})
            yield Event("fourth", 1, when=s.d > 0, to={"d": s.d - 1})

    instance = Four(lam=0.7)
    costing = PolicyEvaluator(instance, first_truncation(instance)).of({"T": mdp_sr.parse("3")}, "nearest")
    assert costing.cost == pytest.approx(0.7 * (1 - 0.7**3) / (1 - 0.7**4), rel=1e-8)


@OTHER_FORM
@pytest.mark.parametrize("discount", [None, 1e-6, 0.1])
def test_iteration_agrees_with_elimination(discount, monkeypatch):
    instance = type("Wide", (Series,), {"discount_rate": discount, "c": State(0, None, cap=14)})(lam=0.6)
    direct = solve(instance)
    monkeypatch.setattr(factors, "_MOST_STATES_TO_FALL_BACK", 0)
    monkeypatch.setattr(factors, "_suits_iteration", lambda *shape: True)
    iterated = solve(instance)
    assert (iterated.cost, iterated.thresholds) == (pytest.approx(direct.cost, rel=1e-10), direct.thresholds)


def test_a_long_solve_shows_its_truncation(monkeypatch, capsys):
    monkeypatch.setattr(reporting, "QUIET_SECONDS", 0)
    solve(Series(lam=0.5))
    assert "a 0..10, b 0..10, c 0..10" in capsys.readouterr().err


def test_a_crowded_edge_is_no_instability_where_the_cost_must_settle():
    class Batch(Model):
        total_cost = True
        x, y = State(0, 1000, start=1000), State(0, None)

        def cost_rate(self, s):
            return s.y

        def events(self, s):
            yield Event("first", 1.0 * s.x, to={"x": s.x - 1, "y": s.y + 1})
            yield Event("second", 0.1 * s.y, to={"y": s.y - 1})

    class InfiniteServers(Model):
        n = State(0, None)

        def cost_rate(self, s):
            return s.n

        def events(self, s):
            yield Event("arrival", 70_000, to={"n": s.n + 1})
            yield Event("service", 1.0 * s.n, to={"n": s.n - 1})

    assert [solve(model()).cost for model in (Batch, InfiniteServers)] == pytest.approx([10_000, 70_000])
