"""The price of a wrong threshold, tabulated so that a search can look it up."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from mdp_sr.forms import Solution
from mdp_sr.forms.batch import cached_map
from mdp_sr.forms.shifts import OFFSETS, shift_costs
from mdp_sr.models import Model
from mdp_sr.policy.solved import SolvedInstances


class CostTable(NamedTuple):
    """`extra[i, k]` is the E_r, in per cent, that its instance pays for threshold + offsets[k] in row i.

    The rows of an instance add up. They hold `instance`, the parameters, the state, and `threshold`, `kind`,
    `target` and `probability` as in a Curve. Any level above a lower bound, or below an upper one, is right.
    """

    rows: pd.DataFrame
    offsets: np.ndarray
    extra: np.ndarray


def cost_tables(
    model: str | type[Model], instances: pd.DataFrame, *, jobs: int | None = None
) -> dict[str, CostTable]:
    """A table for each threshold, made with the other thresholds at their best."""
    solved = SolvedInstances(model, instances, jobs)
    pairs = list(zip(solved.models, solved.solutions, strict=True))
    parts = cached_map("shift-costs", "Pricing wrong thresholds", _shift_costs, solved.models, pairs, jobs)
    tables = {}
    for key in solved.model.thresholds:
        rows = solved.rows(key)
        extra = np.concatenate([part[key] for part in parts]) * solved.per_cent[rows.pop("position"), None]
        tables[key] = CostTable(rows, OFFSETS, extra)
    return tables


def _shift_costs(pair: tuple[Model, Solution]) -> dict[str, np.ndarray]:
    return shift_costs(*pair)
