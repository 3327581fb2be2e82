"""The parts of the model interface that no built-in model uses."""

import numpy as np
import pandas as pd
import pytest

from mdp_sr import (
    Action,
    ConvergenceWarning,
    Event,
    MdpSrWarning,
    Mode,
    Model,
    Parameter,
    State,
    Threshold,
    ThresholdPolicy,
    evaluate,
    load_model,
    solve,
)

Admission = load_model("admission")
pytestmark = pytest.mark.filterwarnings("error::mdp_sr.runtime.MdpSrWarning")


def birth_death_cost(births, deaths, costs):
    shares = np.cumprod([1.0, *(np.asarray(births[:-1]) / deaths[1:])])
    return shares @ costs / shares.sum()


class Toll(Admission):
    """Earns r for each admission, in place of paying it for each rejection."""

    def cost_rate(self, s):
        return 0

    def reward_rate(self, s):
        return -self.h * s.n

    def events(self, s):
        choice = [Action("admit", reward=self.r, to={"n": s.n + 1}), Action("reject")]
        yield Event("arrival", self.lam, choose=choice)
        yield Event("service", self.mu, when=s.n > 0, to={"n": s.n - 1})


def test_rewards_are_negative_costs():
    solution = solve(Toll(lam=0.7, mu=1, h=2, r=45))
    assert solution.thresholds == {"reject": 8}
    assert solution.cost == pytest.approx(4.477439434 - 0.7 * 45)


def test_a_cost_of_zero_gives_the_absolute_gap():
    with pytest.warns(MdpSrWarning, match="absolute gap"):
        result = evaluate(
            ThresholdPolicy.from_formula(Toll, "1"), pd.DataFrame([{"lam": 1, "mu": 1, "r": 0.5}])
        )
    assert result.er["max"] == pytest.approx(0.25)


def test_measures():
    measures = solve(Admission(lam=3, mu=4)).measures
    shares = 0.75 ** np.arange(3) / (0.75 ** np.arange(3)).sum()
    assert measures == pytest.approx(
        {"blocking_probability": shares[2], "mean_in_system": shares @ [0, 1, 2]}
    )


@pytest.mark.parametrize("method", ["pi", "vi", "hiive"])
def test_discounting_in_continuous_time(method):
    class Discounted(Admission):
        alpha = Parameter("1/time")
        discount_rate = "alpha"

    def value(capacity):
        generator = np.diag(np.full(capacity, 0.9), 1) + np.diag(np.ones(capacity), -1)
        generator -= np.diag(generator.sum(axis=1))
        costs = np.arange(capacity + 1.0) + 0.9 * 7 * (np.arange(capacity + 1) == capacity)
        return np.linalg.solve(0.05 * np.eye(capacity + 1) - generator, costs)[0]

    solution, values = (
        solve(Discounted(lam=0.9, mu=1, r=7, alpha=0.05), method=method),
        list(map(value, range(20))),
    )
    assert solution.cost == pytest.approx(min(values), rel=1e-10)
    assert solution.thresholds == {"reject": np.argmin(values)}


class ThreeSpeeds(Model):
    lam = Parameter()
    n = State(0, 40)
    thresholds = {"medium": Threshold("medium", on="n"), "fast": Threshold("fast", on="n")}
    speeds = {"slow": (0.5, 0), "medium": (1.5, 6), "fast": (3, 22)}

    def cost_rate(self, s):
        return s.n

    def actions(self, s):
        return [Action(name, cost_rate=power) for name, (_, power) in self.speeds.items()]

    def events(self, s):
        yield Event("arrival", self.lam, when=s.n < 40, to={"n": s.n + 1})
        for name, (speed, _) in self.speeds.items():
            yield Event(f"{name} service", speed, during=name, when=s.n > 0, to={"n": s.n - 1})


def test_two_thresholds_on_one_decision():
    def cost(medium, fast):
        n = np.arange(41)
        speed, power = np.array(list(ThreeSpeeds.speeds.values()))[(n >= medium) * 1 + (n >= fast)].T
        return birth_death_cost(np.ones(41), speed, n + power)

    best = min(
        ((medium, fast) for fast in range(1, 15) for medium in range(fast)), key=lambda pair: cost(*pair)
    )
    solution = solve(ThreeSpeeds(lam=1))
    assert (tuple(solution.thresholds.values()), solution.cost) == (best, pytest.approx(cost(*best)))
    result = evaluate(
        ThresholdPolicy.from_formula(ThreeSpeeds, {"medium": "3", "fast": "9"}), {"vary": {"lam": 1}}
    )
    assert result.table["cost"][0] == pytest.approx(cost(3, 9))


