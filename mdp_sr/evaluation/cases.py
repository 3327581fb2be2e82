"""The choices of an index in a sample of each instance's states, priced by the solver's values."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from mdp_sr.formula import Formula
from mdp_sr.models.queues import with_case_totals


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
