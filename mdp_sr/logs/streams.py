"""All that a log tells of one event, and how to say it."""

from dataclasses import dataclass, field

import numpy as np

from mdp_sr.logs import patterns
from mdp_sr.logs.log import Log
from mdp_sr.logs.moments import BLOCKS, Statistic, dispersion, mean_and_scv

_FEWEST_WINDOWS = 100
# In longest gaps. A Poisson stream of 20 times is absent for longer in one log in a thousand.
_LONGEST_ABSENCE = 4


@dataclass
class Stream:
    what: str
    """Such as "the gaps of arrival"."""
    mean: Statistic
    scv: Statistic
    findings: dict[str, str] = field(default_factory=dict)
    """By the name of a pattern, the evidence for it."""
    bursts: np.ndarray | None = None
    """If the gaps are correlated: the times, with any cycle taken out."""

    def scv_over(self, window: float) -> tuple[Statistic, float]:
        """The index of dispersion of correlated times, and the nearest window in which it can be measured."""
        assert self.bursts is not None
        longest = (self.bursts[-1] - self.bursts[0]) / _FEWEST_WINDOWS
        window = min(max(window, 4 * self.mean.value), longest)
        return dispersion(self.bursts, window, self.mean.without.size), window


def length_text(seconds: float) -> str:
    for unit, size in (("days", patterns.DAY), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:.3g} s"


def streams_of(log: Log) -> dict[str, Stream]:
    blocks = min(BLOCKS, *(patterns.known(values).size - 1 for values in log.events.values()))
    streams = {event: _of_times(log, event, blocks) for event in log.times}
    for event, values in log.durations.items():
        series = patterns.known(values)
        streams[event] = stream = Stream(f"the durations of {event}", *mean_and_scv(series, blocks))
        _look_for_tail(stream, series, log.rows[np.nanargmax(values)])
        _look_for_correlation(stream, series, "correlated durations")
    return streams


def _of_times(log: Log, event: str, blocks: int) -> Stream:
    by_row, rows = log.times[event], log.rows
    times = even = np.sort(patterns.known(by_row))
    stream = Stream(f"the gaps of {event}", *mean_and_scv(log.gaps_of(event), blocks))
    if log.span - np.ptp(times) > _LONGEST_ABSENCE * np.diff(times).max():
        stream.findings["an absence"] = (
            f"{event} comes only in {length_text(np.ptp(times))} of the log's {length_text(log.span)}"
        )
    if cycle := patterns.cycle_of(times):
        even, rate = cycle.evened(times), 1 / stream.mean.value
        rates = rate * cycle.profile
        swing = f"the rate of {event} runs from {rates.min():.3g} to {rates.max():.3g}"
        if cycle.period == patterns.DAY:
            stream.findings["a daily cycle"] = f"{swing} with the hour of the day"
        elif cycle.repeats:
            stream.findings["a cycle, like a daily one"] = f"{swing} every {length_text(cycle.period)}"
        else:
            stream.findings["a drift, as under a daily cycle"] = f"{swing} over the log"
    gaps = np.diff(even)
    if _look_for_correlation(stream, gaps, "correlated gaps"):
        stream.bursts = even
    _look_for_tail(stream, gaps, rows[np.argmax(by_row == times[gaps.argmax() + 1])])
    return stream


def _look_for_correlation(stream: Stream, series: np.ndarray, name: str) -> bool:
    if found := patterns.correlation_of(series):
        stream.findings[name] = (
            f"a sum of {found[0]} of {stream.what} has {found[1]:.3g} times the variance of independent ones"
        )
    return bool(found)


def _look_for_tail(stream: Stream, series: np.ndarray, row: int) -> None:
    if patterns.has_heavy_tail(series):
        factor = series.max() / series.mean()
        stream.findings["a heavy tail"] = (
            f"the longest of {stream.what}, at row {row}, is {factor:,.0f} times their mean"
        )
