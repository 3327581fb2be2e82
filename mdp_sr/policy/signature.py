"""What a policy must know of its model or task to predict, and to be exported, without it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from mdp_sr.formula import Formula, parse
from mdp_sr.formula.constraints import Constraint
from mdp_sr.formula.names import one_line
from mdp_sr.models import Argument, Index, Mode, Model, Parameter, Rule, load_model
from mdp_sr.models.declarations import require_form
from mdp_sr.models.pieces import Piece, with_form
from mdp_sr.models.queues import check_totals
from mdp_sr.policy.decisions import Decision
from mdp_sr.policy.direct import Direct
from mdp_sr.policy.ranking import Ranking
from mdp_sr.policy.words import Wording
from mdp_sr.runtime import InputError, match_name

ANY_NUMBER = Parameter(at_least=-float("inf"))
_BEST = {"lowest": 1, "highest": -1}


@dataclass(frozen=True)
class Variable:
    """A state variable. A bound is a formula in the parameters, or None where there is none."""

    low: Formula | None = None
    high: Formula | None = None
    label: str = ""
    modes: tuple[str, ...] = ()
    each: bool = False


@dataclass(frozen=True)
class Output:
    """The form of a level: the formula is rounded and limited.

    With direction "above", take `action` iff `on` >= T; with "below", iff `on` <= T; with "argument", T is
    the argument of `action`. T is the rounded formula, kept within `low` and `high`. It may depend on the
    variables `over`, and holds where the variables in `at` have those values.

    With "lowest" or "highest" it is an index, not rounded, and `action` is taken for the best queue.
    """

    action: str = ""
    on: str = ""
    direction: str = "above"
    over: tuple[str, ...] = ()
    at: Mapping[str, int | str] = field(default_factory=dict)
    low: Formula | None = None
    high: Formula | None = None

    def __post_init__(self) -> None:
        direction = match_name(self.direction, ("above", "below", "argument", *_BEST), "direction")
        object.__setattr__(self, "direction", direction)

    @property
    def sign(self) -> int:
        """For an index, the factor under which the lowest is best. Otherwise 0."""
        return _BEST.get(self.direction, 0)

    @property
    def limits(self) -> dict[str, Formula]:
        """In the order in which they apply, each by the operator that keeps the level within it."""
        return {op: end for op, end in (("max", self.low), ("min", self.high)) if end is not None}

    def rule(self, symbol: str, label: str) -> str:
        if self.sign:
            return f"{self.action[:1].upper()}{self.action[1:]} the queue with the {self.direction} {symbol}."
        if self.direction == "argument":
            return f"When the action is {self.action}, its level is {symbol}."
        if not self.on:
            return f"The formula gives {symbol}."
        subject = f"{label}, {self.on}," if label else self.on
        side = "at least" if self.direction == "above" else "at most"
        fixed = "".join(f" and {name} is {value}" for name, value in self.at.items())
        return f"{self.action[:1].upper()}{self.action[1:]} when {subject} is {side} {symbol}{fixed}."

    def small_print(self, symbol: str, rounding: str) -> str:
        if self.sign:
            return "Each queue puts its own numbers into the formula. An exact tie goes to the first queue."
        how = "rounded up" if rounding == "up" else "rounded to the nearest whole number (halves go up)"
        if self.low is not None and self.high is not None:
            how += f" and kept between {self.low} and {self.high}"
        elif self.low is not None:
            how += f" and kept at {self.low} or more"
        elif self.high is not None:
            how += f" and kept at {self.high} or less"
        return f"{symbol} is the formula's value, {how}."


class Episodes(NamedTuple):
    """How a simulator is played."""

    starts: dict[str, tuple[float, float]]
    """The range of each state variable at the start of training episodes."""
    discount: float
    horizon: int


@dataclass(frozen=True)
class Signature:
    """The inputs, and the form of each formula: one of `outputs`, of `rankings` or of `directs`."""

    parameters: Mapping[str, Parameter]
    variables: Mapping[str, Variable]
    features: Mapping[str, Formula]
    """Written out in the parameters and state variables."""
    outputs: Mapping[str, Output]
    rankings: tuple[Ranking, ...] = ()
    episodes: Episodes | None = None
    makes_sense_if: tuple[str, ...] = ()
    """The model's conditions, written out in the parameters."""
    subject_to: tuple[str, ...] = ()
    """The model's limits on its measures, as it words them."""
    decisions: tuple[Decision, ...] = ()
    """As a file gave them. `of_model` leaves them to be traced when they are needed."""
    directs: tuple[Direct, ...] = ()

    @classmethod
    def of_model(cls, model: type[Model]) -> "Signature":
        """Hidden variables are no input, and nor are the features that use them."""
        require_form(model)

        def bound(value: int | str | None, step: int = 0) -> Formula | None:
            if isinstance(value, str):
                return model.expand(f"{value} {step:+}" if step else value)
            return None if value is None else model.expand(value + step)

        variables = {
            key: Variable(
                bound(v.low), bound(v.high), v.label, v.names if isinstance(v, Mode) else (), v.each
            )
            for key, v in model.variables.items()
            if not v.hidden
        }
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
        signature = cls(dict(model.parameters), variables, features, outputs, makes_sense_if=conditions)
        return replace(signature, subject_to=tuple(map(str, model.declared_limits())))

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
    def names(self) -> list[str]:
        """All that a formula may be written in."""
        return [*self.parameters, *self.variables, *self.features]

    @property
    def each(self) -> list[str]:
        """The parameters and state variables that have a value for each queue."""
        declared: dict[str, Parameter | Variable] = {**self.parameters, **self.variables}
        return [name for name, part in declared.items() if part.each]

    @property
    def has_curve(self) -> bool:
        """Whether some threshold depends on the state."""
        return not self.each and any(output.over for output in self.outputs.values())

    @property
    def starts(self) -> Mapping[str, tuple[float, float]]:
        return self.episodes.starts if self.episodes else {}

    @property
    def clipped(self) -> dict[str, list[float]]:
        """The formulas that are an action itself, each with its lowest and highest value."""
        return {key: ends for direct in self.directs for key, ends in direct.columns.items()}

    def features_in(self, formulas: Iterable[Formula]) -> dict[str, Formula]:
        used = {name for formula in formulas for name in formula.names}
        return {name: feature for name, feature in self.features.items() if name in used}

    def quantity(self, text: str) -> Formula:
        """The formula `text` with its features written out."""
        return self.written_out(parse(text))

    def written_out(self, formula: Formula) -> Formula:
        return formula.substitute(self.features)

    def has_whole_limits(self, key: str) -> bool:
        """Whether a level that is kept within them is sure to be whole. If not, its fraction is cut off."""
        return all(
            node.op in ("add", "sub", "mul", "neg", "min", "max")
            or (node.op == "number" and node.value.is_integer())
            or (node.op == "name" and self.parameters[node.name].integer)
            for limit in self.outputs[key].limits.values()
            for node in limit.nodes()
        )

    def label(self, name: str) -> str:
        declared = self.parameters.get(name) or self.variables.get(name)
        return one_line(declared.label) if declared else ""

    def symbol(self, key: str) -> str:
        """What to call a threshold in a sentence. "Flush when y is at least flush" would not do."""
        if key != self.outputs[key].action:
            return key
        return "T" if len(self.outputs) == 1 and "T" not in [*self.names, *self.outputs] else f"T_{key}"

    def wording(self, key: str, formula: Formula, rounding: str) -> Wording:
        if key in self.clipped:
            return next(direct for direct in self.directs if key in direct.keys).wording(key, formula)
        if key not in self.outputs:
            return next(ranking for ranking in self.rankings if ranking.key == key).wording(formula)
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
        uses = [(end.names, [*self.parameters]) for part in parts for end in (part.low, part.high) if end]
        uses += [(f.names, [*self.parameters, *self.variables]) for f in self.features.values()]
        uses += [((*part.over, *part.at, part.on), [*self.variables]) for part in self.outputs.values()]
        terms = [term for text in self.makes_sense_if for term in Constraint.read(text).terms]
        uses += [(term.names, [*self.parameters]) for term in terms]
        for names, known in uses:
            if unknown := [name for name in names if name and name not in known]:
                fix = f"use one of {', '.join(known)}"
                raise InputError(f"{unknown[0]!r:.60} is used but not declared: {fix}")
        for decision in self.decisions:
            decision.check(self.parameters, self.variables, self.each)

    def read(self, rule: Rule) -> dict[str, Formula]:
        """A formula for each threshold, with its names checked and spelled as the model spells them."""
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

    def _checked(self, key: str, formula: Formula) -> Formula:
        check_totals(formula := formula.with_names_from(self.names), bool(self.each))
        usable = (*self.parameters, *self.outputs[key].over)
        if wrong := [used for used in self.written_out(formula).names if used not in usable]:
            raise InputError(f"the formula for {key} cannot depend on {wrong[0]}: use {', '.join(usable)}")
        return formula
