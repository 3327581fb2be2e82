"""Many instances at once: in parallel, cached, and with one failure not losing the rest."""

import functools
import math
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from mdp_sr.forms.optimise import SETTLED, solve_quietly
from mdp_sr.forms.solution import Solution
from mdp_sr.forms.truncation import EDGE_MASS
from mdp_sr.models import Model, load_model
from mdp_sr.runtime import Cache, InputError, MdpSrWarning, fingerprint, parallel_map, progress
from mdp_sr.solver.methods import policy_iteration

if TYPE_CHECKING:
    import pandas as pd

# Raise this when a change to the solver makes cached results wrong.
_REVISION = 2
_ALONE_SECONDS = 1.5

Item = TypeVar("Item")
Result = TypeVar("Result")
Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Failure:
    """An instance that could not be solved."""

    cause: str


def solve_many(
    model: str | type[Model], instances: "pd.DataFrame", *, jobs: int | None = None
) -> list[Solution | Failure]:
    """Solve each row of a table of parameters. An instance that fails or does not converge gives a Failure.

    Solutions are cached by the model's code, the parameters and the solver's accuracy.
    """
    return solve_each(load_model(model), instances, jobs)


def solve_each(
    model: type[Model],
    instances: "pd.DataFrame",
    jobs: int | None,
    *,
    priced: bool = False,
    most_states: float = math.inf,
) -> list[Solution | Failure]:
    """`solve_many`, with the curves' prices if asked. Under a bound on the states it warns of nothing."""
    models = instances_of(model, instances)

    def serves(arrays: Arrays) -> bool:
        return bool((arrays["priced"] or not priced) and arrays["states"] <= most_states)

    work = functools.partial(_solved, priced, most_states)
    results = [
        result if isinstance(result, Failure) else Solution.from_arrays(result)
        for result in cached_map("solutions", "Solving", work, models, models, jobs, serves)
    ]
    noted = [
        (m, r.notes[0]) for m, r in zip(models, results, strict=True) if isinstance(r, Solution) and r.notes
    ]
    if noted and most_states == math.inf:
        message = "{} of {} instances need a look. For {!r}: {}".format(len(noted), len(models), *noted[0])
        warnings.warn(message, MdpSrWarning, stacklevel=3)
    return results


def instances_of(model: type[Model], table: "pd.DataFrame") -> list[Model]:
    """An instance for each row. Columns that are not parameters are ignored."""
    columns = {key: table[key].tolist() for key in model.parameters if key in table}
    return [model(**{key: column[row] for key, column in columns.items()}) for row in range(len(table))]


def _solved(priced: bool, most_states: float, instance: Model) -> Arrays | Failure:
    try:
        solution = solve_quietly(instance, policy_iteration, priced, most_states)
    except InputError as error:
        return Failure(str(error))
    except MemoryError:
        return Failure(f"{instance!r}: out of memory; use smaller capacities or fewer --jobs")
    if not solution.converged:
        return Failure(f"{instance!r}: {solution.notes[0]}")
    return solution.to_arrays() | {"priced": np.array(priced), "states": np.array(solution.states)}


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
    for batch in map_in_batches(label, work, [items[position] for position in missing], jobs):
        done = [(next(pending), result) for result in batch]
        cache.put_many(
            (keys[position], result) for position, result in done if not isinstance(result, Failure)
        )
        for position, result in done:
            results[position] = result
    return results


def map_in_batches(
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
