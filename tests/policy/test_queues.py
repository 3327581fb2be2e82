"""Index rules on a list of like queues: exact costs, designs, datasets and simulation."""

import itertools
import json
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mdp_sr
from mdp_sr import Action, ConvergenceWarning, Event, Index, InputError, Mode, Model, Parameter, State
from mdp_sr.cli.app import main

Dispatch, Scheduling = map(mdp_sr.load_model, ("dispatch", "scheduling"))
rule = mdp_sr.ThresholdPolicy.from_formula
THIRTY = {
    "vary": {"mu": {"low": 1, "high": 8, "count": 30, "log": True}, "rho": [0.6, 0.8]},
    "derive": {"lam": "rho*sum(mu)"},
    "order": "-mu",
}


def one(**values):
    return pd.DataFrame([values])


@pytest.mark.parametrize(
    ("model", "values", "cost", "ers"),
    [
        (Dispatch, (1.5, [2, 1]), 1.356313, [6.22, 1.84]),
        (Dispatch, (3.5, [4, 1]), 2.838807, [9.43, 18.51]),
        (Dispatch, (3.5, [4, 2, 1]), 1.658608, [10.93, 7.20]),
        (Dispatch, (5.6, [4, 2, 1]), 5.286237, [12.09, 8.02]),
        (Dispatch, (6, [7.3, 1.9, 1.1]), 2.126191, [7.55, 27.17]),
        (Scheduling, ([0.3, 0.3], [1, 2], [3, 1], [0, 0]), 1.792208, [0, 0]),
        (Scheduling, ([0.5, 0.5], [1, 1.5], [2, 1], [0.4, 0.05]), 1.670419, [12.95, 0]),
        (Scheduling, ([1, 1], [1, 1.5], [2, 1], [0.4, 0.1]), 4.780189, [39.05, 0]),
        (Scheduling, ([0.2, 0.3], [1, 1.5], [2, 1], [0.1, 0.05]), 0.7931582, [0, 3.80]),
        (Scheduling, ([0.4, 0.3, 0.3], [1, 2, 1.5], [3, 1, 2.5], [0.5, 0.1, 0.3]), 1.904485, [0.81, 1.74]),
    ],
)
def test_reference_values(model, values, cost, ers):
    policy = rule(model, next(iter(model.baselines.values())))
    result = mdp_sr.evaluate(policy, one(**dict(zip(model.parameters, values, strict=True))), jobs=1)
    assert result.table["optimal_cost"].item() == pytest.approx(cost, rel=1e-6)
    assert result.baseline_table.iloc[0].tolist() == pytest.approx(ers, abs=0.006)
    assert result.er["mean"] == pytest.approx(ers[0], abs=0.006)


class Farm(Model):
    """Servers with their own room, which break down. A job that finds no room is lost."""

    lam = Parameter("1/time")
    mu = Parameter("1/time", each=True)
    room = Parameter(each=True, capacity=True)
    n = State(0, "room", each=True)
    server = Mode("up", "down", each=True)
    features = {"share": "mu/sum(mu)", "busy": "sum(n)"}
    thresholds = {"index": Index("join", best="highest")}

    def cost_rate(self, s):
        return np.sum(s.n, axis=0)

    def events(self, s):
        joins = [
            Action("join", argument=i, allowed=s.n[i] < self.room[i], to={f"n[{i}]": s.n[i] + 1})
            for i in self.queues
        ]
        full = sum(s.n) == sum(self.room)
        yield Event("arrival", self.lam, choose=[Action("lose", allowed=full, cost=9 / self.lam), *joins])
        for i in self.queues:
            up = s.server[i] == "up"
            yield Event("service", self.mu[i], when=up & (s.n[i] > 0), to={f"n[{i}]": s.n[i] - 1})
            change = {f"server[{i}]": np.where(up, "down", "up")}
            yield Event("change", np.where(up, 0.1, 0.5) * self.mu[i], to=change)


