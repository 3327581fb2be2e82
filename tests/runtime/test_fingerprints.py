"""A stored solution serves for as long as the model computes the same, and no longer."""

import itertools
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import CubicSpline

import mdp_sr
from mdp_sr import Action, Event, Mode, Model, Parameter, State, Threshold
from mdp_sr.dataset import build_dataset, load_design, read_dataset
from mdp_sr.forms import optimise
from mdp_sr.models import BUILT_IN, Horizon

LOAD = pd.DataFrame({"lam": [0.95]})


@pytest.fixture(autouse=True)
def solved(tmp_path, monkeypatch):
    """The instances that were solved, and not looked up."""
    monkeypatch.setenv("MDP_SR_CACHE", str(tmp_path))
    log, solve = [], optimise._solved
    monkeypatch.setattr(optimise, "_solved", lambda *given: log.append(given[-1]) or solve(*given))
    return log


def queue(holding=lambda n: n, fee=5e4, **declared):
    class Queue(Model):
        lam = Parameter()
        n = State(0, None)
        thresholds = {"T": Threshold("reject", on="n")}

        def cost_rate(self, s):
            return holding(s.n)

        def events(self, s):
            yield Event("in", self.lam, choose=(Action(**kind) for kind in choices(s)))
            yield Event("out", 1, when=s.n > 0, to={"n": s.n - 1})

    def choices(s):
        return {"name": "admit", "to": {"n": s.n + 1}}, {"name": "reject", "cost": fee}

    return type("Queue", (Queue,), declared)


def best_cost(holding, fee=5e4, lam=0.95):
    """Over the M/M/1/K queues."""
    n = np.arange(4000)
    shares = lam**n
    return ((np.cumsum(shares * holding(n)) + lam * fee * shares) / np.cumsum(shares)).min()


def solution(model):
    return mdp_sr.solve_many(model, LOAD, jobs=1)[0]


@pytest.mark.parametrize(
    "priced",
    [
        lambda price: CubicSpline([0, 10, 30], [0, 10 * price, 30 * price]),
        lambda price: lambda n, wait=timedelta(seconds=price): wait.total_seconds() * n,
        lambda price: lambda n: np.where(n > 100, price * n, n),
    ],
    ids=["spline", "opaque object", "far beyond the first truncation"],
)
def test_an_edit_is_seen(priced):
    for price in (1.0, 4.0):
        assert solution(queue(priced(price), 3e3)).cost == pytest.approx(best_cost(priced(price), 3e3))


def test_a_file_that_a_method_reads_is_seen(tmp_path):
    model = queue(lambda n: float((tmp_path / "price").read_text()) * n, 50)
    for price in (1, 2):
        (tmp_path / "price").write_text(str(price))
        assert solution(model).cost == pytest.approx(best_cost(lambda n, p=price: p * n, 50))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (lambda n: 2 * n, lambda n: np.multiply(1 + 1, n)),
        (
            lambda n: CubicSpline([0, 1, 2], [0, 2, 4])(n).round(),
            lambda n: np.interp(n, [0, 2**20], [0, 2**21]),
        ),
    ],
    ids=["described", "opaque"],
)
def test_other_code_that_gives_the_same_is_not_solved_again(solved, before, after):
    solution(queue(before, 50))
    solution(queue(after, 50, weights={"flat": "1"}, n=State(0, None, label="the queue")))
    assert len(solved) == 1


def test_a_variable_that_a_method_reads_is_seen():
    prices = {}
    model = queue(lambda n: np.where(n > prices["from"], 4 * n, n), 3e3)
    for prices["from"] in (100, 80):
        assert solution(model).cost == pytest.approx(
            best_cost(lambda n: n + 3 * n * (n > prices["from"]), 3e3)
        )


@pytest.mark.parametrize("holding", [lambda n: n, lambda n: np.interp(n, [0, 1e6], [0, 1e6])])
@pytest.mark.parametrize(
    "edit",
    [
        {"mood": Mode("calm", "burst", hidden=True)},
        {"mood": Mode("burst", "calm")},
        {"subject_to": ["mean <= 30"]},
        {
            "__init__": lambda self, **values: (
                Model.__init__(self, **values) or vars(self).update(discount_rate=1)
            )
        },
    ],
)
def test_what_no_method_shows_counts(solved, holding, edit):
    before = {
        "mood": Mode("calm", "burst"),
        "thresholds": {"T": Threshold("reject", on="n", over=())},
        "measures": lambda self, s, taken: {"mean": s.n},
    }
    for declared in (before, before, before | edit):
        assert solution(queue(holding, 5, **declared)).converged
    assert len(solved) == 2


@pytest.mark.parametrize(
    "edit",
    [
        {"discount_rate": 0.1},
        {"n": State(0, None, start=3)},
        {"thresholds": {"U": Threshold("reject", on="n")}},
        {"measures": lambda self, s, taken: {"lost": 2.0 * taken("reject")}},
        {"measures": lambda self, s, taken: {"lost": 1.0 * taken("admit")}},
    ],
)
def test_declarations_and_measures_count(solved, edit):
    before = {"measures": lambda self, s, taken: {"lost": 1.0 * taken("reject")}}
    solution(queue(fee=50, **before))
    solution(queue(fee=50, **before | edit))
    assert len(solved) == 2


