"""Fitting a model's dataset: search on the training instances, rank on validation, report on test."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mdp_sr.dataset import Dataset, Design, load_design
from mdp_sr.dataset.surroundings import FAR, Region
from mdp_sr.forms import Solution
from mdp_sr.forms.optimise import solve_each
from mdp_sr.models import Model, Rule
from mdp_sr.policy import FrontRow, Judge, ThresholdPolicy, evaluate, ranges_of
from mdp_sr.policy.baselines import baseline_marks
from mdp_sr.policy.evaluation import YOUR_RULE
from mdp_sr.policy.front import Far, Summary
from mdp_sr.policy.solved import SolvedInstances
from mdp_sr.regression.costs import stressed
from mdp_sr.regression.front import Front, Row, front_around, front_by_cost
from mdp_sr.regression.larger import larger_results
from mdp_sr.regression.request import Record, Request
from mdp_sr.regression.strategy import Strategy
from mdp_sr.regression.training import most_states
from mdp_sr.runtime import InputError, MdpSrWarning
from mdp_sr.solver.space import MAX_STATES

_FAR_INSTANCES = 100
_RUNNERS_UP = 4
_NO_COST = 1e-4
"""Per cent: the accuracy of two exact costs."""
_ROWS_IN_A_HURRY = 5


def fit_model(
    model: type[Model], dataset: Dataset, request: Request, strategy: Strategy, baseline: Rule | None
) -> ThresholdPolicy:
    splits = {split: dataset.instances(model, split) for split in ("train", "validation", "test")}
    for split in ("train", "test"):
        if splits[split].empty:
            raise InputError(f"the dataset has no {split} instance: use a design with more instances")
    blind = replace(dataset, table=dataset.table[dataset.table["split"] != "test"])
    design = _design(model, dataset, blind)
    # A plain table does not list its failures, but it lacks their rows.
    lacking = (
        dataset.optima is None
        and not design.listed
        and len(design.instances()) > sum(map(len, splits.values()))
    )
    complete = not (dataset.failures or lacking)
    record = Record(request)
    rows, added = strategy.explore(model, blind, design, complete, request, record)
    counts = {split: len(part) for split, part in splits.items()}
    provenance = record.provenance() | {"instances": counts | added}

    front = front_by_cost(rows, strategy)
    if record.cut_short:
        rows = front.rows[:: -(-len(front.rows) // _ROWS_IN_A_HURRY)]
        front = front_around(front.chosen, rows)
    policy = _policy(model, front, {})
    try:
        if strategy.judges:
            held_out = splits["validation" if len(splits["validation"]) else "train"]
            policy = _validated(model, front, rows, held_out, request)
        policy, results = _tested(policy, splits["test"], baseline, request.jobs)
        provenance |= results
        if len(extra := dataset.instances(model, extra=True)):
            provenance["extra"] = _extra_results(policy, extra, splits["test"], request.jobs)
        if not record.cut_short:
            policy = _tested_far(policy, Region(model, design, FAR), baseline, request)
            if larger := larger_results(model, design, policy.formulas, request):
                provenance["large"] = larger
    except KeyboardInterrupt:
        message = "interrupted before all costs were known: run the same command again to finish"
        warnings.warn(message, MdpSrWarning, stacklevel=3)
        provenance["costing"] = "interrupt"
    formulas = [formula for row in policy.front for formula in row.formulas.values()]
    states = {name: span for name, span in policy.ranges.items() if name in model.variables}
    ranges = ranges_of(policy.signature, formulas, pd.concat(splits.values())) | states
    return replace(policy, ranges=ranges, design=dataset.design, provenance=provenance)


def _design(model: type[Model], dataset: Dataset, blind: Dataset) -> Design:
    """The ranges as the user gave them or, for a table of instances, those of the rows that are no test."""
    design = None if dataset.design is None else load_design(None, dataset.design)
    if design is None or design.listed or set(design.parameters) != set(model.parameters):
        return load_design(model, blind.instances(model))
    return design


def _validated(
    model: type[Model], front: Front, rows: list[Row], held_out: pd.DataFrame, request: Request
) -> ThresholdPolicy:
    """Choose again, among the front and the runners-up, with a third of the score from exact costs."""
    judged = list(front.rows)
    for _ in range(_RUNNERS_UP):
        if rows := [row for row in rows if row not in judged]:
            judged.append(front_by_cost(rows, request.method).chosen)
    exact = Judge(model, held_out, jobs=request.jobs).marks([row.formulas for row in judged])
    judged = [
        row._replace(score=(2 * row.score + stressed(marks.charged)) / 3)
        for row, marks in zip(judged, exact, strict=True)
    ]
    summaries = {
        tuple(row.formulas.values()): marks.summary() for row, marks in zip(judged, exact, strict=True)
    }
    return _policy(model, front_by_cost(judged, request.method), summaries)


def _policy(model: type[Model], front: Front, validation: dict[tuple, dict[str, float]]) -> ThresholdPolicy:
    rows = [
        FrontRow(row.formulas, validation_er=validation.get(tuple(row.formulas.values())), exact=row.exact)
        for row in front.rows
    ]
    return replace(ThresholdPolicy.from_formula(model, front.chosen.formulas), front=tuple(rows))


def _tested(
    policy: ThresholdPolicy, test: pd.DataFrame, baseline: Rule | None, jobs: int | None
) -> tuple[ThresholdPolicy, dict[str, Any]]:
    """The only use of the test instances, after every choice has been made."""
    result = evaluate(policy, test, baseline=baseline, jobs=jobs)
    others = [row.formulas for row in policy.front if row.formulas != policy.formulas]
    marks = iter(Judge(policy.load_model(), test, jobs=jobs).marks(others) if others else ())
    front = []
    for row in policy.front:
        er = result.er if row.formulas == policy.formulas else next(marks).summary()
        front.append(replace(row, er=er, exact=row.exact and _is_flawless(er)))
    errors = result.findings()
    return replace(result.policy, front=tuple(front)), errors


def _tested_far(
    policy: ThresholdPolicy, region: Region, baseline: Rule | None, request: Request
) -> ThresholdPolicy:
    """With its E_r on fresh instances far outside the design."""
    model, jobs = policy.load_model(), request.jobs
    count = int(_FAR_INSTANCES * min(0.1 + 2 * request.settings.effort**0.5, 1))
    drawn = region.sample(count, np.random.default_rng([request.settings.seed, 2]))
    inside = solve_each(model, pd.DataFrame(policy.test_instances), jobs, most_states=MAX_STATES)
    bound = most_states([result.states for result in inside if isinstance(result, Solution)])
    results = solve_each(model, drawn, jobs, most_states=bound)
    solved = drawn[np.array([isinstance(result, Solution) for result in results], bool)]
    if solved.empty:
        return policy
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", MdpSrWarning)  # These instances are not the user's own.
        rivals = {YOUR_RULE: baseline} if baseline is not None else {}
        own, *others = Judge(model, solved, jobs=jobs).marks([policy.formulas, *rivals.values()])
        marks = dict(zip(rivals, others, strict=True))
        marks |= baseline_marks(SolvedInstances(model, solved, jobs), jobs, strict=False)
    baselines = {label: each.summary() for label, each in marks.items()}
    far = Far(FAR, len(solved), len(drawn) - len(solved), own.summary(), baselines)
    wrong = not _is_flawless(far.er)
    front = (
        replace(row, exact=False) if wrong and row.formulas == policy.formulas else row
        for row in policy.front
    )
    return replace(policy, far=far, front=tuple(front))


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
    (marks,) = Judge(policy.load_model(), extra, jobs=jobs).marks([policy.formulas])
    return {"label": label or "extra instances", "instances": len(marks.er), "er": marks.summary()}


def _is_flawless(er: Summary) -> bool:
    return er["max"] <= _NO_COST and not er.get("missed")
