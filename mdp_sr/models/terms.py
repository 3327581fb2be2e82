"""A model's actions, events and measures, with a formula in each field.

A mode is its position, a reward is a negative cost, and a condition is 1 or 0.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

from mdp_sr.formula import Formula
from mdp_sr.formula.expression import distinct_parts
from mdp_sr.formula.logic import TRUE
from mdp_sr.runtime import InputError

ARGUMENT = "_argument"
"""The variable of a loop over a `span`."""
QUEUE = "queue"
"""In what there is for `each` queue: that queue's position, as in the text "n[queue]"."""
Terms = TypeVar("Terms")


class ActionTerms(NamedTuple):
    name: str
    allowed: Formula
    to: dict[str, Formula]
    cost: Formula
    cost_rate: Formula
    argument: Formula | None
    span: tuple[Formula, Formula] | None = None
    """There is one for each ARGUMENT from the first of these to the last."""
    each: bool = False
    """There is one for each queue. Outside a `sum`, a name such as n is that queue's own."""


class EventTerms(NamedTuple):
    name: str
    when: Formula
    rate: Formula
    """Or the probability, if it is `per_period`. For a Duration, its servers over its mean."""
    scv: Formula
    """1 unless it has a Duration."""
    to: dict[str, Formula]
    cost: Formula
    choose: tuple[ActionTerms, ...]
    during: tuple[str, ...]
    per_period: bool
    timed: bool
    """Whether it has a Duration."""
    restart: bool
    servers: Formula = TRUE
    """The clocks of its Duration that run at once, and otherwise 1."""
    span: tuple[Formula, Formula] | None = None
    each: bool = False


class MeasureTerms(NamedTuple):
    name: str
    values: Formula
    """`taken_name(action)` is 1 where the policy takes that action."""
    event: str
    """Over whose times it is averaged. Empty for all time."""


def taken_name(action: str) -> str:
    return f"<taken {action}>"


def edge_name(end: str, variable: str) -> str:
    """The "min" or "max" of an unbounded variable, which is the edge of the truncation."""
    return f"<{end} {variable}>"


def mapped(terms: Terms, formula: Callable[[Formula], Formula], text: Callable[[str], str] = str) -> Terms:
    """With every formula and every text changed."""
    part: Any = terms
    if isinstance(part, Formula | str):
        part = formula(part) if isinstance(part, Formula) else text(part)
    elif isinstance(part, dict):
        part = dict(mapped(tuple(part.items()), formula, text))
    elif isinstance(part, tuple):
        part = getattr(part, "_make", tuple)(mapped(field, formula, text) for field in part)
    return part


def formulas_in(terms: Any) -> Iterator[Formula]:
    if isinstance(terms, Formula):
        yield terms
    elif isinstance(terms, dict | tuple | list):
        for part in terms.values() if isinstance(terms, dict) else terms:
            yield from formulas_in(part)


def known(terms: Terms) -> Terms:
    """The terms, or InputError with the line that some formula among them could not be written for."""
    for node in distinct_parts(formulas_in(terms)):
        if node.op == "unknown":
            raise InputError(node.name)
    return terms
