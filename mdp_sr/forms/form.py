"""What every form of rule provides. Its answer is a level in each row of its `grid`."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mdp_sr.formula import Formula
from mdp_sr.runtime import InputError

if TYPE_CHECKING:  # `predict` rounds with `to_level`, and should not wait for the solver.
    from mdp_sr.solver.methods import Optimum
    from mdp_sr.solver.space import Side, Space
    from mdp_sr.solver.system import System

KINDS = ("exact", "lower bound", "upper bound", "forced")
EXACT, LOWER, UPPER, FORCED = range(4)
OFFSETS = np.array([-16, -8, -4, -2, -1, 0, 1, 2, 4, 8, 16])
"""The errors in a level that are priced."""
VISITED = 1e-7
"""The part of a curve where the system spends more than this share of its time should settle too."""
BLURRED, FADED = 100, 1e6
"""In rounding errors. Next to a true tie, costs differ by more: past it, or else before it."""

# At a tie the least change flips the level, so there it is enough that the break-even point has settled.
_NEAR_TIE = 0.01
_NEVER = 1e300

Levels = dict[str, np.ndarray]
"""For each formula's name, its whole-number level in each row."""


def to_level(value: np.ndarray, rounding: str) -> np.ndarray:
    """The one rule from a formula's value to a threshold: floor(f + 0.5), or ceil(f) for "up"."""
    return np.ceil(value) if rounding == "up" else np.floor(value + 0.5)


def by_state(values: Any, size: int) -> np.ndarray:
    """What a user's function gave. An infinite level is one that is never reached."""
    if (array := np.asarray(values)).dtype.kind not in "iuf" or array.shape not in ((), (1,), (size,)):
        raise InputError(f"a level is a number, or an array with one for each state, got {values!r:.60}")
    return np.broadcast_to(array.astype(float).clip(-_NEVER, _NEVER), size)


def rising(prices: np.ndarray) -> np.ndarray:
    """A large shift can steer the system away from a part of the curve, but a larger error is no cheaper."""
    middle = len(OFFSETS) // 2
    prices[:, middle:] = np.maximum.accumulate(prices[:, middle:], axis=1)
    prices[:, middle::-1] = np.maximum.accumulate(prices[:, middle::-1], axis=1)
    return prices


class Bound(int):
    """A level past which rounding error hides the better action. It prints as `>=25`, `<=25` or `~25`."""

    relation: str

    def __new__(cls, level: int, relation: str = "~") -> Bound:
        bound = super().__new__(cls, level)
        bound.relation = relation
        return bound

    def __repr__(self) -> str:
        return f"{self.relation}{int(self)}"


@dataclass(frozen=True, eq=False)
class Curve:
    """One optimal threshold: an entry for each value of the state variables in `over`, or a single entry."""

    over: dict[str, np.ndarray]
    level: np.ndarray
    """The lowest level at which the action is optimal (the highest, for "below"), or a bound."""
    kind: np.ndarray
    """One of "exact", "lower bound", "upper bound" and "forced"."""
    target: np.ndarray
    """The real level at which the two actions break even; it rounds to `level`."""
    found: np.ndarray
    """False where the action is never taken, or only beyond the truncation."""
    probability: np.ndarray
    """The share of time that the optimal policy spends at this value of `over`."""
    onset: np.ndarray = field(repr=False)
    """Where the action is first taken, freely or not. It acts as `level` does, which may be a bound."""
    prices: np.ndarray = field(repr=False)
    """[entry, k]: the extra cost of adding OFFSETS[k] to the level there; NaN unless it was asked for."""
    unresolved: np.ndarray = field(repr=False)
    """Where rounding error leaves only a Bound, its relation. Elsewhere it is empty."""

    def as_lists(self, lowest: dict[str, int]) -> Any:
        """A number, or nested lists over each variable from its `lowest` value; None where there is none."""
        positions = [values - lowest[name] for name, values in self.over.items()]
        if not self.found.any():
            return [] if positions else None
        entries = zip(self.onset[self.found].tolist(), self.unresolved[self.found].tolist(), strict=True)
        levels = [Bound(level, relation) if relation else level for level, relation in entries]
        if not positions:
            return levels[0]
        table = np.full([position[self.found].max() + 1 for position in positions], None, object)
        table[tuple(position[self.found] for position in positions)] = np.array(levels, object)
        return table.tolist()


class OptimalCurve(NamedTuple):
    """The optimal levels on one truncation. The fields are a Curve's, with `kind` as a position in KINDS."""

    level: np.ndarray
    kind: np.ndarray
    target: np.ndarray
    found: np.ndarray
    probability: np.ndarray
    onset: np.ndarray
    beyond: np.ndarray
    """1 or -1 where the level is at or past the truncation on that side, and otherwise 0."""
    unresolved: np.ndarray

    @property
    def matters(self) -> np.ndarray:
        return (self.probability > VISITED) | (self.level.size == 1)


