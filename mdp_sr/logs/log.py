"""A log: the times and the durations of events, in seconds, with its rows in the order of time."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from mdp_sr.logs.columns import Columns
from mdp_sr.logs.patterns import coarse_tick, known
from mdp_sr.runtime import InputError, warn
from mdp_sr.tables.durations import unit_named
from mdp_sr.tables.reading import Source
from mdp_sr.tables.times import Hints, denoised

FEWEST_ROWS = 3


@dataclass(frozen=True)
class Log:
    times: dict[str, np.ndarray]
    """By event, for each row: the seconds since the first time. NaN where the row is of another event."""
    durations: dict[str, np.ndarray]
    rows: np.ndarray
    """Each row's number in the file."""
    ticks: dict[str, float]
    """By event, the step of its times if they are coarsely rounded."""
    notes: tuple[str, ...]
    """How the columns were read."""
    fill: bool
    """Whether a request with no duration may borrow another's."""

    @property
    def events(self) -> dict[str, np.ndarray]:
        return self.times | self.durations

    @property
    def span(self) -> float:
        return float(np.fmax.reduce([*map(np.fmax.reduce, self.times.values())]))

    def means_by_stretch(self, count: int, without: bool = False) -> list[dict[str, float]]:
        """For each equal stretch of time, or the log `without` it: each event's mean over the whole log's.

        That is NaN where the event has no row.
        """

        def sums(times: np.ndarray, weights: np.ndarray) -> np.ndarray:
            both = ~np.isnan(times + weights)
            own = np.histogram(times[both], count, (0, self.span), weights=weights[both])[0]
            return own.sum() - own if without else own

        came, factors = np.fmin.reduce([*self.times.values()]), {}
        length = self.span / count * (count - 1 if without else 1)
        for event, values in self.events.items():
            is_timed = event in self.times
            rows = sums(values if is_timed else came, 0 * values + 1)
            total = length if is_timed else sums(came, values)
            factors[event] = total / np.where(rows > 0, rows, np.nan) / self.mean_of(event)
        return [dict(zip(factors, each, strict=True)) for each in zip(*factors.values(), strict=True)]

    def mean_of(self, event: str) -> float:
        """Of its gaps or its durations."""
        if (values := known(self.events[event])).size < 2:
            return np.nan
        return float((self.gaps_of(event) if event in self.times else values).mean())

    def gaps_of(self, event: str) -> np.ndarray:
        """The time in which only other events came, before its first and after its last, is one more gap."""
        times = np.sort(known(self.times[event]))
        start = min(np.fmin.reduce(values, initial=np.inf) for values in self.times.values())
        gaps, ends = np.diff(times), (times[0] - start, self.span - times[-1])
        return np.append(gaps, sum(ends)) if max(ends) > gaps.min() else gaps

    def halves(self) -> tuple["Log", "Log"]:
        """With as many rows in each. Their times start from 0."""

        def part(rows: slice) -> "Log":
            start = min(np.fmin.reduce(values[rows], initial=np.inf) for values in self.times.values())
            times = {event: values[rows] - start for event, values in self.times.items()}
            durations = {event: values[rows] for event, values in self.durations.items()}
            return replace(self, times=times, durations=durations, rows=self.rows[rows])

        return part(slice(middle := self.rows.size // 2)), part(slice(middle, None))

    def spread(self, rng: np.random.Generator) -> "Log":
        """With coarsely rounded times spread at random over their step."""
        times, notes = dict(self.times), list(self.notes)
        for event, tick in self.ticks.items():
            times[event] = times[event] + tick * rng.random(self.rows.size)
            notes.append(
                f"The times of {event} are rounded to {tick:g} s, and are spread at random over that step. "
                "If equal ones did come at once, add --no-spread."
            )
        return replace(self, times=times, notes=tuple(notes))


def read_log(
    source: Source,
    times: Mapping[str, str],
    durations: Mapping[str, str],
    strangers: Mapping[str, Collection[str]] | None = None,
    *,
    time_unit: str | None = None,
    duration_unit: str | None = None,
    time_format: str | None = None,
    time_zone: str | None = None,
    fill: bool = False,
) -> Log:
    """`times` and `durations` give a column for each event. With `fill`, a duration may be empty.

    `strangers` has, for an event with durations, the timed events whose rows are none of its business.
    """
    hints = Hints(unit_named(time_unit, "time unit"), time_format, time_zone)
    unit = unit_named(duration_unit, "duration unit")
    columns = Columns(source, times.values(), durations.values(), hints, unit)
    first = columns.first_of(next(iter(times.values())))
    if first.rows.size < FEWEST_ROWS:
        raise InputError(f"{first.source} has {first.rows.size} rows: give a log of {FEWEST_ROWS} or more")

    _refuse_shared_rows(columns, times)
    stamps = {event: columns.times(text) for event, text in times.items()}
    origin = min(stamp.origin for stamp, _ in stamps.values())
    seconds = {
        event: denoised(at.seconds + shift + (at.origin - origin), *(each for each, _ in stamps.values()))
        for event, (at, shift) in stamps.items()
    }
    earliest = np.fmin.reduce(list(seconds.values()))
    kept = np.any([*map(columns.rows_of, times.values())], axis=0)
    if (wrong := np.isnan(earliest) & kept).any():
        empty = columns.first_of(next(iter(times.values())), wrong)
        empty.refuse(wrong, "every row needs a time; fill it in, or delete the row")
    if count := np.count_nonzero(~kept):
        columns.notes.append(f"Rows of no event are left out: {count:,}, from row {first.rows[~kept][0]} on.")
    for event, values in seconds.items():
        if known(values).size < FEWEST_ROWS or np.nanmin(values) == np.nanmax(values):
            raise InputError(f"{times[event]} of {first.source} has too few different times: add rows")

    lengths = {}
    for event, name in durations.items():
        others = (strangers or {}).get(event, ())
        came = [~np.isnan(values) for timed, values in seconds.items() if timed not in others]
        own = columns.rows_of(name) & np.any(came, axis=0)
        lengths[event] = np.where(own, columns.durations(name), np.nan)
        if (wrong := own & _lacking(lengths[event], seconds.values())).any():
            column = columns.first_of(name, wrong)
            if not fill:
                column.refuse(wrong, "give the duration, or add --fill to draw one from the other rows")
            columns.notes.append(f"{column.naming(wrong)}: the run draws such durations from the other rows.")
        if known(lengths[event]).size < FEWEST_ROWS or not np.nansum(lengths[event]):
            raise InputError(f"{name} of {first.source} is nearly all 0 or empty: name another column")

    shortest = min((float(np.nanmean(each)) for each in lengths.values()), default=0.0)
    ticks = {
        event: max(coarse_tick(each, shortest) or 0 for each in (stamp.seconds, seconds[event]))
        for event, (stamp, _) in stamps.items()
    }
    order = np.flatnonzero(kept)[_in_order_of(earliest[kept])]
    _warn_of_hole(earliest[order], first.rows[order], first.source)
    return Log(
        {event: values[order] - earliest[order[0]] for event, values in seconds.items()},
        {event: values[order] for event, values in lengths.items()},
        first.rows[order],
        {event: tick for event, tick in ticks.items() if tick},
        tuple(columns.notes),
        fill,
    )


def _refuse_shared_rows(columns: Columns, times: Mapping[str, str]) -> None:
    for one, other in combinations(times, 2):
        if (shared := columns.shared_rows(times[one], times[other])).any():
            column = columns.first_of(times[one])
            raise InputError(
                f"{one} and {other} would both get row {column.rows[shared][0]} of {column.source}, of "
                f"{np.count_nonzero(shared):,} such: say which rows are whose, as in "
                f'--times "{one}={column.name} if class=gold" --times "{other}={column.name} if class!=gold"'
            )


def _lacking(lengths: np.ndarray, times: Iterable[np.ndarray]) -> np.ndarray:
    """The rows that need a duration and have none. An event that has none in any row needs none."""
    empty, of_events = np.isnan(lengths), [~np.isnan(values) for values in times]
    return empty & np.any([rows & (rows & ~empty).any() for rows in of_events], axis=0)


def _warn_of_hole(times: np.ndarray, rows: np.ndarray, source: str) -> None:
    """A placeholder such as 1970-01-01 reads as a valid time, and would ruin the rate."""
    gaps = np.diff(times)
    if gaps.size >= 100 and gaps[at := gaps.argmax()] > gaps.sum() / 2:
        warn(
            f"most of the time in {source} passes between rows {rows[at]} and {rows[at + 1]}, which lowers "
            "the rate: mend a wrong time there, or replay the two parts apart"
        )


def _in_order_of(times: np.ndarray) -> np.ndarray:
    """Rows of equal times keep the file's order: from the bottom up, if it has the newest first."""
    if (np.diff(times) <= 0).all():
        return np.arange(times.size)[::-1]
    return np.argsort(times, kind="stable")
