"""A policy as one Go file that needs only the standard library."""

import re

from mdp_sr.exporters.braces import HELPER, Braces, operator_templates
from mdp_sr.exporters.printer import COUNT, POSITION, VALUES, Set, scalar_statements
from mdp_sr.exporters.writer import helpers_for
from mdp_sr.forms.statements import DRAW, ForEach, Function, Let, Result, Return, formulas_of, walk
from mdp_sr.formula import Formula
from mdp_sr.formula.names import ascii_identifier
from mdp_sr.formula.operators import COMPARISONS
from mdp_sr.policy.words import model_title

_BINARY = "func mdp_{}(a, b float64) float64 {{ return mdp_both(a, b, {}) }}"
_HELPERS = {
    "mdp_defined": "func mdp_defined(a float64) bool { return math.Abs(a) <= math.MaxFloat64 }",
    "mdp_if": "func mdp_if(c bool, a, b float64) float64 {\n\tif c {\n\t\treturn a\n\t}\n\treturn b\n}",
    "mdp_finite": "func mdp_finite(a float64) float64 { return mdp_if(mdp_defined(a), a, math.NaN()) }",
    "mdp_both": "func mdp_both(a, b, c float64) float64 {\n"
    "\treturn mdp_if(mdp_defined(a) && mdp_defined(b), c, math.NaN())\n}",
    "mdp_exp": "func mdp_exp(a float64) float64 { return math.Exp(mdp_finite(a)) }",
    **{f"mdp_{op}": _BINARY.format(op, f"math.{op.title()}(a, b)") for op in ("pow", "min", "max")},
    **{f"mdp_{op}": _BINARY.format(op, f"mdp_if(a {sign} b, 1, 0)") for op, sign in COMPARISONS.items()},
    "mdp_mod": "func mdp_mod(a, b float64) float64 {\n\trest := math.Mod(a, b)\n"
    "\treturn mdp_both(a, b, rest+mdp_if(rest != 0 && (rest < 0) != (b < 0), b, 0))\n}",
    "mdp_where": "func mdp_where(c, a, b float64) float64 {\n"
    "\treturn mdp_if(math.IsNaN(c), c, mdp_if(c != 0, a, b))\n}",
    "mdp_whole": "func mdp_whole(a float64) int64 { return int64(math.Min(math.Max(a, -1<<62), 1<<62)) }",
    "mdp_lambertw": """\
// The principal branch of Lambert's W, by Halley's iteration.
func mdp_lambertw(x float64) float64 {
    w := math.Log1p(mdp_finite(x))
    w *= 1 - math.Log1p(w)/(2+w)
    if x < -0.25 {
        root := math.Sqrt(2 * (float64(math.E*x) + 1))
        w = -1 + root*(1-root*(1.0/3-root*11/72))
        if root < 1e-4 {
            return w
        }
    }
    for i := 0; i < 12; i++ {
        residual := w - x*math.Exp(-w)
        step := residual / (w + 1 - (w+2)*residual/(2*w+2))
        w -= step
        if math.Abs(step) <= 1e-6*math.Abs(w) {
            break
        }
    }
    return w
}""".replace("    ", "\t"),
}
_RESULTS = {
    Result.NUMBER: ("float64", "0"),
    Result.LEVEL: ("int64", "0"),
    Result.LIST: ("[]float64", "nil"),
    Result.ACTION: ("string", '""'),
    Result.PAIR: ("string, int64", '"", 0'),
    Result.POSITION: ("int", "0"),
    Result.RECORD: ("[]float64", "nil"),
}
"""The types before the error, and their values beside one."""


