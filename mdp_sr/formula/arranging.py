"""Terms and factors in the order of a textbook. Unlike simplifying, this leaves every constant as it is."""

from collections.abc import Iterator, Mapping

from mdp_sr.formula.expression import Formula, call
from mdp_sr.formula.simplification import multiplied


def arranged(formulas: Mapping[str, Formula]) -> dict[str, Formula]:
    """The same nodes, with no brackets in a sum and one fraction bar to a product.

    A formula that holds another whole still does.
    """
    wholes = set(formulas.values())

    def rewritten(node: Formula) -> Formula:
        if node.op in ("add", "sub"):
            return _sum([*operands(node, "add", "sub", True)])
        if node.op in ("mul", "div"):
            return _product([*operands(node, "mul", "div", True)])
        return Formula(node.op, tuple(map(rewritten, node.args))) if node.args else node

    def operands(node: Formula, op: str, inverse: str, plain: bool) -> Iterator[tuple[Formula, bool]]:
        """Each with False if it is subtracted, or divides."""
        for part, way in zip(node.args, (plain, plain == (node.op == op)), strict=True):
            if part.op in (op, inverse) and part.names and part not in wholes:
                yield from operands(part, op, inverse, way)
            else:
                yield rewritten(part), way

    return {key: rewritten(formula) for key, formula in formulas.items()}


def _sum(terms: list[tuple[Formula, bool]]) -> Formula:
    """Numbers come last, unless only a number can lead without a minus sign."""
    terms.sort(key=lambda term: not term[0].names)
    total, _ = terms.pop(next(place for place, (_, added) in enumerate(terms) if added))
    for term, added in terms:
        total = call("add" if added else "sub", total, term)
    return total


def _product(factors: list[tuple[Formula, bool]]) -> Formula:
    """Numbers come first, and then names."""
    factors.sort(key=lambda factor: (bool(factor[0].names), bool(factor[0].args)))
    top, bottom = ([factor for factor, way in factors if way == above] for above in (True, False))
    return call("div", multiplied(top), multiplied(bottom)) if bottom else multiplied(top)
