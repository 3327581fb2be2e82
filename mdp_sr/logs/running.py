"""A rule's run on a log's times, or on the model's own, and the cost, measures and waits that it had."""

from collections.abc import Iterator, Mapping
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from mdp_sr.forms.controls import Controls
from mdp_sr.formula import Formula
from mdp_sr.logs import kernel
from mdp_sr.logs.estimation import Estimator
from mdp_sr.logs.lines import Lines
from mdp_sr.logs.log import Log
from mdp_sr.logs.measures import Measures, Part
from mdp_sr.logs.moments import BLOCKS, Statistic
from mdp_sr.logs.streams import length_text
from mdp_sr.logs.waits import Waits
from mdp_sr.models import Model
from mdp_sr.policy.policy import ThresholdPolicy
from mdp_sr.runtime import InputError, progress
from mdp_sr.solver.space import (
    MAX_STATES,
    Side,
    Truncation,
    first_truncation,
    open_sides,
    state_count,
    truncation_text,
    widened,
)
from mdp_sr.solver.system import System

MAX_STEPS = 1_000_000_000
# Compiled code hears no Ctrl-C.
_STEPS_AT_ONCE = 2_000_000


class Rule(NamedTuple):
    formulas: Mapping[str, Formula]
    """In the parameters and the state variables."""
    rounding: str

    @classmethod
    def of(cls, policy: ThresholdPolicy) -> "Rule":
        return cls(policy.expanded, policy.rounding)


class Run(NamedTuple):
    results: dict[str, Statistic]
    """The cost, and then each measure."""
    by_block: dict[str, np.ndarray]
    """The same in each equal stretch of time, at the rates that the log had there."""
    waits: Waits | None
    steps: int
    visited: np.ndarray
    """[state]: whether a decision could be made there."""
    busy_period: float
    """The mean length of the absence from the commonest state in which a random moment falls."""
    bounds: np.ndarray
    """[result, 2]: the least and the most that a measure can be."""
    grain: np.ndarray
    """[result]: about how much one step can change a measure."""
    passed_over: dict[str, int]
    """By event, how many of its logged times came when it could not happen."""

    @property
    def measures(self) -> dict[str, float]:
        return {name: result.value for name, result in self.results.items() if name != "cost"}

    def value(self, name: str) -> float:
        """Of the cost, a measure, or a figure of the waits such as wait_p99."""
        return self.results[name].value if name in self.results or not self.waits else self.waits.value(name)

    def in_blocks(self, name: str) -> np.ndarray:
        if name in self.results or not self.waits:
            return self.by_block[name]
        return self.waits.by_block(name, self.by_block["cost"].size)


