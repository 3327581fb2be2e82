"""Which instances of a design to solve next, when there may be no time for all."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from mdp_sr.dataset.optima import Portion
from mdp_sr.models import Model
from mdp_sr.runtime import Deadline
from mdp_sr.solver.batch import instances_of
from mdp_sr.solver.space import first_box, state_count

_FIRST = 3
"""So many more than the first are solved in any case. Together they hold an instance of each split."""
_STATES_A_SECOND = 20_000
"""A cautious pace, for instances that may be far larger than those that have been timed."""


def portions(
    model: type[Model], instances: pd.DataFrame, seconds: float, seed: int, jobs: int | None
) -> Iterator[Portion]:
    """The time that one portion took sets the size of the next."""
    own, extra = instances[~instances["extra"]], instances[instances["extra"]]
    if seconds == math.inf:
        yield from _by_need(own, jobs)
        yield from _by_need(extra, jobs)  # Apart, so that the large ones do not share one batch.
        return
    waiting = _shuffled(own, seed)
    yield from _by_need(waiting.iloc[:1], 1)  # Off the clock, since it also loads or compiles the kernels.
    deadline, waiting, size = Deadline(seconds), waiting.iloc[1:], _FIRST
    while len(waiting) and size > 0:
        before = deadline.left
        yield from _by_need(waiting.iloc[:size], jobs if size > _FIRST else 1)
        seconds_each = max(before - deadline.left, 1e-6) / size
        waiting, size = waiting.iloc[size:], min(3 * size, math.floor(0.7 * deadline.left / seconds_each))
    for position, instance in enumerate(instances_of(model, extra)):
        if state_count(first_box(instance)) < _STATES_A_SECOND * deadline.left:
            yield from _by_need(extra.iloc[[position]], 1)


def _by_need(instances: pd.DataFrame, jobs: int | None) -> Iterator[Portion]:
    """No search trains on a test instance, so those get no prices."""
    for is_test, alike in instances.groupby(instances["split"] == "test"):
        yield Portion(alike, jobs, priced=not is_test)


def _shuffled(instances: pd.DataFrame, seed: int) -> pd.DataFrame:
    """In a random order, any start of which keeps the shares of the splits."""
    shuffled = instances.sample(frac=1, random_state=np.random.default_rng(seed))
    splits = shuffled.groupby("split")["split"]
    return shuffled.iloc[np.argsort((splits.cumcount() / splits.transform("size")).to_numpy(), kind="stable")]
