"""What if the solved thresholds are wrong?

Each instance's thresholds are multiplied by one factor, as when a solver stops early, and rounded. The fit
is to threshold error, so that the search learns nothing from the exact solver. Finalists are still ranked
by their exact cost on the validation instances.
"""

import numpy as np
import study

import mdp_sr

CASES = {
    "exact": (1.0, 0.0),
    "random, 10%": (1.0, 0.1),
    "random, 30%": (1.0, 0.3),
    "all 20% too low": (0.8, 0.0),
    "all 20% too high": (1.2, 0.0),
}
"""The median of the factor, and the standard deviation of its logarithm."""


def trial(name: str, case: tuple[float, float], seed: int) -> dict[str, float]:
    design = study.sampled_design(name, study.POINTS, seed)
    table = mdp_sr.build_dataset(name, design, seed=seed, jobs=options.jobs).table
    bias, spread = case
    factors = bias * np.random.default_rng(seed).lognormal(0, spread, study.POINTS)
    wrong = np.rint(table["threshold"] * factors[table["instance"]])
    dataset = mdp_sr.Dataset(
        table.assign(threshold=wrong.where(table["kind"] != "forced", table["threshold"]))
    )
    return study.fit_and_test(name, dataset, seed, options, fitness="wrmse")


if __name__ == "__main__":
    options = study.read_options(__doc__)
    study.plot(study.run(trial, CASES, options), options.images / "question-errors.png")
