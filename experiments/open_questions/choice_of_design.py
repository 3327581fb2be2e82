"""With the same number of solved instances, does it matter where they lie?"""

from collections.abc import Callable
from typing import Any

import study

import mdp_sr

Spec = dict[str, Any]
POINTS = 64


def with_ranges(design: Spec, change: Callable[[Spec], Any]) -> Spec:
    """Change each range. One that only sets a unit is fixed, so that it does not use up a grid's points."""
    vary = dict(design["vary"])
    for key, axis in vary.items():
        if isinstance(axis, dict):
            vary[key] = change(axis) if axis.get("widen", True) else 1
    return design | {"vary": vary}


def sobol(design: Spec) -> Spec:
    return with_ranges(design, lambda axis: axis)


def latin(design: Spec) -> Spec:
    return sobol(design) | {"method": "latin"}


def grid(design: Spec) -> Spec:
    """Both models have three ranges, so this is 64 points before the constraints."""
    return with_ranges(design, lambda axis: axis | {"count": 4})


def middle_half(design: Spec) -> Spec:
    def narrowed(axis: Spec) -> Spec:
        low, high = axis["low"], axis["high"]
        ends = [low * (high / low) ** u if axis.get("log") else low + (high - low) * u for u in (0.25, 0.75)]
        return axis | {"low": ends[0], "high": ends[1]}

    return with_ranges(design, narrowed)


CASES = {
    "Sobol": (sobol, ["infill"]),
    "Latin hypercube": (latin, ["infill"]),
    "grid": (grid, ["infill"]),
    "Sobol, middle half of each range": (middle_half, ["infill"]),
    "Sobol, with infill": (sobol, []),
}


def trial(name: str, case: tuple[Callable[[Spec], Spec], list[str]], seed: int) -> dict[str, float]:
    shape, without = case
    design = shape(study.sampled_design(name, POINTS, seed))
    dataset = mdp_sr.build_dataset(name, design, seed=seed, jobs=options.jobs)
    return study.fit_and_test(name, dataset, seed, options, without=without)


if __name__ == "__main__":
    options = study.read_options(__doc__)
    study.plot(study.run(trial, CASES, options), options.images / "question-design.png")