FARM_RULE = "share*(2 - server)/(n + 1 + busy/4)"


def farm_cost(lam, mu, room, discount=0):
    states = list(itertools.product(*(itertools.product(range(size + 1), (0, 1)) for size in room)))
    place, rates = {state: at for at, state in enumerate(states)}, np.zeros((len(states),) * 2)
    costs = np.zeros(len(states))
    for at, state in enumerate(states):

        def move(queue, own, rate, state=state, at=at):
            rates[at, place[(*state[:queue], own, *state[queue + 1 :])]] += rate

        busy = sum(n for n, _ in state)
        indices = {
            i: mu[i] / sum(mu) * (2 - down) / (n + 1 + busy / 4)
            for i, (n, down) in enumerate(state)
            if n < room[i]
        }
        costs[at] = busy + 9 * (not indices)
        if indices:
            best = max(indices, key=indices.get)
            move(best, (state[best][0] + 1, state[best][1]), lam)
        for i, (n, down) in enumerate(state):
            move(i, (n, 1 - down), (0.1, 0.5)[down] * mu[i])
            if n and not down:
                move(i, (n - 1, down), mu[i])
    generator = rates - np.diag(rates.sum(axis=1))
    if discount:
        return np.linalg.solve(discount * np.eye(len(states)) - generator, costs)[0]
    balance = np.vstack([generator.T, np.ones(len(states))])
    return np.linalg.lstsq(balance, np.eye(len(states) + 1)[-1], rcond=None)[0] @ costs


QUEUES = st.lists(st.tuples(st.sampled_from([0.7, 1.1, 2.3]), st.integers(1, 3)), min_size=2, max_size=3)


@settings(max_examples=8)
@given(st.floats(0.5, 4), QUEUES)
def test_the_exact_and_the_simulated_cost_are_those_of_the_chain(lam, queues):
    mu, room = map(list, zip(*queues, strict=True))
    policy, instance, cost = rule(Farm, FARM_RULE), one(lam=lam, mu=mu, room=room), farm_cost(lam, mu, room)
    assert mdp_sr.evaluate(policy, instance, jobs=1).table["cost"].item() == pytest.approx(cost, rel=1e-9)
    own = mdp_sr.simulate(policy, instance, events=200_000, jobs=1).table.iloc[0]
    assert abs(own["cost"] - cost) < own["cost_high"] - own["cost_low"] < 0.1 * cost


def test_a_discounted_cost_is_simulated_too():
    class Discounted(Farm):
        discount_rate = "lam/4"

    values = {"lam": 2, "mu": [2, 1], "room": [2, 3]}
    own = mdp_sr.simulate(rule(Discounted, FARM_RULE), one(**values), events=500_000, jobs=1).table.iloc[0]
    assert own["cost"] == pytest.approx(farm_cost(**values, discount=0.5), rel=0.02)


def test_intervals_hold_the_exact_cost_and_ratio_nineteen_times_in_twenty():
    instances = pd.concat([one(lam=[0.5, 0.5], mu=[1, 1.5], c=[2, 1], theta=[0.4, 0.05])] * 100)
    table = mdp_sr.simulate(rule(Scheduling, "c*mu"), instances, events=40_000, jobs=1).table
    rows = table[table["rule"] == "c*mu/theta"]
    assert 88 <= ((rows["cost_low"] < 1.670419) & (rows["cost_high"] > 1.670419)).sum() <= 99
    assert ((rows["above_low"] < 12.95) & (rows["above_high"] > 12.95)).sum() >= 88
    assert (rows["above_high"] - rows["above"]).mean() < 4 * rows["above"].std()
    assert (table.loc[table["rule"] == "c*mu", "above"] == 0).all()  # The same numbers serve every rule.


