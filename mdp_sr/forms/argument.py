"""The form "when a threshold's action is taken, take it with this argument"."""

import math
from collections.abc import Mapping

import numpy as np

from mdp_sr.forms.form import EXACT, FORCED, LOWER, UPPER, Form, Levels, Reading
from mdp_sr.forms.threshold import ThresholdForm
from mdp_sr.runtime import InputError
from mdp_sr.solver.methods import ROUNDING, Optimum
from mdp_sr.solver.system import System


class ArgumentForm(Form):
    """It decides for its `owner` too, because the action is taken only where the argument is allowed."""

    def __init__(self, system: System, key: str, others: Mapping[str, Form]) -> None:
        super().__init__(system, key, others)
        owner = others[system.instance.owner_of(key)]
        assert isinstance(owner, ThresholdForm)
        self.owner, self.decision, self.cells = owner, owner.decision, owner.cells
        offered = [self.problem.arguments[option] for option in owner.options]
        if None in offered:
            raise InputError(
                f"action {self.problem.names[owner.options[0]]!r} needs argument= for its Argument"
            )
        self.options, self.offered = np.array(owner.options), np.array(offered, float)

    def first_guess(self) -> float:
        return self.owner.axis.start + math.isqrt(self.owner.axis.size)

    def decide(self, chosen: np.ndarray, levels: Levels) -> None:
        row, cells = chosen[self.decision], self.cells
        wanted = np.clip(levels[self.key], self.offered.min(), self.offered.max())
        nearest = self.options[np.abs(self.offered - wanted[:, None]).argmin(axis=1)]
        options = np.broadcast_to(nearest[:, None], cells.shape)
        acts = self.owner.acts(levels[self.owner.key]) | np.isin(row[cells], self.options)
        acts &= self.problem.tables.target[options, cells] >= 0
        row[cells[acts]] = options[acts]

    def read(self, optimum: Optimum, others: Mapping[str, Reading]) -> Reading:
        """The best argument in the first state where the action is taken."""
        owner, order, rows = others[self.owner.key], np.argsort(self.offered), np.arange(len(self.cells))
        column = np.minimum(self.owner.column_of(owner.onset).astype(int), self.owner.axis.size - 1)
        values = optimum.values[self.options[order]][:, self.cells[rows, column]]
        least = values.min(axis=0)
        best = np.argmax(values <= least + ROUNDING * np.abs(least), axis=0)
        level = self.offered[order][best]
        kind = np.select([~owner.found, best == 0, best == order.size - 1], [FORCED, UPPER, LOWER], EXACT)
        padded = np.pad(values, ((1, 1), (0, 0)), constant_values=np.inf)
        with np.errstate(all="ignore"):
            below, above = padded[best, rows] - least, padded[best + 2, rows] - least
            vertex = np.nan_to_num((below - above) / (2 * (below + above)))
        return owner._replace(
            level=level, onset=level, kind=kind, target=level + vertex, beyond=np.zeros_like(column)
        )
