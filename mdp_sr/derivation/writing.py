"""Results as formulas: in the model's own features for reading, and without cancellation for evaluating."""

import copy
import functools
import itertools
import math
from contextlib import suppress

from flint import fmpq

from mdp_sr.derivation.algebra import LEVEL, ONE, ZERO, N, OutOfReach, Rational, variable
from mdp_sr.derivation.arranging import Arranger, added, folded
from mdp_sr.derivation.ordering import Ordering
from mdp_sr.derivation.precision import replaced, unless_cancelled
from mdp_sr.derivation.sequences import Point, Sequence
from mdp_sr.derivation.space import Space
from mdp_sr.formula import Formula, call, name, number, parse
from mdp_sr.policy import Signature

_HIGHEST_ORDER = 5
_NEAR_ONE = parse("abs(z - 1)*(n + 1) < 0.5")
_LOGARITHM, _SIGN = parse("n*log(abs(z) + 1e-300)"), parse("where(z < 0, -1, 1)**n")
_SCALE = call("exp", _GAP := call("sub", Formula("bound", name="_top"), Formula("bound", name="_bottom")))
VAST = 500
"""The logarithm of a number that still leaves room for its coefficient."""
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
        self.plain = Arranger(dict(self._names), {}, space.samples[0])
        """It reads the slot of a root as the parameter that gave way."""
        for slot, coefficients in space.roots:
            c, b, a = coefficients
            plain = Arranger(dict(self._names), {}, space.samples[0])
            root = call("sqrt", added([*plain.terms(b * b), *plain.terms(-a * c * 4)]))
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
        is_plain = all(own.ratio == -ONE for own, _ in order.atoms_in(value).values())
        if is_plain and (plain := self._space.without_root(value)):
            key, slot = next(item for item in self._space.slots.items() if self._names[item[1]].args)
            value, names[slot], values[slot] = plain, name(key), self._space.values[key].value(values)
            features = [feature for feature in features if slot not in feature[1].slots]
        for slot, (own, level) in order.atoms_in(value).items():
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
            slots = sorted(meaning.slots & free & value.slots)
            trials = {slot: stead for slot in slots if (stead := meaning.inverse(slot))}
            weights = {slot: _weight(value.put(slot, stead)) for slot, stead in trials.items()}
            is_base = formula in (base for base, _ in powers.values())
            if weights and min(weights.values()) < _weight(value) + 2 * is_base:
                slot = min(weights, key=weights.__getitem__)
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
        if sum(own.kind != "power" for own, _ in order.atoms_in(value).values()) > 1:
            found = unless_cancelled(found)
        for place, part in reversed(list(enumerate(self.parts))):
            if (sum(node == part for node in found.nodes()) - 1) * part.size > _WORTH_A_LET:
                own = name(f"_{place}")
                found = call("let", own, part, replaced(found, part, own))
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
            return self._at_any_level(order, value)
        (ratio, base), *due = due
        slots = [slot for slot, (own, _) in _powers(order, value).items() if own.ratio == base]
        if not slots or not (forms := _near_one(order, value, slots, ratio)):
            return self._guarded(order, value, due, done)
        done, near = [*done, (ratio - 1).numerator], min(forms, key=_weight)
        is_sum = all(len({c > 0 for c in side.coeffs()}) == 1 for side in (near.top, near.bottom))
        if is_sum and not (value.denominator.slots & {*slots} and self._may_exceed(order, base)):
            return self._guarded(order, near, due, done)  # Nothing in it is subtracted.
        z, far = self.base(order, ratio), self._guarded(order, value, due, done)
        levels = [self.textbook(order, order.atoms[slot][1]) for slot in slots]
        most = levels[0] if len(levels) == 1 else call("max", levels[0], levels[-1])
        is_near = _NEAR_ONE.substitute({"z": z, "n": most})
        return call("where", is_near, self._guarded(order, near, due, done), far)

    def _may_exceed(self, order: Ordering, base: Rational) -> bool:
        return self._space.known_sign(base * base - 1, order.ties) >= 0

    def _at_any_level(self, order: Ordering, value: Rational) -> Formula:
        """Where powers could overflow or vanish, each side of the line is divided by its largest one."""
        powers = {slot: atom for slot, atom in _powers(order, value).items() if atom[0].ratio != -ONE}
        varying = math.prod((f**n for f, n in value.factors()[1] if f.slots & powers.keys()), start=ONE)
        sides = [_by_powers(side, [*powers]) for side in (varying.numerator, varying.denominator)]
        may_exceed = any(self._may_exceed(order, own.ratio) for own, _ in powers.values())
        if not value or (all(() in side for side in sides) and not may_exceed):
            return self.textbook(order, value, most=_RUN)
        write = functools.partial(self.textbook, order, most=0)
        parts = {s: {"z": self.base(order, own.ratio), "n": write(at)} for s, (own, at) in powers.items()}
        signed = [s for s, (own, _) in powers.items() if own.ratio.value(self._space.samples[0]) < 0]
        largest, sums = {}, []
        for key, side in zip(("_top", "_bottom"), sides, strict=True):
            logs = [added([(1, name(f"_log{slot}")) for slot in slots]) for slots in side]
            largest[key], terms = folded("max", logs), []
            for log, (slots, coefficient) in zip(logs, side.items(), strict=True):
                factors = [write(coefficient), *(_SIGN.substitute(parts[s]) for s in slots if s in signed)]
                factors += [call("exp", call("sub", log, name(key)))] if len(side) > 1 else []
                terms.append((1, folded("mul", factors)))
            sums.append(added(terms))
        found = call("mul", call("mul", write(value / varying), call("div", *sums)), _SCALE)
        logs = [_LOGARITHM.substitute(own) for own in parts.values()]
        for key, part in [*largest.items(), *zip((f"_log{slot}" for slot in parts), logs, strict=True)]:
            found = call("let", name(key), part, found)
        if len(powers) > 1:
            return found
        most = VAST // max(len(slots) for side in sides for slots in side)
        is_small = call("lt", call("abs", logs[0]), number(most))
        return call("where", is_small, self.textbook(order, value, most=_RUN), found)


