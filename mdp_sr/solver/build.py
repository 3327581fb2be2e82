"""From a model's words to a Problem, catching the model's mistakes on the way.

At a truncation a move stops at the edge. A choice that would cross it is forbidden if another does not.
"""

import functools
import math
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np

from mdp_sr.models import Action, Duration, Event, Model
from mdp_sr.runtime import InputError, UnsolvableError
from mdp_sr.solver import rows
from mdp_sr.solver.criterion import Criterion, criterion_of
from mdp_sr.solver.moves import Clock, Option
from mdp_sr.solver.problem import Problem, assemble, check_cells
from mdp_sr.solver.space import Space

MOST_SCV = 1e4


class Moves(NamedTuple):
    """What `assemble` takes."""

    actions: list[Option]
    running: np.ndarray
    clocks: list[Clock]
    start: int
    criterion: Criterion
    blocked: np.ndarray


def build(instance: Model, space: Space) -> Problem:
    """With every Duration exponential."""
    return assemble(*moves_of(instance, space))


def moves_of(instance: Model, space: Space) -> Moves:
    with model_errors(instance):
        return _Builder(instance, space).moves()


def durations_in(events: Iterable[Any]) -> dict[str, Duration]:
    """By the name of the event."""
    found: dict[str, Duration] = {}
    for event in events:
        if isinstance(duration := getattr(event, "rate", None), Duration):
            if not (isinstance(duration.scv, Real) and 0 <= duration.scv <= MOST_SCV):
                raise UnsolvableError(
                    f"the scv of event {event.name!r} is {duration.scv!r:.40}: "
                    f"give one number from 0 to {MOST_SCV:,.0f}"
                )
            if found.setdefault(event.name, duration).scv != duration.scv:
                raise InputError(f"the events named {event.name!r} share a clock: give them one scv")
    return found


@contextmanager
def model_errors(instance: Model) -> Iterator[None]:
    """Turn whatever a model's own code raises into one line that says where."""
    try:
        with np.errstate(all="ignore"):  # Values in states where they are never used may be anything.
            yield
    except InputError as error:
        raise type(error)(f"{instance!r}: {error}") from None
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        frame = next(
            (f for f in reversed(frames) if hasattr(Model, f.name) and "__" not in f.name), frames[-1]
        )
        hint = "; the state holds arrays, so use &, | and np.where" if "truth value" in str(error) else ""
        raise (UnsolvableError if isinstance(error, OverflowError) else InputError)(
            f"{instance!r}: {Path(frame.filename).name}, line {frame.lineno}, in {frame.name}: "
            f"{type(error).__name__}: {' '.join(str(error).split())}{hint}"
        ) from error


