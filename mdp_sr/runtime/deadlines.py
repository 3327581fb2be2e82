"""A time by which work should end, which holds on machines whose clocks disagree."""

import socket
import time
from typing import Any


class Deadline:
    """So many seconds from now; infinity for none. Another machine receives the seconds that are left."""

    def __init__(self, seconds: float) -> None:
        self._end = time.monotonic() + seconds

    @property
    def left(self) -> float:
        return self._end - time.monotonic()

    @property
    def passed(self) -> bool:
        return self.left <= 0

    def __getstate__(self) -> tuple[str, float, float]:
        return socket.gethostname(), self._end, self.left

    def __setstate__(self, state: Any) -> None:
        host, end, left = state
        self._end = end if host == socket.gethostname() else time.monotonic() + left
