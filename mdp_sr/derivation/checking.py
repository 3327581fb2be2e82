"""Checks on single instances, in rational arithmetic. The instance is solved afresh, in its own numbers."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from flint import arb, fmpq

from mdp_sr.derivation.algebra import LEVEL, N, Rational, exact, sign_of
from mdp_sr.derivation.cases import Case, solved
from mdp_sr.derivation.chain import COST, Layout
from mdp_sr.derivation.ordering import Ordering
from mdp_sr.derivation.sequences import Point
from mdp_sr.derivation.space import Space
from mdp_sr.derivation.values import Stretch, Values
from mdp_sr.models import Model
from mdp_sr.models.limits import TOLERANCE
from mdp_sr.runtime import InputError

Instance = dict[str, float]
HIGHEST_LEVEL = 2000
"""An instance with a larger threshold is not checked."""
_LONGEST_TAIL = 4096


def rounded(model: type[Model], instances: list[Instance], digits: int = 4) -> list[Instance]:
    """Short numbers keep the fractions small. Those that are no longer valid are left out."""
    found, conditions = [], model.conditions(model.makes_sense_if)
    for instance in instances:
        short = {key: float(f"{value:.{digits}g}") for key, value in instance.items()}
        try:
            short = {key: p.checked(key, short[key]) for key, p in model.parameters.items()}
        except InputError:
            continue
        found += [short] if all(condition.holds(short) for condition in conditions) else []  # type: ignore[arg-type]
    return found


class ExactResult(NamedTuple):
    is_optimal: bool
    totals: dict[str, float]
    """Empty if it has no finite cost."""
    instance: Instance
    """As it was solved."""


class Checker:
    def __init__(self, layout: Layout, space: Space) -> None:
        self._layout, self._space = layout, space
        self._results: dict[tuple[float, ...], ExactResult] = {}
        self.work = 0
        """The states that were solved one by one, which is what takes the time."""
        self.may_wait = any(event.choose for event in layout.events)
        """Whether some other action may cost nothing."""

    def __call__(self, instance: Instance, levels: Mapping[str, float]) -> ExactResult:
        if (key := (*instance.values(), *levels.values())) not in self._results:
            case = self._solved(instance, levels)
            totals = {k: math.nan if v is None else float(v.number) for k, v in case.totals.items()}
            if self._layout.model.subject_to:
                is_optimal = self._is_best_within_limit(case, instance, levels)
            else:
                is_optimal = bool(case.findings)
            self._results[key] = ExactResult(is_optimal, totals, self._space.instance(case.order.witness))
        return self._results[key]

    def _solved(self, instance: Instance, levels: Mapping[str, float]) -> Case:
        values = self._space.point({**instance, **levels})
        study = None if self._layout.model.subject_to else _is_optimal
        case = solved(self._layout, self._space.at(values), values, study)
        for stretch in case.values.stretches if case.values else ():
            self.work += len(self._layout.modes)
            self.may_wait |= not all(row.fixed.get(COST) for row in stretch.advantages)
        return case

    def _is_best_within_limit(self, case: Case, instance: Instance, levels: Mapping[str, float]) -> bool:
        """It keeps the limit, and each neighbour misses it or costs no less."""
        (limit,), ((key, level),) = self._layout.model.declared_limits(), levels.items()

        def cost(case: Case) -> fmpq | None:
            total, measure = case.totals.get(COST), case.totals.get(limit.measure)
            bound = exact(limit.value(instance))
            if total is None or measure is None:
                return None
            misses = limit.sign * (measure.number - bound) > abs(bound) * exact(TOLERANCE)
            return None if misses else total.number

        limits = self._layout.signature.outputs[key].limits
        ends = {op: float(end.evaluate(instance)) for op, end in limits.items()}
        others = (at for at in (level - 1, level + 1) if ends.get("max", at) <= at <= ends.get("min", at))
        costs = (cost(self._solved(instance, {key: at})) for at in others)
        return (own := cost(case)) is not None and all(other is None or other >= own for other in costs)


def _is_optimal(values: Values) -> bool:
    """No other action is better in any state. So no policy is."""
    chain = values.chain
    for stretch in values.stretches:
        for level, mode in itertools.product(stretch.edges, chain.layout.modes):
            if any(values.cost_of(row).number < 0 for row in chain.advantages(level, mode)):
                return False
        if any(values.cost_of(row, stretch) for row in stretch.equations.values()):
            return False
        advantages = (values.cost_of(row, stretch) for row in stretch.advantages)
        if not all(_is_never_negative(values.order, value, stretch) for value in advantages):
            return False
    return True


def _is_never_negative(order: Ordering, value: Rational, stretch: Stretch) -> bool:
    point, (down, up) = Point(order, order.witness), stretch.reach
    first = None if stretch.first is None else order.witnessed(stretch.first) + down
    last = None if stretch.last is None else order.witnessed(stretch.last) - up
    if first is not None and last is not None:
        levels = range(first, last + 1 if value.slots else first + 1)
        return all(point.of(value, level) >= 0 for level in _not_surely_positive(order, value, levels))
    if any(order.atoms[slot][0].kind != "power" for slot in value.slots - {LEVEL}):
        return False
    level, step = (first, 1) if first is not None else (last or 0, -1)
    for count in range(1, _LONGEST_TAIL + 1):
        if point.of(value, level) < 0:
            return False
        if count & (count - 1) == 0:
            signs = [_lasting_sign(order, side, level, step) for side in (value.numerator, value.denominator)]
            if signs[0] * signs[1] > 0 or not value:
                return True
        level += step
    return False


def _not_surely_positive(order: Ordering, value: Rational, levels: range) -> Iterator[int]:
    """Ball arithmetic settles most levels, with a guarantee, and spares fractions of thousands of digits."""
    atoms = {slot: order.atoms[slot] for slot in value.slots - {LEVEL}}
    if any(own.kind != "power" or at is not N for own, at in atoms.values()):
        yield from levels
        return
    bases = {slot: arb(own.ratio.number) for slot, (own, _) in atoms.items()}
    sides = [[(powers, arb(c)) for powers, c in side.terms] for side in (value, value.denominator)]
    for level in levels:
        balls = {slot: base**level for slot, base in bases.items()} | {LEVEL: arb(level)}
        top, bottom = (
            sum(math.prod((balls[s] ** n for s, n in powers.items()), start=c) for powers, c in side)
            for side in sides
        )
        if not top * bottom > 0:
            yield level


def _lasting_sign(order: Ordering, polynomial: Rational, level: int, step: int) -> int:
    """Of a sum of polynomials times powers, from a level on without end, or 0 if that is not yet plain.

    If f(n) >= 0 and f(m + 1) - z*f(m) >= 0 for all m >= n, with z > 0, then f stays so. Each such difference
    removes one term, down to 0. Even and odd levels go apart, which makes every z positive.
    """
    counts: dict[fmpq, int] = {}
    for powers, _ in polynomial.terms:
        bases = (order.atoms[slot][0].ratio.number ** n for slot, n in powers.items() if slot != LEVEL)
        base = math.prod(bases, start=fmpq(1)) ** (2 * step)
        counts[base] = max(counts.get(base, 0), powers.get(LEVEL, 0) + 1)
    point = Point(order, order.witness)

    def leading(start: int) -> Iterator[int]:
        run = [point.of(polynomial, start + 2 * step * k) for k in range(sum(counts.values()))]
        for base in sorted(base for base, count in counts.items() for _ in range(count)):
            yield sign_of(run[0])
            run = [later - base * earlier for earlier, later in itertools.pairwise(run)]

    signs = {*leading(level), *leading(level + step)} - {0}
    return signs.pop() if len(signs) == 1 else 0
