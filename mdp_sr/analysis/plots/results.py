"""What a search found, and what it costs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from mdp_sr.analysis.plots import style
from mdp_sr.evaluation import Evaluation
from mdp_sr.formula import parse
from mdp_sr.models.queues import by_queue
from mdp_sr.policy import Policy
from mdp_sr.policy.estimators import policy_of
from mdp_sr.policy.policy import require_policy
from mdp_sr.runtime import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_RETURN = "mean return, with 95% interval"
# By figure of the front: the label of its line, and of the axis.
_LINES = {
    "max": ("worst", style.ER_LABEL),
    "p95": ("95th pct.", style.ER_LABEL),
    "mean": ("mean", style.ER_LABEL),
    "median": ("median", style.ER_LABEL),
    "error": ("error", "error of the thresholds, per cent"),
    "loss": ("loss", "training loss"),
    "score": ("mean return", _RETURN),
}


def front(policy: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the E_r, the error or the return of the best formula of each size.

    Parameters
    ----------
    policy : Policy from a search, or fitted estimator
    ax : Axes, default new ones

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = mdp_sr.plots.front(mdp_sr.IndexSearch(2, budget=500, jobs=1).fit("lor"))
    """
    policy = policy_of(policy)
    if not (sizes := [row.size for row in policy.front_rows]):
        raise InputError("this policy has no front: only one that a search found has")
    ax, columns = style.axes(ax), front_columns(policy)
    drawn = [key for key in _LINES if key in columns]
    for key, colour in zip(drawn, style.COLOURS, strict=False):
        ax.plot(sizes, columns[key], marker="o", markersize=4, color=colour, label=_LINES[key][0])
        ax.set_ylabel(_LINES[key][1])
    if "stderr" in columns:
        margin = 1.96 * columns["stderr"]
        ax.errorbar(sizes, columns["score"], margin, fmt="none", color=style.BLUE, capsize=3)
    else:
        errors = np.ravel([columns[key] for key in drawn])
        style.log_scale(ax, "y", errors)
        style.note_infinite(ax, np.isinf(errors), "points")
    if policy.chosen_row is not None:
        ax.axvline(policy.size, color=style.GREY, linestyle=":", label="in use")
    ax.set_xlabel(f"{policy.size_name} of the formula")
    style.whole_ticks(ax.xaxis)
    style.legend(ax)
    return ax


def front_columns(policy: Policy) -> dict[str, np.ndarray]:
    """Each figure that some row of the front has, with NaN in the other rows."""
    rows = [row.figures for row in policy.front_rows]
    keys = dict.fromkeys(key for row in rows for key, value in row.items() if value is not None)
    return {key: np.array([row.get(key) for row in rows], float) for key in keys}


def _require_evaluation(evaluation: Any) -> None:
    if not isinstance(evaluation, Evaluation):
        raise InputError(f"this plots the result of evaluate(policy), got {evaluation!r:.60}")


def er_distribution(evaluation: Evaluation, *, ax: Axes | None = None) -> Axes:
    """Draw the share of instances with at most a given E_r, for the policy and each baseline.

    Parameters
    ----------
    evaluation
        Where it has an infinite E_r, a curve stops short of 100%.
    ax : Axes, default new ones

    Returns
    -------
    Axes

    Examples
    --------
    >>> policy = mdp_sr.ThresholdPolicy.from_formula("admission", "4")
    >>> ax = mdp_sr.plots.er_distribution(mdp_sr.evaluate(policy, {"vary": {"lam": 9, "mu": 10}}))
    """
    _require_evaluation(evaluation)
    ax = style.axes(ax)
    series = [("this policy", evaluation.table["er"]), *evaluation.baseline_table.items()]
    everything = np.concatenate([er for _, er in series])
    for number, (label, er) in enumerate(series):
        finite = np.sort(er[np.isfinite(er)])
        places, shares = np.append(finite[:1], finite), 100 * np.arange(finite.size + 1) / len(er)
        line: dict[str, Any] = {"linewidth": 1.2, "linestyle": "--"} if number else {"linewidth": 2}
        line |= {"color": style.colour(number), "label": style.literal(label)}
        ax.step(places, shares[: places.size], where="post", **line)
    style.log_scale(ax, "x", everything)
    style.note_infinite(ax, ~np.isfinite(evaluation.table["er"]), "instances")
    ax.set(xlabel=style.ER_LABEL, ylabel="instances at or below, per cent", ylim=(0, 103))
    style.legend(ax)
    return ax


