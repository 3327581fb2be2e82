"""The rows of one class of request, as in `time if class=gold,silver` or `time if class!=gold`."""

import re
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from mdp_sr.runtime import InputError
from mdp_sr.tables.cells import read_cell
from mdp_sr.tables.column import Column, distinct


class Selection(NamedTuple):
    columns: str
    """What stands before the `if`."""
    heading: str
    is_negated: bool
    value: str

    @classmethod
    def read(cls, text: str) -> "Selection | None":
        found = re.fullmatch(r"(.+?) if (.+?)(!=|==?)(.*)", text)
        return cls(found[1], found[2].strip(), found[3] == "!=", found[4].strip()) if found else None

    @property
    def values(self) -> list[str]:
        """Without their quotes. A comma between quotes is a part of the value."""
        parts = re.findall(r"""\s*("[^"]*"|'[^']*'|[^,]*?)\s*,""", f"{self.value},")
        return [re.sub(r"""^(["'])(.*)\1$""", r"\2", part) for part in parts]

    def rows(self, column: Column, named: Collection[str]) -> np.ndarray:
        """Letter case does not matter, except between the values that are `named` for this column."""
        cells, codes = distinct(column.text)
        wanted = np.zeros(len(cells), bool)
        for value in self.values:
            taken = {*named} - {value} if value in cells else set()
            alike = [cell.casefold() == value.casefold() and cell not in taken for cell in cells]
            if not any(alike) and isinstance(number := read_cell(value), float):
                alike = [read_cell(cell, column.mark) == number for cell in cells]
            if not any(alike):
                raise InputError(
                    f"no row has {column.name}={value}: use a value such as {cells[:5]!s:.200}, "
                    "and quote one that holds a comma"
                )
            wanted |= alike
        return (wanted != self.is_negated)[codes]
