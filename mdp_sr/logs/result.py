"""What a replay found, and how the command and the report say it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mdp_sr.logs.streams import length_text
from mdp_sr.policy.policy import ThresholdPolicy

Interval = tuple[float, float]


class Rows(NamedTuple):
    header: list[str]
    rows: list[list[Any]]


@dataclass(frozen=True)
class Replay:
    """A policy's run on a log, beside the model's prediction. Every interval is a 95% one.

    Attributes
    ----------
    parameters, estimated : dict
        The values of all parameters, and the intervals of those that were estimated.
    thresholds : dict
        The policy's, at those values.
    cost, measures, intervals : float, dict, dict
        On the log, with the cost per unit of time; and the interval of each.
    waits : dict or None
        The `mean`, `p50`, `p95`, `p99` and `max` in seconds. If there are none, `notes` says why.
    predicted : dict
        The model's exact `cost` and `measures` at `parameters`, and whether they `converged`. If the solver
        refuses the instance they are NaN, and `notes` says why.
    by_chance, disagrees : dict, list
        Where the cost and each measure would fall on such a log that obeys the model; those that did not.
    table : DataFrame
        What happened beside what was predicted, with a row for the cost and for each measure.
    limits : list of dict
        For each `limit`: its `bound`, the run's `value`, whether that `kept` it, its `miss` as a share of the
        bound (negative if it was kept), and whether the value's interval is `clear` of the bound.
    remedy : dict or None
        If a limit was missed: the best `thresholds` on this log, whether they `kept` the limits, and whether
        the search for them was `exhaustive`.
    tuned, tuned_policy : dict, ThresholdPolicy or None
        The same under `tune`, with their `cost`, `measures`, `waits` and `limits`. `held_out` has all these
        for the levels of each half of the log, on the other half. With `stretches`, a half is tuned in half
        as many, and is judged over the other half as a whole. `worst` has each limit's worst `stretch`.
    findings, notes : list of str
        Where the log departs from the model, whether or not that mattered; and how it was read and used.
    rows, span : int, float
        The log's length: in rows, and in seconds from the first time to the last.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> log = pd.DataFrame({"time": np.random.default_rng(0).exponential(size=2000).cumsum()})
    >>> policy = mdp_sr.ThresholdPolicy.from_formula("admission", "2")
    >>> result = mdp_sr.replay(policy, log, times={"arrival": "time"}, lam=1, mu=1, r=5)
    >>> round(result.predicted["cost"], 4)  # K/2 + r/(K + 1)
    2.6667
    """

    parameters: dict[str, Any]
    estimated: dict[str, Interval]
    thresholds: dict[str, Any]
    cost: float
    measures: dict[str, float]
    waits: dict[str, float] | None
    intervals: dict[str, Interval]
    predicted: dict[str, Any]
    by_chance: dict[str, Interval]
    limits: list[dict[str, Any]]
    disagrees: list[str]
    findings: list[str]
    notes: list[str]
    rows: int
    span: float
    remedy: dict[str, Any] | None = None
    tuned: dict[str, Any] | None = None
    tuned_policy: ThresholdPolicy | None = field(default=None, compare=False)

    @property
    def table(self) -> pd.DataFrame:
        """A row for the cost and for each measure."""
        happened = {"cost": self.cost} | self.measures
        predicted = {"cost": self.predicted["cost"]} | self.predicted["measures"]
        rows = {
            name: (value, *self.intervals[name], predicted[name], name not in self.disagrees)
            for name, value in happened.items()
        }
        return pd.DataFrame(rows.values(), list(rows), ["happened", "low", "high", "predicted", "agrees"])

    def _repr_html_(self) -> str:
        tables = [part for part in passages(self) if isinstance(part, Rows)][1:]
        frames = (pd.DataFrame(rows, columns=header) for header, rows in tables)
        return "".join(frame.to_html(index=False, float_format="{:.4g}".format) for frame in frames)


def passages(result: Replay) -> Iterator[list[str] | Rows]:
    """Paragraphs, as lists of sentences, and tables."""
    yield [f"{result.rows:,} rows over {length_text(result.span)}.", *result.notes]
    intervals = {name: _span_text(*ends) for name, ends in result.estimated.items()}
    rows = [[name, value, intervals.get(name, "not estimated")] for name, value in result.parameters.items()]
    yield Rows(["parameter", "value", "95% interval"], rows)
    yield [f"{key} = {np.asanyarray(level).tolist()}" for key, level in result.thresholds.items()]
    rows = []
    for row in result.table.itertuples():
        chance = _span_text(*result.by_chance[row.Index]) + ("" if row.agrees else "  DISAGREES")
        rows.append([row.Index, row.happened, _span_text(row.low, row.high), row.predicted, chance])
    yield Rows(["", "happened", "95% interval", "predicted", "range by chance"], rows)
    if result.waits:
        yield Rows(["", *result.waits], [["wait, s", *result.waits.values()]])
    yield [*map(_limit_text, result.limits), *([remedy_text(result.remedy)] if result.remedy else [])]
    if result.findings:
        yield ["The log departs from the model:", *(f"  {finding}." for finding in result.findings)]
    if result.tuned:
        yield from _tuning(result.tuned, result.span)


def _span_text(low: float, high: float) -> str:
    ends = (f"{end:.3g}" if abs(end) < 1000 else f"{end:.6g}" for end in (low, high))
    return "-" if np.isnan(low) else " to ".join(ends)


def _limit_text(limit: Mapping[str, Any]) -> str:
    miss = limit["miss"]
    outcome = f"kept, with {abs(miss):.0%} to spare" if limit["kept"] else f"MISSED by {miss:.0%}"
    doubt = "" if limit["clear"] else " The interval holds the bound, so another such log may differ."
    return f"The limit {limit['limit']} was {outcome}.{doubt}"


def _levels_text(found: Mapping[str, Any]) -> str:
    return ", ".join(f"{key} = {formula}" for key, formula in found["formulas"].items())


def _candidates(found: Mapping[str, Any]) -> str:
    noun = "level" if len(found["thresholds"]) == 1 else "choice of levels"
    if any(np.ndim(level) for level in found["thresholds"].values()):
        noun = "shift of the policy's levels"
    return noun if found["exhaustive"] else f"{noun} that was tried"


def remedy_text(found: Mapping[str, Any]) -> str:
    """For the outcome of a search, whether or not it kept the limits."""
    if found["kept"]:
        return f"On this log, {_levels_text(found)} would have kept every limit."
    where = f"in each of {found['stretches']} stretches of" if found["stretches"] > 1 else "on"
    missed = (
        f"{each['limit']} at {each['value']:.3g}"
        + (f" in stretch {each['stretch']}" if each["stretch"] else "")
        for each in found["worst"]
        if each["miss"] > 0
    )
    nearest = f"The nearest, {_levels_text(found)}, misses {' and '.join(missed)}."
    return f"No {_candidates(found)} keeps the limits {where} this log. {nearest}{_unsearched(found)}"


def _unsearched(found: Mapping[str, Any]) -> str:
    if found["exhaustive"]:
        return ""
    other = f"one that is {int(found['radius'])} or more away" if found["radius"] >= 2 else "another"
    return f" There were too many to try them all, so {other} may do better."


def _tuning(tuned: Mapping[str, Any], span: float) -> Iterator[list[str] | Rows]:
    stretches, limited = tuned["stretches"], [*dict.fromkeys(each["measure"] for each in tuned["limits"])]
    where = f" in each of {stretches} stretches of {length_text(span / stretches)}" if stretches > 1 else ""
    aim = f"keeps the limits{where} at less cost" if limited else "costs less"
    claim = f"No {_candidates(tuned)} {aim}.{_unsearched(tuned)}"
    yield [f"Tuned on this log: {_levels_text(tuned)}", claim]
    figures = {"cost": tuned["cost"]} | tuned["measures"]
    figures |= {f"wait_{key}": value for key, value in (tuned["waits"] or {}).items()}
    yield Rows(["", "tuned"], [*map(list, figures.items())])
    rows = []
    for half in tuned["held_out"]:
        values = {each["measure"]: each["value"] for each in half["limits"]}
        worst = max((each["miss"] for each in half["limits"]), default=0)
        outcome = "kept" if half["kept"] else f"MISSED by {worst:.0%}"
        own = half["tuned_on"] + ("" if half["kept_where_tuned"] else " (missed there)")
        rows.append([own, _levels_text(half), half["tested_on"], half["cost"], *values.values()])
        rows[-1].append(outcome if limited else half["least_cost"])
    last = "limits" if limited else "least there"
    yield Rows(["tuned on", "gives", "run on", "cost", *limited, last], rows)
    if limited and stretches == 1:
        yield [
            "Levels that only just keep a limit will miss it on about half of later logs like this one.",
            "For a margin, add --stretches 10, which keeps the limits in each tenth of the log.",
        ]
    elif limited:
        odds = f"{min(len(tuned['thresholds']), stretches)} in {stretches + 1}"
        caution = "Heavier traffic than the log has seen is not covered."
        if not all(half["kept"] for half in tuned["held_out"]):
            caution += " Half of this log was too little to show the rest, so use a longer one if you can."
        yield [
            f"If later traffic is like this, about {odds} stretches of that length will miss a limit.",
            caution,
        ]
