"""A policy's run on a log's times, or on the model's own, and the cost and measures that it had."""

from collections.abc import Collection, Iterator, Mapping
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from mdp_sr.forms.controls import Controls
from mdp_sr.logs import kernel
from mdp_sr.logs.clocks import clocks_of
from mdp_sr.logs.measures import Part, measures_of
from mdp_sr.logs.moments import BLOCKS, Statistic
from mdp_sr.logs.streams import length_text
from mdp_sr.models import Model
from mdp_sr.policy.policy import ThresholdPolicy
from mdp_sr.runtime import InputError, progress
from mdp_sr.solver.space import (
    MAX_STATES,
    Truncation,
    first_truncation,
    open_sides,
    state_count,
    truncation_text,
    widened,
)

MAX_STEPS = 1_000_000_000
# Compiled code hears no Ctrl-C.
_STEPS_AT_ONCE = 2_000_000


class Drive(NamedTuple):
    """What a run takes from a log: by event, a value for each row. The other events are drawn."""

    span: float
    times: Mapping[str, np.ndarray] = {}
    durations: Mapping[str, np.ndarray] = {}


class Run(NamedTuple):
    results: list[Statistic]
    """The cost, and then each measure."""
    steps: int
    busy_period: float
    """The mean length of the absence from the commonest state in which a random moment falls."""
    bounds: np.ndarray
    """[result, 2]: the least and the most that a measure can be."""
    grain: np.ndarray
    """[result]: about how much one step can change a measure."""
    passed_over: dict[str, int]
    """By event, how many of its logged times came when it could not happen."""
    lacking: dict[str, int]
    """By event, the position of a row that it served with another's duration, if there was one."""


class Runner:
    """Runs one policy on one instance, on a truncation that it widens until no run comes near the edge."""

    def __init__(
        self,
        instance: Model,
        policy: ThresholdPolicy,
        timed: Collection[str],
        lasting: Collection[str],
        truncation: Truncation = (),
    ) -> None:
        self._instance, self._policy, self._logged = instance, policy, (timed, lasting)
        self._build(widened(first_truncation(instance), open_sides(truncation)))

    def run(self, drive: Drive, seed: np.random.SeedSequence, blocks: int = BLOCKS) -> Run:
        while not isinstance(outcome := self._attempt(drive, np.random.default_rng(seed), blocks), Run):
            space = self._system.space
            reaches = {side: 4 * space.truncated[side] for side in outcome}
            if state_count(truncation := widened(space.truncation, reaches)) > MAX_STATES:
                raise InputError(
                    f"the run leaves {truncation_text(space.truncation)}, and more would pass the limit of "
                    f"{MAX_STATES:,} states: check the units of the log, since this system is overloaded"
                )
            self._build(truncation)
        return outcome

    def _build(self, truncation: Truncation) -> None:
        self._system = system = Controls(self._instance, truncation)
        problem, tables, space = system.problem, system.problem.tables, system.space
        chosen = system.decisions(system.levels_of(self._policy.expanded, self._policy.rounding))
        self._post = post = problem.post_states(chosen)
        self._rate = np.array([problem.event_rate(event, chosen) for event in range(len(problem.events))])
        self._target = tables.target[chosen[1:, post], post]
        self._running = tables.running[chosen[0], space.index]
        self._impulse = tables.impulse[chosen[0], space.index]
        self._event_impulse = tables.impulse[chosen[1:, post], post]
        self._edges = {}
        for name, sign in space.truncated:
            past = sign * space.values[name] > sign * space.axes[name].inner[sign > 0]
            self._edges[name, sign] = past | past[post]
        self.clocks = clocks_of(system, *self._logged)
        self._group, self._courses = tables.group[chosen[0]], dict[bool, kernel.Course]()
        poisson = [
            name for name in self._logged[0] if self.clocks[name].scv == 1 and self.clocks[name].mean > 0
        ]
        self.measures = measures_of(system, chosen, poisson)

    def _course(self, on_log: bool) -> kernel.Course:
        """Off the log, every clock is drawn."""
        space, clocks = self._system.space, self.clocks.values()
        kinds = dict.fromkeys(self._logged[0], kernel.TIMED) | dict.fromkeys(self._logged[1], kernel.LASTING)
        kind = np.array([kinds.get(name, kernel.DRAWN) if on_log else kernel.DRAWN for name in self.clocks])
        queues = [clock.queue if on_log else None for clock in clocks]
        lines = [name for name, axis in space.axes.items() if any(queues) and not axis.open_low]
        lengths = [space.values[name] - space.axes[name].low for name in lines]
        servers = np.array([clock.servers[self._group, self._post] for clock in clocks], int)
        rates = np.array([clock.rate[self._group, self._post] for clock in clocks])
        return kernel.Course(
            post=self._post,
            edge=np.logical_or.reduce([np.zeros(space.size, bool), *self._edges.values()]),
            rate=self._rate,
            target=np.ascontiguousarray(self._target),
            clock=np.array([[*self.clocks].index(event) for event in self._system.problem.events]),
            servers=servers,
            pace=np.where(kind[:, None] == kernel.DRAWN, rates / np.maximum(servers, 1), servers > 0),
            kind=kind,
            scv=np.array([clock.scv for clock in clocks], float),
            restarts=np.array([clock.restarts for clock in clocks], bool),
            queue=np.array([lines.index(queue) if queue else -1 for queue in queues], int),
            length=np.array(lengths, int).reshape(-1, space.size),
        )

    def _attempt(self, drive: Drive, rng: np.random.Generator, blocks: int) -> Run | list[tuple[str, int]]:
        """The run, or the sides of the truncation that it came near."""
        if (on_log := bool(drive.times)) not in self._courses:
            self._courses[on_log] = self._course(on_log)
        course, script, start = (
            self._courses[on_log],
            _script(drive, [*self.clocks]),
            self._system.problem.start,
        )
        position, size = _start(course, script, start), self._post.size
        time_in, missed = np.zeros(size), np.zeros(len(self.clocks))
        totals: list[list[tuple[float, float]]] = []
        with progress("Running the policy", blocks) as advance:
            for until in np.linspace(0, drive.span, blocks + 1)[1:]:
                visits = kernel.Visits(*map(np.zeros_like, (time_in, time_in, course.rate, course.pace)))
                visits.entered[start] = not totals
                while status := kernel.advance(course, script, position, visits, until, _STEPS_AT_ONCE, rng):
                    if status == kernel.AT_EDGE:
                        near = [side for side, edge in self._edges.items() if visits.entered[edge].any()]
                        return near or [*self._edges]
                    if status == kernel.SHORT_OF_SERVERS:
                        raise InputError(
                            f"{self._instance!r} takes away a server that is at work, and nothing says what "
                            "becomes of its request: remove only idle ones, or leave out --durations"
                        )
                    self._check_pace(position, drive.span)
                    advance(0)
                time_in, missed = time_in + visits.time, missed + visits.missed.sum(axis=1)
                totals.append([*self._totals(course, visits)])
                advance()
        averages = map(Statistic.of_ratio, *np.transpose(totals, (2, 1, 0)))
        sizes = [1, *map(len, self.measures.values())]
        values = [np.sum([part.values for part in parts], axis=0) for parts in self.measures.values()]
        _, absent, squared = position.absences[np.bincount(self._post, time_in).argmax()]
        steps, lacking = int(position.counters[2]), zip(self.clocks, position.requests.lacking, strict=True)
        return Run(
            results=[Statistic.of_sum(islice(averages, count)) for count in sizes],
            steps=steps,
            busy_period=squared / absent if absent else drive.span,
            bounds=np.array([(-np.inf, np.inf), *map(_bounds, self.measures.values())]),
            grain=np.array([0.0, *(_grain(each, time_in) / max(steps, 1) for each in values)]),
            passed_over={name: int(count) for name, count in zip(self.clocks, missed, strict=True) if count},
            lacking={name: int(row) for name, row in lacking if row >= 0},
        )

    def _totals(self, course: kernel.Course, visits: kernel.Visits) -> Iterator[tuple[float, float]]:
        """For the cost and each part of a measure: its sum, and the time or the events that it is over."""
        cost = (visits.time * self._running + visits.entered * self._impulse).sum()
        yield cost + (visits.fired * self._event_impulse).sum(), visits.time.sum()
        for part in chain.from_iterable(self.measures.values()):
            weights = np.zeros(visits.time.size) if part.events else visits.time
            for clock in ([*self.clocks].index(event) for event in part.events):
                weights += visits.fired[course.clock == clock].sum(axis=0)
                if part.sampled and course.kind[clock] == kernel.TIMED:
                    weights += visits.missed[clock]
                elif part.sampled:  # A drawn clock stands still meanwhile, so take what it would have missed.
                    weights += visits.time * (course.pace[clock].max() - course.pace[clock])
            seen = weights > 0
            yield (weights[seen] * part.values[seen]).sum(), weights.sum()

    def _check_pace(self, position: kernel.Position, span: float) -> None:
        unlogged = position.counters[2] - 4 * position.counters[1]
        if unlogged * span > MAX_STEPS * position.now[0]:
            raise InputError(
                f"{self._instance!r} would have over {MAX_STEPS:,} events in the log's {length_text(span)}: "
                "give rates per second, or use a part of the log"
            )


