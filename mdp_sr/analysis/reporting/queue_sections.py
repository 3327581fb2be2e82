"""The report's sections on an index over queues, where they differ from those on a threshold."""

import warnings
from functools import partial

import numpy as np

from mdp_sr.analysis import domain, plots
from mdp_sr.analysis.over_design import monotonicity
from mdp_sr.analysis.queues.local import index_sensitivity, with_states
from mdp_sr.analysis.reporting.content import Cell, Subject, digits, figures, per_cent, table
from mdp_sr.analysis.reporting.pictures import figure
from mdp_sr.analysis.reporting.sections import MOST_SCATTER_PLOTS, NEGLIGIBLE, WORST_INSTANCES, textbook_of
from mdp_sr.exporters.queues.outline import LARGE, margins
from mdp_sr.policy.words import numbers_in_words, point_in_words
from mdp_sr.runtime import MdpSrWarning

_MOST_QUEUES = 6


def large(subject: Subject) -> list:
    rows = [
        [m.queues, m.baseline, m.mean, Cell(f"{figures(m.low)} to {figures(m.high)}", "number"), m.instances]
        for m in margins(subject.policy)
    ]
    header = ["Queues", "Baseline", "Above it, %", "95% interval", "Instances"]
    return [f"{LARGE}. The optimum of such a system is not known.", table(header, rows)] if rows else []


def maps(subject: Subject) -> list:
    policy, point, evaluation = subject.policy, subject.point, subject.evaluation
    if not point:
        return []
    cases = {"A typical instance": point}
    if evaluation and (harm := evaluation.marks.charged).max() > NEGLIGIBLE:
        worst = domain.instance_at(evaluation.table[list(point)], int(np.argmax(harm)))
        cases |= {"The worst instance": worst} if worst != point else {}
    pictures = [
        figure(partial(plots.policy_map, policy, at), f"{case}: {point_in_words(at)}.")
        for case, at in cases.items()
    ]
    lead = "The choice over two of the states. Any other is at 0, or as near to it as it can be."
    return [lead + " A dot marks where another choice is optimal." * bool(evaluation), pictures]


def instance_costs(subject: Subject) -> list:
    evaluation = subject.evaluation
    if evaluation is None or (harm := evaluation.marks.charged).max() <= NEGLIGIBLE:
        return []
    signature, results = evaluation.policy.signature, evaluation.table
    parameters = list(signature.parameters)
    features = [name for name, f in signature.features.items() if set(f.names) <= set(parameters)]
    varying = [name for name in parameters if results[name].nunique() > 1]
    pictures = [figure(partial(plots.er_distribution, evaluation), "The distribution of the extra cost.")]
    for name in [*features, *varying][:MOST_SCATTER_PLOTS]:
        dots = ", with a dot for each queue" * (
            not set(signature.quantity(name).own_names).isdisjoint(signature.each)
        )
        pictures.append(
            figure(partial(plots.er_against, evaluation, name), f"The extra cost against {name}{dots}.")
        )
    rows = [
        [
            per_cent(results["er"].iloc[k]),
            *(
                Cell(numbers_in_words(results[name].iloc[k]).replace(",", ", "), "number")
                for name in parameters
            ),
            *(digits(results[key].iloc[k], 5) for key in ("cost", "optimal_cost")),
        ]
        for k in np.argsort(-harm, kind="stable")[:WORST_INSTANCES]
        if harm[k] > NEGLIGIBLE
    ]
    return [pictures, table(["E_r, %", *parameters, "Cost", "Optimal"], rows, "The worst instances")]


def of_index(subject: Subject) -> list:
    policy, (key,) = subject.policy, subject.policy.formulas
    if not (subject.point and (names := domain.analysed_names(policy, key))):
        return []
    point = with_states(policy, subject.point)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "outside the tested range", MdpSrWarning)  # The state may be rare.
        local = index_sensitivity(policy, point, {})
    trends = monotonicity(policy, seed=subject.seed).set_index("input")["trend"]
    book, queues = textbook_of(policy, local.formulas()), range(min(local.values[key].size, _MOST_QUEUES))
    slopes = [[name, trends[name], book.short(local.derivative_formulas[key][name])] for name in names]
    rows = [
        [
            f"{name}[{queue}]" if name in policy.signature.each else f"{name}, for queue {queue}",
            local.elasticities[key][name][queue],
            Cell(" to ".join(figures(end[queue], 4) for end in local.stable_ranges[key][name]), "number"),
        ]
        for name in names
        for queue in queues
    ]
    meanings = "; ".join(f"{name} = {part}" for name, part in (book.formulas | book.where).items())
    choice = f"{local.action} {'' if local.argument is None else local.argument}".strip()
    return [
        "How a queue's index moves with its own input, while the other queues' stay and totals follow. "
        f"The trend is checked over the whole design. Here {meanings}.",
        table(["Input", "Trend", "Derivative"], slopes),
        f"At a typical point, {point_in_words(point)}, the indices are {numbers_in_words(local.values[key])}"
        + f" and the choice is {choice}" * bool(local.action)
        + ". An elasticity of 0.5 means that 1% more of an input raises that queue's index by 0.5%.",
        table(["Input", "Elasticity", "The choice stays for"], rows),
    ]
