"""Actions and events as arrays over the states, before they are packed into a Problem."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mdp_sr.models import Duration


class Option(NamedTuple):
    name: str
    target: np.ndarray
    impulse: np.ndarray | float = 0.0
    argument: int | None = None


class Clock(NamedTuple):
    """An event. `actions` are the positions of the actions under which it happens; None for all."""

    name: str
    rate: np.ndarray | float
    options: Sequence[Option]
    actions: frozenset[int] | None = None
    duration: Duration | None = None
    """With the servers at work in each state, which are 0 where the event cannot happen."""
