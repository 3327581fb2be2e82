"""What a search may do and how hard it tries."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any

from mdp_sr.formula import OPERATORS, Formula
from mdp_sr.runtime import InputError, match_name

FITNESSES = ("wrmse", "wmape", "rmse")
PARTS = ("constants", "enumeration", "edits", "infill", "far", "growth", "gplearn")
"""The parts of a default fit that can be switched off."""
_ALIASES = {"+": "add", "-": "sub", "*": "mul", "/": "div", "**": "pow", "^": "pow", "ln": "log"}


@dataclass(frozen=True)
class Settings:
    """Checked settings. Together with the problem they fix the result, unless time runs out."""

    preset: str | None
    operators: tuple[str, ...]
    fitness: str
    max_size: int
    plain: bool
    effort: float
    patience: int | None
    seed: int
    without: tuple[str, ...]

    def allowed(self, seeds: Iterable[Formula]) -> set[str]:
        """The chosen operators, and any that the user's seeds bring."""
        allowed = {*self.operators, *(node.op for seed in seeds for node in seed.nodes() if node.args)}
        return allowed | {"neg"} if "sub" in allowed else allowed

    def scaled(self, count: int) -> int:
        """A sample's size. A short search has no use for a large one."""
        return int(count * min(0.1 + 2 * self.effort**0.5, 1))

    def uses(self, part: str) -> bool:
        return part not in self.without


def checked_operators(operators: Iterable[str]) -> tuple[str, ...]:
    chosen = {match_name(_ALIASES.get(key, key), OPERATORS, "operator") for key in _words(operators)}
    if not chosen:
        raise InputError(f"operators is empty: name some of {', '.join(OPERATORS)}")
    return tuple(key for key in OPERATORS if key in chosen)


def checked_parts(without: Iterable[str]) -> tuple[str, ...]:
    parts = sorted({match_name(part, PARTS, "part of the search") for part in _words(without)})
    if {"enumeration", "edits"} <= set(parts):
        raise InputError("nothing is left to search with: keep enumeration or edits")
    # Whoever wants no infill wants the dataset's own instances alone.
    return tuple(sorted({*parts, "far", "growth"} if "infill" in parts else parts))


def positive(what: str, value: Any, most: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) <= most:
        bound = f" up to {most}" if most < math.inf else ""
        raise InputError(f"{what} must be a positive number{bound}, got {value!r}")
    return float(value)


def _words(value: Iterable[str]) -> list[str]:
    return value.replace(",", " ").split() if isinstance(value, str) else [str(word) for word in value]
