"""The compiled loop that runs a table of decisions from event to event, with no phases.

The events of one name share a clock. A clock goes off at the log's times, after the log's durations, or
after draws from its own law. Each variable is a line of requests, so that a row's duration follows it.
"""

import math
from typing import NamedTuple

import numpy as np

from mdp_sr.runtime.kernels import kernel

TIMED, LASTING, DRAWN = range(3)
ARRIVED, PAUSED, AT_EDGE = range(3)
UNLOGGED, _NOBODY = -1, -2


class Course(NamedTuple):
    """A system under one policy. A state is as it is before its action."""

    post: np.ndarray
    """[state]: where its action leads."""
    edge: np.ndarray
    """[state]: whether the truncation is near."""
    rate: np.ndarray
    """[event, state]"""
    target: np.ndarray
    """[event, state]"""
    clock: np.ndarray
    """[event]"""
    speed: np.ndarray
    """[clock, state]: the sum of its events' rates."""
    kind: np.ndarray
    """[clock]. Those that are LASTING come first."""
    scv: np.ndarray
    restarts: np.ndarray
    mean: np.ndarray
    """[LASTING clock]: of one request, in the model."""
    queue: np.ndarray
    """[LASTING clock]: the line that it serves, or -1 if it takes the admitted rows in their order."""
    length: np.ndarray
    """[line, state]"""


class Script(NamedTuple):
    """A log: what happens when, in order."""

    time: np.ndarray
    clock: np.ndarray
    row: np.ndarray
    duration: np.ndarray
    """[LASTING clock, row]"""
    tie: float
    """A duration that ends this soon after a logged time ends first, since both may be one instant."""


class Position(NamedTuple):
    """Where a run stands."""

    now: np.ndarray
    counters: np.ndarray
    """The state, the next line of the script, and the steps so far."""
    worked: np.ndarray
    """[clock]: its own time, which stands still while it is paused."""
    busy: np.ndarray
    due: np.ndarray
    """[clock, server], on the clock's own time. The soonest is last."""
    serving: np.ndarray
    """[clock, server]: the row."""
    cursor: np.ndarray
    """[clock]: the next row, if it has no queue."""
    turned_away: np.ndarray
    passed_over: np.ndarray
    """[clock]: how many logged times came when its events could not happen."""
    line: np.ndarray
    """[line, place]: a ring of the rows that wait."""
    head: np.ndarray
    waiting: np.ndarray
    moving: np.ndarray
    absences: np.ndarray
    """[state after the action]: when it was last left, the sum of the absences, and of their squares."""


class Visits(NamedTuple):
    time: np.ndarray
    entered: np.ndarray
    fired: np.ndarray
    """[event, state]"""


