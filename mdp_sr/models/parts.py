"""The words in which a model is written."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mdp_sr.runtime import InputError


@dataclass(frozen=True)
class Parameter:
    """A number that differs between instances. It must be positive unless `at_least` says otherwise.

    `range` (with `log`) is its span in the default design. A `capacity` is a whole number that fixes
    the size of the system; the search does not use it in formulas. With `each` it is a list, with a number
    for each of the model's queues.
    """

    unit: str = ""
    _: KW_ONLY
    default: float | None = None
    range: tuple[float, float] | None = None
    log: bool = False
    at_least: float | None = None
    at_most: float = math.inf
    below: float = math.inf
    integer: bool = False
    capacity: bool = False
    label: str = ""
    each: bool = False

    if TYPE_CHECKING:
        # On an instance of a model, the name holds the parameter's value.
        def __get__(self, instance: object, owner: type) -> Any: ...

    def __post_init__(self) -> None:
        object.__setattr__(self, "integer", self.integer or self.capacity)

    def checked(self, name: str, given: Any) -> float:
        """Return `given` as a number, or raise InputError if it is not a valid value."""
        try:
            value = float(given)
        except (TypeError, ValueError, OverflowError):
            raise InputError(f"{name} must be a number, got {given!r:.60}") from None
        if not math.isfinite(value):
            needed = "a finite number"
        elif self.at_least is None and value <= 0:
            needed = "positive"
        elif self.at_least is not None and value < self.at_least:
            needed = f"at least {self.at_least:g}"
        elif value > self.at_most:
            needed = f"at most {self.at_most:g}"
        elif value >= self.below:
            needed = f"below {self.below:g}"
        elif self.integer and not value.is_integer():
            needed = "a whole number"
        else:
            return int(value) if self.integer else value
        raise InputError(f"{name} must be {needed}, got {value:.12g}")


@dataclass(frozen=True)
class State:
    """A whole-number state variable from `low` to `high`: each a number, formula text, or None for unbounded.

    The solver truncates an unbounded side and widens it as needed; `cap` is its first try. The system
    starts at `start`, a number or formula text: by default the value nearest to 0. A `hidden` variable is
    part of the system, but no input to the rule. With `each`, every queue i has one: `s.n[i]`, set as "n[i]".
    """

    low: int | str | None = 0
    high: int | str | None = None
    _: KW_ONLY
    start: int | str | None = None
    cap: int | None = None
    label: str = ""
    hidden: bool = False
    each: bool = False


class Horizon(State):
    """The periods left, this one included: a state variable that counts itself down from `periods` to 1.

    The cost of a model that has one is the total over those periods, with `final_cost` after the last.
    """

    def __init__(self, periods: int | str, *, label: str = "the periods left") -> None:
        super().__init__(1, periods, start=periods, label=label)


class Mode:
    """A state variable with named values, such as Mode("off", "on"). The system starts in the first.

    In formulas and tables a mode is its position: 0, 1, ... `hidden` and `each` are as for a State.
    """

    def __init__(self, *names: str, label: str = "", hidden: bool = False, each: bool = False) -> None:
        self.names = names
        self.label, self.hidden, self.each = label, hidden, each
        self.low, self.high, self.start, self.cap = 0, len(names) - 1, 0, None


@dataclass(frozen=True)
class Action:
    """One side of a decision. It takes no time: it pays `cost` once and sets the variables in `to`.

    `cost_rate` runs until the next event, and is for decisions in a state. Actions that differ only in
    `argument` (a whole number, such as an order-up-to level) share a name.
    """

    name: str
    _: KW_ONLY
    allowed: ArrayLike = True
    to: Mapping[str, ArrayLike] = field(default_factory=dict)
    cost: ArrayLike = 0.0
    reward: ArrayLike = 0.0
    cost_rate: ArrayLike = 0.0
    argument: int | None = None


@dataclass(frozen=True)
class Duration:
    """The time to an event, in place of its rate: a `mean`, and an `scv`, the variance over the mean squared.

    An scv of 0 is a fixed time, and 1 an exponential one. It is a clock for each of the `servers` at work,
    such as np.minimum(s.n, c). The event happens when one ends, and that one starts afresh. While the event
    cannot happen the clocks pause or, with `restart`, go back to zero.
    """

    mean: ArrayLike
    scv: float = 1.0
    _: KW_ONLY
    restart: bool = False
    servers: ArrayLike = 1

    @property
    def rate(self) -> Any:
        """Of the event, if the times were exponential."""
        return np.divide(self.servers, self.mean)


@dataclass(frozen=True)
class Event:
    """Something that happens at a `rate` or after a Duration, or with a `probability` (once a period).

    It can happen only `when` a condition holds and, if `during` names actions, while one of them is in
    force; "serve[2]" is the action "serve" with the argument 2. It pays `cost` and sets the variables in
    `to`, or offers the actions in `choose`.
    """

    name: str
    rate: ArrayLike | Duration | None = None
    _: KW_ONLY
    probability: ArrayLike | None = None
    when: ArrayLike = True
    during: str | tuple[str, ...] = ()
    to: Mapping[str, ArrayLike] = field(default_factory=dict)
    cost: ArrayLike = 0.0
    reward: ArrayLike = 0.0
    choose: Iterable[Action] = ()


def listed(parts: Any) -> list[Any]:
    """A method may give a single Action or Event in place of several."""
    return [parts] if isinstance(parts, Action | Event) else list(parts)


class PerEvent(NamedTuple):
    """A measure that is averaged over the times at which `event` happens, and not over all time."""

    event: str
    values: ArrayLike


_UNSTATED = ("...",)


class _Level:
    """A model fills in `over`, and must later know whether the user had stated it."""

    over: tuple[str, ...]
    states_over = False

    def __post_init__(self) -> None:
        names = (self.over,) if isinstance(self.over, str) else tuple(self.over)
        vars(self).update(states_over=names != _UNSTATED, over=() if names == _UNSTATED else names)


@dataclass(frozen=True)
class Threshold(_Level):
    """The rule "take `action` iff `on` >= T" (or <= T, with direction="below").

    T is a curve over the other state variables, unless they are hidden, `at` fixes them, or `over` names
    fewer: with over=() it is one number. Where no threshold applies, the first other allowed action is taken;
    where two do, the one declared last. T is kept within `limits` wherever it is used.
    """

    action: str
    _: KW_ONLY
    on: str
    direction: Literal["above", "below"] = "above"
    at: Mapping[str, int | str] = field(default_factory=dict)
    limits: tuple[int | str | None, int | str | None] | None = None
    over: tuple[str, ...] = _UNSTATED


@dataclass(frozen=True)
class Argument(_Level):
    """The argument with which a threshold's `action` is taken, such as the S of an (s, S) policy.

    If the action has no threshold, this is one number, or a curve `over` some state variables, and the
    action is taken wherever that is allowed.
    """

    action: str
    _: KW_ONLY
    over: tuple[str, ...] = _UNSTATED


@dataclass(frozen=True)
class Index:
    """The rule "take `action` for the queue with the `best` index", of those for which it is allowed.

    One formula gives each queue its index, from that queue's own numbers and those of the whole system.
    The action's argument is the queue. An exact tie goes to the first.
    """

    action: str
    _: KW_ONLY
    best: Literal["lowest", "highest"]
    over: tuple[str, ...] = field(default=(), init=False)

    @property
    def sign(self) -> int:
        """The factor under which the lowest is best."""
        return 1 if self.best == "lowest" else -1
