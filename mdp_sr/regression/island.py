"""One round of the default search on one island, which keeps the best few formulas of every size."""

import bisect
import math
import random
import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mdp_sr.formula.simplification import Simplifier
from mdp_sr.formula.trees import Tree, to_formula, with_constants
from mdp_sr.regression.dimensions import Dimensions
from mdp_sr.regression.edits import Editor
from mdp_sr.regression.genetics import Genetics
from mdp_sr.regression.library import Library
from mdp_sr.regression.problem import Member, Problem, Scorer
from mdp_sr.regression.settings import Settings

SCREENING_ROWS = 256
SCREENING_POINTS = 256
_PER_SIZE = 6
_SLACK = 4
"""Formulas may grow this far past the size limit, as stepping stones to better ones within it."""
_USUAL_SAVING = 4
"""The nodes that simplifying may be hoped to remove."""


@dataclass(frozen=True)
class Context:
    """What all rounds of a search share."""

    problem: Problem
    settings: Settings
    dimensions: Dimensions
    shapes: list[Tree]
    candidates: int
    deadline: float


@dataclass(frozen=True)
class Task:
    island: int
    round: int
    population: list[Tree]

    def generator(self, settings: Settings) -> np.random.Generator:
        return np.random.default_rng([settings.seed, self.island, self.round])


def evolve_island(context: Context, task: Task) -> tuple[list[Tree], list[Member]]:
    """Return the next population, and its best formulas as scored on the whole problem."""
    generator = task.generator(context.settings)
    shares = _shares(context.problem, task.population)
    sample = context.problem.sample(shares, SCREENING_ROWS, SCREENING_POINTS, generator)
    island = _Island(context, Scorer(sample), int(generator.integers(2**32)))
    with np.errstate(all="ignore"):
        island.run(task.population)
    return island.harvest(Scorer(context.problem))


