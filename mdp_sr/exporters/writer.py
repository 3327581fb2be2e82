"""Formulas in another language, with the same operations in the same order as `Formula.evaluate`.

A formula is undefined where a part that is needed is infinite or NaN. Most operators pass such a part on by
themselves. A divisor, `exp`, a power, `min`, `max` and a comparison could hide it, so they are checked.
"""

import re
from collections.abc import Collection, Mapping
from typing import ClassVar

from mdp_sr.formula.expression import Formula, call, number
from mdp_sr.formula.logic import without_lookup
from mdp_sr.formula.operators import ALL_OPERATORS, ATOM, COMPARISONS, PRECEDENCE
from mdp_sr.formula.printer import precedence


class Writer:
    """Infix text for a language that has the usual precedence of + - * /."""

    functions: ClassVar[Mapping[str, str]]
    """A template for each other operator, which binds as a name does. Here a condition is a number."""
    logic: ClassVar[Mapping[str, str]]
    """Templates for "and", "or", "not" and "defined" as the language's own truths."""
    finite = "{}"
    """Wraps a value that must be finite."""
    gap = " "

    names: dict[str, str]
    """For each name, and for each total by its text."""
    surely_finite: Collection[str] = ()

    def text(self, node: Formula, least_precedence: int = 0) -> str:
        if node.op in ("inv", "lookup"):
            node = call("div", number(1), *node.args) if node.op == "inv" else without_lookup(*node.args)
        if node.op in self.functions:
            return self.function(node)
        if node.op in ("name", "sum"):
            return self.names[str(node)]
        text = self.number(node.value) if node.op == "number" else self.operation(node)
        return text if precedence(node) >= least_precedence else f"({text})"

    def condition(self, node: Formula, outer: str = "") -> str:
        """One that `is_safe`, as the language's own truth."""
        if node.op in COMPARISONS:
            text = f" {COMPARISONS[node.op]} ".join(map(self.text, node.args))
        else:
            parts = (self.text(a) if node.op == "defined" else self.condition(a, node.op) for a in node.args)
            text = self.logic[node.op].format(*parts)
        return f"({text})" if {node.op, outer} == {"and", "or"} else text

    def checked(self, node: Formula) -> str:
        """A value that is finite, or reported. It binds as tightly as a name."""
        is_finite = node.op == "number" or node.name in self.surely_finite
        return self.text(node, ATOM) if is_finite else self.finite.format(self.text(node))

    def number(self, value: float) -> str:
        return repr(value)

    def function(self, node: Formula) -> str:
        return self.functions[node.op].format(*map(self.text, node.args))

    def operation(self, node: Formula) -> str:
        if node.op == "neg":
            return f"-{self.text(node.args[0], ATOM)}"
        (left, right), level = node.args, PRECEDENCE[node.op]
        second = self.checked(right) if node.op == "div" and right.args else self.text(right, level + 1)
        return self.gap.join([self.text(left, level), ALL_OPERATORS[node.op].symbol, second])


def helpers_for(code: str, helpers: Mapping[str, str]) -> list[str]:
    """The definitions that `code` needs, in the order of `helpers`. Each may call those before it."""
    needed: list[str] = []
    for helper, definition in reversed(list(helpers.items())):
        if re.search(rf"\b{helper}\(", "\n".join([code, *needed])):
            needed.insert(0, definition)
    return needed
