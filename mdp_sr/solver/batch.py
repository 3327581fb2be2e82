"""Many instances at once: in parallel, cached, and with one failure not losing the rest."""

import functools
import math
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from mdp_sr.models import Model, model_of
from mdp_sr.runtime import Cache, InputError, parallel_map, progress
from mdp_sr.runtime.digests import source_digest
from mdp_sr.solver.fingerprints import Fingerprints
from mdp_sr.solver.sharing import sharing_tables

if TYPE_CHECKING:
    import pandas as pd

# A cached result holds only for the code that computed it.
_COMPUTED_BY = ("formula", "models", "solver", "simulation", "forms", "evaluation")
_ALONE_SECONDS = 1.5
_FINGERPRINT = "(fingerprint)"

Item = TypeVar("Item")
Result = TypeVar("Result")
Arrays = dict[str, np.ndarray]

_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)


@dataclass(frozen=True)
class Failure:
    """An instance that `solve_many` could not solve.

    Attributes
    ----------
    cause : str

    Examples
    --------
    >>> import pandas as pd
    >>> mdp_sr.solve_many("buffer", pd.DataFrame({"lam": [0.5], "mu": 1, "eps": 0.1, "scv": 1e6}))
    [Failure(cause=...scv...)]
    """

    cause: str
    error: type[Exception] | None = field(default=None, repr=False, compare=False)
    """What `solve` raises, if it does not just warn."""


def instances_of(model: type[Model], table: "pd.DataFrame") -> list[Model]:
    """An instance for each row. Columns that are not parameters are ignored."""
    if isinstance(table, list):
        raise InputError("the instances must be a DataFrame, got a list: wrap it in pandas.DataFrame")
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
    """`work(item)` for each instance of a model. It returns arrays, which are cached, or a Failure.

    Each item must hold its instance itself, not a copy: an entry serves for as long as the model gives the
    same answers to what `work` asked of that object.
    """
    if not instances:
        return []
    cache, code = Cache(namespace), source_digest(*_COMPUTED_BY)
    fingerprints = Fingerprints(model_of(instances[0]))
    keys = [[code, instance.name, instance.values] for instance in instances]
    results: list[Any] = cache.get_many(keys)
    missing = [
        position
        for position, (result, instance) in enumerate(zip(results, instances, strict=True))
        if result is None or not (serves(result) and fingerprints.holds(_fingerprint_in(result), instance))
    ]
    pending, tasks = iter(missing), [(instances[position], items[position]) for position in missing]
    for batch in _in_batches(
        label, functools.partial(_with_fingerprints, fingerprints, uuid.uuid4(), work), tasks, jobs
    ):
        done: list[tuple[int, Any]] = [(next(pending), result) for result in batch]
        cache.put_many((keys[position], result) for position, result in done if _fingerprint_in(result))
        for position, result in done:
            results[position] = result
    if (collected := _collected.get()) is not None:
        collected += map(_fingerprint_in, results)
    return [result if isinstance(result, Failure) else _without_fingerprint(result) for result in results]


@contextmanager
def collected_fingerprints() -> Iterator[list[str]]:
    """Yield a list that gains the fingerprint of each result of `cached_map` in the block, in order."""
    collected: list[str] = []
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)


def _with_fingerprints(
    fingerprints: Fingerprints,
    run: uuid.UUID,
    work: Callable[[Item], Any],
    tasks: Sequence[tuple[Model, Item]],
) -> list[Arrays | Failure]:
    with sharing_tables(type(tasks[0][0]), run):
        done = [fingerprints.taken_during(functools.partial(work, item), owner) for owner, item in tasks]
    return [
        result if isinstance(result, Failure) else {**result, _FINGERPRINT: np.array(fingerprint)}
        for result, fingerprint in done
    ]


def _fingerprint_in(result: Arrays | Failure) -> str:
    return "" if isinstance(result, Failure) else str(result[_FINGERPRINT])


def _without_fingerprint(result: Arrays) -> Arrays:
    return {name: array for name, array in result.items() if name != _FINGERPRINT}


def map_instances(
    label: str, work: Callable[[Item], Result], items: Sequence[Item], jobs: int | None
) -> list[Result]:
    """`work(item)` for each item, with a progress bar."""
    return [
        result
        for batch in _in_batches(label, functools.partial(_each, work), items, jobs)
        for result in batch
    ]


def _in_batches(
    label: str, work: Callable[[Sequence[Item]], list[Result]], items: Sequence[Item], jobs: int | None
) -> Iterator[list[Result]]:
    """Results in order, in batches small enough for an interrupt to lose little."""
    size = max(1, math.isqrt(len(items)) // 2)
    batches = [items[first : first + size] for first in range(0, len(items), size)]
    with progress(label, len(items)) as advance:
        for results in _map_promptly(label, work, batches, jobs):
            yield results
            advance(len(results))


def _map_promptly(
    label: str, work: Callable[[Item], Result], items: Sequence[Item], jobs: int | None
) -> Iterator[Result]:
    """Starting workers takes seconds, so by default short work is done here."""
    done, deadline = 0, time.monotonic() + _ALONE_SECONDS
    while jobs is None and done < len(items) and time.monotonic() < deadline:
        yield from parallel_map(work, [items[done]], 1)
        done += 1
    yield from parallel_map(work, items[done:], jobs, kernels="" if done else label)


def _each(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    return [work(item) for item in items]
