"""Costing all that stands beside a policy: the rivals given, and the simple rules that its model brings."""

import functools
import json
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from mdp_sr.evaluation.gaps import Gaps
from mdp_sr.evaluation.rivals import PATIENCE, Rival, RivalCost, least_cost
from mdp_sr.evaluation.solved import SolvedInstances
from mdp_sr.forms import Solution
from mdp_sr.forms.best_rule import all_seeing_cost, best_fixed_levels
from mdp_sr.forms.costing import PolicyEvaluator
from mdp_sr.formula import Formula
from mdp_sr.models import Model, model_of, outputs_of
from mdp_sr.policy.signature import Signature
from mdp_sr.policy.words import BEST_FIXED
from mdp_sr.runtime import ConvergenceWarning, InputError, warn
from mdp_sr.solver.batch import cached_map, map_instances
from mdp_sr.solver.build import model_errors

MOST_RULES = 1_000
"""A baseline with more rules than that counts as endless."""

Entry = TypeVar("Entry")
_signature: Callable[[Any], Signature] = functools.lru_cache(maxsize=16)(Signature.of_model)


def rival_costs(
    solved: SolvedInstances, rivals: Mapping[str, Rival], jobs: int | None, taken: Collection[str] = ()
) -> dict[str, list[RivalCost]]:
    """By label and instance: of the rivals, and of the model's baselines or else of one simple rule for all.

    Where a threshold is a curve, also of the best fixed threshold of each instance.
    """
    model, pairs = solved.model, solved.pairs
    simple = {} if model.baselines else default_baselines(model) if model.has_queues else _typical(solved)
    work = functools.partial(_costs, [*rivals.values(), *simple.values()])
    rows = map_instances("Costing the rivals", work, pairs, jobs) if rivals or simple else []
    columns = [list(column) for column in zip(*rows, strict=True)]
    own = dict(zip(simple, columns[len(rivals) :], strict=True))
    if model.baselines or _gets_best_fixed(model):
        found = cached_map("baselines", "Costing the baselines", _baseline_costs, solved.models, pairs, jobs)
        own |= {label: [RivalCost(*json.loads(str(part[label]))) for part in found] for label in found[0]}
    for label, costs in own.items():
        if tried := [each.stopped for each in costs if each.stopped]:
            warn_of_stop(label, " to ".join(map(str, sorted({min(tried), max(tried)}))))
    if _gets_best_fixed(model) and _declares_best_fixed(solved.models[0], own):
        del own[BEST_FIXED]
    return dict(zip(rivals, columns, strict=False)) | relabelled(own, [*rivals, *taken])


def relabelled(baselines: Mapping[str, Entry], taken: Collection[str]) -> dict[str, Entry]:
    """A model's baselines leave their labels to a user's rivals."""
    return {f"{label} (the model's)" if label in taken else label: each for label, each in baselines.items()}


def check_costs(
    costs: Mapping[str, list[RivalCost]], model: type[Model], rivals: Mapping[str, Rival]
) -> None:
    """Say where a user's rule has no cost, or one that may be too low. To have none at all is a mistake."""
    for label, column in costs.items():
        if not (is_rival := label in rivals and bool(rivals[label].text)) and label not in model.baselines:
            if label == BEST_FIXED and (count := sum(bool(c.cause) or not c.converged for c in column)):
                message = f"in {count:,} of {len(column):,} instances another fixed threshold may cost less"
                warn(f"{message}: the system is too large to rule out all levels", stacklevel=4)
            continue
        who, of_all = f"{'rival' if is_rival else 'baseline'} {label!r:.60}", f"of {len(column):,} instances"
        if len(causes := [each.cause for each in column if each.cause]) == len(column):
            raise InputError(f"{who}: {causes[0]}")
        if causes:
            message = (
                f"{who} fails in {len(causes):,} {of_all}, where its E_r counts as infinite: {causes[0]}"
            )
            warn(message, stacklevel=4)
        if is_rival and (count := sum(not each.converged and each.cost < np.inf for each in column)):
            message = f"the cost of {who} is not confirmed in {count:,} {of_all}, so it may be too low"
            warn(message, ConvergenceWarning, stacklevel=4)


