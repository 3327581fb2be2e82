"""A folder's names, each imported on first use."""

import importlib
from collections.abc import Callable, Collection, Sequence
from typing import Any


def lazy_names(folder: str, names: Collection[str], files: Sequence[str]) -> Callable[[str], Any]:
    """The folder's `__getattr__`. List the lightest of its `files` first: a name is looked for in each."""

    def find(name: str) -> Any:
        if name in names:
            for file in files:
                if hasattr(module := importlib.import_module(f"{folder}.{file}"), name):
                    return getattr(module, name)
        raise AttributeError(f"module {folder!r} has no attribute {name!r}")

    return find
