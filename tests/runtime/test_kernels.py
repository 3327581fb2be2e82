"""Compiled kernels in a copy of the package: upgraded, and with nowhere to write."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import mdp_sr

CALLEE = "from numba import njit\n\n@njit(cache=True)\ndef twice(x):\n    return 2 * x\n"
CALLER = """
from numba import njit
from mdp_sr.callee import twice
from mdp_sr.constants import OFFSET

@njit(cache=True)
def outer(x):
    return twice(x) + OFFSET
"""
RUN = "import mdp_sr.runtime; from mdp_sr.caller import outer; print(outer(10), len(outer.stats.cache_hits))"


@pytest.fixture
def package(tmp_path):
    package = tmp_path / "mdp_sr"
    shutil.copytree(Path(mdp_sr.__file__).parent / "runtime", package / "runtime")
    for name, text in {"__init__": "", "callee": CALLEE, "caller": CALLER, "constants": "OFFSET = 1"}.items():
        (package / f"{name}.py").write_text(text)
    return package


def value_and_hits(package, **environment):
    environment = os.environ | {"NUMBA_CACHE_DIR": ""} | {key: str(v) for key, v in environment.items()}
    command = [sys.executable, "-B", "-W", "error", "-c", RUN]
    return tuple(map(int, subprocess.check_output(command, cwd=package.parent, env=environment).split()))


def test_a_change_in_another_file_rebuilds_the_kernel(package):
    assert [value_and_hits(package) for _ in range(2)] == [(21, 0), (21, 1)]
    (package / "callee.py").write_text(CALLEE.replace("2 *", "3 *"))
    assert value_and_hits(package) == (31, 0)
    (package / "constants.py").write_text("OFFSET = 5")
    assert value_and_hits(package) == (35, 0)


def test_a_read_only_install_uses_the_cache_folder_or_none(package, tmp_path):
    blocked = package / "__pycache__"
    blocked.write_text("A file stops even a user who may write anywhere.")
    homeless = {"HOME": blocked, "XDG_CACHE_HOME": blocked}
    assert value_and_hits(package, MDP_SR_CACHE="", **homeless) == (21, 0)
    runs = [value_and_hits(package, MDP_SR_CACHE=tmp_path / "cache", **homeless) for _ in range(2)]
    assert runs == [(21, 0), (21, 1)]
