"""Statistics of a series with their errors. Whole stretches are left out in turn, so correlation counts."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

BLOCKS = 20
# Below this, an scv is the rounding of a fixed time.
_FIXED = 1e-9


class Statistic(NamedTuple):
    value: float
    without: np.ndarray
    """Its value without each block."""

    @classmethod
    def of_ratio(cls, sums: np.ndarray, weights: np.ndarray) -> "Statistic":
        with np.errstate(all="ignore"):
            return cls(float(sums.sum() / weights.sum()), (sums.sum() - sums) / (weights.sum() - weights))

    @classmethod
    def of_sum(cls, terms: Iterable["Statistic"]) -> "Statistic":
        values, withouts = zip(*terms, strict=True)
        return cls(sum(values), np.sum(withouts, axis=0))

    @property
    def margin(self) -> float:
        """Half of the jackknife's 95% interval."""
        blocks = self.without.size
        return float(stdtrit(blocks - 1, 0.975) * np.sqrt(blocks - 1) * self.without.std())

    @property
    def interval(self) -> tuple[float, float]:
        """On a log scale if it is positive, since such errors are skewed."""
        if self.value <= 0:
            return self.value - self.margin, self.value + self.margin
        factor = float(np.exp(min(self.margin / self.value, 100)))
        return self.value / factor, self.value * factor


def mean_and_scv(series: np.ndarray, blocks: int) -> tuple[Statistic, Statistic]:
    mean = series.mean()
    parts = np.array_split(series - mean, blocks)
    sums = np.array([[part.size, part.sum(), np.square(part).sum()] for part in parts])
    count, first, second = np.vstack([sums.sum(axis=0), sums.sum(axis=0) - sums]).T
    means = mean + first / count
    scvs = (second / count - (first / count) ** 2) / np.where(means > 0, means, mean) ** 2
    scvs[scvs < _FIXED] = 0.0
    return Statistic(float(mean), means[1:]), Statistic(float(scvs[0]), scvs[1:])


def dispersion(times: np.ndarray, window: float, blocks: int) -> Statistic:
    """The index of dispersion: the variance of the count in a window, over its mean."""
    windows = int((times[-1] - times[0]) / window)
    counts = np.diff(np.searchsorted(times, times[0] + window * np.arange(windows + 1)))
    mean, scv = mean_and_scv(counts, blocks)
    return Statistic(mean.value * scv.value, mean.without * scv.without)
