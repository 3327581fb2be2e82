"""The phase-type expansion: each Duration becomes exponential phases, and nothing else changes.

The phases match its mean and scv (Tijms 2003, appendix B). For a mean of 1 and an scv above 1, they are two
in parallel, with chances p, 1 - p and rates 2 p, 2 (1 - p), where p = (1 + sqrt((scv - 1)/(scv + 1)))/2.
Otherwise they are k = ceil(1/scv) in series at the rate k - p, and the last is skipped with the chance
p = (k scv - sqrt(k (1 + scv) - k**2 scv))/(1 + scv).

The model is asked about its own states only. Its moves are then repeated for each value of one more
variable, the last of the truncation, which holds each clock's phases and the action in force. Without
that variable every Duration is exponential.
"""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from mdp_sr.models import Duration, Model
from mdp_sr.models.parts import listed
from mdp_sr.runtime import InputError, UnsolvableError
from mdp_sr.solver.build import Moves, durations_in, model_errors, moves_of
from mdp_sr.solver.chain import reachable
from mdp_sr.solver.moves import Clock, Option
from mdp_sr.solver.problem import Problem, assemble, check_cells
from mdp_sr.solver.space import Axis, Space, Truncation, first_truncation, space_of

LEAST_SCV = 1 / 32
"""A smaller one is nearly fixed. It is extrapolated from three higher ones, each half as far as the last."""
LEAST_RIVAL_SCV = 1 / 8
"""Of a time that runs beside a nearly fixed one. An added scv of half its own keeps a race within 1%."""
WEIGHTS, CRUDER_WEIGHTS = np.array([1 / 3, -2, 8 / 3]), np.array([0, -1, 2])
"""Of those three results: the parabola through them at 0, and the line through the last two."""
MOST_SPREADS = 1000
"""The ways to spread one Duration's servers over its phases. The work grows with their cube."""
_MOST_TO_DOUBLE = 1024
"""Of the phases of all clocks together. With twice as many, a queue takes over half a minute to solve."""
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
    """By event, on the first truncation."""
    if (
        instance.has_queues
    ):  # The builder refuses their Durations, and their truncation may be past all limits.
        return {}
    states = space_of(first_truncation(instance)).states()
    with model_errors(instance):
        return durations_in(listed(instance.events(states) or ()))


def phase_truncations(instance: Model) -> list[Truncation]:
    """The first truncation, with any phases. A nearly fixed time has three, to extrapolate from."""
    truncation, scvs = (
        first_truncation(instance),
        {duration.scv for duration in durations_of(instance).values()},
    )
    if scvs <= {1}:
        return [truncation]
    fewest = max([8, *(math.ceil(2 / scv) for scv in scvs if scv >= LEAST_RIVAL_SCV)])
    added = [1 / fewest, 1 / (2 * fewest), 1 / (4 * fewest)] if min(scvs) < LEAST_SCV else [0.0]
    return [(*truncation, Axis("the phases", 0, 0, 0, added_scv=scv)) for scv in added]


def finer(truncation: Truncation) -> Truncation | None:
    """With twice the phases for a nearly fixed time, unless that is too many."""
    *own, phases = truncation
    assert phases.added_scv
    if 2 / phases.added_scv > MOST_SPREADS or phases.size > _MOST_TO_DOUBLE:
        return None
    return (*own, phases._replace(added_scv=phases.added_scv / 2))


def expanded(instance: Model, truncation: Truncation) -> tuple[Space, Problem]:
    """The problem on a truncation, and its states. The axis of the phases gets the size that it needs."""
    added = truncation[-1].added_scv
    space = space_of(truncation if added is None else truncation[:-1])
    moves = moves_of(instance, space)
    general = {clock.name for clock in moves.clocks if clock.duration and clock.duration.scv != 1}
    if general and (late := general - durations_of(instance).keys()):
        raise InputError(
            f"{instance!r}: event {min(late)!r} has a Duration only in some truncations: always yield it"
        )
    with model_errors(instance):
        if added is None or not general:
            return space, assemble(*moves)
        expansion = _Expansion(instance, space, moves, added)
        return space_of(
            (*space.truncation, truncation[-1]._replace(high=expansion.size - 1))
        ), expansion.problem()


