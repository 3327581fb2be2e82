"""Results as formulas: in the model's own features for reading, and without cancellation for evaluating."""

import copy
import itertools
import math
from contextlib import suppress

from flint import fmpq

from mdp_sr.derivation.algebra import LEVEL, ONE, SPARE, ZERO, N, OutOfReach, Rational, variable
from mdp_sr.derivation.arranging import Arranger
from mdp_sr.derivation.ordering import Ordering
from mdp_sr.derivation.sequences import Point, Sequence
from mdp_sr.derivation.space import Space
from mdp_sr.formula import Formula, call, name, number, parse
from mdp_sr.policy import Signature

_HIGHEST_ORDER = 5
_NEAR_ONE = parse("abs(z - 1)*(n + 1) < 0.5")
_READ, _RUN = 48, 12
"""The terms up to which a formula is worth polishing, for a reader and for a machine."""
_WORTH_A_LET = 20
_SHORT = 3
"""A base of this size, such as 1 - p, needs no name."""


class Writer:
    def __init__(self, signature: Signature, space: Space) -> None:
        self._space, self._signature = space, signature
        self._names = {slot: name(key) for key, slot in space.slots.items()}
        self._letters = [key for key in "jkimlst" if key not in (*signature.names, *space.slots)]
        self.parts: dict[Formula, None] = {}
        """Those that deserve a name: roots, bases and sums."""
        self.poles: dict[Rational, Ordering] = {}
        """Divisors in the parameters that may vanish in a formula for evaluating."""
        for slot, coefficients in space.roots:
            c, b, a = coefficients
            plain = Arranger(dict(self._names), {}, space.samples[0])
            root = call("sqrt", call("sub", plain(b * b), plain(a * c * 4)))
            self._names[slot] = call("div", plain(c * 2), call("add", plain(-b), root))
            self.parts[self._names[slot]] = None

    def textbook(self, order: Ordering, value: Rational, depth: int = 0, most: int = _READ) -> Formula:
        """At a `depth` inside sums, the level is the variable of the innermost one.

        The shortest arrangement is sought for up to the `most` terms.
        """
        order = _scratch(order)
        value = min(value, _relative(order, value), key=_weight)
        names = self._names | {LEVEL: name(self._letters[depth - 1])}
        values, powers = self._space.samples[0].copy(), {}
        for slot in self._space.thresholds:
            values[slot] = order.witness[slot]
        values[LEVEL], point, features = fmpq(2), Point(order, values.copy()), self._features(order)
        for slot in sorted(value.slots & order.atoms.keys()):
            own, level = order.atoms[slot]
            values[slot] = fmpq(1)
            with suppress(ZeroDivisionError):
                values[slot] = point.of(variable(slot), 2) if own.kind != "geometric" else fmpq(1)
            if own.kind == "power":
                powers[slot] = (base := self.base(order, own.ratio)), level
                features += [(base, own.ratio)] if base in self.parts else []
            elif own.kind == "erlang":
                value, names[slot], values[slot] = self._erlang(order, value, slot, values[slot], depth)
            else:
                names[slot] = self._sum(order, own, level, depth)
        free = {slot for slot in self._names if slot not in self._space.whole and not names[slot].args}
        while features:
            (formula, meaning), *features = features
            trials = {}
            for slot in sorted(meaning.slots & free & value.slots):
                if stead := (meaning - variable(SPARE)).solved_for(slot):
                    trials[slot] = stead.put(SPARE, variable(slot))
            weights = {slot: _weight(value.put(slot, stead)) for slot, stead in trials.items()}
            is_base = formula in (base for base, _ in powers.values())
            if (
                weights
                and weights[slot := min(weights, key=weights.__getitem__)] < _weight(value) + 2 * is_base
            ):
                with suppress(ZeroDivisionError):
                    values[slot] = meaning.value(values)
                value, names[slot], free = value.put(slot, trials[slot]), formula, free - {slot}
                features = [(other, its.put(slot, trials[slot])) for other, its in features]
        return Arranger(names, powers, values, len(value) <= most)(value)

    def base(self, order: Ordering, ratio: Rational) -> Formula:
        if (found := self.textbook(order, ratio)).size > _SHORT or found.op == "div":
            self.parts[found] = None
        return found

    def _features(self, order: Ordering) -> list[tuple[Formula, Rational]]:
        """The model's own, and the parameters that gave way to roots."""
        found = [(name(key), order.names[key]) for key, s in self._space.slots.items() if self._names[s].args]
        for key, formula in self._signature.features.items():
            if all(node.op in ("name", "number", "add", "sub", "mul", "div") for node in formula.nodes()):
                with suppress(OutOfReach):  # It uses the state.
                    found.append((name(key), order.value(formula, {})))
        return found

    def _erlang(
        self, order: Ordering, value: Rational, slot: int, at: fmpq, depth: int
    ) -> tuple[Rational, Formula, fmpq]:
        """With Erlang's B in the slot of its inverse, or with C where that is shorter."""
        own, level = order.atoms[slot]
        load, y = (N + 1) / own.ratio, variable(slot)
        args = self.textbook(order, load), self.textbook(order, level, depth)
        value, share = value.put(slot, ONE / y), load / level
        if self._space.known_sign(ONE - share, order.ties) > 0:
            waiting = value.put(slot, y * (ONE - share) / (ONE - share * y))
            if _weight(waiting) < _weight(value):
                busy = share.value(self._space.samples[0])
                return waiting, call("erlang_c", *args), 1 / (at * (1 - busy) + busy)
        return value, call("erlang_b", *args), 1 / at

    def _sum(self, order: Ordering, own: Sequence, level: Rational, depth: int) -> Formula:
        if own.kind == "geometric":
            parts = self.base(order, own.ratio), self.textbook(order, level), self.textbook(order, own.start)
            return call("geometric", *parts)
        if depth + 2 > len(self._letters):
            raise OutOfReach("its sums over levels are nested too deeply")
        j, k = map(name, self._letters[depth : depth + 2])
        first, last = self.textbook(order, own.first), self.textbook(order, level - 1, depth)
        if own.kind == "product":
            found = call("product_over", j, first, last, self.textbook(order, own.ratio, depth + 1))
        else:
            term = self.textbook(order, own.term, depth + 1)
            if own.ratio != ONE:
                ratio = self.textbook(order, own.ratio, depth + 2)
                later = call("product_over", k, call("add", j, number(1)), last, ratio)
                term = later if own.term == ONE else call("mul", term, later)
            found = call("sum_over", j, first, last, term)
        self.parts |= {} if depth else {found: None}
        return found

    def stable(self, order: Ordering, value: Rational) -> Formula:
        """Where a base is near 1 or near another, the powers give way to sums that do not cancel."""
        value = _relative(order := _scratch(order), value)
        bases = list(dict.fromkeys(own.ratio for own, _ in _powers(order, value).values() if own.ratio.slots))
        pairs = [(one / other, one) for one, other in itertools.combinations(bases, 2)]
        found = self._guarded(order, value, [*((base, base) for base in bases), *pairs], [])
        for place, part in reversed(list(enumerate(self.parts))):
            if (sum(node == part for node in found.nodes()) - 1) * part.size > _WORTH_A_LET:
                own = name(f"_{place}")
                found = call("let", own, part, _replaced(found, part, own))
        return found

    def _guarded(
        self, order: Ordering, value: Rational, due: list[tuple[Rational, Rational]], done: list[Rational]
    ) -> Formula:
        """Each of `due` is what may be near 1, and the base whose powers then give way."""
        if not due:
            for factor, power in value.factors()[1]:
                is_plain = factor.slots <= self._names.keys() - {*self._space.thresholds}
                if power < 0 and is_plain and all((gap / factor).bottom.total_degree() for gap in done):
                    self.poles.setdefault(factor, order)
            return self.textbook(order, value, most=_RUN)
        (ratio, base), *due = due
        slots = [slot for slot, (own, _) in _powers(order, value).items() if own.ratio == base]
        if not slots or not (forms := _near_one(order, value, slots, ratio)):
            return self._guarded(order, value, due, done)
        done, near = [*done, (ratio - 1).numerator], min(forms, key=_weight)
        if all(len({c > 0 for c in side.coeffs()}) == 1 for side in (near.top, near.bottom)):
            return self._guarded(order, near, due, done)  # Nothing in it is subtracted.
        z, far = self.base(order, ratio), self._guarded(order, value, due, done)
        may_exceed = ratio == base and not self._space.known_sign(base - 1, order.ties)
        if may_exceed and value.denominator.slots & {*slots} and not due:  # The powers would overflow.
            for slot in slots:
                value = value.put(slot, ONE / order.atom(Sequence("power", ONE / base), order.atoms[slot][1]))
            far = call("where", call("lt", z, number(1)), far, self.textbook(order, value, most=_RUN))
        levels = [self.textbook(order, order.atoms[slot][1]) for slot in slots]
        most = levels[0] if len(levels) == 1 else call("max", levels[0], levels[-1])
        is_near = _NEAR_ONE.substitute({"z": z, "n": most})
        return call("where", is_near, self._guarded(order, near, due, done), far)


