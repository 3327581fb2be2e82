"""Many instances at once: in parallel, cached, and with one failure not losing the rest."""

import functools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from mdp_sr.models import Model
from mdp_sr.runtime import Cache, fingerprint, parallel_map, progress
from mdp_sr.solver.widening import EDGE_MASS, SETTLED

if TYPE_CHECKING:
    import pandas as pd

# Raise this when a change to the solver makes cached results wrong.
_REVISION = 4
_ALONE_SECONDS = 1.5

Item = TypeVar("Item")
Result = TypeVar("Result")
Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Failure:
    """An instance that could not be solved."""

    cause: str


def instances_of(model: type[Model], table: "pd.DataFrame") -> list[Model]:
    """An instance for each row. Columns that are not parameters are ignored."""
    columns = {key: table[key].tolist() for key in model.parameters if key in table}
    return [model(**{key: column[row] for key, column in columns.items()}) for row in range(len(table))]


def cached_map(
    namespace: str,
    label: str,
    work: Callable[[Item], Any],
    instances: Sequence[Model],
    items: Sequence[Item],
    jobs: int | None,
    serves: Callable[[Arrays], bool] = bool,
) -> list[Any]:
    """`work(item)` for each instance. It returns arrays, which are cached as they arrive, or a Failure."""
    if not instances:
        return []
    cache = Cache(namespace)
    common = [_REVISION, EDGE_MASS, SETTLED, fingerprint(type(instances[0]))]
    keys = [[*common, instance.values] for instance in instances]
    results: list[Any] = cache.get_many(keys)
    missing = [position for position, result in enumerate(results) if result is None or not serves(result)]
    pending = iter(missing)
    for batch in _in_batches(label, work, [items[position] for position in missing], jobs):
        done = [(next(pending), result) for result in batch]
        cache.put_many(
            (keys[position], result) for position, result in done if not isinstance(result, Failure)
        )
        for position, result in done:
            results[position] = result
    return results


def map_instances(
    label: str, work: Callable[[Item], Result], items: Sequence[Item], jobs: int | None
) -> list[Result]:
    """`work(item)` for each item, with a progress bar."""
    return [result for batch in _in_batches(label, work, items, jobs) for result in batch]


def _in_batches(
    label: str, work: Callable[[Item], Result], items: Sequence[Item], jobs: int | None
) -> Iterator[list[Result]]:
    """Results in order, in batches small enough for an interrupt to lose little."""
    size = max(1, math.isqrt(len(items)) // 2)
    batches = [items[first : first + size] for first in range(0, len(items), size)]
    with progress(label, len(items)) as advance:
        for results in _map_promptly(functools.partial(_each, work), batches, jobs):
            yield results
            advance(len(results))


def _map_promptly(
    work: Callable[[Item], Result], items: Sequence[Item], jobs: int | None
) -> Iterator[Result]:
    """Starting workers takes seconds, so by default short work is done here. That also compiles only once."""
    done, deadline = 0, time.monotonic() + _ALONE_SECONDS
    while jobs is None and done < len(items) and time.monotonic() < deadline:
        yield from parallel_map(work, [items[done]], 1)
        done += 1
    yield from parallel_map(work, items[done:], jobs)


def _each(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    return [work(item) for item in items]
