"""The one page: the rule, then every section that has something to say of it."""

import json
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from mdp_sr.analysis import domain
from mdp_sr.analysis.reporting import sections, sensitivity_sections
from mdp_sr.analysis.reporting.content import Listing, Page, Section, Subject, repeat_section
from mdp_sr.analysis.reporting.objective import conditions, objective
from mdp_sr.analysis.reporting.pictures import equation
from mdp_sr.evaluation import evaluate
from mdp_sr.exporters import export
from mdp_sr.formula.subscripts import Subscripts
from mdp_sr.logs import Replay
from mdp_sr.models import Rule
from mdp_sr.policy import Policy
from mdp_sr.runtime import InputError, MdpSrWarning

_SECTIONS: dict[str, Callable[[Subject], list]] = {
    "What is minimised": objective,
    "On your log": sections.replay,
    "The exact result": sections.exact,
    "What it costs": sections.cost,
    "How accurate it is": sections.accuracy,
    "How it grows": sections.growth,
    "On larger systems": sections.large,
    "What it earns": sections.returns,
    "Where it was tested": sections.ranges,
    "Where it was trained": sections.starts,
    "Shorter and longer formulas": sections.front,
    "The policy": sections.maps,
    "One episode": sections.episode,
    "Where it costs most": sections.instance_costs,
    "What moves the {level}": sensitivity_sections.of_threshold,
    "Which factors matter": sensitivity_sections.of_variance,
    "If an estimate is wrong": sensitivity_sections.of_cost,
}
_SHOWN_ELSEWHERE = (
    "derived",
    "tuned",
    "progress",
    "large",
    "extra",
    "gplearn",
    "threshold_error",
    "thresholds_found",
    "wrong_thresholds",
    "rivals",
    "failed_rivals",
)


def page_of(
    policy: Policy,
    design: Any,
    rivals: Any,
    baseline: Rule | None,
    replay: Replay | None,
    seed: int,
    jobs: int | None,
) -> Page:
    wordings, book = policy.wordings(), sections.textbook_of(policy)
    each, names = policy.signature.each, policy.signature.names
    subscripts = Subscripts(each, book.formulas | book.where, names) if each else None
    page = Page(
        policy.title("rule"),
        [equation(*pair, subscripts) for pair in book.formulas.items()],
        [equation(*pair, subscripts) for pair in book.where.items()],
        [" ".join([wording.rule, *conditions(policy, key)]) for key, wording in wordings.items()],
        [wording.small_print for wording in wordings.values()] + book.small_print,
    )
    subject = Subject(
        policy, seed, jobs, held_out=design is None and bool(policy.front_rows and policy.test_instances)
    )
    subject.replay = replay
    is_asked = design is not None or rivals or baseline is not None
    # Levels for one log have no design, and the model's default one would say nothing of them.
    is_for_log = (replay or "tuned" in policy.provenance) and not policy.er
    if is_asked or (policy.has_model and not is_for_log):
        _evaluate(subject, design, rivals, baseline)
    elif not is_for_log:
        with suppress(InputError):
            subject.point = domain.typical_instance(domain.design_of(subject.policy).instances())
        if policy.model is not None and not (policy.signature.episodes or policy.signature.quantity_name):
            missing = "the optimal policy and most costs are missing"
            warnings.warn(f"the model was not given, so {missing}: add --model", MdpSrWarning, stacklevel=2)
    for title, make in _SECTIONS.items():
        title = title.format(
            level="index" if each else "estimate" if policy.signature.quantity_name else "threshold"
        )
        try:
            page.sections.append(Section(title, make(subject)))
        except InputError as error:  # One analysis that does not apply must not cost the user the report.
            warnings.warn(f'"{title}" is left out: {error}', MdpSrWarning, stacklevel=2)
    page.sections.append(_repeat(subject.policy, seed))
    return page


def _evaluate(subject: Subject, design: Any, rivals: Any, baseline: Rule | None) -> None:
    """Give the policy fresh results. On its own instances it keeps the ranges of its fit."""
    policy = subject.policy
    evaluation = evaluate(policy, design, rivals=rivals, baseline=baseline, jobs=subject.jobs)
    tested = evaluation.policy
    if design is not None or not policy.test_instances:
        tested = replace(tested, design=domain.design_of(policy, design).to_dict())
    else:
        tested = replace(tested, ranges=policy.ranges or tested.ranges)
    subject.policy, subject.evaluation = tested, replace(evaluation, policy=tested)
    subject.point = domain.typical_instance(evaluation.table[list(policy.signature.parameters)])


def _repeat(policy: Policy, seed: int) -> Section:
    record = {key: value for key, value in policy.settings.items() if key not in _SHOWN_ELSEWHERE}
    listings = [Listing("The rule in Python", export(policy, "python"))]
    if policy.design:
        entries = (
            f"  {json.dumps(key)}: {json.dumps(part, default=str)}" for key, part in policy.design.items()
        )
        listings.insert(
            0, Listing("The design, as load_design takes it", "{\n" + ",\n".join(entries) + "\n}")
        )
    return repeat_section(record | {"seed of this report": seed}, listings)
