"""The one page: the rule, then every section that has something to say of it."""

import json
import platform
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from typing import Any

from mdp_sr.analysis import domain
from mdp_sr.analysis.reporting import sections, sensitivity_sections
from mdp_sr.analysis.reporting.content import Listing, Page, Section, Subject, table
from mdp_sr.analysis.reporting.objective import conditions, objective
from mdp_sr.analysis.reporting.pictures import equation
from mdp_sr.evaluation import evaluate
from mdp_sr.exporters import export
from mdp_sr.formula.subscripts import Subscripts
from mdp_sr.models import Rule
from mdp_sr.policy import Policy
from mdp_sr.runtime import InputError, warn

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
_PACKAGES = ("mdp-sr", "numpy", "scipy", "pandas", "numba", "scikit-learn", "gplearn")
_MOST_SETTINGS = 200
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


def page_of(subject: Subject, design: Any, rivals: Any, baseline: Rule | None) -> Page:
    policy = subject.policy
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
    subject.held_out = design is None and bool(policy.front_rows and policy.test_instances)
    is_asked = design is not None or rivals or baseline is not None
    # Levels for one log have no design, and the model's default one would say nothing of them.
    is_for_log = (subject.replay or "tuned" in policy.provenance) and not policy.er
    if is_asked or (policy.has_model and not is_for_log):
        _evaluate(subject, design, rivals, baseline)
    elif not is_for_log:
        with suppress(InputError):
            subject.point = domain.typical_instance(domain.design_of(policy).instances())
        if policy.model is not None and not (policy.signature.episodes or policy.signature.quantity_name):
            missing = "the optimal policy and most costs are missing"
            warn(f"the model was not given, so {missing}: add --model")
    level = "index" if each else "estimate" if policy.signature.quantity_name else "threshold"
    for heading, make in _SECTIONS.items():
        title = heading.format(level=level)
        try:
            page.sections.append(Section(title, make(subject)))
        except InputError as error:  # One analysis that does not apply must not cost the user the report.
            warn(f'"{title}" is left out: {error}')
    page.sections.append(Section("To repeat this run", _repeat(subject.policy, subject.seed)))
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


def _repeat(policy: Policy, seed: int) -> list:
    """The settings of the run and the versions that made the report."""
    record = {key: value for key, value in policy.settings.items() if key not in _SHOWN_ELSEWHERE}
    settings = list(_flattened(record | {"seed of this report": seed}, ""))
    parts: list = [table(["Setting", "Value"], settings[:_MOST_SETTINGS])]
    if policy.design:
        entries = (f"  {json.dumps(k)}: {json.dumps(part, default=str)}" for k, part in policy.design.items())
        parts.append(Listing("The design, as load_design takes it", "{\n" + ",\n".join(entries) + "\n}"))
    parts.append(Listing("The rule in Python", export(policy, "python")))
    versions = [f"Python {platform.python_version()}", *(f"{name} {version(name)}" for name in _PACKAGES)]
    return [*parts, f"This report was made with {', '.join(versions)}."]


def _flattened(record: Mapping[str, Any], path: str) -> Iterator[tuple[str, str]]:
    for key, value in record.items():
        name = f"{path} {key}".strip().replace("_", " ").removeprefix("settings ")
        if isinstance(value, Mapping):
            yield from _flattened(value, name)
        elif isinstance(value, list | tuple):
            yield from [(name, ", ".join(map(str, value)))] if value else []
        elif value is not None:
            yield name, value if isinstance(value, str) else json.dumps(value, default=str)
