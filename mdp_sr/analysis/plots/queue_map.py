"""The queue that an index picks, as a map over two states, with the optimal choice where that differs."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mdp_sr.analysis import domain
from mdp_sr.analysis.domain import Point
from mdp_sr.analysis.plots import style
from mdp_sr.forms import Failure, solve_many
from mdp_sr.forms.controls import Controls
from mdp_sr.models import Model, model_of
from mdp_sr.policy.inputs import match_input
from mdp_sr.runtime import InputError, MdpSrWarning, match_name, warn
from mdp_sr.solver.methods import policy_iteration
from mdp_sr.solver.space import first_truncation, open_sides, space_of, widened

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SPAN = 12
_MOST_OPEN_SIDES = 4
"""With more, solving for a picture would take minutes."""


def queue_map(policy: Any, at: Point, along: Any, ax: Axes | None) -> Axes:
    signature = policy.signature
    point = _point(policy, at)
    count = len(point[signature.each[0]])
    cells = {
        f"{name}[{queue}]" if name in signature.each else name: (name, queue)
        for name in sorted(signature.variables, key=lambda name: name not in signature.each)
        for queue in range(count if name in signature.each else 1)
    }
    given = list(cells)[:2] if along is None else along if isinstance(along, tuple | list) else [along]
    if len(axes := list(dict.fromkeys(match_name(str(axis), cells, "state") for axis in given))) != 2:
        raise InputError(
            f"a map of choices has two axes, got {', '.join(axes)}: give along={tuple(cells)[:2]}"
        )
    bounds = {
        name: [np.broadcast_to(end, count) for end in domain.state_bounds(policy, name, point)]
        for name in signature.variables
    }
    lines = [_span(*(end[queue] for end in bounds[name])) for name, queue in map(cells.__getitem__, axes)]
    grids = [grid.ravel() for grid in np.meshgrid(*lines)]
    values = {
        name: np.full((grids[0].size, count), point.get(name, np.clip(0, *ends)), float)
        for name, ends in bounds.items()
    }
    for (name, queue), grid in zip(map(cells.__getitem__, axes), grids, strict=True):
        values[name][:, [queue] if name in signature.each else slice(None)] = grid[:, None]
    with warnings.catch_warnings(action="ignore", category=MdpSrWarning):  # A corner may be untested.
        choice = policy.decide(point | {n: v if n in signature.each else v[:, 0] for n, v in values.items()})
    taken = np.array([*map(_label, choice.action, choice.argument.tolist())])
    better = np.full(taken.size, "")
    if policy.has_model:
        instance = policy.load_model()(**{name: point[name] for name in signature.parameters})
        states = {cell: values[name][:, queue] for cell, (name, queue) in cells.items()}
        try:
            better = _better(instance, states, taken)
        except InputError as error:
            warn(f"the optimal choices are left out: {error}", stacklevel=3)

    ax = style.axes(ax)
    _draw(ax, lines, grids, taken, better)
    for side, axis in zip("xy", axes, strict=True):
        label = signature.label(cells[axis][0])
        ax.set(**{f"{side}label": style.literal(f"{axis}: {label}" if label else axis)})
    return ax


def _span(low: float, high: float) -> np.ndarray:
    first = min(-_SPAN // 2, high - _SPAN) if np.isinf(low) else low
    return np.arange(first, min(high, first + _SPAN) + 1, dtype=float)


def _point(policy: Any, at: Point) -> dict[str, Any]:
    """Parameters that have neither a value nor a default come from a typical instance."""
    signature = policy.signature
    named = {match_input(str(name), signature.names, "name"): value for name, value in at.items()}
    missing = [key for key, p in signature.parameters.items() if key not in named and p.default is None]
    if missing or not any(np.ndim(named.get(name, 0)) for name in signature.each):
        typical = domain.typical_instance(domain.design_of(policy).instances())
        named |= {key: typical[key] for key in missing or typical.keys() - named.keys()}
    return domain.checked_point(policy, named)


def _label(action: str, argument: int | None) -> str:
    return action if argument is None else f"{action} {argument}"


def _better(instance: Model, states: dict[str, np.ndarray], taken: np.ndarray) -> np.ndarray:
    """In each state, the optimal choice if it is better than the one `taken`, and otherwise nothing."""
    if len(open_sides(first_truncation(instance))) > _MOST_OPEN_SIDES:
        raise InputError(f"{len(instance.queues)} queues are too many to solve")
    (solution,) = solve_many(model_of(instance), pd.DataFrame([instance.values]), jobs=1)
    if isinstance(solution, Failure):
        raise InputError(solution.cause)
    # The edge of the truncation distorts the choices near it, so keep it well away from the view.
    source = space_of(solution.truncation)
    reach = {
        (name, sign): int(np.abs(states[name] - source.axes[name].start).max()) + _SPAN
        for name, sign in source.truncated
    }
    system = Controls(instance, widened(solution.truncation, reach))
    problem, space, (form,) = system.problem, system.space, system.forms.values()
    optimum = policy_iteration(problem, system.carried(solution.levels, source))
    rows = sum(
        (states[name].astype(int) - axis.low) * space.stride[name] for name, axis in space.axes.items()
    )
    options = list(problem.options_of(form.decision))
    labels = np.array([_label(problem.names[option], problem.arguments[option]) for option in options])
    values = optimum.values[options][:, rows]
    own, best = np.where(labels[:, None] == taken, values, np.inf).min(axis=0), values.min(axis=0)
    worse = own > best + 1e-9 * np.abs(best)
    return np.where(worse, labels[values.argmin(axis=0)], "")


def _draw(
    ax: Axes, lines: list[np.ndarray], grids: list[np.ndarray], taken: np.ndarray, better: np.ndarray
) -> None:
    from matplotlib.colors import ListedColormap, to_rgba_array

    labels = sorted({*taken, *better} - {""}, key=lambda label: (len(label), label))
    strong = to_rgba_array([*map(style.colour, range(len(labels)))])
    pale = 0.6 + 0.4 * strong
    codes = np.reshape([labels.index(label) for label in taken], (lines[1].size, lines[0].size))
    edges = [np.append(line, line[-1] + 1) - 0.5 for line in lines]
    ax.pcolormesh(
        *edges, codes, cmap=ListedColormap(pale), vmin=-0.5, vmax=len(labels) - 0.5, rasterized=True
    )
    for label, colour in zip(labels, pale, strict=True):
        if label in taken:
            ax.fill([], [], color=colour, linewidth=0, label=style.literal(label))
    for label, colour in zip(labels, strong, strict=True):
        if (where := better == label).any():
            x, y = (grid[where] for grid in grids)
            ax.scatter(x, y, 22, color=colour, label=style.literal(f"optimal: {label}"))
    style.whole_ticks(ax.xaxis, ax.yaxis)
    style.legend(ax)
