"""From a dataset's training instances to one regression problem for each threshold."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from mdp_sr.dataset import Dataset, load_design
from mdp_sr.models import Model
from mdp_sr.policy import cost_tables
from mdp_sr.regression.curves import without_end_effects
from mdp_sr.regression.infill import INFILL_WEIGHT, points_within, with_infill
from mdp_sr.regression.inputs import inputs_of
from mdp_sr.regression.losses import TabulatedCost, for_dataset, published_loss
from mdp_sr.regression.problem import Problem
from mdp_sr.regression.request import Request


class Training(NamedTuple):
    problems: dict[str, Problem]
    costs: dict[str, TabulatedCost]
    """Empty unless the fitness is cost."""
    infill: int


def training_of(model: type[Model], dataset: Dataset, request: Request) -> Training:
    settings, keys = request.settings, list(model.thresholds)
    own = dataset.rows("train")["instance"].unique()
    pool = pd.DataFrame()
    if not settings.preset:
        dataset, pool = _prepared(model, dataset, request)
    instances = dataset.instances(model, "train")
    weights = pd.Series(np.where(instances.index.isin(own), 1.0, INFILL_WEIGHT), instances.index)
    inputs = {key: inputs_of(model, dataset, key, pool, request) for key in keys}
    problems, costs = {}, {}
    for key, its in inputs.items():
        rows = dataset.rows("train", key, copies=bool(settings.preset))
        loss = published_loss(rows, weights, settings)
        problems[key] = request.informed(
            key, keys, Problem(its.names, its.columns(rows), loss, its.domain, its.units)
        )
    if settings.fitness == "cost":
        for key, table in cost_tables(model, instances, jobs=request.jobs).items():
            rows = dataset.rows("train", key, copies=False)
            costs[key] = cost = TabulatedCost(for_dataset(table, rows, model.thresholds[key].over), weights)
            problems[key] = replace(problems[key], columns=inputs[key].columns(cost.rows), loss=cost.loss)
    return Training(problems, costs, len(instances) - len(own))


def _prepared(model: type[Model], dataset: Dataset, request: Request) -> tuple[Dataset, pd.DataFrame]:
    """The dataset to train on, and further instances at which a formula must be defined."""
    pool = points_within(model, dataset, request.settings.seed)
    filled = with_infill(model, dataset, pool, request.jobs) if request.settings.uses("infill") else dataset
    # Where some of a design's instances could not be solved, a right formula may be undefined in its ranges.
    if (
        len(pool)
        and len(load_design(None, dataset.design).instances()) > dataset.rows()["instance"].nunique()
    ):
        pool = pool.iloc[:0]
    return without_end_effects(model, filled), pool
