"""A replay is the same, request for request, as independent simulators of the same log."""

import heapq

import ciw
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.special import erf

from mdp_sr import (
    Action,
    Argument,
    Duration,
    Event,
    InputError,
    Model,
    Parameter,
    PerEvent,
    State,
    Threshold,
    ThresholdPolicy,
    replay,
)

pytestmark = [
    pytest.mark.filterwarnings("ignore::mdp_sr.MdpSrWarning"),
    pytest.mark.usefixtures("only_the_run"),
]
ARRIVALS = {"arrival": "time"}


def log_of(rate, rows=2_000, seed=0):
    rng = np.random.default_rng(seed)
    gaps = np.append(0, rng.gamma(0.5, 2 / rate, rows - 1))
    return pd.DataFrame({"time": gaps.cumsum(), "a": rng.lognormal(-0.5, 1, rows), "b": rng.random(rows) * 2})


def run(model, rule, log, durations, times=ARRIVALS, **values):
    return replay(ThresholdPolicy.from_formula(model, rule), log, values, times=times, durations=durations)


def mean_number(starts, ends, span):
    return (np.minimum(ends, span) - np.minimum(starts, span)).sum() / span


class Pool(Model):
    lam, mu, c = Parameter("1/time"), Parameter("1/time"), Parameter(integer=True)
    n = State(0, None)
    thresholds = {"K": Threshold("reject", on="n")}

    def cost_rate(self, s):
        return s.n

    def events(self, s):
        yield Event("arrival", self.lam, choose=[Action("admit", to={"n": s.n + 1}), Action("reject")])
        yield Event("service", self.mu * np.minimum(s.n, self.c), to={"n": s.n - 1})

    def measures(self, s, taken):
        return {"blocking_probability": PerEvent("arrival", taken("reject"))}


class Logged(ciw.dists.Distribution):
    def __init__(self, durations):
        self.durations = durations

    def sample(self, t=None, ind=None):
        return self.durations[ind.id_number - 1]


@pytest.mark.parametrize(
    ("model", "values"), [("buffer", {"eps": 0.01}), ("buffer", {"eps": 0.01, "c": 4}), (Pool, {"c": 3})]
)
def test_against_ciw(model, values):
    servers, room = values.get("c", 1), 6
    log = log_of(0.9 * servers)
    network = ciw.create_network(
        arrival_distributions=[ciw.dists.Sequential([*np.diff(log.time, prepend=0).tolist(), 1e9])],
        service_distributions=[Logged(log.a.tolist())],
        number_of_servers=[servers],
        queue_capacities=[room - servers],
    )
    (simulation := ciw.Simulation(network)).simulate_until_max_time(1e8)
    records = pd.DataFrame(simulation.get_all_records())
    served = records[records.record_type == "service"]
    result = run(model, str(room), log, {"service": "a"}, **values)
    assert 0 < len(served) < len(records) == len(log)
    assert result.measures["blocking_probability"] == pytest.approx(1 - len(served) / len(log), rel=1e-12)
    assert result.cost == pytest.approx(mean_number(served.arrival_date, served.exit_date, log.time.max()))


@settings(max_examples=25)
@given(
    rows=st.lists(st.tuples(st.integers(0, 4), st.integers(0, 9)), min_size=5, max_size=40),
    servers=st.integers(1, 3),
    room=st.integers(0, 6),
)
def test_any_log_with_equal_times_and_empty_work(rows, servers, room):
    """A service that ends at the instant of an arrival ends first."""
    gaps, lengths = np.array([(0, 2), (1, 1), (1, 3), *rows]).T
    log = pd.DataFrame({"time": gaps.cumsum(), "a": lengths})
    free, stays = [0] * servers, []
    for time, length in log.itertuples(index=False):
        if sum(end > time for _, end in stays) < room:
            stays.append((time, max(heapq.heappop(free), time) + length))
            heapq.heappush(free, stays[-1][1])
    result = run(Pool, str(room), log, {"service": "a"}, c=servers)
    assert result.measures["blocking_probability"] == pytest.approx(1 - len(stays) / len(log))
    assert result.cost == pytest.approx(mean_number(*np.reshape(stays, (-1, 2)).T, log.time.max()), abs=1e-9)


class Gate(Pool):
    """It takes the share of rejections to be a time average, as it is for Poisson arrivals."""

    def events(self, s):
        choices = [Action("admit", to={"n": s.n + 1}), Action("reject")]
        yield Event("arrival", self.lam, when=s.n < self.c, choose=choices)
        yield Event("service", self.mu, when=s.n > 0, to={"n": s.n - 1})

    def measures(self, s, taken):
        return {
            "per cent": 100 * taken("reject"),
            "not rejected": 1 - taken("reject"),
            "found": np.where(taken("admit"), s.n, 0),
            "mixed": (s.n + 5 * taken("reject")) / 2,
            "no formula": erf(1.0 * taken("reject")),
            "no formula, no action": erf(1.0 * (s.n > 0)),
        }


