"""What `sensitivity` returns."""

import html
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mdp_sr.formula import Formula
from mdp_sr.formula.derivatives import ZERO
from mdp_sr.formula.latex import notebook_equation, symbol, to_latex
from mdp_sr.policy import ThresholdPolicy


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity:
    """Each field maps a threshold's name to its result; from `derivatives` on, that is a mapping by input.

    A result is a number, or an array over a state variable that was left out. It is NaN where it does not
    exist, as at a kink. Without a point, only the formulas are filled in.
    """

    values: dict[str, Any]
    thresholds: dict[str, Any]
    states: dict[str, dict[str, np.ndarray]]
    """The state variables that were left out, with their values along the last axes."""
    derivatives: dict[str, dict[str, Any]]
    """Of the real value f, with the other inputs fixed and features following their parameters."""
    elasticities: dict[str, dict[str, Any]]
    """input * derivative / f."""
    stable_ranges: dict[str, dict[str, tuple[Any, Any]]]
    """The lowest and highest value of each input at which the whole-number threshold stays as it is."""
    feature_derivatives: dict[str, dict[str, Any]]
    """By each feature that the formula names, with the other names fixed."""
    derivative_formulas: dict[str, dict[str, Formula]]
    elasticity_formulas: dict[str, dict[str, Formula]]
    policy: ThresholdPolicy | None = None
    """Whose named parts shorten the formulas on display."""
    action: str | None = None
    argument: int | None = None
    """Among queues, the choice at the point. A stable range is then one in which that stays."""

    def formulas(self, *, elasticities: bool = False) -> list[Formula]:
        """All the derivatives, and if asked the elasticities too."""
        fields = [self.derivative_formulas, *[self.elasticity_formulas] * elasticities]
        return [formula for field in fields for group in field.values() for formula in group.values()]

    def outcome(self, key: str, symbol: str) -> str:
        """What stays within a stable range, in words."""
        return f"{symbol} stays {self.thresholds[key]}" if key in self.thresholds else "the choice stays"

    def table(self) -> pd.DataFrame:
        """A row for each threshold and input, and for each state that was left out."""
        parts = []
        for key, formulas in self.derivative_formulas.items():
            for name, formula in formulas.items():
                columns: dict[str, Any] = {"derivative": [str(formula)]}
                if self.values:
                    low, high = self.stable_ranges[key][name]
                    columns = {f"at {state}": values for state, values in self.states[key].items()} | {
                        "derivative": self.derivatives[key][name],
                        "elasticity": self.elasticities[key][name],
                        "stable from": low,
                        "stable to": high,
                    }
                flat = {label: np.ravel(column) for label, column in columns.items()}
                parts.append(pd.DataFrame({"threshold": key, "input": name} | flat))
        return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()

    def __repr__(self) -> str:
        return self.table().to_string(index=False, float_format="{:.4g}".format, max_rows=40)

    def _repr_html_(self) -> str:
        book = self.policy and self.policy.textbook(derived=self.formulas())
        where, short = (book.formulas | book.where, book.short) if book else ({}, lambda formula: formula)
        lines = (
            rf"$$\frac{{\partial {symbol(key)}}}{{\partial {symbol(name)}}} = {to_latex(short(formula))}$$"
            for key, formulas in self.derivative_formulas.items()
            for name, formula in formulas.items()
            if formula != ZERO
        )
        table = self.table().to_html(index=False, float_format="{:.4g}".format, max_rows=40)
        parts = [notebook_equation(*pair) for pair in where.items()]
        parts += [f"<div>{html.escape(line)}</div>" for line in lines]
        return "".join(parts) + (table if self.values else "")