class Form(ABC):
    """What the formula named `key` means in a system. `others` are the forms that are read before it."""

    cells: np.ndarray
    """[row, k]: the states in which the level of a row decides."""

    def __init__(self, system: System, key: str, others: Mapping[str, Form]) -> None:
        self.key, self.instance, self.space, self.problem = key, system.instance, system.space, system.problem
        action = system.instance.thresholds[key].action
        self.options = system.options_named(action, f"threshold {key} is for action")
        self.decision = self.problem.decision_of(self.options[0])
        if self.decision != self.problem.decision_of(self.options[-1]):
            raise InputError(f"two decisions offer {action!r}: give each a name and a threshold of its own")

    @functools.cached_property
    def grid(self) -> dict[str, np.ndarray]:
        """The state in each row."""
        return self.space.grid(self.instance.thresholds[self.key].over)

    def rows_in(self, source: Space) -> np.ndarray:
        """For each row, the nearest on another truncation."""
        return source.nearest_rows(self.grid)

    def levels(self, formula: Formula, rounding: str) -> np.ndarray:
        """Of a formula in the parameters and state variables."""
        return to_level(formula.evaluate(self.instance.values | self.grid).ravel(), rounding)

    def given_levels(self, values: Any, rounding: str) -> np.ndarray:
        """Of a number for each state. All the cells of a row must have the same."""
        table = to_level(by_state(values, self.space.size), rounding)[self.cells]
        if not np.array_equal(table.min(axis=1), table.max(axis=1), equal_nan=True):
            usable = ", ".join(["the parameters", *self.grid])
            raise InputError(
                f"the level of {self.key} differs between states: it may depend only on {usable}"
            )
        return table[:, 0]

    def shown(self, curve: OptimalCurve) -> np.ndarray:
        """The rows that a solution keeps, if they have settled."""
        return np.ones(curve.level.size, bool)

    @abstractmethod
    def first_guess(self) -> float | np.ndarray:
        """A level from which to start solving."""

    @abstractmethod
    def decide(self, chosen: np.ndarray, levels: Levels) -> None:
        """Write the decisions that these levels make into the table `chosen`."""

    @abstractmethod
    def read(self, optimum: Optimum, others: Mapping[str, OptimalCurve]) -> OptimalCurve:
        """The best levels, from the optimal values. Values can tell two actions apart where costs cannot."""

    @abstractmethod
    def choices(self) -> np.ndarray:
        """Which of `cells` have a choice that the level bears on."""

    def switch_past_truncation(self, level: np.ndarray) -> dict[Side, int]:
        """How far a side must go to hold the first state in which these levels change the decision."""
        return {}

    def price(self, level: np.ndarray, loss_at: Callable[[np.ndarray, int], np.ndarray]) -> np.ndarray:
        """[row, k]: the extra cost of adding OFFSETS[k] to the best `level` there.

        `loss_at(level, decision)` is a policy's extra cost, spread over the states where that decision is
        taken. Shifting all rows at once and splitting the loss by row is exact for a uniform shift.
        """
        losses = (loss_at(shifted, self.decision) for shifted in level + OFFSETS[:, None])
        table = np.array([*map(self.by_row, losses)])
        return rising((table - table[len(OFFSETS) // 2]).T)

    def by_row(self, loss: np.ndarray) -> np.ndarray:
        return loss[self.cells].sum(axis=1) if len(self.cells) > 1 else loss.sum(keepdims=True)

    def hidden_sides(self, curve: OptimalCurve) -> set[Side]:
        """The sides of the truncation that are worth widening, because the best level may lie behind them."""
        return set()

    def settled(self, own: OptimalCurve, wide: OptimalCurve) -> tuple[OptimalCurve, np.ndarray]:
        """The levels in each row, given those of a wider truncation, and where they have settled."""
        same = (wide.level == own.level) | (np.abs(wide.target - own.target) < _NEAR_TIE)
        same &= (wide.found == own.found) & (wide.beyond == 0)
        return wide, same | (~wide.found & ~own.found & (own.beyond == 0))


class LevelForm(Form):
    """A form whose levels are ordered, so that a search can branch on their ranges."""

    @property
    @abstractmethod
    def ends(self) -> tuple[float, float]:
        """The lowest and the highest level that act differently: infinite if widening may add more."""

    @property
    @abstractmethod
    def levels_on_truncation(self) -> np.ndarray:
        """Those that can act differently here, rising."""

    @abstractmethod
    def allow(self, possible: np.ndarray, low: Levels, high: Levels) -> None:
        """`decide` for ranges of levels, on a table [option, state] of the options that may be taken."""

    @abstractmethod
    def departures(self, time: np.ndarray) -> np.ndarray:
        """[row, level here]: how much of a policy's `time` [option, state] the level contradicts."""

    def on_offer(self, level: np.ndarray) -> np.ndarray:
        return level

    def neighbours(self, level: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return level - 1, level + 1
