"""A policy as an ES module with no imports."""

import json
import re

from mdp_sr.exporters.braces import HELPER, Braces, operator_templates
from mdp_sr.exporters.printer import COUNT, POSITION, VALUES
from mdp_sr.exporters.writer import helpers_for
from mdp_sr.forms.statements import DRAW, Function, Input, Result, Return
from mdp_sr.formula.operators import COMPARISONS

_BINARY = "function mdp_{}(a, b) {{ return Number.isFinite(a) && Number.isFinite(b) ? {} : NaN; }}"
_HELPERS = {
    "mdp_finite": "function mdp_finite(a) { return Number.isFinite(a) ? a : NaN; }",
    "mdp_exp": "function mdp_exp(a) { return Math.exp(mdp_finite(a)); }",
    **{f"mdp_{op}": _BINARY.format(op, f"Math.{op}(a, b)") for op in ("pow", "min", "max")},
    **{f"mdp_{op}": _BINARY.format(op, f"Number(a {sign} b)") for op, sign in COMPARISONS.items()},
    "mdp_mod": _BINARY.format("mod", "a % b + (Math.sign(a % b) * b < 0 ? b : 0)"),
    "mdp_where": "function mdp_where(c, a, b) { return Number.isNaN(c) ? c : c !== 0 ? a : b; }",
    "mdp_whole": "function mdp_whole(a) { return Math.min(Math.max(a, -(2 ** 62)), 2 ** 62) + 0; }",
    "mdp_lambertw": """\
// The principal branch of Lambert's W, by Halley's iteration.
function mdp_lambertw(x) {
    let w = Math.log1p(mdp_finite(x));
    w *= 1 - Math.log1p(w) / (2 + w);
    if (x < -0.25) {
        const root = Math.sqrt(2 * (Math.E * x + 1));
        w = -1 + root * (1 - root * (1 / 3 - root * 11 / 72));
        if (root < 1e-4) return w;
    }
    for (let i = 0; i < 12; i++) {
        const residual = w - x * Math.exp(-w);
        const step = residual / (w + 1 - (w + 2) * residual / (2 * w + 2));
        w -= step;
        if (Math.abs(step) <= 1e-6 * Math.abs(w)) break;
    }
    return w;
}""",
    "mdp_none": """\
function mdp_none(others) {
    for (const key of Object.keys(others)) throw new TypeError(`there is no input called ${key}`);
}""",
    "mdp_mode": "function mdp_mode(a, modes) { return modes.includes(a) ? modes.indexOf(a) : a; }",
    "mdp_list": "function mdp_list(a) { return Array.isArray(a) || ArrayBuffer.isView(a); }",
    "mdp_count": """\
function mdp_count(...inputs) {
    const counts = new Set(inputs.filter((a) => mdp_list(a)).map((a) => a.length));
    if (counts.size !== 1) throw new RangeError("give arrays of one length, with a value for each queue");
    return [...counts][0];
}""",
    "mdp_each": """\
function mdp_each(a, count, modes) {
    return Array.from(mdp_list(a) ? a : Array(count).fill(a), (own) => mdp_mode(own, modes));
}""",
}


