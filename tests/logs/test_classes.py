"""Each class of a log has its own rate over the whole log, and its own durations."""

import numpy as np
import pandas as pd
import pytest

from mdp_sr import Action, Event, Model, Parameter, PerEvent, State, Threshold

from .systems import run

pytestmark = [
    pytest.mark.filterwarnings("ignore::mdp_sr.MdpSrWarning"),
    pytest.mark.usefixtures("few_runs_by_chance"),
]
TIMES = {"gold": "time if kind=gold", "plain": "time if kind!=gold"}


class Apart(Model):
    """Each class has a queue and a server."""

    lg, lp, mg, mp = Parameter(), Parameter(), Parameter(), Parameter()
    g, p = State(0, 6), State(0, 6)
    thresholds = {"T": Threshold("shed", on="p", over=())}

    def cost_rate(self, s):
        return s.g + s.p

    def events(self, s):
        yield Event("gold", self.lg, to={"g": np.minimum(s.g + 1, 6)})
        admit = Action("admit", allowed=s.p < 6, to={"p": s.p + 1})
        yield Event("plain", self.lp, choose=[admit, Action("shed", cost=5)])
        yield Event("fast", self.mg, when=s.g > 0, to={"g": s.g - 1})
        yield Event("slow", self.mp, when=s.p > 0, to={"p": s.p - 1})

    def measures(self, s, taken):
        return {"gold_waits": PerEvent("gold", s.g > 0)}


class Onward(Apart):
    """Gold requests go on to the other queue."""

    def events(self, s):
        yield from (event for event in super().events(s) if event.name != "fast")
        yield Event("fast", self.mg, when=(s.g > 0) & (s.p < 6), to={"g": s.g - 1, "p": s.p + 1})


def two_classes(gold_from, gold_until):
    rng = np.random.default_rng(0)
    gold = {
        "time": rng.uniform(gold_from, gold_until, 200),
        "kind": "gold",
        "took": rng.exponential(0.05, 200),
    }
    plain = {"time": rng.uniform(0, 1000, 800), "kind": "plain", "took": rng.exponential(0.5, 800)}
    return pd.concat(map(pd.DataFrame, (gold, plain)))


@pytest.mark.parametrize(("first", "last"), [(0, 1000), (400, 450), (500, 1000), (0, 100)])
def test_a_rate_is_the_count_over_the_time_of_the_whole_log(first, last):
    result = run(Apart, "4", two_classes(first, last), {}, TIMES, mg=20, mp=2)
    assert (result.parameters["lg"], result.parameters["lp"]) == pytest.approx((0.2, 0.8), rel=0.01)
    assert any("gold comes only in" in each for each in result.findings) == (last - first < 1000)


@pytest.mark.parametrize(("model", "slow_serves"), [(Apart, ["plain"]), (Onward, ["gold", "plain"])])
def test_a_service_is_estimated_from_the_classes_that_can_come_to_it(model, slow_serves):
    log = two_classes(0, 1000)
    found = run(model, "4", log, {"fast": "took", "slow": "took"}, TIMES).parameters
    means = [log.took[log.kind.isin(kinds)].mean() for kinds in (["gold"], slow_serves)]
    assert [1 / found["mg"], 1 / found["mp"]] == pytest.approx(means)


def test_one_burst_says_nothing_sure_of_its_class():
    assert run(Apart, "4", two_classes(410, 440), {}, TIMES, mg=20, mp=2).intervals["gold_waits"] == (0, 1)
