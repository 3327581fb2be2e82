"""One regression problem, and the scoring of trees on it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mdp_sr.formula import Formula
from mdp_sr.formula.fitting import Program, fit_constants, linearise, to_program
from mdp_sr.formula.trees import Tree, with_constants
from mdp_sr.formula.units import Unit
from mdp_sr.regression.domain import Domain, Guard
from mdp_sr.regression.loss import Loss


@dataclass(frozen=True)
class Problem:
    names: tuple[str, ...]
    columns: np.ndarray
    """`columns[name, row]`."""
    loss: Loss
    domain: Domain
    units: Mapping[str, Unit] = field(default_factory=dict)
    result_unit: Unit = field(default_factory=dict)
    seeds: tuple[Formula, ...] = ()
    shape: Formula | None = None

    def sample(self, shares: np.ndarray, rows: int, points: int, rng: np.random.Generator) -> "Problem":
        """A smaller problem with the same expected loss, on at most `points` points of the domain."""
        chosen, loss = self.loss.sample(shares, rows, rng)
        columns = np.ascontiguousarray(self.columns[:, chosen])
        return replace(self, columns=columns, loss=loss, domain=self.domain.thinned(points, rng))


class Member(NamedTuple):
    loss: float
    size: int
    tree: Tree


class Scorer:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self._columns = {name: index for index, name in enumerate(problem.names)}
        self._data = (problem.columns, *problem.loss.arguments)
        blank = problem.loss.by_row(np.zeros(problem.loss.target.size)).sum()
        self.floor = max(blank * (1e-10 if problem.loss.absolute else 1e-20), problem.loss.negligible, 1e-300)
        """Losses below this count as equal."""

    @cached_property
    def guard(self) -> Guard:
        return Guard(self.problem.domain)

    def program(self, tree: Tree) -> Program:
        return to_program(tree, self._columns)

    def fit(
        self, program: Program, iterations: int, goal: float = math.inf, tolerance: float = 1e-5
    ) -> tuple[float, Program]:
        constants = np.array(program.constants, float)
        steps = np.array(program.steps, float)
        loss = fit_constants(steps, constants, *self._data, iterations, goal, tolerance)
        return max(loss, self.floor), Program(program.steps, constants.tolist())

    def refit(self, member: Member, iterations: int) -> Member | None:
        """The member as it fares here, or None if it breaks a rule of the domain."""
        start = self.program(member.tree)
        loss, program = self.fit(start, iterations, tolerance=1e-4)
        if loss < math.inf and self.guard.admits(program):
            return Member(loss, member.size, with_constants(member.tree, iter(program.constants)))
        return self.refit(member, 0) if program != start else None

    def linearise(self, tree: Tree) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        steps, constants = self.program(tree)
        return linearise(np.array(steps, float), np.array(constants, float), *self._data)
