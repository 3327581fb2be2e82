"""Keeping formulas dimensionally consistent, with ratios derived from the declared units."""

import itertools
import math
import random
from collections.abc import Mapping, Sequence
from functools import reduce

from mdp_sr.formula.trees import Tree
from mdp_sr.formula.units import Unit, unit_text
from mdp_sr.runtime import InputError

_ONE = 720
"""The code of the exponent 1, so that halves, thirds and fifths are whole numbers too."""
_FIELD = 2**32
_MOST_PRODUCTS = 30_000

Product = tuple[tuple[str, int], ...]
"""Names, each with the exponent 1 or -1, and repeated for higher powers."""


class Dimensions:
    """Units as integer codes that add under multiplication, with 0 for a pure number."""

    def __init__(self, names: Sequence[str], units: Mapping[str, Unit], result: Unit) -> None:
        bases = sorted({base for unit in (*units.values(), result) for base in unit})

        def code(unit: Unit) -> int:
            return sum(round(power * _ONE) * _FIELD ** bases.index(base) for base, power in unit.items())

        self.units = {name: code(units.get(name, {})) for name in names}
        self.result = code(result)
        self._shortest: dict[int, list[Product]] = {}
        self.groups: list[Tree] = []
        """The pure numbers that are products of the names, and hold no smaller such product."""
        self._find_products()
        if self.convert(1.0, 0, self.result, random.Random(0)) is None:
            raise InputError(f"no product of the inputs has the unit {unit_text(result)}: check the units")

    def _find_products(self) -> None:
        factors = [(name, sign) for sign in (1, -1) for name, unit in self.units.items() if unit]
        pure: list[Product] = []
        for degree in range(1, 7):
            if degree > 2 and math.comb(len(factors) + degree - 1, degree) > _MOST_PRODUCTS:
                break
            for product in itertools.combinations_with_replacement(factors, degree):
                if len(set(product)) > len(dict(product)):
                    continue
                unit = sum(sign * self.units[name] for name, sign in product)
                if unit:
                    known = self._shortest.setdefault(unit, [])
                    if not known or len(known[0]) == degree:
                        known.append(product)
                elif product[0][1] > 0 and not any(_holds(product, other) for other in pure):
                    pure.append(product)
        # Long groups are products of short ones, unless they bring in a name that those lack.
        covered: set[str] = set()
        for degree, same in itertools.groupby(pure, len):
            kept = [product for product in same if degree <= 3 or not covered.issuperset(dict(product))]
            covered.update(name for product in kept for name, _ in product)
            self.groups += [_times(product[0][0], product[1:]) for product in kept]

    def of(self, tree: Tree) -> int:
        """The unit of a consistent tree."""
        if type(tree) is not tuple:
            return self.units.get(tree, 0)
        op, first = tree[0], self.of(tree[1])
        if op in ("mul", "div"):
            return first + self.of(tree[2]) * (1 if op == "mul" else -1)
        if op == "power":
            return _raised(first, tree[2]) or 0
        return -first if op == "inv" else first // 2 if op == "sqrt" else first

    def convert(self, tree: Tree, unit: int, wanted: int, rng: random.Random) -> Tree | None:
        """`tree` times one of the shortest products that give it the unit `wanted`, if there is any."""
        if unit == wanted:
            return tree
        if products := self._shortest.get(wanted - unit):
            return _times(tree, rng.choice(products))
        if products := self._shortest.get(2 * (wanted - unit)):
            return ("mul", tree, ("sqrt", _times(1.0, rng.choice(products))))
        return None

    def repair(self, tree: Tree, rng: random.Random) -> Tree:
        """Mend every place where units do not add up; ArithmeticError if one cannot be mended."""

        def converted(part: tuple[Tree, int], wanted: int) -> Tree:
            mended = self.convert(*part, wanted, rng)
            if mended is None:
                raise ArithmeticError("the units cannot be mended")
            return mended

        def visit(node: Tree) -> tuple[Tree, int]:
            if type(node) is not tuple:
                return node, self.units.get(node, 0)
            op, (left, unit) = node[0], visit(node[1])
            if len(node) == 2:
                if op in ("log", "exp", "lambertw") or (op == "sqrt" and _raised(unit, 0.5) is None):
                    return (op, converted((left, unit), 0)), 0
                return (op, left), -unit if op == "inv" else unit // 2 if op == "sqrt" else unit
            right, other = visit(node[2])
            if op in ("mul", "div"):
                return (op, left, right), unit + other if op == "mul" else unit - other
            if op in ("pow", "power"):
                fixed = type(right) is float and (op == "power" or unit)
                if fixed and (power := _raised(unit, right)) is not None:
                    return ("power", left, right), power
                return ("pow", converted((left, unit), 0), converted((right, other), 0)), 0
            if unit != other and rng.random() < 0.5:
                return (op, converted((left, unit), other), right), other
            return (op, left, converted((right, other), unit)), unit

        return converted(visit(tree), self.result)


def _raised(unit: int, exponent: float) -> int | None:
    """The code of unit**exponent, or None if the codes cannot hold it exactly."""
    result, place = 0, 1
    while unit:
        power = (unit + _FIELD // 2) % _FIELD - _FIELD // 2
        raised = power * exponent
        if not abs(raised) < 100 * _ONE or abs(raised - round(raised)) > 1e-10:
            return None
        result, place, unit = result + round(raised) * place, place * _FIELD, (unit - power) // _FIELD
    return result


def _holds(product: Product, part: Product) -> bool:
    """Whether `part`, or its inverse, is a factor of `product`."""
    return any(
        all(product.count((name, flip * sign)) >= part.count((name, sign)) for name, sign in part)
        for flip in (1, -1)
    )


def _times(tree: Tree, product: Product) -> Tree:
    return reduce(lambda left, factor: ("mul" if factor[1] > 0 else "div", left, factor[0]), product, tree)
