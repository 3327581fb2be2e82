"""What each part of the default search is worth: the same number of candidates, with that part off."""

import argparse

import numpy as np
from search_targets import BETWEEN, OFF_GRID

import mdp_sr

COARSE_GRID = {"mu": {"low": 1, "high": 1000, "count": 25}, "rho": {"low": 0.05, "high": 0.95, "count": 25}}
DESIGNS = {
    "write-behind": (OFF_GRID | {"points": 200, "seed": 1}, None),
    "admission": ({"vary": COARSE_GRID, "derive": BETWEEN["derive"]}, BETWEEN | {"points": 300}),
    "tandem": (mdp_sr.load_design("tandem").to_dict() | {"points": 200}, None),
}
"""What is fitted, and where it is judged if not on its test instances."""
PARTS = ("constants", "enumeration", "edits", "far", "infill")


def means(dataset, judged_on, without, seed, options):
    """The mean E_r inside and far outside."""
    settings = {"effort": options.effort, "without": [*without, "gplearn"], "jobs": options.jobs}
    policy = mdp_sr.fit(dataset, seed=seed, derive=False, **settings)
    inside = mdp_sr.evaluate(policy, judged_on, jobs=options.jobs) if judged_on else policy
    return inside.er["mean"], policy.far.er["mean"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=DESIGNS, default=list(DESIGNS))
    parser.add_argument("--effort", type=float, default=0.04)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    print("Mean E_r inside / far outside, as medians over the seeds")
    print("| Model | Everything | " + " | ".join(f"Without `{part}`" for part in PARTS) + " |")
    print("|---" * (len(PARTS) + 2) + "|")
    for model in options.models:
        design, judged_on = DESIGNS[model]
        dataset, cells = mdp_sr.build_dataset(model, design, jobs=options.jobs), [model]
        for without in [[], *([part] for part in PARTS)]:
            runs = [means(dataset, judged_on, without, seed, options) for seed in options.seeds]
            cells.append("{:.2g} / {:.2g}".format(*np.median(runs, axis=0)))
        print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