def test_three_variables_whose_queues_do_not_interact():
    class Beside(Admission):
        u, v = State(0, 11), State(-12, 0)

        def cost_rate(self, s):
            return self.h * (s.n + s.u - s.v)

        def events(self, s):
            yield from super().events(s)
            for name, values, step, end in (("u", s.u, 1, 11), ("v", s.v, -1, -12)):
                yield Event(f"{name} in", self.mu, when=values != end, to={name: values + step})
                yield Event(f"{name} out", self.mu, when=values != 0, to={name: values - step})

    solution = solve(Beside(lam=3, mu=4))
    assert solution.cost == pytest.approx(1.540540541 + 5.5 + 6)
    assert solution.thresholds["reject"] == [[2] * 13] * 12


def test_a_policy_that_is_not_a_threshold_is_shown():
    class Superstitious(Admission):
        def events(self, s):
            choice = [
                Action("admit", to={"n": s.n + 1}),
                Action("reject", cost=self.r * (1 + 9 * (s.n == 6))),
            ]
            yield Event("arrival", self.lam, choose=choice)
            yield Event("service", self.mu, when=s.n > 0, to={"n": s.n - 1})

    with pytest.warns(MdpSrWarning, match="not of the declared threshold form.*n=6"):
        solution = solve(Superstitious(lam=9, mu=10))
    assert solution.thresholds == {"reject": 4}
    assert solution.threshold_cost == pytest.approx(3.232228761)


def test_states_that_cannot_be_reached_have_no_say():
    class Haunted(Admission):
        ghost = State(0, 1)
        thresholds = {"reject": Threshold("reject", on="n", at={"ghost": 0})}

        def cost_rate(self, s):
            return self.h * (s.n + s.ghost)

    assert solve(Haunted(lam=9, mu=10)).thresholds == {"reject": 4}


def test_a_threshold_in_the_wrong_direction_costs_more():
    class Backwards(Admission):
        thresholds = {"reject": Threshold("reject", on="n", direction="below")}

    with pytest.warns(MdpSrWarning, match="not of the declared threshold form"):
        solution = solve(Backwards(lam=1, mu=2))
    assert solution.cost == pytest.approx(2 / 3)
    assert solution.threshold_cost == pytest.approx(1)


def test_never_is_not_a_number():
    class Free(Admission):
        def cost_rate(self, s):
            return self.h * np.minimum(s.n, 1)

    with pytest.warns(MdpSrWarning, match="never optimal"):
        solution = solve(Free(lam=1, mu=2, r=10))
    assert solution.thresholds == {"reject": None}
    assert list(solution.curves["reject"].kind) == ["lower bound"]
    assert solution.cost == pytest.approx(0.5)


def test_ties_and_ends_are_bounds():
    curve = solve(load_model("routing")(lam=1, mu1=1, mu2=1, h1=1, h2=1)).curves["T"]
    assert list(curve.kind[:3]) == ["upper bound", "lower bound", "lower bound"]
    curve = solve(load_model("write-behind")(lam=1, beta1=0.25, a=1, b=0.125, B=8)).curves["flush"]
    assert (curve.kind[0], curve.kind[1], curve.kind[50]) == ("forced", "exact", "lower bound")


@pytest.mark.parametrize(
    "instance",
    [load_model("n-policy")(lam=1.1, mu=1, h=1, K=5), load_model("base-stock")(lam=1, mu=1, h=1, b=5)],
    ids=repr,
)
def test_an_unstable_queue_does_not_converge(instance):
    with pytest.warns(ConvergenceWarning, match="unstable"):
        assert not solve(instance).converged


class Fork(Model):
    """A one-off choice between a cheap world and a dear one, or a gamble on them."""

    price = Parameter()
    n = State(0, 1)
    world = Mode("undecided", "cheap", "dear")
    thresholds = {"T": Threshold("gamble", on="n", at={"world": "undecided"})}

    def cost_rate(self, s):
        return np.where(s.world == "dear", 5, 1)

    def actions(self, s):
        yield Action("settle", to={"world": np.where(s.world == "undecided", "dear", s.world)})
        yield Action("gamble", allowed=s.world == "undecided", cost=self.price)

    def events(self, s):
        yield Event("luck", 3, when=s.world == "undecided", to={"world": "cheap"})
        yield Event("no luck", 1, when=s.world == "undecided", to={"world": "dear"})


def test_several_closed_classes_are_weighed_and_reported():
    with pytest.warns(MdpSrWarning, match="several closed classes"):
        solution = solve(Fork(price=1e6))
    assert (solution.cost, solution.thresholds) == (pytest.approx(0.75 * 1 + 0.25 * 5), {"T": 0})
