"""A design for a model with queues. Its name `queues` says how many an instance has."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from mdp_sr.dataset.axes import Range, Values
from mdp_sr.dataset.design import Design
from mdp_sr.formula import Formula
from mdp_sr.models.queues import MAX_QUEUES, with_total_columns
from mdp_sr.runtime import InputError, whole_number
from mdp_sr.tables.cells import read_cell

QUEUES = "queues"
_FEASIBLE = "(feasible)"


@dataclass(frozen=True, eq=False, repr=False)
class QueueDesign(Design):
    """Every queue has its own value of the names in `each`. If `listed`, their axes hold all the queues."""

    each: tuple[str, ...] = ()
    lists: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    """Names whose value is fixed for each queue."""
    order: Formula | None = None
    """The queues are listed from its lowest value to its highest."""

    def __post_init__(self) -> None:
        counts = self.vary[QUEUES]
        for count in counts.values if isinstance(counts, Values) else (counts.low, counts.high):
            if count % 1 or not 2 <= count <= MAX_QUEUES:
                raise InputError(f"queues must be a whole number from 2 to {MAX_QUEUES:,}, got {count:g}")
        if QUEUES in self.lists or (QUEUES in self.each and counts.low < counts.high):
            raise InputError("queues is one number for an instance: take it out of each")
        for name, values in self.lists.items():
            if not counts.low == counts.high == len(values):
                raise InputError(f"{name} lists {len(values)} values: give one for each queue, or a range")

    @property
    def factors(self) -> tuple[str, ...]:
        """A name that varies by queue is there once for each."""
        most = int(self.vary[QUEUES].high)
        return tuple(name for name in super().factors for _ in range(most if name in self.each else 1))

    def resized(self, queues: int, points: int) -> "QueueDesign":
        """Its ranges, for another number of queues."""
        vary = {**self.vary, QUEUES: Values((whole_number("queues", queues, 2, MAX_QUEUES),))}
        if self.listed or (self.lists and vary != self.vary):
            raise InputError(
                "this design lists each queue's values: give a design with ranges, or no --queues"
            )
        return replace(self, vary=vary, points=points, extra=())

    def with_instances(self, table: pd.DataFrame) -> "QueueDesign":
        return listing(self.parameters, self.integers, self.each, table)

    def to_dict(self) -> dict[str, Any]:
        data = super().to_dict()
        if not self.listed:
            data["vary"] |= {name: list(values) for name, values in self.lists.items()}
        return data | {"each": [*self.each]} | ({"order": str(self.order)} if self.order else {})

    def _as_range(self, name: str) -> Range:
        """One more queue multiplies the states, so their number is not widened."""
        span = super()._as_range(name)
        return replace(span, integer=True, widen=False) if name == QUEUES else span

    def _rows(self, axes: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return axes | {name: _tuples(axes[name], axes[QUEUES]) for name in self.each}

    @property
    def sampled(self) -> bool:
        return super().sampled or not (self.listed or set(self.each).isdisjoint(self.factors))

    def _drawn(self, unit: np.ndarray) -> dict[str, np.ndarray]:
        """A name that varies by queue has a column for each, with NaN for those that an instance lacks."""
        values, factors = super()._drawn(unit), np.array(self.factors)
        values[QUEUES] = np.rint(values[QUEUES])
        for name in set(self.each) & set(self.factors):
            drawn = self.vary[name].from_unit(unit[:, factors == name])
            values[name] = np.where(np.arange(drawn.shape[1]) < values[QUEUES][:, None], drawn, np.nan)
        return values

    def _derived(self, values: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        counts = values[QUEUES].astype(int)
        instance = np.repeat(np.arange(counts.size), counts)
        queue = np.arange(instance.size) - (firsts := np.cumsum(counts) - counts)[instance]
        rows = pd.DataFrame(
            {name: v[instance, queue] if v.ndim > 1 else v[instance] for name, v in values.items()}
            | {name: np.array(listed)[queue] for name, listed in self.lists.items()}
        )
        each = {*self.each, *self.lists}
        for name, formula in self.derive.items():
            result = formula.evaluate(with_total_columns(rows, instance, [formula]))
            rows[name] = np.rint(result) if name in self.integers else result
            each |= {name} if each & set(formula.own_names) else set()
        if wrong := [name for name in self.parameters if name in each and name not in self.each]:
            raise InputError(
                f"{wrong[0]} is one number, but differs by queue here: add them up with sum(...)"
            )
        missed = np.zeros(counts.size)
        for condition in self.constraints:
            holds = condition.holds(with_total_columns(rows, instance, condition.terms))
            missed += np.bincount(instance, ~holds, counts.size)
        if self.order:
            rank = self.order.evaluate(with_total_columns(rows, instance, [self.order]))
            rows = rows.iloc[np.lexsort((rank, instance))]
        columns = {name: rows[name].to_numpy() for name in self.parameters}
        packed = {name: _tuples(v, counts) if name in self.each else v[firsts] for name, v in columns.items()}
        return packed | {_FEASIBLE: missed == 0}

    def _feasible(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        return values[_FEASIBLE]


def listing(
    parameters: tuple[str, ...], integers: tuple[str, ...], each: tuple[str, ...], table: Mapping[str, Any]
) -> QueueDesign:
    """The design that lists the rows of a table. One number in place of a list stands for all queues."""
    each = tuple(name for name in parameters if name in each)
    sizes = np.array([[np.size(cell) for cell in table[name]] for name in each])
    counts = sizes.max(axis=0)
    if (wrong := (counts < 2) | ((sizes > 1) & (sizes < counts)).any(axis=0)).any():
        first = wrong.argmax()
        found = ", ".join(f"{name} has {size}" for name, size in zip(each, sizes[:, first], strict=True))
        raise InputError(f"in instance {first}, {found}: give one value for each of two or more queues")
    vary = {
        name: np.concatenate([*map(np.broadcast_to, table[name], counts)]) if name in each else table[name]
        for name in parameters
    } | {QUEUES: counts}
    axes = {name: Values(tuple(map(float, column))) for name, column in vary.items()}
    return QueueDesign(parameters, integers, axes, listed=True, each=each)


def list_in(cell: str | float, what: str) -> list[float]:
    """Numbers between commas or, if they have decimal commas, between semicolons or spaces."""
    if not isinstance(cell, str):
        raise InputError(
            f"{what} must be a list, got {cell:g}: write it in brackets, such as [4, 2] or [4,5; 2]"
        )
    text = cell.strip("[]() ,")
    by_commas = ";" not in text and not re.search(r"[^,\s]\s+[^,\s]", text)
    parts = re.split(r"\s*,\s*" if by_commas else r"\s*;\s*|\s+", text)
    numbers = [read_cell(part, "," if "," in part else ".") for part in parts]
    if not all(isinstance(number, float) and np.isfinite(number) for number in numbers):
        raise InputError(f"{what} must be a list of finite numbers, such as [4, 2, 1], got {cell!r:.60}")
    return list(map(float, numbers))


def _tuples(flat: np.ndarray, counts: np.ndarray) -> np.ndarray:
    parts = np.split(flat, np.cumsum(counts, dtype=int))[:-1]
    return np.fromiter((tuple(part.tolist()) for part in parts), object, len(parts))