class Module(Braces):
    library = {op: f"Math.{op}" for op in ("sqrt", "log", "floor", "ceil", "trunc", "abs")}
    functions = operator_templates(library, "Number(Number.isFinite({}))")
    logic = {"and": "{} && {}", "or": "{} || {}", "not": "!({})", "defined": "Number.isFinite({})"}
    statements = {
        **{"new": "let {} = {};", "set": "{} = {};", "lenient": "mdp_finite({})", "store": "{}[{}] = {};"},
        **{"if": "if ({}) {{", "end": "}"},
        "count": "for (let {0} = {1}; {0} <= {2}; {0}++) {{",
        "along": "for (let {0} = 0; {0} < {1}; {0}++) {{",
    }
    # A module that exports `then` cannot be awaited.
    reserved = (
        "arguments|await|break|case|catch|class|const|continue|debugger|default|delete|do|else|enum|eval|export|"
        "extends|false|finally|for|function|if|implements|import|in|instanceof|interface|let|new|null|package|"
        "private|protected|public|return|static|super|switch|this|throw|true|try|typeof|var|void|while|with|"
        "yield|undefined|then|NaN|Math|Number|Array|ArrayBuffer|Object|Set|Error|RangeError|TypeError|"
        f"ACTIONS|others|random|{HELPER}"
    )

    def source(self) -> str:
        notes = [*self.notes(), "Each function takes one object. Where it has no answer, it throws."]
        parts = [*map(self._definition, self.parts, self.words)]
        if tables := self.parts[0].tables:
            rows = (zip(tables, row, strict=True) for row in zip(*tables.values(), strict=True))
            lines = (f"    Object.freeze({_record(dict(row))}),\n" for row in rows)
            parts.insert(0, f"export const ACTIONS = [\n{''.join(lines)}];")
        head = "\n".join(map(_comment, notes))
        return "\n\n".join([head, *parts, *helpers_for("\n".join(parts), _HELPERS)]) + "\n"

    def passed(self, function: Function) -> str:
        return f"{{ {', '.join(map(self._member, function.inputs))} }}"

    def table_entry(self, key: str) -> str:
        return f"ACTIONS[{self.identifiers[POSITION]}][{_literal(key)}]"

    def check(self, function: Function, test: str | None, fault: str) -> str:
        refusal = "return false;"
        if function.result is not Result.TRUTH:
            refusal = f"throw new RangeError({_literal(fault)});"
        return f"if (!({test})) {refusal}" if test else refusal

    def returned(self, function: Function, statement: Return) -> list[str]:
        values, action = [self.text(value) for value in statement.values], _literal(statement.action)
        first, whole = (values[0], f"mdp_whole({values[0]})") if values else ("", "null")
        texts = {
            **{Result.NUMBER: first, Result.LEVEL: whole, Result.TRUTH: "true", Result.ACTION: action},
            **{Result.LIST: self.names[VALUES], Result.PAIR: f"[{action}, {whole}]"},
            Result.POSITION: f"ACTIONS[{first}]",
            Result.RECORD: _record(dict(zip(function.labels, values, strict=False))),
        }
        return [f"return {texts[function.result]};"]

    def _member(self, item: Input) -> str:
        """The object has the model's own names, whatever the code calls them."""
        word = self.identifiers[item.name]
        return word if word == item.name else f"{_literal(item.name)}: {word}"

    def _definition(self, function: Function, word: str) -> str:
        if function.fault:
            fault = _literal(f"{word} could not be written: {function.fault}")
            return f"export function {word}() {{\n    throw new Error({fault});\n}}"
        members = [
            self._member(item) + ("" if item.default is None else f" = {item.default!r}")
            for item in (*function.inputs, *function.spare)
        ]
        random = ", random = Math.random" if function.is_random else ""
        lines = [
            _comment(function.about),
            f"export function {word}({{ {', '.join([*members, '...others'])} }} = {{}}{random}) {{",
            *self.indented([*self._preamble(function), *self.body(function)]),
            "}",
        ]
        if function.alias:
            lines += ["", f"export const {self.aliases[function.alias]} = {word};"]
        return "\n".join(lines)

    def _preamble(self, function: Function) -> list[str]:
        names, lines = self.identifiers, ["mdp_none(others);"]
        count = names[COUNT] if function.over_queues else "ACTIONS.length"
        if function.over_queues:
            lists = (names[item.name] for item in (*function.inputs, *function.spare) if item.each)
            lines.append(f"const {count} = mdp_count({', '.join(lists)});")
        for item in function.inputs:
            word, modes = names[item.name], _literal(item.modes)
            if item.each:
                lines.append(f"{word} = mdp_each({word}, {count}, {modes});")
            elif item.modes:
                lines.append(f"{word} = mdp_mode({word}, {modes});")
        if function.is_random:
            lines.append(f"const {names[DRAW]} = random();")
        return [*lines, f"const {names[VALUES]} = [];"] if function.result is Result.LIST else lines


def _record(values: dict[str, object]) -> str:
    return f"{{ {', '.join(f'[{_literal(key)}]: {value}' for key, value in values.items())} }}"


# Neither of these can end the script element of a page that holds the module.
def _literal(value: object) -> str:
    return re.sub("<(?=[/!a-zA-Z])", r"\\u003c", json.dumps(value))


def _comment(text: str) -> str:
    return f"// {re.sub('<(?=[/!a-zA-Z])', '< ', text)}"
