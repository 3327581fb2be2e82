"""Progress on standard error: a bar on a terminal, an occasional line in a log."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol

QUIET_SECONDS = 2.0
LOG_SECONDS = 10.0

# True inside reported work and in workers, where a second report would garble the first.
muted: ContextVar[bool] = ContextVar("muted", default=False)
_shown: ContextVar["_Report | None"] = ContextVar("shown", default=None)


class Advance(Protocol):
    def __call__(self, n: float = 1, note: str = "") -> None: ...


class _Report:
    def __init__(self, label: str, total: float | None) -> None:
        self.label, self.total = label, total
        self.done, self.note = 0.0, ""
        self.start = time.monotonic()
        self.due = self.start + QUIET_SECONDS
        self.logged: float | None = None
        self.bar: Any = None

    def advance(self, n: float = 1, note: str = "") -> None:
        self.done += n
        self.note = note or self.note
        if time.monotonic() >= self.due:
            self.draw() if sys.stderr.isatty() else self.log()

    def count(self) -> str:
        return f"{self.done:,.0f}" + ("" if self.total is None else f"/{self.total:,.0f}")

    def log(self) -> None:
        now = time.monotonic()
        line = f"{self.label}: {self.count()} in {now - self.start:.0f} s  {self.note}"
        print(line.rstrip(), file=sys.stderr, flush=True)
        self.due, self.logged = now + LOG_SECONDS, self.done

    def draw(self) -> None:
        if self.bar is None:
            from rich.console import Console
            from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

            self.bar = Progress(
                TextColumn("{task.description}", markup=False),
                BarColumn(bar_width=20),
                TimeRemainingColumn(),
                TextColumn("{task.fields[note]}", markup=False),
                console=Console(stderr=True),
                transient=True,
                redirect_stdout=False,
            )
            self.bar.add_task(self.label, total=self.total, completed=self.done, note="")
            self.bar.start()
        self.bar.update(self.bar.task_ids[0], completed=self.done, note=f"{self.count()}  {self.note}")

    def close(self) -> None:
        if self.bar is not None:
            self.bar.stop()
        if self.bar is not None or self.logged not in (None, self.done):
            self.log()


@contextmanager
def progress(label: str, total: float | None) -> Iterator[Advance]:
    """Yield `advance(n=1, note="")`. Short work, and work inside other reported work, prints nothing."""
    if muted.get():
        yield lambda n=1, note="": None
        return
    report = _Report(label, total)
    muted.set(True)
    _shown.set(report)
    try:
        yield report.advance
    finally:
        muted.set(False)
        _shown.set(None)
        report.close()


@contextmanager
def aside(label: str, note: str) -> Iterator[None]:
    """A step that holds other work up. It is noted on that work's progress, or else has its own."""
    with progress(label, None) as advance:
        advance()
        if (report := _shown.get()) is None:
            yield
            return
        before = report.note
        report.advance(0, note)
        try:
            yield
        finally:
            report.note = before
