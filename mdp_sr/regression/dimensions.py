"""The units of a formula's inputs, and the pure numbers that follow from them."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial, reduce

from mdp_sr.formula import Formula, call, name, number
from mdp_sr.formula.simplification import multiplied
from mdp_sr.formula.units import Unit, unit_text
from mdp_sr.runtime import InputError

_ONE = 720
"""The code of the exponent 1, so that halves, thirds and fifths are whole numbers too."""
_MOST_PRODUCTS = 30_000

Product = tuple[tuple[str, int], ...]
"""Names, each with the exponent 1 or -1, and repeated for higher powers."""


class Dimensions:
    """Units as codes that add under multiplication, with 0 for a pure number. A float holds each exactly."""

    def __init__(self, names: Sequence[str], units: Mapping[str, Unit], result: Unit) -> None:
        bases = sorted({base for unit in (*units.values(), result) for base in unit})
        # No small combination of these weights is zero.
        weights = {base: int(2**32 * math.exp(math.sqrt(place) / 3)) for place, base in enumerate(bases)}

        def code(unit: Unit) -> int:
            return sum(round(power * _ONE) * weights[base] for base, power in unit.items())

        self.units = {key: code(units.get(key, {})) for key in names}
        self.result = code(result)
        self.shortest: dict[int, list[Product]] = {}
        self._groups: list[Product] = []
        self._find_products()
        self.groups = [*map(_multiplied, self._groups)]
        """The pure numbers that are products of the names, and hold no smaller such product."""
        if self.result and not {self.result, 2 * self.result} & self.shortest.keys():
            raise InputError(f"no product of the inputs has the unit {unit_text(result)}: check the units")

    def _find_products(self) -> None:
        factors = [(key, sign) for sign in (1, -1) for key, unit in self.units.items() if unit]
        pure: list[Product] = []
        for degree in range(1, 7):
            if degree > 2 and math.comb(len(factors) + degree - 1, degree) > _MOST_PRODUCTS:
                break
            for product in itertools.combinations_with_replacement(factors, degree):
                if len(set(product)) > len(dict(product)):
                    continue
                unit = sum(sign * self.units[key] for key, sign in product)
                if unit:
                    known = self.shortest.setdefault(unit, [])
                    if not known or len(known[0]) == degree:
                        known.append(product)
                elif product[0][1] > 0 and not any(_holds(product, other) for other in pure):
                    pure.append(product)
        # Long groups are products of short ones, unless they bring in a name that those lack.
        covered: set[str] = set()
        for degree, same in itertools.groupby(pure, len):
            kept = [product for product in same if degree <= 3 or not covered.issuperset(dict(product))]
            covered.update(key for product in kept for key, _ in product)
            self._groups += kept

    def binomials(self, operators: Sequence[str]) -> Iterator[Formula]:
        """Each sum or difference of two pure numbers, with common factors taken out, and one over it.

        Enumeration by length would reach these late, and write them with more nodes than they need.
        """
        pure = [((key, 1),) for key, unit in self.units.items() if not unit] + self._groups
        terms = [Counter(product) for group in pure for product in (group, _inverse(group))]
        for place, term in enumerate(terms):
            for other, operator in itertools.product([Counter(), *terms[:place]], operators):
                common = tuple((term & other).elements())
                rests = (tuple(rest.elements()) for rest in (term - other, other - term))
                bracket = call(operator, *map(_multiplied, rests))
                yield _multiplied(common, bracket)
                yield call("div", _multiplied(_inverse(common)), bracket)

    def scales(self) -> list[Formula]:
        """The shortest formulas that have the result's unit."""
        if not self.result:
            return [number(1)]
        if self.result in self.shortest:
            return [*map(_multiplied, self.shortest[self.result])]
        return [call("sqrt", _multiplied(product)) for product in self.shortest[2 * self.result]]


def _holds(product: Product, part: Product) -> bool:
    """Whether `part`, or its inverse, is a factor of `product`."""
    return any(
        all(product.count((key, flip * sign)) >= part.count((key, sign)) for key, sign in part)
        for flip in (1, -1)
    )


def _inverse(product: Product) -> Product:
    return tuple((key, -sign) for key, sign in product)


def _multiplied(product: Product, *more: Formula) -> Formula:
    above = [name(key) for key, sign in product if sign > 0] + [*more]
    top = multiplied(above or [number(1)])
    return reduce(partial(call, "div"), (name(key) for key, sign in product if sign < 0), top)
