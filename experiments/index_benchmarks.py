"""Rebuild the tables of Maes, Fonteneau, Wehenkel and Ernst (2012), beside the published figures.

    python experiments/index_benchmarks.py [PART ...] [--tasks lp car] [--seeds 0 1] [--jobs N] [--out FOLDER]

The parts are cells (the 24 searches), baselines, selectors (with a plot of their learning curves), beyond
(local search up to length 11) and gym. The first three run by default. Every search uses the default
settings. CPU seconds are those of this process, so they are shown only with --jobs 1.
"""

import argparse
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from mdp_sr import IndexPolicy, IndexSearch, load_task, score, score_baseline

CELLS = ((False, 5), (False, 6), (True, 5), (True, 6))
PUBLISHED = {
    "lp": (4.827, 5.642, 5.642, 5.642),
    "lor": (64.04, 64.28, 64.27, 64.32),
    "car": (0.101, 0.174, 0.248, 0.282),
    "acrobot": (0.127e-3, 0.238e-3, 0.127e-3, 15.7e-3),
    "bicycle": (-1.07e-3, -0.36e-3, 0, 0),
    "hiv": (5.232e6, 5.217e6, 3.744e9, 3.744e9),
}
BASELINES = ("rand", "la1", "la5", "la10")
PUBLISHED_BASELINES = {
    "lp": (3.881, 3.870, 5.341, 5.622),
    "lor": (36.03, 60.34, 60.39, 60.45),
    "car": (-0.387, -0.511, -0.338, -0.116),
    "acrobot": (0.127e-3, 0, 0, 0.127e-3),
    "bicycle": (-0.17, -0.359, -0.358, None),
    "hiv": (2.193e6, 1.911e6, 2.442e9, 3.023e9),
}
# The paper has no LA(10) for the bicycle. On hiv it takes 4e8 transitions, about an hour.
TOO_DEEP = {("bicycle", "la10"), ("hiv", "la10")}
BEYOND = (("lp", False), ("car", False), ("car", True), ("acrobot", False))
GYM = (("gym:CartPole-v1", 9), ("gym:MountainCar-v0", 9))
LP_GOAL, BANDIT_PLAYS = 5.635, 1_000_000

Rows = Iterator[Sequence[Any]]


def as_published(name: str) -> Any:
    """The paper states 41 starts for the acrobot, but its scores are those of the first 21."""
    task = load_task(name)
    if name == "acrobot":
        task.test_starts = task.test_starts[:21]
    return task


def variant(lookahead: bool, length: int) -> str:
    return f"{'OL' if lookahead else 'LF'}, K={length}"


def timed_search(task: str, length: int, jobs: int | None, **settings: Any) -> tuple[IndexPolicy, str, str]:
    IndexSearch(3, lookahead=True, budget=100, jobs=1).fit(task)  # Compile before the clock starts.
    wall, cpu = time.perf_counter(), time.process_time()
    policy = IndexSearch(length, jobs=jobs, **settings).fit(task).policy_
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    return policy, f"{cpu:.1f}" if jobs == 1 else "", f"{wall:.1f}"


def cells(options: argparse.Namespace) -> Rows:
    yield "Task", "Search", "Seed", "Policies", "Formula", "Score", "Published", "Also", "CPU s", "Wall s"
    for task in options.tasks:
        for (lookahead, length), published in zip(CELLS, PUBLISHED[task], strict=True):
            for seed in options.seeds:
                policy, cpu, wall = timed_search(task, length, options.jobs, lookahead=lookahead, seed=seed)
                also = ""
                if task == "lor":
                    also = f"{policy.score(starts='training', episodes=20_000_000).score:.3f} (box)"
                elif task == "acrobot":
                    also = f"{score(as_published(task), policy.formula).score:.3g} (21)"
                found = f"{policy.search['policies']:,}", f"`{policy.formula}`", policy.search["score"]
                yield task, variant(lookahead, length), seed, *found, published, also, cpu, wall


