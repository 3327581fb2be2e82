"""The columns of a text file, a workbook, a Parquet file or a DataFrame."""

import csv
import gzip
import re
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetVisibleEnum

from mdp_sr.runtime import InputError, progress, warn
from mdp_sr.runtime.files import readable_file
from mdp_sr.tables import layout
from mdp_sr.tables.cells import tidy
from mdp_sr.tables.column import Column, plain_cells
from mdp_sr.tables.layout import HEAD_ROWS, Row

MAX_COLUMNS = 500
MAX_CELLS = 250_000_000
MAX_SHEET_BYTES = 1_000_000_000

_CHUNK_ROWS = 2_000
_BLOCK_BYTES = 1 << 20

Source: TypeAlias = str | Path | pd.DataFrame


def label_of(source: Source) -> str:
    """What to call it in a message."""
    return "the table" if isinstance(source, pd.DataFrame) else str(source)


@dataclass(frozen=True)
class Reader:
    """Reads every column or, of a log, those that are picked. A log's other columns may hold anything."""

    source: Source
    max_rows: int
    max_bytes: int
    expected: Set[str] = frozenset()
    """Folded headings by which to know a log's header."""
    pick: Callable[[list[str]], Sequence[int]] = lambda headings: range(len(headings))

    @property
    def label(self) -> str:
        return label_of(self.source)

    def columns(self) -> list[Column]:
        if isinstance(self.source, pd.DataFrame):
            return self._of_frame(self.source)
        readers = dict.fromkeys((".csv", ".tsv", ".txt", ".log"), self._of_text)
        name = Path(self.source).name.lower()
        if not name.endswith(".gz"):
            readers |= {".xlsx": self._of_workbook, ".parquet": self._of_parquet}
        name = name.removesuffix(".gz")
        if (suffix := ".log" if re.search(r"[._]log[-.\d]*$", name) else Path(name).suffix) not in readers:
            raise InputError(f"cannot read {self.label} as a table: save it as .csv, .xlsx or .parquet")
        return readers[suffix](readable_file(self.source, self.max_bytes))

    def _check_size(self, rows: int, columns: int) -> None:
        limits = {"rows": self.max_rows, "columns": MAX_COLUMNS, "cells": MAX_CELLS}
        for count, (what, limit) in zip((rows, columns, rows * columns), limits.items(), strict=True):
            if count > limit:
                raise InputError(
                    f"{self.label} has more than {limit:,} {what}, which is the limit; use a part of it"
                )

    def _picked(self, headings: Sequence[object], rows: int) -> dict[int, str]:
        names = [tidy(str(heading)) for heading in headings]
        picked = {position: names[position] for position in self.pick(names)}
        self._check_size(rows, len(picked))
        return picked

    def _of_frame(self, frame: pd.DataFrame) -> list[Column]:
        if self.expected and any(frame.index.names):
            frame = frame.reset_index(drop=frame.index.name in frame.columns)
        columns, rows = [], np.arange(1, len(frame) + 1)
        for position, name in self._picked(frame.columns, len(frame)).items():
            if (values := frame.iloc[:, position]).dtype.kind not in "iufmM":
                values = values.astype(object).map(_cell_text, na_action="ignore").astype(object)
            cells = pa.chunked_array([pa.array(values, from_pandas=True)])
            columns.append(Column(name, plain_cells(cells), rows, self.label))
        return columns

    def _of_parquet(self, path: Path) -> list[Column]:
        try:
            with pq.ParquetFile(path) as file:
                headings, count = file.schema_arrow.names, file.metadata.num_rows
                picked = self._picked(headings, count)
                table = file.read([headings[position] for position in picked] if self.expected else None)
            table.validate(full=True)
            cells, rows = map(plain_cells, table.columns), np.arange(1, count + 1)
            return [Column(*named, rows, self.label) for named in zip(picked.values(), cells, strict=True)]
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            raise InputError(f"{path} is not a readable Parquet file; write it again, or as .csv") from error

    def _of_text(self, path: Path) -> list[Column]:
        opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
        try:
            with opener(path, "rb") as file:
                is_cut = not self._measured_end(file).endswith((b"\n", b"\r")) and bool(self.expected)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(f"{path} cannot be unpacked ({error}); copy or compress it again") from error
        not_text = InputError(f"{path} is not UTF-8 text; save it as 'CSV UTF-8' or as .xlsx")
        # In a log, a byte that is not UTF-8 does no harm in another column, and in ours it makes a bad cell.
        errors = "replace" if self.expected else None
        with opener(path, "rt", encoding="utf-8-sig", errors=errors, newline="") as file:
            try:
                if (start := file.read(_BLOCK_BYTES // 8)).startswith("\N{REPLACEMENT CHARACTER}"):
                    raise not_text
                file.seek(0)
                if layout.ACCESS_LINE.match(start):
                    separator, rows = " ", layout.access_rows(file)
                else:
                    separator = layout.find_separator(start, self.expected)
                    rows = _checking_quotes(layout.csv_rows(file, separator), path)
                if is_cut and start:
                    rows = layout.without_cut_end(rows, self.label)
                # Semicolons go with a decimal comma, so there 1.234 proves nothing.
                return self._of_rows(rows, None if separator == ";" else ".")
            except UnicodeDecodeError as error:
                raise not_text from error

    def _measured_end(self, file: BinaryIO) -> bytes:
        """Its last block. This is quick, so a file that is too long is refused before any row is read."""
        lines, block = 0, b""
        for block in iter(partial(file.read, _BLOCK_BYTES), b""):
            lines += (ends := max(block.count(b"\n"), block.count(b"\r")))
            if not ends and len(block) == _BLOCK_BYTES:
                raise InputError(f"{self.label} has a line of more than 1 MB; check that it is a CSV file")
            if file.tell() > self.max_bytes:
                raise InputError(f"{self.label} unpacks to over {self.max_bytes:,} bytes; use a smaller file")
            self._check_size(lines - HEAD_ROWS, 0)
        return block

    def _of_workbook(self, path: Path) -> list[Column]:
        try:
            with zipfile.ZipFile(path) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_SHEET_BYTES:
                    raise InputError(f"{path} unpacks to more than 1 GB, which is the limit; save it as .csv")
            with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
                shown = (each for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible)
                sheets = [book.get_sheet_by_name(each.name, load_merged_cells=False) for each in shown]
        except (zipfile.BadZipFile, CalamineError) as error:
            fix = "save it again as .xlsx or .csv, with no stray cell far from the table"
            raise InputError(f"{path} is not a readable workbook ({error!s:.100}); {fix}") from error

        def fit(sheet: Any) -> tuple[int, bool]:
            header = layout.find_header(list(islice(_sheet_rows(sheet), HEAD_ROWS)), self.expected)
            return (header.known, header.numbers > 0) if header else (0, False)

        if not (fits := [*map(fit, sheets)]):
            raise InputError(f"{path} has no visible sheet; show the one with the table")
        best = [sheet for sheet, own in zip(sheets, fits, strict=True) if own == max(fits)]
        if len(best) > 1 and any(max(fits)):
            titles = ", ".join(repr(sheet.name) for sheet in best)
            raise InputError(f"{path} has tables on several sheets ({titles}); hide or delete all but one")
        return self._of_rows(_without_uncalculated(_sheet_rows(best[0]), path, best[0].name), ".")

    def _of_rows(self, rows: Iterator[Row], mark: str | None) -> list[Column]:
        head = list(islice(rows, HEAD_ROWS))
        if not (header := layout.find_header(head, self.expected)):
            cause = "has no row of column names above its numbers" if head else "is empty"
            raise InputError(f"{self.label} {cause}; start it with the names of its columns")
        if not self.expected:
            layout.warn_of_numbers_above(head[: header.position], self.label)
        picked = self._picked(header.names, 0)
        rows = chain(head[header.position + 1 :], rows)
        data = layout.data_rows(rows, header.names, self.label, is_log=bool(self.expected))
        numbers, count = [np.empty(0, np.int32)], 0
        parts: dict[int, list[pa.Array]] = {position: [] for position in picked}
        with progress(f"Reading {Path(self.label).name}", None) as advance:
            while chunk := list(islice(data, _CHUNK_ROWS)):
                self._check_size(count := count + len(chunk), len(picked))
                numbers.append(np.array([number for number, _ in chunk], np.int32))
                for position, part in parts.items():
                    part.append(pa.array([cells[position] for _, cells in chunk], pa.string()))
                advance(len(chunk))
        index = np.concatenate(numbers)
        return [
            Column(name, plain_cells(pa.chunked_array(parts.pop(k), pa.string())), index, self.label, mark)
            for k, name in picked.items()
        ]


def _checking_quotes(rows: Iterator[Row], path: Path) -> Iterator[Row]:
    """A stray quote swallows the lines after it, which must not pass in silence."""
    last, long = 0, []
    try:
        for row in rows:
            if row[0] > last + 1:
                long.append(f"lines {last + 1} to {row[0]}")
            last = row[0]
            yield row
    except csv.Error as error:
        fix = "look for a quote that is not closed"
        raise InputError(f"row {last + 1} of {path} is not valid CSV ({error}); {fix}") from error
    if long:
        more = f", like {len(long) - 1:,} more" if len(long) > 1 else ""
        warn(f"{long[0]} of {path} are one row, since a quote spans them{more}")


def _cell_text(value: Any) -> str:
    if isinstance(value, float):  # With an exponent, 1.125 cannot pass for thousands.
        return str(int(value)) if value.is_integer() else f"{value:.16e}"
    if isinstance(value, np.ndarray):  # NumPy would print too few digits.
        return str(value.tolist())
    return value.value if isinstance(value, CellError) else str(value)


def _sheet_rows(sheet: Any) -> Iterator[Row]:
    """Calamine leaves out the empty columns on the left, and cannot iterate over an empty sheet."""
    if sheet.start:
        margin = [""] * sheet.start[1]
        for number, values in enumerate(sheet.iter_rows(preserve_errors=True), 1):
            yield number, [*margin, *map(_cell_text, values)]


def _without_uncalculated(rows: Iterator[Row], path: Path, title: str) -> Iterator[Row]:
    """A program that cannot calculate saves every formula as empty or as 0. The first rows show it."""
    head = list(islice(rows, _CHUNK_ROWS))
    formulas = _formulas(path, title, head) if any({"", "0"} & {*cells} for _, cells in head) else []
    if not formulas or any(head[cell.row - 1][1][cell.column - 1] not in ("", "0") for cell in formulas):
        return chain(head, rows)
    header = layout.find_header(head[:HEAD_ROWS], set())
    firsts = {cell.column - 1: cell.coordinate for cell in reversed(formulas)}
    places = ", ".join(f"{header.names[k] if header else ''} (from {firsts[k]})" for k in sorted(firsts))
    message = f"{path} has formulas that were never calculated, and count as empty, under {places:.300}"
    warn(f"{message}; open it in a spreadsheet and save it")
    for cell in formulas:
        head[cell.row - 1][1][cell.column - 1] = ""
    rest = ((n, ["" if k in firsts and c == "0" else c for k, c in enumerate(cells)]) for n, cells in rows)
    return chain(head, rest)


def _formulas(path: Path, title: str, head: list[Row]) -> list[Any]:
    """The cells that hold one, if the workbook asks to be calculated. Calamine sees only their values."""
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"), closing(openpyxl.load_workbook(path, True)) as book:
            if not (book.calculation and book.calculation.fullCalcOnLoad):
                return []
            rows = book[title].iter_rows(max_row=len(head), max_col=len(head[0][1]))
            return [cell for cell in chain.from_iterable(rows) if cell.data_type == "f"]
    except Exception as error:  # openpyxl lets through whatever its zip and XML parsers raise.
        raise InputError(f"{path} is not a readable workbook; save it again as .xlsx or .csv") from error
