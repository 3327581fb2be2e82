"""The default search on the two models of the paper, over five seeds; a seed also fixes the split."""

import argparse
import time

import mdp_sr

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
    "require": ["0.1 <= rho <= 0.9"],
}


def figures(er):
    return " / ".join(f"{value:.4f}" if value < 0.1 else f"{value:.2f}" for value in er.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=["write-behind", "admission"])
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    parser.add_argument("--effort", type=float, default=1.0)
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    print(
        "E_r in per cent: median / 95th percentile / mean / worst. CPU time is for --jobs 1 and a new search."
    )
    for model in options.models:
        for seed in options.seeds:
            dataset = mdp_sr.build_dataset(model, seed=seed, jobs=options.jobs)
            start = time.process_time()
            policy = mdp_sr.fit(dataset, effort=options.effort, seed=seed, jobs=options.jobs)
            print(f"\n{policy}, seed {seed}, size {policy.size}, {time.process_time() - start:.0f} s")
            print(f"  test             {figures(policy.er)}")
            print(f"  threshold error  {policy.provenance['threshold_error']:.2f}%")
            if model == "write-behind":
                print(
                    f"  off the grid     {figures(mdp_sr.evaluate(policy, OFF_GRID, jobs=options.jobs).er)}"
                )
                print(f"  Q = 1000         {figures(policy.provenance['extra']['er'])}")
            print(end="", flush=True)


if __name__ == "__main__":
    main()