def test_the_final_cost_of_a_horizon_counts(solved):
    def waiting(fee):
        class Waiting(Model):
            lam = Parameter()
            offer, left = State(0, 1), Horizon(3)
            thresholds = {"T": Threshold("pay", on="offer")}

            def actions(self, s):
                return [Action("wait"), Action("pay", cost=1e3)]

            def events(self, s):
                yield Event("period", probability=1)

            def final_cost(self, s):
                return fee

        return Waiting

    assert [solution(waiting(last)).cost for last in (5, 5, 7)] == pytest.approx([5, 5, 7])
    assert len(solved) == 2


@pytest.mark.parametrize("name", BUILT_IN)
def test_each_built_in_model_is_found_again(solved, name):
    if not BUILT_IN[name].thresholds:
        pytest.skip("it has no thresholds to solve for")
    instance = load_design(BUILT_IN[name]).instances()[:1]
    first, again = (mdp_sr.solve_many(name, instance, jobs=1)[0] for _ in range(2))
    assert (len(solved), again.cost) == (1, first.cost)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("1", "3"),
        (lambda _: ["1", "2"], lambda _: ["1", "2", "3"]),
        (lambda _: itertools.repeat("1"), lambda _: itertools.chain("1113", itertools.repeat("1"))),
    ],
)
def test_an_edited_baseline_is_costed_again_and_the_optimum_is_not(solved, before, after):
    def er(rules):
        policy = mdp_sr.ThresholdPolicy.from_formula(queue(fee=50, baselines={"mine": rules}), "3")
        result = mdp_sr.evaluate(policy, LOAD, jobs=1)
        return result.baselines["mine"]["mean"] / result.er["mean"]

    assert er(before) > 1.1
    assert er(after) == pytest.approx(1)
    assert len(solved) == 1


def test_a_dataset_is_checked_against_the_model_with_no_cache(solved, tmp_path, monkeypatch):
    def dearer(n):
        return np.where(n > 100, 4 * n, n)

    build_dataset(queue(fee=3e3), LOAD, jobs=1).write(tmp_path / "a.parquet")
    monkeypatch.setenv("MDP_SR_CACHE", str(tmp_path / "empty"))
    dataset = read_dataset(tmp_path / "a.parquet")
    assert dataset.completed(queue(fee=3e3), 1) is dataset
    assert dataset.completed(queue(dearer, 3e3), 1).optimal_costs[0] == pytest.approx(best_cost(dearer, 3e3))
    assert len(solved) == 2


def test_a_test_instance_is_priced_once_it_is_trained_on():
    model = queue(fee=50)
    dataset = build_dataset(model, pd.DataFrame({"lam": [0.3, 0.5, 0.7]}), jobs=1)
    assert np.isnan(dataset.cost_table("T", "test").extra).all()
    moved = replace(dataset, table=dataset.table.assign(split="train")).completed(model, 1)
    prices = moved.cost_table("T").extra
    assert len(prices) == 3 and (prices[:, 0] > 0).all()


@pytest.mark.parametrize("servers", [1, 3])
def test_instances_that_share_their_tables_keep_their_own_costs(servers):
    """Some differ only in a rate, some in a cost, and in some an event cannot happen or has a wrong rate."""

    class Desk(Model):
        lam, helper, fee = Parameter(), Parameter(at_least=-9), Parameter()
        n = State(0, None, cap=300)
        thresholds = {"T": Threshold("reject", on="n")}

        def cost_rate(self, s):
            return s.n

        def events(self, s):
            choice = [Action("admit", to={"n": s.n + 1}), Action("reject", cost=self.fee)]
            yield Event("in", self.lam, choose=choice)
            yield Event("out", np.minimum(s.n, servers), when=s.n > 0, to={"n": s.n - 1})
            yield Event("helped", self.helper, when=s.n > 0, to={"n": s.n - 1})

    def best(lam, helper, fee):
        n = np.arange(400)
        shares = np.cumprod(np.append(1, lam / (np.minimum(n[1:], servers) + helper)))
        return ((np.cumsum(shares * n) + lam * fee * shares) / np.cumsum(shares)).min()

    rng = np.random.default_rng(servers)
    table = pd.DataFrame({"lam": rng.uniform(0.5, 2, 30), "helper": rng.choice([0, 0.5, 1], 30), "fee": 9.0})
    table.loc[::7, "fee"], table.loc[29, "helper"] = 20.0, -0.5
    *solutions, failure = mdp_sr.solve_many(Desk, table, jobs=1)
    assert [each.cost for each in solutions] == pytest.approx([best(*row) for row in table.to_numpy()[:-1]])
    assert "cannot be negative" in failure.cause
