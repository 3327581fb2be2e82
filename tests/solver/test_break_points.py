"""An optimum that lies behind a break point, however the model spells it. Renewal theory gives each cost."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import erf

from mdp_sr import (
    Action,
    Argument,
    Event,
    Horizon,
    Index,
    InputError,
    Mode,
    Model,
    Parameter,
    State,
    Threshold,
    solve,
    solve_many,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*not of the declared", "ignore:.*never optimal")

# Each is 1, or nearly, at q and a few more places at most.
WINDOWS = {
    "comparisons": lambda n, q: (n >= q) & (n < q + 2),
    "equal": lambda n, q: n == q,
    "abs": lambda n, q: np.maximum(1 - abs(n - q) / 3, 0),
    "square": lambda n, q: (n - q) ** 2 < 2,
    "min": lambda n, q: np.clip(np.minimum(n - q + 1, q + 2 - n), 0, 1),
    "mod": lambda n, q: (n % q == 0) * (n <= 2 * q),
    "floor": lambda n, q: n // q - n // (q + 1) * (n > q) == 1,
    "lookup": lambda n, q: np.array([0, 0, 0, 1, 0])[np.clip(n - q + 3, 0, 4)],
    "interp": lambda n, q: np.interp(n, [q - 1, q, q + 1], [0, 1, 0]),
    "searchsorted": lambda n, q: np.searchsorted([q, q + 1], n, "right") == 1,
    "erf": lambda n, q: (erf(n - q + 2) - erf(n - q - 2)) / 2,
}


def truck(bonus, sign=1):
    """Orders come at rate 1, and count up or down from 0."""

    class Truck(Model):
        q = Parameter(integer=True)
        n = State(0, None) if sign > 0 else State(None, 0)

        def cost_rate(self, s):
            return 1e-5 * sign * s.n

        def actions(self, s):
            yield Action("wait")
            reward = sign * s.n * bonus(sign * s.n, self.q)
            yield Action("ship", allowed=s.n != 0, cost=1e-3, reward=reward, to={"n": 0})

        def events(self, s):
            yield Event("order", 1, to={"n": s.n + sign})

    return Truck


def truck_cost(bonus, q):
    n = np.arange(1, 3 * q)
    return (0.5e-5 * (n - 1) + 1e-3 / n - bonus(n, q)).min()


@pytest.mark.parametrize("spelling", WINDOWS)
def test_a_narrow_window(spelling):
    rng = np.random.default_rng(len(spelling))
    for sign in (1, -1):
        q = int(rng.integers(300, 1500))
        solution = solve(truck(WINDOWS[spelling], sign)(q=q))
        assert solution.converged and solution.cost == pytest.approx(truck_cost(WINDOWS[spelling], q))


def test_a_break_point_further_than_any_numbers_are_read():
    assert solve(truck(WINDOWS["equal"])(q=60_000)).cost == pytest.approx(
        truck_cost(WINDOWS["equal"], 60_000)
    )


def test_a_break_point_that_is_dear_to_hold_is_held_if_it_may_pay():
    def bonus(n, q):
        return 3 * (n == q)

    assert solve(truck(bonus)(q=420_000)).cost == pytest.approx(2.1 - 3, abs=1e-4)


@pytest.mark.parametrize("bonus", [lambda n, q: 1e4 * (n == q), lambda n, q: 1e4 * (n * n >= q * q)])
def test_a_break_point_that_may_pay_past_any_truncation_is_refused(bonus):
    with pytest.raises(InputError, match=r"changes near n = 1.23e\+08, .* larger units"):
        solve(truck(bonus)(q=123_456_789))


@pytest.mark.parametrize("q", [2_000_000, 10**9])
def test_a_break_point_that_cannot_pay_neither_stops_a_solve_nor_hides_a_nearer_one(q):
    def bonus(n, q):
        return 1.0 * (n == 700)

    class Capped(truck(bonus)):
        def events(self, s):
            yield Event("order", 1, when=s.n < self.q, to={"n": s.n + 1})

    solution = solve(Capped(q=q))
    assert solution.converged and solution.cost == pytest.approx(truck_cost(bonus, 700))


def overloaded(cost, discount=0.0):
    """Arrivals outpace the server, so a policy can take x anywhere. y is a queue of its own."""

    class Gate(Model):
        x, y, discount_rate = State(0, None), State(0, 9), discount or None

        def cost_rate(self, s):
            return cost(s.x, s.y)

        def events(self, s):
            yield Event("arrival", 2, choose=[Action("admit", to={"x": s.x + 1}), Action("reject", cost=1)])
            yield Event("service", 1, when=s.x > 0, to={"x": s.x - 1})
            yield Event("up", 1, when=s.y < 9, to={"y": s.y + 1})
            yield Event("down", 1, when=s.y > 0, to={"y": s.y - 1})

    return Gate()


FAR_GAINS = {
    "with another variable": lambda x, y: x - 1e9 * ((x >= 10**7) & (y == 7)),
    "smooth dip": lambda x, y: np.minimum(x, 30 * (x / 1e7 - 1) ** 2),
    "smooth decay": lambda x, y: x * np.exp(-x / 1e7),
}


@pytest.mark.parametrize("kind", FAR_GAINS)
def test_a_distant_gain_is_refused_unless_a_discount_leaves_nothing_of_it(kind):
    with pytest.raises(InputError, match="changes near x = "):
        solve(overloaded(FAR_GAINS[kind]))
    # To reject all costs 2 per unit of time, and to admit one costs more than that 1.
    assert solve(overloaded(lambda x, y: 5 * FAR_GAINS[kind](x, y), 0.1)).cost == pytest.approx(20)


def test_a_break_point_follows_a_variable_that_the_code_reads():
    held = {}
    model = truck(lambda n, q: n == held["q"])
    for held["q"] in (200, 900):
        assert solve(model(q=1)).cost == pytest.approx(truck_cost(WINDOWS["equal"], held["q"]))


def erlang(n, q):
    blocking = 1
    for servers in range(1, 60):
        blocking = q * blocking / (servers + q * blocking)
    return blocking * (n == q)


@pytest.mark.parametrize(
    "bonus",
    [
        erlang,
        lambda n, q: sum((n == q + k) / 400 for k in [0] * 400),
        lambda n, q: np.array([int(count) == q for count in n]),
    ],
    ids=["a recursion", "a long sum", "a loop over the states"],
)
def test_code_that_is_too_much_for_a_formula(bonus):
    assert solve(truck(bonus)(q=700)).cost == pytest.approx(truck_cost(bonus, 700))


def test_a_table_is_followed_to_its_end():
    table = 1.0 * (np.arange(400) == 390)
    solution = solve(truck(lambda n, q: table[n])(q=1))
    assert solution.converged and solution.cost == pytest.approx(truck_cost(WINDOWS["equal"], 390))
    with pytest.raises(InputError, match=r"line.*IndexError"):  # Here it pays to go on.
        solve(truck(lambda n, q: np.arange(400)[n])(q=1))


DISCOUNTS = {
    "where": lambda size, q: np.where(size >= q, 2, 0),
    "window": lambda size, q: 2 * (abs(size - q) < 2),
    "smooth": lambda size, q: 1 + np.tanh((size - q) / 5),
    "interp": lambda size, q: np.interp(size, [q - 1, q], [0, 2]),
    "incremental": lambda size, q: 5 * np.interp(size, [q / 2, q], [0, q / 2]) / np.maximum(size, 1),
}


@pytest.mark.parametrize("by", ["level", "pallet"])
@pytest.mark.parametrize("spelling", DISCOUNTS)
def test_a_discount_among_actions_that_grow_with_the_truncation(spelling, by):
    step, q = {"level": 1, "pallet": 10}[by], 200

    class Shop(Model):
        x = State(0, None)
        thresholds = {"s": Threshold("order", on="x", direction="below"), "S": Argument("order")}

        def cost_rate(self, s):
            return 0.01 * s.x

        def actions(self, s):
            yield Action("wait", allowed=s.x > 0)
            top = s.x.max() + 1
            for level in range(1, top) if step == 1 else range(step, top, step):
                price = 2 + (level - s.x) * (5 - DISCOUNTS[spelling](level - s.x, q))
                yield Action("order", argument=level, allowed=s.x < level, cost=price, to={"x": level})

        def events(self, s):
            yield Event("demand", 1, when=s.x > 0, to={"x": s.x - 1})

    sizes = np.arange(step, 2000, step)
    best = (2 / sizes + 5 - DISCOUNTS[spelling](sizes, q) + 0.005 * (sizes + 1)).min()
    assert solve(Shop()).cost == pytest.approx(best)


def test_a_discount_that_a_loop_counts_its_way_to():
    def shop(first):
        class Shop(Model):
            x, h = State(0, None), Parameter()

            def cost_rate(self, s):
                return self.h * s.x

            def actions(self, s):
                yield Action("wait", allowed=s.x > 0)
                for count, level in enumerate(range(1, s.x.max() + 1), 1):
                    price = 2 + level * (3 if count >= first else 5)
                    yield Action("order", argument=level, allowed=s.x == 0, cost=price, to={"x": level})

            def events(self, s):
                yield Event("demand", 1, when=s.x > 0, to={"x": s.x - 1})

        return Shop

    for first in (150, 200):
        for h, solution in zip(
            (0.01, 0.002), solve_many(shop(first), pd.DataFrame({"h": [0.01, 0.002]}), jobs=1), strict=True
        ):
            assert solution.cost == pytest.approx(2 / first + 3 + h * (first + 1) / 2)


@pytest.mark.parametrize(
    "declared", [{"mood": Mode("calm", "not", hidden=True)}, {"subject_to": ["mean <= 1000"]}]
)
def test_the_best_rule_of_a_form_lies_behind_a_break_point(declared):
    form = {"N": Threshold("ship", on="n", over=())}
    declared = declared | {"thresholds": form, "measures": lambda self, s, taken: {"mean": s.n}}
    model = type("Truck", (truck(WINDOWS["comparisons"]),), declared)
    assert solve(model(q=400)).cost == pytest.approx(truck_cost(WINDOWS["comparisons"], 400))


@pytest.mark.parametrize("marked", [False, True])
def test_a_large_truck_that_pays_only_well_past_the_first_truncation(marked):
    class Fleet(truck(None)):
        def cost_rate(self, s):
            return 0.01 * s.n

        def actions(self, s):
            small, large = 2 + 5 * s.n, 800 + s.n
            prices = {"ship": np.where(s.n < 100, small, large)} if marked else {"van": small, "lorry": large}
            yield Action("wait")
            yield from (Action(key, allowed=s.n > 0, cost=prices[key], to={"n": 0}) for key in prices)

    assert solve(Fleet(q=1)).cost == pytest.approx(800 / 400 + 1 + 0.005 * 399)


def test_a_break_point_that_depends_on_other_variables():
    class Pairs(Model):
        """Orders come in pairs. Only the last of the grades, which is where it starts, ever gets a bonus."""

        a, b, grade = State(0, None), State(0, None), State(1, 5, start=5)

        def cost_rate(self, s):
            return 1e-3 * s.a

        def actions(self, s):
            yield Action("wait")
            bonus = 100.0 * (np.minimum(s.a, s.b) == 12 * s.grade)
            yield Action("ship", allowed=s.a > 0, cost=0.01, reward=bonus, to={"a": 0, "b": 0})

        def events(self, s):
            yield Event("order", 1, to={"a": s.a + 1, "b": s.b + 1})

    assert solve(Pairs()).cost == pytest.approx(1e-3 * 29.5 + (0.01 - 100) / 60)


def test_a_break_point_in_a_mode_and_in_the_final_cost():
    class Saver(Model):
        n, left, plan = State(0, None), Horizon(10), Mode("gold", "plain")

        def actions(self, s):
            return [Action("keep"), Action("save", cost=1, to={"n": s.n + 20})]

        def events(self, s):
            yield Event("period", probability=1)

        def final_cost(self, s):
            return -50.0 * (s.n == np.where(s.plan == "gold", 180, 20))

    assert solve(Saver()).cost == pytest.approx(9 - 50)


def test_a_break_point_of_one_queue():
    class Docks(Model):
        q = Parameter(each=True, integer=True)
        n = State(0, None, each=True)
        thresholds = {"index": Index("ship", best="highest")}

        def cost_rate(self, s):
            return sum(1e-3 * n for n in s.n)

        def actions(self, s):
            yield Action("wait")
            for i in self.queues:
                reward = s.n[i] * (s.n[i] == self.q[i])
                yield Action("ship", argument=i, allowed=s.n[i] > 0, reward=reward, to={f"n[{i}]": 0})

        def events(self, s):
            for i in self.queues:
                yield Event("order", 1, to={f"n[{i}]": s.n[i] + 1})

    assert solve(Docks(q=[5, 90])).cost == pytest.approx(1e-3 * (2 + 44.5) - 2, rel=0.01)
