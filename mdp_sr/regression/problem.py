"""One regression problem: its data, what the user knows already, and the loss of a formula on it."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mdp_sr.evolution.fitting import Rows, fit_constants, free_slots, is_regular
from mdp_sr.formula import Formula, name, parse
from mdp_sr.formula.constants import fitted_constants
from mdp_sr.formula.evaluation import run
from mdp_sr.formula.plainness import is_plain
from mdp_sr.formula.program import Program, to_formula, to_program
from mdp_sr.formula.units import Unit, combine, unit_of, unit_text
from mdp_sr.regression.domain import Domain
from mdp_sr.regression.loss import Loss
from mdp_sr.runtime import InputError, match_name

Given = str | Formula
PLACEHOLDER = re.compile(r"c\d*")
"""In a shape, the name of a constant to be fitted."""


class Member(NamedTuple):
    formula: Formula
    loss: float
    exact: bool = False
    """Whether it gives every target."""


def is_law(member: Member) -> bool:
    """Exact, and with round constants. Fitted ones may give every target by luck."""
    return member.exact and not fitted_constants(member.formula)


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
    round_only: bool = False
    """Whether its constants must be round, as those of a law are."""
    warm_start: tuple[Formula, ...] = ()
    """What an earlier search found."""

    def allows(self, formula: Formula) -> bool:
        return not self.plain or is_plain(formula)

    def sample(self, shares: np.ndarray, rows: int, points: int, rng: np.random.Generator) -> "Problem":
        """A smaller problem with the same expected loss, on at most `points` points of the domain."""
        chosen, loss = self.loss.sample(shares, rows * self.loss.sparseness, rng)
        columns = np.ascontiguousarray(self.columns[:, self.loss.points(chosen)])
        return replace(self, columns=columns, loss=loss, domain=self.domain.thinned(points, rng))

    @cached_property
    def rows(self) -> Rows:
        return self.loss.rows(self.columns)

    @cached_property
    def floor(self) -> float:
        """Losses below this count as equal."""
        blank = self.loss.by_row(np.zeros(self.columns.shape[1])).sum()
        return max(blank * (1e-10 if self.loss.absolute else 1e-20), self.loss.negligible, 1e-300)

    @cached_property
    def points(self) -> np.ndarray:
        return self.domain.blocks()

    def program(self, formula: Formula) -> Program:
        return to_program(formula, self.names)

    def values(self, program: Program) -> np.ndarray:
        return run(*program, self.columns)

    def admits(self, program: Program) -> bool:
        """A pole within the range of the data must be the data's own: the formula then gives every row."""
        return is_regular(program, self.points) and (
            self.domain.data_range is None
            or self.domain.data_range.is_defined(to_formula(program, self.names))
            or (self.loss.target.size > 2 * program.codes.size and self.total(program) <= self.floor)
        )

    def fit(
        self, program: Program, slots: np.ndarray, iterations: int, tolerance: float = 1e-4
    ) -> tuple[float, Program]:
        fitted = Program(program.codes, program.operands.copy())
        loss = fit_constants(fitted, slots, self.rows, iterations, math.inf, tolerance)
        return max(loss, self.floor), fitted

    def total(self, program: Program) -> float:
        return self.fit(program, np.full(program.codes.size, -1), 0)[0]

    def refit(self, formula: Formula, iterations: int) -> Member | None:
        """How a formula fares here with its fitted constants refitted, or None if it is irregular."""
        start = self.program(formula)
        for steps in dict.fromkeys([iterations, 0]):
            loss, program = self.fit(start, free_slots(start, True), steps)
            if loss < math.inf and self.admits(program):
                return Member(to_formula(program, self.names), loss, self.is_exact(program))
        return None

    def is_exact(self, program: Program) -> bool:
        if self.loss.rounded:
            return self.loss.all_right(self.values(program))
        return self.total(program) <= self.floor


def with_knowledge(
    problem: Problem, seeds: Given | Iterable[Given] | None, shape: Given | None, max_size: int
) -> Problem:
    listed = [] if seeds is None else [seeds] if isinstance(seeds, Given) else list(seeds)
    if listed and shape is not None:
        raise InputError("a shape is fitted without a search, so seeds have no use: give one or the other")
    return replace(
        problem,
        seeds=tuple(_checked(seed, "seed", problem, max_size) for seed in listed),
        shape=None if shape is None else _checked(shape, "shape", problem, max_size),
    )


def _checked(given: Given, what: str, problem: Problem, max_size: int) -> Formula:
    if not isinstance(given, Given):
        raise InputError(f"a {what} must be a formula, such as '2*x + 1', got {given!r}")
    formula = parse(given) if isinstance(given, str) else given
    inputs = [used for used in formula.names if what == "seed" or not PLACEHOLDER.fullmatch(used)]
    formula = formula.substitute({used: name(match_name(used, problem.names, "input")) for used in inputs})
    if formula.size > max_size:
        raise InputError(f"the {what} {formula} has size {formula.size}: raise the size limit of {max_size}")
    unit = unit_of(formula, problem.units)
    if problem.result_unit is not None and combine(unit, problem.result_unit, -1.0):
        raise InputError(
            f"the {what} {formula} has the unit {unit_text(unit)}, not {unit_text(problem.result_unit)}: "
            "multiply or divide it by inputs that make up the difference"
        )
    return formula
