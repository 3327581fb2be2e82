"""Time the solver beside that of another commit, and check that both give the same costs and levels.

Each runs in a process of its own, on one core. They take turns, and the least of several runs counts.
"""

import argparse
import multiprocessing
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

ROOT = Path(__file__).resolve().parent.parent
MODELS = [
    *("admission", "n-policy", "base-stock", "replacement", "write-behind", "routing", "tandem"),
    *("inventory", "buffer", "batching", "blending", "dispatch", "scheduling"),
]


def use(folder):
    sys.path.insert(0, str(folder))
    warnings.simplefilter("ignore")


def sample(name, count, seed):
    import mdp_sr

    model = mdp_sr.load_model(name)
    table = mdp_sr.load_design(model).instances().sample(count, random_state=seed, replace=True)
    return table[list(model.parameters)].to_dict("records")


def timed(name, values):
    import mdp_sr

    instance = mdp_sr.load_model(name)(**values)
    with threadpool_limits(1):
        start = time.process_time()
        solution = mdp_sr.solve(instance)
        seconds = time.process_time() - start
    return seconds, solution.cost, [level for level in solution.thresholds.values() if isinstance(level, int)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--instances", type=int, default=16)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as other:
        archive = subprocess.check_output(["git", "archive", options.commit, "mdp_sr"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", other], input=archive, check=True)
        spawn = multiprocessing.get_context("spawn")
        pools = [ProcessPoolExecutor(1, spawn, use, (folder,)) for folder in (other, ROOT)]
        print(f"{'model':13}{'then, ms':>9}{'now, ms':>9}{'ratio':>7}{'cost change':>13}{'other levels':>14}")
        ratios = []
        for name in options.models:
            seconds, changes, differing = [], [], 0
            for values in pools[0].submit(sample, name, options.instances, options.seed).result():
                runs = [
                    [pool.submit(timed, name, values).result() for pool in pools] for _ in range(options.runs)
                ]
                seconds.append(np.min([[side[0] for side in run] for run in runs], axis=0))
                (_, cost, levels), (_, own_cost, own_levels) = runs[0]
                changes.append(own_cost / cost - 1)
                differing += levels != own_levels
            then, now = 1000 * np.mean(seconds, axis=0)
            ratios.append(now / then)
            print(
                f"{name:13}{then:9.2f}{now:9.2f}{now / then:7.2f}{max(changes, key=abs):13.0e}{differing:14}",
                flush=True,
            )
        print(f"geometric mean of the ratios: {np.exp(np.log(ratios).mean()):.2f}")


if __name__ == "__main__":
    main()
