"""A run beside the model's prediction: where the two differ, why, and whether the limits held."""

import math
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from mdp_sr.forms.costing import Verdict
from mdp_sr.logs.chance import Chance, by_chance
from mdp_sr.logs.clocks import Clock
from mdp_sr.logs.estimation import Target
from mdp_sr.logs.moments import Statistic
from mdp_sr.logs.result import Interval, Replay
from mdp_sr.logs.running import Run, Runner
from mdp_sr.logs.streams import Stream
from mdp_sr.models import Model
from mdp_sr.runtime import ConvergenceWarning, MdpSrWarning

_LARGE = 0.2


def warn(message: str, category: type[Warning] = MdpSrWarning) -> None:
    warnings.warn(message, category, stacklevel=3)


def compared(
    instance: Model, verdict: Verdict, runner: Runner, run: Run, span: float, seed: np.random.SeedSequence
) -> dict[str, Any]:
    """The fields of a Replay that say what happened and what was predicted."""
    names = ["cost", *runner.measures]
    if math.isinf(verdict.cost):
        warn(f"the policy is unstable for {instance!r}, so its figures grow with the log: check the units")
        chance = Chance(*np.full((3, len(names)), math.nan))
    else:
        if not verdict.converged:
            warn("the prediction rests on a truncation that was not confirmed", ConvergenceWarning)
        chance = by_chance(runner, run, span, np.array([verdict.cost, *verdict.measures.values()]), seed)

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
