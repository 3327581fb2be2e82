"""A dataset: the optimal thresholds of many instances in one table, and its file."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from mdp_sr.dataset.design_reader import load_design
from mdp_sr.dataset.optima import (
    SOLVED,
    CostTable,
    cost_table_of,
    keys_of,
    optima_of,
    report_failures,
    solved_and_failed,
)
from mdp_sr.dataset.splits import SPLITS
from mdp_sr.dataset.table_writer import check_table_path, write_table
from mdp_sr.dataset.tables import numbers, read_table, words
from mdp_sr.forms.form import KINDS
from mdp_sr.forms.optimise import solve_each
from mdp_sr.models import Model, outputs_of
from mdp_sr.runtime import InputError, atomic_path, fingerprint, match_name

FORMAT = 1
OWN_COLUMNS = (
    *("format", "model", "instance", "split", "extra", "time_scale"),
    *("name", "threshold", "kind", "design"),
)
_NOTES = b"mdp-sr"
"""The key, in the metadata of a Parquet file, of what has no place in a row."""
_OPTIONAL = {"extra": 0.0, "time_scale": 1.0, "design": np.nan}


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """One row of `table` for each instance, threshold and value of the other state variables.

    Make one with `build_dataset` or `read_dataset`. `failures` gives the cause for each instance that
    could not be solved; those have no rows.
    """

    table: pd.DataFrame
    failures: Mapping[int, str] = field(default_factory=dict)
    optima: pd.DataFrame | None = None
    """What the solver found for each row. It names its rows by their values, so `table` may be edited."""
    solved_by: str = ""
    """The fingerprint of the model that gave `optima`."""
    whole_design: dict[str, Any] | None = None
    """The design, even if it is too long for a cell of `table`."""

    @property
    def model(self) -> str:
        """The model's name. A user's model is named, never located, so reading a dataset runs no code."""
        return str(self.table["model"].iloc[0])

    @property
    def design(self) -> dict[str, Any] | None:
        """The design as `Design.to_dict` gives it, or None if it was a table of instances."""
        stored = self.table["design"].dropna()
        return json.loads(stored.iloc[0]) if len(stored) else self.whole_design

    @property
    def optimal_costs(self) -> pd.Series:
        """The optimal cost of each instance, by its number."""
        return self._known().groupby("instance")[f"{SOLVED}cost"].first()

    @property
    def state_counts(self) -> pd.Series:
        """The number of states that it took to solve each instance, by its number."""
        return self._known().groupby("instance")[f"{SOLVED}states"].first().astype(int)

    @property
    def split_sizes(self) -> dict[str, int]:
        """The number of instances in each split, the extra ones included."""
        counts = self.table.groupby("split")["instance"].nunique()
        return {split: int(counts.get(split, 0)) for split in SPLITS}

    def rows(
        self,
        split: str | Iterable[str] | None = None,
        threshold: str | None = None,
        *,
        extra: bool | None = False,
        copies: bool = True,
    ) -> pd.DataFrame:
        """The rows of some splits and of one threshold; None takes all.

        `extra` selects the design's own instances (False), its extra test instances (True) or both (None).
        `copies` keeps the rows in other time units.
        """
        table = self.table
        keep = np.ones(len(table), dtype=bool)
        if split is not None:
            wanted = [split] if isinstance(split, str) else split
            keep &= table["split"].isin([match_name(name, SPLITS, "split") for name in wanted]).to_numpy()
        if threshold is not None:
            keep &= (table["name"] == match_name(threshold, table["name"].unique(), "threshold")).to_numpy()
        if extra is not None:
            keep &= table["extra"].to_numpy() == extra
        if not copies:
            keep &= table["time_scale"].to_numpy() == 1
        return table[keep]

    def instances(
        self, model: type[Model], split: str | Iterable[str] | None = None, *, extra: bool | None = False
    ) -> pd.DataFrame:
        """The parameters of each instance as it was solved, indexed by its number."""
        _check_fits(self.table, model)
        rows = self.rows(split, extra=extra, copies=False)
        table = rows[["instance", *model.parameters]].drop_duplicates().set_index("instance").sort_index()
        if table.index.has_duplicates:
            number = table.index[table.index.duplicated()][0]
            raise InputError(f"the rows of instance {number} differ in their parameters; number them apart")
        for number, values in zip(table.index, table.to_dict("records"), strict=True):
            try:
                model(**values)
            except InputError as error:
                raise InputError(f"{error} (instance {number} of the dataset)") from error
        return table.astype({name: np.int64 for name, p in model.parameters.items() if p.integer})

    def cost_table(self, key: str, split: str | Iterable[str] | None = None) -> CostTable:
        """The price of a wrong `key` in each row that is not forced, with other thresholds at their best."""
        return cost_table_of(self._known(), self.rows(split, key, copies=False))

    def completed(self, model: type[Model], jobs: int | None = None) -> "Dataset":
        """This dataset, with what a plain table lacks or an edit has outdated asked of the solver."""
        missing, known = self.instances(model), None
        total = len(missing)
        if self.optima is not None and self.solved_by == fingerprint(model):
            known = self.optima.merge(self.instances(model, extra=None).astype(float).reset_index())
            missing = missing[~missing.index.isin([*known["instance"], *self.failures])]
        if missing.empty:
            return self
        solutions, failures = solved_and_failed(missing, solve_each(model, missing, jobs, priced=True))
        report_failures(failures, total)
        optima = pd.concat([known, optima_of(missing, solutions) if solutions else None], ignore_index=True)
        failures = {**self.failures, **failures}
        return replace(self, failures=failures, optima=optima, solved_by=fingerprint(model))

    def joined(self, other: "Dataset") -> "Dataset":
        """This dataset and the instances of `other`, numbered on from the last one here."""
        if other.table.empty:
            return self
        first = max([self.table["instance"].max(), *self.failures]) + 1

        def both(ours: pd.DataFrame | None, theirs: pd.DataFrame) -> pd.DataFrame:
            return pd.concat([ours, theirs.assign(instance=theirs["instance"] + first)], ignore_index=True)

        table = both(self.table, other.table.drop(columns="design"))
        return replace(self, table=table, optima=both(self.optima, other._known()))

    def write(self, path: str | Path) -> None:
        """Save as CSV, Parquet or xlsx, by the suffix. Every float is read back exactly.

        Parquet holds the whole dataset. The others hold `table`, and `fit` solves for the rest.
        """
        # A spreadsheet would translate TRUE and FALSE into its user's language.
        table = self.table.astype({"extra": np.int8})
        if check_table_path(path) != ".parquet":
            write_table(table, path)
            return
        notes: dict[str, Any] = {"format": FORMAT, "design": self.design, "failures": dict(self.failures)}
        if self.optima is not None and set(keys := keys_of(self.optima)) <= set(table):
            table = table.merge(self.optima.astype({"name": "string"}), "left", keys)
            notes |= {"keys": keys, "digest": _digest(table[keys]), "solved_by": self.solved_by}
        columns = pa.Table.from_pandas(table, preserve_index=False)
        with atomic_path(path) as temporary:
            pq.write_table(columns.replace_schema_metadata({_NOTES: json.dumps(notes)}), temporary)

    def _known(self) -> pd.DataFrame:
        if self.optima is None:
            raise InputError("this dataset is a plain table: call completed(model) first")
        return self.optima

    def __repr__(self) -> str:
        count = self.table["instance"].nunique()
        return f"<Dataset of {self.model}: {count:,} instances, {len(self.table):,} rows>"


def read_dataset(path: str | Path) -> Dataset:
    """Read and check a dataset that `Dataset.write` or `mdp-sr dataset` wrote."""
    table, source = read_table(path), str(path)
    for heading in list(table):
        name = "_".join(heading.lower().split())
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
    solved = table.loc[:, table.columns.str.startswith(SOLVED)]
    table = with_types(pd.DataFrame(dict(_checked_columns(table.drop(columns=solved.columns), source))))
    _check_consistent(table, source)
    dataset = Dataset(table.reset_index(drop=True))
    metadata = pq.read_schema(path).metadata if Path(path).suffix.lower() == ".parquet" else None
    if not metadata or _NOTES not in metadata:
        return dataset
    try:
        return _with_notes(dataset, solved.reset_index(drop=True), json.loads(metadata[_NOTES]), source)
    except InputError:
        raise
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise InputError(f"the metadata of {source} is damaged; make the dataset again") from error


def _with_notes(dataset: Dataset, solved: pd.DataFrame, notes: dict[str, Any], source: str) -> Dataset:
    _check_format(notes["format"], source)
    failures = {int(number): str(cause) for number, cause in notes["failures"].items()}
    design = notes["design"] and load_design(None, dict(notes["design"])).to_dict()
    dataset, keys = replace(dataset, failures=failures, whole_design=design), notes.get("keys")
    # Another program may have changed the rows and kept the metadata.
    if not keys or not set(keys) <= set(dataset.table) or _digest(dataset.table[keys]) != notes["digest"]:
        return dataset
    optima = dataset.table[keys].join(solved).dropna(subset=f"{SOLVED}level").drop_duplicates(keys)
    return replace(dataset, optima=optima, solved_by=notes["solved_by"])


def _digest(rows: pd.DataFrame) -> int:
    return int(pd.util.hash_pandas_object(rows.astype({"name": object}), index=False).sum())


def _check_format(version: float, source: str) -> None:
    if version > FORMAT:
        raise InputError(f"{source} has format {version:g}, and this release reads {FORMAT}; upgrade mdp-sr")


def with_types(table: pd.DataFrame) -> pd.DataFrame:
    """The types of a dataset in memory. All other columns are floats."""
    texts = dict.fromkeys(("model", "split", "name", "kind", "design"), "string")
    return table.astype({"format": np.int64, "instance": np.int64, "extra": bool, **texts})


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
        elif name in OWN_COLUMNS or name.startswith("weight_"):
            yield name, numbers(table, name, source)
        elif values.dtype == float or any(isinstance(cell, float) for cell in values.dropna().unique()):
            # A state variable is empty on the rows of a threshold that does not range over it.
            yield name, numbers(table, name, source, finite=False)


def _check_consistent(table: pd.DataFrame, source: str) -> None:
    if len(models := table["model"].unique()) > 1:
        raise InputError(f"{source} mixes the models {models[0]!r:.40} and {models[1]!r:.40}; keep one")
    sides = table.groupby("instance")["split"].nunique()
    if (sides > 1).any():
        raise InputError(f"instance {sides.idxmax()} of {source} is in several splits; keep its rows in one")
    for name in table.columns[table.columns.str.startswith("weight_")]:
        if table[name].min() < 0:
            place = f"row {table[name].idxmin()} of {source}"
            raise InputError(f"{name} must be at least 0, got {table[name].min():g} ({place})")
    if len(stored := table["design"].dropna()):
        try:
            load_design(None, dict(json.loads(stored.iloc[0])))
        except (ValueError, TypeError, RecursionError) as error:
            raise InputError(
                f"the design in row {stored.index[0]} of {source} is damaged; empty that cell"
            ) from error


def _check_fits(table: pd.DataFrame, model: type[Model]) -> None:
    """Each row must have the parameters and the state variables that its threshold depends on."""
    again = "give the model that made the dataset, or make it again"
    outputs = outputs_of(model)
    for key in table["name"].unique():
        if key not in outputs:
            raise InputError(f"{model.name} has no threshold {key!r:.40}; {again}")
        mine = (table["name"] == key).to_numpy(dtype=bool)
        for name in (*model.parameters, *outputs[key]):
            if name not in table:
                raise InputError(f"the dataset has no column {name}; {again}")
            if (wrong := mine & ~np.isfinite(table[name].to_numpy())).any():
                number = table["instance"][wrong].iloc[0]
                raise InputError(
                    f"{name} is empty or infinite in instance {number} of the dataset; fill it in"
                )
