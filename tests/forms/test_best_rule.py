"""The best rule of a form, against enumeration with dense matrices and against closed forms."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import mdp_sr
from mdp_sr import (
    Action,
    Argument,
    Duration,
    Event,
    Horizon,
    InputError,
    MdpSrWarning,
    Mode,
    Model,
    Parameter,
    PerEvent,
    State,
    Threshold,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*not of the declared threshold form")
TOP, JUMPS = 7, (1, 4, 5, 7)
LEVELS = range(-1, TOP + 2)
FORMS = {
    "above": {"T": Threshold("jump", on="n", over=())},
    "two": {
        "T": Threshold("jump", on="n", direction="below", over=()),
        "K": Threshold("reject", on="n", over=()),
    },
    "argument": {"A": Argument("jump")},
    "both": {"T": Threshold("jump", on="n", direction="below", over=()), "A": Argument("jump")},
    "curve": {"T": Threshold("jump", on="n"), "K": Threshold("reject", on="n", over=())},
}


class Lumpy:
    """A queue with random costs, rates and measures, so that nothing is monotone."""

    def __init__(self, seed):
        self.random = random = np.random.default_rng(seed)
        self.form = list(FORMS)[seed % len(FORMS)]
        self.criterion, self.hidden = random.choice(["average", "discount", "total"]), random.random() < 0.4
        self.hidden &= self.form != "curve"
        self.jumps = JUMPS if "A" in FORMS[self.form] else JUMPS[1:2]
        self.holding, self.price, self.figure, self.up, self.down = random.uniform(0.2, 2, (5, TOP + 1, 2))
        self.fee = random.uniform(0, 1, TOP + 1)

    def model(lumpy, limits):
        class Random(Model):
            n, m = State(0, TOP), State(0, 1, hidden=lumpy.hidden)
            if lumpy.criterion == "total":
                done = State(0, 1, hidden=True)
            thresholds, subject_to = FORMS[lumpy.form], limits
            discount_rate = 0.1 if lumpy.criterion == "discount" else None
            total_cost = bool(lumpy.criterion == "total")

            def cost_rate(self, s):
                return lumpy.holding[s.n, s.m] * on(s)

            def actions(self, s):
                yield Action("stay")
                for to in lumpy.jumps:
                    fee = lumpy.fee[to] * lumpy.price[s.n, s.m]
                    yield Action("jump", argument=to, allowed=on(s) & (s.n != to), cost=fee, to={"n": to})

            def events(self, s):
                choice = [Action("admit", allowed=s.n < TOP, to={"n": s.n + 1}), Action("reject", cost=0.5)]
                yield Event("up", lumpy.up[s.n, s.m], when=on(s) & (s.n != 2), choose=choice)
                yield Event("down", lumpy.down[s.n, s.m], when=on(s) & (s.n > 0), to={"n": s.n - 1})
                yield Event("switch", 0.3, when=on(s), to={"m": 1 - s.m})
                yield Event("reset", 0.2, when=on(s), to={"n": 3})
                if self.total_cost:
                    yield Event("end", 0.1, when=on(s), to={"done": 1})

            def measures(self, s, taken):
                mixed = lumpy.figure[s.n, s.m] + taken("jump")
                both = taken("jump") & taken("admit")
                return {"mixed": mixed, "lost": PerEvent("up", taken("reject")), "both": both + s.n}

        def on(s):
            return getattr(s, "done", 0 * s.n) == 0

        return Random()

    def rules(self):
        """A level for each value of m, an argument, and the length from which to reject."""
        pairs = (
            itertools.product(LEVELS[1:], repeat=2)
            if self.form == "curve"
            else zip(LEVELS, LEVELS, strict=True)
        )
        rooms = range(TOP + 1) if "K" in FORMS[self.form] else [TOP]
        return itertools.product([(0, 0)] if self.form == "argument" else pairs, self.jumps, rooms)

    def results(self, levels, to, room):
        size, below = 2 * (TOP + 1), self.form in ("two", "both")
        leak = 0.0 if self.criterion == "average" else 0.1
        flows, columns = np.zeros((size, size)), np.zeros((size, 5))
        for at, (before, m) in enumerate(itertools.product(range(TOP + 1), range(2))):
            jumps = before != to and (before <= levels[m] if below else before >= levels[m])
            n = to if jumps else before
            up, down, rejects = self.up[n, m] * (n != 2), self.down[n, m] * (n > 0), n >= room
            for rate, after, mode in (
                (up, n + (not rejects), m),
                (down, n - 1, m),
                (0.3, n, 1 - m),
                (0.2, 3, m),
            ):
                flows[at, 2 * after + mode] += rate
            fee = jumps * self.fee[to] * self.price[before, m] * (flows[at].sum() + leak)
            cost, both = self.holding[n, m] + fee + 0.5 * up * rejects, jumps and not rejects and n != 2
            columns[at] = cost, self.figure[n, m] + jumps, up * rejects, up, both + n
        balance = (np.diag(flows.sum(axis=1) + leak) - flows).T
        if not leak:
            balance[0] = 1
        time = np.linalg.solve(balance, np.eye(size)[0])
        cost, mixed, lost, up, both = time @ columns
        return {"cost": cost, "mixed": mixed / time.sum(), "lost": lost / up, "both": both / time.sum()}


def check_against_enumeration(seed):
    lumpy = Lumpy(seed)
    table, limits = pd.DataFrame([lumpy.results(*rule) for rule in lumpy.rules()]), []
    kept = table
    for name in lumpy.random.permutation(["mixed", "lost", "both"])[: lumpy.random.integers(3)]:
        sign = lumpy.random.choice(["<=", ">="])
        bound = round(table[name].quantile(lumpy.random.random()) + lumpy.random.normal(0, 0.01), 6)
        limits.append(f"{name} {sign} {bound}")
        kept = kept.query(limits[-1])
    if kept.empty:
        with pytest.raises(InputError, match=r"no (value of \w|rule of this form) keeps the limit"):
            mdp_sr.solve(lumpy.model(limits))
        return
    solution, least = mdp_sr.solve(lumpy.model(limits)), kept["cost"].min()
    if lumpy.form == "curve" and solution.error_bound > 1e-6:  # Three levels may be left with a gap.
        assert solution.cost - solution.error_bound - 1e-6 <= least <= solution.cost + 1e-6
        return
    assert solution.threshold_cost == pytest.approx(least, rel=1e-6)
    levels = {key: level.astype(int) for key, level in solution.levels.items()}
    rule = (
        np.resize(levels.get("T", 0), 2),
        levels.get("A", lumpy.jumps)[0],
        min(levels.get("K", [TOP])[0], TOP),
    )
    assert rule[1] in lumpy.jumps and lumpy.results(*rule)["cost"] == pytest.approx(least, rel=1e-6)
    assert (solution.all_seeing_cost or solution.cost) <= least + 1e-9


@pytest.mark.filterwarnings("ignore::mdp_sr.MdpSrWarning")
@pytest.mark.parametrize("seed", range(30))
def test_the_best_rule_is_that_of_enumeration(seed):
    check_against_enumeration(seed)


@pytest.mark.parametrize("scv", [1, 0.5, 0])
def test_a_far_dip_in_the_cost_is_found_under_a_limit(scv):
    class Lots(Model):
        n = State(0, None)
        thresholds = {"N": Threshold("ship", on="n")}
        subject_to = ["load >= 6"]

        def cost_rate(self, s):
            return 0.02 * s.n

        def actions(self, s):
            yield Action("wait")
            yield Action("ship", allowed=s.n > 0, cost=1 + s.n * np.where(s.n >= 150, 1, 4), to={"n": 0})

        def events(self, s):
            yield Event("arrival", Duration(1, scv), to={"n": s.n + 1})

        def measures(self, s, taken):
            return {"load": s.n}

    solution = mdp_sr.solve(Lots())
    assert solution.thresholds == {"N": 150} and solution.cost == pytest.approx(0.01 * 149 + 1 / 150 + 1)


@pytest.mark.parametrize("fill", [0.9, 0.999])
def test_the_least_stock_for_a_fill_rate(fill):
    class Stock(Model):
        x = State(None, None)
        thresholds = {"S": Threshold("idle", on="x")}
        subject_to = [f"filled >= {fill}"]

        def cost_rate(self, s):
            return np.maximum(s.x, 0)

        def actions(self, s):
            return [Action("make"), Action("idle")]

        def events(self, s):
            yield Event("demand", 0.8, to={"x": s.x - 1})
            yield Event("made", 1, during="make", to={"x": s.x + 1})

        def measures(self, s, taken):
            return {"filled": s.x > 0}

    assert mdp_sr.solve(Stock()).thresholds == {"S": math.ceil(math.log(1 - fill) / math.log(0.8))}


class Pool(Model):
    """Servers that take a while to start."""

    lam = Parameter()
    n, k, warming = State(0, None), State(1, 4), Mode("no", "yes")
    thresholds = {
        "up": Threshold("grow", on="n", at={"warming": "no"}),
        "down": Threshold("shrink", on="n", at={"warming": "no"}, direction="below"),
    }
    subject_to = ["waiting <= 0.3"]

    def cost_rate(self, s):
        return s.k + (s.warming == "yes")

    def actions(self, s):
        yield Action("hold")
        yield Action("grow", allowed=(s.warming == "no") & (s.k < 4), to={"warming": "yes"})
        yield Action("shrink", allowed=(s.warming == "no") & (s.k > 1), to={"k": s.k - 1})

    def events(self, s):
        yield Event("arrival", self.lam, to={"n": s.n + 1})
        yield Event("service", np.minimum(s.n, s.k), to={"n": s.n - 1})
        yield Event("warm", 0.3, when=(s.warming == "yes") & (s.k < 4), to={"k": s.k + 1, "warming": "no"})

    def measures(self, s, taken):
        return {"waiting": np.maximum(s.n - s.k, 0)}


@pytest.mark.filterwarnings("error")
def test_curves_that_must_move_together_keep_the_limit_and_give_their_gap():
    """Three servers for good wait 0.237 on average, by Erlang's formula."""
    solution = mdp_sr.solve(Pool(lam=1.5))
    assert solution.measures["waiting"] <= 0.3 and solution.cost <= 3 + 1e-9
    assert 1.5 < solution.all_seeing_cost <= solution.cost - solution.error_bound + 1e-6


