"""How a policy's thresholds differ from the optimal ones."""

import numpy as np

from mdp_sr.evaluation.cases import Cases
from mdp_sr.evaluation.solved import SolvedInstances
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
