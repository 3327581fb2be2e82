"""General times, against the textbook's formulas and chains that need no phases."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.stats import gamma

import mdp_sr
from mdp_sr import Action, Duration, Event, InputError, Mode, Model, Parameter, State, Threshold
from mdp_sr.models import load_model
from mdp_sr.solver.phases import law_of

Batching, Buffer = load_model("batching"), load_model("buffer")
SCVS = st.floats(0.05, 20)


class Queue(Model):
    lam = Parameter("1/time")
    mu = Parameter("1/time", default=1)
    r = Parameter("time", default=50)
    scv = Parameter(default=1, at_least=0)
    arrival_scv = Parameter(default=1, at_least=0)
    n = State(0, None)
    thresholds = {"K": Threshold("reject", on="n")}

    def cost_rate(self, s):
        return s.n

    def events(self, s):
        choice = [Action("admit", to={"n": s.n + 1}), Action("reject", cost=self.r)]
        yield Event("arrival", Duration(1 / self.lam, self.arrival_scv), choose=choice)
        yield Event("service", Duration(1 / self.mu, self.scv), when=s.n > 0, to={"n": s.n - 1})


class SetUp(Model):
    lam = Parameter()
    K = Parameter()
    scv = Parameter(at_least=0)
    n = State(0, None)
    server = Mode("off", "on")
    thresholds = {"N": Threshold("start", on="n", at={"server": "off"}, limits=(1, None))}

    def cost_rate(self, s):
        return s.n

    def actions(self, s):
        yield Action("carry on")
        yield Action("start", allowed=(s.server == "off") & (s.n > 0), cost=self.K, to={"server": "on"})

    def events(self, s):
        done = {"n": s.n - 1, "server": np.where(s.n > 1, "on", "off")}
        yield Event("arrival", self.lam, to={"n": s.n + 1})
        yield Event("service", Duration(1, self.scv), when=(s.server == "on") & (s.n > 0), to=done)


def cost_of(model, formula, **values):
    policy = mdp_sr.ThresholdPolicy.from_formula(model, formula)
    return mdp_sr.evaluate(policy, pd.DataFrame([values]), jobs=1).table["cost"].item()


def transform(scv, mean, s):
    """The Laplace transform of two balanced phases in parallel, or of k - 1 or k in series."""
    if scv > 1:
        p = (1 + math.sqrt((scv - 1) / (scv + 1))) / 2
        return sum(q * (2 * q / mean) / (2 * q / mean + s) for q in (p, 1 - p))
    k = math.ceil(1 / scv)
    p = (k * scv - math.sqrt(max(k * (1 + scv) - k * k * scv, 0))) / (1 + scv)
    step = (k - p) / (k - p + s * mean)
    return p * step ** (k - 1) + (1 - p) * step**k


@given(SCVS, st.floats(0.1, 10))
def test_the_phases_have_the_mean_the_scv_and_the_transform(scv, s):
    onward, ending = law_of(scv)
    generator = np.diag(-onward - ending) + np.diag(onward[:-1], 1)
    times = np.linalg.inv(-generator)
    assert times[0].sum() == pytest.approx(1)
    assert 2 * (times @ times)[0].sum() - 1 == pytest.approx(scv)
    own = np.linalg.solve(s * np.eye(len(ending)) - generator, ending)[0]
    assert own == pytest.approx(transform(scv, 1, s))


@pytest.mark.parametrize(
    ("scv", "arrival_scv", "threshold", "cost"),
    [
        (1, 1, 7, 17.45484802),
        (0.4, 1, 6, 16.22748838),
        (1, 4, 10, 21.8005185),
        (4, 8, 12, 26.31231322),
        (0.125, 0.125, 3, 12.72738345),
    ],
)
def test_admission_with_general_times(scv, arrival_scv, threshold, cost):
    solution = mdp_sr.solve(Queue(lam=1.2, scv=scv, arrival_scv=arrival_scv))
    assert solution.thresholds == {"K": threshold}
    assert solution.cost == pytest.approx(cost, rel=1e-6)
    assert solution.all_seeing_cost <= solution.cost


def test_seeing_the_phase_pays_only_if_there_is_one():
    plain, bursty = (mdp_sr.solve(Queue(lam=1.2, scv=scv)) for scv in (1, 4))
    assert plain.all_seeing_cost == pytest.approx(plain.cost, rel=1e-9)
    assert bursty.all_seeing_cost < (1 - 1e-3) * bursty.cost


@settings(max_examples=8)
@given(st.floats(0.2, 0.7), st.floats(0.2, 4))
def test_general_arrivals_give_the_mean_number_of_gi_m_1(rho, scv):
    root = brentq(lambda x: transform(scv, 1 / rho, 1 - x) - x, 1e-9, 1 - 1e-6)
    assert cost_of(Queue, "400", lam=rho, arrival_scv=scv) == pytest.approx(rho / (1 - root), rel=1e-6)


@pytest.mark.parametrize(("scv", "accuracy"), [(0, 1e-3), (0.01, 1e-3), (0.3, 1e-6), (5, 1e-6)])
def test_the_n_policy_keeps_its_threshold_under_any_service_law(scv, accuracy):
    rho, price = 0.6, 40

    def cost(level):
        in_system = rho + rho**2 * (1 + scv) / (2 * (1 - rho))
        return in_system + (level - 1) / 2 + price * rho * (1 - rho) / level

    solution = mdp_sr.solve(SetUp(lam=rho, K=price, scv=scv))
    assert solution.thresholds == {"N": (best := min(range(1, 20), key=cost))}
    assert solution.cost == pytest.approx(cost(best), rel=accuracy)


@pytest.mark.parametrize(
    ("values", "scv", "threshold", "cost", "er"),
    [
        ((1, 3, 0.3, 20, 32), 1, 5, 13.57723157, 11.69),
        ((1, 3, 0.3, 20, 32), 0.25, 5, 11.40393866, 8.09),
        ((2, 4, 0.1, 5, 32), 1, 8, 23.03222376, 5.03),
        ((2, 4, 0.1, 5, 32), 0.25, 6, 17.92626185, 0.89),
        ((0.5, 1, 0.5, 100, 16), 0, 8, 12.25017822, 232.8),
    ],
)
def test_batching_matches_the_chain_embedded_at_the_ends_of_batches(values, scv, threshold, cost, er):
    named = dict(zip(["lam", "t0", "t1", "K", "size"], values, strict=True), h=1, scv=scv)
    policy = mdp_sr.ThresholdPolicy.from_formula(Batching, str(threshold))
    result = mdp_sr.evaluate(policy, pd.DataFrame([named]), jobs=1)
    assert result.table["optimal_cost"].item() == pytest.approx(cost, rel=1e-6 if scv else 1e-3)
    assert result.thresholds_found == pytest.approx(100)
    assert result.baselines["start at once"]["mean"] == pytest.approx(er, rel=1e-3, abs=0.006)


class Interrupted(Model):
    """One job at a time, on a server that fails. A job that is interrupted resumes, or starts again."""

    scv = Parameter()
    again = Parameter(at_least=0)
    n = State(0, 1)
    server = Mode("up", "down")
    thresholds = {"T": Threshold("rest", on="n", at={"server": "up"})}

    def actions(self, s):
        yield Action("work")
        yield Action("rest", cost_rate=10)

    def events(self, s):
        yield Event("job", Duration(1, self.scv, restart=bool(self.again)), when=s.server == "up", reward=1)
        yield Event("failure", 0.5, when=s.server == "up", to={"server": "down"})
        yield Event("repair", 2, when=s.server == "down", to={"server": "up"})


@pytest.mark.parametrize("scv", [0.3, 3])
def test_a_clock_pauses_or_restarts(scv):
    up, unbroken = 2 / 2.5, transform(scv, 1, 0.5)
    assert mdp_sr.solve(Interrupted(scv=scv, again=0)).cost == pytest.approx(-up)
    assert mdp_sr.solve(Interrupted(scv=scv, again=1)).cost == pytest.approx(
        -up * 0.5 * unbroken / (1 - unbroken)
    )


class Fee(Model):
    """The action is paid for once between two events, however many phases pass."""

    scv = Parameter()
    n = State(0, 1)
    thresholds = {"T": Threshold("pay", on="n")}

    def actions(self, s):
        yield Action("refuse", cost_rate=10)
        yield Action("pay", cost=3)

    def events(self, s):
        yield Event("tick", Duration(2, self.scv), to={"n": 1 - s.n})


@pytest.mark.parametrize("scv", [0.25, 1, 4])
def test_a_change_of_phase_is_no_occasion_to_decide(scv):
    assert mdp_sr.solve(Fee(scv=scv)).cost == pytest.approx(3 / 2)


def test_a_discounted_renewal_reward():
    class Discounted(Fee):
        discount_rate = 0.1

    assert mdp_sr.solve(Discounted(scv=0.25)).cost == pytest.approx(3 / (1 - transform(0.25, 2, 0.1)))


@pytest.mark.parametrize(
    ("duration", "message"),
    [
        (lambda s: Duration(1, -1), "scv of event 'tick' is -1"),
        (lambda s: Duration(1, 1 + s.n), "give one number"),
        (lambda s: Duration(1, 1e9), "from 0 to 10,000"),
        (lambda s: Duration(s.n * 1.0, 2), "mean of event 'tick' is not positive"),
        (lambda s: Duration(1, 2, servers=s.n / 2), "has 0.5 servers in state n=1"),
        (lambda s: Duration(1, 2, servers=s.n - 1), "has -1 servers in state n=0"),
        (lambda s: Duration(1, 2, servers=1 + 2 * s.n), "can lose a server that is at work"),
        (lambda s: Duration(1, 0, servers=2), "fixed times of 'tick' run at once"),
        (lambda s: Duration(1, 0.2, servers=30), "use fewer servers, or an scv of at least 1/3"),
    ],
)
def test_a_bad_duration_is_named(duration, message):
    class Bad(Fee):
        def events(self, s):
            yield Event("tick", duration(s), to={"n": 1 - s.n})

    with pytest.raises(InputError, match=message):
        mdp_sr.solve(Bad(scv=1))


def test_a_duration_that_the_first_truncation_lacks_is_refused():
    class Late(Queue):
        def events(self, s):
            yield Event("arrival", 1, choose=[Action("admit", to={"n": s.n + 1}), Action("reject", cost=50)])
            yield Event("service", Duration(1, 3) if s.n.max() > 64 else 1, when=s.n > 0, to={"n": s.n - 1})

    with pytest.raises(InputError, match="only in some truncations"):
        mdp_sr.solve(Late(lam=1))


class Kiln(Model):
    """Pots gather without bound. A firing takes them all, and costs by their number while it lasts."""

    scv = Parameter(at_least=0)
    n = State(0, None)
    kiln = Mode("cold", "hot")
    thresholds = {"N": Threshold("fire", on="n", at={"kiln": "cold"})}

    def cost_rate(self, s):
        return s.n

    def actions(self, s):
        yield Action("wait")
        ready = (s.kiln == "cold") & (s.n > 0)
        yield Action("fire", allowed=ready, cost=7, cost_rate=s.n**2, to={"n": 0, "kiln": "hot"})

    def events(self, s):
        yield Event("pot", 2, when=s.kiln == "cold", to={"n": s.n + 1})
        yield Event("fired", Duration(3, self.scv), when=s.kiln == "hot", to={"kiln": "cold"})

    def measures(self, s, taken):
        return {"firing": taken("fire")}


@pytest.mark.parametrize("scv", [0, 0.3, 1, 5])
def test_an_actions_cost_rate_and_taken_last_until_the_next_event(scv):
    policy, cycle = mdp_sr.ThresholdPolicy.from_formula(Kiln, "100"), 100 / 2 + 3
    row = mdp_sr.evaluate(policy, {"vary": {"scv": scv}}, jobs=1).full_table().iloc[0]
    assert row["cost"] == pytest.approx((sum(range(100)) / 2 + 7 + 3 * 100**2) / cycle)
    assert row["firing policy"] == pytest.approx(3 / cycle)


class Race(Model):
    """A job and its deadline start together, unless the deadline only runs once the job is done."""

    deadline = Parameter()
    scv = Parameter(at_least=0)
    after = Parameter(at_least=0, default=0)
    n = State(0, 2)
    thresholds = {"K": Threshold("reject", on="n")}

    def events(self, s):
        yield Event(
            "arrival", 1, when=s.n == 0, choose=[Action("admit", to={"n": 1}), Action("reject", cost=0.1)]
        )
        yield Event("job", Duration(1, self.scv, restart=True), when=s.n == 1, to={"n": 2 * self.after})
        late = Duration(self.deadline, 0, restart=True)
        yield Event("deadline", late, when=s.n == 1 + self.after, to={"n": 0}, cost=1)


@pytest.mark.parametrize(("deadline", "scv"), [(1.001, 0), (3, 0), (0.9, 0.1)])
def test_fixed_times_that_run_at_once_are_refused(deadline, scv):
    with pytest.raises(InputError, match="'job' and 'deadline' run at once in state n=1"):
        mdp_sr.solve(Race(deadline=deadline, scv=scv))


@pytest.mark.filterwarnings("ignore::mdp_sr.MdpSrWarning")
@pytest.mark.parametrize(("deadline", "phases"), [(1.1, 8), (1.6, 8), (2.4, 5)])
def test_a_fixed_time_races_a_nearly_regular_one(deadline, phases):
    late = gamma.sf(deadline, phases, scale=1 / phases)
    busy = gamma.cdf(deadline, phases + 1, scale=1 / phases) + deadline * late
    assert cost_of(Race, "1", deadline=deadline, scv=1 / phases) == pytest.approx(
        late / (1 + busy), rel=0.005
    )


@pytest.mark.filterwarnings("ignore::mdp_sr.MdpSrWarning")
def test_a_rare_deadline_gets_more_phases_or_is_refused():
    late = math.exp(-9)
    assert cost_of(Race, "1", deadline=9, scv=1) == pytest.approx(late / (2 - late), rel=0.005)
    with pytest.raises(InputError, match="only to"):
        mdp_sr.solve(Race(deadline=40, scv=1))


def test_fixed_times_that_take_turns_are_not():
    assert cost_of(Race, "1", deadline=2, scv=0, after=1) == pytest.approx(1 / (1 + 1 + 2))


@pytest.mark.parametrize(
    ("lam", "c", "scv", "room", "number", "lost"),
    [
        (6, 8, 0.25, 14, 6.47866316, 0.008395373),
        (6, 8, 1, 16, 6.7148506, 0.009180682),
        (6, 8, 4, 22, 7.35280193, 0.009659496),
        (24, 30, 0.5, 36, 24.1040997, 0.007654766),
        (24, 30, 4, 37, 24.1447491, 0.009952768),
    ],
)
def test_many_servers_match_a_direct_solve_of_their_chain(lam, c, scv, room, number, lost):
    solution = mdp_sr.solve(Buffer(lam=lam, mu=1, c=c, scv=scv, eps=0.01))
    assert solution.thresholds == {"K": room}
    assert solution.measures == pytest.approx({"mean_in_system": number, "blocking_probability": lost})


@settings(max_examples=6)
@given(st.integers(2, 9), st.floats(0.34, 10))
def test_with_no_room_to_wait_the_loss_is_erlangs_at_any_scv(servers, scv):
    load = 0.7 * servers
    terms = [load**k / math.factorial(k) for k in range(servers + 1)]
    carried = load * (1 - terms[-1] / sum(terms))
    assert cost_of(Buffer, "c", lam=load, mu=1, c=servers, scv=scv, eps=0.1) == pytest.approx(carried)


def test_a_dataset_from_before_a_parameter_was_added_gets_its_default(tmp_path):
    design = {"vary": {"rho": [0.5, 0.6, 0.7], "mu": 2, "eps": 0.01}, "derive": {"lam": "rho*mu"}}
    dataset = mdp_sr.build_dataset("buffer", design, jobs=1)
    older = dataset.design | {
        "parameters": [name for name in Buffer.parameters if name != "c"],
        "integers": [],
    }
    del older["vary"]["c"]
    dataset.table.drop(columns="c").assign(design=json.dumps(older)).to_parquet(tmp_path / "older.parquet")
    opened = mdp_sr.read_dataset(tmp_path / "older.parquet")
    assert list(opened.instances(Buffer)["c"]) == [1, 1, 1]
    assert opened.design == dataset.design
