"""`propose_forms`: the forms that theory gives, and least costs against enumeration."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mdp_sr
from mdp_sr import Action, Event, Horizon, InputError, MdpSrWarning, Mode, Model, Parameter, State
from mdp_sr.models import BUILT_IN

pytestmark = pytest.mark.filterwarnings("ignore::mdp_sr.MdpSrWarning")
ONE = pd.DataFrame({"c": [1.0]})


def proposed(model, design=None, instances=48):
    return mdp_sr.propose_forms(model, design, instances=instances, jobs=1)


def meaning(thresholds):
    return [
        (
            type(part),
            *(getattr(part, key, None) for key in ("action", "on", "direction", "at", "over", "best")),
        )
        for part in thresholds.values()
    ]


def pasted(model, declaration):
    members = {}
    exec(declaration, {name: getattr(mdp_sr, name) for name in ("Threshold", "Argument", "Index")}, members)
    return type("Pasted", (model,), members)


def mean_cost(generator, costs):
    equations = np.vstack([(generator - np.diag(generator.sum(axis=1))).T, np.ones(len(costs))])
    return np.linalg.lstsq(equations, np.eye(len(costs) + 1)[-1], rcond=None)[0] @ costs


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_built_in_model_gets_its_own_form_back(name):
    model = BUILT_IN[name]
    bare = type("Bare", (model,), {"thresholds": {}})
    best = proposed(bare, instances=3 if name == "batching" else 8)[0]
    assert meaning(pasted(bare, best.declaration).thresholds) == meaning(model.thresholds)
    assert meaning(best.model.thresholds) == meaning(model.thresholds)
    assert best.least_er < 0.01 and best.good and best.confirmed


def ladder(rates, costs):
    """A queue with room for len(rates[0]) - 1, and a choice of two service rates and costs at each length."""

    class Ladder(Model):
        c = Parameter()
        n = State(0, len(rates[0]) - 1)

        def actions(self, s):
            return [Action(name, cost_rate=costs[k][s.n]) for k, name in enumerate("ab")]

        def events(self, s):
            yield Event("up", 1, when=s.n < len(rates[0]) - 1, to={"n": s.n + 1})
            for k, name in enumerate("ab"):
                yield Event("down", rates[k][s.n], when=s.n > 0, during=name, to={"n": s.n - 1})

    def cost(second):
        states = np.arange(len(second))
        shares = np.cumprod(np.append(1, 1 / rates[second * 1, states][1:]))
        return shares @ costs[second * 1, states] / shares.sum()

    return Ladder, cost


@settings(max_examples=25)
@given(st.integers(0, 10**6))
def test_the_least_er_of_one_threshold_is_that_of_its_best_level(seed):
    random, n = np.random.default_rng(seed), np.arange(7)
    model, cost = ladder(random.uniform(0.5, 2, (2, 7)), random.uniform(1, 3, (2, 7)))
    optimum = min(cost(np.array(second)) for second in itertools.product([False, True], repeat=7))
    least = {
        rising: 100 * (min(cost((n >= level) == rising) for level in range(8)) / optimum - 1)
        for rising in (False, True)
    }
    proposals = proposed(model, ONE)
    single = [proposal for proposal in proposals if len(proposal.pieces) == 1]
    for proposal in single:
        (piece,) = proposal.pieces.values()
        rising = (piece.action == "b") == (piece.direction == "above")
        assert proposal.least_er == pytest.approx(least[rising], abs=1e-6)
    assert proposals[0].least_er <= 1.06 * min(least.values()) + 0.006


def test_no_good_form_is_said_with_the_price_of_the_best():
    n = np.arange(8)
    model, cost = ladder(np.ones((2, 8)), np.array([1.0 + n % 2, 2.0 - n % 2]))
    with pytest.warns(MdpSrWarning, match="no form is good"):
        best = proposed(model, ONE)[0]
    intervals = [(low <= n) & (n < high) for low, high in itertools.combinations(range(9), 2)]
    assert best.least_er == pytest.approx(100 * (min(min(cost(i), cost(~i)) for i in intervals) - 1))
    assert not best.good


def test_states_that_are_never_visited_do_not_mislead():
    class Bonus(BUILT_IN["admission"]):
        """From 30 on, admitting pays in every other state. No sensible rule gets there."""

        thresholds = {}
        n = State(0, 40)

        def events(self, s):
            bonus = 5 * self.r * (s.n >= 30) * (s.n % 2)
            admit = Action("admit", allowed=s.n < 40, reward=bonus, to={"n": s.n + 1})
            yield Event("arrival", self.lam, choose=[admit, Action("reject", cost=self.r)])
            yield Event("service", self.mu, when=s.n > 0, to={"n": s.n - 1})

    best = proposed(Bonus, pd.DataFrame({"lam": [0.9], "mu": [1.0], "r": [10.0]}))[0]
    assert best.declaration == 'thresholds = {"T": Threshold("reject", on="n")}' and best.least_er < 1e-9


class Queue(Model):
    c = Parameter(range=(3, 12))
    n = State(0, None)

    def cost_rate(self, s):
        return s.n


class Speeds(Queue):
    """With a convex price of speed, the best speed rises with the queue (Crabill 1972)."""

    def actions(self, s):
        return [Action(name, cost_rate=self.c * k**2) for k, name in enumerate(["slow", "medium", "fast"])]

    def events(self, s):
        yield Event("arrival", 1.7, to={"n": s.n + 1})
        for k, name in enumerate(["slow", "medium", "fast"]):
            yield Event("service", k + 1, when=s.n > 0, during=name, to={"n": s.n - 1})


class Throttle(Queue):
    def actions(self, s):
        return [Action("serve", argument=k, cost_rate=self.c * k**2) for k in range(5)]

    def events(self, s):
        yield Event("arrival", 1.7, to={"n": s.n + 1})
        for k in range(5):
            yield Event("service", k, when=s.n > 0, during=f"serve[{k}]", to={"n": s.n - 1})


class Reserve(Queue):
    """A price on switching makes the best rule hysteretic (Lu and Serfozo 1984)."""

    gear = Mode("low", "high")

    def cost_rate(self, s):
        return s.n + self.c * (s.gear == "high")

    def actions(self, s):
        yield Action("stay")
        yield Action("shift", cost=5, to={"gear": np.where(s.gear == "low", "high", "low")})

    def events(self, s):
        yield Event("arrival", 1.2, to={"n": s.n + 1})
        yield Event("service", 1 + (s.gear == "high"), when=s.n > 0, to={"n": s.n - 1})


class Classes(Queue):
    names = ("reject 1", "reject 2")

    def events(self, s):
        for name, price in zip(self.names, (self.c, 3 * self.c), strict=True):
            yield Event(
                f"{name}?", 0.9, choose=[Action("admit", to={"n": s.n + 1}), Action(name, cost=price)]
            )
        yield Event("service", 1, when=s.n > 0, to={"n": s.n - 1})


class Weather(Queue):
    """The weather changes nothing, so one number will do."""

    sky = Mode("clear", "grey")

    def rate(self, s):
        return 0.9

    def events(self, s):
        choices = [Action("admit", to={"n": s.n + 1}), Action("reject", cost=self.c)]
        yield Event("arrival", self.rate(s), choose=choices)
        yield Event("service", 1, when=s.n > 0, to={"n": s.n - 1})
        yield Event("change", 0.02, to={"sky": np.where(s.sky == "clear", "grey", "clear")})


class Rush(Weather):
    def rate(self, s):
        return np.where(s.sky == "clear", 0.6, 2)


class Unseen(Rush):
    sky = Mode("clear", "grey", hidden=True)


class Sale(Model):
    c = Parameter(integer=True, range=(10, 30))
    x = State(0, "c")
    house = Mode("for sale", "sold")
    left = Horizon(6)

    def actions(self, s):
        yield Action("wait")
        yield Action("accept", allowed=s.house == "for sale", reward=s.x, to={"house": "sold"})

    def events(self, s):
        for offer in range(1, self.c + 1):
            yield Event("offer", probability=1 / self.c, to={"x": np.where(s.house == "sold", 0, offer)})


@pytest.mark.parametrize(
    ("model", "form"),
    [
        (Speeds, '"T_medium": Threshold("medium", on="n"), "T_fast": Threshold("fast", on="n")'),
        (Throttle, '"A": Argument("serve", over=("n",))'),
        (
            Reserve,
            '"T_low": Threshold("shift", on="n", at={"gear": "low"}), '
            '"T_high": Threshold("shift", on="n", direction="below", at={"gear": "high"})',
        ),
        (Classes, '"T_reject_1": Threshold("reject 1", on="n"), "T_reject_2": Threshold("reject 2", on="n")'),
        (Weather, '"T": Threshold("reject", on="n", over=())'),
        (
            Rush,
            '"T_clear": Threshold("reject", on="n", at={"sky": "clear"}), '
            '"T_grey": Threshold("reject", on="n", at={"sky": "grey"})',
        ),
        (Unseen, '"T": Threshold("reject", on="n")'),
        (Sale, '"T": Threshold("accept", on="x", at={"house": "for sale"})'),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_the_form_that_theory_gives(model, form):
    best = proposed(model, instances=6)[0]
    assert best.declaration == f"thresholds = {{{form}}}" and best.least_er < 1e-6
    assert mdp_sr.solve(pasted(model, best.declaration)(c=10)).exceptions == []


@pytest.mark.parametrize("seed", range(4))
def test_the_least_er_of_an_index_is_that_of_the_best_order(seed):
    """Costs that couple two queues at random leave the best index short of the optimum."""
    costs = np.random.default_rng(seed).uniform(1, 9, (3, 3))

    class Pair(Model):
        mu = Parameter(each=True)
        n = State(0, 2, each=True)

        def cost_rate(self, s):
            return costs[s.n[0], s.n[1]]

        def actions(self, s):
            yield Action("idle", allowed=sum(s.n) == 0)
            yield from (Action("serve", argument=i, allowed=s.n[i] > 0) for i in self.queues)

        def events(self, s):
            for i in self.queues:
                yield Event("arrival", 1, when=s.n[i] < 2, to={f"n[{i}]": s.n[i] + 1})
                yield Event(
                    "service", self.mu[i], when=s.n[i] > 0, during=f"serve[{i}]", to={f"n[{i}]": s.n[i] - 1}
                )

    both = list(itertools.product((1, 2), repeat=2))

    def cost(first_is_served):
        generator = np.zeros((3, 3, 3, 3))
        for x, y in itertools.product(range(3), repeat=2):
            generator[x, y, min(x + 1, 2), y] += 1
            generator[x, y, x, min(y + 1, 2)] += 1
            if x and (not y or first_is_served[both.index((x, y))]):
                generator[x, y, x - 1, y] = 2
            elif y:
                generator[x, y, x, y - 1] = 3
        return mean_cost(generator.reshape(9, 9), costs.ravel())

    optimum = min(map(cost, itertools.product([False, True], repeat=4)))
    least = min(
        cost([rank[x - 1] < rank[y + 1] for x, y in both]) for rank in itertools.permutations(range(4))
    )
    (best,) = proposed(Pair, pd.DataFrame({"mu": [(2.0, 3.0)]}))
    assert best.least_er == pytest.approx(100 * (least / optimum - 1), abs=1e-6)


def test_no_test_instance_is_seen():
    asked = set()

    class Watched(Weather):
        def rate(self, s):
            asked.add(self.c)
            return 0.9

    design = pd.DataFrame({"c": np.arange(3.0, 13.0)})
    model = proposed(Watched, design)[0].model
    seen = set(asked)
    assert seen & set(design["c"]) == set(
        mdp_sr.build_dataset(model, design, jobs=1).rows(["train", "validation"])["c"]
    )


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"names": ("reject", "reject")}, "several decisions of .* offer 'admit', 'reject': give each"),
        ({"events": lambda _, s: [Event("service", 1, when=s.n > 0, to={"n": s.n - 1})]}, "has no choice"),
        ({"events": lambda _, s: [Event("arrival", 1, to={"n": s.n + 1})]}, "could be solved.*unstable"),
    ],
)
def test_a_model_that_no_form_can_serve(members, message):
    with pytest.raises(InputError, match=message):
        proposed(type("Broken", (Classes,), members), ONE)


def test_a_chosen_form_travels_with_the_instance_and_leaves_its_class_alone():
    design = pd.DataFrame({"c": [4.0, 9.0]})
    model = pickle.loads(pickle.dumps(proposed(Weather, design)[0].model))
    instance = pickle.loads(pickle.dumps(model(c=9)))
    assert type(instance) is Weather and not Weather.thresholds and not Weather(c=9).thresholds
    shares = [0.9 ** np.arange(room + 1) / (0.9 ** np.arange(room + 1)).sum() for room in range(20)]
    best = int(np.argmin([p @ np.arange(p.size) + 9 * 0.9 * p[-1] for p in shares]))
    # One cache serves the model with and without the form.
    assert mdp_sr.solve_many(Weather, design, jobs=1)[1].thresholds == {}
    assert mdp_sr.solve_many(model, design, jobs=1)[1].thresholds == {"T": best}
    assert mdp_sr.solve(instance).thresholds == {"T": best}
