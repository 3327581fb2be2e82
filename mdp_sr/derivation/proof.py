"""A proof by z3, for all parameters, that the Bellman inequalities at the threshold imply all the others.

Each power z**n is a free number, tied to the others only by Bernoulli's inequality. That is weaker than the
truth, so what follows from it is true.
"""

import importlib.util
import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from mdp_sr.derivation.algebra import ONE, ZERO, Budget, N, Rational, exact, variable
from mdp_sr.derivation.cases import Case, Cases
from mdp_sr.derivation.chain import Layout
from mdp_sr.derivation.ordering import sum_of
from mdp_sr.derivation.space import Space
from mdp_sr.derivation.values import Values
from mdp_sr.runtime import InputError

_SECONDS_FOR_ONE, _FARTHEST_TANGENT = 2, 2


class Claims(NamedTuple):
    given: list[Rational]
    """The advantages at the threshold and next to it. The rule makes them at least 0."""
    due: list[tuple[Rational, list[Rational]]]
    """Each other advantage, with what is at least 0 at the levels N that it stands for."""


class Proof(NamedTuple):
    bases: list[tuple[Case, Rational]]
    """It assumes that each is between 0 and 1, or else that all those that may exceed 1 do."""
    covers_above: bool
    left_out: list[Case]


def require_z3() -> None:
    if importlib.util.find_spec("z3") is None:
        raise InputError("--prove needs z3: install it with pip install 'mdp-sr[prove]'")


def proof_of(layout: Layout, space: Space, price: str | None, budget: Budget) -> Proof | None:
    """None unless z3 settles each general case, and the rule can lie in one of them."""
    if len(space.thresholds) > 1 or layout.model.subject_to:
        return None
    cases = Cases(layout, space, budget, _claims).all
    if not (proof := _in_regime(cases, price, budget, above=False)):
        return None
    free = {base for case, base in proof.bases if not space.known_sign(base - 1, case.order.ties)}
    other = _in_regime(cases, price, budget, above=True) if len(free) == 1 else None
    covers_above = other is not None and {*map(id, other.left_out)} <= {*map(id, proof.left_out)}
    return proof._replace(covers_above=covers_above)


def _in_regime(cases: list[Case], price: str | None, budget: Budget, above: bool) -> Proof | None:
    proof, is_met = Proof([], False, []), False
    for case in cases:
        prover = _Prover(case, price, budget, above) if case.values else None
        if prover and prover.proves():
            is_met = is_met or (not case.order.ties and prover.can_be_met())
            proof.bases.extend((case, base) for base in prover.bases)
        elif case.order.ties:
            proof.left_out.append(case)
        else:
            return None
    return proof if is_met else None


def _claims(values: Values) -> Claims:
    chain, due = values.chain, []
    (key,) = chain.layout.model.thresholds
    rows = (chain.margin(key, step) for step in (1, -1) if chain.may_move(key, step))
    given = [values.cost_of(row) for row in rows if row]
    for stretch in values.stretches:
        for level, mode in itertools.product(stretch.edges, chain.layout.modes):
            due += [(values.cost_of(row), list[Rational]()) for row in chain.advantages(level, mode)]
        down, up = stretch.reach
        span = [] if stretch.first is None else [N - stretch.first - down]
        span += [] if stretch.last is None else [stretch.last - up - N]
        due += [(values.cost_of(row, stretch), span) for row in stretch.advantages]
    return Claims(given, due)


