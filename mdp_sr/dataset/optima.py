"""What the solver knows about each row of a dataset: its break-even target, and the price of missing it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from mdp_sr.forms import Failure, Solution
from mdp_sr.forms.form import OFFSETS
from mdp_sr.forms.optimise import solve_each, warn_of_notes
from mdp_sr.models import Model
from mdp_sr.models.queues import by_queue
from mdp_sr.runtime import InputError, warn
from mdp_sr.solver.batch import collected_fingerprints, instances_of

SOLVED = "solved."
"""Starts the name of each column that holds a result. The other columns say which row it is for."""
FINGERPRINT = f"{SOLVED}receipt"
NO_ERROR = f"{SOLVED}er+0"
"""The one price that is known beforehand. It is empty where an instance was not priced."""
_NO_BOUND = 1e18
"""Under any bound on the states, the solver leaves its warnings to us."""
_CURVE_FIELDS = ("level", "kind", "target", "probability")
_PRICES = [f"{SOLVED}er{offset:+}" for offset in OFFSETS]


class CostTable(NamedTuple):
    """`extra[i, k]` is the E_r, in per cent, that its instance pays for threshold + offsets[k] in row i.

    The rows of an instance add up. They hold `instance`, the parameters, the state, and `threshold`, `kind`,
    `target` and `probability` as in a Curve. Any level above a lower bound, or below an upper one, is right.
    """

    rows: pd.DataFrame
    offsets: np.ndarray
    extra: np.ndarray


class Portion(NamedTuple):
    """Instances that are solved in one go."""

    instances: pd.DataFrame
    jobs: int | None
    priced: bool = True


def solve_optima(
    model: type[Model], portions: Iterable[Portion], most_states: float | None = None
) -> tuple[pd.DataFrame, dict[int, str]]:
    """The optima of the instances, each with its fingerprint, and the causes of failure.

    Unless the states are bounded, the solver's notes are given once for all portions.
    """
    tables, results = [], []
    bound = _NO_BOUND if most_states is None else most_states
    with collected_fingerprints() as fingerprints:
        for table, jobs, priced in portions:
            tables.append(table[list(model.parameters)])
            results += solve_each(model, table, jobs, priced=priced, most_states=bound)
    instances = pd.concat(tables)
    order = np.argsort(instances.index)
    solutions, failures = solved_and_failed(instances.iloc[order], [results[k] for k in order])
    if not solutions:
        return pd.DataFrame(), failures
    if most_states is None:
        solved = instances_of(model, instances.loc[list(solutions)])
        warn_of_notes(list(zip(solved, solutions.values(), strict=True)))
    by_instance = pd.Series(fingerprints, instances.index, name=FINGERPRINT, dtype=object)
    return optima_of(instances, solutions).join(by_instance, on="instance"), failures


def solved_and_failed(
    instances: pd.DataFrame, results: Sequence[Solution | Failure]
) -> tuple[dict[int, Solution], dict[int, str]]:
    """The solutions and the causes of failure, each by the label of its instance."""
    labelled = list(zip(instances.index, results, strict=True))
    solutions = {label: result for label, result in labelled if isinstance(result, Solution)}
    return solutions, {label: result.cause for label, result in labelled if isinstance(result, Failure)}


def report_failures(failures: Mapping[int, str], total: int) -> None:
    if not failures:
        return
    number, cause = next(iter(failures.items()))
    if len(failures) == total:
        raise InputError(f"no instance could be solved. The first: {cause}")
    message = f"{len(failures):,} of {total:,} instances failed and are left out. Instance {number}: {cause}"
    warn(message, stacklevel=3)


def optima_of(instances: pd.DataFrame, solutions: Mapping[int, Solution]) -> pd.DataFrame:
    """A row for each entry of each curve. `solutions` are keyed as the parameters in `instances` are."""
    entries = [(number, s, key, curve) for number, s in solutions.items() for key, curve in s.curves.items()]
    numbers, owners, names, curves = zip(*entries, strict=True)
    lengths = [curve.level.size for curve in curves]
    columns = {"instance": np.repeat(numbers, lengths), "name": np.repeat(np.array(names, object), lengths)}
    for variable in dict.fromkeys(name for curve in curves for name in curve.over):
        parts = [curve.over.get(variable, np.full(curve.level.size, np.nan)) for curve in curves]
        columns[variable] = np.concatenate(parts, dtype=float)
    for field in _CURVE_FIELDS:
        columns[SOLVED + field] = np.concatenate([getattr(curve, field) for curve in curves])
    for field in ("cost", "states"):
        columns[SOLVED + field] = np.repeat([getattr(solution, field) for solution in owners], lengths)
    prices = [curve.prices * solution.per_cent for solution, curve in zip(owners, curves, strict=True)]
    columns |= dict(zip(_PRICES, np.concatenate(prices).T, strict=True))
    return with_parameters(pd.DataFrame(columns), instances)


def with_parameters(rows: pd.DataFrame, instances: pd.DataFrame) -> pd.DataFrame:
    """Each row with those of its `instance`. Of a list, it gets the value for its `queue`."""
    numbers = by_queue(instances).astype(float)
    if "queue" in instances or "queue" not in numbers:
        return rows.join(numbers, on="instance")
    return rows.join(numbers.set_index("queue", append=True), on=["instance", "queue"])


def keys_of(optima: pd.DataFrame) -> list[str]:
    return [name for name in optima if not name.startswith(SOLVED)]


def targets_of(optima: pd.DataFrame) -> pd.DataFrame:
    """The rows of a CostTable, from the optima of one threshold."""
    level, kind, target, probability = (optima[SOLVED + field] for field in _CURVE_FIELDS)
    # A tie is stored as a bound, but both of its sides are known.
    tied = (target != level) & (kind == np.where(target > level, "lower bound", "upper bound"))
    rows = optima[keys_of(optima)].drop(columns="name").dropna(axis="columns")
    return rows.assign(threshold=level, kind=kind.mask(tied, "exact"), target=target, probability=probability)


def cost_table_of(optima: pd.DataFrame, rows: pd.DataFrame) -> CostTable:
    """The optima of those `rows` that are data, centred on the thresholds that the rows state."""
    keys, free = keys_of(optima), rows[rows["kind"] != "forced"]
    if len(rows) and free.empty:
        raise InputError("every training row is forced, so there is no threshold to fit")
    stated = optima.merge(free[[*keys, "threshold"]].drop_duplicates(keys), on=keys)
    shift = stated.pop("threshold") - stated[f"{SOLVED}level"]
    if shift.any():
        warn(
            f"{np.count_nonzero(shift):,} thresholds of the dataset are not the optimal ones, and are "
            "fitted as they stand; if the model has changed, make the dataset again",
            stacklevel=3,
        )
    targets = targets_of(stated)
    targets = targets.assign(threshold=targets["threshold"] + shift, target=targets["target"] + shift)
    return CostTable(targets, OFFSETS, stated[_PRICES].to_numpy())
