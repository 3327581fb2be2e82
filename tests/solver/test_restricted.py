"""Hidden variables and limits, against enumeration, linear programs and closed forms."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

import mdp_sr
from mdp_sr import Action, Event, InputError, Mode, Model, Parameter, PerEvent, State, Threshold
from mdp_sr.models import load_model

Buffer, Blending = load_model("buffer"), load_model("blending")
ROOM = 12


def stationary(rates):
    generator = rates - np.diag(rates.sum(axis=1))
    system = np.vstack([generator.T, np.ones(len(rates))])
    return np.linalg.lstsq(system, np.eye(len(rates) + 1)[-1], rcond=None)[0]


@pytest.mark.parametrize(
    ("rho", "scv", "eps", "size", "number", "blocking", "plain_blocking"),
    [
        (0.8, 1, 0.01, 14, 3.45298815, 0.009116864, 0.00912),
        (0.8, 0.25, 0.01, 10, 2.496301888, 0.007451759, 0.00180),
        (0.8, 4, 0.01, 33, 7.320306854, 0.009654947, 0.0573),
        (0.95, 4, 0.001, 192, 42.37476075, 0.0009862994, 0.0122),
    ],
)
def test_buffer(rho, scv, eps, size, number, blocking, plain_blocking):
    values = {"lam": rho, "mu": 1, "scv": scv, "eps": eps}
    solution = mdp_sr.solve(Buffer(**values))
    assert solution.thresholds == {"K": size}
    assert solution.cost == pytest.approx(number, rel=1e-6)
    assert solution.measures["blocking_probability"] == pytest.approx(blocking, rel=1e-6)
    plain = mdp_sr.ThresholdPolicy.from_formula(Buffer, Buffer.baselines["M/M/1 size"])
    result = mdp_sr.evaluate(plain, pd.DataFrame([values]))
    assert result.measures["blocking_probability"]["policy"] == pytest.approx(plain_blocking, rel=5e-3)
    assert result.er["missed"] == 100 * (plain_blocking > eps)
    assert result.er["worst_miss"] == pytest.approx(max(100 * (plain_blocking / eps - 1), 0), rel=5e-3)
    # Too small a buffer is cheaper than the reference, and must not look dearer.
    assert np.sign(round(result.er["mean"], 6)) == np.sign(1 - scv)


@settings(max_examples=15)
@given(st.floats(0.1, 0.95), st.floats(-9, -1))
def test_with_exponential_times_the_buffer_has_the_m_m_1_size(rho, digits):
    eps = 10**digits
    size = math.ceil(math.log(eps / (1 - rho + rho * eps)) / math.log(rho) - 1e-9)
    assert mdp_sr.solve(Buffer(lam=rho, mu=1, eps=eps)).thresholds == {"K": size}


@pytest.mark.parametrize(
    ("lam", "mu", "c", "wait", "threshold", "outbound", "mean_wait"),
    [
        (0.5, 1 / 3, 5, 0.2, 2, 0.6511627907, 0.089701),
        (10, 1, 15, 0.05, 10, 2.858638743, 0.04759638),
        (80, 1, 100, 0.01, 91, 15.62048377, 0.009491348),
        (400, 1, 440, 0.005, 420, 30.23486731, 0.004789573),
    ],
)
def test_blending(lam, mu, c, wait, threshold, outbound, mean_wait):
    solution = mdp_sr.solve(Blending(lam=lam, mu=mu, c=c, wait=wait))
    assert solution.thresholds == {"T": threshold}
    assert solution.cost == pytest.approx(-outbound, rel=1e-6)
    assert solution.measures["mean_wait"] == pytest.approx(mean_wait, rel=1e-5)


def test_the_design_of_blending_leaves_twice_the_erlang_c_wait():
    rows = mdp_sr.load_design("blending").instances()
    ratios = []
    for lam, mu, c, wait in rows[["lam", "mu", "c", "wait"]].itertuples(index=False):
        blocking = 1.0
        for servers in range(1, int(c) + 1):
            blocking = lam / mu * blocking / (servers + lam / mu * blocking)
        waits = blocking / (1 - lam / (c * mu) * (1 - blocking))
        ratios.append(wait * (c * mu - lam) / waits)
    assert 1.98 < min(ratios) < 2.1


@pytest.mark.parametrize(
    "instance",
    [Buffer(lam=2, mu=1, eps=0.1), Blending(lam=9, mu=1, c=10, wait=0.01)],
    ids=["buffer", "blending"],
)
def test_a_limit_that_no_rule_keeps_is_said_plainly(instance):
    with pytest.raises(InputError, match=r"no value of \w keeps the limit .* loosen the limit"):
        mdp_sr.solve(instance)


class Bursts(Model):
    """Arrivals come in bursts that the gate cannot see."""

    r = Parameter(at_least=0)
    eps = Parameter(default=1)
    n = State(0, ROOM)
    mood = Mode("calm", "burst", hidden=True)
    thresholds = {"K": Threshold("reject", on="n")}

    def cost_rate(self, s):
        return s.n

    def events(self, s):
        admit = Action("admit", allowed=s.n < ROOM, to={"n": s.n + 1})
        rate = np.where(s.mood == "burst", 1.5, 0.3)
        yield Event("arrival", rate, choose=[admit, Action("reject", cost=self.r)])
        yield Event("service", 1, when=s.n > 0, to={"n": s.n - 1})
        yield Event(
            "change",
            np.where(s.mood == "burst", 0.3, 0.1),
            to={"mood": np.where(s.mood == "burst", "calm", "burst")},
        )

    def measures(self, s, taken):
        return {"lost": PerEvent("arrival", taken("reject"))}


class LimitedBursts(Bursts):
    subject_to = ["lost <= eps"]


class SeenBursts(LimitedBursts):
    mood = Mode("calm", "burst")


STATES = list(itertools.product(range(ROOM + 1), range(2)))
ARRIVALS = np.array([(0.3, 1.5)[mood] for _, mood in STATES])
NUMBERS = np.array([n for n, _ in STATES])


def burst_rates(admits):
    rates = np.zeros((len(STATES),) * 2)
    for at, (n, mood) in enumerate(STATES):
        rates[at, at ^ 1] = (0.1, 0.3)[mood]
        if n:
            rates[at, at - 2] = 1
        if n < ROOM and admits[at]:
            rates[at, at + 2] = ARRIVALS[at]
    return rates


def burst_rule(levels, r):
    """The cost and the share lost, with a level for each mood."""
    admits = np.array([n < min(levels[mood], ROOM) for n, mood in STATES])
    shares = stationary(burst_rates(admits))
    lost = shares @ (ARRIVALS * ~admits)
    return shares @ NUMBERS + r * lost, lost / (shares @ ARRIVALS)


def burst_program(r, eps):
    """The least cost of any randomised policy, over the time spent in each state admitting and rejecting."""
    flows = [burst_rates(np.full(len(STATES), admits)) for admits in (True, False)]
    balance = np.hstack([(rates - np.diag(rates.sum(axis=1))).T for rates in flows])
    lost = np.concatenate([ARRIVALS * (NUMBERS == ROOM), ARRIVALS])
    return linprog(
        np.tile(NUMBERS, 2) + r * lost,
        [lost - eps * np.tile(ARRIVALS, 2)],
        [0],
        np.vstack([balance, np.ones(2 * len(STATES))]),
        np.eye(len(STATES) + 1)[-1],
    ).fun


@settings(max_examples=10)
@given(st.floats(2, 12), st.sampled_from([1, 0.3, 0.1, 0.03]))
def test_the_reference_is_the_best_blind_level_and_the_bound_is_the_linear_program(r, eps):
    results = [burst_rule((level, level), r) for level in range(ROOM + 1)]
    solution = mdp_sr.solve(LimitedBursts(r=r, eps=eps) if eps < 1 else Bursts(r=r))
    assert solution.cost == pytest.approx(min(cost for cost, lost in results if lost <= eps), rel=1e-8)
    assert solution.all_seeing_cost == pytest.approx(burst_program(r, eps), rel=1e-6)


@pytest.mark.parametrize(("r", "eps"), [(3, 0.1), (0, 0.05), (6, 0.2)])
def test_a_curve_under_a_limit_is_the_best(r, eps):
    results = [burst_rule(levels, r) for levels in itertools.product(range(ROOM + 1), repeat=2)]
    least = min(cost for cost, lost in results if lost <= eps)
    solution = mdp_sr.solve(SeenBursts(r=r, eps=eps))
    cost, lost = burst_rule(solution.thresholds["K"], r)
    assert solution.cost == pytest.approx(cost) and lost <= eps
    assert solution.all_seeing_cost - 1e-9 <= least == pytest.approx(solution.cost)


class TwoClasses(Model):
    eps = Parameter()
    n = State(0, ROOM)
    thresholds = {"A": Threshold("reject a", on="n"), "B": Threshold("reject b", on="n")}
    subject_to = ["lost_a <= eps", "served_b >= 0.6"]

    def cost_rate(self, s):
        return s.n

    def events(self, s):
        for kind in "ab":
            admit = Action(f"admit {kind}", allowed=s.n < ROOM, to={"n": s.n + 1})
            yield Event(kind, 0.45, choose=[admit, Action(f"reject {kind}")])
        yield Event("service", 1, when=s.n > 0, to={"n": s.n - 1})

    def measures(self, s, taken):
        return {"lost_a": taken("reject a"), "served_b": taken("admit b")}


@pytest.mark.parametrize("eps", [0.1, 0.01])
def test_two_thresholds_under_two_limits(eps):
    def results(a, b):
        shares = np.cumprod([1.0] + [0.45 * (n < a) + 0.45 * (n < b) for n in range(ROOM)])
        shares /= shares.sum()
        keeps = shares[a:].sum() <= eps and shares[:b].sum() >= 0.6
        return shares @ np.arange(ROOM + 1) if keeps else math.inf

    a, b = min(itertools.product(range(ROOM + 1), repeat=2), key=lambda levels: results(*levels))
    solution = mdp_sr.solve(TwoClasses(eps=eps))
    assert solution.thresholds == {"A": a, "B": b}
    assert solution.cost == pytest.approx(results(a, b))


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"subject_to": ["lots <= eps"]}, "'lots', which is no measure: use one of lost"),
        ({"subject_to": ["lost <= n"]}, "uses the state variable n"),
        ({"subject_to": ["2*lost <= eps"]}, "compare one measure with a bound"),
        ({"n": State(0, ROOM, hidden=True)}, "'n', which is hidden"),
    ],
)
def test_a_bad_declaration_is_named(members, message):
    with pytest.raises(InputError, match=message):
        mdp_sr.solve(type("Bad", (Bursts,), members)(r=1))


def test_a_formula_may_not_use_a_hidden_variable():
    with pytest.raises(InputError, match="mood"):
        mdp_sr.ThresholdPolicy.from_formula(Bursts, "3 + mood")


@pytest.mark.parametrize(
    ("lam", "c", "eps"), [(0.95, 1, 1e-9), (0.8, 1, 1e-12), (80, 100, 1e-8), (30, 100, 1e-8)]
)
def test_the_room_for_a_very_rare_loss_is_the_least_that_keeps_it(lam, c, eps):
    law = np.cumprod(np.append(1, lam / np.minimum(np.arange(1, 500), c)))
    least = np.argmax(law / law.cumsum() <= eps)
    assert mdp_sr.solve(load_model("buffer")(lam=lam, mu=1, c=c, eps=eps)).thresholds == {"K": least}