def baselines(options: argparse.Namespace) -> Rows:
    yield "Task", "Baseline", "Score", "Standard error", "Published", "CPU s"
    for task in options.tasks:
        for baseline, published in zip(BASELINES, PUBLISHED_BASELINES[task], strict=True):
            if (task, baseline) in TOO_DEEP:
                yield task, baseline, "not run", "", published, ""
                continue
            cpu = time.process_time()
            result = score_baseline(as_published(task), baseline)
            seconds = f"{time.process_time() - cpu:.1f}"
            yield task, baseline, result.score, f"{result.stderr:.1g}", published, seconds


def selectors(options: argparse.Namespace) -> Rows:
    """Steps to the goal are those after which every later leader scores it on the test starts."""
    yield (
        "Search on lp",
        "Selector",
        f"Runs that end at {LP_GOAL} or more",
        "Median steps to get there",
        "Steps in all",
    )
    figure = Figure(figsize=(10, 7), layout="constrained")
    panels = figure.subplots(2, 2, sharey=True)
    for (by_plays, by_steps), (lookahead, length) in zip(panels, CELLS[1:3], strict=True):
        for selector, budget, colour in (("halving", None, "C0"), ("bandit", BANDIT_PLAYS, "C1")):
            needed, spent = [], []
            for seed in range(5):
                settings = {"lookahead": lookahead, "selector": selector, "budget": budget, "seed": seed}
                curve = IndexSearch(length, jobs=options.jobs, **settings).fit("lp").policy_.learning_curve
                scores = curve.formula.map({text: score("lp", text).score for text in set(curve.formula)})
                stays = scores[::-1].cummin()[::-1] >= LP_GOAL
                needed.append(curve.steps[stays].iloc[0] if stays.any() else np.inf)
                spent.append(curve.steps.iloc[-1])
                for panel, x in ((by_plays, curve.plays), (by_steps, curve.steps)):
                    panel.step(
                        x, scores, where="post", color=colour, alpha=0.6, label=None if seed else selector
                    )
            median = f"{np.median(needed):.2g}" if np.isfinite(np.median(needed)) else "never"
            yield (
                variant(lookahead, length),
                selector,
                f"{np.isfinite(needed).sum()} of 5",
                median,
                f"{max(spent):.2g}",
            )
        for panel, label in ((by_plays, "plays"), (by_steps, "simulator steps")):
            panel.set(xscale="log", xlabel=label, title=f"lp, {variant(lookahead, length)}")
        by_plays.set_ylabel("score of the current best")
        by_plays.legend()
    options.out.mkdir(parents=True, exist_ok=True)
    figure.savefig(options.out / "index-selectors.png", dpi=80)


def searches(options: argparse.Namespace, cases: Sequence[tuple[str, bool, int]]) -> Rows:
    yield "Task", "Search", "Seed", "Formula", "Score", "Standard error", "CPU s", "Wall s"
    for task, lookahead, length in cases:
        for seed in options.seeds:
            policy, *seconds = timed_search(task, length, options.jobs, lookahead=lookahead, seed=seed)
            result = policy.search["score"], f"{policy.search['stderr']:.1g}"
            yield task, variant(lookahead, length), seed, f"`{policy.formula}`", *result, *seconds


def beyond(options: argparse.Namespace) -> Rows:
    return searches(options, [(task, lookahead, 11) for task, lookahead in BEYOND if task in options.tasks])


def gym(options: argparse.Namespace) -> Rows:
    return searches(options, [(task, False, length) for task, length in GYM])


def print_markdown(rows: Rows) -> None:
    for number, row in enumerate(rows):
        texts = [
            "" if cell is None else f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in row
        ]
        print(f"| {' | '.join(texts)} |", flush=True)
        if not number:
            print("|---" * len(row) + "|")


def main() -> None:
    parts = {part.__name__: part for part in (cells, baselines, selectors, beyond, gym)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(parts)[:3], metavar="PART")
    parser.add_argument("--tasks", nargs="+", default=list(PUBLISHED), choices=list(PUBLISHED))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--out", type=Path, default=Path("out"))
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"unknown part {unknown.pop()}: use {', '.join(parts)}")
    for name in options.parts:
        print(f"\n## {name}\n")
        print_markdown(parts[name](options))


if __name__ == "__main__":
    main()
