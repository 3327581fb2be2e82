"""A design: the instances of a model on which a formula is fitted and tested."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from mdp_sr.dataset.axes import Axis, Range, Values
from mdp_sr.formula import Formula
from mdp_sr.formula.constraints import Constraint
from mdp_sr.models import Model
from mdp_sr.models.queues import as_floats
from mdp_sr.runtime import InputError, warn

FORMAT = 1
MAX_INSTANCES = 1_000_000
_MAX_DRAWS = 2**21


@dataclass(frozen=True, eq=False, repr=False)
class Design:
    """The instances of a model on which a formula is fitted and tested. `load_design` makes one.

    Attributes
    ----------
    vary, derive : mapping
        The axes, and the formulas in their order of evaluation. If any axis is a range, the design is a
        sample; otherwise it holds every combination of the values.
    factors : tuple of str
        The names that vary independently.

    Examples
    --------
    >>> mdp_sr.load_design("admission")
    <Design of 10,000 instances over ...>
    """

    parameters: tuple[str, ...]
    integers: tuple[str, ...]
    vary: Mapping[str, Axis]
    derive: Mapping[str, Formula] = field(default_factory=dict)
    require: tuple[Constraint, ...] = ()
    points: int = 500
    method: str = "sobol"
    seed: int = 0
    time_scales: tuple[float, ...] = ()
    extra: tuple[Mapping[str, float], ...] = ()
    listed: bool = False
    """The axes are the columns of a table: instance i takes value i of each."""
    sample_where: tuple[Constraint, ...] = ()
    """Like `require`, but these only say where the design samples, and do not hold further out."""

    @property
    def factors(self) -> tuple[str, ...]:
        """The names that vary independently."""
        return tuple(name for name, axis in self.vary.items() if axis.low < axis.high)

    @property
    def constraints(self) -> tuple[Constraint, ...]:
        return self.require + self.sample_where

    @property
    def sampled(self) -> bool:
        """Whether the instances are drawn from ranges."""
        return any(isinstance(axis, Range) for axis in self.vary.values())

    def instances(self) -> pd.DataFrame:
        """List the instances, without the extra ones.

        Returns
        -------
        DataFrame
            A row for each instance, and a column for each parameter.

        Examples
        --------
        >>> mdp_sr.load_design("admission", {"vary": {"lam": [1, 2], "mu": 3}}).instances()
           lam   mu    h    r
        0  1.0  3.0  1.0  1.0
        1  2.0  3.0  1.0  1.0
        """
        return self._instances.copy()

    def extra_instances(self) -> pd.DataFrame:
        """The instances that are only ever tested on, numbered on from `instances`."""
        table = self._frame({name: np.array([row[name] for row in self.extra]) for name in self.parameters})
        return table.set_axis(table.index + len(self._instances))

    def from_unit(self, unit: np.ndarray) -> pd.DataFrame:
        """The instances at points of the unit cube, whose columns follow `factors`.

        Uniform points give each factor its distribution in the design. The extra column `feasible` says
        whether the design's constraints hold. The columns of a table are taken as independent.
        """
        values = self._at(unit)
        return self._frame(values).assign(feasible=self._feasible(values))

    def beyond(self, unit: np.ndarray, spans: Mapping[str, Range]) -> np.ndarray:
        """Which points of the unit cube have a factor outside its span, for any queue."""
        values = self._drawn(unit)
        outside = ((values[name] < span.low) | (values[name] > span.high) for name, span in spans.items())
        return np.any([each.any(axis=1) if each.ndim > 1 else each for each in outside], axis=0)

    def widened(self, factor: float = 2.0, *, model: type[Model] | None = None, points: int = 200) -> Design:
        """Sample instances around this design but outside it. `require` still holds, but not `sample_where`.

        Parameters
        ----------
        factor
            By which each range grows at both ends, up to 1,000. One inside (0, 1) grows in its odds.
        model
            Instances that make no sense to it are passed over.
        points
            The number of instances.

        Returns
        -------
        Design

        Examples
        --------
        >>> design = mdp_sr.load_design("admission", {"vary": {"lam": 1, "mu": {"low": 4, "high": 8}}})
        >>> design.widened(2).instances().query("2 <= mu < 4 or 8 < mu <= 16").shape
        (200, 4)
        """
        if not 1 < factor <= 1000:
            raise InputError(f"the factor to widen by must be above 1 and at most 1000, got {factor}")
        if not 1 <= points <= MAX_INSTANCES:
            raise InputError(f"points must be from 1 to {MAX_INSTANCES:,}, got {points}")
        inner = {name: span for name in self.factors if (span := self._as_range(name)).widen}
        if not inner:
            raise InputError("this design has no range to widen; give one")
        outer = {name: span.widened(factor) for name, span in inner.items()}
        wide = replace(self.unsampled(), vary={**self.vary, **outer}, points=points, listed=False)
        return self.with_instances(wide._sample(outside=inner, model=model))

    def unsampled(self) -> Design:
        return replace(self, sample_where=())

    def opened(self, name: str) -> Range | None:
        """A factor as a range. A list opens up unless its values are few, and so may be a list of cases."""
        axis = self.vary[name]
        if isinstance(axis, Range):
            return axis
        whole = all(value % 1 == 0 for value in axis.values)
        return replace(self._as_range(name), integer=whole) if len(set(axis.values)) > 2 else None

    def with_instances(self, table: pd.DataFrame) -> Design:
        """The design that lists the rows of `table`, which has a column for each parameter."""
        columns = {name: Values(tuple(table[name].astype(float))) for name in self.parameters}
        return Design(self.parameters, self.integers, columns, listed=True)

    def to_dict(self) -> dict[str, Any]:
        """Plain data for JSON, which `load_design` reads back with or without the model."""
        data: dict[str, Any] = {"format": FORMAT}
        data |= {"parameters": [*self.parameters], "integers": [*self.integers]}
        if self.listed:
            data["instances"] = self._instances.to_dict("list")
        else:
            data["vary"] = {name: axis.to_json() for name, axis in self.vary.items()}
            data["derive"] = {name: str(formula) for name, formula in self.derive.items()}
            data["require"] = [str(constraint) for constraint in self.require]
            if self.sample_where:
                data["sample_where"] = [str(constraint) for constraint in self.sample_where]
        if self.sampled:
            data |= {"points": self.points, "method": self.method, "seed": self.seed}
        return data | {"time_scales": [*self.time_scales], "extra": [dict(row) for row in self.extra]}

    def __repr__(self) -> str:
        factors = ", ".join(dict.fromkeys(self.factors))
        return f"<Design of {len(self._instances):,} instances over {factors or 'nothing'}>"

    @cached_property
    def _instances(self) -> pd.DataFrame:
        if self.sampled:
            return self._sample()
        axes = {name: np.array(axis.values) for name, axis in self.vary.items() if isinstance(axis, Values)}
        if self.listed:
            return self._frame(self._rows(axes))
        shape = [len(axis) for axis in axes.values()]
        if (count := math.prod(shape)) > MAX_INSTANCES:
            raise InputError(
                f"the grid has {count:,} points, and the limit is {MAX_INSTANCES:,}; "
                "use fewer values, or ranges without a count"
            )
        values, stride = {}, count
        for name, axis in axes.items():
            stride //= len(axis)
            values[name] = axis[np.arange(count) // stride % len(axis)]
        values = self._derived(values)
        return self._nonempty(self._frame(values, self._feasible(values)).drop_duplicates(ignore_index=True))

    def _rows(self, axes: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The columns of the table that it lists."""
        return axes

    def _sample(
        self, outside: Mapping[str, Range] | None = None, model: type[Model] | None = None
    ) -> pd.DataFrame:
        """The first `points` distinct draws that are feasible."""
        table = pd.DataFrame()
        for unit in self._draws():
            values = self._at(unit)
            keep = self._feasible(values)
            if outside is not None:
                keep &= self.beyond(unit, outside)
            found = self._frame(values, keep)
            if model is not None:
                found = found[model.makes_sense(found)]
                found = found.iloc[first_accepted(model, found, self.points)]
            before = len(table)
            table = pd.concat([table, found] if before else [found]).drop_duplicates(ignore_index=True)
            if len(table) >= self.points:
                return table.iloc[: self.points]
            if len(table) == before and (len(found) > 20 * before > 0 or keep.sum() > 20_000):
                return self._nonempty(table)  # Whole numbers are used up, or the model refuses them all.
        if len(table):
            warn(f"the constraints leave only {len(table)} of {self.points} points; narrow the ranges")
        return self._nonempty(table)

    def _draws(self) -> Iterator[np.ndarray]:
        """Batches of unit points, each as large as all before it: Sobol points balance in powers of two."""
        from scipy.stats import qmc

        sobol = self.method == "sobol"
        engine = (qmc.Sobol if sobol else qmc.LatinHypercube)(len(self.factors), rng=self.seed)
        size, drawn = 2 ** math.ceil(math.log2(self.points)) if sobol else self.points, 0
        while drawn < _MAX_DRAWS:
            yield engine.random(size)
            size = drawn = drawn + size

    def _at(self, unit: np.ndarray) -> dict[str, np.ndarray]:
        unit, factors = np.asarray(unit, dtype=float), self.factors
        if unit.ndim != 2 or unit.shape[1] != len(factors) or not ((unit >= 0) & (unit <= 1)).all():
            raise InputError(f"give points in [0, 1], with one column for each of {', '.join(factors)}")
        return self._derived(self._drawn(unit))

    def _drawn(self, unit: np.ndarray) -> dict[str, np.ndarray]:
        values = {name: np.full(len(unit), axis.low) for name, axis in self.vary.items()}
        drawn = {name: self.vary[name].from_unit(u) for name, u in zip(self.factors, unit.T, strict=True)}
        return values | drawn

    def _derived(self, values: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        count = len(next(iter(values.values())))
        for name, formula in self.derive.items():
            result = np.broadcast_to(formula.evaluate(values), count)
            values[name] = np.rint(result) if name in self.integers else result
        return values

    def _feasible(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        keep = np.ones(len(values[self.parameters[0]]), dtype=bool)
        for constraint in self.constraints:
            keep &= constraint.holds(values)
        return keep

    def _as_range(self, name: str) -> Range:
        axis = self.vary[name]
        if isinstance(axis, Range):
            return axis
        # A list is taken to be on the scale on which its median is nearer the middle.
        low, high, median = axis.low, axis.high, float(np.median(axis.values))
        log = low > 0 and abs(median - math.sqrt(low * high)) < abs(median - (low + high) / 2)
        return Range(low, high, log, name in self.integers)

    def _frame(
        self, values: Mapping[str, np.ndarray], keep: np.ndarray | slice = slice(None)
    ) -> pd.DataFrame:
        table = pd.DataFrame({name: values[name][keep] for name in self.parameters})
        numbers = [name for name in self.integers if table[name].dtype != object]
        whole = [n for n in numbers if ((table[n] % 1 == 0) & (table[n].abs() < 2**53)).all()]
        return table.astype(dict.fromkeys(whole, np.int64))

    def _nonempty(self, table: pd.DataFrame) -> pd.DataFrame:
        if table.empty:
            conditions = " and ".join(map(str, self.constraints)) or "the model's conditions"
            raise InputError(f"no instance meets {conditions}; change the ranges or the constraints")
        return table


def _refusals(model: type[Model], instances: pd.DataFrame) -> Iterator[InputError | None]:
    """For each instance, what the model has against it."""
    for values in instances.to_dict("records"):
        try:
            model(**values)
            yield None
        except InputError as error:
            yield error


def first_accepted(model: type[Model], instances: pd.DataFrame, count: int) -> list[int]:
    """The positions of up to `count` instances that the model does not refuse."""
    return list(islice((row for row, error in enumerate(_refusals(model, instances)) if not error), count))


def check_instances(model: type[Model], instances: pd.DataFrame, place: Callable[[int], str]) -> None:
    for label, error in zip(instances.index, _refusals(model, instances), strict=True):
        if error:
            raise InputError(f"{error} ({place(label)})") from error


def typical_instance(instances: pd.DataFrame) -> dict[str, Any]:
    """The instance whose parameters are nearest to their medians, by rank. A list counts by its mean."""
    lists = {name: column.map(np.mean) for name, column in instances.items() if column.dtype == object}
    distance = ((instances.assign(**lists).rank(pct=True) - 0.5) ** 2).sum(axis=1).to_numpy()
    return instance_at(instances, int(distance.argmin()))


def instance_at(instances: pd.DataFrame, position: int) -> dict[str, Any]:
    return as_floats(instances.iloc[[position]]).to_dict("records")[0]
