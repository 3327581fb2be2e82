"""Real processes that are killed, share a cache, run out of room, or work on a cluster."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import pytest

import mdp_sr
from mdp_sr.runtime import parallel

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals and limits")

# The model logs each instance that it is asked to solve, which a look-up in the cache or a run on symbols
# is not. The first process to meet lam = 12 while the file `trap` exists claims it, and waits to be killed.
MODEL = """
import os, time, traceback
from pathlib import Path
from numpy import ndarray
from mdp_sr import load_model
from prices import HOLDING

class Mine(load_model("admission")):
    def cost_rate(self, s):
        return HOLDING * self.h * s.n

    def events(self, s):
        folder = Path(os.environ["WATCHED"])
        callers = [frame.f_code.co_name for frame, _ in traceback.walk_stack(None)]
        if isinstance(s.n, ndarray) and "_answers" not in callers:
            with open(folder / "log", "a") as log:
                print(int(self.lam) if self.mu == 20 else "", file=log)  # Not the check of units.
            if self.lam == 12 and (folder / "trap").exists():
                (folder / "trap").rename(folder / f"caught-{os.getpid()}")
                time.sleep(100)
        yield from super().events(s)
"""
LOADS = range(1, 20)
DESIGN = f"[vary]\nlam = {[*LOADS]}\nmu = 20\n"


def naor(holding):
    """The least tau with sum of (tau + 1 - j) rho^j >= mu r/h, for each instance."""
    return [
        next(t for t in range(99) if sum((t + 1 - j) * (lam / 20) ** j for j in range(t + 1)) >= 20 / holding)
        for lam in LOADS
    ]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "source").mkdir()
    (tmp_path / "source" / "mine.py").write_text(MODEL)
    (tmp_path / "source" / "prices.py").write_text("HOLDING = 1\n")
    (tmp_path / "design.toml").write_text(DESIGN)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WATCHED", str(tmp_path))
    monkeypatch.setenv("MDP_SR_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def start():
    """Start Python with some arguments. Whatever still runs after the test is killed."""
    with ExitStack() as stack:

        def started(*arguments, **options):
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
            process = stack.enter_context(subprocess.Popen([sys.executable, *arguments], **pipes))
            stack.callback(process.kill)
            return process

        yield started


def command(*arguments, before=""):
    return "-c", f"{before}\nfrom mdp_sr.cli.app import main; main()", *arguments


def dataset_command(out, *options, before=""):
    arguments = ("dataset", "source/mine.py:Mine", "--design", "design.toml", "--out", out)
    return command(*arguments, *(options or ("--jobs", "1")), before=before)


def build():
    return mdp_sr.build_dataset("source/mine.py:Mine", "design.toml", jobs=1).table


def solved_since_last_asked():
    Path("log").touch()
    solved = set(map(int, Path("log").read_text().split()))
    Path("log").unlink()
    return solved


def wait_for(pattern):
    deadline = time.monotonic() + 240  # A cold start compiles the solver.
    while not (found := list(Path().glob(pattern))):
        assert time.monotonic() < deadline, f"{pattern} never appeared"
        time.sleep(0.05)
    return found[0]


@pytest.mark.parametrize("how", ["SIGKILL", "SIGINT"])
def test_a_stopped_run_resumes_and_gives_the_unbroken_result(start, monkeypatch, how):
    Path("trap").touch()
    Path("a.csv").write_text("the old dataset")
    run = start(*dataset_command("a.csv"))
    wait_for("caught-*")
    run.send_signal(getattr(signal, how))
    assert "Traceback" not in run.communicate(timeout=60)[1]
    assert run.returncode != 0
    assert Path("a.csv").read_text() == "the old dataset"

    before, resumed, after = solved_since_last_asked(), build(), solved_since_last_asked()
    assert before | after == set(LOADS)
    assert 12 in after and len(before & after) <= 2 < len(before)  # Only the last batch is lost.
    assert resumed["threshold"].tolist() == naor(1)
    monkeypatch.setenv("MDP_SR_CACHE", str(Path("fresh").absolute()))
    pd.testing.assert_frame_equal(resumed, build(), check_exact=True)


def test_ctrl_c_stops_the_workers_too(start):
    Path("trap").touch()
    run = start(*dataset_command("a.csv", "--jobs", "2"), start_new_session=True)
    wait_for("caught-*")
    os.killpg(run.pid, signal.SIGINT)  # As a terminal does.
    assert "Traceback" not in run.communicate(timeout=60)[1]
    assert build()["threshold"].tolist() == naor(1)


def test_two_runs_share_a_cache(start):
    runs = [start(*dataset_command(name)) for name in ("a.csv", "b.csv")]
    assert ["warning" in run.communicate(timeout=240)[1] for run in runs] == [False, False]
    assert Path("a.csv").read_bytes() == Path("b.csv").read_bytes()
    solved_since_last_asked()
    assert build()["threshold"].tolist() == naor(1)
    assert solved_since_last_asked() == set()


def test_an_edited_model_is_solved_again():
    assert build()["threshold"].tolist() == naor(1)
    Path("source/prices.py").write_text("HOLDING = 2.5\n")
    assert build()["threshold"].tolist() == naor(2.5) != naor(1)


def test_a_write_that_fails_keeps_the_old_file_and_the_solved_instances(start):
    build()
    solved_since_last_asked()
    Path("a.csv").write_text("the old dataset")
    full_disk = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))"
    run = start("-B", *dataset_command("a.csv", before=full_disk))
    assert run.communicate(timeout=60)[1].startswith("error: cannot write a.csv: File too large")
    assert run.returncode == 2
    assert Path("a.csv").read_text() == "the old dataset"
    assert not list(Path().glob(".*tmp*"))
    assert solved_since_last_asked() == set()


def test_a_cache_that_cannot_be_written_loses_no_result():
    Path("cache").write_text("a file where the folder should be")
    with pytest.warns(mdp_sr.MdpSrWarning, match="cannot be written"):
        assert build()["threshold"].tolist() == naor(1)


def test_a_cluster_that_loses_a_worker_gives_the_local_results(start, monkeypatch):
    pytest.importorskip("distributed")
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    shared = ("--scheduler-file", "scheduler.json", "--host", "127.0.0.1", "--no-dashboard")
    shared += ("--dashboard-address", "127.0.0.1:0")
    scheduler = start("-m", "distributed.cli.dask_scheduler", "--port", "0", *shared, **quiet)
    alone = ("--nthreads", "1", "--no-nanny", "--local-directory", "scratch")
    workers = [start("-m", "distributed.cli.dask_worker", *alone, *shared, **quiet) for _ in range(2)]

    model = mdp_sr.load_model("source/mine.py:Mine")
    policy = mdp_sr.ThresholdPolicy.from_formula(model, "mu - lam")
    local = mdp_sr.build_dataset(model, "design.toml", jobs=1).table
    local_costs = mdp_sr.evaluate(policy, "design.toml", jobs=1).table
    monkeypatch.setenv("MDP_SR_CACHE", str(Path("fresh").absolute()))
    Path("source").rename("out of sight")
    Path("trap").touch()

    def kill_the_caught_worker():
        caught = int(wait_for("caught-*").name.removeprefix("caught-"))
        next(worker for worker in workers if worker.pid == caught).kill()

    wait_for("scheduler.json")
    time.sleep(0.2)
    address = json.loads(Path("scheduler.json").read_text())["address"]
    with ThreadPoolExecutor(1) as killer, mdp_sr.cluster(address):
        killed = killer.submit(kill_the_caught_worker)
        remote = mdp_sr.build_dataset(model, "design.toml").table
        remote_costs = mdp_sr.evaluate(policy, "design.toml").table
        killed.result()
    assert sorted(worker.poll() is None for worker in workers) == [False, True]
    assert remote["threshold"].tolist() == naor(1)
    pd.testing.assert_frame_equal(remote, local, check_exact=True)
    pd.testing.assert_frame_equal(remote_costs, local_costs, check_exact=True)

    monkeypatch.setattr(parallel, "CONNECT_SECONDS", 2)
    with mdp_sr.cluster(address):
        (pid,) = parallel.parallel_map(lambda _: os.getpid(), [0])
        assert pid in [worker.pid for worker in workers]
        with pytest.raises(mdp_sr.InputError, match="scheduler was lost"):
            for _ in parallel.parallel_map(time.sleep, [0, *[1] * 20]):
                scheduler.kill()


def test_an_unreachable_scheduler_is_a_clean_error(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(parallel, "CONNECT_SECONDS", 0.3)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # Reserved, and not listening.
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(mdp_sr.InputError, match="no Dask scheduler answers"), mdp_sr.cluster(address):
            pass


def test_without_dask_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(mdp_sr.InputError, match=r"pip install .*\[dask\]"), mdp_sr.cluster("unused"):
        pass
