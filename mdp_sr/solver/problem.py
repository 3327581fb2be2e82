"""The one form in which every model is solved: in continuous time.

In state s the controller takes an action a: it pays an impulse cost and moves at once to state p. Cost then
runs at a rate until an event happens, and each event offers one or more moves. Optimal values h satisfy

    h(s) = min_a [ impulse + (running - g + sum_e rate_e(p) min_move (impulse + h(next))) / sum_e rate_e(p) ]

Discrete time is the case where the rates sum to 1. A discount adds its rate to the divisor. A process that
ends has g = 0, and h is then its total cost.
"""

import bisect
import copy
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mdp_sr.runtime import UnsolvableError
from mdp_sr.solver.criterion import Criterion
from mdp_sr.solver.moves import Clock, Option

MAX_CELLS = 120_000_000
REST = "(no event)"
"""The event that lets time pass where nothing else can happen."""


class Tables(NamedTuple):
    """What the kernels read. An option is an action or a move; a decision is a run of options.

    Decision 0 is the one in the state, and decision e + 1 belongs to event e. A policy is an array
    `chosen[decision, state]` of options.
    """

    first: np.ndarray
    """Decision d has the options first[d]:first[d + 1]."""
    target: np.ndarray
    """[option, state]: the state it leads to, or -1 where it is forbidden."""
    impulse: np.ndarray
    """[option, state]"""
    running: np.ndarray
    """[action, state]: the cost rate that follows the action."""
    rate: np.ndarray
    """[event, state]"""
    group: np.ndarray
    """[action]: actions under which the same events happen share a group."""
    members: np.ndarray
    """[group, k]: its events, padded with -1."""
    total: np.ndarray
    """[group, state]: the sum of its rates and the discount rate."""
    discount_rate: float


@dataclass(frozen=True, eq=False)
class Problem:
    tables: Tables
    start: int
    criterion: Criterion
    names: tuple[str, ...]
    arguments: tuple[int | None, ...]
    events: tuple[str, ...]
    blocked: np.ndarray | bool = False
    """The states in which the truncation forbids an option."""
    size: int = field(init=False)
    choices: list[int] = field(init=False)
    """The decisions that have more than one option."""
    _first: list[int] = field(init=False)
    _first_allowed: dict[tuple[int, ...], np.ndarray] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        first = self.tables.first.tolist()
        choices = [
            decision for decision in range(len(first) - 1) if first[decision + 1] - first[decision] > 1
        ]
        vars(self).update(size=self.tables.target.shape[1], choices=choices, _first=first)

    def with_rates(self, rate: np.ndarray) -> "Problem":
        """They must be positive where its own are."""
        total = np.full_like(self.tables.total, self.tables.discount_rate)
        for row, events in zip(total, self.tables.members.tolist(), strict=True):
            for event in events:
                if event >= 0:
                    row += rate[event]
        other = copy.copy(self)
        vars(other)["tables"] = self.tables._replace(rate=rate, total=total)
        return other

    def options_of(self, decision: int) -> range:
        return range(self._first[decision], self._first[decision + 1])

    def decision_of(self, option: int) -> int:
        return bisect.bisect_right(self._first, option) - 1

    def option_text(self, option: int) -> str:
        decision, name, argument = self.decision_of(option), self.names[option], self.arguments[option]
        parts = [f"action {name!r}" + ("" if argument is None else f" ({argument})")] if name else []
        return " at ".join(parts + ([f"event {self.events[decision - 1]!r}"] if decision else []))

    def post_states(self, chosen: np.ndarray) -> np.ndarray:
        """Where each state's action leads, and time then passes."""
        if self._first[1] == 1:
            return self.tables.target[0].copy()
        return self.tables.target.ravel()[chosen[0] * self.size + np.arange(self.size)]

    def where_decided(self, decision: int, chosen: np.ndarray, mass: np.ndarray) -> np.ndarray:
        """Move a mass over the states to where `decision` is taken: that at an event follows the action."""
        return np.bincount(self.post_states(chosen), mass, self.size) if decision else mass

    def event_rate(self, event: int, chosen: np.ndarray) -> np.ndarray:
        """How often an event follows each state's action."""
        happens = (self.tables.members == event).any(axis=1)[self.tables.group[chosen[0]]]
        return happens * self.tables.rate[event, self.post_states(chosen)]

    def first_allowed(self, options: Sequence[int]) -> np.ndarray:
        """In each state, the first of `options` that is allowed, or -1."""
        if (key := tuple(options)) not in self._first_allowed:
            self._first_allowed[key] = found = np.full(self.size, -1, np.int32)
            for option in reversed(options):
                found[self.tables.target[option] >= 0] = option
        return self._first_allowed[key].copy()

    def plain_policy(self, last_resort: frozenset[str] = frozenset()) -> np.ndarray:
        """Take the first allowed option everywhere, and those named in `last_resort` only when forced."""
        chosen = np.array(self._first[:-1], np.int32).repeat(self.size).reshape(-1, self.size)
        for decision in self.choices:
            options = sorted(self.options_of(decision), key=lambda option: self.names[option] in last_resort)
            chosen[decision] = self.first_allowed(options)
        return chosen


