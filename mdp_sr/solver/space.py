"""A truncation: the range of each variable on which an instance is solved. Equal ones share one Space."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mdp_sr.models import Horizon, Mode, Model, States
from mdp_sr.models.whole import as_named
from mdp_sr.runtime import InputError, UnsolvableError

MAX_STATES = 4_000_000
FAR_STATES = 50_000
"""The tail check reads a model's numbers as far as a truncation of this many states would go."""

# The first truncation, by the number of unbounded variables.
_FIRST_CAP = {1: 64, 2: 32, 3: 10}


class Axis(NamedTuple):
    """The range of one state variable. An open side is a truncation, not a real bound."""

    name: str
    low: int
    high: int
    start: int
    open_low: bool = False
    open_high: bool = False
    labels: tuple[str, ...] = ()
    counts_down: bool = False
    """A horizon. It has one more value than the model's variable: 0, at which the process has ended."""
    added_scv: float | None = None
    """Only the axis of the phases has one: what is added to the scv of a nearly fixed time."""

    @property
    def size(self) -> int:
        return self.high - self.low + 1

    def reach(self, sign: int) -> int:
        """How far a side is from the start."""
        return self.high - self.start if sign > 0 else self.start - self.low

    @property
    def inner(self) -> tuple[float, float]:
        """The values that are clear of the truncation: all but the outer eighth of an open side."""
        low = self.low + (self.start - self.low) // 8 + 1 if self.open_low else -math.inf
        high = self.high - (self.high - self.start) // 8 - 1 if self.open_high else math.inf
        return low, high


Truncation = tuple[Axis, ...]
Side = tuple[str, int]
"""A variable's name, and -1 for its low side or 1 for its high side."""


def first_truncation(instance: Model) -> Truncation:
    unbounded = sum(None in (variable.low, variable.high) for variable in instance.variables.values())
    axes = []
    for name, variable in instance.variables.items():
        low = -math.inf if variable.low is None else _bound(instance, name, variable.low)
        high = math.inf if variable.high is None else _bound(instance, name, variable.high)
        start = int(
            min(max(0, low), high) if variable.start is None else _bound(instance, name, variable.start)
        )
        if not low <= start <= high:
            raise InputError(f"{name} runs from {low:g} to {high:g} and starts at {start}: mend its bounds")
        cap = max(variable.cap or _FIRST_CAP.get(unbounded, 4), 2)
        open_low, open_high = math.isinf(low), math.isinf(high)
        ends = (start - cap if open_low else int(low), start + cap if open_high else int(high))
        labels = variable.names if isinstance(variable, Mode) else ()
        axis = Axis(name, *ends, start, open_low, open_high, labels)
        axes.append(axis._replace(low=0, counts_down=True) if isinstance(variable, Horizon) else axis)
    return tuple(axes)


def _bound(instance: Model, name: str, bound: int | str) -> float:
    value = instance.value_of(bound)
    if not float(value).is_integer():
        raise InputError(f"the bound or start {bound!r} of {name} is {value:g}: use a whole number, or None")
    return value


def widened(truncation: Truncation, reaches: Mapping[Side, int]) -> Truncation:
    own = {(axis.name, sign): axis.reach(sign) for axis in truncation for sign in (-1, 1)}
    return resized(truncation, {side: max(reach, own[side]) for side, reach in reaches.items()})


def resized(truncation: Truncation, reaches: Mapping[Side, int]) -> Truncation:
    axes = {axis.name: axis for axis in truncation}
    for (name, sign), reach in reaches.items():
        end = axes[name].start + sign * reach
        axes[name] = axes[name]._replace(high=end) if sign > 0 else axes[name]._replace(low=end)
    return tuple(axes.values())


def open_sides(truncation: Truncation) -> dict[Side, int]:
    """The truncated sides, and how far each is from the start."""
    return {
        (axis.name, sign): axis.reach(sign)
        for axis in truncation
        for sign, truncated in ((-1, axis.open_low), (1, axis.open_high))
        if truncated
    }


