"""What the training curves say about their own shape, so that a formula holds beyond the solved states."""

from dataclasses import replace

import numpy as np
import pandas as pd

from mdp_sr.dataset import Dataset
from mdp_sr.models import Model
from mdp_sr.policy import Signature

_RARE = 1e-3
"""A share of the time that is too small to matter."""


def without_end_effects(model: type[Model], dataset: Dataset) -> Dataset:
    """Drop the training rows where a curve turns back just short of a fixed capacity that is rarely reached.

    They hold for this capacity alone. It is not an input, so they would bend the formula for all others.
    """
    dropped: list[int] = []
    signature = Signature.of_model(model)
    for key, output in signature.outputs.items():
        rows = _free_rows(dataset, key)
        for name in output.over:
            bound = signature.variables[name].high
            sizes = () if bound is None else bound.names
            if not sizes or not all(model.parameters[p].capacity and rows[p].nunique() == 1 for p in sizes):
                continue
            turned = _past_the_turn(rows, name, output.over)
            if (rows["weight_stationary"] * turned).groupby(rows["instance"]).sum().median() < _RARE:
                dropped += rows.index[turned].tolist()
    table = dataset.table
    kinds = table["kind"].where(~table.index.isin(dropped), "forced")  # Still part of the domain.
    return replace(dataset, table=table.assign(kind=kinds))


def directions(dataset: Dataset, key: str, over: tuple[str, ...]) -> dict[str, str]:
    """The state variables in which the training curves only rise, or only fall."""
    rows = _free_rows(dataset, key)
    found = {}
    for name in over:
        steps = _curves(rows.sort_values(name), name, over)["threshold"].diff()
        up, down = (rows["weight_stationary"][sign * steps.reindex(rows.index) > 0].sum() for sign in (1, -1))
        if min(up, down) < _RARE * max(up, down):
            found[name] = "increasing" if up > down else "decreasing"
    return found


def _free_rows(dataset: Dataset, key: str) -> pd.DataFrame:
    rows = dataset.rows("train", key, copies=False)
    rows = rows if "weight_stationary" in rows else rows.assign(weight_stationary=1.0)
    return rows[rows["kind"] != "forced"]


def _curves(rows: pd.DataFrame, name: str, over: tuple[str, ...]) -> "pd.api.typing.DataFrameGroupBy":
    return rows.groupby(["instance", *(other for other in over if other != name)])


def _past_the_turn(rows: pd.DataFrame, name: str, over: tuple[str, ...]) -> pd.Series:
    """Rows after a curve's first peak or trough, if that lies in its outer half and the curve comes back."""
    turned = pd.Series(False, rows.index)
    for _, curve in _curves(rows.sort_values(name), name, over):
        levels = curve["threshold"].to_numpy()
        middle = levels.size // 2
        levels = levels * np.sign(levels[middle] - levels[0])
        peak = int(levels.argmax())
        if peak >= middle and levels[-1] < levels[peak]:
            turned[curve.index[peak + 1 :]] = True
    return turned
