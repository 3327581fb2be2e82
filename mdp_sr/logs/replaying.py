"""`replay`: read the log, estimate, run, predict and compare, and tune the levels."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mdp_sr.formula import number
from mdp_sr.logs import tuning, waits
from mdp_sr.logs.comparison import compared, departures, warn_of_outcome
from mdp_sr.logs.estimation import Estimator
from mdp_sr.logs.log import read_log
from mdp_sr.logs.result import Replay, remedy_text
from mdp_sr.logs.running import Rule, Run, Runner
from mdp_sr.logs.streams import length_text, streams_of
from mdp_sr.models import Model
from mdp_sr.models.limits import Limit
from mdp_sr.policy.inputs import match_input
from mdp_sr.policy.policy import ThresholdPolicy
from mdp_sr.runtime import InputError, match_name, warn, whole_number

MOST_STRETCHES = 1000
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
    limit: str | Sequence[str] = (),
    tune: bool = False,
    stretches: int = 1,
    seed: int = 0,
    **more_values: Any,
) -> Replay:
    """Estimate the parameters from a log, run the policy on the log's own times, and compare with the model.

    Parameters
    ----------
    policy : ThresholdPolicy
    log : path or DataFrame
        A row for each request.
    values : mapping, optional
        Parameters that are not to be estimated. Rates are per second.
    **more_values
        More of them.
    times : mapping
        By event, the column of the times at which it happened, or columns joined by + and -. For some
        rows only, write "time if class=gold".
    durations : mapping, optional
        By event, the column of how long it took. Events that have no column are drawn.
    time_unit, duration_unit : str, optional
        Of plain numbers: ns, us, ms, s, min, h or d. By default as the heading ends, or s.
    time_format, time_zone : str, optional
        Of dates that do not say, such as "%d/%m/%Y %H:%M:%S" and "Europe/Berlin".
    spread : bool
        Spread coarsely rounded times at random over their step.
    fill : bool
        Draw empty durations, as of rejected requests, from the other rows.
    limit : str or list of str
        Limits beside the model's own, on a measure or on wait_mean, wait_p50, wait_p95, wait_p99 or wait_max.
    tune : bool
        Find the levels at which the log keeps the limits at the least cost. InputError if none is found.
    stretches : int
        The tuned levels must keep the limits in each of so many equal stretches of time, at its own rates.
    seed : int

    Returns
    -------
    Replay

    Examples
    --------
    Three requests come at once to one server, every ten seconds, and each takes a second.

    >>> import warnings, numpy as np, pandas as pd
    >>> log = pd.DataFrame({"time": np.arange(600) // 3 * 10, "took": 1})
    >>> policy = mdp_sr.ThresholdPolicy.from_formula("admission", "5")
    >>> columns = {"times": {"arrival": "time"}, "durations": {"service": "took"}, "spread": False}
    >>> with warnings.catch_warnings(action="ignore"):  # The model takes arrivals to be Poisson.
    ...     result = mdp_sr.replay(policy, log, **columns, r=100, limit="wait_max <= 1", tune=True)
    >>> result.waits["max"], result.tuned["thresholds"]
    (2.0, {'reject': 2})
    """
    if not isinstance(policy, ThresholdPolicy):
        raise InputError(f"replay needs a threshold policy, got {policy!r:.60}: give one from load_policy")
    durations = durations or {}
    if not (times and isinstance(times, Mapping) and isinstance(durations, Mapping)):
        raise InputError("times and durations name a column for each event: write times={'arrival': 'time'}")
    model = policy.load_model()
    given = _by_parameter(model, [*(values or {}).items(), *more_values.items()])
    estimator = Estimator(model, given, times, durations)
    limits = [*model.declared_limits(), *_read_limits(model, limit)]
    _check_tuning(model, tune, stretches)
    spreading, running, sampling = np.random.SeedSequence(whole_number("seed", seed, 0)).spawn(3)
    read = read_log(
        log,
        dict(zip(estimator.timed, map(str, times.values()), strict=True)),
        dict(zip(estimator.lasting, map(str, durations.values()), strict=True)),
        estimator.strangers,
        time_unit=time_unit,
        duration_unit=duration_unit,
        time_format=time_format,
        time_zone=time_zone,
        fill=fill,
    )
    if read.rows.size < _SHORT:
        warn(f"the log has only {read.rows.size} rows, so the intervals are rough: use {_SHORT} or more")
    used = read.spread(np.random.default_rng(spreading)) if spread else read
    streams, rule = streams_of(used), Rule.of(policy)
    notes = [*used.notes, "Rates and costs are per second."]

    observed = {(event, what): getattr(streams[event], what) for event in streams for what in ("mean", "scv")}
    instance, estimated = estimator.estimate(observed)
    _warn_if_senseless(instance)
    scvs = {name: event for name, (event, what) in estimator.sources.items() if what == "scv"}
    if bursty := {name: event for name, event in scvs.items() if streams[event].bursts is not None}:
        busy_period = Runner(instance, used, estimator).run(rule, running, 1).busy_period
        for name, event in bursty.items():
            observed[event, "scv"], window = streams[event].scv_over(busy_period)
            warn(
                f"{event} has correlated gaps, so {name} is not their scv, {streams[event].scv.value:.3g}, "
                f"but the index of dispersion over {length_text(window)}, which is about a busy period"
            )
        instance, estimated = estimator.estimate(observed)

    inputs = {name: instance.values[name] for name in policy.signature.parameters}
    thresholds = {} if model.has_queues else policy.predict(inputs).thresholds
    run = (runner := Runner(instance, used, estimator)).run(rule, running)
    limits = [_on_known_figure(each, runner, run) for each in limits]
    _check_stretches(runner, limits, stretches)
    notes += _notes_on_waits(runner, run)
    for event, count in run.passed_over.items():
        warn(
            f"{count:,} logged times of {event} came when it could not happen, and changed nothing. "
            "That is right for arrivals at a full queue; for a service, give --durations instead"
        )
    result = Replay(
        parameters=instance.values,
        estimated=estimated,
        thresholds=thresholds,
        **compared(runner, rule, run, limits, sampling, notes),
        findings=departures(streams, observed, runner.clocks),
        notes=notes,
        rows=read.rows.size,
        span=read.span,
    )
    if tune:
        search = tuning.Search(runner, policy, limits, running, stretches, tuning.WORK)
        tuned = search.found
        if not tuned["kept"]:
            fewer = "use fewer stretches, " if stretches > 1 else ""
            raise InputError(f"{remedy_text(tuned)} Loosen a limit, {fewer}or add capacity")
        tuned["held_out"] = search.held_out()
        origin = f"a log of {read.rows.size:,} rows, at {instance!r}"
        if limits:
            origin += f", to keep {' and '.join(map(str, limits))}"
            origin += f" in each of {stretches} stretches" if stretches > 1 else ""
        own = {name: [value] for name, value in instance.values.items()}
        best = replace(search.tuned, test_instances=own, provenance={"tuned": origin, "seed": seed})
        result = replace(result, tuned=tuned, tuned_policy=best)
    elif not model.has_queues and not all(each["kept"] for each in result.limits):
        search = tuning.Search(runner, policy, limits, running, 1, tuning.WORK / 4)
        result = replace(result, remedy=search.found)
    warn_of_outcome(result)
    return result


def _read_limits(model: type[Model], given: str | Sequence[str]) -> list[Limit]:
    texts: Sequence[Any] = given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(text, str) for text in texts):
        raise InputError(
            f"limit must be text such as 'wait_p99 <= 2', got {given!r:.60}: "
            "give a parameter of that name in the mapping `values`"
        )
    limits = [Limit.read(text, [*model.parameters, *model.features], model.expand) for text in texts]
    for limit in limits:
        if states := [name for name in limit.bound.names if name not in model.parameters]:
            raise InputError(f"the bound of {limit} depends on {states[0]}: use numbers and parameters")
    return limits


def _check_tuning(model: type[Model], tune: bool, stretches: int) -> None:
    if tune and model.has_queues:
        raise InputError("an index rule has no levels to tune: replay each formula that you would compare")
    if whole_number("stretches", stretches, 1) > MOST_STRETCHES:
        raise InputError(f"stretches must be at most {MOST_STRETCHES:,}, got {stretches:,}")
    if stretches > 1 and not tune:
        raise InputError("--stretches says where tuned levels must keep the limits: add --tune")


def _check_stretches(runner: Runner, limits: Sequence[Limit], stretches: int) -> None:
    """A run's costs are those at the whole log's rates."""
    on_cost = [limit for limit in limits if limit.measure == "cost"]
    if stretches > 1 and on_cost and (event := next(runner.events_in_cost(), None)):
        raise InputError(
            f"{on_cost[0]} cannot be judged by stretch, since the cost holds the rate of {event}, which "
            "differs between them: state it in the model's measures and limit that, or drop --stretches"
        )


def _on_known_figure(limit: Limit, runner: Runner, run: Run) -> Limit:
    name = match_name(limit.measure, dict.fromkeys([*run.results, *waits.NAMES]), "measure")
    if name not in run.results and not run.waits:
        raise InputError(f"the limit {limit} is on a wait, which is not known here: {runner.lines.obstacle}")
    # What a log does not estimate is the same in each part of it.
    fixed = {
        key: number(runner.instance.values[key])
        for key in limit.bound.names
        if not (key in runner.estimator.sources or runner.instance.parameters[key].each)
    }
    return replace(limit, measure=name, bound=limit.bound.substitute(fixed))


def _notes_on_waits(runner: Runner, run: Run) -> list[str]:
    if not run.waits:
        return [f"No waits are given, since requests cannot be followed: {runner.lines.obstacle}."]
    lines = runner.lines
    places, service = " and ".join(lines.names), " or ".join(lines.servers)
    notes = [f"A wait is an admitted request's time in {places}{service and f', less that in {service}'}."]
    for line, at_work, length in zip(lines.names, lines.at_work, lines.length, strict=True):
        if most := at_work.max():
            served = "all" if (at_work.max(axis=0) == length)[at_work.any(axis=0)].all() else f"up to {most}"
            notes.append(f"The servers are taken to work on {served} of the requests in {line} at once.")
    if count := run.waits.unserved:
        notes.append(
            f"The log ends before {count:,} of them can be served, and their waits count until then."
        )
    return notes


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
