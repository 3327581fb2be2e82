"""Two workers against one, and a design ten times the usual size.

    python experiments/scaling.py [--instances N] [--model NAME] [--only workers|size]

Each measurement is a fresh process with an empty cache. Run it on an idle machine with two cores or more.
"""

import argparse
import importlib.util
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

import mdp_sr


def in_fresh_process(measure: Callable[..., Any], *arguments: Any) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, __file__, "--measure", json.dumps([measure.__name__, *arguments])]
        return json.loads(subprocess.check_output(command, env=os.environ | {"MDP_SR_CACHE": folder}))


@contextmanager
def workers(kind: str, count: int) -> Iterator[None]:
    if kind == "local":
        yield
        return
    from distributed import LocalCluster

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=count, **options) as dask, mdp_sr.cluster(dask.scheduler_address):
        yield


def time_workers(kind: str, count: int, size: int) -> tuple[float, float, float]:
    """Seconds to start the workers and to solve the write-behind grid, and the sum of its costs."""
    instances = mdp_sr.load_design(mdp_sr.load_model("write-behind")).instances()[:size]
    begin = time.perf_counter()
    with workers(kind, count):
        mdp_sr.solve_many("write-behind", instances[:16].assign(lam=0.99), jobs=count)
        ready = time.perf_counter()
        solutions = mdp_sr.solve_many("write-behind", instances, jobs=count)
        return ready - begin, time.perf_counter() - ready, sum(solution.cost for solution in solutions)


def time_size(name: str, factor: int) -> tuple[int, int, float, float]:
    """Instances, rows, seconds and peak megabytes to build and write a dataset, on one core."""
    model = mdp_sr.load_model(name)
    usual = mdp_sr.load_design(model)
    design = usual.to_dict() | {"extra": []}
    if usual.sampled:
        design["points"] *= factor
    else:
        values = design["vary"][usual.factors[0]]
        design["vary"][usual.factors[0]] = np.linspace(values[0], values[-1], factor * len(values))
    mdp_sr.solve(model(**usual.instances().iloc[0]))
    begin = time.perf_counter()
    dataset = mdp_sr.build_dataset(model, design, jobs=1)
    dataset.write(Path(os.environ["MDP_SR_CACHE"]) / "dataset.parquet")
    seconds = time.perf_counter() - begin
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return sum(dataset.split_sizes.values()), len(dataset.table), seconds, peak


def compare_workers(size: int) -> None:
    print(f"Solving {size:,} write-behind instances\n")
    print(
        "| Workers | One, s | Two, s | Speed-up | Starting two, s | Same costs |\n|---|---|---|---|---|---|"
    )
    reference = None
    for kind in ("local", "dask") if importlib.util.find_spec("distributed") else ("local",):
        (_, one, first), (start, two, second) = (
            in_fresh_process(time_workers, kind, n, size) for n in (1, 2)
        )
        reference = first if reference is None else reference
        same = first == second == reference
        print(f"| {kind} | {one:.1f} | {two:.1f} | {one / two:.2f} | {start:.1f} | {same} |", flush=True)


def compare_sizes(name: str) -> None:
    print(f"\nThe dataset of {name} on one core\n")
    print("| Design | Instances | Rows | Seconds | Peak MB |\n|---|---|---|---|---|")
    usual, large = (in_fresh_process(time_size, name, factor) for factor in (1, 10))
    for label, (instances, rows, seconds, peak) in (("usual", usual), ("ten times", large)):
        print(f"| {label} | {instances:,} | {rows:,} | {seconds:.1f} | {peak:.0f} |")
    print("| ratio | " + " | ".join(f"{b / a:.1f}" for a, b in zip(usual, large, strict=True)) + " |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--instances", type=int, default=1020, help="for the comparison of workers")
    parser.add_argument("--model", default="n-policy", help="for the comparison of sizes")
    parser.add_argument("--only", choices=["workers", "size"])
    parser.add_argument("--measure", type=json.loads, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        name, *values = arguments.measure
        print(json.dumps({"time_workers": time_workers, "time_size": time_size}[name](*values)))
        return
    if arguments.only != "size":
        compare_workers(arguments.instances)
    if arguments.only != "workers":
        compare_sizes(arguments.model)


if __name__ == "__main__":
    main()
