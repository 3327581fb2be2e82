"""The form "take this action with this argument"."""

import math
from collections.abc import Mapping

import numpy as np

from mdp_sr.forms.form import EXACT, FORCED, LOWER, UPPER, Form, Levels, Reading
from mdp_sr.forms.threshold import ThresholdForm
from mdp_sr.models.model import owner_of
from mdp_sr.runtime import InputError
from mdp_sr.solver.methods import ROUNDING, Optimum
from mdp_sr.solver.system import System


class _Arguments(Form):
    def __init__(self, system: System, key: str, others: Mapping[str, Form]) -> None:
        super().__init__(system, key, others)
        offered = np.array([self.problem.arguments[option] for option in self.options], float)
        if np.isnan(offered).any():
            raise InputError(
                f"action {self.problem.names[self.options[0]]!r} needs argument= for its Argument"
            )
        order = np.argsort(offered, kind="stable")
        self.ranked, self.offered = np.array(self.options)[order], offered[order]

    def choices(self) -> np.ndarray:
        return self.problem.first_allowed(self.options)[self.cells] >= 0

    def _take(self, chosen: np.ndarray, level: np.ndarray, acts: np.ndarray | bool) -> None:
        """In the cells that `acts` marks, take the nearest argument on offer, if it is allowed."""
        wanted = np.clip(level, self.offered[0], self.offered[-1])
        nearest = self.ranked[np.abs(self.offered - wanted[:, None]).argmin(axis=1)]
        options = np.broadcast_to(nearest[:, None], self.cells.shape)
        acts = acts & (self.problem.tables.target[options, self.cells] >= 0)
        chosen[self.decision, self.cells[acts]] = options[acts]

    def _best(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's level, kind and target, from values [argument, row]."""
        least, rows = values.min(axis=0), np.arange(values.shape[1])
        best = np.argmax(values <= least + ROUNDING * np.abs(least), axis=0)
        kind = np.select([best == 0, best == self.offered.size - 1], [UPPER, LOWER], EXACT)
        padded = np.pad(values, ((1, 1), (0, 0)), constant_values=np.inf)
        with np.errstate(all="ignore"):
            below, above = padded[best, rows] - least, padded[best + 2, rows] - least
            vertex = np.nan_to_num((below - above) / (2 * (below + above)))
        return self.offered[best], kind, self.offered[best] + vertex


class ArgumentForm(_Arguments):
    """It decides for its `owner` too, because the action is taken only where the argument is allowed."""

    def __init__(self, system: System, key: str, others: Mapping[str, Form]) -> None:
        super().__init__(system, key, others)
        owner = others[owner_of(system.instance.thresholds, key)]
        assert isinstance(owner, ThresholdForm)
        self.owner, self.cells = owner, owner.cells

    def first_guess(self) -> float:
        return self.owner.axis.start + math.isqrt(self.owner.axis.size)

    def decide(self, chosen: np.ndarray, levels: Levels) -> None:
        forced = np.isin(chosen[self.decision, self.cells], self.ranked)
        self._take(chosen, levels[self.key], self.owner.acts(levels[self.owner.key]) | forced)

    def read(self, optimum: Optimum, others: Mapping[str, Reading]) -> Reading:
        """The best argument in the first state where the action is taken."""
        owner, rows = others[self.owner.key], np.arange(len(self.cells))
        column = np.minimum(self.owner.column_of(owner.onset).astype(int), self.owner.axis.size - 1)
        alike = self.cells.reshape(rows.size, -1, self.owner.width)[rows, column]
        states = alike[rows, optimum.outcome.probability[alike].argmax(axis=1)]
        level, kind, target = self._best(optimum.values[self.ranked[:, None], states])
        kind = np.where(owner.found, kind, FORCED)
        return owner._replace(
            level=level, onset=level, kind=kind, target=target, beyond=np.zeros_like(column)
        )


class LoneArgumentForm(_Arguments):
    """With no threshold, the argument of a row serves in all its states where it is allowed."""

    def __init__(self, system: System, key: str, others: Mapping[str, Form]) -> None:
        super().__init__(system, key, others)
        over = system.instance.thresholds[key].over
        self.cells = self.space.table(over, [name for name in self.space.axes if name not in over])

    def first_guess(self) -> float:
        return float(np.median(self.offered))

    def decide(self, chosen: np.ndarray, levels: Levels) -> None:
        self._take(chosen, levels[self.key], True)

    def read(self, optimum: Optimum, others: Mapping[str, Reading]) -> Reading:
        """In each row, the argument with the least regret over the states that the optimal policy visits."""
        problem, values, states = self.problem, optimum.values, self.space.index
        otherwise = problem.plain_policy(frozenset([problem.names[self.options[0]]]))[self.decision]
        allowed = problem.tables.target[self.ranked] >= 0
        own = np.where(allowed, values[self.ranked], values[otherwise, states])
        regrets = (own - values[optimum.chosen[self.decision], states])[:, self.cells]
        shares = problem.where_decided(self.decision, optimum.chosen, optimum.outcome.probability)[self.cells]
        share = shares.sum(axis=1)
        level, kind, target = self._best((regrets * (shares + (share == 0)[:, None])).sum(axis=2))
        found = allowed.any(axis=0)[self.cells].any(axis=1) | (share.size == 1)
        kind = np.where(found, kind, FORCED)
        return Reading(level, kind, target, found, share / share.sum(), level, np.zeros(share.size, int))
