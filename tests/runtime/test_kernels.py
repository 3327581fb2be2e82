"""Compiled kernels in a copy of the package: upgraded, damaged, and with nowhere to write."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest

import mdp_sr
from mdp_sr.runtime import kernels, progress, reporting

CALLEE = "from mdp_sr.runtime.kernels import kernel\n\n@kernel\ndef twice(x):\n    return 2 * x\n"
CALLER = """
from mdp_sr.runtime.kernels import kernel
from mdp_sr.callee import twice
from mdp_sr.constants import OFFSET

@kernel
def outer(x):
    return twice(x) + OFFSET
"""
RUN = "from mdp_sr.caller import outer; print(outer(10), len(outer.stats.cache_hits))"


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
    assert len(list(package.rglob("*.nbi"))) == 2  # The stale ones are gone.


def test_damaged_files_are_compiled_again_and_the_others_stay(package, tmp_path):
    chosen = tmp_path / "chosen"
    value_and_hits(package, NUMBA_CACHE_DIR=chosen)
    (index,), (code,) = chosen.rglob("callee*.nbi"), chosen.rglob("caller*.nbc")
    index.write_bytes(b"")
    whole = code.read_bytes()
    code.write_bytes(whole[:500] + bytes(500) + whole[1000:])
    assert value_and_hits(package, NUMBA_CACHE_DIR=chosen) == (21, 0)
    (package / "unrelated.py").write_text("OFFSET = 7")
    assert value_and_hits(package, NUMBA_CACHE_DIR=chosen) == (21, 1)


def test_a_read_only_install_uses_the_cache_folder_or_none(package, tmp_path):
    blocked = package / "__pycache__"
    blocked.write_text("A file stops even a user who may write anywhere.")
    homeless = {"HOME": blocked, "XDG_CACHE_HOME": blocked}
    assert value_and_hits(package, MDP_SR_CACHE="", **homeless) == (21, 0)
    runs = [value_and_hits(package, MDP_SR_CACHE=tmp_path / "cache", **homeless) for _ in range(2)]
    assert runs == [(21, 0), (21, 1)]


def test_compiling_shows_as_progress_and_other_packages_notice_nothing(capsys, monkeypatch, tmp_path):
    def ours():
        return 1

    monkeypatch.setattr(reporting, "QUIET_SECONDS", 0)
    monkeypatch.setattr(reporting, "LOG_SECONDS", 0)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(kernels, "_folder", lambda module: None)
    kernels.kernel(ours)
    theirs = numba.jit(ours, cache=True)
    theirs()
    assert capsys.readouterr().err == "" and Path(theirs.stats.cache_path).parent == tmp_path
    ours.__module__ = "mdp_sr.example"
    kernels.kernel(ours)()
    assert "compiling ours" in capsys.readouterr().err
    with progress("Solving", 1) as advance:
        advance(kernels.kernel(ours)())
    during, after = capsys.readouterr().err.splitlines()
    assert during.startswith("Solving: 0/1") and during.endswith("compiling ours")
    assert "compiling" not in after
