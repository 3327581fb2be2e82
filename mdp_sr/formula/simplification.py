"""Shorter formulas with the same value: constants folded, like terms merged, factors cancelled or shared.

A tree is read as a sum of terms, each a coefficient times whole powers of atoms, and written out again
in a fixed order. So trees that differ only in their arrangement come out the same. The result agrees
with the input, up to rounding, wherever the input is defined; it may be defined in more places.
"""

import math
from collections import Counter
from collections.abc import Collection
from functools import reduce

from mdp_sr.formula.constants import is_round
from mdp_sr.formula.expression import Formula, call, number
from mdp_sr.formula.operators import OPERATORS

Atom = tuple[str, Formula]
"""A factor that is not split further, behind its sort key: its shape, and only then its constants."""
Monomial = tuple[tuple[Atom, int], ...]
Terms = dict[Monomial, float]

_LARGEST_WHOLE_POWER = 8


def simplify(formula: Formula) -> Formula:
    """Cancel and factor, as the search does.

    Parameters
    ----------
    formula : Formula

    Returns
    -------
    Formula
        No larger, and equal wherever `formula` is defined.

    Examples
    --------
    >>> mdp_sr.simplify(mdp_sr.parse("lam*mu/mu + lam"))
    Formula('2*lam')
    """
    try:
        return Simplifier(OPERATORS)(formula)
    except ArithmeticError:
        return formula


class Simplifier:
    """Simplifies trees, bringing in no power or root unless it is among `operators`.

    Raises ArithmeticError for a tree with a part that is undefined everywhere, such as 1/(x - x).
    """

    def __init__(self, operators: Collection[str]) -> None:
        self._powers, self._roots = "pow" in operators, "sqrt" in operators
        self._known: dict[Formula, Terms] = {}

    def __call__(self, tree: Formula) -> Formula:
        if len(self._known) > 50_000:
            self._known.clear()
        shorter = self._write(self._factored(self._terms(tree)))
        return shorter if shorter.size <= tree.size else tree

    def _terms(self, tree: Formula) -> Terms:
        if not tree.args:
            return {(((tree.name, tree), 1),): 1.0} if tree.name else _constant(tree.value)
        if tree.op not in OPERATORS:
            return {(((str(tree), tree), 1),): 1.0}
        terms = self._known.get(tree)
        if terms is None:
            terms = self._known[tree] = self._apply(tree.op, *map(self._terms, tree.args))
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
        if op == "pow" and _is_constant(right):
            return self._raised(left, right.get((), 0.0))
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
            if _stays_inside(terms, 0.5 if op == "sqrt" else math.nan) and scale != 1:
                return self._opaque(op, terms)
            if scale > 0 and op == "sqrt":
                return _scaled(self._opaque(op, {monomial: 1.0}), math.sqrt(scale))
            if scale > 0:
                return _sum(self._logarithm(monomial), _constant(math.log(scale)), 1.0)
        return self._opaque(op, terms)

    def _logarithm(self, monomial: Monomial) -> Terms:
        ((_, tree), power), *others = monomial
        if not others and (power == -1 or _is_fitted_power(tree)):
            base, exponent = _base_and_exponent(tree)
            if not (exponent % 2 == 0 or power % 2 == 0):
                return _scaled(self._terms(call("log", base)), exponent * power)
        return self._opaque("log", {monomial: 1.0})

    def _raised(self, base: Terms, exponent: float) -> Terms:
        if exponent % 1 == 0 and abs(exponent) <= _LARGEST_WHOLE_POWER:
            return self._product([(base, int(exponent))])
        if exponent == 0.5 and self._roots:
            return self._apply_unary("sqrt", base)
        scale, monomial = self._as_product(base)
        if scale < 0 or (scale != 1 and _stays_inside(base, exponent)):
            return self._opaque("pow", base, _constant(exponent))
        ((_, tree), power), *others = monomial
        if not others and abs(power) == 1 and _is_fitted_power(tree):
            raised = self._raised(self._terms(tree.args[0]), power * tree.args[1].value * exponent)
        else:
            raised = self._opaque("pow", {monomial: 1.0}, _constant(exponent))
        return _scaled(raised, scale**exponent)

    def _opaque(self, op: str, *args: Terms) -> Terms:
        args = tuple(map(self._factored, args))
        return {((_atom(f"~{op}({','.join(map(_key, args))})", call(op, *map(self._write, args))), 1),): 1.0}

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
        roots = [pair for pair in monomial if pair[0][1].op == "sqrt"]
        single = [pair for pair in roots if abs(pair[1]) == 1]
        if even := next((pair for pair in roots if pair[1] % 2 == 0), None):
            return self._exchanged(monomial, [even], self._terms(even[0][1].args[0]), even[1] // 2)
        if len(single) > 1:
            sign = max(power for _, power in single)
            inside = self._product([(self._terms(atom[1].args[0]), power * sign) for atom, power in single])
            return self._exchanged(monomial, single, self._apply_unary("sqrt", inside), sign)
        for (_, tree), power in monomial:
            if _is_fitted_power(tree):
                same = [pair for pair in monomial if _base_and_exponent(pair[0][1])[0] == tree.args[0]]
                if len(same) > 1 or abs(power) > 1:
                    exponent = sum(_base_and_exponent(atom[1])[1] * count for atom, count in same)
                    raised = self._raised(self._terms(tree.args[0]), exponent)
                    return self._exchanged(monomial, same, raised, 1)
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
        if not any(value % 0.25 for value in terms.values()) and terms.get((), 0.0) / scale % 0.25:
            scale = 1.0  # 6*x + 2 reads better than 6*(x + 1/3).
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
            (-(n - 1) * (factor[0][1].size + 1), factor) for factor, n in Counter(factors).items() if n > 1
        ]
        for _, (atom, above) in sorted(shared):
            powers = {monomial: dict(monomial).get(atom, 0) for monomial in terms}
            group = [monomial for monomial, power in powers.items() if power and (power > 0) == above]
            common = min((powers[monomial] for monomial in group), key=abs)
            inner = {_monomial({**dict(m), atom: powers[m] - common}): terms[m] for m in group}
            joined = self._product([({((atom, common),): 1.0}, 1), (inner, 1)])
            result = _sum({m: value for m, value in terms.items() if m not in group}, joined, 1.0)
            if len(result) < len(terms) and self._write(result).size <= self._write(terms).size:
                return self._factored(result)
        return terms

    def _write(self, terms: Terms) -> Formula:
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
            tree = call("add" if scale > 0 else "sub", tree, self._write_product(abs(scale), monomial))
        return tree

    def _write_product(self, scale: float, monomial: Monomial) -> Formula:
        factors = [(tree, power) for (_, tree), power in monomial]
        if scale < 0:
            for index, (tree, power) in enumerate(factors):
                if power % 2 and tree.op == "sub":
                    factors[index], scale = (call("sub", *tree.args[::-1]), power), -scale
                    break
        above: list[Formula] = []
        below: list[Formula] = []
        for tree, power in factors:
            repeated = [call("pow", tree, number(abs(power)))] if self._powers else [tree] * abs(power)
            (above if power > 0 else below).extend(repeated if abs(power) > 1 else [tree])
        if abs(scale) != 1 or not above:
            above.insert(0, number(scale))
        elif scale < 0:
            above[0] = call("neg", above[0])
        return quotient(above, below)


