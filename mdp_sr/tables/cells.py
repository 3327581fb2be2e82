"""Numbers as people and spreadsheets spell them."""

import math
import re
from collections.abc import Iterable

BLANKS = " \t\r\n\xa0\u2009\u202f\u3000\ufeff\u200b\0\x1a"
_MISSING = frozenset({"", "-", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n"})
_TRUTH = {"true": 1.0, "false": 0.0}
_PLAIN = str.maketrans({"\N{MINUS SIGN}": "-", "\N{EN DASH}": "-", "$": "", "€": "", "£": ""})
_NUMBER = re.compile(r"([+-]?) ?([0-9.,][0-9.,' ]*?)(?:[eE]([+-]?[0-9]{1,4}))? ?(%?)")
_EITHER_WAY = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
_DIGITS = {
    ".": re.compile(r"(?:[0-9]*|[1-9][0-9]{0,2}(?:[,' ][0-9]{3})+)(?:\.[0-9]*)?"),
    ",": re.compile(r"(?:[0-9]*|[1-9][0-9]{0,2}(?:[.' ][0-9]{3})+)(?:,[0-9]*)?"),
}
_LONGEST_NUMBER = 400


def tidy(cell: str) -> str:
    """Drop outer blanks, invisible marks, and the apostrophe that keeps text as text in a spreadsheet."""
    return cell.strip(BLANKS).removeprefix("'")


def _match(cell: str) -> re.Match[str] | None:
    if len(cell) > _LONGEST_NUMBER:
        return None
    text = " ".join(tidy(cell).translate(_PLAIN).split())
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    return _NUMBER.fullmatch(text)


def _possible_marks(digits: str) -> list[str]:
    return [mark for mark, form in _DIGITS.items() if digits.strip(".,") and form.fullmatch(digits)]


def looks_numeric(cell: str) -> bool:
    """Whether the cell is a number under either decimal mark."""
    match = _match(cell)
    return bool(match and _possible_marks(match[2]))


def is_ambiguous(cell: str) -> bool:
    """Whether the cell, like 1,234, is a different number under each decimal mark."""
    match = _match(cell)
    return bool(match and not match[3] and _EITHER_WAY.fullmatch(match[2]))


def decimal_mark(cells: Iterable[str], usual: str | None) -> str | None:
    """The one decimal mark that the cells prove, `usual` if they prove none, or None if they mix both."""
    proven: set[str] = set()
    for cell in cells:
        if "," not in cell and ("." in proven or "." not in cell):
            continue
        if (match := _match(cell)) and not is_ambiguous(cell):
            proven.update(mark for mark in _possible_marks(match[2]) if mark in cell)
    return usual if not proven else proven.pop() if len(proven) == 1 else None


def read_cell(cell: str, mark: str | None = ".") -> float | str:
    """The number in a cell, NaN if it is empty, or else its text.

    A number like 1.234 or 1,234 is read only if its separator is the decimal `mark`; it is never guessed
    to be a thousand times larger.
    """
    if mark == "." and "_" not in cell:
        try:
            return float(cell)
        except ValueError:
            pass
    text = tidy(cell)
    word = text.lower()
    if word in _MISSING:
        return math.nan
    if word in _TRUTH:
        return _TRUTH[word]
    if word.lstrip("+-") in ("inf", "infinity"):
        return -math.inf if word.startswith("-") else math.inf
    match = _match(text)
    if not match or not (marks := _possible_marks(match[2])):
        return text
    sign, digits, exponent, percent = match.groups()
    if is_ambiguous(text) and (mark is None or mark not in digits):
        return text
    point = next((candidate for candidate in marks if candidate in digits), marks[0])
    plain = re.sub(f"[^0-9{point}]", "", digits).replace(",", ".")
    return float(f"{sign}{plain}e{int(exponent or 0) - 2 * len(percent)}")
