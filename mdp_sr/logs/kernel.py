"""The compiled loop that runs a table of decisions from event to event, with no phases.

The events of one name share a clock. A clock goes off at the log's times, after the log's durations, or
after draws from its own law. Each variable is a line of requests, so that a row's duration follows it.
"""

import math
from typing import NamedTuple

import numpy as np

from mdp_sr.runtime.kernels import kernel

TIMED, LASTING, DRAWN = range(3)
ARRIVED, PAUSED, AT_EDGE, SHORT_OF_SERVERS = range(4)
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
    servers: np.ndarray
    """[clock, state]: how many are at work. 0 where its events cannot happen."""
    pace: np.ndarray
    """[clock, state]: how fast its own time runs."""
    kind: np.ndarray
    """[clock]"""
    scv: np.ndarray
    restarts: np.ndarray
    queue: np.ndarray
    """[clock]: the line that it serves. With -1, a LASTING one takes the admitted rows in their order."""
    length: np.ndarray
    """[line, state]"""


class Script(NamedTuple):
    """A log: what happens when, in order."""

    time: np.ndarray
    clock: np.ndarray
    row: np.ndarray
    duration: np.ndarray
    """[column, row]"""
    column: np.ndarray
    """[clock]: that of its durations, if it is LASTING."""
    tie: float
    """A duration that ends this soon after a logged time ends first, since both may be one instant."""


class Timers(NamedTuple):
    worked: np.ndarray
    """[clock]: its own time, which stands still while it is paused."""
    busy: np.ndarray
    due: np.ndarray
    """[clock, server], on the clock's own time. The soonest is last."""
    serving: np.ndarray
    """[clock, server]: the row."""


class Requests(NamedTuple):
    line: np.ndarray
    """[line, place]: a ring of the rows that wait."""
    head: np.ndarray
    waiting: np.ndarray
    moving: np.ndarray
    cursor: np.ndarray
    """[clock]: the next row, if it has no queue."""
    turned_away: np.ndarray
    lacking: np.ndarray
    """[clock]: a row that it served and that has no duration, or UNLOGGED."""


class Position(NamedTuple):
    """Where a run stands."""

    now: np.ndarray
    counters: np.ndarray
    """The state, the next line of the script, and the steps so far."""
    timers: Timers
    requests: Requests
    absences: np.ndarray
    """[state after the action]: when it was last left, the sum of the absences, and of their squares."""


