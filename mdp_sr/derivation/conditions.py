"""For each threshold, the condition under which it is best to stop raising it, and the rule that follows."""

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from mdp_sr.derivation.algebra import ONE, ZERO, Rational, sign_of, variable
from mdp_sr.derivation.arranging import folded
from mdp_sr.derivation.cases import Case, Cases, Piece
from mdp_sr.derivation.chain import Layout, side_of
from mdp_sr.derivation.explicit import roots_of
from mdp_sr.derivation.sequences import Point
from mdp_sr.derivation.space import Space, Values
from mdp_sr.derivation.writing import Writer, for_its_sign
from mdp_sr.formula import Formula, call, name, number, parse, simplify
from mdp_sr.formula.logic import TRUE, UNDEFINED, all_of, negated, where
from mdp_sr.models.terms import formulas_in

NEVER = 1e9
_CHEAPER = parse("other < own - 1e-12*abs(own)")
_SIGN_TRIALS, _SOLVED_PIECES = 12, 3


class Margin(NamedTuple):
    """Acting at the threshold's level gains the sign of sign*(value - price), or of the value."""

    kind: tuple[str, int]
    """"index", "plain" or, where the sign is the same for all parameters, "fixed"; and the sign."""
    value: Rational


def piecewise(
    cases: Cases, pieces: Sequence[Piece], is_whole: bool, write: Callable[[Case], Formula]
) -> Formula:
    def written(piece: Piece) -> Formula:
        """At the smallest levels, a formula that serves them can be 0/0 where a base is 1."""
        found = write(piece.case)
        if cases.poles and (small := piece.served[1:]):
            points = [cases.witness(case) for case in small]
            levels = {key: np.array([[point[key]] for point in points]) for key in points[0]}
            for case in itertools.compress(small, np.isnan(found.evaluate(cases.poles | levels)).any(axis=1)):
                found = where(cases.condition(case.order.bounds), write(case), found)
        return found

    found = written(pieces[-1]) if is_whole else UNDEFINED
    for piece in reversed(pieces[:-1] if is_whole else pieces):
        found = where(cases.condition(*piece.regions), written(piece), found)
    return found


def nearest(value: Formula) -> Formula:
    return call("floor", call("add", value, number(0.5)))


