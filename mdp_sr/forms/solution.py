"""The result of solving one instance."""

import json
from dataclasses import dataclass, field, fields
from itertools import starmap
from typing import TYPE_CHECKING, Any

import numpy as np

from mdp_sr.forms.actions import ActionTable
from mdp_sr.solver.space import Axis, Truncation

if TYPE_CHECKING:
    import pandas as pd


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

    def as_lists(self, lowest: dict[str, int]) -> Any:
        """A number, or nested lists over each variable from its `lowest` value; None where there is none."""
        positions = [values - lowest[name] for name, values in self.over.items()]
        if not self.found.any():
            return [] if positions else None
        if not positions:
            return int(self.onset[0])
        table = np.full([position[self.found].max() + 1 for position in positions], None, object)
        table[tuple(position[self.found] for position in positions)] = self.onset[self.found].tolist()
        return table.tolist()


@dataclass(frozen=True, eq=False)
class Solution:
    """The optimal policy of one instance, and its cost.

    `cost` is the long-run average, or the total from the start state. Rewards count as negative costs.
    It is exact for the policy found, which costs at most `error_bound` more than the best one on the same
    truncation, or if `restricted` than the best rule of its form. Unless `converged`, trust none of it:
    `error_bound` is infinite, and `notes` says why.
    """

    cost: float
    converged: bool
    error_bound: float
    iterations: int
    measures: dict[str, float]
    exceptions: list[str]
    """The likeliest states in which the optimal action is not that of the declared thresholds."""
    threshold_cost: float
    """The cost of the rule with these thresholds: `cost`, unless there are exceptions."""
    notes: list[str]
    gross_cost: float = field(repr=False)
    """What `cost` would be if no reward offset any cost."""
    truncation: Truncation = field(repr=False)
    levels: dict[str, np.ndarray] = field(repr=False)
    """The levels on all of `truncation`, including those that the truncation distorts."""
    curves: dict[str, Curve] = field(repr=False)
    states: int = field(default=0, repr=False)
    """The size of the widest truncation that solving took."""
    restricted: bool = field(default=False, repr=False)
    """Whether this is the best rule of the declared form that sees only what it may and keeps the limits."""
    all_seeing_cost: float | None = None
    """From `solve`, if `restricted`: the least cost of any policy that keeps the limits and sees all."""
    decided: ActionTable | None = field(default=None, repr=False)

    @property
    def actions(self) -> "pd.DataFrame | None":
        """For a model with no declared form: the `action` in each state that matters, indexed by the state.

        There is a row for each decision: `event` names the event at which it is taken, and is empty for the
        one in the state. `probability` is the state's share of the time.
        """
        import pandas as pd

        if self.decided is None:
            return None
        states = pd.DataFrame(self.decided["states"])
        table = pd.DataFrame(self.decided["columns"], states.set_index(list(states)).index)
        return table.astype({"argument": "Int64"})

    @property
    def near_zero(self) -> bool:
        """Whether `cost` is too small a share of the costs that make it up to divide by."""
        return abs(self.cost) <= 1e-6 * self.gross_cost

    @property
    def cancels(self) -> bool:
        """Whether rewards offset so much of the costs that a relative error misleads."""
        return abs(self.cost) < 0.02 * self.gross_cost

    @property
    def per_cent(self) -> float:
        """What turns an extra cost into E_r. Where the optimal cost is near zero, E_r is the gap itself."""
        return 1.0 if self.near_zero else 100 / abs(self.cost)

    @property
    def thresholds(self) -> dict[str, Any]:
        """For each threshold a number, or a list over the other state variable from its lowest value."""
        lowest = {axis.name: axis.low + axis.counts_down for axis in self.truncation}
        curves = {key: curve for key, curve in self.curves.items() if curve.over.keys() <= lowest.keys()}
        return {key: curve.as_lists(lowest) for key, curve in curves.items()}  # An index has no such values.

    def to_arrays(self) -> dict[str, np.ndarray]:
        plain = {name: value for name, value in vars(self).items() if name not in ("levels", "curves")}
        plain["over"] = {key: list(curve.over) for key, curve in self.curves.items()}
        arrays = {"plain": np.frombuffer(json.dumps(plain).encode(), np.uint8)}
        for key, curve in self.curves.items():
            parts = vars(curve) | {"over": np.array([*curve.over.values()]), "levels": self.levels[key]}
            arrays |= {f"{key} {name}": part for name, part in parts.items()}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Solution":
        plain = json.loads(arrays["plain"].tobytes())
        plain["truncation"] = tuple(
            a._replace(labels=tuple(a.labels)) for a in starmap(Axis, plain["truncation"])
        )
        curves = {}
        for key, names in plain.pop("over").items():
            grid, *columns = (arrays[f"{key} {part.name}"] for part in fields(Curve))
            curves[key] = Curve(dict(zip(names, grid, strict=True)), *columns)
        return cls(**plain, curves=curves, levels={key: arrays[f"{key} levels"] for key in curves})
