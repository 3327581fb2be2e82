"""A policy as one C99 file that needs only math.h. It also compiles as C++."""

import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from mdp_sr.analysis.words import features_in, model_title
from mdp_sr.exporters import outline
from mdp_sr.exporters.code import C_HELPERS, CWriter, helpers_for
from mdp_sr.exporters.outline import Input
from mdp_sr.formula.names import ascii_identifier, distinct_names
from mdp_sr.policy import ThresholdPolicy

if TYPE_CHECKING:
    from mdp_sr.control import IndexPolicy

_THRESHOLD = """\
static double mdp_threshold(double value, double low, double high)
{{
    if (isnan(value) || isnan(low) || isnan(high)) return NAN;
    value = fmin(fmax({rounded}, low), high);
    return trunc(fmin(fmax(value, -4611686018427387904.0), 4611686018427387904.0)) + 0.0;
}}"""
_WITHIN = """\
static int mdp_within(double value, double low, double high)
{
    return low - 1e-9 * fabs(low) <= value && value <= high + 1e-9 * fabs(high);
}"""
_HEAD = """\
#include <math.h>

#ifdef __FAST_MATH__
#error "-ffast-math would hide undefined values"
#endif"""
# The keywords of C and C++, what the code calls, and macros of math.h, common headers and compilers.
_RESERVED = re.compile(
    "alignas|alignof|and|and_eq|asm|auto|bitand|bitor|bool|break|case|catch|char|class|compl|concept|const|"
    "const_cast|consteval|constexpr|constinit|continue|decltype|default|delete|do|double|dynamic_cast|else|enum|"
    "explicit|export|extern|false|float|for|friend|goto|if|inline|int|long|mutable|namespace|new|noexcept|not|"
    "not_eq|nullptr|operator|or|or_eq|private|protected|public|register|reinterpret_cast|requires|restrict|"
    "return|short|signed|sizeof|static|static_assert|static_cast|struct|switch|template|this|thread_local|throw|"
    "true|try|typedef|typeid|typename|typeof|union|unsigned|using|virtual|void|volatile|wchar_t|while|xor|xor_eq|"
    r"sqrt|log|fabs|floor|isfinite|isnan|mdp_\w*[^_]|draw|errno|math_errhandling|linux|unix|i386|stdin|stdout|"
    r"stderr|complex|I|NAN|INFINITY|NULL|EOF|EDOM|ERANGE|HUGE|DOMAIN|OVERFLOW|UNDERFLOW|MAXFLOAT|SNAN\w?|"
    r"(M|FP|HUGE|MATH|INT|DBL|FLT)_\w*[^_]"
)


def threshold_file(policy: ThresholdPolicy) -> str:
    signature, prefix = policy.signature, _prefix(policy.model)
    wanted = [f"{prefix}_{key}" for key in policy.formulas]
    tested = f"{prefix}_in_tested_range"
    public = distinct_names(wanted, ascii_identifier, lambda word: word == tested or _is_reserved(word))
    taken = {*public.values(), tested}
    reals = distinct_names([f"{name}_value" for name in public.values()], str, taken.__contains__)
    declared = [*signature.parameters, *signature.variables, *signature.features]
    writer = CWriter(_local_names(declared, reals.values()))
    needed = outline.threshold_inputs(policy, policy.formulas) + outline.range_inputs(policy)
    defaults = {
        f"#define {prefix.upper()}_DEFAULT_{writer.names[item.name]} {float(item.default)!r}": None
        for item in needed
        if item.default is not None
    }
    functions = []
    for key, name in zip(policy.formulas, public.values(), strict=True):
        functions += _threshold_functions(policy, key, name, reals[f"{name}_value"], writer)
    if policy.ranges:
        functions.append(_range_function(policy, tested, writer))
    rounded = "ceil(value)" if policy.rounding == "up" else "floor(value + 0.5)"
    helpers = C_HELPERS | {"mdp_threshold": _THRESHOLD.format(rounded=rounded), "mdp_within": _WITHIN}
    notes = outline.threshold_notes(policy) + outline.input_notes(policy)
    return _file(notes, "\n".join(defaults), functions, helpers)


def _threshold_functions(
    policy: ThresholdPolicy, key: str, name: str, real_name: str, writer: CWriter
) -> list[str]:
    inputs, output = outline.threshold_inputs(policy, [key]), policy.signature.outputs[key]
    names = [writer.names[item.name] for item in inputs]
    low = "-INFINITY" if output.low is None else writer.checked(output.low)
    high = "INFINITY" if output.high is None else writer.checked(output.high)
    features = features_in(policy.signature, [policy.formulas[key]])
    real = [
        *(f"if (!({_validity(item, writer)})) return NAN;" for item in inputs),
        *(f"const double {writer.names[used]} = {writer.checked(f)};" for used, f in features.items()),
        f"return {writer.checked(policy.formulas[key])};",
    ]
    whole = [f"return mdp_threshold({real_name}({', '.join(names)}), {low}, {high});"]
    return [
        _function(
            "The value of the formula, before rounding and limits.",
            f"double {real_name}",
            _doubles(names),
            real,
        ),
        _function(
            "The threshold, a whole number. NAN if an input is not valid or the formula is undefined.",
            f"double {name}",
            _doubles(names),
            whole,
        ),
    ]


