"""Short forms of what is derived from a formula, written in that formula's own parts."""

import math
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from functools import lru_cache, partial

from mdp_sr.formula.constants import is_round, with_fractions
from mdp_sr.formula.expression import Formula, call, map_args, name, number
from mdp_sr.formula.operators import BINDERS
from mdp_sr.formula.reader import parse
from mdp_sr.formula.simplification import quotient, simplify

_SUMS = ("add", "sub")
_ARITHMETIC = (*_SUMS, "mul", "div", "neg", "inv")
_LARGEST_FACTORED = 70
_DENOMINATORS = (2, 3, 4, 6, 7, 8, 9, 11, 12)


class Tidier:
    """Roots, logarithms and other functions stay as `source` has them, so that they can share a name."""

    def __init__(self, source: Formula, *, factor: bool = True) -> None:
        self._source = source
        self._rewrites = (_simplified, _one_fraction) if factor else (_simplified,)
        parts = [node for node in source.nodes(BINDERS) if node.args and (node.names or node.totals)]
        self._functions = {node for node in parts if not _is_rational(node)}
        arguments = {argument for node in self._functions for argument in node.args}
        self._groups = {node for node in parts if node.op in _SUMS or node in arguments}

    def simplified(self, formula: Formula) -> Formula:
        return _around(lambda node: node.op == "sqrt" and node in self._functions, _simplified, formula)

    def shortest(self, equals: Iterable[Formula]) -> Formula:
        """The easiest to read among these equal formulas, term by term or as one fraction."""
        return min((form for formula in equals for form in self._forms(formula)), key=self._effort)

    def _forms(self, formula: Formula) -> Iterator[Formula]:
        whole = self._functions | ({self._source} & self._groups)
        for kept in (self._functions, whole, whole | self._groups) if self._groups else (whole,):
            for rewrite in self._rewrites:
                form = _around(kept.__contains__, partial(_with_whole_factors, rewrite), formula)
                yield self._in_source_order(form)

    def _in_source_order(self, node: Formula) -> Formula:
        """Simplifying turns 1 + v into v + 1, which could then not take the name of that part."""
        if not node.args or node in self._functions or node.op in BINDERS:
            return node
        args = tuple(map(self._in_source_order, node.args))
        swapped = Formula(node.op, args[::-1])
        return swapped if node.op == "add" and swapped in self._groups else Formula(node.op, args)

    def _effort(self, node: Formula) -> float:
        """The size, less for parts that the reader has met, and more for digits and stacked fractions."""
        if node == self._source or node in self._functions:
            return 1
        if node.op == "number":
            return max(1, len(str(node)) / 4)
        stacked = node.op == "div" and any(part.op == "div" for part in node.args)
        size = 1 + 2 * stacked + 0.5 * (node.op == "div") + sum(map(self._effort, node.args))
        return 2 + size / 3 if node in self._groups else size


def _is_rational(node: Formula) -> bool:
    if node.op == "pow":
        return node.args[1].op == "number" and node.args[1].value in (-3, -2, -1, 1, 2, 3, 4)
    return node.op in _ARITHMETIC or not node.args


def _around(
    is_kept: Callable[[Formula], bool], rewrite: Callable[[Formula], Formula], formula: Formula
) -> Formula:
    """`rewrite(formula)`, which sees each kept part as a name."""
    stand_ins: dict[Formula, Formula] = {}

    def hidden(node: Formula) -> Formula:
        if is_kept(node) or node.op in BINDERS:
            return stand_ins.setdefault(node, name(f"~{len(stand_ins)}"))
        return map_args(hidden, node)

    return rewrite(hidden(formula)).substitute({stand_in.name: part for part, stand_in in stand_ins.items()})


def _simplified(formula: Formula) -> Formula:
    """With 0.8370000000000001 as 0.837."""

    def rounded(node: Formula) -> Formula:
        short = float(f"{node.value:.12g}")
        if node.op == "number" and math.isclose(short, node.value, rel_tol=4e-15):
            return number(short)
        return map_args(rounded, node)

    return rounded(simplify(simplify(formula)))  # Taking a factor out can leave like terms.


@lru_cache(maxsize=256)  # The forms of one derivative often coincide.
def _one_fraction(formula: Formula) -> Formula:
    """Over a common denominator and in factors, if it is small enough for that to be quick."""
    import sympy

    from mdp_sr.formula.symbolic import to_sympy

    def is_opaque(node: Formula) -> bool:
        return not (is_round(node.value) if node.op == "number" else node.args and _is_rational(node))

    def factored(plain: Formula) -> Formula:
        words = {f"s{place}": name(key) for place, key in enumerate(plain.names)}
        expression = to_sympy(plain.substitute({part.name: name(word) for word, part in words.items()}))
        return parse(str(sympy.factor(sympy.nsimplify(expression, rational=True)))).substitute(words)

    formula = _simplified(formula)
    if formula.size > _LARGEST_FACTORED or not any(node.op in _SUMS for node in formula.nodes()):
        return formula
    try:
        return _simplified(_around(is_opaque, factored, formula))
    except ValueError:  # It is undefined everywhere.
        return formula


def _with_whole_factors(rewrite: Callable[[Formula], Formula], formula: Formula) -> Formula:
    return _in_fractions(rewrite(formula))


def _in_fractions(node: Formula) -> Formula:
    """0.5*a/b as a/(2*b), and a third as 1/3."""
    if node.op in BINDERS:
        return node
    if node.op not in ("mul", "div"):
        return map_args(_in_fractions, node) if node.args else with_fractions(node)
    top, bottom = (node.args[0], _factors(node.args[1])) if node.op == "div" else (node, [])
    first, *rest = _factors(top)
    ratio = Fraction(first.value).limit_denominator(max(_DENOMINATORS))
    if ratio.denominator in _DENOMINATORS and math.isclose(ratio, first.value, rel_tol=1e-12):
        first, bottom = number(ratio.numerator), [number(ratio.denominator), *bottom]
        if rest and abs(first.value) == 1:
            first = rest.pop(0) if first.value > 0 else call("neg", rest.pop(0))
    return quotient([*map(_in_fractions, (first, *rest))], [*map(_in_fractions, bottom)])


def _factors(node: Formula) -> list[Formula]:
    return [*_factors(node.args[0]), node.args[1]] if node.op == "mul" else [node]
