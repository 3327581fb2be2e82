"""What a log shows that a mean and an scv leave out: rounding, a cycle, correlation and a heavy tail."""

import math
from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter
from scipy.special import chdtr, gammaincc

DAY = 86_400.0
_FEWEST = 100
_PARTS = 24
_PADDING = 8
# Noise alone passes the median of 33 neighbouring frequencies by this factor about once in ten million.
_PEAK = 40


def known(values: np.ndarray) -> np.ndarray:
    return values[~np.isnan(values)]


def coarse_tick(times: np.ndarray, shortest: float) -> float | None:
    """The step to which times are rounded, if that makes enough of them equal to matter.

    That is a tenth of them, or any if the step is over a tenth of the `shortest` mean duration.
    """
    gaps = np.diff(np.sort(known(times)))
    if gaps.size < _FEWEST or gaps.all() or not gaps.any():
        return None
    steps = gaps[gaps > 0][:10_000]
    tick = float(f"{steps.min():.3g}")
    on_grid = tick >= 1e-6 and np.abs(steps / tick - np.rint(steps / tick)).max() < 0.01
    return tick if on_grid and (np.mean(gaps == 0) >= 0.1 or tick > 0.1 * shortest) else None


class Cycle(NamedTuple):
    period: float
    """The log's whole length, where it is too short to show the cycle come round."""
    profile: np.ndarray
    """The rate in each part of the period, over the mean rate."""
    repeats: bool

    def evened(self, times: np.ndarray) -> np.ndarray:
        """The times on a clock that runs with the rate, so that no cycle is left."""
        turns, phase = np.divmod((times - times[0]) / self.period, 1)
        passed = np.cumsum([0, *self.profile]) / self.profile.sum()
        return (turns + np.interp(phase, np.linspace(0, 1, passed.size), passed)) * self.period


def cycle_of(times: np.ndarray) -> Cycle | None:
    """The strongest line in the spectrum of the counts, if it stands out and moves the rate by a tenth."""
    if (bins := min(times.size // 10, 8192)) < 64:
        return None
    span = times[-1] - times[0]
    counts = np.diff(np.searchsorted(times, np.linspace(times[0], times[-1], bins + 1)))
    amplitude = 2 * np.abs(np.fft.rfft(counts - counts.mean(), _PADDING * bins)) / times.size
    background = median_filter(amplitude[_PADDING::_PADDING], 33, mode="mirror")
    beside = background[np.clip(np.arange(amplitude.size) // _PADDING - 1, 0, background.size - 1)]
    lines = np.where((amplitude**2 > _PEAK * beside**2) & (amplitude > 0.1), amplitude, 0)
    if not lines.any():
        return None
    turns = np.argmax(lines) / _PADDING
    daily = span > 1.5 * DAY and abs(turns - span / DAY) < 0.3
    period = DAY if daily else span / turns if turns > 2.5 else span
    edges = np.append(np.arange(0, span * (1 - 1e-9), period / _PARTS), span)
    part = np.arange(edges.size - 1) % _PARTS
    counts = np.diff(np.searchsorted(times, times[0] + edges))
    rates = np.bincount(part, counts) / np.bincount(part, np.diff(edges))
    return Cycle(float(period), rates * span / times.size, bool(period < span))


def correlation_of(series: np.ndarray) -> tuple[int, float] | None:
    """A number of neighbours, and the factor by which their sum varies more than if they were independent."""
    if series.size < _FEWEST or series.std() <= 1e-4 * series.mean():
        return None
    tamed = np.minimum(series, np.quantile(series[:: series.size // 100_000 + 1], 0.99))
    if tamed.std() <= 1e-4 * tamed.mean():
        return None
    found = []
    for length in (4, 16, 64, 256, 1024):
        if (count := series.size // length) >= 25:
            sums = tamed[: count * length].reshape(count, length).sum(axis=1)
            factor = sums.var(ddof=1) / (length * tamed.var())
            chance = chdtr(count - 1, factor * (count - 1))
            if min(chance, 1 - chance) < 1e-4 and not 0.8 < factor < 1.25:
                found.append((length, float(factor)))
    return max(found, key=lambda pair: max(pair[1], 1 / (pair[1] + 1e-9)), default=None)


def has_heavy_tail(series: np.ndarray) -> bool:
    """Whether the longest values pass what phases with this mean and scv give, or follow a power law."""
    mean = series.mean()
    scv, longest = series.var() / mean**2, series.max() / mean
    if series.size < _FEWEST or longest < 5:
        return False
    if scv > 1:
        slow = (1 - math.sqrt((scv - 1) / (scv + 1))) / 2
        beyond = sum(share * math.exp(-2 * share * longest) for share in (slow, 1 - slow))
    else:
        beyond = gammaincc(1 / scv, longest / scv)
    top = np.partition(series, -51)[-51:]
    # Hill's estimate of the power: below 2 the variance has no limit.
    power_law = series.size >= 5_000 and top[0] > 0 and np.log(top[1:] / top[0]).mean() > 1 / 2
    return bool(series.size * beyond < 0.005 or power_law)
