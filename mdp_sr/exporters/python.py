"""A policy as a Python module that needs only the standard library."""

import keyword

from mdp_sr.exporters.printer import COUNT, POSITION, VALUES, Printer, local_names
from mdp_sr.exporters.writer import helpers_for
from mdp_sr.forms.statements import DRAW, Function, Result, Return
from mdp_sr.formula import Formula
from mdp_sr.formula.names import distinct_names, one_line, python_identifier
from mdp_sr.formula.operators import COMPARISONS

_HELPERS = {
    "_finite": """\
def _finite(value):
    if not math.isfinite(value):
        raise ValueError("a part of the formula is not finite")
    return value""",
    "_exp": "def _exp(a):\n    return math.exp(_finite(a))",
    "_pow": "def _pow(a, b):\n    return math.pow(_finite(a), _finite(b))",
    "_min": "def _min(a, b):\n    return min(_finite(a), _finite(b))",
    "_max": "def _max(a, b):\n    return max(_finite(a), _finite(b))",
    "_lambertw": '''\
def _lambertw(x):
    """The principal branch of Lambert's W, by Halley's iteration."""
    if _finite(x) < -0.25:
        root = math.sqrt(2.0 * (math.e * x + 1.0))
        w = -1.0 + root * (1.0 - root * (1.0 / 3.0 - root * 11.0 / 72.0))
        if root < 1e-4:
            return w
    else:
        w = math.log1p(x)
        w *= 1.0 - math.log1p(w) / (2.0 + w)
    for _ in range(12):
        residual = w - x * math.exp(-w)
        step = residual / (w + 1.0 - (w + 2.0) * residual / (2.0 * w + 2.0))
        w -= step
        if abs(step) <= 1e-6 * abs(w):
            break
    return w''',
    "_mod": "def _mod(a, b):\n    return _finite(a) % _finite(b)",
    "_value": '''\
def _value(formula):
    """NaN where it is undefined."""
    try:
        return float(_finite(formula()))
    except (ArithmeticError, ValueError):
        return math.nan''',
    "_require": "def _require(holds, fault):\n    if not holds:\n        raise ValueError(fault)",
    "_whole": "def _whole(value):\n    return int(min(max(value, -(2**62)), 2**62))",
    "_is_list": """\
def _is_list(value):
    return hasattr(value, "__len__") and not isinstance(value, str) and getattr(value, "ndim", 1) > 0""",
    "_count": """\
def _count(*values):
    counts = {len(value) for value in values if _is_list(value)}
    if len(counts) != 1:
        raise ValueError("give lists of one length, with a value for each queue")
    return counts.pop()""",
    "_each": """\
def _each(value, count, modes={}):
    return [float(modes.get(own, own)) for own in (value if _is_list(value) else [value] * count)]""",
}
_RESERVED = {*keyword.kwlist, *_HELPERS, "__debug__", "in_tested_range", "ArithmeticError", "ValueError"}
_RESERVED |= {"math", "abs", "float", "int", "min", "max", "range", "map", "len"}
_OF_TASKS = {"ACTIONS", "index", "indices", "action", "random", "rng"}
_DOCSTRING = '"""Made by mdp-sr. It needs only the standard library. Where it has no answer: ValueError."""'


