"""Do the same settings carry over to other models?"""

import study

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


def trial(name: str, _: None, seed: int) -> dict[str, float]:
    design = study.sampled_design(name, study.POINTS, seed)
    dataset = mdp_sr.build_dataset(name, design, seed=seed, jobs=options.jobs)
    return study.fit_and_test(name, dataset, seed, options, tests=100)


if __name__ == "__main__":
    options = study.read_options(__doc__, models=MODELS)
    results = study.run(trial, {"the same settings": None}, options)
    study.plot(results, options.images / "question-models.png", rows="model", panels="case")