@functools.lru_cache(maxsize=32)
def _spreads(phases: int, servers: int) -> np.ndarray:
    """Each way to spread servers over phases, by its occupied phases from the last. Idle ones are in phase 0.

    [occupied phase, field, way]: the phase, its servers, and the way once one has moved on, or has ended.
    """
    ways = list(itertools.combinations_with_replacement(range(phases), servers))
    numbers = {way: number for number, way in enumerate(ways)}
    table = np.zeros((min(phases, servers), 4, len(ways)), np.int32)
    for number, way in enumerate(ways):
        for slot, phase in enumerate(sorted(set(way), reverse=True)):
            others = way[: way.index(phase)] + way[way.index(phase) + 1 :]
            after = (numbers[tuple(sorted((*others, new)))] for new in ((phase + 1) % phases, 0))
            table[slot, :, number] = phase, way.count(phase), *after
    return table


class _Timer:
    """The clock that the events of one name share. It counts its servers in each phase."""

    def __init__(self, name: str, moves: Moves, added_scv: float) -> None:
        timed = [(c, c.duration) for c in moves.clocks if c.name == name and c.duration]
        self.name, self.restart = name, any(duration.restart for _, duration in timed)
        self.scv = scv = timed[0][1].scv
        self.law = law_of(scv + added_scv if scv < LEAST_SCV else scv)
        self.busy = np.zeros(moves.running.shape, np.int64)
        """[action, state after it]: the servers at work."""
        for clock, duration in timed:
            actions = slice(None) if clock.actions is None else list(clock.actions)
            self.busy[actions] = np.maximum(self.busy[actions], duration.servers)
        self.servers, phases = max(int(self.busy.max()), 1), self.law.onward.size
        if math.comb(self.servers + phases - 1, self.servers) > MOST_SPREADS:
            fits = max(k for k in range(1, phases) if math.comb(self.servers + k - 1, k - 1) <= MOST_SPREADS)
            fix = f"an scv of at least 1/{fits}" if fits > 1 else "an scv of 1"
            raise UnsolvableError(
                f"{self.servers:,} servers of event {name!r} can be in over {MOST_SPREADS:,} combinations of "
                f"phases at an scv of {scv:g}: use fewer servers, or {fix}"
            )
        self.spreads = _spreads(phases, self.servers)


