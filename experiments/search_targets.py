"""The default search on models that have no exact law, inside their designs and far outside.

A seed also fixes the split. Write-behind and admission are judged between the points of their grids.
"""

import argparse
import sys
import time
from pathlib import Path

import mdp_sr

sys.path.append(str(Path(__file__).with_name("laws")))
from far import DESIGNS, far_instances
from interacting import Rationing, SecondServer
from recovery import constants, is_round

# The write-behind ranges, sampled between the grid's points and in time units from microseconds to hours.
OFF_GRID = {
    "points": 300,
    "seed": 2020,
    "vary": {
        "lam": {"low": 1e-6, "high": 3600, "log": True},
        "store_rate": {"low": 1.2, "high": 12},
        "a_ratio": {"low": 1, "high": 5},
        "b_ratio": {"low": 0.1, "high": 0.5},
    },
    "derive": {"beta1": "1/(lam*store_rate)", "a": "a_ratio*beta1", "b": "b_ratio*beta1"},
    "sample_where": ["0.1 <= rho <= 0.9"],
}
# On a log scale, since small `mu` is the hard part.
BETWEEN = {
    "points": 1000,
    "seed": 2020,
    "vary": {"mu": {"low": 1, "high": 1000, "log": True}, "rho": {"low": 0.05, "high": 0.95}},
    "derive": {"lam": "rho*mu"},
}
INSIDE = {"write-behind": OFF_GRID, "admission": BETWEEN}
MODELS = {name: name for name in DESIGNS} | {"second-server": SecondServer, "rationing": Rationing}


def figures(er):
    return " / ".join("0" if value < 1e-6 else f"{value:.2g}" for value in er.values())


def far_cells(name, policy, jobs):
    """On the table of far instances if the model has one, and otherwise on those that `fit` drew."""
    try:
        far = (
            mdp_sr.evaluate(policy, far_instances(name, seed=2020), jobs=jobs)
            if name in DESIGNS
            else policy.far
        )
    except mdp_sr.InputError:
        return ["undefined", ""]
    return [figures(far.er), f"{min(er['mean'] for er in far.baselines.values()):.2g}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    parser.add_argument("--effort", type=float, default=1.0)
    parser.add_argument("--max-size", type=int, default=25)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--out", type=Path, help="a folder for the policies, as MODEL-SEED.json")
    options = parser.parse_args()
    print("E_r in per cent: median / 95th percentile / mean / worst. CPU seconds of `fit` hold for --jobs 1.")
    print("| Model | Seed | Size | Fitted | Test | Inside | Far | Best baseline, far | Seconds | Formulas |")
    for name in options.models:
        for seed in options.seeds:
            shared = {"seed": seed, "jobs": options.jobs}
            dataset, start = mdp_sr.build_dataset(MODELS[name], **shared), time.process_time()
            policy = mdp_sr.fit(
                dataset, model=MODELS[name], effort=options.effort, max_size=options.max_size, **shared
            )
            seconds = round(time.process_time() - start)
            if options.out:
                policy.save(options.out / f"{name}-{seed}.json")
            inside = mdp_sr.evaluate(policy, INSIDE[name], jobs=options.jobs) if name in INSIDE else policy
            fitted = {
                value for f in policy.formulas.values() for value in constants(f) if not is_round(value)
            }
            cells = [
                name,
                seed,
                policy.size,
                len(fitted),
                figures(policy.er),
                figures(inside.er),
                *far_cells(name, policy, options.jobs),
            ]
            texts = ", ".join(f"`{key} = {formula}`" for key, formula in policy.formulas.items())
            print("|", " | ".join(map(str, [*cells, seconds, texts])), "|", flush=True)


if __name__ == "__main__":
    main()
