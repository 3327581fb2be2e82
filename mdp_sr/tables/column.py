"""One column as its file has it, and the numbers in it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mdp_sr.runtime import InputError
from mdp_sr.tables.cells import BLANKS, decimal_mark, is_ambiguous, looks_numeric, read_cell

_SAMPLE = 2_000


@dataclass(frozen=True)
class Column:
    name: str
    cells: pa.ChunkedArray
    """As `plain_cells` gives them."""
    rows: np.ndarray
    """The number in the file of each cell's row."""
    source: str
    mark: str | None = "."
    """The decimal mark, or None if it may be either."""

    @property
    def text(self) -> pa.ChunkedArray:
        return self.cells.cast(pa.string())

    @property
    def filled(self) -> np.ndarray:
        return self.cells.is_valid().to_numpy()

    @property
    def sample(self) -> list[str]:
        """Filled cells from all over it."""
        cells = self.cells.drop_null()
        return cells[:: len(cells) // _SAMPLE + 1].cast(pa.string()).to_pylist()

    @property
    def holds_numbers(self) -> bool:
        """Whether most cells are numbers. The others are then faulty."""
        sample, is_temporal = self.sample, pa.types.is_temporal(self.cells.type)
        return not is_temporal and 2 * sum(map(looks_numeric, sample)) >= len(sample)

    def values(self) -> np.ndarray:
        """Floats, with NaN for an empty cell. A cell that is no number is its text, among objects."""
        if pa.types.is_temporal(self.cells.type):
            return np.where(self.filled, self.cells.to_numpy().astype(str).astype(object), np.nan)
        if pa.types.is_integer(self.cells.type) or pa.types.is_float64(self.cells.type):
            return self.cells.to_numpy().astype(float)
        text = self.text  # Through text, a float32 0.1 stays 0.1.
        if self.mark == "." or (self.mark and not pc.any(pc.match_substring(text, ".")).as_py()):
            plain = cast(pc.replace_substring(text, self.mark, "."), pa.float64())
            if plain is not None:
                return plain.to_numpy()
        texts, codes = distinct(text)
        values = [read_cell(cell, self.mark) for cell in texts]
        return np.array(values, object if any(isinstance(value, str) for value in values) else float)[codes]

    def numbers(self) -> np.ndarray:
        """NaN for an empty cell. Whole ones stay whole, since a double cannot hold nanoseconds since 1970."""
        if self.filled.all() and (whole := cast(self.cells, pa.int64())) is not None:
            return whole.to_numpy()
        if (values := self.values()).dtype == object:
            wrong = np.array([isinstance(value, str) for value in values])
            either = "that may be a decimal or thousands; write decimals with a point and a fourth digit"
            self.require(~wrong, either if is_ambiguous(values[wrong][0]) else "write a number")
        self.require(~np.isinf(values), "write a finite number")
        return values

    def require(self, right: np.ndarray, complaint: str) -> None:
        """Refuse the first filled cell that is not `right`."""
        if (wrong := ~right & self.filled).any():
            self.refuse(wrong, complaint)

    def refuse(self, wrong: np.ndarray, complaint: str) -> NoReturn:
        raise InputError(f"{self.naming(wrong)}: {complaint}")

    def naming(self, wrong: np.ndarray) -> str:
        """The first of the cells that are `wrong`, and where it is."""
        first, count = int(np.argmax(wrong)), int(np.count_nonzero(wrong))
        cell = self.cells[first].cast(pa.string()).as_py()
        shown = f"{cell[:60]!r}" if cell else "empty"
        more = f", and {count - 1:,} more" if count > 1 else ""
        return f"{self.name} is {shown} (row {self.rows[first]} of {self.source}{more})"


def plain_cells(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Numbers, timestamps or durations as they are, and all else as trimmed text. An empty cell is null."""
    kept = pa.types.is_integer, pa.types.is_floating, pa.types.is_timestamp, pa.types.is_duration
    if any(is_kind(cells.type) for is_kind in kept):
        return cells
    if pa.types.is_nested(cells.type):
        cells = pa.chunked_array([[str(cell or "") for cell in cells.to_pylist()]])
    text = pc.utf8_trim(cells.cast(pa.string()), BLANKS)
    return pc.if_else(pc.equal(text, ""), None, text)


def with_one_mark(columns: Sequence[Column]) -> list[Column]:
    """The columns of a file share the decimal mark that any of their cells proves."""
    texts = [cell for column in columns if column.cells.type == pa.string() for cell in column.sample]
    mark = decimal_mark(texts, columns[0].mark)
    return [replace(column, mark=mark) if column.cells.type == pa.string() else column for column in columns]


def cast(cells: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray | None:
    """None unless every cell is of that kind."""
    try:
        cells[:_SAMPLE].cast(kind)  # Failing is slow, so fail on a few.
        return cells.cast(kind)
    except pa.ArrowInvalid:
        return None


def distinct(text: pa.ChunkedArray) -> tuple[list[str], np.ndarray]:
    """The different texts, and which of them each cell has."""
    coded = text.fill_null("").cast(pa.large_string()).combine_chunks().dictionary_encode()
    return coded.dictionary.to_pylist(), coded.indices.to_numpy()
