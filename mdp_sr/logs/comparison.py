"""A run beside the model's prediction: where the two differ, why, and whether the limits held."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from mdp_sr.forms.costing import MOST_DOUBT, PolicyEvaluator
from mdp_sr.logs.clocks import Clock
from mdp_sr.logs.estimation import Target
from mdp_sr.logs.moments import Statistic
from mdp_sr.logs.result import Interval, Replay, remedy_text
from mdp_sr.logs.running import Rule, Run, Runner
from mdp_sr.logs.streams import Stream
from mdp_sr.models import Model
from mdp_sr.models.limits import Limit
from mdp_sr.runtime import ConvergenceWarning, InputError, progress, warn

RUNS = 100
_FEWEST_STEPS = 40_000
_SIGMAS = 3.3
# A long log shows differences that are real, and too small to act on.
_NEGLIGIBLE = 0.03
# What is too rare to turn up in the runs may still turn up this often in the log.
_STRAY_STEPS = 8
_LARGE = 0.2


class Chance(NamedTuple):
    """How far from the prediction the cost and each measure of a log that obeys the model would come out."""

    margin: np.ndarray
    """Half of a 95% interval."""
    low: np.ndarray
    high: np.ndarray


def _by_chance(
    on_log: Runner, rule: Rule, run: Run, predicted: np.ndarray, seed: np.random.SeedSequence
) -> Chance:
    """From runs of the model on its own laws. The log's own scatter would not do: a cycle inflates it."""
    share = min(1, max(_FEWEST_STEPS / max(run.steps, 1), 2 / RUNS))
    truncation, results = on_log.system.space.truncation, []
    runner = Runner(on_log.instance, on_log.log, on_log.estimator, truncation, on_log.span * share)
    with progress("Running the model on its own laws", RUNS) as advance:
        for each in seed.spawn(RUNS):
            results.append([result.value for result in runner.run(rule, each, 1).results.values()])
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


def _predicted(instance: Model, rule: Rule, run: Run, notes: list[str]) -> dict[str, Any]:
    """The run needs no phases, so it stands even where the solver has to refuse."""
    try:
        exact = PolicyEvaluator(instance).of(*rule)
    except InputError as error:
        notes.append(f"The model predicts nothing here, since {error}.")
        return {"cost": math.nan, "measures": dict.fromkeys(run.measures, math.nan), "converged": False}
    if math.isinf(exact.cost):
        warn(f"the policy is unstable for {instance!r}, so its figures grow with the log: check the units")
    elif not exact.converged:
        warn("the prediction rests on a truncation that was not confirmed", ConvergenceWarning)
    if exact.doubt > MOST_DOUBT:
        notes.append(f"The prediction extrapolates to a fixed time, and may be off by {exact.doubt:.1%}.")
    return {"cost": exact.cost, "measures": exact.measures, "converged": exact.converged}


def compared(
    runner: Runner,
    rule: Rule,
    run: Run,
    limits: Sequence[Limit],
    seed: np.random.SeedSequence,
    notes: list[str],
) -> dict[str, Any]:
    """The fields of a Replay that say what happened and what was predicted."""
    names, predicted = [*run.results], _predicted(runner.instance, rule, run, notes)
    chance = Chance(*np.full((3, len(names)), math.nan))
    if math.isfinite(predicted["cost"]):
        figures = np.array([predicted["cost"], *predicted["measures"].values()])
        chance = _by_chance(runner, rule, run, figures, seed)

    def by_name(low: np.ndarray, high: np.ndarray) -> dict[str, Interval]:
        ends = np.clip([low, high], *run.bounds.T).tolist()
        return dict(zip(names, zip(*ends, strict=True), strict=True))

    happened = np.array([*map(run.value, names)])
    # A run that saw no loss has no scatter of its own, and is still not sure.
    # One whose events all fall in one block cannot measure its scatter at all.
    own = np.array([result.margin for result in run.results.values()])
    margin = np.fmax(np.where(np.isnan(own), np.inf, own), chance.margin)
    intervals, fields = by_name(happened - margin, happened + margin), outcome(runner.instance, run, limits)
    for limit in fields["limits"]:
        name = limit["measure"]
        low, high = run.waits.statistic(name).interval if run.waits and name not in names else intervals[name]
        limit["clear"] = bool(limit["bound"] < low or high < limit["bound"])
    return fields | {
        "intervals": intervals,
        "predicted": predicted,
        "by_chance": by_name(chance.low, chance.high),
        "disagrees": np.array(names)[(happened < chance.low) | (happened > chance.high)].tolist(),
    }


def outcome(instance: Model, run: Run, limits: Sequence[Limit]) -> dict[str, Any]:
    """The cost, the measures and the waits of a run, and how it stands to each limit."""
    judged = []
    for limit in limits:
        value = run.value(limit.measure)
        miss = limit.miss({limit.measure: value}, instance.values)
        named = {"limit": str(limit), "measure": limit.measure, "bound": limit.value(instance.values)}
        judged.append(named | {"value": value, "kept": miss <= 0, "miss": miss})
    waits = run.waits.figures if run.waits else None
    return {"cost": run.value("cost"), "measures": run.measures, "waits": waits, "limits": judged}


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
        gaps = (f"{name} was {row.happened:.3g} against {row.predicted:.3g}" for name, row in rows.iterrows())
        how = "beyond chance" if result.disagrees else "by much, though not beyond chance"
        causes = "; ".join(result.findings) or (
            "a shape that a mean and an scv do not capture, or durations that depend on the traffic"
        )
        warn(f"the log and the model disagree {how}: {', '.join(gaps)}. The likely cause is {causes}")
    remedy = f". {remedy_text(result.remedy)}" if result.remedy else ""
    for limit in result.limits:
        if limit["clear"] and not limit["kept"]:
            warn(f"on this log the policy misses the limit {limit['limit']} by {limit['miss']:.0%}{remedy}")
