"""`make dataset` and `make fit` from a fresh clone, beside the same at an earlier commit, in CPU seconds.

Each clone gets its own environment and an empty cache, so installing and compiling count. It needs git.
"""

import argparse
import os
import resource
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
RELEASE = "cf8c974"
POLICY = "out/write-behind/policy.json"
STEPS = {
    "Installing": "make .venv/.installed",
    "`make dataset`": "make dataset",
    "`make fit`": "make fit",
    "`predict`": f".venv/bin/mdp-sr predict {POLICY} lam=1 beta1=0.25 a=0.75 b=0.05 x=4",
    "`export`": f".venv/bin/mdp-sr export {POLICY} --to c",
}
MAIN_JOB = list(STEPS)[:3]


def cpu_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def timed(commit, folder):
    """The seconds of each step. What the steps print goes to `log` in the clone."""
    subprocess.run(["git", "clone", "--quiet", "--no-checkout", ROOT, folder], check=True)
    subprocess.run(["git", "checkout", "--quiet", commit], cwd=folder, check=True)
    environment, seconds = os.environ | {"MDP_SR_CACHE": str(folder / "cache"), "PYTHONPATH": ""}, {}
    with (folder / "log").open("w") as log:
        for step, command in STEPS.items():
            start = cpu_seconds()
            subprocess.run(command.split(), cwd=folder, env=environment, stdout=log, stderr=log, check=True)
            seconds[step] = cpu_seconds() - start
    return seconds | {"The first three together": sum(seconds[step] for step in MAIN_JOB)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commit", default=RELEASE)
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the two clones")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).absolute()
        now, then = timed("HEAD", folder / "now"), timed(options.commit, folder / "then")
    print(f"| Step | {options.commit} | Now | Ratio |\n|---|---|---|---|")
    for step, seconds in now.items():
        print(f"| {step} | {then[step]:.3g} | {seconds:.3g} | {seconds / then[step]:.2f} |")


if __name__ == "__main__":
    main()
