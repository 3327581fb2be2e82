"""The names that mdp_sr offers, read from whichever one is importable.

`PYTHONPATH=RELEASE python surface.py FILE` writes those that the release's manual shows, and its examples.
"""

import contextlib
import inspect
import io
import json
import re
import shlex
import sys
import tempfile
from pathlib import Path

import numpy as np
import typer

import mdp_sr
from mdp_sr.cli.app import app

BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# Their defaults may be improved.
TUNABLE = {"effort", "patience", "budget", "operators"}
# The manual has a table of the members of these. Of other classes it shows the members that are listed here.
TABULATED = "Evaluation Model Proposal Replay Sensitivity Simulation Solution Task"
POLICY = "formulas size predict decide save front_table row load from_formula"
TASK_POLICY = f"{POLICY} act trajectory score front learning_curve formula model states training_box search"
MEMBERS = {
    "ThresholdPolicy": f"{POLICY} er baselines far provenance tested_ranges",
    "IndexPolicy": f"{TASK_POLICY} discount horizon actions indices lookahead",
    "DirectPolicy": f"{TASK_POLICY} discount horizon bounds",
    "IndexSearch": "fit formula_ score_ front_",
    "ThresholdRegressor": "fit predict",
    "Design": "instances widened",
    "Dataset": "rows table write",
}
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


def _keyword(name, default):
    is_fixed = isinstance(default, int | float | str) and name.lstrip("-") not in TUNABLE
    return [name, f"{name} = {default!r}"] if is_fixed else [name]


def _keywords(thing):
    if not callable(thing) or (inspect.isclass(thing) and issubclass(thing, Exception)):
        return []
    parts = inspect.signature(thing).parameters.values()
    named = [part for part in parts if part.default is not part.empty or part.kind is part.KEYWORD_ONLY]
    named = [part for part in named if part.kind is not part.POSITIONAL_ONLY]
    return [text for part in named for text in _keyword(part.name, part.default)]


def python_names():
    """The keywords of each public function, class and method. Those with a default are there with it too."""
    things = {name: getattr(mdp_sr, name) for name in mdp_sr.__all__}
    things |= {f"plots.{name}": getattr(mdp_sr.plots, name) for name in mdp_sr.plots.__all__}
    for name, owner in list(things.items()):
        classes = [cls for cls in getattr(owner, "__mro__", ()) if cls.__module__.startswith("mdp_sr.")]
        members = {member for cls in classes for member in (*vars(cls), *inspect.get_annotations(cls))}
        if name not in TABULATED.split():
            members &= set(MEMBERS.get(name, "").split())
        things |= {f"{name}.{key}": getattr(owner, key, None) for key in sorted(members) if key[0] != "_"}
    made_by_us = {*TABULATED.split(), *MEMBERS, "Formula", "Failure"} - {"IndexSearch", "ThresholdRegressor"}
    return {name: [] if name in made_by_us else _keywords(thing) for name, thing in things.items()}


def result_attributes():
    """The attributes of objects whose classes have no public name, or do not declare them."""
    policy = mdp_sr.ThresholdPolicy.from_formula("admission", "sqrt(2*mu)")
    results = {
        "predict": policy.predict(lam=1, mu=2),
        "extrapolate": mdp_sr.extrapolate(policy, {"vary": {"lam": [1, 2], "mu": [5, 6]}}, jobs=1),
        "solve_arrays": mdp_sr.solve_arrays(np.ones((1, 1, 1)), np.ones((1, 1))),
        "score": mdp_sr.score("lp", "-v*a"),
    }
    return {name: [key for key in dir(each) if not hasattr(tuple, key)] for name, each in results.items()}


def command_flags():
    return {
        name: [
            text
            for part in command.params
            for flag in part.opts
            if flag.startswith("--")
            for text in _keyword(flag, part.default)
        ]
        for name, command in typer.main.get_command(app).commands.items()
    }


def json_keys():
    """Run COMMANDS, and give the keys of each answer, nested ones as "er.mean"."""
    keys = {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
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


PARTS = {"python": python_names, "results": result_attributes, "flags": command_flags, "json": json_keys}


def examples(page):
    """The page's files and Python blocks as [language, text], and each command as a block of its own."""
    found = []
    for language, text in BLOCK.findall(page.read_text()):
        if language == "python" or re.match(r"# \S+\.(toml|csv)\n", text):
            found.append([language, text])
        elif language == "console":
            lines = re.findall(r"^\$ mdp-sr .*", text.replace("\\\n", " "), re.MULTILINE)
            found += [[language, line] for line in lines]
    return found


def write_manual(path):
    root = Path(mdp_sr.__file__).parents[1]
    pages = [root / "README.md", *sorted(root.glob("docs/**/*.md"))]
    manual = "\n".join(page.read_text() for page in pages if page.name != "architecture.md")
    code = [text for _, text in BLOCK.findall(manual)] + re.findall(r"`([^`]+)`", BLOCK.sub("", manual))
    words = set(re.findall(r"--[\w-]+|\w+", " ".join(code)))

    def is_shown(name):
        return words.issuperset(name.partition(" = ")[0].split("."))

    content = {"examples": {str(page.relative_to(root)): examples(page) for page in pages if examples(page)}}
    for part, read in PARTS.items():
        owners = {owner: names for owner, names in read().items() if part != "python" or is_shown(owner)}
        content[part] = {owner: [*filter(is_shown, names)] for owner, names in owners.items()}
    lines = {
        part: ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
        for part, entries in content.items()
    }
    path.write_text("{\n" + ",\n".join(f'"{part}": {{\n{text}\n}}' for part, text in lines.items()) + "\n}\n")


if __name__ == "__main__":
    write_manual(Path(sys.argv[1]))
