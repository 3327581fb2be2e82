"""A policy's run on a log's times, or on the model's own, and the cost and measures that it had."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mdp_sr.forms.controls import Controls
from mdp_sr.logs import kernel
from mdp_sr.logs.clocks import mean_duration, queue_of
from mdp_sr.logs.moments import BLOCKS, Statistic
from mdp_sr.logs.streams import length_text
from mdp_sr.models import Model, PerEvent
from mdp_sr.policy.threshold_policy import ThresholdPolicy
from mdp_sr.runtime import InputError, progress
from mdp_sr.solver.build import model_errors
from mdp_sr.solver.phases import durations_of
from mdp_sr.solver.space import MAX_STATES, Box, box_text, first_box, open_sides, state_count, widened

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


class Runner:
    """Runs one policy on one instance, on a box that it widens until no run comes near the edge."""

    def __init__(self, instance: Model, policy: ThresholdPolicy, box: Box = ()) -> None:
        self._instance, self._policy, self._durations = instance, policy, durations_of(instance)
        for event, duration in self._durations.items():
            if duration.scv != 1 and np.max(duration.servers) > 1:
                raise InputError(
                    f"replay cannot draw times for several servers of {event!r}: give it an scv of 1"
                )
        self._build(widened(first_box(instance), open_sides(box)))

    def run(self, drive: Drive, seed: np.random.SeedSequence, blocks: int = BLOCKS) -> Run:
        while not isinstance(outcome := self._attempt(drive, np.random.default_rng(seed), blocks), Run):
            space = self._system.space
            reaches = {side: 4 * space.truncated[side] for side in outcome}
            if state_count(box := widened(space.box, reaches)) > MAX_STATES:
                raise InputError(
                    f"the run leaves {box_text(space.box)}, and a wider range would pass the limit of "
                    f"{MAX_STATES:,} states: check the units of the log, since this system is overloaded"
                )
            self._build(box)
        return outcome

    def _build(self, box: Box) -> None:
        self._system = system = Controls(self._instance, box)
        problem, tables, space = system.problem, system.problem.tables, system.space
        chosen = system.decisions(system.levels_of(self._policy.expanded, self._policy.rounding))
        self._post = post = problem.post_states(chosen)
        self._rate = np.array([problem.event_rate(event, chosen) for event in range(len(problem.events))])
        self._target = tables.target[chosen[1:, post], post]
        self._running = tables.running[chosen[0], space.index]
        self._lump = tables.lump[chosen[0], space.index]
        self._event_lump = tables.lump[chosen[1:, post], post]
        self._edges = {}
        for name, sign in space.truncated:
            past = sign * space.values[name] > sign * space.axes[name].inner[sign > 0]
            self._edges[name, sign] = past | past[post]
        self._courses: dict[tuple[tuple[str, ...], ...], tuple[kernel.Course, list[str]]] = {}
        self.measures = self._measures(chosen)

    def _measures(self, chosen: np.ndarray) -> dict[str, tuple[np.ndarray, np.ndarray | None]]:
        """Each measure's value in each state, and the events over which it is averaged, if not over time."""
        system, problem = self._system, self._system.problem
        shares: list[tuple[np.ndarray, str]] = []

        def taken(action: str) -> np.ndarray:
            options = system.options_named(action, "no action is called")
            marks = np.isin(chosen[0], options) | np.isin(chosen[1:, self._post], options).any(axis=0)
            if len(decisions := {*map(problem.decision_of, options)}) == 1 and (decision := decisions.pop()):
                event, rate = problem.events[decision - 1], self._rate[decision - 1]
                if event not in self._durations and rate.min() == rate.max():
                    shares.append((marks, event))
            return marks

        with model_errors(self._instance):
            measures = system.instance.measures(system.space.states(self._post), taken)
        found = {}
        for name, measure in measures.items():
            # A model may count on Poisson arrivals to see the time average. A log's arrivals do not.
            measure = next((PerEvent(event, marks) for marks, event in shares if marks is measure), measure)
            event, values = measure if isinstance(measure, PerEvent) else (None, measure)
            events = None if event is None else np.array(problem.events) == event
            found[str(name)] = np.broadcast_to(np.asarray(values, float), problem.size), events
        return found

    def _course(self, timed: tuple[str, ...], lasting: tuple[str, ...]) -> tuple[kernel.Course, list[str]]:
        """With the names of its clocks."""
        system, space = self._system, self._system.space
        events = system.problem.events
        clocks = list(dict.fromkeys([*lasting, *events]))
        kinds = dict.fromkeys(timed, kernel.TIMED) | dict.fromkeys(lasting, kernel.LASTING)
        queues = [queue_of(system, event) for event in lasting]
        lines = [name for name, axis in space.axes.items() if any(queues) and not axis.open_low]
        lengths = [space.values[name] - space.axes[name].low for name in lines]
        clock = np.array([clocks.index(event) for event in events])
        laws = [self._durations.get(name) for name in clocks]
        course = kernel.Course(
            post=self._post,
            edge=np.logical_or.reduce([np.zeros(space.size, bool), *self._edges.values()]),
            rate=self._rate,
            target=np.ascontiguousarray(self._target),
            clock=clock,
            speed=np.array([self._rate[clock == number].sum(axis=0) for number in range(len(clocks))]),
            kind=np.array([kinds.get(name, kernel.DRAWN) for name in clocks]),
            scv=np.array([law.scv if law else 1 for law in laws], float),
            restarts=np.array([bool(law and law.restart) for law in laws]),
            mean=np.array([mean_duration(system, event) for event in lasting], float),
            queue=np.array([lines.index(queue) if queue else -1 for queue in queues], int),
            length=np.array(lengths, int).reshape(-1, space.size),
        )
        return course, clocks

    def _attempt(self, drive: Drive, rng: np.random.Generator, blocks: int) -> Run | list[tuple[str, int]]:
        """The run, or the sides of the box that it came near."""
        key = tuple(drive.times), tuple(drive.durations)
        if key not in self._courses:
            self._courses[key] = self._course(*key)
        course, clocks = self._courses[key]
        script, size, start = _script(drive, clocks), self._post.size, self._system.problem.start
        position = _start(course, script, start)
        time_in = np.zeros(size)
        totals: list[list[tuple[float, float]]] = []
        with progress("Running the policy", blocks) as advance:
            for until in np.linspace(0, drive.span, blocks + 1)[1:]:
                visits = kernel.Visits(np.zeros(size), np.zeros(size), np.zeros(self._rate.shape))
                visits.entered[start] = not totals
                while status := kernel.advance(course, script, position, visits, until, _STEPS_AT_ONCE, rng):
                    if status == kernel.AT_EDGE:
                        near = [side for side, edge in self._edges.items() if visits.entered[edge].any()]
                        return near or [*self._edges]
                    self._check_pace(position, drive.span)
                    advance(0)
                time_in += visits.time
                totals.append(self._totals(visits))
                advance()
        sums, weights = np.transpose(totals, (2, 1, 0))
        _, absent, squared = position.absences[np.bincount(self._post, time_in).argmax()]
        bounds, grain, steps = [(-np.inf, np.inf)], [0.0], int(position.counters[2])
        for values, _ in self.measures.values():
            bounds.append((np.fmin.reduce(values), np.fmax.reduce(values)))
            grain.append(self._grain(values, time_in) / max(steps, 1))
        return Run(
            results=[*map(Statistic.of_ratio, sums, weights)],
            steps=steps,
            busy_period=squared / absent if absent else drive.span,
            bounds=np.array(bounds),
            grain=np.array(grain),
            passed_over={event: int(position.passed_over[clocks.index(event)]) for event in drive.times},
        )

    def _grain(self, values: np.ndarray, time_in: np.ndarray) -> float:
        """The least difference between a value that the run saw, and any other."""
        others = np.abs(values - values[time_in.argmax()])
        return float(others[others > 0].min()) if (others > 0).any() else 0.0

    def _totals(self, visits: kernel.Visits) -> list[tuple[float, float]]:
        """For the cost and each measure: its sum, and the time or the number of events that it is over."""
        cost = (visits.time * self._running + visits.entered * self._lump).sum()
        totals = [(cost + (visits.fired * self._event_lump).sum(), visits.time.sum())]
        for values, events in self.measures.values():
            weights = visits.time if events is None else visits.fired[events].sum(axis=0)
            seen = weights > 0
            totals.append(((weights[seen] * values[seen]).sum(), weights.sum()))
        return totals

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
    return kernel.Script(times[order], clock, row, durations, tie)


def _start(course: kernel.Course, script: kernel.Script, state: int) -> kernel.Position:
    clocks, lines, room = course.kind.size, len(course.length), course.length.max(initial=0) + 1
    servers = round((course.speed[: course.mean.size] * course.mean[:, None]).max(initial=1))
    return kernel.Position(
        now=np.zeros(1),
        counters=np.array([state, 0, 0]),
        worked=np.zeros(clocks),
        busy=np.zeros(clocks, int),
        due=np.zeros((clocks, servers)),
        serving=np.zeros((clocks, servers), int),
        cursor=np.zeros(clocks, int),
        turned_away=np.zeros(script.duration.shape[1], bool),
        passed_over=np.zeros(clocks, int),
        line=np.full((lines, room), kernel.UNLOGGED),
        head=np.zeros(lines, int),
        waiting=course.length[:, course.post[state]].copy(),
        moving=np.zeros(lines * room + 1, int),
        absences=np.zeros((course.post.size, 3)),
    )
