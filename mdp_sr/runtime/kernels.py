"""Where Numba keeps this package's compiled kernels, when they are out of date, and their progress.

Left to itself, Numba watches only a kernel's own file, and fails on import if it has nowhere to write.
"""

import gc
import sys
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from functools import cache
from numbers import Number
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from mdp_sr.runtime.cache import kernel_folder
from mdp_sr.runtime.digests import digest
from mdp_sr.runtime.errors import InputError
from mdp_sr.runtime.files import check_writable
from mdp_sr.runtime.reporting import aside

_stamps: dict[str, str] = {}


def _is_ours(module_name: str | None) -> bool:
    return (module_name or "").startswith("mdp_sr.")


def _stamp(module: Mapping[str, Any]) -> str:
    """A digest of a module's file and of all that its kernels may have compiled in: callees and constants."""
    if (name := module["__name__"]) in _stamps:
        return _stamps[name]
    _stamps[name] = ""  # Its own functions lead back here.
    parts: list[Any] = [Path(module["__file__"]).read_bytes()]
    for value in module.values():
        if isinstance(function := getattr(value, "py_func", value), FunctionType):
            if _is_ours(function.__globals__["__name__"]):
                parts.append(_stamp(function.__globals__))
        elif isinstance(value, ModuleType):
            if _is_ours(value.__name__) and not hasattr(value, "__path__"):
                parts.append(_stamp(vars(value)))
        elif isinstance(value, type):
            parts.append(getattr(value, "_fields", None))
        elif isinstance(value, Number | tuple) or hasattr(value, "dtype"):
            with suppress(TypeError):
                parts.append(digest(value))
    _stamps[name] = digest(parts)
    return _stamps[name]


@cache
def _folder_for(sources: Path) -> Path:
    """Where NUMBA_CACHE_DIR says, or beside the sources, or if they are read-only in our cache."""
    from numba.core import config

    if chosen := vars(config)["CACHE_DIR"]:
        return Path(chosen, f"mdp_sr_{digest(str(sources))}")
    try:
        check_writable(sources / "__pycache__" / "kernel")
    except InputError:
        return kernel_folder() / digest(str(sources))
    return sources / "__pycache__"


class _Locator:
    """Numba's interface to the place of one kernel."""

    def __init__(self, function: FunctionType, file: str) -> None:
        self._function, self._py_file = function, file
        self._folder = _folder_for(Path(file).parent)

    @classmethod
    def from_function(cls, function: FunctionType, file: str) -> "_Locator":
        return cls(function, file)

    def get_cache_path(self) -> str:
        return str(self._folder)

    def ensure_cache_path(self) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)

    def get_source_stamp(self) -> str:
        return _stamp(self._function.__globals__)

    def get_disambiguator(self) -> str:
        return str(self._function.__code__.co_firstlineno)


def _take_over() -> None:
    """Other packages' kernels stay as Numba has them."""
    from numba.core import caching, dispatcher, event

    class Located(caching.CompileResultCacheImpl):
        _locator_classes = [_Locator]

    class KernelCache(caching.FunctionCache):
        """A kernel that cannot be read or written is compiled in each run."""

        _impl_class = Located

        def load_overload(self, *arguments: Any) -> Any:
            with suppress(OSError):
                return super().load_overload(*arguments)

        def save_overload(self, *arguments: Any) -> None:
            with suppress(OSError):
                super().save_overload(*arguments)

    class Progress(event.Listener):
        """Compilations nest, and Numba's lock keeps them to one thread at a time."""

        open: list[ExitStack] = []

        def on_start(self, started: Any) -> None:
            self.open.append(ExitStack())
            if _is_ours((function := started.data["dispatcher"].py_func).__module__):
                self.open[-1].enter_context(aside("Kernels", f"compiling {function.__name__}"))
                if gc.isenabled():  # Compiling makes many objects and frees few. Looking takes a tenth of it.
                    gc.disable()
                    self.open[-1].callback(gc.enable)

        def on_end(self, ended: Any) -> None:
            self.open.pop().close()

    event.register("numba:compile", Progress())
    usual = caching.FunctionCache
    vars(dispatcher)["FunctionCache"] = lambda function: (
        KernelCache if _is_ours(function.__module__) else usual
    )(function)


class _ImportWatcher:
    """Finds no module. It waits for one that may hold kernels, since `--help` should not wait for Numba."""

    waiting = True

    def find_spec(self, name: str, *_: Any) -> None:
        if self.waiting and _is_ours(name) and name.split(".")[1] not in ("runtime", "cli", "__main__"):
            self.waiting = False
            _take_over()


def manage_kernels() -> None:
    """From now on `njit(cache=True)` anywhere in this package follows the rules above."""
    if "numba" in sys.modules:
        _take_over()
    else:
        sys.meta_path.insert(0, _ImportWatcher())
