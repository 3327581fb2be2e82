"""The compiled loop that runs a table of decisions from event to event, with no phases.

The events of one name share a clock. A clock goes off at the log's times, after the log's durations, or
after draws from its own law. Requests stand in lines, so that each keeps its duration and has a wait.
"""

import math
from typing import NamedTuple

import numpy as np

from mdp_sr.runtime.kernels import kernel

TIMED, LASTING, DRAWN = range(3)
ARRIVED, PAUSED, AT_EDGE, SHORT_OF_SERVERS = range(4)
SERVED, WAITING, ANY = range(3)
STATE, CUE, STEPS, PRESENT, UNLOGGED = range(5)
NOBODY = -1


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
    serves: np.ndarray
    """[clock]: the line that a LASTING one serves. With -1, it takes the admitted requests in their order."""
    queue: np.ndarray
    """[event]: the line in which it ends a request's service or patience, or -1."""
    leaver: np.ndarray
    """[event]: whether that request is one of the SERVED, one of the WAITING, or ANY."""
    length: np.ndarray
    """[line, state]"""
    at_work: np.ndarray
    """[line, state]: how many, from its head, are being served."""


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
    """[clock, server]: the request."""


class Requests(NamedTuple):
    """A logged request is its place in the script. Those that no row brings take higher numbers in turn."""

    line: np.ndarray
    """[line, place]: a ring of those that are there, whose size is a power of 2."""
    head: np.ndarray
    size: np.ndarray
    timed: np.ndarray
    """[line]: how many, from its head, a LASTING clock is running for."""
    started: np.ndarray
    """[line]: how many, from its head, are being served."""
    wait: np.ndarray
    """[request]: its wait so far, less the time at which it last began to wait if it still does."""
    left: np.ndarray
    """[request]: the rest of a logged duration that was interrupted. Or NaN."""
    moving: np.ndarray
    cursor: np.ndarray
    """[clock]: the next request, if it serves no line."""
    turned_away: np.ndarray
    lacking: np.ndarray
    """[clock]: a row that it served and that has no duration, or NOBODY."""


