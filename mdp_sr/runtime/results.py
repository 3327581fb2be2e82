"""Saving a result so that it destroys no earlier one, and shares no folder with another run's."""

import filecmp
import itertools
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from mdp_sr.runtime.errors import warn
from mdp_sr.runtime.files import atomic_path, writing

_LOCK_SECONDS = 10
"""A lock is held while a few files are renamed, so one that stays this long is that of a killed run."""


def save_result(path: Path, write: Callable[[Path], object], *, finished: bool = True) -> Path:
    """Call `write`, and return where it wrote.

    A different file at `path` is kept as NAME.previous-N. An unfinished result leaves it where it is, and
    goes to NAME.partial.
    """
    partial = _marked(path, "partial")
    if not path.is_file():
        write(path)
    elif not finished:
        write(partial)
        warn(f"{path} stays as it was; the unfinished result is in {partial}", stacklevel=3)
        return partial
    else:
        kept = _unused(_marked(path, f"previous-{number}") for number in itertools.count(1))
        with atomic_path(kept) as temporary:
            shutil.copy2(path, temporary)
        try:
            write(path)
        finally:
            if _same(path, kept):
                kept.unlink()
        if kept.exists():
            warn(f"{path} held another result, which is now {kept}", stacklevel=3)
    return path


def folder_for(folder: Path, names: Sequence[str], *, finished: bool) -> Path:
    """Where a result goes. An unfinished one leaves any of the files `names` as they are."""
    if finished or not _present(folder, names):
        return folder
    warn(f"{folder} stays as it was; the unfinished result is in {folder / 'partial'}", stacklevel=3)
    return folder / "partial"


@contextmanager
def result_folder(folder: Path, names: Sequence[str], *, keep_previous: bool) -> Iterator[Path]:
    """Yield a scratch folder for the files `names`, which then take the place of all those in `folder`.

    Those of another run move to a subfolder first, or are deleted, so that even a kill mixes nothing.
    """
    with _scratch(folder) as scratch:
        yield scratch
        with _locked(folder):
            new, old, kept = _present(scratch, names), _present(folder, names), None
            if old and not all(_same(file, folder / file.name) for file in new):
                kept = set_aside(folder, names) if keep_previous else None
                for file in _present(folder, names):
                    file.unlink()
            _move(new, folder)
    if kept:
        warn(f"{folder} held another result, which is now in {kept}", stacklevel=3)


@contextmanager
def added_beside(path: Path, content: bytes) -> Iterator[Path]:
    """Yield a scratch folder, whose files then join the result that wrote `content` to `path`.

    Another run may have set that result aside meanwhile.
    """
    with _scratch(folder := path.parent) as scratch:
        yield scratch
        with _locked(folder):
            for file in (path, *folder.glob(f"previous-*/{path.name}")):
                if file.is_file() and file.read_bytes() == content:
                    _move(list(scratch.iterdir()), file.parent)


def set_aside(folder: Path, names: Sequence[str]) -> Path:
    """Move those of `names` that are in `folder` to a new subfolder previous-N, and return that."""
    kept = _unused(folder / f"previous-{number}" for number in itertools.count(1))
    with writing(kept):
        _move(_present(folder, names), kept)
    return kept


@contextmanager
def _scratch(folder: Path) -> Iterator[Path]:
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(".tmp", ".", folder) as scratch:
            yield Path(scratch)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    lock, end = folder / ".lock", time.monotonic() + _LOCK_SECONDS
    while time.monotonic() < end:
        with suppress(FileExistsError):
            lock.touch(exist_ok=False)
            break
        time.sleep(0.01)
    try:
        yield
    finally:
        lock.unlink(missing_ok=True)


def _marked(path: Path, mark: str) -> Path:
    return path.with_stem(f"{path.stem}.{mark}")


def _unused(paths: Iterable[Path]) -> Path:
    return next(path for path in paths if not path.exists())


def _same(one: Path, other: Path) -> bool:
    return one.is_file() and other.is_file() and filecmp.cmp(one, other, shallow=False)


def _present(folder: Path, names: Sequence[str]) -> list[Path]:
    return [folder / name for name in names if (folder / name).is_file()]


def _move(files: Iterable[Path], folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for file in files:
        file.replace(folder / file.name)
