"""The result of an evaluation, and its summaries."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from mdp_sr.evaluation.gaps import Gaps, pooled, summarise
from mdp_sr.policy.comparison import comparison_html, er_table, latex_table, rival_notes
from mdp_sr.policy.front import Summary
from mdp_sr.policy.policy import ThresholdPolicy


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """How a policy does on some instances: E_r = 100 (cost - optimal cost)/|optimal cost|, in per cent.

    With a Duration, a hidden variable or a limit, "optimal" is the best rule of the declared form. A policy
    that beats it, as by missing a limit, has a negative E_r.

    Attributes
    ----------
    er : dict
        The `median`, `p95`, `mean` and `max`. Under a limit also, in per cent: the instances that `missed`
        it, the `worst_miss`, and the `safety_cost`, which is the mean E_r of those that keep it.
    baselines : dict
        The same for each rival, by label. `failed_rivals` counts where each is undefined or unstable.
    all_seeing : dict or None
        The same for the best policy of any form that sees everything, where that is not the reference.
    absolute_gap : dict
        The same of |cost - optimal cost|. Where rewards cancel costs, it says more than E_r.
    measures : dict
        The mean of each of the model's measures, under "policy" and under "optimal".
    wrong_thresholds : dict or None
        The `share` of the thresholds that are not optimal, in per cent, and any error among them:
        `median_levels`, `max_levels`, `median_percent` and `max_percent`. Each instance counts once, and each
        point of a curve by the optimal policy's time there; for a maximum, if that is at least 0.1%.
    thresholds_found, threshold_error : float
        In per cent: the rest of that share, and the median over instances of the mean relative error.
    table : DataFrame
        For each instance: the parameters, `optimal_cost`, `cost`, `er`, `threshold_error`, `found`,
        `absolute_gap`, `converged`, and under a limit the `miss`, in per cent past its bound.
    baseline_table, measure_table, tuned : DataFrame
        For each instance: each rival's E_r; the measures; and the best constants of each `Tuned` rival.
    simulation : DataFrame or None
        For each instance: simulated `cost`, `optimal_cost` and `er`, with 95% intervals (`_low`, `_high`).
    converged : bool
        Whether every cost was confirmed on a wider truncation. `unconfirmed` counts the others.
    failures : dict
        The instances that could not be solved, and why. `instances` counts the others.
    policy : ThresholdPolicy
        The policy, with these results as its own.

    Examples
    --------
    >>> policy = mdp_sr.ThresholdPolicy.from_formula("admission", "3")
    >>> result = mdp_sr.evaluate(policy, {"vary": {"lam": 1, "mu": 1, "r": 5}})
    >>> round(result.er["mean"], 6)  # It costs 11/4, and the optimum 8/3.
    3.125
    """

    policy: ThresholdPolicy
    table: pd.DataFrame
    baseline_table: pd.DataFrame
    measure_table: pd.DataFrame
    tuned: pd.DataFrame
    simulation: pd.DataFrame | None
    failures: dict[Any, str]
    wrong_thresholds: dict[str, float] | None = None

    @property
    def instances(self) -> int:
        return len(self.table)

    @property
    def er(self) -> Summary:
        return self.gaps.summary()

    @property
    def gaps(self) -> Gaps:
        table = self.table
        return Gaps(table["er"].to_numpy(), table["miss"].to_numpy() / 100 if "miss" in table else None)

    @property
    def all_seeing(self) -> Summary | None:
        """The E_r of the best policy of any form that sees everything, where that is not the reference."""
        return self.policy.all_seeing

    @property
    def absolute_gap(self) -> Summary:
        """Of |cost - optimal cost|. Where rewards cancel costs, it says more than E_r."""
        return summarise(self.table["absolute_gap"].to_numpy())

    @property
    def unconfirmed(self) -> int:
        """The number of instances with a cost that could not be confirmed."""
        return int((~self.table["converged"]).sum())

    @property
    def converged(self) -> bool:
        return not self.unconfirmed

    @property
    def baselines(self) -> dict[str, Summary]:
        return self.policy.baselines

    @property
    def threshold_error(self) -> float:
        """The median over instances of |level - optimal level| / max(|optimal level|, 1), in per cent.

        Along a curve, the error is weighted by the time spent there.
        """
        return float(self.table["threshold_error"].median())

    @property
    def thresholds_found(self) -> float:
        """The share of thresholds that are optimal, in per cent and weighted in the same way."""
        return float(self.table["found"].mean())

    @property
    def failed_rivals(self) -> dict[str, int]:
        """By label, in how many instances a baseline is undefined or unstable, if in any."""
        return self.policy.provenance["failed_rivals"]

    def findings(self) -> dict[str, Any]:
        """What a fit keeps of its test, besides E_r."""
        keys = ("threshold_error", "thresholds_found", "wrong_thresholds", "failed_rivals")
        return {key: getattr(self, key) for key in keys} | {"rivals": self.policy.provenance["rivals"]}

    @property
    def measures(self) -> dict[str, dict[str, float]]:
        """The mean of each of the model's measures, under "policy" and under "optimal"."""
        means: dict[str, dict[str, float]] = {}
        for (name, who), column in self.measure_table.items():
            means.setdefault(name, {})[who] = float(column.mean())
        return means

    @property
    def simulated_er(self) -> dict[str, float] | None:
        """The simulated `mean` of E_r over the instances, with a 95% interval from `low` to `high`."""
        return None if self.simulation is None else pooled(self.simulation["er"], self.simulation["er_high"])

    def full_table(self) -> pd.DataFrame:
        """`table`, with the baselines, measures, tuned constants and simulation beside it."""
        flat = (part.set_axis([*map(" ".join, part)], axis=1) for part in (self.measure_table, self.tuned))
        simulation = [] if self.simulation is None else [self.simulation.add_prefix("simulated_")]
        return pd.concat([self.table, self.baseline_table.add_prefix("er of "), *flat, *simulation], axis=1)

    def summary(self) -> pd.DataFrame:
        """Tabulate the E_r of the policy and its rivals.

        Returns
        -------
        DataFrame
            A row for each, with the figures of `er`.

        Examples
        --------
        >>> policy = mdp_sr.ThresholdPolicy.from_formula("admission", "4")
        >>> list(mdp_sr.evaluate(policy, {"vary": {"lam": 9, "mu": 10}}).summary().index)
        ['this policy', 'never reject']
        """
        return er_table(self.er, self.policy.rivals)

    def to_latex(self) -> str:
        """Typeset the comparison with the rivals.

        Returns
        -------
        str
            A LaTeX `tabular` that needs no package.

        Examples
        --------
        >>> policy = mdp_sr.ThresholdPolicy.from_formula("admission", "4")
        >>> table = mdp_sr.evaluate(policy, {"vary": {"lam": 9, "mu": 10}}).to_latex()
        """
        return latex_table(self.policy)

    @property
    def doubt(self) -> str:
        return f", {self.unconfirmed:,} of them NOT CONFIRMED" if self.unconfirmed else ""

    def __repr__(self) -> str:
        table = self.summary().round(6).to_string(float_format="%.3g")
        return "\n".join(
            [f"{self.policy!r} on {self.instances:,} instances{self.doubt}", table, *rival_notes(self.policy)]
        )

    def _repr_html_(self) -> str:
        return self.policy.formulas_html() + comparison_html(self.policy, self.doubt)
