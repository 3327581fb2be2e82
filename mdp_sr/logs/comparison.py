"""A run beside the model's prediction: where the two differ, why, and whether the limits held."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mdp_sr.forms.costing import PolicyCost
from mdp_sr.logs.clocks import Clock
from mdp_sr.logs.estimation import Target
from mdp_sr.logs.moments import Statistic
from mdp_sr.logs.running import Drive, Run, Runner
from mdp_sr.logs.streams import Stream
from mdp_sr.models import Model
from mdp_sr.runtime import ConvergenceWarning, MdpSrWarning, progress

RUNS = 100
_FEWEST_STEPS = 40_000
_SIGMAS = 3.3
# A long log shows differences that are real, and too small to act on.
_NEGLIGIBLE = 0.03
# What is too rare to turn up in the runs may still turn up this often in the log.
_STRAY_STEPS = 8
_LARGE = 0.2

Interval = tuple[float, float]


@dataclass(frozen=True)
class Replay:
    """A policy's run on a log, beside the model's prediction. Every interval is a 95% one."""

    parameters: dict[str, Any]
    """All of them: estimated, given or by default."""
    estimated: dict[str, Interval]
    thresholds: dict[str, Any]
    cost: float
    """Per unit of time, on the log."""
    measures: dict[str, float]
    intervals: dict[str, Interval]
    """Of the cost and each measure."""
    predicted: dict[str, Any]
    """The model's exact `cost` and `measures` at `parameters`, and whether they `converged`."""
    by_chance: dict[str, Interval]
    """Where the cost and each measure would fall on a log of this length that obeys the model."""
    limits: list[dict[str, Any]]
    """For each `limit`: its `bound`, whether the run `kept` it, its `miss` as a share of the bound (negative
    if it was kept), and whether the measure's interval is `clear` of the bound."""
    disagrees: list[str]
    """The cost and measures that fell outside `by_chance`."""
    findings: list[str]
    """Where the log departs from the model, whether or not that mattered."""
    notes: list[str]
    """How the log was read and used."""
    rows: int
    span: float
    """From the first time to the last, in seconds."""

    @property
    def table(self) -> pd.DataFrame:
        """A row for the cost and for each measure."""
        happened = {"cost": self.cost} | self.measures
        predicted = {"cost": self.predicted["cost"]} | self.predicted["measures"]
        rows = {
            name: (value, *self.intervals[name], predicted[name], name not in self.disagrees)
            for name, value in happened.items()
        }
        return pd.DataFrame(rows.values(), list(rows), ["happened", "low", "high", "predicted", "agrees"])

    def _repr_html_(self) -> str:
        return str(self.table.to_html(float_format="{:.4g}".format))


class Chance(NamedTuple):
    """How far from the prediction the cost and each measure of a log that obeys the model would come out."""

    margin: np.ndarray
    """Half of a 95% interval."""
    low: np.ndarray
    high: np.ndarray


def _by_chance(
    runner: Runner, run: Run, span: float, predicted: np.ndarray, seed: np.random.SeedSequence
) -> Chance:
    """From runs of the model on its own laws. The log's own scatter would not do: a cycle inflates it."""
    share = min(1, max(_FEWEST_STEPS / max(run.steps, 1), 2 / RUNS))
    results = []
    with progress("Running the model on its own laws", RUNS) as advance:
        for each in seed.spawn(RUNS):
            results.append([result.value for result in runner.run(Drive(span * share), each, 1).results])
            advance()
    samples = np.ma.masked_invalid(results)
    mean, scatter = samples.mean(axis=0), samples.std(axis=0)
    skew = math.sqrt(share) * (((samples - mean) / scatter) ** 3).mean(axis=0).filled(0)
    deviation = math.sqrt(share) * scatter.filled(math.nan)
    # A run starts from rest, which counts for less the longer it is.
    centre = predicted + share * (mean.filled(math.nan) - predicted)
    # Rare losses come in clusters, so one tail is long: Cornish and Fisher's first term.
    longer = (_SIGMAS**2 - 1) / 6 * skew
    least = _NEGLIGIBLE * np.abs(predicted) + 1e-12
    below = np.maximum(deviation * (_SIGMAS + np.maximum(-longer, 0)) + _STRAY_STEPS * run.grain, least)
    above = np.maximum(deviation * (_SIGMAS + np.maximum(longer, 0)) + _STRAY_STEPS * run.grain, least)
    margin = np.fmax(1.96 * deviation, _STRAY_STEPS * run.grain)
    return Chance(margin, np.minimum(predicted, centre) - below, np.maximum(predicted, centre) + above)


