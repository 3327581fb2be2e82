"""The optimal actions of a model that declares no form."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from mdp_sr.analysis.plots import style
from mdp_sr.forms import Solution
from mdp_sr.forms.form import VISITED
from mdp_sr.runtime import InputError, match_name

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_RARE_ALPHA = 0.35


def action_map(
    solution: Solution,
    *,
    event: str | None = None,
    along: str | tuple[str, str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Colour the optimal action in each state. States that the policy does not visit are pale.

    Parameters
    ----------
    solution
        Of a model with no declared form.
    event
        Picks the decision. By default the first.
    along
        One or two state variables, by default those with the most values; the others are at their likeliest.
        Over one variable, an action's argument is the height.
    ax : Axes, default new ones

    Returns
    -------
    Axes

    Examples
    --------
    >>> class Free(mdp_sr.load_model("admission")):
    ...     thresholds, baselines = {}, {}
    >>> ax = mdp_sr.plots.action_map(mdp_sr.solve(Free(lam=9, mu=10)))
    """
    if (table := getattr(solution, "actions", None)) is None or table.empty:
        raise InputError(
            "action_map needs the solution of a model that has a choice and declares no form: "
            "for a declared one, use policy_map"
        )
    events = list(dict.fromkeys(table["event"]))
    event = events[0] if event is None else match_name(event, events, "event")
    table = table[table["event"] == event]
    states = table.index.to_frame(index=False)
    names = _axes_of(states, along)
    others = states.drop(columns=names)
    likeliest = others.iloc[table["probability"].argmax()]
    kept = (others == likeliest).all(axis=1).to_numpy()
    table, states, ax = table[kept], states[kept], style.axes(ax)

    labels = {axis.name: axis.labels for axis in solution.truncation}
    places = [
        np.array([*map(labels[n].index, states[n])]) if labels[n] else states[n].to_numpy() for n in names
    ]
    kinds = _kinds(table, with_arguments=len(names) > 1)
    rising = len(names) == 1 and bool(table["argument"].notna().any())
    if len(names) == 1:
        lowest = table["argument"].min() - 1 if rising else 0
        places.append(table["argument"].fillna(lowest).to_numpy(int))
    _paint(ax, places, kinds, table["probability"].to_numpy() > VISITED)
    for axis, name in zip((ax.xaxis, ax.yaxis), names, strict=False):
        if labels[name]:
            axis.set_ticks(range(len(labels[name])), [*map(style.literal, labels[name])])
    fixed = [f"at {event}"] * bool(event) + [f"{name} = {value}" for name, value in likeliest.items()]
    ax.set_xlabel(style.literal(names[0] + f" ({', '.join(fixed)})" * bool(fixed), 80))
    ax.set_ylabel(style.literal(names[1]) if names[1:] else "argument" * rising)
    if not (names[1:] or rising):
        ax.set_yticks([])
    elif rising and table["argument"].isna().any():
        ax.yaxis.set_major_formatter(lambda height, _: "none" if height == lowest else f"{height:g}")
    style.legend(ax)
    return ax


def _axes_of(states: pd.DataFrame, along: str | tuple[str, str] | None) -> list[str]:
    if along is None:
        counts = states.nunique()
        widest = counts[counts > 1].nlargest(2).index
        return [name for name in states if name in widest] or [states.columns[0]]
    names = [
        match_name(name, list(states), "axis") for name in ([along] if isinstance(along, str) else along)
    ]
    if not 1 <= len(names) == len(set(names)) <= 2:
        raise InputError(f"along must name one or two different state variables, got {along!r:.60}")
    return names


def _kinds(table: pd.DataFrame, with_arguments: bool) -> np.ndarray:
    """What gets a colour of its own: each action and, if there are colours enough, each argument."""
    both = (table["action"] + (" " + table["argument"].astype("string")).fillna("")).to_numpy(object)
    is_room = len(set(both)) <= len(style.COLOURS)
    return both if with_arguments and is_room else table["action"].to_numpy(object)


def _paint(ax: Axes, places: list[np.ndarray], kinds: np.ndarray, visited: np.ndarray) -> None:
    from matplotlib.colors import to_rgba

    (x, y), (left, bottom) = places, (values.min() for values in places)
    image = np.zeros((np.ptp(y) + 1, np.ptp(x) + 1, 4), np.float32)
    for number, kind in enumerate(dict.fromkeys(kinds)):
        colour, mine = style.colour(number), kinds == kind
        image[y[mine] - bottom, x[mine] - left] = to_rgba(colour)
        ax.fill([], [], color=colour, label=style.literal(kind))
    image[y[~visited] - bottom, x[~visited] - left, 3] = _RARE_ALPHA
    extent: Any = (left - 0.5, x.max() + 0.5, bottom - 0.5, y.max() + 0.5)
    ax.imshow(image, origin="lower", extent=extent, aspect="auto", interpolation="nearest")
    style.whole_ticks(ax.xaxis, ax.yaxis)
