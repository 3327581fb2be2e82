"""The result of an evaluation, and its summaries."""

import math
from dataclasses import dataclass
from typing import Any

import pandas as pd

from mdp_sr.evaluation.gaps import Gaps, summarise
from mdp_sr.policy.comparison import comparison_html, er_table, latex_table, rival_notes
from mdp_sr.policy.front import Summary
from mdp_sr.policy.policy import ThresholdPolicy


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """How a policy does on some instances. E_r = 100 (cost - optimal cost) / |optimal cost|, in per cent.

    With a Duration, a hidden variable or a limit, "optimal" is the best rule of the declared form. A policy
    that beats it, as by missing a limit, has a negative E_r.
    """

    policy: ThresholdPolicy
    """The policy, with these results as its own: `er`, `baselines`, `ranges` and `test_instances`."""
    table: pd.DataFrame
    """For each instance: the parameters, `optimal_cost`, `cost`, `er`, `threshold_error`, `found`,
    `absolute_gap`, and `converged`: whether both costs were confirmed on a wider box. Under a limit also
    `miss`: how far past its bound the measure is, in per cent; 0 or less where the limit is kept."""
    baseline_table: pd.DataFrame
    """For each instance: the E_r of each baseline."""
    measure_table: pd.DataFrame
    """For each instance: the model's measures, in columns (measure, "policy") and (measure, "optimal")."""
    tuned: pd.DataFrame
    """For each instance: the best constants of each Tuned rival, in columns (label, constant)."""
    simulation: pd.DataFrame | None
    """For each instance: simulated `cost`, `optimal_cost` and `er`, with 95% intervals (`_low`, `_high`)."""
    failures: dict[Any, str]
    """The instances that could not be solved, and why."""
    wrong_thresholds: dict[str, float] | None = None
    """The `share` of the thresholds that are not optimal, in per cent. If there are any, the error among
    them: `median_levels`, `max_levels`, `median_percent` and `max_percent`. None for an index.

    Each instance counts once, and each point of a curve by the time that the optimal policy spends there.
    The maximum is over the points that take at least 0.1% of the time, and is never below the median.
    """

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
        if self.simulation is None:
            return None
        margins = (self.simulation["er_high"] - self.simulation["er"]).to_numpy()
        mean, margin = float(self.simulation["er"].to_numpy().mean()), math.hypot(*margins) / margins.size
        return {"mean": mean, "low": mean - margin, "high": mean + margin}

    def full_table(self) -> pd.DataFrame:
        """`table`, with the baselines, measures, tuned constants and simulation beside it."""
        flat = (part.set_axis([*map(" ".join, part)], axis=1) for part in (self.measure_table, self.tuned))
        simulation = [] if self.simulation is None else [self.simulation.add_prefix("simulated_")]
        return pd.concat([self.table, self.baseline_table.add_prefix("er of "), *flat, *simulation], axis=1)

    def summary(self) -> pd.DataFrame:
        return er_table(self.er, self.policy.rivals)

    def to_latex(self) -> str:
        """The comparison as a LaTeX `tabular`."""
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
