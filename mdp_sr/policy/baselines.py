"""The simple rules that a formula has to beat."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from mdp_sr.forms import Solution
from mdp_sr.forms.controls import Controls
from mdp_sr.models import Model, Rule
from mdp_sr.policy.judge import Judge
from mdp_sr.policy.signature import Signature
from mdp_sr.policy.solved import SolvedInstances, expanded
from mdp_sr.runtime import InputError
from mdp_sr.solver.batch import cached_map
from mdp_sr.solver.build import model_errors

PATIENCE = 5
"""A baseline that yields rules is followed until this many in a row have been no better."""


def baseline_ers(solved: SolvedInstances, jobs: int | None, *, strict: bool = True) -> dict[str, np.ndarray]:
    """E_r per instance of the model's baselines or, if it has none, of one fixed threshold for all.

    A baseline that fails on an instance is an InputError if `strict`, and otherwise NaN there.
    """
    if not solved.model.baselines:
        levels = {key: _typical_level(rows) for key, rows in solved.rows.items()}
        label = "fixed at " + ", ".join(f"{key} = {level}" for key, level in levels.items())
        return {label: Judge(solved.model, solved.instances, jobs=jobs).er(levels)}
    pairs = list(zip(solved.models, solved.solutions, strict=True))
    costs = cached_map("baselines", "Costing the baselines", _baseline_costs, solved.models, pairs, jobs)
    table = np.array(
        [[_cost(label, part[label], strict) for part in costs] for label in solved.model.baselines]
    )
    return dict(zip(solved.model.baselines, solved.er(table), strict=True))


def _typical_level(rows: pd.DataFrame) -> str:
    weights = (rows["probability"] + 1e-12) * np.where(rows["kind"] == "forced", 1e-12, 1.0)
    return str(int(np.quantile(rows["threshold"], 0.5, weights=weights, method="inverted_cdf")))


def _baseline_costs(pair: tuple[Model, Solution]) -> dict[str, np.ndarray]:
    instance, solution = pair
    controls, costs = Controls(instance, solution.box), {}
    for label, declared in instance.baselines.items():
        try:
            costs[label] = np.array(_best_cost(controls, _rules(instance, declared)))
        except InputError as error:
            costs[label] = np.array(str(error))
    return costs


def _cost(label: str, cost_or_cause: np.ndarray, strict: bool) -> float:
    if cost_or_cause.dtype.kind != "U":
        return float(cost_or_cause)
    if strict:
        raise InputError(f"baseline {label!r}: {cost_or_cause}")
    return math.nan


def _rules(instance: Model, declared: Any) -> Iterable[Rule]:
    with model_errors(instance):
        yield from declared(instance) if callable(declared) else [declared]


def _best_cost(controls: Controls, rules: Iterable[Rule]) -> float:
    signature = Signature.of_model(type(controls.instance))
    best, misses = math.inf, 0
    for rule in rules:
        cost = controls.cost_of(expanded(signature, rule), "nearest", confirm=False).cost
        misses = 0 if cost + 1e-12 * abs(cost) < best else misses + 1
        best = min(best, cost)
        if misses == PATIENCE:
            break
    return best
