"""The method of Hristov, Bosman, Bhulai and van der Mei (2020), with their configurations as presets.

Generations of gplearn's tournaments fit the thresholds under a parsimony penalty. There are no units, no
fitted constants and no costs, and the dataset's copies in other time units are data.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from mdp_sr.dataset import Dataset, Design
from mdp_sr.formula import Formula
from mdp_sr.models import Model, outputs_of
from mdp_sr.policy.front import texts_of
from mdp_sr.regression.front import contenders, front_by_error
from mdp_sr.regression.genetics import Genetics
from mdp_sr.regression.inputs import inputs_of
from mdp_sr.regression.island import SCREENING_POINTS, Harvest, Task
from mdp_sr.regression.loss import errors_of
from mdp_sr.regression.problem import Member, Problem, Scorer
from mdp_sr.regression.request import Record, Request
from mdp_sr.regression.settings import Settings
from mdp_sr.regression.strategy import Explored, Strategy
from mdp_sr.runtime import InputError, match_name

_ARITHMETIC = ("add", "sub", "mul", "div")
_PARSIMONY = 0.01
_ROWS = 1024
_LARGEST_POPULATION = 1000
_TOURNAMENT = 20
_MUTATION_RATES = (0.01, 0.05, 0.1, 0.2)
"""Each island tries one of these for each kind of mutation; the first is gplearn's default."""


@dataclass(frozen=True)
class Published(Strategy):
    name: str = ""
    operators: tuple[str, ...] = _ARITHMETIC
    fitness: str = "wmape"
    weights: str = "uniform"
    """The weighting of a dataset's rows. If the model lacks it, the stationary probabilities."""
    features: bool = True
    depth: tuple[int, int] = (3, 6)

    candidates, rounds, judges, without = 200_000, 64, False, ("constants",)

    def breeder(self, problem: Problem, settings: Settings) -> Callable[[Task], Harvest]:
        if any(problem.units.values()) or problem.result_unit:
            raise InputError(f"preset {self.name} is the published method, which ignores units: drop either")
        return partial(_generations, problem, settings, self.depth)

    def merit(self, score: float, size: int, complexity: int, price: float) -> float:
        return math.log(score + _PARSIMONY * size)

    def explore(
        self,
        model: type[Model],
        dataset: Dataset,
        design: Design,
        complete: bool,
        request: Request,
        record: Record,
    ) -> Explored:
        keys, found = list(outputs_of(model)), {}
        for place, key in enumerate(keys):
            rows = dataset.rows("train", key)
            inputs = inputs_of(
                model, key, rows, dataset.rows(None, key), request, units=False, features=self.features
            )
            columns = (f"weight_{name}" for name in (self.weights, "stationary", "uniform"))
            weights = next((rows[column] for column in columns if column in rows), 1.0)
            loss = errors_of(rows, weights, request.settings.fitness)
            problem = request.informed(
                key, keys, Problem(inputs.names, inputs.columns(rows), loss, inputs.domain)
            )
            found[key] = record.search(key, problem, 1.0, len(keys) - place)
        return Explored(contenders(found), {"infill": 0})


PRESETS = {
    preset.name: preset
    for preset in (
        Published("I", _ARITHMETIC, "rmse", features=False),
        Published("II", _ARITHMETIC, "wmape", "load", features=False),
        Published("III", _ARITHMETIC, "wmape", "load"),
        Published("IV", _ARITHMETIC, "wrmse", "load"),
        Published("V", _ARITHMETIC, "wrmse", "room"),
        Published("VI", (*_ARITHMETIC, "sqrt"), "wrmse", "room"),
        Published("VII", (*_ARITHMETIC, "sqrt", "inv", "log"), "wrmse", "room"),
        Published("A1", _ARITHMETIC, depth=(1, 3)),
        Published("A2", (*_ARITHMETIC, "inv", "log"), depth=(1, 3)),
        Published("A3", (*_ARITHMETIC, "inv", "log", "lambertw"), depth=(1, 3)),
    )
}


