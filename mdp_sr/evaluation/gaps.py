"""How one rule does on many instances, and the figures that sum it up."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mdp_sr.forms.costing import charge
from mdp_sr.policy.front import Summary


def summarise(er: np.ndarray) -> Summary:
    """The median, 95th percentile, mean and maximum. An undefined or unstable instance counts as infinite."""
    huge = np.nan_to_num(er, nan=1e300, posinf=1e300)  # Interpolating between infinities gives NaN.
    values = {
        "median": np.median(huge),
        "p95": np.percentile(huge, 95),
        "mean": huge.mean(),
        "max": huge.max(),
    }
    return {key: float(value) if value < 1e250 else math.inf for key, value in values.items()}


def pooled(means: pd.Series, highs: pd.Series) -> dict[str, float]:
    """The `mean` of independent estimates, with its interval, from the upper ends of theirs."""
    mean, margin = float(means.to_numpy().mean()), math.hypot(*(highs - means)) / len(means)
    return {"mean": mean, "low": mean - margin, "high": mean + margin}


@dataclass(frozen=True)
class Gaps:
    """By instance. Both are NaN where a formula is undefined."""

    er: np.ndarray
    miss: np.ndarray | None
    """The share by which the limits are missed, 0 or less where they are kept; None if there are none."""

    @classmethod
    def joined(cls, parts: Sequence["Gaps"]) -> "Gaps":
        misses = [part.miss for part in parts if part.miss is not None]
        return cls(np.concatenate([part.er for part in parts]), np.concatenate(misses) if misses else None)

    def of(self, instances: np.ndarray) -> "Gaps":
        return Gaps(self.er[instances], None if self.miss is None else self.miss[instances])

    @property
    def charged(self) -> np.ndarray:
        """What a search minimises. Beating the reference earns nothing, and a miss costs dearly."""
        return self.er.clip(0) + (0.0 if self.miss is None else charge(self.miss))

    @property
    def strict(self) -> np.ndarray:
        """E_r, but infinite where a limit is missed."""
        return self.er if self.miss is None else np.where(self.miss > 0, np.inf, self.er)

    def summary(self) -> Summary:
        if self.miss is None:
            return summarise(self.er)
        kept = self.miss <= 0
        return summarise(self.er) | {
            "missed": 100 * float(np.mean(~kept)),
            "worst_miss": 100 * float(np.nan_to_num(self.miss, nan=np.inf, posinf=np.inf).max(initial=0)),
            "safety_cost": float(self.er[kept].mean()) if kept.any() else math.inf,
        }