class _Prover:
    def __init__(self, case: Case, price: str | None, budget: Budget, above: bool) -> None:
        import z3

        self._z3, self._budget, self._order = z3, budget, (order := case.order)
        self._claims: Claims = case.findings
        space, values = order.space, [*self._claims.given, *(value for value, _ in self._claims.due)]
        self._price = space.slots[price] if price else None
        used = {slot: order.atoms[slot] for value in values for slot in value.slots & order.atoms.keys()}
        self.bases = list(dict.fromkeys(own.ratio for own, _ in used.values() if own.kind == "power"))
        # Each base takes the place of a parameter if it can, which lowers the degrees.
        self._changes: dict[int, Rational] = {}
        for base in self.bases:
            base = base.put_all(self._changes)
            for slot in sorted(base.slots - {*space.whole, *self._changes}):
                if stead := base.inverse(slot):
                    self._changes[slot] = stead
                    break
        self._facts = list(self._known(above))

    def _known(self, above: bool) -> Iterator[tuple[Rational, bool]]:
        """What is at least 0, and whether it is more."""
        order = self._order
        for key, p in order.space.parameters.items():
            low = float(p.integer) if p.at_least is None else p.at_least
            is_open = p.at_least is None and not p.integer
            for end, sign, strict in ((low, 1, is_open), (p.at_most, -1, False), (p.below, -1, True)):
                if math.isfinite(end):
                    yield (order.names[key] - Rational(exact(float(end)))) * sign, strict
        for assumed in order.space.assumed:
            yield assumed.put_all(order.ties), True
        for direction, span in order.bounds.items():
            for end, sign in zip(span, (1, -1), strict=True):
                if math.isfinite(end):
                    yield (sum_of(direction) - int(end)) * sign, False
        for base in self.bases:
            exceeds = above and not order.space.known_sign(base - 1, order.ties)
            yield from ((base, True), (base - 1 if exceeds else ONE - base, True))

    def _powers(self, slots: set[int], shifts: range) -> Iterator[tuple[Rational, bool]]:
        """For z > 0 and a whole d of either sign, z**d >= 1 + d*(z - 1)."""
        atoms = [(variable(s), *atom) for s, atom in self._order.atoms.items() if s in slots]
        for base in self.bases:
            own = [(power, at) for power, q, at in atoms if q.kind == "power" and q.ratio == base]
            yield from ((power, True) for power, _ in own)
            for (one, first), (other, second) in itertools.permutations([(ONE, ZERO), *own], 2):
                for shift in shifts:
                    ratio, steps = other / one * base**shift, second - first + shift
                    yield ratio - 1 - steps * (base - 1), False

    def proves(self) -> bool:
        given = self._claims.given
        # If the rule holds the price between two values, what is linear in it need only hold at those.
        slopes = [self._slope(value) for value in given]
        is_between = (
            len(given) == 2 and all(slopes) and self._follows(-slopes[0] * slopes[1], [], strict=True)
        )
        for value, span in self._claims.due:
            if value in given or not value:
                continue
            if is_between and self._slope(value) and self._price:
                ends = (value.put(self._price, own.solved_for(self._price) or ZERO) for own in given)
                if all(self._follows(end, span) for end in ends):
                    continue
            if not self._follows(value, [*span, *given]):
                return False
        return True

    def can_be_met(self) -> bool:
        """At the witness's own levels, with the powers as they are. Otherwise the proof would be empty."""
        order, facts = self._order, []
        for value, strict in [*self._facts, *((value, True) for value in self._claims.given)]:
            for slot, (own, level) in order.atoms_in(value).items():
                value = value.put(slot, own.ratio ** order.witnessed(level)) if own.kind == "power" else value
            for slot in order.space.whole:
                value = value.put(slot, Rational(order.witness[slot]))
            facts.append((value, strict))
        return self._check(facts) == "sat"

    def _slope(self, value: Rational) -> Rational:
        return ZERO if self._price is None else value.slope(self._price)

    def _follows(self, claim: Rational, given: list[Rational], strict: bool = False) -> bool:
        own = [(-claim, not strict), *((value, False) for value in given)]
        slots = {slot for value, _ in own for slot in value.slots}
        tangents = (self._powers(slots, range(-most, most + 1)) for most in range(_FARTHEST_TANGENT + 1))
        return any(self._check([*own, *self._facts, *powers]) == "unsat" for powers in tangents)

    def _check(self, facts: list[tuple[Rational, bool]]) -> str:
        if self._budget.passed:
            return "unknown"
        solver = self._z3.Tactic("qfnra-nlsat").solver()
        solver.set(timeout=1000 * _SECONDS_FOR_ONE)
        solver.add(*(self._at_least_zero(value.put_all(self._changes), strict) for value, strict in facts))
        return str(solver.check())

    def _at_least_zero(self, value: Rational, strict: bool) -> Any:
        """Factor by factor, which keeps the polynomials small."""
        z3 = self._z3
        if not value:
            return z3.BoolVal(not strict)
        number, factors = value.factors()
        negative, vanishes = z3.BoolVal(bool(number < 0)), []
        for factor, power in factors:
            terms = []
            for powers, count in factor.terms:
                variables = [z3.Real(f"x{slot}") for slot, n in powers.items() for _ in range(n)]
                terms.append(math.prod(variables, start=z3.RealVal(str(count))))
            vanishes.append((polynomial := z3.Sum(*terms)) == 0)
            negative = z3.Xor(negative, polynomial < 0) if power % 2 else negative
        if strict:
            return z3.Not(z3.Or(negative, *vanishes))
        return z3.Or(z3.Not(negative), *vanishes)
