"""The instances that a result is tried on, and the conditions under which it was derived."""

import functools
import itertools
import math
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from mdp_sr.derivation.algebra import ZERO, OutOfReach, Rational, sign_of, variable
from mdp_sr.derivation.chain import Layout
from mdp_sr.derivation.checking import Instance, rounded
from mdp_sr.derivation.ordering import Ordering
from mdp_sr.derivation.space import Space, Values
from mdp_sr.derivation.writing import Writer
from mdp_sr.formula import Formula, call, parse
from mdp_sr.formula.logic import TRUE

_OUTSIDE, _FAR_FACTOR = 200, 10


def assume_declared(layout: Layout, space: Space) -> None:
    """Start the assumptions afresh, with what `makes_sense_if` says is positive."""
    order, space.assumed = Ordering(space, space.samples[0], {}), []
    for test in map(parse, layout.signature.makes_sense_if):
        with suppress(OutOfReach):
            gap = order.value(call("sub", *test.args[:: 1 if test.op == "gt" else -1]), {})
            unknown = [factor for factor, _ in gap.factors()[1] if not space.known_sign(factor)]
            if test.op in ("lt", "gt") and len(unknown) == 1 and (sign := space.known_sign(gap / unknown[0])):
                space.assumed.append(unknown[0] * sign)
    space.declared = len(space.assumed)


class Sample:
    """`order` is that of the general case."""

    def __init__(
        self, layout: Layout, space: Space, order: Ordering, inside: list[Instance], seed: int
    ) -> None:
        self._layout, self._space, self._order = layout, space, order
        self._inside = list(self._with_points(inside))
        self.poles = rounded(layout.model, [*self._at_poles(inside[0])], 17)
        self._outside = list(self._with_points([*self.poles, *self.far_from(inside, seed)]))
        pairs = itertools.zip_longest(self._inside, self._outside)
        self.mixed = [each[1] for pair in pairs for each in pair if each]
        """Their points, in turns from the design and from around it."""

    def valid(self) -> tuple[list[Instance], list[Instance]]:
        """Those that meet the assumptions: in the design, and outside it."""
        inside, outside = (
            [one for one, at in own if self._space.holds(at)] for own in (self._inside, self._outside)
        )
        if not inside:
            raise OutOfReach("a threshold policy has no finite cost on its design")
        return inside, outside

    def _with_points(self, instances: list[Instance]) -> Iterator[tuple[Instance, Values]]:
        conditions = [condition for condition in self._layout.assumes if condition != TRUE]
        for instance in instances:
            with suppress(OutOfReach):
                if all(condition.evaluate(instance) == 1 for condition in conditions):
                    yield instance, self._space.point(instance)

    def _at_poles(self, instance: Instance) -> Iterator[Instance]:
        """With a base, such as the load, at 1 and next to it."""
        space, point = self._space, self._space.point(instance)
        for base in dict.fromkeys(own.ratio for own, _ in self._order.atoms.values() if own.kind == "power"):
            for key, slot in space.slots.items() if not space.roots else ():
                if slot not in space.whole and (value := (base - 1).solved_for(slot)):
                    for near in (1, 1 - 1e-8, 1.01):
                        yield instance | {key: float(value.value(point)) * near}
                    break

    def far_from(
        self, instances: list[Instance], seed: int, count: int = _OUTSIDE, most: float = _FAR_FACTOR
    ) -> list[Instance]:
        """Most parameters move by up to a factor: a bounded one in its odds, a whole one mostly down."""
        draw, found = np.random.default_rng(seed), []
        for instance in itertools.islice(itertools.cycle(instances), count):
            found.append(moved := dict(instance))
            for key, p in self._layout.model.parameters.items():
                factor = most ** draw.uniform(-1, 1) if draw.random() < 0.7 else 1
                if p.integer:
                    moved[key] = math.ceil(moved[key] * min(factor, 1.5))
                elif 0 < moved[key] < (high := min(p.at_most, p.below)) < math.inf:
                    moved[key] = high / (1 + (high / moved[key] - 1) / factor)
                else:
                    moved[key] *= factor
        return rounded(self._layout.model, found)

    def _without_root(self, assumed: Rational) -> Rational | None:
        """A root lies on one side of a value where its quadratic has one sign there."""
        for slot, coefficients in self._space.roots[:1]:
            if (edge := assumed.solved_for(slot)) is not None:
                (own,) = (self._space.values[key] for key, at in self._space.slots.items() if at == slot)
                quadratic = sum((part * edge**power for power, part in enumerate(coefficients)), ZERO)
                for factor, _ in quadratic.factors()[1] if quadratic else ():
                    signs = {sign_of((factor.put(slot, own) * assumed).value(at)) for at in self.mixed} - {0}
                    if len(signs) == 1:
                        return factor * signs.pop()
        return None

    def assumptions(self, writer: Writer) -> Iterator[Formula]:
        """The model's own, the signs that were taken from its design, and the divisors that could be 0."""
        space, signature = self._space, self._layout.signature
        roots = {root.slot for root in space.roots}

        def compared(op: str, order: Ordering | None, polynomial: Rational) -> Formula:
            positive = ZERO
            for powers, count in polynomial.terms:
                if count > 0:
                    positive += math.prod(
                        (variable(s) ** n for s, n in powers.items()), start=Rational(count)
                    )
            write = functools.partial(writer.textbook, order) if order else writer.plain
            sides = write(positive), write(positive - polynomial)
            return call(op, *map(signature.written_out, sides))

        yield from map(parse, signature.makes_sense_if)
        yield from (condition for condition in self._layout.assumes if condition != TRUE)
        for assumed in space.assumed[space.declared :]:
            # Most of what is assumed of a root, such as that it is below 1, always holds.
            if not assumed.slots & roots or any(assumed.value(point) <= 0 for point in self.mixed):
                plain = self._without_root(assumed)
                yield compared("gt", None, plain) if plain else compared("gt", self._order, assumed)
        for pole, order in list(writer.poles.items()):
            if not (space.known_sign(pole, order.ties) or pole.slots & roots):
                yield compared("ne", order, pole)
