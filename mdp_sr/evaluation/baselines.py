"""The simple rules that a formula has to beat."""

import functools
import math
import warnings
from collections.abc import Callable, Mapping
from itertools import islice
from typing import Any

import numpy as np

from mdp_sr.evaluation.evaluator import GapEvaluator
from mdp_sr.evaluation.gaps import Gaps
from mdp_sr.evaluation.solved import SolvedInstances, expanded
from mdp_sr.forms import Solution
from mdp_sr.forms.best_rule import all_seeing_cost, best_fixed_levels
from mdp_sr.forms.costing import PolicyEvaluator
from mdp_sr.models import Model, Rule, model_of, outputs_of
from mdp_sr.policy.policy import Policy
from mdp_sr.policy.signature import Signature
from mdp_sr.policy.words import BEST_FIXED, GPLEARN, YOUR_RULE
from mdp_sr.runtime import ConvergenceWarning, InputError, MdpSrWarning
from mdp_sr.solver.batch import cached_map
from mdp_sr.solver.build import model_errors

MOST_RULES, PATIENCE = 1_000, 5
"""A baseline with more rules than that counts as endless. It is followed until this many are no better."""

_signature: Callable[[Any], Signature] = functools.lru_cache(maxsize=16)(Signature.of_model)


def rivals_of(policy: Policy, baseline: Rule | None = None) -> dict[str, Rule]:
    """By label, the rules that stand beside a policy and are not its model's: the user's and gplearn's."""
    rivals = {} if baseline is None else {YOUR_RULE: baseline}
    if policy.gplearn_formulas:
        rivals[GPLEARN] = policy.gplearn_formulas
    return rivals


def baseline_gaps(solved: SolvedInstances, jobs: int | None, *, strict: bool = True) -> dict[str, Gaps]:
    """E_r per instance of the model's baselines or, if it has none, of one fixed threshold for all.

    Where a threshold is a curve, also of the best fixed threshold of each instance.
    A baseline that fails on an instance is an InputError if `strict`, and otherwise NaN there.
    """
    model, gaps = solved.model, {}
    if not model.baselines:
        rules = default_baselines(model) if model.has_queues else _typical_levels(solved)
        gaps = dict(
            zip(rules, GapEvaluator(model, solved.instances, jobs=jobs).gaps(rules.values()), strict=True)
        )
    if not (labels := [*model.baselines, *([BEST_FIXED] if _gets_best_fixed(model) else [])]):
        return gaps
    pairs = list(zip(solved.models, solved.solutions, strict=True))
    costs = cached_map("baselines", "Costing the baselines", _baseline_costs, solved.models, pairs, jobs)
    table = {
        label: np.array([_cost(label, part[label], strict and label in model.baselines) for part in costs])
        for label in labels
    }
    for label, rows in table.items():
        if (tried := rows[rows[:, 2] > 0, 2].astype(int)).size:
            span = " to ".join(map(str, sorted({tried.min(), tried.max()})))
            warn_of_stop(label, f"after {span} of them")
    if _gets_best_fixed(model) and _declares_best_fixed(solved.models[0], table):
        del table[BEST_FIXED]
    return gaps | dict(zip(table, solved.gaps(np.array(list(table.values()))[..., :2]), strict=True))


def _gets_best_fixed(model: type[Model]) -> bool:
    return not model.has_queues and any(outputs_of(model).values()) and BEST_FIXED not in model.baselines


def _declares_best_fixed(instance: Model, costs: Mapping[str, np.ndarray]) -> bool:
    """Whether a baseline goes through fixed levels, and finds the best of them in every instance."""
    signature = _signature(model_of(instance))
    for label, declared in instance.baselines.items():
        if callable(declared) and np.allclose(costs[label][:, 0], costs[BEST_FIXED][:, 0], 1e-7, 0):
            rules = (expanded(signature, rule) for rule in listed_rules(instance, declared)[0][:PATIENCE])
            if not any(signature.variables.keys() & f.names for rule in rules for f in rule.values()):
                return True
    return False


def default_baselines(model: type[Model]) -> dict[str, Rule]:
    """For a model with queues that declares none: the shortest queue, or the longest."""
    text = " + ".join(model.variables)
    return {f"index = {text}": text}


def all_seeing_gaps(solved: SolvedInstances, jobs: int | None) -> Gaps | None:
    """Of the optimum that a restricted reference stands in for, on the instances where it is confirmed."""
    if not all(solution.restricted for solution in solved.solutions):
        return None
    pairs = list(zip(solved.models, solved.solutions, strict=True))
    found = cached_map("bounds", "Solving with everything in sight", _bound, solved.models, pairs, jobs)
    (gaps,) = solved.gaps(np.array([[(part["cost"], 0.0) for part in found]]))
    if (count := int(np.isnan(gaps.er).sum())) and count < len(pairs):
        message = f"the all-seeing optimum did not settle in {count:,} instances, and is shown without them"
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    return gaps.of(~np.isnan(gaps.er)) if count < len(pairs) else None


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
    evaluator, costs = PolicyEvaluator(instance, solution.truncation), {}
    for label, declared in instance.baselines.items():
        try:
            costs[label] = np.array(_best_cost(evaluator, declared))
        except InputError as error:
            costs[label] = np.array(str(error))
    if _gets_best_fixed(model_of(instance)):
        try:
            costed = best_fixed_levels(instance, solution)
            costs[BEST_FIXED] = np.array([costed.cost, costed.miss, 0])
        except InputError as error:
            costs[BEST_FIXED] = np.array(str(error))
    return costs


def _cost(label: str, cost_or_cause: np.ndarray, strict: bool) -> np.ndarray:
    if cost_or_cause.dtype.kind != "U":
        return cost_or_cause
    if strict:
        raise InputError(f"baseline {label!r}: {cost_or_cause}")
    return np.array([math.nan, math.nan, 0])


def listed_rules(instance: Model, declared: Any) -> tuple[list[Rule], bool]:
    """A baseline's rules, and whether it has more."""
    with model_errors(instance):
        rules = list(islice(declared(instance), MOST_RULES + 1)) if callable(declared) else [declared]
    return rules[:MOST_RULES], len(rules) > MOST_RULES


def warn_of_stop(label: str, where: str) -> None:
    message = f"baseline {label!r} has over {MOST_RULES:,} rules, so it stopped {where}"
    warnings.warn(f"{message}: a shorter list is tried in full", MdpSrWarning, stacklevel=4)


def _best_cost(evaluator: PolicyEvaluator, declared: Any) -> tuple[float, float, int]:
    """The cost and the miss of the cheapest of the rules that come nearest to keeping the limits.

    With how many were tried, if that is not all of them, and otherwise 0.
    """
    signature = _signature(model_of(evaluator.instance))
    rules, endless = listed_rules(evaluator.instance, declared)
    best, result, last_gain = (math.inf, math.inf), (math.inf, math.inf), 0
    for count, rule in enumerate(rules, 1):
        costed = evaluator.of(expanded(signature, rule), "nearest", confirm=False)
        violation, cost = float(costed.misses.max(initial=0)), costed.cost
        if (violation, cost + 1e-12 * abs(cost)) < best:
            last_gain = count
        if (violation, cost) <= best:
            best, result = (violation, cost), (cost, costed.miss)
        if endless and count in (last_gain + PATIENCE, MOST_RULES):
            return *result, count
    return *result, 0
