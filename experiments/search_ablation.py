"""What each part of the default search is worth: the same number of candidates, with that part off."""

import argparse

import numpy as np
from search_targets import OFF_GRID

import mdp_sr

DESIGNS = {"write-behind": OFF_GRID | {"points": 200, "seed": 1}, "tandem": None}
VARIANTS = {
    "everything": {},
    "threshold error in place of cost": {"fitness": "wrmse"},
    **{
        f"without {part}": {"without": [part]}
        for part in ("constants", "enumeration", "edits", "genetics", "simplification")
    },
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--effort", type=float, default=0.06)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    datasets = {
        model: mdp_sr.build_dataset(model, design, jobs=options.jobs) for model, design in DESIGNS.items()
    }
    print("Geometric mean over seeds of the training loss and of the mean test E_r (its range in brackets)")
    print("| Search | " + " | ".join(f"{model}: loss | E_r" for model in datasets) + " |")
    print("|---|" + "---|---|" * len(datasets))
    for label, variant in VARIANTS.items():
        cells = [label]
        for dataset in datasets.values():
            policies = [
                mdp_sr.fit(dataset, effort=options.effort, seed=seed, jobs=options.jobs, **variant)
                for seed in range(options.seeds)
            ]
            losses = [
                progress["loss"][-1]
                for policy in policies
                for progress in policy.provenance["progress"].values()
            ]
            means = [policy.er["mean"] for policy in policies]
            cells.append("" if "fitness" in variant else f"{np.exp(np.log(losses).mean()):.2g}")
            cells.append(f"{np.exp(np.log(means).mean()):.2g} ({min(means):.2g} to {max(means):.2g})")
        print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
