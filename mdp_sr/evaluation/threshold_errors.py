"""How a policy's thresholds, or the choices of its index, differ from the optimal ones."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from mdp_sr.evaluation.solved import SolvedInstances
from mdp_sr.formula import Formula
from mdp_sr.models.queues import with_case_totals
from mdp_sr.policy.policy import ThresholdPolicy
from mdp_sr.policy.words import OFTEN


class ThresholdErrors:
    """Each instance counts once, and each point of a curve by the time that the optimal policy spends there.

    States without a choice do not count.
    """

    error: np.ndarray
    """By instance: the mean of |level - optimal level| / max(|optimal level|, 1), in per cent."""
    found: np.ndarray
    """By instance: the share of the levels that are optimal, in per cent."""
    wrong: dict[str, float] | None = None
    """Over all instances, as in `Evaluation.wrong_thresholds`."""

    def __init__(self, policy: ThresholdPolicy, solved: SolvedInstances) -> None:
        count = len(solved.models)
        if policy.signature.each:  # An index has no right value, only right choices.
            ((key, formula),) = policy.expanded.items()
            cases = Cases(solved.rows[key], [formula], policy.signature.outputs[key].sign)
            right = cases.optimal_share(formula.evaluate(cases.rows)).reindex(range(count))
            self.error, self.found = np.full(count, np.nan), 100 * right.to_numpy()
            return
        columns = zip(*(_rows(policy, solved, key) for key in policy.formulas), strict=True)
        instance, time, levels, relative = map(np.concatenate, columns)
        totals = np.bincount(instance, time, count)
        totals[totals == 0] = np.nan
        self.error = np.bincount(instance, time * relative, count) / totals
        self.found = 100 * np.bincount(instance, time * (levels == 0), count) / totals
        self.wrong = {"share": 0.0}
        if (wrong := (levels > 0) & (time > 0)).any():
            weights, time = (time / totals[instance])[wrong], time[wrong]
            self.wrong["share"] = float(100 * weights.sum() / np.isfinite(totals).sum())
            for unit, errors in (("levels", levels[wrong]), ("percent", relative[wrong])):
                median = float(np.quantile(errors, 0.5, weights=weights, method="inverted_cdf"))
                largest = float(errors[time >= OFTEN].max(initial=median))
                self.wrong |= {f"median_{unit}": median, f"max_{unit}": largest}


def _rows(policy: ThresholdPolicy, solved: SolvedInstances, key: str) -> tuple[np.ndarray, ...]:
    """For each point of each curve: its instance, its weight, and the error in levels and in per cent."""
    rows = solved.rows[key]
    best, target, kind = (rows[name].to_numpy() for name in ("threshold", "target", "kind"))
    level = policy.levels_at(key, rows)
    right = np.abs(level - target) <= 0.5
    right |= ((kind == "lower bound") & (level > best)) | ((kind == "upper bound") & (level < best))
    levels = np.where(right | np.isnan(level), 0.0, np.abs(level - best))
    time = (rows["probability"].to_numpy() + 1e-200) * ((kind != "forced") & ~np.isnan(level))
    return rows["instance"].to_numpy(), time, levels, 100 * levels / np.maximum(np.abs(best), 1)


class Cases:
    """`rows` has the queues on offer in each case, with the totals that `features` need.

    The lowest of `sign` times the index is taken.
    """

    def __init__(self, targets: pd.DataFrame, features: Iterable[Formula], sign: int) -> None:
        rows = with_case_totals(targets.sort_values(["instance", "case", "queue"]), features)
        self.rows, self.sign = rows[rows["kind"] != "forced"].reset_index(drop=True), sign
        starts = (self.rows[["instance", "case"]].diff() != 0).any(axis=1).to_numpy()
        self.case, self.first = np.cumsum(starts) - 1, np.flatnonzero(starts)

    def taken(self, index: np.ndarray) -> np.ndarray:
        """For each case, the row of the queue that these values pick."""
        level = np.nan_to_num(self.sign * index, nan=np.inf)
        best = level == np.minimum.reduceat(level, self.first)[self.case]
        return np.minimum.reduceat(np.where(best, np.arange(level.size), level.size), self.first)

    def optimal_share(self, index: np.ndarray) -> pd.Series:
        """By instance, the share of the time at which the choice is a best one."""
        taken = self.rows.iloc[self.taken(index)]
        right = taken["probability"] * (taken["target"] <= 1e-12 * taken["target"].max())
        return right.groupby(taken["instance"]).sum() / taken.groupby("instance")["probability"].sum()
