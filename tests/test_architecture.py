"""The rules of docs/architecture.md that a program can check."""

import ast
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
    "formula",
    "models",
    "solver",
    "dataset",
    "regression",
    "policy",
    "control",
    "analysis",
    "pipeline",
    "cli",
]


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


def test_every_folder_has_a_place():
    assert {path.parent.name for path in ROOT.glob("mdp_sr/*/__init__.py")} == set(ORDER)


@pytest.mark.parametrize("folder", ORDER)
def test_a_folder_imports_only_from_those_above_it(folder):
    allowed = {folder, *ORDER[: 2 if folder == "control" else ORDER.index(folder)]}
    assert {
        use for use in own_imports((ROOT / "mdp_sr" / folder).rglob("*.py")) if use[1] not in allowed
    } == set()


def test_experiments_use_only_the_public_interface():
    assert {
        use for use in own_imports(ROOT.glob("experiments/**/*.py")) if use[1] not in mdp_sr.__all__
    } == set()


def test_no_code_outside_models_names_a_model():
    sources = [path for path in ROOT.glob("mdp_sr/**/*.py") if "models" not in path.parts]
    pattern = re.compile(f"[\"']({'|'.join(BUILT_IN)})[\"']")
    assert [path.name for path in sources if pattern.search(path.read_text())] == []


def test_every_public_name_exists_and_is_in_the_reference():
    reference = (ROOT / "docs" / "reference.md").read_text()
    assert all(getattr(mdp_sr, name) for name in mdp_sr.__all__)
    assert [name for name in mdp_sr.__all__ if not re.search(rf"`{name}\b", reference)] == []


def test_importing_is_quiet():
    done = subprocess.run(
        [sys.executable, "-c", "from mdp_sr import *"], capture_output=True, text=True, check=True
    )
    assert (done.stdout, done.stderr) == ("", "")
