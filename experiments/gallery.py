"""Rebuild gallery.md and its picture: `discover` at its defaults on the built-in models with prices."""

import argparse
from pathlib import Path

from matplotlib.figure import Figure

import mdp_sr

MODELS = (
    "write-behind",
    "admission",
    "n-policy",
    "base-stock",
    "replacement",
    "routing",
    "tandem",
    "inventory",
)
FLOOR = 1e-4

INTRODUCTION = """# Gallery

What `mdp-sr discover MODEL --no-derive` finds for each built-in model with prices and exponential times,
at its defaults and with seed 0. E_r is the extra
cost over the optimal policy, in per cent, on test instances that the search did not see, and on instances up
to three times outside the design's ranges. Another processor may round differently and so find other formulas
of about the same quality.

This command writes the page:

```sh
python experiments/gallery.py
```

![Mean E_r against formula size for each model, beside its baselines](gallery.png)
"""


def number(value):
    return "0" if value < 1e-6 else f"{value:.2g}" if value < 10 else f"{value:.0f}"


def section(name, policy):
    model = mdp_sr.load_model(name)
    lines = [f"\n## {name}\n", " ".join(model.__doc__.split("\n\n")[0].split()), "\n```text"]
    book = policy.textbook()
    lines += [f"{key} = {formula}" for key, formula in book.formulas.items()]
    lines += [f"  where {key} = {part}" for key, part in book.where.items()]
    count = policy.provenance["instances"]["test"]
    lines += [
        "```\n",
        f"| E_r on {count:,} instances | Median | 95th | Mean | Worst |",
        "|---|---|---|---|---|",
    ]
    for label, er in ({f"this formula, size {policy.size}": policy.er} | policy.baselines).items():
        lines.append(f"| {label} | {' | '.join(map(number, er.values()))} |")
    best = min(policy.far.baselines, key=lambda label: policy.far.baselines[label]["mean"])
    for label, er in (("this formula", policy.far.er), (best, policy.far.baselines[best])):
        lines.append(
            f"| {label}, on {policy.far.instances} far outside | {' | '.join(map(number, er.values()))} |"
        )
    shorter = {[row for row in policy.front if row.size <= size][-1].size for size in (9, 12, 16)}
    if len(policy.formulas) == 1:
        lines += ["\n| Size | Mean E_r | Shorter rows of the front |", "|---|---|---|"]
    for row in policy.front:
        if row.size in shorter and row.size < policy.size and len(row.formulas) == 1:
            texts = (f"`{key} = {formula}`" for key, formula in row.formulas.items())
            lines.append(f"| {row.size} | {number(row.er['mean'])} | {', '.join(texts)} |")
    return "\n".join(lines) + "\n"


def draw(policies, path):
    figure = Figure(figsize=(12, 6), layout="constrained")
    for axes, (name, policy) in zip(figure.subplots(2, 4).flat, policies.items(), strict=True):
        means = [max(row.er["mean"], FLOOR) for row in policy.front]
        axes.plot([row.size for row in policy.front], means, ".-", label="front")
        axes.plot(policy.size, max(policy.er["mean"], FLOOR), "k*", markersize=10, label="chosen")
        for colour, (label, er) in enumerate(policy.baselines.items(), 1):
            axes.axhline(max(er["mean"], FLOOR), color=f"C{colour}", linestyle="--", label=label)
        axes.set(title=name, yscale="log", xlim=(0, 26))
        axes.legend(fontsize=7)
    figure.supxlabel("size")
    figure.supylabel(f"mean E_r, per cent (at least {FLOOR:g})")
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(__file__).parent)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--policies", type=Path, help="use those that search_targets.py --out left here")
    options = parser.parse_args()
    policies, page = {}, INTRODUCTION
    for name in MODELS:
        saved = options.policies and options.policies / f"{name}-0.json"
        policies[name] = (
            mdp_sr.load_policy(saved)
            if saved and saved.exists()
            else mdp_sr.discover(name, derive=False, jobs=options.jobs)
        )
        page += section(name, policies[name])
        print(policies[name], policies[name].er, flush=True)
    options.out.mkdir(parents=True, exist_ok=True)
    draw(policies, options.out / "gallery.png")
    (options.out / "gallery.md").write_text(page, encoding="utf-8")


if __name__ == "__main__":
    main()
