"""Reading a dataset, which people may have edited."""

import json
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from mdp_sr.dataset.dataset import FORMAT, NOTES, Dataset, digest_of, with_design_joined, with_types
from mdp_sr.dataset.design_reader import load_design
from mdp_sr.dataset.optima import SOLVED
from mdp_sr.dataset.splits import SPLITS
from mdp_sr.forms.form import KINDS
from mdp_sr.models import BUILT_IN
from mdp_sr.models.pieces import Piece
from mdp_sr.runtime import InputError
from mdp_sr.tables.frames import numbers, read_table, warn_unused, weights_in, words

OWN_COLUMNS = (
    *("format", "model", "instance", "split", "extra", "time_scale"),
    *("name", "threshold", "kind", "design"),
)
_OPTIONAL = {"extra": 0.0, "time_scale": 1.0, "design": np.nan}


def read_dataset(path: str | Path) -> Dataset:
    """Read and check a dataset that `Dataset.write` or `mdp-sr dataset` wrote. No code is run.

    Parameters
    ----------
    path
        A CSV, Parquet or xlsx file.

    Returns
    -------
    Dataset

    Examples
    --------
    >>> mdp_sr.build_dataset("admission", {"vary": {"lam": 9, "mu": 10}}).write("solved.csv")
    >>> mdp_sr.read_dataset("solved.csv").table["threshold"].item()
    4.0
    """
    table, source = read_table(path), str(path)
    for heading in list(table):
        name = "_".join(heading.lower().split())
        if name != heading and name in OWN_COLUMNS and name in table and table[heading].dtype != float:
            raise InputError(f"{source} has both {name} and {heading!r:.40}; rename or delete one")
        if name not in table and (name in OWN_COLUMNS or name.startswith("weight_")):
            table = table.rename(columns={heading: name})
    if "format" in table:
        _check_format(numbers(table, "format", source).max(), source)
    if missing := [name for name in OWN_COLUMNS if name not in table and name not in _OPTIONAL]:
        raise InputError(
            f"{path} is not a dataset: it has no column {missing[0]}; make one with mdp-sr dataset, "
            "or fit a table of your own with --target COLUMN"
        )
    table = table.assign(**{name: value for name, value in _OPTIONAL.items() if name not in table})
    table = with_design_joined(table)
    solved = table.loc[:, table.columns.str.startswith(SOLVED)]
    table = with_types(pd.DataFrame(dict(_checked_columns(table.drop(columns=solved.columns), source))))
    _check_consistent(table, source)
    dataset = _with_new_parameters(Dataset(table.reset_index(drop=True)))
    metadata = pq.read_schema(path).metadata if Path(path).suffix.lower() == ".parquet" else None
    if not metadata or NOTES not in metadata:
        return dataset
    try:
        return _with_notes(dataset, solved.reset_index(drop=True), json.loads(metadata[NOTES]), source)
    except InputError:
        raise
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise InputError(f"the metadata of {source} is damaged; make the dataset again") from error


def _with_new_parameters(dataset: Dataset) -> Dataset:
    """A built-in model may have gained a parameter since, at whose default it is what it was."""
    if (model := BUILT_IN.get(dataset.model)) is None:
        return dataset
    known = {*dataset.table, *(dataset.design or {}).get("parameters", ())}
    defaults = {name: p.default for name, p in model.parameters.items() if p.default is not None}
    added = {name: float(value) for name, value in defaults.items() if name not in known}
    table = dataset.table.assign(**added)
    if added and dataset.design:
        design = load_design(model, dataset.design)
        table.loc[table["design"].notna(), "design"] = json.dumps(design.to_dict())
    return Dataset(table)


def _with_notes(dataset: Dataset, solved: pd.DataFrame, notes: dict[str, Any], source: str) -> Dataset:
    _check_format(notes["format"], source)
    failures = {int(number): str(cause) for number, cause in notes["failures"].items()}
    form = {str(key): Piece.read(record) for key, record in notes.get("form", {}).items()}
    dataset, keys = replace(dataset, failures=failures, form=form), notes.get("keys")
    # Another program may have changed the rows and kept the metadata.
    if not keys or not set(keys) <= set(dataset.table) or digest_of(dataset.table[keys]) != notes["digest"]:
        return dataset
    optima = dataset.table[keys].join(solved).dropna(subset=f"{SOLVED}level").drop_duplicates(keys)
    return replace(dataset, optima=optima)


def _check_format(version: float, source: str) -> None:
    if version > FORMAT:
        raise InputError(f"{source} has format {version:g}, and this release reads {FORMAT}; upgrade mdp-sr")


def _checked_columns(table: pd.DataFrame, source: str) -> Iterable[tuple[str, pd.Series]]:
    choices = {"split": SPLITS, "kind": KINDS, "model": None, "name": None}
    for name, values in table.items():
        if name in choices:
            yield name, words(table, name, source, choices[name])
        elif name in ("format", "instance", "extra"):
            values = numbers(table, name, source)
            if len(wrong := values[(values % 1 != 0) | (values.abs() > 2**53)]):
                place = f"row {wrong.index[0]} of {source}"
                raise InputError(f"{name} must be a whole number, got {wrong.iloc[0]:g} ({place})")
            yield name, values
        elif name == "design":
            yield name, values
        elif name.startswith("weight_"):
            yield name, weights_in(table, name, source)
        elif name in OWN_COLUMNS:
            yield name, numbers(table, name, source)
        elif values.dtype == float or any(isinstance(cell, float) for cell in values.dropna().unique()):
            # A state variable is empty on the rows of a threshold that does not range over it.
            yield name, numbers(table, name, source, finite=False)
        else:
            warn_unused(name, values, source)


def _check_consistent(table: pd.DataFrame, source: str) -> None:
    if len(models := table["model"].unique()) > 1:
        raise InputError(f"{source} mixes the models {models[0]!r:.40} and {models[1]!r:.40}; keep one")
    sides = table.groupby("instance")["split"].nunique()
    if (sides > 1).any():
        raise InputError(f"instance {sides.idxmax()} of {source} is in several splits; keep its rows in one")
    if len(stored := table["design"].dropna()):
        try:
            load_design(None, dict(json.loads(stored.iloc[0])))
        except (ValueError, TypeError, RecursionError) as error:
            raise InputError(
                f"the design in row {stored.index[0]} of {source} is damaged; empty its cells"
            ) from error
