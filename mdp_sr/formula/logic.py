"""Conditions as formulas, built with whatever is constant worked out."""

import functools
from collections.abc import Iterable

from mdp_sr.formula.expression import Formula, call, number
from mdp_sr.formula.operators import BINDERS, TRUTHS

TRUE, FALSE = number(1), number(0)
UNDEFINED = call("div", FALSE, FALSE)
_OPPOSITE = {"lt": "ge", "le": "gt", "eq": "ne", "ne": "eq", "ge": "lt", "gt": "le"}


def truth(formula: Formula) -> Formula:
    """1 where it is not 0."""
    if formula.op == "number":
        return TRUE if formula.value else FALSE
    return formula if formula.op in TRUTHS else call("ne", formula, FALSE)


def compared(op: str, left: Formula, right: Formula) -> Formula:
    comparison = call(op, left, right)
    return number(comparison.evaluate({}) == 1) if left.op == right.op == "number" else comparison


def all_of(conditions: Iterable[Formula]) -> Formula:
    return _joined("and", TRUE, FALSE, conditions)


def any_of(conditions: Iterable[Formula]) -> Formula:
    return _joined("or", FALSE, TRUE, conditions)


def _joined(op: str, neutral: Formula, decisive: Formula, conditions: Iterable[Formula]) -> Formula:
    def terms(node: Formula) -> list[Formula]:
        return [term for arg in node.args for term in terms(arg)] if node.op == op else [truth(node)]

    parts = [part for part in dict.fromkeys(t for each in conditions for t in terms(each)) if part != neutral]
    if decisive in parts:
        return decisive
    return functools.reduce(functools.partial(call, op), parts) if parts else neutral


def negated(condition: Formula) -> Formula:
    condition = truth(condition)
    if condition.op in _OPPOSITE:
        return call(_OPPOSITE[condition.op], *condition.args)
    if condition.op == "number":
        return number(not condition.value)
    return condition.args[0] if condition.op == "not" else call("not", condition)


def where(condition: Formula, then: Formula, otherwise: Formula) -> Formula:
    condition = truth(condition)
    if condition.op == "number" or then == otherwise:
        return then if condition.value else otherwise
    return call("where", condition, then, otherwise)


def without_lookup(place: Formula, *entries: Formula) -> Formula:
    """A lookup as a search by halves, for a back end that has only `where`."""

    def among(first: int, end: int) -> Formula:
        if end - first == 1:
            return call("where", call("eq", place, number(first)), entries[first], UNDEFINED)
        middle = (first + end) // 2
        return call("where", call("lt", place, number(middle)), among(first, middle), among(middle, end))

    return among(0, len(entries))


def is_safe(condition: Formula) -> bool:
    """Whether it compares nothing that could be undefined, short of an overflow."""
    if condition.op in ("and", "or", "not"):
        return all(map(is_safe, condition.args))
    arithmetic = ("name", "number", "add", "sub", "mul", "neg", "floor", "sum")
    return all(node.op in arithmetic for arg in condition.args for node in arg.nodes())


def domain_of(formula: Formula) -> Formula:
    """Where no root, logarithm, power or divisor is out of its domain. The inner ones come first."""
    if formula.op in ("where", "lookup", "sum", *TRUTHS, *BINDERS) or not formula.args:
        return TRUE
    first, last, own = formula.args[0], formula.args[-1], TRUE
    if formula.op in ("sqrt", "log", "lambertw"):
        least = call("neg", call("exp", number(-1))) if formula.op == "lambertw" else FALSE
        own = compared("gt" if formula.op == "log" else "ge", first, least)
    elif formula.op in ("div", "inv", "mod"):
        own = truth(last)
    elif formula.op == "pow" and not (last.op == "number" and last.value.is_integer()):
        is_whole = FALSE if last.op == "number" else call("eq", last, call("floor", last))
        own = any_of([compared("ge", first, FALSE), is_whole])
    return all_of([*map(domain_of, formula.args), own])


def poles_of(formula: Formula) -> list[Formula]:
    """The parts at whose zeros it may be infinite: the factors of its divisors."""

    def factors(node: Formula) -> list[Formula]:
        if node.op in ("mul", "neg", "abs", "sqrt", "pow", "div"):
            return [part for arg in node.args[: 2 if node.op == "mul" else 1] for part in factors(arg)]
        return [node] if node.names else []

    found = []
    for node in formula.nodes(("where", "lookup", *BINDERS)):
        if node.op in ("div", "inv"):
            found += factors(node.args[-1])
        elif node.op == "pow" and node.args[1].op == "number" and node.args[1].value < 0:
            found += factors(node.args[0])
    return list(dict.fromkeys(found))