def _validity(item: Input, writer: CWriter) -> str:
    name = writer.names[item.name]
    tests = [f"{name} {outline.SIGNS[side]} {writer.text(bound)}" for side, bound in item.bounds.items()]
    return " && ".join([f"isfinite({name})", *tests, *[f"{name} == floor({name})"] * item.whole])


def _range_function(policy: ThresholdPolicy, name: str, writer: CWriter) -> str:
    tests = [
        f"mdp_within({writer.text(q)}, {low!r}, {high!r})" for q, low, high in outline.tested_ranges(policy)
    ]
    arguments = _doubles(writer.names[item.name] for item in outline.range_inputs(policy))
    body = ["return " + "\n        && ".join(tests) + ";"]
    return _function("Whether the policy was tested at such values.", f"int {name}", arguments, body)


def index_file(policy: "IndexPolicy") -> str:
    states, actions, ahead = outline.index_names(policy)
    prefix, count = _prefix(policy.model), len(next(iter(policy.actions.values())))
    tables = distinct_names(
        [f"{prefix}_actions_{name}" for name in policy.actions], ascii_identifier, _is_reserved
    )
    table_of = dict(zip(policy.actions, tables.values(), strict=True))
    own = [*tables.values(), f"{prefix}_index", f"{prefix.upper()}_ACTIONS", "ranks", "best", "ties", "k"]
    names = _local_names([*states, *actions, *ahead], own)
    data = [f"#define {prefix.upper()}_ACTIONS {count}"] + [
        f"const double {table_of[name]}[{count}] = {{{', '.join(map(repr, column.tolist()))}}};"
        for name, column in policy.actions.items()
    ]
    each = [*(names[name] for name in states), *(f"{table_of[name]}[k]" for name in actions)]
    each += [f"{names[name]}[k]" for name in ahead]
    index = [f"if (!isfinite({name})) return NAN;" for name in names.values()]
    index.append(f"return {CWriter(names).checked(policy.formula)};")
    choose = [
        f"double ranks[{count}], best = -INFINITY;",
        "int ties = 0, k;",
        *(f"if (!isfinite({names[name]})) return -1;" for name in states),
        "if (!(draw >= 0.0 && draw < 1.0)) return -1;",
        f"for (k = 0; k < {count}; k++) {{",
        f"    ranks[k] = {prefix}_index({', '.join(each)});",
        "    if (isnan(ranks[k])) ranks[k] = -INFINITY;",
        "    if (ranks[k] > best) best = ranks[k], ties = 0;",
        "    ties += ranks[k] == best;",
        "}",
        "ties = (int)(draw * ties);",
        "for (k = 0; ranks[k] != best || ties-- > 0; k++) {}",
        "return k;",
    ]
    arguments = _doubles(names[name] for name in states)
    arguments += [*(f"const double {names[name]}[{count}]" for name in ahead), "double draw"]
    functions = [
        _function(
            "The index of one action; NAN where it is undefined.",
            f"double {prefix}_index",
            _doubles(names.values()),
            index,
        ),
        _function(
            "The position of the action to take, or -1 for an input that is not valid.\n"
            "   `draw` is a uniform random number in [0, 1), which breaks ties.",
            f"int {prefix}_action",
            arguments,
            choose,
        ),
    ]
    return _file(outline.index_notes(policy), "\n".join(data), functions, C_HELPERS)


def _is_reserved(word: str) -> bool:
    return bool(_RESERVED.fullmatch(word))


def _prefix(model: str | None) -> str:
    """Global names start with the model's, which keeps them apart from the C library's."""
    word = ascii_identifier(model_title(model or "policy")).lower()
    return f"policy_{word}" if _is_reserved(f"{word}_x") else word


def _local_names(names: Iterable[str], taken: Iterable[str]) -> dict[str, str]:
    used = set(taken)
    return distinct_names(names, ascii_identifier, lambda word: word in used or _is_reserved(word))


def _doubles(names: Iterable[str]) -> list[str]:
    return [f"double {name}" for name in names]


def _function(comment: str, head: str, arguments: list[str], body: list[str]) -> str:
    lines = "".join(f"    {line}\n" for line in body)
    return f"/* {comment} */\n{head}({', '.join(arguments) or 'void'})\n{{\n{lines}}}"


def _file(notes: list[str], data: str, functions: list[str], helpers: Mapping[str, str]) -> str:
    notes = [*notes, "Link with -lm. For the same last digit as mdp-sr, compile with -ffp-contract=off."]
    # Split whatever would end the comment, start another, or form a trigraph.
    safe = (re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", note) for note in notes)
    comment = "\n".join(["/*", *(f" * {note}" for note in safe), " */"])
    parts = [comment, _HEAD, data, *helpers_for("\n".join(functions), helpers), *functions]
    return "\n\n".join(filter(None, parts)) + "\n"
