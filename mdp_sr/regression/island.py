"""One round of the default search on one island: the niches breed on a sample of the rows."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from mdp_sr.evolution.library import Library, Shape, enumerate_shapes
from mdp_sr.formula import OPERATORS, Formula, call, name, number
from mdp_sr.formula import operators as op
from mdp_sr.formula.complexity import written_size
from mdp_sr.formula.plainness import MOST_FITTED
from mdp_sr.formula.program import to_formula, to_program
from mdp_sr.regression.dimensions import Dimensions
from mdp_sr.regression.niches import PLACES, Grammar, Niches, breed, consider, member
from mdp_sr.regression.problem import Member, Problem
from mdp_sr.regression.settings import Settings
from mdp_sr.runtime import Deadline

SCREENING_ROWS = 160
SCREENING_POINTS = 128
_PROBES = 48
_MOST_SHAPES = 8000
_CONTENTION = 1.3
"""A formula is worth a closer look while its loss is within this factor of the best simpler one."""
_BATCH = 500
"""Candidates between two looks at the clock."""
_EDIT_WEIGHTS = {"add": 2, "sub": 2, "mul": 2, "div": 2, "sqrt": 4, "log": 4, "pow": 4}


class Task(NamedTuple):
    population: list[Formula]
    archive: list[Formula]
    """The best of all islands, if this one is to see them."""
    island: int
    rng: np.random.Generator
    candidates: int
    deadline: Deadline


class RoundResult(NamedTuple):
    population: list[Formula]
    best: list[Member]
    """As scored on the whole problem."""
    candidates: int


class Island:
    """What all rounds of a search share."""

    def __init__(self, problem: Problem, settings: Settings, candidates: float) -> None:
        self._problem, self._settings = problem, settings
        dimensions = Dimensions(problem.names, problem.units, problem.result_unit or {})
        any_unit = problem.result_unit is None
        self._starts = starting_formulas(problem)
        self._library = _library(problem, dimensions, settings, candidates)
        allowed = np.zeros(op.LAMBERTW + 1, bool)
        codes = [OPERATORS[key].code for key in settings.allowed(problem.seeds)]
        allowed[[op.NUMBER, op.NAME, *codes]] = True
        allowed[op.LAMBERTW] &= not problem.plain
        enumeration, edits = settings.uses("enumeration"), settings.uses("edits")
        self._grammar = Grammar(
            name_units=np.array([*map(float, dimensions.units.values())]),
            result_unit=math.nan if any_unit else float(dimensions.result),
            operators=np.array(
                [OPERATORS[key].code for key in settings.operators for _ in range(_EDIT_WEIGHTS.get(key, 1))]
            ),
            allowed=allowed,
            max_size=settings.max_size,
            plain=problem.plain,
            most_fitted=0 if problem.round_only else MOST_FITTED if problem.plain else settings.max_size,
            iterations=12 * settings.uses("constants"),
            floor=0.0,
            unnoticed=problem.loss.unnoticed,
            points=np.empty(0),
            from_library=enumeration / (enumeration + 2 * edits),
        )

    def __call__(self, task: Task) -> RoundResult:
        whole = self._problem
        shares = _shares(whole, task.population)
        sample = whole.sample(shares, SCREENING_ROWS, SCREENING_POINTS, task.rng)
        niches = Niches.empty(self._settings.max_size, sample.rows.target.size)
        grammar = self._grammar._replace(floor=sample.floor, points=sample.points)
        library = self._library.on(sample.columns)
        for formula in [*task.population, *task.archive, *self._starts]:
            consider(sample.program(formula), True, niches, grammar, sample.rows, 0.0)
            if formula in self._problem.seeds:  # Its round constants may be mere guesses.
                consider(sample.program(formula), False, niches, grammar, sample.rows, 0.0)
        tried, enough, perfect = 0, task.candidates, 0
        while tried < enough and (not tried or not task.deadline.passed) and niches.losses.min() < math.inf:
            breed(niches, grammar, sample.rows, library, batch := min(_BATCH, enough - tried), task.rng)
            tried += batch
            # Once a formula fits perfectly, all that is left is to look for a simpler one.
            if (level := int(np.argmax(niches.losses[:, 0] <= sample.floor))) != perfect:
                perfect, enough = level, min(task.candidates, tried + 20 * level**2)
        return RoundResult(*self._survivors(niches, whole), tried)

    def _survivors(self, niches: Niches, whole: Problem) -> tuple[list[Formula], list[Member]]:
        """Refit on all rows the formulas that could be on the front, and drop those that prove irregular."""
        population: list[Formula] = []
        best: list[Member] = []
        bar = math.inf
        for level, losses in enumerate(niches.losses):
            kept = 0
            for place in range(PLACES):
                if losses[place] == math.inf:
                    break
                program = member(niches, level, place)
                formula = to_formula(program, self._problem.names)
                fits = written_size(program) <= self._settings.max_size
                if fits and kept < 3 and losses[place] < _CONTENTION * bar:
                    if not (refitted := whole.refit(formula, self._grammar.iterations)):
                        continue
                    bar, kept, formula = min(bar, losses[place]), kept + 1, refitted.formula
                    best.append(refitted)
                population.append(formula)
        return population, best


def starting_formulas(problem: Problem) -> list[Formula]:
    """The shortest that have the result's unit, each also with a factor to be fitted."""
    if problem.result_unit is None:
        scales = [*map(name, problem.names)]
    elif problem.result_unit:
        scales = Dimensions(problem.names, problem.units, problem.result_unit).scales()
    else:
        return [number(float(np.median(problem.loss.target)))]
    return [formula for scale in scales for formula in (scale, call("mul", number(1.01), scale))]


