"""The form "take this action with this argument"."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from mdp_sr.forms.form import (
    BLURRED,
    EXACT,
    FADED,
    FORCED,
    LOWER,
    UPPER,
    Form,
    LevelForm,
    Levels,
    OptimalCurve,
)
from mdp_sr.forms.threshold import ThresholdForm
from mdp_sr.models.model import owner_of
from mdp_sr.runtime import InputError
from mdp_sr.solver.methods import ROUNDING, Optimum
from mdp_sr.solver.system import System


class _Arguments(LevelForm):
    def __init__(self, system: System, key: str, others: Mapping[str, Form]) -> None:
        super().__init__(system, key, others)
        offered = np.array([self.problem.arguments[option] for option in self.options], float)
        if np.isnan(offered).any():
            raise InputError(
                f"action {self.problem.names[self.options[0]]!r} needs argument= for its Argument"
            )
        self.offered, firsts = np.unique(offered, return_index=True)
        self.ranked = np.array(self.options)[firsts]

    @property
    def levels_on_truncation(self) -> np.ndarray:
        return self.offered

    @property
    def ends(self) -> tuple[float, float]:
        return (-math.inf, math.inf) if self.space.truncated else (self.offered[0], self.offered[-1])

    def on_offer(self, level: np.ndarray) -> np.ndarray:
        return self.offered[self._rank(level)]

    def neighbours(self, level: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        steps = np.diff(self.offered, prepend=self.offered[0] - 1, append=self.offered[-1] + 1)
        rank = self._rank(level)
        return level - steps[rank], level + steps[rank + 1]

    def departures(self, time: np.ndarray) -> np.ndarray:
        taken = time[self.ranked][:, self.cells].sum(axis=2).T
        return taken.sum(axis=1, keepdims=True) - taken

    def choices(self) -> np.ndarray:
        return self.problem.first_allowed(self.options)[self.cells] >= 0

    def _rank(self, level: np.ndarray) -> np.ndarray:
        """That of the nearest argument on offer."""
        return np.searchsorted((self.offered[1:] + self.offered[:-1]) / 2, level)

    def _allow(self, possible: np.ndarray, low: np.ndarray, high: np.ndarray, may: Any, must: Any) -> None:
        """`_take` for ranges, where the action `may` be called for, and where it `must` be."""
        ranks = np.arange(self.ranked.size)[:, None]
        inside = ((self._rank(low) <= ranks) & (ranks <= self._rank(high)))[..., None]
        allowed = self.problem.tables.target[self.ranked][:, self.cells] >= 0
        sure = must & (allowed | ~inside).all(axis=0)
        possible[np.ix_(self.problem.options_of(self.decision), self.cells[sure])] = False
        possible[self.ranked[:, None, None], self.cells] |= may & inside & allowed

    def _take(self, chosen: np.ndarray, level: np.ndarray, acts: np.ndarray | bool) -> None:
        """In the cells that `acts` marks, take the nearest argument on offer, if it is allowed."""
        options = np.broadcast_to(self.ranked[self._rank(level), None], self.cells.shape)
        acts = acts & (self.problem.tables.target[options, self.cells] >= 0)
        chosen[self.decision, self.cells[acts]] = options[acts]

    def _best(self, values: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each row's level, kind, target and `unresolved`, from values [argument, row]."""
        least, rows = values.min(axis=0), np.arange(values.shape[1])
        noise = ROUNDING * np.abs(least)
        best, ties = np.argmax(values <= least + noise, axis=0), (values <= least + noise).sum(axis=0)
        kind = np.select([best == 0, best == self.offered.size - 1], [UPPER, LOWER], EXACT)
        padded = np.pad(values, ((1, 1), (0, 0)), constant_values=np.inf)
        with np.errstate(all="ignore"):
            below, above = padded[best, rows] - least, padded[best + 2, rows] - least
            vertex = np.nan_to_num((below - above) / (2 * (below + above)))
        blurred = (ties > 1) & (below < np.where(ties > 2, FADED, BLURRED) * noise)
        return self.offered[best], kind, self.offered[best] + vertex, np.where(blurred, ">=", "")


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

    def allow(self, possible: np.ndarray, low: Levels, high: Levels) -> None:
        one, other = (self.owner.acts(end[self.owner.key]) for end in (low, high))
        taken, left = (possible[part][:, self.cells].any(axis=0) for part in (self.ranked, self.owner.rest))
        self._allow(possible, low[self.key], high[self.key], one | other | taken, (one & other) | ~left)

    def read(self, optimum: Optimum, others: Mapping[str, OptimalCurve]) -> OptimalCurve:
        """The best argument in the first state where the action is taken."""
        owner, rows = others[self.owner.key], np.arange(len(self.cells))
        column = np.minimum(self.owner.column_of(owner.onset).astype(int), self.owner.axis.size - 1)
        alike = self.cells.reshape(rows.size, -1, self.owner.width)[rows, column]
        states = alike[rows, optimum.outcome.probability[alike].argmax(axis=1)]
        level, kind, target, unresolved = self._best(optimum.values[self.ranked[:, None], states])
        kind, beyond = np.where(owner.found, kind, FORCED), np.zeros_like(column)
        return OptimalCurve(level, kind, target, owner.found, owner.probability, level, beyond, unresolved)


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

    def allow(self, possible: np.ndarray, low: Levels, high: Levels) -> None:
        self._allow(possible, low[self.key], high[self.key], True, True)

    def read(self, optimum: Optimum, others: Mapping[str, OptimalCurve]) -> OptimalCurve:
        """In each row, the argument with the least regret over the states that the optimal policy visits."""
        problem, values, states = self.problem, optimum.values, self.space.index
        otherwise = problem.plain_policy(frozenset([problem.names[self.options[0]]]))[self.decision]
        allowed = problem.tables.target[self.ranked] >= 0
        own = np.where(allowed, values[self.ranked], values[otherwise, states])
        regrets = (own - values[optimum.chosen[self.decision], states])[:, self.cells]
        shares = problem.where_decided(self.decision, optimum.chosen, optimum.outcome.probability)[self.cells]
        share = shares.sum(axis=1)
        level, kind, target, unresolved = self._best((regrets * (shares + (share == 0)[:, None])).sum(axis=2))
        found = allowed.any(axis=0)[self.cells].any(axis=1) | (share.size == 1)
        kind = np.where(found, kind, FORCED)
        beyond = np.zeros(share.size, int)
        return OptimalCurve(level, kind, target, found, share / share.sum(), level, beyond, unresolved)
