"""Draw the README's picture: the optimal policy of a write-behind cache, with a fitted formula over it.

python experiments/readme_picture.py [POLICY]

Without a policy file it runs the default search first, which takes a few minutes.
"""

import argparse
from pathlib import Path

from matplotlib.figure import Figure

from mdp_sr import ThresholdPolicy, discover, plots

CACHE = {"lam": 1, "beta1": 0.25, "a": 1, "b": 0.125}
PICTURE = Path(__file__).parent.parent / "docs" / "images" / "policy-map.png"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("policy", nargs="?", help="a policy file for write-behind")
    parser.add_argument("--out", type=Path, default=PICTURE)
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    if options.policy:
        policy = ThresholdPolicy.load(options.policy)
    else:
        policy = discover("write-behind", jobs=options.jobs)

    figure = Figure((7.2, 4.2), layout="constrained")
    ax = plots.policy_map(policy, CACHE, ax=figure.subplots())
    ax.set(xlim=(-0.5, 25.5), ylim=(-0.5, 21))
    title = f"T = {policy.formulas['flush']}"
    figure.suptitle(title, family="monospace", fontsize=min(11, 800 / len(title)))
    notes = [
        "flush when y is at least T, rounded",
        ", ".join(f"{name} = {value:g}" for name, value in CACHE.items()),
    ]
    if policy.er:
        notes.append("extra cost on unseen instances: mean {mean:.2g}%, worst {max:.2g}%".format(**policy.er))
    ax.text(0.98, 0.04, "\n".join(notes), transform=ax.transAxes, ha="right", fontsize="small")
    options.out.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(options.out, dpi=120, metadata={"Software": None})
    print(f"Wrote {options.out}")


if __name__ == "__main__":
    main()
