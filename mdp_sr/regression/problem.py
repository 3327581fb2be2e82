"""One regression problem, and the scoring of formulas on it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mdp_sr.evolution.fitting import fit_constants, free_slots, is_regular
from mdp_sr.formula import Formula
from mdp_sr.formula.constants import fitted_constants
from mdp_sr.formula.evaluation import run
from mdp_sr.formula.plainness import is_plain
from mdp_sr.formula.program import Program, to_formula, to_program
from mdp_sr.formula.units import Unit
from mdp_sr.regression.domain import Domain
from mdp_sr.regression.loss import Loss
from mdp_sr.regression.poles import DataRange


@dataclass(frozen=True)
class Problem:
    names: tuple[str, ...]
    columns: np.ndarray
    """`columns[name, row]`."""
    loss: Loss
    domain: Domain
    units: Mapping[str, Unit] = field(default_factory=dict)
    result_unit: Unit | None = field(default_factory=dict)
    """None if any will do."""
    seeds: tuple[Formula, ...] = ()
    shape: Formula | None = None
    plain: bool = False
    """Whether a formula must be plain."""
    head_start: tuple[Formula, ...] = ()
    """What an earlier search found."""
    data_range: DataRange | None = None
    """With no model to draw further points from, a formula is proved to be defined on all of this."""

    def allows(self, formula: Formula) -> bool:
        return not self.plain or is_plain(formula)

    def sample(self, shares: np.ndarray, rows: int, points: int, rng: np.random.Generator) -> "Problem":
        """A smaller problem with the same expected loss, on at most `points` points of the domain."""
        chosen, loss = self.loss.sample(shares, rows * self.loss.sparseness, rng)
        columns = np.ascontiguousarray(self.columns[:, self.loss.points(chosen)])
        return replace(self, columns=columns, loss=loss, domain=self.domain.thinned(points, rng))


class Member(NamedTuple):
    formula: Formula
    loss: float
    exact: bool = False
    """Whether it gives every target."""


def is_law(member: Member) -> bool:
    """Exact, and with round constants. Fitted ones may give every target by luck."""
    return member.exact and not fitted_constants(member.formula)


class Scorer:
    def __init__(self, problem: Problem) -> None:
        self.problem, self.rows = problem, problem.loss.rows(problem.columns)
        blank = problem.loss.by_row(np.zeros(problem.columns.shape[1])).sum()
        self.floor = max(blank * (1e-10 if problem.loss.absolute else 1e-20), problem.loss.negligible, 1e-300)
        """Losses below this count as equal."""

    @cached_property
    def points(self) -> np.ndarray:
        return self.problem.domain.blocks()

    def program(self, formula: Formula) -> Program:
        return to_program(formula, self.problem.names)

    def values(self, program: Program) -> np.ndarray:
        return run(*program, self.problem.columns)

    def admits(self, program: Program) -> bool:
        """A pole within the range of the data must be the data's own: the formula then gives every row."""
        problem = self.problem
        return is_regular(program, self.points) and (
            problem.data_range is None
            or problem.data_range.is_defined(to_formula(program, problem.names))
            or (problem.loss.target.size > 2 * program.codes.size and self.loss(program) <= self.floor)
        )

    def fit(
        self, program: Program, slots: np.ndarray, iterations: int, tolerance: float = 1e-4
    ) -> tuple[float, Program]:
        fitted = Program(program.codes, program.operands.copy())
        return max(
            fit_constants(fitted, slots, self.rows, iterations, math.inf, tolerance), self.floor
        ), fitted

    def loss(self, program: Program) -> float:
        return self.fit(program, np.full(program.codes.size, -1), 0)[0]

    def refit(self, formula: Formula, iterations: int) -> Member | None:
        """How a formula fares here with its fitted constants refitted, or None if it is irregular."""
        start = self.program(formula)
        for steps in dict.fromkeys([iterations, 0]):
            loss, program = self.fit(start, free_slots(start, True), steps)
            if loss < math.inf and self.admits(program):
                return Member(to_formula(program, self.problem.names), loss, self.is_exact(program))
        return None

    def is_exact(self, program: Program) -> bool:
        loss = self.problem.loss
        return loss.all_right(self.values(program)) if loss.rounded else self.loss(program) <= self.floor