class File(Braces):
    library = {op: f"math.{op.title()}" for op in ("sqrt", "log", "floor", "ceil", "trunc", "abs")}
    functions = operator_templates(library, "mdp_if(mdp_defined({}), 1, 0)") | {"finite": "mdp_finite({})"}
    logic = {"and": "{} && {}", "or": "{} || {}", "not": "!({})", "defined": "mdp_defined({})"}
    statements = {
        **{"new": "{} = {}", "set": "{} = {}", "lenient": "mdp_finite({})", "store": "{}[{}] = {}"},
        **{"if": "if {} {{", "end": "}"},
        "count": "for {0} = {1}; {0} <= {2}; {0}++ {{",
        "along": "for {0} := 0; {0} < {1}; {0}++ {{",
    }
    indent = "\t"
    reserved = (
        "break|case|chan|const|continue|default|defer|else|fallthrough|for|func|go|goto|if|import|interface|map|"
        "package|range|return|select|struct|switch|type|var|bool|error|false|float64|int|int64|len|make|nil|"
        f"string|true|init|main|math|errors|err|{HELPER}"
    )

    def spell(self, function_name: str) -> str:
        """Only a capital exports a name, so those that differ by case alone, like s and S, get a prefix."""
        twins = {f.name for f in self.parts if _exported(f.name) == _exported(function_name)}
        return f"Of_{function_name}" if len(twins) > 1 else _exported(function_name)

    def source(self) -> str:
        self._tables = {key: self.new(_exported(f"actions_{key}")) for key in self.parts[0].tables}
        parts = [f"const {self.new(f'Default_{key}')} = {value!r}" for key, value in self.defaults().items()]
        for key, column in self.parts[0].tables.items():
            parts.append(f"var {self._tables[key]} = [...]float64{{{', '.join(map(repr, column))}}}")
        parts += [
            self._definition(f, word) for f, word in zip(self.parts, self.words, strict=True) if not f.fault
        ]
        parts += helpers_for("\n".join(parts), _HELPERS)
        code = re.sub(r'//.*|"[^"]*"', "", "\n".join(parts))
        imports = "".join(
            f'import "{word}"\n' for word in ("errors", "math") if re.search(rf"\b{word}\.", code)
        )
        package = ascii_identifier(model_title(self.policy.model or "policy")).lower().replace("_", "")
        package += "rule" if re.fullmatch(self.reserved, package) else ""
        notes = "".join(f"// {note}\n" for note in self.notes())
        head = ["// Code generated by mdp-sr. DO NOT EDIT.", f"{notes}package {package}", imports.strip()]
        return "\n\n".join(filter(None, [*head, *parts])) + "\n"

    def text(self, node: Formula, least_precedence: int = 0) -> str:
        text = super().text(node, least_precedence)
        return f"float64({text})" if node.name == POSITION else text

    def operation(self, node: Formula) -> str:
        """Go would round otherwise: it works out constants exactly, and may fuse a product with a sum."""
        if node.op != "neg" and all(
            part.op in ("number", "neg") for arg in node.args for part in arg.nodes()
        ):
            node = Formula(node.op, (Formula("finite", node.args[:1]), node.args[1]))
        return f"float64({super().operation(node)})" if node.op == "mul" else super().operation(node)

    def table_entry(self, key: str) -> str:
        return f"{self._tables[key]}[{self.identifiers[POSITION]}]"

    def called(self, function: Function, target: str, call: str, is_new: bool) -> str:
        return f"if {target}, err = {call}; err != nil {{\n\treturn {_RESULTS[function.result][1]}, err\n}}"

    def check(self, function: Function, test: str | None, fault: str) -> str:
        refusal = "return false"
        if function.result is not Result.TRUTH:
            refusal = f"return {_RESULTS[function.result][1]}, errors.New({_literal(fault)})"
        return f"if !({test}) {{\n\t{refusal}\n}}" if test else refusal

    def returned(self, function: Function, statement: Return) -> list[str]:
        if function.result is Result.TRUTH:
            return ["return true"]
        values, action = [self.text(value) for value in statement.values], _literal(statement.action)
        first, whole = (values[0], f"mdp_whole({values[0]})") if values else ("", "0")
        texts = {
            **{Result.NUMBER: first, Result.LEVEL: whole, Result.LIST: self.names[VALUES]},
            **{Result.ACTION: action, Result.PAIR: f"{action}, {whole}", Result.POSITION: f"int({first})"},
            Result.RECORD: f"[]float64{{{', '.join(values)}}}",
        }
        return [f"return {texts[function.result]}, nil"]

    def _definition(self, function: Function, word: str) -> str:
        names = self.identifiers
        typed = {names[COUNT]: "int"} if function.over_queues else {}
        typed |= {names[item.name]: "[]float64" if item.each else "float64" for item in function.inputs}
        typed |= {names[DRAW]: "float64"} if function.is_random else {}
        arguments = ", ".join(map(" ".join, typed.items()))
        results = "bool" if function.result is Result.TRUTH else f"({_RESULTS[function.result][0]}, error)"
        body = self.body(function)
        lines = [f"// {word}: {function.about}", f"func {word}({arguments}) {results} {{"]
        lines += [*self.indented([*self._preamble(function), *body]), "}"]
        if function.alias:
            alias = self.aliases[function.alias]
            lines += ["", f"// {alias} is {word}.", f"func {alias}({arguments}) {results} {{"]
            lines += [f"\treturn {word}({', '.join(typed)})", "}"]
        return "\n".join(lines)

    def _preamble(self, function: Function) -> list[str]:
        """Go refuses a variable that nothing reads."""
        names, steps = self.identifiers, list(walk(scalar_statements(function)))
        own = dict.fromkeys(step.name for step in steps if isinstance(step, Let | Set | ForEach))
        lines = [f"var {', '.join(names[key] for key in own)} float64"] if own else []
        read = {key for step in steps for formula in formulas_of(step) for key in formula.names}
        lines += [f"_ = {names[key]}" for key in own if key not in read]
        if any(isinstance(getattr(step, "value", None), Function) for step in steps):
            lines.append("var err error")
        for item in (item for item in function.inputs if item.each):
            test = f"len({names[item.name]}) == {self.names[COUNT]}"
            lines.append(self.check(function, test, f"{item.name} has the wrong length"))
        if function.result is Result.LIST:  # A negative count is refused further on.
            lines.append(
                f"{names[VALUES]} := make([]float64, int(math.Max(float64({self.names[COUNT]}), 0)))"
            )
        return lines


def _exported(text: str) -> str:
    return "".join(word[:1].upper() + word[1:] for word in ascii_identifier(text).split("_"))


def _literal(text: str) -> str:
    data = re.sub(rb'[^ -~]|["\\]', lambda found: b"\\x%02x" % found[0][0], text.encode(errors="replace"))
    return f'"{data.decode()}"'
