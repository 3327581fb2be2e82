"""How many solved instances does a good formula need?"""

import study

import mdp_sr

SIZES = (10, 30, 100, 500)


def trial(name: str, points: int, seed: int) -> dict[str, float]:
    dataset = mdp_sr.build_dataset(
        name, study.sampled_design(name, points, seed), seed=seed, jobs=options.jobs
    )
    return study.fit_and_test(name, dataset, seed, options)


if __name__ == "__main__":
    options = study.read_options(__doc__)
    results = study.run(trial, {f"{size} instances": size for size in SIZES}, options)
    study.plot(results, options.images / "question-data.png")