def for_its_sign(formula: Formula) -> Formula:
    """A stable formula that neither overflows nor vanishes, and is wrong in size where it would."""
    return replaced(formula, _SCALE, call("exp", call("max", call("min", _GAP, number(VAST)), number(-VAST))))


def _by_powers(polynomial: Rational, slots: list[int]) -> dict[tuple[int, ...], Rational]:
    """The coefficient of each product of these variables."""
    found: dict[tuple[int, ...], Rational] = {(): polynomial}
    for slot in slots:
        found = {
            (*own, *[slot] * power): part
            for own, rest in found.items()
            for power, part in enumerate(rest.coefficients(slot))
            if part
        }
    return found


def _scratch(order: Ordering) -> Ordering:
    """A copy, for variables that are of no further use."""
    order = copy.copy(order)
    order.atoms = dict(order.atoms)
    return order


def _relative(order: Ordering, value: Rational) -> Rational:
    """With z**T as z**c*z**(T - c), if T is the larger."""
    fixed = [(slot, *atom) for slot, atom in _powers(order, value).items() if atom[1] is not N]
    fixed.sort(key=lambda atom: -order.witnessed(atom[2]))
    for place, (slot, own, level) in enumerate(fixed):
        for lower, _, base in [atom for atom in fixed[place + 1 :] if atom[1] == own][:1]:
            value = value.put(slot, variable(lower) * order.atom(own, level - base))
    return value


def _powers(order: Ordering, value: Rational) -> dict[int, tuple[Sequence, Rational]]:
    return {slot: atom for slot, atom in order.atoms_in(value).items() if atom[0].kind == "power"}


def _weight(value: Rational) -> int:
    """About its size, in factors."""
    return sum(1 + len(powers) for factor, _ in value.factors()[1] for powers, _ in factor.terms)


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
            if own.ratio != ratio:
                power *= order.atom(Sequence("power", own.ratio / ratio), level)
            found = found.put(slot, power)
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
