"""The commands as real processes: their output, and what survives a kill or Ctrl-C."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import pytest
from typer.testing import CliRunner

from mdp_sr import MdpSrWarning, build_dataset, fit, load_policy
from mdp_sr.cli.app import app

MODEL = f"{Path(__file__).with_name('own_models.py')}:Batches"
EFFORT = 0.04


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    path = tmp_path_factory.mktemp("runs") / "batches.csv"
    build_dataset(MODEL, jobs=1).write(path)
    return path


@pytest.fixture(scope="module")
def unbroken(dataset):
    return fit(dataset, model=MODEL, effort=EFFORT, max_size=9, derive=False, jobs=1)


def command(dataset, folder, jobs):
    arguments = ["fit", dataset, "--model", MODEL, "--effort", EFFORT, "--max-size", 9, "--jobs", jobs]
    arguments += ["--out", folder / "policy.json", "--json", "--no-derive"]
    return subprocess.Popen(
        [sys.executable, "-c", "from mdp_sr.cli.app import main; main()", *map(str, arguments)],
        env=os.environ | {"MDP_SR_CACHE": str(folder)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def wait_for_a_checkpoint(process, folder):
    while process.poll() is None:
        for path in folder.glob("searches*.sqlite"):
            with suppress(sqlite3.Error), closing(sqlite3.connect(path)) as database:
                if database.execute("SELECT count(*) FROM entries").fetchone()[0]:
                    return
        time.sleep(0.01)
    pytest.fail(f"the run ended without a checkpoint: {process.stderr.read()}")


@pytest.mark.skipif(os.name != "posix", reason="sends signals")
def test_a_killed_and_an_interrupted_run_resume_to_the_unbroken_result(dataset, unbroken, tmp_path):
    with command(dataset, tmp_path, jobs=1) as killed:
        wait_for_a_checkpoint(killed, tmp_path)
        killed.kill()
    assert not (tmp_path / "policy.json").exists()

    (checkpoints,) = tmp_path.glob("searches*.sqlite")
    saved = checkpoints.stat().st_mtime_ns
    with command(dataset, tmp_path, jobs=1) as interrupted:
        while checkpoints.stat().st_mtime_ns == saved and interrupted.poll() is None:
            time.sleep(0.01)
        interrupted.send_signal(signal.SIGINT)
        output, errors = interrupted.communicate()
    assert "best so far" in errors
    assert interrupted.returncode == 130
    assert json.loads(output)["er"]["mean"] < 5
    partial = json.loads((tmp_path / "policy.json").read_text())["provenance"]["progress"]["batch"]["loss"]
    whole = unbroken.provenance["progress"]["batch"]["loss"]
    assert partial == whole[: len(partial)]
    assert 2 <= len(partial) < len(whole)

    with command(dataset, tmp_path, jobs=2) as resumed:
        result = json.loads(resumed.communicate()[0])
    assert [row["formulas"]["batch"] for row in result["front"]] == [
        str(row.formulas["batch"]) for row in unbroken.front
    ]
    assert (result["er"], result["size"]) == (unbroken.er, unbroken.size)
    assert json.loads((tmp_path / "policy.json").read_text())["provenance"] == unbroken.provenance


def test_a_finished_search_is_not_run_again(dataset, unbroken, monkeypatch):
    monkeypatch.setattr("mdp_sr.regression.island.Island.__call__", lambda *_: pytest.fail("searched again"))
    assert fit(dataset, model=MODEL, effort=EFFORT, max_size=9, derive=False, jobs=1).front == unbroken.front


def test_a_time_limit_returns_the_best_so_far(dataset):
    with pytest.warns(MdpSrWarning, match="time limit"):
        policy = fit(dataset, model=MODEL, effort=1000, time_limit=0.5, derive=False, jobs=1)
    assert policy.er["mean"] <= min(er["mean"] for er in policy.baselines.values())


def test_discover_prints_its_result_first_and_then_the_rivals(tmp_path):
    arguments = [
        "discover",
        MODEL,
        "--effort",
        "0.003",
        "--jobs",
        "1",
        "--baseline",
        "7",
        "--out",
        str(tmp_path),
    ]
    arguments += ["--seed-formula", "sqrt(fee*rate/wait)", "--monotone", "fee=increasing"]
    lines = CliRunner().invoke(app, arguments, catch_exceptions=False).stdout.splitlines()
    assert lines[0] == f"batch = {load_policy(tmp_path / 'policy.json').formulas['batch']}"
    assert all(any(line.startswith(label) for line in lines) for label in ("Shorter", "your rule", "gplearn"))


def test_fit_takes_a_table_with_no_model(tmp_path):
    table = tmp_path / "table.csv"
    table.write_text("load,limit\n" + "".join(f"{k},{2 * k + 3}\n" for k in range(30)))
    arguments = ["fit", str(table), "--target", "limit", "--effort", "0.003", "--jobs", "1", "--json"]
    run = CliRunner().invoke(app, [*arguments, "--out", str(tmp_path / "p.json")], catch_exceptions=False)
    result = json.loads(run.stdout)
    assert (result["size"], result["er"]) == (5, None)
    assert [row["error"] for row in result["front"] if row["chosen"]] == [0]
    assert "the dataset itself" in str(CliRunner().invoke(app, [*arguments, "--out", str(table)]).exception)
