"""One round of the default search on one island: the niches breed on a sample of the rows."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from mdp_sr.evolution.library import Library
from mdp_sr.evolution.shapes import Shape, enumerate_shapes
from mdp_sr.formula import OPERATORS, Formula, call, name, number
from mdp_sr.formula import operators as op
from mdp_sr.formula.complexity import written_size
from mdp_sr.formula.program import to_formula, to_program
from mdp_sr.regression.dimensions import Dimensions, as_real
from mdp_sr.regression.niches import PLACES, Niches, Rules, breed, consider, member
from mdp_sr.regression.problem import Member, Problem, Scorer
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


class Harvest(NamedTuple):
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
        self._scales = [*map(name, problem.names)] if any_unit else dimensions.scales()
        self._library = _library(
            problem, dimensions, settings, int(np.clip(candidates / 15, 300, _MOST_SHAPES))
        )
        allowed = np.zeros(op.LAMBERTW + 1, bool)
        allowed[[op.NUMBER, op.NAME, *(OPERATORS[key].code for key in settings.allowed(problem.seeds))]] = (
            True
        )
        allowed[op.LAMBERTW] &= not problem.plain
        enumeration, edits = settings.uses("enumeration"), settings.uses("edits")
        self._rules = Rules(
            name_units=np.array([*map(as_real, dimensions.units.values())]),
            result_unit=math.nan if any_unit else as_real(dimensions.result),
            operators=np.array(
                [OPERATORS[key].code for key in settings.operators for _ in range(_EDIT_WEIGHTS.get(key, 1))]
            ),
            allowed=allowed,
            max_size=settings.max_size,
            plain=problem.plain,
            iterations=12 * settings.uses("constants"),
            floor=0.0,
            unnoticed=problem.loss.unnoticed,
            points=np.empty(0),
            from_library=enumeration / (enumeration + 2 * edits),
        )

    def __call__(self, task: Task) -> Harvest:
        whole = Scorer(self._problem)
        shares = _shares(whole, task.population)
        sample = Scorer(self._problem.sample(shares, SCREENING_ROWS, SCREENING_POINTS, task.rng))
        niches = Niches.empty(self._settings.max_size, sample.rows.target.size)
        rules = self._rules._replace(floor=sample.floor, points=sample.points)
        library = self._library.on(sample.problem.columns)
        for formula in [*task.population, *task.archive, *self._plainest()]:
            consider(sample.program(formula), True, niches, rules, sample.rows, 0.0)
            if formula in self._problem.seeds:  # Its round constants may be mere guesses.
                consider(sample.program(formula), False, niches, rules, sample.rows, 0.0)
        tried, enough, perfect = 0, task.candidates, 0
        while tried < enough and (not tried or not task.deadline.passed) and niches.losses.min() < math.inf:
            breed(niches, rules, sample.rows, library, batch := min(_BATCH, enough - tried), task.rng)
            tried += batch
            # Once a formula fits perfectly, all that is left is to look for a simpler one.
            if (level := int(np.argmax(niches.losses[:, 0] <= sample.floor))) != perfect:
                perfect, enough = level, min(task.candidates, tried + 20 * level**2)
        return Harvest(*self._harvest(niches, whole), tried)

    def _plainest(self) -> Iterator[Formula]:
        middle = number(float(np.median(self._problem.loss.target)))
        for scale in self._scales:
            yield from [scale, call("mul", number(1.01), scale)] if scale.names else [middle]

    def _harvest(self, niches: Niches, whole: Scorer) -> tuple[list[Formula], list[Member]]:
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
                    if not (refitted := whole.refit(formula, self._rules.iterations)):
                        continue
                    bar, kept, formula = min(bar, losses[place]), kept + 1, refitted.formula
                    best.append(refitted)
                population.append(formula)
        return population, best


def _shares(whole: Scorer, population: list[Formula]) -> np.ndarray:
    """Rows matter if they are costly to get wrong, and more so if good formulas do get them wrong."""
    loss = whole.problem.loss
    shares = loss.importance()
    leaders = population[len(population) // 2 :: max(1, len(population) // 16)]
    for formula in leaders:
        losses = np.nan_to_num(loss.by_row(whole.values(whole.program(formula))), posinf=0.0)
        shares = shares + losses / (losses.sum() * len(leaders) + 1e-300)
    return shares


def _library(problem: Problem, dimensions: Dimensions, settings: Settings, limit: int) -> Library:
    """Shapes over the number 1, the names, their pure ratios, and the sums of two of those."""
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
    for shape in enumerate_shapes(leaves, settings.operators, limit):
        shelves.setdefault(shape.unit, []).append(to_program(shape.formula, problem.names))
    return Library.of({as_real(unit): programs for unit, programs in shelves.items()})
