"""Estimates, predictions and warnings, on synthetic logs whose laws are known."""

import json
import shlex
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from scipy.stats import poisson

import mdp_sr
from mdp_sr import (
    Action,
    Duration,
    Event,
    InputError,
    MdpSrWarning,
    Mode,
    Model,
    Parameter,
    PerEvent,
    State,
    Threshold,
    ThresholdPolicy,
)
from mdp_sr.cli.app import main
from mdp_sr.logs.moments import BLOCKS, dispersion, mean_and_scv

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.usefixtures("short_search")]
ROWS = 40_000


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def log_of(rng, gaps=None, lengths=None):
    """At a load of 0.8, with exponential times unless others are given."""
    gaps = rng.exponential(1.25, ROWS) if gaps is None else gaps
    lengths = rng.exponential(1, gaps.size) if lengths is None else lengths
    return pd.DataFrame({"time": gaps.cumsum(), "took": lengths})


def replay(log, rule="14", model="buffer", **options):
    columns = {"times": {"arrival": "time"}, "durations": {"service": "took"}}
    target = {"eps": 0.02} if model == "buffer" else {}
    return mdp_sr.replay(ThresholdPolicy.from_formula(model, rule), log, **columns | target | options)


def holds(interval, value):
    return interval[0] <= value <= interval[1]


def causes(result):
    return [finding.partition(":")[0] for finding in result.findings]


def test_the_finite_markov_queue(rng):
    result = replay(log_of(rng), scv=1, arrival_scv=1)
    chances = (result.parameters["lam"] / result.parameters["mu"]) ** np.arange(15)
    chances /= chances.sum()
    exact = {"mean_in_system": chances @ np.arange(15), "blocking_probability": chances[-1]}
    assert result.predicted["measures"] == pytest.approx(exact)
    assert all(holds(result.intervals[name], value) for name, value in exact.items())
    assert (list(result.estimated), result.disagrees, result.findings) == (["lam", "mu"], [], [])
    assert [(limit["kept"], limit["clear"]) for limit in result.limits] == [(True, True)]


@pytest.mark.parametrize("scv", [0, 0.3, 3])
@pytest.mark.parametrize("logged", [True, False])
def test_pollaczek_khinchine(rng, scv, logged):
    log = log_of(rng, rng.exponential(2, ROWS), rng.gamma(1 / scv, scv, ROWS) if scv else 1.0)
    result = replay(log, "1e9", arrival_scv=1, **{} if logged else {"durations": {}, "mu": 1, "scv": scv})
    rho, found = result.parameters["lam"] / result.parameters["mu"], result.parameters["scv"]
    assert holds(result.estimated.get("scv", (scv, scv)), scv)
    mean_number = rho + rho**2 * (1 + found) / (2 * (1 - rho))
    assert result.predicted["cost"] == pytest.approx(mean_number, rel=1e-3)
    assert result.cost == pytest.approx(mean_number, rel=0.05)


def test_intervals_hold_the_truth_19_times_in_20_even_under_correlation(rng):
    series = np.repeat(rng.gamma(2, 0.5, (400, 1_000)), 5, axis=1)
    found = [mean_and_scv(each, BLOCKS) for each in series]
    assert 0.92 < np.mean([holds(mean.interval, 1) for mean, _ in found]) < 0.98
    assert 0.92 < np.mean([holds(scv.interval, 0.5) for _, scv in found]) < 0.98


def test_the_dispersion_of_arrivals_in_threes_is_three(rng):
    times = np.repeat(rng.exponential(1, ROWS).cumsum(), 3)
    assert dispersion(times, 10, BLOCKS).value == pytest.approx(3, rel=0.06)


def test_a_daily_cycle_is_named(rng):
    times = np.sort(rng.random(80_000)) * 4 * 86_400
    times = times[rng.random(times.size) < (1 + 0.6 * np.sin(times * 2 * np.pi / 86_400)) / 1.6]
    log = log_of(rng, np.diff(times), rng.exponential(0.8 * np.diff(times).mean(), times.size - 1))
    with pytest.warns(MdpSrWarning, match="misses the limit"), pytest.warns(match="cause is a daily cycle"):
        result = replay(log)
    assert causes(result) == ["a daily cycle"]
    assert "blocking_probability" in result.disagrees