@kernel
def advance(
    course: Course,
    script: Script,
    position: Position,
    visits: Visits,
    until: float,
    steps: int,
    rng: np.random.Generator,
) -> int:
    """Run up to the time `until`, or for so many steps, and say which it was."""
    post, edge, rate, target, clock_of, speed, kind, scv, restarts, mean, queue, length = course
    times, timed_clock, timed_row, duration, tie = script
    _, counters, worked, busy, due, serving, cursor, turned_away, passed_over = position[:9]
    line, head, waiting, moving, absences = position[9:]
    time_in, entered, fired = visits
    now, state, cue, status = position.now[0], counters[0], counters[1], PAUSED
    rows = duration.shape[1]
    for _ in range(steps):
        if edge[state]:
            return AT_EDGE
        here, soonest, wait = post[state], -1, math.inf
        for clock in range(kind.size):
            pace = speed[clock, state]
            if kind[clock] == DRAWN:
                if pace > 0 and not busy[clock]:
                    due[clock, 0], busy[clock] = worked[clock] + _draw(scv[clock], rng), 1
                elif pace == 0 and restarts[clock]:
                    busy[clock] = 0
            elif kind[clock] == LASTING:
                own = queue[clock]
                if own >= 0:
                    busy[clock] = min(busy[clock], length[own, here])
                while busy[clock] < round(pace * mean[clock]):
                    row = UNLOGGED
                    if own < 0:
                        row = cursor[clock]
                        while row < rows and (turned_away[row] or np.isnan(duration[clock, row])):
                            row += 1
                        cursor[clock], row = row + 1, row if row < rows else UNLOGGED
                    elif waiting[own]:
                        row = line[own, head[own]]
                        head[own], waiting[own] = (head[own] + 1) % line.shape[1], waiting[own] - 1
                    while row < 0 or np.isnan(duration[clock, row]):  # It borrows a duration.
                        row = int(rng.random() * rows)
                    end, place = worked[clock] + duration[clock, row], busy[clock]
                    while place and due[clock, place - 1] <= end:
                        due[clock, place] = due[clock, place - 1]
                        serving[clock, place] = serving[clock, place - 1]
                        place -= 1
                    due[clock, place], serving[clock, place] = end, row
                    busy[clock] += 1
                if pace == 0 and restarts[clock] and busy[clock] == 1:
                    due[clock, 0] = worked[clock] + duration[clock, serving[clock, 0]]
                pace = 1.0 if pace else 0.0
            if pace > 0 and busy[clock]:
                left = max(due[clock, busy[clock] - 1] - worked[clock], 0.0) / pace
                if left < wait:
                    soonest, wait = clock, left

        then, row = now + wait, _NOBODY
        if cue < times.size and times[cue] < then + tie:
            if times[cue] < then - tie:
                soonest, row = timed_clock[cue], timed_row[cue]
            then = times[cue]
        finished = then > until
        passed = min(then, until) - now
        now = min(then, until)
        time_in[state] += passed
        for clock in range(kind.size):
            if speed[clock, state] > 0:
                worked[clock] += passed * (speed[clock, state] if kind[clock] == DRAWN else 1.0)
        if finished:
            status = ARRIVED
            break

        counters[2] += 1
        served = -1
        if kind[soonest] == TIMED:
            cue += 1
            turned_away[row] = True
            if speed[soonest, state] == 0:
                passed_over[soonest] += 1
                continue
        else:
            busy[soonest] -= 1
            if kind[soonest] == LASTING and queue[soonest] >= 0:
                row, served = serving[soonest, busy[soonest]], queue[soonest]
        event, share = -1, 0.0
        for other in range(clock_of.size):
            if clock_of[other] == soonest and rate[other, state] > 0:
                share += rate[other, state]
                if event < 0 or rng.random() * share < rate[other, state]:
                    event = other
        fired[event, state] += 1
        state = target[event, state]
        entered[state] += 1
        if kind[soonest] == TIMED:
            turned_away[row] = state == here
        if length.size:
            _move(length, line, head, waiting, moving, here, state, row, served)
            _move(length, line, head, waiting, moving, state, post[state], _NOBODY, -1)
        if post[state] != here:
            away = now - absences[post[state], 0]
            absences[here, 0] = now
            absences[post[state], 1] += away
            absences[post[state], 2] += away * away
    position.now[0], counters[0], counters[1] = now, state, cue
    return status


@kernel(inline="always")
def _move(
    length: np.ndarray,
    line: np.ndarray,
    head: np.ndarray,
    waiting: np.ndarray,
    moving: np.ndarray,
    before: int,
    after: int,
    row: int,
    served: int,
) -> None:
    """`row`, and those at the head of the lines that shrink, join each line that grows."""
    count, room = int(row != _NOBODY), line.shape[1]
    moving[0] = row
    for own in range(head.size):
        leaving = length[own, before] - length[own, after] - (own == served)
        for _ in range(max(min(leaving, waiting[own]), waiting[own] - length[own, after])):
            moving[count], count = line[own, head[own]], count + 1
            head[own], waiting[own] = (head[own] + 1) % room, waiting[own] - 1
    for own in range(head.size):
        for newcomer in range(length[own, after] - length[own, before]):
            line[own, (head[own] + waiting[own]) % room] = moving[newcomer] if newcomer < count else UNLOGGED
            waiting[own] += 1


@kernel
def _draw(scv: float, rng: np.random.Generator) -> float:
    """A time with mean 1, from the law that the solver's phases stand for."""
    if scv == 1:
        return rng.standard_exponential()
    if scv > 1:
        share = (1 + math.sqrt((scv - 1) / (scv + 1))) / 2
        return rng.standard_exponential() / (2 * (share if rng.random() < share else 1 - share))
    if scv < 1e-9:
        return 1.0
    count = math.ceil(1 / scv - 1e-12)
    early = (count * scv - math.sqrt(max(count * (1 + scv - count * scv), 0.0))) / (1 + scv)
    return rng.standard_gamma(float(count - (rng.random() < early))) / (count - early)