def _costs(rivals: list[Rival], pair: tuple[Model, Solution]) -> list[RivalCost]:
    evaluator = PolicyEvaluator(pair[0], pair[1].truncation)
    return [rival.cost(evaluator) for rival in rivals]


def _baseline_costs(pair: tuple[Model, Solution]) -> dict[str, np.ndarray]:
    instance, solution = pair
    evaluator, costs = PolicyEvaluator(instance, solution.truncation), {}
    for label in [*instance.baselines, *([BEST_FIXED] if _gets_best_fixed(model_of(instance)) else [])]:
        try:
            if label in instance.baselines:
                rules, endless = listed_rules(instance, label)
                costs[label] = least_cost(evaluator, rules, "nearest", False, endless)
            else:
                costed = (search := best_fixed_levels(instance, solution)).costed
                costs[label] = RivalCost(costed.cost, costed.miss, not (costed.converged and search.gap))
        except InputError as error:
            costs[label] = RivalCost(cause=str(error))
    return {label: np.array(json.dumps(cost)) for label, cost in costs.items()}


def listed_rules(instance: Model, label: str) -> tuple[Iterator[dict[str, Formula]], bool]:
    """A baseline's rules, and whether it has more."""
    declared = instance.baselines[label]
    with model_errors(instance):
        rules = list(islice(declared(instance), MOST_RULES + 1)) if callable(declared) else [declared]
    return map(_signature(model_of(instance)).expanded, rules[:MOST_RULES]), len(rules) > MOST_RULES


def warn_of_stop(label: str, count: object) -> None:
    message = f"baseline {label!r} has over {MOST_RULES:,} rules, so it stopped after {count} of them"
    warn(f"{message}: a shorter list is tried in full", stacklevel=4)


def _gets_best_fixed(model: type[Model]) -> bool:
    return not model.has_queues and any(outputs_of(model).values()) and BEST_FIXED not in model.baselines


def _declares_best_fixed(instance: Model, costs: Mapping[str, list[RivalCost]]) -> bool:
    """Whether a baseline goes through fixed levels, and finds the best of them in every instance."""
    for label, declared in instance.baselines.items():
        own, best = ([each.cost for each in costs[key]] for key in (label, BEST_FIXED))
        if callable(declared) and np.allclose(own, best, 1e-7, 0):
            rules = islice(listed_rules(instance, label)[0], PATIENCE)
            if not any(instance.variables.keys() & f.names for rule in rules for f in rule.values()):
                return True
    return False


def default_baselines(model: type[Model]) -> dict[str, Rival]:
    """For a model with queues that declares none: the shortest queue, or the longest."""
    text = " + ".join(model.variables)
    return {f"index = {text}": Rival(_signature(model).expanded(text))}


def _typical(solved: SolvedInstances) -> dict[str, Rival]:
    """Each threshold fixed at the median of its optimal levels."""
    levels = {}
    for key, rows in solved.rows.items():
        weights = (rows["probability"] + 1e-12) * np.where(rows["kind"] == "forced", 1e-12, 1.0)
        levels[key] = str(int(np.quantile(rows["threshold"], 0.5, weights=weights, method="inverted_cdf")))
    label = "fixed at " + ", ".join(f"{key} = {level}" for key, level in levels.items())
    return {label: Rival(_signature(solved.model).expanded(levels))}


def all_seeing_gaps(solved: SolvedInstances, jobs: int | None) -> Gaps | None:
    """Of the optimum that a restricted reference stands in for, on the instances where it is confirmed."""
    if not all(solution.restricted for solution in solved.solutions):
        return None
    pairs = solved.pairs
    found = cached_map("bounds", "Solving with everything in sight", _bound, solved.models, pairs, jobs)
    (gaps,) = solved.gaps([[(part["cost"], 0.0) for part in found]])
    if (count := int(np.isnan(gaps.er).sum())) and count < len(pairs):
        message = f"the all-seeing optimum did not settle in {count:,} instances, and is shown without them"
        warn(message, ConvergenceWarning, stacklevel=3)
    return gaps.of(~np.isnan(gaps.er)) if count < len(pairs) else None


def _bound(pair: tuple[Model, Solution]) -> dict[str, np.ndarray]:
    return {"cost": np.array(all_seeing_cost(*pair))}