def bursty_gaps(rng):
    return rng.exponential(np.repeat(rng.choice([0.5, 2], ROWS // 40), 40))


def test_correlated_gaps_are_named_and_raise_the_scv(rng):
    log = log_of(rng, bursty_gaps(rng))
    with pytest.warns(MdpSrWarning) as caught:
        plain, result = replay(log, arrival_scv=1.72), replay(log)
    said = " ".join(str(warning.message) for warning in caught)
    assert "cause is correlated gaps" in said
    assert f"arrival_scv is not their scv, {log.time.diff().var() / log.time.diff().mean() ** 2:.3g}" in said
    errors = [abs(each.table.eval("predicted - happened").blocking_probability) for each in (result, plain)]
    assert errors[0] < errors[1]


def test_a_heavy_tail_is_named_with_its_row(rng):
    log = log_of(rng, lengths=0.6 * rng.pareto(1.7, ROWS))
    with pytest.warns(MdpSrWarning) as caught:
        result = replay(log)
    assert "cause is a heavy tail" in str(caught[0].message)
    assert f"at row {log.took.argmax() + 1}," in result.findings[0]


def test_a_heavy_tail_is_named_where_it_widens_the_range_by_chance(rng):
    log = log_of(rng)[:5_000]
    log.loc[2_000, "took"] = 500
    with pytest.warns(MdpSrWarning, match="by much, though not beyond chance.*heavy tail.*row 2001"):
        replay(log, "300", eps=0.5)


def test_an_scv_that_the_model_cannot_take_is_named(rng):
    with pytest.warns(MdpSrWarning, match="cause is another scv: the durations of service have [34]"):
        replay(log_of(rng, lengths=rng.gamma(0.25, 4, ROWS)), "7", "admission")


@pytest.mark.parametrize("stamp", ["time", "ended-took"])
def test_times_in_whole_seconds_do_not_pass_for_bursts(rng, stamp):
    log = log_of(rng, rng.exponential(0.125, ROWS), rng.exponential(0.1, ROWS))
    rounded = log.assign(time=np.floor(log.time), ended=np.floor(log.time + log.took))
    result = replay(rounded, times={"arrival": stamp})
    assert any("rounded to 1 s" in note for note in result.notes)
    assert holds(result.estimated["arrival_scv"], 1)
    chances = 0.8 ** np.arange(15)
    assert result.cost == pytest.approx(chances @ np.arange(15) / chances.sum(), rel=0.05)


def test_few_equal_times_matter_if_the_service_is_short_and_may_be_real(rng):
    log = log_of(rng, rng.exponential(10, ROWS), rng.exponential(0.01, ROWS))
    log = log.assign(time=np.floor(log.time))
    assert replay(log, "1").measures["blocking_probability"] == pytest.approx(0.001, rel=0.5)
    with pytest.warns(MdpSrWarning):
        as_logged = replay(log, "1", spread=False)
    assert as_logged.measures["blocking_probability"] == pytest.approx(log.time.duplicated().mean(), rel=0.01)


@pytest.mark.parametrize("logged", [True, False])
def test_erlangs_loss_formula_holds_for_general_times(rng, logged):
    log = log_of(rng, rng.exponential(1, 20_000), rng.gamma(0.25, 16, 20_000))
    result = replay(
        log, "c", c=5, eps=0.5, arrival_scv=1, **{} if logged else {"durations": {}, "mu": 0.25, "scv": 4}
    )
    chances = poisson.pmf(range(6), result.parameters["lam"] / result.parameters["mu"])
    assert result.predicted["measures"]["blocking_probability"] == pytest.approx(chances[-1] / chances.sum())
    assert holds(result.intervals["blocking_probability"], chances[-1] / chances.sum())
    assert holds(result.by_chance["blocking_probability"], chances[-1] / chances.sum())


def test_empty_durations_are_drawn_from_the_others(rng):
    log = log_of(rng)
    holed = log.assign(took=log.took.where(rng.random(ROWS) > 0.1))
    with pytest.raises(InputError, match=r"took is empty.*--fill"):
        replay(holed)
    result = replay(holed, fill=True)
    assert result.parameters["mu"] == pytest.approx(1 / holed.took.mean())
    assert holds(result.intervals["cost"], replay(log).cost)


def test_a_short_log_without_a_loss_does_not_prove_a_small_bound(rng):
    (limit,) = replay(log_of(rng)[:1000], "200", eps=1e-4).limits
    assert (limit["kept"], limit["clear"]) == (True, False)


def test_milliseconds_read_as_seconds_are_noticed(rng):
    log = log_of(rng)[:2000]
    with pytest.warns(MdpSrWarning) as caught:
        replay(log.assign(took=1000 * log.took))
    assert "check --duration-unit" in str(caught[0].message)


def test_the_ends_of_services_are_no_stream_from_outside(rng):
    with pytest.warns(MdpSrWarning, match="times of service came when it could not happen"):
        replay(log_of(rng), times={"service": "time"}, durations={}, lam=0.4)


class Modulated(Model):
    """Parameters that are neither a rate nor an scv, and a hidden variable."""

    calm, burst = Parameter("1/time"), Parameter("1/time")
    setup, work, cv = Parameter("time", default=0.25), Parameter("time"), Parameter()
    n, busy = State(0, None), Mode("no", "yes", hidden=True)
    thresholds = {"K": Threshold("reject", on="n")}

    def events(self, s):
        choices = [Action("admit", to={"n": s.n + 1}), Action("reject", cost=1)]
        yield Event("arrival", np.where(s.busy == "yes", self.burst, self.calm), choose=choices)
        yield Event("switch", 0.05, to={"busy": np.where(s.busy == "yes", "no", "yes")})
        yield Event("service", Duration(self.setup + self.work, self.cv**2), when=s.n > 0, to={"n": s.n - 1})

    def measures(self, s, taken):
        return {"lost": PerEvent("arrival", taken("reject"))}


def test_a_users_parameters_and_a_hidden_mode(rng):
    stays = rng.exponential(20, 2_000)
    counts = rng.poisson(stays * np.tile([0.3, 1.3], 1_000))
    times = np.sort(np.repeat(stays.cumsum(), counts) - np.repeat(stays, counts) * rng.random(counts.sum()))
    log = log_of(rng, np.diff(times), rng.gamma(4, 0.25, times.size - 1))
    result = replay(log, "8", Modulated, calm=0.3, burst=1.3)
    assert result.parameters["work"] == pytest.approx(log.took.mean() - 0.25)
    assert result.parameters["cv"] == pytest.approx(log.took.std(ddof=0) / log.took.mean())
    assert result.measures["lost"] == pytest.approx(result.predicted["measures"]["lost"], rel=0.1)
    with pytest.raises(InputError, match="needs calm, burst"):
        replay(log, "8", Modulated)


class Awkward(Model):
    """A share that cancels, a parameter behind SciPy, and a default that keeps a mean constant."""

    gap, share, size, mu = Parameter(), Parameter(default=0.3, below=1), Parameter(), Parameter()
    crowding, scv, c = (
        Parameter(default=0, at_least=0),
        Parameter(default=1),
        Parameter(default=1, integer=True),
    )
    n = State(0, None)
    thresholds = {"K": Threshold("reject", on="n")}

    def events(self, s):
        yield Event(
            "arrival", self.share / self.gap, choose=[Action("admit", to={"n": s.n + 1}), Action("reject")]
        )
        yield Event("arrival", (1 - self.share) / self.gap, cost=float(poisson.sf(3, self.size)))
        speed = self.mu * np.ones(self.c).sum() / self.c * np.clip(s.n, 1, self.c) / (1 + self.crowding * s.n)
        yield Event("service", Duration(1 / speed, self.scv), when=s.n > 0, to={"n": s.n - 1})


class Squashed(Model):
    """Its rates have no formula."""

    odds, mu = Parameter(), Parameter()
    n = State(0, None)
    thresholds = {"K": Threshold("reject", on="n")}

    def events(self, s):
        yield Event(
            "arrival", expit(self.odds), choose=[Action("admit", to={"n": s.n + 1}), Action("reject")]
        )
        yield Event("service", np.array([self.mu * (n > 0) for n in s.n]), to={"n": s.n - 1})


def test_estimates_come_from_the_description(rng):
    log = log_of(rng)[:3_000]
    result = replay(log, "5", Awkward, size=2)
    assert list(result.estimated) == ["gap", "mu", "scv"]
    assert result.parameters["gap"] == pytest.approx(log.time.diff().mean())
    assert result.parameters["mu"] == pytest.approx(1 / log.took.mean())
    with pytest.raises(InputError, match="needs size, which these columns do not give"):
        replay(log, "5", Awkward)
    found = replay(log.assign(took=rng.exponential(1, len(log))), "5", Squashed).parameters
    assert found["odds"] == pytest.approx(logit(1 / log.time.diff().mean()))
    with pytest.raises(InputError, match=r"mean of .service. depends on the state.*servers="):
        replay(log, "5", Awkward, size=2, c=3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"times": {"arival": "time"}}, "did you mean arrival"),
        ({"times": "time"}, "a column for each event"),
        ({"times": {"arrival": "time", "service": "time"}}, "'service' has two columns"),
        ({"durations": {}}, "needs mu.*add mu=VALUE"),
        ({"eps": 2}, "eps must be below 1"),
        ({"values": {"EPS": 0.1}}, "eps is given twice"),
        ({"duration_unit": "weeks"}, "duration unit 'weeks'"),
        ({"durations": {}, "mu": 1e9, "times": {"service": "time"}, "lam": 1e8}, "events in the log"),
        ({"model": "dispatch"}, "add a list, such as mu="),
        ({"model": "replacement"}, "runs in periods"),
        ({"model": "batching", "durations": {"batch": "took"}}, "mean of 'batch' depends on the state"),
        (
            {"model": "blending", "times": {"service": "time"}, "durations": {}, "c": 3},
            "depends on the state",
        ),
    ],
)
def test_what_cannot_be_replayed_says_why(rng, options, message):
    with pytest.raises(InputError, match=message):
        replay(log_of(rng), **options)


