"""Units of time, and a column as lengths of time."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mdp_sr.runtime import InputError, match_name
from mdp_sr.tables.column import Column

SECONDS = {"nanoseconds": 1e-9, "ticks": 1e-7, "microseconds": 1e-6, "milliseconds": 1e-3, "seconds": 1.0}
SECONDS |= {"minutes": 60.0, "hours": 3600.0, "days": 86400.0}
_SHORT = {
    "nanoseconds": ("ns", "nsec", "nanos"),
    "microseconds": ("us", "\N{GREEK SMALL LETTER MU}s", "usec", "micros"),
    "milliseconds": ("ms", "msec", "msecs", "millis"),
    "seconds": ("s", "sec", "secs"),
    "minutes": ("min", "mins"),
    "hours": ("h", "hrs"),
    "days": ("d",),
}
_UNITS = {spelling: unit for unit in SECONDS for spelling in (*_SHORT.get(unit, ()), unit)}
# At the end of a heading, these may mean something else.
_DOUBTFUL = ("min", "h", "d", "ticks")
_NUMBER = r"\d+(?:[.,]\d+)?"
_ON_A_CLOCK = (
    rf"^(?:(?P<days>\d+)(?:[-.:]| ?days?,? |d ))?(?P<hours>\d+):(?P<minutes>[0-5]?\d):(?P<seconds>{_NUMBER})$"
)
_WITH_UNITS = r"^(-?(\d+(\.\d+)? ?\pL+ ?)+|P(\d+D)?T(\d+[HM])*(\d+(\.\d+)?S)?)$"


def unit_named(name: str | None, what: str) -> str | None:
    return None if name is None else _UNITS[match_name(name, _UNITS, what)]


def unit_of_heading(column: Column, option: str) -> str | None:
    """That which ends a heading such as wait_ms, latency (ms) or durationMs."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column.name).casefold())
    if len(words) < 2:
        return None
    if words[-1] in _DOUBTFUL:
        raise InputError(
            f"{column.name} may hold {_UNITS[words[-1]]} or seconds: add {option} {words[-1]} or {option} s"
        )
    return _UNITS.get(words[-1])


def read_durations(column: Column, unit: str | None) -> tuple[np.ndarray, str]:
    """In seconds, with NaN for an empty cell; and how they were read."""
    if pa.types.is_duration(column.cells.type):
        seconds, how = column.cells.to_numpy() / np.timedelta64(1, "s"), "its own unit"
    elif column.holds_numbers:
        numbers = column.numbers()
        # W3C's field is in seconds with decimals, but IIS writes whole milliseconds.
        is_iis = column.name.casefold() == "time-taken" and not (numbers % 1 > 0).any()
        how = unit or unit_of_heading(column, "--duration-unit") or ("milliseconds" if is_iis else "seconds")
        seconds = numbers * SECONDS[how]
    else:
        seconds, how = _spelled_out(column, unit), "the unit that each cell names"
    column.require(~(seconds < 0), "a duration cannot be negative; mend or delete the row")
    return seconds, how


def _spelled_out(column: Column, unit: str | None) -> np.ndarray:
    text = column.text
    if unit in ("seconds", "minutes"):
        in_full = r"0:\0" if unit == "seconds" else r"\0:00"
        text = pc.replace_substring_regex(text, rf"^\d+:{_NUMBER}$", in_full)
    column.require(
        ~matches(text, rf"^\d+:{_NUMBER}$"),
        "it may end in seconds or in minutes; add --duration-unit s or --duration-unit min",
    )
    parts = pc.extract_regex(text, _ON_A_CLOCK)
    seconds = sum(
        numbers_of(parts, field) * SECONDS[field] for field in ("days", "hours", "minutes", "seconds")
    )
    # Without a unit, pandas would guess one.
    named = pc.if_else(matches(text, _WITH_UNITS), text, None).to_pandas()
    seconds = np.fmax(seconds, pd.to_timedelta(named, errors="coerce").to_numpy() / np.timedelta64(1, "s"))
    column.require(
        ~np.isnan(seconds), "write every duration as a number, or every one like 250ms or 00:00:00.25"
    )
    return seconds


def matches(text: pa.ChunkedArray, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(text, pattern).fill_null(False).to_numpy()


def numbers_of(parts: pa.ChunkedArray, field: str) -> np.ndarray:
    """Of one group of a pattern: 0 where the group is empty, and NaN where the pattern did not match."""
    digits = pc.replace_substring(pc.utf8_lpad(pc.struct_field(parts, field), 1, "0"), ",", ".")
    return digits.cast(pa.float64()).to_numpy()
