"""Regions that a system hardly ever leaves. Birth-death sums give the costs."""

from itertools import accumulate, product

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from mdp_sr import (
    Action,
    ConvergenceWarning,
    Duration,
    Event,
    InputError,
    Model,
    Parameter,
    State,
    Threshold,
    ThresholdPolicy,
    evaluate,
    solve,
)

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*not of the declared", "ignore:.*never optimal", "ignore:.*several closed classes"
)


def jammed(sign):
    """From a length of D the cost rate is `far`, and the server slows down. It counts up or down from 0."""

    class Jam(Model):
        D, slow, far = Parameter(integer=True), Parameter(at_least=0), Parameter()
        n = State(0, None) if sign > 0 else State(None, 0)
        thresholds = {"T": Threshold("reject", on="n", direction="above" if sign > 0 else "below")}

        def cost_rate(self, s):
            return np.where(sign * s.n >= self.D, self.far, sign * s.n)

        def events(self, s):
            choices = [Action("admit", to={"n": s.n + sign}), Action("reject", cost=10)]
            yield Event("arrival", 0.8, when=sign * s.n < 2 * self.D, choose=choices)
            rate = np.where(sign * s.n < self.D, 1, self.slow)
            yield Event("service", rate, when=s.n != 0, to={"n": s.n - sign})

    return Jam


def naor(level):
    law = 0.8 ** np.arange(level + 1)
    return (law @ np.arange(level + 1) + 8 * law[-1]) / law.sum()


NEAR = min(map(naor, range(20)))


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("length", [200, 4000])
@pytest.mark.parametrize(
    ("slow", "far", "cost"),
    # The far end outweighs the near one if 0.8 * 0.8/slow > 1.
    [(0, 1, 1), (0.1, 1, 1), (0.5, 1, 1), (0.7, 1, NEAR), (0, 9, NEAR), (0.1, 9, NEAR)],
)
def test_a_cheap_region_behind_a_climb_counts_if_it_holds_the_system(sign, length, slow, far, cost):
    solution = solve(jammed(sign)(D=length, slow=slow, far=far))
    assert solution.converged
    assert solution.cost == pytest.approx(cost, rel=1e-6)
    assert solution.thresholds["T"] == (None if cost == 1 else 4 * sign)


@pytest.mark.parametrize("length", [100, 4000])
def test_a_region_that_only_its_own_decisions_make_cheap(length):
    class Earning(jammed(1)):
        thresholds = {}

        def actions(self, s):
            yield Action("idle")
            yield Action("earn", allowed=s.n > 1.5 * self.D, cost_rate=-49)

    assert solve(Earning(D=length, slow=0.1, far=50)).cost == pytest.approx(1)


class TwoEnds(Model):
    D = Parameter(integer=True)
    n = State("-D", "D", start=0)

    def cost_rate(self, s):
        return np.select([s.n == self.D, s.n == -self.D], [1, 7], 3)

    def events(self, s):
        yield Event("up", np.where(s.n < 0, 1, 0.5), when=abs(s.n) < self.D, to={"n": s.n + 1})
        yield Event("down", np.where(s.n > 0, 1, 0.5), when=abs(s.n) < self.D, to={"n": s.n - 1})


def test_the_chance_of_each_end_is_right_or_not_given():
    assert solve(TwoEnds(D=500)).cost == pytest.approx(4)
    with pytest.warns(ConvergenceWarning):
        assert np.isnan(solve(TwoEnds(D=2000)).cost)


def mean_cost(up, down, cost):
    return softmax(np.append(0, np.cumsum(np.log(up[:-1] / down[1:])))) @ cost


def stepped(ends, services, costs, arrival=1.0):
    """An admission queue whose service rate and cost rate change at `ends`. The last of them is its room."""

    def along(values, n):
        return np.array(values)[np.searchsorted(ends[:-1], n, "right")]

    class Steps(Model):
        n = State(0, ends[-1])
        thresholds = {"K": Threshold("reject", on="n")}

        def cost_rate(self, s):
            return 0.01 * s.n + along(costs, s.n)

        def events(self, s):
            admit = Action("admit", allowed=s.n < ends[-1], to={"n": s.n + 1})
            yield Event("arrival", arrival, choose=[admit, Action("reject", cost=8)])
            yield Event("service", along(services, s.n), when=s.n > 0, to={"n": s.n - 1})

    def cost_at(level):
        n = np.arange(level + 1)
        return mean_cost(np.ones(n.size), along(services, n), 0.01 * n + along(costs, n) + 8 * (n == level))

    return Steps, cost_at


