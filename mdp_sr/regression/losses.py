"""The loss of one threshold: its cost, from the solver's own values, or the published threshold errors."""

import warnings

import numpy as np
import pandas as pd

from mdp_sr.policy import CostTable
from mdp_sr.regression.loss import Loss, cost_loss, threshold_loss
from mdp_sr.regression.settings import Settings
from mdp_sr.runtime import InputError, MdpSrWarning

TIE_BREAK = 2.0
"""The E_r, in per cent, that a squared relative threshold error of 1 counts as: 1% counts as 0.0002."""


def sides_of(kind: pd.Series) -> np.ndarray:
    return (kind == "lower bound").to_numpy(float) - (kind == "upper bound").to_numpy(float)


def published_loss(rows: pd.DataFrame, instance_weights: pd.Series, settings: Settings) -> Loss:
    """Errors against the whole-number thresholds, under the preset's weights if the model declares them."""
    wanted = f"weight_{settings.published.weights}" if settings.published else "weight_stationary"
    column = next((name for name in (wanted, "weight_stationary", "weight_uniform") if name in rows), None)
    weights = (rows[column].to_numpy(float) if column else 1.0) * (rows["kind"] != "forced").to_numpy(float)
    weights = weights * instance_weights[rows["instance"]].to_numpy()
    if not weights.any():
        raise InputError("every training row is forced or has weight 0, so there is no threshold to fit")
    return threshold_loss(
        rows["threshold"].to_numpy(float), weights, sides_of(rows["kind"]), settings.fitness
    )


def for_dataset(table: CostTable, rows: pd.DataFrame, over: tuple[str, ...]) -> CostTable:
    """The part of a cost table that is data in the dataset's `rows`, centred on the dataset's thresholds."""
    keys = ["instance", *over]
    given = rows[rows["kind"] != "forced"].drop_duplicates(keys)[[*keys, "threshold"]]
    stated = table.rows[keys].astype(float).merge(given.astype(float), "left", keys)["threshold"].to_numpy()
    kept = ~np.isnan(stated)
    if not kept.any():
        raise InputError("every training row is forced, so there is no threshold to fit")
    shift = (stated - table.rows["threshold"].to_numpy())[kept]
    if shift.any():
        warnings.warn(
            f"{np.count_nonzero(shift):,} thresholds of the dataset are not the optimal ones, and are "
            "fitted as they stand; if the model has changed, make the dataset again",
            MdpSrWarning,
            stacklevel=2,
        )
    part = table.rows[kept].reset_index(drop=True)
    return CostTable(
        part.assign(threshold=stated[kept], target=part["target"] + shift), table.offsets, table.extra[kept]
    )


class TabulatedCost:
    """The mean E_r over the training instances by table look-up, plus a small term for threshold error."""

    def __init__(self, table: CostTable, instance_weights: pd.Series) -> None:
        self.rows, self._offsets = table.rows, table.offsets
        self._instance, labels = pd.factorize(self.rows["instance"])
        self.shares = (instance_weights[labels] / instance_weights[labels].sum()).to_numpy()
        self._extra = np.nan_to_num(table.extra, nan=1e4).clip(0, 1e4)
        self._level = self.rows["threshold"].to_numpy(float)
        # The root spreads attention over the visited part of a curve, and still ignores the rest.
        attention = np.sqrt(self.rows["probability"].to_numpy().clip(0)) + 1e-12
        attention *= (self.shares / np.bincount(self._instance, attention))[self._instance]
        errors = threshold_loss(
            self.rows["target"].to_numpy(float), attention, sides_of(self.rows["kind"]), "wrmse"
        )
        self._tie_break = Loss(errors.target, errors.knots, errors.table * TIE_BREAK**0.5)

    @property
    def loss(self) -> Loss:
        return cost_loss(
            self._level, self._offsets, self._extra * self.shares[self._instance, None], self._tie_break
        )

    def of_levels(self, levels: np.ndarray) -> tuple[np.ndarray, float]:
        """Each instance's tabulated E_r under these whole-number thresholds, and the threshold-error term."""
        place = np.interp(levels - self._level, self._offsets, np.arange(self._offsets.size))
        left = np.minimum(place.astype(int), self._offsets.size - 2)
        low, high = (np.take_along_axis(self._extra, (left + k)[:, None], 1)[:, 0] for k in (0, 1))
        target = self._tie_break.target
        misses = np.where(np.abs(levels - target) <= 0.5, target, levels)
        return np.bincount(self._instance, low + (place - left) * (high - low)), self._tie_break.of(misses)
