"""A formula's constants, and how they are written.

A constant is round if it is a multiple of 1/4 or of 1/3, up to 12. Any other is fitted.
"""

from mdp_sr.formula.expression import Formula, call, map_args, number

LARGEST_ROUND = 12


def is_round(value: float) -> bool:
    return abs(value) <= LARGEST_ROUND and (value % 0.25 == 0 or is_third(value))


def is_third(value: float) -> bool:
    thirds = (3 * value + 0.5) // 1
    return abs(value) < LARGEST_ROUND and thirds % 3 != 0 and abs(3 * value - thirds) < 1e-12


def fitted_constants(formula: Formula) -> list[float]:
    return [node.value for node in formula.nodes() if node.op == "number" and not is_round(node.value)]


def with_fractions(formula: Formula) -> Formula:
    """Thirds as `2/3`."""
    if formula.op == "number" and is_third(formula.value):
        return call("div", number(round(3 * formula.value)), number(3))
    return map_args(with_fractions, formula)


def with_digits(formula: Formula, digits: int) -> Formula:
    """Every number with at most so many significant digits."""
    if formula.op == "number":
        return number(float(f"{formula.value:.{digits}g}"))
    return Formula(formula.op, tuple(with_digits(arg, digits) for arg in formula.args), name=formula.name)


def shifted(formula: Formula, shift: float) -> Formula:
    """With a number added, which joins the one that ends it."""
    if formula.op in ("add", "sub") and formula.args[1].op == "number":
        formula, shift = formula.args[0], shift + formula.args[1].value * (1 if formula.op == "add" else -1)
    return call("add" if shift > 0 else "sub", formula, number(abs(shift))) if shift else formula


def with_plain_numbers(formula: Formula) -> Formula:
    """A factor such as 0.2 as a division by 5, and `+ -2*x` as `- 2*x`."""
    if not formula.args:
        return formula
    factor, rest = _leading_factor(formula)
    divisor = round(1 / factor, 9) if factor else 0.0
    if rest is not None and factor % 0.25 and divisor % 0.25 == 0 and 0 < abs(divisor) <= LARGEST_ROUND:
        rest = with_plain_numbers(rest)
        if rest.op == "div":
            return call("div", rest.args[0], call("mul", number(divisor), rest.args[1]))
        return call("div", rest, number(divisor))
    args = tuple(map(with_plain_numbers, formula.args))
    if formula.op in ("add", "sub") and (opposite := _without_minus(args[1])) is not None:
        return call("sub" if formula.op == "add" else "add", args[0], opposite)
    return Formula(formula.op, args)


def _without_minus(term: Formula) -> Formula | None:
    """The opposite of a negative number, or of a product that has one as a factor."""
    if term.op == "number":
        return number(-term.value) if term.value < 0 else None
    for place, factor in enumerate(term.args if term.op in ("mul", "div") else ()):
        if (opposite := _without_minus(factor)) is not None:
            return call(term.op, *term.args[:place], opposite, *term.args[place + 1 :])
    return None


def _leading_factor(formula: Formula) -> tuple[float, Formula | None]:
    """A number that multiplies a product, and the rest of that product."""
    if formula.op not in ("mul", "div"):
        return 1.0, None
    left, right = formula.args
    if formula.op == "mul" and "number" in (left.op, right.op):
        return (left.value, right) if left.op == "number" else (right.value, left)
    factor, rest = _leading_factor(left)
    return factor, rest and call(formula.op, rest, right)
