"""The action that an index policy takes, as a map over its states."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from mdp_sr.analysis.domain import Point
from mdp_sr.analysis.plots import style
from mdp_sr.runtime import InputError, match_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from mdp_sr.control import IndexPolicy

_GRID = 120
_MOST_IN_A_LEGEND = 6
_TIE = "#d9d9d9"


def map_axes(policy: IndexPolicy) -> list[str]:
    """Two state variables, those in the formula first."""
    used = {name.removesuffix("_next") for name in policy.formula.names} | set(policy.formula.names)
    chosen = sorted(policy.states, key=lambda name: name not in used)[:2]
    return [name for name in policy.states if name in chosen]


def state_box(policy: IndexPolicy) -> dict[str, tuple[float, float]]:
    """The training starts. Where they all agree, what one episode visits, if the task is at hand."""
    box = dict(policy.training_box)
    if any(low == high for low, high in box.values()):
        try:
            visited = policy.trajectory()
            box = {
                name: (min(box[name][0], visited[name].min()), max(box[name][1], visited[name].max()))
                for name in box
            }
        except InputError:
            pass
    return {name: (low, high) if low < high else (low - 1, high + 1) for name, (low, high) in box.items()}


def index_map(policy: IndexPolicy, at: Point, along: str | tuple[str, ...] | None, ax: Axes | None) -> Axes:
    from matplotlib import colormaps
    from matplotlib.colors import ListedColormap, to_rgba

    given = [along] if isinstance(along, str) else along or map_axes(policy)
    names = list(dict.fromkeys(match_name(name, policy.states, "state variable") for name in given))
    if len(names) > 2:
        raise InputError(f"a map has one or two axes, got {', '.join(names)}: give the others values in `at`")
    box = state_box(policy)
    state = {name: (low + high) / 2 for name, (low, high) in box.items()}
    state |= {match_name(name, policy.states, "state variable"): value for name, value in at.items()}
    lines = [np.linspace(*box[name], _GRID) for name in names]
    ranks = np.nan_to_num(
        policy.indices(state | dict(zip(names, np.meshgrid(*lines), strict=True))), nan=-np.inf
    )
    best = ranks == ranks.max(axis=-1, keepdims=True)
    count = best.shape[-1]

    ax = style.axes(ax)
    labels = [
        style.literal(", ".join(f"{name} = {values[k]:.4g}" for name, values in policy.actions.items()))
        for k in range(count)
    ]
    ax.set_xlabel(style.literal(names[0]))
    if len(names) == 1:
        places, actions = np.nonzero(best)
        ax.plot(lines[0][places], actions, "s", markersize=3, color=style.BLUE)
        ticks = range(0, count, -(-count // 12))
        ax.set_yticks(ticks, [labels[k] for k in ticks])
        ax.set(ylim=(-0.5, count - 0.5), ylabel="action taken")
        return ax
    chosen = np.where(best.sum(axis=-1) > 1, count, best.argmax(axis=-1))
    few = count <= _MOST_IN_A_LEGEND
    colours = (
        [to_rgba(c, 0.55) for c in style.COLOURS[:count]]
        if few
        else colormaps["viridis"](np.linspace(0, 1, count))
    )
    palette = ListedColormap([*colours, to_rgba(_TIE)])
    extent = (*box[names[0]], *box[names[1]])
    ax.imshow(
        chosen,
        palette,
        vmin=-0.5,
        vmax=count + 0.5,
        origin="lower",
        extent=extent,
        aspect="auto",
        interpolation="nearest",
    )
    present = np.unique(chosen[chosen < count]).tolist()
    for k in present[:: max(1, -(-len(present) // _MOST_IN_A_LEGEND))] + [count] * bool(
        (chosen == count).any()
    ):
        ax.fill([], [], color=palette(k), linewidth=0, label=[*labels, "tie: at random"][k])
    ax.set_ylabel(style.literal(names[1]))
    style.legend(ax)
    return ax
