"""A policy as one C99 file that needs only math.h. It also compiles as C++."""

import re
from collections.abc import Collection, Iterable

from mdp_sr.exporters import outline
from mdp_sr.exporters.code import C_HELPERS, CWriter, helpers_for
from mdp_sr.exporters.outline import Input
from mdp_sr.formula.names import ascii_identifier, distinct_names
from mdp_sr.policy import Policy
from mdp_sr.policy.ranking import Ranking
from mdp_sr.policy.words import model_title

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

#if defined(__FAST_MATH__) || defined(_M_FP_FAST) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "-ffast-math and -ffinite-math-only would hide undefined values"
#elif defined(__ASSOCIATIVE_MATH__) || defined(__RECIPROCAL_MATH__)
#error "-funsafe-math-optimizations would change how thresholds round"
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


def file(policy: Policy) -> str:
    return _File(policy).text()


class _File:
    def __init__(self, policy: Policy) -> None:
        self.policy, self.signature, self.prefix = policy, policy.signature, _prefix(policy.model)
        self.tested = f"{self.prefix}_in_tested_range"
        self.levels = self._globals("", self.signature.outputs, [self.tested])
        taken = {*self.levels.values(), self.tested}
        self.reals = distinct_names(
            [f"{name}_value" for name in self.levels.values()], str, taken.__contains__
        )
        self.tables: dict[str, str] = {}
        own = [*self.reals.values()]
        for ranking in self.signature.rankings:
            self.tables |= self._globals("actions_", ranking.actions, [])
            own += [*self.tables.values(), f"{self.prefix}_index", f"{self.prefix.upper()}_ACTIONS"]
            own += ["ranks", "best", "ties", "k"]
        self.names = _identifiers([*self.signature.names, *outline.per_action(policy)], own)
        self.writer = CWriter(self.names)
        needed = outline.inputs_of(policy, policy.formulas) + outline.range_inputs(policy)
        self.data = [
            f"#define {self.prefix.upper()}_DEFAULT_{self.names[item.name]} {float(item.default)!r}"
            for item in needed
            if item.default is not None
        ]

    def text(self) -> str:
        functions = [function for key in self.levels for function in self._level(key)]
        functions += [function for ranking in self.signature.rankings for function in self._choice(ranking)]
        if self.policy.ranges:
            functions.append(self._in_range())
        rounded = "ceil(value)" if self.policy.rounding == "up" else "floor(value + 0.5)"
        helpers = C_HELPERS | {"mdp_threshold": _THRESHOLD.format(rounded=rounded), "mdp_within": _WITHIN}
        head = [_comment(outline.code_notes(self.policy)), _HEAD, "\n".join(dict.fromkeys(self.data))]
        parts = [*head, *helpers_for("\n".join(functions), helpers), *functions]
        return "\n\n".join(filter(None, parts)) + "\n"

    def _level(self, key: str) -> list[str]:
        inputs, output = outline.arguments_of(self.policy, key), self.signature.outputs[key]
        real_name = self.reals[f"{self.levels[key]}_value"]
        real = f"{real_name}({', '.join(self.names[item.name] for item in inputs)})"
        low = "-INFINITY" if output.low is None else self.writer.checked(output.low)
        high = "INFINITY" if output.high is None else self.writer.checked(output.high)
        return [
            self._value(key, real_name, "The value of the formula, before rounding and limits."),
            _function(
                "The threshold, a whole number. NAN if an input is not valid or the formula is undefined.",
                f"double {self.levels[key]}",
                self._doubles(inputs),
                [f"return mdp_threshold({real}, {low}, {high});"],
            ),
        ]

    def _choice(self, ranking: Ranking) -> list[str]:
        names, count, index = self.names, ranking.count, f"{self.prefix}_index"
        self.data.append(f"#define {self.prefix.upper()}_ACTIONS {count}")
        for name, column in ranking.columns.items():
            self.data.append(
                f"const double {self.tables[name]}[{count}] = {{{', '.join(map(repr, column))}}};"
            )
        states, actions, ahead = ranking.used_by(self.policy.formulas[ranking.key])
        each = [*(names[name] for name in states), *(f"{self.tables[name]}[k]" for name in actions)]
        each += [f"{names[name]}[k]" for name in ahead]
        arguments = [f"double {names[name]}" for name in states]
        arguments += [*(f"const double {names[name]}[{count}]" for name in ahead), "double draw"]
        choose = [
            f"double ranks[{count}], best = -INFINITY;",
            "int ties = 0, k;",
            *(f"if (!isfinite({names[name]})) return -1;" for name in states),
            "if (!(draw >= 0.0 && draw < 1.0)) return -1;",
            f"for (k = 0; k < {count}; k++) {{",
            f"    ranks[k] = {index}({', '.join(each)});",
            "    if (isnan(ranks[k])) ranks[k] = -INFINITY;",
            "    if (ranks[k] > best) best = ranks[k], ties = 0;",
            "    ties += ranks[k] == best;",
            "}",
            "ties = (int)(draw * ties);",
            "for (k = 0; ranks[k] != best || ties-- > 0; k++) {}",
            "return k;",
        ]
        comment = (
            "The position of the action to take, or -1 for an input that is not valid.\n"
            "   `draw` is a uniform random number in [0, 1), which breaks ties."
        )
        return [
            self._value(ranking.key, index, "The index of one action; NAN where it is undefined."),
            _function(comment, f"int {self.prefix}_action", arguments, choose),
        ]

    def _value(self, key: str, name: str, comment: str) -> str:
        inputs, formula = outline.arguments_of(self.policy, key), self.policy.formulas[key]
        body = [f"if (!({self._validity(item)})) return NAN;" for item in inputs]
        for used, feature in self.signature.features_in([formula]).items():
            body.append(f"const double {self.names[used]} = {self.writer.checked(feature)};")
        body.append(f"return {self.writer.checked(formula)};")
        return _function(comment, f"double {name}", self._doubles(inputs), body)

    def _validity(self, item: Input) -> str:
        name = self.names[item.name]
        tests = [f"{name} {outline.SIGNS[side]} {self.writer.text(end)}" for side, end in item.bounds.items()]
        return " && ".join([f"isfinite({name})", *tests, *[f"{name} == floor({name})"] * item.whole])

    def _in_range(self) -> str:
        ranges = outline.tested_ranges(self.policy)
        tests = [f"mdp_within({self.writer.text(part)}, {low!r}, {high!r})" for part, low, high in ranges]
        arguments = self._doubles(outline.range_inputs(self.policy))
        body = ["return " + "\n        && ".join(tests) + ";"]
        return _function(
            "Whether the policy was tested at such values.", f"int {self.tested}", arguments, body
        )

    def _doubles(self, inputs: list[Input]) -> list[str]:
        return [f"double {self.names[item.name]}" for item in inputs]

    def _globals(self, lead: str, keys: Collection[str], taken: list[str]) -> dict[str, str]:
        wanted = _identifiers([f"{self.prefix}_{lead}{key}" for key in keys], taken)
        return dict(zip(keys, wanted.values(), strict=True))


def _is_reserved(word: str) -> bool:
    return bool(_RESERVED.fullmatch(word))


def _prefix(model: str | None) -> str:
    """Global names start with the model's, which keeps them apart from the C library's."""
    word = ascii_identifier(model_title(model or "policy")).lower()
    return f"policy_{word}" if _is_reserved(f"{word}_x") else word


def _identifiers(names: Iterable[str], taken: Iterable[str]) -> dict[str, str]:
    used = set(taken)
    return distinct_names(names, ascii_identifier, lambda word: word in used or _is_reserved(word))


def _function(comment: str, head: str, arguments: list[str], body: list[str]) -> str:
    lines = "".join(f"    {line}\n" for line in body)
    return f"/* {comment} */\n{head}({', '.join(arguments) or 'void'})\n{{\n{lines}}}"


def _comment(notes: list[str]) -> str:
    notes = [*notes, "Link with -lm. For the same last digit as mdp-sr, compile with -ffp-contract=off."]
    # Split whatever would end the comment, start another, or form a trigraph.
    safe = (re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", note) for note in notes)
    return "\n".join(["/*", *(f" * {note}" for note in safe), " */"])
