"""Durations as exponential phases, in a stand-in for the instance that the solver takes like any other.

A stand-in hides nothing: its thresholds range over the phases and the hidden variables too. A rule that
may not see them has the same level for all their values.
"""

import copy
import functools
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from mdp_sr.models import Action, Duration, Event, Model, State, States
from mdp_sr.models.model import with_curve_variables
from mdp_sr.models.parts import listed
from mdp_sr.models.whole import as_named
from mdp_sr.runtime import InputError
from mdp_sr.solver.build import build, model_errors, names_in
from mdp_sr.solver.scout import Ladder
from mdp_sr.solver.space import first_box, space_of

MOST_SCV = 1e4
_ADDED_SCVS = (1 / 8, 1 / 16, 1 / 32)
"""An scv below the last of these is reached by extrapolation, since k phases have one of 1/k."""
WEIGHTS, CRUDER_WEIGHTS = np.array([1 / 3, -2, 8 / 3]), np.array([0, -1, 2])
"""Of the results at those scvs: the parabola through them at 0, and the line through the last two."""
_HELD = "action in force"
# At this rate an event offers its choice in every phase, so that `taken` does not depend on the phase.
_NEXT_TO_NEVER = 1e-30


class Law(NamedTuple):
    """A time with mean 1 that starts in phase 0: each phase's rate of moving on, and of ending."""

    onward: np.ndarray
    ending: np.ndarray


def law_of(scv: float) -> Law:
    """Two parallel phases with balanced means above 1, and up to 1 a mixture of k - 1 and k in series.

    Both are written in series (Cox 1955), so that no phase is drawn at the start and an event stays one.
    """
    if scv > 1:
        share = (1 + math.sqrt((scv - 1) / (scv + 1))) / 2
        fast, slow = 2 * share, 2 * (1 - share)
        onward = (1 - share) * (fast - slow)
        return Law(np.array([onward, 0.0]), np.array([fast - onward, slow]))
    count = math.ceil(1 / scv - 1e-12)
    early = max(count * scv - math.sqrt(max(count * (1 + scv) - count**2 * scv, 0)), 0) / (1 + scv)
    ends = np.zeros(count)
    ends[-2:] = [early, 1.0][-count:]
    return Law((count - early) * (1 - ends), (count - early) * ends)


def durations_of(instance: Model) -> dict[str, Duration]:
    """By event, as they are in the start state."""
    start = Ladder(
        **{axis.name: as_named(axis.labels, np.array([axis.start])) for axis in first_box(instance)}
    )
    found: dict[str, Duration] = {}
    with model_errors(instance):
        for event in listed(instance.events(start) or ()):
            if not isinstance(duration := getattr(event, "rate", None), Duration):
                continue
            if instance.has_queues:
                raise InputError(f"a model with queues can have no Duration: give {event.name!r} a rate")
            if not (isinstance(duration.scv, Real) and 0 <= duration.scv <= MOST_SCV):
                raise InputError(
                    f"the scv of event {event.name!r} is {duration.scv!r:.40}: "
                    f"give one number from 0 to {MOST_SCV:,.0f}"
                )
            if found.setdefault(event.name, duration).scv != duration.scv:
                raise InputError(f"the events named {event.name!r} share a clock: give them one scv")
    return found


def memoryless(instance: Model) -> Model:
    """A stand-in in which every Duration is exponential."""
    return _stand_in(instance, dict.fromkeys(durations_of(instance), law_of(1.0)), ())


def stand_ins(instance: Model) -> list[Model]:
    """The instance itself if it needs none, and otherwise one, or three from which to extrapolate."""
    scvs = {name: duration.scv for name, duration in durations_of(instance).items()}
    if not scvs and not any(variable.hidden for variable in instance.variables.values()):
        return [instance]
    interrupts = set(scvs.values()) - {1} and type(instance).actions is not Model.actions
    held = _interrupted_actions(memoryless(instance)) if interrupts else ()
    fine = {name for name, scv in scvs.items() if scv < _ADDED_SCVS[-1]}
    return [
        _stand_in(instance, {name: law_of(scv + added * (name in fine)) for name, scv in scvs.items()}, held)
        for added in (_ADDED_SCVS if fine else (0.0,))
    ]


