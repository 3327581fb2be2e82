"""The model's formulas as rational functions, for one order of the thresholds and whole-number parameters.

Each comparison is settled by a witness, which gives those numbers values, and is noted. What is derived then
holds for all values that compare alike.
"""

import math
import operator
from collections.abc import Mapping
from typing import Any

from mdp_sr.derivation.algebra import LEVEL, ONE, ZERO, N, OutOfReach, Rational, exact, sign_of, variable
from mdp_sr.derivation.sequences import Sequences
from mdp_sr.derivation.space import Space, Values
from mdp_sr.formula import Formula

Direction = tuple[tuple[int, int], ...]
"""A sum of whole numbers such as T - c: each slot with its factor."""
Bounds = dict[Direction, tuple[float, float]]
State = Mapping[str, Rational]

_ARITHMETIC = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "div": operator.truediv}
_ARITHMETIC |= {"neg": operator.neg, "inv": ONE.__truediv__}  # type: ignore[dict-item]
_HIGHEST_POWER = 12


def sum_of(direction: Direction) -> Rational:
    return sum((variable(slot) * factor for slot, factor in direction), ZERO)


class Tie(Exception):
    """Two break points are too close for a closed form between them. The argument is 0 at the witness."""


class Ordering(Sequences):
    """`ties` give some whole numbers in terms of the others."""

    def __init__(self, space: Space, witness: Values, ties: Mapping[int, Rational]) -> None:
        super().__init__(space, ties)
        self.witness = witness
        self.bounds: Bounds = {}
        self.names = {key: value.put_all(ties) for key, value in space.values.items()}
        self.first: Rational | None = None
        """While the level is N, it stands for those from here on, as far as they all compare alike."""
        self.ends: list[Rational] = []
        """The last levels at which the comparisons of N come out as they do at `first`."""
        self._whole, self._fixed = {LEVEL, *space.whole}, dict[Formula, Rational]()

    def is_level(self, value: Rational) -> bool:
        """Whether it is linear in the level and the whole numbers."""
        return value.slots <= self._whole and value.bottom.is_one() and value.top.total_degree() <= 1

    def witnessed(self, level: Rational) -> int:
        return int(level.value(self.witness) if level.slots else level.number)

    def at_least_zero(self, value: Rational) -> bool:
        if not value.slots:
            return bool(value.number >= 0)
        if not self.is_level(value):
            levels = [f for f, _ in value.factors()[1] if self.is_level(f)]
            if len(levels) > 1:
                levels = [f for f in levels if f.slots & {LEVEL, *self.space.thresholds}]
            level = levels[0] if levels else ONE
            return self.at_least_zero(level * self.space.assumed_sign(value / level, self.ties))
        terms = {next(iter(powers), -1): count for powers, count in value.terms}
        constant = terms.pop(-1, 0)
        scale = abs(terms[min(terms)])
        if any((count / scale).q != 1 for count in terms.values()):
            raise OutOfReach("it compares a multiple of the level with a parameter")
        floor = int((constant / scale).floor())
        value = (value - Rational(constant)) / Rational(scale) + floor
        if LEVEL in terms:
            rises = terms[LEVEL] > 0
            turn = N - value if rises else value + N + 1  # The first level of the upper side.
            is_past = self.first is not None and self.at_least_zero(self.first - turn)
            self.ends += [] if is_past else [turn - 1]
            return is_past == rises
        holds, sign = bool(value.value(self.witness) >= 0), sign_of(terms[max(terms)])
        direction = tuple((slot, int(sign * count / scale)) for slot, count in sorted(terms.items()))
        low, high = self.bounds.get(direction, (-math.inf, math.inf))
        edge = sign * (-floor if holds else -floor - 1)
        self.bounds[direction] = (max(low, edge), high) if holds == (sign > 0) else (low, min(high, edge))
        return holds

    def refuse_ties(self) -> None:
        """Where the comparisons pin a sum to one value, a formula in fewer symbols is due."""
        for direction, (low, high) in self.bounds.items():
            if low == high:
                raise Tie(sum_of(direction) - int(low))

    def is_zero(self, value: Rational) -> bool:
        return self.at_least_zero(value) and self.at_least_zero(-value)

    def vanishes(self, rate: Rational) -> bool:
        """Whether a rate is 0 here, as mu*n is at the level 0."""
        factors = rate.numerator.factors()[1] if rate.slots & self._whole else []
        return not rate or any(self.is_level(factor) and self.is_zero(factor) for factor, _ in factors)

    def holds(self, condition: Formula, state: State) -> bool:
        return bool(self.value(condition, state))

    def value(self, node: Formula, state: State) -> Rational:
        if node.op == "name":
            if (found := state.get(node.name, self.names.get(node.name))) is None:
                raise OutOfReach("it uses the edge of the truncation")
            return found
        if node.op != "number":
            found = self._operation(node, state)
            return found if isinstance(found, Rational) else ONE if found else ZERO
        if node not in self._fixed:
            self._fixed[node] = Rational(exact(node.value))
        return self._fixed[node]

    def _operation(self, node: Formula, state: State) -> Any:
        if node.op in _ARITHMETIC:
            return _ARITHMETIC[node.op](*[self.value(arg, state) for arg in node.args])
        match node.op, node.args:
            case "and" | "or", sides:
                return (all if node.op == "and" else any)(self.holds(side, state) for side in sides)
            case "not", (condition,):
                return not self.holds(condition, state)
            case "where", (condition, then, otherwise):
                return self.value(then if self.holds(condition, state) else otherwise, state)
            case "lookup", (place, *entries) if (at := self.value(place, state).whole) is not None:
                return self.value(entries[at], state)
        args = [self.value(arg, state) for arg in node.args]
        first, last = args[0], args[-1]
        match node.op:
            case "ge" | "lt":
                return self.at_least_zero(first - last) == (node.op == "ge")
            case "le" | "gt":
                return self.at_least_zero(last - first) == (node.op == "le")
            case "eq" | "ne":
                return self.is_zero(first - last) == (node.op == "eq")
            case "min" | "max":
                return first if self.at_least_zero(first - last) == (node.op == "max") else last
            case "abs":
                return first if self.at_least_zero(first) else -first
            case "floor" | "ceil" | "trunc" if self.is_whole(first):
                return first
            case "pow" if last.whole is not None and (abs(last.whole) <= _HIGHEST_POWER or not first.slots):
                return first**last.whole
            case "pow" if self.is_whole(last) and not self.varies(first):
                return self.power(first, last)
        raise OutOfReach(f"{node!s:.60} is no ratio of polynomials and whole powers")

    def is_whole(self, value: Rational) -> bool:
        return self.is_level(value) and all(count.q == 1 for count in value.top.coeffs())
