"""The method of Hristov, Bosman, Bhulai and van der Mei (2020), with their configurations as presets.

Generations of gplearn's tournaments fit the thresholds under a parsimony penalty. There are no units, no
fitted constants and no costs, and the dataset's copies in other time units are data.

Only `Genetics` touches gplearn's private parts, and only to build and recombine programs. gplearn's operators
carry hidden guards, so that its printed formula is not what it computes; scoring is left to our kernels.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from gplearn._program import _Program
from gplearn.functions import _Function

from mdp_sr.dataset import Dataset
from mdp_sr.formula import OPERATORS, Formula, name, number
from mdp_sr.models import Model, outputs_of
from mdp_sr.policy.front import texts_of
from mdp_sr.regression.front import Row, front_by_error, rows_of
from mdp_sr.regression.island import SCREENING_POINTS, RoundResult, Task
from mdp_sr.regression.loss import errors_of
from mdp_sr.regression.problem import Member, Problem
from mdp_sr.regression.request import Request
from mdp_sr.regression.search import Method
from mdp_sr.regression.settings import Settings
from mdp_sr.regression.training import inputs_of
from mdp_sr.runtime import InputError, match_name

_FUNCTIONS = {key: _Function(None, key, operator.arity) for key, operator in OPERATORS.items()}
_ARITHMETIC = ("add", "sub", "mul", "div")
_PARSIMONY = 0.01
_ROWS = 1024
_LARGEST_POPULATION = 1000
_TOURNAMENT = 20
_MUTATIONS = ("subtree", "hoist", "point")
_MUTATION_RATES = (0.01, 0.05, 0.1, 0.2)
"""Each island tries one of these for each kind of mutation; the first is gplearn's default."""


class Genetics:
    def __init__(
        self, names: Sequence[str], operators: Sequence[str], depth: tuple[int, int], seed: int
    ) -> None:
        self._leaves = [name(key) for key in names]
        self._columns = {key: index for index, key in enumerate(names)}
        # A population soon repeats itself, so each program is converted once.
        self._to_nodes = functools.cache(self._nodes_of)
        self._formulas: dict[tuple, Formula] = {}
        self._random = np.random.RandomState(seed)
        functions = [_FUNCTIONS[key] for key in operators]
        # A seed formula may hold an operator of an arity that the operator set lacks.
        arities = {
            arity: [function for function in functions if function.arity == arity] or [_FUNCTIONS[spare]]
            for arity, spare in ((1, "neg"), (2, "add"))
        }
        self._program = _Program(
            function_set=functions,
            arities=arities,
            init_depth=depth,
            init_method="half and half",
            n_features=len(names),
            const_range=(-1.0, 1.0),
            metric=None,
            p_point_replace=0.05,
            parsimony_coefficient=0.0,
            random_state=self._random,
        )

    def random_formula(self) -> Formula:
        return self._known(self._program.build_program(self._random))

    def crossover(self, parent: Formula, donor: Formula) -> Formula:
        self._program.program = self._to_nodes(parent)
        return self._known(self._program.crossover(self._to_nodes(donor), self._random)[0])

    def mutation(self, parent: Formula, kind: str) -> Formula:
        self._program.program = self._to_nodes(parent)
        return self._known(getattr(self._program, f"{kind}_mutation")(self._random)[0])

    def _nodes_of(self, formula: Formula) -> list[Any]:
        """A prefix list of operator objects, an int for a column and a float for a constant."""
        return [
            _FUNCTIONS.get(node.op) or self._columns.get(node.name, node.value) for node in formula.nodes()
        ]

    def _known(self, nodes: list[Any]) -> Formula:
        key = (*nodes, *map(type, nodes))  # The column 1 is not the number 1.0.
        if key not in self._formulas:
            self._formulas[key] = self._to_formula(iter(nodes))
        return self._formulas[key]

    def _to_formula(self, nodes: Iterator[Any]) -> Formula:
        node = next(nodes)
        if not isinstance(node, _Function):
            return number(node) if isinstance(node, float) else self._leaves[node]
        return Formula(node.name, tuple([self._to_formula(nodes) for _ in range(node.arity)]))