def far_reach(truncation: Truncation, side: Side) -> int:
    axis = next(axis for axis in truncation if axis.name == side[0])
    return max(FAR_STATES * axis.size // state_count(truncation), axis.reach(side[1]))


@functools.lru_cache(maxsize=32)
def spaced_steps(reach: int, dense: int = 0) -> np.ndarray:
    """From 0 to `reach`: every step up to `dense`, or at least to 256, and then a tenth further each time."""
    dense = min(max(dense, 256), reach)
    further = np.round(dense * 1.1 ** np.arange(1, math.log(reach / dense, 1.1))).astype(np.int64)
    return np.unique(np.concatenate([np.arange(dense + 1), further, [reach]]))


def state_count(truncation: Truncation) -> int:
    return math.prod(axis.size for axis in truncation)


def truncation_text(truncation: Truncation) -> str:
    more = f", and {len(truncation) - 8:,} more" * (len(truncation) > 8)
    return ", ".join(f"{axis.name} {axis.low}..{axis.high}" for axis in truncation[:8]) + more


class Space:
    """The states of a truncation. The longest variable changes slowest, which keeps a chain's band narrow.

    A horizon changes more slowly still, so that a sweep in order is backward induction, and phases fastest.
    """

    def __init__(self, truncation: Truncation) -> None:
        self.truncation = truncation
        self.axes = {axis.name: axis for axis in truncation}
        self.size = state_count(truncation)
        self.truncated = open_sides(truncation)
        if self.size > MAX_STATES:
            count = f"{self.size:,}" if self.size < 10**18 else f"about 1e{math.log10(self.size):.0f}"
            fix = (
                "use fewer queues, or let evaluate simulate a rule"
                if "[" in truncation_text(truncation)
                else "use smaller capacities"
            )
            raise UnsolvableError(
                f"the state space ({truncation_text(truncation)}) has {count} states "
                f"and the limit is {MAX_STATES:,}: {fix}"
            )
        self.stride: dict[str, int] = {}
        step = 1
        for axis in sorted(truncation, key=lambda a: (a.added_scv is not None, not a.counts_down, -a.size))[
            ::-1
        ]:
            self.stride[axis.name] = step
            step *= axis.size
        self.index = np.arange(self.size, dtype=np.int32)
        self.values = {
            axis.name: self.index.astype(np.int64) // self.stride[axis.name] % axis.size + axis.low
            for axis in truncation
        }
        self.start = sum((axis.start - axis.low) * self.stride[axis.name] for axis in truncation)
        self._tables: dict[tuple[str, ...], np.ndarray] = {}
        self._named = {axis.name: as_named(axis.labels, self.values[axis.name]) for axis in truncation}
        for array in (*self.values.values(), *self._named.values()):
            array.flags.writeable = False

    def states(self, rows: np.ndarray | slice = slice(None)) -> States:
        """The states as a model's methods see them."""
        return States(**{name: values[rows] for name, values in self._named.items()})

    def describe(self, state: int) -> str:
        return ", ".join(f"{name}={values[state]}" for name, values in self._named.items())

    def grid(self, over: tuple[str, ...]) -> dict[str, np.ndarray]:
        """A row for each combination of values of the variables `over`, the last changing fastest."""
        if not over:
            return {}
        shape = [self.axes[name].size for name in over]
        return {
            name: grid.ravel() + self.axes[name].low
            for name, grid in zip(over, np.indices(shape), strict=True)
        }

    def table(self, over: Sequence[str], along: Sequence[str]) -> np.ndarray:
        """State numbers: the rows of `grid(over)`, by those of `grid(along)`. Other variables are lowest."""
        if (key := (*over, *along)) not in self._tables:
            steps = (np.arange(self.axes[name].size) * self.stride[name] for name in key)
            self._tables[key] = functools.reduce(np.add.outer, steps, np.array(0))
        return self._tables[key].reshape(math.prod(self.axes[name].size for name in over), -1).copy()

    def nearest_rows(self, grid: Mapping[str, np.ndarray]) -> np.ndarray:
        """For each row of another truncation's grid, the nearest row here."""
        rows = np.zeros(1, int)
        for name, values in grid.items():
            axis = self.axes[name]
            rows = rows * axis.size + np.clip(values, axis.low, axis.high) - axis.low
        return rows

    def eighths(self, mass: np.ndarray, side: Side) -> tuple[np.ndarray, np.ndarray]:
        """The part of a mass in the outer eighth of a truncated side, and that in the eighth before it."""
        (name, sign), width = side, self.truncated[side] // 8 + 1
        inwards = mass.reshape(-1, self.axes[name].size, self.stride[name])[:, ::-sign]
        return inwards[:, :width], inwards[:, width : 2 * width]


_shared_space = functools.lru_cache(maxsize=64)(Space)


def space_of(truncation: Truncation) -> Space:
    return _shared_space(truncation) if state_count(truncation) <= 50_000 else Space(truncation)
