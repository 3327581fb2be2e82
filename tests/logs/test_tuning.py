"""Tuned levels are those that trying every level in a naive simulator finds."""

import json
import runpy
import shlex
import sys
from itertools import product

import numpy as np
import pandas as pd
import pytest

import mdp_sr
from mdp_sr import Action, Argument, Event, InputError, Model, Parameter, State, Threshold
from mdp_sr.cli.app import main
from mdp_sr.logs import tuning

from .systems import Scaler, batched, bursty_log, first_come, run, scaled

pytestmark = [
    pytest.mark.filterwarnings("ignore::mdp_sr.MdpSrWarning"),
    pytest.mark.usefixtures("few_runs_by_chance"),
]
MARKOV = {"scv": 1, "arrival_scv": 1}


def lost(log, servers, room):
    return np.isnan(first_come(log.time, log.a, servers, room))


def best_room(log, servers, keeps):
    def cost(room):
        stays = np.minimum(first_come(log.time, log.a, servers, room) + log.a, log.time.max()) - log.time
        return round(np.nansum(stays), 8)

    return min((room for room in range(70) if keeps(lost(log, servers, room))), key=cost)


def test_one_level_and_its_halves():
    log = bursty_log(2.4)
    tuned = run("buffer", "3", log, c=3, eps=0.02, **MARKOV, tune=True).tuned
    assert tuned["thresholds"] == {"K": best_room(log, 3, lambda lost: lost.mean() <= 0.02)}
    assert tuned["exhaustive"]
    for held_out, own, other in zip(
        tuned["held_out"], (log[:300], log[300:]), (log[300:], log[:300]), strict=True
    ):
        room = best_room(own, 3, lambda lost: lost.mean() <= 0.02)
        share = lost(other, 3, room).mean()
        assert (held_out["thresholds"], held_out["kept"]) == ({"K": room}, share <= 0.02)
        assert held_out["measures"]["blocking_probability"] == pytest.approx(share)


def test_more_room_can_lose_more():
    """Room for 2 or more lets a long request in, which shuts out the short ones that follow."""
    times = np.add.outer(100.0 * np.arange(5), [0, 0.5, *range(2, 12)]).ravel()
    log = pd.DataFrame({"time": times, "a": np.tile([1, 50, *[0.1] * 10], 5)})
    assert [lost(log, 1, room).sum() for room in (1, 2, 3, 9, 10)] == [5, 45, 40, 10, 5]
    result = run("buffer", "9", log, eps=0.1, **MARKOV)
    assert (result.remedy["thresholds"], result.remedy["kept"], result.tuned) == ({"K": 1}, True, None)


