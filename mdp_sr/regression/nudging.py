"""Small changes to a formula, of which one may bring it to the safe side of a limit."""

from collections.abc import Iterator

from mdp_sr.formula import Formula, call, number
from mdp_sr.formula.constants import is_round, shifted, with_digits
from mdp_sr.formula.plainness import MOST_DIGITS

MARGIN = 0.25
"""In levels."""
_SHIFTS = (0.25, 0.5, 0.75, 1, 1.5, 2, 3, 4, 6, 8, 12, 24, 48)
_NUDGES = (0.01, 0.02, 0.03, 0.05, 0.08, 0.12, 0.2, 0.3, 0.5, 1)


def moved(formula: Formula, keep_shape: bool) -> Iterator[Formula]:
    """The formula as it is, with one constant changed, and unless `keep_shape` shifted or scaled."""
    yield formula
    yield from _with_a_constant_moved(formula)
    if not keep_shape:
        yield from (_with_a_short_end(shifted(formula, way * shift)) for shift in _SHIFTS for way in (1, -1))
        yield from (call("mul", factor, formula) for factor in _with_a_constant_moved(number(1)))


def _with_a_short_end(formula: Formula) -> Formula:
    if formula.op in ("add", "sub") and (end := formula.args[1]).op == "number" and not is_round(end.value):
        return call(formula.op, formula.args[0], with_digits(end, MOST_DIGITS))
    return formula


def _with_a_constant_moved(part: Formula) -> Iterator[Formula]:
    if part.op == "number":
        for sign in (1, -1):
            yield from (with_digits(number(part.value * (1 + step) ** sign), MOST_DIGITS) for step in _NUDGES)
            values = (part.value + sign * shift for shift in _SHIFTS)
            yield from (number(round(x, 9)) for x in values if x * part.value > 0 and is_round(part.value))
    for place, argument in enumerate(part.args[:1] if part.op == "pow" else part.args):
        for changed in _with_a_constant_moved(argument):
            yield call(part.op, *part.args[:place], changed, *part.args[place + 1 :])
