"""The finished parts of long work, kept so that a rerun after Ctrl-C or a kill resumes."""

import hashlib
import json
import time
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from mdp_sr.runtime.cache import Cache


class Checkpoint:
    """Named arrays by key, for the one piece of work that `identity` describes.

    An identity or a key is JSON-able data, in which arrays may stand anywhere.
    `put` writes at once, or with `write_seconds` at most that often. As a context manager, the checkpoint
    writes what is waiting if the block fails, and forgets what the block used if it ends normally.
    """

    def __init__(self, name: str, *identity: Any, write_seconds: float = 0.0) -> None:
        self._cache = Cache(name)
        self._work = _digest([_source_digest(), identity])
        self._stored: set[str] = set()
        self._waiting: dict[str, Mapping[str, Any]] = {}
        self._write_seconds, self._written = write_seconds, time.monotonic()

    def get(self, key: Any) -> dict[str, Any] | None:
        return self.get_many([key])[0]

    def get_many(self, keys: Iterable[Any]) -> list[dict[str, Any] | None]:
        digests = [_digest([self._work, key]) for key in keys]
        entries = [entry or None for entry in self._cache.get_many(digests)]
        self._stored.update(digest for digest, entry in zip(digests, entries, strict=True) if entry)
        return entries

    def put(self, key: Any, arrays: Mapping[str, Any]) -> None:
        self._waiting[_digest([self._work, key])] = arrays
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
            self._cache.put_many((digest, {}) for digest in self._stored)


def _digest(data: Any) -> str:
    return hashlib.sha256(json.dumps(data, default=_describe_array).encode()).hexdigest()


def _describe_array(array: Any) -> list[Any]:
    if not hasattr(array, "dtype") or array.dtype.hasobject:
        raise TypeError(f"a {type(array).__name__} cannot identify work: use plain data or numeric arrays")
    return [array.dtype.str, array.shape, hashlib.sha256(array.tobytes()).hexdigest()]


@cache
def _source_digest() -> str:
    """A checkpoint of other code would not resume to the result of an unbroken run."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
