"""Rational functions of numbered variables, and linear equations over them."""

from __future__ import annotations

import functools
import time
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from typing import Any

from flint import fmpq, fmpq_mpoly_ctx

from mdp_sr.runtime import InputError

SLOTS = 48
LEVEL = 0
"""The slot of the long state variable. The parameters and thresholds follow, and then the sequences."""
SPARE = SLOTS - 1
_MOST_TERMS = 20_000
_RING = fmpq_mpoly_ctx.get(("x", SLOTS), "lex")
_VARIABLES, _UNIT = _RING.gens(), _RING.constant(1)


class OutOfReach(InputError):
    """Why the method does not apply to a model."""


class Budget:
    """Of processor time, so that a busy machine gives the same result."""

    def __init__(self, seconds: float) -> None:
        self._end = time.process_time() + seconds

    @property
    def passed(self) -> bool:
        return time.process_time() > self._end


class Rational:
    """A quotient of polynomials in lowest terms."""

    def __init__(self, top: Any, bottom: Any = _UNIT) -> None:
        if isinstance(top, int | fmpq):
            top = _RING.constant(top)
        if bottom is not _UNIT and bottom.is_constant():
            top, bottom = top / bottom, _UNIT
        elif bottom is not _UNIT:
            if len(top) + len(bottom) > _MOST_TERMS:
                raise OutOfReach(f"its formulas grow past {_MOST_TERMS:,} terms")
            common = top.gcd(bottom) * bottom.leading_coefficient()
            top, bottom = top / common, bottom / common
        self.top, self.bottom = top, bottom
        self._slots: frozenset[int] | None = None

    def __add__(self, other: Rational | int) -> Rational:
        other = _rational(other)
        if self.bottom is other.bottom or self.bottom == other.bottom:
            return Rational(self.top + other.top, self.bottom)
        common = self.bottom.gcd(other.bottom)
        left, right = self.bottom / common, other.bottom / common
        return Rational(self.top * right + other.top * left, self.bottom * right)

    def __mul__(self, other: Rational | int) -> Rational:
        other = _rational(other)
        if other.bottom is _UNIT:
            return Rational(self.top * other.top, self.bottom)
        return Rational(self.top * other.top, self.bottom * other.bottom)

    def __neg__(self) -> Rational:
        return Rational(-self.top, self.bottom)

    def __sub__(self, other: Rational | int) -> Rational:
        return self + -other

    def __truediv__(self, other: Rational | int) -> Rational:
        if not (other := _rational(other)):
            raise ZeroDivisionError
        return Rational(self.top * other.bottom, self.bottom * other.top)

    def __pow__(self, power: int) -> Rational:
        return Rational(self.top**power, self.bottom**power) if power >= 0 else ONE / self**-power

    def __bool__(self) -> bool:
        return not self.top.is_zero()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Rational) and self.top == other.top and self.bottom == other.bottom

    def __hash__(self) -> int:
        if not self.slots:
            return hash(int(self.number.p))
        return hash((len(self), self.slots, int(self.top.total_degree())))

    def __len__(self) -> int:
        return len(self.top) + len(self.bottom) - 1

    @property
    def slots(self) -> frozenset[int]:
        """The variables that it depends on."""
        if self._slots is None:
            if self.bottom is _UNIT and self.top.is_constant():
                return frozenset()
            sides = (side.degrees() for side in (self.top, self.bottom) if not side.is_constant())
            self._slots = frozenset(slot for side in sides for slot, degree in enumerate(side) if degree)
        return self._slots

    @property
    def numerator(self) -> Rational:
        return Rational(self.top)

    @functools.cached_property
    def denominator(self) -> Rational:
        return Rational(self.bottom)

    @property
    def number(self) -> fmpq:
        """Its leading coefficient, which is the value of a constant."""
        return self.top.leading_coefficient() if self else fmpq(0)

    @property
    def whole(self) -> int | None:
        """Its value, if it is a whole number."""
        return int(self.number) if not self.slots and self.number.q == 1 else None

    def value(self, values: Sequence[fmpq]) -> fmpq:
        total = fmpq(0)
        for powers, term in self.terms:
            for slot, power in powers.items():
                term *= values[slot] ** power
            total += term
        return total if self.bottom.is_one() else total / self.denominator.value(values)

    @functools.cached_property
    def terms(self) -> list[tuple[dict[int, int], fmpq]]:
        """Of its numerator: the powers by slot, and the coefficient."""
        slots = sorted(self.slots)
        return [({s: int(powers[s]) for s in slots if powers[s]}, c) for powers, c in self.top.terms()]

    def coefficients(self, slot: int) -> list[Rational]:
        """Of the powers 0, 1, ... of a variable in its numerator, each over its denominator."""
        return [Rational(part, self.bottom) for part in _by_power(self.top, slot)]

    def factors(self) -> tuple[fmpq, list[tuple[Rational, int]]]:
        """A number, and irreducible polynomials with their powers."""
        (above, upper), (below, lower) = _factors(self.numerator), _factors(self.denominator)
        return above / below, [*upper, *((factor, -power) for factor, power in lower)]

    def put(self, slot: int, value: Rational) -> Rational:
        """With a value in place of a variable."""
        if slot not in self.slots:
            return self
        sides = []
        for side in (self.top, self.bottom):
            total, scale = 0 * _UNIT, _UNIT
            for part in reversed(_by_power(side, slot)):
                total, scale = total * value.top + part * scale, scale * value.bottom
            sides.append(Rational(total, scale))
        return sides[0] / sides[1]

    def put_all(self, values: Mapping[int, Rational]) -> Rational:
        """One after the other."""
        return functools.reduce(lambda found, item: found.put(*item), values.items(), self)

    def slope(self, slot: int) -> Rational:
        """In a variable, if it is linear in that, and otherwise 0."""
        parts = [] if slot in self.denominator.slots else self.coefficients(slot)
        return parts[1] if len(parts) == 2 else ZERO

    def inverse(self, slot: int) -> Rational | None:
        """What to put for a variable so that it becomes that variable, if there is such a quotient."""
        found = (self - variable(SPARE)).solved_for(slot)
        return found.put(SPARE, variable(slot)) if found else None

    def solved_for(self, slot: int) -> Rational | None:
        """The value of a variable at which it is 0, if it is linear in that."""
        parts = self.numerator.coefficients(slot)
        return -parts[0] / parts[1] if len(parts) == 2 else None


