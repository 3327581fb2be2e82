"""The few statements that every form lowers itself to. NumPy runs them, and each language prints them.

A function may have an axis: the queues, or the actions of a task. A formula that uses a name with a value
for each position has a value for each position too. The names that statements bring in are in <brackets>.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

from mdp_sr.formula import Formula, call, name, number
from mdp_sr.formula.logic import FALSE, TRUE, all_of, is_safe
from mdp_sr.formula.operators import COMPARISONS

DRAW = "<draw>"
"""A uniform number in [0, 1), which a function with a random `Best` is given."""


class Input(NamedTuple):
    """A parameter, a state variable, or a value that differs by action."""

    name: str
    bounds: Mapping[str, Formula] = {}
    """By the comparison that a valid value passes."""
    whole: bool = False
    default: float | None = None
    modes: tuple[str, ...] = ()
    each: bool = False

    @property
    def valid(self) -> Formula:
        own = name(self.name)
        tests = [call("defined", own), *(call(op, own, end) for op, end in self.bounds.items())]
        return all_of([*tests, call("eq", own, call("floor", own)) if self.whole else TRUE])

    @property
    def fault(self) -> str:
        bounds = " and ".join(f"{COMPARISONS[op]} {end}" for op, end in self.bounds.items())
        return f"{self.name} must be a {'whole' if self.whole else 'finite'} number {bounds}".strip()


class Let(NamedTuple):
    """NaN where the formula is undefined. A function is called with the inputs of its own names."""

    name: str
    value: Formula | Function


class Check(NamedTuple):
    """Refuse unless the condition holds, at every position."""

    condition: Formula
    fault: str


class If(NamedTuple):
    """An undefined condition does not hold. `when` refuses it instead."""

    condition: Formula
    body: Sequence[Any]


class ForEach(NamedTuple):
    """Over the whole numbers from `first` to `last`."""

    name: str
    first: Formula
    last: Formula
    body: Sequence[Statement]


class Best(NamedTuple):
    """The allowed position with the lowest or highest index, or -1.

    Of equals it is the first, and an undefined index is refused if there is a choice. If `random`, every
    position is allowed, DRAW picks among equals, and an undefined index ranks last.
    """

    name: str
    value: Formula
    highest: bool
    allowed: Formula = TRUE
    random: bool = False


class Return(NamedTuple):
    values: tuple[Formula, ...] = ()
    action: str = ""


Statement = Let | Check | If | ForEach | Best | Return


class Result(Enum):
    NUMBER = auto()
    LEVEL = auto()
    """A whole number, within 2**62 of 0."""
    TRUTH = auto()
    """True, or False in place of a refusal. The inputs are not checked."""
    LIST = auto()
    """A number for each position."""
    ACTION = auto()
    """One of the function's `labels`."""
    PAIR = auto()
    """The same, and its argument if the Return has a value."""
    POSITION = auto()
    RECORD = auto()
    """A number for each of the function's `labels`."""


class Function(NamedTuple):
    name: str
    about: str
    result: Result
    body: Sequence[Statement]
    inputs: tuple[Input, ...] = ()
    spare: tuple[Input, ...] = ()
    """What it accepts and ignores, in a language with named arguments."""
    labels: tuple[str, ...] = ()
    over_queues: bool = False
    tables: Mapping[str, Sequence[float]] = {}
    """If its axis is that of a task's actions: each action variable's value at each position."""
    alias: str = ""
    fault: str = ""
    """If it could not be written, why not."""

    @property
    def is_random(self) -> bool:
        return any(isinstance(part, Best) and part.random for part in walk(self.body))


def defined(key: str, fault: str) -> Check:
    return Check(call("defined", name(key)), fault)


def when(condition: Formula, body: Sequence[Statement]) -> list[Statement]:
    """An If, with a refusal where its condition is undefined."""
    if condition in (TRUE, FALSE):
        return list(body) if condition == TRUE else []
    if is_safe(condition):
        return [If(condition, body)]
    check = defined("<test>", f"the condition {condition} is undefined")
    return [Let("<test>", condition), check, If(call("eq", name("<test>"), number(1)), body)]


def walk(body: Sequence[Statement]) -> Iterator[Statement]:
    for statement in body:
        yield statement
        yield from walk(getattr(statement, "body", ()))


def formulas_of(statement: Statement) -> list[Formula]:
    """Its own, without those of its body."""
    fields = statement.values if isinstance(statement, Return) else statement
    return [field for field in fields if isinstance(field, Formula)]


def names_in(body: Sequence[Statement]) -> set[str]:
    """All that the statements read, through the functions that they call too."""
    found: set[str] = set()
    for statement in walk(body):
        found.update(*(formula.names for formula in formulas_of(statement)))
        if isinstance(statement, Let) and isinstance(statement.value, Function):
            found.update(item.name for item in statement.value.inputs)
    return found