def _script(drive: Drive, clocks: list[str]) -> kernel.Script:
    by_event = np.array([*drive.times.values()], float).reshape(len(drive.times) or 1, -1)
    times = by_event.T.ravel()
    order = np.argsort(times, kind="stable")[: np.count_nonzero(~np.isnan(times))]
    row, event = np.divmod(order, len(by_event))
    clock = np.array([clocks.index(name) for name in drive.times], np.int32)[event]
    durations = np.array([*drive.durations.values()], float).reshape(len(drive.durations), by_event.shape[1])
    tie = 1e-6 * drive.span / order.size if order.size else 0.0
    column = np.array([[*drive.durations, name].index(name) for name in clocks])
    return kernel.Script(times[order], clock, row, durations, column, tie)


def _start(course: kernel.Course, script: kernel.Script, state: int) -> kernel.Position:
    clocks, lines, room = course.kind.size, len(course.length), course.length.max(initial=0) + 1
    servers = clocks, course.servers.max(initial=1)
    timers = kernel.Timers(np.zeros(clocks), np.zeros(clocks, int), np.zeros(servers), np.zeros(servers, int))
    requests = kernel.Requests(
        line=np.full((lines, room), kernel.UNLOGGED),
        head=np.zeros(lines, int),
        waiting=course.length[:, course.post[state]].copy(),
        moving=np.zeros(lines * room + 1, int),
        cursor=np.zeros(clocks, int),
        turned_away=np.zeros(script.duration.shape[1], bool),
        lacking=np.full(clocks, kernel.UNLOGGED),
    )
    absences = np.zeros((course.post.size, 3))
    return kernel.Position(np.zeros(1), np.array([state, 0, 0]), timers, requests, absences)


def _bounds(parts: list[Part]) -> np.ndarray:
    return np.sum([(np.fmin.reduce(part.values), np.fmax.reduce(part.values)) for part in parts], axis=0)


def _grain(values: np.ndarray, time_in: np.ndarray) -> float:
    """The least difference between the value that the run saw most, and any other."""
    others = np.abs(values - values[time_in.argmax()])
    return float(others[others > 0].min()) if (others > 0).any() else 0.0
