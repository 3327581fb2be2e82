"""The forms of a rule on a model: a threshold, an argument, and an index over queues."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from mdp_sr.forms.statements import Best, Check, ForEach, Let, Return, Statement, when
from mdp_sr.formula import Formula, call, name, number
from mdp_sr.formula.logic import FALSE, all_of, any_of
from mdp_sr.policy.decisions import Offer
from mdp_sr.policy.declared import Declared
from mdp_sr.runtime import InputError, match_name

MAX_SEARCH = 1_000_000
"""How many arguments to try for one that is allowed, where they have no end."""
_NEAREST, _TRIED = name("<nearest>"), name("<tried>")


class Choice(NamedTuple):
    """A decision, as the forms of its formulas see it."""

    offers: Sequence[Offer]
    outputs: Mapping[str, Output]
    declared: Declared
    ask: Callable[..., tuple[list[Statement], Formula]]
    """For a formula's name: what it takes to know its level or its index, and that."""

    def statements(self) -> list[Statement]:
        """The last declared rule that applies or, if none does, the first action that is allowed.

        One with a formula comes after the others. No formula is asked where there is no choice.
        """
        body = [part for key in reversed(list(self.outputs)) for part in self.outputs[key].lowered(key, self)]
        ruled = {output.action for output in self.outputs.values()}
        ordered = sorted((o for o in self.offers if not o.each), key=lambda offer: offer.action in ruled)
        for action, run in itertools.groupby(ordered, lambda offer: offer.action):
            offers = list(run)
            if (argument := self.argument_of(action)) and (owners := self.thresholds_of(action)):
                forced = [self.outputs[owners[0]].slice(self.declared), any_of(o.possible for o in offers)]
                body += when(all_of(forced), self.nearest(argument))
            body += self.first_allowed(offers)
        for place, part in enumerate(body):
            if isinstance(part, Return):
                return body[: place + 1]
        return [*body, Check(FALSE, "no action is allowed")]

    def of(self, action: str) -> list[Offer]:
        return [offer for offer in self.offers if offer.action == action]

    def thresholds_of(self, action: str) -> list[str]:
        return [key for key, output in self.outputs.items() if output.action == action and output.on]

    def argument_of(self, action: str) -> str | None:
        found = (key for key, part in self.outputs.items() if isinstance(part, ArgumentOutput))
        return next((key for key in found if self.outputs[key].action == action), None)

    def first_allowed(self, offers: Sequence[Offer]) -> Iterator[Statement]:
        for offer in offers:
            if not offer.is_range:
                yield from _taken(offer, offer.low)
            elif offer.low is None:
                raise InputError(f"the arguments of {offer.action!r} have no lowest one to fall back on")
            else:
                last = offer.high or call("add", offer.low, number(MAX_SEARCH))
                search = ForEach(_TRIED.name, offer.low, last, _taken(offer, _TRIED))
                yield from when(offer.possible, [search])

    def nearest(self, key: str) -> list[Statement]:
        """The action with the argument that is nearest to the level, if that is allowed."""
        (body, level), offers = self.ask(key), self.of(self.outputs[key].action)
        body.append(Let(_NEAREST.name, nearest_on_offer(level, offers)))
        for offer in offers:
            ends = offer.ends.items() if len(offers) > 1 else ()
            within = all_of(call("ge" if op == "max" else "le", _NEAREST, end) for op, end in ends)
            body += when(within, _taken(offer, _NEAREST))
        return body


