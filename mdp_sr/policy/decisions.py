"""A model's decisions as a policy file holds them: the actions, and where each is allowed."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from mdp_sr.formula import Formula, call, name, number, parse, simplify
from mdp_sr.formula.logic import TRUE, all_of
from mdp_sr.formula.operators import TRUTHS
from mdp_sr.models.description import describe, describe_again
from mdp_sr.models.terms import ARGUMENT, QUEUE, ActionTerms, edge_name, known
from mdp_sr.policy.declared import Declared
from mdp_sr.runtime import InputError

MAX_OFFERS = 200
_ENDLESS = 1e15
_SHORTEST_RANGE = 4


@dataclass(frozen=True)
class Offer:
    """An action. It may take any whole number from `low` to `high` as its argument."""

    action: str
    allowed: Formula = TRUE
    has_argument: bool = False
    low: Formula | None = None
    high: Formula | None = None
    """Formulas in the parameters, or None for no end."""
    each: bool = False
    """It is offered for each queue, and `allowed` is in that queue's own variables and in totals."""

    @property
    def ends(self) -> dict[str, Formula]:
        """Each by the operator that keeps an argument within it."""
        return {op: end for op, end in (("max", self.low), ("min", self.high)) if end is not None}

    @property
    def is_range(self) -> bool:
        return self.has_argument and (self.low is None or self.low != self.high)

    def allowed_with(self, argument: Formula | None) -> Formula:
        return self.allowed.substitute({ARGUMENT: argument}) if argument else self.allowed

    @property
    def possible(self) -> Formula:
        """What must hold for it to be allowed, whatever its argument."""
        if not self.is_range:
            return self.allowed_with(self.low)
        parts = (node for node in self.allowed.nodes(set(TRUTHS) - {"and"}) if node.op != "and")
        return all_of(part for part in parts if ARGUMENT not in part.names)


@dataclass(frozen=True)
class Decision:
    """A decision that formulas bear on: at an `event`, or else in the state."""

    event: str = ""
    offers: tuple[Offer, ...] = ()
    """In the model's order."""
    assumes: Formula = TRUE
    """The parameters for which the model's code is known to make these offers."""
    unknown: str = ""
    """If the offers could not be written down, why not."""

    def check(self, declared: Declared) -> None:
        """Refuse one that does not fit these inputs."""
        if not (self.unknown or 0 < len(self.offers) <= MAX_OFFERS):
            raise InputError(f"a decision needs from 1 to {MAX_OFFERS} actions")
        ends = [end for offer in self.offers for end in offer.ends.values()]
        used = {name for formula in (self.assumes, *ends) for name in formula.names}
        for offer in self.offers:
            own = {ARGUMENT} if offer.has_argument and not offer.each else set()
            used |= set(offer.allowed.names) - declared.variables.keys() - own
            if offer.allowed.op not in TRUTHS and offer.allowed.op != "number":
                raise InputError(f"the condition of {offer.action!r:.40} needs a comparison, such as n > 0")
        if unknown := used - declared.parameters.keys():
            raise InputError(f"a decision uses {min(unknown)!r:.60}, which the policy does not declare")
        shared = [self.assumes, *ends, *(offer.allowed for offer in self.offers if not offer.each)]
        if self.offers and declared.each:
            ranked = [offer for offer in self.offers if offer.each or offer.is_range]
            if [o.each for o in ranked] != [True] or any({*f.own_names} & {*declared.each} for f in shared):
                raise InputError("a decision is not one among queues that are all alike")
        elif any(offer.each for offer in self.offers) or any(formula.totals for formula in shared):
            raise InputError("a decision is among queues, and there are none")


def default_of(decisions: Sequence[Decision]) -> Decision | None:
    """The one that is meant when no event is named: the only one, or that in the state."""
    return next((decision for decision in decisions if len(decisions) == 1 or not decision.event), None)


