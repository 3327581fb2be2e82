"""Simulation of a system with too many states to list, under a rule that ranks the options of one action.

It is the modified next-reaction method (Anderson 2007). Event e happens for the k-th time when the integral
of its rate reaches E(e, 1) + ... + E(e, k), a sum of unit exponentials from a stream of its own. So under one
seed every rule meets the same arrivals, and the same work at each server.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mdp_sr.formula import Formula, call, name, number
from mdp_sr.formula.logic import FALSE, TRUE, where
from mdp_sr.models import Event, Model
from mdp_sr.models.description import describe
from mdp_sr.models.model import States
from mdp_sr.models.terms import ActionTerms, EventTerms
from mdp_sr.models.whole import as_named
from mdp_sr.runtime import InputError
from mdp_sr.runtime.kernels import kernel
from mdp_sr.simulation.tape import Tape, Wiring, redo
from mdp_sr.solver.criterion import criterion_of
from mdp_sr.solver.space import first_truncation

MOST_EVENTS = 20_000
_NOTHING = ActionTerms("", TRUE, {}, FALSE, FALSE, None)
_NO_EVENT = EventTerms("", TRUE, FALSE, TRUE, {}, FALSE, (), (), False, False, False)
_ALLOWED, _LEVEL, _IMPULSE, _RUNNING, _FIRST_MOVE = range(5)
_FINE, _UNDEFINED, _STUCK, _BAD_RATE, _BAD_MOVE = range(5)
_FAULTS = {
    _STUCK: "no action is allowed in some state: allow one, if only to wait",
    _BAD_RATE: "a rate is negative or not finite in some state: mend it, or rule that out with when=",
    _BAD_MOVE: "a move leads past a variable's bounds: rule that out with when= or allowed=",
}


class _Circuit(NamedTuple):
    """Decision 0 is the one in the state, and e + 1 that at event e. Most entries are cells of the tape."""

    wiring: Wiring
    first: np.ndarray
    """Decision d has the options first[d]:first[d + 1]."""
    options: np.ndarray
    """[option, field]. Its level is -1 unless the rule ranks it, and its moves end where the next's start."""
    moves: np.ndarray
    """[move]: a variable, and the cell of its new value."""
    rates: np.ndarray
    happens: np.ndarray
    """[action, event]"""
    flow: int
    """The state's own cost rate."""
    bounds: np.ndarray
    """[variable]"""


def has_more_events(instance: Model, most: int) -> bool:
    """Where every combination of arrivals is an event, they double with each queue."""
    start = {axis.name: as_named(axis.labels, np.array([axis.start])) for axis in first_truncation(instance)}
    events = instance.events(States(**start)) or ()
    return not isinstance(events, Event) and any(itertools.islice(events, most, None))


