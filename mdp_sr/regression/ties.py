"""Instances at which two levels nearly tie. A law is right there, and its imitations are not."""

import numpy as np
import pandas as pd

from mdp_sr.dataset.design import first_accepted
from mdp_sr.formula import Formula
from mdp_sr.models import Model, outputs_of
from mdp_sr.regression.loss import sides_of

_ON_A_LINE = 2000
"""The points that are tried between two instances."""
_TIED = 1e-5
"""In levels. Any nearer to a tie, either level will do."""


def near_ties(
    model: type[Model], key: str, formula: Formula, rows: pd.DataFrame, count: int, rng: np.random.Generator
) -> pd.DataFrame:
    """One on each of up to `count` lines between two rows. Log scales keep the bounds on any ratio."""
    real = [name for name, parameter in model.parameters.items() if not parameter.integer]
    rows = rows[[*model.parameters, *outputs_of(model)[key]]]
    line, ends = (rows.iloc[rng.integers(len(rows), size=count).repeat(_ON_A_LINE)] for _ in range(2))
    first, last, shares = line[real].to_numpy(float), ends[real].to_numpy(float), rng.random((len(line), 1))
    with np.errstate(all="ignore"):
        between = np.where(
            first * last > 0, first * (last / first) ** shares, first + (last - first) * shares
        )
    line = line.assign(**dict(zip(real, between.T, strict=True)))
    distances = np.abs(formula.evaluate(line) % 1 - 0.5)
    distances = np.where((distances > _TIED) & model.makes_sense(line), distances, 1.0)
    places = distances.reshape(count, _ON_A_LINE).argmin(axis=1) + _ON_A_LINE * np.arange(count)
    near = line.iloc[places[distances[places] < 0.1]][list(model.parameters)]
    return near.iloc[first_accepted(model, near, count)]


def is_far_off(formula: Formula, rows: pd.DataFrame) -> np.ndarray:
    """Undefined, or wrong by more than a tie explains: the line has left the region that the data cover."""
    errors = formula.evaluate(rows) - rows["threshold"].to_numpy(float)
    return ~((np.abs(errors) < 0.6) | (sides_of(rows["kind"]) * errors > 0) | (rows["kind"] == "forced"))
