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
    """A number that differs between instances. A model's methods read it as `self.name`.

    Parameters
    ----------
    unit
        A product of words, such as "money/time". A pure number or a count has none.
    default
        Its value where none is given.
    range
        Its lowest and highest value in the default design.
    log
        Sample that range evenly in the logarithm.
    at_least
        The lowest valid value. Without it, the value must be positive.
    at_most, below
        Upper bounds, with and without the end.
    integer, capacity
        Either makes it a whole number. A capacity sizes the system, and the search does not use it.
    label
        Its meaning, in words.
    each
        It is a list, with a number for each of the model's queues.

    Examples
    --------
    >>> class Queue(mdp_sr.Model):
    ...     mu = mdp_sr.Parameter("1/time", default=2, range=(1, 10), label="service rate")
    >>> Queue().mu
    2.0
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
    """A whole-number state variable. A model's methods read it as `s.name`.

    Parameters
    ----------
    low, high : int, formula text or None, default 0 and None
        Its bounds. The solver truncates a side that is None, and widens it as needed.
    start
        A number or formula text. By default the value nearest to 0.
    cap
        The first truncation to try.
    label
        Its meaning, in words.
    hidden
        It is part of the system, but no input to the rule.
    each
        Every queue i has one, which is read as `s.n[i]` and set as "n[i]".

    Examples
    --------
    >>> x = mdp_sr.State(None, "Q", start="Q", label="the net stock, with unlimited backorders")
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
    """A state variable that counts the periods left, this one included, down to 1. Time must be discrete.

    The cost of a model that has one is the total over those periods, with `final_cost` after the last.

    Parameters
    ----------
    periods
        Their number, or formula text for it.
    label
        Its meaning, in words.

    Examples
    --------
    >>> left = mdp_sr.Horizon(4)
    >>> left.start, left.low
    (4, 1)
    """

    def __init__(self, periods: int | str, *, label: str = "the periods left") -> None:
        super().__init__(1, periods, start=periods, label=label)


class Mode:
    """A state variable with named values, as in `s.server == "on"`. In formulas and tables it is 0, 1, ...

    Parameters
    ----------
    *names
        Its values. The system starts in the first.
    label
        Its meaning, in words.
    hidden, each
        As for a `State`.

    Examples
    --------
    >>> mdp_sr.Mode("off", "on").names
    ('off', 'on')
    """

    def __init__(self, *names: str, label: str = "", hidden: bool = False, each: bool = False) -> None:
        self.names = names
        self.label, self.hidden, self.each = label, hidden, each
        self.low, self.high, self.start, self.cap = 0, len(names) - 1, 0, None