def _scratch(order: Ordering) -> Ordering:
    """A copy, for variables that are of no further use."""
    order = copy.copy(order)
    order.atoms = dict(order.atoms)
    return order


def _replaced(node: Formula, part: Formula, stead: Formula) -> Formula:
    if node == part or node.size < part.size:
        return stead if node == part else node
    return Formula(node.op, tuple(_replaced(arg, part, stead) for arg in node.args), node.value, node.name)


def _relative(order: Ordering, value: Rational) -> Rational:
    """With z**T as z**c*z**(T - c), if T is the larger."""
    fixed = [(slot, *atom) for slot, atom in _powers(order, value).items() if atom[1] is not N]
    fixed.sort(key=lambda atom: -order.witnessed(atom[2]))
    for place, (slot, own, level) in enumerate(fixed):
        for lower, _, base in [atom for atom in fixed[place + 1 :] if atom[1] == own][:1]:
            value = value.put(slot, variable(lower) * order.atom(own, level - base))
    return value


def _powers(order: Ordering, value: Rational) -> dict[int, tuple[Sequence, Rational]]:
    atoms = {slot: order.atoms[slot] for slot in sorted(value.slots & order.atoms.keys())}
    return {slot: atom for slot, atom in atoms.items() if atom[0].kind == "power"}


