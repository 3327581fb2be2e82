"""A model under a threshold policy: the Bellman equation of a state, and the other actions' costs."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from mdp_sr.derivation.algebra import ONE, ZERO, Linear, OutOfReach, Rational, combined
from mdp_sr.derivation.ordering import Ordering, State
from mdp_sr.formula import Formula
from mdp_sr.models import Model, Threshold
from mdp_sr.models.description import describe
from mdp_sr.models.terms import ActionTerms, EventTerms, known, taken_name
from mdp_sr.policy import Signature
from mdp_sr.policy.model_forms import Output

COST, GAIN = "<cost>", -1
"""The key of the cost's right-hand side, and that of the unknown average."""
_MOST_MODES, _MOST_EVENTS = 12, 24

Mode = tuple[int, ...]
"""The values of the other state variables."""


class Row(NamedTuple):
    """`fixed`, plus multiples of the values of some states."""

    fixed: Linear
    terms: list[tuple[Rational, Rational, Mode]]


class Layout:
    """What the method needs of a model, or OutOfReach."""

    def __init__(self, model: type[Model]) -> None:
        rules = [rule for rule in model.thresholds.values() if isinstance(rule, Threshold)]
        if model.has_queues or len(rules) < len(model.thresholds):
            raise OutOfReach(
                "its rule has an index over queues or an argument, and only thresholds are derived"
            )
        if not rules:
            raise OutOfReach("it declares no threshold")
        if model.horizon_variable() or any(variable.hidden for variable in model.variables.values()):
            raise OutOfReach("it has a horizon or a hidden variable")
        self.model, self.signature, self.on = model, Signature.of_model(model), rules[0].on
        self.others = [key for key in model.variables if key != self.on]
        spans = []
        for key in self.others:
            low, high = (variable := model.variables[key]).low, variable.high
            if not (isinstance(low, int) and isinstance(high, int)) or any(rule.on == key for rule in rules):
                raise OutOfReach(f"it has two long state variables, {self.on} and {key}")
            spans.append(range(low, high + 1))
        if (count := math.prod(map(len, spans))) > _MOST_MODES:
            raise OutOfReach(f"it has {count:,} modes beside {self.on}, and the limit is {_MOST_MODES}")
        self.modes: list[Mode] = list(itertools.product(*spans))
        description = describe(model)
        self.actions, self.events = known(description.actions), known(description.events)
        self.cost_rate, self.measures = known(description.cost_rate), known(description.measures)
        self.assumes = [description.assumes(part) for part in ("actions", "events", "cost_rate", "measures")]
        self.offers = [*self.actions, *(action for event in self.events for action in event.choose)]
        if any(event.timed for event in self.events):
            raise OutOfReach("it has a Duration, and only rates and probabilities are derived")
        if any(action.argument is not None for action in self.offers):
            raise OutOfReach("its actions have arguments")
        if any(event.span for event in self.events) or len(self.events) > _MOST_EVENTS:
            raise OutOfReach("it has an event for each of many jumps")
        self.is_discrete = any(event.per_period for event in self.events)
        declared = model.discount_factor if self.is_discrete else model.discount_rate
        self.discount = None if declared is None else model.expand(declared)
        self.is_average = declared is None and model.total_cost is not True
        formulas = [self.discount, *(event.rate for event in self.events)]
        moving = {key for formula in formulas if formula for key in formula.names}
        rates = [key for key, p in model.parameters.items() if key in moving and not p.integer]
        self.rates = sorted(rates, key=lambda key: not (self.discount and key in self.discount.names))
        """The parameters that set rates and probabilities, after any that set the discount."""
        self.limited = [key for key, rule in zip(model.thresholds, rules, strict=True) if rule.limits]

    def is_load(self, ratio: Formula) -> bool:
        """Whether it is the first of the rates, which is the arrivals' by custom, over another."""
        if ratio.op != "div" or self.discount or self.is_discrete:
            return False
        return [*ratio.args[0].names] == self.rates[:1] and self.rates[0] not in ratio.args[1].names


