"""A list of like queues: the parameters and state variables that each has, and tables of such instances.

In a table of instances, a cell of such a parameter holds a tuple.
"""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mdp_sr.formula import Formula
from mdp_sr.models.parts import Mode, Parameter, State
from mdp_sr.runtime import InputError

if TYPE_CHECKING:
    import pandas as pd

MAX_QUEUES = 1000


def checked_lists(
    parameters: Mapping[str, Parameter], given: Mapping[str, Any]
) -> dict[str, tuple[float, ...]]:
    """The parameters that have a value for each queue. One number stands for all queues."""
    values = {key: given.get(key, p.default) for key, p in parameters.items() if p.each}
    lengths = {key: len(value) for key, value in values.items() if _is_list(value)}
    if len(set(lengths.values())) > 1:
        found = ", ".join(f"{key} has {length}" for key, length in lengths.items())
        raise InputError(f"the lists differ in length ({found}): give each one value for every queue")
    if not 2 <= (count := max(lengths.values(), default=1)) <= MAX_QUEUES:
        key = next(iter(lengths or values))
        raise InputError(
            f"{key} needs a value for each of 2 to {MAX_QUEUES:,} queues, got {values[key]!r:.40}: "
            f"write a list, such as {key}=4,2,1"
        )
    lists = {key: value if key in lengths else [value] * count for key, value in values.items()}
    return {key: tuple(parameters[key].checked(key, each) for each in own) for key, own in lists.items()}


def check_totals(formula: Formula, has_queues: bool) -> None:
    if not has_queues and formula.totals:
        raise InputError(f"{formula.totals[0]!s:.60} adds over queues, and there is no list of them: use +")


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0


def variables_by_queue(
    variables: Mapping[str, State | Mode], queues: Sequence[int], value_of: Callable[[str], np.ndarray]
) -> dict[str, State | Mode]:
    """With one variable "n[i]" for each queue i in place of n. Its bounds may be the queue's own."""
    found: dict[str, State | Mode] = {}
    for name, variable in variables.items():
        declared = {"low": variable.low, "high": variable.high, "start": variable.start}
        ends = {end: value_of(text) for end, text in declared.items() if isinstance(text, str)}
        for queue in queues if variable.each else ():
            found[f"{name}[{queue}]"] = own = copy.copy(variable)
            vars(own).update({end: values[queue] for end, values in ends.items()})
        if not variable.each:
            found[name] = variable
    return found


def by_queue(instances: "pd.DataFrame", formulas: Iterable[Formula] = ()) -> "pd.DataFrame":
    """A row for each `queue` of each instance, under the instance's label, with the totals in `formulas`.

    A table with no lists stays as it is.
    """
    lists = _list_columns(instances)
    if not lists:
        return instances
    counts = instances[lists[0]].map(len).to_numpy()
    rows = instances.explode(lists).astype(dict.fromkeys(lists, float))
    rows["queue"] = np.concatenate([*map(np.arange, counts)])
    return with_total_columns(rows, np.repeat(np.arange(len(counts)), counts), formulas)


def with_total_columns(
    rows: "pd.DataFrame", groups: np.ndarray, formulas: Iterable[Formula]
) -> "pd.DataFrame":
    """Rows of queues, and the totals that they determine. `groups` numbers the rows that add up."""
    for total in dict.fromkeys(total for formula in formulas for total in formula.totals):
        if set(total.names) <= set(rows):
            rows = rows.assign(**{str(total): np.bincount(groups, total.args[0].evaluate(rows))[groups]})
    return rows


def with_case_totals(rows: "pd.DataFrame", formulas: Iterable[Formula]) -> "pd.DataFrame":
    """The same for the rows of a dataset, in which each state of an instance is a `case`."""
    formulas = [formula for formula in formulas if formula.totals]
    cases = rows.groupby(["instance", "case"]).ngroup().to_numpy() if formulas else np.empty(0)
    return with_total_columns(rows, cases, formulas)


def as_floats(instances: "pd.DataFrame") -> "pd.DataFrame":
    """With floats in the columns of numbers, and tuples of them in those of lists."""
    lists = {key: [tuple(map(float, cell)) for cell in instances[key]] for key in _list_columns(instances)}
    return instances.astype({key: float for key in instances if key not in lists}).assign(**lists)


def _list_columns(instances: "pd.DataFrame") -> list[str]:
    return [key for key, column in instances.items() if len(column) and _is_list(column.iloc[0])]