@pytest.mark.parametrize("seed", range(12))
def test_the_level_that_makes_the_cheapest_well_just_deep_enough(seed):
    rng = np.random.default_rng(seed)
    ends = np.cumsum(rng.integers(40, 400, 4)).tolist()
    model, cost_at = stepped(
        ends, rng.uniform([1.1, 0.3, 1.1, 0.3], [2, 0.7, 3, 2]), rng.uniform([15, 1, 1, 1], 30)
    )
    solution = solve(model())
    assert solution.converged
    assert solution.cost == pytest.approx(min(map(cost_at, range(ends[-1] + 1))), rel=1e-9)


def test_the_best_level_under_phases_lies_in_a_well():
    model, _ = stepped([110, 227, 300], [1.58, 0.37, 1.95], [16, 5, 25], Duration(1, 0.5))

    def cost_at(level):
        """State 2n + phase. Eliminating states without a subtraction keeps the digits of the law."""
        size = 2 * level + 2
        n, rates = np.arange(size) // 2, 2 * np.eye(size, k=1)
        rates[-1, -2] = 2
        rates += np.diag(np.select([n < 110, n < 227], [1.58, 0.37], 1.95)[2:], -2)
        for last in range(size - 1, 0, -1):
            rates[:last, last] /= rates[last, :last].sum()
            rates[:last, :last] += np.outer(rates[:last, last], rates[last, :last])
        law = np.ones(size)
        for state in range(1, size):
            law[state] = law[:state] @ rates[:state, state]
        return (law @ (0.01 * n + np.select([n < 110, n < 227], [16, 5], 25)) + 16 * law[-1]) / law.sum()

    solution = solve(model())
    level = solution.thresholds["K"]
    assert 110 < level < 227
    assert solution.cost == pytest.approx(cost_at(level), rel=1e-9)
    assert solution.cost <= min(map(cost_at, [0, 5, 150, level - 1, level + 1, 226])) * (1 + 1e-9)


def stiff(rare, fates, discount):
    """A queue a million million times as fast as its modes. Its second server also hastens mode 1."""

    class Stiff(Model):
        n, y = State(0, 8), State(0, 2)
        if discount:
            discount_rate = discount

        def cost_rate(self, s):
            return s.n + 20 * (s.y == (2 if fates else 1))

        def actions(self, s):
            yield Action("one")
            yield Action("two", cost_rate=3)

        def events(self, s):
            yield Event("arrival", 700, when=s.n < 8, to={"n": s.n + 1})
            yield Event("service", 1000, when=s.n > 0, to={"n": s.n - 1})
            yield Event("second", 1000, during="two", when=s.n > 0, to={"n": s.n - 1})
            yield Event("sooner", rare, during="two", when=s.y == 0, to={"y": 1})
            yield Event("one", rare, when=s.y == 0, to={"y": 1})
            yield Event("two", rare, when=s.y == (0 if fates else 1), to={"y": 2 if fates else 0})

    return Stiff


@pytest.mark.parametrize("rare", [1e-9, 1e-14])
@pytest.mark.parametrize(("fates", "discount"), [(False, 0), (True, 0), (False, 1), (True, 1)])
def test_rare_changes_of_mode_hide_no_decision(rare, fates, discount):
    """Within a mode the queue is as good as stationary, so the modes form a small chain of their own."""
    n = np.arange(9)
    up, tables = np.full(9, 700), np.array([*product((0, 1), repeat=9)])
    rules = np.array([[mean_cost(up, 1000 * (1 + on), part) for part in (n + 3 * on, on)] for on in tables])
    own, sooner, best = rules[:, 0], 1 + rules[:, 1], rules[:, 0].min()
    if not discount:
        costs = best + 20 / (sooner + 1) if fates else (own + sooner * (best + 20)) / (1 + sooner)
    elif fates:
        costs = (own + sooner * best + best + 20) / (sooner + 2) / rare
    else:
        costs = (own + sooner * (best + 20) / 2) / (1 + sooner / 2) / rare
    assert solve(stiff(rare, fates, discount * rare)()).cost == pytest.approx(costs.min(), rel=1e-8)


