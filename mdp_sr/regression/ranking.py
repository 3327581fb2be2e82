"""The E_r of an index by table look-up, and the loss that a search makes of it."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mdp_sr.evaluation.cases import Cases
from mdp_sr.evolution.fitting import gaps
from mdp_sr.regression.costs import UNNOTICED
from mdp_sr.regression.loss import Loss, shares_of

_KNOTS = np.array([-40.0, -20, -4, -1.5, -0.75, 0, 0.75, 1.5, 3, 4, 5])
_RAMP = np.sqrt([1.3, 1.3, 1.05, 0.9, 0.75, 0.5, 0.25, 0.07, 0, 0, 0])
"""The root of the share of its price that a pair pays, by its gap. The far slope leads a formula home."""
_SHARPER = (0.4, 0.15, 1e-9)
_NOISE = 1e-7
"""Per cent. A wrong choice that costs less is no mistake."""


@dataclass(frozen=True)
class PairLoss(Loss):
    """A row is a pair of points, of which the first should be the lower. Its error is their `gaps`."""

    attention: np.ndarray | float = 1.0
    """How likely each pair is to be put in the wrong order."""
    sparseness = 3

    def points(self, rows: np.ndarray) -> np.ndarray:
        return np.concatenate([rows, rows + self.target.size])

    def all_right(self, values: np.ndarray) -> bool:
        first, second = np.split(values, 2)
        return bool((self.table[:, 0] ** 2)[~(first < second)].sum() <= _NOISE)

    def importance(self) -> np.ndarray:
        price = self.table[:, 0] ** 2
        return (
            0.75 * shares_of(price * self.attention)
            + 0.15 * shares_of(price)
            + 0.1 * shares_of(np.sqrt(price))
        )

    def _on(self, rows: np.ndarray, weight: np.ndarray) -> "PairLoss":
        attention = np.broadcast_to(self.attention, self.target.size)[rows]
        return replace(super()._on(rows, weight), attention=attention)


class RankingCost:
    """The weighted mean E_r over instances, as if wrong choices left the time spent in each state alone."""

    def __init__(self, cases: Cases, optimal_costs: pd.Series, weights: pd.Series) -> None:
        self.cases, rows = cases, cases.rows
        self._instance = weights.index.get_indexer(rows["instance"])
        self._shares = (weights / weights.sum()).to_numpy()
        scale = optimal_costs[weights.index].abs().to_numpy()
        self._er = np.where(
            self._instance >= 0, 100 * rows["target"] / scale.clip(1e-300)[self._instance], 0.0
        )
        price = self._er * self._shares[self._instance]
        rivals = np.flatnonzero(price > 0)
        pairs = cases.taken(cases.sign * rows["threshold"].to_numpy())[cases.case[rivals]], rivals
        self.points, self._price = np.concatenate(pairs[:: cases.sign]), price[rivals]
        """Rows of the cases, as the loss pairs them."""

    def loss(self, width: float, leaders: list[np.ndarray]) -> PairLoss:
        """A pair's price sets in over gaps of about `width`. Those that `leaders` find hard come first."""
        zeros, table = np.zeros(self._price.size), np.sqrt(self._price)[:, None] * _RAMP
        attention = zeros + (not leaders)
        for values in leaders:
            gap = gaps(values[self.points], table[:, 0], np.empty(self.points.size))
            attention += 1 / (1 + (np.nan_to_num(gap).clip(0) / (2 * width)) ** 4)
        plain = PairLoss(
            zeros,
            _KNOTS * width,
            table,
            negligible=_NOISE,
            unnoticed=UNNOTICED,
            rounded=True,
            attention=attention,
        )
        # With no far slope, the last is the price itself.
        sharper = [
            replace(plain, knots=plain.knots * s, table=np.minimum(table, table[:, [0]] / _RAMP[0]))
            for s in _SHARPER
        ]
        return replace(plain, sharper=tuple(sharper))

    def choices(self, values: np.ndarray) -> bytes:
        return self.cases.taken(values).tobytes()

    def score(self, values: np.ndarray) -> float:
        taken = self.cases.taken(values)
        return float(self._er[taken] @ self._shares[self._instance[taken]])

    def all_right(self, values: np.ndarray) -> bool:
        return self.score(values) <= _NOISE