def test_thirty_servers():
    result = mdp_sr.simulate(rule(Dispatch, "n"), THIRTY, events=400_000, jobs=1)
    assert result.table["cost"].tolist() == pytest.approx([12.7, 13.9, 12.7, 22.3, 29.0, 22.3], rel=0.04)
    assert result.converged and result.ratios["shortest expected delay"]["high"] < -10


def test_an_unstable_rule_is_not_passed_off_as_steady():
    with pytest.warns(ConvergenceWarning, match="this policy is undefined or still drifts"):
        assert not mdp_sr.simulate(rule(Dispatch, "1/mu"), queues=100, events=20_000, jobs=1).converged


def test_what_cannot_be_simulated_or_solved_is_said():
    class Tabled(Farm):
        def cost_rate(self, s):
            return np.sin(s.n[0])

    with pytest.raises(InputError, match=r"test_queues.py, line \d+: sin cannot be written"):
        mdp_sr.simulate(rule(Tabled, "n"), one(lam=1, mu=[1, 2], room=[2, 2]), jobs=1)
    with pytest.raises(InputError, match="undefined"):
        mdp_sr.simulate(rule(Dispatch, "log(n)"), THIRTY, events=10_000, jobs=1)
    with pytest.raises(InputError, match="too many to solve: use simulate"):
        mdp_sr.evaluate(rule(Dispatch, "n"), THIRTY)


def test_a_design_draws_each_queue_and_survives_being_stored():
    design = mdp_sr.load_design(Dispatch)
    table = design.instances()
    assert set(table["mu"].map(len)) == {2, 3}
    assert all(list(mu) == sorted(mu, reverse=True) and mu[0] <= 8 * mu[-1] for mu in table["mu"])
    assert (table["lam"] / table["mu"].map(sum)).between(0.2, 0.8).all()
    for stored in (design, design.with_instances(table)):
        assert mdp_sr.load_design(None, json.loads(json.dumps(stored.to_dict()))).instances().equals(table)


@pytest.mark.parametrize(
    "text",
    [
        'lam,mu\n1.5,"2.5,1"\n3,"4,2,1"\n',
        'LAM,MU\n1.5,"[2.5, 1]"\n\n3,"(4, 2, 1)"\n',
        "lam,mu\n1.5,2.5 1\n3,4;2;1\n",
        'lam;mu\n1,5;"2,5; 1"\n3;4 2 1\n',
        "lam\tmu\n1.5\t2.5,1\n3\t4,2,1\n",
    ],
)
def test_lists_in_a_table(text, tmp_path):
    (tmp_path / "farm.csv").write_text(text)
    table = mdp_sr.load_design(Dispatch, tmp_path / "farm.csv").instances()
    assert table.to_dict("list") == {"lam": [1.5, 3], "mu": [(2.5, 1), (4, 2, 1)]}


@pytest.mark.parametrize("row", ["[0.3, 0.4];[1, 2];[3, 1];[0, 0]", "0.3,0.4\t1.0,2\t3.0,1\t0.0,0"])
def test_a_table_of_lists_alone(row, tmp_path):
    header = (";" if ";" in row else "\t").join(Scheduling.parameters)
    (tmp_path / "classes.csv").write_text(f"My classes\n\n{header}\n{row}\n")
    table = mdp_sr.load_design(Scheduling, tmp_path / "classes.csv").instances()
    assert table.iloc[0].tolist() == [(0.3, 0.4), (1, 2), (3, 1), (0, 0)]