@pytest.mark.parametrize("ending", ["total", "horizon"])
def test_the_bound_on_a_total_keeps_the_limit(ending):
    """Hurrying costs 1 a period, and the limit asks for it in 30% of the periods."""

    class Job(Model):
        n = State(0, 10)
        if ending == "horizon":
            left = Horizon(10)
        total_cost = ending == "total"
        thresholds = {"T": Threshold("hurry", on="n", over=())}
        subject_to = ["hurried >= 0.25"]

        def actions(self, s):
            yield Action("stroll")
            yield Action("hurry", allowed=s.n < 10, cost_rate=1 + s.n / 100)

        def events(self, s):
            yield Event("step", probability=1, cost=s.n < 10, to={"n": np.minimum(s.n + 1, 10)})

        def measures(self, s, taken):
            return {"hurried": taken("hurry")}

    prices, solution = 1 + np.arange(10) / 100, mdp_sr.solve(Job())
    assert solution.cost == pytest.approx(10 + prices[7:].sum())
    assert solution.all_seeing_cost == pytest.approx(
        10 + linprog(prices, [[-1] * 10], [-2.5], bounds=(0, 1)).fun
    )


@pytest.mark.parametrize("way", ["hidden", "phases", "limit"])
def test_forms_are_judged_against_a_table_of_what_is_visible(way):
    class Stripes(Model):
        """The cheap action alternates, and every length is as likely under any policy."""

        c = Parameter()
        n = State(0, 7)
        if way == "hidden":
            sky = Mode("clear", "grey", hidden=True)
        subject_to = ["length <= 5"] if way == "limit" else []

        def actions(self, s):
            yield Action("even", cost_rate=1 + self.c * (s.n % 2))
            yield Action("odd", cost_rate=1 + self.c * (1 - s.n % 2))

        def events(self, s):
            yield Event("next", Duration(1, 0.5) if way == "phases" else 1, to={"n": (s.n + 1) % 8})
            if way == "hidden":
                yield Event("change", 1, to={"sky": np.where(s.sky == "clear", "grey", "clear")})

        def measures(self, s, taken):
            return {"length": s.n}

    with pytest.warns(MdpSrWarning, match="no form is good"):
        best = mdp_sr.propose_forms(Stripes, pd.DataFrame({"c": [2.0]}), jobs=1)[0]
    n = np.arange(8)
    intervals = [(low <= n) & (n < high) for low, high in itertools.combinations(range(9), 2)]
    wrong = min(min(np.mean(odd != n % 2), np.mean(odd == n % 2)) for odd in intervals)
    assert best.least_er == pytest.approx(100 * 2 * wrong)


