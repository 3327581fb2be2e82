"""What a search minimises: a sum over rows of a function of the error e = formula - target.

With weights w and r = e/max(|target|, 1), the threshold errors, after Hristov et al. (2020), are

    wMAPE = sum(w |r|)/sum(w),    wRMSE = sqrt(sum(w r**2)/sum(w))

The default loss follows the extra cost instead: see `cost_loss`.
"""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from mdp_sr.evolution.fitting import Rows, residuals
from mdp_sr.runtime import InputError

_RAMPS = (0.3, 0.1, 0.03, 0.01, 0.003, 1e-9)
_NEGLIGIBLE_COST = 1e-9
LARGEST_COST = 1e4
"""Per cent. An unstable policy's infinite cost counts as this much, so that fitting has a slope."""


@dataclass(frozen=True)
class Loss:
    """The sum over rows of r**2, or of |r| if `absolute`, where r is `table[row, k]` at e = `knots[k]`."""

    target: np.ndarray
    knots: np.ndarray
    table: np.ndarray
    absolute: bool = False
    rooted: bool = False
    """Whether people read the square root of the sum, as for an RMSE."""
    negligible: float = 0.0
    """Sums below this count as equal."""
    unnoticed: float = 0.0
    """What is added to the loss before two are compared by their ratio."""
    sharper: tuple["Loss", ...] = ()
    """If this loss smooths a staircase: ever closer likenesses of it, and last the staircase itself."""
    slack: np.ndarray | float = 0.0
    """How far each target may itself be off. Errors within that are free."""
    rounded: bool = False
    """Whether a value is rounded to a whole number before it is used."""
    sparseness: ClassVar[int] = 1
    """How many times the usual number of rows it takes to tell formulas apart."""

    def points(self, rows: np.ndarray) -> np.ndarray:
        """The places of these rows among a formula's values."""
        return rows

    def rows(self, columns: np.ndarray) -> Rows:
        slack = np.zeros(self.target.size) + self.slack
        return Rows(columns, self.target, slack, self.knots, self.table, self.absolute)

    def all_right(self, values: np.ndarray) -> bool:
        """Whether each value rounds to its target, or lies on the free side of a bound."""
        levels = np.floor(values + 0.5)
        return bool(((np.abs(levels - self.target) <= 0.5 + 1e-9) | (self.by_row(levels) == 0)).all())

    def by_row(self, values: np.ndarray) -> np.ndarray:
        residual, slope = np.empty(self.target.size), np.empty(len(values))
        residuals(
            np.array(values, float), self.rows(np.empty((0, 0)))._replace(absolute=False), residual, slope
        )
        return np.abs(residual) if self.absolute else residual**2

    def shown(self, total: float) -> float:
        return float(total**0.5 if self.rooted else total)

    def of(self, values: np.ndarray) -> float:
        """The loss of these predictions, as people read it; infinite if one is undefined."""
        return self.shown(np.nan_to_num(self.by_row(values).sum(), nan=np.inf, posinf=np.inf))

    def importance(self) -> np.ndarray:
        """Each row's share of the loss under small and under large errors."""
        scale = np.maximum(np.abs(self.target), 1.0)
        small, large = (
            shares_of(self.by_row(self.target + error) + self.by_row(self.target - error))
            for error in (self.slack + 0.3 + 0.03 * scale, self.slack + 0.5 * scale)
        )
        return 0.6 * small + 0.25 * large + 0.15 * shares_of(np.sqrt(large))

    def sample(self, shares: np.ndarray, count: int, rng: np.random.Generator) -> tuple[np.ndarray, "Loss"]:
        """About `count` rows drawn in proportion to `shares`, and an unbiased loss on those rows alone."""
        chance = (shares > 0).astype(float)
        if chance.sum() > count:
            chance = count * shares_of(shares)
            for _ in range(20):  # Rows that are sure to be drawn pass their surplus on.
                unsure = chance < 1
                chance = np.where(unsure, (count - (~unsure).sum()) * shares_of(shares * unsure), 1.0)
            chance = np.minimum(chance, 1.0)
        order = rng.permutation(chance.size)
        marks = np.floor(np.cumsum(chance[order]) + rng.random())
        rows = np.sort(order[np.diff(marks, prepend=0.0) > 0])
        return rows, self._on(rows, chance[rows, None] ** (-1.0 if self.absolute else -0.5))

    def _on(self, rows: np.ndarray, weight: np.ndarray) -> Self:
        sharper = tuple(loss._on(rows, weight) for loss in self.sharper)
        slack = np.broadcast_to(self.slack, self.target.size)[rows]
        table = self.table[rows] * weight
        return replace(self, target=self.target[rows], table=table, slack=slack, sharper=sharper)


def sides_of(kind: pd.Series) -> np.ndarray:
    return (kind == "lower bound").to_numpy(float) - (kind == "upper bound").to_numpy(float)


