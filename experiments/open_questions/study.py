"""What the five studies share: one trial, and the table and plot of many."""

import argparse
import math
import warnings
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import mdp_sr

IMAGES = Path(__file__).parent
MODELS = ("write-behind", "replacement")
"""A curve with no known formula, and a single number whose exact formula needs Lambert W."""
POINTS = 100
UNSEEN_SEED = 999
FLOOR = 1e-4
"""Per cent. A smaller E_r is drawn here, since the axis is logarithmic."""

Trial = Callable[[str, Any, int], dict[str, float]]


def read_options(question: str, seeds: int = 3, models: tuple[str, ...] = MODELS) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=question)
    parser.add_argument("--seeds", type=int, default=seeds)
    parser.add_argument("--effort", type=float, default=0.03, help="of each search; fit's default is 1")
    parser.add_argument("--models", nargs="+", default=models)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--images", type=Path, default=IMAGES, help="the folder for the plot")
    return parser.parse_args()


def sampled_design(name: str, points: int, seed: int) -> dict[str, Any]:
    """Sobol points over the ranges of the model's default design, whether or not that is a grid."""
    design = mdp_sr.load_design(mdp_sr.load_model(name)).to_dict()
    vary = {
        key: {"low": min(axis), "high": max(axis)} if isinstance(axis, list) else axis
        for key, axis in design["vary"].items()
    }
    return design | {"vary": vary, "points": points, "seed": seed, "time_scales": [], "extra": []}


@cache
def unseen(name: str, points: int) -> mdp_sr.Design:
    return mdp_sr.load_design(mdp_sr.load_model(name), sampled_design(name, points, UNSEEN_SEED))


def fit_and_test(
    name: str,
    dataset: mdp_sr.Dataset,
    seed: int,
    options: argparse.Namespace,
    tests: int = 200,
    **settings: Any,
) -> dict[str, float]:
    """Fit, then cost the formula on instances that every trial of this model shares and none has seen."""
    settings = {"effort": options.effort, "without": ["infill", "gplearn"]} | settings
    policy = mdp_sr.fit(dataset, seed=seed, jobs=options.jobs, derive=False, **settings)
    try:
        result = mdp_sr.evaluate(policy, unseen(name, tests), jobs=options.jobs)
    except mdp_sr.InputError:  # The formula is undefined in an unseen instance.
        return {"mean": math.inf, "max": math.inf, "size": policy.size, "baseline": math.nan}
    baseline = min(er["mean"] for er in result.baselines.values())
    return {"mean": result.er["mean"], "max": result.er["max"], "size": policy.size, "baseline": baseline}


def run(trial: Trial, cases: Mapping[str, Any], options: argparse.Namespace) -> pd.DataFrame:
    """One row for each model, case and seed. Prints a Markdown table as it goes."""
    print(
        "| Model | Case | Mean E_r: median | best seed | worst seed | Worst instance | Size | Best baseline |"
    )
    print("|---|---|---|---|---|---|---|---|")
    groups = []
    for name in options.models:
        for label, case in cases.items():
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", mdp_sr.MdpSrWarning)
                group = pd.DataFrame([trial(name, case, seed) for seed in range(options.seeds)])
            middle = group.median()
            figures = [middle["mean"], group["mean"].min(), group["mean"].max(), middle["max"]]
            cells = [f"{round(value, 6):.3g}" for value in (*figures, middle["size"], middle["baseline"])]
            print(f"| {name} | {label} | {' | '.join(cells)} |", flush=True)
            groups.append(group.assign(model=name, case=label))
    return pd.concat(groups, ignore_index=True)


def plot(results: pd.DataFrame, path: Path, *, rows: str = "case", panels: str = "model") -> None:
    """A dot for each seed, a bar at their median, and a cross at the best baseline."""
    finite = results[["mean", "baseline"]].replace(np.inf, np.nan)
    ceiling = 3 * finite.max().max()
    groups = results.groupby(panels, sort=False)
    figure = Figure(
        figsize=(2.5 + 3.5 * len(groups), 1.5 + 0.3 * results[rows].nunique()), layout="constrained"
    )
    axes = figure.subplots(1, len(groups), sharey=True, squeeze=False)[0]
    for panel, (title, group) in zip(axes, groups, strict=True):
        middle = group.groupby(rows, sort=False)[["mean", "baseline"]].median().clip(FLOOR, ceiling)
        panel.plot(group["mean"].clip(FLOOR, ceiling), group[rows], "o", alpha=0.5, label="one seed")
        panel.plot(middle["mean"], middle.index, "k|", markersize=15, markeredgewidth=2, label="median")
        panel.plot(middle["baseline"], middle.index, "x", color="tab:red", label="best baseline")
        panel.set(title=title, xscale="log", xlabel="mean E_r on unseen instances, %")
        panel.grid(alpha=0.3)
    axes[0].invert_yaxis()
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)