class LargeSystem:
    """An instance with queues, from its description. `ranked` is the action that an index chooses."""

    def __init__(self, instance: Model, ranked: str) -> None:
        if has_more_events(instance, MOST_EVENTS):
            raise InputError(
                f"{len(instance.queues)} queues give {instance.name} over {MOST_EVENTS:,} kinds of event, "
                "too many to simulate: use fewer queues, or continuous time, where events come one by one"
            )
        self.instance, self._ranked, self._truncation = instance, ranked, first_truncation(instance)
        self._description = describe(instance)

    def circuit(self, index: Formula) -> tuple[_Circuit, float]:
        """Under the rule that takes the queue with the lowest `index`; and the discount rate."""
        try:
            return self._circuit(_by_queue(self.instance, index))
        except InputError as error:
            raise InputError(f"{self.instance!r} cannot be simulated: {error}") from None

    def _circuit(self, ranks: Sequence[Formula]) -> tuple[_Circuit, float]:
        description, start = self._description, {axis.name: axis.start for axis in self._truncation}
        actions, events, tape = description.actions or (_NOTHING,), description.events, Tape(start)
        criterion = criterion_of(self.instance, events[0].per_period)
        if criterion.total and (not criterion.discount_rate or self.instance.horizon_variable()):
            raise InputError(
                "a simulation gives an average or a discounted cost, not a total: solve it instead"
            )
        if timed := [event.name for event in events if event.timed]:
            raise InputError(f"a model with queues can have no Duration: give {timed[0]!r} a rate")
        factor = number(criterion.factor)
        rates = [where(event.when, call("mul", event.rate, factor), FALSE) for event in events]
        if criterion.discount_rate:  # A discount is a rate at which all starts again.
            events += (_NO_EVENT._replace(to={key: number(value) for key, value in start.items()}),)
            rates.append(number(criterion.discount_rate))
        options, moves = [], list[tuple[int, int]]()
        decisions = [(actions, _NO_EVENT), *((event.choose or (_NOTHING,), event) for event in events)]
        for action, event in ((action, event) for choices, event in decisions for action in choices):
            if action.span or event.span:
                raise InputError("it loops up to the max of a variable: loop up to a parameter")
            impulse = call("div", call("add", action.cost, event.cost), factor) if event.name else action.cost
            level = tape.place(ranks[_argument(action) or 0]) if action.name == self._ranked else -1
            allowed, cost, running = map(tape.place, (action.allowed, impulse, action.cost_rate))
            options.append([allowed, level, cost, running, len(moves)])
            for key, value in (event.to | action.to).items():
                if key not in start:
                    raise InputError(
                        f"{action.name or event.name!r} sets {key!r}, which is no state variable"
                    )
                moves.append((tape.place(name(key)), tape.place(value)))
        names = [{action.name, f"{action.name}[{_argument(action)}]"} for action in actions]
        ends = [
            (-math.inf if a.open_low else a.low, math.inf if a.open_high else a.high)
            for a in self._truncation
        ]
        rate_cells, flow = np.array([*map(tape.place, rates)], np.uint32), tape.place(description.cost_rate)
        return _Circuit(
            tape.wiring(),
            np.cumsum([0, *(len(choices) for choices, _ in decisions)]),
            np.array([*options, [0, 0, 0, 0, len(moves)]], np.int32),
            np.array(moves, np.int32).reshape(-1, 2),
            rate_cells,
            np.array([[not e.during or not own.isdisjoint(e.during) for e in events] for own in names]),
            flow,
            np.array(ends, float),
        ), criterion.discount_rate


def _argument(action: ActionTerms) -> int | None:
    return None if action.argument is None else int(action.argument.value)


def _by_queue(instance: Model, formula: Formula) -> list[Formula]:
    """Its value for each queue, in the instance's numbers and in variables such as n[2]."""
    model, totals = type(instance), dict[Formula, Formula]()

    def own(node: Formula, queue: int) -> Formula:
        if node.op == "sum":
            if node not in totals:
                terms = (own(node.args[0], other) for other in instance.queues)
                totals[node] = functools.reduce(functools.partial(call, "add"), terms)
            return totals[node]
        if node.name in model.parameters:
            value = instance.values[node.name]
            return number(value[queue] if model.parameters[node.name].each else value)
        if node.op == "name" and model.variables[node.name].each:
            return name(f"{node.name}[{queue}]")
        return Formula(node.op, tuple(own(arg, queue) for arg in node.args)) if node.args else node

    return [own(formula, queue) for queue in instance.queues]


class Run:
    """One rule on one system. `advance` goes on from where it stopped."""

    def __init__(self, system: LargeSystem, index: Formula, seed: np.random.SeedSequence) -> None:
        self._instance = system.instance
        self._circuit, self._discount_rate = system.circuit(index)
        steps, start = self._circuit.wiring[:2]
        self._values = start.copy()
        redo(steps, np.arange(start.size, dtype=np.uint32), self._values)
        self._streams = seed.generate_state(self._circuit.rates.size, np.uint64)
        self._left = np.zeros(self._streams.size)
        self._in_force = np.array([-1.0, 0.0])  # The action in the state, and its cost rate.

    def advance(self, time: float, events: int) -> tuple[float, float]:
        """The mean cost and the time that passed, up to either limit. NaN if the levels are undefined."""
        state = self._values, self._streams, self._left, self._in_force
        cost, passed, fault = _advance(self._circuit, *state, time, events)
        if fault in _FAULTS:
            raise InputError(f"{self._instance!r}: {_FAULTS[fault]}")
        return math.nan if fault else cost / passed / (self._discount_rate or 1.0), passed


