"""The E_r of one threshold's formula by table look-up, and the loss that a search makes of it."""

from dataclasses import replace

import numpy as np
import pandas as pd

from mdp_sr.dataset import CostTable
from mdp_sr.regression.loss import Loss, cost_loss, sides_of, threshold_loss

TIE_BREAK = 2.0
"""The E_r, in per cent, that a squared relative threshold error of 1 counts as: 1% counts as 0.0002."""
_TAIL_WEIGHT = 0.25


class TabulatedCost:
    """The weighted mean E_r over instances, plus a small term for threshold error.

    `base` is what each instance costs even at its best level, through the other thresholds' formulas.
    """

    def __init__(self, table: CostTable, weights: pd.Series, base: pd.Series | None = None) -> None:
        kept = table.rows["instance"].isin(weights.index).to_numpy()
        self.rows, self._offsets = table.rows[kept], table.offsets
        self._instance, labels = pd.factorize(self.rows["instance"])
        self._shares = (weights[labels] / weights[labels].sum()).to_numpy()
        self._base = 0.0 if base is None else base[labels].to_numpy()
        self._extra = np.nan_to_num(table.extra[kept], nan=1e4).clip(0, 1e4)
        self._level = self.rows["threshold"].to_numpy(float)
        # The root spreads attention over the visited part of a curve, and still ignores the rest.
        attention = np.sqrt(self.rows["probability"].to_numpy().clip(0)) + 1e-12
        attention *= (self._shares / np.bincount(self._instance, attention))[self._instance]
        errors = threshold_loss(
            self.rows["target"].to_numpy(float), attention, sides_of(self.rows["kind"]), "wrmse"
        )
        self._tie_break = replace(errors, table=errors.table * TIE_BREAK**0.5, rooted=False)

    @property
    def loss(self) -> Loss:
        extra = self._extra * self._shares[self._instance, None]
        loss = cost_loss(self._level, self._offsets, extra, self._tie_break)
        # A break-even level is exact at a tie and interpolated between, which errs most at low levels.
        bend = np.minimum(0.25 + 1.2 / np.maximum(np.abs(self._level), 1), 1)
        return replace(loss, slack=np.maximum(loss.slack, bend * (0.25 - (loss.target - self._level) ** 2)))

    def all_right(self, values: np.ndarray) -> bool:
        return self._tie_break.all_right(values)

    def score(self, levels: np.ndarray) -> float:
        place = np.interp(np.nan_to_num(levels) - self._level, self._offsets, np.arange(self._offsets.size))
        left = np.minimum(place.astype(int), self._offsets.size - 2)
        low, high = (np.take_along_axis(self._extra, (left + k)[:, None], 1)[:, 0] for k in (0, 1))
        er = self._base + np.bincount(self._instance, low + (place - left) * (high - low))
        target = self._tie_break.target
        return stressed(er, self._shares) + self._tie_break.of(
            np.where(np.abs(levels - target) <= 0.5, target, levels)
        )


def stressed(er: np.ndarray, weights: np.ndarray | None = None) -> float:
    """The mean, and a share of the root mean square so that the worst instances weigh more."""
    bounded = np.nan_to_num(er, nan=1e6).clip(0, 1e6)
    return float(
        np.average(bounded, weights=weights) + _TAIL_WEIGHT * np.average(bounded**2, weights=weights) ** 0.5
    )
