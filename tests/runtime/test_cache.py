import sqlite3
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra import numpy as arrays

from mdp_sr.runtime import Cache, InputError, MdpSrWarning

WRITER = """
import sys, numpy as np
from mdp_sr.runtime import Cache
cache = Cache("shared")
for i in range(int(sys.argv[2])):
    cache.put_many([([sys.argv[1], i, half], {"v": np.random.default_rng(i).random(500)}) for half in (0, 1)])
    print(i, flush=True)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MDP_SR_CACHE", str(tmp_path))


def writer(name, count):
    command = [sys.executable, "-W", "error", "-c", WRITER, name, str(count)]
    return subprocess.Popen(command, stdout=subprocess.PIPE)


def is_intact(entry, i):
    return entry is not None and np.array_equal(entry["v"], np.random.default_rng(i).random(500))


@given(
    arrays.arrays(
        arrays.floating_dtypes() | arrays.integer_dtypes(), arrays.array_shapes(min_dims=0, min_side=0)
    )
)
def test_arrays_come_back_bit_for_bit(array):
    Cache("a").put({"key": 1}, {"array": array, "note": "héllo"})
    found = Cache("a").get({"key": 1})
    assert (found["array"].dtype, found["array"].shape) == (array.dtype, array.shape)
    assert found["array"].tobytes() == array.tobytes()
    assert found["note"] == "héllo"


def test_keys_and_namespaces_are_kept_apart():
    Cache("a/b").put({"x": 0.1, "y": 2}, {"v": 1})
    assert Cache("a/b").get({"y": np.int64(2), "x": 0.1})["v"] == 1
    assert Cache("a/b").get({"x": np.nextafter(0.1, 1), "y": 2}) is None
    assert Cache("a_b").get({"x": 0.1, "y": 2}) is None


def test_objects_are_never_stored():
    with pytest.raises(TypeError, match="cannot cache"):
        Cache("a").put(1, {"v": np.array([{}])})


def test_a_damaged_entry_is_a_miss():
    cache = Cache("a")
    cache.put(1, {"v": np.arange(100)})
    database = sqlite3.connect(cache.path)
    with database:
        database.execute("UPDATE entries SET value = substr(value, 1, 40)")
    database.close()
    assert cache.get(1) is None


def test_a_damaged_file_warns_once_and_acts_as_empty():
    cache = Cache("a")
    cache.path.write_bytes(b"not a database" * 100)
    with pytest.warns(MdpSrWarning, match="delete that file") as caught:
        cache.put(1, {"v": 1})
        assert cache.get_many([1, 2]) == [None, None]
    assert len(caught) == 1


def test_two_runs_write_at_once():
    with writer("a", 150) as first, writer("b", 150) as second:
        first.communicate(), second.communicate()
    assert (first.returncode, second.returncode) == (0, 0)
    for name in "ab":
        entries = Cache("shared").get_many([name, i, 1] for i in range(150))
        assert all(is_intact(entry, i) for i, entry in enumerate(entries))


def test_a_killed_run_keeps_every_finished_write_and_no_half_of_one():
    with writer("a", 10**6) as process:
        for _ in range(40):
            process.stdout.readline()
        process.kill()
        finished = 40 + len(process.stdout.readlines())
    left, right = (Cache("shared").get_many(["a", i, half] for i in range(finished + 2)) for half in (0, 1))
    assert all(is_intact(entry, i) for i, entry in enumerate(left[:finished]))
    assert [entry is None for entry in left] == [entry is None for entry in right]


def test_past_the_limit_the_oldest_entries_go(tmp_path, monkeypatch):
    monkeypatch.setenv("MDP_SR_CACHE_MB", "0.3")
    (tmp_path / "a.v1.sqlite").write_bytes(bytes(100_000))
    (tmp_path / "mine.sqlite").write_bytes(bytes(400_000))
    for i in range(200):
        Cache("ab"[i % 2]).put(i, {"v": np.random.default_rng(i).random(500)})
        assert sum(path.stat().st_size for path in tmp_path.glob("?.v*")) <= 300_000
    kept = [i for i in range(200) if is_intact(Cache("ab"[i % 2]).get(i), i)]
    assert set(range(180, 200)) <= set(kept) <= set(range(100, 200))
    assert (tmp_path / "mine.sqlite").exists() and not (tmp_path / "a.v1.sqlite").exists()
    monkeypatch.setenv("MDP_SR_CACHE_MB", "2 GB")
    with pytest.raises(InputError, match="MDP_SR_CACHE_MB"):
        Cache("a")
