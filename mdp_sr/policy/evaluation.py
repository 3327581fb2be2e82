"""E_r of a policy: its exact extra cost over the optimal policy, instance by instance."""

import functools
import math
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mdp_sr.dataset import load_design
from mdp_sr.forms import Solution
from mdp_sr.forms.controls import Controls
from mdp_sr.forms.form import VISITED
from mdp_sr.formula import Formula
from mdp_sr.models import Model, Rule
from mdp_sr.policy.baselines import baseline_ers
from mdp_sr.policy.ranges import ranges_of
from mdp_sr.policy.results import Evaluation, summarise
from mdp_sr.policy.solved import SolvedInstances
from mdp_sr.policy.threshold_policy import ThresholdPolicy
from mdp_sr.runtime import ConvergenceWarning, InputError, MdpSrWarning
from mdp_sr.solver.batch import map_instances
from mdp_sr.solver.methods import policy_iteration
from mdp_sr.solver.simulation import simulate_pair
from mdp_sr.solver.widening import Costing

YOUR_RULE = "your rule"


def evaluate(
    policy: ThresholdPolicy,
    design: Any = None,
    *,
    baseline: Rule | None = None,
    simulate: bool = False,
    seed: int = 0,
    jobs: int | None = None,
) -> Evaluation:
    """Cost a policy exactly, beside the model's baselines and, if given, your own `baseline` rule.

    `design` is a Design, a file, a mapping or a table of instances. By default a fitted policy is costed on
    its test instances, and a typed one on the model's whole design. Each truncation is widened until the
    policy's own cost settles; an unstable policy costs infinity. `simulate` checks the result by simulation.
    """
    model = policy.load_model()
    if is_own := design is None and bool(policy.test_instances):
        design = pd.DataFrame(policy.test_instances)
    loaded = load_design(model, design)
    instances = loaded.instances()
    if not is_own:  # What is known of the policy's own design does not describe this one.
        policy = replace(policy, design=None if loaded.listed else loaded.to_dict(), far=None)
    elif policy.far and baseline is not None:
        policy = replace(policy, far=policy.far.without(YOUR_RULE))
    if isinstance(design, pd.DataFrame) and len(design) == len(instances):
        instances.index = design.index
    rival = (
        None if baseline is None else ThresholdPolicy.from_formula(model, baseline, rounding=policy.rounding)
    )
    solved = SolvedInstances(model, instances, jobs)
    results = _run(policy, solved, seed if simulate else None, jobs)
    costs = np.array([result["cost"] for result in results])
    _warn_of_trouble(solved, pd.DataFrame(results))
    rival_costs = [np.array([result["cost"] for result in _run(rival, solved, None, jobs)])] if rival else []
    solved.reopen(np.array([costs, *rival_costs]))
    baselines = baseline_ers(solved, jobs)
    if rival:
        baselines = {YOUR_RULE: solved.er(rival_costs[0])} | baselines

    table = solved.instances.assign(optimal_cost=solved.optimal, cost=costs, er=solved.er(costs))
    table["threshold_error"], table["found"] = _threshold_errors(policy, solved)
    table["absolute_gap"] = np.abs(costs - solved.optimal)
    table["converged"] = solved.confirmed & [result["converged"] for result in results]
    measures = {
        (name, who): [values[name] for values in source]
        for name in solved.solutions[0].measures
        for who, source in (
            ("policy", [result["measures"] for result in results]),
            ("optimal", [solution.measures for solution in solved.solutions]),
        )
    }
    simulation = None
    if simulate:
        simulation = pd.DataFrame([result["simulation"] for result in results], table.index)
        simulation[["er", "er_low", "er_high"]] *= solved.per_cent[:, None]
    tested = replace(
        policy,
        er=summarise(table["er"].to_numpy()),
        baselines={label: summarise(er) for label, er in baselines.items()},
        ranges=ranges_of(policy.signature, policy.formulas.values(), solved.instances)
        | _state_ranges(solved),
        test_instances=solved.instances.to_dict("list"),
    )
    return Evaluation(
        tested,
        table,
        pd.DataFrame(baselines, table.index),
        pd.DataFrame(measures, table.index),
        simulation,
        solved.failures,
    )


