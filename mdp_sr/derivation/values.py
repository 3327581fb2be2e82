"""The values of all states under a threshold policy, in closed form. Nothing is truncated.

Between break points the Bellman equations have one shape, and are a recurrence in the level. Its solutions
leave a few constants, which the equations at the ends of each stretch fix.
"""

import bisect
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from mdp_sr.derivation.algebra import (
    LEVEL,
    ONE,
    ZERO,
    Linear,
    N,
    OutOfReach,
    Rational,
    combined,
    solution_of,
    substituted,
)
from mdp_sr.derivation.chain import COST, GAIN, Chain, Mode, Row, weight_name
from mdp_sr.derivation.ordering import Tie
from mdp_sr.derivation.space import NeedsRoot

_MOST_STRETCHES, _WIDEST_JUMP = 24, 4
_LISTED, _LISTED_IN_NUMBERS = 3, 8
"""A stretch of up to so many levels is quicker to solve level by level."""

Operator = dict[tuple[Mode, int], Rational]
"""The coefficient of the value in each mode, so many levels up."""


@dataclass
class Stretch:
    """The levels from `first` to `last`, where None is no end."""

    first: Rational | None
    last: Rational | None
    equations: dict[Mode, Row] = field(default_factory=dict)
    """At the level N. A single level has none."""
    advantages: list[Row] = field(default_factory=list)
    values: dict[Mode, Linear] = field(default_factory=dict)

    @property
    def reach(self) -> tuple[int, int]:
        """How far down and up its rows look."""
        rows = [*self.equations.values(), *self.advantages]
        steps = [0, *((level - N).whole or 0 for row in rows for _, level, _ in row.terms)]
        return -min(steps), max(steps)

    @property
    def edges(self) -> list[Rational]:
        """The levels whose rows look outside it."""
        down, up = self.reach if self.equations else (1, 0)
        lower = [self.first + step for step in range(down)] if self.first is not None else []
        return lower + ([self.last - step for step in range(up)] if self.last is not None else [])