def test_limits_in_each_stretch():
    log = bursty_log(2.4)
    fifths = np.minimum(5 * log.time // log.time.max(), 4)
    tuned = run("buffer", "1e9", log, c=3, eps=0.03, **MARKOV, tune=True, stretches=5).tuned
    room = best_room(log, 3, lambda lost: pd.Series(lost).groupby(fifths).mean().max() <= 0.03)
    assert tuned["thresholds"]["K"] == room > best_room(log, 3, lambda lost: lost.mean() <= 0.03)


class Gatherer(Model):
    """It sends off all that wait, once there are N."""

    lam, n = Parameter(), State(0, 9)
    thresholds = {"N": Threshold("send", on="n", limits=(1, 9))}

    def actions(self, s):
        yield Action("hold", allowed=s.n < 9)
        yield Action("send", allowed=s.n > 0, cost=1, to={"n": 0})

    def events(self, s):
        yield Event("arrival", self.lam, to={"n": np.minimum(s.n + 1, 9)})

    def measures(self, s, taken):
        return {"delay": s.n / self.lam, "waiting": s.n}


@pytest.mark.parametrize(
    ("limit", "given"), [("delay <= 2.5", {}), ("delay <= 2.5", {"lam": 1.25}), ("waiting <= 2.5*lam", {})]
)
def test_each_stretch_is_judged_at_its_own_rate(limit, given):
    """The delay is (N - 1)/2 gaps. Those are 2 s in the first half of the time, and 0.5 s in the second."""
    log = pd.DataFrame({"time": np.cumsum([*[2] * 60, *[0.5] * 240])})
    tuned = run(Gatherer, "2", log, {}, limit=limit, tune=True, stretches=2, **given).tuned
    assert (tuned["thresholds"], tuned["worst"][0]["stretch"]) == ({"N": 3}, 1)


def test_a_cost_is_limited_by_stretch_only_if_it_holds_no_logged_rate():
    """Sending 1 in N arrivals costs 2/N a second in the busy half, and 1.25/N over the whole."""

    class Timely(Gatherer):
        def cost_rate(self, s):
            return s.n / self.lam

    log = pd.DataFrame({"time": np.cumsum([*[2] * 60, *[0.5] * 240])})
    options = {"limit": ["cost <= 0.7", "waiting <= 1.1"], "tune": True, "stretches": 2}
    assert run(Gatherer, "2", log, {}, **options).tuned["worst"][0]["value"] == pytest.approx(2 / 3, abs=0.01)
    with pytest.raises(InputError, match="holds the rate of arrival"):
        run(Timely, "2", log, {}, **options)


def test_two_levels_under_a_limit_on_waits():
    log = bursty_log(1.2, 60)
    runs = {levels: scaled(log, *levels) for levels in product(range(12), range(-1, 11))}
    least = min(cost for cost, waits in runs.values() if np.percentile(waits, 95) <= 1.5)
    tuned = run(Scaler, {"up": "2", "down": "0"}, log, limit="wait_p95 <= 1.5", tune=True).tuned
    assert tuned["cost"] == pytest.approx(least) == runs[tuple(tuned["thresholds"].values())][0]


def test_the_largest_batch_that_keeps_every_wait_short():
    log, given = bursty_log(1, 60), {"t0": 1, "t1": 0, "h": 1e-6, "K": 1, "size": 12, "scv": 0}
    tuned = run("batching", "2", log, {}, **given, limit="wait_max <= 8", tune=True).tuned
    longest = {least: max(batched(log.time, least, lambda _: 1, 12)) for least in range(1, 30)}
    assert tuned["thresholds"] == {"N": max(least for least in longest if longest[least] <= 8)}


class Shop(Model):
    lam, x = Parameter(), State(0, 20, start=5)
    thresholds = {"s": Threshold("order", on="x", direction="below"), "S": Argument("order")}

    def cost_rate(self, s):
        return s.x + 30 * (s.x == 0)

    def actions(self, s):
        yield Action("wait")
        for level in range(4, 21, 4):
            yield Action("order", argument=level, allowed=s.x < level, cost=40, to={"x": level})

    def events(self, s):
        yield Event("arrival", self.lam, to={"x": np.maximum(s.x - 1, 0)})


def test_an_argument_with_no_limit():
    """With a sale a second, ordering q at a time costs 40/q + (q + 1)/2, and 8 is the best on offer."""
    tuned = run(Shop, {"s": "7", "S": "20"}, pd.DataFrame({"time": np.arange(400.0)}), {}, tune=True).tuned
    assert (tuned["thresholds"], tuned["exhaustive"]) == ({"s": 0, "S": 8}, True)


def test_a_curve_is_shifted():
    log, given = (
        bursty_log(0.8, 100),
        {"h1": 1, "h2": 2, "r": 12, "durations": {"service 1": "a", "service 2": "b"}},
    )
    result = run("tandem", "r - 2*y", log, **given, tune=True)
    level = result.tuned["thresholds"]["T"][0]
    assert len({*run("tandem", "3", log[:30], **given, tune=True).tuned["thresholds"]["T"]}) == 1
    assert result.tuned_policy.predict(y=1).thresholds == {"T": level - 2}
    costs = [run("tandem", f"{level + shift} - 2*y", log, **given).cost for shift in (0, -1, 1)]
    assert result.tuned["cost"] == pytest.approx(costs[0]) == min(costs)


def test_no_level_is_said_only_when_all_were_tried(monkeypatch):
    options = {"c": 3, "eps": 0.01, **MARKOV, "limit": "wait_max <= 0.5", "tune": True}
    with pytest.raises(InputError, match=r"No level keeps the limits on this log\. The nearest, K = "):
        run("buffer", "5", bursty_log(2.4), **options)
    monkeypatch.setattr(tuning, "WORK", 0)
    with pytest.raises(InputError, match=r"No level that was tried keeps.*another may do better"):
        run("buffer", "5", bursty_log(2.4), **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"limit": "wait_p9 <= 1"}, "wait_p9.*wait_p9[59]"),
        ({"limit": "wait_max"}, "wait_max"),
        ({"limit": "wait_max <= n"}, "depends on n"),
        ({"limit": 3}, "limit must be text"),
        ({"stretches": 3}, "add --tune"),
        ({"stretches": 0, "tune": True}, "stretches"),
    ],
)
def test_what_cannot_be_tuned_says_why(options, message):
    with pytest.raises(InputError, match=message):
        run("admission", "5", bursty_log(1), **options)


def test_from_the_command_to_a_shipped_rule(tmp_path, monkeypatch, capsys):
    def command(line):
        monkeypatch.setattr(sys, "argv", shlex.split(f"mdp-sr {line}"))
        with pytest.raises(SystemExit) as stopped:
            main()
        assert stopped.value.code == 0
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    (log := bursty_log(2.4)).to_csv("log.csv")
    room = best_room(log, 3, lambda lost: lost.mean() <= 0.02)
    on_log = "c=3 eps=0.02 scv=1 arrival_scv=1 --log log.csv --times arrival=time --durations service=a"
    assert f"K = {room} would have kept" in command(f"replay buffer --formula 4 {on_log}")
    line = f"replay buffer --formula 4 {on_log} --tune --limit 'wait_p99 <= 60' --out p.json --report p.html"
    tuned = json.loads(command(f"{line} --json"))["tuned"]
    again = json.loads(command(f"replay p.json {on_log} --json"))
    assert [again[key] for key in ("thresholds", "waits")] == [{"K": room}, pytest.approx(tuned["waits"])]
    command("export p.json --out gate.py")
    for decide in (mdp_sr.load_policy("p.json").decide, runpy.run_path("gate.py")["decide"]):
        assert [decide(n=room - 1), decide(n=room)] == ["admit", "reject"]
    page = (tmp_path / "p.html").read_text()
    assert all(
        text in page for text in (f"Tuned on this log: K = {room}", "second half", "wait_p99 &lt;= 60")
    )
    assert "at most eps. That is the share of the arrival events at which its action is reject" in page
