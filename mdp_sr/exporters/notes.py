"""The notes at the head of every export: the rule, its cost, where it holds, and its inputs."""

from collections.abc import Mapping

from mdp_sr.forms.statements import Input
from mdp_sr.formula import Formula, parse
from mdp_sr.formula.names import one_line
from mdp_sr.policy import Policy, Signature
from mdp_sr.policy.derived import is_derived
from mdp_sr.policy.front import Summary, margins_in
from mdp_sr.policy.words import er_in_words, ranges_in_words, relative_error_in_words

LARGE = "Simulated cost, in per cent above a baseline's, with a 95% interval. Negative is better"
_LIMIT = "Limit that a fit for this model aims to keep"


def features_of(policy: Policy) -> dict[str, Formula]:
    """Those that the formulas or the tested range name."""
    return policy.signature.features_in([*policy.formulas.values(), *map(parse, policy.tested_ranges)])


def described(signature: Signature, item: Input) -> str:
    """An input's label, unit, modes and default."""
    parameter = signature.parameters.get(item.name)
    parts: list[object] = [signature.label(item.name), parameter and parameter.unit]
    parts += [f"{position} is {mode}" for position, mode in enumerate(item.modes)]
    parts.append(item.default is not None and f"default {item.default:g}")
    parts.append(signature.each and ("one for each queue" if item.each else "one for the system"))
    return one_line(", ".join(str(part) for part in parts if part))


def notes(policy: Policy, otherwise: Mapping[str, Formula] = {}) -> list[str]:
    """The rule, its formulas, its cost and where it holds, a line each."""
    lines = [f"{policy.title('policy')}, exported by mdp-sr."]
    lines += [note for wording in policy.wordings().values() for note in wording.notes]
    lines += [f"{_LIMIT}: {one_line(text)}" for text in policy.signature.subject_to]
    lines += [f"Feature: {name} = {feature}" for name, feature in features_of(policy).items()]
    if policy.er:
        lines += _costs(f"Extra cost over {policy.reference} (E_r, per cent)", policy.er, policy.baselines)
    lines += relative_error_in_words(policy.relative_error)
    if far := policy.far:
        lines += _costs(f"E_r on {far.where}", far.er, far.baselines)
    if found := margins_in(policy.provenance):
        lines.append(f"{LARGE}.")
        lines += [
            f"On {m.queues:,} queues, against {m.baseline}: {m.mean:+.3g} "
            f"({m.low:+.3g} to {m.high:+.3g}), over {m.instances:,} instances."
            for m in found
        ]
    lines += [
        f"{'The formula applies only where' if otherwise else 'It refuses unless'} {condition}."
        for condition in dict.fromkeys(guard.condition for own in policy.guards.values() for guard in own)
    ]
    lines += [
        f"Where the formula for {one_line(key)} does not apply, it is {formula}. No cost here is of that."
        for key, formula in otherwise.items()
    ]
    if policy.signature.each:
        lines.append("Queues count from 0.")
    if is_derived(policy.provenance, policy.formulas) and not policy.ranges:
        return [*lines, "It is the exact rule, derived from the model."]
    if (tuned := policy.provenance.get("tuned")) and not policy.ranges:
        return [*lines, one_line(f"Its levels were tuned on {tuned}.")]
    if not (ranges := policy.tested_ranges or policy.signature.starts):
        return [*lines, "It has no tested range: check it with mdp-sr evaluate."]
    lines.append("Tested range:" if policy.ranges else "Range of the training starts:")
    return lines + [f"  {line}" for line in ranges_in_words(ranges)]


def _costs(lead: str, er: Summary, baselines: Mapping[str, Summary]) -> list[str]:
    rivals = (f"Baseline {one_line(label)}, there: {er_in_words(cost)}." for label, cost in baselines.items())
    return [f"{lead}: {er_in_words(er)}.", *rivals]
