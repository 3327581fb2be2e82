"""A few more training instances, solved where the design's own leave the widest gaps.

A grid can leave a whole regime, such as heavy load, to one or two instances, and the split may give both
to the test set. A formula should still hold there, and between the grid's points.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from mdp_sr.dataset import Dataset, build_dataset, load_design
from mdp_sr.dataset.axes import Range, Values
from mdp_sr.forms import Solution, solve_many
from mdp_sr.formula.trees import to_formula
from mdp_sr.models import Model, units_of
from mdp_sr.regression.dimensions import Dimensions
from mdp_sr.runtime import InputError

INFILL_WEIGHT = 0.1
"""What such an instance counts for, beside one of the design's own: they are its rarest cases."""
_POOL = 8192
_SHARE = 0.1
_MOST = 48
_SAME = 1e-3
"""Instances this close, as a share of the design's span, are one: a test instance must not be trained on."""


def with_infill(model: type[Model], dataset: Dataset, pool: pd.DataFrame, jobs: int | None) -> Dataset:
    """The new instances come from `pool`, and none is an instance of the dataset."""
    training, known = dataset.instances(model, "train"), dataset.instances(model, extra=None)
    if pool.empty or not (count := min(int(_SHARE * len(training)), _MOST)):
        return dataset
    points, taken = np.split(_coordinates(model, pd.concat([pool, known])), [len(pool)])
    new = KDTree(taken).query(points)[0] > _SAME
    if not new.any():
        return dataset
    chosen = pool[new].iloc[_farthest(points[new], taken[known.index.isin(training.index)], count)]
    chosen = chosen[[isinstance(result, Solution) for result in solve_many(model, chosen, jobs=jobs)]]
    if chosen.empty:
        return dataset
    rows = build_dataset(model, chosen, jobs=jobs).table.drop(columns="design")
    rows = rows.assign(split="train", instance=rows["instance"] + known.index.max() + 1)
    return replace(dataset, table=pd.concat([dataset.table, rows], ignore_index=True))


def points_within(model: type[Model], dataset: Dataset, seed: int) -> pd.DataFrame:
    """Many valid instances within the design's ranges, edges included; none if the design was a table.

    A grid opens up to its range, unless its values are few or whole, and so may be a list of cases.
    """
    design = None if dataset.design is None else load_design(None, dataset.design)
    if design is None or set(design.parameters) != set(model.parameters):
        return pd.DataFrame()
    opened = {
        name: Range(axis.low, axis.high, log=axis.low > 0)
        for name, axis in design.vary.items()
        if isinstance(axis, Values) and len(axis.values) > 2 and any(value % 1 for value in axis.values)
    }
    unit = np.clip(np.random.default_rng(seed).uniform(-0.05, 1.05, (_POOL, len(design.factors))), 0, 1)
    pool = replace(design, vary={**design.vary, **opened}).from_unit(unit)
    pool = pool.loc[pool["feasible"], list(model.parameters)].astype(float).drop_duplicates()
    return pool.loc[np.array([_is_valid(model, values) for values in pool.to_dict("records")], bool)]


def _is_valid(model: type[Model], values: dict[str, float]) -> bool:
    try:
        model(**values)
    except InputError:
        return False
    return True


def _coordinates(model: type[Model], instances: pd.DataFrame) -> np.ndarray:
    """The pure numbers that describe an instance, on a log scale if positive, each spanning 0 to 1."""
    dimensions = Dimensions(list(model.parameters), units_of(model), {})
    pure = [name for name, unit in dimensions.units.items() if not unit] + dimensions.groups
    columns = [np.zeros(len(instances))]
    for tree in pure:
        values = to_formula(tree).evaluate(instances)
        if np.isfinite(values).all() and np.ptp(values) > 1e-9 * np.abs(values).max():
            values = np.log(values) if values.min() > 0 else values
            columns.append((values - values.min()) / np.ptp(values))
    return np.column_stack(columns)


def _farthest(pool: np.ndarray, taken: np.ndarray, count: int) -> list[int]:
    """Pick, one at a time, the point that is farthest from all that are taken."""
    distance = KDTree(taken).query(pool)[0]
    picks = []
    for _ in range(count):
        picks.append(int(distance.argmax()))
        distance = np.minimum(distance, np.linalg.norm(pool - pool[picks[-1]], axis=1))
    return sorted(set(picks))
