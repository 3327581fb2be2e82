"""Each request's wait is that of a naive simulator, or a replay says why it cannot know."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import poisson

from mdp_sr import Action, Duration, Event, InputError, Mode, Model, Parameter, State, Threshold

from .systems import (
    GeneralScaler,
    Scaler,
    TimedBatches,
    batched,
    bursty_log,
    figures,
    first_come,
    run,
    scaled,
)

pytestmark = [
    pytest.mark.filterwarnings("ignore::mdp_sr.MdpSrWarning"),
    pytest.mark.usefixtures("only_the_run"),
]


def same(waits):
    return pytest.approx(figures(np.array(waits)[~np.isnan(waits)]), abs=1e-8)


def queue(more_events, **variables):
    """A model whose arrivals join n unless they are rejected."""

    class Queue(Model):
        lam, mu, n = Parameter(), Parameter(), State(0, None)
        vars().update(variables)
        thresholds = {"K": Threshold("reject", on="n", over=())}

        def events(self, s):
            yield Event("arrival", self.lam, choose=[Action("admit", to={"n": s.n + 1}), Action("reject")])
            yield from more_events(self, s)

    return Queue


@pytest.mark.parametrize(("servers", "room"), [(1, 8), (5, 12), (40, 45)])
def test_many_servers(servers, room):
    """The solver has no phases for 40 servers of such regular durations, and the run needs none."""
    log = bursty_log(0.9 * servers).eval("a = 0.5 + b")
    result = run("buffer", str(room), log, c=servers, eps=0.9, **({"scv": 1} if servers == 5 else {}))
    assert result.waits == same(first_come(log.time, log.a, servers, room) - log.time)
    assert result.waits["max"] > 0
    assert (
        np.isnan(result.predicted["cost"])
        == any("predicts nothing" in n for n in result.notes)
        == (servers > 5)
    )


@pytest.mark.parametrize("model", [Scaler, GeneralScaler])
@pytest.mark.parametrize(("up", "down"), [(4, 0), (7, 4)])
def test_servers_that_the_policy_adds_and_removes(model, up, down):
    result = run(model, {"up": str(up), "down": str(down)}, log := bursty_log(2))
    cost, waits = scaled(log, up, down)
    assert (result.cost, result.waits) == (pytest.approx(cost), same(waits))


@pytest.mark.parametrize("least", [1, 7])
def test_batches(least):
    result = run("batching", str(least), log := bursty_log(1), {}, t0=2, t1=0.3, h=1, K=20, size=8, scv=0)
    assert result.waits == same(batched(log.time, least, lambda size: 2 + 0.3 * size, size=8))


def test_batches_with_a_timeout():
    result = run(TimedBatches, "5", log := bursty_log(1), {}, mu=2, timeout=3)
    assert result.waits == same(batched(log.time, 5, lambda _: 0.5, timeout=3))


def test_requests_that_are_never_served_still_count():
    result = run("n-policy", "1e9", log := bursty_log(0.5, 40), h=1, K=1)
    assert result.waits == same(log.time.max() - log.time)
    assert any("before 40 of them" in note for note in result.notes)


def test_waits_add_up_over_stations_in_series():
    log = bursty_log(0.7)
    moved = first_come(log.time, log.a, 1) + log.a
    result = run("tandem", "1e9", log, {"service 1": "a", "service 2": "b"}, h1=1, h2=1, r=1)
    assert result.waits == same(first_come(moved, log.b, 1) - log.time - log.a)


class Apart(Model):
    """Those that wait and those in service are two variables."""

    lam, mu = Parameter(), Parameter()
    queued, busy = State(0, None), State(0, 3)
    thresholds = {"K": Threshold("reject", on="queued", at={"busy": 3})}

    def events(self, s):
        joined = {"queued": s.queued + (s.busy == 3), "busy": np.minimum(s.busy + 1, 3)}
        yield Event("arrival", self.lam, choose=[Action("admit", to=joined), Action("reject")])
        left = {"queued": np.maximum(s.queued - 1, 0), "busy": s.busy - (s.queued == 0)}
        yield Event("service", self.mu * s.busy, to=left)


def test_a_line_of_two_variables():
    log = bursty_log(2.7)
    assert run(Apart, "5", log).waits == same(first_come(log.time, log.a, 3, 8) - log.time)


class Priority(Model):
    """Gold requests go first, and interrupt the others."""

    gold, plain, mu, apart = Parameter(), Parameter(), Parameter(), Parameter(at_least=0, integer=True)
    x, y = State(0, None), State(0, None)
    thresholds = {"K": Threshold("reject", on="y", over=())}

    def events(self, s):
        yield Event("gold", self.gold, to={"x": s.x + 1})
        yield Event("plain", self.plain, choose=[Action("admit", to={"y": s.y + 1}), Action("reject")])
        after = {"x": np.maximum(s.x - 1, 0), "y": s.y - (s.x == 0)}
        for when in (s.x > 0, (s.x == 0) & (s.y > 0)) if self.apart else [s.x + s.y > 0]:
            yield Event("service", self.mu, when=when, to=after)


def test_a_request_that_interrupts_another_keeps_its_own_duration():
    """Every 10 s: 4 s of plain work, which 0.5 s of gold work interrupts after 1 s."""
    starts = 10.0 * np.arange(50)
    log = pd.concat([pd.DataFrame({"plain": starts, "a": 4}), pd.DataFrame({"gold": starts + 1, "a": 0.5})])
    times = {"gold": "gold", "plain": "plain"}
    assert run(Priority, "9", log, times=times, apart=1).waits == same([0.5, 0] * 50)
    with pytest.raises(InputError, match="whose duration 'service' takes"):
        run(Priority, "9", log, times=times, apart=0)
    assert run(Priority, "9", log, {}, times, apart=0, mu=1).waits is None


class Shifts(Model):
    """The action in force says how many servers there are."""

    lam, mu, n = Parameter(), Parameter(), State(0, None)
    thresholds = {"T": Threshold("three", on="n")}

    def actions(self, s):
        return [Action("one"), Action("three")]

    def events(self, s):
        yield Event("arrival", self.lam, to={"n": s.n + 1})
        for action, servers in (("one", 1), ("three", 3)):
            yield Event("service", self.mu * np.minimum(s.n, servers), during=action, to={"n": s.n - 1})


def test_servers_that_an_action_puts_to_work():
    result = run(Shifts, "2", log := bursty_log(2))
    assert result.parameters["mu"] == pytest.approx(1 / log.a.mean())
    assert result.waits == same(first_come(log.time, log.a, 3) - log.time)


def test_what_else_a_service_changes_is_no_station():
    def events(self, s):
        yield Event("service", self.mu, when=s.n > 0, to={"n": s.n - 1, "wear": np.minimum(s.wear + 1, 5)})
        yield Event("overhaul", 0.1, when=s.wear > 0, to={"wear": 0})

    log = bursty_log(0.8)
    result = run(queue(events, wear=State(0, 5)), "9", log)
    assert result.waits == same(first_come(log.time, log.a, 1, 9) - log.time)


def test_an_interruption_is_part_of_the_wait():
    """The server works for 3 s and rests for 1 s, so on its own clock nothing interrupts."""

    def events(self, s):
        yield Event("service", self.mu, when=(s.n > 0) & (s.up == "yes"), to={"n": s.n - 1})
        yield Event("rest", Duration(3, 0), when=s.up == "yes", to={"up": "no"})
        yield Event("return", Duration(1, 0), when=s.up == "no", to={"up": "yes"})

    log = bursty_log(0.5)
    ends = first_come(log.time // 4 * 3 + np.minimum(log.time % 4, 3), log.a, 1) + log.a
    result = run(queue(events, up=Mode("yes", "no")), "1e9", log)
    assert result.waits == same(ends + ends // 3 - log.time - log.a)


def test_impatient_requests_leave_from_anywhere_in_the_line():
    """With patience as long as service, the number is Poisson. If the head left, no wait would be long."""

    def events(self, s):
        yield Event("service", self.mu * np.minimum(s.n, 2), to={"n": s.n - 1})
        yield Event("gives up", self.mu * np.maximum(s.n - 2, 0), to={"n": s.n - 1})

    rng = np.random.default_rng(0)
    log = pd.DataFrame({"time": rng.exponential(1 / 6, 30_000).cumsum()})
    free, waits = [0.0, 0.0], []
    for time, patience, length in zip(log.time, *rng.exponential(1, (2, len(log))), strict=True):
        waits.append(min(max(free[0] - time, 0), patience))
        free = sorted([max(free[0], time) + length, free[1]]) if waits[-1] < patience else free
    found, numbers = run(queue(events), "1e9", log, {}, mu=1).waits, np.arange(50)
    assert found["mean"] == pytest.approx(poisson.pmf(numbers, 6) @ np.maximum(numbers - 2, 0) / 6, rel=0.03)
    assert found["p99"] == pytest.approx(np.percentile(waits, 99), rel=0.07)


def test_requests_may_give_up_in_service_too():
    """Of two that come at once, the second waits until either gives up, at the rate 2, but at most 1 s."""

    def events(self, s):
        yield Event("service", self.mu, when=s.n > 0, to={"n": s.n - 1})
        yield Event("gives up", s.n, to={"n": s.n - 1})

    log = pd.DataFrame({"time": np.repeat(5.0 * np.arange(10_000), 2), "a": 1})
    waits = run(queue(events), "9", log, spread=False).waits
    assert (waits["mean"], waits["p95"]) == pytest.approx(((1 - np.exp(-2)) / 4, 1), rel=0.03)


def test_a_stage_of_service_is_not_taken_for_a_wait():
    def events(self, s):
        yield Event("parse", 1, when=(s.n > 0) & (s.parsed == 0), to={"parsed": 1})
        yield Event("service", self.mu, when=(s.n > 0) & (s.parsed == 1), to={"n": s.n - 1, "parsed": 0})

    for durations in ({"service": "a"}, {"parse": "b", "service": "a"}):
        result = run(queue(events, parsed=State(0, 1)), "9", bursty_log(0.2, 40), durations)
        assert (result.waits, "'parse' needs a request in n" in result.notes[-1]) == (None, True)


def test_a_setup_is_part_of_the_wait():
    def events(self, s):
        yield Event("setup", Duration(2, 0), when=(s.n > 0) & (s.warm == 0), to={"warm": 1})
        yield Event("service", self.mu, when=(s.n > 0) & (s.warm == 1), to={"n": s.n - 1, "warm": s.n > 1})

    log = pd.DataFrame({"time": [0, 1, 10, 20], "a": 0.5})
    assert run(queue(events, warm=State(0, 1)), "9", log).waits == same([2, 1.5, 2, 2])


def test_a_server_at_twice_its_speed_is_not_taken_for_two():
    def model(fast):
        def events(self, s):
            yield Event("service", self.mu, when=(s.n > 0) & (s.n < 3), to={"n": s.n - 1})
            yield Event(fast, 2 * self.mu, when=s.n >= 3, to={"n": s.n - 1})

        return queue(events)

    log = pd.DataFrame({"time": np.random.default_rng(0).exponential(1, 30_000).cumsum(), "a": 1})
    assert "another name for each speed" in run(model("service"), "4", log[:50], {}, mu=1).notes[-1]
    with pytest.raises(InputError, match="more servers or a faster one"):
        run(model("service"), "4", log[:50])
    # The numbers 0 to 4 have the odds 4:4:4:2:1, so 11/15 wait on average, and 14/15 get in each second.
    assert run(model("fast"), "4", log, {}, mu=1).waits["mean"] == pytest.approx(11 / 14, rel=0.04)


def test_drawn_services_at_each_of_a_list_of_queues():
    """The faster server takes all, so this is M/M/1."""
    log = pd.DataFrame({"time": np.random.default_rng(0).exponential(1, 50_000).cumsum()})
    waits = run("dispatch", "-mu", log, {}, mu=[2, 1]).waits
    assert (waits["mean"], waits["p95"]) == pytest.approx((0.5, np.log(10)), rel=0.06)


@pytest.mark.parametrize(
    ("rate", "left", "reason"),
    [
        (lambda s: np.sqrt(s.n), lambda s: s.n - 1, "how many are served at once"),
        (lambda s: s.n > 0, lambda s: np.maximum(s.n - 3, 0), "service or a timer"),
        (lambda s: s.n > 0, lambda s: s.n - (s.n != 2), "nothing says which"),
    ],
)
def test_where_requests_cannot_be_followed_it_says_why(rate, left, reason):
    def events(self, s):
        yield Event("service", self.mu * rate(s), to={"n": left(s)})
        yield Event("other", self.mu * (s.n > 1) * (reason == "nothing says which"), to={"n": s.n - 1})

    result = run(model := queue(events), "5", log := bursty_log(1), {}, mu=1)
    assert (result.waits, any(reason in note for note in result.notes)) == (None, True)
    with pytest.raises(InputError, match=reason):
        run(model, "5", log, {}, mu=1, limit="wait_max <= 1")


def test_a_stock_has_no_waits():
    assert run("base-stock", "3", bursty_log(1), {}, {"demand": "time"}, mu=2, h=1, b=1).waits is None


def test_logged_patience_is_refused():
    def events(self, s):
        yield Event("service", 1, when=s.n > 0, to={"n": s.n - 1})
        yield Event("gives up", self.mu * np.maximum(s.n - 1, 0), to={"n": s.n - 1})

    with pytest.raises(InputError, match="leave out --durations gives up"):
        run(queue(events), "9", bursty_log(2), {"gives up": "a"})
