"""What a model says of the events that a log covers: their means, their scvs, and whom they serve."""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from mdp_sr.models import Event, Mode, Model
from mdp_sr.runtime import InputError, match_name
from mdp_sr.solver.build import model_errors
from mdp_sr.solver.phases import durations_of
from mdp_sr.solver.space import first_box
from mdp_sr.solver.system import System


class Law(NamedTuple):
    """Of the gaps between an event's times, or of one request's duration."""

    mean: float
    """NaN if it changes with a hidden variable."""
    scv: float


def plain_system(instance: Model) -> System:
    """The instance without phases, or an error if it is of a kind that no log can drive."""
    system = System(instance, first_box(instance))
    if any(event.probability is not None for event in _listed_events(system)):
        raise InputError(f"{instance.name} runs in periods, and a log in continuous time: give it rates")
    if system.problem.criterion.total:
        raise InputError(
            f"the cost of {instance.name} is a total from its start, and a log shows one long run: "
            "use a model without a discount or total_cost"
        )
    return system


def event_named(system: System, name: str) -> str:
    return match_name(name, dict.fromkeys(event.name for event in _listed_events(system)), "event")


def _listed_events(system: System) -> list[Event]:
    with model_errors(system.instance):
        return list(system.instance.events(system.space.states()))


def laws_of(instance: Model, timed: Collection[str], lasting: Collection[str]) -> dict[str, Law]:
    """For the events whose times a log gives, and those whose durations it gives."""
    system, durations = plain_system(instance), durations_of(instance)
    means = {event: _mean_gap(system, event, instance) for event in timed}
    means |= {event: mean_duration(system, event) for event in lasting}
    scvs = {event: duration.scv for event, duration in durations.items()}
    return {event: Law(mean, scvs.get(event, 1.0)) for event, mean in means.items()}


def _rates(system: System, event: str) -> np.ndarray:
    """[group of actions, state]"""
    tables = system.problem.tables
    named = [number for number, name in enumerate(system.problem.events) if name == event]
    rates = np.array([tables.rate[np.intersect1d(members, named)].sum(axis=0) for members in tables.members])
    if not rates.any():
        raise InputError(f"{event!r} never happens in {system.instance!r}: leave its column out")
    return rates


def _is_constant(rates: np.ndarray) -> bool:
    return bool(rates.any()) and rates[rates > 0].min() > rates.max() * (1 - 1e-9)


def _mean_gap(system: System, event: str, instance: Model) -> float:
    rates = _rates(system, event)
    modes = np.zeros(system.space.size, int)
    for name, variable in instance.variables.items():
        if variable.hidden:
            axis = system.space.axes[name]
            modes = modes * axis.size + system.space.values[name] - axis.low
    if not all(_is_constant(rates[:, modes == mode]) for mode in np.unique(modes)):
        raise InputError(
            f"the rate of {event!r} depends on the state, so logged times cannot stand for it: "
            "give --times for an event that comes from outside, whatever the state"
        )
    return 1 / float(rates.max()) if _is_constant(rates) else math.nan


def queue_of(system: System, event: str) -> str | None:
    """The variable that counts the requests which an event serves: one that it always lowers."""
    problem, variables = system.problem, system.instance.variables
    lowered = [name for name, axis in system.space.axes.items() if not axis.open_low]
    for number in (number for number, name in enumerate(problem.events) if name == event):
        for target in problem.tables.target[problem.options_of(number + 1)]:
            live = (problem.tables.rate[number] > 0) & (target >= 0)
            values = system.space.values
            lowered = [name for name in lowered if (values[name][target[live]] < values[name][live]).all()]
    return min(lowered, key=lambda name: isinstance(variables[name], Mode), default=None)


def mean_duration(system: System, event: str) -> float:
    """A rate such as mu*min(n, c) is that of c servers, and each request then takes 1/mu."""
    rates = _rates(system, event)
    one = float(rates[rates > 0].min())
    if queue := queue_of(system, event):
        present = system.space.values[queue] - system.space.axes[queue].low
        per_server = rates / np.clip(present, 1, round(rates.max() / one))
        rates = per_server if _is_constant(per_server) else rates
    if not _is_constant(rates):
        raise InputError(
            f"the mean of {event!r} depends on the state, so a logged duration does not say how long it "
            f"takes under this policy: leave out --durations {event}=..., and give its parameters by name"
        )
    return 1 / one
