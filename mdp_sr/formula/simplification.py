"""Shorter formulas with the same value: constants folded, like terms merged, factors cancelled or shared.

A tree is read as a sum of terms, each a coefficient times whole powers of atoms, and written out again
in a fixed order. So trees that differ only in their arrangement come out the same. The result agrees
with the input, up to rounding, wherever the input is defined; it may be defined in more places.
"""

import math
from collections import Counter
from collections.abc import Collection
from functools import reduce

from mdp_sr.formula.expression import Formula
from mdp_sr.formula.operators import OPERATORS
from mdp_sr.formula.trees import Tree, size_of, to_formula, to_tree

Atom = tuple[str, Tree]
"""A factor that is not split further, behind its sort key: its shape, and only then its constants."""
Monomial = tuple[tuple[Atom, int], ...]
Terms = dict[Monomial, float]

_LARGEST_WHOLE_POWER = 8


def simplify(formula: Formula) -> Formula:
    """An equal formula that is no larger."""
    try:
        return to_formula(Simplifier(OPERATORS)(to_tree(formula)))
    except ArithmeticError:
        return formula


class Simplifier:
    """Simplifies trees, bringing in no power or root unless it is among `operators`.

    Raises ArithmeticError for a tree with a part that is undefined everywhere, such as 1/(x - x).
    """

    def __init__(self, operators: Collection[str]) -> None:
        self._powers, self._roots = "pow" in operators, "sqrt" in operators
        self._known: dict[Tree, Terms] = {}

    def __call__(self, tree: Tree) -> Tree:
        if len(self._known) > 50_000:
            self._known.clear()
        shorter = self._write(self._factored(self._terms(tree)))
        return shorter if size_of(shorter) <= size_of(tree) else tree

    def _terms(self, tree: Tree) -> Terms:
        if type(tree) is not tuple:
            return {(((tree, tree), 1),): 1.0} if type(tree) is str else _constant(tree)
        terms = self._known.get(tree)
        if terms is None:
            terms = self._known[tree] = self._apply(tree[0], *map(self._terms, tree[1:]))
        return terms

    def _apply(self, op: str, left: Terms, right: Terms | None = None) -> Terms:
        if right is None:
            return self._apply_unary(op, left)
        if op in ("add", "sub"):
            return _sum(left, right, 1.0 if op == "add" else -1.0)
        if op in ("mul", "div"):
            return self._product([(left, 1), (right, 1 if op == "mul" else -1)])
        if _is_constant(left) and _is_constant(right):
            return _folded(op, left, right)
        if op in ("pow", "power") and _is_constant(right):
            return self._raised(op, left, right.get((), 0.0))
        return self._opaque(op, left, right)

    def _apply_unary(self, op: str, terms: Terms) -> Terms:
        if op == "neg":
            return _scaled(terms, -1.0)
        if op == "inv":
            return self._product([(terms, -1)])
        if _is_constant(terms):
            return _folded(op, terms)
        if op in ("sqrt", "log"):
            scale, monomial = self._as_product(terms)
            if scale > 0 and op == "sqrt":
                return _scaled(self._opaque(op, {monomial: 1.0}), math.sqrt(scale))
            if scale > 0:
                return _sum(self._logarithm(monomial), _constant(math.log(scale)), 1.0)
        return self._opaque(op, terms)

    def _logarithm(self, monomial: Monomial) -> Terms:
        ((_, tree), power), *others = monomial
        if not others and (power == -1 or _is_fitted_power(tree)):
            base, exponent = tree[1:] if _is_fitted_power(tree) else (tree, 1.0)
            if not (exponent % 2 == 0 or power % 2 == 0):
                return _scaled(self._terms(("log", base)), exponent * power)
        return self._opaque("log", {monomial: 1.0})

    def _raised(self, op: str, base: Terms, exponent: float) -> Terms:
        if exponent in (0, 1) or (
            op == "power" and exponent % 1 == 0 and abs(exponent) <= _LARGEST_WHOLE_POWER
        ):
            return self._product([(base, int(exponent))])
        if exponent == 0.5 and self._roots:
            return self._apply_unary("sqrt", base)
        scale, monomial = self._as_product(base)
        if scale < 0:
            return self._opaque(op, base, _constant(exponent))
        ((_, tree), power), *others = monomial
        if not others and op == "pow" and abs(power) == 1 and _is_fitted_power(tree) and tree[2] % 2:
            raised = self._raised(op, self._terms(tree[1]), power * tree[2] * exponent)
        else:
            raised = self._opaque(op, {monomial: 1.0}, _constant(exponent))
        return _scaled(raised, scale**exponent)

    def _opaque(self, op: str, *args: Terms) -> Terms:
        args = tuple(map(self._factored, args))
        return {((_atom(f"~{op}({','.join(map(_key, args))})", (op, *map(self._write, args))), 1),): 1.0}

    def _product(self, factors: list[tuple[Terms, int]]) -> Terms:
        coefficient = 1.0
        powers: dict[Atom, int] = {}
        for terms, exponent in factors:
            scale, monomial = self._as_product(terms)
            coefficient *= scale**exponent
            for atom, power in monomial:
                powers[atom] = powers.get(atom, 0) + power * exponent
        monomial = _monomial(powers)
        if len(monomial) == 1 and monomial[0][1] == 1:  # A sum on its own opens up again.
            return _scaled(self._terms(monomial[0][0][1]), coefficient)
        return _scaled(self._merged(monomial), coefficient)

    def _merged(self, monomial: Monomial) -> Terms:
        """Join square roots, and powers of one base."""
        roots = [pair for pair in monomial if type(pair[0][1]) is tuple and pair[0][1][0] == "sqrt"]
        single = [pair for pair in roots if abs(pair[1]) == 1]
        if even := next((pair for pair in roots if pair[1] % 2 == 0), None):
            return self._exchanged(monomial, [even], self._terms(even[0][1][1]), even[1] // 2)
        if len(single) > 1:
            sign = max(power for _, power in single)
            inside = self._product([(self._terms(atom[1][1]), power * sign) for atom, power in single])
            return self._exchanged(monomial, single, self._apply_unary("sqrt", inside), sign)
        for (_, tree), power in monomial:
            if _is_fitted_power(tree):
                same = [pair for pair in monomial if _base_and_exponent(pair[0][1])[0] == tree[1]]
                if len(same) > 1 or abs(power) > 1:
                    exponent = sum(_base_and_exponent(atom[1])[1] * count for atom, count in same)
                    return self._exchanged(
                        monomial, same, self._raised("pow", self._terms(tree[1]), exponent), 1
                    )
        return {monomial: 1.0}

    def _exchanged(self, monomial: Monomial, old: list[tuple[Atom, int]], new: Terms, power: int) -> Terms:
        return self._product([({tuple(pair for pair in monomial if pair not in old): 1.0}, 1), (new, power)])

    def _as_product(self, terms: Terms) -> tuple[float, Monomial]:
        terms = self._factored(terms)
        if len(terms) < 2:
            return next(((scale, monomial) for monomial, scale in terms.items()), (0.0, ()))
        # A scale taken out of the sum can merge with the product's own.
        scales = [abs(terms[monomial]) for monomial in sorted(terms) if monomial]
        scale = 1.0 if 1.0 in scales else max(scales, key=scales.count)
        if max(terms.values()) < 0:
            scale = -scale
        inner = {monomial: value / scale for monomial, value in terms.items()}
        return scale, ((_atom(f"|({_key(inner)})", self._write(inner)), 1),)

    def _factored(self, terms: Terms) -> Terms:
        """Take out shared factors, those that save most first."""
        if len(terms) < 2:
            return terms
        factors = [(atom, power > 0) for monomial in terms for atom, power in monomial]
        if len(set(factors)) == len(factors):
            return terms
        shared = [
            (-(n - 1) * (size_of(factor[0][1]) + 1), factor)
            for factor, n in Counter(factors).items()
            if n > 1
        ]
        for _, (atom, above) in sorted(shared):
            powers = {monomial: dict(monomial).get(atom, 0) for monomial in terms}
            group = [monomial for monomial, power in powers.items() if power and (power > 0) == above]
            common = min((powers[monomial] for monomial in group), key=abs)
            inner = {_monomial({**dict(m), atom: powers[m] - common}): terms[m] for m in group}
            joined = self._product([({((atom, common),): 1.0}, 1), (inner, 1)])
            result = _sum({m: value for m, value in terms.items() if m not in group}, joined, 1.0)
            if len(result) < len(terms) and size_of(self._write(result)) <= size_of(self._write(terms)):
                return self._factored(result)
        return terms

    def _write(self, terms: Terms) -> Tree:
        by_scale: dict[float, list[Monomial]] = {}
        for monomial in sorted(terms):
            if monomial:
                by_scale.setdefault(abs(terms[monomial]), []).append(monomial)
        parts: list[tuple[float, Monomial]] = []
        for scale, group in by_scale.items():
            if len(group) == 1 or scale == 1:
                parts += [(terms[monomial], monomial) for monomial in group]
            else:
                scale = math.copysign(scale, max(terms[monomial] for monomial in group))
                inner = self._write({monomial: terms[monomial] / scale for monomial in group})
                parts.append((scale, ((("", inner), 1),)))
        if () in terms or not terms:
            parts.append((terms.get((), 0.0), ()))
        # Lead with a term that needs no minus sign of its own.
        first = min(parts, key=lambda part: (part[0] < 0, part[0] == -1 and bool(part[1])))
        parts.remove(first)
        tree = self._write_product(*first)
        for scale, monomial in parts:
            tree = ("add" if scale > 0 else "sub", tree, self._write_product(abs(scale), monomial))
        return tree

    def _write_product(self, scale: float, monomial: Monomial) -> Tree:
        factors = [(tree, power) for (_, tree), power in monomial]
        if scale < 0:
            for index, (tree, power) in enumerate(factors):
                if power % 2 and type(tree) is tuple and tree[0] == "sub":
                    factors[index], scale = (("sub", tree[2], tree[1]), power), -scale
                    break
        above: list[Tree] = []
        below: list[Tree] = []
        for tree, power in factors:
            repeated = [("power", tree, float(abs(power)))] if self._powers else [tree] * abs(power)
            (above if power > 0 else below).extend(repeated if abs(power) > 1 else [tree])
        if abs(scale) != 1 or not above:
            above.insert(0, scale)
        elif scale < 0:
            above[0] = ("neg", above[0])
        return ("div", _multiplied(above), _multiplied(below)) if below else _multiplied(above)


def _multiplied(factors: list[Tree]) -> Tree:
    return reduce(lambda left, right: ("mul", left, right), factors)


def _monomial(powers: dict[Atom, int]) -> Monomial:
    return tuple(sorted(pair for pair in powers.items() if pair[1]))


def _key(terms: Terms) -> str:
    """The shape of a sum as text, without its constants."""
    return "".join(
        ("+" if terms[monomial] > 0 else "-")
        + ("" if abs(terms[monomial]) == 1 else "#")
        + "".join(f"{key.partition(' ')[0]}^{power}" for (key, _), power in monomial)
        for monomial in sorted(terms)
    )


def _atom(shape: str, tree: Tree) -> Atom:
    return f"{shape} {tree}", tree


def _constant(value: float) -> Terms:
    return _scaled({(): 1.0}, value)


def _is_constant(terms: Terms) -> bool:
    return not any(terms)


def _is_fitted_power(tree: Tree) -> bool:
    return type(tree) is tuple and tree[0] == "pow" and type(tree[2]) is float


def _base_and_exponent(tree: Tree) -> tuple[Tree, float]:
    return tree[1:] if _is_fitted_power(tree) else (tree, 1.0)


def _folded(op: str, *args: Terms) -> Terms:
    return _constant(float(to_formula((op, *(terms.get((), 0.0) for terms in args))).evaluate({})))


def _scaled(terms: Terms, factor: float) -> Terms:
    if not math.isfinite(factor):
        raise ArithmeticError("the formula is undefined everywhere")
    return {monomial: value * factor for monomial, value in terms.items() if value * factor}


def _sum(left: Terms, right: Terms, sign: float) -> Terms:
    total = dict(left)
    for monomial, value in right.items():
        total[monomial] = total.get(monomial, 0.0) + sign * value
    return {monomial: value for monomial, value in total.items() if value}
