"""What users can rely on, read from whichever mdp_sr is importable.

Run with a release on the path, this file writes that release's `samples` folder.
"""

import contextlib
import inspect
import io
import json
import os
import pickle
import shlex
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import typer

import mdp_sr
from mdp_sr.cli.app import app

SAMPLES = Path(__file__).resolve().with_name("samples")
DESIGN = "[vary]\nlam = [1, 2, 3, 4]\nmu = [5, 6, 8, 10]\n"
RULE = "admission --formula 'sqrt(2*mu)'"
# In this order, since later commands read what earlier ones wrote.
COMMANDS = [
    "models",
    "solve admission lam=1 mu=2 --baseline 3",
    "design admission --design design.toml",
    "dataset admission --design design.toml --out data.csv --jobs 1",
    "fit data.csv --out policy.json --effort 0.002 --jobs 1",
    "fit table.csv --target T --out table.json --effort 0.002 --jobs 1",
    "discover admission --design design.toml --out found --effort 0.002 --jobs 1",
    f"evaluate {RULE} --design design.toml --baseline 3 --simulate --extrapolate 2 --jobs 1",
    "predict policy.json lam=2 mu=6",
    f"sensitivity {RULE} lam=2 mu=6 --design design.toml --sobol --error 10 --uncertain lam=10 --bound 1 "
    "--jobs 1",
    "export policy.json --out policy.py",
    "search lp --max-length 4 --budget 500 --out index.json --jobs 1",
    "report index.json --out index.html --jobs 1",
    "score lp --formula=-v*a",
    "predict index.json y=0 v=1",
]
QUEUES = pd.DataFrame({"lam": [1, 3, 9, 19], "mu": [2, 4, 10, 20]})


def parameters(function):
    """Each parameter as "name kind", and "= default" after that if it has one."""
    return [
        f"{name} {part.kind.name}" + ("" if part.default is part.empty else f" = {part.default!r}")
        for name, part in inspect.signature(function).parameters.items()
    ]


def _members(owner):
    """The public members that our own code gives a class, with the fields that it only annotates."""
    classes = [cls for cls in owner.__mro__ if cls.__module__.startswith("mdp_sr.")]
    names = {name for cls in classes for name in (*vars(cls), *inspect.get_annotations(cls))}
    return sorted(name for name in names if not name.startswith("_"))


def python_names():
    """The parameters of each public callable, and None for every other name."""
    things = {name: getattr(mdp_sr, name) for name in mdp_sr.__all__}
    things |= {f"plots.{name}": getattr(mdp_sr.plots, name) for name in mdp_sr.plots.__all__}
    for name, owner in list(things.items()):
        if inspect.isclass(owner):
            things |= {f"{name}.{member}": getattr(owner, member, None) for member in _members(owner)}
    return {name: parameters(thing) if _has_signature(thing) else None for name, thing in things.items()}


def _has_signature(thing):
    if inspect.isclass(thing):
        # A constructor that takes private arguments is not for users.
        return not issubclass(thing, Exception) and not any(part[0] == "_" for part in parameters(thing))
    return inspect.isfunction(thing) or inspect.ismethod(thing)


def result_attributes():
    """The attributes of objects whose classes have no public name, or do not declare them."""
    policy = mdp_sr.ThresholdPolicy.from_formula("admission", "sqrt(2*mu)")
    results = {
        "predict": policy.predict(lam=1, mu=2),
        "extrapolate": mdp_sr.extrapolate(policy, {"vary": {"lam": [1, 2], "mu": [5, 6]}}, jobs=1),
        "solve_arrays": mdp_sr.solve_arrays(np.ones((1, 1, 1)), np.ones((1, 1))),
        "score": mdp_sr.score("lp", "-v*a"),
        "IndexSearch": mdp_sr.IndexSearch(),
        "Mode": mdp_sr.Mode("on", "off"),
    }
    return {
        name: [key for key in dir(result) if not key.startswith("_") and not hasattr(tuple, key)]
        for name, result in results.items()
    }


def command_parameters():
    """Each command's arguments and flags, in the notation of `parameters`."""
    return {name: _flags(command) for name, command in typer.main.get_command(app).commands.items()}


def _flags(command):
    flags = []
    for place, part in enumerate(command.params):
        default = "" if part.required else f" = {part.default}"
        if part.param_type_name == "argument":
            flags.append(f"argument{place} POSITIONAL_ONLY{default}")
        else:
            kind = "SWITCH" if part.is_flag else "REPEATED" if part.multiple else "OPTION"
            flags += [f"{flag} {kind}{default}" for flag in part.opts]
    return flags


def json_keys(folder):
    """Run COMMANDS in `folder`, and give the keys of each answer, nested ones as "er.mean"."""
    keys = {}
    with contextlib.chdir(folder):
        Path("design.toml").write_text(DESIGN)
        Path("table.csv").write_text("x,T\n" + "".join(f"{x},{2 * x}\n" for x in range(1, 21)))
        for line in COMMANDS:
            with contextlib.redirect_stdout(io.StringIO()) as output:
                app([*shlex.split(line), "--json"], standalone_mode=False)
            keys[line] = sorted(set(_paths(json.loads(output.getvalue()))))
    return keys


def _paths(value, prefix=""):
    if isinstance(value, list):
        for item in value:
            yield from _paths(item, prefix)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield prefix + key
            yield from _paths(item, f"{prefix}{key}.")


def write_samples():
    os.environ["MDP_SR_CACHE"] = str(SAMPLES / "cache")
    mdp_sr.evaluate(mdp_sr.ThresholdPolicy.from_formula("admission", "1"), QUEUES, jobs=1)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["MDP_SR_CACHE"] = folder
        surface = {
            "python": python_names(),
            "results": result_attributes(),
            "commands": command_parameters(),
            "json": json_keys(folder),
        }
        for name in ("policy.json", "table.json"):
            (SAMPLES / f"fitted-{name}").write_bytes(Path(folder, name).read_bytes())
        table = pd.DataFrame(np.random.default_rng(0).uniform(1, 9, (40, 2)), columns=["p", "q"])
        estimators = {
            "regressor": mdp_sr.ThresholdRegressor(effort=0.01).fit(table, table.p * table.q + 2),
            "index-search": mdp_sr.IndexSearch(6, jobs=1).fit("lp"),
        }
    for name, estimator in estimators.items():
        (SAMPLES / f"{name}.pickle").write_bytes(pickle.dumps(estimator))
    for part, entries in surface.items():
        lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
        (SAMPLES / f"{part}.json").write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    write_samples()