def _weight(value: Rational) -> int:
    """About its size, in factors."""
    return sum(1 + len(powers) for factor, _ in value.factors()[1] for powers, _ in factor.terms())


def _binomial(level: Rational, count: int) -> Rational:
    return math.prod(((level - k) / (k + 1) for k in range(count)), start=ONE)


def _near_one(order: Ordering, value: Rational, slots: list[int], ratio: Rational) -> list[Rational]:
    """If it cancels as `ratio` nears 1: with the fewest terms of each binomial series that stop that."""
    gap = (ratio - 1).top

    def expanded(count: int, offset: int, remainder: dict[int, Rational]) -> Rational:
        found = value
        for slot in slots:
            own, level = order.atoms[slot]
            head = sum((_binomial(level + offset, k) * (ratio - 1) ** k for k in range(count)), ZERO)
            power = (head + (ratio - 1) ** count * remainder[slot]) / ratio**offset
            found = found.put(
                slot,
                power
                * (ONE if own.ratio == ratio else order.atom(Sequence("power", own.ratio / ratio), level)),
            )
        return found

    def cancels(side: Rational, count: int) -> bool:
        while not (common := side.top.gcd(gap)).is_constant():
            side /= Rational(common)
        for slot in slots:
            side = side.put(slot, _binomial(order.atoms[slot][1], count))
        return not side.top.gcd(gap).is_constant()

    for count in range(_HIGHEST_ORDER + 1):
        found = expanded(count, 0, {slot: variable(slot) for slot in slots})
        if not (cancels(found.numerator, count) or cancels(found.denominator, count)):
            break
    else:
        return []
    series = Sequence("geometric", ratio, start=Rational(count))
    return [
        expanded(count, k, {slot: order.atom(series, order.atoms[slot][1] + k) for slot in slots})
        for k in (range(3 if len(slots) == 1 else 1) if count else ())
    ]