@kernel
def _advance(
    circuit: _Circuit,
    values: np.ndarray,
    streams: np.ndarray,
    left: np.ndarray,
    in_force: np.ndarray,
    time: float,
    events: int,
) -> tuple[float, float, int]:
    """The cost, the time that passed, and a fault. `left` is what each event has yet to accumulate."""
    wiring, first, options, moves, rates, happens, flow, bounds = circuit
    cost = passed = 0.0
    speeds, changed = np.empty(rates.size), np.empty(len(bounds))
    decision = 0 if in_force[0] < 0 else -1
    for event in range(rates.size if decision == 0 else 0):
        left[event] = _exponential(streams, event)
    while decision >= 0 or events > 0:
        if decision >= 0:
            option = _chosen(options, first[decision], first[decision + 1], values)
            if option < 0:
                return cost, passed, -option
            cost += values[options[option, _IMPULSE]]
            if decision == 0:
                in_force[0], in_force[1] = option, values[options[option, _RUNNING]]
            own = moves[options[option, _FIRST_MOVE] : options[option + 1, _FIRST_MOVE]]
            if not _move(wiring, own, bounds, values, changed):
                return cost, passed, _BAD_MOVE
            decision = 0 if decision else -1
            continue
        soonest, wait, action = -1, time - passed, int(in_force[0])
        for event in range(rates.size):
            speeds[event] = speed = values[rates[event]] if happens[action, event] else 0.0
            if not 0 <= speed < np.inf:
                return cost, passed, _BAD_RATE
            if left[event] < wait * speed:
                soonest, wait = event, left[event] / speed
        for event in range(rates.size):
            left[event] -= wait * speeds[event]
        cost, passed = cost + wait * (in_force[1] + values[flow]), passed + wait
        if soonest < 0:
            return cost, passed, _FINE
        left[soonest], decision, events = _exponential(streams, soonest), soonest + 1, events - 1
    return cost, passed, _FINE


@kernel
def _chosen(options: np.ndarray, first: int, end: int, values: np.ndarray) -> int:
    """The allowed option with the lowest level or, if none has a level, the first. A fault is negative."""
    best, other, least, count, undefined = -1, -_STUCK, np.inf, 0, False
    for option in range(first, end):
        if not values[np.uint32(options[option, _ALLOWED])]:
            continue
        if options[option, _LEVEL] < 0:
            other = option if other < 0 else other
            continue
        level = values[np.uint32(options[option, _LEVEL])]
        count, undefined = count + 1, undefined or not abs(level) < np.inf
        if level < least or best < 0:
            best, least = option, level
    return -_UNDEFINED if undefined and count > 1 else best if count else other


@kernel
def _move(wiring: Wiring, moves: np.ndarray, bounds: np.ndarray, values: np.ndarray, new: np.ndarray) -> bool:
    """All new values are read before any is set."""
    for move in range(len(moves)):
        new[move] = values[moves[move, 1]]
    for move in range(len(moves)):
        variable = moves[move, 0]
        if not bounds[variable, 0] <= new[move] <= bounds[variable, 1]:
            return False
        if values[variable] != new[move]:
            values[variable] = new[move]
            redo(wiring.steps, wiring.affected[wiring.first[variable] : wiring.first[variable + 1]], values)
    return True


@kernel
def _exponential(streams: np.ndarray, event: int) -> float:
    """From SplitMix64 (Steele, Lea and Flood 2014), whose whole state is one number."""
    streams[event] += np.uint64(0x9E3779B97F4A7C15)
    bits = streams[event]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return -math.log((((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) + 0.5) / 2.0**53)
