"""The values of the operators that bind a variable. Exported code takes the same steps, in the same order."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from mdp_sr.formula.operators import BINDERS, TRUTHS
from mdp_sr.formula.uncompiled import without_opcode

MOST_TERMS = 100_000
"""A longer sum or product is undefined."""
FARTHEST = 2**31
"""So is a crossing with a limit farther from 0."""
PROBES = 96
"""Enough to double out to FARTHEST, and to halve the whole range."""
UNDER_HALF = 0.499999
"""The most that a crossing lies above its level, since a half would round up."""
_BLOCK = 1_000_000

Points = dict[str, np.ndarray]


@functools.lru_cache(maxsize=1024)
def has_loop(formula: Any) -> bool:
    return any(node.op in BINDERS for node in formula.nodes())


@functools.lru_cache(maxsize=1024)
def _variables(formula: Any) -> frozenset[str]:
    return frozenset(node.name for node in formula.nodes() if node.name)


def looped(node: Any, values: Mapping[str, Any], shape: tuple[int, ...]) -> np.ndarray:
    """Of a `let`, a `recurrence` or a `crossing`, or of a `where` that must not run a loop in vain."""
    points = {"": np.empty(math.prod(shape))}
    for key in _variables(node):
        if key in values:
            column = np.asarray(values[key], float)
            points[key] = (column if column.shape == shape else np.broadcast_to(column, shape)).ravel()
    with np.errstate(all="ignore"):
        found = _LOOPS[node.op](points, *node.args)
    return np.where(np.isfinite(found), found, np.nan).reshape(shape)


def _some(points: Points, rows: Any) -> Points:
    return {key: column[rows] for key, column in points.items()}


def _quickly(node: Any, points: Points) -> np.ndarray:
    """Conditions on levels are many and small, so they skip the programs."""
    if node.name and node.name in points:
        return points[node.name]
    if node.op == "number":
        return np.full(points[""].size, node.value)
    if node.op in ("add", "sub") and node.args[1].op == "number":
        return _quickly(node.args[0], points) + node.args[1].value * (1 if node.op == "add" else -1)
    if node.op in TRUTHS:
        return without_opcode(node.op, [_quickly(arg, points) for arg in node.args])
    return _where(points, *node.args) if node.op == "where" else node.evaluate(points)


def _where(points: Points, condition: Any, then: Any, otherwise: Any) -> np.ndarray:
    holds, found = _quickly(condition, points), np.full(points[""].size, np.nan)
    for truth, side in ((1, then), (0, otherwise)):
        if (rows := holds == truth).any():
            found[rows] = _quickly(side, points if rows.all() else _some(points, rows))
    return found


def _let(points: Points, variable: Any, value: Any, body: Any) -> np.ndarray:
    return body.evaluate(points | {variable.name: value.evaluate(points)})


def _recurrence(points: Points, variable: Any, *parts: Any) -> np.ndarray:
    first, last, found = (part.evaluate(points) for part in parts[:3])
    counts = last - first + 1
    is_valid = (counts <= MOST_TERMS) & (first == np.floor(first)) & (last == np.floor(last))
    found, done = np.where(is_valid, found, np.nan), 0
    while (rows := np.flatnonzero(is_valid & (counts > done))).size:
        steps = done + np.arange(min(1 + _BLOCK // rows.size, counts[rows].max() - done))[:, None]
        block = _some(points, rows) | {variable.name: np.minimum(first[rows] + steps, last[rows])}
        ratios, terms = (part.evaluate(block) for part in parts[3:])
        is_due, value = steps < counts[rows], found[rows]
        for ratio, term in zip(np.where(is_due, ratios, 1.0), np.where(is_due, terms, 0.0), strict=True):
            value = value * ratio + term
        found[rows], done = value, done + len(steps)
    return found


def _crossing(points: Points, variable: Any, low: Any, high: Any, margin: Any) -> np.ndarray:
    def margin_at(rows: np.ndarray, levels: np.ndarray) -> np.ndarray:
        return _quickly(margin, _some(points, rows) | {variable.name: levels})

    return crossing(margin_at, np.ceil(low.evaluate(points)), np.floor(high.evaluate(points)))


def crossing(margin: Callable[..., np.ndarray], low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Bisection, with probes that leave 0 by doubling: a margin may overflow far past its crossing."""
    is_valid = (low >= -FARTHEST) & (low <= high) & (high <= FARTHEST)
    under, over, start = low - 1, np.where(is_valid, high, np.nan), np.minimum(np.maximum(0, low), high)
    lack, excess, reach = np.full(low.size, -1.0), np.zeros(low.size), 1.0
    while (rows := np.flatnonzero(over - under > 1)).size:
        middle = np.floor((under[rows] + over[rows]) / 2)
        probe = np.minimum(np.maximum(middle, start[rows] - reach), start[rows] + reach)
        found, reach = margin(rows, probe), 2 * reach
        for end, value, side in ((over, excess, found >= 0), (under, lack, found < 0)):
            end[rows[side]], value[rows[side]] = probe[side], found[side]
        over[rows[np.isnan(found)]] = np.nan
    return np.where(under < low, over, over + np.minimum(0.5 - excess / (excess - lack), UNDER_HALF))


_LOOPS: dict[str, Callable[..., np.ndarray]] = {
    "where": _where,
    "let": _let,
    "recurrence": _recurrence,
    "crossing": _crossing,
}
