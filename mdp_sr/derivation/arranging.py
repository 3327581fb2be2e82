"""A rational function as a short formula: in factors, or collected by its variables."""

import functools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

from flint import fmpq

from mdp_sr.derivation.algebra import ONE, ZERO, Rational, variable
from mdp_sr.formula import Formula, call, number

Terms = list[tuple[int, Formula]]
"""A sum: each term behind its sign."""
_SEARCHED = 12
"""Up to so many terms, it is collected by each variable in turn."""


def folded(op: str, parts: Iterable[Formula]) -> Formula:
    return functools.reduce(functools.partial(call, op), parts)


def constant_term(value: float) -> Terms:
    return [(1 if value > 0 else -1, number(abs(value)))] if value else []


def added(terms: Terms) -> Formula:
    if not terms:
        return number(0)
    lead = next((place for place, (sign, _) in enumerate(terms) if sign > 0), 0)
    sign, total = terms[lead]
    if sign < 0:
        total = _negative(total)
    for sign, term in terms[:lead] + terms[lead + 1 :]:
        total = call("add" if sign > 0 else "sub", total, term)
    return total


def _negative(term: Formula) -> Formula:
    if term.op in ("mul", "div"):
        return call(term.op, _negative(term.args[0]), term.args[1])
    return number(-term.value) if term.op == "number" else call("neg", term)


def terms_of(total: Formula) -> Terms:
    if total.op in ("add", "sub"):
        return [*terms_of(total.args[0]), (1 if total.op == "add" else -1, total.args[1])]
    return [] if total == number(0) else [(1, total)]


class Arranger:
    """`names` has a formula for each slot, and `powers` a base and an exponent for those that are powers.

    Each factor is turned so that it is positive at `values`, which gives 1 - rho and not rho - 1. Unless it
    `searches`, it takes the first arrangement.
    """

    def __init__(
        self,
        names: Mapping[int, Formula],
        powers: Mapping[int, tuple[Formula, Rational]],
        values: Sequence[fmpq],
        searches: bool = True,
    ) -> None:
        self._names, self._powers, self._values, self._searches = names, powers, values, searches
        self.terms = functools.cache(self._terms)

    def __call__(self, value: Rational) -> Formula:
        return added(self.terms(value))

    def _terms(self, value: Rational) -> Terms:
        if not value:
            return []
        if not self._searches:
            return next(self._arrangements(value))
        return min(self._arrangements(value), key=lambda terms: sum(1 + term.size for _, term in terms))

    def _arrangements(self, value: Rational) -> Iterator[Terms]:
        constant, factors = value.factors()
        if not (len(factors) == 1 and factors[0][1] == 1 and len(value) > 1):
            yield [self._product(constant, factors)]
            root = math.prod((factor ** (power // 2) for factor, power in factors), start=ONE)
            halves = [math.isqrt(abs(int(side))) for side in (constant.p, constant.q)]
            if len(root) > 1 and value == (root := root * halves[0] / halves[1]) ** 2:
                root = root if root.top(*self._values) * root.bottom(*self._values) > 0 else -root
                yield [(1, call("pow", self(root), number(2)))]
        # Powers and sums first, and then the parameters from the last, which are mostly the prices.
        slots = sorted(value.numerator.slots, reverse=True)
        slots = [slot for slot in slots if sum(map(bool, value.coefficients(slot))) > 1]
        if len(factors) > 1 and len(value) > _SEARCHED:
            slots = [slot for slot in slots if slot not in value.denominator.slots][: 3 * (len(value) < 60)]
        elif len(value) > _SEARCHED:
            slots = slots[:1]
        for slot in slots:
            parts = reversed(list(enumerate(value.coefficients(slot))))
            yield [term for power, part in parts for term in self.terms(part * variable(slot) ** power)]

    def _product(self, constant: fmpq, factors: list[tuple[Rational, int]]) -> tuple[int, Formula]:
        exponents: dict[Formula, Rational] = {}
        sides: dict[Formula, int] = {}
        for factor, power in sorted(factors, key=lambda pair: (len(pair[0]), min(pair[0].slots))):
            if len(factor) == 1:
                (slot,) = factor.slots
                base, exponent = self._powers.get(slot) or (self._names[slot], ONE)
                if slot in self._powers:  # Below the line it could overflow, where above it underflows.
                    sides[base] = sides.get(base, 0) + power
            else:
                sign = -1 if factor.value(self._values) < 0 else 1
                base, exponent, constant = self(factor * sign), ONE, constant * sign ** abs(power)
            exponents[base] = exponents.get(base, ZERO) + exponent * power
        sign, constant = 1 if constant > 0 else -1, abs(constant)
        if not exponents and constant.q in (2, 4):
            return sign, number(float(constant))
        above, below = ([number(int(side))] if side != 1 else [] for side in (constant.p, constant.q))
        for base, exponent in exponents.items():
            is_above = (sides.get(base) or exponent.number) > 0
            side, exponent = (above, exponent) if is_above else (below, -exponent)
            if exponent:
                side.append(base if exponent == ONE else call("pow", base, self(exponent)))
        top = folded("mul", above or [number(1)])
        return sign, call("div", top, folded("mul", below)) if below else top
