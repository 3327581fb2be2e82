"""One round of the published method: generations of gplearn's tournaments, under a parsimony penalty."""

import math
import time

import numpy as np

from mdp_sr.formula.trees import Tree, size_of
from mdp_sr.regression.genetics import Genetics
from mdp_sr.regression.island import SCREENING_POINTS, Context, Task
from mdp_sr.regression.problem import Member, Scorer

_ROWS = 1024
_LARGEST_POPULATION = 1000
_TOURNAMENT = 20
_MUTATION_RATES = (0.01, 0.05, 0.1, 0.2)
"""Each island tries one of these for each kind of mutation; the first is gplearn's default."""


def evolve_generations(context: Context, task: Task) -> tuple[list[Tree], list[Member]]:
    """Return the last generation, and the best formula of each size as scored on the whole problem."""
    problem, settings = context.problem, context.settings
    assert settings.published
    rng = task.generator(settings)
    scorer = Scorer(problem.sample(problem.loss.importance(), _ROWS, SCREENING_POINTS, rng))
    genetics = Genetics(
        problem.names, settings.operators, settings.published.depth, 0.05, int(rng.integers(2**32))
    )
    rate = _MUTATION_RATES[task.island % len(_MUTATION_RATES)]
    count = min(_LARGEST_POPULATION, max(context.candidates // 3, 20))
    losses: dict[Tree, float] = {}

    def loss_of(tree: Tree) -> float:
        if tree not in losses:
            program = scorer.program(tree)
            fits = len(program.steps) // 2 <= settings.max_size and scorer.guard.admits(program)
            losses[tree] = scorer.fit(program, 0)[0] if fits else math.inf
        return losses[tree]

    population = task.population + [genetics.random_tree() for _ in range(count - len(task.population))]
    for generation in range(max(context.candidates // count, 1)):
        if generation and time.time() > context.deadline:
            break
        penalty = settings.published.parsimony * np.array([size_of(tree) for tree in population])
        fitness = np.array([problem.loss.shown(loss_of(tree)) for tree in population]) + penalty
        population = _next_generation(population, fitness, genetics, rate, rng)
    members = sorted(
        (Member(loss, size_of(tree), tree) for tree, loss in losses.items()), key=lambda m: m.loss
    )
    return population, _best_by_size(members, Scorer(problem))


def _next_generation(
    population: list[Tree], fitness: np.ndarray, genetics: Genetics, rate: float, rng: np.random.Generator
) -> list[Tree]:
    contenders = rng.integers(len(population), size=(len(population) - 1, 2, _TOURNAMENT))
    winners = np.take_along_axis(contenders, fitness[contenders].argmin(axis=2, keepdims=True), 2)[..., 0]
    children = [population[int(fitness.argmin())]]
    for (parent, donor), draw in zip(winners.tolist(), rng.random(len(winners)).tolist(), strict=True):
        if draw < 3 * rate:
            children.append(
                genetics.mutation(population[parent], ("subtree", "hoist", "point")[int(draw / rate)])
            )
        elif draw < 0.93:
            children.append(genetics.crossover(population[parent], population[donor]))
        else:
            children.append(population[parent])
    return children


def _best_by_size(members: list[Member], whole: Scorer) -> list[Member]:
    """Going from best to worst, only a smaller formula can add to the front."""
    best: list[Member] = []
    for member in members:
        wanted = member.loss < math.inf and (not best or member.size < best[-1].size)
        if wanted and (rescored := whole.refit(member, 0)):
            best.append(rescored)
    return best
