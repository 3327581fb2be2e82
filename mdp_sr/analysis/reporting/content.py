"""The parts of a report. They hold plain text, which the template escapes."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from mdp_sr.analysis.reporting.pictures import Equation, Figure
from mdp_sr.evaluation import Evaluation
from mdp_sr.formula import Formula
from mdp_sr.formula.names import one_line
from mdp_sr.logs import Replay


@dataclass
class Subject:
    """What the sections are about."""

    policy: Any
    seed: int
    jobs: int | None
    replay: Replay | None
    held_out: bool = False
    """Whether its costs are those on the test instances of its fit."""
    evaluation: Evaluation | None = None
    point: dict[str, Any] = field(default_factory=dict)
    """A typical instance, if any is known."""


class Cell(NamedTuple):
    text: str
    kind: str = "number"
    """Or "code" or "text"."""


class Table(NamedTuple):
    header: list[Cell]
    rows: list[list[Cell]]
    caption: str
    marked: int | None


class Listing(NamedTuple):
    """Text that is folded away until it is asked for."""

    title: str
    text: str


@dataclass
class Section:
    title: str
    parts: list[str | Equation | Table | Listing | list[Figure]] = field(default_factory=list)


@dataclass
class Page:
    title: str
    equations: list[Equation]
    definitions: list[Equation]
    rules: list[str]
    small_print: list[str]
    sections: list[Section] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def table(
    header: Sequence[str], rows: Iterable[Sequence[Any]], caption: str = "", marked: int | None = None
) -> Table:
    cells = [[_cell(value) for value in row] for row in rows]
    kinds = [
        "number" if all(row[k].kind == "number" for row in cells) else "text" for k in range(len(header))
    ]
    return Table(
        [Cell(one_line(text), kind) for text, kind in zip(header, kinds, strict=True)], cells, caption, marked
    )


def _cell(value: Any) -> Cell:
    if isinstance(value, Cell):
        return value
    if isinstance(value, Formula):
        return Cell(str(value), "code")
    return Cell(one_line(value), "text") if isinstance(value, str) else Cell(figures(value))


def figures(value: float | None, count: int = 3) -> str:
    if value is None or math.isnan(value):
        return "\N{EN DASH}"
    if math.isinf(value):
        return "-\N{INFINITY}" if value < 0 else "\N{INFINITY}"
    return f"{value:,.0f}" if 10**count - 0.5 <= abs(value) < 1e12 else f"{value + 0.0:.{count}g}"


def digits(value: float, count: int = 4) -> Cell:
    return Cell(figures(value, count))


def per_cent(value: float | None) -> Cell:
    """An E_r. What is below the solver's accuracy shows as 0."""
    if value is None or not abs(value) < 1e-4:
        return Cell(figures(value, 2 if value and value < 0.01 else 3))
    return Cell("<0.0001" if round(value, 6) else "0")
