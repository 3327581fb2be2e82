"""A whole table as a DataFrame, and its columns as numbers or as words."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mdp_sr.runtime import InputError, match_name, warn
from mdp_sr.tables.cells import is_ambiguous
from mdp_sr.tables.column import with_one_mark
from mdp_sr.tables.reading import Reader, Source, label_of

MAX_ROWS = 10_000_000
MAX_BYTES = 4_000_000_000

ROW_LABELS = frozenset({"id", "instance", "index", "row", "case", "run", "scenario", "no", "no.", "nr", "#"})
"""Headings, in lower case, of columns that only number the rows."""
_UNNAMED = re.compile(r"|Unnamed: \d+|\.\.\.\d+|__index_level_\d+__")


def read_table(
    source: Source, *, max_rows: int = MAX_ROWS, is_list: Callable[[str], object] = lambda heading: False
) -> pd.DataFrame:
    """Read a file, by its suffix, or check a DataFrame. The index holds each row's number in the file.

    A column of numbers becomes float64, with NaN for an empty cell. Any other column keeps its text.
    Under a heading that `is_list`, 4,2 is no decimal, and comes as the text [4,2]. Row names, empty margins
    and unnamed notes beside the table are left out.
    """
    columns, label = Reader(source, max_rows, MAX_BYTES).columns(), label_of(source)
    if not (columns and columns[0].rows.size):
        raise InputError(f"{label} has no rows; add at least one")
    for position, column in enumerate(columns):
        if is_list(column.name) and column.mark and column.cells.type == pa.string():
            columns[position] = replace(column, cells=pc.binary_join_element_wise("[", column.cells, "]", ""))
    table: dict[str, np.ndarray] = {}
    for number, column in enumerate(with_one_mark(columns), 1):
        name, values = unicodedata.normalize("NFKC", column.name), column.values()
        if name in table:
            raise InputError(f"{label} has two columns named {name[:40]!r}; rename or delete one")
        if not _UNNAMED.fullmatch(name):
            table[name] = values
        elif values.dtype == float and not np.isnan(values).all():
            numbers_rows = (values % 1 == 0).all() and len(np.unique(values)) == len(values)
            if not numbers_rows or (table and not name):
                raise InputError(f"column {number} of {label} has numbers but no name; name or delete it")
        elif table and values.dtype != float:
            warn_unused(f"number {number}", values, label)
    return pd.DataFrame(table, index=columns[0].rows.astype(np.int64))


def numbers(table: pd.DataFrame, column: str, source: str, *, finite: bool = True) -> pd.Series:
    """A column as floats, or an error that names the first cell that is not a number."""
    values = table[column]
    if values.dtype != np.float64:
        texts = values[values.map(lambda cell: isinstance(cell, str)).astype(bool)]
        if len(texts):
            row, text = texts.index[0], texts.iloc[0]
            if is_ambiguous(text):
                raise InputError(
                    f"{column} is {text!r}, which may be a decimal or thousands (row {row} of {source}); "
                    f"write {re.sub('[.,]', '', text)} or {text.replace(',', '.').rstrip('%')}0"
                )
            raise InputError(f"{column} must be a number, got {text[:40]!r} (row {row} of {source})")
        values = values.astype(float)
    if finite and len(wrong := values[~np.isfinite(values)]):
        found = "an empty cell or NaN" if np.isnan(wrong.iloc[0]) else wrong.iloc[0]
        raise InputError(f"{column} must be a finite number, got {found} (row {wrong.index[0]} of {source})")
    return values


def weights_in(table: pd.DataFrame, column: str, source: str) -> pd.Series:
    """As `numbers`, and none may be negative."""
    if (values := numbers(table, column, source)).min() < 0:
        raise InputError(
            f"{column} must be at least 0, got {values.min():g} (row {values.idxmin()} of {source})"
        )
    return values


def words(table: pd.DataFrame, column: str, source: str, choices: Sequence[str] | None = None) -> pd.Series:
    """A column as text, spelled as in `choices`, or an error that names the first cell that is none."""
    spelled = {}
    for row, cell in table[column].drop_duplicates().items():
        try:
            if not isinstance(cell, str):
                raise InputError(f"{column} must be text, got {'an empty cell' if np.isnan(cell) else cell}")
            spaced = " ".join(cell.replace("_", " ").split())
            spelled[cell] = match_name(spaced, choices, column) if choices else cell
        except InputError as error:
            raise InputError(f"{error} (row {row} of {source})") from error
    return table[column].map(spelled)


def warn_unused(heading: str, values: np.ndarray | pd.Series, source: str) -> None:
    """Name a column that is left out, unless it only labels the rows."""
    if heading.casefold() not in ROW_LABELS:
        content = "holds text" if pd.notna(values).any() else "is empty"
        warn(f"the column {heading[:40]!r} of {source} {content}, and is left out", stacklevel=3)