def check_cells(options: int, states: int) -> None:
    if options * states > MAX_CELLS:
        raise UnsolvableError(
            f"{states:,} states times {options:,} or more actions and events is past the limit of "
            f"{MAX_CELLS:,}: use smaller capacities, or fewer actions"
        )


def assemble(
    actions: Sequence[Option],
    running: np.ndarray,
    clocks: list[Clock],
    start: int,
    criterion: Criterion,
    blocked: np.ndarray | bool = False,
) -> Problem:
    size = running.shape[1]
    clocks = [*map(criterion.slowed, clocks)]
    special = [clock.actions for clock in clocks if clock.actions is not None]
    groups: dict[tuple[bool, ...], list[int]] = {}
    for action in range(len(actions)):
        groups.setdefault(tuple(action in during for during in special), []).append(action)

    group, total = (
        np.empty(len(actions), np.int64),
        np.full((len(groups), size), float(criterion.discount_rate)),
    )
    members: list[list[int]] = []
    for number, sharing in enumerate(groups.values()):
        group[sharing] = number
        members.append(
            [e for e, clock in enumerate(clocks) if clock.actions is None or sharing[0] in clock.actions]
        )
        for event in members[-1]:
            total[number] += clocks[event].rate
    for number, sharing in enumerate(groups.values()):
        if np.count_nonzero(total[number]) < size:  # Where nothing can happen, time must still pass.
            rate = np.where(total[number] > 0, 0.0, total.max() or 1.0)
            members[number].append(len(clocks))
            clocks.append(
                Clock(REST, rate, [Option("", np.arange(size, dtype=np.int32))], frozenset(sharing))
            )
            total[number] += rate

    decisions = [actions, *(clock.options for clock in clocks)]
    options = [option for decision in decisions for option in decision]
    width = max(map(len, members))
    tables = Tables(
        first=np.array([0, *itertools.accumulate(map(len, decisions))]),
        target=_stack([option.target for option in options], size, np.int32),
        impulse=_stack([option.impulse for option in options], size, np.float64),
        running=running,
        rate=_stack([clock.rate for clock in clocks], size, np.float64),
        group=group,
        members=np.array([events + [-1] * (width - len(events)) for events in members], np.int64),
        total=total,
        discount_rate=float(criterion.discount_rate),
    )
    names, arguments = zip(*((option.name, option.argument) for option in options), strict=True)
    return Problem(tables, start, criterion, names, arguments, tuple(clock.name for clock in clocks), blocked)


def _stack(rows: Sequence[np.ndarray | float], size: int, dtype: type) -> np.ndarray:
    stacked: np.ndarray = np.empty((len(rows), size), dtype)
    for number, row in enumerate(rows):
        stacked[number] = row
    return stacked