def warn(message: str, category: type[Warning] = MdpSrWarning) -> None:
    warnings.warn(message, category, stacklevel=3)


def compared(
    instance: Model, verdict: PolicyCost, runner: Runner, run: Run, span: float, seed: np.random.SeedSequence
) -> dict[str, Any]:
    """The fields of a Replay that say what happened and what was predicted."""
    names = ["cost", *runner.measures]
    if math.isinf(verdict.cost):
        warn(f"the policy is unstable for {instance!r}, so its figures grow with the log: check the units")
        chance = Chance(*np.full((3, len(names)), math.nan))
    else:
        if not verdict.converged:
            warn("the prediction rests on a truncation that was not confirmed", ConvergenceWarning)
        chance = _by_chance(runner, run, span, np.array([verdict.cost, *verdict.measures.values()]), seed)

    def by_name(low: np.ndarray, high: np.ndarray) -> dict[str, Interval]:
        ends = np.clip([low, high], *run.bounds.T).tolist()
        return dict(zip(names, zip(*ends, strict=True), strict=True))

    happened = np.array([result.value for result in run.results])
    measures = dict(zip(names[1:], happened[1:].tolist(), strict=True))
    # A run that saw no loss has no scatter of its own, and is still not sure.
    margin = np.fmax([result.margin for result in run.results], chance.margin)
    intervals = by_name(happened - margin, happened + margin)
    outside = (happened < chance.low) | (happened > chance.high)
    return {
        "cost": float(happened[0]),
        "measures": measures,
        "intervals": intervals,
        "predicted": {"cost": verdict.cost, "measures": verdict.measures, "converged": verdict.converged},
        "by_chance": by_name(chance.low, chance.high),
        "limits": _limits(instance, measures, intervals),
        "disagrees": np.array(names)[outside].tolist(),
    }


def _limits(instance: Model, measures: dict[str, float], intervals: dict[str, Interval]) -> list[dict]:
    found = []
    for limit in instance.declared_limits():
        miss, bound = limit.miss(measures, instance.values), float(limit.bound.evaluate(instance.values))
        low, high = intervals[limit.measure]
        clear = bound < low or high < bound
        found.append({"limit": str(limit), "bound": bound, "kept": miss <= 0, "miss": miss, "clear": clear})
    return found


def departures(
    streams: Mapping[str, Stream], observed: Mapping[Target, Statistic], clocks: Mapping[str, Clock]
) -> list[str]:
    """The log's patterns, and the means and scvs that the model does not share with it."""
    found = [f"{name}: {proof}" for stream in streams.values() for name, proof in stream.findings.items()]
    for (event, what), seen in observed.items():
        least = 0.1 if what == "scv" else 0.01 * seen.value
        if abs((assumed := getattr(clocks[event], what)) - seen.value) > max(1.5 * seen.margin, least):
            found.append(
                f"another {what}: {streams[event].what} have {seen.value:.3g}, "
                f"and the model takes {assumed:.3g}"
            )
    return found


def warn_of_outcome(result: Replay) -> None:
    table = result.table
    gap = (table.happened - table.predicted).abs()
    # A heavy tail widens the range by chance so much that it would hide its own effect.
    large = (gap > _LARGE * table.predicted.abs()) & (gap > _LARGE * (table.high - table.happened))
    if len(rows := table[~table.agrees] if result.disagrees else table[large & bool(result.findings)]):
        gaps = (
            f"{row.Index} was {row.happened:.3g} against {row.predicted:.3g}" for row in rows.itertuples()
        )
        how = "beyond chance" if result.disagrees else "by much, though not beyond chance"
        causes = "; ".join(result.findings) or (
            "a shape that a mean and an scv do not capture, or durations that depend on the traffic"
        )
        warn(f"the log and the model disagree {how}: {', '.join(gaps)}. The likely cause is {causes}")
    for limit in result.limits:
        if limit["clear"] and not limit["kept"]:
            warn(f"on this log the policy misses the limit {limit['limit']} by {limit['miss']:.0%}")
