"""Comparisons of formulas, with which designs and models say where they hold."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mdp_sr.formula.expression import Formula
from mdp_sr.formula.reader import parse
from mdp_sr.runtime import InputError

# A grid point that lies on the edge of a constraint must not be lost to rounding.
_TOLERANCE = 1e-12
_COMPARISON = re.compile(r"(<=|>=|==|!=|<|>)")
_TYPOGRAPHIC = str.maketrans({"\N{LESS-THAN OR EQUAL TO}": "<=", "\N{GREATER-THAN OR EQUAL TO}": ">="})


@dataclass(frozen=True)
class Constraint:
    """A chain of comparisons, such as 0.1 <= rho <= 0.9."""

    terms: tuple[Formula, ...]
    signs: tuple[str, ...]

    @classmethod
    def read(cls, text: Any) -> "Constraint":
        pieces = _COMPARISON.split(str(text).translate(_TYPOGRAPHIC))
        if not 3 <= len(pieces) <= 21:
            raise InputError(f"a condition needs a comparison such as 'lam < mu', got {text!r:.80}")
        return cls(tuple(parse(piece.strip()) for piece in pieces[::2]), tuple(pieces[1::2]))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(name for term in self.terms for name in term.names)

    def holds(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        """False where a term is undefined."""
        terms = [term.evaluate(values) for term in self.terms]
        result = np.array(True)
        for left, sign, right in zip(terms, self.signs, terms[1:], strict=False):
            equal = np.isclose(left, right, rtol=_TOLERANCE, atol=0.0)
            below, above = (left < right) & ~equal, (left > right) & ~equal
            if sign == "!=":
                result = result & (below | above)
            else:
                result = result & (below & ("<" in sign) | above & (">" in sign) | equal & ("=" in sign))
        return result

    def __str__(self) -> str:
        rest = (f" {sign} {term}" for sign, term in zip(self.signs, self.terms[1:], strict=True))
        return str(self.terms[0]) + "".join(rest)