class Module(Printer):
    functions = {op: f"math.{op}({{}})" for op in ("sqrt", "log", "floor", "ceil", "trunc")}
    functions |= {"abs": "abs({})", "exp": "_exp({})", "lambertw": "_lambertw({})"}
    functions |= {op: f"_{op}({{}}, {{}})" for op in ("pow", "min", "max", "mod")}
    functions |= {"and": "({} and {})", "or": "({} or {})", "not": "(not {})"}
    functions |= {"where": "({1} if {0} else {2})", "defined": "math.isfinite({})"}
    functions |= dict.fromkeys(COMPARISONS, "")
    logic = {"and": "{} and {}", "or": "{} or {}", "not": "not ({})", "defined": "math.isfinite({})"}
    finite = "_finite({})"
    statements = {
        **{"new": "{} = {}", "set": "{} = {}", "lenient": "_value(lambda: {})", "store": "{0}.append({2})"},
        **{"if": "if {}:", "end": ""},
        **{"count": "for {} in range(int({}), int({}) + 1):", "along": "for {} in range({}):"},
    }

    def name_all(self) -> None:
        task = self.policy.signature.task
        reserved = _RESERVED | _OF_TASKS if task else _RESERVED
        self.identifiers = distinct_names(self.inputs, python_identifier, reserved.__contains__)
        self.callees, self.words, taken = {}, [], _RESERVED - {"in_tested_range"}
        for function in self.parts:  # An input must not hide a function that others call.
            hidden = self.identifiers.values() if function.result is Result.NUMBER and not task else ()
            is_taken = {*taken, *hidden}.__contains__
            (word,) = distinct_names([function.name], python_identifier, is_taken).values()
            self.callees.setdefault(function.name, word)
            taken.add(word)
            self.words.append(word)
        words = local_names(self.parts)
        is_taken = {*taken, *reserved, *self.identifiers.values()}.__contains__
        self.identifiers |= distinct_names(words, lambda key: python_identifier(words[key]), is_taken)

    def source(self) -> str:
        # Python reads an encoding from a comment on the first two lines, so users' text starts on the third.
        top = [_DOCSTRING, "", *(f"# {note}" for note in self.notes()), "", "import math"]
        if tables := self.parts[0].tables:
            rows = (dict(zip(tables, row, strict=True)) for row in zip(*tables.values(), strict=True))
            top += ["import random", "", "ACTIONS = [", *(f"    {row!r}," for row in rows), "]"]
        parts = [*map(self._definition, self.parts, self.words)]
        return "\n\n\n".join(["\n".join(top), *parts, *helpers_for("\n".join(parts), _HELPERS)]) + "\n"

    def function(self, node: Formula) -> str:
        if node.op in COMPARISONS:
            return f"({f' {COMPARISONS[node.op]} '.join(map(self.checked, node.args))})"
        return super().function(node)

    def passed(self, function: Function) -> str:
        words = (self.identifiers[item.name] for item in function.inputs)
        return ", ".join(f"{word}={word}" for word in words)

    def table_entry(self, key: str) -> str:
        return f"ACTIONS[{self.identifiers[POSITION]}][{key!r}]"

    def check(self, function: Function, test: str | None, fault: str) -> str:
        if function.result is Result.TRUTH:
            return f"if not ({test}):\n    return False"
        return f"_require({test}, {fault!r})" if test else f"raise ValueError({fault!r})"

    def returned(self, function: Function, statement: Return) -> list[str]:
        values = [self.text(value) for value in statement.values]
        first, whole = values[0] if values else "", f"_whole({values[0]})" if values else "None"
        record = ", ".join(f"{key!r}: {value}" for key, value in zip(function.labels, values, strict=False))
        texts = {
            Result.NUMBER: first,
            Result.LEVEL: whole,
            Result.TRUTH: "True",
            Result.LIST: self.names[VALUES],
            Result.ACTION: repr(statement.action),
            Result.PAIR: f"{statement.action!r}, {whole}",
            Result.POSITION: f"ACTIONS[{whole}]",
            Result.RECORD: f"{{{record}}}",
        }
        return [f"return {texts[function.result]}"]

    def _definition(self, function: Function, word: str) -> str:
        if function.fault:
            fault = f"{word} could not be written: {function.fault}"
            return f"def {word}(**values):\n    raise ValueError({fault!r})"
        names = self.identifiers
        required = [item for item in function.inputs if item.default is None]
        optional = [item for item in (*function.inputs, *function.spare) if item not in required]
        arguments = [names[item.name] for item in required]
        arguments += [f"{names[item.name]}={item.default!r}" for item in optional]
        if function.is_random:
            arguments.append("rng=random")
        lines = [f"# {one_line(function.about)}", *self._preamble(function), *self.body(function)]
        head = f"def {word}({', '.join(['*', *arguments]) if arguments else ''}):"
        alias = ["", "", f"{function.alias} = {word}"] if function.alias else []
        return "\n".join([head, *self.indented(lines), *alias])

    def _preamble(self, function: Function) -> list[str]:
        """Every input becomes a float, or a list of them."""
        names, lines = self.identifiers, []
        count = names[COUNT] if function.over_queues else "len(ACTIONS)"
        if function.over_queues:
            lists = (names[item.name] for item in (*function.inputs, *function.spare) if item.each)
            lines.append(f"{count} = _count({', '.join(lists)})")
        for item in function.inputs:
            word, modes = names[item.name], {mode: position for position, mode in enumerate(item.modes)}
            if item.each:
                lines.append(f"{word} = _each({word}, {count}{f', {modes!r}' if modes else ''})")
            elif modes:
                lines.append(f"{word} = float({modes!r}.get({word}, {word}))")
        if single := ", ".join(names[item.name] for item in function.inputs if not (item.each or item.modes)):
            lines.append(f"[{single}] = map(float, [{single}])")
        if function.is_random:
            lines.append(f"{names[DRAW]} = rng.random()")
        return [*lines, f"{names[VALUES]} = []"] if function.result is Result.LIST else lines
