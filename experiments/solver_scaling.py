"""Time and memory of the solver as the number of states grows, and for a user's copy of a built-in model."""

import inspect
import math
import shutil
import tempfile
import time
import tracemalloc
from pathlib import Path

import mdp_sr

CACHE = {"lam": 1, "beta1": 0.25, "a": 1, "b": 0.125}


def measure(instance, repeats):
    """The least time of several runs in seconds, the peak memory in bytes, and the number of states."""
    tracemalloc.start()
    truncation = mdp_sr.solve(instance).truncation
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    times = []
    for _ in range(repeats):
        start = time.process_time()
        mdp_sr.solve(instance)
        times.append(time.process_time() - start)
    return min(times), peak, math.prod(axis.size for axis in truncation)


def compare(label, instances):
    mdp_sr.solve(instances[0])  # Loads the kernels.
    rows = [measure(instance, max(1, 9 // 3**number)) for number, instance in enumerate(instances)]
    for seconds, peak, states in rows:
        growth = [value / first for value, first in zip((seconds, peak, states), rows[0], strict=True)]
        print(
            f"{label:22} {states:9,} states (x{growth[2]:5.1f})  "
            f"{1000 * seconds:8.1f} ms (x{growth[0]:6.1f})  {peak / 1e6:7.1f} MB (x{growth[1]:6.1f})"
        )


def main():
    cache, stock = mdp_sr.load_model("write-behind"), mdp_sr.load_model("base-stock")
    compare("write-behind", [cache(**CACHE, Q=Q, B=Q // 2) for Q in (100, 320, 1000)])
    compare("base-stock", [stock(lam=1 - slack, mu=1, h=1, b=20) for slack in (1e-2, 1e-3)])
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copy(inspect.getfile(cache), Path(folder) / "mine.py")
        compare("built-in, then a copy", [cache(**CACHE), mdp_sr.load_model(f"{copy}:WriteBehind")(**CACHE)])


if __name__ == "__main__":
    main()