class Values:
    """With `rivals`, the stretches also end wherever the other actions change."""

    def __init__(self, chain: Chain, rivals: bool = False) -> None:
        self.chain, self.order = chain, chain.order
        whole = list(self._partition(rivals))
        self.order.refuse_ties()
        # Modes that feed each other can take a level or two to settle into their closed form.
        for margin in range(3):
            self.stretches = [part for stretch in whole for part in self._cut(stretch, margin)]
            self._lasts = [self.order.witnessed(s.last) for s in self.stretches[:-1] if s.last is not None]
            self._unknowns, self._fixed_states = itertools.count(), dict[tuple[Rational, Mode], int]()
            if (known := solution_of(self._equations())) is not None:
                break
        count = next(self._unknowns) + len(self._fixed_states) + chain.layout.is_average
        if known is None or len(known) < count:
            raise OutOfReach(
                "a threshold policy in it has no finite cost, or several closed classes of states"
            )
        self._known = known

    def totals(self) -> dict[str, Rational | None]:
        """The cost under COST, and each measure. One is None if its event never happens."""
        cost = {GAIN: ONE} if self.chain.layout.is_average else self._value(*self.chain.start)
        sums = substituted(cost, self._known)
        found: dict[str, Rational | None] = {COST: sums.get(COST, ZERO)}
        for measure in self.chain.layout.measures:
            weight = sums.get(weight_name(measure.event))
            found[measure.name] = sums.get(measure.name, ZERO) / weight if weight else None
        return found

    def cost_of(self, row: Row, stretch: Stretch | None = None) -> Rational:
        """The value of a row: at a fixed level, or at the level N of a stretch."""
        parts = self._written(row, stretch).items()
        return sum((factor * self._known.get(key, {key: ONE}).get(COST, ZERO) for key, factor in parts), ZERO)

    def _partition(self, rivals: bool) -> Iterator[Stretch]:
        chain, order, first = self.chain, self.order, self.chain.low
        for _ in range(_MOST_STRETCHES):
            order.first, order.ends = first, [] if chain.high is None else [chain.high]
            stretch = Stretch(first, None, {mode: chain.equation(N, mode) for mode in chain.layout.modes})
            for mode in chain.layout.modes if rivals else ():
                stretch.advantages += chain.advantages(N, mode)
            stretch.last = last = min(order.ends, key=order.witnessed, default=None)
            if last is None:
                yield stretch
                return
            for end in set(order.ends):
                order.at_least_zero(end - last)
            yield stretch
            if chain.high is not None and order.at_least_zero(last - chain.high):
                return
            first = last + 1
        raise OutOfReach(f"its equations change their shape more than {_MOST_STRETCHES} times")

    def _cut(self, stretch: Stretch, margin: int) -> list[Stretch]:
        """Into single levels and a closed part."""
        first, last, order = stretch.first, stretch.last, self.order
        rows = [*stretch.equations.values(), *stretch.advantages]
        if first is not None and last is not None:
            length, least = last - first + 1, max(sum(stretch.reach), 1) + 2 * margin
            if order.space.whole:
                most = _LISTED
            else:
                varies = any(order.varies(term[0]) for row in rows for term in row.terms)
                most = order.witnessed(length) if varies else _LISTED_IN_NUMBERS
            if length.whole is not None and length.whole <= max(most, least):
                return [Stretch(first + step, first + step) for step in range(length.whole)]
            if not order.at_least_zero(length - least):
                raise Tie(length - order.witnessed(length))
        for _, level, _ in (term for row in rows for term in row.terms if LEVEL in term[1].slots):
            if (step := (level - N).whole) is None or abs(step) > _WIDEST_JUMP:
                raise OutOfReach(f"the width of a jump in it is not a fixed number of at most {_WIDEST_JUMP}")
        lower = [] if first is None else [first + step for step in range(margin)]
        upper = [] if last is None else [last - step for step in reversed(range(margin))]
        ends = None if first is None else first + margin, None if last is None else last - margin
        closed = Stretch(*ends, stretch.equations, stretch.advantages)
        return [*(Stretch(at, at) for at in lower), closed, *(Stretch(at, at) for at in upper)]

    def _equations(self) -> Iterator[Linear]:
        chain = self.chain
        for stretch in self.stretches:
            if stretch.equations:
                self._solve(stretch)
            else:
                stretch.values = {mode: {next(self._unknowns): ONE} for mode in chain.layout.modes}
        if chain.layout.is_average:
            yield self._value(*chain.start)
        for stretch in self.stretches:
            for level, mode in itertools.product(stretch.edges, chain.layout.modes):
                yield self._written(chain.equation(level, mode))
        for state, key in self._fixed_states.items():
            yield combined([(ONE, self._value(*state)), (-ONE, {key: ONE})])

    def _value(self, level: Rational, mode: Mode) -> Linear:
        order, at = self.order, self.order.witnessed(level)
        stretch = self.stretches[bisect.bisect_left(self._lasts, at)]
        inside = [level - stretch.first] if stretch.first is not None else []
        inside += [stretch.last - level] if stretch.last is not None else []
        if not all(map(order.at_least_zero, inside)):
            raise OutOfReach("a move in it passes a bound of the state")
        return {key: order.at(value, level) for key, value in stretch.values[mode].items()}

    def _written(self, row: Row, stretch: Stretch | None = None) -> Linear:
        parts = [(ONE, row.fixed)]
        for factor, level, mode in row.terms:
            if stretch and LEVEL in level.slots:
                parts.append((factor, self._shifted(stretch.values[mode], (level - N).whole or 0)))
            else:
                parts.append((factor, self._value(level, mode)))
        return combined(parts)

    def _shifted(self, form: Linear, steps: int) -> Linear:
        return {key: self.order.shifted(value, steps) for key, value in form.items()}

    def _solve(self, stretch: Stretch) -> None:
        """Euclid's algorithm on the rows leaves one recurrence for each mode, in it and the later ones."""
        rows: list[tuple[Operator, Linear]] = []
        for row in stretch.equations.values():
            moves, jumps = [], [(ONE, row.fixed)]
            for factor, level, mode in row.terms:
                if LEVEL in level.slots:
                    moves.append((factor, {(mode, (level - N).whole): ONE}))
                else:
                    key = self._fixed_states.setdefault((level, mode), GAIN - 1 - len(self._fixed_states))
                    jumps.append((factor, {key: ONE}))
            rows.append((combined(moves), combined(jumps)))
        modes, triangle = list(stretch.equations), []
        while modes:
            mode = min(modes, key=lambda mode: sum(bool(_steps(row[0], mode)) for row in rows))
            while len(own := sorted((r for r in rows if _steps(r[0], mode)), key=_span_in(mode))) > 1:
                rows[rows.index(own[1])] = self._reduced(own[1], own[0], mode)
            if not own:
                raise OutOfReach("a threshold policy in it has several closed classes of states")
            triangle.append((mode, *own[0]))
            rows.remove(own[0])
            modes.remove(mode)
        for mode, operator, fixed in reversed(triangle):
            others = [
                (c, self._shifted(stretch.values[m], step)) for (m, step), c in operator.items() if m != mode
            ]
            steps = _steps(operator, mode)
            scalar = [operator.get((mode, step), ZERO) for step in range(min(steps), max(steps) + 1)]
            term = combined([(-ONE / scalar[-1], combined([(ONE, fixed), *others]))])
            scalar = [self.order.shifted(part / scalar[-1], -min(steps)) for part in scalar]
            stretch.values[mode] = self._recurrence(stretch, scalar, self._shifted(term, -min(steps)))

    def _reduced(
        self, row: tuple[Operator, Linear], pivot: tuple[Operator, Linear], mode: Mode
    ) -> tuple[Operator, Linear]:
        """Without its highest level in the mode."""
        top = max(_steps(row[0], mode))
        up = top - max(_steps(pivot[0], mode))
        moved = {(m, step + up): value for (m, step), value in self._shifted(pivot[0], up).items()}
        factor = -row[0][mode, top] / moved[mode, top]
        sides = zip(row, (moved, self._shifted(pivot[1], up)), strict=True)
        operator, fixed = (combined([(ONE, own), (factor, other)]) for own, other in sides)
        return operator, fixed

    def _recurrence(self, stretch: Stretch, coefficients: list[Rational], term: Linear) -> Linear:
        """All y with sum(coefficients[k]*y(n + k)) = term that do not explode, one root at a time."""
        order, first, last = self.order, stretch.first, stretch.last
        if not any(map(order.varies, coefficients)):
            ratios = self._roots(coefficients)
        elif last is None and stretch.reach[1]:
            raise OutOfReach(
                "its rates depend on the level over an endless stretch in which the level can rise"
            )
        elif len(coefficients) == 2:
            ratios = [-coefficients[0]]
        elif len(coefficients) == 3 and not sum(coefficients, ZERO):  # First the differences.
            ratios = [coefficients[0], ONE]
        else:
            raise OutOfReach(
                "its rates depend on the level, together with a discount, jumps or coupled modes"
            )
        for ratio in sorted(ratios, key=lambda ratio: self._explodes(stretch, ratio), reverse=True):
            term = {key: order.particular(ratio, value, first, last) for key, value in term.items()}
            if not self._explodes(stretch, ratio):
                term[next(self._unknowns)] = order.homogeneous(ratio, first, last)
                continue
            for slot in {slot for value in term.values() for slot in order.running(value)}:
                if order.atoms[slot][0].kind != "power":
                    raise OutOfReach("its costs depend on the level in a way that needs an endless sum")
            growths = {order.shifted(p, 1) / p for value in term.values() for p, _ in order.by_product(value)}
            if not all(self._explodes(stretch, ratio / growth) for growth in growths):
                raise OutOfReach("a threshold policy in it has no finite cost")
        return term

    def _explodes(self, stretch: Stretch, ratio: Rational) -> bool:
        """Whether its powers grow towards an open end."""
        if (stretch.first is not None and stretch.last is not None) or self.order.varies(ratio):
            return False
        size = ratio * ratio - 1
        sign = self.order.space.assumed_sign(size, self.order.ties) if size else 0
        return (sign > 0 and stretch.last is None) or (sign < 0 and stretch.first is None)

    def _roots(self, coefficients: list[Rational]) -> list[Rational]:
        roots = []
        polynomial = sum((part * N**power for power, part in enumerate(coefficients)), ZERO)
        for factor, count in polynomial.numerator.factors()[1]:
            if (degree := len(factor.coefficients(LEVEL)) - 1) > 2:
                raise OutOfReach(f"its characteristic polynomial has a factor of degree {degree}")
            if degree == 2:
                raise NeedsRoot(factor)
            if root := factor.solved_for(LEVEL):
                roots += [root] * count
        return roots


def _steps(operator: Operator, mode: Mode) -> list[int]:
    return [step for own, step in operator if own == mode]


def _span_in(mode: Mode) -> Callable[[tuple[Operator, Linear]], int]:
    return lambda row: max(_steps(row[0], mode)) - min(_steps(row[0], mode))