def tuned(rules):
    class Gate(mdp_sr.load_model("admission")):
        baselines = {"tuned": lambda _: map(str, rules())}

    policy = mdp_sr.ThresholdPolicy.from_formula(Gate, "1")
    return mdp_sr.evaluate(policy, pd.DataFrame({"lam": [9], "mu": [10]}), jobs=1).baselines["tuned"]["mean"]


@pytest.mark.filterwarnings("error")
def test_a_list_of_rules_is_tried_to_its_end():
    assert tuned(lambda: [2, *range(30, 50), *range(29, 2, -1)]) == pytest.approx(0, abs=1e-6)


def test_an_endless_list_says_where_it_stopped():
    """The best level, 4, is the fifth rule."""
    with pytest.warns(MdpSrWarning, match="'tuned' has over 1,000 rules, so it stopped after 10 "):
        assert tuned(itertools.count) == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("price", [0.5, np.float32(2.25), "high", math.nan])
def test_an_argument_that_is_no_whole_number_is_refused(price):
    class Shop(Model):
        n = State(0, 1)

        def events(self, s):
            yield Event("visit", 1, choose=[Action("ask", argument=1), Action("ask", argument=price)])

    with pytest.raises(InputError, match=r"action 'ask' at event 'visit' has the argument .*whole numbers"):
        mdp_sr.solve(Shop())


def test_a_threshold_that_never_pays_does_not_swell_the_phases():
    class Dear(Model):
        """A rejection costs more than a job that waits for ever."""

        n = State(0, None)
        discount_rate = 0.2
        thresholds = {"K": Threshold("reject", on="n")}

        def cost_rate(self, s):
            return s.n

        def events(self, s):
            yield Event("in", 0.5, choose=[Action("admit", to={"n": s.n + 1}), Action("reject", cost=6)])
            yield Event("out", Duration(1, 0.4), when=s.n > 0, to={"n": s.n - 1})

    solution = mdp_sr.solve(Dear())
    assert solution.states < 5000 and solution.cost == pytest.approx(solution.all_seeing_cost)
    assert list(solution.curves["K"].kind) == ["lower bound"]
