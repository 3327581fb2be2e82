"""Simulation of a system with too many states to list, under a rule that ranks the options of one action.

Each event has a stream of random numbers of its own, and fires when its accumulated rate reaches the next
(Anderson 2007). So under one seed every rule meets the same arrivals, and the same work at each server.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from mdp_sr.models import Action, Event, Model, States
from mdp_sr.runtime import InputError
from mdp_sr.simulation.tape import NO_BRANCH, Tape, Wiring, redo
from mdp_sr.solver.build import model_errors, names_in, names_of
from mdp_sr.solver.criterion import criterion_of
from mdp_sr.solver.scout import listed
from mdp_sr.solver.space import first_box

Levels = Callable[[Tape, dict[str, Any]], Sequence[Any]]
"""From the state variables by name, a number for each argument of the action. The lowest is taken."""

_ALLOWED, _LEVEL, _LUMP, _RUNNING, _FIRST_MOVE = range(5)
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


class Run:
    """One rule on one instance. `advance` goes on from where it stopped."""

    def __init__(self, instance: Model, action: str, levels: Levels, seed: np.random.SeedSequence) -> None:
        self._instance = instance
        try:
            with model_errors(instance):
                self._circuit, self._leak = _circuit_of(instance, action, levels)
        except InputError as error:
            if isinstance(error.__cause__, IndexError):  # NumPy hides why a Cell is no index.
                raise InputError(f"{error}; {NO_BRANCH}") from None
            raise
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
        return math.nan if fault else cost / passed / (self._leak or 1.0), passed


def _circuit_of(instance: Model, ranked: str, levels: Levels) -> tuple[_Circuit, float]:
    box = first_box(instance)
    tape, axes = Tape([axis.start for axis in box]), {axis.name: axis for axis in box}
    cells = dict(zip(axes, tape.variables, strict=True))
    named = {name: _mapped(tape, cells[name], range(len(a.labels)), a.labels) for name, a in axes.items()}
    states, ranks = States(**named), levels(tape, cells)
    actions = listed(instance.actions(states)) or [Action("")]
    events = listed(instance.events(states))
    criterion = criterion_of(instance, events[0].probability is not None)
    if criterion.total and (not criterion.leak or instance.horizon_variable()):
        raise InputError("a simulation gives an average or a discounted cost, not a total: solve it instead")
    flow = tape.place(tape.apply("subtract", instance.cost_rate(states), instance.reward_rate(states)))
    options, moves = [], list[tuple[int, int]]()

    def offer(action: Any, event: Any) -> None:
        lump = action.cost - action.reward + event.cost - event.reward
        lump = lump / criterion.factor if event.name else lump
        level = tape.place(ranks[action.argument or 0]) if action.name == ranked else -1
        allowed, lump, running = map(tape.place, (action.allowed, lump, action.cost_rate))
        options.append([allowed, level, lump, running, len(moves)])
        for name, value in {**event.to, **action.to}.items():
            if name not in axes:
                raise InputError(f"{action.name or event.name!r} sets {name!r}, which is no state variable")
            labels = axes[name].labels
            moves.append((cells[name].place, tape.place(_mapped(tape, value, labels, range(len(labels))))))

    rates = [event.probability if event.rate is None else event.rate for event in events]
    rates = [
        tape.apply("where", e.when, r * criterion.factor, 0.0) for e, r in zip(events, rates, strict=True)
    ]
    if criterion.leak:  # A discount is a rate at which all starts again.
        to = {name: axis.labels[axis.start] if axis.labels else axis.start for name, axis in axes.items()}
        events, rates = [*events, Event("", to=to)], [*rates, criterion.leak]
    decisions = [(actions, Event("")), *((listed(event.choose) or [Action("")], event) for event in events)]
    for choices, event in decisions:
        for choice in choices:
            offer(choice, event)
    during = [set(names_in(event.during)) for event in events]
    ends = [(-math.inf if a.open_low else a.low, math.inf if a.open_high else a.high) for a in box]
    rate_cells = np.array([*map(tape.place, rates)], np.uint32)
    return _Circuit(
        tape.wiring(),
        np.cumsum([0, *(len(choices) for choices, _ in decisions)]),
        np.array([*options, [0, 0, 0, 0, len(moves)]], np.int32),
        np.array(moves, np.int32).reshape(-1, 2),
        rate_cells,
        np.array([[not names or bool(names & names_of(action)) for names in during] for action in actions]),
        flow,
        np.array(ends, float),
    ), criterion.leak


def _mapped(tape: Tape, value: Any, old: Sequence[Any], new: Sequence[Any]) -> Any:
    """Between a mode's positions and its names. Any other value stays."""
    result = math.nan if len(old) else value
    for before, after in zip(old, new, strict=True):
        result = tape.apply("where", tape.apply("equal", value, before), after, result)
    return result


@njit(cache=True, error_model="numpy")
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
            cost += values[options[option, _LUMP]]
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


@njit(cache=True)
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


@njit(cache=True)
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


@njit(cache=True)
def _exponential(streams: np.ndarray, event: int) -> float:
    """From SplitMix64 (Steele, Lea and Flood 2014), whose whole state is one number."""
    streams[event] += np.uint64(0x9E3779B97F4A7C15)
    bits = streams[event]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return -math.log((((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) + 0.5) / 2.0**53)
