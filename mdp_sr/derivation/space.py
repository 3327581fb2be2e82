"""The parameters and thresholds as variables: their bounds, what is assumed of them, and sample values."""

import copy
import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from flint import fmpq

from mdp_sr.derivation.algebra import LEVEL, ONE, SLOTS, ZERO, OutOfReach, Rational, exact, sign_of, variable
from mdp_sr.models import Model

Values = list[fmpq]
"""A number for each slot."""


class Root(NamedTuple):
    """The smaller root of a quadratic. It has the slot of a parameter that the quadratic is linear in."""

    slot: int
    coefficients: list[Rational]
    """From the constant up, with the slots as they were before. The middle one is negative."""


class NeedsRoot(OutOfReach):
    """A characteristic polynomial, in the slot LEVEL, has a quadratic factor."""

    def __init__(self, quadratic: Rational) -> None:
        super().__init__("a characteristic root in it is irrational, and no parameter can give way to it")
        self.quadratic = quadratic


class Space:
    def __init__(self, model: type[Model], instances: Sequence[Mapping[str, float]]) -> None:
        self.parameters = model.parameters
        self.slots = {key: slot for slot, key in enumerate([*model.parameters, *model.thresholds], LEVEL + 1)}
        if len(self.slots) > SLOTS // 2:
            raise OutOfReach(f"it has more than {SLOTS // 2} parameters")
        self.values = {key: variable(slot) for key, slot in self.slots.items()}
        self._by_slot = {self.slots[key]: p for key, p in model.parameters.items()}
        self.thresholds = [self.slots[key] for key in model.thresholds]
        self.whole = [slot for slot, p in self._by_slot.items() if p.integer] + self.thresholds
        self.roots: list[Root] = []
        self.assumed: list[Rational] = []
        """Irreducible polynomials that must be positive."""
        self.declared = 0
        """So many of them, from the first, are the model's own."""
        discount = model.discount_factor or model.discount_rate
        self._discount = model.expand(discount).names if discount else ()
        self._instances = instances
        self.samples = [self.point(instance) for instance in instances]

    def at(self, values: Values) -> "Space":
        """One instance with its levels: every name is a number."""
        fixed = copy.copy(self)
        fixed.values = {key: Rational(value.value(values)) for key, value in self.values.items()}
        fixed.whole, fixed.samples = [], [values]
        return fixed

    def point(self, instance: Mapping[str, float]) -> Values:
        """Under a root, the instance moves by a hair, so that the root is a fraction."""
        values = [fmpq(0)] * SLOTS
        for key, value in instance.items():
            values[self.slots[key]] = exact(float(value))
        for slot, coefficients in self.roots:
            c, b, a = (float(part.value(values)) for part in coefficients)
            if b * b < 4 * a * c:
                raise OutOfReach("its characteristic roots are not real")
            root = Fraction(2 * c / (math.sqrt(b * b - 4 * a * c) - b)).limit_denominator(10**7)
            values[slot] = fmpq(root.numerator, root.denominator)
        return values

    def instance(self, values: Values) -> dict[str, float]:
        return {key: float(self.values[key].value(values)) for key in self.parameters}

    def holds(self, values: Values) -> bool:
        return all(polynomial.value(values) > 0 for polynomial in self.assumed)

    def name_root(self, quadratic: Rational) -> bool:
        """Whether a parameter gave way, the discount if it can. All must then be derived again."""
        parts, taken = quadratic.coefficients(LEVEL), {*self.whole, *(root.slot for root in self.roots)}
        free = [key for key in self.parameters if self.slots[key] in quadratic.slots - taken]
        for key in sorted(free, key=lambda key: (key not in self._discount, -self.slots[key])):
            slot = self.slots[key]
            if parts[1] and not quadratic.slots & {*self.whole} and (value := quadratic.solved_for(slot)):
                sign = -sign_of(parts[1].value(self.samples[0]))
                self.roots.append(Root(slot, [part * sign for part in parts]))
                value = value.put(LEVEL, variable(slot))
                self.values = {other: old.put(slot, value) for other, old in self.values.items()}
                self.samples, self.assumed = [self.point(each) for each in self._instances], []
                return True
        return False

    def without_root(self, value: Rational) -> Rational | None:
        """If the only root cancels: the value, with the parameter that gave way back in its slot."""
        if len(self.roots) != 1 or (slot := self.roots[0].slot) not in value.slots:
            return None
        (c, b, a), sides = self.roots[0].coefficients, []
        for side in (value.numerator, value.denominator):
            plain = times_root = ZERO  # Horner's rule, modulo the quadratic.
            for part in reversed(side.coefficients(slot)):
                plain, times_root = part - times_root * c / a, plain - times_root * b / a
            sides.append((plain, times_root))
        (p, q), (r, s) = sides
        return None if p * s != q * r else p / r if r else q / s

    def known_sign(self, value: Rational, ties: Mapping[int, Rational] = {}) -> int:
        """What follows from the parameters' bounds and the assumptions, or 0."""
        number, factors = value.factors()
        signs = (self._known(factor, ties) ** abs(power) for factor, power in factors)
        return sign_of(number) * math.prod(signs)

    def assumed_sign(self, value: Rational, ties: Mapping[int, Rational] = {}) -> int:
        """A factor whose sign is not known is assumed to have the one that most of the design gives it."""
        for factor, _ in value.factors()[1]:
            if not self._known(factor, ties):
                if not factor.slots <= self._by_slot.keys():
                    raise OutOfReach("a condition in it is no comparison of the level with a whole number")
                votes = sum(sign_of(factor.value(values)) for values in self.samples)
                self.assumed.append(factor if votes > 0 else -factor)
        return self.known_sign(value, ties)

    def _known(self, factor: Rational, ties: Mapping[int, Rational]) -> int:
        if sign := self._evident(factor):
            return sign
        for assumed in self.assumed:
            assumed = assumed.put_all(ties)
            if factor.slots <= assumed.slots and (sign := self._evident(assumed / factor)):
                return sign
            for slot in assumed.slots & factor.slots if len(assumed) == 2 else ():  # From b > a, b = a + t.
                parts = assumed.coefficients(slot)
                if len(parts) == 2 and self._evident(parts[1]) > 0 and self._is_any_positive(slot):
                    moved = factor.put(slot, variable(slot) - parts[0] / parts[1])
                    if sign := self._evident(moved):
                        return sign
        return 0

    def _is_any_positive(self, slot: int) -> bool:
        p = self._by_slot.get(slot)
        return p is not None and not (p.integer or p.at_least) and math.isinf(min(p.at_most, p.below))

    def _evident(self, value: Rational) -> int:
        """With each parameter written in a number from 0 to infinity, all coefficients have one sign."""
        if not value.slots <= self._by_slot.keys() - {root.slot for root in self.roots}:
            return 0
        for slot in value.slots:
            p, free = self._by_slot[slot], variable(slot)
            low, high = float(p.integer) if p.at_least is None else p.at_least, min(p.at_most, p.below)
            if math.isinf(low):
                return 0
            step = free if math.isinf(high) else free / (ONE + free) * Rational(exact(float(high - low)))
            value = value.put(slot, step + Rational(exact(float(low))))
        signs = [{sign_of(c) for c in side.coeffs()} for side in (value.top, value.bottom)]
        return math.prod(min(side) if len(side) == 1 else 0 for side in signs)
