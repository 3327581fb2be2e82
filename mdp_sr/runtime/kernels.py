"""`kernel`, which compiles a function with Numba and keeps it between runs.

Left to itself, Numba watches only a kernel's own file, trusts whatever it finds on the disk, and fails on
import if it has nowhere to write. So each module's kernels get a folder that is named after all that they
depend on, and each file in it gets a checksum.
"""

import gc
import shutil
import sys
import tempfile
import threading
import zlib
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache, partial
from numbers import Number
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import numba
from numba.core import event

from mdp_sr.runtime.cache import kernel_folder
from mdp_sr.runtime.digests import digest
from mdp_sr.runtime.reporting import aside

# Numba compiles `np.zeros` and its like anew for each set of options, so the kernels share one.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
_ROOM = 50_000_000  # Bytes for all kernels. Numba fails if it cannot finish a file.
_config: Any = numba.config
_configuring = threading.Lock()


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Write `@kernel`, or `@kernel(fastmath=...)` with more options of `numba.njit`."""
    if function is None:
        return partial(kernel, **options)
    with _configuring:
        folder, usual = _folder(function.__module__), _config.CACHE_DIR
        _config.CACHE_DIR = str(folder)  # Numba reads it as it decorates, and not again.
        try:
            return numba.njit(function, cache=folder is not None, **_OPTIONS, **options)  # noqa: TID251
        finally:
            _config.CACHE_DIR = usual


@cache
def _folder(module: str) -> Path | None:
    """Under NUMBA_CACHE_DIR, beside the sources, or in our cache: the first that can be written."""
    package = Path(__file__).parents[1]
    install = f"mdp_sr-{digest(str(package))[:8]}"
    chosen = Path(_config.CACHE_DIR, install) if _config.CACHE_DIR else package / "__pycache__"
    for root in (chosen, kernel_folder() / install):
        with suppress(OSError):
            folder = root.absolute() / module / _stamp(module)[:16]
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            for stale in set(folder.parent.iterdir()) - {folder}:
                shutil.rmtree(stale, ignore_errors=True)
            for file in folder.glob("*/*.nb[ic]"):
                with suppress(FileNotFoundError):  # Another run may be at the same work.
                    if not _checksum(file).exists():
                        file.unlink()
            if shutil.disk_usage(folder).free > _ROOM:
                return folder
    return None


@cache
def _stamp(module: str) -> str:
    """A digest of a module's file and of all that its kernels may have compiled in: callees and constants."""
    names = vars(sys.modules[module])
    parts: list[Any] = [_OPTIONS, Path(names["__file__"]).read_bytes()]
    for value in names.values():
        if isinstance(value, FunctionType | ModuleType) or numba.extending.is_jitted(value):
            home = value.__name__ if isinstance(value, ModuleType) else value.__module__
            if home != module and _may_hold_kernels(home) and not hasattr(value, "__path__"):
                parts.append(_stamp(home))
        elif isinstance(value, type):
            parts.append(getattr(value, "_fields", None))
        elif isinstance(value, Number | tuple) or hasattr(value, "dtype"):
            with suppress(TypeError):
                parts.append(digest(value))
    return digest(parts)


def _may_hold_kernels(module: str | None) -> bool:
    return module is not None and module.startswith("mdp_sr.") and not module.startswith(__package__)


def _checksum(file: Path) -> Path:
    """An empty file, whose name holds the checksum. Runs that write at the same time cannot garble it."""
    return file.with_name(f"{file.name}.{zlib.crc32(file.read_bytes()):08x}")


def _write_checksums(folder: Path) -> None:
    for file in folder.glob("*.nb[ic]"):
        with suppress(OSError):
            _checksum(file).touch()


class _Compilations(event.Listener, threading.local):
    """Numba takes its lock, compiles a kernel, saves it, and then lets the lock go. These steps nest."""

    def __init__(self) -> None:
        self._locks: list[ExitStack] = []

    def on_start(self, started: Any) -> None:
        if started.kind == "numba:compiler_lock":
            self._locks.append(ExitStack())
        elif _may_hold_kernels((compiled := started.data["dispatcher"]).py_func.__module__):
            until_saved = self._locks[-1]
            until_saved.enter_context(aside("Kernels", f"compiling {compiled.py_func.__name__}"))
            if folder := compiled.stats.cache_path:
                until_saved.callback(_write_checksums, Path(folder))
            if gc.isenabled():  # Compiling makes many objects and frees few. Looking takes a tenth of it.
                gc.disable()
                until_saved.callback(gc.enable)

    def on_end(self, ended: Any) -> None:
        if ended.kind == "numba:compiler_lock" and self._locks:
            self._locks.pop().close()


_compilations = _Compilations()
event.register("numba:compiler_lock", _compilations)
event.register("numba:compile", _compilations)
