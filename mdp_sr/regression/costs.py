"""The score of one threshold's formula by table look-up, and the smooth loss that a search makes of it."""

from dataclasses import replace

import numpy as np
import pandas as pd

from mdp_sr.dataset import CostTable, Dataset
from mdp_sr.forms import to_level
from mdp_sr.models import Model
from mdp_sr.regression.loss import (
    LARGEST_COST,
    Loss,
    cost_loss,
    saturated,
    shares_of,
    sides_of,
    threshold_loss,
)

ERROR_COST = 2.0
"""The most E_r, in per cent, that an error in the threshold counts for. It decides where cost is flat."""
UNNOTICED = 0.15
"""Per cent. To a user, scores well below this are all the same."""
MISSED = 150.0
"""Per cent. An instance that costs more is taken to miss a limit, for which the tables charge twice this."""
_RARE = 1e-3
"""A share of the time that is too small to matter."""


class TabulatedCost:
    """The mean E_r over instances with these `weights`, plus a small term for threshold error.

    `base` is what each instance costs even at its best level, through the other thresholds' formulas.
    """

    def __init__(self, table: CostTable, weights: pd.Series, base: pd.Series | None = None) -> None:
        kept = table.rows["instance"].isin(weights.index).to_numpy()
        self.rows, self._offsets = table.rows[kept], table.offsets
        instance, labels = pd.factorize(self.rows["instance"])
        shares = shares_of(weights[labels].to_numpy())
        self._base = 0.0 if base is None else float(shares @ base[labels].clip(0, LARGEST_COST))
        extra = np.nan_to_num(table.extra[kept], nan=LARGEST_COST).clip(0, LARGEST_COST)
        self._instance, self._shares, self._extra = instance, shares, extra
        self._level = self.rows["threshold"].to_numpy(float)
        # The root spreads attention over the visited part of a curve, and still ignores the rest.
        attention = np.sqrt(self.rows["probability"].to_numpy().clip(0)) + 1e-12
        attention *= (shares / np.bincount(instance, attention))[instance]
        errors = threshold_loss(
            self.rows["target"].to_numpy(float), attention, sides_of(self.rows["kind"]), "wrmse"
        )
        self._errors = replace(errors, table=errors.table * ERROR_COST**0.5, rooted=False)

    def loss(self) -> Loss:
        extra = self._extra * self._shares[self._instance, None]
        loss = cost_loss(self._level, self._offsets, extra, self._errors)
        return replace(loss, unnoticed=UNNOTICED + self._base)

    def loss_for_laws(self) -> Loss:
        """One that cannot pull a law off its constants, and to which no gain is too small.

        A break-even level is exact at a tie and interpolated between, which errs most at low levels.
        """
        loss, bend = self.loss(), np.minimum(0.25 + 1.2 / np.maximum(np.abs(self._level), 1), 1)
        slack = np.maximum(loss.slack, bend * (0.25 - (loss.target - self._level) ** 2))
        return replace(loss, slack=slack, unnoticed=0.0)

    def all_right(self, values: np.ndarray) -> bool:
        return not self._base and self._errors.all_right(values)

    def costs(self, values: np.ndarray) -> np.ndarray:
        """The E_r of each instance."""
        place = np.interp(
            np.nan_to_num(to_level(values, "nearest")) - self._level,
            self._offsets,
            np.arange(self._offsets.size),
        )
        left = np.minimum(place.astype(int), self._offsets.size - 2)
        low, high = (np.take_along_axis(self._extra, (left + k)[:, None], 1)[:, 0] for k in (0, 1))
        return np.bincount(self._instance, low + (place - left) * (high - low))

    def score(self, values: np.ndarray) -> float:
        levels, target = to_level(values, "nearest"), self._errors.target
        errors = np.where(np.abs(levels - target) <= 0.5, 0.0, levels - target)
        squares = self._errors.by_row(target + saturated(errors, target)).sum()
        return self._base + float(self._shares @ self.costs(values) + np.nan_to_num(squares, nan=np.inf))

    def unsafe_side(self) -> float:
        """From -1, if only a lower level ever misses a limit, to 1, if only a higher one does."""
        down, up = ((self.costs(self._level + step) > MISSED).sum() for step in (-1, 1))
        return float(up - down) / max(up + down, 1)


def fitted_table(model: type[Model], dataset: Dataset, key: str) -> CostTable:
    """A threshold's cost table, without the states that the model wants left out."""
    table = dataset.cost_table(key)
    kept = np.ones(len(table.rows), bool)
    for condition in model.conditions(model.not_fitted_if):
        if set(condition.names) <= set(table.rows):
            kept &= ~condition.holds(table.rows)
    return CostTable(table.rows[kept], table.offsets, table.extra[kept])


def directions(rows: pd.DataFrame, over: tuple[str, ...]) -> dict[str, str]:
    """The state variables in which the curves of a cost table only rise, or only fall."""
    found = {}
    for name in over:
        curves = rows.sort_values(name).groupby(["instance", *(other for other in over if other != name)])
        steps = curves["threshold"].diff().reindex(rows.index)
        up, down = (rows["probability"][sign * steps > 0].sum() for sign in (1, -1))
        if min(up, down) < _RARE * max(up, down):
            found[name] = "increasing" if up > down else "decreasing"
    return found