def test_a_list_that_may_be_a_decimal_is_refused(tmp_path):
    (tmp_path / "farm.csv").write_text("lam;mu\n1,5;4,2\n")
    with pytest.raises(InputError, match=r"mu in row 2 .* must be a list, got 4.2: write it in brackets"):
        mdp_sr.load_design(Dispatch, tmp_path / "farm.csv")


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_a_dataset_gives_its_lists_back(suffix, tmp_path):
    design = mdp_sr.load_design(Scheduling, mdp_sr.load_design(Scheduling).to_dict() | {"points": 5})
    mdp_sr.build_dataset(Scheduling, design, jobs=1).write(tmp_path / f"set.{suffix}")
    dataset = mdp_sr.read_dataset(tmp_path / f"set.{suffix}")
    assert dataset.instances(Scheduling).to_dict("list") == design.instances().to_dict("list")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"mu": 2}, "2 to 1,000 queues, got 2: write a list"),
        ({"mu": [1, -2]}, "mu must be positive, got -2"),
        ({"mu": [1, 2], "room": [1, 2, 3]}, r"differ in length \(mu has 2, room has 3\)"),
        ({"mu": [1, 2], "lam": [1, 2]}, "lam must be a number"),
    ],
)
def test_bad_lists_are_named(values, message):
    with pytest.raises(InputError, match=message):
        Farm(**{"lam": 1, "room": 2} | values)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"thresholds": {"T": Index("join", best="lowest")}}, "has one rule"),
        ({"thresholds": {"index": Index("join", best="least")}}, "use 'lowest' or 'highest'"),
        ({"thresholds": {"index": Index("lose", best="lowest")}}, "once for each queue"),
        ({"subject_to": ["lost <= 0.1"]}, "can have no limit"),
    ],
)
def test_bad_declarations_are_named(members, message):
    with pytest.raises(InputError, match=message):
        mdp_sr.solve(type("Bad", (Farm,), members)(lam=1, mu=[1, 2], room=2))


def test_on_the_command_line(monkeypatch, capsys, tmp_path):
    def run(*words):
        monkeypatch.setattr(sys, "argv", ["mdp-sr", *words, "--json"])
        with pytest.raises(SystemExit) as stopped:
            main()
        assert stopped.value.code == 0
        return json.loads(capsys.readouterr().out)

    solved = run("solve", "dispatch", "lam=3.5", "mu=4,2,1", "--baseline", "n")
    assert (solved["cost"], solved["baseline"]["er"]) == pytest.approx((1.658608, 7.20), rel=1e-3)
    # With no queue ever waiting, each job stays for 1/mu.
    (tmp_path / "light.csv").write_text('lam,mu\n1,"2,2,2,2,2,2,2,2"\n')
    large = run("evaluate", "dispatch", "--formula", "n", "--design", str(tmp_path / "light.csv"))
    assert large["simulation"][0]["cost"] == pytest.approx(0.5, rel=0.01)


def test_a_run_that_is_shorter_than_the_memory_of_its_queues_is_not_steady():
    """At a load of 0.98 the system takes some 20,000 events to forget, and a batch has a tenth of that."""
    design = {"vary": {"queues": 10, "mu": 1, "lam": 9.8}}
    with pytest.warns(ConvergenceWarning):
        runs = [mdp_sr.simulate(rule(Dispatch, "n"), design, events=50_000, seed=k, jobs=1) for k in range(5)]
    assert not any(run.table["steady"][0] for run in runs)


def test_a_thousand_queues_are_simulated():
    """At so light a load nobody waits, so the mean number is the load."""
    design = {"vary": {"queues": 1000, "mu": 1, "lam": 20}}
    table = mdp_sr.simulate(rule(Dispatch, "n"), design, events=20_000, jobs=1).table
    assert table["cost"][0] == pytest.approx(20, rel=0.05)


def test_events_that_double_with_each_queue_are_refused():
    class Slotted(mdp_sr.load_model("dispatch")):
        def events(self, s):
            for served in itertools.product([0, 1], repeat=len(self.queues)):
                yield Event("slot", probability=0.5 ** len(served))

    policy, system = mdp_sr.ThresholdPolicy.from_formula(Slotted, "n"), {"lam": 1, "mu": [1] * 40}
    with pytest.raises(InputError, match="kinds of event"):
        mdp_sr.simulate(policy, pd.DataFrame([system]), jobs=1)
