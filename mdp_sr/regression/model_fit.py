"""Fitting a model's dataset: search on the training instances, rank on validation, report on test."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mdp_sr.dataset import Dataset
from mdp_sr.forms import to_level
from mdp_sr.formula import Formula
from mdp_sr.models import Model, Rule
from mdp_sr.policy import (
    FrontRow,
    Judge,
    Signature,
    ThresholdPolicy,
    evaluate,
    ranges_of,
    summarise,
)
from mdp_sr.regression.front import Row, chosen_row, contenders, front_of, thinned
from mdp_sr.regression.losses import TabulatedCost
from mdp_sr.regression.request import Request
from mdp_sr.regression.search import Outcome
from mdp_sr.regression.training import training_of
from mdp_sr.runtime import InputError, MdpSrWarning

_NEGLIGIBLE_ER = 0.02
"""Per cent. However good a formula is, each further node must gain a hundredth of this to be chosen."""
_TAIL_WEIGHT = 0.25
_ROWS_IN_A_HURRY = 6


def fit_model(
    model: type[Model], dataset: Dataset, request: Request, baseline: Rule | None
) -> ThresholdPolicy:
    splits = {split: dataset.instances(model, split) for split in ("train", "validation", "test")}
    for split in ("train", "test"):
        if splits[split].empty:
            raise InputError(f"the dataset has no {split} instance: use a design with more instances")
    training = training_of(model, dataset, request)
    problems, costs = training.problems, training.costs
    outcomes = request.run(problems)
    provenance = request.provenance(problems, outcomes)
    provenance["instances"] = {split: len(instances) for split, instances in splits.items()}
    provenance["instances"]["infill"] = training.infill

    rows = _contenders(outcomes, request)
    policy = _policy(model, front_of(rows), request, {})
    try:
        if not request.settings.preset:
            held_out = splits["validation" if len(splits["validation"]) else "train"]
            policy = _ranked_by_cost(model, rows, held_out, costs, request)
        policy, results = _tested(policy, splits["test"], baseline, request.jobs)
        provenance |= results
        if len(extra := dataset.instances(model, extra=True)):
            provenance["extra"] = _extra_results(policy, extra, splits["test"], request.jobs)
    except KeyboardInterrupt:
        message = "interrupted before all costs were known: run the same command again to finish"
        warnings.warn(message, MdpSrWarning, stacklevel=3)
        provenance["costing"] = "interrupt"
    formulas = [formula for row in policy.front for formula in row.formulas.values()]
    states = {name: span for name, span in policy.ranges.items() if name in model.variables}
    ranges = ranges_of(policy.signature, formulas, pd.concat(splits.values())) | states
    return replace(policy, ranges=ranges, design=dataset.design, provenance=provenance)


def _contenders(outcomes: Mapping[str, Outcome], request: Request) -> list[Row]:
    rows = contenders({key: outcome.finalists for key, outcome in outcomes.items()})
    if any(outcome.cut_short for outcome in outcomes.values()) and not request.settings.preset:
        return thinned(front_of(rows), _ROWS_IN_A_HURRY)
    return rows


def _ranked_by_cost(
    model: type[Model],
    rows: list[Row],
    held_out: pd.DataFrame,
    costs: Mapping[str, TabulatedCost],
    request: Request,
) -> ThresholdPolicy:
    """Score by exact E_r on the validation instances.

    They are few and may miss a rare hard case, so the training instances' tabulated E_r counts as much.
    """
    exact = Judge(model, held_out, jobs=request.jobs).er_many([row.formulas for row in rows])
    features = Signature.of_model(model).features
    scored = []
    for row, er in zip(rows, exact, strict=True):
        score = _stressed(er)
        for key, cost in costs.items():
            levels = to_level(row.formulas[key].substitute(features).evaluate(cost.rows), "nearest")
            tabulated, threshold_error = cost.of_levels(levels)
            score += _stressed(tabulated, cost.shares) + 2 * threshold_error
        scored.append(row._replace(score=score / (2 if costs else 1)))
    summaries = {_identity(row.formulas): er for row, er in zip(rows, exact, strict=True)}
    return _policy(model, front_of(scored), request, summaries)


def _stressed(er: np.ndarray, weights: np.ndarray | None = None) -> float:
    """The mean, and a share of the root mean square so that the worst instances weigh more."""
    bounded = np.nan_to_num(er, nan=1e6).clip(0, 1e6)
    return float(
        np.average(bounded, weights=weights) + _TAIL_WEIGHT * np.average(bounded**2, weights=weights) ** 0.5
    )


def _identity(formulas: Mapping[str, Formula]) -> tuple[Formula, ...]:
    return tuple(formulas.values())


def _policy(
    model: type[Model],
    front: Sequence[Row],
    request: Request,
    validation: Mapping[tuple[Formula, ...], np.ndarray],
) -> ThresholdPolicy:
    chosen = chosen_row(front, request.settings.published, _NEGLIGIBLE_ER)
    rows = [
        FrontRow(
            row.formulas, validation_er=summarise(validation[_identity(row.formulas)]) if validation else None
        )
        for row in front
    ]
    return replace(ThresholdPolicy.from_formula(model, front[chosen].formulas), front=tuple(rows))


def _tested(
    policy: ThresholdPolicy, test: pd.DataFrame, baseline: Rule | None, jobs: int | None
) -> tuple[ThresholdPolicy, dict[str, Any]]:
    """The only use of the test instances' costs, after every choice has been made."""
    result = evaluate(policy, test, baseline=baseline, jobs=jobs)
    others = [row.formulas for row in policy.front if row.formulas != policy.formulas]
    ers = iter(Judge(policy.load_model(), test, jobs=jobs).er_many(others) if others else ())
    front = [
        replace(row, er=result.er if row.formulas == policy.formulas else summarise(next(ers)))
        for row in policy.front
    ]
    errors = {"threshold_error": result.threshold_error, "thresholds_found": result.thresholds_found}
    return replace(result.policy, front=tuple(front)), errors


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
    er = Judge(policy.load_model(), extra, jobs=jobs).er(policy.formulas)
    return {"label": label or "extra instances", "instances": len(er), "er": summarise(er)}
