"""A policy as one C99 file that needs only math.h and allocates nothing. It also compiles as C++."""

import re

from mdp_sr.exporters.braces import HELPER, Braces, operator_templates
from mdp_sr.exporters.printer import COUNT, VALUES
from mdp_sr.exporters.writer import helpers_for
from mdp_sr.forms.statements import DRAW, Function, Result, Return
from mdp_sr.formula.names import ascii_identifier, distinct_names
from mdp_sr.formula.operators import COMPARISONS
from mdp_sr.policy.words import model_title

_BINARY = "static double mdp_{}(double a, double b) {{ return isfinite(a) && isfinite(b) ? {} : NAN; }}"
_HELPERS = {
    "mdp_finite": "static double mdp_finite(double a) { return isfinite(a) ? a : NAN; }",
    "mdp_exp": "static double mdp_exp(double a) { return exp(mdp_finite(a)); }",
    "mdp_pow": _BINARY.format("pow", "pow(a, b)"),
    "mdp_min": _BINARY.format("min", "fmin(a, b)"),
    "mdp_max": _BINARY.format("max", "fmax(a, b)"),
    "mdp_lambertw": """\
/* The principal branch of Lambert's W, by Halley's iteration. */
static double mdp_lambertw(double x)
{
    double gap = 2.718281828459045 * x + 1.0, w;
    if (!(gap >= 0.0 && isfinite(x))) return NAN;
    if (x < -0.25) {
        double root = sqrt(2.0 * gap);
        w = -1.0 + root * (1.0 - root * (1.0 / 3.0 - root * 11.0 / 72.0));
        if (root < 1e-4) return w;
    } else {
        w = log1p(x);
        w *= 1.0 - log1p(w) / (2.0 + w);
    }
    for (int i = 0; i < 12; i++) {
        double residual = w - x * exp(-w);
        double step = residual / (w + 1.0 - (w + 2.0) * residual / (2.0 * w + 2.0));
        w -= step;
        if (fabs(step) <= 1e-6 * fabs(w)) break;
    }
    return w;
}""",
    **{f"mdp_{op}": _BINARY.format(op, f"(double)(a {sign} b)") for op, sign in COMPARISONS.items()},
    "mdp_mod": _BINARY.format("mod", "fmod(a, b) + (fmod(a, b) * b < 0.0 ? b : 0.0)"),
    "mdp_where": "static double mdp_where(double c, double a, double b)\n"
    "{ return isnan(c) ? c : c != 0.0 ? a : b; }",
    "mdp_whole": "static double mdp_whole(double a)\n"
    "{ return fmin(fmax(a, -ldexp(1.0, 62)), ldexp(1.0, 62)) + 0.0; }",
}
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
    f"sqrt|log|fabs|floor|ceil|trunc|isfinite|isnan|{HELPER}|errno|math_errhandling|linux|unix|i386|stdin|stdout|"
    r"stderr|complex|I|NAN|INFINITY|NULL|EOF|EDOM|ERANGE|HUGE|DOMAIN|OVERFLOW|UNDERFLOW|MAXFLOAT|SNAN\w?|"
    r"(M|FP|HUGE|MATH|INT|DBL|FLT)_\w*[^_]"
)


_MACRO = re.compile("[A-Z][A-Z0-9_]+[A-Z0-9]")
"""Any header may define one, and math.h brings others with it."""
_OUT = "<out>"
_RETURNS = {
    Result.NUMBER: "NAN if an input is not valid or the formula is undefined.",
    Result.LEVEL: "NAN if an input is not valid or the formula is undefined.",
    Result.TRUTH: "1 or 0.",
    Result.LIST: "It fills the last array, and returns 0, or -1 for an input that is not valid.",
    Result.ACTION: "-1 if an input is not valid, a formula is undefined, or nothing is allowed.",
    Result.PAIR: "-1 if there is none. The last pointer gets its argument or queue, or NAN for none.",
    Result.POSITION: "Its position, or -1 for an input that is not valid. The draw in [0, 1) breaks ties.",
    Result.RECORD: "It fills the last array, and returns 0, or -1 for an input that is not valid.",
}


