"""A policy's formulas on a model as functions: their values, their levels, and each decision."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from mdp_sr.forms.statements import Check, Function, Let, Result, Return, Statement, defined
from mdp_sr.formula import Formula, call, name, number
from mdp_sr.formula.logic import FALSE, TRUE, all_of
from mdp_sr.formula.names import one_line
from mdp_sr.policy.decisions import Decision, Offer, default_of
from mdp_sr.policy.model_forms import ArgumentOutput, Choice, nearest_on_offer
from mdp_sr.policy.ranges import Ranges, with_slack
from mdp_sr.policy.signature import Signature
from mdp_sr.runtime import InputError

VALUE, _LEVEL = name("<value>"), name("<level>")


@dataclass(eq=False)
class Lowering:
    signature: Signature
    formulas: Mapping[str, Formula]
    rounding: str
    guards: Mapping[str, Sequence[Check]]
    """By formula, the checks that keep it from acting where it has no meaning."""
    offers: Sequence[Offer]
    """Those of all decisions, as far as they are known."""

    def on_offer(self, key: str, level: Formula) -> Formula:
        """For an argument, the nearest that the model offers."""
        output = self.signature.outputs[key]
        offers = [offer for offer in self.offers if offer.action == output.action]
        with suppress(InputError):  # `decide` says why it is not known.
            return nearest_on_offer(level, offers) if isinstance(output, ArgumentOutput) and offers else level
        return level

    def of_formula(self, key: str) -> list[Function]:
        """Its level and its value, or for an index its value for each queue."""
        signature = self.signature
        if signature.outputs[key].sign:
            body, index = self.index_steps(key, FALSE)
            about = "The index of each queue; NaN where it is undefined."
            return [signature.function(key, about, Result.LIST, [*body, Return((index,))])]
        if signature.quantity_name:
            return [self._value(key)._replace(name=key, about="The value of the formula.")]
        body, level = self._ask(key)
        if (offered := self.on_offer(key, level)) != level:
            body.append(Let(level.name, offered))
        about = "The threshold, a whole number."
        return [signature.function(key, about, Result.LEVEL, [*body, Return((level,))]), self._value(key)]

    def of_decision(self, decision: Decision, label: str = "decide") -> Function:
        try:
            if decision.unknown:
                raise InputError(decision.unknown)
            actions = tuple(dict.fromkeys(offer.action for offer in decision.offers))
            outputs = {key: part for key, part in self.signature.outputs.items() if part.action in actions}
            body = Choice(decision.offers, outputs, self.signature, self._ask).statements()
        except InputError as error:
            return Function(label, "", Result.ACTION, (), fault=one_line(error))
        if decision.assumes != TRUE:
            body.insert(0, Check(decision.assumes, f"the actions are known only where {decision.assumes}"))
        about = f"The action to take {f'at the event {decision.event}' if decision.event else 'in a state'}"
        result = Result.PAIR if any(offer.has_argument for offer in decision.offers) else Result.ACTION
        about = one_line(f"{about}: {' or '.join(actions)}.")
        return self.signature.function(label, about, result, body)._replace(labels=actions)

    def of_decisions(self, decisions: Sequence[Decision]) -> list[Function]:
        labels = ("decide" if d is default_of(decisions) else f"decide_at_{d.event}" for d in decisions)
        return [*map(self.of_decision, decisions, labels)]

    def of_ranges(self, ranges: Ranges) -> Function:
        body: list[Statement] = []
        for text, span in ranges.items():
            quantity, (low, high) = self.signature.quantity(text), map(number, with_slack(span))
            if quantity.args:
                body.append(Let(VALUE.name, quantity))
                quantity = VALUE
            body.append(Check(all_of([call("ge", quantity, low), call("le", quantity, high)]), text))
        about = "Whether the policy was tested at such values."
        return self.signature.function("in_tested_range", about, Result.TRUTH, [*body, Return((TRUE,))])

    def value_steps(self, key: str) -> list[Statement]:
        """They set VALUE to that of a level's formula."""
        features = self.signature.features_in([self.formulas[key]])
        return [*self.guards[key], *map(Let._make, features.items()), Let(VALUE.name, self.formulas[key])]

    def index_steps(self, key: str, among: Formula) -> tuple[list[Statement], Formula]:
        """What it takes to know the index of the queues that meet a condition, and that index."""
        return [*self.guards[key]], self.signature.written_out(self.formulas[key])

    def _value(self, key: str) -> Function:
        signature = self.signature
        body = [*self.value_steps(key), defined(VALUE.name, f"the formula for {key} is undefined")]
        limits = (used for limit in signature.outputs[key].limits.values() for used in limit.names)
        about = "The value of the formula, before rounding and limits."
        return signature.function(f"{key}_value", about, Result.NUMBER, [*body, Return((VALUE,))], limits)

    def _ask(self, key: str, among: Formula = TRUE) -> tuple[list[Statement], Formula]:
        output = self.signature.outputs[key]
        if output.sign:
            return self.index_steps(key, among)
        level = output.level(VALUE, self.rounding, self.signature)
        steps = [Let(VALUE.name, self._value(key)), Let(_LEVEL.name, level)]
        return [*steps, defined(_LEVEL.name, f"{key} is undefined")], _LEVEL
