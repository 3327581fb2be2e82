"""No command loses a finished result, or starts work that it could not save."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from functools import wraps
from pathlib import Path

import pytest
from typer.testing import CliRunner

from mdp_sr import InputError, ThresholdPolicy, api, read_dataset
from mdp_sr.cli.app import app
from mdp_sr.control import IndexSearch
from mdp_sr.policy import FrontRow

pytestmark = pytest.mark.filterwarnings("ignore::mdp_sr.MdpSrWarning")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MDP_SR_CACHE", str(tmp_path / "cache"))
    Path("two.csv").write_text("lam,mu\n1,2\n3,4\n")


def run(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


def fit_gives(monkeypatch, formula, stopped):
    """Put a stand-in for the search, whose result is not the subject here."""
    policy = ThresholdPolicy.from_formula("admission", formula)
    provenance = {"searches": {"reject": {"stopped": stopped}}}
    found = replace(policy, provenance=provenance, front_rows=(FrontRow(policy.formulas),))
    monkeypatch.setattr(api, "fit", wraps(api.fit)(lambda *_, **__: found))


def formula_in(path):
    return json.loads(Path(path).read_text())["formulas"]["reject"]


@pytest.mark.parametrize(
    "line",
    [
        "dataset admission --out two.csv/a.csv",
        "design admission --out two.csv/a.toml",
        "fit missing.csv --out two.csv/p.json",
        "discover admission --out two.csv",
        "evaluate admission --formula 1 --out two.csv/a.csv",
        "report admission --formula 1 --out two.csv/a.html",
        "search lp --out two.csv/p.json",
    ],
)
def test_a_bad_output_is_found_before_any_work(line):
    with pytest.raises(InputError, match=r"two\.csv is a file"):
        run(line)
    assert not Path("cache").exists()


@pytest.mark.parametrize(
    ("line", "policy", "partial", "previous"),
    [
        ("fit two.csv --out p.json", "p.json", "p.partial.json", "p.previous-1.json"),
        (
            "discover admission --design two.csv --out found",
            *(f"found/{part}/policy.json" for part in (".", "partial", "previous-1")),
        ),
    ],
)
def test_ctrl_c_and_a_second_run_keep_the_first_result(monkeypatch, line, policy, partial, previous):
    def status_and_path(formula, stopped):
        fit_gives(monkeypatch, formula, stopped)
        result = run(f"{line} --jobs 1 --json")
        return result.exit_code, Path(json.loads(result.stdout)["path"])

    assert status_and_path("1", "finished") == (0, Path(policy))
    assert status_and_path("2", "interrupt") == (130, Path(partial))
    assert (formula_in(policy), formula_in(partial)) == ("1", "2")
    assert status_and_path("3", "time limit") == (0, Path(policy))
    assert (formula_in(policy), formula_in(previous)) == ("3", "1")


def test_a_fit_into_a_result_folder_leaves_no_front_of_another_policy(monkeypatch):
    fit_gives(monkeypatch, "1", "finished")
    run("discover admission --design two.csv --out found --jobs 1 --json")
    fit_gives(monkeypatch, "2", "finished")
    run("fit found/dataset.parquet --out found/policy.json --json")
    assert [path.as_posix() for path in Path("found").rglob("front.csv")] == ["found/previous-1/front.csv"]
    assert len(read_dataset("found/dataset.parquet").table) == 2


def test_an_interrupted_index_search_keeps_the_finished_policy(monkeypatch):
    line, select = "search lp --max-length 3 --budget 100 --jobs 1 --out p.json", IndexSearch._select
    Path("p.json").write_text("finished")

    def interrupted(*arguments):
        select(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(IndexSearch, "_select", interrupted)
    assert (run(line).exit_code, Path("p.json").read_text()) == (130, "finished")
    assert json.loads(Path("p.partial.json").read_text())["search"]["complete"] is False


def test_the_cache_is_shown_and_cleared():
    run("dataset admission --design two.csv --out a.csv --jobs 1")
    Path("cache/notes.txt").write_text("mine")
    assert json.loads(run("cache --json").stdout)["bytes"] > 0
    assert "0.0 MB" in run("cache --clear").stdout
    assert [path.name for path in Path("cache").iterdir()] == ["notes.txt"]


def test_redirected_output_is_utf8_whatever_the_code_page():
    command = [sys.executable, "-m", "mdp_sr", "cache"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252", "MDP_SR_CACHE": "λ"}
    assert "λ" in subprocess.check_output(command, env=environment).decode("utf-8")