@pytest.mark.parametrize("room", [3, 9])
def test_any_measure_of_an_action_counts_as_it_happened(room):
    """With less room than the threshold, arrivals pass by and none is rejected."""
    log, starts, ends, found = log_of(0.9), [], [0.0], []
    for time, length, _ in log.itertuples(index=False):
        if (present := sum(end > time for end in ends[-9:])) < min(room, 4):
            starts.append(time), found.append(present), ends.append(max(ends[-1], time) + length)
    span, lost = log.time.max(), (1 - len(starts) / len(log)) if room > 4 else 0
    busy = mean_number(np.maximum(starts, ends[:-1]), ends[1:], span)
    expected = [
        100 * lost,
        1 - lost,
        sum(found) / len(log),
        (mean_number(starts, ends[1:], span) + 5 * lost) / 2,
    ]
    result = run(Gate, "4", log, {"service": "a"}, c=room)
    assert [*result.measures.values()] == pytest.approx([*expected, erf(1) * lost, erf(1) * busy])


class Crew(Model):
    """Two kinds of arrival, and a second server that works only while the queue is long."""

    gold, plain, mu, opens = Parameter(), Parameter(), Parameter(), Parameter(integer=True)
    n = State(0, None)
    thresholds = {"K": Threshold("reject", on="n")}

    def events(self, s):
        yield Event("gold", self.gold, to={"n": s.n + 1})
        yield Event("plain", self.plain, choose=[Action("admit", to={"n": s.n + 1}), Action("reject")])
        yield Event("call", 0.1, to={"n": np.maximum(s.n - 1, 0)})
        servers = np.minimum(s.n, 1 + (s.n >= self.opens))
        yield Event("service", Duration(1 / self.mu, servers=servers), to={"n": s.n - 1})


def test_a_run_that_would_have_to_make_something_up_is_refused():
    log = log_of(1.0)
    is_gold = log.b > 1
    log = log.assign(gold=log.time.where(is_gold), plain=log.time.where(~is_gold), c=log.a.where(is_gold))
    times = {"gold": "gold", "plain": "plain"}
    with pytest.raises(InputError, match=r"row \d+ needs a duration of service"):
        run(Crew, "6", log, {"service": "c"}, times, opens=2)


def test_a_curve_and_a_duration_that_follows_its_request_to_the_second_station():
    log, stays, first, second = log_of(0.8), [], [0.0], [0.0]
    for time, a, b in log.itertuples(index=False):
        x = sum(end > time for end in first[-20:])
        y = sum(end > time for end in second[-20:]) - x
        if x < 8 - 2 * y:
            first.append(max(first[-1], time) + a)
            second.append(max(second[-1], first[-1]) + b)
            stays.append((time, first[-1], second[-1]))
    came, moved, left = np.transpose(stays)
    span, lost = log.time.max(), len(log) - len(stays)
    result = run("tandem", "8 - 2*y", log, {"service 1": "a", "service 2": "b"}, h1=1, h2=3, r=20)
    holding = mean_number(came, moved, span) + 3 * mean_number(moved, left, span)
    assert result.cost == pytest.approx(holding + 20 * lost / span)
    assert result.measures["blocking_probability"] == pytest.approx(lost / len(log))


def test_a_duration_follows_its_request_to_either_queue():
    log, ends, stays = log_of(1.4), ([0.0], [0.0]), []
    for time, *lengths in log.itertuples(index=False):
        x, y = (sum(end > time for end in queue[-200:]) for queue in ends)
        queue = int(x >= y + 2)
        ends[queue].append(max(ends[queue][-1], time) + lengths[queue])
        stays.append((time, ends[queue][-1]))
    result = run("routing", "y + 2", log, {"service 1": "a", "service 2": "b"}, h1=1, h2=1)
    assert result.cost == pytest.approx(mean_number(*np.transpose(stays), log.time.max()))
    assert result.measures["share_to_queue_2"] == pytest.approx((len(ends[1]) - 1) / len(log))


def test_an_index_rule_on_a_list_of_queues():
    """One fast server takes nearly all, so this is D/M/1, whose mean number is rho/(1 - sigma)."""
    log = pd.DataFrame({"time": np.arange(50_000.0)})
    sigma = brentq(lambda sigma: sigma - np.exp(-2 * (1 - sigma)), 0, 0.9)
    result = run("dispatch", "n + 40/mu", log, {}, mu=[2, 1])
    assert result.parameters["lam"] == pytest.approx(1)
    assert result.cost == pytest.approx(0.5 / (1 - sigma), rel=0.03)
    assert result.predicted["cost"] == pytest.approx(1, rel=1e-4)


