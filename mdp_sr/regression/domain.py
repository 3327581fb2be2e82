"""Where a formula must be finite, free of poles, and monotone if that is asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mdp_sr.evolution.intervals import is_defined_on
from mdp_sr.formula import Formula
from mdp_sr.formula.complexity import complexity
from mdp_sr.formula.constants import fitted_constants
from mdp_sr.formula.program import Program, to_program
from mdp_sr.runtime import InputError, match_name

_BLOCK = 128
_DIRECTIONS = {"increasing": 1, "decreasing": -1}
_SHUFFLED = 2048
_BISECTIONS = 8


@dataclass(frozen=True)
class Domain:
    points: np.ndarray
    """`points[0, name, row]`; each further layer is those rows after a step that must not lower the value."""
    data_range: "DataRange | None" = None
    """With no model to draw further points from, a formula is proved to be defined on all of this."""

    @classmethod
    def of_table(cls, rows: pd.DataFrame, names: Sequence[str], monotone: Mapping[str, str]) -> "Domain":
        return cls(cls.of(rows, names, monotone, {}).points, DataRange(rows))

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
        scaled = (scaled - scaled.mean(axis=1, keepdims=True)) / (scaled.std(axis=1, keepdims=True) + 1e-9)
        directions = rng.standard_cauchy((min(count // 4, 64), len(scaled))).astype(np.float32)
        reach = directions @ scaled.astype(np.float32)
        chosen = [reach.argmin(axis=1), reach.argmax(axis=1)]
        chosen.append(rng.choice(rows, count - 2 * len(directions), replace=False))
        return Domain(self.points[:, :, np.concatenate(chosen)], self.data_range)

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
    lengths = [1e-6 * (np.abs(values) + 1e-6 * (high - low))]
    if (values % 1 == 0).all():
        lengths.append(1.0)
    return [np.clip(values + sign * length, low, high) for length in lengths]


def checked_monotone(monotone: Mapping[str, str] | None) -> dict[str, str]:
    if monotone is not None and not isinstance(monotone, Mapping):
        raise InputError(
            f"monotone must map names to directions, like {{'x': 'increasing'}}, got {monotone!r}"
        )
    return dict(monotone or {})


class DataRange:
    """Each column from its least to its greatest value, under conditions that the rows keep, as lam < mu."""

    def __init__(self, rows: pd.DataFrame) -> None:
        rows, rng = rows.drop_duplicates(), np.random.default_rng(0)
        self._count, self._rows = len(rows), {name: rows[name].to_numpy(float) for name in rows}
        self._shuffled = {name: rng.choice(column, _SHUFFLED) for name, column in self._rows.items()}
        self._box = {name: (column.min(), column.max()) for name, column in self._rows.items()}

    def is_defined(self, formula: Formula) -> bool:
        box = dict(self._box)
        return _is_proved(formula, box) or _is_proved(self._with_conditions(formula, box), box)

    def _with_conditions(self, part: Formula, box: dict[str, tuple[float, float]]) -> Formula:
        """With a name for each part that is a condition. `box` gets its range over the rows."""
        if not part.args:
            return part
        short = Formula(part.op, tuple(self._with_conditions(arg, box) for arg in part.args))
        if part.op not in ("add", "sub", "log") or fitted_constants(part):
            return short
        values = part.evaluate(self._rows)
        if not values.min() * values.max() >= 0:
            return short
        # Independent columns would have broken its sign in so many rows. That none does has the chance
        # exp(-expected), and the more complex a part, the more of its kind the search has to choose from.
        expected = self._count * np.mean(part.evaluate(self._shuffled) * values.sum() <= 0)
        if expected <= complexity(part) or not _is_proved(short, box):
            return short
        box[str(part)] = values.min(), values.max()
        return Formula("name", name=str(part))


def _is_proved(formula: Formula, box: Mapping[str, tuple[float, float]]) -> bool:
    names = formula.names
    return _by_bisection(to_program(formula, names), np.array([box[key] for key in names]).reshape(-1, 2), 0)


def _by_bisection(program: Program, box: np.ndarray, depth: int) -> bool:
    """Intervals are too wide where a name occurs twice, and less so on a smaller box."""
    if (defined := is_defined_on(program, box)) or depth == _BISECTIONS or not box.size:
        return defined
    lower, upper, axis = box.copy(), box.copy(), depth % len(box)
    lower[axis, 1] = upper[axis, 0] = box[axis].mean()
    return _by_bisection(program, lower, depth + 1) and _by_bisection(program, upper, depth + 1)
