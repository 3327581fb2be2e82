"""Terms and factors in the order of a textbook. Unlike simplifying, this folds no constants."""

from collections.abc import Iterator, Mapping

import numpy as np

from mdp_sr.formula.expression import Formula, call, map_args, number
from mdp_sr.formula.simplification import quotient


def arranged(formulas: Mapping[str, Formula]) -> dict[str, Formula]:
    """The same nodes, with no brackets in a sum and one fraction bar to a product.

    A formula that holds another whole still does.
    """
    wholes = set(formulas.values())

    def rewritten(node: Formula) -> Formula:
        if node.op in ("add", "sub"):
            terms = [*operands(node, "add", "sub", True)]
            holds_whole = any(part in wholes for arg in node.args for part in arg.nodes())
            return _sum(terms if holds_whole else _signed(terms))
        if node.op in ("mul", "div"):
            return _product([*operands(node, "mul", "div", True)])
        return map_args(rewritten, node)

    def operands(node: Formula, op: str, inverse: str, plain: bool) -> Iterator[tuple[Formula, bool]]:
        """Each with False if it is subtracted, or divides."""
        for part, way in zip(node.args, (plain, plain == (node.op == op)), strict=True):
            if part.op in (op, inverse) and part.names and part not in wholes:
                yield from operands(part, op, inverse, way)
            else:
                yield rewritten(part), way

    return {key: rewritten(formula) for key, formula in formulas.items()}


def upright(formula: Formula, points: Mapping[str, np.ndarray]) -> Formula:
    """The same value and size, with a part that is negative on most `points` turned round if it can be.

    So `1 - a/(rho - 1)` becomes `1 + a/(1 - rho)`, in which a reader knows the spare capacity.
    """

    def turned(node: Formula) -> Formula | None:
        """The opposite of a negative part."""
        if not np.median(node.evaluate(points)) < 0:
            return None
        if node.op in ("number", "sub"):
            return call("sub", *node.args[::-1]) if node.args else number(-node.value)
        if node.op == "log" and node.args[0].op == "div":
            return call("log", call("div", *node.args[0].args[::-1]))
        for place, factor in enumerate(node.args if node.op in ("mul", "div") else ()):
            if opposite := turned(factor):
                return call(node.op, *node.args[:place], opposite, *node.args[place + 1 :])
        return None

    if not formula.args:
        return formula
    op, args = formula.op, [upright(arg, points) for arg in formula.args]
    if op in ("add", "sub", "mul", "div"):
        left, right = map(turned, args)
        if op in ("mul", "div"):
            args = [left, right] if left and right else args
        elif right:
            op, args = "sub" if op == "add" else "add", [args[0], right]
        elif left and op == "add":
            op, args = "sub", [args[1], left]
    elif op == "pow" and args[1] in (number(2), number(4)):
        args[0] = turned(args[0]) or args[0]
    return call(op, *args)


def _sum(terms: list[tuple[Formula, bool]]) -> Formula:
    """Numbers come last, unless only a number can lead without a minus sign."""
    terms.sort(key=lambda term: not term[0].names)
    total, _ = terms.pop(next(place for place, (_, added) in enumerate(terms) if added))
    for term, added in terms:
        total = call("add" if added else "sub", total, term)
    return total


def _signed(terms: list[tuple[Formula, bool]]) -> list[tuple[Formula, bool]]:
    """Those that start with a minus sign are subtracted instead, if that leaves one to lead."""
    signed = [(bare := _unsigned(term), added == (bare == term)) for term, added in terms]
    return signed if any(added for _, added in signed) else terms


def _unsigned(term: Formula) -> Formula:
    if term.op in ("mul", "div"):
        return call(term.op, _unsigned(term.args[0]), term.args[1])
    return number(-term.value) if term.op == "number" and term.value < 0 else term


def _product(factors: list[tuple[Formula, bool]]) -> Formula:
    """Numbers come first, then a factor with a minus sign, and then names."""
    factors = [(factor, True) if way else _divisor(factor) for factor, way in factors]
    factors.sort(key=lambda factor: (bool(factor[0].names), factor[0].op != "neg", bool(factor[0].args)))
    top, bottom = ([factor for factor, way in factors if way == above] for above in (True, False))
    return quotient(top, bottom)


def _divisor(factor: Formula) -> tuple[Formula, bool]:
    """One with a negative exponent moves above the bar."""
    if factor.op == "pow" and (exponent := _unsigned(factor.args[1])) != factor.args[1]:
        return call("pow", factor.args[0], exponent), True
    return factor, False