def decisions_of(model: Any, declared: Declared) -> tuple[Decision, ...]:
    """Those that the model's formulas bear on, from its description."""
    found: list[Decision] = []
    for event, action in _places(model):
        label = event
        while any(label == earlier.event for earlier in found):
            label += "'"
        try:
            (decision := _decision(model, event, action)).check(declared)
        except InputError as error:
            decision = Decision(unknown=str(error))
        found.append(replace(decision, event=label))
    return tuple(found)


def _places(model: Any) -> list[tuple[str, str]]:
    """For each decision its event, and an action of it that has a formula."""
    wanted, found = {part.action for part in model.thresholds.values()}, []
    for event, names in describe_again(model).choices():
        if ruled := wanted & set(names):
            found.append((event, min(ruled)))
            if not (wanted := wanted - ruled):
                return found
    raise InputError(f"no action is called {min(wanted)!r}: give each threshold one of the model's actions")


def _decision(model: Any, event: str, action: str) -> Decision:
    description = describe(model)
    if not event:
        choices = description.actions
    else:
        events = [part for part in description.events if any(c.name == action for c in part.choose)]
        if len(events) != 1 or events[0].span or events[0].each:
            raise InputError(f"several events offer {action!r}")
        choices = events[0].choose
    offers = [offer for run in _runs(choices) for offer in _offers(model, run)]
    hidden = {key for key, variable in model.variables.items() if variable.hidden}
    for offer in offers:
        if used := [key for key in offer.allowed.names if key in hidden]:
            raise InputError(f"whether {offer.action!r} is allowed depends on {used[0]}, which is hidden")
        if QUEUE in offer.allowed.names and model.has_queues:
            raise InputError(f"whether {offer.action!r} is allowed depends on the position of the queue")
        parse(str(offer.allowed)[:20_000])  # A file must be able to hold it.
    return Decision(event, tuple(offers), description.assumes("events" if event else "actions"))


def _runs(choices: Sequence[ActionTerms]) -> Iterator[list[ActionTerms]]:
    """Of one action whose arguments are numbers that go up by one."""

    def key(pair: tuple[int, ActionTerms]) -> Any:
        place, choice = pair
        argument = choice.argument
        return (choice.name, argument.value - place) if argument and argument.op == "number" else place

    return ([choice for _, choice in run] for _, run in itertools.groupby(enumerate(choices), key))


def _offers(model: Any, run: list[ActionTerms]) -> list[Offer]:
    edges = {
        edge_name(end, key): number(value)
        for key in model.variables
        for end, value in (("min", -_ENDLESS), ("max", _ENDLESS))
    }
    first, conditions = run[0], [known(choice.allowed).substitute(edges) for choice in run]
    if len(run) >= _SHORTEST_RANGE and (general := _in_argument(conditions, first.argument)):
        return [Offer(first.name, general, True, first.argument, run[-1].argument)]
    if first.each or first.span:
        if first.argument != name(QUEUE if first.each else ARGUMENT):
            raise InputError(f"the argument of {first.name!r} is not the variable of its loop")
        ends = first.span or (None, None)
        low, high = (None if not end or edges.keys() & end.names else known(end) for end in ends)
        return [Offer(first.name, conditions[0], True, low, high, first.each)]
    arguments = [known(choice.argument) for choice in run]
    return [Offer(first.name, c, a is not None, a, a) for c, a in zip(conditions, arguments, strict=True)]


def _in_argument(parts: Sequence[Formula], start: Any) -> Formula | None:
    """The formula that gives these as ARGUMENT counts up from `start`, if their numbers are linear in it."""
    first = parts[0]
    if all(part == first for part in parts):
        return first
    if first.op == "name" or any((part.op, len(part.args)) != (first.op, len(first.args)) for part in parts):
        return None
    if first.args:
        args = [_in_argument(column, start) for column in zip(*(part.args for part in parts), strict=True)]
        return Formula(first.op, tuple(filter(None, args))) if all(args) else None
    slope = parts[1].value - first.value
    offset = first.value - slope * start.value
    if any(part.value != slope * (start.value + step) + offset for step, part in enumerate(parts)):
        return None
    return simplify(call("add", call("mul", number(slope), name(ARGUMENT)), number(offset)))