def _interrupted_actions(instance: Model) -> tuple[str, ...]:
    """The actions that must stay in force through a change of phase, which is no occasion to decide.

    The others need no memory: deciding again where they lead pays nothing, and changes nothing.
    """
    problem = build(instance, space_of(first_box(instance)))
    tables, states, actions = problem.tables, np.arange(problem.size), problem.options_of(0)
    target, lump = tables.target[actions], tables.lump[actions]
    allowed, acts = target >= 0, (target >= 0) & ((target != states) | (lump != 0))
    only = np.where((allowed.sum(axis=0) == 1) & ~acts.any(axis=0), allowed.argmax(axis=0), -1)
    held = []
    for action in actions:
        post = target[action, acts[action]]
        same = tables.running[only[post], post] == tables.running[action, acts[action]]
        if not ((only[post] >= 0) & same & (tables.group[only[post]] == tables.group[action])).all():
            held.append(problem.names[action])
    return tuple(dict.fromkeys(held))


def _stand_in(instance: Model, laws: Mapping[str, Law], held: tuple[str, ...]) -> Model:
    sizes = {_phase(name): law.onward.size for name, law in laws.items()} | {_HELD: len(held) + 1}
    stand_in = copy.copy(instance)
    model: Any = type(instance)
    stand_in.__class__ = _with_variables(model, tuple(item for item in sizes.items() if item[1] > 1))
    thresholds = with_curve_variables(instance.thresholds, stand_in.variables)
    vars(stand_in).update(_laws=laws, _held=held, thresholds=thresholds)
    return stand_in


def _phase(event: str) -> str:
    return f"{event} phase"


@functools.lru_cache(maxsize=256)
def _with_variables(model: Any, sizes: tuple[tuple[str, int], ...]) -> type[Model]:
    members: dict[str, Any] = {name: State(0, size - 1) for name, size in sizes}
    for name, variable in model.variables.items():
        members[name] = copy.copy(variable)
        vars(members[name])["hidden"] = False
    members["events"] = lambda self, s: _events(listed(model.events(self, s)), s, self._laws, self._held)
    members["actions"] = lambda self, s: _actions(self, model, s)
    derived: Any = type(model.__name__, (model,), members | {"__module__": model.__module__})
    derived.name = model.name
    return derived


def _events(events: list[Any], s: States, laws: Mapping[str, Law], held: tuple[str, ...]) -> Iterator[Event]:
    resets = {}
    for name, clock in _restarting(events, s).items():
        running = np.logical_or.reduce(np.broadcast_arrays(*(event.when for event in clock)))
        resets[name] = np.where(running, getattr(s, name), 0)
    for event in events:
        if not isinstance(event, Event):  # The builder will say so.
            yield event
            continue
        to = {**event.to, **resets, **({_HELD: 0} if held else {})}
        if isinstance(event.rate, Duration):
            if event.name not in laws:
                raise InputError(f"event {event.name!r} has a Duration only in some boxes: always yield it")
            law, name, mean = laws[event.name], _phase(event.name), np.asarray(event.rate.mean, float)
            if np.any(~(mean > 0) & np.asarray(event.when, bool)) and not isinstance(s, Ladder):
                raise InputError(
                    f"the mean of event {event.name!r} is not positive: mend it, or rule that out with when="
                )
            phase = getattr(s, name, 0)
            if law.onward.size > 1:
                to[name], onward = 0, {**resets, name: phase + 1}
                yield Event(name, law.onward[phase] / mean, when=event.when, during=event.during, to=onward)
            ending = np.maximum(law.ending, _NEXT_TO_NEVER) if event.choose else law.ending
            event = replace(event, rate=ending[phase] / mean)
        yield replace(event, to=to)


def _restarting(events: list[Any], s: States) -> dict[str, list[Event]]:
    """The events of each clock that restarts, by its phase variable."""
    clocks: dict[str, list[Event]] = {}
    for event in events:
        if getattr(getattr(event, "rate", None), "restart", False) and hasattr(s, _phase(event.name)):
            clocks.setdefault(_phase(event.name), []).append(event)
    return clocks


def _actions(instance: Any, model: Any, s: States) -> Iterator[Action]:
    actions = listed(model.actions(instance, s) or ())
    clocks = _restarting(listed(model.events(instance, s)), s) if actions else {}
    in_force, waiting = getattr(s, _HELD, 0), list(instance._held)
    for action in actions:
        if not isinstance(action, Action):
            yield action
            continue
        to = dict(action.to)
        for name, clock in clocks.items():
            if all(event.during and action.name not in names_in(event.during) for event in clock):
                to[name] = 0
        if action.name in instance._held:
            to[_HELD] = 1 + instance._held.index(action.name)
        yield replace(action, allowed=np.logical_and(action.allowed, in_force == 0), to=to)
        if action.name in waiting:
            waiting.remove(action.name)
            kept = in_force == to[_HELD]
            yield Action(action.name, allowed=kept, cost_rate=action.cost_rate, argument=action.argument)
