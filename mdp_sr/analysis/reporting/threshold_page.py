"""What the report says of a threshold policy."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mdp_sr.analysis import domain, plots, words
from mdp_sr.analysis.plots.results import recorded_progress
from mdp_sr.analysis.reporting import sensitivity_sections
from mdp_sr.analysis.reporting.content import (
    Cell,
    Listing,
    Page,
    Section,
    figures,
    per_cent,
    repeat_section,
    table,
)
from mdp_sr.analysis.reporting.pictures import equation, figure
from mdp_sr.exporters import export
from mdp_sr.formula import parse
from mdp_sr.models import Rule
from mdp_sr.policy import Evaluation, ThresholdPolicy, evaluate
from mdp_sr.runtime import InputError

_ER_HEADER = ["Median", "95th", "Mean", "Worst"]
_NEGLIGIBLE = 1e-6
_WORST_INSTANCES = 8
_MOST_SCATTER_PLOTS = 12


def threshold_page(
    policy: ThresholdPolicy, design: Any, baseline: Rule | None, seed: int, jobs: int | None
) -> Page:
    signature, held_out = policy.signature, design is None and bool(policy.front and policy.test_instances)
    features = words.features_in(signature, policy.formulas.values())
    page = Page(
        f"A threshold rule for {words.model_title(policy.model)}",
        [equation(words.symbol_of(policy, key), formula) for key, formula in policy.formulas.items()],
        [equation(name, feature) for name, feature in features.items()],
        [words.rule_in_words(policy, key) for key in policy.formulas],
        [words.rounding_in_words(policy, key) for key in policy.formulas],
    )
    evaluation = None
    if domain.has_model(policy) or design is not None or baseline is not None:
        policy, evaluation = _evaluated(policy, design, baseline, jobs)
    elif policy.model is not None:
        page.warnings.append(
            "the model was not given, so the optimal policy and most costs are missing: add --model"
        )
    instances = _instances(policy, evaluation)
    point = domain.typical_instance(instances) if len(instances) else {}

    makers: list[tuple[str, Callable[[], list]]] = [
        ("What it costs", partial(_cost, policy, evaluation, held_out)),
        ("Where it was tested", partial(_ranges, policy)),
        ("Shorter and longer formulas", partial(_front, policy)),
        ("The policy", partial(_maps, policy, point, evaluation)),
        ("Where it costs most", partial(_instance_costs, evaluation)),
        ("What moves the threshold", partial(sensitivity_sections.of_threshold, policy, point, seed)),
        ("Which factors matter", partial(sensitivity_sections.of_variance, policy, point, seed)),
        ("If an estimate is wrong", partial(sensitivity_sections.of_cost, evaluation, point, seed, jobs)),
    ]
    for title, make in makers:
        try:
            page.sections.append(Section(title, make()))
        except InputError as error:  # One analysis that does not apply must not cost the user the report.
            page.warnings.append(f'"{title}" is left out: {error}')
    page.sections.append(_repeat(policy, seed))
    return page


def _evaluated(
    policy: ThresholdPolicy, design: Any, baseline: Rule | None, jobs: int | None
) -> tuple[ThresholdPolicy, Evaluation]:
    """The policy with fresh results. On its own instances it keeps the ranges and the rivals of its fit."""
    evaluation = evaluate(policy, design, baseline=baseline, jobs=jobs)
    tested = evaluation.policy
    if design is not None or not policy.test_instances:
        tested = replace(tested, design=domain.design_of(policy, design).to_dict())
    else:
        tested = replace(
            tested, ranges=policy.ranges or tested.ranges, baselines=policy.baselines | tested.baselines
        )
    return tested, replace(evaluation, policy=tested)


def _instances(policy: ThresholdPolicy, evaluation: Evaluation | None) -> pd.DataFrame:
    if evaluation:
        return evaluation.table[list(policy.signature.parameters)]
    try:
        return domain.design_of(policy).instances()
    except InputError:
        return pd.DataFrame()


def _cost(policy: ThresholdPolicy, evaluation: Evaluation | None, held_out: bool) -> list:
    if not policy.er:
        error = None if policy.chosen_row is None else policy.front[policy.chosen_row].error
        found = "" if error is None else f" The mean relative error of its thresholds is {figures(error)}%."
        return [f"Without its model, the cost of this rule is unknown.{found}"]
    count = (
        evaluation.instances if evaluation else len(next(iter((policy.test_instances or {"": []}).values())))
    )
    where = f"{count:,} test instances, which the search never saw" if held_out else f"{count:,} instances"
    summaries = [
        ("This rule", policy.er),
        *((f"Baseline: {label}", er) for label, er in policy.baselines.items()),
    ]
    rows = [[label, *map(per_cent, er.values())] for label, er in summaries]
    parts: list = [
        f"The exact extra cost over the optimal policy (E_r), in per cent, on {where}:",
        table(["E_r, %", *_ER_HEADER], rows, marked=0),
    ]
    if evaluation:
        parts.append(f"The threshold is exactly optimal {evaluation.thresholds_found:.4g}% of the time.")
    return [*parts, _extra_instances(policy.provenance.get("extra")) if held_out else ""]


def _extra_instances(record: Any) -> str:
    try:
        median, worst = (per_cent(record["er"][key]).text for key in ("median", "max"))
        return (
            f"Outside the design ({record['label']}; {record['instances']} instances), the formula that "
            f"the fit chose has a median of {median}% and at worst {worst}%."
        )
    except (KeyError, TypeError):
        return ""


def _ranges(policy: ThresholdPolicy) -> list:
    signature = policy.signature

    def meaning(text: str) -> str:
        return (
            str(signature.features[text]) if text in signature.features else words.label_of(signature, text)
        )

    rows = [
        [parse(text), Cell(f"{low:g}", "number"), Cell(f"{high:g}", "number"), meaning(text)]
        for text, (low, high) in policy.ranges.items()
    ]
    parts: list = ["This rule has no tested range."]
    if rows:
        parts = [
            "Outside these ranges nothing is known of its cost, and predict warns.",
            table(["Quantity", "From", "To", "Meaning" if any(row[-1] for row in rows) else ""], rows),
        ]
    names = dict.fromkeys(name for key in policy.formulas for name in domain.analysed_names(policy, key))
    glossary = [
        f"{name}: {label}"
        for name in names
        if (label := words.label_of(signature, name)) and name not in policy.ranges
    ]
    return parts + [f"Other symbols. {'; '.join(glossary)}."] * bool(glossary)


def _maps(policy: ThresholdPolicy, point: dict[str, float], evaluation: Evaluation | None) -> list:
    cases = {"A typical instance": point} if point else {}
    if evaluation and evaluation.er["max"] > _NEGLIGIBLE:
        worst = evaluation.table.iloc[int(np.argmax(evaluation.table["er"].to_numpy()))]
        if (values := {name: float(worst[name]) for name in point}) != point:
            cases["The worst instance"] = values
    pictures = [
        figure(partial(plots.policy_map, policy, at, threshold=key), f"{case}: {words.point_in_words(at)}.")
        for key in policy.formulas
        for case, at in cases.items()
    ]
    curves = evaluation and any(output.over for output in policy.signature.outputs.values())
    lead = (
        "The formula over the optimal policy."
        if evaluation
        else "The formula and its whole-number threshold."
    )
    lead += (
        " States that are almost never visited are out of view."
        if curves
        else " One parameter moves, and the others stay."
    )
    return [lead, pictures] if pictures else []


def _front(policy: ThresholdPolicy) -> list:
    if not policy.front:
        return []
    costed, rows = any(row.er for row in policy.front), []
    for number, row in enumerate(policy.front):
        several = len(row.formulas) > 1
        text = "\n".join(f"{key} = " * several + str(formula) for key, formula in row.formulas.items())
        results = (row.er.values() if row.er else [None] * 4) if costed else [row.error]
        rows.append([number, row.size, *map(per_cent, results), Cell(text, "code")])
    pictures = [figure(partial(plots.front, policy), "The best formula of each size.")]
    if recorded_progress(policy):
        pictures.append(figure(partial(plots.progress, policy), "The progress of the search."))
    measure = "Costs are those on the fit's test instances" if costed else "Errors are in per cent"
    return [
        f"{measure}. The row of this report is marked. To use another, add --row N to any command.",
        table(
            ["Row", "Size", *(_ER_HEADER if costed else ["Error"]), "Formula"], rows, marked=policy.chosen_row
        ),
        pictures,
    ]


def _instance_costs(evaluation: Evaluation | None) -> list:
    if evaluation is None or evaluation.er["max"] <= _NEGLIGIBLE:
        return []
    signature, results = evaluation.policy.signature, evaluation.table
    parameters = list(signature.parameters)
    features = {
        name: f.evaluate(results) for name, f in signature.features.items() if set(f.names) <= set(parameters)
    }
    columns = results[parameters].assign(**features)
    varying = [name for name in [*features, *parameters] if columns[name].nunique() > 1]
    pictures = [figure(partial(plots.er_distribution, evaluation), "The distribution of the extra cost.")]
    pictures += [
        figure(partial(plots.er_against, evaluation, name), f"The extra cost against {name}.")
        for name in varying[:_MOST_SCATTER_PLOTS]
    ]
    shown = [name for name in columns if name in varying] or parameters
    rows = [
        [
            per_cent(results["er"].iloc[k]),
            *(
                Cell(figures(value, 5), "number")
                for value in (*columns[shown].iloc[k], *results[["cost", "optimal_cost"]].iloc[k])
            ),
        ]
        for k in np.argsort(-results["er"].to_numpy(), kind="stable")[:_WORST_INSTANCES]
        if results["er"].iloc[k] > _NEGLIGIBLE
    ]
    same = {name: columns[name].iloc[0] for name in parameters if name not in shown}
    common = f", all with {words.point_in_words(same)}" if same else ""
    return [pictures, table(["E_r, %", *shown, "Cost", "Optimal"], rows, f"The worst instances{common}")]


def _repeat(policy: ThresholdPolicy, seed: int) -> Section:
    passed_over = ("progress", "extra", "threshold_error", "thresholds_found")
    record = {key: value for key, value in policy.provenance.items() if key not in passed_over}
    record = {"model": policy.model, "rounding": policy.rounding} | record | {"seed of this report": seed}
    listings = [Listing("The rule in Python", export(policy, "python"))]
    if policy.design:
        entries = (
            f"  {json.dumps(key)}: {json.dumps(value, default=str)}" for key, value in policy.design.items()
        )
        listings.insert(
            0, Listing("The design, as load_design takes it", "{\n" + ",\n".join(entries) + "\n}")
        )
    return repeat_section(record, listings)
