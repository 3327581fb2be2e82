"""What all plots share. Matplotlib loads only when something is drawn, and keeps its settings."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from mdp_sr.formula.names import one_line
from mdp_sr.policy import Signature

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which stay distinct under colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#f0e442")
BLUE, RED = COLOURS[:2]
GREY, PALE = "#6b6b6b", "#cfe3f1"
ER_LABEL = "extra cost $E_r$, per cent"
_NOTE: dict[str, Any] = {"ha": "center", "va": "top", "fontsize": "small", "color": RED}
_LONGEST_LABEL = 50
_LEGEND_WIDTH = 62
"""In letters."""


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def axes(ax: Axes | None) -> Axes:
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def literal(text: object, longest: int = _LONGEST_LABEL) -> str:
    """Users' text, which Matplotlib must neither read as mathematics nor hide for a leading underscore."""
    line = one_line(text)
    line = line if len(line) <= longest else line[: longest - 3] + "..."
    return " " * line.startswith("_") + line.replace("$", r"\$")


def axis_label(signature: Signature, name: str) -> str:
    label = signature.label(name)
    return literal(f"{name}: {label}" if label else name)


def legend(ax: Axes) -> None:
    """Above the axes, where it hides nothing, in as many columns as fit a small figure."""
    if labels := ax.get_legend_handles_labels()[1]:
        widths = [len(label) + 5 for label in labels]
        columns = len(labels) if sum(widths) <= _LEGEND_WIDTH else max(1, _LEGEND_WIDTH // max(widths))
        spacing: dict[str, Any] = {"handlelength": 1.4, "handletextpad": 0.5, "columnspacing": 1.2}
        place: dict[str, Any] = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "borderaxespad": 0.1}
        ax.legend(ncols=columns, fontsize="small", frameon=False, **place, **spacing)


def whole_ticks(*sides: Any) -> None:
    from matplotlib.ticker import MaxNLocator

    for axis in sides:
        axis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))


def count_ticks(ax: Axes) -> None:
    ax.locator_params("x", nbins=4)
    ax.xaxis.set_major_formatter("{x:,.0f}")


def log_scale(ax: Axes, side: str, values: Iterable[float], *, zero_below: float = 1e-3) -> None:
    """A scale for errors: logarithmic if they span a wide range, with room for those that are zero."""
    numbers = np.array([value for value in values if np.isfinite(value)])
    set_scale, set_limits = getattr(ax, f"set_{side}scale"), getattr(ax, f"set_{side}lim")
    if numbers.min(initial=0) < -zero_below:  # A rule that misses a limit can cost less than the reference.
        set_scale("symlog", linthresh=10 ** np.floor(np.log10(np.abs(numbers).max()) - 2))
        getattr(ax, f"{side}axis").set_major_formatter("{x:g}")
        return
    if not numbers.size or numbers.max() <= zero_below:
        set_limits(-0.05 * zero_below, zero_below)
        return
    if numbers.max() <= 30 * max(numbers.min(), zero_below):
        set_limits(-0.03 * numbers.max(), 1.08 * numbers.max())
        return
    if numbers.min() > zero_below:
        set_scale("log")
        set_limits(numbers.min() / 1.5, 1.5 * numbers.max())
    else:
        linear_part = max(zero_below, 10 ** np.floor(np.log10(numbers.max()) - 5))
        set_scale("symlog", linthresh=linear_part, linscale=0.6)
        set_limits(-0.2 * linear_part, 1.5 * numbers.max())
    getattr(ax, f"{side}axis").set_major_formatter("{x:g}")


def note_infinite(ax: Axes, is_hidden: Any, what: str) -> None:
    if count := int(is_hidden.sum()):
        message = f"not shown: {count:,} {what} with infinite or undefined $E_r$"
        ax.annotate(message, (0.5, 0), (0, -3), ax.xaxis.label, "offset points", **_NOTE)
