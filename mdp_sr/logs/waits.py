"""The waits of a run's requests, and their figures."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from mdp_sr.logs import kernel
from mdp_sr.logs.moments import BLOCKS, Statistic

_FIGURES: dict[str, Callable] = {
    "mean": np.mean,
    **{f"p{share}": partial(np.percentile, q=share) for share in (50, 95, 99)},
    "max": np.max,
}
NAMES = tuple(f"wait_{key}" for key in _FIGURES)
"""As a limit names them."""


class Waits(NamedTuple):
    """Of the logged requests that were admitted, in the order of their arrivals."""

    seconds: np.ndarray
    came: np.ndarray
    """When, as a share of the log's span."""
    unserved: int
    """How many would wait for ever without more arrivals. They count until the log's end."""

    @classmethod
    def of(cls, requests: kernel.Requests, times: np.ndarray, span: float) -> "Waits":
        seconds, unserved = requests.wait[: times.size], 0
        lines = zip(requests.line, requests.head, requests.started, requests.size, strict=True)
        for line, head, started, size in lines:
            waiting = line[(head + np.arange(started, size)) % line.size]
            seconds[waiting := waiting[waiting < times.size]] += span
            unserved += waiting.size
        admitted = ~np.isnan(seconds)
        return cls(seconds[admitted].clip(0), times[admitted] / span, unserved)

    @property
    def figures(self) -> dict[str, float]:
        return {key: _figure(key, self.seconds) for key in _FIGURES}

    def value(self, name: str) -> float:
        return _figure(name, self.seconds)

    def by_block(self, name: str, blocks: int) -> np.ndarray:
        """Over the requests that came in each equal stretch of time."""
        parts = np.split(self.seconds, np.searchsorted(self.came, np.arange(1, blocks) / blocks))
        return np.array([_figure(name, part) for part in parts])

    def statistic(self, name: str) -> Statistic:
        parts = np.array_split(np.arange(self.seconds.size), BLOCKS)
        without = [_figure(name, np.delete(self.seconds, part)) for part in parts]
        return Statistic(self.value(name), np.array(without))


def _figure(name: str, seconds: np.ndarray) -> float:
    return float(_FIGURES[name.removeprefix("wait_")](seconds)) if seconds.size else math.nan
