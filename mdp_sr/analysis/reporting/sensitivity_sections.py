"""The report's sections on the sensitivity of the threshold and of the cost."""

import math
import warnings
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from mdp_sr.analysis import domain, plots
from mdp_sr.analysis.cost import misestimation_cost, tolerances
from mdp_sr.analysis.estimates import estimated_parameters
from mdp_sr.analysis.local import local_sensitivity
from mdp_sr.analysis.over_design import monotonicity, sobol_indices
from mdp_sr.analysis.reporting.content import Cell, Subject, Table, figures, table
from mdp_sr.analysis.reporting.pictures import figure
from mdp_sr.analysis.reporting.sections import textbook_of
from mdp_sr.formula.loops import has_loop
from mdp_sr.policy import ThresholdPolicy
from mdp_sr.policy.words import numbers_in_words, point_in_words
from mdp_sr.runtime import MdpSrWarning

_INSTANCES = 24
_ERRORS = (-30, -20, -10, 0, 10, 20, 30)
_BOUND = 1.0
_MOST_QUEUES = 6


def of_threshold(subject: Subject) -> list:
    policy, instance = subject.policy, subject.point
    if not instance or not any(formula.names for formula in policy.formulas.values()):
        return []
    states = _states(policy, instance)
    point = instance | states
    # The instance was tested; the state may be a rare one.
    with warnings.catch_warnings(action="ignore", category=MdpSrWarning):
        local = local_sensitivity(policy, point, {}, quick=True)
    trends = monotonicity(policy, seed=subject.seed).set_index(["threshold", "input"])["trend"]
    each, pictures, book = policy.signature.each, [], textbook_of(policy, local.formulas())
    parts: list = [
        f"At a typical point: {point_in_words(point)}. An elasticity of 0.5 means that 1% more "
        "of an input raises the formula by 0.5%. The trend is checked over the whole design."
    ]
    if each:
        parts.append(
            "A queue's index moves with its own input, while the other queues' stay and totals follow."
        )
    for key in policy.formulas:
        if not (names := domain.analysed_names(policy, key)):
            continue
        symbol, queues = policy.signature.symbol(key), range(min(np.size(local.values[key]), _MOST_QUEUES))
        slopes = {name: book.short(formula) for name, formula in local.derivative_formulas[key].items()}
        rows = []
        for name, queue in product(names, queues):
            _, elasticity, low, high = (np.ravel(column)[queue] for column in local.numbers(key, name))
            label = f"{name}[{queue}]" if name in each else f"{name}, for queue {queue}" if each else name
            slope = slopes.get(name) or local.derivatives[key][name]
            rest = ("", "") if queue else (trends[key, name], slope)
            rows.append([label, elasticity, Cell(f"{figures(low, 4)} to {figures(high, 4)}"), *rest])
        header = ["Input", "Elasticity", f"{local.outcome(key, symbol)} for", "Trend", "Derivative"]
        parts.append(
            table(header, rows, f"{symbol}: the formula gives {numbers_in_words(local.values[key])}")
        )
        if set(names) - set(states) and not each:
            caption = f"{symbol} when one parameter changes at the typical point."
            pictures.append(figure(partial(plots.tornado, policy, point, threshold=key), caption))
    meanings = [f"{name} = {part}" for name, part in (book.formulas | book.where).items()]
    here = f"Here {'; '.join(meanings)}{'' if each else ', all before rounding'}." if meanings else ""
    return [*parts, here, pictures]


def _states(policy: ThresholdPolicy, instance: dict[str, float]) -> dict[str, float]:
    points = (domain.with_states(policy, key, instance) for key in policy.formulas)
    return {name: value for point in points for name, value in point.items() if name not in instance}


def of_variance(subject: Subject) -> list:
    policy, instance = subject.policy, subject.point
    if not instance or policy.signature.each:
        return []
    states = _states(policy, instance)
    # A condition takes a search at each point, and two conditions a search within a search.
    samples = 1024 if any(map(has_loop, policy.formulas.values())) else 8192
    shares = sobol_indices(policy, at=states, samples=samples, seed=subject.seed)
    if not shares["total"].any():
        return []
    design = domain.design_of(policy)
    fixed = f", at {point_in_words(states)}" if states else ""
    text = (
        f"Over the whole design{fixed}: the share of the formula's variance that each factor explains alone "
        "(first order) and with the others (total), with 95% intervals."
    )
    if design.derive:
        text += (
            f" The factors set {', '.join(f'{name} = {formula}' for name, formula in design.derive.items())}."
        )
    if design.listed or policy.model is None:
        text += " The table's columns are drawn independently, within its ranges."
    if design.require or design.listed:
        text += " Constraints tie the factors together, so a first-order share can exceed the total."
    groups = shares.groupby("threshold", sort=False)
    return [text, *(_sobol_table(policy.signature.symbol(key), rows) for key, rows in groups)]


def _sobol_table(symbol: str, shares: pd.DataFrame) -> Table:
    def cell(row: dict, order: str) -> Cell:
        return Cell(f"{row[order]:.2f} ({row[f'{order}_low']:.2f}\N{EN DASH}{row[f'{order}_high']:.2f})")

    ordered = shares.sort_values("total", ascending=False, kind="stable").to_dict("records")
    rows = [[row["factor"], cell(row, "first"), cell(row, "total")] for row in ordered]
    return table(["Factor", "First order", "Total"], rows, f"Sobol indices of {symbol}")


def of_cost(subject: Subject) -> list:
    policy, evaluation = subject.policy, subject.evaluation
    if evaluation is None or not estimated_parameters(policy):
        return []
    instances = evaluation.table[list(policy.signature.parameters)]
    each = policy.signature.each  # Each queue's estimates then take their turn.
    sample = instances.sample(
        min(len(instances), _INSTANCES // (3 if each else 1)), random_state=subject.seed
    )
    costs = misestimation_cost(policy, sample, errors=_ERRORS, jobs=subject.jobs)
    caption = f"The mean extra cost over {len(sample)} of the instances, when one parameter is wrong."
    parts: list = [
        "The formula is given a wrong value, and the policy that results is costed on the true system.",
        "One queue's value is wrong at a time, and its number stands in brackets." if each else "",
        [figure(partial(plots.misestimation, costs), caption)],
    ]
    limited = "missed" in costs
    if limited:
        missed = costs.pivot(index="parameter", columns="error", values="missed")
        header = ["Parameter", *(f"{error:+g}%" for error in missed.columns)]
        caption = "The instances that then miss the limit, in per cent, by the error of the estimate"
        parts.append(table(header, missed.itertuples(), caption))
    limits = tolerances(policy, _BOUND, at=subject.point)
    if limits["error_low"].isna().any():
        harm = f"the extra cost is above {_BOUND:g}%" + (" or the limit is missed" if limited else "")
        return [*parts, f"At the typical instance, {harm} even with the true values."]
    rows = [
        [row.parameter, row.value, _edge(row.low, row.error_low), _edge(row.high, row.error_high)]
        for row in limits.itertuples()
    ]
    caption = f"Estimates that keep the extra cost of the typical instance under {_BOUND:g}%"
    caption += ", and its limit" if limited else ""
    return [*parts, table(["Parameter", "True", "Lowest", "Highest"], rows, caption)]


def _edge(value: float, error: float) -> Cell:
    if error == -100 or math.isinf(error):
        return Cell("below -90%" if error < 0 else "above +900%")
    return Cell(f"{figures(value)} ({error:+.0f}%)")