def _run(
    policy: ThresholdPolicy, solved: SolvedInstances, seed: int | None, jobs: int | None
) -> list[dict[str, Any]]:
    if seed is not None and seed < 0:
        raise InputError(f"the seed must be 0 or more, got {seed}")
    work = functools.partial(_cost_instance, policy.expanded, policy.rounding, seed)
    tasks = list(enumerate(zip(solved.models, solved.solutions, strict=True)))
    return map_instances("Evaluating", work, tasks, jobs)


def _cost_instance(
    formulas: Mapping[str, Formula], rounding: str, seed: int | None, task: tuple[int, tuple[Model, Solution]]
) -> dict[str, Any]:
    position, (instance, solution) = task
    controls = Controls(instance, solution.box)
    costing = controls.cost_of(formulas, rounding)
    result: dict[str, Any] = {"cost": costing.cost, "converged": costing.converged}
    result["closed_classes"] = costing.outcome.closed_classes
    result["measures"] = costing.system.measures(costing.chosen, costing.outcome)
    if math.isinf(costing.cost):
        result["measures"] = dict.fromkeys(solution.measures, math.nan)
    if seed is not None:
        result["simulation"] = _simulate(costing, controls, solution, np.random.default_rng([seed, position]))
    return result


def _simulate(
    costing: Costing[Controls], solved_on: Controls, solution: Solution, rng: np.random.Generator
) -> dict[str, float]:
    columns = [name + end for name in ("cost", "optimal_cost", "er") for end in ("", "_low", "_high")]
    if math.isinf(costing.cost):
        return dict.fromkeys(columns, math.nan)
    system = costing.system
    best = policy_iteration(system.problem, system.carried(solution.levels, solved_on.space)).chosen
    estimates = simulate_pair(system.problem, costing.chosen, best, rng)
    return dict(zip(columns, np.ravel(estimates).tolist(), strict=True))


def _warn_of_trouble(solved: SolvedInstances, results: pd.DataFrame) -> None:
    costs, converged = results["cost"].to_numpy(), results["converged"].to_numpy()
    troubles = (
        (
            np.isinf(costs) & ~converged,
            ConvergenceWarning,
            "seems unstable: its cost does not settle on any box that fits, and counts as infinite",
        ),
        (np.isinf(costs) & converged, ConvergenceWarning, "may never end, so its total cost is infinite"),
        (
            ~np.isinf(costs) & ~converged,
            ConvergenceWarning,
            "has a cost that is not confirmed: no wider box fits, so it may be too low",
        ),
        (
            results["closed_classes"].to_numpy() > 1,
            MdpSrWarning,
            "has several closed classes: its cost is that from the start state",
        ),
    )
    for affected, category, cause in troubles:
        if affected.any():
            example = solved.models[int(np.argmax(affected))]
            message = (
                f"in {affected.sum()} of {len(costs)} instances, such as {example!r}, the policy {cause}"
            )
            warnings.warn(message, category, stacklevel=3)


def _threshold_errors(policy: ThresholdPolicy, solved: SolvedInstances) -> np.ndarray:
    """Per instance, in per cent: the relative error of the levels, and the share of them that are right."""
    sums = np.zeros((3, len(solved.models)))
    for key in policy.formulas:
        rows = solved.rows[key]
        level, best = policy.levels_at(key, rows), rows["threshold"].to_numpy()
        right = np.abs(level - rows["target"]) <= 0.5
        right |= ((rows["kind"] == "lower bound") & (level > best)) | (
            (rows["kind"] == "upper bound") & (level < best)
        )
        error = np.where(right | np.isnan(level), 0.0, np.abs(level - best) / np.maximum(np.abs(best), 1))
        weight = (rows["probability"] + 1e-200) * ((rows["kind"] != "forced") & ~np.isnan(level))
        sums += [np.bincount(rows["instance"], weight * term, sums.shape[1]) for term in (error, right, 1.0)]
    return 100 * sums[:2] / np.where(sums[2] > 0, sums[2], np.nan)


def _state_ranges(solved: SolvedInstances) -> dict[str, tuple[float, float]]:
    """How far the unbounded variables of each curve were seen to go."""
    ranges = {}
    for key, over in solved.outputs.items():
        for name in over:
            variable = solved.model.variables[name]
            if None in (variable.low, variable.high):
                rows = solved.rows[key]
                visited = rows[name][rows["probability"] >= min(VISITED, rows["probability"].max())]
                ranges[name] = (float(visited.min()), float(visited.max()))
    return ranges
