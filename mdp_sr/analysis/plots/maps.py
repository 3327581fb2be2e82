"""The optimal policy as a map, with the formula drawn over it."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from mdp_sr.analysis import domain
from mdp_sr.analysis.domain import Point
from mdp_sr.analysis.plots import style
from mdp_sr.analysis.plots.index_map import index_map
from mdp_sr.analysis.plots.queue_map import queue_map
from mdp_sr.forms import Failure, Solution, solve_many
from mdp_sr.forms.controls import Controls
from mdp_sr.forms.threshold import ThresholdForm
from mdp_sr.models import Model
from mdp_sr.policy import Policy, ThresholdPolicy, ranges_of
from mdp_sr.policy.model_forms import Output
from mdp_sr.policy.policy import require_policy
from mdp_sr.policy.words import point_in_words
from mdp_sr.runtime import InputError, MdpSrWarning, match_name
from mdp_sr.solver.methods import policy_iteration

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LEVEL, _SHARE = "the level", "its share"  # No state variable can have these names.
_SWEEP_POINTS = 41
_SWEEP_FACTOR = 4
_LEAST_STATES = 20
_UNSEEN = 1e-9
"""The share of time that the optimal policy may spend outside the view."""


class _Optimal(NamedTuple):
    places: np.ndarray
    levels: np.ndarray
    """NaN where there is no threshold within the solver's reach."""
    visited: np.ndarray
    acts: dict[int, tuple[np.ndarray, np.ndarray]]
    """By place where the optimum may be no threshold policy: the states, and whether it acts in each."""