_BESIDE = Published("gplearn", (*_ARITHMETIC, "sqrt"), "wrmse", "load")
_MODEST = 0.1
"""Of the fit's effort. By default that is gplearn's own default: 20 generations of 1,000."""


def run_beside(model: type[Model], dataset: Dataset, design: Design, request: Request) -> dict[str, Any]:
    """What the published method makes of a dataset, to stand beside the default search's result."""
    own = request.settings
    settings = _BESIDE.settings(
        operators=None,
        fitness="wmape" if own.fitness == "wmape" else None,
        max_size=own.max_size,
        effort=_MODEST * own.effort,
        patience=None,
        seed=own.seed,
    )
    request = replace(request, settings=settings, method=_BESIDE, seeds=None, shape=None, monotone={})
    record = Record(request)
    rows = _BESIDE.explore(model, dataset, design, True, request, record).rows
    if record.was_interrupted:
        raise KeyboardInterrupt
    tried = [progress["candidates"] or [0] for progress in record.provenance()["progress"].values()]
    formulas = texts_of(front_by_error(rows, _BESIDE).chosen.formulas)
    return {"formulas": formulas, "fitness": settings.fitness, "candidates": sum(map(max, tried))}


def strategy_named(preset: str | None) -> Strategy:
    return Strategy() if preset is None else PRESETS[match_name(str(preset), PRESETS, "preset")]


def _generations(problem: Problem, settings: Settings, depth: tuple[int, int], task: Task) -> Harvest:
    """The last generation of one round, and the best formula of each size."""
    scorer = Scorer(problem.sample(problem.loss.importance(), _ROWS, SCREENING_POINTS, task.rng))
    genetics = Genetics(problem.names, settings.operators, depth, int(task.rng.integers(2**32)))
    rate = _MUTATION_RATES[task.island % len(_MUTATION_RATES)]
    count = min(_LARGEST_POPULATION, max(task.candidates // 3, 20))
    losses: dict[Formula, float] = {}

    def fitness_of(formula: Formula) -> float:
        if formula not in losses:
            fits = formula.size <= settings.max_size and scorer.admits(program := scorer.program(formula))
            losses[formula] = scorer.loss(program) if fits else math.inf
        return problem.loss.shown(losses[formula]) + _PARSIMONY * formula.size

    population = (task.population + task.archive)[-count:]
    population += [genetics.random_formula() for _ in range(count - len(population))]
    for generation in range(max(task.candidates // count, 1)):
        if generation and task.deadline.passed:
            break
        population = _next_generation(
            population, np.array([*map(fitness_of, population)]), genetics, rate, task.rng
        )
    return Harvest(population, _best_by_size(losses, Scorer(problem)), task.candidates)


def _next_generation(
    population: list[Formula], fitness: np.ndarray, genetics: Genetics, rate: float, rng: np.random.Generator
) -> list[Formula]:
    rivals = rng.integers(len(population), size=(len(population) - 1, 2, _TOURNAMENT))
    winners = np.take_along_axis(rivals, fitness[rivals].argmin(axis=2, keepdims=True), 2)[..., 0]
    children = []
    for (parent, donor), draw in zip(winners.tolist(), rng.random(len(winners)).tolist(), strict=True):
        if draw < 3 * rate:
            children.append(
                genetics.mutation(population[parent], ("subtree", "hoist", "point")[int(draw / rate)])
            )
        elif draw < 0.93:
            children.append(genetics.crossover(population[parent], population[donor]))
        else:
            children.append(population[parent])
    return [*children, population[int(fitness.argmin())]]


def _best_by_size(losses: dict[Formula, float], whole: Scorer) -> list[Member]:
    """Going from best to worst, only a smaller formula can add to the front."""
    best: list[Member] = []
    for formula in sorted(losses, key=losses.__getitem__):
        wanted = losses[formula] < math.inf and (not best or formula.size < best[-1].formula.size)
        if wanted and (rescored := whole.refit(formula, 0)):
            best.append(rescored)
    return best