class Condition:
    """`points` are valid parameters, which settle the signs that do not follow from their bounds."""

    def __init__(
        self, layout: Layout, space: Space, cases: Cases, key: str, price: str | None, points: list[Values]
    ) -> None:
        self.key, self.asked, self.rule = key, price, layout.signature.outputs[key]
        self.side = side_of(self.rule)
        self._space, self._cases, self._points = space, cases, points
        general = [case for case in cases.all if case.margins.get(key) and not case.order.ties]
        prices = [price] if price else _prices(layout, self.rule.action)
        slopes = [(p, case, slope) for p in prices for case in general if (slope := self._slope(case, p))]
        counts = Counter(p for p, _, _ in slopes)
        slopes.sort(key=lambda found: -counts[found[0]])  # One that cancels in some cases leaves gaps.
        self.price = next((p for p, case, slope in slopes if self._sign(case, slope)), None)
        self.price = self.price or next((p for p, _, _ in slopes), None)
        for p, case, slope in slopes:
            for factor, _ in slope.factors()[1] if p == self.price and not self._sign(case, slope) else ():
                # Such as mu2 - mu1, which the design keeps positive.
                is_plain = not factor.slots & {*space.whole, *case.order.atoms}
                if is_plain and len({sign_of(factor.value(point)) for point in space.samples}) == 1:
                    space.assumed_sign(factor)
        self._margins = {id(case): self._margin(case) for case in cases.all}
        for piece in cases.pieces(self.margin)[0]:
            # A sign that is known takes the place of a formula that would serve only such cases.
            if all(signs := [self._known_sign(case) for case in piece.served]):
                for case, sign in zip(piece.served, signs, strict=True):
                    self._margins[id(case)] = Margin(("fixed", sign), ONE)
        self.pieces, _ = cases.pieces(self.margin)

    def margin(self, case: Case) -> Margin:
        return self._margins[id(case)]

    def _slope(self, case: Case, price: str | None) -> Rational:
        """Of the advantage, if that is linear in the price, and otherwise 0."""
        if price is None or (value := case.margins[self.key]) is None:
            return ZERO
        slot, atoms = self._space.slots[price], case.order.atoms_in(value).values()
        is_hidden = any(slot in own.ratio.slots | own.term.slots for own, _ in atoms)
        is_own = self._space.values[price] == variable(slot) and slot not in self._space.whole
        return value.slope(slot) if is_own and not is_hidden else ZERO

    def _known_sign(self, case: Case) -> int:
        if (value := case.margins.get(self.key)) is None:
            return self.side * (-1 if self._cases.has_choice_above(case, self.key) else 1)
        return self._space.known_sign(value, case.order.ties) if value else 1

    def _index(self, case: Case) -> Rational | None:
        if (value := case.margins.get(self.key)) and (slope := self._slope(case, self.price)):
            return variable(self._space.slots[str(self.price)]) - value / slope
        return None

    def _margin(self, case: Case) -> Margin:
        space, value = self._space, case.margins.get(self.key)
        if not value:
            return Margin(("fixed", self._known_sign(case)), ONE)
        if (slope := self._slope(case, self.price)) and (sign := self._sign(case, slope)):
            return Margin(("index", -sign), variable(space.slots[str(self.price)]) - value / slope)
        if sign := self._known_sign(case):
            return Margin(("fixed", sign), ONE)
        for factor, power in value.factors()[1]:
            if sign := space.known_sign(factor, case.order.ties):
                value /= (factor * sign) ** power
        return Margin(("plain", 1), value)

    def _sign(self, case: Case, value: Rational) -> int:
        if sign := self._space.known_sign(value, case.order.ties):
            return sign
        rows, signs = itertools.cycle(self._cases.rows(case)), set()
        points = (self._cases.point(next(rows), point) for point in self._points)
        for point in itertools.islice(filter(self._space.holds, points), _SIGN_TRIALS):
            with suppress(ZeroDivisionError):
                signs.add(sign_of(Point(case.order, point).of(value)))
        return signs.pop() if len(signs) == 1 else 0

    def acts(self, write: Callable[..., Formula], case: Case) -> Formula:
        """The condition for acting at the threshold's level."""
        (kind, sign), value = self.margin(case)
        if kind == "fixed":
            return number(sign > 0)
        right = name(str(self.price)) if kind == "index" else number(0)
        return call("ge" if sign > 0 else "le", write(case.order, value), right)

    def stops(self, write: Callable[..., Formula]) -> Formula:
        """It turns from negative to positive as the level passes the threshold."""

        def margin(case: Case) -> Formula:
            (kind, sign), value = self.margin(case)
            if kind == "index":
                return call("sub", *(write(case.order, value), name(str(self.price)))[:: sign * self.side])
            return number(sign * self.side) if kind == "fixed" else write(case.order, value * self.side)

        return for_its_sign(piecewise(self._cases, self.pieces, True, margin))

    def index(self, write: Callable[..., Formula]) -> Formula | None:
        """The price at which acting and not acting at a level cost the same."""
        if not any(self.margin(piece.case).kind[0] == "index" for piece in self.pieces):
            return None
        pieces, is_whole = self._cases.pieces(self._index)
        return piecewise(self._cases, pieces, is_whole, lambda case: write(case.order, self._index(case)))

    @property
    def ends(self) -> tuple[Formula, Formula]:
        return self.rule.low or number(-NEVER), self.rule.high or number(NEVER)

    def crossing(self, margin: Formula, side: int | None = None) -> Formula:
        """On the side -1, the threshold is the last level before the margin turns."""
        level = name(self.rule.on if len(self._space.thresholds) == 1 else self.key)
        margin = margin.substitute({self.key: level})
        if (side or self.side) > 0:
            return call("crossing", level, *self.ends, margin)
        return call("sub", call("crossing", level, *(_plus(end, 1) for end in self.ends), margin), number(1))

    def cheapest(self, margin: Formula, cost: Formula) -> Formula:
        """Of several levels at which the margin turns, by the cost.

        Each stretch between its cases offers its first level, and a turn that is sought from either end.
        """
        shift, level, down = int(self.side < 0), name(self.key), name("_down")
        low, high = (_plus(end, shift) for end in self.ends)
        breaks = list(dict.fromkeys(map(simplify, (low, *self._cases.breaks(self.pieces, self.key)))))
        offers = [call("crossing", level, low, high, margin)]
        for start in breaks:
            offers.append(first := call("min", call("max", start, low), high))
            if _plus(start, 1) not in breaks:
                later = (where(call("gt", b, first), _plus(b, -1), high) for b in breaks if b != start)
                last = folded("min", [high, *later])
                before = call("let", level, call("sub", last, call("add", down, number(1))), margin)
                steps = call("crossing", down, number(0), call("sub", last, first), call("neg", before))
                offers += [call("crossing", level, first, last, margin), call("sub", last, nearest(steps))]
        names = [(name(f"_level{place}"), name(f"_cost{place}")) for place in range(len(offers))]
        (found, own), *others = names
        least = folded("min", (price for _, price in names))
        best = functools.reduce(lambda f, pair: where(call("le", pair[1], least), pair[0], f), others, found)
        found = where(_CHEAPER.substitute({"other": least, "own": own}), best, found)
        for (at, price), offer in reversed(list(zip(names, offers, strict=True))):
            found = call("let", price, call("let", level, nearest(at), cost), found)
            found = call("let", at, call("sub", offer, number(1)) if shift else offer, found)
        return found

    def explicit(self, writer: Writer) -> dict[Formula, Formula]:
        """What may be the threshold when rounded: a root in one case, or the lesser or greater of two.

        Each comes with the condition of its case.
        """
        by_piece, slot, earlier = list[dict[Formula, Formula]](), self._space.slots[self.key], TRUE
        for piece in self.pieces:
            (kind, _), value = self.margin(piece.case)
            value -= variable(self._space.slots[str(self.price)]) if kind == "index" else ZERO
            own = self._cases.condition(*piece.regions)
            if len(by_piece) < _SOLVED_PIECES and kind != "fixed":
                roots = roots_of(writer, piece.case.order, value, slot, Rational(self.side) / 2)
                by_piece.append(dict.fromkeys(roots, all_of([earlier, own])))
            earlier = all_of([earlier, negated(own)])
        pairs = (pair for two in itertools.combinations(by_piece, 2) for pair in itertools.product(*two))
        both = {_either(op, *pair): TRUE for pair in pairs for op in ("min", "max")}
        return {root: own for roots in by_piece for root, own in roots.items()} | both


