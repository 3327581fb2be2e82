"""The events of one name share a clock. Its rate and servers come from the tables that a run walks."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mdp_sr.models import Duration, Event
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
    events: Sequence[int]
    is_inferred: bool = False
    """Whether its servers are read from the multiples of a plain rate."""
    line: int = -1
    """That whose requests it serves for their logged durations, if any."""
    mean: float = math.nan
    """If a log covers it: of a gap, unless that changes with a hidden variable, or of one duration."""


def events_of(system: System) -> list[Event]:
    with model_errors(system.instance):
        return listed(system.instance.events(system.space.states()))


def clock_of(system: System, events: Sequence[int], present: np.ndarray | None = None) -> Clock:
    """Given the requests that are `present`, a plain rate such as mu*min(n, k) is that of k servers."""
    tables, law = system.problem.tables, Duration(1)
    # The solver may have added an event of its own, in which time passes.
    durations = {k: e.rate for k, e in enumerate(events_of(system)) if isinstance(e.rate, Duration)}
    rate, servers = np.zeros((2, len(tables.members), system.space.size))
    for event in events:
        law = durations.get(event, law)
        part = np.outer((tables.members == event).any(axis=1), tables.rate[event])
        rate += part
        servers = np.maximum(servers, np.where(part > 0, law.servers if event in durations else 1, 0))
    if present is not None and law.scv == 1 and servers.max() == 1:
        implied = np.rint(rate / rate[rate > 0].min())
        if _is_constant(rate / implied.clip(1)) and (implied <= present.clip(1))[:, system.reachable].all():
            return Clock(rate, implied, law.scv, law.restart, events, is_inferred=True)
    return Clock(rate, servers, law.scv, law.restart, events)


def clocks_of(system: System, timed: Collection[str], lasting: Mapping[str, list[Clock]]) -> dict[str, Clock]:
    """By event. A log gives the times of those that are `timed`, and the durations of the `lasting`.

    Each of the latter comes with its clocks, one for each line that it serves.
    """
    names, clocks = system.problem.events, {}
    for name in dict.fromkeys(names):
        clock = clock_of(system, [event for event, own in enumerate(names) if own == name])
        if name in lasting:
            clock = clock._replace(servers=np.sum([each.servers for each in lasting[name]], axis=0))
        if not clock.rate.any() and name in (*timed, *lasting):
            raise InputError(f"{name!r} never happens in {system.instance!r}: leave its column out")
        if name in lasting:
            clock = clock._replace(mean=_mean_duration(name, clock))
        elif name in timed:
            clock = clock._replace(mean=_mean_gap(system, name, clock.rate), servers=clock.rate > 0)
        elif clock.scv == 1:  # Exponential clocks together are one faster clock.
            clock = clock._replace(servers=clock.rate > 0)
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


def _mean_duration(event: str, clock: Clock) -> float:
    if not _is_constant(speeds := clock.rate / np.maximum(clock.servers, 1)):
        raise InputError(
            f"the mean of {event!r} depends on the state, so a logged duration does not say how long it "
            "takes under this policy: for several servers write Duration(mean, scv, servers=...), or else "
            f"leave out --durations {event}=... and give its parameters by name"
        )
    return 1 / float(speeds.max())
