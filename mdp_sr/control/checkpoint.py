"""The finished pieces of a search, kept so that a rerun after Ctrl-C or a kill replays them."""

import hashlib
import time
from collections.abc import Mapping
from types import TracebackType
from typing import Any, cast

import numpy as np

from mdp_sr.control.task import Task
from mdp_sr.runtime import Cache, fingerprint

FORMAT = 1
WRITE_SECONDS = 1.0


class Checkpoint:
    """Results by the content of the work that gave them. A search that ends normally forgets its own."""

    def __init__(self, task: Task) -> None:
        state = cast(dict[str, Any], task.__getstate__() or {})
        settings = {key: value for key, value in state.items() if key not in ("_outline", "name")}
        self._task = fingerprint(cast(type, (type(task), settings)))
        self._cache = Cache("index-search")
        self._stored: list[str] = []
        self._waiting: list[tuple[str, Mapping[str, np.ndarray]]] = []
        self._written = time.monotonic()

    def key(self, *parts: Any) -> str:
        digest = hashlib.sha256(f"{FORMAT} {self._task}".encode())
        for part in parts:
            is_array = isinstance(part, np.ndarray)
            digest.update(repr(part.shape).encode() + part.tobytes() if is_array else repr(part).encode())
        return digest.hexdigest()

    def get_many(self, keys: list[str]) -> list[dict[str, np.ndarray] | None]:
        entries = [entry or None for entry in self._cache.get_many(keys)]
        self._stored += [key for key, entry in zip(keys, entries, strict=True) if entry]
        return entries

    def put(self, key: str, arrays: Mapping[str, np.ndarray]) -> None:
        self._waiting.append((key, arrays))
        if time.monotonic() > self._written + WRITE_SECONDS:
            self._write()

    def _write(self) -> None:
        self._cache.put_many(self._waiting)
        self._stored += [key for key, _ in self._waiting]
        self._waiting, self._written = [], time.monotonic()

    def __enter__(self) -> "Checkpoint":
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        if error is not None and self._waiting:
            self._write()
        elif error is None and self._stored:
            self._cache.put_many((key, {}) for key in self._stored)
