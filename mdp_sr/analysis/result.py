"""What `sensitivity` returns."""

import html
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mdp_sr.analysis.stable_ranges import TOLERANCE
from mdp_sr.formula import Formula
from mdp_sr.formula.derivatives import ZERO
from mdp_sr.formula.latex import notebook_equation, symbol, to_latex
from mdp_sr.policy import ThresholdPolicy

_HEADINGS = ("derivative", "elasticity", "stable from", "stable to")


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity:
    """How a policy's formulas respond to their inputs. Each dict is by threshold, and most then by input.

    A result is a number, or an array over a state variable that was left out, or over the queues, each by its
    own input. It is NaN where it does not exist, as at a kink. Without a point, only formulas are filled in.

    Attributes
    ----------
    values, thresholds : dict
        As from `predict`.
    states : dict
        The state variables that were left out, with their values along the last axes.
    derivatives, elasticities : dict
        Of the real value f, with features following their parameters; and `input*derivative/f`.
    stable_ranges : dict
        The lowest and highest value of each input at which the whole-number threshold stays as it is.
    feature_derivatives : dict
        By each feature that the formula names, with the other names fixed.
    derivative_formulas, elasticity_formulas : dict
        A derived rule that searches over levels has none: its numbers come from differences.
    action, argument : str, int or None
        Among queues, the choice at the point. A stable range is then one in which that stays.

    Examples
    --------
    >>> policy = mdp_sr.ThresholdPolicy.from_formula("admission", "r*mu/h")
    >>> mdp_sr.sensitivity(policy).derivative_formulas["reject"]["r"]
    Formula('mu/h')
    """

    values: dict[str, Any]
    thresholds: dict[str, Any]
    states: dict[str, dict[str, np.ndarray]]
    derivatives: dict[str, dict[str, Any]]
    elasticities: dict[str, dict[str, Any]]
    stable_ranges: dict[str, dict[str, tuple[Any, Any]]]
    feature_derivatives: dict[str, dict[str, Any]]
    derivative_formulas: dict[str, dict[str, Formula]]
    elasticity_formulas: dict[str, dict[str, Formula]]
    policy: ThresholdPolicy
    """Whose named parts shorten the formulas on display."""
    action: str | None = None
    argument: int | None = None

    def formulas(self, *, elasticities: bool = False) -> list[Formula]:
        """All the derivatives, and if asked the elasticities too."""
        fields = [self.derivative_formulas, *[self.elasticity_formulas] * elasticities]
        return [formula for field in fields for group in field.values() for formula in group.values()]

    def numbers(self, key: str, name: str) -> tuple[Any, ...]:
        """Of a threshold by an input: the derivative, the elasticity, and the ends of the stable range."""
        return self.derivatives[key][name], self.elasticities[key][name], *self.stable_ranges[key][name]

    def outcome(self, key: str, symbol: str) -> str:
        """What stays within a stable range, in words."""
        if self.policy.signature.quantity_name:
            return f"{symbol} stays within {TOLERANCE:.0%}"
        return f"{symbol} stays {self.thresholds[key]}" if key in self.thresholds else "the choice stays"

    def table(self) -> pd.DataFrame:
        """Tabulate the numbers or, without a point, the derivatives as text.

        Returns
        -------
        DataFrame
            A row for each threshold and input, and for each state that was left out.

        Examples
        --------
        >>> policy = mdp_sr.ThresholdPolicy.from_formula("admission", "r*mu/h")
        >>> mdp_sr.sensitivity(policy, mu=2, r=3).table()["elasticity"].tolist()  # By lam, mu, h and r.
        [0.0, 1.0, -1.0, 1.0]
        """
        parts = []
        for key, slopes in (self.derivatives or self.derivative_formulas).items():
            for name, slope in slopes.items():
                columns: dict[str, Any] = {"derivative": [str(slope)]}
                if self.values:
                    columns = {f"at {state}": values for state, values in self.states[key].items()}
                    columns.update(zip(_HEADINGS, self.numbers(key, name), strict=True))
                flat = {label: np.ravel(column) for label, column in columns.items()}
                parts.append(pd.DataFrame({"threshold": key, "input": name} | flat))
        return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()

    def __repr__(self) -> str:
        return self.table().to_string(index=False, float_format="{:.4g}".format, max_rows=40)

    def _repr_html_(self) -> str:
        book = self.policy.textbook(derived=self.formulas())
        lines = (
            rf"$$\frac{{\partial {symbol(key)}}}{{\partial {symbol(name)}}} = {to_latex(book.short(f))}$$"
            for key, formulas in self.derivative_formulas.items()
            for name, f in formulas.items()
            if f != ZERO
        )
        table = self.table().to_html(index=False, float_format="{:.4g}".format, max_rows=40)
        parts = [notebook_equation(*pair) for pair in (book.formulas | book.where).items()]
        parts += [f"<div>{html.escape(line)}</div>" for line in lines]
        return "".join(parts) + (table if self.values else "")