class Visits(NamedTuple):
    time: np.ndarray
    entered: np.ndarray
    fired: np.ndarray
    """[event, state]"""
    missed: np.ndarray
    """[clock, state]: the logged times that came when its events could not happen."""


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
    """Run up to the time `until`, or for so many steps, and say what stopped it.

    The steps are closures. Handing them these arrays as arguments would count references at every call, and
    make the loop four times slower.
    """
    worked, busy, due, serving = position.timers
    line, head, waiting, moving, cursor, turned_away, lacking = position.requests
    post, length, duration = course.post, course.length, script.duration

    def occupy(clock: int, time: float, row: int) -> None:
        end, place = worked[clock] + time, busy[clock]
        while place and due[clock, place - 1] <= end:
            due[clock, place], serving[clock, place] = due[clock, place - 1], serving[clock, place - 1]
            place -= 1
        due[clock, place], serving[clock, place] = end, row
        busy[clock] += 1

    def interrupt(clock: int) -> None:
        """A request has left in the middle of its service. It may have been any."""
        busy[clock] -= 1
        gone = int(rng.random() * (busy[clock] + 1)) if busy[clock] else 0
        for place in range(gone, busy[clock]):
            due[clock, place], serving[clock, place] = due[clock, place + 1], serving[clock, place + 1]

    def restart(clock: int) -> None:
        """A drawn time is forgotten, and a logged one is to do again."""
        count, busy[clock] = busy[clock], 0
        for server in range(count if course.kind[clock] == LASTING else 0):
            occupy(clock, duration[script.column[clock], serving[clock, server]], serving[clock, server])

    def leave_line(queue: int) -> int:
        row = line[queue, head[queue]]
        head[queue], waiting[queue] = (head[queue] + 1) % line.shape[1], waiting[queue] - 1
        return row

    def serve_next(clock: int) -> None:
        """A request with no duration borrows another's."""
        row, rows, column, queue = UNLOGGED, duration.shape[1], script.column[clock], course.queue[clock]
        if queue < 0:
            row = cursor[clock]
            while row < rows and (turned_away[row] or np.isnan(duration[column, row])):
                row += 1
            cursor[clock], row = row + 1, row if row < rows else UNLOGGED
        elif waiting[queue]:
            row = leave_line(queue)
        if row >= 0 and np.isnan(duration[column, row]):
            lacking[clock] = row
        while row < 0 or np.isnan(duration[column, row]):
            row = int(rng.random() * rows)
        occupy(clock, duration[column, row], row)

    def start_servers(state: int) -> bool:
        """Give each free server its time. False if one that is at work has been taken away."""
        suffice = True
        for clock in range(busy.size):
            wanted, queue = course.servers[clock, state], course.queue[clock]
            while queue >= 0 and busy[clock] > length[queue, post[state]]:
                interrupt(clock)
            if wanted == 0 and course.restarts[clock]:
                restart(clock)
            while course.kind[clock] == LASTING and busy[clock] < wanted:
                serve_next(clock)
            while course.kind[clock] == DRAWN and busy[clock] < wanted:
                occupy(clock, _draw(course.scv[clock], rng), _NOBODY)
            suffice &= not 0 < wanted < busy[clock]
        return suffice

    def next_to_go_off(state: int, now: float, cue: int) -> tuple[int, float]:
        """The clock, and when."""
        soonest, wait = -1, math.inf
        for clock in range(busy.size):
            if course.pace[clock, state] > 0 and busy[clock]:
                left = max(due[clock, busy[clock] - 1] - worked[clock], 0.0) / course.pace[clock, state]
                if left < wait:
                    soonest, wait = clock, left
        then = now + wait
        if cue < script.time.size and script.time[cue] < then + script.tie:
            if script.time[cue] < then - script.tie:
                soonest = script.clock[cue]
            then = script.time[cue]
        return soonest, then

    def pass_time(state: int, time: float) -> None:
        visits.time[state] += time
        for clock in range(busy.size):
            worked[clock] += time * course.pace[clock, state]

    def release(clock: int) -> int:
        """Free the server that has ended, and give the row that leaves its line."""
        busy[clock] -= 1
        return serving[clock, busy[clock]] if course.queue[clock] >= 0 else _NOBODY

    def move(before: int, after: int, row: int, served: int) -> None:
        """`row`, and those at the head of the lines that shrink, join each line that grows."""
        count, moving[0] = int(row != _NOBODY), row
        for queue in range(waiting.size):
            leaving = length[queue, before] - length[queue, after] - (queue == served)
            for _ in range(max(min(leaving, waiting[queue]), waiting[queue] - length[queue, after])):
                moving[count], count = leave_line(queue), count + 1
        for queue in range(waiting.size):
            for newcomer in range(length[queue, after] - length[queue, before]):
                place = (head[queue] + waiting[queue]) % line.shape[1]
                line[queue, place] = moving[newcomer] if newcomer < count else UNLOGGED
                waiting[queue] += 1

    def note_return(left: int, entered: int, now: float) -> None:
        away, position.absences[left, 0] = now - position.absences[entered, 0], now
        position.absences[entered, 1] += away
        position.absences[entered, 2] += away * away

    def fire(clock: int, state: int, row: int, now: float) -> int:
        """The state after one of the clock's events, which is chosen in proportion to its rate."""
        event, share = -1, 0.0
        for other in range(course.clock.size):
            if course.clock[other] == clock and course.rate[other, state] > 0:
                share += course.rate[other, state]
                if event < 0 or rng.random() * share < course.rate[other, state]:
                    event = other
        after = course.target[event, state]
        visits.fired[event, state] += 1
        visits.entered[after] += 1
        move(post[state], after, row, course.queue[clock])
        move(after, post[after], _NOBODY, -1)
        if post[after] != post[state]:
            note_return(post[state], post[after], now)
        return after

    now, state, cue, status = position.now[0], position.counters[0], position.counters[1], PAUSED
    for _ in range(steps):
        if course.edge[state]:
            return AT_EDGE
        if not start_servers(state):
            return SHORT_OF_SERVERS
        clock, then = next_to_go_off(state, now, cue)
        pass_time(state, min(then, until) - now)
        now = min(then, until)
        if then > until:
            status = ARRIVED
            break
        position.counters[2] += 1
        is_logged, before = course.kind[clock] == TIMED, state
        row = script.row[cue] if is_logged else release(clock)
        if course.servers[clock, state]:
            state = fire(clock, state, row, now)
        else:
            visits.missed[clock, state] += 1
        if is_logged:
            turned_away[row], cue = state == post[before] or not course.servers[clock, before], cue + 1
    position.now[0], position.counters[0], position.counters[1] = now, state, cue
    return status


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
