"""Files that are written whole or not at all, and read within stated limits."""

import errno
import json
import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from mdp_sr.runtime.errors import InputError

MAX_TEXT_BYTES = 50_000_000
MAX_NESTING = 50


@contextmanager
def writing(path: str | Path) -> Iterator[None]:
    """Turn a failure to write `path` into an InputError."""
    try:
        yield
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        fix = "free some space or choose another place" if is_full else "choose another place"
        raise InputError(f"cannot write {path}: {error.strerror or error}; {fix}") from error


def check_writable(path: str | Path) -> None:
    """Refuse a place where no file can be written, and leave no trace. Call it before long work."""
    target = Path(os.path.realpath(path))
    with writing(path):
        if target.exists() and not target.is_file():
            raise InputError(f"cannot write {path}: it is a folder or a device; give a file name")
        folder = next(parent for parent in target.parents if parent.exists())
        if not folder.is_dir():
            raise InputError(f"cannot write {path}: {folder} is a file, not a folder; choose another place")
        with tempfile.TemporaryDirectory(".tmp", ".", folder) as scratch:
            Path(scratch, target.relative_to(folder)).mkdir(parents=True)  # Tries each name that is new.


@contextmanager
def atomic_path(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which replaces `path` if the block succeeds."""
    check_writable(path)
    target = Path(os.path.realpath(path))
    temporary = target.parent / f".{uuid.uuid4().hex}.tmp{Path(path).suffix}"
    try:
        with writing(path):
            target.parent.mkdir(parents=True, exist_ok=True)
            yield temporary
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())
            temporary.replace(target)
    finally:
        with suppress(OSError):
            temporary.unlink()


def write_text(path: str | Path, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic_path(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="\n")


def readable_file(path: str | Path, max_bytes: int) -> Path:
    """Return `path` once it is known to be a readable file of at most `max_bytes`."""
    file = Path(path)
    try:
        if not file.is_file():
            cause = "it is not a file" if file.exists() else "no such file"
            raise InputError(f"cannot read {path}: {cause}; check the path")
        size = file.stat().st_size
        file.open("rb").close()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path and its rights") from error
    if size > max_bytes:
        raise InputError(f"{path} has {size:,} bytes, and the limit is {max_bytes:,}; use a smaller file")
    return file


def read_text(path: str | Path, *, max_bytes: int = MAX_TEXT_BYTES) -> str:
    """Read UTF-8 text."""
    try:
        return readable_file(path, max_bytes).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text (byte {error.start}); save it as UTF-8") from error


def check_nesting(value: Any, source: str | Path) -> None:
    """Refuse lists and mappings nested more than MAX_NESTING deep."""
    level = [value]
    for _ in range(MAX_NESTING + 1):
        if not (groups := [item for item in level if isinstance(item, dict | list)]):
            return
        level = [
            child for group in groups for child in (group.values() if isinstance(group, dict) else group)
        ]
    raise _too_deep(source)


def _too_deep(source: str | Path) -> InputError:
    return InputError(
        f"{source} is nested more than {MAX_NESTING} levels deep; check that it is the right file"
    )


def read_json(path: str | Path) -> dict[str, Any]:
    """Read a file that holds one JSON object."""
    text = read_text(path)
    try:
        value = json.loads(text)
    except RecursionError as error:
        raise _too_deep(path) from error
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}; mend it or write it again") from error
    if not isinstance(value, dict):
        raise InputError(f"{path} must hold a JSON object in braces, got {type(value).__name__}")
    check_nesting(value, path)
    return value


def plain(value: Any) -> Any:
    """Turn a NumPy value or a path into a JSON value; the `default` of `json.dumps`."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Path):
        return str(value)
    raise TypeError(f"{type(value).__name__} cannot be written as JSON")


def write_json(path: str | Path, value: Any) -> None:
    """Write JSON atomically. NaN and infinity, which JSON lacks, become null."""
    strict = json.loads(json.dumps(value, default=plain), parse_constant=lambda _: None)
    write_text(path, json.dumps(strict, indent=2) + "\n")
