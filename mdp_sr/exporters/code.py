"""Formulas as Python and as C, with the same operations in the same order as `Formula.evaluate`.

A formula is undefined where any part of it is infinite or NaN. Most operators pass such a part on by
themselves. A divisor, `exp`, a power, `min` and `max` could hide it, so they go through helpers that check.
"""

import re
from collections.abc import Mapping
from typing import ClassVar

from mdp_sr.formula.expression import Formula, call, number
from mdp_sr.formula.operators import ATOM, OPERATORS, PRECEDENCE
from mdp_sr.formula.printer import precedence


class Writer:
    """Infix text for a language that has the usual precedence of + - * /. The rest are function calls."""

    functions: ClassVar[Mapping[str, str]]
    finite = "{}"
    """Wraps a value that must be finite."""
    gap = " "

    def __init__(self, names: Mapping[str, str]) -> None:
        self.names = names

    def text(self, node: Formula, least_precedence: int = 0) -> str:
        if node.op == "inv":
            node = call("div", number(1), *node.args)
        if node.op in self.functions:
            return self.function(node)
        if node.op == "name":
            return self.names[node.name]
        text = self.number(node.value) if node.op == "number" else self._operation(node)
        return text if precedence(node) >= least_precedence else f"({text})"

    def checked(self, node: Formula) -> str:
        """A value that is finite, or reported. It binds as tightly as a name."""
        return self.finite.format(self.text(node)) if node.args else self.text(node, ATOM)

    def number(self, value: float) -> str:
        return repr(value)

    def function(self, node: Formula) -> str:
        return f"{self.functions[node.op]}({f',{self.gap}'.join(map(self.text, node.args))})"

    def _operation(self, node: Formula) -> str:
        if node.op == "neg":
            return f"-{self.text(node.args[0], ATOM)}"
        (left, right), level = node.args, PRECEDENCE[node.op]
        second = self.checked(right) if node.op == "div" else self.text(right, level + 1)
        return self.gap.join([self.text(left, level), OPERATORS[node.op].symbol, second])


class PythonWriter(Writer):
    functions = {"sqrt": "math.sqrt", "log": "math.log", "abs": "abs"} | {
        op: f"_{op}" for op in ("exp", "pow", "min", "max", "lambertw")
    }
    finite = "_finite({})"


class CWriter(Writer):
    functions = {"sqrt": "sqrt", "log": "log", "abs": "fabs"} | {
        op: f"mdp_{op}" for op in ("exp", "pow", "min", "max", "lambertw")
    }
    finite = "mdp_finite({})"


def helpers_for(code: str, helpers: Mapping[str, str]) -> list[str]:
    """The definitions that `code` needs, in the order of `helpers`. Each may call those before it."""
    needed: list[str] = []
    for helper, definition in reversed(list(helpers.items())):
        if re.search(rf"\b{helper}\(", "\n".join([code, *needed])):
            needed.insert(0, definition)
    return needed


PYTHON_HELPERS = {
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
}

_C_BINARY = "static double mdp_{}(double a, double b) {{ return isfinite(a) && isfinite(b) ? {} : NAN; }}"
C_HELPERS = {
    "mdp_finite": "static double mdp_finite(double a) { return isfinite(a) ? a : NAN; }",
    "mdp_exp": "static double mdp_exp(double a) { return exp(mdp_finite(a)); }",
    "mdp_pow": _C_BINARY.format("pow", "pow(a, b)"),
    "mdp_min": _C_BINARY.format("min", "fmin(a, b)"),
    "mdp_max": _C_BINARY.format("max", "fmax(a, b)"),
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
}