class Runner:
    """Runs rules on one instance and one log. It widens the truncation until no run comes near the edge.

    Given a `drawn_span`, it draws every event from the model's own laws for that long instead.
    """

    def __init__(
        self,
        instance: Model,
        log: Log,
        estimator: Estimator,
        truncation: Truncation = (),
        drawn_span: float = 0.0,
    ) -> None:
        self.instance, self.log, self.estimator, self._on_log = instance, log, estimator, not drawn_span
        self.span = drawn_span or log.span
        self._build(widened(first_truncation(instance), open_sides(truncation)))

    def run(
        self, rule: Rule, seed: np.random.SeedSequence, stretches: int = 0, most_states: int = MAX_STATES
    ) -> Run:
        """With figures for so many `stretches`. With none, the results have their errors."""
        while not isinstance(outcome := self._attempt(rule, np.random.default_rng(seed), stretches), Run):
            space = self.system.space
            reaches = {side: 4 * space.truncated[side] for side in outcome}
            if state_count(truncation := widened(space.truncation, reaches)) > most_states:
                raise InputError(
                    f"the run leaves {truncation_text(space.truncation)}, and more would pass the limit of "
                    f"{most_states:,} states: check the units of the log, since this system is overloaded"
                )
            self._build(truncation)
        return outcome

    def halves(self) -> Iterator["Runner"]:
        """On each half of the log, at the rates that it had there."""
        for half in self.log.halves():
            if not half.span > 0:
                raise InputError(
                    "all the times in one half of the log are equal, so it can test nothing: use a longer log"
                )
            factors = {event: half.mean_of(event) / self.log.mean_of(event) for event in half.events}
            yield Runner(self.estimator.at_means(self.instance, factors), half, self.estimator)

    def _build(self, truncation: Truncation) -> None:
        """All that is the same under every rule."""
        self.system = system = Controls(self.instance, truncation)
        self.lines = Lines(system, self.log.times, self.log.durations)
        self.clocks = clocks = self.lines.clocks
        self._poisson = [name for name in self.log.times if clocks[name].scv == 1 and clocks[name].mean > 0]
        self._measures = Measures(system, self._poisson, self.instance, {})
        self._probes: dict[str, Measures] = {}
        self._stretches: dict[tuple[int, bool], list[Measures]] = {}
        split = self.lines.lasting if self._on_log else {}
        self._timers = [(name, each) for name in clocks for each in split.get(name, [clocks[name]])]
        self._names = [name for name, _ in self._timers]
        self._script = _script(self.log if self._on_log else None, self._names)
        self._beyond = {
            (name, sign): sign * system.space.values[name] > sign * system.space.axes[name].inner[sign > 0]
            for name, sign in system.space.truncated
        }
        self._rule: Rule | None = None

    def _follow(self, rule: Rule) -> None:
        system, tables, index = self.system, self.system.problem.tables, self.system.space.index
        self.levels = system.levels_of(*rule)
        self._chosen = chosen = system.decisions(self.levels)
        post = system.problem.post_states(chosen)
        self._running, self._impulse = tables.running[chosen[0], index], tables.impulse[chosen[0], index]
        self._event_impulse = tables.impulse[chosen[1:, post], post]
        self._edges = {side: past | past[post] for side, past in self._beyond.items()}
        self._course, self._parts = self._course_of(chosen, post), self._measures.parts(chosen)
        self._rule = rule

    def _course_of(self, chosen: np.ndarray, post: np.ndarray) -> kernel.Course:
        problem, lines, clocks = self.system.problem, self.lines, [clock for _, clock in self._timers]
        group, followed = problem.tables.group[chosen[0]], slice(None if self._on_log else 0)
        kind = np.array([*map(self._kind_of, self._names)])
        clock_of = {event: number for number, clock in enumerate(clocks) for event in clock.events}
        servers = np.array([clock.servers[group, post] for clock in clocks], int)
        if not self._on_log:  # Exponential clocks together are one faster clock.
            servers = np.where([[clock.scv == 1] for clock in clocks], servers.clip(max=1), servers)
        rates = np.array([clock.rate[group, post] for clock in clocks])
        at_work = np.minimum(lines.at_work[:, group, post], lines.length[:, post])
        events = list(enumerate(problem.events))
        return kernel.Course(
            post=post,
            edge=np.logical_or.reduce([np.zeros(problem.size, bool), *self._edges.values()]),
            rate=np.array([problem.event_rate(event, chosen) for event, _ in events]),
            target=np.ascontiguousarray(problem.tables.target[chosen[1:, post], post]),
            clock=np.array([clock_of.get(k, self._names.index(name)) for k, name in events]),
            servers=servers,
            pace=np.where(kind[:, None] == kernel.DRAWN, rates / np.maximum(servers, 1), servers > 0),
            kind=kind,
            scv=np.array([clock.scv for clock in clocks], float),
            restarts=np.array([clock.restarts for clock in clocks], bool),
            serves=np.array([clock.line for clock in clocks]),
            queue=np.where(self._on_log, lines.queue, -1),
            leaver=lines.leaver,
            length=lines.length[followed],
            at_work=np.ascontiguousarray(at_work[followed]),
        )

    def _kind_of(self, event: str) -> int:
        if not (self._on_log and event in self.log.events):
            return kernel.DRAWN
        return kernel.TIMED if event in self.log.times else kernel.LASTING

    def _attempt(self, rule: Rule, rng: np.random.Generator, stretches: int) -> Run | list[Side]:
        """The run, or the sides of the truncation that it came near."""
        if rule is not self._rule:
            self._follow(rule)
        course, start = self._course, self.system.problem.start
        position, totals = _start(course, self._script, start), list[list[tuple[float, float]]]()
        whole, blocks, own = _no_visits(course), stretches or BLOCKS, []
        with_rates = self._with_rates() if stretches != 1 else {}
        with progress("Running the policy", blocks) as advance:
            for block, until in enumerate(np.linspace(0, self.span, blocks + 1)[1:]):
                visits = _no_visits(course)
                visits.entered[start] = not totals
                while status := self._advance(position, visits, until, _STEPS_AT_ONCE, rng):
                    if status == kernel.AT_EDGE:
                        return self._sides_near(visits)
                    self._check_pace(position)
                    advance(0)
                whole = kernel.Visits(*map(np.add, whole, visits))
                totals.append([*self._totals(visits)])
                if with_rates and stretches:
                    own.append(self._at_rates(self.by_stretch(blocks)[block], with_rates, visits))
                advance()
        steps = int(position.counters[kernel.STEPS])
        _, absent, squared = position.absences[np.bincount(course.post, whole.time).argmax()]
        follows = self._on_log and not self.lines.obstacle
        if follows and self._drain(position, whole._replace(time=whole.time.copy()), rng) == kernel.AT_EDGE:
            return self._sides_near(whole)
        for event, row in zip(self._names, position.requests.lacking, strict=True):
            if row >= 0 and not self.log.fill:
                raise InputError(
                    f"the request of row {self.log.rows[row]} needs a duration of {event}: "
                    "give it, or add --fill to draw one from the other rows"
                )
        visited = whole.entered > 0
        visited[course.post[visited]] = True
        sums, weights = np.transpose(totals, (2, 1, 0))
        averages, sizes = map(Statistic.of_ratio, sums, weights), [1, *map(len, self._parts.values())]
        with np.errstate(all="ignore"):
            by_block = np.add.reduceat(sums / weights, np.cumsum([0, *sizes[:-1]]))
        values = [np.sum([part.values for part in parts], axis=0) for parts in self._parts.values()]
        names, missed = ["cost", *self._parts], zip(self._names, whole.missed.sum(axis=1), strict=True)
        results = {name: Statistic.of_sum(islice(averages, n)) for name, n in zip(names, sizes, strict=True)}
        if with_rates and not stretches:  # To leave out a block changes the rates too.
            shortened = self.by_stretch(blocks, without=True)
            others = [self._at_rates(each, with_rates, whole) for each in shortened]
            for name in with_rates:
                value, without = results[name]
                shifts = np.nan_to_num([each[name] - value for each in others])
                results[name] = Statistic(value, without + shifts)
        return Run(
            results=results,
            by_block=dict(zip(names, by_block, strict=True))
            | {name: np.array([each[name] for each in own]) for name in with_rates if own},
            waits=Waits.of(position.requests, self._script.time, self.span) if follows else None,
            steps=steps,
            visited=visited,
            busy_period=squared / absent if absent else self.span,
            bounds=np.array([(-np.inf, np.inf), *map(_bounds, self._parts.values())]),
            grain=np.array([0.0, *(_grain(each, whole.time) / max(steps, 1) for each in values)]),
            passed_over={name: int(count) for name, count in missed if count},
        )

    def _advance(
        self,
        position: kernel.Position,
        visits: kernel.Visits,
        until: float,
        steps: int,
        rng: np.random.Generator,
    ) -> int:
        status = kernel.advance(self._course, self._script, position, visits, until, steps, rng)
        if status == kernel.SHORT_OF_SERVERS:
            raise InputError(
                f"{self.instance!r} takes away a server that is at work, and nothing says which: remove only "
                "idle ones, or give that event an scv of 1 and no --durations"
            )
        return status

    def _drain(self, position: kernel.Position, visits: kernel.Visits, rng: np.random.Generator) -> int:
        """Go on after the log's end while its requests leave, so that the last have their waits too."""
        counters, status, before = position.counters, kernel.PAUSED, np.inf
        steps = int((100 + counters[kernel.PRESENT]) * (1 + counters[kernel.STEPS] / self._script.time.size))
        while status == kernel.PAUSED and 0 < counters[kernel.PRESENT] < before:
            before = counters[kernel.PRESENT]
            status = self._advance(position, visits, 1e6 * self.span, steps, rng)
        return status

    def _sides_near(self, visits: kernel.Visits) -> list[Side]:
        return [side for side, edge in self._edges.items() if visits.entered[edge].any()] or [*self._edges]

    def _totals(self, visits: kernel.Visits) -> Iterator[tuple[float, float]]:
        """For the cost and each part of a measure: its sum, and the time or the events that it is over."""
        cost = (visits.time * self._running + visits.entered * self._impulse).sum()
        yield cost + (visits.fired * self._event_impulse).sum(), visits.time.sum()
        yield from (self._total(part, visits) for part in chain.from_iterable(self._parts.values()))

    def _total(self, part: Part, visits: kernel.Visits) -> tuple[float, float]:
        if part.counts is not None:
            return (part.counts * np.vstack([visits.entered, visits.fired])).sum(), visits.time.sum()
        course, weights = self._course, np.zeros(visits.time.size) if part.events else visits.time
        for clock in (number for number, name in enumerate(self._names) if name in part.events):
            weights += visits.fired[course.clock == clock].sum(axis=0)
            if part.sampled and course.kind[clock] == kernel.TIMED:
                weights += visits.missed[clock]
            elif part.sampled:  # A drawn clock stands still meanwhile, so take what it would have missed.
                weights += visits.time * (course.pace[clock].max() - course.pace[clock])
        seen = weights > 0
        return (weights[seen] * part.values[seen]).sum(), weights.sum()

    def by_stretch(self, count: int, without: bool = False) -> list[Measures]:
        """At the rates of each equal stretch of the log, or of the log `without` it."""
        if (count, without) not in self._stretches:
            means = self.log.means_by_stretch(count, without)
            self._stretches[count, without] = [*map(self._measures_at, means)]
        return self._stretches[count, without]

    def _measures_at(self, factors: dict[str, float]) -> Measures:
        return Measures(self.system, self._poisson, self.estimator.at_means(self.instance, factors), factors)

    def _probed(self) -> dict[str, Measures]:
        """By logged event, with its mean a little longer."""
        self._probes = self._probes or {event: self._measures_at({event: 1.001}) for event in self.log.events}
        return self._probes

    def events_in_cost(self) -> Iterator[str]:
        """The logged events whose rates the costs hold."""
        own = self.system.problem.tables
        for event, probe in self._probed().items():
            other = System(probe.instance, self.system.space.truncation).problem.tables
            pairs = (own.running, other.running), (own.impulse, other.impulse)
            if not all(np.allclose(*pair, 1e-9, 0, equal_nan=True) for pair in pairs):
                yield event

    def _with_rates(self) -> dict[str, list[str]]:
        """The measures that hold a logged event's rate, each with those events."""
        found: dict[str, list[str]] = {}
        for event, probe in self._probed().items():
            for name, parts in probe.parts(self._chosen).items():
                if not all(map(Part.is_like, parts, self._parts[name])):
                    found.setdefault(name, []).append(event)
        return found

    def _at_rates(
        self, measures: Measures, names: Mapping[str, list[str]], visits: kernel.Visits
    ) -> dict[str, float]:
        """One has no value where an event whose rate it holds has none."""
        parts, found = measures.parts(self._chosen), dict.fromkeys(names, np.nan)
        for name in (name for name in names if all(measures.factors[event] > 0 for event in names[name])):
            with np.errstate(all="ignore"):
                found[name] = sum(np.divide(*self._total(part, visits)) for part in parts[name])
        return found

    def _check_pace(self, position: kernel.Position) -> None:
        unlogged = position.counters[kernel.STEPS] - 4 * position.counters[kernel.CUE]
        if unlogged * self.span > MAX_STEPS * position.now[0]:
            raise InputError(
                f"{self.instance!r} would have over {MAX_STEPS:,} events in the log's "
                f"{length_text(self.span)}: give rates per second, or use a part of the log"
            )


