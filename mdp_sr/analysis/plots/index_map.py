"""The action that a policy on a simulator takes, as a map over its states."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mdp_sr.analysis.domain import Point
from mdp_sr.analysis.plots import style
from mdp_sr.policy import Policy
from mdp_sr.runtime import InputError, match_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes


_GRID = 120
_MOST_COLOURS = 6
_MOST_IN_A_LEGEND = 10
_MOST_TICKS = 12
_TIE = "#d9d9d9"


def map_axes(policy: Policy) -> list[str]:
    """Two state variables, those in the formula first."""
    used = {name.removesuffix("_next") for name in policy.formula.names} | set(policy.formula.names)
    chosen = sorted(policy.states, key=lambda name: name not in used)[:2]
    return [name for name in policy.states if name in chosen]


def state_box(policy: Policy) -> dict[str, tuple[float, float]]:
    """The training starts and, if the task is at hand, what one episode visits."""
    try:
        episode = policy.trajectory()
    except InputError:
        episode = pd.DataFrame(policy.training_box)
    seen = {name: [*ends, *episode[name]] for name, ends in policy.training_box.items()}
    box = {name: (np.nanmin(values), np.nanmax(values)) for name, values in seen.items()}
    return {name: (low, high) if low < high else (low - 1, high + 1) for name, (low, high) in box.items()}


def _is_wide(low: float, high: float) -> bool:
    return 0 < 100 * low < high


def index_map(
    policy: Any, at: Point, along: str | tuple[str, ...] | None, ax: Axes | None, key: str | None
) -> Axes:
    given = [along] if isinstance(along, str) else along or map_axes(policy)
    names = list(dict.fromkeys(match_name(name, policy.states, "state variable") for name in given))
    if len(names) > 2:
        raise InputError(f"a map has one or two axes, got {', '.join(names)}: give the others values in `at`")
    box = state_box(policy)
    # Edges and middles of the cells, in turn.
    lines = {
        name: (np.geomspace if _is_wide(*ends) else np.linspace)(*ends, 2 * _GRID + 1)
        for name, ends in box.items()
    }
    state = {name: line[_GRID] for name, line in lines.items()}
    state |= {match_name(name, policy.states, "state variable"): value for name, value in at.items()}
    state |= dict(zip(names, np.meshgrid(*(lines[name][1::2] for name in names)), strict=True))
    edges = [lines[name][::2] for name in names]

    ax = style.axes(ax)
    ax.locator_params(nbins=5)
    for side, name in zip("xy", names, strict=False):
        ax.set(**{f"{side}label": style.literal(name)})
        if _is_wide(*box[name]):
            ax.set(**{f"{side}scale": "log"})
    if policy.kind == "direct":
        bounds = policy.bounds
        key = match_name(key or next(iter(bounds)), bounds, "action")
        _draw_values(ax, state[names[0]], edges, policy.predict(state)[key], key, bounds[key])
        return ax
    ranks = np.nan_to_num(policy.indices(state, seed=0), nan=-np.inf)
    best = ranks == ranks.max(axis=-1, keepdims=True)
    labels = [
        style.literal(", ".join(f"{name} = {values[k]:.4g}" for name, values in policy.actions.items()))
        for k in range(best.shape[-1])
    ]
    if len(names) == 1:
        _draw_line(ax, state[names[0]], best, labels)
    else:
        _draw_cells(ax, edges, best, labels)
    return ax


def _draw_values(
    ax: Axes, places: np.ndarray, edges: list[np.ndarray], values: np.ndarray, key: str, ends: list[float]
) -> None:
    if len(edges) == 1:
        ax.plot(places, values, color=style.BLUE)
        ax.set_ylabel(style.literal(key))
    else:
        cells = ax.pcolormesh(*edges, values, cmap="coolwarm", vmin=ends[0], vmax=ends[1], rasterized=True)
        ax.figure.colorbar(cells, ax=ax, label=style.literal(key))


def _draw_line(ax: Axes, places: np.ndarray, best: np.ndarray, labels: list[str]) -> None:
    rows, actions = np.nonzero(best)
    ax.plot(places[rows], actions, "s", markersize=3, color=style.BLUE)
    ticks = range(0, len(labels), math.ceil(len(labels) / _MOST_TICKS))
    ax.set_yticks(ticks, [labels[k] for k in ticks])
    ax.set(ylim=(-0.5, len(labels) - 0.5), ylabel="action taken")


def _draw_cells(ax: Axes, edges: list[np.ndarray], best: np.ndarray, labels: list[str]) -> None:
    from matplotlib import colormaps
    from matplotlib.colors import ListedColormap, to_rgba_array

    tie = len(labels)
    chosen = np.where(best.sum(axis=-1) > 1, tie, best.argmax(axis=-1))
    pastel = 0.45 + 0.55 * to_rgba_array(style.COLOURS)[:tie]
    colours = pastel if tie <= _MOST_COLOURS else colormaps["viridis"](np.linspace(0, 1, tie))
    palette = ListedColormap([*colours, *to_rgba_array(_TIE)])
    ax.pcolormesh(*edges, chosen, cmap=palette, vmin=-0.5, vmax=tie + 0.5, rasterized=True)
    present = np.unique(chosen).tolist()
    for k in dict.fromkeys([*present[:: math.ceil(len(present) / _MOST_IN_A_LEGEND)], present[-1]]):
        ax.fill([], [], color=palette(k), linewidth=0, label=[*labels, "tie: at random"][k])
    style.legend(ax)
