"""Signs of life from deep inside a long solve, and a way to stop one."""

import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from mdp_sr.runtime.reporting import progress

Result = TypeVar("Result")

_advance: ContextVar[Callable[[float, str], None]] = ContextVar("advance", default=lambda n, note: None)
_unfinished: set[Future] = set()


@contextmanager
def working(label: str) -> Iterator[None]:
    """Report the heartbeats inside as progress."""
    with progress(label, None) as advance:
        token = _advance.set(advance)
        try:
            yield
        finally:
            _advance.reset(token)


def heartbeat(note: str = "") -> None:
    _advance.get()(1, note)


def interruptibly(work: Callable[[], Result], afterwards: Callable[[], object] = bool) -> Result:
    """Compiled code does not see Ctrl-C. So it runs in a thread, which an interrupt leaves behind."""
    future: Future[Result] = Future()
    _unfinished.add(future)
    future.add_done_callback(_unfinished.discard)

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)
        afterwards()

    threading.Thread(target=run, daemon=True).start()
    while not wait([future], 0.2).done:
        heartbeat()
    return future.result()


def abandon_unfinished(status: int) -> None:
    """At the exit. Python's own shutdown would free the memory in which such a thread is still working."""
    if _unfinished:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)


def kept_for(owner: object, work: Callable[[], Result]) -> list[Result]:
    """As `interruptibly`, in a list that the same thread empties once `owner` is gone.

    SciPy frees a factorisation only in the thread that made it, and otherwise keeps its memory for ever.
    One that a thread still holds when Python exits turns the exit status into 120.
    """
    result, gone, freed = list[Result](), threading.Event(), threading.Event()

    def release() -> None:
        gone.wait()
        result.clear()
        freed.set()

    def let_go() -> None:
        is_held = bool(result)
        gone.set()
        if is_held:
            freed.wait(1)  # After a fork there is no such thread.

    weakref.finalize(owner, let_go)
    interruptibly(lambda: result.append(work()), release)
    return result