class _Expansion:
    """Arrays are [state of the model, value of the phases], and flat in that order."""

    def __init__(self, instance: Model, space: Space, moves: Moves, added_scv: float) -> None:
        self.space, self.moves = space, moves
        names = dict.fromkeys(c.name for c in moves.clocks if c.duration and c.duration.scv != 1)
        self.timers = [_Timer(name, moves, added_scv) for name in names]
        self.holds, self.held = _held_actions(instance, space, moves, self.timers)
        sizes = [len(self.held) + 1, *(timer.spreads.shape[2] for timer in self.timers)]
        self.size = math.prod(sizes)
        self.hold_stride = self.size // sizes[0]
        check_cells(len(moves.actions) + len(moves.clocks), space.size * self.size)
        self.values = np.arange(self.size, dtype=np.int32)
        self.hold, *ways = np.unravel_index(self.values, sizes)
        self.way = dict(zip(names, ways, strict=True))
        self.stride = {name: math.prod(sizes[k + 2 :]) for k, name in enumerate(names)}
        self.released = self.values % self.hold_stride
        """The same phases with no action in force, as any event of the model leaves them."""

    def problem(self) -> Problem:
        moves = self.moves
        actions, running, prepaid = self._actions()
        events = [event for clock in moves.clocks for event in self._events(clock)]
        changes = [change for clock in moves.clocks for change in self._changes_of_phase(clock)]
        blocked = np.repeat(moves.blocked, self.size)
        problem = assemble(
            actions, running, events + changes, moves.start * self.size, moves.criterion, blocked
        )
        if prepaid.any():
            _prepay(problem, range(len(events), len(events) + len(changes)), np.repeat(prepaid, self.size, 1))
        self._check(problem)
        return problem

    def _actions(self) -> tuple[list[Option], np.ndarray, np.ndarray]:
        """The model's actions, and then the one option that is left while each kind of them is held.

        With their cost rates, and the part of each that the state which holds it cannot tell.
        """
        moves, holds = self.moves, self.holds
        actions, states = np.nonzero(holds)
        targets = np.array([action.target for action in moves.actions])
        places = holds[actions, states], targets[actions, states]
        lowest, highest = (np.full((len(self.held) + 1, self.space.size), end) for end in (np.inf, -np.inf))
        np.minimum.at(lowest, places, moves.running[actions, states])
        np.maximum.at(highest, places, moves.running[actions, states])
        entered = lowest <= highest
        rates = np.where(entered, np.clip(0, lowest, highest), 0)  # What all ways in have in common.
        prepaid = np.zeros(holds.shape)
        prepaid[actions, states] = moves.running[actions, states] - rates[places]
        in_force = entered[self.hold].T
        options = []
        for number, action in enumerate(moves.actions):
            phases = self.released + self.hold_stride * holds[number, :, None]
            for timer in (timer for timer in self.timers if timer.restart):
                stopped = timer.busy[number, action.target, None] == 0
                phases = phases - stopped * self.way[timer.name] * self.stride[timer.name]
            options.append(self._option(action, phases, ~in_force))
        for kind, (_, stay) in enumerate(self.held, 1):
            options.append(self._option(stay, self.values, in_force & (self.hold == kind)))
        return options, np.repeat(np.vstack([moves.running, rates[1:]]), self.size, axis=1), prepaid

    def _option(self, option: Option, phases: np.ndarray, allowed: Any = True) -> Option:
        target = option.target[:, None]
        target = np.where(allowed & (target >= 0), target * self.size + phases, -1).ravel()
        impulse = np.repeat(option.impulse, self.size) if np.ndim(option.impulse) else option.impulse
        return option._replace(target=target, impulse=impulse)

    def _clock(self, clock: Clock, name: str, rate: np.ndarray, options: list[Option]) -> Clock:
        actions = clock.actions
        if actions is not None:
            first = len(self.moves.actions)
            actions |= {first + kind for kind, (action, _) in enumerate(self.held) if action in actions}
        return Clock(name, rate.ravel(), options, actions)

    def _events(self, clock: Clock) -> Iterator[Clock]:
        if not (clock.duration and clock.name in self.way):
            options = [self._option(option, self.released) for option in clock.options]
            yield self._clock(clock, clock.name, np.repeat(clock.rate, self.size), options)
            return
        endings = [*self._steps(clock, ends=True)]
        if len(endings) > 1 and clock.options[0].name:
            raise InputError(
                f"event {clock.name!r} has several servers and a choice: decide in actions(self, s)"
            )
        for rate, step in endings:
            options = [self._option(option, self.released + step) for option in clock.options]
            yield self._clock(clock, clock.name, rate, options)

    def _changes_of_phase(self, clock: Clock) -> Iterator[Clock]:
        for rate, step in self._steps(clock, ends=False) if clock.duration and clock.name in self.way else ():
            option = self._option(Option("", self.space.index), self.values + step)
            yield self._clock(clock, f"{clock.name} phase", rate, [option])

    def _steps(self, clock: Clock, ends: bool) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each occupied phase: the rate at which a server ends or moves on, and the change that makes."""
        assert clock.duration
        timer = next(timer for timer in self.timers if timer.name == clock.name)
        way, busy = self.way[clock.name], np.asarray(clock.duration.servers)[:, None]
        speed = np.asarray(clock.rate)[:, None] / np.maximum(busy, 1)
        rates = timer.law.ending if ends else timer.law.onward
        least = _NEXT_TO_NEVER if ends and clock.options[0].name else 0.0
        for slot, (phase, count, onward, ended) in enumerate(timer.spreads[:, :, way]):
            if not slot or (count * rates[phase]).any():
                at_work = np.maximum(count - (phase == 0) * (timer.servers - busy), 0)
                step = ((ended if ends else onward) - way) * self.stride[clock.name]
                yield speed * at_work * np.maximum(rates[phase], least), step

    def _check(self, problem: Problem) -> None:
        """Refuse what phases cannot stand for, if some policy can come to it."""
        fixed = [timer for timer in self.timers if timer.scv < LEAST_RIVAL_SCV]
        if len(fixed) < 2 and all(timer.servers == 1 for timer in self.timers):
            return
        visited = reachable(problem.tables, problem.start)
        for action, target in enumerate(problem.tables.target[: len(self.moves.actions)]):
            states, phases = np.divmod(target[visited & (target >= 0)], self.size)
            racers = sum(timer.busy[action, states] for timer in fixed)
            for timer in self.timers:
                busy = timer.busy[action, states]
                if timer.scv < LEAST_SCV and (race := states[(busy > 0) & (racers > 1)]).size:
                    names = " and ".join(repr(other.name) for other in fixed if other.busy[action, race[0]])
                    raise InputError(
                        f"fixed times of {names} run at once in state {self.space.describe(race[0])}, and "
                        "phases cannot tell which ends first: give all but one an scv of at least "
                        f"{LEAST_RIVAL_SCV:g}, or count periods in discrete time"
                    )
                begun = (timer.spreads[:, 1] * (timer.spreads[:, 0] > 0)).sum(axis=0)[self.way[timer.name]]
                if (short := states[(busy > 0) & (busy < begun[phases])]).size:
                    raise InputError(
                        f"event {timer.name!r} can lose a server that is at work, on the way to state "
                        f"{self.space.describe(short[0])}, and nothing says which: remove only idle ones"
                    )


def _held_actions(
    instance: Model, space: Space, moves: Moves, timers: list[_Timer]
) -> tuple[np.ndarray, list[tuple[int, Option]]]:
    """A change of phase is no occasion to decide, so an action is held unless deciding again is the same.

    Actions are of one kind if the same events happen under them, and no measure tells them apart. This gives
    [action, state]: the kind that is held, from 1, or 0. And for each kind an action, and the option to stay.
    """
    asked: set[str] = set()

    def taken(action: str) -> np.ndarray:
        asked.add(action)
        return np.zeros(space.size, bool)

    instance.measures(space.states(), taken)
    special = [clock.actions for clock in moves.clocks if clock.actions is not None]
    names = [action.name if action.name in asked else "" for action in moves.actions]
    keys = [(name, *(number in during for during in special)) for number, name in enumerate(names)]
    kinds = np.array([keys.index(key) for key in keys])
    target = np.array([action.target for action in moves.actions])
    idle = np.array([(action.target == space.index) & (action.impulse == 0) for action in moves.actions])
    again = idle.argmax(axis=0)[target]
    forced = (idle.any(axis=0) & (np.count_nonzero(target >= 0, axis=0) == 1))[target]
    same = forced & (kinds[again] == kinds[:, None]) & (moves.running[again, target] == moves.running)
    ticking = np.take_along_axis(np.any([timer.busy for timer in timers], axis=0), target, axis=1)
    needed = (target >= 0) & ticking & ~idle & ~same
    held = np.unique(kinds[needed.any(axis=1)])
    stays = [(k, Option(names[k], space.index, 0.0, moves.actions[k].argument)) for k in held.tolist()]
    return needed * (1 + np.searchsorted(held, kinds)[:, None]).astype(np.int32), stays


def _prepay(problem: Problem, changes: range, rates: np.ndarray) -> None:
    """Charge cost `rates` [action, state] for all the time to the next event, before a phase changes."""
    tables = problem.tables
    for group in np.unique(tables.group[: len(rates)][rates.any(axis=1)]):
        events = [event for event in tables.members[group] if event in changes]
        time, before = np.zeros(problem.size), np.ones(problem.size)
        while not np.array_equal(time, before):  # Phases only move on, so this ends with the exact time.
            later = sum(tables.rate[e] * time[tables.target[tables.first[e + 1]]] for e in events)
            time, before = (1 + later) / tables.total[group], time
        for action in np.flatnonzero(tables.group[: len(rates)] == group):
            tables.running[action] += rates[action] * (time * tables.total[group] - 1)[tables.target[action]]