class Chain:
    def __init__(self, layout: Layout, order: Ordering) -> None:
        self.layout, self.order = layout, order
        self.factor, self.discount_rate = ONE, ZERO
        if layout.discount is not None and layout.is_discrete:
            self.factor = order.value(layout.discount, {})
        elif layout.discount is not None:
            self.discount_rate = order.value(layout.discount, {})
        self.is_total = not layout.is_average and self.factor == ONE and not self.discount_rate
        self.low, self.high = self._ends(layout.on)
        self._slices = {key: rule.slice(layout.signature) for key, rule in layout.signature.outputs.items()}

    def _ends(self, key: str) -> list[Rational | None]:
        variable = self.layout.signature.variables[key]
        ends = variable.low, variable.high
        return [self._level(self.order.value(end, {})) if end else None for end in ends]

    def _level(self, value: Rational) -> Rational:
        if not self.order.is_whole(value):
            raise OutOfReach("a bound or a move in it is not a sum of whole numbers")
        return value

    @property
    def start(self) -> tuple[Rational, Mode]:
        state = {}
        for key, variable in self.layout.model.variables.items():
            value, (low, high) = ZERO, self._ends(key)
            if variable.start is not None:
                value = self.order.value(self.layout.model.expand(variable.start), {})
            elif low is not None and self.order.at_least_zero(low):
                value = low
            elif high is not None and self.order.at_least_zero(-high):
                value = high
            state[key] = value
        return self._place(state)

    def equation(self, level: Rational, mode: Mode) -> Row:
        """It is 0 for the policy's own values."""
        state = self._state(level, mode)
        return self._row(state, self._chosen(self.layout.actions, state))

    def advantages(self, level: Rational, mode: Mode) -> Iterator[Row]:
        """What each other action costs more, up to a positive factor. None is negative under an optimum."""
        for state, event, offers in self._decisions(level, mode):
            own = self._chosen(offers, state)
            for other in offers:
                is_rival = other is not own and self.order.holds(other.allowed, state)
                if own and is_rival and not self._is_forced(state, {own.name, other.name}):
                    yield self._advantage(state, event, own, other)

    def _is_forced(self, state: State, actions: set[str]) -> bool:
        """Whether a threshold's declared limits leave no choice between these actions."""
        for key in self.layout.limited:
            rule = self.layout.signature.outputs[key]
            if rule.action in actions and self.order.holds(self._slices[key], state):
                for op, end in rule.limits.items():
                    gap = state[rule.on] - self.order.value(end, {}) - int(side_of(rule) < 0)
                    if self.order.at_least_zero(gap) == (op == "min"):
                        return True
        return False

    def may_move(self, key: str, step: int) -> bool:
        """Whether a threshold stays within its limits if it acts on so many levels fewer."""
        rule, order = self.layout.signature.outputs[key], self.order
        level = order.names[key] + step * side_of(rule)
        gaps = (
            (level - order.value(end, {})) * (1 if op == "max" else -1) for op, end in rule.limits.items()
        )
        return all(map(order.at_least_zero, gaps))

    def margin(self, key: str, step: int = 1) -> Row | None:
        """The advantage of acting at a threshold's own level, if there is a choice.

        With a step of -1 it is that of not acting at the level before.
        """
        order = self.order
        level = order.names[key] + min(step, 0) * side_of(self.layout.signature.outputs[key])
        if self.low is not None and not order.at_least_zero(level - self.low):
            return None
        if self.high is not None and not order.at_least_zero(self.high - level):
            return None
        for mode in self.layout.modes:
            for state, event, offers in self._decisions(level, mode):
                own, other = self._chosen(offers, state), self._chosen(offers, state, {key: step})
                if own and other and own is not other:
                    return self._advantage(state, event, own, other)
        return None

    def _decisions(self, level: Rational, mode: Mode) -> Iterator[tuple[State, bool, Sequence[ActionTerms]]]:
        state = self._state(level, mode)
        yield state, False, self.layout.actions
        for event in self.layout.events:
            if event.choose and self._rate(event, state):
                yield state, True, event.choose

    def _advantage(self, state: State, at_event: bool, own: ActionTerms, other: ActionTerms) -> Row:
        if not at_event:
            return self._row(state, other)
        impulse = self.order.value(other.cost, state) - self.order.value(own.cost, state)
        sides = ((self.factor, other), (-self.factor, own))
        return Row({COST: impulse}, [(sign, *self._place(self._after(a.to, state))) for sign, a in sides])

    def _chosen(
        self, offers: Sequence[ActionTerms], state: State, moved: Mapping[str, int] = {}
    ) -> ActionTerms | None:
        """The last declared threshold that applies, or else the first allowed action with no rule, or any."""
        order, rules = self.order, self.layout.signature.outputs
        allowed = [action for action in offers if order.holds(action.allowed, state)]
        for key, rule in reversed(list(rules.items())):
            action = next((action for action in allowed if action.name == rule.action), None)
            if action and order.holds(self._slices[key], state):
                gap = (state[rule.on] - order.names[key]) * side_of(rule)
                if order.at_least_zero(gap - moved.get(key, 0)):
                    return action
        if offers and not allowed:
            raise OutOfReach("it has a state in which no action is allowed")
        ruled = {rule.action for rule in rules.values()}
        return min(allowed, key=lambda action: action.name in ruled, default=None)

    def _rate(self, event: EventTerms, state: State) -> Rational:
        rate = self.order.value(event.rate, state) if self.order.holds(event.when, state) else ZERO
        return ZERO if self.order.vanishes(rate) else rate

    def _row(self, before: State, action: ActionTerms | None) -> Row:
        layout, value = self.layout, self.order.value
        state = self._after(action.to, before) if action else before
        cost = value(layout.cost_rate, state) + (value(action.cost_rate, before) if action else ZERO)
        taken = {action.name} if action else set()
        rates, terms, outflow = dict[str, Rational](), [], self.discount_rate
        for event in layout.events:
            may_happen = not event.during or (action and action.name in event.during)
            if may_happen and (rate := self._rate(event, state)):
                choice = self._chosen(event.choose, state)
                taken |= {choice.name} if choice else set()
                cost += rate * (value(event.cost, state) + (value(choice.cost, state) if choice else ZERO))
                target = self._after(event.to | (choice.to if choice else {}), state)
                terms.append((rate * self.factor, *self._place(target)))
                rates[event.name], outflow = rates.get(event.name, ZERO) + rate, outflow + rate
        level, mode = self._place(state)
        stays = (own == mode and self.order.is_zero(to - level) for _, to, own in terms)
        has_ended = self.is_total and not cost and all(stays)
        outflow = ONE if layout.is_discrete or has_ended else outflow
        fixed = {COST: cost + (outflow * value(action.cost, before) if action else ZERO)}
        if has_ended:
            return Row(fixed, [(-ONE, *self._place(before))])
        seen = {taken_name(offer.name): ONE if offer.name in taken else ZERO for offer in layout.offers}
        seen.update(state)
        for measure in layout.measures:
            weight = rates.get(measure.event, ZERO) if measure.event else ONE
            fixed[measure.name] = weight and weight * value(measure.values, seen)
            fixed[weight_name(measure.event)] = weight
        fixed = combined([(ONE, fixed), (-ONE, {GAIN: ONE} if layout.is_average else {})])
        return Row(fixed, [*terms, (-outflow, *self._place(before))])

    def _state(self, level: Rational, mode: Mode) -> State:
        return {self.layout.on: level} | dict(zip(self.layout.others, map(Rational, mode), strict=True))

    def _after(self, to: dict[str, Formula], state: State) -> State:
        return {**state, **{key: self.order.value(move, state) for key, move in to.items()}}

    def _place(self, state: State) -> tuple[Rational, Mode]:
        if (mode := tuple(state[key].whole for key in self.layout.others)) not in self.layout.modes:
            raise OutOfReach(f"{', '.join(self.layout.others)} moves with the level, or out of its bounds")
        return self._level(state[self.layout.on]), mode  # type: ignore[return-value]


def side_of(rule: Output) -> int:
    return 1 if rule.direction == "above" else -1


def weight_name(event: str) -> str:
    """The right-hand side that counts an event, or else the time."""
    return f"<times {event}>"
