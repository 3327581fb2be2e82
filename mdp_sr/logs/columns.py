"""The columns that a user names for a log's events: one heading, or several joined by + and -.

Either may be for some rows only, as in `time if class=gold`.
"""

import re
from collections.abc import Collection

import numpy as np

from mdp_sr.logs.patterns import DAY
from mdp_sr.logs.selection import Selection
from mdp_sr.runtime import InputError, match_name
from mdp_sr.runtime.errors import folded
from mdp_sr.tables import times as clock
from mdp_sr.tables.column import Column, with_one_mark
from mdp_sr.tables.durations import read_durations
from mdp_sr.tables.reading import Reader, Source, label_of
from mdp_sr.tables.times import Hints, Times, denoised, holds_dates, read_times

MAX_ROWS = 20_000_000
MAX_BYTES = 16_000_000_000

Term = tuple[int, str]
"""A sign and a heading."""


class Columns:
    """Reads what the texts of `times` and `durations` name. `notes` says how."""

    def __init__(
        self,
        source: Source,
        times: Collection[str],
        durations: Collection[str],
        hints: Hints,
        unit: str | None,
    ) -> None:
        self._only = {text: found for text in (*times, *durations) if (found := Selection.read(text))}
        texts = {text: text for text in (*times, *durations, *(each.heading for each in self._only.values()))}
        texts |= {text: each.columns for text, each in self._only.items()}
        self._terms: dict[str, list[Term]] = {}

        def pick(headings: list[str]) -> list[int]:
            try:
                self._terms = {text: _terms(sum_, headings) for text, sum_ in texts.items()}
            except InputError as error:
                raise InputError(f"{label_of(source)}: {error!s:.400}") from None
            return sorted({headings.index(name) for terms in self._terms.values() for _, name in terms})

        expected = {folded(name) for text in texts.values() for name in _possible_headings(text)}
        columns = Reader(source, MAX_ROWS, MAX_BYTES, expected, pick).columns()
        self._columns = {column.name: column for column in with_one_mark(columns)}
        self._timed = {self._terms[text][0][1] for text in times}
        self._hints, self._unit = hints._replace(alone=len({texts[text] for text in times}) == 1), unit
        self._lacking = {name: ~column.filled for name, column in self._columns.items()}
        self._selected: dict[str, np.ndarray] = {}
        self._in_digits: set[str] = set()
        """The times of day that are written as HHMMSS."""
        self.notes: list[str] = []

    def first_of(self, text: str, rows: np.ndarray | None = None) -> Column:
        """Given `rows`, the first that has no value in one of them."""
        names = [name for _, name in self._terms[text]]
        lacking = (name for name in names if rows is not None and (rows & self._lacking[name]).any())
        return self._columns[next(lacking, names[0])]

    def times(self, text: str) -> tuple[Times, np.ndarray]:
        """A time, or a date and a time of day; and the sum of any durations after it, NaN in other rows."""
        column, hints, terms = self.first_of(text), self._hints, self._terms[text][1:]
        if terms and terms[0][0] > 0:
            second = self._columns[terms[0][1]]
            if joined := clock.with_time_of_day(column, second, hints):
                (column, hints), terms = joined, terms[1:]
                self._in_digits |= {second.name} if second.holds_numbers else set()
        return self._times(column, hints), self._sum(terms) + np.where(self.rows_of(text), 0, np.nan)

    def rows_of(self, text: str) -> np.ndarray:
        """Those that a time or a duration is for."""
        if text not in self._only:
            return np.ones(self.first_of(text).rows.size, bool)
        if text not in self._selected:
            column = self.first_of(self._only[text].heading)
            others = (each for each in self._only.values() if self.first_of(each.heading) is column)
            named = {value for each in others for value in each.values}
            self._selected[text] = self._only[text].rows(column, named)
        return self._selected[text]

    def shared_rows(self, one: str, other: str) -> np.ndarray:
        """Those that give both texts the same time."""
        return self.rows_of(one) & self.rows_of(other) & (self._terms[one] == self._terms[other])

    def durations(self, text: str) -> np.ndarray:
        """A duration, or one time less another, and then any durations."""
        terms, between = self._terms[text], np.zeros(1)
        ends = [self._columns[name] for _, name in terms[:2]]
        if terms[1:] and terms[1][0] < 0:
            terms, between = terms[2:], self._difference(ends)
        seconds = np.where(self.rows_of(text), between + self._sum(terms), np.nan)
        # Times since 1970 are exact only to a microsecond.
        ends[0].require(~(seconds < -1e-6), f"{text} is negative; mend the row")
        return np.maximum(seconds, 0)

    def _difference(self, ends: list[Column]) -> np.ndarray:
        """Of two times, or two durations. Work from one time of day to another may pass midnight."""
        hints, names = self._hints._replace(alone=False, one_day=False), {end.name for end in ends}
        in_digits = self._in_digits and all(end.holds_numbers for end in ends)
        if in_digits and (names & self._in_digits or (not self._unit and (ends[1].numbers() > 10_000).any())):
            ends = [clock.with_colons(end, hints) for end in ends]
        is_daily = all(map(clock.is_time_of_day, ends))
        if names & self._timed or any(holds_dates(end, self._unit) for end in ends):
            end, start = (self._times(each, hints) for each in ends)
            seconds = denoised(end.seconds - start.seconds + (end.origin - start.origin), end, start)
            is_daily = end.how.startswith(clock.ONE_DAY)
        else:
            seconds = self._duration(ends[0]) - self._duration(ends[1])
        return np.where(is_daily & (seconds < -DAY / 2), seconds + DAY, seconds)

    def _duration(self, column: Column) -> np.ndarray:
        seconds, how = read_durations(column, self._unit)
        self._lacking[column.name] = np.isnan(seconds)
        self._note(f"{column.name} is read in {how}.")
        return seconds

    def _times(self, column: Column, hints: Hints) -> Times:
        times = read_times(column, hints)
        self._note(f"{column.name} is read as {times.how}.")
        return times

    def _sum(self, terms: list[Term]) -> np.ndarray:
        return sum((sign * self._duration(self._columns[name]) for sign, name in terms), np.zeros(1))

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)


def _possible_headings(text: str) -> list[str]:
    """A heading may itself hold a sign, as time-taken does."""
    cuts = [-1, *(sign.start() for sign in re.finditer("[+-]", text)), len(text)]
    return [text[start + 1 : end].strip() for start in cuts for end in cuts if start < end]


def _terms(text: str, headings: list[str], sign: int = 1) -> list[Term]:
    """The longest heading that starts the text, and so on."""
    known = {folded(heading) for heading in headings}
    ends = [len(text), *reversed([found.start() for found in re.finditer("[+-]", text)])]
    end = next((end for end in ends if folded(text[:end].strip()) in known), len(text))
    name = match_name(text[:end].strip(), dict.fromkeys(filter(None, headings)), "column")
    if headings.count(name) > 1:
        raise InputError(f"there are two columns named {name!r}; rename or delete one")
    rest = _terms(text[end + 1 :], headings, -1 if text[end] == "-" else 1) if text[end:] else []
    return [(sign, name), *rest]
