"""Exact E_r of many formulas on the same instances."""

import functools
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from mdp_sr.evaluation.gaps import Gaps
from mdp_sr.evaluation.solved import SolvedInstances
from mdp_sr.forms.costing import PolicyEvaluator
from mdp_sr.forms.form import to_level
from mdp_sr.formula import Formula
from mdp_sr.models import Model, Rule, model_of, outputs_of
from mdp_sr.policy.signature import Signature
from mdp_sr.runtime import InputError
from mdp_sr.solver.batch import map_instances
from mdp_sr.solver.space import Truncation, space_of

_Formulas = Mapping[str, Formula]
_Result = tuple[float, float]
"""A cost, and the share by which a limit is missed."""


class GapEvaluator:
    """Costs formulas exactly. Each distinct policy of an instance is evaluated once and remembered.

    `instances` keeps the rows that could be solved, in the order of every result.
    """

    def __init__(
        self,
        model: str | type[Model],
        instances: pd.DataFrame,
        *,
        rounding: str = "nearest",
        jobs: int | None = None,
    ) -> None:
        self.solved = solved = SolvedInstances(model, instances, jobs)
        self._rounding, self._jobs = rounding, jobs
        self.instances = solved.instances
        self._known: list[dict[bytes, _Result]] = [
            {} if solution.exceptions else {_fingerprint(solution.levels.values()): (solution.cost, 0.0)}
            for solution in solved.solutions
        ]
        self._truncations = [solution.truncation for solution in solved.solutions]
        self._points = {key: self._all_points(key) for key in solved.outputs if not solved.model.has_queues}

    def gaps(self, rules: Iterable[Rule]) -> list[Gaps]:
        """For each rule. Many at once are quicker, since each instance is built once."""
        signature = Signature.of_model(self.solved.model)
        return self.gaps_of([signature.expanded(rule) for rule in rules])

    def gaps_of(self, formulas: Sequence[_Formulas]) -> list[Gaps]:
        """The same for formulas that have no features, and whose names need no check."""
        solved = self.solved
        policies = [self._policies(rule) for rule in formulas]
        costs = np.full((len(formulas), len(self._known), 2), np.nan)
        unknown: dict[int, dict[bytes, list[int]]] = {}
        for number, row in enumerate(policies):
            for position, policy in enumerate(row):
                if policy in self._known[position]:
                    costs[number, position] = self._known[position][policy]
                elif policy:
                    unknown.setdefault(position, {}).setdefault(policy, []).append(number)
        tasks = [
            (solved.models[position], self._truncations[position], list(groups.values()))
            for position, groups in unknown.items()
        ]
        work = functools.partial(_costs, formulas, self._rounding)
        results = map_instances("Costing", work, tasks, self._jobs)
        for position, result in zip(unknown, results, strict=True):
            for number, cost, reusable in result:
                costs[number, position] = cost
                if reusable:
                    self._known[position][policies[number][position]] = cost
        return solved.gaps(costs.tolist())

    def _all_points(self, key: str) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """The inputs of one threshold for all instances in a row, and where each instance's part ends."""
        solved, over = self.solved, self.solved.outputs[key]
        grids = [space_of(solution.truncation).grid(over) if over else {} for solution in solved.solutions]
        counts = [solution.levels[key].size for solution in solved.solutions]
        points = {name: np.repeat(self.instances[name].to_numpy(float), counts) for name in self.instances}
        points |= {name: np.concatenate([grid[name] for grid in grids]) for name in over}
        return points, np.cumsum(counts)

    def _policies(self, formulas: _Formulas) -> list[bytes]:
        """For each instance, its levels as bytes; empty if a formula is undefined in every state."""
        if not self._points:  # An index has too many levels to keep.
            return [repr(formulas).encode()] * len(self._known)
        parts, undefined = [], np.zeros(len(self._known), bool)
        for key, (points, ends) in self._points.items():
            levels = to_level(formulas[key].evaluate(points), self._rounding)
            undefined |= np.logical_and.reduceat(np.isnan(levels), np.append(0, ends[:-1]))
            parts.append(np.split(levels, ends[:-1]))
        return [
            b"" if skip else _fingerprint(levels) for skip, *levels in zip(undefined, *parts, strict=True)
        ]


def _fingerprint(levels: Iterable[np.ndarray]) -> bytes:
    return b"".join(part.tobytes() for part in levels)


def _costs(
    rules: Sequence[_Formulas], rounding: str, task: tuple[Model, Truncation, list[list[int]]]
) -> list[tuple[int, _Result, bool]]:
    """(rule, result, whether it holds for its whole group), for groups that agree on the truncation."""
    instance, truncation, groups = task
    evaluator, results = PolicyEvaluator(instance, truncation), []
    has_curve = any(outputs_of(model_of(instance)).values())
    for group in groups:
        result, reusable = (np.nan, np.nan), False
        for number in group:
            if not reusable:
                try:
                    costed = evaluator.of(rules[number], rounding, confirm=False)
                    same_truncation = [costing.system for costing in costed.costings] == evaluator.systems
                    result, reusable = (costed.cost, costed.miss), same_truncation or not has_curve
                except InputError:  # One rule that cannot be costed must not hide the others.
                    result = np.nan, np.nan
            results.append((number, result, reusable))
    return results