def _shares(whole: Problem, population: list[Formula]) -> np.ndarray:
    """Rows matter if they are costly to get wrong, and more so if good formulas do get them wrong."""
    loss = whole.loss
    shares = loss.importance()
    leaders = population[len(population) // 2 :: max(1, len(population) // 16)]
    for formula in leaders:
        losses = np.nan_to_num(loss.by_row(whole.values(whole.program(formula))), posinf=0.0)
        shares = shares + losses / (losses.sum() * len(leaders) + 1e-300)
    return shares


def _library(problem: Problem, dimensions: Dimensions, settings: Settings, candidates: float) -> Library:
    """Shapes over the number 1, the names, their pure ratios, the sums of two of those, and hinges."""
    limit = int(np.clip(candidates / 15, 300, _MOST_SHAPES))
    points = problem.domain.thinned(_PROBES, np.random.default_rng(0)).points[0]
    named = dict(zip(problem.names, points, strict=True))
    binomials = dimensions.binomials([key for key in ("add", "sub") if key in settings.operators])
    leaves = {
        1: [Shape(number(1), 0, np.ones(points.shape[1]))]
        + [Shape(name(key), dimensions.units[key], values) for key, values in named.items()],
        2: [Shape(group, 0, group.evaluate(named)) for group in dimensions.groups]
        + [Shape(scale, dimensions.result, scale.evaluate(named)) for scale in dimensions.scales()],
        4: [Shape(both, 0, both.evaluate(named)) for both in islice(binomials, limit // 4)],
    }
    shelves: dict[int, list] = {}
    shapes = enumerate_shapes(leaves, settings.operators, limit)
    hinges = _hinges(shapes) if {"min", "max"} <= {*settings.operators} else ()
    for formula, unit, *_ in [*shapes, *hinges]:
        shelves.setdefault(unit, []).append(to_program(formula, problem.names))
    return Library.of({float(unit): programs for unit, programs in shelves.items()})


def _hinges(shapes: list[Shape]) -> Iterator[tuple[Formula, int]]:
    """Where a short difference changes sign, a regime may end: a bend there and, if it is pure, a step."""
    for formula, unit, values in shapes:
        if formula.op == "sub" and formula.size <= 5 and 0.15 < np.mean(values > 0) < 0.85:
            for difference in (formula, call("sub", *formula.args[::-1])):
                yield (hinge := call("max", number(0), difference)), unit
                if not unit:
                    yield call("min", number(1), hinge), unit