@dataclass(frozen=True)
class Action:
    """One side of a decision. It takes no time. A number in it may also be an array over the states.

    Parameters
    ----------
    name
        By which thresholds, `during` and `taken` refer to it.
    allowed
        Where it may be taken. Every state needs one allowed action.
    to : mapping, optional
        The new values of the variables that change.
    cost, reward
        Paid once.
    cost_rate
        Runs until the next event. It is for decisions in a state only.
    argument
        A whole number that tells apart actions of one name, such as an order-up-to level or a queue.

    Examples
    --------
    >>> def actions(self, s):
    ...     yield mdp_sr.Action("wait")
    ...     yield mdp_sr.Action("start", allowed=s.server == "off", cost=self.K, to={"server": "on"})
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
    """The time to an event, in place of its rate. The solver matches its two moments by hidden phases.

    Parameters
    ----------
    mean
        It may depend on the state.
    scv
        The variance over the mean squared: 0 for a fixed time, 1 for an exponential one, and up to 10,000.
    restart
        While the event cannot happen the clocks go back to zero. Otherwise they pause.
    servers
        The clocks at work, such as `np.minimum(s.n, c)`. The event happens when one ends.

    Examples
    --------
    >>> float(mdp_sr.Duration(2, scv=0.5, servers=3).rate)
    1.5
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
    """Something that happens as time passes. A number in it may also be an array over the states.

    Parameters
    ----------
    name
        Events of one name share the clock of their Duration.
    rate, probability
        Give every event a rate or a `Duration` (continuous time), or every event a probability per period.
    when
        Where it can happen.
    during
        The actions under which it can happen; by default any. "serve[2]" is "serve" with the argument 2.
    to : mapping, optional
        The new values of the variables that change.
    cost, reward
        Paid once.
    choose
        The actions of a decision that is made at this event.

    Examples
    --------
    >>> def events(self, s):
    ...     yield mdp_sr.Event("demand", self.lam, to={"x": s.x - 1})
    ...     yield mdp_sr.Event("item made", self.mu, during="produce", to={"x": s.x + 1})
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
    """A measure that is averaged over the times at which an event happens, and not over all time.

    Parameters
    ----------
    event : str
        The event's name.
    values : array
        The measure in each state.

    Examples
    --------
    >>> class Seen(mdp_sr.load_model("admission")):  # A departure finds 1 or 2, equally often.
    ...     def measures(self, s, taken):
    ...         return {"found": mdp_sr.PerEvent("service", s.n)}
    >>> round(mdp_sr.solve(Seen(lam=1, mu=1, r=5)).measures["found"], 9)
    1.5
    """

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
    """The rule "take `action` iff `on` >= T", where T is a formula to find.

    Where no threshold applies, the first other allowed action is taken; where two do, the one declared last.

    Parameters
    ----------
    action, on
        The names of an action and of a state variable.
    direction
        With "below", the action is taken iff `on` <= T.
    at : mapping, optional
        The values of other variables at which the rule applies, such as {"server": "off"}.
    limits
        The lowest and highest T, wherever it is used: each a number, formula text or None.
    over : tuple of str, default all other visible variables
        Those over which T is a curve. With () it is one number.

    Examples
    --------
    >>> class Gate(mdp_sr.load_model("admission")):
    ...     thresholds = {"K": mdp_sr.Threshold("reject", on="n", limits=(1, 20))}
    >>> mdp_sr.ThresholdPolicy.from_formula(Gate, "r*mu/h").predict(mu=2, r=25).thresholds
    {'K': 20}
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
    """The argument with which an action is taken, such as the S of an (s, S) policy, as a formula to find.

    Parameters
    ----------
    action
        Its name. The nearest argument on offer is taken, and the lower of two.
    over : tuple of str, default those of the action's threshold
        Only for an action with no threshold, which is taken wherever it is allowed: the variables over
        which the argument is a curve. Without them it is one number.

    Examples
    --------
    >>> reorder = mdp_sr.Threshold("order", on="x", direction="below")
    >>> thresholds = {"s": reorder, "S": mdp_sr.Argument("order")}
    """

    action: str
    _: KW_ONLY
    over: tuple[str, ...] = _UNSTATED


@dataclass(frozen=True)
class Index:
    """The rule "take `action` for the queue with the `best` index", of those for which it is allowed.

    One formula gives each queue its index, from that queue's own numbers and those of the whole system.

    Parameters
    ----------
    action
        Its name. Its argument is the queue.
    best
        Which index wins. An exact tie goes to the first queue.

    Examples
    --------
    >>> class Balancer(mdp_sr.load_model("dispatch")):
    ...     thresholds = {"index": mdp_sr.Index("join", best="highest")}
    >>> mdp_sr.ThresholdPolicy.from_formula(Balancer, "mu/(n + 1)").decide(mu=[4, 2], n=[2, 0]).argument
    1
    """

    action: str
    _: KW_ONLY
    best: Literal["lowest", "highest"]
    over: tuple[str, ...] = field(default=(), init=False)

    @property
    def sign(self) -> int:
        """The factor under which the lowest is best."""
        return 1 if self.best == "lowest" else -1
