"""The simple rules that a formula has to beat."""

import functools
import math
import warnings
from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from typing import Any

import numpy as np

from mdp_sr.evaluation.fixed_levels import best_fixed_levels
from mdp_sr.evaluation.judge import Judge
from mdp_sr.evaluation.marks import Marks
from mdp_sr.evaluation.solved import SolvedInstances, expanded
from mdp_sr.forms import Solution
from mdp_sr.forms.best_rule import all_seeing_cost
from mdp_sr.forms.costing import Coster
from mdp_sr.models import Model, Rule, model_of, outputs_of
from mdp_sr.policy.base import Policy
from mdp_sr.policy.signature import Signature
from mdp_sr.policy.words import BEST_FIXED, GPLEARN, YOUR_RULE
from mdp_sr.runtime import ConvergenceWarning, InputError
from mdp_sr.solver.batch import cached_map
from mdp_sr.solver.build import model_errors

PATIENCE = 5
"""A baseline that yields rules is followed until this many in a row have been no better."""

_signature: Callable[[Any], Signature] = functools.lru_cache(maxsize=16)(Signature.of_model)


def rivals_of(policy: Policy, baseline: Rule | None = None) -> dict[str, Rule]:
    """By label, the rules that stand beside a policy and are not its model's: the user's and gplearn's."""
    rivals = {} if baseline is None else {YOUR_RULE: baseline}
    if policy.gplearn_formulas:
        rivals[GPLEARN] = policy.gplearn_formulas
    return rivals


def baseline_marks(solved: SolvedInstances, jobs: int | None, *, strict: bool = True) -> dict[str, Marks]:
    """E_r per instance of the model's baselines or, if it has none, of one fixed threshold for all.

    Where a threshold is a curve, also of the best fixed threshold of each instance.
    A baseline that fails on an instance is an InputError if `strict`, and otherwise NaN there.
    """
    model, marks = solved.model, {}
    if not model.baselines:
        rules = default_baselines(model) if model.has_queues else _typical_levels(solved)
        marks = dict(zip(rules, Judge(model, solved.instances, jobs=jobs).marks(rules.values()), strict=True))
    if not (labels := [*model.baselines, *([BEST_FIXED] if _gets_best_fixed(model) else [])]):
        return marks
    pairs = list(zip(solved.models, solved.solutions, strict=True))
    costs = cached_map("baselines", "Costing the baselines", _baseline_costs, solved.models, pairs, jobs)
    table = {
        label: np.array([_cost(label, part[label], strict and label in model.baselines) for part in costs])
        for label in labels
    }
    if _gets_best_fixed(model) and _declares_best_fixed(solved.models[0], table):
        del table[BEST_FIXED]
    return marks | dict(zip(table, solved.marks(np.array(list(table.values()))), strict=True))


def _gets_best_fixed(model: type[Model]) -> bool:
    return not model.has_queues and any(outputs_of(model).values()) and BEST_FIXED not in model.baselines


def _declares_best_fixed(instance: Model, costs: Mapping[str, np.ndarray]) -> bool:
    """Whether a baseline goes through fixed levels, and finds the best of them in every instance."""
    signature = _signature(model_of(instance))
    for label, declared in instance.baselines.items():
        if callable(declared) and np.allclose(costs[label][:, 0], costs[BEST_FIXED][:, 0], 1e-7, 0):
            rules = (expanded(signature, rule) for rule in islice(rules_of(instance, declared), PATIENCE))
            if not any(signature.variables.keys() & f.names for rule in rules for f in rule.values()):
                return True
    return False


def default_baselines(model: type[Model]) -> dict[str, Rule]:
    """For a model with queues that declares none: the shortest queue, or the longest."""
    text = " + ".join(model.variables)
    return {f"index = {text}": text}


def all_seeing_marks(solved: SolvedInstances, jobs: int | None) -> Marks | None:
    """Of the optimum that a restricted reference stands in for, on the instances where it is confirmed."""
    if not all(solution.restricted for solution in solved.solutions):
        return None
    pairs = list(zip(solved.models, solved.solutions, strict=True))
    found = cached_map("bounds", "Solving with everything in sight", _bound, solved.models, pairs, jobs)
    (marks,) = solved.marks(np.array([[(part["cost"], 0.0) for part in found]]))
    if (count := int(np.isnan(marks.er).sum())) and count < len(pairs):
        message = f"the all-seeing optimum did not settle in {count:,} instances, and is shown without them"
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    return marks.of(~np.isnan(marks.er)) if count < len(pairs) else None


def _bound(pair: tuple[Model, Solution]) -> dict[str, np.ndarray]:
    return {"cost": np.array(all_seeing_cost(*pair))}


def _typical_levels(solved: SolvedInstances) -> dict[str, Rule]:
    levels = {}
    for key, rows in solved.rows.items():
        weights = (rows["probability"] + 1e-12) * np.where(rows["kind"] == "forced", 1e-12, 1.0)
        levels[key] = str(int(np.quantile(rows["threshold"], 0.5, weights=weights, method="inverted_cdf")))
    return {"fixed at " + ", ".join(f"{key} = {level}" for key, level in levels.items()): levels}


def _baseline_costs(pair: tuple[Model, Solution]) -> dict[str, np.ndarray]:
    instance, solution = pair
    coster, costs = Coster(instance, solution.box), {}
    for label, declared in instance.baselines.items():
        try:
            costs[label] = np.array(_best_cost(coster, rules_of(instance, declared)))
        except InputError as error:
            costs[label] = np.array(str(error))
    if _gets_best_fixed(model_of(instance)):
        try:
            verdict = best_fixed_levels(coster, solution, _signature(model_of(instance)).outputs)
            costs[BEST_FIXED] = np.array([verdict.cost, verdict.miss])
        except InputError as error:
            costs[BEST_FIXED] = np.array(str(error))
    return costs


def _cost(label: str, cost_or_cause: np.ndarray, strict: bool) -> np.ndarray:
    if cost_or_cause.dtype.kind != "U":
        return cost_or_cause
    if strict:
        raise InputError(f"baseline {label!r}: {cost_or_cause}")
    return np.full(2, math.nan)


def rules_of(instance: Model, declared: Any) -> Iterable[Rule]:
    with model_errors(instance):
        yield from declared(instance) if callable(declared) else [declared]


def _best_cost(coster: Coster, rules: Iterable[Rule]) -> tuple[float, float]:
    """The cost and the miss of the cheapest of the rules that come nearest to keeping the limits."""
    signature = _signature(model_of(coster.instance))
    best, result, no_better = (math.inf, math.inf), (math.inf, math.inf), 0
    for rule in rules:
        verdict = coster.of(expanded(signature, rule), "nearest", confirm=False)
        violation, cost = float(verdict.misses.max(initial=0)), verdict.cost
        no_better = 0 if (violation, cost + 1e-12 * abs(cost)) < best else no_better + 1
        if (violation, cost) <= best:
            best, result = (violation, cost), (cost, verdict.miss)
        if no_better == PATIENCE:
            break
    return result