class Position(NamedTuple):
    """Where a run stands."""

    now: np.ndarray
    counters: np.ndarray
    """The STATE, the script's next CUE, the STEPS, the logged requests PRESENT, and the UNLOGGED so far."""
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
    line, head, size, timed, started, wait, left, moving, cursor, turned_away, lacking = position.requests
    post, length, duration, counters = course.post, course.length, script.duration, position.counters
    logged, ring = script.time.size, line.shape[1] - 1

    def start_timer(clock: int, time: float, request: int) -> None:
        end, place = worked[clock] + time, busy[clock]
        while place and due[clock, place - 1] <= end:
            due[clock, place], serving[clock, place] = due[clock, place - 1], serving[clock, place - 1]
            place -= 1
        due[clock, place], serving[clock, place] = end, request
        busy[clock] += 1

    def stop_timer(clock: int, request: int) -> float:
        """The time that it had left, or NaN if this clock has none for the request."""
        server, rest = busy[clock] - 1, math.nan
        while server >= 0 and serving[clock, server] != request:
            server -= 1
        if server >= 0:
            rest = due[clock, server] - worked[clock]
            busy[clock] -= 1
            for place in range(server, busy[clock]):
                due[clock, place], serving[clock, place] = due[clock, place + 1], serving[clock, place + 1]
        return rest

    def slot(queue: int, place: int) -> int:
        return (head[queue] + place) & ring

    def join(queue: int, request: int, now: float) -> None:
        if request == NOBODY:
            request = logged + counters[UNLOGGED] % (wait.size - logged)
            counters[UNLOGGED] += 1
        line[queue, slot(queue, size[queue])], left[request] = request, math.nan
        wait[request] -= now
        size[queue] += 1
        counters[PRESENT] += request < logged

    def leave(queue: int, place: int, now: float) -> int:
        request = line[queue, slot(queue, place)]
        if place < started[queue]:
            started[queue] -= 1
        else:
            wait[request] += now
        if place < timed[queue]:
            timed[queue] -= 1
            for clock in range(busy.size):
                if course.serves[clock] == queue:
                    stop_timer(clock, request)
        for ahead in range(place, 0, -1):
            line[queue, slot(queue, ahead)] = line[queue, slot(queue, ahead - 1)]
        head[queue] += 1
        size[queue] -= 1
        counters[PRESENT] -= request < logged
        return request

    def count_waits(state: int, now: float) -> None:
        """A wait ends when its request comes among those at work, and goes on if it drops out of them."""
        for queue in range(size.size):
            at_work = course.at_work[queue, state]
            for place in range(started[queue], at_work):
                wait[line[queue, slot(queue, place)]] += now
            for place in range(at_work, started[queue]):
                wait[line[queue, slot(queue, place)]] -= now
            started[queue] = at_work

    def own_time(clock: int, request: int) -> float:
        return duration[script.column[clock], script.row[request]] if request < logged else math.nan

    def logged_time(clock: int, request: int) -> float:
        """A request with no duration borrows another's."""
        time = own_time(clock, request)
        if request < logged and np.isnan(time):
            lacking[clock] = script.row[request]
        while np.isnan(time):
            time = duration[script.column[clock], int(rng.random() * duration.shape[1])]
        return time

    def serve_next(clock: int) -> None:
        queue, request, rest = course.serves[clock], cursor[clock], math.nan
        if queue >= 0:
            request = line[queue, slot(queue, timed[queue])]
            rest, timed[queue] = left[request], timed[queue] + 1
        else:
            while request < logged and (turned_away[request] or np.isnan(own_time(clock, request))):
                request += 1
            cursor[clock] = request + 1
        start_timer(clock, logged_time(clock, request) if np.isnan(rest) else rest, request)

    def interrupt(clock: int, restarts: bool) -> None:
        """The last to have come of its requests loses its server, and is the next to be served."""
        queue, rest = course.serves[clock], math.nan
        place = timed[queue]
        while np.isnan(rest):
            place -= 1
            rest = stop_timer(clock, line[queue, slot(queue, place)])
        timed[queue] -= 1
        own, last = slot(queue, place), slot(queue, timed[queue])
        line[queue, own], line[queue, last] = line[queue, last], line[queue, own]
        left[line[queue, last]] = math.nan if restarts else rest

    def stop_servers(state: int) -> bool:
        """False if one that is at work is taken away, and it is not known whom it serves."""
        is_known = True
        for clock in range(busy.size):
            wanted = course.servers[clock, state]
            restarts = wanted == 0 and course.restarts[clock]
            while course.serves[clock] >= 0 and busy[clock] > wanted:
                interrupt(clock, restarts)
            if restarts:  # A drawn time is forgotten, and a logged one is to do again.
                count, busy[clock] = busy[clock], 0
                for server in range(count if course.kind[clock] == LASTING else 0):
                    start_timer(clock, logged_time(clock, serving[clock, server]), serving[clock, server])
            is_known &= not 0 < wanted < busy[clock]
        return is_known

    def start_servers(state: int) -> None:
        for clock in range(busy.size):
            wanted, queue = course.servers[clock, state], course.serves[clock]
            if queue >= 0:
                wanted = min(wanted, busy[clock] + size[queue] - timed[queue])
            while course.kind[clock] == LASTING and busy[clock] < wanted:
                serve_next(clock)
            while course.kind[clock] == DRAWN and busy[clock] < wanted:
                start_timer(clock, _draw(course.scv[clock], rng), NOBODY)

    def next_to_go_off(state: int, now: float, cue: int) -> tuple[int, float]:
        """The clock, and when."""
        soonest, least = -1, math.inf
        for clock in range(busy.size):
            if course.pace[clock, state] > 0 and busy[clock]:
                rest = max(due[clock, busy[clock] - 1] - worked[clock], 0.0) / course.pace[clock, state]
                if rest < least:
                    soonest, least = clock, rest
        then = now + least
        if cue < script.time.size and script.time[cue] < then + script.tie:
            if script.time[cue] < then - script.tie:
                soonest = script.clock[cue]
            then = script.time[cue]
        return soonest, then

    def pass_time(state: int, time: float) -> None:
        visits.time[state] += time
        for clock in range(busy.size):
            worked[clock] += time * course.pace[clock, state]

    def place_of_leaver(event: int, request: int) -> int:
        """That of the request whose logged duration has ended, or of any that the event may befall."""
        queue, place = course.queue[event], 0
        if course.serves[course.clock[event]] >= 0:
            while line[queue, slot(queue, place)] != request:
                place += 1
        else:
            end = started[queue] if course.leaver[event] == SERVED else size[queue]
            if course.leaver[event] != ANY:
                place = timed[queue] if course.leaver[event] == SERVED else started[queue]
            place = place if place < end else 0
            place += int(rng.random() * (end - place)) if end - place > 1 else 0
        return place

    def move(after: int, newcomer: int, served: int, place: int, now: float) -> None:
        """Those that leave the lines that shrink join each line that grows, and then the `newcomer` does.

        The line `served` loses the request at `place`, with the rest of its batch. Any other loses those that
        have waited longest.
        """
        count = 0
        for queue in range(size.size):
            if newcomer != NOBODY and size[queue] > length[queue, after]:
                join(queue, newcomer, now)
                newcomer = NOBODY
            for turn in range(size[queue] - length[queue, after]):
                first = started[queue] if queue != served else timed[queue] if turn else place
                moving[count], count = leave(queue, min(first, size[queue] - 1), now), count + 1
        moving[count] = newcomer
        for queue in range(size.size):
            for turn in range(length[queue, after] - size[queue]):
                join(queue, moving[turn] if turn <= count else NOBODY, now)

    def note_return(before: int, entered: int, now: float) -> None:
        away, position.absences[before, 0] = now - position.absences[entered, 0], now
        position.absences[entered, 1] += away
        position.absences[entered, 2] += away * away

    def fire(clock: int, state: int, request: int, now: float) -> int:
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
        newcomer, queue = request if course.kind[clock] == TIMED else NOBODY, course.queue[event]
        for each in range(size.size if newcomer != NOBODY else 0):
            if length[each, after] != size[each]:
                wait[newcomer] = 0.0
        move(after, newcomer, queue, place_of_leaver(event, request) if queue >= 0 else 0, now)
        if post[after] != post[state]:
            note_return(post[state], post[after], now)
        return after

    now, state, cue, status = position.now[0], counters[STATE], counters[CUE], PAUSED
    for _ in range(steps):
        if course.edge[state]:
            return AT_EDGE
        move(post[state], NOBODY, -1, 0, now)
        if not stop_servers(state):
            return SHORT_OF_SERVERS
        start_servers(state)
        count_waits(state, now)
        clock, then = next_to_go_off(state, now, cue)
        pass_time(state, min(then, until) - now)
        now = min(then, until)
        if then > until:
            status = ARRIVED
            break
        counters[STEPS] += 1
        is_logged, before = course.kind[clock] == TIMED, state
        busy[clock] -= not is_logged
        request = cue if is_logged else serving[clock, busy[clock]]
        if course.servers[clock, state]:
            state = fire(clock, state, request, now)
        else:
            visits.missed[clock, state] += 1
        if is_logged:
            turned_away[request], cue = state == post[before] or not course.servers[clock, before], cue + 1
    # Numba drops a last write to an array that it does not know to be part of an argument.
    position.now[0], position.counters[STATE], position.counters[CUE] = now, state, cue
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
