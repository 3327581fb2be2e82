"""Units as powers of named base units, and the unit of a formula."""

import math
from collections.abc import Mapping

from mdp_sr.formula.expression import DEFINITIONS, Formula
from mdp_sr.formula.operators import BINDERS, COMPARISONS, TRUTHS
from mdp_sr.formula.reader import parse
from mdp_sr.runtime import InputError

Unit = dict[str, float]
"""Base unit to exponent; empty for a pure number."""

# Things that are counted have no scale to change, so they are pure numbers.
_COUNTED = frozenset({"count", "customer", "item", "job", "period", "request", "server"})


def parse_unit(text: str) -> Unit:
    """Read a unit such as "money/time" or "1/s". The empty text and counts such as "items" give {}."""
    if not text.strip():
        return {}
    try:
        formula = parse(text.lower())
        bases = {base: {} if base.removesuffix("s") in _COUNTED else {base: 1.0} for base in formula.names}
        return unit_of(formula, bases)
    except InputError as error:
        raise InputError(f"cannot read the unit {text!r}: write it like 'money/time' or '1/time'") from error


def unit_text(unit: Unit) -> str:
    def product(sign: int) -> list[str]:
        powers = sorted((base, sign * power) for base, power in unit.items() if sign * power > 0)
        return [base if power == 1 else f"{base}**{power:g}" for base, power in powers]

    return "/".join(["*".join(product(1)) or "1", *product(-1)])


def unit_of(formula: Formula, units: Mapping[str, Unit]) -> Unit:
    """The unit of `formula`; InputError where its units do not add up. Unlisted names are pure numbers."""
    if not formula.args:
        return dict(units.get(formula.name, {}))
    if formula.op == "let":
        variable, value, body = formula.args
        return unit_of(body, {**units, variable.name: unit_of(value, units)})
    if formula.op in BINDERS:
        last = unit_of(formula.args[-1], {**units, formula.args[0].name: {}})
        return {} if formula.op == "crossing" else last
    args = formula.args[1:] if formula.op in ("where", "lookup") else formula.args
    if formula.op in COMPARISONS:  # Zero has every unit.
        args = tuple(arg for arg in args if arg.op != "number" or arg.value) or args
    first, *rest = (unit_of(arg, units) for arg in args)
    if formula.op in ("mul", "div"):
        return combine(first, rest[0], 1.0 if formula.op == "mul" else -1.0)
    if formula.op in ("inv", "sqrt"):
        return combine({}, first, -1.0 if formula.op == "inv" else 0.5)
    if formula.op == "pow" and first and not formula.args[1].names:
        return combine({}, first, float(formula.args[1].evaluate({})))
    if formula.op in ("pow", "log", "exp", "lambertw", "floor", "ceil", "trunc", *DEFINITIONS):
        if wrong := next((unit for unit in (first, *rest) if unit), None):
            raise InputError(f"units do not add up: {formula} needs a pure number, got {unit_text(wrong)}")
    elif other := [unit for unit in rest if combine(first, unit, -1.0)]:
        raise InputError(f"units do not add up: {formula} mixes {unit_text(first)} and {unit_text(other[0])}")
    return {} if formula.op in TRUTHS else first


def combine(left: Unit, right: Unit, power: float) -> Unit:
    """The unit left * right**power."""
    sums = {base: left.get(base, 0.0) + power * right.get(base, 0.0) for base in left | right}
    return {base: total for base, total in sums.items() if not math.isclose(total, 0.0, abs_tol=1e-9)}