def policy_map(
    policy: Policy,
    at: Point | None = None,
    *,
    threshold: str | None = None,
    along: str | tuple[str, str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Shade where the optimal policy acts, and draw the formula over it. Without the model, draw that alone.

    For queues or a simulator, colour the action over one or two state variables instead.

    Parameters
    ----------
    policy : Policy
    at : mapping, default a typical instance of the design
        The parameters, and the states that are not drawn.
    threshold
        Which one to draw or, for a direct policy, which action variable.
    along
        The horizontal axis: by default the curve's state variable, or the parameter that moves a single
        number most. For an action, the state variables, such as ("n[0]", "n[2]").
    ax : Axes, default new ones

    Returns
    -------
    Axes

    Examples
    --------
    >>> policy = mdp_sr.ThresholdPolicy.from_formula("n-policy", "sqrt(2*K*lam*(1 - rho)/h)")
    >>> ax = mdp_sr.plots.policy_map(policy, {"lam": 0.5, "mu": 1, "h": 1, "K": 50}, along="K")
    """
    require_policy(policy)
    if policy.signature.each:
        return queue_map(policy, at or {}, along, ax)
    draw: Any = _level_map if policy.signature.outputs else index_map
    return draw(policy, at or {}, along, ax, threshold)


def _level_map(
    policy: ThresholdPolicy, at: Point, along: Any, ax: Axes | None, threshold: str | None
) -> Axes:
    key = domain.threshold_named(policy, threshold)
    output, signature = policy.signature.outputs[key], policy.signature
    point = domain.with_states(policy, key, domain.point_or_typical(policy, at))
    if along:
        name = match_name(str(along), [*signature.parameters, *output.over], "axis")
    else:
        name = output.over[0] if output.over else _strongest(policy, key, point)
    places = _states(policy, name, point) if name in output.over else _sweep(policy, name, point)
    optimal = _optimal(policy, key, name, places, point) if policy.has_model else None
    whole = name in output.over or signature.parameters[name].integer
    places, shown = (places, places) if optimal is None else (optimal.places, optimal.places[optimal.visited])
    fine = np.linspace(places[0], places[-1], 2000)
    steps = places if whole else fine
    levels = policy.levels_at(key, point | {name: steps})
    heights = levels[(shown[0] <= steps) & (steps <= shown[-1])]
    limits = _limits(heights if optimal is None else np.append(heights, optimal.levels[optimal.visited]))

    ax = style.axes(ax)
    if optimal is not None:
        _draw_optimal(ax, output, optimal, limits, whole)
    ax.plot(fine, policy.expanded[key].evaluate(point | {name: fine}), color=style.RED, label="formula")
    dots: dict[str, Any] = {"linestyle": "", "marker": "o", "markersize": min(3.5, max(1, 130 / len(shown)))}
    ax.plot(steps, levels, color="black", linewidth=0.8, label="formula, rounded", **(dots if whole else {}))
    if shown[0] < shown[-1]:
        ax.set_xlim(shown[0] - 0.5 * whole, shown[-1] + 0.5 * whole)
    vertical = style.axis_label(signature, output.on) if output.on else style.literal(key)
    ax.set(ylim=limits, xlabel=style.axis_label(signature, name), ylabel=vertical)
    ax.locator_params("x", nbins=6, integer=whole)
    style.whole_ticks(ax.yaxis)
    style.legend(ax)
    return ax


def _strongest(policy: ThresholdPolicy, key: str, point: dict[str, float]) -> str:
    """The parameter that moves the formula most within its tested range."""
    parameters = policy.signature.parameters
    names = domain.analysed_names(policy, key) or [name for name in parameters if name in point]

    def effect(name: str) -> float:
        values = policy.expanded[key].evaluate(point | {name: _sweep(policy, name, point)})
        if not np.isfinite(values).any():
            return 0
        return float(np.ptp(np.nan_to_num(values, nan=np.nanmean(values))))

    if not names:
        raise InputError("there is no parameter or state variable to draw along: use predict")
    return max(names, key=lambda name: round(effect(name), 9))


def _states(policy: ThresholdPolicy, name: str, point: Point) -> np.ndarray:
    low, high = domain.state_span(policy, name, point)
    return np.arange(low, min(high, low + 10_000) + 1)


def _sweep(policy: ThresholdPolicy, name: str, point: dict[str, float]) -> np.ndarray:
    """Values of one parameter around the point, as far as the tested range goes."""
    signature, start = policy.signature, point[name]
    ranges = policy.tested_ranges or ranges_of(
        signature, policy.formulas.values(), domain.design_of(policy).instances()
    )
    ends = (
        ranges.get(name, (0, 1))
        if start <= 0 or policy.model is None
        else (start / _SWEEP_FACTOR, start * _SWEEP_FACTOR)
    )
    values = np.linspace(min(start, *ends), max(start, *ends), 2000)
    valid = inside = domain.is_valid(signature.parameters[name], values)
    for text, (low, high) in ranges.items():
        quantity = signature.quantity(text)
        if name in quantity.names and set(quantity.names) <= set(point):
            low, high = (low, high) if low < high else sorted((0.8 * low, 1.25 * low))
            here, there = quantity.evaluate(point), quantity.evaluate(point | {name: values})
            inside = inside & (there >= min(low, here)) & (there <= max(high, here))
    kept = values[inside if inside.sum() > 1 else valid]
    places = np.linspace(kept[0], kept[-1], _SWEEP_POINTS)
    return np.unique(np.ceil(places)) if signature.parameters[name].integer else places


def _optimal(policy: ThresholdPolicy, key: str, name: str, places: np.ndarray, point: Point) -> _Optimal:
    model = policy.load_model()
    instance = {parameter: point[parameter] for parameter in model.parameters if parameter in point}
    table = pd.DataFrame(instance | {name: places} if name in instance else [instance])
    with warnings.catch_warnings(action="ignore" if name in instance else "default", category=MdpSrWarning):
        results = solve_many(model, table, jobs=1)
    if len(causes := [result.cause for result in results if isinstance(result, Failure)]) == len(results):
        raise InputError(causes[0])

    def rows_of(solution: Solution) -> pd.DataFrame:
        curve = solution.curves[key]
        level = np.where(curve.found, curve.onset, np.nan)
        rows = pd.DataFrame({_LEVEL: level, _SHARE: curve.probability} | curve.over)
        return rows[(rows[others] == [point[other] for other in others]).all(axis=1)] if others else rows

    others = [state for state in policy.signature.outputs[key].over if state != name]
    parts = [rows_of(result) if isinstance(result, Solution) else pd.DataFrame() for result in results]

    def acts_at(places: np.ndarray) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        acts = {}
        for number, (values, result) in enumerate(zip(table.to_dict("records"), results, strict=True)):
            if isinstance(result, Solution) and result.exceptions and policy.signature.outputs[key].on:
                states, row_at = _optimal_actions(model(**values), result, key)
                for place in [number] if name in instance else range(len(places)):
                    acts[place] = states, row_at({**point, name: places[place]})
        return acts

    if name in instance:
        levels = np.array([part[_LEVEL].iloc[0] if len(part) else np.nan for part in parts])
        return _Optimal(places, levels, np.ones(len(places), bool), acts_at(places))
    if parts[0].empty:
        raise InputError(f"the optimal policy is not known at {point_in_words(point)}: use lower states")
    rows = parts[0].sort_values(name)
    shares = rows[_SHARE].to_numpy() / max(rows[_SHARE].sum(), 1e-300)
    visited = (shares.cumsum() > _UNSEEN) & (shares[::-1].cumsum()[::-1] > _UNSEEN)
    visited[visited.argmax() :][: _LEAST_STATES + 1] = True
    places = rows[name].to_numpy(float)
    return _Optimal(places, rows[_LEVEL].to_numpy(), visited, acts_at(places))


def _optimal_actions(
    instance: Model, solution: Solution, key: str
) -> tuple[np.ndarray, Callable[[Point], np.ndarray]]:
    """The values of a threshold's variable and, for a point of its curve, where its action is optimal."""
    system = Controls(instance, solution.truncation)
    form = system.forms[key]
    assert isinstance(form, ThresholdForm)
    chosen = policy_iteration(system.problem, system.decisions(solution.levels)).chosen
    acts = np.isin(chosen[form.decision][form.cells], form.options)[:, :: form.sign]
    acts = acts.reshape(len(acts), -1, form.width).mean(axis=2) >= 0.5
    states = np.arange(form.axis.low, form.axis.high + 1)
    kept = (form.axis.inner[0] <= states) & (states <= form.axis.inner[1])

    def row_at(point: Point) -> np.ndarray:
        distance = sum(np.abs(column - point[name]) for name, column in system.grids[key].items())
        return acts[np.argmin(distance), kept]

    return states[kept], row_at


def _limits(levels: np.ndarray) -> tuple[float, float]:
    known = levels[np.isfinite(levels)].clip(-1e15, 1e15)
    low, high = (known.min(), known.max()) if known.size else (0, 1)
    margin = 1.5 + 0.15 * (high - low)
    return (-0.5 if 0 <= low <= 3 * margin else low - margin), high + margin


def _draw_optimal(
    ax: Axes, output: Output, optimal: _Optimal, limits: tuple[float, float], cells: bool
) -> None:
    """With `cells`, a state is a square around its whole numbers, so a level lies just inside the shade."""
    places, above = optimal.places, output.direction == "above"
    half = (places[1] - places[0]) / 2 if len(places) > 1 else 0.5
    edges = np.concatenate([[places[0] - half], (places[1:] + places[:-1]) / 2, [places[-1] + half]])
    if output.direction == "argument":
        ax.stairs(optimal.levels, edges, baseline=None, color=style.BLUE, lw=2.5, alpha=0.6, label="optimal")
        return
    border = optimal.levels + cells * (-0.5 if above else 0.5)
    known = np.append(border[np.isfinite(border)], limits)
    far = known.max() + 1 if above else known.min() - 1
    label = style.literal(f"optimal to {output.action}")
    border[list(optimal.acts)] = np.nan
    ax.stairs(np.nan_to_num(border, nan=far), edges, baseline=far, fill=True, color=style.PALE, label=label)
    for place, (states, acts) in optimal.acts.items():
        first, past = np.flatnonzero(np.diff(acts, prepend=False, append=False)).reshape(-1, 2).T
        width, bottoms = np.diff(edges)[place], states[first] - 0.5
        ax.bar(edges[place], past - first, width, bottoms, align="edge", color=style.PALE)
    ax.stairs(border, edges, baseline=None, color=style.BLUE, linewidth=0.8)
