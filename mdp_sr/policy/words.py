"""A policy in plain words, for the report and for the head of exported code."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from mdp_sr.formula.names import one_line
from mdp_sr.policy.front import RelativeError


class Wording(NamedTuple):
    """What a form says of one formula."""

    symbol: str
    """What to call the formula's value."""
    rule: str
    small_print: str
    notes: list[str]
    """All of it with the formula, as labelled lines."""


EXACT = "This gave every optimal threshold that it was tried on."
OWN = "this policy"
YOUR_RULE = "your rule"
GPLEARN = "gplearn"
BEST_FIXED = "best fixed threshold of each instance"
OFTEN = 1e-3
"""The largest error of a curve is sought in the states that take at least this share of the time."""
ALL_SEEING = "all-seeing optimum, a bound"
RESERVED_LABELS = (OWN, "this formula", GPLEARN, BEST_FIXED, ALL_SEEING)
BEST_RULE = "the best rule of its form that sees only what it may and keeps any limits"
LIMIT_FIGURES = (
    "missed: the instances that miss the limit; worst_miss: how far past its bound the worst one is; "
    "safety_cost: the mean E_r of those that keep it. A negative E_r may come from a miss."
)


def model_title(name: str | None) -> str:
    return one_line((name or "a table").removeprefix("user:"))


def ranges_in_words(ranges: Mapping[str, tuple[float, float]]) -> list[str]:
    return [
        one_line(f"{text} = {low:g}" if low == high else f"{text} from {low:g} to {high:g}")
        for text, (low, high) in ranges.items()
    ]


def er_in_words(er: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {round(value, 6) + 0:.3g}" for name, value in er.items())


def relative_error_in_words(error: RelativeError | None) -> list[str]:
    summaries = error.summaries.items() if error else ()
    lines = [f"Relative error, per cent, on {where}: {er_in_words(figures)}." for where, figures in summaries]
    return lines + (error.notes if error else [])


def errors_in_words(wrong: Mapping[str, float], has_curve: bool) -> list[str]:
    """Sentences for `Evaluation.wrong_thresholds`."""

    def amount(statistic: str) -> str:
        levels, share = wrong[f"{statistic}_levels"], wrong[f"{statistic}_percent"]
        percent = f"{share:.3g}" if share < 100 else f"{share:,.0f}"
        return f"{levels:,.0f} {'level' if levels == 1 else 'levels'} ({percent}%)"

    if not wrong["share"]:
        return ["No threshold is wrong."]
    if not round(wrong["share"], 4):
        lines = ["Under 0.0001% of the thresholds are wrong."]
    else:
        share = f"{wrong['share']:.3g}% of the thresholds are wrong"
        lines = [f"{share}: typically by {amount('median')}, and at most by {amount('max')}."]
    if has_curve:
        lines.append(
            "States count by the time that the optimal policy spends in them. "
            f"The largest error leaves out those under {OFTEN:.1%}."
        )
    return lines


def point_in_words(point: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={numbers_in_words(value)}" for name, value in point.items())


def numbers_in_words(value: Any) -> str:
    """A number, or a list of them as the command line takes it, with the middle of a long one left out."""
    texts = [f"{number:.4g}" for number in np.ravel(value)]
    return ",".join(texts if len(texts) <= 8 else [*texts[:4], "...", texts[-1]])
