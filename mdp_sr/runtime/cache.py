"""Arrays kept between runs, in one SQLite file per namespace: results, and the checkpoints of long work."""

import hashlib
import json
import math
import os
import re
import shutil
import sqlite3
import time
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from platformdirs import user_cache_path

from mdp_sr.runtime.digests import digest, source_digest
from mdp_sr.runtime.errors import InputError, warn
from mdp_sr.runtime.files import plain, writing

if TYPE_CHECKING:
    import numpy as np

FORMAT = 2
USUAL_LIMIT_MB = 2000
LOCK_WAIT_SECONDS = 30


def cache_folder() -> Path:
    """The folder named by MDP_SR_CACHE, or else the user's cache folder."""
    return Path(os.environ.get("MDP_SR_CACHE") or user_cache_path("mdp-sr", appauthor=False)).absolute()


def kernel_folder() -> Path:
    """For compiled kernels, if the package's own folder cannot be written."""
    return cache_folder() / "mdp-sr-kernels"


def cache_limit() -> float:
    """In bytes, for all namespaces together."""
    text = os.environ.get("MDP_SR_CACHE_MB") or str(USUAL_LIMIT_MB)
    if not re.fullmatch(r"\d+(\.\d+)?", text):
        raise InputError(f"MDP_SR_CACHE_MB must be a number of megabytes such as 500, got {text!r:.40}")
    return float(text) * 1e6


def cache_sizes() -> dict[Path, int]:
    """The bytes in each of the cache's files. The folder may hold other things, which are not ours."""
    sizes = {}
    for path in cache_folder().glob("*.v[0-9].sqlite"):
        with suppress(FileNotFoundError):  # Another run may have cleared it.
            sizes[path] = path.stat().st_size
    return sizes


def clear_cache() -> None:
    with writing(cache_folder()):
        for path in cache_sizes():
            path.unlink(missing_ok=True)
        if kernel_folder().is_dir():
            shutil.rmtree(kernel_folder())


class Cache:
    """A map from JSON-able keys to named arrays, which several runs can share.

    The cache only ever saves time: if it cannot be read or written, it warns once and acts as if empty.
    Every call is one transaction, so prefer `get_many` and `put_many` for many small entries.
    Past `cache_limit`, the oldest entries go.
    """

    def __init__(self, namespace: str) -> None:
        self.path = cache_folder() / f"{re.sub(r'[^A-Za-z0-9_-]', '_', namespace)}.v{FORMAT}.sqlite"
        self._namespace, self._limit = namespace, cache_limit()
        self._warned = False

    def get(self, key: Any) -> "dict[str, np.ndarray] | None":
        """The arrays stored under `key`, or None."""
        return self.get_many([key])[0]

    def put(self, key: Any, arrays: Mapping[str, Any]) -> None:
        """Store arrays of numbers, booleans or text under `key`."""
        self.put_many([(key, arrays)])

    def get_many(self, keys: Iterable[Any]) -> "list[dict[str, np.ndarray] | None]":
        """One entry or None for each key, in order."""
        names = [self._name(key) for key in keys]
        try:
            if not self.path.exists():
                return [None] * len(names)
            with _transaction(self.path) as database:
                query = "SELECT value FROM entries WHERE key = ?"
                rows = [database.execute(query, (name,)).fetchone() for name in names]
        except (OSError, sqlite3.Error) as error:
            self._warn("read", error)
            return [None] * len(names)
        return [_unpack(row[0]) if row else None for row in rows]

    def put_many(self, entries: Iterable[tuple[Any, Mapping[str, Any]]]) -> None:
        """Store (key, arrays) pairs, all or none."""
        rows = [(self._name(key), _pack(arrays)) for key, arrays in entries]
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with _transaction(self.path) as database:
                database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?)", rows)
            _trim(self._limit)
        except (OSError, sqlite3.Error) as error:
            self._warn("written", error)

    def _name(self, key: Any) -> bytes:
        text = json.dumps([self._namespace, key], sort_keys=True, default=plain)
        return hashlib.sha256(text.encode()).digest()

    def _warn(self, action: str, error: Exception) -> None:
        if not self._warned:
            self._warned = True
            warn(
                f"the cache {self.path} cannot be {action} ({error}), so a rerun will repeat this work; "
                "delete that file, free some space, or set MDP_SR_CACHE to another folder",
                stacklevel=3,
            )


