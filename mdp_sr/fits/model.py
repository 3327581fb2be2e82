"""Fitting a model's dataset: search and choose without the test instances, and report on those."""

import warnings
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mdp_sr.dataset import Dataset, Design, load_design
from mdp_sr.dataset.sampler import FAR, InstanceSampler
from mdp_sr.evaluation import GapEvaluator, evaluate
from mdp_sr.evaluation.baselines import rival_costs
from mdp_sr.evaluation.rivals import Rival, require_costs, with_gplearn
from mdp_sr.fits.exact import exact_rule, is_the_answer
from mdp_sr.fits.growth import logarithmic_rungs, optimal_growth, with_growth
from mdp_sr.fits.limits import keeping_limits
from mdp_sr.forms import Solution
from mdp_sr.forms.optimise import solve_each
from mdp_sr.models import Model
from mdp_sr.policy import FrontRow, Signature, ThresholdPolicy, ranges_of
from mdp_sr.policy.front import Far, Summary
from mdp_sr.policy.growth import Growth, with_formulas
from mdp_sr.regression.front import Front, Row, front_by_cost, on_convex_hull, ranked
from mdp_sr.regression.index import IndexSearch, larger_results
from mdp_sr.regression.published import Published, run_beside
from mdp_sr.regression.request import Request
from mdp_sr.regression.thresholds import ThresholdSearch
from mdp_sr.regression.training import Training, most_states
from mdp_sr.runtime import InputError, MdpSrWarning, warn
from mdp_sr.solver.batch import instances_of
from mdp_sr.solver.space import MAX_STATES

_FAR_INSTANCES = 100
_NO_COST = 1e-4
"""Per cent: the accuracy of two exact costs."""


def fit_model(
    model: type[Model], dataset: Dataset, request: Request, rivals: dict[str, Rival], derive: bool
) -> ThresholdPolicy:
    splits = {split: dataset.instances(model, split) for split in ("train", "validation", "test")}
    for split in ("train", "test"):
        if splits[split].empty:
            raise InputError(f"the dataset has no {split} instance: use a design with more instances")
    require_costs(rivals, instances_of(model, splits["test"]))
    blind = replace(dataset, table=dataset.table[dataset.table["split"] != "test"])
    design = design_of(model, dataset)
    # A plain table does not list its failures, but it lacks their rows.
    is_plain_table = dataset.optima is None and not design.listed
    lacking = is_plain_table and len(design.instances()) > sum(map(len, splits.values()))
    seen = blind.instances(model)
    exact = exact_rule(model, seen, request) if derive else None
    answer = exact if exact and is_the_answer(exact, seen, request) else None
    complete = not (dataset.failures or lacking)
    growth = optimal_growth(model, Signature.of_model(model), seen, request)
    rows, added, margins = (
        ([], {}, {}) if answer else _searched(model, blind, design, complete, growth, request)
    )
    method, jobs = request.method, request.jobs
    counts = {split: len(part) for split, part in splits.items()}
    provenance = request.provenance() | {"instances": counts | added} | (exact.provenance if exact else {})

    if answer:
        policy = replace(answer, front_rows=(FrontRow(answer.formulas, exact=True),))
    else:
        policy = _policy(model, front_by_cost(rows, method))
    try:
        has_rival = method.validates and not model.has_queues  # gplearn fits levels, and an index has none.
        if has_rival and not answer and request.settings.uses("gplearn") and not request.cut_short:
            with suppress(InputError):  # A rival that finds no formula must not cost the user ours.
                provenance["gplearn"] = run_beside(model, blind, request)
        while True:
            if margins and not request.cut_short:
                policy = _policy(model, keeping_limits(model, design, ranked(rows, method), margins, request))
            policy, results = _tested(replace(policy, provenance=provenance), splits["test"], rivals, jobs)
            provenance |= results
            if not request.cut_short:
                policy = _tested_far(policy, InstanceSampler(model, design, FAR), rivals, request)
            false = [
                row.formulas for row in policy.front_rows if not (row.exact or request.allows(row.formulas))
            ]
            if answer or not false:
                break
            # They were only let in as laws, and are none.
            rows = [row for row in rows if row.formulas not in false]
            policy = _policy(model, front_by_cost(rows, method))
        if len(extra := dataset.instances(model, extra=True)):
            provenance["extra"] = _extra_results(policy, extra, splits["test"], jobs)
        if not request.cut_short and (
            larger := larger_results(model, design, policy.formulas, rivals, request)
        ):
            provenance["large"] = larger
    except KeyboardInterrupt:
        message = "interrupted before all costs were known: run the same command again to finish"
        warn(message, stacklevel=3)
        provenance["costing"] = "interrupt"
    formulas = [formula for row in policy.front_rows for formula in row.formulas.values()]
    states = {name: span for name, span in policy.ranges.items() if name in model.variables}
    ranges = ranges_of(policy.signature, formulas, pd.concat(splits.values())) | states
    growth = {
        name: with_formulas(replace(each, ladder={}), policy.signature, policy.formulas)
        for name, each in growth.items()
    }
    return replace(policy, ranges=ranges, design=dataset.design, growth=growth, provenance=provenance)