def nearest_on_offer(level: Formula, offers: Sequence[Offer]) -> Formula:
    """Of the arguments of one action, the nearest to a level, and the lower of two."""
    if len(offers) == 1 and offers[0].has_argument:
        if not offers[0].is_range and offers[0].low:
            return offers[0].low
        for op, end in offers[0].ends.items():
            level = call(op, level, end)
        return level
    if not all(len(o.ends) == 2 and all(end.op == "number" for end in o.ends.values()) for o in offers):
        raise InputError(f"the arguments of {offers[0].action!r} are neither one range nor fixed numbers")
    ordered = sorted(offers, key=lambda offer: offer.ends["max"].value)
    lower, upper = ordered[: len(offers) // 2], ordered[len(offers) // 2 :]
    middle = (max(offer.ends["min"].value for offer in lower) + upper[0].ends["max"].value) / 2
    is_lower = call("le", level, number(middle))
    return call("where", is_lower, nearest_on_offer(level, lower), nearest_on_offer(level, upper))


def _taken(offer: Offer, argument: Formula | None) -> list[Statement]:
    return when(offer.allowed_with(argument), [Return((argument,) if argument else (), offer.action)])


@dataclass(frozen=True)
class Output:
    """A level: the formula, rounded and kept within `low` and `high`. It may depend on the variables `over`.

    On its own it is that of a plain table. `direction` says which of its subclasses it is in a file.
    """

    action: str = ""
    on: str = ""
    direction: str = "above"
    over: tuple[str, ...] = ()
    at: Mapping[str, int | str] = field(default_factory=dict)
    low: Formula | None = None
    high: Formula | None = None

    sign = 0
    """For an index, the factor under which the lowest is best."""
    is_rounded = True

    def as_form(self) -> Output:
        direction = match_name(self.direction, _FORMS, "direction")
        form = _FORMS[direction] if self.on or direction not in ("above", "below") else Output
        return replace(form(**vars(self)), direction=direction)

    @property
    def limits(self) -> dict[str, Formula]:
        """In the order in which they apply, each by the operator that keeps the level within it."""
        return {op: end for op, end in (("max", self.low), ("min", self.high)) if end is not None}

    def level(self, value: Formula, rounding: str, declared: Declared) -> Formula:
        """The whole number for a formula's value. A limit's fraction is cut off."""
        level = call("ceil", value) if rounding == "up" else call("floor", call("add", value, number(0.5)))
        for op, limit in self.limits.items():
            level = call(op, level, limit)
        return level if all(map(declared.is_whole, self.limits.values())) else call("trunc", level)

    def slice(self, declared: Declared) -> Formula:
        """The condition that `at` stands for."""
        codes = {}
        for key, value in self.at.items():
            modes = declared.variables[key].modes
            codes[key] = modes.index(match_name(value, modes, key)) if isinstance(value, str) else value
        return all_of(call("eq", name(key), number(code)) for key, code in codes.items())

    def lowered(self, key: str, choice: Choice) -> list[Statement]:
        """Statements that return its action where it applies."""
        return []

    def rule(self, symbol: str, label: str) -> str:
        return f"The formula gives {symbol}."

    def small_print(self, symbol: str, rounding: str) -> str:
        how = "rounded up" if rounding == "up" else "rounded to the nearest whole number (halves go up)"
        if self.low is not None and self.high is not None:
            how += f" and kept between {self.low} and {self.high}"
        elif self.low is not None:
            how += f" and kept at {self.low} or more"
        elif self.high is not None:
            how += f" and kept at {self.high} or less"
        return f"{symbol} is the formula's value, {how}."

    @property
    def _order(self) -> str:
        return self.action[:1].upper() + self.action[1:]


class ThresholdOutput(Output):
    """Take `action` iff `on` is at least the level ("above") or at most ("below"), where `at` holds."""

    def lowered(self, key: str, choice: Choice) -> list[Statement]:
        offers, argument = choice.of(self.action), choice.argument_of(self.action)
        is_owner = key == choice.thresholds_of(self.action)[0]
        matters = [self.slice(choice.declared), any_of(offer.possible for offer in offers)]
        # A later threshold overrules the argument, even if the action is forced.
        if is_owner or not argument:
            matters.append(any_of(offer.possible for offer in choice.offers if offer.action != self.action))
        if argument and is_owner:
            then = choice.nearest(argument)
        elif len(offers) == 1 and not offers[0].has_argument:
            then = [Return(action=self.action)]
        else:
            then = [*choice.first_allowed(offers)]
        body, level = choice.ask(key)
        acts = call("ge" if self.direction == "above" else "le", name(self.on), level)
        return when(all_of(matters), [*body, *when(acts, then)])

    def rule(self, symbol: str, label: str) -> str:
        subject = f"{label}, {self.on}," if label else self.on
        side = "at least" if self.direction == "above" else "at most"
        fixed = "".join(f" and {name} is {value}" for name, value in self.at.items())
        return f"{self._order} when {subject} is {side} {symbol}{fixed}."


class ArgumentOutput(Output):
    """The level is the argument of `action`. With no threshold, that is taken wherever it is allowed."""

    def lowered(self, key: str, choice: Choice) -> list[Statement]:
        if choice.thresholds_of(self.action):
            return []
        return when(any_of(offer.possible for offer in choice.of(self.action)), choice.nearest(key))

    def rule(self, symbol: str, label: str) -> str:
        return f"When the action is {self.action}, its level is {symbol}."


class IndexOutput(Output):
    """Take `action` for the queue with the "lowest" or "highest" value of the formula, unrounded."""

    is_rounded = False

    @property
    def sign(self) -> int:  # type: ignore[override]
        return 1 if self.direction == "lowest" else -1

    def lowered(self, key: str, choice: Choice) -> list[Statement]:
        offer, best = choice.of(self.action)[0], name("<best>")
        body, index = choice.ask(key, offer.allowed)
        chosen = when(call("ge", best, number(0)), [Return((best,), self.action)])
        return [*body, Best(best.name, index, self.sign < 0, offer.allowed), *chosen]

    def rule(self, symbol: str, label: str) -> str:
        return f"{self._order} the queue with the {self.direction} {symbol}."

    def small_print(self, symbol: str, rounding: str) -> str:
        return "Each queue puts its own numbers into the formula. An exact tie goes to the first queue."


class QuantityOutput(Output):
    """No rule, but an estimate of the optimal cost or of a measure."""

    is_rounded = False

    def level(self, value: Formula, rounding: str, declared: Declared) -> Formula:
        return value

    def rule(self, symbol: str, label: str) -> str:
        return f"The formula estimates {symbol} under the optimal policy."

    def small_print(self, symbol: str, rounding: str) -> str:
        return "It is not rounded, and takes no decisions."


_FORMS = {"above": ThresholdOutput, "below": ThresholdOutput, "argument": ArgumentOutput}
_FORMS |= {"lowest": IndexOutput, "highest": IndexOutput, "quantity": QuantityOutput}
