"""Formulas bound to a model's thresholds."""

from __future__ import annotations

import contextlib
import json
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mdp_sr.forms.form import to_level
from mdp_sr.formula import Formula, parse
from mdp_sr.models import BUILT_IN, Model, Rule, load_model, stored_model
from mdp_sr.policy.base import Policy
from mdp_sr.policy.coverage import Coverage
from mdp_sr.policy.decider import Decider
from mdp_sr.policy.decisions import Decision, default_of
from mdp_sr.policy.front import Far, FrontRow, Summary, texts_of
from mdp_sr.policy.inputs import Inputs
from mdp_sr.policy.policy_file import PolicyFile, read_policy
from mdp_sr.policy.queue_decider import QueueDecider
from mdp_sr.policy.signature import Signature
from mdp_sr.policy.typed_json import typed
from mdp_sr.policy.words import GPLEARN
from mdp_sr.runtime import InputError, MdpSrWarning, match_name
from mdp_sr.runtime.digests import digest
from mdp_sr.runtime.files import plain

if TYPE_CHECKING:
    import pandas as pd

ROUNDINGS = ("nearest", "up")
_KEEP_WITHIN = {"max": np.maximum, "min": np.minimum}
_REMEMBERED = 50_000


class Prediction(NamedTuple):
    """By threshold: the formula's real value, and the whole number to use. Numbers, or arrays of them."""

    values: dict[str, Any]
    thresholds: dict[str, Any]


