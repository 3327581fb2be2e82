"""The result of solving one instance."""

import functools
import json
import textwrap
from dataclasses import dataclass, fields
from itertools import starmap
from typing import TYPE_CHECKING, Any

import numpy as np

from mdp_sr.forms.actions import ActionTable
from mdp_sr.forms.form import Bound, Curve
from mdp_sr.formula import number
from mdp_sr.formula.latex import notebook_equation, notebook_table, notebook_text
from mdp_sr.models import Model
from mdp_sr.models.pieces import Piece, in_form
from mdp_sr.runtime import InputError
from mdp_sr.solver.space import Axis, Truncation

if TYPE_CHECKING:
    import pandas as pd

_NOT_PLAIN = ("levels", "curves", "instance")
_WIDTH = 330
"""Of a curve, `repr` gives about three lines."""


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """The optimal policy of one instance, and its cost.

    Attributes
    ----------
    cost : float
        The long-run average, or the total from the start state. Rewards count as negative costs.
    thresholds : dict
        By name, a level, or a list over the other state variable from its lowest value. A level is None
        where the action is not taken within the truncation. One that rounding error leaves open is an int
        that prints as a bound, such as `>=25`. `curves` adds each one's kind and probability.
    measures : dict
        The averages of the model's measures.
    converged : bool
        If not, trust none of it: `error_bound` is infinite, and `notes` says why.
    error_bound : float
        The most that a better policy on the same truncation could save, or if `restricted` a better rule.
    exceptions : list of str
        The likeliest states in which the optimal action is not that of the declared thresholds.
    threshold_cost : float
        The cost of the rule with these thresholds: `cost`, unless there are exceptions.
    restricted : bool
        Whether this is the best rule of the declared form that sees only what it may and keeps the limits.
    all_seeing_cost : float or None
        From `solve`, if `restricted`: the least cost of any policy that keeps the limits and sees all.
    notes : list of str
        What was warned of.
    iterations, states : int
        The method's steps, and the size of the widest truncation that solving took.

    Examples
    --------
    >>> solution = mdp_sr.solve(mdp_sr.load_model("admission")(lam=1, mu=1, r=5))
    >>> round(solution.measures["blocking_probability"], 4)  # 1/(K + 1), at K = 2
    0.3333
    """

    cost: float
    converged: bool
    error_bound: float
    iterations: int
    measures: dict[str, float]
    exceptions: list[str]
    threshold_cost: float
    notes: list[str]
    gross_cost: float
    """What `cost` would be if no reward offset any cost."""
    truncation: Truncation
    levels: dict[str, np.ndarray]
    """The levels on all of `truncation`, including those that the truncation distorts."""
    curves: dict[str, Curve]
    states: int = 0
    restricted: bool = False
    all_seeing_cost: float | None = None
    decided: ActionTable | None = None
    form: dict[str, Any] | None = None
    """The form that was found for the best rule, if the model declares none."""
    instance: Any = None
    """It is not stored with the rest."""

    @functools.cached_property
    def by_state(self) -> "pd.DataFrame":
        """The policy's law and values, indexed by the state. They are computed when first asked for.

        `probability` is the share of the time spent in the state, once the action has been taken, and
        `before_action` the same by the state in which it was taken, unless a Duration has phases. For a
        total, it is the (discounted) time from the start state to the end. `relative_value` is NaN where it
        still depends on the truncation.
        """
        from mdp_sr.forms.values import state_table  # It loads pandas.

        if not self.converged:
            raise InputError(f"{self.instance!r} has no law and no values, since {self.notes[0]}")
        form = {key: Piece.read(record) for key, record in (self.form or {}).items()}
        instance = in_form(self.instance, form) if form else self.instance
        return state_table(instance, (self.levels, self.truncation) if self.restricted else None)

    @property
    def relative_values(self) -> "pd.Series":
        """By state: how much more it costs to start there than in the start state, under this policy.

        For the average cost g, they solve the Poisson equation c - g + Q h = 0. For a total, discounted or
        not, `cost + relative_values` is the total from each state. Every Duration has just begun.

        Examples
        --------
        >>> solution = mdp_sr.solve(mdp_sr.load_model("n-policy")(lam=0.5, mu=1, h=1, K=50))
        >>> round(float(solution.relative_values[1, "off"]), 6)
        11.0
        """
        return self.by_state["relative_value"].dropna()

    @property
    def stationary_law(self) -> "pd.Series":
        """By state: its long-run share of the time under this policy. A total cost has none.

        Examples
        --------
        >>> solution = mdp_sr.solve(mdp_sr.load_model("admission")(lam=1, mu=1, r=5))
        >>> solution.stationary_law.head(4).round(6).tolist()
        [0.333333, 0.333333, 0.333333, 0.0]
        """
        if (table := self.by_state).attrs["total"]:
            raise InputError(
                "a discount, a total cost or a horizon gives no stationary law: "
                "by_state['probability'] has each state's share of the (discounted) time from the start"
            )
        return table["probability"]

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

    def lines(self, levels: bool = True) -> list[str]:
        """The instance, the cost, each level beside its state, and the measures."""
        reward = f" (a reward of {-self.cost:.12g})" if self.cost < 0 else ""
        lines = [
            f"{self.instance!r}{'' if self.converged else ': NOT CONVERGED'}",
            f"cost = {self.cost:.12g}{reward}",
        ]
        lines += map(self._level_line, self.thresholds if levels else ())
        if not all(self.curves[key].found.all() for key in self.thresholds):
            lines.append("A dash: the action is not taken there, at any level within the truncation.")
        return lines + [f"{key} = {value:.6g}" for key, value in self.measures.items()]

    def _level_line(self, key: str) -> str:
        over, texts = self._level_texts(key)
        if not over:
            level = self.thresholds[key]
            return f"{key} {getattr(level, 'relation', '=')} {'-' if level is None else int(level)}"
        places = (" ".join(map("{}={}".format, over, state)) for state in zip(*over.values(), strict=True))
        return f"{key}({', '.join(over)}) = {', '.join(map('{} at {}'.format, texts, places)) or '-'}"

    def _level_texts(self, key: str) -> tuple[dict[str, np.ndarray], list[str]]:
        curve, labels = self.curves[key], {axis.name: axis.labels for axis in self.truncation}
        over = {name: np.array(labels[name])[v] if labels[name] else v for name, v in curve.over.items()}
        texts = np.char.add(curve.unresolved, curve.onset.astype(str))
        return over, np.where(curve.found, texts, "-").tolist()

    def __repr__(self) -> str:
        lines = [textwrap.shorten(line, _WIDTH, placeholder=" ...") for line in self.lines()] + self.notes
        return "\n".join(lines if self.actions is None else [*lines, self.actions.to_string(max_rows=20)])

    def _repr_html_(self) -> str:
        import pandas as pd

        title, *figures = self.lines(levels=False)
        parts = [notebook_text(title)]
        for key in self.thresholds:
            over, texts = self._level_texts(key)
            if over:  # Along the page, for the last variable.
                *rest, last = over
                curve = pd.DataFrame(over).assign(**{"": key, " ": texts}).set_index(["", *over])[" "]
                table = curve.unstack(last, fill_value="").rename_axis([None, *rest])
                parts.append(notebook_table(table, 6, max_cols=40))
            elif (level := self.thresholds[key]) is None or isinstance(level, Bound):
                parts.append(notebook_text(self._level_line(key)))
            else:
                parts.append(notebook_equation(key, number(level)))
        parts += map(notebook_text, [*figures, *self.notes])
        return "".join(parts) + ("" if self.actions is None else notebook_table(self.actions, 3))

    def to_arrays(self) -> dict[str, np.ndarray]:
        plain = {part.name: getattr(self, part.name) for part in fields(self) if part.name not in _NOT_PLAIN}
        plain["over"] = {key: list(curve.over) for key, curve in self.curves.items()}
        arrays = {"plain": np.frombuffer(json.dumps(plain).encode(), np.uint8)}
        for key, curve in self.curves.items():
            parts = vars(curve) | {"over": np.array([*curve.over.values()]), "levels": self.levels[key]}
            arrays |= {f"{key} {name}": part for name, part in parts.items()}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray], instance: Model) -> "Solution":
        plain = json.loads(arrays["plain"].tobytes())
        axes = starmap(Axis, plain["truncation"])
        plain["truncation"] = tuple(axis._replace(labels=tuple(axis.labels)) for axis in axes)
        curves = {}
        for key, names in plain.pop("over").items():
            grid, *columns = (arrays[f"{key} {part.name}"] for part in fields(Curve))
            curves[key] = Curve(dict(zip(names, grid, strict=True)), *columns)
        levels = {key: arrays[f"{key} levels"] for key in curves}
        return cls(**plain, instance=instance, curves=curves, levels=levels)
