"""Where the table is among rows of text cells: its separator, its header, and the rows that hold data."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Set
from itertools import chain, islice
from typing import NamedTuple

from mdp_sr.runtime import InputError, warn
from mdp_sr.runtime.errors import folded
from mdp_sr.tables.cells import looks_numeric, tidy

Row = tuple[int, list[str]]
"""The number of a row in its file, from 1, and its cells."""

HEAD_ROWS = 100
_LIST = re.compile(r"[\[(]\d[\d.eE+,; -]{2,9999}[\])]|\d[\d.]{0,30}(,\d[\d.]{0,30}){1,999}")
_DATE = re.compile(r"\W?(\w{3},? +){0,2}\d.{0,20}\d[:/.-]\d")
_SUMMARY = r"(grand |sub)?(totals?|sum|average|mean):?$"
_FIELDS = "#Fields:"
ACCESS_LINE = re.compile(r'(?!#)(.*? )(\[\d+/\w+/\d+:[^]]{8,40}\]|\[?\d{4}-\d\d-\d\dT\S{8,40}) (?=")')
# A list, such as of forwarded addresses or of upstream servers' times, is one field.
_ACCESS_FIELD = re.compile(r'\[[^]]*\]|(?:[^\s",]+|, (?!\w+=)|,| : |"(?:[^"\\]+|\\.)*+"?)++')


class Header(NamedTuple):
    position: int
    names: list[str]
    known: int
    """How many of the names were expected."""
    numbers: int
    """How many numbers stand below them, in the head of the file."""


def csv_rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    """A comment line is not CSV, so a quote in it opens nothing."""
    lines = (line.replace('"', "") if line.startswith("#") else line for line in lines)
    if separator == "\t":  # W3C's header has spaces, whatever its rows have.
        lines = ("\t".join(line.split()) if line.startswith(_FIELDS) else line for line in lines)
    reader = csv.reader(
        map(str.strip, lines) if separator == " " else lines, delimiter=separator, skipinitialspace=True
    )
    return ((reader.line_num, cells) for cells in reader)


def access_rows(lines: Iterable[str]) -> Iterator[Row]:
    """Of a web server's access log, which has no header. The one that its first line suggests is row 0."""
    lines = iter(lines)
    start = ACCESS_LINE.match(line := next(lines))
    assert start
    time = len(_ACCESS_FIELD.findall(start[1]))

    def fields_of(line: str) -> list[str]:
        """The user's name, which comes last before the time, may hold spaces."""
        if not (found := ACCESS_LINE.match(line)):
            return _ACCESS_FIELD.findall(line)
        before = _ACCESS_FIELD.findall(found[1]) + [""] * time
        user = " ".join(before[time - 1 :]).strip()
        return [*before[: time - 1], user, found[2], *_ACCESS_FIELD.findall(line, found.end())]

    fields = fields_of(line)
    names = [f"field_{number}" for number in range(1, len(fields) + 1)]
    names[time] = "time"
    # After the request, the status and the size. Apache's %D is whole, and nginx's seconds are not.
    bare = {k: text for k in range(time + 4, len(fields)) if looks_numeric(text := fields[k].strip('"'))}
    seconds = {k: float(text) for k, text in bare.items() if re.fullmatch(r"\d{1,6}\.\d{3}", text)}
    if len(bare) == 1:
        names[min(bare)] = "request_time" if "." in bare[min(bare)] else "request_time_us"
    elif seconds and seconds[min(seconds)] == max(seconds.values()):
        names[min(seconds)] = "request_time"  # Those of upstream servers are its parts.
    keys = {k: key[0] for k, field in enumerate(fields) if k > time and (key := re.match(r"\w+=", field))}
    yield 0, [keys.get(k, name).removesuffix("=") for k, name in enumerate(names)]
    for number, fields in enumerate(map(fields_of, chain([line], lines)), 1):
        yield number, [field.removeprefix(keys.get(k, "")).strip('"') for k, field in enumerate(fields)]


def find_separator(start: str, expected: Set[str]) -> str:
    """The one that gives the expected names, and most numbers below them. A space is the last resort."""
    if w3c := re.search(rf"(?m)^{_FIELDS}(.*)\s+(?:#.*\s+)*+(.*)", start):
        return next((mark for mark in ",;|" if mark in w3c[1]), "\t" if "\t" in w3c[2] else " ")

    def fit(separator: str) -> tuple[bool, bool, int, int]:
        try:
            head = list(islice(csv_rows(io.StringIO(start, newline=""), separator), HEAD_ROWS))
        except csv.Error:
            head = []
        if not (header := find_header(head, expected)):
            return False, False, 0, 0
        widths = {len(cells) for _, cells in head[header.position + 1 :] if not _is_comment(cells)}
        splits = separator != " " and len(header.names) in widths - {1}
        return header.known > 0, splits, header.known, header.numbers

    return max(",;\t| ", key=fit)


