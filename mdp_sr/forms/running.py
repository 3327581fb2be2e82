"""The back end that runs a function's statements on NumPy arrays, for many points at once."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mdp_sr.forms.statements import DRAW, Best, Check, ForEach, Function, If, Let, Return, Statement
from mdp_sr.formula import Formula

_BLOCK = 4096


class Outcome(NamedTuple):
    """For each point."""

    actions: np.ndarray
    values: np.ndarray
    """[point, value of the Return]. NaN where it had none."""
    faults: np.ndarray
    """Why the function refused, or an empty text."""


def run(function: Function, given: Mapping[str, np.ndarray], points: int) -> Outcome:
    """`given` holds [point, position] by name, and either axis may be 1 long. Its values must be valid."""
    values = {key: np.array([column]) for key, column in function.tables.items()} | dict(given)
    width = max((array.shape[1] for array in values.values()), default=1)
    machine = _Machine(values, points, width, max(len(function.labels), 1))
    machine.follow(function.body, np.ones(points, bool))
    return machine.outcome


class _Machine:
    def __init__(self, values: Mapping[str, np.ndarray], points: int, width: int, results: int) -> None:
        self._values, self._shape = dict(values), (points, width)
        self._open = np.ones(points, bool)
        blank = np.full(points, "", object)
        self.outcome = Outcome(blank, np.full((points, results), np.nan), blank.copy())

    def follow(self, body: Sequence[Statement], among: np.ndarray) -> None:
        for statement in body:
            if not (live := among & self._open).any():
                return
            match statement:
                case Let(key, Function() as callee):
                    called = run(callee, self._values, live.size)
                    self._values[key] = called.values[:, :1]
                    self._refuse(failed := live & (called.faults != ""), called.faults[failed])
                case Let(key, Formula() as formula):
                    self._values[key] = self._value(formula)
                case Check(condition, fault):
                    self._refuse(live & (self._value(condition) != 1).any(axis=1), fault)
                case If(condition, inner):
                    self.follow(inner, live & (self._value(condition)[:, 0] == 1))
                case ForEach():
                    self._count(statement, live)
                case Best():
                    self._values[statement.name] = self._best(statement, live)[:, None]
                case Return(formulas, action):
                    self.outcome.actions[live], self._open[live] = action, False
                    for place, formula in enumerate(formulas):
                        self.outcome.values[live, place] = self._value(formula)[live, 0]

    def _value(self, formula: Formula) -> np.ndarray:
        shape = self._shape if formula.totals else (self._shape[0], 1)
        return formula.evaluate({key: self._values[key] for key in formula.names} | {"": np.empty(shape)})

    def _refuse(self, where: np.ndarray, fault: str | np.ndarray) -> None:
        self.outcome.faults[where], self._open[where] = fault, False

    def _count(self, loop: ForEach, live: np.ndarray) -> None:
        """Several turns are tried at once, as further points. For each point, the first that ends counts."""
        turn, last = (self._value(end)[:, 0].copy() for end in (loop.first, loop.last))
        while (rows := np.flatnonzero(live & self._open & (turn <= last))).size:
            turns = turn[rows, None] + np.arange(1 + _BLOCK // rows.size)
            again = np.repeat(rows, turns.shape[1])
            values = {key: array[again] if len(array) > 1 else array for key, array in self._values.items()}
            values[loop.name] = turns.reshape(-1, 1)
            inner = _Machine(values, again.size, self._shape[1], self.outcome.values.shape[1])
            inner.follow(loop.body, turns.ravel() <= last[again])
            ended, first = np.unique(again[~inner._open], return_index=True)
            for own, theirs in zip(self.outcome, inner.outcome, strict=True):
                own[ended] = theirs[~inner._open][first]
            self._open[ended] = False
            turn[rows] += turns.shape[1]

    def _best(self, best: Best, live: np.ndarray) -> np.ndarray:
        index, allowed = (np.broadcast_to(self._value(f), self._shape) for f in (best.value, best.allowed))
        rank = np.nan_to_num(-index if best.highest else index, nan=np.finfo(float).max)
        if best.random:
            ties = (rank == rank.min(axis=1, keepdims=True)).cumsum(axis=1)
            return (ties > np.floor(self._values[DRAW] * ties[:, -1:])).argmax(axis=1)
        self._refuse(live & np.isnan(allowed).any(axis=1), f"the condition {best.allowed} is undefined")
        offered = allowed == 1
        has_gap = (np.isnan(index) & offered).any(axis=1) & (offered.sum(axis=1) > 1)
        self._refuse(live & self._open & has_gap, "the index is undefined")
        return np.where(offered.any(axis=1), np.where(offered, rank, np.inf).argmin(axis=1), -1)
