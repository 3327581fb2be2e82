"""A dataset: the optimal thresholds of many instances in one table, and its file."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from mdp_sr.dataset.design import check_instances
from mdp_sr.dataset.optima import (
    FINGERPRINT,
    NO_ERROR,
    SOLVED,
    CostTable,
    Portion,
    cost_table_of,
    keys_of,
    report_failures,
    solve_optima,
)
from mdp_sr.dataset.splits import SPLITS
from mdp_sr.models import Model, outputs_of
from mdp_sr.models.pieces import Piece
from mdp_sr.models.queues import by_queue
from mdp_sr.runtime import InputError, atomic_path, match_name
from mdp_sr.solver.batch import instances_of
from mdp_sr.solver.fingerprints import Fingerprints
from mdp_sr.tables import check_table_path, write_table

FORMAT = 1
NOTES = b"mdp-sr"
"""The key, in the metadata of a Parquet file, of what has no place in a row."""
_LONGEST_CELL = 32_767
_PART_LENGTH = 32_000
_PARTS_IN_A_ROW = 16
_PART = re.compile(r"part (\d+): <(.*)>", re.DOTALL)
_FURTHER_COLUMN = re.compile(r"design\.\d+")


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """The optimal thresholds of many instances. `build_dataset` and `read_dataset` make one.

    Attributes
    ----------
    table : DataFrame
        A row for each instance, threshold and value of the other state variables.
    model : str
        The model's name.
    split_sizes : dict
        The number of instances under "train", "validation" and "test".
    failures : dict
        By instance that could not be solved, the cause. Those have no rows.

    Examples
    --------
    >>> mdp_sr.build_dataset("admission", {"vary": {"lam": 1, "mu": 1, "r": 5}}).table["threshold"].item()
    2.0
    """

    table: pd.DataFrame
    failures: Mapping[int, str] = field(default_factory=dict)
    optima: pd.DataFrame | None = None
    """What the solver found for each row. It names its rows by their values, so `table` may be edited."""
    form: Mapping[str, Piece] = field(default_factory=dict)
    """The form that `discover` chose, if the model declares none. Only Parquet keeps it."""

    @property
    def model(self) -> str:
        """The model's name. A user's model is named, never located, so reading a dataset runs no code."""
        return str(self.table["model"].iloc[0])

    @property
    def design(self) -> dict[str, Any] | None:
        """The design as `Design.to_dict` gives it, or None if it was a table of instances."""
        stored = self.table["design"].dropna()
        return json.loads(stored.iloc[0]) if len(stored) else None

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
        """Select rows of `table`.

        Parameters
        ----------
        split
            "train", "validation" or "test", or several. None takes all.
        threshold
            Its name. None takes all.
        extra
            The design's own instances (False), its extra test instances (True) or both (None).
        copies
            Keep the rows in other time units.

        Returns
        -------
        DataFrame

        Examples
        --------
        >>> dataset = mdp_sr.build_dataset("admission", {"vary": {"lam": 1, "mu": range(2, 12)}}, jobs=1)
        >>> len(dataset.rows("test"))
        3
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
        if model.has_queues:
            rows = _with_lists(rows, model)
        table = rows[["instance", *model.parameters]].drop_duplicates().set_index("instance").sort_index()
        if table.index.has_duplicates:
            number = table.index[table.index.duplicated()][0]
            raise InputError(f"the rows of instance {number} differ in their parameters; number them apart")
        check_instances(model, table, lambda number: f"instance {number} of the dataset")
        whole = [name for name, p in model.parameters.items() if p.integer and not p.each]
        return table.astype(dict.fromkeys(whole, np.int64))

    def cost_table(self, key: str, split: str | Iterable[str] | None = None) -> CostTable:
        """The price of a wrong `key` in each row that is not forced, with other thresholds at their best.

        Test instances, on which no search trains, may have NaN.
        """
        return cost_table_of(self._known(), self.rows(split, key, copies=False))

    def completed(self, model: type[Model], jobs: int | None = None) -> "Dataset":
        """This dataset, with what a plain table lacks or an edit has outdated asked of the solver."""
        wanted, known, failures = self.instances(model), None, dict(self.failures)
        missing = wanted
        if self.optima is not None and FINGERPRINT in self.optima:
            stated = self.instances(model, extra=None)
            listed = self.optima.merge(by_queue(stated).astype(float).reset_index())
            firsts = listed.drop_duplicates("instance")
            models = instances_of(model, stated.loc[firsts["instance"]])
            valid = np.array([*map(Fingerprints(model).holds, firsts[FINGERPRINT], models)], bool)
            if not valid.all():
                failures = {}  # They were those of another model.
            trained_on = firsts["instance"].isin(self.rows(["train", "validation"])["instance"])
            kept = firsts["instance"][valid & (firsts[NO_ERROR].notna() | ~trained_on)]
            known = listed[listed["instance"].isin(kept)]
            missing = wanted[~wanted.index.isin([*kept, *failures])]
        if missing.empty:
            return self
        optima, failed = solve_optima(model, [Portion(missing, jobs)])
        report_failures(failed, len(wanted))
        return replace(self, failures=failures | failed, optima=pd.concat([known, optima], ignore_index=True))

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
        """Save it to a file, from which every float is read back exactly.

        Parameters
        ----------
        path
            A .parquet file holds the whole dataset. A .csv or .xlsx holds `table`; `fit` solves for the rest.

        Examples
        --------
        >>> mdp_sr.build_dataset("admission", {"vary": {"lam": 9, "mu": 10}}).write("solved.parquet")
        """
        # A spreadsheet would translate TRUE and FALSE into its user's language.
        table = self.table.astype({"extra": np.int8})
        if check_table_path(path) != ".parquet":
            write_table(with_design_cut(table), path)
            return
        notes: dict[str, Any] = {"format": FORMAT, "failures": dict(self.failures)}
        if self.form:
            notes["form"] = {key: piece.record() for key, piece in self.form.items()}
        if self.optima is not None and set(keys := keys_of(self.optima)) <= set(table):
            table = table.merge(self.optima.astype({"name": "string"}), "left", keys)
            notes |= {"keys": keys, "digest": digest_of(table[keys])}
        columns = pa.Table.from_pandas(table, preserve_index=False)
        with atomic_path(path) as temporary:
            pq.write_table(columns.replace_schema_metadata({NOTES: json.dumps(notes)}), temporary)

    def _known(self) -> pd.DataFrame:
        if self.optima is None:
            raise InputError("this dataset is a plain table: call completed(model) first")
        return self.optima

    def __repr__(self) -> str:
        count = self.table["instance"].nunique()
        return f"<Dataset of {self.model}: {count:,} instances, {len(self.table):,} rows>"


