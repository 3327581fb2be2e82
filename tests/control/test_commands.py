"""The commands, and searches in real processes: killed, resumed, and spread over workers."""

import json
import os
import subprocess
import sys
import time

import pytest
from typer.testing import CliRunner

from mdp_sr import GymTask, IndexPolicy, IndexSearch, InputError, cluster, load_task
from mdp_sr.cli.app import app

TASK = """
import os, time
from mdp_sr import Task

class Drift(Task):
    states = {"x": (-2, 2), "v": (-1, 1)}
    actions = {"u": (-1, 0, 1)}
    discount = 0.9
    horizon = 6
    score_episodes = 100

    def step(self, state, action, noise):
        if log := os.getenv("DRIFT_LOG"):
            with open(log, "a") as file:
                print(os.getpid(), file=file)
            time.sleep(float(os.getenv("DRIFT_PAUSE", 0)))
        x, v = state
        return (x + v, v + action[0] / 2 + noise.normal(0, 0.1, x.size)), -x * x, abs(x) > 5
"""


def run(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout) if "--json" in arguments else result.stdout


@pytest.fixture
def drift(tmp_path):
    (tmp_path / "drift.py").write_text(TASK)
    return f"{tmp_path}/drift.py:Drift"


def test_search_score_and_predict_agree(tmp_path):
    path = tmp_path / "lp.json"
    found = run("search", "lp", "--max-length", 4, "--out", path, "--jobs", 1, "--json")
    assert (found["length"], found["enumerated"]) == (4, 8 + 40 + 584 + 6760)
    assert 1 < found["policies"] < 100
    assert run("score", "lp", "--formula", found["formula"], "--json")["score"] == found["score"]
    assert run("score", path, "--json")["stderr"] == found["stderr"]
    assert run("predict", path, "y=0", "v=1", "--json")["action"] == {"a": -1}
    assert "a = 1" in run("predict", path, "y=0", "v=-1")
    assert found["formula"] in run("search", "LP", "--max-length", 4, "--jobs", 1)
    assert "3.87048" in run("score", "lp", "--baseline", "la1")


def test_gymnasium_options():
    pytest.importorskip("gymnasium")
    options = ("--actions=-2,2", "--names", "c,s,w", "--horizon", 3, "--episodes", 4, "--json")
    assert -50 < run("score", "gym:Pendulum-v1", "--formula", "a*w", *options)["score"] < 0


@pytest.mark.parametrize("options", [(), ("--names", "x,v,angle,spin", "--horizon", 9)])
def test_a_policy_on_an_environment_from_a_module_is_scored(tmp_path, options):
    pytest.importorskip("gymnasium")
    env, path = "gymnasium.envs.classic_control:CartPole-v1", tmp_path / "p.json"
    IndexPolicy.from_formula(GymTask(env, names=["x", "v", "angle", "spin"], horizon=9), "a*spin").save(path)
    with pytest.raises(InputError, match=f"--model gym:{env}"):
        run("score", path)
    assert run("score", path, "--model", f"gym:{env}", *options, "--episodes", 3, "--json")["score"] == 9


@pytest.mark.parametrize(
    "arguments",
    [
        ("score", "lp"),
        ("score", "lp", "--formula", "a", "--baseline", "rand"),
        ("score", "missing.json"),
        ("search", "lp", "--horizon", 3),
        ("search", "lp", "--jobs", 0),
        ("search", "lp", "--out", "."),
        ("search", "gym:Pendulum-v1", "--actions", "a,b"),
    ],
)
def test_bad_arguments(arguments):
    with pytest.raises(InputError):
        run(*arguments)


def test_a_killed_search_resumes_without_compiling_again(drift, tmp_path, monkeypatch):
    arguments = ("search", drift, "--max-length", "5", "--budget", "6000", "--jobs", "1", "--json")
    whole, killed, resumed = (tmp_path / name for name in ("whole", "killed", "resumed"))
    monkeypatch.setenv("DRIFT_LOG", str(whole))
    unbroken = run(*arguments)
    calls = len(whole.read_text().split())

    command = [sys.executable, "-c", "from mdp_sr.cli.app import main; main()", *arguments]
    slow = {"DRIFT_LOG": str(killed), "DRIFT_PAUSE": str(2.5 / calls), "NUMBA_DEBUG_CACHE": "1"}
    killed.touch()
    process = subprocess.Popen(command, env=os.environ | slow, stdout=subprocess.PIPE, text=True)
    while process.poll() is None and len(killed.read_text().split()) < 0.75 * calls:
        time.sleep(0.02)
    process.kill()
    assert process.wait() != 0
    process.stdout.close()

    fast = {"DRIFT_LOG": str(resumed), "NUMBA_DEBUG_CACHE": "1"}
    output = subprocess.run(command, env=os.environ | fast, capture_output=True, text=True, check=True).stdout
    assert json.loads(output.splitlines()[-1]) == unbroken
    assert len(resumed.read_text().split()) < calls
    assert "data loaded" in output
    assert "data saved" not in output


def test_workers_give_the_same_result_on_a_task_whose_file_is_gone(drift, tmp_path):
    distributed = pytest.importorskip("distributed")
    task = load_task(drift)
    (tmp_path / "drift.py").unlink()

    def result(jobs):
        policy = IndexSearch(3, budget=150_000, jobs=jobs).fit(task).policy_
        return policy.search, policy.front.to_dict(), policy.learning_curve.to_dict()

    alone = result(1)
    assert result(2) == alone
    log = tmp_path / "pids"
    settings = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with (
        distributed.LocalCluster(**settings, env={"DRIFT_LOG": str(log)}) as workers,
        cluster(workers.scheduler_address),
    ):
        assert result(None) == alone
    assert str(os.getpid()) not in log.read_text().split()
