"""The finished parts of long work, kept so that a rerun after Ctrl-C or a kill resumes."""

import time
from collections.abc import Iterable, Mapping
from typing import Any

from mdp_sr.runtime.cache import Cache
from mdp_sr.runtime.digests import digest, source_digest


class Checkpoint:
    """Named arrays by key, for the one piece of work that `identity` describes.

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
