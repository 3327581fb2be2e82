"""Conditions as formulas, built with whatever is constant worked out."""

import functools
from collections.abc import Iterable

from mdp_sr.formula.expression import Formula, call, number
from mdp_sr.formula.operators import TRUTHS

TRUE, FALSE = number(1), number(0)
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
    parts = [part for part in dict.fromkeys(map(truth, conditions)) if part != neutral]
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


def ceiling(formula: Formula) -> Formula:
    return call("neg", call("floor", call("neg", formula)))


def truncated(formula: Formula) -> Formula:
    """With its fraction cut off."""
    return where(compared("lt", formula, FALSE), ceiling(formula), call("floor", formula))
