"""A few more training instances, solved where the design's own leave the widest gaps.

A grid can leave a whole regime, such as heavy load, to one or two instances, and the split may give both
to the test set. A formula should still hold there, and between the grid's points.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from mdp_sr.dataset import Dataset, Design, build_dataset, load_design
from mdp_sr.dataset.axes import Range, Values
from mdp_sr.formula.trees import to_formula
from mdp_sr.models import Model, units_of
from mdp_sr.regression.dimensions import Dimensions
from mdp_sr.runtime import InputError
from mdp_sr.solver import Solution, solve_many

INFILL_WEIGHT = 0.1
"""What such an instance counts for, beside one of the design's own: they are its rarest cases."""
_POOL = 8192
_SHARE = 0.1
_MOST = 48


def with_infill(model: type[Model], dataset: Dataset, seed: int, jobs: int | None) -> Dataset:
    """The new instances come from the design's ranges, and none is an instance of the dataset."""
    training = dataset.instances(model, "train")
    if dataset.design is None or not (count := min(int(_SHARE * len(training)), _MOST)):
        return dataset
    known = dataset.instances(model, extra=None)
    pool = _pool(load_design(None, dataset.design), np.random.default_rng(seed))
    if not set(known) <= set(pool):
        return dataset
    pool = pool[list(known)].astype(float).drop_duplicates()
    pool = pool[~pd.MultiIndex.from_frame(pool).isin(pd.MultiIndex.from_frame(known.astype(float)))]
    pool = pool.loc[np.array([_is_valid(model, values) for values in pool.to_dict("records")], bool)]
    if pool.empty:
        return dataset
    points = _coordinates(model, pd.concat([pool, training]))
    chosen = pool.iloc[_farthest(points[: len(pool)], points[len(pool) :], count)]
    chosen = chosen[[isinstance(result, Solution) for result in solve_many(model, chosen, jobs=jobs)]]
    if chosen.empty:
        return dataset
    rows = build_dataset(model, chosen, jobs=jobs).table
    rows = rows.assign(split="train", instance=rows["instance"] + known.index.max() + 1, design=None)
    return replace(dataset, table=pd.concat([dataset.table, rows], ignore_index=True))


def _pool(design: Design, rng: np.random.Generator) -> pd.DataFrame:
    """Feasible points, edges included. A grid opens up to its range, unless it may be a list of cases."""
    opened = {
        name: Range(axis.low, axis.high, log=axis.low > 0)
        for name, axis in design.vary.items()
        if isinstance(axis, Values) and len(axis.values) > 2 and any(value % 1 for value in axis.values)
    }
    unit = np.clip(rng.uniform(-0.05, 1.05, (_POOL, len(design.factors))), 0, 1)
    pool = replace(design, vary={**design.vary, **opened}).from_unit(unit)
    return pool[pool["feasible"]]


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
