"""The one writer of tables. Floats keep every digit, and text stays text in a spreadsheet."""

import math
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from mdp_sr.runtime import InputError, atomic_path, check_writable

MAX_SHEET_ROWS = 1_048_575
_FORMULA_START = r"^(\s*[=+\-@']|[\t\r])"


def check_table_path(path: str | Path) -> str:
    """The suffix of a table to be written. Call it before long work, so that a slip costs nothing."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".csv", ".parquet", ".xlsx"):
        raise InputError(f"cannot write a table to {path}: end the name in .csv, .parquet or .xlsx")
    check_writable(path)
    return suffix


def write_table(table: pd.DataFrame, path: str | Path) -> None:
    """Write a table atomically, without its index, as CSV, Parquet or xlsx by the suffix."""
    writer = {".csv": _write_csv, ".parquet": _write_parquet, ".xlsx": _write_xlsx}[check_table_path(path)]
    with atomic_path(path) as temporary:
        writer(table, temporary)


def _write_parquet(table: pd.DataFrame, path: Path) -> None:
    table.to_parquet(path, index=False)


def _write_csv(table: pd.DataFrame, path: Path) -> None:
    def as_text(column: Any) -> Any:
        return pc.replace_substring_regex(column, _FORMULA_START, r"'\1")

    columns = [
        pa.array(values, from_pandas=True)
        if values.dtype.kind in "biuf"
        else as_text(pa.array(values.astype("string"), pa.large_string(), from_pandas=True))
        for _, values in table.items()
    ]
    names = as_text(pa.array(map(str, table.columns), pa.string())).to_pylist()
    with path.open("wb") as file:
        pyarrow.csv.write_csv(pa.table(columns, names=names), file)


def _write_xlsx(table: pd.DataFrame, path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    if len(table) > MAX_SHEET_ROWS:
        raise InputError(f"a sheet holds {MAX_SHEET_ROWS:,} rows, not {len(table):,}; write .csv or .parquet")
    book = Workbook(write_only=True)
    sheet = book.create_sheet("table")

    def cell(value: Any) -> Any:
        if pd.isna(value):
            return None
        if isinstance(value, int):
            return value
        # Left to itself, openpyxl rounds to 16 digits and takes "=..." for a formula.
        written = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("", str(value)))
        written.data_type = "n" if isinstance(value, float) and math.isfinite(value) else "s"
        return written

    sheet.append([cell(str(name)) for name in table.columns])
    for row in table.itertuples(index=False):
        sheet.append([cell(value) for value in row])
    book.save(path)
