"""A column as points in time: dates, numbers since 1970, or plain numbers.

A format or a unit is accepted only if no other one reads the whole column and gives other gaps.
"""

import re
from dataclasses import replace
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mdp_sr.runtime import InputError, warn
from mdp_sr.tables.column import Column, cast, distinct
from mdp_sr.tables.durations import SECONDS, matches, numbers_of, unit_of_heading

ONE_DAY = "times of one day"
_DAY = 86_400
# The seconds since 1970 from 1991 to 2100. Just below, .NET's ticks would pass for nanoseconds.
_EPOCH = (6.7e8, 4.1e9)
# The same years in a spreadsheet's days.
_SERIAL = (33_239, 73_051)
# The date stands before the time of day, after it, or as in C's ctime on both sides.
_STAMP = (
    r"(?s)^['\[]?(?P<before>.*?)(?:(?:^| at |[ Tt_:,@-]+)"
    r"(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]?\d)(?::(?P<second>[0-6]?\d(?:[.,]\d+)?))?"
    r" ?(?P<half>(?i:[ap]m))?"
    r" ?(?P<zone>(?:UTC|GMT)?[+-]\d\d?(?::?\d\d)?(?: ?[\[(]?[A-Z][\pL/_ ]*[\])]?)?|[A-Z]{1,5}|z)?"
    r"(?P<after> [^:]*\d)?)?['\]]?$"
)
_CLOCK = r"^\d\d?:\d\d"
_HOURS_EAST = dict.fromkeys(("", "Z", "UTC", "GMT", "WET"), 0)
_HOURS_EAST |= {"WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2}
_HOURS_EAST |= {"EEST": 3, "JST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13, "EDT": -4, "EST": -5}
_HOURS_EAST |= {"CDT": -5, "CST": -6, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8}
_ALIKE = "write all times alike, such as 2025-03-01 14:30:05, or give --time-format"


class Hints(NamedTuple):
    """What the user has said of a log's times."""

    unit: str | None = None
    layout: str | None = None
    zone: str | None = None
    alone: bool = True
    """Whether only the gaps within one column count, so that readings which agree on those are one."""
    one_day: bool = True
    """Whether times with no date must be of one day."""


class Times(NamedTuple):
    origin: float
    """In whole seconds, so that `seconds` keep their digits."""
    seconds: np.ndarray
    """Since the origin. NaN for an empty cell."""
    how: str
    noise: float = 0.0
    """In seconds: the spacing of the floats that the column holds."""


class _Dates(NamedTuple):
    whole: np.ndarray
    """Seconds since 1970: in UTC if they are `zoned`, and otherwise on the wall clock."""
    fraction: np.ndarray
    zoned: bool
    lacks: str = ""
    """"year" or "date", if the cells have none."""


def read_times(column: Column, hints: Hints) -> Times:
    if pa.types.is_duration(column.cells.type):
        return Times(0, column.cells.to_numpy() / np.timedelta64(1, "s"), "times since a start")
    if not column.filled.any():
        return Times(0, np.full(column.rows.size, np.nan), "nothing")
    if column.holds_numbers and not hints.layout:
        return _of_numbers(column, hints.unit)
    whole, fraction, zoned, lacks = _dates(column, hints)
    how = {"": "dates and times", "year": "dates and times with no year", "date": ONE_DAY}[lacks]
    if lacks == "date" and hints.one_day:
        _check_one_day(column, whole)
    if lacks == "year":
        whole = _in_any_year(column, whole)
    if hints.zone and not zoned:
        if lacks:
            column.refuse(column.filled, f"--time-zone needs the {lacks}; add that to the times")
        whole, how = _in_zone(column, whole, hints.zone), f"{how} in {hints.zone}"
    elif not zoned:
        _warn_of_clock_change(column, whole)
        how += ". No zone was given, so they count as if the clocks never changed; --time-zone gives one"
    return Times(float(np.nanmin(whole)), whole - np.nanmin(whole) + fraction, how)


def holds_dates(column: Column, unit: str | None) -> bool:
    """Rather than durations in `unit`. A time of day alone looks like a duration."""
    if column.holds_numbers:
        return not unit and bool(np.nanmin(column.numbers()) > _EPOCH[0])
    return any(re.search(r"\d[-/.]\w+[-/.]\d|[A-Z][a-z]{2} +\d", cell) for cell in column.sample)


def with_time_of_day(day: Column, clock: Column, hints: Hints) -> tuple[Column, Hints] | None:
    """The two as one column, with its hints, if the one holds dates alone and the other times of day."""
    days = pc.replace_substring_regex(day.text, r"[ T]00:00(:00[.0]*)?Z?$", "")
    date, time = _split(hints.layout)
    if matches(days, r"\d:\d\d|\d[ T_-]\d{6}|\d{9}").any() or not day.filled.any():
        return None
    if day.holds_numbers and not (date or _are_dates(day.numbers())):
        return None
    if not matches(clock.text, _CLOCK).any():
        if time and not np.isnan(_parsed(day.sample[:1], hints.layout or "").whole[0]):
            return None
        clock, hints = with_colons(clock, hints), hints._replace(layout=date or None)
    if not matches(clock.text, _CLOCK).any():
        return None
    cells = pc.binary_join_element_wise(days, clock.text, " ")
    return replace(day, name=f"{day.name}+{clock.name}", cells=cells), hints


def with_colons(clock: Column, hints: Hints) -> Column:
    """Times of day such as 140530, as 14:05:30. Any other column stays as it is."""
    if layout := _split(hints.layout)[1]:
        read = _in_layout(clock, layout)
        seconds = read.whole % _DAY + read.fraction
    elif not clock.holds_numbers or unit_of_heading(clock, "--duration-unit"):
        return clock
    else:
        values = clock.numbers()
        scales = (100, 1000) if np.nanmax(values) >= 240_000 else (1,)  # A fraction may follow with no point.
        if not any(_fits_clock(values / scale) for scale in scales):
            return clock
        is_padded = matches(clock.text, r"^0\d{5}(\.|$)").any()
        if not (_fits_clock(values) and (is_padded or np.nanmax(values) > 10_000)):
            fix = f"add --time-format %H%M%S, %H%M or %H%M%S%f, or end its heading as in {clock.name}_s"
            clock.refuse(clock.filled, f"that may be a time of day, or a length of time; {fix}")
        seconds = values // 10_000 * 3600 + values // 100 % 100 * 60 + values % 100
    micros = pa.array(np.rint(seconds * 1e6), from_pandas=True).cast(pa.int64())
    return replace(clock, cells=pa.chunked_array([micros.cast(pa.time64("us")).cast(pa.string())]), mark=".")


def _fits_clock(values: np.ndarray) -> bool:
    """Whether all can be HHMMSS."""
    return not ((values < 0) | (values >= 240_000) | (values % 100 >= 60) | (values % 10_000 >= 6_000)).any()


def is_time_of_day(column: Column) -> bool:
    return bool(matches(column.text, _CLOCK).any()) and not holds_dates(column, None)


def _are_dates(values: np.ndarray) -> bool:
    """Whether all can be YYYYMMDD."""
    outside = (values < 19_910_101) | (values > 21_001_231) | (values % 1 > 0)
    return not (outside | ((values - 1) % 100 > 30) | ((values // 100 - 1) % 100 > 11)).any()


def _split(layout: str | None) -> tuple[str, str]:
    """A format's part for the date, and that for the time of day."""
    date, *time = re.split("[ T_-]?(?=%[HI])", layout or "", maxsplit=1)
    return date, "".join(time)


def denoised(seconds: np.ndarray, *sources: Times) -> np.ndarray:
    """A sum, rounded to the decimals that its floats can hold, so that equal times come out equal."""
    terms = [seconds, *(source.seconds for source in sources)]
    largest = np.fmax.reduce([np.fmax.reduce(np.abs(each)) for each in terms])
    noise = max(4 * np.spacing(np.fmax(largest, 1)), *(source.noise for source in sources))
    return seconds.round(int(-np.log10(4 * noise) // 1))


def _of_numbers(column: Column, unit: str | None) -> Times:
    values = column.numbers()
    if np.isnan(values).all():
        column.refuse(column.filled, "write a number")
    middle = float(np.nanmedian(values))
    sizes = ("seconds", "milliseconds", "microseconds", "nanoseconds")
    epoch = next((size for size in sizes if _EPOCH[0] < middle * SECONDS[size] < _EPOCH[1]), None)
    unit = how = unit or _only_unit(column, values, middle, epoch)
    if unit == epoch:
        how = f"{unit} since 1970"
        if pa.types.is_float32(column.cells.type):
            column.refuse(values > 0, "a float32 holds such a time only to two minutes; save it as float64")
        outside = (values * SECONDS[unit] < _EPOCH[0]) | (values * SECONDS[unit] > _EPOCH[1])
        column.require(~outside, f"the other times are {how}; mend or delete the row")
    per_second, length = max(round(1 / SECONDS[unit]), 1), max(SECONDS[unit], 1)
    origin = int(np.nanmin(values)) // per_second
    noise = float(np.spacing(abs(middle))) * SECONDS[unit] if values.dtype.kind == "f" else 0.0
    return Times(origin * length, (values - origin * per_second) * length / per_second, how, noise)


def _only_unit(column: Column, values: np.ndarray, middle: float, epoch: str | None) -> str:
    named, known = unit_of_heading(column, "--time-unit"), values[~np.isnan(values)]
    if named and epoch not in (None, named):
        ways = f"{named}, as its heading says, or {epoch} since 1970"
        column.refuse(column.filled, f"that may be {ways}; add --time-unit {named} or --time-unit {epoch}")
    if unit := named or epoch:
        return unit
    if middle > _EPOCH[1]:
        column.refuse(values >= middle, "give its unit with --time-unit, or for a date, --time-format")
    if _SERIAL[0] < middle < _SERIAL[1] and np.ptp(known) < 3_653:
        ways = "seconds, or a spreadsheet's date; add --time-unit s or --time-unit d"
        column.refuse(column.filled, f"that may be {ways}")
    if _are_dates(known):
        ways = "seconds, or a date; add --time-unit s or --time-format %Y%m%d"
        column.refuse(column.filled, f"that may be {ways}")
    # Seconds that take so many values would pass 59 in their last two digits.
    if _fits_clock(known) and np.ptp(known) > 100 and np.unique(known % 100 // 1).size > 30:
        ways = "seconds, or a time of day; add --time-unit s or --time-format %H%M%S"
        column.refuse(column.filled, f"that may be {ways}")
    return "seconds"


def _dates(column: Column, hints: Hints) -> _Dates:
    if pa.types.is_timestamp(column.cells.type):
        return _of_timestamps(column.cells)
    if hints.layout and re.search("%[HIMXc]|^[^%]*$", hints.layout):
        return _in_layout(column, hints.layout)
    for kind in () if hints.layout else (pa.timestamp("ns", "UTC"), pa.timestamp("ns")):
        if (iso := cast(column.cells, kind)) is not None:
            return _of_timestamps(iso)
    text = pc.replace_substring_regex(column.text, r"^(\d{8})[ T_-](\d\d)(\d\d)(\d\d)", r"\1 \2:\3:\4")
    parts = pc.extract_regex(text, _STAMP)
    before, after, half, zone = (
        pc.struct_field(parts, field) for field in ("before", "after", "half", "zone")
    )
    hour, minute, second = (numbers_of(parts, field) for field in ("hour", "minute", "second"))
    hour = np.where(matches(half, "."), hour % 12 + 12 * matches(half, "[Pp]"), hour)
    midnight, lacks = _midnights(column, pc.binary_join_element_wise(before, after, ""), hints)
    zoned = matches(zone, ".")
    usual = 2 * zoned.sum() > column.filled.sum()
    column.require(zoned == usual, "some times have a zone and some have none; give one to all, or to none")
    whole = midnight + 3600 * hour + 60 * minute + second // 1 - _offsets(column, zone, hints.alone)
    return _Dates(whole, second % 1, usual, lacks)


def _of_timestamps(cells: pa.ChunkedArray) -> _Dates:
    instants, second = cells.to_numpy(), np.timedelta64(1, "s")
    whole = instants.astype("M8[s]")
    return _Dates((whole - np.datetime64(0, "s")) / second, (instants - whole) / second, bool(cells.type.tz))


def _parsed(texts: list[str], layout: str) -> _Dates:
    """NaN where the layout fails. Dates with no year are put in 1972, which has a 29 February."""
    lacks = "" if re.search("%[YyGcx]|^[^%]*$", layout) else "year" if re.search("%[dj]", layout) else "date"
    given, codes = ([f"1972 {text}" for text in texts], f"%Y {layout}") if lacks else (texts, layout)
    try:
        dates = pd.to_datetime(pd.Series(given), format=codes, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise InputError(f"cannot use the time format {layout!r}: {error}") from None
    zoned = bool(re.search("%z|Z$|UTC|GMT", layout, re.IGNORECASE))
    return _of_timestamps(pa.chunked_array([pa.array(dates)]))._replace(zoned=zoned, lacks=lacks)


def _in_layout(column: Column, layout: str) -> _Dates:
    text = column.text
    if re.fullmatch("(%[YymdHMSf])+", layout):  # As a number, it has lost its leading zeros.
        digits = len(layout.replace("%f", "")) + 2 * layout.count("%Y")
        text = pc.utf8_lpad(text, max(digits, pc.max(pc.utf8_length(text)).as_py()), "0")
    texts, codes = distinct(text)
    dates = _parsed(texts, layout)
    column.require(~np.isnan(dates.whole[codes]), f"that does not fit --time-format {layout!r}")
    return dates._replace(whole=dates.whole[codes], fraction=dates.fraction[codes])


def _midnights(column: Column, days: pa.ChunkedArray, hints: Hints) -> tuple[np.ndarray, str]:
    """The start of each cell's day, in the one layout that reads them all; and what that lacks."""
    texts, codes = distinct(pc.utf8_trim_whitespace(days))
    if not any(texts):
        return np.zeros(codes.size), "date"
    if not hints.layout:  # Drop weekdays, and cut months to three letters.
        texts = [
            re.sub(r"(?i)\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*\W*|(?<=[a-z]{3})[a-z]+", "", t) for t in texts
        ]
    layouts = [hints.layout] if hints.layout else _layouts(texts[np.bincount(codes[column.filled]).argmax()])
    readings = {layout: _parsed(texts, layout) for layout in layouts}
    valid = {layout: ~np.isnan(dates.whole[codes]) for layout, dates in readings.items()}
    column.require(max(valid.values(), key=np.sum), _ALIKE)
    complete = [layout for layout in layouts if valid[layout][column.filled].all()]
    first, *others = [layout for layout in complete if _has_slow_years(readings[layout].whole)] or complete
    midnights = readings[first].whole[codes]
    for other in others:
        shift = readings[other].whole[codes] - midnights
        allowed = shift[column.filled][0] if hints.alone and not hints.zone else 0
        what = "the year or the day" if "%y" in (first[:2], other[:2]) else "the day or the month"
        column.require(shift == allowed, f"{what} may come first; add --time-format {first!r} or {other!r}")
    return midnights, readings[first].lacks


def _layouts(day: str) -> list[str]:
    """The strptime formats that a date of this shape may have."""
    pieces = re.split(r"([^\W_]+)", day.replace("%", "%%"))
    fields, found = pieces[1::2], []
    for order in ("Ymd", "dmY", "mdY", "dmy", "mdy", "ymd", "md", "dm"):
        if len(order) == len(fields) and (len(order) == 3 or any(map(str.isalpha, fields))):
            codes = zip(order, fields, strict=True)
            pieces[1::2] = ["%b" if code == "m" and field.isalpha() else f"%{code}" for code, field in codes]
            found.append("".join(pieces))
    return found or ["%Y%m%d"]


def _has_slow_years(midnights: np.ndarray) -> bool:
    """In 14/03/25 and 15/03/25 it is the day that moves: no log has one day of each year."""
    days = pd.to_datetime(midnights, unit="s").dropna()
    return days.year.nunique() <= days.day.nunique()


def _offsets(column: Column, zones: pa.ChunkedArray, alone: bool) -> np.ndarray:
    """In seconds east of Greenwich. That of a name need not be known if no other time is compared with it."""

    def hours(zone: str) -> float:
        if offset := re.search(r"([+-])(\d\d?):?(\d\d)?\b", zone):
            return (int(offset[2]) + int(offset[3] or 0) / 60) * (-1 if offset[1] == "-" else 1)
        return _HOURS_EAST.get(zone.upper(), 0 if alone and len(set(names) - {""}) == 1 else np.nan)

    names, codes = distinct(zones)
    offsets = 3600 * np.array([*map(hours, names)], float)[codes]
    column.require(~np.isnan(offsets), "that zone's offset is not known; write it like +05:30")
    return offsets


def _check_one_day(column: Column, seconds: np.ndarray) -> None:
    """Only the order of the rows shows that times of day belong to one day."""
    steps = np.diff(seconds[column.filled])
    forward = seconds if (steps > 0).sum() >= (steps < 0).sum() else -seconds
    behind = np.fmax.accumulate(forward) - forward
    column.require(
        behind <= min(600, (np.nanmax(seconds) - np.nanmin(seconds)) / 2),
        "the log seems to pass midnight; name its dates too, as in arrival=date+time, or sort one day's rows",
    )


def _in_any_year(column: Column, whole: np.ndarray) -> np.ndarray:
    """From dates in 1972. The log may pass New Year, and has a leap day only if it shows one."""
    day = whole // _DAY - 730
    is_leap = (day == 59).any()
    has_sides = (day == 58).any() and (day == 60).any()
    year = np.where((day < 183) & (np.nanmax(day) - np.nanmin(day) > 183), 365 + is_leap, 0)
    whole = whole + _DAY * (year - (0 if is_leap else day > 59))
    passes_february = (day < 59).any() and ((day > 59) & (day < 243)).any()
    if np.nanmax(whole) - np.nanmin(whole) > 183 * _DAY or (passes_february and not (is_leap or has_sides)):
        column.refuse(column.filled, "the time between these dates depends on their years; add those")
    return whole


def _in_zone(column: Column, wall: np.ndarray, name: str) -> np.ndarray:
    try:
        zone = ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise InputError(f"unknown time zone {name!r:.60}: use a name such as Europe/Berlin or UTC") from None
    dates = pd.DatetimeIndex(wall.astype("m8[s]") + np.datetime64(0, "s"))
    summer, winter = (
        _of_timestamps(pa.chunked_array([dates.tz_localize(zone, np.full(wall.size, first), "NaT")])).whole
        for first in (True, False)
    )
    column.require(~np.isnan(summer), f"the clocks of {name} skipped that time; check the zone")
    # In the hour that comes twice, only the order of the rows tells the first pass from the second.
    twice = np.abs(summer - winter) > 0
    for day in np.unique(wall[twice] // _DAY):
        night = twice & (wall // _DAY == day)
        second_pass = np.cumsum(np.diff(wall[night], prepend=-np.inf) < -600)
        if second_pass[-1] != 1:
            fix = f"that hour came twice in {name}, and the order of the rows does not say which it was"
            column.refuse(night, f"{fix}; write the times with their offsets")
        summer[night] = np.where(second_pass, winter[night], summer[night])
    return summer


def _warn_of_clock_change(column: Column, seconds: np.ndarray) -> None:
    steps = np.abs(np.diff(seconds))
    jumps = np.flatnonzero(steps > 3000)
    if 0 < jumps.size <= 2 and steps[jumps].max() < 4200 and np.count_nonzero(steps > 600) == jumps.size:
        warn(
            f"{column.name} jumps by an hour at row {column.rows[jumps[0] + 1]} of {column.source}: "
            "if the clocks changed there, add --time-zone, such as Europe/Berlin"
        )
