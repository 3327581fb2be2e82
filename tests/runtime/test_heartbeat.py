"""Compiled work in a thread can be interrupted, frees its memory, and lets the program end."""

import signal
import subprocess
import sys
import threading
from queue import SimpleQueue

import pytest

from mdp_sr.runtime.heartbeat import interruptibly, kept_for


def test_an_interrupt_does_not_wait_for_compiled_code():
    released, finished = threading.Event(), threading.Event()

    def work():
        signal.raise_signal(signal.SIGINT)
        released.wait(30)
        finished.set()

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        interruptibly(work)
    signal.signal(signal.SIGINT, before)
    assert not finished.is_set()
    released.set()


def test_a_factorisation_is_freed_in_the_thread_that_made_it():
    class Owner:
        pass

    class Factors:
        def __init__(self):
            self.maker = threading.get_ident()

        def __del__(self):
            freed.put(threading.get_ident() == self.maker)

    freed, owner = SimpleQueue(), Owner()
    owner.factors = kept_for(owner, Factors)
    assert owner.factors[0].maker != threading.get_ident() and freed.empty()
    del owner
    assert freed.get(timeout=30)


def test_a_factorisation_that_lasts_until_the_exit_leaves_it_clean():
    script = (
        "from scipy.sparse import eye_array; from scipy.sparse.linalg import splu;"
        "from mdp_sr.runtime.heartbeat import kept_for;"
        "kept = kept_for(splu, lambda: splu(eye_array(3, format='csc')))"
    )
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (0, "")


INTERRUPTED = """
import signal, threading
from scipy.sparse import eye_array
from scipy.sparse.linalg import splu
from mdp_sr.cli.app import app, main
from mdp_sr.runtime.heartbeat import kept_for

def endless():
    factors = splu(eye_array(3, format="csc"))
    signal.raise_signal(signal.SIGINT)
    threading.Event().wait()

@app.command()
def work():
    print("so far")
    kept_for(splu, endless)

signal.signal(signal.SIGINT, signal.default_int_handler)
main()
"""


def test_a_command_that_is_interrupted_in_a_factorisation_ends_as_any_other():
    ended = subprocess.run([sys.executable, "-c", INTERRUPTED, "work"], capture_output=True, text=True)
    assert (ended.returncode, ended.stdout, ended.stderr.strip()) == (130, "so far\n", "")
