"""Digests of data and of this package's source, which say whether stored work still holds."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

_PLAIN = (float, int, str, type(None), bytes)


def digest(data: Any) -> str:
    """Of numbers, text and arrays, and of mappings, dataclasses and iterables of those, in any process."""
    hashed = hashlib.sha256()
    _feed(hashed.update, data)
    return hashed.hexdigest()[:32]


def _feed(update: Callable[[Any], None], data: Any) -> None:
    if isinstance(data, _PLAIN):
        update(b"%a," % (data,))
    elif hasattr(data, "__array__") and not isinstance(data, type):
        array = data.__array__()
        if array.dtype.hasobject:
            raise TypeError("an array of objects cannot identify work: use numbers or text")
        update(b"%a%a" % (array.dtype.str, array.shape))
        update(array if array.flags.c_contiguous else array.tobytes())
    else:
        update(b"(")
        for part in _parts(data):
            _feed(update, part)
        update(b")")


def _parts(data: Any) -> Iterable[Any]:
    if isinstance(data, tuple | list):
        return data
    if fields := getattr(type(data), "__dataclass_fields__", None):
        return [type(data).__name__, *(getattr(data, name) for name in fields)]
    if isinstance(data, Mapping):
        return data.items()
    if isinstance(data, set | frozenset):
        return sorted(map(digest, data))
    if isinstance(data, Iterable):
        return data
    raise TypeError(f"a {type(data).__name__} cannot identify work: use plain data or numeric arrays")


@cache
def source_digest(*folders: str) -> str:
    """Of the source in these folders of the package, or in all of it."""
    package = Path(__file__).parents[1]
    sources = sorted(path for folder in folders or ["."] for path in (package / folder).rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
