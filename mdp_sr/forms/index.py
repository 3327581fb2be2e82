"""The form "give each queue a number, and take the best"."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from mdp_sr.forms.form import EXACT, FORCED, OFFSETS, Form, Levels, OptimalCurve, by_state
from mdp_sr.formula import Formula
from mdp_sr.models import Index
from mdp_sr.runtime import InputError
from mdp_sr.solver.methods import Optimum
from mdp_sr.solver.space import Space
from mdp_sr.solver.system import System

_CASES = 300
"""How many states stand for an instance in a search."""


class IndexForm(Form):
    """It has a row for each state, or `case`, and each `queue`. The queue with the lowest level is taken.

    The optimal level is the queue's rank by value, and its target is the cost of always taking it there.
    """

    def __init__(self, system: System, key: str, others: Mapping[str, Form]) -> None:
        super().__init__(system, key, others)
        declared, queues = system.instance.thresholds[key], list(system.instance.queues)
        assert isinstance(declared, Index)
        if [self.problem.arguments[option] for option in self.options] != queues:
            raise InputError(
                f"an Index needs the action {declared.action!r} once for each queue: "
                "offer it with argument=i for i in self.queues"
            )
        self.sign, self.count = declared.sign, len(queues)
        self.cells = np.repeat(self.space.index, self.count)[:, None]
        self._offered = self.problem.tables.target[self.options].T >= 0

    @functools.cached_property
    def _states(self) -> dict[str, np.ndarray]:
        """[state, queue]"""
        values, shape = self.space.values, self._offered.shape
        return {
            name: np.column_stack([values[f"{name}[{queue}]"] for queue in range(self.count)])
            if variable.each
            else np.broadcast_to(values[name][:, None], shape)
            for name, variable in type(self.instance).variables.items()
        }

    @functools.cached_property
    def grid(self) -> dict[str, np.ndarray]:
        places = {"case": self.cells[:, 0], "queue": np.tile(np.arange(self.count), self.space.size)}
        return places | {name: values.ravel() for name, values in self._states.items()}

    def rows_in(self, source: Space) -> np.ndarray:
        states = sum(
            (self.space.values[name].clip(axis.low, axis.high) - axis.low) * source.stride[name]
            for name, axis in source.axes.items()
        )
        return np.add.outer(states * self.count, np.arange(self.count)).ravel()

    def levels(self, formula: Formula, rounding: str) -> np.ndarray:
        """A formula that stands for wrong estimates tells the queues apart by the name `queue`."""
        values = self.instance.values | self._states | {"queue": np.arange(self.count)}
        return self.sign * formula.evaluate(values).ravel()

    def given_levels(self, values: Any, rounding: str) -> np.ndarray:
        if len(values := list(values) if np.iterable(values) else []) != self.count:
            raise InputError(f"return a list with the index of each of the {self.count} queues")
        return self.sign * np.column_stack([by_state(each, self.space.size) for each in values]).ravel()

    def first_guess(self) -> np.ndarray:
        """Join the shortest queue, or serve the longest."""
        return self.sign * np.sum([*self._states.values()], axis=0).ravel()

    def choices(self) -> np.ndarray:
        return (self._offered & (self._offered.sum(axis=1, keepdims=True) > 1)).reshape(-1, 1)

    def decide(self, chosen: np.ndarray, levels: Levels) -> None:
        level = np.nan_to_num(levels[self.key]).reshape(self._offered.shape)
        best, acts = np.where(self._offered, level, np.inf).argmin(axis=1), self._offered.any(axis=1)
        chosen[self.decision, acts] = np.array(self.options)[best[acts]]

    def read(self, optimum: Optimum, others: Mapping[str, OptimalCurve]) -> OptimalCurve:
        problem, (chosen, outcome) = self.problem, optimum[:2]
        values, choices = optimum.values[self.options].T, self.choices().reshape(self._offered.shape)
        rank = 1 + values.argsort(axis=1, kind="stable").argsort(axis=1).astype(np.int16)
        if self.decision:
            pace = problem.event_rate(self.decision - 1, chosen)
        else:
            pace = problem.tables.total[problem.tables.group[chosen[0]], problem.post_states(chosen)]
        share, often = (
            problem.where_decided(self.decision, chosen, outcome.probability * rate) for rate in (1, pace)
        )
        stands_for = _sample(often * choices.any(axis=1))
        with np.errstate(invalid="ignore"):
            regret = np.where(choices, values - values.min(axis=1, keepdims=True), 0.0)
        target = np.nan_to_num((outcome.duration * stands_for * often)[:, None] * regret).ravel()
        kind, rank = np.where(choices, EXACT, FORCED).ravel(), rank.ravel()
        probability = np.repeat(stands_for * share, self.count)
        beyond, unresolved = np.zeros(rank.size, np.int8), np.full(rank.size, "")
        return OptimalCurve(rank, kind, target, probability > 0, probability, rank, beyond, unresolved)

    def price(self, level: np.ndarray, loss_at: Callable[[np.ndarray, int], np.ndarray]) -> np.ndarray:
        """The targets are the prices."""
        return np.broadcast_to(0.0, (level.size, OFFSETS.size))

    def settled(self, own: OptimalCurve, wide: OptimalCurve) -> tuple[OptimalCurve, np.ndarray]:
        """The values settle with the cost. Two queues may be too close for any truncation to tell apart."""
        return wide, np.ones(own.level.size, bool)

    def shown(self, curve: OptimalCurve) -> np.ndarray:
        return curve.found if curve.found.any() else self.cells[:, 0] == self.problem.start


def _sample(weights: np.ndarray) -> np.ndarray:
    """For a systematic sample of the states, how many each stands for; 0 for the others."""
    weights = np.sqrt(weights.clip(0) * (weights > 1e-6 * weights.max()))
    if np.count_nonzero(weights) <= _CASES:
        return (weights > 0) * 1.0
    chance = np.zeros(weights.size)
    for _ in range(20):  # States that are sure to be drawn pass their surplus on.
        unsure = chance < 1
        chance = np.where(unsure, (_CASES - (~unsure).sum()) * weights / weights[unsure].sum(), 1.0)
    chance, order = chance.clip(max=1), np.argsort(-weights, kind="stable")
    drawn = order[np.diff(np.floor(np.cumsum(chance[order]) + 0.5), prepend=0.0) > 0]
    return np.bincount(drawn, 1 / chance[drawn], weights.size)
