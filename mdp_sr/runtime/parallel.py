"""Independent tasks on local cores or on a Dask cluster, through joblib, and their deadlines."""

import gc
import multiprocessing
import os
import signal
import socket
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from numbers import Integral
from typing import Any, TypeVar

from mdp_sr.runtime.errors import InputError, require
from mdp_sr.runtime.reporting import muted

Item = TypeVar("Item")
Result = TypeVar("Result")

CONNECT_SECONDS = 10
_LEAST_TASKS_IN_FLIGHT = 64  # Leaves work for workers that join later.

_client: ContextVar[Any] = ContextVar("client", default=None)
_in_worker: ContextVar[bool] = ContextVar("in_worker", default=False)
_compiled: set[str] = set()


def parallel_map(
    function: Callable[[Item], Result], items: Iterable[Item], jobs: int | None = None, *, kernels: str = ""
) -> Iterator[Result]:
    """Yield `function(item)` for each item, in order, as soon as it is ready.

    `jobs` is the number of local processes: None or -1 for all cores, 1 for this process. Inside
    `cluster(address)` the cluster's workers are used instead. Every task gets one BLAS thread, so that
    its result does not depend on where it ran. Warnings and exceptions reach the caller.

    `kernels` is any name for the kernels that `function` runs. The first task under each name runs in
    this process, so that they compile once and local workers only load them.
    """
    if jobs is not None and (not isinstance(jobs, Integral) or (jobs < 1 and jobs != -1)):
        raise InputError(f"jobs must be a whole number from 1, got {jobs!r}; leave it out to use all cores")
    tasks = list(items)
    if not tasks or _in_worker.get() or (_client.get() is None and (jobs == 1 or len(tasks) == 1)):
        return _map_here(function, tasks)
    if kernels and kernels not in _compiled and _client.get() is None:
        _compiled.add(kernels)
        return _map_here_first(function, tasks, jobs)
    return _map_on_workers(function, tasks, jobs)


def _map_here_first(function: Callable[[Item], Result], items: list[Item], jobs: int | None) -> Iterator[Any]:
    yield from _map_here(function, items[:1])
    yield from _map_on_workers(function, items[1:], jobs)


def _map_here(function: Callable[[Item], Result], items: list[Item]) -> Iterator[Result]:
    for item in items:
        with _thread_pools().limit(limits=1):
            result = function(item)
        yield result


@cache
def _thread_pools() -> Any:
    import scipy.linalg  # noqa: F401  (the controller sees only libraries that are already loaded)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def _map_on_workers(function: Callable[[Item], Result], items: list[Item], jobs: int | None) -> Iterator[Any]:
    import cloudpickle
    import joblib

    client, payload = _client.get(), cloudpickle.dumps(function)
    if client is not None:
        # Threads wait on the cluster. joblib's own Dask backend hangs if a task is lost for good or the
        # scheduler goes, and runs at home when the cluster has one thread.
        waiting = max(_LEAST_TASKS_IN_FLIGHT, 2 * sum(client.nthreads().values()))
        settings: dict[str, Any] = {"backend": "threading", "n_jobs": waiting}
        task = partial(_run_on_cluster, client, payload)
    elif (count := joblib.cpu_count() if jobs in (None, -1) else jobs) == 1:
        yield from _map_here(function, items)
        return
    else:
        # loky replaces a worker that has grown by 300 MB, and warns of a leak. A large task does that.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs", UserWarning, "joblib")
        settings = {"backend": "loky", "n_jobs": count, "inner_max_num_threads": 1}
        task = partial(_run_task, os.getpid(), payload)
    calls = (joblib.delayed(task)(cloudpickle.dumps(item)) for item in items)
    with joblib.parallel_config(**settings):
        outcomes = joblib.Parallel(return_as="generator", max_nbytes=None)(calls)
    try:
        for outcome in outcomes:
            result, raised = cloudpickle.loads(outcome)
            for category, message in raised:
                warnings.warn(message, category, stacklevel=2)
            yield result
    except BrokenExecutor as error:
        raise InputError(
            "a worker process was killed, perhaps for lack of memory; run again with fewer --jobs to resume"
        ) from error
    finally:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # joblib remarks on the tasks that an interrupt cancels.
            outcomes.close()


def _run_on_cluster(client: Any, function: bytes, item: bytes) -> bytes:
    from distributed import KilledWorker

    try:
        return client.submit(_run_task, None, function, item, pure=False).result()
    except KilledWorker as error:
        raise InputError(
            "a task killed several Dask workers; give them more memory, and run again to resume"
        ) from error
    except BaseException as error:
        if client.status == "running" and not isinstance(error, CancelledError):
            raise
        raise InputError("the Dask scheduler was lost; start it again, and run again to resume") from error


def _run_task(parent: int | None, function: bytes, item: bytes) -> bytes:
    import cloudpickle

    if parent is not None and parent != os.getpid():
        _follow(parent)
    quiet, inside = muted.set(True), _in_worker.set(True)
    try:
        with warnings.catch_warnings(record=True) as caught, _thread_pools().limit(limits=1):
            warnings.simplefilter("default", UserWarning)
            result = cloudpickle.loads(function)(cloudpickle.loads(item))
    finally:
        muted.reset(quiet)
        _in_worker.reset(inside)
    if parent not in (None, os.getpid()):
        _freeze_libraries()
    return cloudpickle.dumps((result, [(warning.category, str(warning.message)) for warning in caught]))


@cache
def _freeze_libraries() -> None:
    """Without psutil, loky collects garbage every second, which is slow if it must look through Numba."""
    gc.collect()
    gc.freeze()


@cache
def _follow(parent: int) -> None:
    """Leave Ctrl-C to the run that started this local worker, and end when that run is killed."""
    if os.getppid() != parent:
        return
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        # On Windows getppid never changes. There a worker is given a handle on its parent.
        starter = multiprocessing.parent_process()
        while os.getppid() == parent and not (starter and starter.sentinel and not starter.is_alive()):
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def cluster(address: str | None) -> Iterator[None]:
    """Send the parallel work of a `with` block to a Dask cluster. It needs the extra `dask`.

    Parameters
    ----------
    address : str or None
        The scheduler's, such as "tcp://HOST:8786". None means the local cores.

    Yields
    ------
    None

    Examples
    --------
    >>> model = mdp_sr.load_model("admission")
    >>> with mdp_sr.cluster(None):
    ...     dataset = mdp_sr.build_dataset(model, {"vary": {"lam": 9, "mu": 10}})
    """
    if address is None:
        yield
        return
    distributed = require("distributed", "dask")
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"no Dask scheduler answers at {address!r}; start one with `dask scheduler` and give its "
            "address, such as tcp://127.0.0.1:8786"
        ) from error
    with client:
        try:
            client.wait_for_workers(1, timeout=CONNECT_SECONDS)
        except TimeoutError as error:
            fix = f"start some with `dask worker {address}`"
            raise InputError(f"the scheduler has no workers; {fix}") from error
        token = _client.set(client)
        try:
            yield
        finally:
            _client.reset(token)


class Deadline:
    """So many seconds from now, or infinity. Clocks disagree, so another machine gets the seconds left."""

    def __init__(self, seconds: float) -> None:
        self._end = time.monotonic() + seconds

    @property
    def left(self) -> float:
        return self._end - time.monotonic()

    @property
    def passed(self) -> bool:
        return self.left <= 0

    def __getstate__(self) -> tuple[str, float, float]:
        return socket.gethostname(), self._end, self.left

    def __setstate__(self, state: Any) -> None:
        host, end, left = state
        self._end = end if host == socket.gethostname() else time.monotonic() + left