def _plus(level: Formula, steps: int) -> Formula:
    return simplify(call("add", level, number(steps)))


def _either(op: str, one: Formula, other: Formula) -> Formula:
    if one.op == other.op and one.op in ("add", "sub") and one.args[1] == other.args[1]:
        return call(one.op, _either(op, one.args[0], other.args[0]), one.args[1])
    return call(op, one, other)


def _prices(layout: Layout, action: str) -> list[str]:
    """The parameters that only set costs: the action's, then its rivals', and each kind from the last."""
    decisions = [layout.actions, *(event.choose for event in layout.events)]
    rivals = [offer for offers in decisions if any(o.name == action for o in offers) for offer in offers]
    moving = [layout.discount, *((event.rate, event.when) for event in layout.events)]
    own, near, others = (
        {key for formula in formulas_in(terms) for key in formula.names}
        for terms in ([offer for offer in rivals if offer.name == action], rivals, moving)
    )
    free = [key for key in reversed(layout.model.parameters) if key not in others]
    return sorted(free, key=lambda key: (key not in own, key not in near))


def joint_rule(conditions: Mapping[str, Condition], margins: dict[str, Formula]) -> dict[str, Formula]:
    """A threshold that depends on another is found anew for each level that the other's search tries."""

    def given(formula: Formula, key: str, value: Formula) -> Formula:
        return call("let", name(key), nearest(value), formula) if key in formula.names else formula

    found: dict[str, Formula] = {}
    while margins:
        key = min(reversed(margins), key=lambda key: len({*margins[key].names} & margins.keys() - {key}))
        found[key] = conditions[key].crossing(margins[key])
        margins = {other: given(margin, key, found[key]) for other, margin in margins.items() if other != key}
    for key in reversed(found):
        later = (other for other in found if other in found[key].names)
        found[key] = functools.reduce(lambda f, other: given(f, other, found[other]), later, found[key])
    return {key: found[key] for key in conditions}
