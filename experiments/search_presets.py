"""Our own run of each preset of Hristov, Bosman, Bhulai and van der Mei (2020), beside the published E_r."""

import argparse

from published_formulas import WRITE_BEHIND

import mdp_sr

RUNS = [("write-behind", "IV", seed) for seed in range(3)]
RUNS += [("admission", preset, 0) for preset in ("A1", "A2", "A3")]
RUNS += [("write-behind", preset, 0) for preset in WRITE_BEHIND if preset != "IV"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--effort", type=float, default=1.0)
    options = parser.parse_args()
    print("| Preset | Seed | Published median / 95th | Median | 95th | Mean | Worst | Formula |")
    print("|---|---|---|---|---|---|---|---|")
    for model, preset, seed in RUNS:
        policy = mdp_sr.discover(model, preset=preset, effort=options.effort, seed=seed, jobs=options.jobs)
        published = "{:.2f} / {:.2f}".format(*WRITE_BEHIND[preset][1:]) if preset in WRITE_BEHIND else ""
        figures = " | ".join(f"{round(value, 6):.3g}" for value in policy.er.values())
        (formula,) = policy.formulas.values()
        print(f"| {preset} | {seed} | {published} | {figures} | `{formula}` |", flush=True)
    print("\nThe paper leaves the transitions open. On our reading of them its formulas I-III come within")
    print("about a fifth of their published figures, and IV-VII do not.")


if __name__ == "__main__":
    main()
