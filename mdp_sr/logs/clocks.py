"""The events of one name share a clock. Its rate and servers come from the tables that a run walks."""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from mdp_sr.models import Duration, Event, Mode
from mdp_sr.models.parts import listed
from mdp_sr.runtime import InputError
from mdp_sr.solver.build import model_errors
from mdp_sr.solver.system import System


class Clock(NamedTuple):
    rate: np.ndarray
    """[group of actions, state]: the sum of its events' rates."""
    servers: np.ndarray
    """[group of actions, state]: how many are at work."""
    scv: float
    restarts: bool
    mean: float = math.nan
    """If a log covers it: of a gap, unless that changes with a hidden variable, or of one duration."""
    queue: str | None = None
    """If a log gives its durations: the variable that counts the requests which it serves."""


def events_of(system: System) -> list[Event]:
    with model_errors(system.instance):
        return listed(system.instance.events(system.space.states()))


def clocks_of(system: System, timed: Collection[str], lasting: Collection[str]) -> dict[str, Clock]:
    """By event. A log gives the times of those that are `timed`, and the durations of the `lasting`."""
    tables, names = system.problem.tables, system.problem.events
    # The solver may have added an event of its own, in which time passes.
    durations = {k: e.rate for k, e in enumerate(events_of(system)) if isinstance(e.rate, Duration)}
    clocks = {}
    for name in dict.fromkeys(names):
        rate, servers = np.zeros((2, len(tables.members), system.space.size))
        law = Duration(1)
        for event in (event for event, own in enumerate(names) if own == name):
            law = durations.get(event, law)
            part = np.outer((tables.members == event).any(axis=1), tables.rate[event])
            rate += part
            servers = np.maximum(servers, np.where(part > 0, law.servers if event in durations else 1, 0))
        clock = Clock(rate, servers, law.scv, law.restart)
        if not rate.any() and name in (*timed, *lasting):
            raise InputError(f"{name!r} never happens in {system.instance!r}: leave its column out")
        if name in lasting:
            clock = _with_durations(system, name, clock)
        elif name in timed:
            clock = clock._replace(mean=_mean_gap(system, name, rate), servers=rate > 0)
        elif law.scv == 1:  # Exponential clocks together are one faster clock.
            clock = clock._replace(servers=rate > 0)
        clocks[name] = clock
    return clocks


def _is_constant(rates: np.ndarray) -> bool:
    return bool(rates.any()) and rates[rates > 0].min() > rates.max() * (1 - 1e-9)


def _mean_gap(system: System, event: str, rates: np.ndarray) -> float:
    modes = np.zeros(system.space.size, int)
    for name, variable in system.instance.variables.items():
        if variable.hidden:
            axis = system.space.axes[name]
            modes = modes * axis.size + system.space.values[name] - axis.low
    if not all(_is_constant(rates[:, modes == mode]) for mode in np.unique(modes)):
        raise InputError(
            f"the rate of {event!r} depends on the state, so logged times cannot stand for it: "
            "give --times for an event that comes from outside, whatever the state"
        )
    return 1 / float(rates.max()) if _is_constant(rates) else math.nan


def _with_durations(system: System, event: str, clock: Clock) -> Clock:
    """Every server must take the same mean time. A rate such as mu*min(n, c) is that of c servers."""
    queue, servers = _queue_of(system, event), clock.servers
    if queue and servers.max() == 1:
        present = system.space.values[queue] - system.space.axes[queue].low
        implied = servers * np.clip(present, 1, round(clock.rate.max() / clock.rate[servers > 0].min()))
        if implied.max() > 1 and _is_constant(clock.rate / np.maximum(implied, 1)):
            if clock.scv != 1:
                raise InputError(
                    f"the Duration of {event!r} is one clock that speeds up with {queue}, but logged "
                    "durations are each one server's: write Duration(mean, scv, servers=...)"
                )
            servers = implied
    if not _is_constant(speeds := clock.rate / np.maximum(servers, 1)):
        raise InputError(
            f"the mean of {event!r} depends on the state, so a logged duration does not say how long it "
            f"takes under this policy: leave out --durations {event}=..., and give its parameters by name"
        )
    return clock._replace(servers=servers, mean=1 / float(speeds.max()), queue=queue)


def _queue_of(system: System, event: str) -> str | None:
    """A variable that the event always lowers."""
    problem, values = system.problem, system.space.values
    lowered = [name for name, axis in system.space.axes.items() if not axis.open_low]
    for number in (number for number, name in enumerate(problem.events) if name == event):
        for target in problem.tables.target[problem.options_of(number + 1)]:
            live = (problem.tables.rate[number] > 0) & (target >= 0)
            lowered = [name for name in lowered if (values[name][target[live]] < values[name][live]).all()]
    return min(lowered, key=lambda name: isinstance(system.instance.variables[name], Mode), default=None)