@dataclass(frozen=True)
class Published(Method):
    name: str = ""
    operators: tuple[str, ...] = _ARITHMETIC
    fitness: str = "wmape"
    weights: str = "uniform"
    """The weighting of a dataset's rows. If the model lacks it, the stationary probabilities."""
    features: bool = True
    depth: tuple[int, int] = (3, 6)

    candidates, rounds, validates, without = 200_000, 64, False, ("constants",)

    def breeder(self, problem: Problem, settings: Settings) -> Callable[[Task], RoundResult]:
        if any(problem.units.values()) or problem.result_unit:
            raise InputError(f"preset {self.name} is the published method, which ignores units: drop either")
        return partial(_generations, problem, settings, self.depth)

    def objective(self, score: float, size: int, complexity: float, price: float) -> float:
        return math.log(score + _PARSIMONY * size)

    def rows(self, model: type[Model], dataset: Dataset, request: Request) -> list[Row]:
        keys, found = list(outputs_of(model)), {}
        for place, key in enumerate(keys):
            rows = dataset.rows("train", key)
            inputs = inputs_of(
                model, key, rows, dataset.rows(None, key), request, units=False, features=self.features
            )
            columns = (f"weight_{name}" for name in (self.weights, "stationary", "uniform"))
            weights = next((rows[column] for column in columns if column in rows), 1.0)
            loss = errors_of(rows, weights, request.settings.fitness)
            problem = request.informed(key, keys, inputs.problem(rows, loss))
            found[key] = request.search(key, problem, 1.0, len(keys) - place)
        return rows_of(found)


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


def run_beside(model: type[Model], dataset: Dataset, request: Request) -> dict[str, Any]:
    """What the published method makes of a dataset, to stand beside the default search's result."""
    own = vars(request.settings)
    fitness, effort = "wmape" if own["fitness"] == "wmape" else None, _MODEST * own["effort"]
    settings = _BESIDE.settings(
        own | {"fitness": fitness, "effort": effort, "operators": None, "patience": None}
    )
    request = Request(settings, _BESIDE, None, None, {}, request.deadline, request.jobs)
    rows = _BESIDE.rows(model, dataset, request)
    if request.was_interrupted:
        raise KeyboardInterrupt
    tried = [progress["candidates"] or [0] for progress in request.provenance()["progress"].values()]
    formulas = texts_of(front_by_error(rows, _BESIDE).chosen.formulas)
    return {"formulas": formulas, "fitness": settings.fitness, "candidates": sum(map(max, tried))}


def method_named(preset: str | None) -> Method:
    return Method() if preset is None else PRESETS[match_name(str(preset), PRESETS, "preset")]


def _generations(problem: Problem, settings: Settings, depth: tuple[int, int], task: Task) -> RoundResult:
    """The last generation of one round, and the best formula of each size."""
    sample = problem.sample(problem.loss.importance(), _ROWS, SCREENING_POINTS, task.rng)
    genetics = Genetics(problem.names, settings.operators, depth, int(task.rng.integers(2**32)))
    rate = _MUTATION_RATES[task.island % len(_MUTATION_RATES)]
    count = min(_LARGEST_POPULATION, max(task.candidates // 3, 20))
    losses: dict[Formula, float] = {}

    def fitness_of(formula: Formula) -> float:
        if formula not in losses:
            fits = formula.size <= settings.max_size and sample.admits(program := sample.program(formula))
            losses[formula] = sample.total(program) if fits else math.inf
        return problem.loss.shown(losses[formula]) + _PARSIMONY * formula.size

    population = (task.population + task.archive)[-count:]
    population += [genetics.random_formula() for _ in range(count - len(population))]
    for generation in range(max(task.candidates // count, 1)):
        if generation and task.deadline.passed:
            break
        fitness = np.array([*map(fitness_of, population)])
        population = _next_generation(population, fitness, genetics, rate, task.rng)
    return RoundResult(population, _best_by_size(losses, problem), task.candidates)


def _next_generation(
    population: list[Formula], fitness: np.ndarray, genetics: Genetics, rate: float, rng: np.random.Generator
) -> list[Formula]:
    rivals = rng.integers(len(population), size=(len(population) - 1, 2, _TOURNAMENT))
    winners = np.take_along_axis(rivals, fitness[rivals].argmin(axis=2, keepdims=True), 2)[..., 0]
    children = []
    for (parent, donor), draw in zip(winners.tolist(), rng.random(len(winners)).tolist(), strict=True):
        if draw < 3 * rate:
            children.append(genetics.mutation(population[parent], _MUTATIONS[int(draw / rate)]))
        elif draw < 0.93:
            children.append(genetics.crossover(population[parent], population[donor]))
        else:
            children.append(population[parent])
    return [*children, population[int(fitness.argmin())]]


def _best_by_size(losses: dict[Formula, float], whole: Problem) -> list[Member]:
    """Going from best to worst, only a smaller formula can add to the front."""
    best: list[Member] = []
    for formula in sorted(losses, key=losses.__getitem__):
        wanted = losses[formula] < math.inf and (not best or formula.size < best[-1].formula.size)
        if wanted and (rescored := whole.refit(formula, 0)):
            best.append(rescored)
    return best
