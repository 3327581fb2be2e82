"""What the training curves say about their own shape, so that a formula holds beyond the solved states."""

import numpy as np
import pandas as pd

from mdp_sr.dataset import CostTable, Dataset
from mdp_sr.models import Model

_RARE = 1e-3
"""A share of the time that is too small to matter."""


def fitted_table(model: type[Model], dataset: Dataset, key: str) -> CostTable:
    """A threshold's cost table, without the states that the model wants left out."""
    table = dataset.cost_table(key)
    kept = np.ones(len(table.rows), bool)
    for condition in model.conditions(model.not_fitted_if):
        if set(condition.names) <= set(table.rows):
            kept &= ~condition.holds(table.rows)
    return CostTable(table.rows[kept], table.offsets, table.extra[kept])


def directions(rows: pd.DataFrame, over: tuple[str, ...]) -> dict[str, str]:
    """The state variables in which the curves of a cost table only rise, or only fall."""
    found = {}
    for name in over:
        curves = rows.sort_values(name).groupby(["instance", *(other for other in over if other != name)])
        steps = curves["threshold"].diff().reindex(rows.index)
        up, down = (rows["probability"][sign * steps > 0].sum() for sign in (1, -1))
        if min(up, down) < _RARE * max(up, down):
            found[name] = "increasing" if up > down else "decreasing"
    return found
