"""What every target needs to know of a policy: its inputs, their valid values, and the notes for its head."""

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from mdp_sr.analysis import words
from mdp_sr.formula import Formula, number, parse
from mdp_sr.formula.names import one_line
from mdp_sr.policy import Signature, ThresholdPolicy

if TYPE_CHECKING:
    from mdp_sr.control import IndexPolicy

SIGNS = {"above": ">", "at_least": ">=", "at_most": "<=", "below": "<"}


class Input(NamedTuple):
    """A parameter or a state variable. `bounds` has keys of SIGNS."""

    name: str
    bounds: dict[str, Formula]
    whole: bool
    default: float | None = None
    modes: tuple[str, ...] = ()


def input_of(signature: Signature, name: str) -> Input:
    if variable := signature.variables.get(name):
        ends = {"at_least": variable.low, "at_most": variable.high}
        bounds = {side: end for side, end in ends.items() if end is not None}
        return Input(name, bounds, True, modes=variable.modes)
    parameter = signature.parameters[name]
    lowest = {"above": 0.0} if parameter.at_least is None else {"at_least": parameter.at_least}
    values = lowest | {"at_most": parameter.at_most, "below": parameter.below}
    bounds = {side: number(value) for side, value in values.items() if math.isfinite(value)}
    return Input(name, bounds, parameter.integer, parameter.default)


def inputs_of(signature: Signature, formulas: Iterable[Formula]) -> list[Input]:
    """The inputs that formulas need, with those that bound their states: parameters first, as declared."""
    used = {name for formula in formulas for name in formula.substitute(signature.features).names}
    for name in used & signature.variables.keys():
        used |= {other for bound in input_of(signature, name).bounds.values() for other in bound.names}
    return [
        input_of(signature, name) for name in [*signature.parameters, *signature.variables] if name in used
    ]


def threshold_inputs(policy: ThresholdPolicy, keys: Iterable[str]) -> list[Input]:
    outputs = policy.signature.outputs
    parts = (part for key in keys for part in (policy.formulas[key], outputs[key].low, outputs[key].high))
    return inputs_of(policy.signature, [part for part in parts if part is not None])


def tested_ranges(policy: ThresholdPolicy) -> list[tuple[Formula, float, float]]:
    """Each tested quantity, with its features written out, and its ends."""
    features = policy.signature.features
    return [(parse(text).substitute(features), *ends) for text, ends in policy.ranges.items()]


def range_inputs(policy: ThresholdPolicy) -> list[Input]:
    used = {name for quantity, _, _ in tested_ranges(policy) for name in quantity.names}
    signature = policy.signature
    return [
        input_of(signature, name) for name in [*signature.parameters, *signature.variables] if name in used
    ]


def described(signature: Signature, item: Input) -> str:
    """An input's label, unit, modes and default."""
    parameter = signature.parameters.get(item.name)
    parts: list[object] = [words.label_of(signature, item.name), parameter and parameter.unit]
    parts += [f"{position} is {mode}" for position, mode in enumerate(item.modes)]
    parts += [item.default is not None and f"default {item.default:g}"]
    return one_line(", ".join(str(part) for part in parts if part))


def threshold_notes(policy: ThresholdPolicy) -> list[str]:
    """The rule, its formulas, rounding and tested range, a line each."""
    notes = [f"A threshold policy for {words.model_title(policy.model)}, exported by mdp-sr."]
    for key, formula in policy.formulas.items():
        notes += [
            f"Rule: {words.rule_in_words(policy, key)}",
            f"Formula for {one_line(key)}: {formula}",
            f"Rounding: {words.rounding_in_words(policy, key)}",
        ]
    features = words.features_in(policy.signature, [*policy.formulas.values(), *map(parse, policy.ranges)])
    notes += [f"Feature: {name} = {feature}" for name, feature in features.items()]
    return notes + words.testing_in_words(policy)


def input_notes(policy: ThresholdPolicy) -> list[str]:
    items = threshold_inputs(policy, policy.formulas)
    notes = [f"  {item.name}: {text}" for item in items if (text := described(policy.signature, item))]
    return ["Inputs:", *notes] if notes else []


def index_names(policy: "IndexPolicy") -> tuple[list[str], list[str], list[str]]:
    """The state, action and lookahead variables that the formula uses."""
    ahead = ["r", *(f"{state}_next" for state in policy.states)]
    states, actions, looks = (
        [name for name in group if name in policy.formula.names]
        for group in (policy.states, policy.actions, ahead)
    )
    return states, actions, looks


def index_notes(policy: "IndexPolicy") -> list[str]:
    notes = [
        f"An index policy for {words.model_title(policy.model)}, exported by mdp-sr.",
        f"Rule: {words.INDEX_RULE}",
        f"Index: {policy.formula}",
    ]
    if ahead := index_names(policy)[2]:
        notes.append(f"Lookahead: {', '.join(ahead)} must come from one simulated step of each action.")
    return [
        *notes,
        "Range of the training starts:",
        *(f"  {n}" for n in words.ranges_in_words(policy.training_box)),
    ]
