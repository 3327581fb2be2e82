"""Build the wheel, install it outside the checkout with the oldest dependencies that we allow, and use it.

With --tests, the whole test suite then runs in that environment.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
import venv
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DESIGN = "points = 40\n[vary]\nlam = { low = 1, high = 9 }\nmu = { low = 10, high = 20 }\n"


def check(folder: Path, with_tests: bool) -> None:
    def run(program: str, *arguments: object, cwd: Path = folder, capture: bool = False) -> str:
        print("+", program, *arguments, flush=True)
        command = [str(part) for part in (folder / "env" / "bin" / program, *arguments)]
        environment = os.environ | {"MDP_SR_CACHE": str(folder / "cache")}
        output = subprocess.PIPE if capture else None
        return subprocess.run(command, cwd=cwd, env=environment, stdout=output, text=True, check=True).stdout

    venv.create(folder / "env", with_pip=True)
    # Building from the git URL shows that all the package needs is committed.
    run("pip", "wheel", "--quiet", "--no-deps", f"git+{ROOT.as_uri()}")
    (wheel,) = folder.glob("*.whl")
    assert "mdp_sr/py.typed" in zipfile.ZipFile(wheel).namelist()
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    needs = project["dependencies"]
    if with_tests:
        needs += [
            need for extra in ("hiive", "gym", "dask") for need in project["optional-dependencies"][extra]
        ]
    oldest = [need.partition(",")[0].replace(">=", "==") for need in needs]
    run("pip", "install", "--quiet", "--no-compile", f"{wheel}{'[dev]' if with_tests else ''}", *oldest)

    (folder / "design.toml").write_text(DESIGN)
    options = ("--design", "design.toml", "--effort", "0.02", "--out", "found", "--jobs", "1", "--json")
    found = json.loads(run("mdp-sr", "discover", "admission", *options, capture=True))
    assert found["er"]["mean"] < 5, found
    assert (folder / "found" / "report.html").is_file()

    # A file in place of each __pycache__ makes the install read-only even for a user who may write anywhere.
    (package,) = (folder / "env").glob("lib/*/site-packages/mdp_sr")
    for marker in package.rglob("__init__.py"):
        shutil.rmtree(marker.with_name("__pycache__"), ignore_errors=True)
        marker.with_name("__pycache__").touch()
    found = json.loads(run("mdp-sr", "search", "lp", "--jobs", "1", "--json", capture=True))
    assert found["score"] > 4.5, found
    assert list((folder / "cache").rglob("*.nbi"))
    if with_tests:
        run("pytest", "-n", "auto", "--dist", "worksteal", cwd=ROOT)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        check(Path(scratch), "--tests" in sys.argv)
