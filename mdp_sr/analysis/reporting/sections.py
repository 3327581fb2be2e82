"""The report's sections on what a policy is and how it does. One with nothing to say is empty."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

import numpy as np

from mdp_sr.analysis import domain, plots
from mdp_sr.analysis.plots.results import front_columns, recorded_progress
from mdp_sr.analysis.reporting.content import Cell, Subject, Table, digits, figures, per_cent, table
from mdp_sr.analysis.reporting.pictures import equation, figure
from mdp_sr.dataset.design import instance_at
from mdp_sr.exporters.notes import LARGE
from mdp_sr.formula import Formula, parse
from mdp_sr.logs.result import Rows, passages
from mdp_sr.models.queues import by_queue
from mdp_sr.policy.comparison import instance_count, rival_notes
from mdp_sr.policy.derived import lines_in
from mdp_sr.policy.front import Summary, margins_in
from mdp_sr.policy.growth import HEADER
from mdp_sr.policy.policy import Policy
from mdp_sr.policy.task_forms import Direct
from mdp_sr.policy.textbook import Textbook
from mdp_sr.policy.words import ALL_SEEING, GPLEARN, errors_in_words, numbers_in_words, point_in_words

# By figure of the front: its heading, and how a value is shown.
_COLUMNS: dict[str, tuple[str, Callable[[float], Any]]] = {
    "median": ("Median", per_cent),
    "p95": ("95th", per_cent),
    "mean": ("Mean", per_cent),
    "max": ("Worst", per_cent),
    "missed": ("Missed", per_cent),
    "worst_miss": ("Worst miss", per_cent),
    "safety_cost": ("Safety cost", per_cent),
    "error": ("Error", per_cent),
    "score": ("Return", digits),
    "stderr": ("Std. error", float),
}
_FRONT_LEADS = {
    "median": "Costs are those on the fit's test instances. ",
    "fitted": "Complexity also charges for digits, and Fitted counts the constants that are not round. ",
    "error": "Errors are in per cent. ",
    "score": "These returns are from fresh training starts. ",
}
_LIMITS = (
    "Missed is the share of the instances that miss the limit, and Worst miss says how far past its bound "
    "the worst one is. Safety cost is the mean E_r of those that keep it. "
    "A negative E_r may come from a miss."
)
_NEGLIGIBLE = 1e-6
_WORST_INSTANCES = 8
_MOST_SCATTER_PLOTS = 12
_MOST_LISTED_VALUES = 12


def textbook_of(policy: Policy, derived: Collection[Formula] = ()) -> Textbook:
    return policy.textbook({key: wording.symbol for key, wording in policy.wordings().items()}, derived)


def exact(subject: Subject) -> list:
    return [
        equation(line.left or None, line.formula)._replace(text=str(line)) if line.formula else line.words
        for line in lines_in(subject.policy.provenance)
    ]


def replay(subject: Subject) -> list:
    if not (result := subject.replay):
        return []
    parts = [table(*part) if isinstance(part, Rows) else " ".join(part) for part in passages(result)]
    if result.disagrees and subject.evaluation:
        parts.append("The sections below are of the model. Where it disagrees with the log, the log counts.")
    return parts


def cost(subject: Subject) -> list:
    policy, evaluation, held_out = subject.policy, subject.evaluation, subject.held_out
    if policy.signature.episodes or policy.signature.quantity_name or (policy.has_model and not policy.er):
        return []
    if not policy.er:
        error = None if policy.chosen_row is None else policy.front_rows[policy.chosen_row].error
        found = "" if error is None else f" The mean relative error of its thresholds is {figures(error)}%."
        return [f"Without its model, the cost of this rule is unknown.{found}"]
    count = instance_count(policy)
    where = f"{count:,} test instances, which the search never saw" if held_out else f"{count:,} instances"
    parts: list = [
        f"The exact extra cost over {policy.reference} (E_r), in per cent, on {where}:",
        _costs(policy.er, policy.rivals),
        _LIMITS if "missed" in policy.er else "",
        *rival_notes(policy),
    ]
    if evaluation:
        said = [f"The choice is exactly optimal {evaluation.thresholds_found:.4g}% of the time."]
        if evaluation.wrong_thresholds:
            said = errors_in_words(evaluation.wrong_thresholds, policy.signature.has_curve)
        gap = f"In the unit of the cost, the mean gap is {figures(evaluation.absolute_gap['mean'])}."
        parts.append(" ".join([*said, gap]))
    if policy.gplearn_formulas:
        rows = policy.gplearn_formulas.items()
        parts += [f"{policy.gplearn_title}:", table(["Threshold", "Formula"], rows)]
    if policy.far:
        parts += [f"On {policy.far.where}:", _costs(policy.far.er, policy.far.baselines)]
    return [*parts, _extra_instances(policy.provenance.get("extra")) if held_out else ""]


def _costs(own: Summary, rivals: Mapping[str, Summary]) -> Table:
    titles = {ALL_SEEING: ALL_SEEING.capitalize(), GPLEARN: GPLEARN}
    summaries = {"This rule": own} | {titles.get(key, f"Baseline: {key}"): er for key, er in rivals.items()}
    rows = [[label, *(per_cent(er.get(key)) for key in own)] for label, er in summaries.items()]
    return table(["E_r, %", *(_COLUMNS[key][0] for key in own)], rows, marked=0)


def _extra_instances(record: Any) -> str:
    try:
        median, worst = (per_cent(record["er"][key]).text for key in ("median", "max"))
        return (
            f"Outside the design ({record['label']}; {record['instances']} instances), the formula that "
            f"the fit chose has a median of {median}% and at worst {worst}%."
        )
    except (KeyError, TypeError):
        return ""


def accuracy(subject: Subject) -> list:
    if not (error := subject.policy.relative_error):
        return []
    rows = [[where, *map(per_cent, summary.values())] for where, summary in error.summaries.items()]
    return [table(["Relative error, %", *(_COLUMNS[key][0] for key in error.inside)], rows), *error.notes]


def growth(subject: Subject) -> list:
    if not (growths := [*subject.policy.growth.values()]):
        return []
    return [
        f"One input moves, and the others stay at {point_in_words(growths[0].at)}. "
        "Where the optimum is unclear, the command growth solves further.",
        table(HEADER, [row for each in growths for row in each.rows()]),
    ]


def large(subject: Subject) -> list:
    rows = [
        [m.queues, m.baseline, m.mean, Cell(f"{figures(m.low)} to {figures(m.high)}"), m.instances]
        for m in margins_in(subject.policy.provenance)
    ]
    header = ["Queues", "Baseline", "Above it, %", "95% interval", "Instances"]
    return [f"{LARGE}. The optimum of such a system is not known.", table(header, rows)] if rows else []


def returns(subject: Subject) -> list:
    if not (episodes := subject.policy.signature.episodes):
        return []
    from mdp_sr.control.scoring import score_baseline  # A policy on a model needs no simulator.

    scores = {"This rule": subject.policy.score(seed=subject.seed)}
    scores["Baseline: random actions"] = score_baseline(subject.policy.task, "rand", seed=subject.seed)
    rows = [[label, digits(found.score), found.stderr, found.episodes] for label, found in scores.items()]
    return [
        f"The mean return from the test starts, with discount {episodes.discount:g} "
        f"over at most {episodes.horizon:,} steps.",
        table(["", "Return", "Std. error", "Episodes"], rows, marked=0),
    ]


def starts(subject: Subject) -> list:
    signature = subject.policy.signature
    if not (form := signature.task):
        return []
    rows = [[name, *ends] for name, ends in signature.starts.items()]
    parts: list = [table(["State variable", "From", "To"], rows, "The starts of the training episodes")]
    for name, column in form.columns.items():
        values = [f"{value:g}" for value in sorted(set(column))]
        if isinstance(form, Direct):
            parts.append(f"The action {name} lies from {values[0]} to {values[-1]}.")
        elif len(values) > _MOST_LISTED_VALUES:
            parts.append(
                f"The action {name} is one of {len(values)} values from {values[0]} to {values[-1]}."
            )
        else:
            parts.append(f"The action {name} is one of {', '.join(values)}.")
    return parts


def episode(subject: Subject) -> list:
    if not subject.policy.signature.episodes:
        return []
    draw = partial(plots.trajectory, subject.policy, seed=subject.seed)
    return [[figure(draw, "States and actions, from a random training start.")]]


def ranges(subject: Subject) -> list:
    policy, signature = subject.policy, subject.policy.signature
    if signature.episodes:
        return []
    rows = []
    for text, ends in policy.tested_ranges.items():
        meaning = signature.features.get(text, signature.label(text))
        rows.append([parse(text), *(Cell(f"{end:g}") for end in ends), str(meaning)])
    parts: list = ["This rule has no tested range."]
    if rows:
        parts = [
            "Outside these ranges, predict warns.",
            table(["Quantity", "From", "To", "Meaning" if any(row[-1] for row in rows) else ""], rows),
        ]
    names = dict.fromkeys(name for key in policy.formulas for name in domain.analysed_names(policy, key))
    glossary = [
        f"{name}: {label}" for name in names if (label := signature.label(name)) and name not in policy.ranges
    ]
    return [*parts, f"Other symbols. {'; '.join(glossary)}." if glossary else ""]


def maps(subject: Subject) -> list:
    signature, draw = subject.policy.signature, partial(plots.policy_map, subject.policy)
    if not (form := signature.task):
        return [] if signature.quantity_name else _level_maps(subject)
    others = " The other variables are in the middle of their ranges." if len(form.states) > 2 else ""
    if isinstance(form, Direct):
        return [
            [figure(partial(draw, threshold=k), f"The action {k} in each state.{others}")] for k in form.keys
        ]
    return [[figure(draw, f"The action taken in each state.{others}")]]


def _level_maps(subject: Subject) -> list:
    policy, point, evaluation = subject.policy, subject.point, subject.evaluation
    cases = {"A typical instance": point} if point else {}
    if evaluation and (harm := evaluation.gaps.charged).max() > _NEGLIGIBLE:
        worst = instance_at(evaluation.table[list(point)], int(np.argmax(harm)))
        cases |= {"The worst instance": worst} if worst != point else {}
    pictures = [
        figure(partial(plots.policy_map, policy, at, threshold=key), f"{case}: {point_in_words(at)}.")
        for key in policy.signature.outputs
        for case, at in cases.items()
    ]
    if policy.signature.each:
        lead = "The choice over two of the states. Any other is at 0, or as near to it as it can be."
        lead += " A dot marks where another choice is optimal." if evaluation else ""
    elif not evaluation:
        lead = "The formula and its whole-number threshold. One parameter moves, and the others stay."
    elif policy.signature.has_curve:
        lead = "The formula over the optimal policy. States that are almost never visited are out of view."
    else:
        lead = "The formula over the optimal policy. One parameter moves, and the others stay."
    return [lead, pictures] if pictures else []


def front(subject: Subject) -> list:
    policy = subject.policy
    if not policy.front_rows:
        return []
    columns, rows = front_columns(policy), []
    for number, row in enumerate(policy.front_rows):
        several = len(row.formulas) > 1
        text = "\n".join(f"{key} = {f}" if several else str(f) for key, f in row.short.items())
        cells = [_COLUMNS[key][1](column[number]) for key, column in columns.items()]
        rows.append([number, *row.lengths.values(), *cells, Cell(text, "code")])
    pictures = [figure(partial(plots.front, policy), f"The best formula of each {policy.size_name}.")]
    if recorded_progress(policy) or len(policy.learning_curve):
        pictures.append(figure(partial(plots.progress, policy), "The progress of the search."))
    lengths = [policy.size_name, *list(policy.front_rows[0].lengths)[1:]]
    header = ["Row", *map(str.title, lengths), *(_COLUMNS[key][0] for key in columns), "Formula"]
    lead = "".join(_FRONT_LEADS.get(key, "") for key in (*columns, *lengths))
    exact = [number for number, row in enumerate(policy.front_rows) if row.exact]
    lead += "".join(f"Row {number} gave every optimal threshold that it was tried on. " for number in exact)
    return [
        f"{lead}The row of this report is marked. To use another, add --row N to any command.",
        table(header, rows, marked=policy.chosen_row),
        pictures,
    ]


def instance_costs(subject: Subject) -> list:
    evaluation = subject.evaluation
    if evaluation is None or (harm := evaluation.gaps.charged).max() <= _NEGLIGIBLE:
        return []
    signature, results = evaluation.policy.signature, evaluation.table
    parameters = list(signature.parameters)
    features = {name: f for name, f in signature.features.items() if set(f.names) <= set(parameters)}
    queues = by_queue(results[parameters].reset_index(drop=True), features.values())
    shared = {name: f for name, f in features.items() if set(f.own_names).isdisjoint(signature.each)}
    firsts = queues[~queues.index.duplicated()]
    columns = results[parameters].assign(**{name: f.evaluate(firsts) for name, f in shared.items()})
    varying = [
        name for name in [*features, *parameters] if name not in columns or columns[name].nunique() > 1
    ]
    pictures = [figure(partial(plots.er_distribution, evaluation), "The distribution of the extra cost.")]
    pictures += [
        figure(partial(plots.er_against, evaluation, name), f"The extra cost against {name}.")
        for name in varying[:_MOST_SCATTER_PLOTS]
    ]
    shown = [name for name in columns if name in varying] or parameters
    headings = {"er": "E_r, %"} | ({"miss": "Past the limit, %"} if "miss" in results else {})
    rows = []
    for k in np.argsort(-harm, kind="stable")[:_WORST_INSTANCES]:
        if harm[k] > _NEGLIGIBLE:
            values = (*columns[shown].iloc[k], *results[["cost", "optimal_cost"]].iloc[k])
            rows.append([*(per_cent(results[key].iloc[k]) for key in headings), *map(_value_cell, values)])
    same = {name: columns[name].iloc[0] for name in parameters if name not in shown}
    common = f", all with {point_in_words(same)}" if same else ""
    header = [*headings.values(), *shown, "Cost", "Optimal"]
    return [pictures, table(header, rows, f"The worst instances{common}")]


def _value_cell(value: Any) -> Cell:
    """A number, or one for each queue."""
    return Cell(numbers_in_words(value).replace(",", ", ")) if np.ndim(value) else digits(value, 5)
