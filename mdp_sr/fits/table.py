"""Fitting a table of thresholds that has no model behind it, and so no cost."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mdp_sr.dataset import ThresholdTable
from mdp_sr.formula import Formula
from mdp_sr.formula.units import parse_unit
from mdp_sr.policy import FrontRow, Signature, ThresholdPolicy
from mdp_sr.policy.ranges import ranges_of_table
from mdp_sr.regression.domain import Domain
from mdp_sr.regression.front import front_by_error, rows_of
from mdp_sr.regression.loss import Loss, sides_of, threshold_loss
from mdp_sr.regression.problem import Problem
from mdp_sr.regression.request import Request
from mdp_sr.runtime import match_name


def fit_table(table: ThresholdTable, request: Request, units: Mapping[str, str]) -> ThresholdPolicy:
    key, settings = str(table.target.name), request.settings
    given = {match_name(name, table.inputs, "column"): parse_unit(text) for name, text in units.items()}
    asked = request.names_used([key])
    varying = [
        name for name in table.inputs if table.inputs[name].nunique() > 1 or given.get(name) or name in asked
    ]
    names = tuple(varying or table.inputs)

    def mask_of(*splits: str) -> np.ndarray:
        """The weighted rows of the first of `splits` that has any."""
        masks = (((table.split == split) & (table.weights > 0)).to_numpy() for split in splits)
        return next(mask for mask in masks if mask.any())

    def loss_on(rows: np.ndarray, fitness: str) -> Loss:
        target, weights = (column[rows].to_numpy(float) for column in (table.target, table.weights))
        return threshold_loss(target, weights, sides_of(table.kind[rows]), fitness)

    def error(formulas: Mapping[str, Formula], rows: np.ndarray, fitness: str) -> float:
        return loss_on(rows, fitness).of(formulas[key].evaluate(table.inputs[rows]))

    train, held_out = mask_of("train"), mask_of("validation", "train")
    columns = np.array([table.inputs[name][train] for name in names], float)
    domain = Domain.of_table(table.inputs, names, request.monotone)
    loss = loss_on(train, settings.fitness)
    loss = replace(loss, rounded=not (loss.target % 1).any())
    problem = Problem(names, columns, loss, domain, given)
    rows = rows_of({key: request.search(key, request.informed(key, [key], problem), 1.0, 1.0)})
    if (
        request.method.validates
    ):  # Each side checks the other: training for chance, validation for overfitting.
        for place, row in enumerate(rows):
            loss, values = (
                loss_on(held_out, settings.fitness),
                row.formulas[key].evaluate(table.inputs[held_out]),
            )
            rows[place] = row._replace(
                score=max(row.loss, loss.of(values)), exact=row.exact and loss.all_right(values)
            )
    front, chosen = front_by_error(rows, request.method, samples=train.sum())
    test, signature = mask_of("test", "validation", "train"), Signature.of_table(table.inputs, key)
    return ThresholdPolicy(
        None,
        chosen.formulas,
        signature,
        ranges=ranges_of_table(signature, table.inputs),
        front_rows=tuple(
            FrontRow(row.formulas, error=100 * error(row.formulas, test, "wmape")) for row in front
        ),
        provenance=request.provenance() | {"error_on": str(table.split[test].iloc[0])},
    )
