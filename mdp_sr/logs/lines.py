"""Which state variables count a log's requests, and how many of those are being served.

A model says how its numbers change, and not who moves. A line is a variable, or a sum such as waiting + busy,
whose requests are served first come, first served. It is read from every move that some policy can make.
Where the moves can be read in two ways that give other waits, `obstacle` says so.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from mdp_sr.logs.clocks import Clock, clock_of, clocks_of
from mdp_sr.logs.kernel import ANY, SERVED, WAITING
from mdp_sr.models import Mode
from mdp_sr.runtime import InputError
from mdp_sr.solver.system import System

_ACTION = -1


class Move(NamedTuple):
    """An option of the tables, in the states where it can be taken."""

    event: int
    label: str
    """The name of its event, or of its action in a state."""
    source: np.ndarray
    target: np.ndarray

    def change(self, length: np.ndarray) -> np.ndarray:
        return length[self.target] - length[self.source]


class Step(NamedTuple):
    """What a move does in some of its states: the counts that fall, and those that take in the requests."""

    move: Move
    falling: list[str]
    rising: list[str]


class Lines:
    """A log gives the times of the events that are `timed`, and the durations of the `lasting`."""

    def __init__(self, system: System, timed: Collection[str], lasting: Collection[str]) -> None:
        self._system, self._timed, self._lasting = system, timed, lasting
        self._moves = [*_moves(system)]
        self._inner = np.unique(np.concatenate([move.source for move in self._moves]))
        self._classes: set[str] = set()
        self._counts, self._modes = self._counts_of_requests()
        own = dict.fromkeys(m.event for m in self._moves if m.event != _ACTION and m.label not in timed)
        self._drained = {
            event: [key for key, count in self._counts.items() if self._always_lowers(event, count)]
            for event in own
        }
        self._served = {key for keys in self._drained.values() for key in keys}
        self._steps = [step for move in self._moves for step in self._steps_of(move)]
        self.obstacle = ""
        """Why the requests cannot be followed, if they cannot."""
        self.names = self._followed()
        events, shape = system.problem.events, system.problem.tables.total.shape
        self.length = np.array([self._counts[key] for key in self.names], int).reshape(-1, shape[1])
        """[line, state]"""
        self.at_work = np.zeros((len(self.names), *shape), int)
        """[line, group of actions, state]: how many, from its head, are being served."""
        self.queue, self.leaver = np.full(len(events), -1), np.full(len(events), SERVED)
        """[event]: the line whose service or patience it ends, or -1; and who then leaves."""
        self.servers: list[str] = []
        for line in range(len(self.names)):
            self._staff(line)
            self._check_stages(line)
        self._check_steps()
        self.lasting = {name: self._clocks_by_line(name) for name in lasting}
        """A logged duration stays with its request, so events of one name have a clock for each line."""
        self.clocks = clocks_of(system, timed, self.lasting)

    def strangers_to(self, name: str) -> list[str]:
        """The timed events whose requests can never come to the lines that a lasting event serves."""
        feeding = {clock.line for clock in self.lasting[name]}
        if min(feeding) < 0:
            return []
        changes = [np.array([*map(move.change, self.length)]) for move in self._moves]
        for _ in self.names:
            for change in changes:
                joins = (change[[*feeding]] > 0).any(axis=0)
                feeding |= {*np.flatnonzero((change[:, joins] < 0).any(axis=1)).tolist()}
        moves = zip(self._moves, changes, strict=True)
        own = {move.label for move, change in moves if self._is_logged(move) and change[[*feeding]].any()}
        return [event for event in self._timed if own and event not in own]

    def _clocks_by_line(self, name: str) -> list[Clock]:
        events = [event for event, own in enumerate(self._system.problem.events) if own == name]
        line_of = np.where(self.leaver == SERVED, self.queue, -1)
        lines = sorted({int(line_of[event]) for event in events if event in self._drained}) or [-1]
        served = [self.names[line] for line in lines if line >= 0]
        if self._classes & {*served} or (lines[0] < 0 and served[1:]):
            raise InputError(
                f"nothing says whose duration {name!r} takes among the classes in {' and '.join(served)}: "
                f"write an Event for each, which always lowers its count, or leave out --durations {name}=..."
            )
        if lines[0] < 0:
            return [clock_of(self._system, events)]
        own = {line: [event for event in events if line_of[event] == line] for line in lines}
        return [clock_of(self._system, own[line], self.length[line])._replace(line=line) for line in lines]

    def _counts_of_requests(self) -> tuple[dict[str, np.ndarray], set[str]]:
        """Those that may be lines, and the Modes among them. What logged events only use up is a stock."""
        space, declared = self._system.space, self._system.instance.variables
        counts = {key: space.values[key] - axis.low for key, axis in space.axes.items() if not axis.open_low}
        for name in self._timed:
            moves = [move for move in self._moves if move.event != _ACTION and move.label == name]
            used_up = _lowered(moves, counts) - _lowered(moves, {key: -n for key, n in counts.items()})
            counts = {key: count for key, count in counts.items() if key not in used_up}
        for event in sorted({move.event for move in self._moves} - {_ACTION}):
            lowered = _lowered([move for move in self._moves if move.event == event], counts)
            parts = {key: count for key, count in counts.items() if key in lowered}
            alone = any(self._always_lowers(event, count) for count in parts.values())
            if parts and not alone and self._always_lowers(event, total := np.sum([*parts.values()], axis=0)):
                counts = {key: count for key, count in counts.items() if key not in parts}
                counts[" + ".join(parts)] = total
                if not any(self._is_joined_last(count, total) for count in parts.values()):
                    self._classes.add(" + ".join(parts))
        modes = {key for key in counts if isinstance(declared.get(key), Mode)}
        return dict(sorted(counts.items(), key=lambda item: item[0] in modes)), modes

    def _is_joined_last(self, part: np.ndarray, total: np.ndarray) -> bool:
        """Whether no newcomer to the total passes those in this part of it."""
        passing = ((m.change(total) > 0) & (m.change(part) <= 0) & (part[m.source] > 0) for m in self._moves)
        return not any(map(np.any, passing))

    def _always_lowers(self, event: int, count: np.ndarray) -> bool:
        """Apart from doing nothing while it is 0."""
        moves = [move for move in self._moves if move.event == event]
        idle = np.concatenate([(move.source == move.target) & (count[move.source] == 0) for move in moves])
        falls = np.concatenate([move.change(count) < 0 for move in moves])
        return bool(falls.any() and (falls | idle).all())

    def _steps_of(self, move: Move) -> Iterator[Step]:
        """Of counts that rise together, requests prefer one that is no Mode, and then one that is served."""

        def rank(key: str) -> tuple[bool, bool]:
            return key not in self._modes, key in self._served

        signs = np.sign([move.change(count) for count in self._counts.values()]).reshape(-1, move.source.size)
        for state in np.unique(3 ** np.arange(len(signs)) @ signs, return_index=True)[1]:
            sign = dict(zip(self._counts, signs[:, state], strict=True))
            rising = [key for key in sign if sign[key] > 0 and any(rank(key))]
            takers = [key for key in rising if rank(key) == max(map(rank, rising))]
            yield Step(move, [key for key in sign if sign[key] < 0], takers)

    def _is_logged(self, move: Move) -> bool:
        return move.event != _ACTION and move.label in self._timed

    def _followed(self) -> list[str]:
        """Those that logged events fill, and those that requests go on to for more service.

        After an event, that must be a station that serves one at a time. A count that services raise and
        that is then reset may be a buffer, but may as well be the wear of a machine.
        """
        found = {key for step in self._steps if self._is_logged(step.move) for key in step.rising}
        if not found:
            self.obstacle = "no logged event adds to a count of requests that starts from a lowest value"
        onward = set()
        for move in (move for move in self._moves if move.event in self._drained):
            for key in self._drained[move.event]:
                is_station = key not in self._modes and move.change(self._counts[key]).min() == -1
                if is_station or move.label in self._lasting:
                    onward.add(key)
        for _ in self._counts:
            onward |= {key for step in self._steps if onward & {*step.rising} for key in step.falling}
        for _ in self._counts:
            for step in (step for step in self._steps if found & {*step.falling}):
                found |= {*step.rising} & (onward | self._served if step.move.event == _ACTION else onward)
        return [key for key in self._counts if key in found]

    def _staff(self, line: int) -> None:
        """Tell the events that serve a line from those in which its requests give up, or a timer ends."""
        key, length, events = self.names[line], self.length[line], dict[str, list[int]]()
        for event, drained in self._drained.items():
            if next((each for each in drained if each in self.names), None) == key:
                events.setdefault(self._system.problem.events[event], []).append(event)
        joins = [
            (m.source[rises], m.target[rises]) for m in self._moves if (rises := m.change(length) > 0).any()
        ]
        before, after = np.concatenate(joins, axis=1)
        places, impatient = {}, set()
        for name, numbers in events.items():
            clock, batch = clock_of(self._system, numbers, length), np.zeros_like(length)
            for move in (move for move in self._moves if move.event in numbers):
                batch[move.source] = np.maximum(batch[move.source], -move.change(length))
            rate, servers = clock.rate.max(axis=0), clock.servers.max(axis=0)
            runs = (rate[before] > 0) & (rate[after] > 0) & (batch[before] > 0) & (batch[after] > 0)
            old, new = before[runs], after[runs]
            passes_on = self._passes_on(key, numbers)
            if (batch[new] > batch[old]).any():
                if not passes_on:
                    self.obstacle = (
                        f"{name!r} also takes the requests that join {key} while it runs, so it may be their "
                        "service or a timer: move a batch to a variable of its own when it starts"
                    )
                continue
            if servers.max() == 1 and not np.allclose(rate[old], rate[new], 1e-9, 0):
                self.obstacle = (
                    f"the rate of {name!r} changes with {key}, and nothing says how many are served at once: "
                    "write Duration(mean, scv, servers=...)"
                )
            places[name], self.queue[numbers] = (clock.servers * batch).astype(int), line
            if old.size and (servers[new] > servers[old]).all():  # Each request has a clock of its own.
                if not passes_on:
                    impatient.add(name)
                    self.leaver[numbers] = WAITING
                elif (places[name] != length)[:, self._inner].any():
                    self.obstacle = f"any request in {key} may be next at {name!r}, so they form no line"
            elif clock.is_inferred:
                self._check_speed(name, key, old, new, servers, servers * batch < length)
        if impatient == {*places} and not self._passes_on(key, [_ACTION]):  # They have ample servers.
            self.leaver[self.queue == line], impatient = SERVED, set()
        serving = {name: each for name, each in places.items() if name not in impatient}
        self.servers += [name for name in serving if name not in self.servers]
        # Events that always happen to as many are the outcomes of one service.
        self.at_work[line] = sum({each.tobytes(): each for each in serving.values()}.values())
        if (self.at_work[line] > length).any():
            self.obstacle = f"{' and '.join(map(repr, serving))} can end for more requests than {key} holds"
        waiting = length - self.at_work[line].max(axis=0)
        for name in (name for name in places if name in impatient):
            count = places[name].max(axis=0)
            if ((count == length) | (count == 0)).all():
                self.leaver[events[name]] = ANY
            elif not ((count == waiting) | (count == 0)).all():
                self.obstacle = (
                    f"{name!r} befalls neither all in {key} nor all that wait, and nothing says which"
                )
        if key in self._modes:
            self.at_work[line] = length

    def _check_speed(
        self, name: str, key: str, old: np.ndarray, new: np.ndarray, servers: np.ndarray, waits: np.ndarray
    ) -> None:
        """A plain rate counts servers only if it never rises by a newcomer alone while a request waits."""
        changed = sum(values[new] != values[old] for values in self._system.space.values.values())
        if ((servers[new] > servers[old]) & waits[old] & (changed == 1)).any():
            self.obstacle = (
                f"the rate of {name!r} rises while requests wait in {key}, by more servers or a faster one: "
                "write Duration(mean, scv, servers=...), or an Event of another name for each speed"
            )
            if name in self._lasting:
                raise InputError(f"a logged duration can be read in two ways, since {self.obstacle}")

    def _check_stages(self, line: int) -> None:
        """An event that needs a request, and may leave it in the line, can be a stage of its service.

        It is a setup or a repair instead if a server that is ready goes from one request to the next.
        """
        key, length, problem = self.names[line], self.length[line], self._system.problem
        post = problem.tables.target[: len(problem.options_of(0))]
        ready = np.where(post >= 0, self.at_work[line][problem.tables.group[:, None], post], 0).max(axis=0)
        is_inner = np.isin(self._system.space.index, self._inner)
        own = [move for move in self._moves if move.event in self._drained]
        serving = {m.label for m in own if self.queue[m.event] == line and m.label in self.servers}
        ended = (m for m in own if m.label in serving)
        after = [m.change(ready)[is_inner[m.target] & (length[m.target] >= ready[m.source])] for m in ended]
        goes_on = any(map(len, after)) and min(each.min(initial=0) for each in after) == 0
        for move in (move for move in own if self.queue[move.event] != line and key not in self._modes):
            readies = (move.change(ready) > 0).any() and (move.label in self._lasting or not goes_on)
            ends = (move.change(length) < 0).any() and not self._passes_on(key, [move.event])
            if (readies or ends) and length[move.source[move.source != move.target]].all():
                self.obstacle = self.obstacle or (
                    f"{move.label!r} needs a request in {key} and may leave it there, so it may be a stage "
                    "of its service or a part of its wait: give each stage its own variable, or join them"
                )

    def _passes_on(self, key: str, events: Collection[int]) -> bool:
        """Whether they move requests from a line to where something else can happen to them."""
        steps = (step for step in self._steps if step.move.event in events and key in step.falling)
        return any({*step.rising} & {*self._served, *self.names} for step in steps)

    def _check_steps(self) -> None:
        for key in sorted(self._classes & {*self.names}):
            self.obstacle = (
                f"one event serves the classes in {key}, in no known order: write an Event for each"
            )
        for move, falling, rising in self._steps:
            if len(forks := [key for key in rising if key in self.names]) > 1:
                self.obstacle = f"{move.label!r} adds to {' and '.join(forks)} at once"
            if self._is_logged(move) and move.change(self.length.sum(axis=0)).max() > 1:
                self.obstacle = f"one row of {move.label!r} brings several requests"
            for line, key in enumerate(self.names):
                is_known = rising or (move.event != _ACTION and self.queue[move.event] == line)
                if key in falling and key not in self._modes and self.at_work[line].any() and not is_known:
                    self.obstacle = f"{move.label!r} takes requests out of {key}, and nothing says which"


def _moves(system: System) -> Iterator[Move]:
    """Without those from the edge of the truncation, which it may distort."""
    problem, space, inside = system.problem, system.space, system.reachable.copy()
    for name, sign in space.truncated:
        inside &= space.values[name] != (space.axes[name].high if sign > 0 else space.axes[name].low)
    for option, target in enumerate(problem.tables.target):
        event, live = problem.decision_of(option) - 1, inside & (target >= 0)
        if event != _ACTION:
            live &= problem.tables.rate[event] > 0
        if live.any():
            label = problem.names[option] if event == _ACTION else problem.events[event]
            yield Move(event, label, space.index[live], target[live])


def _lowered(moves: list[Move], counts: dict[str, np.ndarray]) -> set[str]:
    return {key for key, count in counts.items() if any((move.change(count) < 0).any() for move in moves)}
