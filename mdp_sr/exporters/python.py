"""A policy as a Python module that needs only the standard library."""

import keyword
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from mdp_sr.analysis.words import features_in
from mdp_sr.exporters import outline
from mdp_sr.exporters.code import PYTHON_HELPERS, PythonWriter, helpers_for
from mdp_sr.exporters.outline import Input
from mdp_sr.formula.names import distinct_names, python_identifier
from mdp_sr.policy import ThresholdPolicy

if TYPE_CHECKING:
    from mdp_sr.control import IndexPolicy

_CHECKED = """\
def _checked(name, value, above=-math.inf, at_least=-math.inf, at_most=math.inf, below=math.inf, whole=False):
    value = float(value)
    if not (above < value < below and at_least <= value <= at_most) or (whole and value % 1):
        raise ValueError(f"{name} = {value} is not a valid value")
    return value"""
_THRESHOLD = """\
def _threshold(value, low=-math.inf, high=math.inf):
    level = min(max({rounded}, low), high)
    return int(min(max(level, -(2**62)), 2**62))"""
_WITHIN = """\
def _within(value, low, high):
    return low - 1e-9 * abs(low) <= value <= high + 1e-9 * abs(high)"""
_HELPERS = PYTHON_HELPERS | {"_checked": _CHECKED, "_within": _WITHIN, "_threshold": _THRESHOLD}
_RESERVED = {*keyword.kwlist, *_HELPERS, "__debug__", "in_tested_range", "ArithmeticError", "ValueError"}
_RESERVED |= {"math", "abs", "float", "int", "min", "max", "range"}
_INDEX_RESERVED = {
    "ACTIONS",
    "index",
    "indices",
    "action",
    "random",
    "rng",
    "enumerate",
    "zip",
    "_k",
    "_action",
}


def threshold_module(policy: ThresholdPolicy) -> str:
    signature = policy.signature
    declared = [*signature.parameters, *signature.variables, *signature.features]
    writer = PythonWriter(distinct_names(declared, python_identifier, _RESERVED.__contains__))
    public = distinct_names(policy.formulas, python_identifier, _RESERVED.__contains__)
    taken = {*writer.names.values(), *public.values(), *_RESERVED}
    reals = distinct_names([f"{name}_value" for name in public.values()], str, taken.__contains__)
    functions = []
    for key, name in public.items():
        functions += _threshold_functions(policy, key, name, reals[f"{name}_value"], writer)
    if policy.ranges:
        functions.append(_range_function(policy, writer))
    rounded = "math.ceil(value)" if policy.rounding == "up" else "math.floor(value + 0.5)"
    helpers = _HELPERS | {"_threshold": _THRESHOLD.format(rounded=rounded)}
    notes = outline.threshold_notes(policy) + outline.input_notes(policy)
    return _module(notes, "import math", functions, helpers)


def _threshold_functions(
    policy: ThresholdPolicy, key: str, name: str, real_name: str, writer: PythonWriter
) -> list[str]:
    inputs, output = outline.threshold_inputs(policy, [key]), policy.signature.outputs[key]
    arguments = _arguments(policy, inputs, writer.names)
    passed = ", ".join(f"{writer.names[item.name]}={writer.names[item.name]}" for item in inputs)
    ends = {"low": output.low, "high": output.high}
    limits = "".join(f", {side}={writer.checked(end)}" for side, end in ends.items() if end is not None)
    features = features_in(policy.signature, [policy.formulas[key]])
    whole = [
        f"def {name}({arguments}):",
        '    """The threshold. Raises ValueError if an input is not valid or the formula is undefined."""',
        f"    return _threshold({real_name}({passed}){limits})",
    ]
    real = [
        f"def {real_name}({arguments}):",
        '    """The value of the formula, before rounding and limits."""',
        *(f"    {_check(item, writer)}" for item in inputs),
        "    try:",
        *(f"        {writer.names[used]} = {writer.checked(feature)}" for used, feature in features.items()),
        f"        return {writer.checked(policy.formulas[key])}",
        "    except (ArithmeticError, ValueError) as error:",
        f'        raise ValueError("the formula for {name} is undefined at these values") from error',
    ]
    return ["\n".join(whole), "\n".join(real)]


