"""A derived result as it is shown. A policy's provenance keeps it, so showing it needs no algebra."""

import html
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from mdp_sr.formula import Formula, parse
from mdp_sr.formula.latex import latex_text, symbol, to_latex
from mdp_sr.formula.names import one_line
from mdp_sr.runtime import InputError

DERIVED = "derived"
"""The key of the record in a provenance."""


class Line(NamedTuple):
    """Words; or a formula, with its name on the left and the condition under which it applies."""

    words: str = ""
    formula: Formula | None = None
    left: str = ""
    condition: Formula | None = None

    def __str__(self) -> str:
        if self.formula is None:
            return self.words
        sides = f"{self.left} = {self.formula}" if self.left else str(self.formula)
        return f"  {sides}    {self.words} {self.condition or ''}".rstrip()

    def latex(self) -> str:
        words = latex_text(self.words.replace(">=", "≥").replace("<=", "≤"))
        if self.formula is None:
            return words
        words = words and rf"\text{{{words} }}"
        left, condition = self.left and f"{symbol(self.left)} =", self.condition and to_latex(self.condition)
        return rf"\quad {left} {to_latex(self.formula)} \quad {words} {condition or ''}".rstrip()

    def record(self) -> list[str]:
        return [str(part or "") for part in self]


def lines_in(provenance: Mapping[str, Any], part: str = "lines") -> list[Line]:
    """All of it or, as the `part` "rule", only the conditions for the thresholds and where they are valid."""
    try:
        rows = [list(map(one_line, row)) for row in provenance.get(DERIVED, {}).get(part, ())]
        return [Line(w, parse(f) if f else None, left, parse(c) if c else None) for w, f, left, c in rows]
    except (AttributeError, TypeError, ValueError):
        raise InputError("the policy's record of its derivation is damaged: derive it again") from None


def is_derived(provenance: Mapping[str, Any], formulas: Mapping[str, Formula]) -> bool:
    """Whether these are the exact rule, and not a short formula that stands beside it."""
    record = provenance.get(DERIVED)
    return isinstance(record, dict) and record.get("policy") == {k: str(f) for k, f in formulas.items()}


def as_html(lines: Sequence[Line]) -> str:
    """For a notebook, which typesets it."""
    return "".join(
        f"<div>$${html.escape(line.latex(), quote=False)}$$</div>"
        if line.formula
        else f"<p>{html.escape(line.words)}</p>"
        for line in lines
    )


def as_latex(lines: Sequence[Line]) -> str:
    return "".join(f"\\[ {line.latex()} \\]\n" if line.formula else f"{line.latex()}\n" for line in lines)