def find_header(head: list[Row], expected: Set[str]) -> Header | None:
    """The row with most of the `expected` names, or else the fullest row of names above the numbers.

    It is a comment, as NumPy and web servers write it, only if no other row will do.
    """
    candidates, is_above, is_first = [], True, True
    for position, (_, cells) in enumerate(head):
        if not (filled := _filled(cells)):
            continue
        if is_comment := _is_comment(cells):
            width = next((len(row) for _, row in head[position:] if any(row) and not _is_comment(row)), 0)
            cells = _uncommented(cells, width)
            rank = False, len(cells) == width > 0, position, 0
        else:
            numeric = [_is_data(cell) for cell in filled] if is_above else [True]
            is_above &= sum(numeric) < 2 and not (numeric[0] and (len(filled) > 1 or not is_first))
            rank = True, not any(numeric), len(set(filled)), sum(map(str.isidentifier, filled))
        is_first &= not (is_comment or rank[1])
        if (known := len(expected & {folded(tidy(cell)) for cell in cells})) or (is_above and rank[1]):
            candidates.append(((known, *rank), position, cells))
    if not candidates:
        return None
    (known, *_), position, names = max(candidates, key=lambda candidate: candidate[0])
    below = [cells for _, cells in head[position + 1 :] if cells]
    # R's write.table numbers the rows, and leaves that column out of the header.
    numbered = [(len(cells), cells[0]) for cells in below if cells[-1]]
    if len(below) > 1 and numbered == [(len(names) + 1, str(k + 1)) for k in range(len(below))]:
        names = ["", *names]
    counts = _is_data if len(names) > 1 else looks_numeric  # A line that is not split looks like a list.
    numbers = sum(counts(cell) for cells in below if not _filled(cells[len(names) :]) for cell in cells)
    return Header(position, [*map(tidy, names)], known, numbers)


def _is_data(cell: str) -> bool:
    """A number, or a list of them."""
    return looks_numeric(cell) or bool(_LIST.fullmatch(cell.strip()))


def _filled(cells: list[str]) -> list[str]:
    return [text for cell in cells if (text := tidy(cell))]


def _is_comment(cells: list[str]) -> bool:
    """A cell such as #N/A or #DIV/0! is a spreadsheet's error, and must not hide its row."""
    first = "".join(cells[:1]).lstrip()
    if first == "#":
        return not any(map(looks_numeric, cells))
    return first.startswith("#") and not re.fullmatch(r"#+|#\d+|#N/A|#[A-Z/0]+[!?]", first)


def _uncommented(cells: list[str], width: int) -> list[str]:
    """The mark may be a cell of its own, the start of the first name, or the heading of row numbers."""
    first = cells[0].strip()
    if first in ("#", "#fields", _FIELDS) and _filled(cells[1:]) and (len(cells) > width or first == _FIELDS):
        return cells[1:]
    return [first.removeprefix(_FIELDS).lstrip("# ") or first, *cells[1:]]


def warn_of_numbers_above(rows: list[Row], source: str) -> None:
    """A title is plainly none of the table, but a line with a number may have been meant to count."""
    above = [row for row in rows if not _is_comment(row[1]) and _holds_numbers(row[1])]
    _warn_left_out(above, "stands above the column names", source)


def data_rows(rows: Iterator[Row], names: list[str], source: str, is_log: bool) -> Iterator[Row]:
    """The rows that hold data, each with one cell for each name.

    A line of text alone is a note at the foot of a table, or anywhere in a log. Elsewhere it is faulty data.
    """
    width, headings = len(names), _filled(names)
    needs_a_look = re.compile(rf"\W*($|#|{re.escape(headings[0])}|{_SUMMARY})", re.IGNORECASE).match
    notes: list[Row] = []
    labelled: list[Row] = []
    summaries: list[Row] = []
    for row in rows:
        number, cells = row
        if len(cells) != width or needs_a_look(cells[0]) or cells.count("") >= width - 1:
            if not (filled := _filled(cells)) or filled == headings:
                continue
            if _is_comment(cells):
                if cells[0].startswith(_FIELDS) and _filled(_uncommented(cells, width)) != headings:
                    raise InputError(f"row {number} of {source} names other columns; split the file there")
                if len(cells) == width and re.match(r"#\S", cells[0]) and _holds_numbers(cells[1:]):
                    labelled.append(row)
                continue
            if re.match(_SUMMARY, filled[0], re.IGNORECASE):
                summaries.append(row)
                continue
            is_value = looks_numeric(filled[0]) or (len(cells) == width and _DATE.match(filled[0]))
            if len(filled) == 1 < len(headings) and not is_value:
                notes.append(row)
                continue
            row = _padded(row, width, source)
        if notes and not is_log:
            yield from (_padded(note, width, source) for note in notes)
            notes.clear()
        yield row
    _warn_left_out(labelled, "starts with #", source)
    _warn_left_out(summaries, "is a summary", source)
    _warn_left_out(notes, "does not fit the columns", source)


def without_cut_end(rows: Iterator[Row], source: str) -> Iterator[Row]:
    """Of a log whose last line has no end, as when it was copied while a server wrote it."""
    width, last = 0, next(rows)
    for row in rows:
        yield last
        width, last = len(last[1]), row
    if len(last[1]) < width:
        _warn_left_out([last], "is cut short", source)
    else:
        yield last


def _padded(row: Row, width: int, source: str) -> Row:
    number, cells = row
    if _filled(cells[width:]):
        raise InputError(
            f"row {number} of {source} has {len(cells)} cells under {width} column names; "
            "write decimals with a point, and put text that holds the separator in quotes"
        )
    return number, (cells + [""] * width)[:width]


def _holds_numbers(cells: list[str]) -> bool:
    return any(looks_numeric(word) for cell in cells for word in re.split(r"[\s;,|=]+", cell))


def _warn_left_out(rows: list[Row], cause: str, source: str) -> None:
    if rows:
        number, cells = rows[0]
        more = f", like {len(rows) - 1:,} more" if len(rows) > 1 else ""
        warn(f"row {number} of {source} {cause}, and is left out{more}: {' '.join(_filled(cells))!r:.80}")
