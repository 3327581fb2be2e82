"""A design that is too long for one cell of a spreadsheet, cut into numbered parts and joined again."""

import re

import pandas as pd

_LONGEST_CELL = 32_767
_PART_LENGTH = 32_000
_PARTS_IN_A_ROW = 16
_PART = re.compile(r"part (\d+): <(.*)>", re.DOTALL)
_FURTHER_COLUMN = re.compile(r"design\.\d+")


def with_design_cut(table: pd.DataFrame) -> pd.DataFrame:
    """The parts fill the columns design, design.2, ... from the first row down."""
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