def multiplied(factors: list[Formula]) -> Formula:
    return reduce(lambda left, right: call("mul", left, right), factors)


def quotient(above: list[Formula], below: list[Formula]) -> Formula:
    return call("div", multiplied(above), multiplied(below)) if below else multiplied(above)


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


def _atom(shape: str, tree: Formula) -> Atom:
    return f"{shape} {tree}", tree


def _constant(value: float) -> Terms:
    return _scaled({(): 1.0}, value)


def _is_constant(terms: Terms) -> bool:
    return not any(terms)


def _stays_inside(terms: Terms, exponent: float) -> bool:
    """Whether taking a factor out of a power or a logarithm would spoil round constants, as in sqrt(2*x)."""
    scales = [abs(scale) for scale in terms.values()]
    return all(map(is_round, scales)) and not (len(scales) == 1 and is_round(scales[0] ** exponent))


def _is_fitted_power(tree: Formula) -> bool:
    return tree.op == "pow" and tree.args[1].op == "number" and tree.args[1].value % 1 != 0


def _base_and_exponent(tree: Formula) -> tuple[Formula, float]:
    return (tree.args[0], tree.args[1].value) if _is_fitted_power(tree) else (tree, 1.0)


def _folded(op: str, *args: Terms) -> Terms:
    return _constant(float(call(op, *(number(terms.get((), 0.0)) for terms in args)).evaluate({})))


def _scaled(terms: Terms, factor: float) -> Terms:
    if not math.isfinite(factor):
        raise ArithmeticError("the formula is undefined everywhere")
    return {monomial: value * factor for monomial, value in terms.items() if value * factor}


def _sum(left: Terms, right: Terms, sign: float) -> Terms:
    total = dict(left)
    for monomial, value in right.items():
        total[monomial] = total.get(monomial, 0.0) + sign * value
    return {monomial: value for monomial, value in total.items() if value}
