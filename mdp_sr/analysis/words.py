"""A policy in plain words, for the report and for the head of exported code."""

from collections.abc import Iterable, Mapping

from mdp_sr.formula import Formula
from mdp_sr.formula.names import one_line
from mdp_sr.policy import Signature, ThresholdPolicy

INDEX_RULE = (
    "Take the action with the largest index. An undefined index ranks last, "
    "and exact ties are broken at random."
)


def model_title(name: str | None) -> str:
    return one_line((name or "a table").removeprefix("user:"))


def symbol_of(policy: ThresholdPolicy, key: str) -> str:
    """What to call a threshold in a sentence. "Flush when y is at least flush" would not do."""
    signature = policy.signature
    if key != signature.outputs[key].action:
        return key
    taken = {*signature.parameters, *signature.variables, *signature.features, *signature.outputs}
    return "T" if len(signature.outputs) == 1 and "T" not in taken else f"T_{key}"


def label_of(signature: Signature, name: str) -> str:
    declared = signature.parameters.get(name) or signature.variables.get(name)
    return one_line(declared.label) if declared else ""


def rule_in_words(policy: ThresholdPolicy, key: str) -> str:
    output, symbol = policy.signature.outputs[key], symbol_of(policy, key)
    if output.direction == "argument":
        return one_line(f"When the action is {output.action}, its level is {symbol}.")
    if not output.on:
        return one_line(f"The formula gives {symbol}.")
    label = label_of(policy.signature, output.on)
    subject = f"{label}, {output.on}," if label else output.on
    side = "at least" if output.direction == "above" else "at most"
    fixed = "".join(f" and {name} is {value}" for name, value in output.at.items())
    action = output.action[:1].upper() + output.action[1:]
    return one_line(f"{action} when {subject} is {side} {symbol}{fixed}.")


def rounding_in_words(policy: ThresholdPolicy, key: str) -> str:
    output = policy.signature.outputs[key]
    how = "rounded up" if policy.rounding == "up" else "rounded to the nearest whole number (halves go up)"
    if output.low is not None and output.high is not None:
        how += f" and kept between {output.low} and {output.high}"
    elif output.low is not None:
        how += f" and kept at {output.low} or more"
    elif output.high is not None:
        how += f" and kept at {output.high} or less"
    return one_line(f"{symbol_of(policy, key)} is the formula's value, {how}.")


def features_in(signature: Signature, formulas: Iterable[Formula]) -> dict[str, Formula]:
    used = {name for formula in formulas for name in formula.names}
    return {name: feature for name, feature in signature.features.items() if name in used}


def ranges_in_words(ranges: Mapping[str, tuple[float, float]]) -> list[str]:
    return [
        one_line(f"{text} = {low:g}" if low == high else f"{text} from {low:g} to {high:g}")
        for text, (low, high) in ranges.items()
    ]


def point_in_words(point: Mapping[str, float]) -> str:
    return ", ".join(f"{name}={value:.4g}" for name, value in point.items())


def testing_in_words(policy: ThresholdPolicy) -> list[str]:
    """Its E_r and its tested range, a line each."""
    lines = []
    if policy.er:
        figures = ", ".join(f"{name} {round(value, 6):.3g}" for name, value in policy.er.items())
        lines.append(f"Extra cost over the optimal policy (E_r, per cent): {figures}.")
    if not policy.ranges:
        return [*lines, "It has no tested range: check it with mdp-sr evaluate."]
    return [*lines, "Tested range:", *(f"  {line}" for line in ranges_in_words(policy.ranges))]
