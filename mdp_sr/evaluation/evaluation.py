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
from mdp_sr.dataset.queue_design import QUEUES
from mdp_sr.evaluation.baselines import all_seeing_gaps, baseline_gaps, rivals_of
from mdp_sr.evaluation.remembered import Record, remembered
from mdp_sr.evaluation.results import Evaluation
from mdp_sr.evaluation.solved import SolvedInstances, expanded
from mdp_sr.evaluation.threshold_errors import ThresholdErrors
from mdp_sr.forms import Solution
from mdp_sr.forms.costing import PolicyCost, PolicyEvaluator
from mdp_sr.forms.form import VISITED, to_level
from mdp_sr.formula import Formula
from mdp_sr.models import Model, Rule
from mdp_sr.policy.front import texts_of
from mdp_sr.policy.policy import Policy, ThresholdPolicy
from mdp_sr.policy.ranges import ranges_of
from mdp_sr.policy.words import YOUR_RULE
from mdp_sr.runtime import ConvergenceWarning, InputError, MdpSrWarning
from mdp_sr.simulation.on_tables import simulate_pair
from mdp_sr.solver.batch import instances_of, map_instances
from mdp_sr.solver.methods import policy_iteration
from mdp_sr.solver.space import space_of

_MOST_QUEUES = 5

_Formulas = Mapping[str, Formula]


def evaluate(
    policy: ThresholdPolicy,
    design: Any = None,
    *,
    baseline: Rule | None = None,
    simulate: bool = False,
    seed: int = 0,
    jobs: int | None = None,
) -> Evaluation:
    """Cost a policy exactly, beside the model's baselines, gplearn's formula and your own `baseline` rule.

    `design` is a Design, a file, a mapping or a table of instances. By default a fitted policy is costed on
    its test instances, and a typed one on the model's whole design. Each truncation is widened until the
    policy's own cost settles; an unstable policy costs infinity. `simulate` checks the result by simulation.
    """
    model = policy.load_model()
    if is_own := design is None and bool(policy.test_instances):
        design = pd.DataFrame(policy.test_instances)
    loaded = load_design(model, design)
    instances = loaded.instances()
    if is_too_large(policy, loaded):
        raise InputError(f"more than {_MOST_QUEUES} queues are too many to solve: use simulate")
    if not is_own:  # What is known of the policy's own design does not describe this one.
        policy = replace(policy, design=None if loaded.listed else loaded.to_dict(), far=None)
    elif policy.far and baseline is not None:
        policy = replace(policy, far=policy.far.without(YOUR_RULE))
    if isinstance(design, pd.DataFrame) and len(design) == len(instances):
        instances.index = design.index
    rivals = {label: expanded(policy.signature, rule) for label, rule in rivals_of(policy, baseline).items()}
    measure = functools.partial(_measured, policy, rivals, instances, seed if simulate else None, jobs)
    rules = [(label, texts_of(rule)) for label, rule in [("", policy.expanded), *rivals.items()]]
    question = [rules, policy.rounding, instances.to_dict("list")]
    found = measure() if simulate else remembered(model, question, measure)

    index = instances.index[found["solved"]]
    solved = pd.DataFrame(
        [each.values for each in instances_of(model, instances.iloc[found["solved"]])], index
    )
    tested = replace(
        policy,
        er=found["er"],
        baselines=found["baselines"],
        all_seeing=found["all_seeing"],
        ranges=ranges_of(policy.signature, policy.formulas.values(), solved)
        | {name: (low, high) for name, (low, high) in found["state_ranges"].items()},
        test_instances=solved.to_dict("list"),
    )
    return Evaluation(
        tested,
        solved.assign(**found["table"]),
        pd.DataFrame(found["baseline_table"], index),
        pd.DataFrame({(name, who): values for name, who, values in found["measures"]}, index),
        pd.DataFrame(found["simulation"], index) if simulate else None,
        {instances.index[position]: cause for position, cause in found["failures"].items()},
        found["wrong_thresholds"],
    )