class Collapse(Model):
    D = Parameter()
    n = State(0, None)
    thresholds = {"K": Threshold("reject", on="n")}
    choices = 2

    def cost_rate(self, s):
        return s.n

    def events(self, s):
        choices = [Action("admit", to={"n": s.n + 1}), Action("reject", cost=20)]
        yield Event("arrival", 0.3, choose=choices[: self.choices])
        yield Event("service", np.where(s.n < self.D, 1, 0.1), when=s.n > 0, to={"n": s.n - 1})


@pytest.mark.parametrize(("level", "cost"), [(180_000, 180_003.5), (40_000, 3 / 7), (1000, 3 / 7)])
def test_a_rule_that_lets_a_far_collapse_grow_pays_for_it(level, cost):
    result = evaluate(ThresholdPolicy.from_formula(Collapse, str(level)), pd.DataFrame({"D": [3e4]}), jobs=1)
    assert result.table["cost"].item() == pytest.approx(cost)


def test_a_collapse_out_of_reach_is_refused_unless_a_decision_can_stop_it():
    assert solve(Collapse(D=1e8)).cost == pytest.approx(3 / 7)
    with pytest.raises(InputError, match="drifts outwards at large n"):
        solve(type("Open", (Collapse,), {"choices": 1, "thresholds": {}})(D=1e8))


def test_hundreds_of_ends_need_no_anchors():
    class Aiming(Model):
        t, n = State(0, 250), State(0, 250)

        def cost_rate(self, s):
            return (s.t == 250) * (s.n - 100) ** 2

        def actions(self, s):
            yield Action("fast")
            yield Action("slow")

        def events(self, s):
            yield Event("step", 1, when=(s.t < 250) & (s.n < 250), to={"n": s.n + 1, "t": s.t + 1})
            yield Event("rest", 1, when=s.t < 250, to={"t": s.t + 1})
            yield Event("more rest", 1, during="slow", when=s.t < 250, to={"t": s.t + 1})

    ahead = (np.arange(251.0) - 100) ** 2
    for _ in range(250):
        ahead = np.minimum((ahead[:-1] + ahead[1:]) / 2, (2 * ahead[:-1] + ahead[1:]) / 3)
    solution = solve(Aiming())
    assert solution.converged
    assert solution.cost == pytest.approx(ahead.item())


class ThreeBuffers(Model):
    """Each unit of time counts, until one of them is full."""

    total_cost = True
    x, y, z = State(0, 14), State(0, 14), State(0, 14)

    def cost_rate(self, s):
        return 1.0 * (np.maximum(s.x, np.maximum(s.y, s.z)) < 14)

    def events(self, s):
        is_up = self.cost_rate(s) > 0
        for name, n in (("x", s.x), ("y", s.y), ("z", s.z)):
            yield Event(f"{name} in", 0.01, when=is_up, to={name: n + 1})
            yield Event(f"{name} out", 1, when=is_up & (n > 0), to={name: n - 1})


def times_to_climb(rates):
    """From each level to the next, at these rates upwards and a rate of 1 downwards."""
    return [*accumulate(rates, lambda below, rate: (1 + below) / rate, initial=0)][1:]


def test_a_rare_end_among_three_variables():
    # So long a time is as good as exponential, and the first of three takes a third of it.
    assert solve(ThreeBuffers()).cost == pytest.approx(sum(times_to_climb([0.01] * 14)) / 3)


def test_relative_values_keep_their_digits_beside_a_huge_total():
    class Spares(Model):
        total_cost, n = True, State(0, 6)

        def reward_rate(self, s):
            return 1.0 * (s.n < 6)

        def events(self, s):
            yield Event("failure", 1e-4 * (6 - s.n), to={"n": s.n + 1})
            yield Event("repair", 1, when=(s.n > 0) & (s.n < 6), to={"n": s.n - 1})

    lost = np.cumsum(times_to_climb(1e-4 * np.arange(6, 0, -1)))
    assert solve(Spares()).relative_values.tolist() == pytest.approx([0, *lost])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_total_too_large_for_a_double_is_not_given():
    class Filling(Model):
        total_cost, n = True, State(0, 1500)

        def cost_rate(self, s):
            return 1.0 * (s.n < 1500)

        def events(self, s):
            yield Event("in", 0.5, when=s.n < 1500, to={"n": s.n + 1})
            yield Event("out", 1, when=(s.n > 0) & (s.n < 1500), to={"n": s.n - 1})

    with pytest.warns(ConvergenceWarning):
        assert not np.isfinite(solve(Filling()).cost)  # It is about 2**1502.