def _script(log: Log | None, clocks: list[str]) -> kernel.Script:
    timed, lasting = (log.times, log.durations) if log else ({}, {})
    by_event = np.array([*timed.values()], float).reshape(len(timed) or 1, -1)
    times = by_event.T.ravel()
    order = np.argsort(times, kind="stable")[: np.count_nonzero(~np.isnan(times))]
    row, event = np.divmod(order, len(by_event))
    clock = np.array([clocks.index(name) for name in timed], np.int32)[event]
    durations = np.array([*lasting.values()], float).reshape(len(lasting), by_event.shape[1])
    column = np.array([[*lasting, name].index(name) for name in clocks])
    tie = 1e-6 * log.span / order.size if log else 0.0
    return kernel.Script(times[order], clock, row, durations, column, tie)


def _no_visits(course: kernel.Course) -> kernel.Visits:
    time, entered = np.zeros((2, course.post.size))
    return kernel.Visits(time, entered, np.zeros_like(course.rate), np.zeros_like(course.pace))


def _start(course: kernel.Course, script: kernel.Script, state: int) -> kernel.Position:
    clocks, lines = course.kind.size, len(course.length)
    room = 2 ** int(course.length.max(initial=0)).bit_length()
    servers = clocks, course.servers.max(initial=1)
    timers = kernel.Timers(np.zeros(clocks), np.zeros(clocks, int), np.zeros(servers), np.zeros(servers, int))
    head, size, timed, started = np.zeros((4, lines), int)
    wait, left = np.full((2, script.time.size + 4 * lines * room), np.nan)
    requests = kernel.Requests(
        *(np.zeros((lines, room), int), head, size, timed, started, wait, left),
        moving=np.zeros(lines * room + 1, int),
        cursor=np.zeros(clocks, int),
        turned_away=np.zeros(script.time.size, bool),
        lacking=np.full(clocks, kernel.NOBODY),
    )
    absences = np.zeros((course.post.size, 3))
    return kernel.Position(np.zeros(1), np.array([state, 0, 0, 0, 0]), timers, requests, absences)


def _bounds(parts: list[Part]) -> np.ndarray:
    if (counts := parts[0].counts) is not None:
        return np.array([-np.inf if counts.min() < 0 else 0, np.inf if counts.max() > 0 else 0])
    return np.sum([(np.fmin.reduce(part.values), np.fmax.reduce(part.values)) for part in parts], axis=0)


def _grain(values: np.ndarray, time_in: np.ndarray) -> float:
    """The least difference between the value that the run saw most, and any other."""
    others = np.abs(values - values[time_in.argmax()])
    return float(others[others > 0].min()) if (others > 0).any() else 0.0
