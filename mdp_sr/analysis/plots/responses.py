"""How a policy responds: to its parameters, to wrong estimates, and over time."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mdp_sr.analysis import domain
from mdp_sr.analysis.domain import Point
from mdp_sr.analysis.plots import style
from mdp_sr.policy import Policy, ThresholdPolicy
from mdp_sr.policy.front import STATISTICS
from mdp_sr.policy.policy import require_policy
from mdp_sr.runtime import InputError, match_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_BARS = 15
_MOST_LINES = 8


def tornado(
    policy: ThresholdPolicy,
    at: Point | None = None,
    *,
    threshold: str | None = None,
    change: float = 20,
    ax: Axes | None = None,
) -> Axes:
    """Draw the formula's value when each parameter alone is lower and higher.

    Parameters
    ----------
    policy : ThresholdPolicy
    at : mapping, default a typical instance
        A curve's state is by default one above its lowest.
    threshold
        Which one, if there are several.
    change
        In per cent.
    ax : Axes, default new ones

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = mdp_sr.plots.tornado(mdp_sr.ThresholdPolicy.from_formula("n-policy", "sqrt(K*lam/h)"))
    """
    domain.require_levels(policy, "a tornado plot")
    if not 0 < change < 100:
        raise InputError(f"change must be a percentage between 0 and 100, got {change}")
    key = domain.threshold_named(policy, threshold)
    point = domain.with_states(policy, key, domain.point_or_typical(policy, at))
    formula, parameters = policy.expanded[key], policy.signature.parameters
    if np.isnan(base := float(formula.evaluate(point))):
        raise InputError(f"the formula for {key} is undefined at that point: use other values")
    moves = {}
    for name in (name for name in formula.names if name in parameters):
        ends = point[name] * (1 + np.array([-change, change]) / 100)
        values = formula.evaluate(point | {name: ends})
        moves[name] = np.where(domain.is_valid(parameters[name], ends), values - base, np.nan)
    names = sorted(moves, key=lambda name: np.abs(np.nan_to_num(moves[name])).sum())[-_MOST_BARS:]

    ax = style.axes(ax)
    for side, (colour, word) in enumerate([(style.BLUE, "lower"), (style.RED, "higher")]):
        widths = np.array([moves[name][side] for name in names])
        rows = np.arange(len(names)) + 0.17 - 0.34 * side
        ax.barh(rows, np.nan_to_num(widths), 0.34, base, color=colour, label=f"{change:g}% {word}")
        for row in rows[np.isnan(widths)]:
            ax.text(base, row, " no value", color=colour, fontsize="small", va="center")
    ax.axvline(base, color="black", linewidth=0.8)
    ax.use_sticky_edges = False
    ax.set_yticks(range(len(names)), [style.literal(name, 24) for name in names])
    ax.set_xlabel(style.literal(f"value of the formula for {key}"))
    style.legend(ax)
    return ax


def misestimation(costs: pd.DataFrame, *, statistic: str = "mean", ax: Axes | None = None) -> Axes:
    """Draw E_r against the error in each parameter.

    Parameters
    ----------
    costs
        The table of `misestimation_cost`.
    statistic
        "median", "p95", "mean" or "max".
    ax : Axes, default new ones

    Returns
    -------
    Axes

    Examples
    --------
    >>> policy = mdp_sr.ThresholdPolicy.from_formula("admission", "r*(mu - lam)/h")
    >>> ax = mdp_sr.plots.misestimation(mdp_sr.misestimation_cost(policy, at={"lam": 5, "mu": 10}))
    """
    statistic = match_name(statistic, STATISTICS, "statistic")
    if not (isinstance(costs, pd.DataFrame) and {"parameter", "error", "cases", statistic} <= set(costs)):
        raise InputError(
            f"this plots the table from misestimation_cost(policy), got a {type(costs).__name__}"
        )
    if costs.empty:
        raise InputError("the table is empty, since the formula uses no parameter: there is nothing to plot")
    ax = style.axes(ax)
    for number, (name, rows) in enumerate(costs.sort_values("error").groupby("parameter")):
        look: dict[str, Any] = {"marker": "os^vD"[number % 5], "markersize": 4, "color": style.colour(number)}
        ax.plot(rows["error"], rows[statistic], label=style.literal(name), **look)
    style.log_scale(ax, "y", costs[statistic])
    style.note_infinite(ax, np.isinf(costs[statistic]), "points")
    lead = f"{statistic} " if (costs["cases"] > 1).any() else ""
    ax.set(xlabel="error of the estimate, per cent", ylabel=lead + style.ER_LABEL)
    style.legend(ax)
    return ax


def trajectory(
    policy: Policy,
    start: Any = None,
    *,
    names: Iterable[str] | None = None,
    seed: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """Draw one episode on a simulator. Variables whose sizes differ widely are each divided by their largest.

    Parameters
    ----------
    policy : IndexPolicy or DirectPolicy
    start : mapping or array, default a random training start
    names
        Which state and action variables to draw, or the reward "r".
    seed : int
    ax : Axes, default new ones

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = mdp_sr.plots.trajectory(mdp_sr.IndexPolicy.from_formula("lp", "(-y - v)*a"), {"y": 1, "v": 0})
    """
    require_policy(policy)
    episode = policy.trajectory(start, seed=seed)
    if names is None:
        used = {name for formula in policy.formulas.values() for name in formula.names}
        names = [*sorted(policy.states, key=lambda name: name not in used)[:_MOST_LINES], *policy.actions]
    given = [names] if isinstance(names, str) else names
    shown = [match_name(name, episode.columns, "variable") for name in given]
    sizes = episode[shown].abs().max().replace(0, np.nan)
    scaled = sizes.max() > 30 * sizes.min()
    ax = style.axes(ax)
    for number, name in enumerate(shown):
        scale = sizes[name] if scaled and sizes[name] > 0 else 1
        dots: dict[str, Any] = {} if name in policy.states else {"linestyle": "", "marker": "."}
        label = style.literal(name if scale == 1 else f"{name} / {scale:.3g}")
        ax.plot(episode[name] / scale, color=style.colour(number), label=label, **dots)
    ax.set_xlabel("step")
    style.whole_ticks(ax.xaxis)
    style.legend(ax)
    return ax