def threshold_loss(target: np.ndarray, weights: np.ndarray, sides: np.ndarray, fitness: str) -> Loss:
    """wRMSE, wMAPE or RMSE, as fractions. The first two divide each error by max(|target|, 1).

    `sides[row]` is 1 where the target is only a lower bound, -1 for an upper bound, and 0 where exact.
    """
    share = weights / weights.sum()
    slope = share if fitness == "wmape" else np.sqrt(share)
    if fitness != "rmse":
        slope = slope / np.maximum(np.abs(target), 1.0)
    knots = np.array([-1.0, 0.0, 1.0])
    table = slope[:, None] * knots * (sides[:, None] * knots <= 0)
    return Loss(np.array(target, float), knots, table, absolute=fitness == "wmape", rooted=fitness != "wmape")


def errors_of(rows: pd.DataFrame, weights: pd.Series | float, fitness: str) -> Loss:
    """Errors against the whole-number thresholds of a dataset's rows."""
    free = (rows["kind"] != "forced").to_numpy(float) * np.asarray(weights, float)
    if not free.any():
        raise InputError("every training row is forced or has weight 0, so there is no threshold to fit")
    return threshold_loss(rows["threshold"].to_numpy(float), free, sides_of(rows["kind"]), fitness)


def cost_loss(level: np.ndarray, offsets: np.ndarray, extra: np.ndarray, tie_break: Loss) -> Loss:
    """The expected extra cost of a real-valued threshold, plus the saturated squared errors of `tie_break`.

    `extra[row, k]` is the cost of using `level + offsets[k]`, and `tie_break.target` is where the two
    actions break even. Rounding makes the true cost a staircase. Over instances whose targets fall anywhere
    between two levels it averages to a parabola about the target, which is what this loss follows.
    """
    target = tie_break.target
    reach = np.append(0.5, offsets[offsets > 0])
    extra = np.clip(np.nan_to_num(extra, nan=LARGEST_COST), 0.0, LARGEST_COST)
    gap = np.clip(target - level, -0.5, 0.5)
    # A bound has no break-even level: all that rounds to it is right.
    slack = np.where((tie_break.table[:, ::2] == 0).sum(axis=1) == 1, 0.5 - np.abs(gap), 0.0)
    curvature = extra[:, np.abs(offsets) == 1].sum(axis=1)
    halves = []
    for sign in (-1, 1):
        columns = np.flatnonzero(sign * offsets > 0)
        columns = columns[np.argsort(sign * offsets[columns])]
        errors = sign * (offsets[columns] - gap[:, None]) - slack[:, None]
        # The parabola's height at the optimal level; the two sides may differ greatly in curvature.
        own = extra[:, columns[:2][-1]] / (errors[:, :2][:, -1] ** 2 - gap**2 + 1e-12)
        height = np.minimum(curvature / 2, own) * gap**2
        cost = _interpolated(errors, np.sqrt(extra[:, columns] + height[:, None]), reach)
        error = tie_break.table[:, 1 + sign, None] * saturated(reach, target[:, None])
        halves.append(sign * np.hypot(cost, error))
    table = np.hstack([halves[0][:, ::-1], np.zeros((target.size, 1)), halves[1]])
    sharper = tuple(_staircase(level, offsets, extra, tie_break, ramp) for ramp in _RAMPS)
    knots = np.concatenate([-reach[::-1], [0.0], reach])
    return Loss(target, knots, table, negligible=_NEGLIGIBLE_COST, sharper=sharper, slack=slack, rounded=True)


def saturated(error: np.ndarray, target: np.ndarray) -> np.ndarray:
    """None above the target's size, so that a large error that costs nothing cannot rule a fit."""
    return error / np.hypot(1, error / np.maximum(np.abs(target), 1))


def _staircase(
    level: np.ndarray, offsets: np.ndarray, extra: np.ndarray, tie_break: Loss, ramp: float
) -> Loss:
    """Free while the value rounds to `level`, with the first step spread over `ramp` to either side."""
    slopes = np.where(offsets < 0, tie_break.table[:, :1], tie_break.table[:, 2:])
    heights = np.sign(offsets) * np.hypot(
        np.sqrt(extra), slopes * saturated(offsets, tie_break.target[:, None])
    )
    middle = int(np.searchsorted(offsets, 0))
    places = [middle, middle, middle + 1, middle + 1]
    knots = np.insert(offsets.astype(float), places, [-0.5 - ramp, ramp - 0.5, 0.5 - ramp, 0.5 + ramp])
    columns = np.insert(np.arange(offsets.size), places, [middle - 1, middle, middle, middle + 1])
    return Loss(level, knots, np.ascontiguousarray(heights[:, columns]), negligible=_NEGLIGIBLE_COST)


def _interpolated(errors: np.ndarray, heights: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Row by row, the line through the origin and (errors, heights) at `points`; level past its end."""
    widths, rises = (np.diff(array, axis=1, prepend=0.0) for array in (errors, heights))
    return np.column_stack(
        [(rises * np.clip((point - errors) / widths + 1.0, 0.0, 1.0)).sum(axis=1) for point in points]
    )


def shares_of(values: np.ndarray) -> np.ndarray:
    return values / (values.sum() or 1.0)
