"""Formulas bound to a model's thresholds."""

from __future__ import annotations

import html
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mdp_sr.forms import ROUNDINGS, to_level
from mdp_sr.formula import Formula, parse
from mdp_sr.formula.latex import notebook_equation
from mdp_sr.models import Model, Rule, load_model, stored_model
from mdp_sr.policy.inputs import Inputs
from mdp_sr.policy.signature import Signature
from mdp_sr.runtime import InputError, MdpSrWarning, match_name

if TYPE_CHECKING:
    import pandas as pd

Summary = dict[str, float]
"""The median, p95, mean and max of E_r, in per cent."""


@dataclass(frozen=True)
class FrontRow:
    """The best formulas of one size."""

    formulas: dict[str, Formula]
    er: Summary | None = None
    """On the test instances."""
    validation_er: Summary | None = None
    error: float | None = None
    """The relative error of the thresholds, in per cent."""

    @property
    def size(self) -> int:
        """The size of the largest formula."""
        return max(formula.size for formula in self.formulas.values())


class Prediction(NamedTuple):
    """By threshold: the formula's real value, and the whole number to use. Numbers, or arrays of them."""

    values: dict[str, Any]
    thresholds: dict[str, Any]


@dataclass(frozen=True, eq=False, repr=False)
class ThresholdPolicy:
    """A formula for each threshold of a model, with what is known of its cost.

    Get one from `fit`, `discover`, `ThresholdPolicy.load` or `ThresholdPolicy.from_formula`.
    """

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
    test_instances: dict[str, list[float]] | None = None
    provenance: dict[str, Any] = field(default_factory=dict)
    """The settings and progress of the search."""
    model_class: type[Model] | None = None
    """Held for a user's model, and never saved."""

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
        from mdp_sr.policy.policy_file import read_policy

        return read_policy(path).with_model(model)

    def save(self, path: str | Path) -> None:
        from mdp_sr.policy.policy_file import write_policy

        write_policy(self, path)

    def with_model(self, model: str | type[Model] | None) -> ThresholdPolicy:
        """The same formulas on `model`, which must have the names that they use. None changes nothing."""
        if model is None:
            return self
        rule: Rule = self.formulas
        if self.model is None:
            (rule,) = self.formulas.values()
        bound = self.from_formula(model, rule)
        for key in {used for formula in self.formulas.values() for used in formula.names} & {
            *self.signature.features
        }:
            if bound.signature.features.get(key) != self.signature.features[key]:
                raise InputError(
                    f"{bound.model} defines {key} differently from the policy: fit the policy again"
                )
        if self.model is None:
            return replace(bound, rounding=self.rounding)
        return replace(self, model_class=bound.model_class)

    def load_model(self) -> type[Model]:
        """The model's class, or InputError if it is a user's and was not given."""
        if self.model is None:
            raise InputError(
                "this formula was fitted to a table, so it has no cost: name its model with --model"
            )
        return self.model_class or stored_model(self.model)

    @property
    def size(self) -> int:
        """The size of the largest formula."""
        return FrontRow(self.formulas).size

    @property
    def expanded(self) -> dict[str, Formula]:
        """The formulas with their features written out."""
        return {key: formula.substitute(self.signature.features) for key, formula in self.formulas.items()}

    @property
    def chosen_row(self) -> int | None:
        """The row of the front that holds these formulas."""
        return next((number for number, row in enumerate(self.front) if row.formulas == self.formulas), None)

    def row(self, number: int | None) -> ThresholdPolicy:
        """The policy of another row of the front, counted from 0. None changes nothing."""
        if number is None:
            return self
        if not 0 <= number < len(self.front):
            fix = f"use 0 to {len(self.front) - 1}" if self.front else "only a fitted policy has rows"
            raise InputError(f"the front has no row {number}: {fix}")
        return replace(self, formulas=self.front[number].formulas, er=self.front[number].er)

    def front_table(self) -> pd.DataFrame:
        """The front: size, E_r on the test instances, and formulas."""
        import pandas as pd

        rows: list[dict[str, Any]] = [
            {"chosen": number == self.chosen_row, "size": row.size}
            | (row.er if row.er else {"error": row.error})
            | {key: str(formula) for key, formula in row.formulas.items()}
            for number, row in enumerate(self.front)
        ]
        return pd.DataFrame(rows).rename_axis("row")

    def predict(self, table: Mapping[str, Any] | pd.DataFrame | None = None, /, **values: Any) -> Prediction:
        """The thresholds at given parameters and states: numbers or arrays by name, or a table's columns.

        If a state variable is left out, the result gains a last axis over it, from its lowest value.
        Warns outside the tested range.
        """
        inputs = Inputs(self.signature, table, values)
        prediction = Prediction({}, {})
        for key, formula in self.expanded.items():
            output = self.signature.outputs[key]
            point = inputs.covering(output.over, self.ranges)
            real = inputs.evaluate(formula, point, f"the formula for {key}")
            level = to_level(real, self.rounding)
            for limit, keep_within in ((output.low, np.maximum), (output.high, np.minimum)):
                if limit is not None:
                    level = keep_within(level, inputs.evaluate(limit, point, f"the limit of {key}"))
            whole = np.clip(level, -(2.0**62), 2.0**62).astype(np.int64)
            prediction.values[key] = real if real.ndim else real.item()
            prediction.thresholds[key] = whole if whole.ndim else whole.item()
        self._warn_if_untested(inputs.values)
        return prediction

    def _warn_if_untested(self, values: Mapping[str, np.ndarray]) -> None:
        outside = []
        for text, (low, high) in self.ranges.items():
            quantity = parse(text).substitute(self.signature.features)
            if set(quantity.names) <= set(values):
                found = quantity.evaluate(values)
                if (
                    beyond := found[(found < low - 1e-9 * abs(low)) | (found > high + 1e-9 * abs(high))]
                ).size:
                    outside.append(f"{text} = {beyond[0]:.4g} (tested from {low:g} to {high:g})")
        if outside:
            message = f"outside the tested range: {', '.join(outside)}; evaluate the policy there first"
            warnings.warn(message, MdpSrWarning, stacklevel=3)

    def __repr__(self) -> str:
        formulas = "; ".join(f"{key} = {formula}" for key, formula in self.formulas.items())
        return f"<ThresholdPolicy for {self.model or 'a table'}: {formulas}>"

    def _repr_html_(self) -> str:
        import pandas as pd

        tables = (
            [pd.DataFrame({"this policy": self.er} | self.baselines).T.rename_axis("E_r, %")]
            if self.er
            else []
        )
        tables += [self.front_table()] if self.front else []
        shown = (table.to_html(float_format="{:.3g}".format) for table in tables)
        used = {name for formula in self.formulas.values() for name in formula.names}
        features = [pair for pair in self.signature.features.items() if pair[0] in used]
        typeset = "".join(notebook_equation(*pair) for pair in [*self.formulas.items(), *features])
        return f"{typeset}<p><code>{html.escape(repr(self)[1:-1])}</code></p>{''.join(shown)}"