def digest_of(rows: pd.DataFrame) -> int:
    return int(pd.util.hash_pandas_object(rows.astype({"name": object}), index=False).sum())


def with_types(table: pd.DataFrame) -> pd.DataFrame:
    """The types of a dataset in memory. All other columns are floats."""
    texts = dict.fromkeys(("model", "split", "name", "kind", "design"), "string")
    return table.astype({"format": np.int64, "instance": np.int64, "extra": bool, **texts})


def with_design_cut(table: pd.DataFrame) -> pd.DataFrame:
    """One too long for a spreadsheet's cell fills design, design.2, ... in numbered parts, row by row."""
    text = next(iter(table["design"].dropna()), "")
    if len(text) <= _LONGEST_CELL:
        return table
    starts = range(0, len(text), _PART_LENGTH)
    parts = [f"part {number}: <{text[at : at + _PART_LENGTH]}>" for number, at in enumerate(starts, 1)]
    width = max(min(len(parts), _PARTS_IN_A_ROW), -(-len(parts) // len(table)))
    names = ["design", *(f"design.{number}" for number in range(2, width + 1))]
    columns = {name: pd.Series(parts[k::width], dtype="string") for k, name in enumerate(names)}
    return table.reset_index(drop=True).assign(**columns)


def with_design_joined(table: pd.DataFrame) -> pd.DataFrame:
    """The rows may have been sorted since."""
    further = [name for name in table if _FURTHER_COLUMN.fullmatch(name)]
    cells = (str(cell) for name in ("design", *further) for cell in table[name].dropna())
    parts = {int(match[1]): match[2] for cell in cells if (match := _PART.fullmatch(cell))}
    if not parts:
        return table
    text = "".join(parts[number] for number in sorted(parts))
    return table.drop(columns=further).assign(design=pd.Series([text], table.index[:1], dtype=object))


def _with_lists(rows: pd.DataFrame, model: type[Model]) -> pd.DataFrame:
    """Each row has one queue's values. Here it has those of all the queues of its instance."""
    each = [name for name, parameter in model.parameters.items() if parameter.each]
    keys = ["instance", "queue"]
    queues = rows[[*keys, *model.parameters]].drop_duplicates().sort_values(keys)
    if (wrong := queues["queue"] != queues.groupby("instance").cumcount()).any():
        number = queues["instance"][wrong].iloc[0]
        raise InputError(
            f"the queues of instance {number} are not 0, 1, ... with one value each; mend its rows"
        )
    return queues.drop(columns=each).join(queues.groupby("instance")[each].agg(tuple), on="instance")


def _check_fits(table: pd.DataFrame, model: type[Model]) -> None:
    """Each row must have the parameters and the state variables that its threshold depends on."""
    again = "give the model that made the dataset, or make it again"
    outputs = outputs_of(model)
    for key in table["name"].unique():
        if key not in outputs:
            raise InputError(f"{model.name} has no threshold {key!r:.40}; {again}")
        mine = (table["name"] == key).to_numpy(dtype=bool)
        for name in (*model.parameters, *outputs[key], *(("case", "queue") if model.has_queues else ())):
            if name not in table:
                raise InputError(f"the dataset has no column {name}; {again}")
            if (wrong := mine & ~np.isfinite(table[name].to_numpy())).any():
                number = table["instance"][wrong].iloc[0]
                raise InputError(
                    f"{name} is empty or infinite in instance {number} of the dataset; fill it in"
                )