def test_batches_of_a_fixed_time_that_grows_with_their_size():
    times = (log := log_of(1.0)).time.to_numpy()
    span, ends, sizes, free, starts = times[-1], np.full(times.size, np.inf), [], 0.0, 0
    while (taken := sum(sizes)) + 3 <= times.size and (start := max(free, times[taken + 2])) <= span:
        sizes.append(min(np.searchsorted(times, start, "right") - taken, 8))
        free, starts = start + 2 + 0.3 * sizes[-1], starts + 1
        ends[taken : sum(sizes)] = free
    result = run("batching", "3", log, {}, t0=2, t1=0.3, h=1, K=20, size=8, scv=0)
    assert result.cost == pytest.approx(mean_number(times, ends, span) + 20 * starts / span)
    assert result.measures["mean_batch"] == pytest.approx(np.mean(sizes[: starts - (free > span)]))


class Shop(Model):
    """Two events from one log, two thresholds, and an action with an argument."""

    sales, returns = Parameter("1/time"), Parameter("1/time")
    x = State(0, 12, start=5)
    thresholds = {"s": Threshold("order", on="x", direction="below"), "S": Argument("order")}
    subject_to = ["stock >= 7"]

    def cost_rate(self, s):
        return s.x

    def actions(self, s):
        yield Action("wait")
        for level in range(1, 13):
            yield Action("order", argument=level, allowed=s.x < level, cost=9 + level - s.x, to={"x": level})

    def events(self, s):
        yield Event("sale", self.sales, to={"x": np.maximum(s.x - 1, 0)})
        yield Event("return", self.returns, to={"x": np.minimum(s.x + 1, 12)}, cost=2)

    def measures(self, s, taken):
        return {"stock": s.x}


def test_an_order_up_to_level_under_two_logged_events():
    times = log_of(1.0).time
    is_sale = np.random.default_rng(1).random(times.size) < 0.8
    stock, held, paid = 5, 0.0, 0.0
    for gap, sale in zip(np.diff(times, prepend=0), is_sale, strict=True):
        held += stock * gap
        stock, paid = (stock - 1, paid) if sale else (min(stock + 1, 12), paid + 2)
        if stock <= 2:
            stock, paid = 9, paid + 9 + 9 - stock
    log = pd.DataFrame({"sold": times.where(is_sale), "back": times.where(~is_sale)})
    result = run(Shop, {"s": "2", "S": "9"}, log, {}, {"sale": "sold", "return": "back"})
    assert result.thresholds == {"s": 2, "S": 9}
    assert result.cost == pytest.approx((held + paid) / times.max())
    assert result.parameters["returns"] == pytest.approx(log.back.count() / np.ptp(times))
    (limit,) = result.limits
    assert not limit["kept"]
    assert limit["miss"] == pytest.approx(1 - held / times.max() / 7)


class Timeout(Model):
    """A timer that runs while a request is in service, and that either pauses or restarts in between."""

    lam, restart = Parameter("1/time"), Parameter(at_least=0, integer=True)
    n = State(0, 1)
    thresholds = {"K": Threshold("reject", on="n")}

    def events(self, s):
        admit = Action("admit", allowed=s.n == 0, to={"n": 1})
        yield Event("arrival", self.lam, choose=[admit, Action("reject")])
        yield Event("service", 1.0, when=s.n == 1, to={"n": 0})
        yield Event("alarm", Duration(1.5, 0, restart=bool(self.restart)), when=s.n == 1, cost=1)


@pytest.mark.parametrize("restart", [0, 1])
def test_a_clock_pauses_or_restarts(restart):
    lengths = np.append(np.random.default_rng(2).random(300) * 4, 0)
    log = pd.DataFrame({"time": 5 * np.arange(lengths.size), "a": lengths})
    alarms = (lengths // 1.5).sum() if restart else lengths.sum() // 1.5
    assert run(Timeout, "1", log, {"service": "a"}, restart=restart).cost == pytest.approx(alarms / 1500)


def test_a_burst_far_past_the_models_truncation():
    log = log_of(0.5)
    log.loc[500:1400, "time"] = log.time[500]
    ends = np.maximum.accumulate(log.time - log.a.cumsum() + log.a) + log.a.cumsum()  # Lindley's recursion.
    result = run(Pool, "1e9", log, {"service": "a"}, c=1)
    assert result.cost == pytest.approx(mean_number(log.time, ends, log.time.max()))


@pytest.mark.parametrize("level", [-1, 2])
def test_a_rate_that_a_model_writes_as_a_balance_of_flows_is_counted(level):
    """Each start of outbound work earns 1, and there is no other cost."""
    log = pd.DataFrame({"time": 10.0 * np.arange(100), "a": 1 + np.arange(100) % 2})
    result = run("blending", str(level), log, {"service": "a"}, c=4, wait=9)
    assert result.measures["outbound_rate"] == pytest.approx(-result.cost, abs=1e-12)
    assert (result.measures["outbound_rate"] == 0) == (level < 0)
