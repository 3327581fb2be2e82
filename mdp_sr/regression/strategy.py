"""The default strategy, and with it the places where another may differ."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from mdp_sr.dataset import Dataset, Design
from mdp_sr.models import Model
from mdp_sr.regression.front import Row
from mdp_sr.regression.index_stages import IndexStages
from mdp_sr.regression.island import Harvest, Island, Task
from mdp_sr.regression.problem import Problem
from mdp_sr.regression.request import Record, Request
from mdp_sr.regression.settings import (
    FITNESSES,
    LARGEST_EFFORT,
    LARGEST_SIZE,
    Settings,
    checked_operators,
    checked_parts,
    positive,
)
from mdp_sr.regression.stages import Stages
from mdp_sr.regression.training import Training
from mdp_sr.runtime import match_name, whole_number


class Explored(NamedTuple):
    rows: list[Row]
    added: dict[str, int]
    """How many instances of each kind were solved besides the dataset's."""
    margins: Mapping[str, float] = {}


class Strategy:
    name: str | None = None
    candidates, rounds = 2_000_000, 112
    operators: tuple[str, ...] = ("add", "sub", "mul", "div", "pow", "min", "max", "sqrt", "log", "lambertw")
    fitness = FITNESSES[0]
    judges = True
    """Whether the choice of a row looks past the fitness, at cost or at rows that were held out."""
    without: tuple[str, ...] = ()

    def settings(
        self,
        *,
        operators: Iterable[str] | None,
        fitness: str | None,
        max_size: Any,
        effort: Any,
        patience: Any,
        seed: Any,
        without: Iterable[str] = (),
        has_cost: bool = False,
        plain: bool = False,
    ) -> Settings:
        """Check the user's choices, and fill in those left out."""
        fitnesses = ("cost", *FITNESSES) if has_cost and self.judges else (self.fitness, *FITNESSES)
        return Settings(
            preset=self.name,
            operators=checked_operators(self.operators if operators is None else operators),
            fitness=match_name(str(fitness or fitnesses[0]), dict.fromkeys(fitnesses), "fitness"),
            max_size=whole_number("max_size", max_size, 1, LARGEST_SIZE),
            plain=bool(plain) and has_cost and self.judges,
            effort=positive("effort", effort, LARGEST_EFFORT),
            patience=None if patience is None else whole_number("patience", patience, 1, 10**6),
            seed=whole_number("seed", seed, 0, 2**63 - 1),
            without=tuple(sorted({*checked_parts(without), *self.without})),
        )

    def breeder(self, problem: Problem, settings: Settings) -> Callable[[Task], Harvest]:
        return Island(problem, settings, settings.effort * self.candidates)

    def merit(self, score: float, size: int, complexity: int, price: float) -> float:
        return math.log(score + 1e-300) + price * complexity

    def explore(
        self,
        model: type[Model],
        dataset: Dataset,
        design: Design,
        complete: bool,
        request: Request,
        record: Record,
    ) -> Explored:
        """Search a dataset that has no test instances. It is `complete` if all of its design was solved."""
        training = Training(model, dataset, design, complete, request)
        if model.has_queues:
            return Explored(IndexStages(training, design, request, record).rows(), training.counts)
        stages = Stages(training, request, record)
        return Explored(stages.rows(), training.counts, stages.margins)