def _rational(value: Rational | int) -> Rational:
    return value if isinstance(value, Rational) else Rational(value)


@functools.lru_cache(maxsize=4096)
def _factors(polynomial: Rational) -> tuple[fmpq, list[tuple[Rational, int]]]:
    if len(polynomial) == 1:
        ((powers, count),) = polynomial.terms
        return count, [(variable(slot), power) for slot, power in powers.items()]
    count, factors = polynomial.top.factor()
    return count, [(Rational(factor), int(power)) for factor, power in factors]


def _by_power(polynomial: Any, slot: int) -> list[Any]:
    parts = []
    while not polynomial.is_zero():
        polynomial, rest = divmod(polynomial, _VARIABLES[slot])
        parts.append(rest)
    return parts


@functools.cache
def variable(slot: int) -> Rational:
    return Rational(_VARIABLES[slot])


def exact(value: float) -> fmpq:
    """The simple fraction that a double stands for, as 3/10 for 1 - 0.7."""
    simple = Fraction(value).limit_denominator(10**6)
    found = simple if abs(simple - value) <= 1e-15 * abs(value) else Fraction(repr(value))
    return fmpq(found.numerator, found.denominator)


def sign_of(value: fmpq) -> int:
    return (value > 0) - (value < 0)


ZERO, ONE, N = Rational(0), Rational(1), variable(LEVEL)

Linear = dict[Any, Rational]
"""Coefficients. A whole number is the key of an unknown, and a text that of a right-hand side."""


def combined(parts: Iterable[tuple[Rational, Linear]]) -> Linear:
    """A sum of multiples."""
    total: Linear = {}
    for factor, form in parts:
        for key, value in form.items():
            term = value if factor is ONE else factor * value
            total[key] = total[key] + term if key in total else term
    return {key: value for key, value in total.items() if value}


def substituted(form: Linear, known: dict[int, Linear]) -> Linear:
    return combined((value, known.get(key, {key: ONE})) for key, value in form.items())


def solution_of(equations: Iterable[Linear]) -> dict[int, Linear] | None:
    """The unknowns that the equations fix, by sparse elimination, or None if they contradict each other."""
    pivots: dict[int, Linear] = {}
    order: dict[int, int] = {}
    for equation in equations:
        while due := [key for key in equation if key in pivots]:
            key = min(due, key=order.__getitem__)
            rest = {other: value for other, value in equation.items() if other != key}
            equation = combined([(ONE, rest), (equation[key], pivots[key])])
        if unknowns := [key for key in equation if isinstance(key, int)]:
            # Those below 0 occur at every level, so they go last.
            key = min(unknowns, key=lambda key: (key < 0, len(equation[key]), key))
            pivots[key] = {other: -value / equation[key] for other, value in equation.items() if other != key}
            order[key] = len(order)
        elif equation:
            return None
    known: dict[int, Linear] = {}
    for key in reversed(pivots):
        known[key] = substituted(pivots[key], known)
    return known