class _Builder:
    def __init__(self, instance: Model, space: Space) -> None:
        self.instance, self.space = instance, space
        self.left = instance.horizon_variable()
        self.under_way = space.values[self.left] > 0 if self.left else np.ones(space.size, bool)
        self.blocked = np.zeros(space.size, bool)
        self.option_count = 0

    def moves(self) -> Moves:
        instance, states = self.instance, self.space.states()
        declared = self.listed(instance.actions(states), Action, "actions") or [Action("")]
        actions = self.decision(declared, self.under_way, self.space.index, 0.0, "")
        events = self.listed(instance.events(states), Event, "events")
        discrete = self.is_discrete(events)
        if (timed := durations_in(events)) and instance.has_queues:
            raise InputError(f"a model with queues can have no Duration: give {min(timed)!r} a rate")

        # Time passes only in the states that some action leads to, so only there must events make sense.
        reached: dict[str, np.ndarray] = {}
        named = {name for event in events for name in names_in(event.during)}
        for action in actions:
            for name in {action.name} | (named & names_of(action)):
                reached.setdefault(name, np.zeros(self.space.size + 1, bool))[action.target] = True
        reached = {name: marks[:-1] for name, marks in reached.items()}
        live = functools.reduce(np.logical_or, reached.values())

        flow = self.numbers(instance.cost_rate(states), live, "cost_rate")
        if not _is_zero(reward := instance.reward_rate(states)):
            flow = flow - self.numbers(reward, live, "reward_rate")
        running = np.empty((len(actions), self.space.size))
        for row, action, option in zip(running, declared, actions, strict=True):
            row[:] = flow.take(option.target) if isinstance(flow, np.ndarray) else flow
            if not _is_zero(action.cost_rate):
                row += self.numbers(action.cost_rate, option.target >= 0, f"the cost_rate of {action.name!r}")

        clocks = [self.clock(event, actions, reached, live, discrete) for event in events]
        if discrete:
            self.check_probabilities(clocks, actions, reached)
        criterion = criterion_of(instance, discrete)
        if self.left:
            clocks = self.counted_down(clocks, self.left, criterion.factor)
            actions.append(Option("", np.where(self.under_way, -1, self.space.index)))
            running = np.vstack([running, np.zeros(self.space.size)])
        return Moves(actions, running, clocks, self.space.start, criterion, self.blocked)

    def counted_down(self, clocks: list[Clock], left: str, factor: float) -> list[Clock]:
        """Every event takes a period off the horizon, and the last one pays the final cost."""
        moves = [(clock.rate > 0) & (option.target >= 0) for clock in clocks for option in clock.options]
        options = [option for clock in clocks for option in clock.options]
        ends = np.zeros(self.space.size, bool)
        for option, moving in zip(options, moves, strict=True):
            option.target[moving] -= self.space.stride[left]
            ends[option.target[moving]] = True
        given = self.instance.final_cost(self.space.states()) if callable(self.instance.final_cost) else 0.0
        final = factor * ~self.under_way * self.numbers(given, ends & ~self.under_way, "final_cost")
        return [
            clock._replace(options=[o._replace(impulse=o.impulse + final[o.target]) for o in clock.options])
            for clock in clocks
        ]

    def listed(self, items: Iterable[Any] | None, kind: type, source: str) -> list[Any]:
        if items is None:
            raise InputError(f"{source} returned nothing: yield each {kind.__name__}")
        found = []
        for item in [items] if isinstance(items, kind) else items:
            if not isinstance(item, kind):
                raise InputError(f"{source} gave {item!r:.60}: give {kind.__name__} objects")
            found.append(item)
            self.option_count += 1
            check_cells(self.option_count, self.space.size)
        return found

    def is_discrete(self, events: list[Event]) -> bool:
        if not events:
            raise InputError("events gave nothing: yield at least one Event")
        discrete = events[0].probability is not None
        for event in events:
            if (event.rate is None, event.probability is None) != (discrete, not discrete):
                raise InputError(
                    f"event {event.name!r}: give every event a rate, or every event a probability"
                )
        return discrete

    def clock(
        self,
        event: Event,
        actions: list[Option],
        reached: dict[str, np.ndarray],
        live: np.ndarray,
        discrete: bool,
    ) -> Clock:
        what, positions = f"event {event.name!r}", None
        if during := names_in(event.during):
            if unknown := [name for name in during if name not in reached]:
                raise InputError(f"{what} is during {unknown[0]!r}: use an action from actions(self, s)")
            live = functools.reduce(np.logical_or, [reached[name] for name in during])
            positions = frozenset(k for k, action in enumerate(actions) if names_of(action) & set(during))
        live = self.within(live, event.when, what)
        speed = f"the {'probability' if discrete else 'rate'} of {what}"
        given, duration = event.probability if discrete else event.rate, None
        if isinstance(event.rate, Duration):
            duration = self.duration(event.rate, live, what)
            given, live = duration.rate, np.greater(duration.servers, 0)
        rate = live * self.numbers(given, live, speed)
        if rate[rate.argmin()] < 0:
            self.fail(rate < 0, f"{speed} is {rate[np.argmax(rate < 0)]:g}", "it cannot be negative")
        live = rate > 0
        impulse = self.impulse(event, live, what)
        target, _ = self.move(event.to, live, self.space.index, what)
        choices = self.listed(event.choose, Action, f"choose of {what}")
        if not choices:
            return Clock(event.name, rate, [Option("", target, impulse)], positions, duration)
        if any(not _is_zero(choice.cost_rate) and np.any(choice.cost_rate) for choice in choices):
            raise InputError(f"an action at {what} has a cost_rate: use cost, or decide in actions(self, s)")
        options = self.decision(choices, live, target, impulse, f" at {what}", event.to)
        np.copyto(options[0].target, self.space.index, where=~live)
        return Clock(event.name, rate, options, positions, duration)

    def duration(self, given: Duration, live: np.ndarray, what: str) -> Duration:
        servers = live * self.numbers(given.servers, live, f"the number of servers of {what}")
        if (wrong := (servers < 0) | (servers != np.floor(servers))).any():
            self.fail(wrong, f"{what} has {servers[wrong][0]:g} servers", "give a whole number from 0")
        mean = self.shaped(given.mean, f"the mean of {what}")
        if (wrong := (servers > 0) & ~(mean > 0)).any():
            self.fail(wrong, f"the mean of {what} is not positive", "mend it, or rule that out with when=")
        return replace(given, servers=np.where(mean < np.inf, servers, 0).astype(np.int64))

    def decision(
        self,
        actions: list[Action],
        live: np.ndarray,
        origin: np.ndarray,
        shared_impulse: np.ndarray | float,
        where: str,
        already_set: Iterable[str] = (),
    ) -> list[Option]:
        options, crossings = [], []
        can_stay = np.zeros(self.space.size, bool)
        stuck = live.copy()
        offered: dict[tuple[str, int | None], np.ndarray] = {}
        for action in actions:
            what = f"action {action.name!r}{where}"
            if not isinstance(given := action.argument, int | None) and not (
                isinstance(given, Real) and given % 1 == 0
            ):
                raise InputError(
                    f"{what} has the argument {given!r:.40}: use whole numbers, "
                    "such as a price in cents or a position in a list"
                )
            if twice := [name for name in already_set if name in action.to]:
                raise InputError(f"{what} and its event both set {twice[0]}: set it in the actions alone")
            allowed = self.within(live, action.allowed, what)
            if (before := offered.get((action.name, action.argument))) is not None and (
                before & allowed
            ).any():
                self.fail(before & allowed, f"{what} is offered twice", "give each its own name or argument")
            offered[action.name, action.argument] = allowed if before is None else before | allowed
            target, crosses = self.move(action.to, allowed, origin, what)
            rows.forbid(target, allowed, crosses, stuck, can_stay)
            crossings.append(crosses)
            options.append(
                Option(
                    action.name, target, shared_impulse + self.impulse(action, allowed, what), action.argument
                )
            )
        if np.count_nonzero(stuck):
            self.fail(stuck, f"no action is allowed{where}", "allow one there, if only to wait")
        for option, crosses in zip(options, crossings, strict=True):
            rows.block(option.target, crosses, can_stay, self.blocked)
        return options

    def move(
        self, to: Mapping[str, Any], live: np.ndarray, origin: np.ndarray, what: str
    ) -> tuple[np.ndarray, np.ndarray]:
        """The states that `to` leads to, and where it crosses a truncation."""
        target = origin.copy()
        crosses = np.zeros(self.space.size, bool)
        for name, given in to.items():
            if name not in self.space.axes:
                raise InputError(f"{what} sets {name!r}: use one of {', '.join(self.space.axes)}")
            if name == self.left:
                raise InputError(f"{what} sets {name}, which counts itself down: leave it out")
            axis = self.space.axes[name]
            if axis.labels:
                new = np.full(self.space.size, np.nan)
                for code, label in enumerate(axis.labels):
                    new[np.asarray(given) == label] = code
            else:
                new = self.shaped(given, f"{name} after {what}").astype(float)
            limits = (axis.low, axis.high, axis.open_low, axis.open_high)
            wrong = rows.move(
                target, crosses, live, self.space.values[name], new.ravel(), self.space.stride[name], *limits
            )
            if wrong >= 0:
                value = np.broadcast_to(given, live.shape)[wrong]
                ends = ("" if axis.open_low else axis.low, "" if axis.open_high else axis.high)
                valid = ", ".join(axis.labels) or "the whole numbers {}..{}".format(*ends)
                fix = f"keep {name} in {valid}, or rule that state out with when= or allowed="
                self.fail(self.space.index == wrong, f"{what} leads to {name}={value}", fix)
        return target, crosses

    def check_probabilities(
        self, clocks: list[Clock], actions: list[Option], reached: dict[str, np.ndarray]
    ) -> None:
        positions = {max(names_of(action) & reached.keys()): k for k, action in enumerate(actions)}
        for name, position in positions.items():
            live, active = reached[name], [c for c in clocks if c.actions is None or position in c.actions]
            total = np.zeros(self.space.size) + sum(clock.rate for clock in active)
            if (wrong := live & (np.abs(total - 1) > 1e-9)).any():
                listed = ", ".join(repr(clock.name) for clock in active[:6]) + ", ..." * (len(active) > 6)
                cause = f"the probabilities of events {listed} sum to {total[np.argmax(wrong)]:.10g}"
                self.fail(wrong, cause + (f" after {name!r}" if name else ""), "they must sum to 1")

    def impulse(self, source: Action | Event, live: np.ndarray, what: str) -> np.ndarray | float:
        cost = self.numbers(source.cost, live, f"the cost of {what}")
        return cost - self.numbers(source.reward, live, f"the reward of {what}")

    def numbers(self, given: Any, live: np.ndarray, what: str) -> np.ndarray | float:
        """A number, or an array that is finite in the live states and 0 in the others."""
        if isinstance(given, (float, int)) and math.isfinite(given):
            return float(given)
        values, finite = rows.where_live(self.shaped(given, what).astype(float).ravel(), live)
        if not finite:
            wrong = ~np.isfinite(values)
            value, fix = values[np.argmax(wrong)], "it must be a finite number, and not overflow"
            self.fail(wrong, f"{what} is {value}", fix, UnsolvableError if np.isinf(value) else InputError)
        return values

    def within(self, live: np.ndarray, condition: Any, what: str) -> np.ndarray:
        if condition is True:
            return live
        return live & self.shaped(condition, f"the condition of {what}").astype(bool, copy=False)

    def shaped(self, given: Any, what: str) -> np.ndarray:
        array = np.asarray(given)
        if array.shape not in ((), (self.space.size,)) or array.dtype.kind not in "biuf":
            raise InputError(
                f"{what} must be a number, or an array with one for each state; got {given!r:.40}"
            )
        return array

    def fail(self, wrong: np.ndarray, cause: str, fix: str, error: type[InputError] = InputError) -> NoReturn:
        raise error(f"{cause} in state {self.space.describe(int(np.argmax(wrong)))}: {fix}")


def _is_zero(given: Any) -> bool:
    """As most costs are left. To ask NumPy would take longer than the rest of a small option."""
    return isinstance(given, float) and not given


def names_in(during: str | Iterable[str]) -> tuple[str, ...]:
    return (during,) if isinstance(during, str) else tuple(during)


def names_of(action: Action | Option) -> set[str]:
    """By which `during` can name an action."""
    return {action.name} if action.argument is None else {action.name, f"{action.name}[{action.argument}]"}
