"""`replay`: read the log, estimate, run, predict and compare."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mdp_sr.forms.costing import MOST_DOUBT, PolicyEvaluator
from mdp_sr.logs.comparison import Replay, compared, departures, warn, warn_of_outcome
from mdp_sr.logs.estimation import Estimator
from mdp_sr.logs.log import read_log
from mdp_sr.logs.running import Drive, Runner
from mdp_sr.logs.streams import length_text, streams_of
from mdp_sr.models import Model
from mdp_sr.policy.inputs import match_input
from mdp_sr.policy.policy import ThresholdPolicy
from mdp_sr.runtime import InputError, whole_number

_SHORT = 500


def replay(
    policy: ThresholdPolicy,
    log: str | Path | pd.DataFrame,
    values: Mapping[str, Any] | None = None,
    *,
    times: Mapping[str, str],
    durations: Mapping[str, str] | None = None,
    time_unit: str | None = None,
    duration_unit: str | None = None,
    time_format: str | None = None,
    time_zone: str | None = None,
    spread: bool = True,
    fill: bool = False,
    seed: int = 0,
    **more_values: Any,
) -> Replay:
    """Estimate the parameters from a log, run the policy on the log's own times, and compare with the model.

    `times` and `durations` name a column for each event that the log covers; the other events are drawn.
    Parameters given by name, or in `values`, are not estimated. Times and durations count in seconds.
    Coarsely rounded times are spread at random over their step, unless `spread` is False. `fill` draws empty
    durations, as of rejected requests, from the other rows.
    """
    if not isinstance(policy, ThresholdPolicy):
        raise InputError(f"replay needs a threshold policy, got {policy!r:.60}: give one from load_policy")
    durations = durations or {}
    if not (times and isinstance(times, Mapping) and isinstance(durations, Mapping)):
        raise InputError("times and durations name a column for each event: write times={'arrival': 'time'}")
    model = policy.load_model()
    given = _by_parameter(model, [*(values or {}).items(), *more_values.items()])
    estimator = Estimator(model, given, times, durations)
    logged = estimator.timed, estimator.lasting
    spreading, running, sampling = np.random.SeedSequence(whole_number("seed", seed, 0)).spawn(3)
    read = read_log(
        log,
        dict(zip(estimator.timed, map(str, times.values()), strict=True)),
        dict(zip(estimator.lasting, map(str, durations.values()), strict=True)),
        time_unit=time_unit,
        duration_unit=duration_unit,
        time_format=time_format,
        time_zone=time_zone,
        fill=fill,
    )
    if read.rows.size < _SHORT:
        warn(f"the log has only {read.rows.size} rows, so the intervals are rough: use {_SHORT} or more")
    used = read.spread(np.random.default_rng(spreading)) if spread else read
    streams, drive = streams_of(used), Drive(used.span, used.times, used.durations)
    notes = [*used.notes, "Rates and costs are per second."]

    observed = {(event, what): getattr(streams[event], what) for event in streams for what in ("mean", "scv")}
    instance, estimated = estimator.estimate(observed)
    _warn_if_senseless(instance)
    scvs = {name: event for name, (event, what) in estimator.sources.items() if what == "scv"}
    if bursty := {name: event for name, event in scvs.items() if streams[event].bursts is not None}:
        busy_period = Runner(instance, policy, *logged).run(drive, running).busy_period
        for name, event in bursty.items():
            observed[event, "scv"], window = streams[event].scv_over(busy_period)
            warn(
                f"{event} has correlated gaps, so {name} is not their scv, {streams[event].scv.value:.3g}, "
                f"but the index of dispersion over {length_text(window)}, which is about a busy period"
            )
        instance, estimated = estimator.estimate(observed)

    inputs = {name: instance.values[name] for name in policy.signature.parameters}
    thresholds = {} if model.has_queues else policy.predict(inputs).thresholds
    evaluator = PolicyEvaluator(instance)
    verdict = evaluator.of(policy.expanded, policy.rounding)
    evaluator.keep_truncations(verdict)
    if verdict.doubt > MOST_DOUBT:
        notes.append(f"The prediction extrapolates to a fixed time, and may be off by {verdict.doubt:.1%}.")
    runner = Runner(instance, policy, *logged, evaluator.truncation)
    run = runner.run(drive, running)
    for event, row in run.lacking.items() if not fill else ():
        fix = "give it, or add --fill to draw one from the other rows"
        raise InputError(f"the request of row {read.rows[row]} needs a duration of {event}: {fix}")
    for event, count in run.passed_over.items():
        warn(
            f"{count:,} logged times of {event} came when it could not happen, and changed nothing. "
            "That is right for arrivals at a full queue; for a service, give --durations instead"
        )
    result = Replay(
        parameters=instance.values,
        estimated=estimated,
        thresholds=thresholds,
        **compared(instance, verdict, runner, run, drive.span, sampling),
        findings=departures(streams, observed, runner.clocks),
        notes=notes,
        rows=read.rows.size,
        span=read.span,
    )
    warn_of_outcome(result)
    return result


def _by_parameter(model: type[Model], pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    given = {}
    for key, value in pairs:
        if (name := match_input(key, model.parameters, "parameter")) in given:
            raise InputError(f"{name} is given twice: give it once")
        parameter = model.parameters[name]
        given[name] = value if parameter.each else parameter.checked(name, value)
    return given


def _warn_if_senseless(instance: Model) -> None:
    """Milliseconds that are read as seconds show up here first."""
    if not instance.makes_sense(pd.DataFrame([instance.values])).all():
        conditions = " and ".join(map(str, instance.conditions(instance.makes_sense_if)))
        warn(
            f"the log gives {instance!r}, but the model is meant for {conditions}: "
            "check --duration-unit and --time-unit, and that the durations hold no waiting"
        )
