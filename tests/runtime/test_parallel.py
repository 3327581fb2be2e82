import os
import subprocess
import sys
import time
import warnings

import pytest

from mdp_sr.runtime import ConvergenceWarning, InputError, parallel_map, progress, reporting


@pytest.mark.parametrize("jobs", [1, 2])
def test_results_keep_their_order_and_warnings_and_errors_arrive(jobs):
    def task(i):
        from threadpoolctl import threadpool_info

        time.sleep(0.05 * (i == 0))
        if i == 2:
            warnings.warn("two did not settle", ConvergenceWarning, stacklevel=1)
        if i < 0:
            raise InputError("negative")
        return i * i, max(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")

    with pytest.warns(ConvergenceWarning, match="two did not settle"):
        assert list(parallel_map(task, range(5), jobs)) == [(0, 1), (1, 1), (4, 1), (9, 1), (16, 1)]
    with pytest.raises(InputError, match="negative"):
        list(parallel_map(task, [1, -1], jobs))


def test_one_job_stays_in_this_process_and_two_do_not():
    assert set(parallel_map(lambda _: os.getpid(), range(4), 1)) == {os.getpid()}
    assert os.getpid() not in set(parallel_map(lambda _: os.getpid(), range(4), 2))


def test_the_first_task_of_new_kernels_runs_here():
    first, again = (list(parallel_map(lambda _: os.getpid(), range(3), 2, kernels="new")) for _ in range(2))
    assert [pid == os.getpid() for pid in first + again] == [True] + [False] * 5


@pytest.mark.filterwarnings("error")
def test_a_worker_that_grows_loses_no_task_and_is_not_called_a_leak():
    def task(i):
        sys.held = b"x" * 350_000_000 if 2 <= i < 6 else None
        time.sleep(0.6)
        return i

    assert list(parallel_map(task, range(10), 2)) == list(range(10))


def test_a_dead_worker_is_a_clean_error():
    with pytest.raises(InputError, match="worker process was killed"):
        list(parallel_map(lambda _: os._exit(1), range(2), 2))


@pytest.mark.parametrize("jobs", [0, -3, 1.5])
def test_a_bad_number_of_jobs_is_refused(jobs):
    with pytest.raises(InputError, match="jobs must be"):
        parallel_map(abs, [1], jobs)


def test_workers_end_with_a_killed_run():
    code = (
        "import time; from mdp_sr.runtime import parallel_map\n"
        "list(parallel_map(lambda _: (print('working', flush=True), time.sleep(100)), range(2), 2))"
    )
    with subprocess.Popen(
        [sys.executable, "-c", code], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as run:
        run.stdout.readline(), run.stdout.readline()
        run.kill()
        # The workers hold the pipe open, so it closes only once they are gone.
        run.communicate(timeout=30)


def test_progress_is_silent_for_short_work_and_for_work_within_work(capsys, monkeypatch):
    with progress("short", 3) as advance:
        advance(3)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(reporting, "QUIET_SECONDS", 0)
    with progress("outer", 2) as advance:
        advance(note="best 0.5")
        with progress("inner", 1) as inner:
            inner()
        advance()
    printed = capsys.readouterr()
    assert printed.out == ""
    assert [line.split(" in ")[0] for line in printed.err.splitlines()] == ["outer: 1/2", "outer: 2/2"]
    assert "best 0.5" in printed.err


def test_progress_draws_a_bar_on_a_terminal(capsys, monkeypatch):
    monkeypatch.setattr(reporting, "QUIET_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with progress("[/solving]", 2) as advance:
        advance(2, "[/not markup]")
    assert "[/solving]: 2/2" in capsys.readouterr().err


def test_a_worker_ends_with_its_run_where_getppid_never_changes(tmp_path):
    (tmp_path / "run.py").write_text(
        "import multiprocessing, os, time\n"
        "from mdp_sr.runtime.parallel import _follow\n"
        "def work(parent):\n"
        "    os.getppid = lambda: parent\n"
        "    _follow(parent), print('working', flush=True), time.sleep(40)\n"
        "if __name__ == '__main__':\n"
        "    multiprocessing.get_context('spawn').Process(target=work, args=[os.getpid()]).start()\n"
    )
    with subprocess.Popen([sys.executable, tmp_path / "run.py"], stdout=subprocess.PIPE) as run:
        assert run.stdout.readline().strip() == b"working"
        run.kill()
        run.communicate(timeout=30)
