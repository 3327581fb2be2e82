"""Powers, products and sums over levels as further variables, and the recurrences that they solve.

A sequence obeys y(n + 1) = ratio(n)*y(n) + term(n). It has one variable for its value at the level n, and
one for each fixed level that is needed. Nearby levels follow from the recurrence, so equal things cancel.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

from flint import fmpq

from mdp_sr.derivation.algebra import LEVEL, ONE, SLOTS, SPARE, ZERO, N, OutOfReach, Rational, variable
from mdp_sr.derivation.space import Space, Values

_NEAR = 8
"""Up to so many steps of a recurrence are written out."""


class Sequence(NamedTuple):
    """It is `start` at the level `first`. A "power" has a fixed ratio, and "erlang" is 1/B(load, n)."""

    kind: str
    ratio: Rational
    term: Rational = ZERO
    start: Rational = ONE
    first: Rational = ZERO
    last: Rational | None = None
    """Past it the ratio may be undefined."""


class Sequences:
    def __init__(self, space: Space, ties: Mapping[int, Rational]) -> None:
        self.space, self.ties = space, ties
        self.atoms: dict[int, tuple[Sequence, Rational]] = {}
        """By slot: a sequence, and its level, which may be N."""
        self._terms: dict[tuple[Sequence, Rational], Rational] = {}

    def atom(self, sequence: Sequence, level: Rational = N) -> Rational:
        new = LEVEL + 1 + len(self.space.slots) + len(self.atoms)
        if new == SPARE:
            raise OutOfReach(f"it needs more than {SPARE} symbols")
        slot = next((slot for slot, atom in self.atoms.items() if atom == (sequence, level)), new)
        self.atoms.setdefault(slot, (sequence, level))
        return variable(slot)

    def atoms_in(self, value: Rational) -> dict[int, tuple[Sequence, Rational]]:
        """Those that it depends on, oldest first."""
        return {slot: self.atoms[slot] for slot in sorted(value.slots) if slot in self.atoms}

    def running(self, value: Rational) -> list[int]:
        """Its variables that change with the level, oldest first, without the level itself."""
        return [slot for slot in sorted(value.slots) if slot in self.atoms and self.atoms[slot][1] is N]

    def varies(self, value: Rational) -> bool:
        return LEVEL in value.slots or bool(self.running(value))

    def power(self, base: Rational, exponent: Rational) -> Rational:
        """The exponent is linear in whole numbers. A base and its inverse share their variables."""
        if base == ONE or not exponent:
            return ONE
        if abs(base.value(self.space.samples[0])) > 1:
            return self.power(ONE / base, -exponent)
        found, sequence = ONE, Sequence("power", base)
        for powers, count in exponent.terms:
            if powers:
                found *= self.atom(sequence, N if LEVEL in powers else variable(*powers)) ** int(count)
            elif abs(count) <= _NEAR or not base.slots:
                found *= base ** int(count)
            else:  # A power such as the 80th stays one symbol.
                large = (at.whole for own, at in self.atoms.values() if own == sequence and at.whole)
                size = next((at for at in large if abs(abs(count) - at) <= _NEAR), abs(int(count)))
                sign = 1 if count > 0 else -1
                found *= self.atom(sequence, Rational(size)) ** sign * base ** int(count - sign * size)
        return found

    def shifted(self, value: Rational, steps: int) -> Rational:
        """At the level n + steps."""
        for _ in range(abs(steps)):
            slots, value = self.running(value), value.put(LEVEL, N + (1 if steps > 0 else -1))
            for slot in slots:
                own, y = self.atoms[slot][0], variable(slot)
                if steps > 0:
                    value = value.put(slot, own.ratio * y + own.term)
                else:
                    value = value.put(slot, (y - self.shifted(own.term, -1)) / self.shifted(own.ratio, -1))
        return value

    def at(self, value: Rational, level: Rational) -> Rational:
        for slot in self.running(value):
            value = value.put(slot, self._term(self.atoms[slot][0], level))
        return value.put(LEVEL, level)

    def _term(self, own: Sequence, level: Rational) -> Rational:
        if (own, level) not in self._terms:
            self._terms[own, level] = self._new_term(own, level)
        return self._terms[own, level]

    def _new_term(self, own: Sequence, level: Rational) -> Rational:
        if own.kind == "power":
            return self.power(own.ratio, level)
        if (steps := (level - own.first).whole) is not None and 0 <= steps <= _NEAR:
            anchor = own.first
        elif own.kind == "erlang" and level.slots:
            anchor = level - Rational(level.value([fmpq(0)] * SLOTS))
        else:
            anchor = own.last if own.last is not None else level
        if (steps := (level - anchor).whole) is None or abs(steps) > _NEAR or not steps:
            return own.start if level == own.first else self.atom(own, level)
        if steps > 0:
            before = self._term(own, level - 1)
            return self.at(own.ratio, level - 1) * before + self.at(own.term, level - 1)
        return (self._term(own, level + 1) - self.at(own.term, level)) / self.at(own.ratio, level)

    def homogeneous(self, ratio: Rational, first: Rational | None, last: Rational | None) -> Rational:
        """A solution of y(n + 1) = ratio(n)*y(n)."""
        if not self.varies(ratio):
            return self.power(ratio, N)
        return self.atom(Sequence("product", ratio, ZERO, ONE, _lowest(first), last))

    def particular(
        self, ratio: Rational, term: Rational, first: Rational | None, last: Rational | None
    ) -> Rational:
        """A solution of y(n + 1) = ratio(n)*y(n) + term(n): polynomials times powers, and else new sums."""
        found = ZERO
        for product, polynomial in self.by_product(term):
            growth = self.shifted(product, 1) / product
            scale = ratio.denominator * (growth * ratio.denominator).denominator
            scale *= (polynomial * scale).denominator
            rest, solved = polynomial * scale, ZERO
            is_fixed = not (self.varies(ratio) or self.varies(growth))
            is_polynomial = not any(map(self.running, (ratio, growth, polynomial)))
            for degree in reversed(range(len(rest.coefficients(LEVEL)) + 1 if is_polynomial else 0)):
                image = (growth * (N + 1) ** degree - ratio * N**degree) * scale
                own, due = image.coefficients(LEVEL), rest.coefficients(LEVEL)
                # Dividing by what may vanish would make a pole that nothing removes.
                if 0 < len(own) <= len(due) and (is_fixed or self.space.known_sign(own[-1], self.ties)):
                    share = due[len(own) - 1] / own[-1]
                    rest, solved = rest - share * image, solved + share * N**degree
            found += solved * product
            for degree, share in enumerate(rest.coefficients(LEVEL)):
                if share:
                    found += self._summed(ratio, share * N**degree * product / scale, first, last)
        return found

    def by_product(self, term: Rational) -> list[tuple[Rational, Rational]]:
        """As a sum of products of sequences, each with its coefficient."""
        parts = [(ONE, term)]
        for slot in self.running(term):
            y, below = variable(slot), term.denominator.coefficients(slot)
            lowest = len(below) - 1 if sum(map(bool, below)) == 1 else 0
            parts = [
                (product * y ** (power - lowest), part)
                for product, rest in parts
                for power, part in enumerate((rest * y**lowest).coefficients(slot))
                if part
            ]
        return parts

    def _summed(
        self, ratio: Rational, term: Rational, first: Rational | None, last: Rational | None
    ) -> Rational:
        varying = math.prod((f**power for f, power in term.factors()[1] if self.varies(f)), start=ONE)
        if varying == ONE and not _lowest(first).slots and not self.varies((N + 1) / ratio):
            return term * self.atom(Sequence("erlang", ratio, ONE))
        return term / varying * self.atom(Sequence("sum", ratio, varying, ZERO, _lowest(first), last))


def _lowest(first: Rational | None) -> Rational:
    if first is None:
        raise OutOfReach("its rates or costs depend on the level in a way that needs an endless sum")
    return first


class Point:
    """Exact values, for given parameters and thresholds."""

    def __init__(self, sequences: Sequences, values: Values) -> None:
        self._atoms, self._values = sequences.atoms, values
        self._runs: dict[Sequence, list[fmpq]] = {}

    def of(self, value: Rational, level: int = 0) -> fmpq:
        values = self._values.copy()
        values[LEVEL] = fmpq(level)
        for slot in value.slots & self._atoms.keys():
            own, at = self._atoms[slot]
            values[slot] = self._term(own, level if at is N else int(self.of(at)))
        return value.value(values)

    def _term(self, own: Sequence, level: int) -> fmpq:
        if own.kind == "power":
            return own.ratio.value(self._values) ** level
        run, first = self._runs.setdefault(own, [own.start.number]), int(self.of(own.first))
        while (at := first + len(run) - 1) < level:
            run.append(self.of(own.ratio, at) * run[-1] + self.of(own.term, at))
        return run[max(level - first, 0)]
