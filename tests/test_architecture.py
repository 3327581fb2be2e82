"""The rules of docs/background/architecture.md that a program can check."""

import ast
import graphlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

import mdp_sr
from mdp_sr.models import BUILT_IN

ROOT = Path(__file__).parent.parent
ORDER = [
    "runtime",
    "tables",
    "formula",
    "models",
    "solver",
    "simulation",
    "forms",
    "dataset",
    "policy",
    "evaluation",
    "derivation",
    "logs",
    "evolution",
    "regression",
    "fits",
    "control",
    "exporters",
    "analysis",
    "api",
    "cli",
]
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.glob("mdp_sr/**/*.py")
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def own_imports(paths):
    return {
        (path.name, name.split(".")[1])
        for path in paths
        for name in imports(path)
        if name.startswith("mdp_sr.")
    }


def imported_modules(path):
    """The files of the package that `path` imports anywhere: in functions and for annotations too."""
    names = (name if name in MODULES else name.rpartition(".")[0] for name in imports(path))
    return {name for name in names if name in MODULES}


def test_every_folder_and_file_has_a_place():
    assert {name.split(".")[1] for name in MODULES if "." in name} == {*ORDER, "__main__"}


@pytest.mark.parametrize("layer", ORDER)
def test_a_layer_imports_only_from_those_above_it(layer):
    allowed = {layer, *ORDER[: ORDER.index(layer)]}
    paths = [path for name, path in MODULES.items() if name.split(".")[1:2] == [layer]]
    assert {use for use in own_imports(paths) if use[1] not in allowed} == set()


def test_no_files_import_each_other_in_a_circle():
    graph = {name: imported_modules(path) for name, path in MODULES.items()}
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        pytest.fail(" imports ".join(reversed(error.args[1])))


def test_experiments_use_only_the_public_interface():
    assert {
        use for use in own_imports(ROOT.glob("experiments/**/*.py")) if use[1] not in mdp_sr.__all__
    } == set()


def test_no_code_outside_models_names_a_model():
    sources = [path for path in ROOT.glob("mdp_sr/**/*.py") if "models" not in path.parts]
    pattern = re.compile(f"^(?! *>>>).*[\"']({'|'.join(BUILT_IN)})[\"']", re.MULTILINE)  # Examples may.
    assert [path.name for path in sources if pattern.search(path.read_text())] == []


def test_every_public_name_exists():
    assert all(getattr(mdp_sr, name) for name in mdp_sr.__all__)


def test_importing_is_quiet():
    done = subprocess.run(
        [sys.executable, "-c", "from mdp_sr import *"], capture_output=True, text=True, check=True
    )
    assert (done.stdout, done.stderr) == ("", "")
