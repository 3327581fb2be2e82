"""Derives each model, times it, and sets the result beside the solver on instances that it did not see.

python experiments/derivation/benchmark.py [--further] [--prove] [NAME...]
"""

import argparse
import inspect
import sys
import time
import warnings
from importlib import import_module
from pathlib import Path

import numpy as np

import mdp_sr
from mdp_sr import InputError, Model, load_model

sys.path.append(str(Path(__file__).parents[1] / "laws"))
BUILT_IN = ("admission", "n-policy", "base-stock", "replacement", "blending")
LAWS = {"renewal": ("WarmUp", "MenuCost"), "stopping": ("Parking",), "tiers": ("SpeedScaling", "CacheTiers")}


def models_in(module: str) -> dict[str, type[Model]]:
    classes = inspect.getmembers(import_module(module), inspect.isclass)
    return {key: model for key, model in classes if issubclass(model, Model) and model.__module__ == module}


def against_solver(model: type[Model], result: mdp_sr.Derivation, count: int) -> str:
    """The largest relative error of the cost and measures, and how often the thresholds are the solver's."""
    table, same, errors = mdp_sr.load_design(model).instances(), [], []
    for values in table.sample(min(count, len(table)), random_state=1).to_dict("records"):
        best, levels = mdp_sr.solve(model(**values)), result.policy.predict(values).thresholds
        # Where the action is never optimal the solver gives no level, and the costs must show it.
        same.append(all(best.thresholds[key] in (level, None) for key, level in levels.items()))
        pairs = [(result.cost, best.cost), *((f, best.measures[key]) for key, f in result.measures.items())]
        for formula, truth in pairs[: None if same[-1] else 1]:
            errors.append(abs(formula.evaluate(values | levels) - truth) / max(abs(truth), 1e-6))
    return f"error {np.max(errors):.0e}, same thresholds {sum(same)}/{len(same)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--further", action="store_true", help="the models that were written afterwards")
    parser.add_argument("--prove", action="store_true")
    parser.add_argument("--instances", type=int, default=20)
    options = parser.parse_args()
    models = {key: load_model(key) for key in BUILT_IN} | models_in("classics")
    models |= {key: models_in(module)[key] for module, keys in LAWS.items() for key in keys}
    models = models_in("further") if options.further else models
    warnings.simplefilter("ignore", mdp_sr.MdpSrWarning)
    mdp_sr.derive("replacement")  # The start-up: imports, and the kernels that evaluate formulas.
    for key in options.names or models:
        start = time.process_time()
        try:
            result = mdp_sr.derive(models[key], prove=options.prove)
        except InputError as error:
            print(f"{key:22}{time.process_time() - start:5.1f} s  {error}", flush=True)
            continue
        seconds, text = time.process_time() - start, " ".join(map(str, result.formulas.values()))
        kind = "Lambert's W" if "lambertw" in text else "condition" if "crossing" in text else "explicit"
        evidence = result.evidence["kind"] + (", fails outside" if result.evidence["fails_at"] else "")
        compared = against_solver(models[key], result, options.instances)
        print(f"{key:22}{seconds:5.1f} s  {kind:12} {evidence:7} {compared}", flush=True)


if __name__ == "__main__":
    main()