class File(Braces):
    library = {op: op for op in ("sqrt", "log", "floor", "ceil", "trunc")} | {"abs": "fabs"}
    functions = operator_templates(library, "(isfinite({}) ? 1.0 : 0.0)")
    logic = {"and": "{} && {}", "or": "{} || {}", "not": "!({})", "defined": "isfinite({})"}
    reserved = _RESERVED.pattern
    statements = {
        **{"new": "double {} = {};", "set": "{} = {};", "lenient": "mdp_finite({})", "store": "{}[{}] = {};"},
        **{"if": "if ({}) {{", "end": "}"},
        "count": "for (double {0} = {1}; {0} <= {2}; {0}++) {{",
        "along": "for (int {0} = 0; {0} < {1}; {0}++) {{",
    }

    def spell(self, function_name: str) -> str:
        return f"{_prefix_of(self.policy.model)}_{function_name}"

    def spell_input(self, name: str) -> str:
        return f"{name}_" if _MACRO.fullmatch(name) else name

    def name_all(self) -> None:
        super().name_all()
        deciding = (f for f in self.parts if f.result in (Result.ACTION, Result.PAIR))
        actions = dict.fromkeys(label for function in deciding for label in function.labels)
        self._actions = {key: self.new(ascii_identifier(self.spell(key)).upper()) for key in actions}
        self.identifiers[_OUT] = self.new("action" if self.policy.signature.task else "argument")

    def source(self) -> str:
        prefix = _prefix_of(self.policy.model).upper()
        plain = distinct_names(self.inputs, ascii_identifier, _is_reserved)
        data = [f"#define {prefix}_DEFAULT_{plain[key]} {value!r}" for key, value in self.defaults().items()]
        for key, column in self.parts[0].tables.items():
            data.append(f"#define {prefix}_ACTIONS {len(column)}")
            entries = ", ".join(map(repr, column))
            data.append(f"const double {self.tables[key]}[{len(column)}] = {{{entries}}};")
        # Others call those that give a number.
        functions = sorted(self.named, key=lambda pair: pair[0].result is not Result.NUMBER)
        parts = [self._definition(function, word) for function, word in functions if not function.fault]
        head = [_head_comment(self.notes()), _HEAD, "\n".join(dict.fromkeys(data))]
        parts = [*head, *helpers_for("\n".join(parts), _HELPERS), self._action_names(), *parts]
        return "\n\n".join(filter(None, parts)) + "\n"

    def check(self, function: Function, test: str | None, fault: str) -> str:
        failure = {Result.NUMBER: "NAN", Result.LEVEL: "NAN", Result.TRUTH: "0"}.get(function.result, "-1")
        return f"if (!({test})) return {failure};" if test else f"return {failure};"

    def returned(self, function: Function, statement: Return) -> list[str]:
        values, out = [self.text(value) for value in statement.values], self.identifiers[_OUT]
        whole = f"mdp_whole({values[0]})" if values else "NAN"
        match function.result:
            case Result.NUMBER | Result.LEVEL:
                return [f"return {values[0] if function.result is Result.NUMBER else whole};"]
            case Result.TRUTH | Result.POSITION:
                return [f"return (int){values[0]};"]
            case Result.ACTION | Result.PAIR:
                argument = [f"if ({out}) *{out} = {whole};"] if function.result is Result.PAIR else []
                return [*argument, f"return {self._actions[statement.action]};"]
        return [*(f"{out}[{place}] = {value};" for place, value in enumerate(values)), "return 0;"]

    def _definition(self, function: Function, word: str) -> str:
        names, result = self.identifiers, function.result
        typed = [("int {}", COUNT)] if function.over_queues else []
        typed += [("const double {}[]" if item.each else "double {}", item.name) for item in function.inputs]
        typed += [("double {}", DRAW)] if function.is_random else []
        typed += [("double {}[]", VALUES)] if result is Result.LIST else []
        typed += [("double *{}", _OUT)] if result is Result.PAIR else []
        typed += [("double {}[]", _OUT)] if result is Result.RECORD else []
        kind = "double" if result in (Result.NUMBER, Result.LEVEL) else "int"
        arguments = ", ".join(form.format(names[key]) for form, key in typed) or "void"
        lines = [f"/* {_commented(function.about)}", f"   {_RETURNS[result]} */"]
        lines += [f"{kind} {word}({arguments})", "{", *self.indented(self.body(function)), "}"]
        if function.alias:
            call = f"{word}({', '.join(names[key] for _, key in typed)})"
            lines += ["", f"{kind} {self.aliases[function.alias]}({arguments})", f"{{ return {call}; }}"]
        return "\n".join(lines)

    def _action_names(self) -> str:
        if not self._actions:
            return ""
        return f"""\
/* The actions. */
enum {{ {", ".join(self._actions.values())} }};

/* The name of an action, in UTF-8. It is empty for any other number. */
const char *{self.new(self.spell("action_name"))}(int action)
{{
    static const char *const names[] = {{{", ".join(map(_string_literal, self._actions))}}};
    return action >= 0 && action < {len(self._actions)} ? names[action] : "";
}}"""


def _is_reserved(word: str) -> bool:
    return bool(_RESERVED.fullmatch(word))


def _prefix_of(model: str | None) -> str:
    """Global names start with the model's, which keeps them apart from the C library's."""
    word = ascii_identifier(model_title(model or "policy")).lower()
    return f"policy_{word}" if _is_reserved(f"{word}_x") else word


def _string_literal(text: str) -> str:
    """All but plain ASCII is in octal, so nothing can end the literal or form a trigraph."""
    data = text.encode(errors="replace")
    return '"' + re.sub(rb"[^\w .,:+-]", lambda found: b"\\%03o" % found[0][0], data).decode() + '"'


def _head_comment(notes: list[str]) -> str:
    notes = [*notes, "Link with -lm. For the same last digit as mdp-sr, compile with -ffp-contract=off."]
    return "\n".join(["/*", *(f" * {_commented(note)}" for note in notes), " */"])


def _commented(text: str) -> str:
    """With a gap in whatever would end a comment, start another, or form a trigraph."""
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", text)