def _shares(problem: Problem, population: list[Tree]) -> np.ndarray:
    """Rows matter if they are costly to get wrong, and more so if good formulas do get them wrong."""
    shares = problem.loss.importance()
    named = dict(zip(problem.names, problem.columns, strict=True))
    leaders = population[len(population) // 2 :: max(1, len(population) // 16)]
    for tree in leaders:
        losses = np.nan_to_num(problem.loss.by_row(to_formula(tree).evaluate(named)), posinf=0.0)
        shares = shares + losses / (losses.sum() * len(leaders) + 1e-300)
    return shares


class _Island:
    def __init__(self, context: Context, scorer: Scorer, seed: int) -> None:
        settings, dimensions = context.settings, context.dimensions
        self._context, self._scorer, self._rng = context, scorer, random.Random(seed)
        self._genetics = Genetics(
            [*dimensions.units, *dimensions.groups], settings.operators, (1, 4), 0.1, seed
        )
        self._library = Library(context.shapes, dimensions, scorer, self._rng)
        self._editor = Editor(settings.operators, dimensions, self._library, scorer, self._rng)
        self._simplify = Simplifier(settings.operators) if settings.uses("simplification") else None
        self._iterations = 12 if settings.uses("constants") else 0
        self._niches: list[list[Member]] = [[] for _ in range(settings.max_size + _SLACK + 1)]
        self._seen: set[tuple[float, ...]] = set()
        self._steps: dict[Tree, tuple[float, ...]] = {}

    def run(self, population: list[Tree]) -> None:
        for tree in population:
            self._consider(tree)
        sources = {"enumeration": self._guided, "edits": self._edited, "genetics": self._bred}
        active = [source for part, source in sources.items() if self._context.settings.uses(part)]
        work = 0
        while work < self._context.candidates and (not work or time.time() < self._context.deadline):
            fresh = not population and work < self._context.candidates // 5
            try:
                for tree in self._fresh() if fresh or not any(self._niches) else self._rng.choice(active)():
                    self._consider(tree)
                    work += 1
            except ArithmeticError:
                pass
            work += 1

    def harvest(self, whole: Scorer) -> tuple[list[Tree], list[Member]]:
        """Refit on all rows the formulas that could be on the front, and drop those that prove irregular."""
        population: list[Tree] = []
        best: list[Member] = []
        bar = math.inf
        for niche in self._niches[:-_SLACK]:
            kept = 0
            for member in niche:
                if kept < 2 and member.loss < 1.1 * bar:
                    if not (refitted := whole.refit(member, self._iterations)):
                        continue
                    bar, kept, member = min(bar, member.loss), kept + 1, refitted
                    best.append(member)
                population.append(member.tree)
        return population + [member.tree for niche in self._niches[-_SLACK:] for member in niche], best

    def _parent(self) -> Member:
        """Any size may breed, larger ones more often, but only through formulas that are good for it."""
        size = int(len(self._niches) * self._rng.random() ** 0.7)
        niche = next((n for n in self._niches[size::-1] if n), None) or next(filter(None, self._niches))
        return niche[int(len(niche) * self._rng.random() ** 2)]

    def _fresh(self) -> Iterator[Tree]:
        for _ in range(6):
            enumerated = self._context.settings.uses("enumeration") and self._rng.random() < 0.5
            tree = self._library.any_shape(0) if enumerated else self._genetics.random_tree()
            yield self._rng.choice([tree, ("mul", 1.01, tree), ("add", ("mul", 1.01, tree), 0.5)])

    def _guided(self) -> Iterator[Tree]:
        parent = self._parent()
        yield from self._library.improvements(parent, len(self._niches) - 1 - parent.size, 3)

    def _edited(self) -> Iterator[Tree]:
        for _ in range(6):
            parent = self._parent()
            yield self._editor.edited(parent.tree, shrink=parent.size > self._context.settings.max_size)

    def _bred(self) -> Iterator[Tree]:
        for _ in range(3):
            yield self._genetics.crossover(self._parent().tree, self._parent().tree)
        yield self._genetics.mutation(self._parent().tree, self._rng.choice(("subtree", "point", "hoist")))

    def _consider(self, tree: Tree) -> None:
        """Fit first: simplifying costs more than fitting, so only contenders are simplified."""
        try:
            tree = self._context.dimensions.repair(tree, self._rng)
            program = self._scorer.program(tree)
            size = len(program.steps) // 2
            if size >= len(self._niches) + _USUAL_SAVING or program.steps in self._seen:
                return
            goal = self._bar(max(size - _USUAL_SAVING, size // 2))
            loss, program = self._scorer.fit(program, self._iterations, goal, 2e-3)
            if loss < math.inf:
                self._seen.add(program.steps)
            if loss < goal:
                tree = with_constants(tree, iter(program.constants))
                self._admit(self._simplify(tree) if self._simplify else tree, loss)
        except ArithmeticError:
            pass

    def _bar(self, size: int) -> float:
        """The loss to beat for a place among the formulas of this size."""
        full = (niche for niche in self._niches[size::-1] if len(niche) == _PER_SIZE)
        return next((niche[-1].loss for niche in full), math.inf)

    def _admit(self, tree: Tree, loss: float) -> None:
        program = self._scorer.program(tree)
        size = len(program.steps) // 2
        if size >= len(self._niches) or loss >= self._bar(size):
            return
        niche = self._niches[size]
        # Equal losses betray one function written in two ways.
        if any(abs(loss - other.loss) < 1e-3 * loss for other in niche):
            return
        if not self._context.settings.allows(tree, self._context.problem.seeds):
            return
        loss, program = self._scorer.fit(program, self._iterations, math.inf, 1e-3)
        twin = next((other for other in niche if self._steps[other.tree] == program.steps), None)
        if loss < (twin.loss if twin else math.inf) and self._scorer.guard.admits(program):
            niche[:] = [other for other in niche if other is not twin]
            member = Member(loss, size, with_constants(tree, iter(program.constants)))
            self._steps[member.tree] = program.steps
            bisect.insort(niche, member, key=lambda other: other.loss)
            del niche[_PER_SIZE:]
