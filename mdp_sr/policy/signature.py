"""What a policy must know of its model to predict, and to be exported, without it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from mdp_sr.formula import Formula, parse
from mdp_sr.models import Argument, Mode, Model, Parameter, Rule
from mdp_sr.runtime import InputError, match_name


@dataclass(frozen=True)
class Variable:
    """A state variable. A bound is a formula in the parameters, or None where there is none."""

    low: Formula | None = None
    high: Formula | None = None
    label: str = ""
    modes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Output:
    """What one formula decides.

    With direction "above", take `action` iff `on` >= T; with "below", iff `on` <= T; with "argument", T is
    the argument of `action`. T is the rounded formula, kept within `low` and `high`. It may depend on the
    variables `over`, and holds where the variables in `at` have those values.
    """

    action: str = ""
    on: str = ""
    direction: str = "above"
    over: tuple[str, ...] = ()
    at: Mapping[str, int | str] = field(default_factory=dict)
    low: Formula | None = None
    high: Formula | None = None


@dataclass(frozen=True)
class Signature:
    parameters: Mapping[str, Parameter]
    variables: Mapping[str, Variable]
    features: Mapping[str, Formula]
    """Written out in the parameters and state variables."""
    outputs: Mapping[str, Output]

    @classmethod
    def of_model(cls, model: type[Model]) -> "Signature":
        def bound(value: int | str | None, step: int = 0) -> Formula | None:
            if isinstance(value, str):
                return model.expand(f"{value} {step:+}" if step else value)
            return None if value is None else model.expand(value + step)

        variables = {
            key: Variable(bound(v.low), bound(v.high), v.label, v.names if isinstance(v, Mode) else ())
            for key, v in model.variables.items()
        }
        outputs = {}
        for key, t in model.thresholds.items():
            if isinstance(t, Argument):
                outputs[key] = Output(t.action, direction="argument", over=t.over)
                continue
            on, above = model.variables[t.on], t.direction == "above"
            # One step past the end of the range means "never".
            limits = map(bound, t.limits) if t.limits else (bound(on.low, above - 1), bound(on.high, above))
            outputs[key] = Output(t.action, t.on, t.direction, t.over, dict(t.at), *limits)
        return cls(
            dict(model.parameters), variables, {key: model.expand(key) for key in model.features}, outputs
        )

    @classmethod
    def of_table(cls, columns: Iterable[str], target: str) -> "Signature":
        """For a table with no model: every column is a parameter that may take any finite value."""
        return cls(
            {column: Parameter(at_least=-float("inf")) for column in columns}, {}, {}, {target: Output()}
        )

    def read(self, rule: Rule) -> dict[str, Formula]:
        """A formula for each threshold, with its names checked and spelled as the model spells them."""
        if not isinstance(rule, Mapping):
            rule = {next(iter(self.outputs)): rule} if len(self.outputs) == 1 else {}
        given = {match_name(key, self.outputs, "threshold"): text for key, text in rule.items()}
        if missing := [key for key in self.outputs if key not in given]:
            raise InputError(
                f"there is no formula for {missing[0]}: give one for each threshold, as {missing[0]}=TEXT"
            )
        return {key: self._checked(key, parse(given[key])) for key in self.outputs}

    def _checked(self, key: str, formula: Formula) -> Formula:
        formula = formula.with_names_from([*self.parameters, *self.variables, *self.features])
        usable = (*self.parameters, *self.outputs[key].over)
        if wrong := [used for used in formula.substitute(self.features).names if used not in usable]:
            raise InputError(f"the formula for {key} cannot depend on {wrong[0]}: use {', '.join(usable)}")
        return formula
