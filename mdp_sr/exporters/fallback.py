"""`otherwise`: a second rule, which exported code follows where the policy's own would refuse."""

import math
from dataclasses import replace

from mdp_sr.forms.statements import If, Let, Statement
from mdp_sr.formula import Formula, call, name, parse
from mdp_sr.formula.logic import FALSE, TRUE, all_of
from mdp_sr.models import Parameter, Rule
from mdp_sr.policy import Policy
from mdp_sr.policy.lowering import VALUE, Lowering
from mdp_sr.runtime import InputError

_UNDEFINED, _APPLIES = parse("0/0"), name("<applies>")


class Fallback(Lowering):
    """It also takes a parameter of 0, as in a quiet service, or one past its `below`, as in overload."""

    def __init__(self, policy: Policy, otherwise: Rule) -> None:
        if policy.signature.task:
            raise InputError("a policy on a simulator always gives an action: leave out otherwise")
        self._declared, self.otherwise = policy.signature, policy.signature.read(otherwise)
        parameters = {key: _widened(parameter) for key, parameter in self._declared.parameters.items()}
        signature = replace(self._declared, parameters=parameters)
        super().__init__(signature, policy.formulas, policy.rounding, policy.guards, policy.lowering.offers)

    def value_steps(self, key: str) -> list[Statement]:
        formula, other = self.formulas[key], self.otherwise[key]
        steps: list[Statement] = [Let(VALUE.name, formula)]
        for condition in reversed(conditions := self._conditions(key)):
            steps = [If(condition, steps)]
        return [
            *map(Let._make, self.signature.features_in([formula, other]).items()),
            *([Let(VALUE.name, _UNDEFINED)] if conditions else []),
            *steps,
            If(call("not", call("defined", VALUE)), [Let(VALUE.name, other)]),
        ]

    def index_steps(self, key: str, among: Formula) -> tuple[list[Statement], Formula]:
        """Indices of two rules cannot be compared, so all the queues change together."""
        index, other = (self.signature.written_out(rule[key]) for rule in (self.formulas, self.otherwise))
        zero = FALSE if among == FALSE else call("where", among, call("mul", FALSE, index), FALSE)
        term = call("where", all_of(self._conditions(key)), zero, _UNDEFINED)
        return [Let(_APPLIES.name, call("sum", term))], call("where", call("defined", _APPLIES), index, other)

    def _conditions(self, key: str) -> list[Formula]:
        inputs = self._declared.inputs(self.signature.written_out(self.formulas[key]).names)
        bounds = all_of(
            call(op, name(item.name), end)
            for item in inputs
            for op, end in item.bounds.items()
            if op in ("gt", "lt")
        )
        return [part for part in (bounds, *(guard.condition for guard in self.guards[key])) if part != TRUE]


def _widened(parameter: Parameter) -> Parameter:
    return replace(parameter, at_least=parameter.at_least or 0, below=math.inf)
