"""E_r of a policy: its exact extra cost over the optimal policy, instance by instance."""

import functools
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mdp_sr.dataset import load_design
from mdp_sr.dataset.queue_design import QUEUES
from mdp_sr.evaluation.baselines import all_seeing_gaps, check_costs, rival_costs
from mdp_sr.evaluation.remembered import Record, remembered
from mdp_sr.evaluation.results import Evaluation
from mdp_sr.evaluation.rivals import Rival, read_rivals, with_gplearn
from mdp_sr.evaluation.solved import SolvedInstances
from mdp_sr.evaluation.threshold_errors import ThresholdErrors
from mdp_sr.forms import Solution
from mdp_sr.forms.costing import PolicyCost, PolicyEvaluator
from mdp_sr.forms.form import VISITED, to_level
from mdp_sr.formula import Formula
from mdp_sr.models import Model, Rule
from mdp_sr.policy.comparison import recorded
from mdp_sr.policy.front import texts_of
from mdp_sr.policy.policy import Policy, ThresholdPolicy
from mdp_sr.policy.ranges import ranges_of
from mdp_sr.policy.words import YOUR_RULE
from mdp_sr.runtime import ConvergenceWarning, InputError, MdpSrWarning, warn, whole_number
from mdp_sr.simulation.on_tables import simulate_pair
from mdp_sr.solver.batch import instances_of, map_instances
from mdp_sr.solver.methods import policy_iteration
from mdp_sr.solver.space import space_of

_MOST_QUEUES = 5
_UNSTABLE = "seems unstable: its cost does not settle on any truncation that fits, and counts as infinite"
_UNCONFIRMED = "has a cost that is not confirmed: no wider truncation fits, so it may be too low"
_SEVERAL_CLASSES = "has several closed classes: its cost is that from the start state"


def evaluate(
    policy: ThresholdPolicy,
    design: Any = None,
    *,
    rivals: Mapping[str, Any] | None = None,
    baseline: Rule | None = None,
    simulate: bool = False,
    seed: int = 0,
    jobs: int | None = None,
) -> Evaluation:
    """Cost a policy exactly, beside your rivals, the model's baselines and gplearn's formula.

    Each truncation is widened until the cost settles. An unstable rule costs infinity.

    Parameters
    ----------
    policy : ThresholdPolicy
    design : Design or its source, optional
        By default a fitted policy's test instances, or else the model's whole design.
    rivals : mapping, optional
        By label: formula text, `{threshold: text}`, a policy or its file, a `Tuned` family, or a function
        `f(instance, s)` that returns the levels in the states `s`.
    baseline : str or {threshold: str}, optional
        One more rival, labelled "your rule".
    simulate
        Also simulate the policy and the optimal one, in 20 runs of 50,000 steps, for 95% intervals.
    seed
        Of that simulation.
    jobs : int, default all cores

    Returns
    -------
    Evaluation

    Examples
    --------
    >>> policy = mdp_sr.ThresholdPolicy.from_formula("n-policy", "5")
    >>> design = {"vary": {"lam": 0.5, "mu": 1, "h": 1, "K": 50}}  # N costs (N + 1)/2 + 12.5/N.
    >>> round(mdp_sr.evaluate(policy, design, rivals={"four": "4"}).baselines["four"]["mean"], 2)
    2.27
    """
    model, seed = policy.load_model(), whole_number("seed", seed, 0)
    given = read_rivals(model, rivals, baseline, policy.rounding)
    if is_own := design is None and bool(policy.test_instances):
        design = pd.DataFrame(policy.test_instances)
    loaded = load_design(model, design)
    instances = loaded.instances()
    if is_too_large(policy, loaded):
        raise InputError(f"more than {_MOST_QUEUES} queues are too many to solve: use simulate")
    if not is_own:  # What is known of the policy's own design does not describe this one.
        policy = replace(policy, design=None if loaded.listed else loaded.to_dict(), far=None)
    if isinstance(design, pd.DataFrame) and len(design) == len(instances):
        instances.index = design.index
    # On its own instances, the rivals of its last test keep their figures.
    texts = {YOUR_RULE: "as in the fit"} | recorded(policy, "rivals", str)
    saved = policy.baselines if is_own and policy.model == model.name else {}
    kept = [label for label in saved if label in texts and label not in given]
    every = with_gplearn(given, policy)
    measure = functools.partial(_measured, policy, every, kept, instances, seed if simulate else None, jobs)
    question = [texts_of(policy.expanded), policy.rounding, repr(every), kept, instances.to_dict("list")]
    repeatable = not simulate and all(rival.is_formula for rival in given.values())
    found = remembered(model, question, measure) if repeatable else measure()

    index = instances.index[found["solved"]]
    solved = pd.DataFrame(
        [each.values for each in instances_of(model, instances.iloc[found["solved"]])], index
    )
    ers = pd.DataFrame(found["baseline_table"], index)
    failed = {key: count for key, count in recorded(policy, "failed_rivals", int).items() if key in kept}
    failed |= {label: int(count) for label, count in (~np.isfinite(ers)).sum().items() if count}
    texts = {label: texts[label] for label in kept} | {label: rival.text for label, rival in given.items()}
    tested = replace(
        policy,
        er=found["er"],
        baselines={label: policy.baselines[label] for label in kept} | found["baselines"],
        all_seeing=found["all_seeing"],
        far=policy.far and policy.far.without(given),
        ranges=ranges_of(policy.signature, policy.formulas.values(), solved)
        | {name: (low, high) for name, (low, high) in found["state_ranges"].items()},
        test_instances=solved.to_dict("list"),
        provenance=policy.provenance | {"rivals": texts, "failed_rivals": failed},
    )
    measures, constants = (
        pd.DataFrame({(first, second): values for first, second, values in found[key]}, index)
        for key in ("measures", "constants")
    )
    simulation = pd.DataFrame(found["simulation"], index) if simulate else None
    failures = {instances.index[position]: cause for position, cause in found["failures"].items()}
    table = solved.assign(**found["table"])
    return Evaluation(
        tested, table, ers, measures, constants, simulation, failures, found["wrong_thresholds"]
    )