def er_against(evaluation: Evaluation, quantity: str, *, ax: Axes | None = None) -> Axes:
    """Draw each instance's E_r against a quantity.

    Parameters
    ----------
    evaluation : Evaluation
    quantity
        A parameter, a feature or any formula in them. One that differs by queue gives a dot for each.
    ax : Axes, default new ones

    Returns
    -------
    Axes

    Examples
    --------
    >>> policy = mdp_sr.ThresholdPolicy.from_formula("admission", "4")
    >>> result = mdp_sr.evaluate(policy, {"vary": {"lam": [8, 9], "mu": 10}}, jobs=1)
    >>> ax = mdp_sr.plots.er_against(result, "rho")
    """
    _require_evaluation(evaluation)
    signature, table = evaluation.policy.signature, evaluation.table
    formula = parse(quantity).with_names_from([*signature.parameters, *signature.features])
    rows = by_queue(table, [full := signature.written_out(formula)])
    if signature.each and set(full.own_names).isdisjoint(signature.each):
        rows = rows[rows["queue"] == 0]
    values, er = full.evaluate(rows), rows["er"].to_numpy()
    ax = style.axes(ax)
    ax.scatter(values, er, s=10, color=style.BLUE, alpha=0.5, linewidths=0, rasterized=len(er) > 1000)
    if 0 < 30 * np.nanmin(values, initial=np.inf) < np.nanmax(values, initial=0) > 4 * np.nanmedian(values):
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:g}")
    style.log_scale(ax, "y", er)
    style.note_infinite(ax, ~np.isfinite(table["er"]), "instances")
    ax.set(xlabel=style.axis_label(signature, str(formula)), ylabel=style.ER_LABEL)
    return ax


def recorded_progress(policy: Policy) -> dict[str, np.ndarray]:
    """By threshold, [candidates or loss, round]. What does not fit in the record is passed over."""
    recorded, histories = policy.settings.get("progress"), {}
    for key, history in recorded.items() if isinstance(recorded, dict) else ():
        try:
            pairs = np.array([history["candidates"], history["loss"]], float)
        except (KeyError, TypeError, ValueError, OverflowError):
            continue
        if pairs.ndim == 2 and np.isfinite(pairs).all(axis=0).any():
            histories[key] = pairs
    return histories


def progress(policy: Policy, *, ax: Axes | None = None) -> Axes:
    """Draw a search's training loss against the candidates tried. On a simulator, draw its learning curve.

    Parameters
    ----------
    policy : Policy from a search
    ax : Axes, default new ones

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = mdp_sr.plots.progress(mdp_sr.IndexSearch(2, budget=500, jobs=1).fit("lor").policy_)
    """
    require_policy(policy)
    if len(policy.learning_curve):
        return learning_curve(policy, ax=ax)
    if not (histories := recorded_progress(policy)):
        raise InputError("this policy has no record of a search: only one that a search found has")
    ax = style.axes(ax)
    for key, (candidates, loss) in histories.items():
        ax.plot(candidates, loss, marker="o", markersize=3, label=style.literal(key))
    style.log_scale(ax, "y", np.concatenate([loss for _, loss in histories.values()]), zero_below=1e-9)
    ax.set(xlabel="candidates tried", ylabel="training loss", xlim=(0, None))
    style.count_ticks(ax)
    if len(histories) > 1:
        style.legend(ax)
    return ax


def learning_curve(policy: Policy, *, ax: Axes | None = None) -> Axes:
    """Draw the mean return of the leading formula against the episodes that the search had played.

    Parameters
    ----------
    policy : IndexPolicy or DirectPolicy from a search
    ax : Axes, default new ones

    Returns
    -------
    Axes

    Examples
    --------
    >>> ax = mdp_sr.plots.learning_curve(mdp_sr.IndexSearch(2, budget=500, jobs=1).fit("lor").policy_)
    """
    require_policy(policy)
    if not len(curve := policy.learning_curve):
        raise InputError("this policy has no learning curve: only an index policy that a search found has")
    ax, plays, score, margin = style.axes(ax), curve["plays"], curve["score"], 1.96 * curve["stderr"]
    ax.step(plays, score, where="post", marker="o", markersize=3, color=style.BLUE)
    ax.fill_between(plays, score - margin, score + margin, step="post", color=style.PALE)
    ax.set(xlabel="episodes played", ylabel=_RETURN, xlim=(0, None))
    style.count_ticks(ax)
    return ax
