"""A policy's inputs: its parameters and state variables, and the features that are made of them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from mdp_sr.forms.statements import Function, Input, Result, Statement, names_in
from mdp_sr.formula import Formula, number, parse
from mdp_sr.formula.names import one_line
from mdp_sr.models import Parameter

ANY_NUMBER = Parameter(at_least=-math.inf)


@dataclass(frozen=True)
class Variable:
    """A state variable. A bound is a formula in the parameters, or None where there is none."""

    low: Formula | None = None
    high: Formula | None = None
    label: str = ""
    modes: tuple[str, ...] = ()
    each: bool = False


@dataclass(frozen=True)
class Declared:
    parameters: Mapping[str, Parameter]
    variables: Mapping[str, Variable]
    features: Mapping[str, Formula]
    """Written out in the parameters and state variables."""

    @property
    def names(self) -> list[str]:
        """All that a formula may be written in."""
        return [*self.parameters, *self.variables, *self.features]

    @property
    def each(self) -> list[str]:
        """The parameters and state variables that have a value for each queue."""
        declared: dict[str, Parameter | Variable] = {**self.parameters, **self.variables}
        return [name for name, part in declared.items() if part.each]

    def features_in(self, formulas: Iterable[Formula]) -> dict[str, Formula]:
        used = {name for formula in formulas for name in formula.names}
        return {name: feature for name, feature in self.features.items() if name in used}

    def quantity(self, text: str) -> Formula:
        """The formula `text` with its features written out."""
        return self.written_out(parse(text))

    def written_out(self, formula: Formula) -> Formula:
        return formula.substitute(self.features)

    def label(self, name: str) -> str:
        declared = self.parameters.get(name) or self.variables.get(name)
        return one_line(declared.label) if declared else ""

    def is_whole(self, formula: Formula) -> bool:
        """Whether a formula in the parameters is sure to give a whole number."""
        return all(
            node.op in ("add", "sub", "mul", "neg", "min", "max")
            or (node.op == "number" and node.value.is_integer())
            or (node.op == "name" and self.parameters[node.name].integer)
            for node in formula.nodes()
        )

    def inputs(self, names: Iterable[str], *, checked: bool = True) -> tuple[Input, ...]:
        """Those among `names`, as declared. To be `checked`, a state variable needs those of its bounds."""
        used = set(names)
        for key in used & self.variables.keys() if checked else ():
            used.update(*(bound.names for bound in self._input(key).bounds.values()))
        return tuple(self._input(key) for key in (*self.parameters, *self.variables) if key in used)

    def function(
        self, name: str, about: str, result: Result, body: Sequence[Statement], also: Iterable[str] = ()
    ) -> Function:
        """With the inputs that its body reads, and `also` some others."""
        inputs = self.inputs(names_in(body).union(also), checked=result is not Result.TRUTH)
        spare = tuple(item for item in self.inputs(self.names) if item not in inputs)
        return Function(name, about, result, body, inputs, spare, over_queues=bool(self.each))

    def _input(self, name: str) -> Input:
        if variable := self.variables.get(name):
            bounds = {op: end for op, end in (("ge", variable.low), ("le", variable.high)) if end is not None}
            return Input(name, bounds, True, None, tuple(map(str, variable.modes)), variable.each)
        parameter = self.parameters[name]
        lowest = {"gt": 0.0} if parameter.at_least is None else {"ge": parameter.at_least}
        ends = lowest | {"le": parameter.at_most, "lt": parameter.below}
        bounds = {op: number(end) for op, end in ends.items() if math.isfinite(end)}
        # The default may be a number of NumPy's, or a fraction, which other programs cannot read.
        plain = int if parameter.integer else float
        default = None if parameter.default is None else plain(parameter.default)
        return Input(name, bounds, parameter.integer, default, each=parameter.each)