def _measured(
    policy: ThresholdPolicy,
    rivals: Mapping[str, Rival],
    taken: list[str],
    instances: pd.DataFrame,
    seed: int | None,
    jobs: int | None,
) -> Record:
    """All that takes the solver, as plain data. An instance is known by its position."""
    solved = SolvedInstances(policy.load_model(), instances.reset_index(drop=True), jobs)
    work = functools.partial(_cost_instance, policy.expanded, policy.rounding, seed)
    results = pd.DataFrame(map_instances("Evaluating", work, list(enumerate(solved.pairs)), jobs))
    _warn_of_trouble(solved, results)
    others = rival_costs(solved, rivals, jobs, taken)
    check_costs(others, solved.model, rivals)
    own, *rest = solved.gaps([results[["cost", "miss"]].to_numpy(), *others.values()])
    baselines, all_seeing = dict(zip(others, rest, strict=True)), all_seeing_gaps(solved, jobs)
    costs, errors = results["cost"].to_numpy(), ThresholdErrors(policy, solved)

    table = {"optimal_cost": solved.optimal, "cost": costs, "er": own.er}
    if own.miss is not None:
        table["miss"] = 100 * own.miss
    table["threshold_error"], table["found"] = errors.error, errors.found
    table["absolute_gap"] = np.abs(costs - solved.optimal)
    table["converged"] = solved.confirmed & results["converged"].to_numpy()
    sources = {"policy": results["measures"], "optimal": [solution.measures for solution in solved.solutions]}
    simulation = pd.DataFrame([] if seed is None else results["simulation"].tolist())
    if seed is not None:
        simulation[["er", "er_low", "er_high"]] *= solved.per_cent[:, None]
    return {
        "solved": solved.instances.index.tolist(),
        "failures": solved.failures,
        "table": table,
        "er": own.summary(),
        "baseline_table": {label: gaps.er for label, gaps in baselines.items()},
        "baselines": {label: gaps.summary() for label, gaps in baselines.items()},
        "all_seeing": all_seeing.summary() if all_seeing else None,
        "measures": [
            (name, who, [values[name] for values in source])
            for name in solved.solutions[0].measures
            for who, source in sources.items()
        ],
        "constants": [
            (label, name, [rival.point(each).get(name, math.nan) for each in others[label]])
            for label, rival in rivals.items()
            for name in rival.constants
        ],
        "simulation": simulation.to_dict("list"),
        "wrong_thresholds": errors.wrong,
        "state_ranges": _state_ranges(solved),
    }