class Checkpoint:
    """The finished parts of the work that `identity` describes, so that a rerun after a kill resumes.

    An identity or a key is plain data, in which arrays may stand anywhere.
    `put` writes at once, or with `write_seconds` at most that often. As a context manager, the checkpoint
    writes what is waiting if the block fails, and forgets what the block used if it ends normally.
    """

    def __init__(self, name: str, *identity: Any, write_seconds: float = 0.0) -> None:
        self._cache = Cache(name)
        # A checkpoint of other code would not resume to the result of an unbroken run.
        self._work = digest([source_digest(), identity])
        self._stored: set[str] = set()
        self._waiting: dict[str, Mapping[str, Any]] = {}
        self._write_seconds, self._written = write_seconds, time.monotonic()

    def get(self, key: Any) -> dict[str, Any] | None:
        return self.get_many([key])[0]

    def get_many(self, keys: Iterable[Any]) -> list[dict[str, Any] | None]:
        names = [digest([self._work, key]) for key in keys]
        entries = [entry or None for entry in self._cache.get_many(names)]
        self._stored.update(name for name, entry in zip(names, entries, strict=True) if entry)
        return entries

    def put(self, key: Any, arrays: Mapping[str, Any]) -> None:
        self._waiting[digest([self._work, key])] = arrays
        if time.monotonic() >= self._written + self._write_seconds:
            self._write()

    def _write(self) -> None:
        self._cache.put_many(self._waiting.items())
        self._stored.update(self._waiting)
        self._waiting, self._written = {}, time.monotonic()

    def __enter__(self) -> "Checkpoint":
        return self

    def __exit__(self, failure: type | None, *details: object) -> None:
        if failure and self._waiting:
            self._write()
        elif not failure and self._stored:
            self._cache.put_many((name, {}) for name in self._stored)


@contextmanager
def _transaction(path: Path) -> Iterator[sqlite3.Connection]:
    # No connection outlives a call, so a Cache can be sent to a worker.
    with closing(sqlite3.connect(path, timeout=LOCK_WAIT_SECONDS)) as database:
        # The journal protects against a killed process; a checksum, against damage from a power cut.
        database.execute("PRAGMA synchronous = OFF")
        if not database.execute("PRAGMA page_count").fetchone()[0]:
            database.execute("PRAGMA auto_vacuum = FULL")  # So that the file shrinks as entries go.
        database.execute("CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, value BLOB)")
        with database:
            database.execute("BEGIN")
            yield database


def _trim(limit: float) -> None:
    """Drop the files of other formats, and then the oldest quarter of the largest file, until all fits."""
    oldest = "SELECT rowid FROM entries ORDER BY rowid LIMIT (SELECT count(*)/4 + 1 FROM entries)"
    while sum((sizes := cache_sizes()).values()) > limit:
        outdated = [path for path in sizes if not path.name.endswith(f".v{FORMAT}.sqlite")]
        path, dropped = max(outdated or sizes, key=sizes.__getitem__), 0
        if not outdated:
            with _transaction(path) as database:
                dropped = database.execute(f"DELETE FROM entries WHERE rowid IN ({oldest})").rowcount
        if not dropped:
            path.unlink(missing_ok=True)


def _pack(arrays: Mapping[str, Any]) -> bytes:
    """One line of JSON with each array's name, type and shape, then their bytes; compressed."""
    import numpy as np

    values = {name: np.asarray(array) for name, array in arrays.items()}
    for name, value in values.items():
        if value.dtype.kind not in "biufcUS":
            raise TypeError(f"cannot cache {name!r} of type {value.dtype}: use numbers, booleans or text")
    header = json.dumps([[name, value.dtype.str, value.shape] for name, value in values.items()])
    return zlib.compress(b"".join([header.encode(), b"\n", *(v.tobytes() for v in values.values())]), 1)


def _unpack(blob: bytes) -> "dict[str, np.ndarray] | None":
    import numpy as np

    try:
        header, _, data = zlib.decompress(blob).partition(b"\n")
        arrays, offset = {}, 0
        for name, dtype, shape in json.loads(header):
            arrays[name] = np.frombuffer(data, dtype, math.prod(shape), offset).reshape(shape).copy()
            offset += arrays[name].nbytes
    except (zlib.error, ValueError, TypeError):
        return None  # A damaged entry is computed again.
    return arrays
