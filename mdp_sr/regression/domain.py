"""Where a formula must be finite, free of poles, and monotone if that is asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mdp_sr.formula import Formula
from mdp_sr.runtime import InputError, match_name

_BLOCK = 128
_DIRECTIONS = {"increasing": 1, "decreasing": -1}


@dataclass(frozen=True)
class Domain:
    points: np.ndarray
    """`points[0, name, row]`; each further layer is those rows after a step that must not lower the value."""

    @classmethod
    def of(
        cls,
        rows: pd.DataFrame,
        names: Sequence[str],
        monotone: Mapping[str, str],
        features: Mapping[str, Formula],
    ) -> "Domain":
        """`features` are computed from `rows`, and follow along when a monotone variable takes its step."""
        layers = [rows]
        for given, direction in monotone.items():
            variable = match_name(str(given), rows.columns, "monotone variable")
            sign = _DIRECTIONS[match_name(str(direction), _DIRECTIONS, f"direction for {variable}")]
            layers += [rows.assign(**{variable: moved}) for moved in _steps(rows[variable].to_numpy(), sign)]
        for index, layer in enumerate(layers):
            for feature, formula in features.items():
                layer = layer.assign(**{feature: formula.evaluate(layer)})
            layers[index] = layer[list(names)]
        return cls(np.array([layer.to_numpy(float).T for layer in layers]))

    def thinned(self, count: int, rng: np.random.Generator) -> "Domain":
        """About `count` rows, leaning towards the corners, where formulas break."""
        rows = self.points.shape[2]
        if rows <= count:
            return self
        columns = self.points[0]
        scaled = np.arcsinh(columns / (np.median(np.abs(columns), axis=1, keepdims=True) * 1e-2 + 1e-100))
        scaled = (
            (scaled - scaled.mean(axis=1, keepdims=True)) / (scaled.std(axis=1, keepdims=True) + 1e-9)
        ).astype(np.float32)
        directions = rng.standard_cauchy((min(count // 4, 64), len(scaled))).astype(np.float32)
        reach = directions @ scaled
        chosen = [reach.argmin(axis=1), reach.argmax(axis=1)]
        chosen.append(rng.choice(rows, count - 2 * len(directions), replace=False))
        return Domain(self.points[:, :, np.concatenate(chosen)])

    def blocks(self) -> np.ndarray:
        """The points as `is_regular` takes them, in blocks that fit the processor's cache."""
        layers, names, rows = self.points.shape
        count = -(-rows // _BLOCK)
        padded = self.points[:, :, np.arange(count * _BLOCK) % rows].reshape(layers, names, count, _BLOCK)
        return np.ascontiguousarray(padded.transpose(2, 0, 1, 3))


def _steps(values: np.ndarray, sign: int) -> list[np.ndarray]:
    """A tiny step, which tests the slope, and for whole numbers a step of one; neither leaves the range."""
    low, high = values.min(), values.max()
    if low == high:
        return [values + sign * 1e-6 * np.abs(values)]
    lengths = [1e-6 * (np.abs(values) + 1e-6 * (high - low))] + [1.0] * bool((values % 1 == 0).all())
    return [np.clip(values + sign * length, low, high) for length in lengths]


def checked_monotone(monotone: Mapping[str, str] | None) -> dict[str, str]:
    if monotone is not None and not isinstance(monotone, Mapping):
        raise InputError(
            f"monotone must map names to directions, like {{'x': 'increasing'}}, got {monotone!r}"
        )
    return dict(monotone or {})