def _searched(
    model: type[Model],
    dataset: Dataset,
    design: Design,
    complete: bool,
    growth: dict[str, Growth],
    request: Request,
) -> tuple[list[Row], dict[str, int], dict[str, float]]:
    """The finalists, the count of each kind of instance that was added, and the margins under a limit."""
    if isinstance(request.method, Published):
        return request.method.rows(model, dataset, request), {"infill": 0}, {}
    training = Training(model, dataset, design, complete, request)
    if model.has_queues:
        return IndexSearch(training, design, request).rows(), training.counts, {}
    if not request.has_shape:
        training.add_rungs(logarithmic_rungs(model, growth.values()))
    stages = ThresholdSearch(training, request)
    rows = with_growth(stages.rows(), Signature.of_model(model), growth.values(), request.method)
    return rows, training.counts, stages.margins


def design_of(model: type[Model], dataset: Dataset) -> Design:
    """The ranges as the user gave them or, for a table of instances, those of the rows that are no test."""
    design = None if dataset.design is None else load_design(None, dataset.design)
    if design is None or design.listed or set(design.parameters) != set(model.parameters):
        return load_design(model, dataset.instances(model, ("train", "validation")))
    return design


def _policy(model: type[Model], front: Front) -> ThresholdPolicy:
    listed = tuple(FrontRow(row.formulas, exact=row.is_law) for row in on_convex_hull(front).rows)
    return replace(ThresholdPolicy.from_formula(model, front.chosen.formulas), front_rows=listed)


def _tested(
    policy: ThresholdPolicy, test: pd.DataFrame, rivals: dict[str, Rival], jobs: int | None
) -> tuple[ThresholdPolicy, dict[str, Any]]:
    """The only use of the test instances. They choose no row, but can show that one is not exact."""
    result = evaluate(policy, test, rivals=rivals, jobs=jobs)
    others = [row.formulas for row in policy.front_rows if row.formulas != policy.formulas]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", MdpSrWarning)  # `evaluate` has spoken of these instances.
        gaps = iter(GapEvaluator(policy.load_model(), test, jobs=jobs).gaps(others) if others else ())
    front = []
    for row in policy.front:
        er = result.er if row.formulas == policy.formulas else next(gaps).summary()
        front.append(replace(row, er=er, exact=row.exact and _is_flawless(er)))
    return replace(result.policy, front_rows=tuple(front)), result.findings()


def _tested_far(
    policy: ThresholdPolicy, sampler: InstanceSampler, rivals: dict[str, Rival], request: Request
) -> ThresholdPolicy:
    """With its E_r on fresh instances far outside the design."""
    model, jobs = policy.load_model(), request.jobs
    count = request.settings.scaled(_FAR_INSTANCES)
    drawn = sampler.sample(count, np.random.default_rng([request.settings.seed, 2]))
    inside = solve_each(model, pd.DataFrame(policy.test_instances), jobs, most_states=MAX_STATES)
    bound = most_states([result.states for result in inside if isinstance(result, Solution)])
    results = solve_each(model, drawn, jobs, most_states=bound)
    solved = drawn[np.array([isinstance(result, Solution) for result in results], bool)]
    if solved.empty:
        return policy
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", MdpSrWarning)  # These instances are not the user's own.
        evaluator = GapEvaluator(model, solved, jobs=jobs)
        costs = rival_costs(evaluator.solved, with_gplearn(rivals, policy), jobs)
        gaps = dict(zip(costs, evaluator.solved.gaps(costs.values()), strict=True))
        (own,) = evaluator.gaps([policy.formulas])
        front = tuple(
            replace(row, exact=row.exact and _is_flawless(evaluator.gaps([row.formulas])[0].summary()))
            for row in policy.front_rows
        )
    baselines = {label: each.summary() for label, each in gaps.items()}
    far = Far(FAR, len(solved), len(drawn) - len(solved), own.summary(), baselines)
    return replace(policy, far=far, front_rows=front)


def _extra_results(
    policy: ThresholdPolicy, extra: pd.DataFrame, test: pd.DataFrame, jobs: int | None
) -> dict[str, Any]:
    """The design's extra instances lie outside its ranges, so they are reported apart."""
    outside = {
        name: extra[name].unique()
        for name in extra
        if not extra[name].between(*test[name].agg(["min", "max"])).any()
    }
    label = ", ".join(f"{name} = {values[0]:g}" for name, values in outside.items() if len(values) == 1)
    (gaps,) = GapEvaluator(policy.load_model(), extra, jobs=jobs).gaps([policy.formulas])
    return {"label": label or "extra instances", "instances": len(gaps.er), "er": gaps.summary()}


def _is_flawless(er: Summary) -> bool:
    return er["max"] <= _NO_COST and not er.get("missed")