def _measured(
    policy: ThresholdPolicy,
    rivals: Mapping[str, _Formulas],
    instances: pd.DataFrame,
    seed: int | None,
    jobs: int | None,
) -> Record:
    """All that takes the solver, as plain data. An instance is known by its position."""
    solved = SolvedInstances(policy.load_model(), instances.reset_index(drop=True), jobs)
    results = _run(policy, rivals, solved, seed, jobs)
    _warn_of_trouble(solved, results)
    pairs = np.array([[(result["cost"], result["miss"]), *result["rivals"]] for result in results])
    pairs = pairs.swapaxes(0, 1)
    solved.reopen(pairs[..., 0])
    baselines = baseline_gaps(solved, jobs)
    costs, (own, *others) = pairs[0, :, 0], solved.gaps(pairs)
    baselines = dict(zip(rivals, others, strict=True)) | baselines
    all_seeing = all_seeing_gaps(solved, jobs)
    errors = ThresholdErrors(policy, solved)

    table = {"optimal_cost": solved.optimal, "cost": costs, "er": own.er}
    if own.miss is not None:
        table["miss"] = 100 * own.miss
    table["threshold_error"], table["found"] = errors.error, errors.found
    table["absolute_gap"] = np.abs(costs - solved.optimal)
    table["converged"] = solved.confirmed & [result["converged"] for result in results]
    measures = [
        (name, who, [values[name] for values in source])
        for name in solved.solutions[0].measures
        for who, source in (
            ("policy", [result["measures"] for result in results]),
            ("optimal", [solution.measures for solution in solved.solutions]),
        )
    ]
    simulation = None
    if seed is not None:
        frame = pd.DataFrame([result["simulation"] for result in results])
        frame[["er", "er_low", "er_high"]] *= solved.per_cent[:, None]
        simulation = frame.to_dict("list")
    return {
        "solved": solved.instances.index.tolist(),
        "failures": solved.failures,
        "table": table,
        "er": own.summary(),
        "baseline_table": {label: gaps.er for label, gaps in baselines.items()},
        "baselines": {label: gaps.summary() for label, gaps in baselines.items()},
        "all_seeing": all_seeing.summary() if all_seeing else None,
        "measures": measures,
        "simulation": simulation,
        "wrong_thresholds": errors.wrong,
        "state_ranges": _state_ranges(solved),
    }


def is_too_large(policy: Policy, design: Any) -> bool:
    """Whether a design has so many queues that it can only be simulated."""
    if design is None or not policy.signature.each:
        return False
    return load_design(policy.load_model(), design).vary[QUEUES].high > _MOST_QUEUES


def _run(
    policy: ThresholdPolicy,
    rivals: Mapping[str, _Formulas],
    solved: SolvedInstances,
    seed: int | None,
    jobs: int | None,
) -> list[dict[str, Any]]:
    if seed is not None and seed < 0:
        raise InputError(f"the seed must be 0 or more, got {seed}")
    work = functools.partial(_cost_instance, policy.expanded, rivals, policy.rounding, seed)
    # A simulation needs the policy's own tables.
    optimal = _is_optimal(policy, solved) & (seed is None)
    tasks = list(enumerate(zip(solved.models, solved.solutions, optimal.tolist(), strict=True)))
    return map_instances("Evaluating", work, tasks, jobs)


def _is_optimal(policy: ThresholdPolicy, solved: SolvedInstances) -> np.ndarray:
    """Where the policy is the very one that solving has costed and confirmed. A curve hardly ever is."""
    if any(solved.outputs.values()):
        return np.zeros(len(solved.models), bool)
    same = np.array([not (solution.notes or solution.restricted) for solution in solved.solutions])
    for key, formula in policy.expanded.items():
        curves = [solution.curves[key] for solution in solved.solutions]
        best = [curve.level[0] if list(curve.kind) == ["exact"] else math.nan for curve in curves]
        same &= to_level(formula.evaluate(solved.instances), policy.rounding) == best
    return same


def _cost_instance(
    formulas: _Formulas,
    rivals: Mapping[str, _Formulas],
    rounding: str,
    seed: int | None,
    task: tuple[int, tuple[Model, Solution, bool]],
) -> dict[str, Any]:
    position, (instance, solution, is_optimal) = task
    result = {"cost": solution.cost, "miss": math.nan, "converged": True, "measures": solution.measures}
    result |= {"closed_classes": 1, "rivals": []}
    if is_optimal and not rivals:
        return result
    evaluator = PolicyEvaluator(instance, solution.truncation)
    if not is_optimal:
        costed = evaluator.of(formulas, rounding)
        result |= {key: getattr(costed, key) for key in ("cost", "miss", "converged", "measures")}
        result["closed_classes"] = costed.finest.outcome.closed_classes
        if seed is not None:
            rng = np.random.default_rng([seed, position])
            result["simulation"] = _simulate(evaluator, costed, solution, rng)
    result["rivals"] = [_rival_cost(evaluator, label, rule, rounding) for label, rule in rivals.items()]
    return result


def _rival_cost(
    evaluator: PolicyEvaluator, label: str, formulas: _Formulas, rounding: str
) -> tuple[float, float]:
    """The cost and the miss. Only the user's own rule is theirs to mend, so another that fails gives NaN."""
    try:
        costed = evaluator.of(formulas, rounding, confirm=label == YOUR_RULE)
    except InputError:
        if label == YOUR_RULE:
            raise
        return math.nan, math.nan
    return costed.cost, costed.miss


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


def _warn_of_trouble(solved: SolvedInstances, results: list[dict[str, Any]]) -> None:
    costs, converged, classes = (
        np.array([result[key] for result in results]) for key in ("cost", "converged", "closed_classes")
    )
    troubles = (
        (
            np.isinf(costs) & ~converged,
            ConvergenceWarning,
            "seems unstable: its cost does not settle on any truncation that fits, and counts as infinite",
        ),
        (np.isinf(costs) & converged, ConvergenceWarning, "may never end, so its total cost is infinite"),
        (
            ~np.isinf(costs) & ~converged,
            ConvergenceWarning,
            "has a cost that is not confirmed: no wider truncation fits, so it may be too low",
        ),
        (
            classes > 1,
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
            warnings.warn(message, category, stacklevel=4)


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
