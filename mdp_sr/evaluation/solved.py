"""Instances with their optimal policies: what every E_r is measured against."""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from mdp_sr.dataset.optima import optima_of, solved_and_failed, targets_of
from mdp_sr.evaluation.gaps import Gaps
from mdp_sr.forms import Solution, solve_many
from mdp_sr.forms.optimise import solve_again
from mdp_sr.models import Model, load_model, outputs_of
from mdp_sr.runtime import ConvergenceWarning, InputError, warn
from mdp_sr.solver.batch import instances_of
from mdp_sr.solver.widening import accuracy_of


class SolvedInstances:
    """The rows of `instances` that could be solved. The others are left out, with a warning."""

    def __init__(self, model: str | type[Model], instances: pd.DataFrame, jobs: int | None) -> None:
        self.model = load_model(model)
        self.outputs = outputs_of(self.model)
        results = solve_many(self.model, instances, jobs=jobs)
        solutions, failures = solved_and_failed(instances.reset_index(drop=True), results)
        self.solutions = list(solutions.values())
        self.failures = dict(zip(instances.index[list(failures)], failures.values(), strict=True))
        if not self.solutions:
            raise InputError(next(iter(self.failures.values()), "there are no instances: give at least one"))
        if self.failures:
            first = next(iter(self.failures.values()))
            message = f"{len(self.failures)} of {len(results)} instances are left out. The first: {first}"
            warn(message, stacklevel=3)
        kept = instances.iloc[list(solutions)]
        self.models = instances_of(self.model, kept)
        self.instances = pd.DataFrame([instance.values for instance in self.models], kept.index)
        self.optimal = np.array([solution.cost for solution in self.solutions])
        self.confirmed = np.ones(len(self.solutions), bool)
        """False where a rule has beaten the optimum, and no wider truncation has given a better one."""
        self._restricted = np.array([solution.restricted for solution in self.solutions])
        accuracies = np.array([accuracy_of(instance).settled for instance in self.models])
        self._noise = 10 * accuracies * [solution.gross_cost for solution in self.solutions]

    @property
    def pairs(self) -> list[tuple[Model, Solution]]:
        return list(zip(self.models, self.solutions, strict=True))

    @functools.cached_property
    def per_cent(self) -> np.ndarray:
        """What turns an extra cost into E_r. Where the optimal cost is near zero, E_r is the gap itself."""
        if count := sum(solution.near_zero for solution in self.solutions):
            message = f"the optimal cost is near 0 in {count} instances: E_r is the absolute gap"
            warn(message, stacklevel=3)
        if count := sum(solution.cancels and not solution.near_zero for solution in self.solutions):
            message = (
                f"rewards nearly cancel costs in {count} instances, which inflates E_r: see the absolute gap"
            )
            warn(message, stacklevel=3)
        return np.array([solution.per_cent for solution in self.solutions])

    def gaps(self, results: Iterable[Iterable[Any]]) -> list[Gaps]:
        """For each rule, from [rule, instance]: its cost, its miss, and whatever else."""
        pairs = np.array([[result[:2] for result in row] for row in results], float)
        costs, misses = np.moveaxis(pairs.reshape(-1, self.optimal.size, 2), -1, 0)
        self._reopen(costs)
        gaps = costs - self.optimal
        # Only a restricted reference can be beaten. Against an optimum, a negative gap is rounding error.
        ers = np.where(self._restricted, gaps, np.abs(gaps)) * self.per_cent
        limited = self.model.declared_limits()
        return [Gaps(er, miss if limited else None) for er, miss in zip(ers, misses, strict=True)]

    def _reopen(self, costs: np.ndarray) -> None:
        """Solve again each instance on which one of these costs beats the optimum."""
        least = np.fmin.reduce(costs, initial=np.inf)
        for position in np.flatnonzero((least < self.optimal - self._noise) & ~self._restricted):
            instance, cost = self.models[position], float(least[position])
            better = solve_again(instance, cost)
            self.confirmed[position] = better.converged and better.cost <= cost + self._noise[position]
            if self.confirmed[position]:
                self.solutions[position], self.optimal[position] = better, better.cost
                for stale in ("per_cent", "rows"):
                    vars(self).pop(stale, None)
            else:
                message = (
                    f"for {instance!r} a rule costs {cost:.10g}, less than the best policy found, "
                    f"{self.optimal[position]:.10g}: the optimum is not known, and E_r is against that rule"
                )
                warn(message, ConvergenceWarning, stacklevel=4)
                self.optimal[position] = cost

    @functools.cached_property
    def rows(self) -> dict[str, pd.DataFrame]:
        """Each threshold's optimal curves, as the rows of a CostTable. `instance` is a position here."""
        optima = optima_of(self.instances.reset_index(drop=True), dict(enumerate(self.solutions)))
        return {key: targets_of(optima[optima["name"] == key]) for key in self.outputs}