@dataclass(frozen=True, eq=False, repr=False)
class ThresholdPolicy(Policy):
    """A formula for each threshold of a model, with what is known of its cost.

    Get one from `fit`, `discover`, `load_policy` or `ThresholdPolicy.from_formula`.
    """

    kind = "threshold"

    model: str | None
    """The model's name; None for a formula fitted to a plain table."""
    formulas: dict[str, Formula]
    signature: Signature
    rounding: str = "nearest"
    er: Summary | None = None
    """On `test_instances`."""
    baselines: dict[str, Summary] = field(default_factory=dict)
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    """What it was tested on: the lowest and highest value of each quantity, by its formula text."""
    front: tuple[FrontRow, ...] = ()
    design: dict[str, Any] | None = None
    test_instances: dict[str, list[Any]] | None = None
    provenance: dict[str, Any] = field(default_factory=dict)
    """The settings and progress of the search."""
    model_class: type[Model] | None = None
    """Held for a user's model, and never saved."""
    far: Far | None = None
    """Its E_r far outside the design."""
    all_seeing: Summary | None = None
    """Where E_r is against the best rule of its form: the E_r of the best policy that sees everything."""
    saved_coverage: Coverage | None = None
    """From its file. It serves for as long as the design, the ranges and the test instances stay the same."""

    @classmethod
    def from_formula(
        cls, model: str | type[Model], formula: Rule, *, rounding: str = "nearest"
    ) -> ThresholdPolicy:
        """A policy from formula text, or from {threshold: text} for a model with several thresholds."""
        loaded = load_model(model)
        signature = Signature.of_model(loaded)
        rounding = match_name(rounding, ROUNDINGS, "rounding")
        return cls(loaded.name, signature.read(formula), signature, rounding, model_class=loaded)

    @classmethod
    def load(cls, path: str | Path, *, model: str | type[Model] | None = None) -> ThresholdPolicy:
        """Read a policy file. It runs no code, so to evaluate it on a model of your own, give `model`."""
        return read_policy(path, {cls.kind: cls._from_file}).with_model(model)

    def with_model(self, model: str | type[Model] | None) -> ThresholdPolicy:
        """The same formulas on `model`, which must have the names that they use. None changes nothing."""
        if model is None:
            return self
        rule: Rule = self.formulas
        if self.model is None:
            (rule,) = self.formulas.values()
        elif not (model := load_model(model)).thresholds:
            model = self.signature.declared_in(model)
        bound = self.from_formula(model, rule)
        for key, feature in self.signature.features_in(self.formulas.values()).items():
            if bound.signature.features.get(key) != feature:
                raise InputError(
                    f"{bound.model} defines {key} differently from the policy: fit the policy again"
                )
        if self.model is None:
            return replace(bound, rounding=self.rounding)
        return replace(
            self, model_class=bound.model_class, far=self.far if bound.model == self.model else None
        )

    _on = with_model

    @property
    def has_model(self) -> bool:
        return self.model_class is not None or (self.model is not None and ":" not in self.model)

    def load_model(self) -> type[Model]:
        """The model's class, or InputError if it is a user's and was not given."""
        if self.model is None:
            raise InputError(
                "this formula was fitted to a table, so it has no cost: name its model with --model"
            )
        return self.model_class or stored_model(self.model)

    @property
    def front_rows(self) -> tuple[FrontRow, ...]:
        return self.front

    @property
    def neighbours(self) -> dict[str, int]:
        """The rows to show beside the chosen one: the one before it, and the last if that does better."""
        if (chosen := self.chosen_row) is None:
            return {}
        rows = {"shorter": chosen - 1} if chosen else {}
        if self.front[-1].beats(self.front[chosen]):
            rows["more accurate"] = len(self.front) - 1
        return rows

    @property
    def settings(self) -> dict[str, Any]:
        return {"model": self.model, "rounding": self.rounding} | self.provenance

    @cached_property
    def gplearn_formulas(self) -> dict[str, Formula]:
        if (record := self.provenance.get(GPLEARN)) is None:
            return {}
        try:
            formulas = typed(record, dict[str, Any], GPLEARN).get("formulas")
            return self.signature.read(typed(formulas, dict[str, Formula], f"{GPLEARN}.formulas"))
        except InputError as error:
            warnings.warn(f"gplearn's formula is left out: {error}", MdpSrWarning, stacklevel=2)
            return {}

    def predict(self, table: Mapping[str, Any] | pd.DataFrame | None = None, /, **values: Any) -> Prediction:
        """The thresholds at given parameters and states: numbers or arrays by name, or a table's columns.

        If a state variable is left out, the result gains a last axis over it, from its lowest value.
        A state where the formula is undefined is then masked. Warns outside the tested range.
        An index has `values` alone, with an axis over the queues before that.
        """
        inputs = Inputs(self.signature, table, values)
        prediction = Prediction({}, {})
        for key, formula in self.expanded.items():
            point = inputs.covering(self.signature.outputs[key].over, self.ranges)
            real = inputs.evaluate(formula, point, f"the formula for {key}")
            prediction.values[key] = real if real.ndim else real.item()
            if self.signature.outputs[key].sign:
                continue
            level = self._level(key, real, partial(inputs.evaluate, point=point, what=f"the limit of {key}"))
            whole = np.clip(np.nan_to_num(level), -(2.0**62), 2.0**62).astype(np.int64)
            if np.isnan(level).any():
                whole = np.ma.masked_array(whole, np.isnan(level))
            prediction.thresholds[key] = whole if whole.ndim else whole.item()
        self._warn_if_untested(inputs)
        return prediction

    def decide(self, event: Any = None, table: Any = None, /, **values: Any) -> Any:
        """The name of the action to take at given parameters and states, which are given as to `predict`.

        If the decision's actions have arguments, the result is a pair: the name, and the argument or None.
        Under an index, the argument is the queue, counted from 0.
        Where a model has several decisions, name the event first, as in `decide("arrival", n=3)`.
        """
        if table is None and not isinstance(event, str):
            event, table = None, event
        # A simulation asks the same questions over and over.
        question = (event, *(table.items() if isinstance(table, dict) else [table]), *values.items())
        try:
            return self._answers[question]
        except (KeyError, TypeError) as error:
            hashable = isinstance(error, KeyError)
        inputs = Inputs(self.signature, table, values)
        action = self._decider.action(event, inputs.values)
        self._warn_if_untested(inputs)
        if hashable and not any(array.ndim for array in inputs.values.values()):
            if len(self._answers) >= _REMEMBERED:
                self._answers.clear()
            self._answers[question] = action
        return action

    @property
    def decisions(self) -> tuple[Decision, ...]:
        if self.signature.decisions and self.model_class is None:
            return self.signature.decisions
        if not self.has_model:
            raise InputError(
                "this policy does not list its model's actions: give the model, with model= or --model"
            )
        # These load the solver.
        from mdp_sr.policy.queue_tracing import queue_decisions
        from mdp_sr.policy.tracing import decisions_of

        model: Any = self.load_model()  # mypy does not know that a class can be hashed.
        return queue_decisions(model) if model.has_queues else decisions_of(model)

    def answer(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """With the whole state, the action too, and under `events` those of any further decisions."""
        answer, given = self.predict(values)._asdict(), Inputs(self.signature, values, {}).values
        if not self.signature.variables or self.signature.variables.keys() - given.keys():
            return answer
        try:
            for decision in self.decisions:
                action = self._decider.action(decision.event, given)
                said = {"action": action} if isinstance(action, str) else action._asdict()
                if decision is default_of(self.decisions):
                    answer |= said
                else:
                    answer.setdefault("events", {})[decision.event] = said
        except InputError as error:
            warnings.warn(f"the action is left out: {error}", MdpSrWarning, stacklevel=2)
        return answer

    @cached_property
    def _answers(self) -> dict[tuple[Any, ...], Any]:
        return {}

    @cached_property
    def _decider(self) -> Decider | QueueDecider:
        return QueueDecider(self) if self.signature.each else Decider(self, self.levels_at)

    def _warn_if_untested(self, inputs: Inputs) -> None:
        if self.ranges and (message := self._coverage.warning(self.signature, self.far, inputs.values)):
            warnings.warn(message, MdpSrWarning, stacklevel=3)

    def levels_at(self, key: str, point: Mapping[str, Any]) -> np.ndarray:
        """The thresholds of `predict`, without its checks: NaN where the formula is undefined."""
        return self._level(key, self.expanded[key].evaluate(point), lambda limit: limit.evaluate(point))

    def _level(self, key: str, real: np.ndarray, evaluate: Callable[[Formula], np.ndarray]) -> np.ndarray:
        level = to_level(real, self.rounding)
        for op, limit in self.signature.outputs[key].limits.items():
            level = _KEEP_WITHIN[op](level, evaluate(limit))
        return np.trunc(level)

    @property
    def tested_ranges(self) -> dict[str, tuple[float, float]]:
        return self._coverage.ranges if self.ranges else {}

    @cached_property
    def _coverage(self) -> Coverage:
        signature = self.signature
        units = {key: parameter.unit for key, parameter in signature.parameters.items()}
        sources = [self.ranges, self.design, self.test_instances, self.provenance.get("instances")]
        source = digest(json.dumps([*sources, units, texts_of(signature.features)], default=plain))
        if self.saved_coverage and self.saved_coverage.source == source:
            return self.saved_coverage
        from mdp_sr.policy.tested import Tested  # It loads pandas and the solver.

        return Tested(self).coverage(source)

    def __repr__(self) -> str:
        formulas = "; ".join(f"{key} = {formula}" for key, formula in self.formulas.items())
        return f"<ThresholdPolicy for {self.model or 'a table'}: {formulas}>"

    def _with_row(self, row: FrontRow) -> ThresholdPolicy:
        if row.formulas == self.formulas:
            return replace(self, er=row.er)
        provenance = {key: part for key, part in self.provenance.items() if key != "large"}
        return replace(self, formulas=row.formulas, er=row.er, far=None, provenance=provenance)

    def _to_file(self) -> dict[str, Any]:
        signature = self.signature
        optional: dict[str, Any] = {"far": self.far, "all_seeing": self.all_seeing}
        optional |= {key: getattr(signature, key) for key in ("makes_sense_if", "subject_to", "decisions")}
        is_older_file = self.model and not (self.model_class or self.saved_coverage)  # It stays as it was.
        if self.ranges and not is_older_file:
            with contextlib.suppress(InputError):  # `predict` will say why.
                optional["coverage"] = self._coverage
        if self.model_class:
            with contextlib.suppress(InputError):  # The formulas are worth saving, and `decide` will say why.
                for decision in self.decisions:
                    decision.check(signature.parameters, signature.variables, signature.each)
                optional["decisions"] = self.decisions
        return {
            **{key: getattr(self, key) for key in ("er", "baselines", "ranges")},
            **{key: part for key, part in optional.items() if part},
            **{key: getattr(signature, key) for key in ("features", "parameters", "variables")},
            "thresholds": signature.outputs,
            "front": [row.record() for row in self.front],
            **{key: getattr(self, key) for key in ("provenance", "design", "test_instances")},
        }

    @classmethod
    def _from_file(cls, file: PolicyFile) -> ThresholdPolicy:
        signature = Signature(
            file.parameters,
            file.variables,
            file.features,
            file.thresholds,
            makes_sense_if=file.makes_sense_if,
            subject_to=file.subject_to,
            decisions=file.decisions,
        )
        if not file.thresholds:  # A file written by hand for a built-in model needs only its formulas.
            signature = Signature.of_model(BUILT_IN[match_name(file.model or "", BUILT_IN, "model")])
        signature.check()
        texts = [*file.ranges, *([*file.coverage.ranges, *file.coverage.far_ranges] if file.coverage else ())]
        if unknown := [text for text in texts if not {*parse(text).names} <= set(signature.names)]:
            raise InputError(f"the range of {unknown[0]!r:.60} must be for a formula in known names")
        return cls(
            file.model,
            signature.read(file.formulas),
            signature,
            match_name(file.rounding, ROUNDINGS, "rounding"),
            file.er,
            baselines={label: er for label, er in file.baselines.items() if er},
            ranges={text: (float(low), float(high)) for text, (low, high) in file.ranges.items()},
            front=tuple(replace(row, formulas=signature.read(row.formulas)) for row in file.front),
            far=file.far,
            all_seeing=file.all_seeing,
            saved_coverage=file.coverage,
            design=file.design,
            test_instances=file.test_instances or None,
            provenance=file.provenance,
        )