def test_the_command(rng, tmp_path, monkeypatch, capsys):
    def run(line):
        warnings.simplefilter("always", MdpSrWarning)
        monkeypatch.setattr(sys, "argv", shlex.split(f"mdp-sr replay {line} --log log.csv"))
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    log = log_of(rng)[:3000]
    dates = pd.Timestamp("2025-03-01", tz="Asia/Tokyo") + pd.to_timedelta(log.time, "s")
    log.assign(time=dates, took=1000 * log.took).sample(frac=1, random_state=0).to_csv("log.csv", index=False)
    line = "buffer --formula 3 eps=1/100 --times arrival=time --durations service=took --duration-unit ms"
    status, out, _ = run(f"{line} --json")
    result = json.loads(out)
    assert (status, result["thresholds"], result["limits"][0]["kept"]) == (0, {"K": 3}, False)
    assert result["parameters"]["lam"] == pytest.approx(1 / log.time.diff().mean())
    assert result["parameters"]["mu"] == pytest.approx(1 / log.took.mean())
    assert result["cost"] == result["measures"]["mean_in_system"]
    assert result["cost"] == pytest.approx(result["predicted"]["cost"], rel=0.1)
    _, out, err = run(line)
    assert ("read in milliseconds" in out, "MISSED" in out, "misses the limit" in err) == (True, True, True)
    curve = "tandem --formula 3-y mu1=2 mu2=2 h1=1 h2=1 r=5 --times arrival=time --json"
    assert json.loads(run(curve)[1])["thresholds"]["T"][:3] == [3, 2, 1]
    status, _, err = run("buffer --formula 3 --times time")
    assert (status, "write EVENT=COLUMN" in err) == (2, True)