def _arguments(policy: ThresholdPolicy, needed: list[Input], names: Mapping[str, str]) -> str:
    """Every function takes the same names, so that one set of values serves them all, and every formula."""
    signature = policy.signature
    over = {name for output in signature.outputs.values() for name in output.over}
    required = {item.name for item in needed if item.default is None}
    accepted = [*signature.parameters, *(name for name in signature.variables if name in over | required)]
    optional = [outline.input_of(signature, name) for name in accepted if name not in required]
    listed = [names[name] for name in accepted if name in required]
    listed += [f"{names[item.name]}={item.default!r}" for item in optional]
    return ", ".join(["*", *listed]) if listed else ""


def _check(item: Input, writer: PythonWriter) -> str:
    name = value = writer.names[item.name]
    if item.modes:
        value = f"{ {mode: position for position, mode in enumerate(item.modes)}!r}.get({name}, {name})"
    bounds = "".join(f", {side}={writer.text(bound)}" for side, bound in item.bounds.items())
    return f'{name} = _checked("{name}", {value}{bounds}{", whole=True" if item.whole else ""})'


def _range_function(policy: ThresholdPolicy, writer: PythonWriter) -> str:
    tests = [
        f"_within({writer.text(q)}, {low!r}, {high!r})" for q, low, high in outline.tested_ranges(policy)
    ]
    joined = "\n            and ".join(tests)
    return f'''\
def in_tested_range({_arguments(policy, outline.range_inputs(policy), writer.names)}):
    """Whether the policy was tested at such values."""
    try:
        return (
            {joined}
        )
    except (ArithmeticError, ValueError):
        return False'''


def index_module(policy: "IndexPolicy") -> str:
    states, actions, ahead = outline.index_names(policy)
    reserved = _RESERVED | _INDEX_RESERVED
    names = distinct_names(
        [*policy.states, *policy.actions, *ahead], python_identifier, reserved.__contains__
    )
    rows = zip(*(column.tolist() for column in policy.actions.values()), strict=True)
    table = "".join(f"    {dict(zip(policy.actions, row, strict=True))!r},\n" for row in rows)

    def arguments(required: list[str], optional: Iterable[str]) -> str:
        unused = [f"{names[name]}=None" for name in optional if name not in required]
        return ", ".join(["*", *(names[name] for name in required), *unused])

    used = [*states, *actions, *ahead]
    checks = "".join(f'    {names[name]} = _checked("{names[name]}", {names[name]})\n' for name in used)
    passed = [f"{names[name]}={names[name]}" for name in [*states, *ahead]]
    each = [*passed[: len(states)], *(f"{names[name]}=_action[{name!r}]" for name in actions)]
    each += [f"{names[name]}={names[name]}[_k]" for name in ahead]
    per_action = " Each lookahead argument is a sequence over ACTIONS." if ahead else ""
    functions = f'''\
def action({arguments([*states, *ahead], policy.states)}, rng=random):
    """The action to take, as a row of ACTIONS. `rng` breaks ties."""
    ranks = [-math.inf if math.isnan(value) else value for value in indices({", ".join(passed)})]
    best = max(ranks)
    return rng.choice([row for row, rank in zip(ACTIONS, ranks) if rank == best])


def indices({arguments([*states, *ahead], policy.states)}):
    """The index of each of ACTIONS.{per_action}"""
    return [index({", ".join(each)}) for _k, _action in enumerate(ACTIONS)]


def index({arguments(used, [*policy.states, *policy.actions])}):
    """The index of one action; NaN where it is undefined."""
{checks}    try:
        return {PythonWriter(names).checked(policy.formula)}
    except (ArithmeticError, ValueError):
        return math.nan'''
    head = f"import math\nimport random\n\nACTIONS = [\n{table}]"
    return _module(outline.index_notes(policy), head, [functions], _HELPERS)


def _module(notes: list[str], head: str, functions: list[str], helpers: Mapping[str, str]) -> str:
    # Python reads an encoding from a comment on the first two lines, so users' text starts on the third.
    top = ['"""Made by mdp-sr. It needs only the standard library."""', "", *(f"# {note}" for note in notes)]
    parts = ["\n".join([*top, "", head]), *functions, *helpers_for("\n".join(functions), helpers)]
    return "\n\n\n".join(parts) + "\n"
