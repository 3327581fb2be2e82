"""The pieces of a design: the values that one name takes."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Range:
    """Values from `low` to `high`, ends included, uniform on a linear or a logarithmic scale."""

    low: float
    high: float
    log: bool = False
    integer: bool = False
    widen: bool = True
    """False for a range that only sets a unit, where a value outside it is no extrapolation."""

    def from_unit(self, unit: np.ndarray) -> np.ndarray:
        # Each whole number owns the interval that rounds to it, so the ends are not half as likely.
        margin = 0.5 if self.integer else 0.0
        low, high = self.low - margin, self.high + margin
        values = low * (high / low) ** unit if self.log else low + (high - low) * unit
        return np.clip(np.rint(values) if self.integer else values, self.low, self.high)

    def widened(self, factor: float) -> "Range":
        """Positive ends move out by `factor`, and a range within (0, 1) stays there: its odds move."""
        if self.low > 0 and self.high < 1:
            odds = self.low / (1 - self.low) / factor, self.high / (1 - self.high) * factor
            low, high = (value / (1 + value) for value in odds)
        elif self.low >= 0:
            low, high = self.low / factor, self.high * factor
        elif self.high <= 0:
            low, high = self.low * factor, self.high / factor
        else:
            low, high = self.low * factor, self.high * factor
        if self.integer:
            low, high = float(np.ceil(low)), float(np.ceil(high))
        return Range(low, high, self.log, self.integer)

    def to_json(self) -> Any:
        flags = {key: True for key, is_set in (("log", self.log), ("integer", self.integer)) if is_set}
        return {"low": self.low, "high": self.high} | flags | ({} if self.widen else {"widen": False})


@dataclass(frozen=True)
class Values:
    """A list of equally likely values. A list of one fixes the name."""

    values: tuple[float, ...]

    @property
    def low(self) -> float:
        return min(self.values)

    @property
    def high(self) -> float:
        return max(self.values)

    def from_unit(self, unit: np.ndarray) -> np.ndarray:
        count = len(self.values)
        return np.sort(self.values)[np.minimum((unit * count).astype(int), count - 1)]

    def to_json(self) -> Any:
        return list(self.values) if len(self.values) > 1 else self.values[0]


Axis = Range | Values
