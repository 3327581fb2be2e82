"""What a policy must know of its model or task to predict, and to be exported, without it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from mdp_sr.formula import Formula, parse
from mdp_sr.formula.constraints import Constraint
from mdp_sr.formula.expression import written_in_full
from mdp_sr.formula.group import members
from mdp_sr.formula.loops import has_loop
from mdp_sr.formula.names import one_line
from mdp_sr.formula.operators import TRUTHS
from mdp_sr.models import Argument, Index, Mode, Model, load_model
from mdp_sr.models.declarations import require_form
from mdp_sr.models.pieces import Piece, with_form
from mdp_sr.models.queues import check_totals
from mdp_sr.policy.decisions import Decision
from mdp_sr.policy.declared import ANY_NUMBER, Declared, Variable
from mdp_sr.policy.model_forms import Output, QuantityOutput
from mdp_sr.policy.task_forms import Episodes, TaskForm
from mdp_sr.policy.words import Wording
from mdp_sr.runtime import InputError, match_name


@dataclass(frozen=True)
class Signature(Declared):
    """The inputs, and the form of each formula: one of `outputs` on a model, or that of a `task`."""

    outputs: Mapping[str, Output]
    makes_sense_if: tuple[str, ...] = ()
    """The model's conditions, written out in the parameters."""
    subject_to: tuple[str, ...] = ()
    """The model's limits on its measures, as it words them."""
    decisions: tuple[Decision, ...] = ()
    """As a file gave them. With the model at hand, they come from its description."""
    task: TaskForm | None = None
    episodes: Episodes | None = None
    valid_if: tuple[str, ...] = ()
    """What a derived rule needs of the parameters, beyond the model's own conditions."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "outputs", {key: output.as_form() for key, output in self.outputs.items()})

    @classmethod
    def of_task(cls, form: TaskForm, episodes: Episodes) -> "Signature":
        return cls(dict.fromkeys(form.states, ANY_NUMBER), {}, {}, {}, task=form, episodes=episodes)

    @classmethod
    def of_model(cls, model: type[Model]) -> "Signature":
        """Hidden variables are no input, and nor are the features that use them."""
        require_form(model)

        def bound(value: int | str | None, step: int = 0) -> Formula | None:
            if isinstance(value, str):
                return model.expand(f"{value} {step:+}" if step else value)
            return None if value is None else model.expand(value + step)

        variables = {}
        for key, v in model.variables.items():
            if not v.hidden:
                modes = v.names if isinstance(v, Mode) else ()
                variables[key] = Variable(bound(v.low), bound(v.high), v.label, modes, v.each)
        outputs = {}
        for key, t in model.thresholds.items():
            if isinstance(t, Argument | Index):
                outputs[key] = Output(t.action, direction=getattr(t, "best", "argument"), over=t.over)
                continue
            on, above = model.variables[t.on], t.direction == "above"
            # One step past the end of the range means "never".
            limits = map(bound, t.limits) if t.limits else (bound(on.low, above - 1), bound(on.high, above))
            outputs[key] = Output(t.action, t.on, t.direction, t.over, dict(t.at), *limits)
        features = {key: model.expand(key) for key in model.features}
        features = {key: f for key, f in features.items() if {*f.names} <= {*model.parameters, *variables}}
        conditions = tuple(map(str, model.conditions(model.makes_sense_if)))
        subject_to = tuple(map(str, model.declared_limits()))
        return cls(dict(model.parameters), variables, features, outputs, conditions, subject_to)

    @classmethod
    def of_quantity(cls, model: type[Model], key: str) -> "Signature":
        """For a formula for the optimal cost or a measure. The model needs no form."""
        features = {name: model.expand(name) for name in model.features}
        features = {name: f for name, f in features.items() if {*f.names} <= model.parameters.keys()}
        conditions = tuple(map(str, model.conditions(model.makes_sense_if)))
        return cls(dict(model.parameters), {}, features, {key: Output(direction="quantity")}, conditions)

    @classmethod
    def of_table(cls, columns: Iterable[str], target: str) -> "Signature":
        """For a table with no model: every column is a parameter that may take any finite value."""
        return cls(dict.fromkeys(columns, ANY_NUMBER), {}, {}, {target: Output()})

    def declared_in(self, model: type[Model]) -> type[Model]:
        """A model that declares no form, with that of the outputs."""
        form = {
            key: Piece(part.action, part.on, part.direction, tuple(part.at.items()), part.over)
            for key, part in self.outputs.items()
        }
        unlimited = Signature.of_model(load_model(with_form(model, form))).outputs
        for key, part in self.outputs.items():
            if part.limits != unlimited[key].limits:
                low, high = (None if end is None else str(end) for end in (part.low, part.high))
                form[key] = form[key]._replace(limits=(low, high))
        return with_form(model, form)

    @property
    def quantity_name(self) -> str:
        """The cost or measure that its formula estimates. Empty for a rule."""
        return next((key for key, output in self.outputs.items() if isinstance(output, QuantityOutput)), "")

    @property
    def has_curve(self) -> bool:
        """Whether some threshold depends on the state."""
        return not self.each and any(output.over for output in self.outputs.values())

    @property
    def starts(self) -> Mapping[str, tuple[float, float]]:
        return self.episodes.starts if self.episodes else {}

    def symbol(self, key: str) -> str:
        """What to call a threshold in a sentence. "Flush when y is at least flush" would not do."""
        if key != self.outputs[key].action:
            return key
        return "T" if len(self.outputs) == 1 and "T" not in [*self.names, *self.outputs] else f"T_{key}"

    def wording(self, key: str, formula: Formula, rounding: str) -> Wording:
        if self.task:
            return self.task.wording(key, formula)
        output, symbol = self.outputs[key], self.symbol(key)
        rule = one_line(output.rule(symbol, self.label(output.on)))
        small_print = one_line(output.small_print(symbol, rounding))
        notes = [
            f"Rule: {rule}",
            f"Formula for {one_line(key)}: {formula}",
            f"{'Ties' if output.sign else 'Rounding'}: {small_print}",
        ]
        return Wording(symbol, rule, small_print, notes)

    def check(self) -> None:
        """Refuse one from a file if its parts do not fit together."""
        for name in self.names:
            if not name.isidentifier() or parse(name).name != name:
                raise InputError(f"{name!r:.60} cannot be a name: use letters, digits and underscores")
        parts: list[Variable | Output] = [*self.variables.values(), *self.outputs.values()]
        ends = [end for part in parts for end in (part.low, part.high) if end]
        conditions = map(Constraint.read, (*self.makes_sense_if, *self.valid_if))
        terms = [term for condition in conditions for term in condition.terms]
        uses = [(formula.names, [*self.parameters]) for formula in (*ends, *terms)]
        uses += [(f.names, [*self.parameters, *self.variables]) for f in self.features.values()]
        uses += [((*part.over, *part.at, part.on), [*self.variables]) for part in self.outputs.values()]
        for formula in (*terms, *self.features.values(), *ends):
            check_totals(formula, bool(self.each))
        for names, known in uses:
            if unknown := [name for name in names if name and name not in known]:
                fix = f"use one of {', '.join(known)}"
                raise InputError(f"{unknown[0]!r:.60} is used but not declared: {fix}")
        for decision in self.decisions:
            try:
                decision.check(self)
            except InputError as error:
                raise InputError(f"{error}: make the policy again from its model") from None

    def read(self, rule: Any) -> dict[str, Formula]:
        """Each formula by its name, with the names in it checked and spelled as the model spells them."""
        if self.task:
            return dict(zip(self.task.keys, members(self.task.read(rule)), strict=True))
        if not isinstance(rule, Mapping):
            rule = {next(iter(self.outputs)): rule} if len(self.outputs) == 1 else {}
        given = {match_name(key, self.outputs, "threshold"): text for key, text in rule.items()}
        if missing := [key for key in self.outputs if key not in given]:
            raise InputError(
                f"there is no formula for {missing[0]}: give one for each threshold, as {missing[0]}=TEXT"
            )
        formulas = {key: parse(given[key]) for key in self.outputs}
        inputs = {name.casefold() for name in self.names}
        for key in self.outputs:  # One may use another by name, as it is printed.
            if key.casefold() not in inputs:
                link = {key: formulas[key]}
                formulas = {other: f if other == key else f.substitute(link) for other, f in formulas.items()}
        return {key: self._checked(key, formula) for key, formula in formulas.items()}

    def expanded(self, rule: Any) -> dict[str, Formula]:
        """The same with the features written out."""
        return {key: self.written_out(formula) for key, formula in self.read(rule).items()}

    def _checked(self, key: str, formula: Formula) -> Formula:
        check_totals(formula := formula.with_names_from(self.names), bool(self.each))
        if self.each and has_loop(written_in_full(formula)):
            raise InputError("an index over queues cannot hold a loop over levels: use a closed form")
        if formula.op in TRUTHS:
            raise InputError(f"the formula for {key} is a condition: give the level itself, as in 'mu - lam'")
        usable = (*self.parameters, *self.outputs[key].over)
        if wrong := [used for used in self.written_out(formula).names if used not in usable]:
            raise InputError(f"the formula for {key} cannot depend on {wrong[0]}: use {', '.join(usable)}")
        return formula
