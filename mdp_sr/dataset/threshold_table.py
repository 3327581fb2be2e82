"""A table of thresholds that were solved elsewhere, made ready to fit."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from mdp_sr.dataset.dataset_reader import OWN_COLUMNS
from mdp_sr.dataset.optima import SOLVED
from mdp_sr.dataset.splits import SPLITS, stratified_split
from mdp_sr.forms.form import KINDS
from mdp_sr.formula.names import heading_name
from mdp_sr.runtime import InputError, match_name, warn
from mdp_sr.tables.cells import is_ambiguous
from mdp_sr.tables.frames import ROW_LABELS, numbers, read_table, warn_unused, weights_in, words
from mdp_sr.tables.reading import label_of

_ROLES = ("weight", "kind", "split", "instance")


@dataclass(frozen=True, eq=False)
class ThresholdTable:
    """Inputs under names that a formula can use, and each row's target, weight, kind and split."""

    inputs: pd.DataFrame
    target: pd.Series
    weights: pd.Series
    kind: pd.Series
    split: pd.Series


def read_threshold_table(source: str | Path | pd.DataFrame, target: str, *, seed: int = 0) -> ThresholdTable:
    """Read a CSV, xlsx or Parquet file, or a DataFrame, whose column `target` holds thresholds.

    The optional columns `weight`, `kind`, `split` and `instance` mean what they do in a dataset, and every
    other column of numbers is an input. Rows whose target is empty or infinite are left out, with a warning.
    """
    table, label = read_table(source), label_of(source)
    target = match_name(target, table.columns, f"column of {label}")
    table = _with_targets(table, target, label)
    roles: dict[str, str] = {}
    for name in table.columns.drop(target):
        if name.lower() in _ROLES and roles.setdefault(name.lower(), name) != name:
            raise InputError(f"{label} has both {roles[name.lower()]} and {name}; rename or delete one")
    inputs = _inputs(table.drop(columns=[target, *roles.values()]), label)
    levels = table[target]

    kind = words(table, roles["kind"], label, KINDS) if "kind" in roles else pd.Series("exact", table.index)
    weights = weights_in(table, roles["weight"], label) if "weight" in roles else pd.Series(1.0, table.index)
    weights = weights.where(kind != "forced", 0.0)
    if "split" in roles:
        split = words(table, roles["split"], label, SPLITS)
    else:
        together = table[[roles["instance"]]] if "instance" in roles else inputs
        groups = together.groupby(list(together), sort=False, dropna=False).ngroup().to_numpy()
        split = pd.Series(stratified_split(groups, levels.to_numpy(), seed), table.index)
    if not weights[split == "train"].any():
        raise InputError(f"{label} has no training row with a weight above 0; add some")
    columns = (column.reset_index(drop=True) for column in (levels, weights, kind, split))
    return ThresholdTable(inputs.reset_index(drop=True), *columns)


def _with_targets(table: pd.DataFrame, target: str, label: str) -> pd.DataFrame:
    never = table[target].map(lambda cell: isinstance(cell, str) and cell.lower() == "never").astype(bool)
    levels = numbers(table[~never], target, label, finite=False)
    levels = levels[np.isfinite(levels)]
    if levels.empty:
        raise InputError(f"{target} holds no finite number in {label}; choose another target")
    if len(left_out := table.index.difference(levels.index)):
        rows = f"{len(left_out):,} rows of {label}"
        warn(f"left out {rows} with no finite {target}, from row {left_out[0]}", stacklevel=3)
    return table.loc[levels.index].assign(**{target: levels})


def _inputs(table: pd.DataFrame, label: str) -> pd.DataFrame:
    of_dataset = (*OWN_COLUMNS, "weight_", SOLVED) if {"format", "model"} <= set(table) else ()
    inputs: dict[str, pd.Series] = {}
    for column, values in table.items():
        if column.casefold() in ROW_LABELS or column.startswith(of_dataset):
            continue
        if not any(isinstance(cell, float) or is_ambiguous(cell) for cell in values.dropna().unique()):
            warn_unused(column, values, label)
            continue
        if (name := heading_name(column)) in inputs:
            raise InputError(f"two columns of {label} would both be {name} in a formula; rename one")
        inputs[name] = numbers(table, column, label)
    if not inputs:
        raise InputError(f"{label} has no column of numbers besides the target; add the parameters")
    return pd.DataFrame(inputs)