def is_too_large(policy: Policy, design: Any) -> bool:
    """Whether a design has so many queues that it can only be simulated."""
    if design is None or not policy.signature.each:
        return False
    return load_design(policy.load_model(), design).vary[QUEUES].high > _MOST_QUEUES


def _is_optimal(formulas: Mapping[str, Formula], rounding: str, instance: Model, solution: Solution) -> bool:
    """Whether the policy is the very one that solving has costed and confirmed. A curve hardly ever is."""
    return not (solution.notes or solution.restricted) and all(
        not curve.over
        and list(curve.kind) == ["exact"]
        and to_level(formulas[key].evaluate(instance.values), rounding) == curve.level[0]
        for key, curve in solution.curves.items()
    )


def _cost_instance(
    formulas: Mapping[str, Formula], rounding: str, seed: int | None, task: tuple[int, tuple[Model, Solution]]
) -> dict[str, Any]:
    position, (instance, solution) = task
    result = {"cost": solution.cost, "miss": math.nan, "converged": True, "measures": solution.measures}
    if seed is None and _is_optimal(formulas, rounding, instance, solution):  # A simulation needs its tables.
        return result | {"closed_classes": 1}
    costed = (evaluator := PolicyEvaluator(instance, solution.truncation)).of(formulas, rounding)
    result = {key: getattr(costed, key) for key in result}
    if seed is not None:
        result["simulation"] = _simulate(evaluator, costed, solution, np.random.default_rng([seed, position]))
    return result | {"closed_classes": costed.finest.outcome.closed_classes}


def _simulate(
    evaluator: PolicyEvaluator, costed: PolicyCost, solution: Solution, rng: np.random.Generator
) -> dict[str, float]:
    columns = [name + end for name in ("cost", "optimal_cost", "er") for end in ("", "_low", "_high")]
    if math.isinf(costed.cost):
        return dict.fromkeys(columns, math.nan)
    system, source = costed.finest.system, space_of(solution.truncation)
    if solution.restricted:
        best = system.decisions(evaluator.spread(solution.levels, source, system))
    else:
        best = policy_iteration(system.problem, system.carried(solution.levels, source)).chosen
    estimates = simulate_pair(system.problem, costed.finest.chosen, best, rng)
    return dict(zip(columns, np.ravel(estimates).tolist(), strict=True))


def _warn_of_trouble(solved: SolvedInstances, results: pd.DataFrame) -> None:
    infinite, converged = np.isinf(results["cost"]), results["converged"]
    troubles = {
        _UNSTABLE: infinite & ~converged,
        "may never end, so its total cost is infinite": infinite & converged,
        _UNCONFIRMED: ~infinite & ~converged,
        _SEVERAL_CLASSES: results["closed_classes"] > 1,
    }
    for cause, affected in troubles.items():
        if affected.any():
            example = solved.models[affected.argmax()]
            where = f"in {affected.sum()} of {len(results)} instances, such as {example!r}"
            category = MdpSrWarning if cause == _SEVERAL_CLASSES else ConvergenceWarning
            warn(f"{where}, the policy {cause}", category, stacklevel=4)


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
                if solved.model.has_queues and isinstance(variable.low, int):
                    # The rows are the states with a choice, which an empty queue may never offer.
                    ranges[name] = (float(variable.low), ranges[name][1])
    return ranges
