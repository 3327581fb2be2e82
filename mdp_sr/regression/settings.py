"""What a search may do and how hard it tries, and the published presets."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple

from mdp_sr.formula import OPERATORS, Formula
from mdp_sr.formula.trees import Tree, subtrees
from mdp_sr.runtime import InputError, match_name

CANDIDATES_PER_EFFORT = 200_000
LARGEST_SIZE = 100
LARGEST_EFFORT = 1000
FITNESSES = ("wrmse", "wmape", "rmse")
PARTS = ("constants", "enumeration", "edits", "genetics", "simplification", "infill")
"""The parts of the default search that an ablation can switch off."""

_ARITHMETIC = ("add", "sub", "mul", "div")
DEFAULT_OPERATORS = (*_ARITHMETIC, "sqrt", "log", "pow")
_ALIASES = {"+": "add", "-": "sub", "*": "mul", "/": "div", "**": "pow", "^": "pow", "ln": "log"}


class Preset(NamedTuple):
    """One configuration of Hristov, Bosman, Bhulai and van der Mei (2020)."""

    operators: tuple[str, ...]
    fitness: str
    weights: str
    """The weighting of a dataset's rows."""
    features: bool = True
    depth: tuple[int, int] = (3, 6)
    parsimony: float = 0.01


PRESETS = {
    "I": Preset(_ARITHMETIC, "rmse", "uniform", features=False),
    "II": Preset(_ARITHMETIC, "wmape", "load", features=False),
    "III": Preset(_ARITHMETIC, "wmape", "load"),
    "IV": Preset(_ARITHMETIC, "wrmse", "load"),
    "V": Preset(_ARITHMETIC, "wrmse", "room"),
    "VI": Preset((*_ARITHMETIC, "sqrt"), "wrmse", "room"),
    "VII": Preset((*_ARITHMETIC, "sqrt", "inv", "log"), "wrmse", "room"),
    "A1": Preset(_ARITHMETIC, "wmape", "uniform", depth=(1, 3)),
    "A2": Preset((*_ARITHMETIC, "inv", "log"), "wmape", "uniform", depth=(1, 3)),
    "A3": Preset((*_ARITHMETIC, "inv", "log", "lambertw"), "wmape", "uniform", depth=(1, 3)),
}


@dataclass(frozen=True)
class Settings:
    """Checked settings. Together with the problem they fix the result, unless time runs out."""

    preset: str | None
    operators: tuple[str, ...]
    fitness: str
    max_size: int
    effort: float
    patience: int | None
    seed: int
    without: tuple[str, ...]

    @property
    def published(self) -> Preset | None:
        return PRESETS[self.preset] if self.preset else None

    def allows(self, tree: Tree, seeds: Iterable[Formula]) -> bool:
        """Whether `tree` holds only the chosen operators, and any that the user's seeds bring."""
        allowed = {*self.operators, *(node.op for seed in seeds for node in seed.nodes())}
        allowed |= {spelling for spelling, op in (("power", "pow"), ("neg", "sub")) if op in allowed}
        return all(node[0] in allowed for _, node in subtrees(tree) if type(node) is tuple)

    def uses(self, part: str) -> bool:
        return part not in self.without and (not self.preset or part == "genetics")


def checked_settings(
    *,
    preset: str | None,
    operators: Iterable[str] | None,
    fitness: str | None,
    max_size: int,
    effort: float,
    patience: int | None,
    seed: int,
    without: Iterable[str] = (),
    fitnesses: Collection[str] = FITNESSES,
) -> Settings:
    """Fill in what is left out from the preset, or else the defaults; the default fitness is the first."""
    preset = None if preset is None else match_name(str(preset), PRESETS, "preset")
    if operators is None:
        operators = PRESETS[preset].operators if preset else DEFAULT_OPERATORS
    if fitness is None:
        fitness = PRESETS[preset].fitness if preset else next(iter(fitnesses))
    chosen = {match_name(_ALIASES.get(key, key), OPERATORS, "operator") for key in _words(operators)}
    if not chosen:
        raise InputError(f"operators is empty: name some of {', '.join(OPERATORS)}")
    parts = sorted({match_name(part, PARTS, "part of the search") for part in _words(without)})
    if {"enumeration", "edits", "genetics"} <= set(parts):
        raise InputError("nothing is left to search with: keep enumeration, edits or genetics")
    return Settings(
        preset=preset,
        operators=tuple(key for key in OPERATORS if key in chosen),
        fitness=match_name(str(fitness), fitnesses, "fitness"),
        max_size=_whole("max_size", max_size, 1, LARGEST_SIZE),
        effort=positive("effort", effort, LARGEST_EFFORT),
        patience=None if patience is None else _whole("patience", patience, 1, 10**6),
        seed=_whole("seed", seed, 0, 2**63 - 1),
        without=tuple(parts),
    )


def positive(what: str, value: Any, most: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) <= most:
        bound = f" up to {most}" if most < math.inf else ""
        raise InputError(f"{what} must be a positive number{bound}, got {value!r}")
    return float(value)


def _whole(what: str, value: Any, least: int, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise InputError(f"{what} must be a whole number from {least} to {most}, got {value!r}")
    return int(value)


def _words(value: Iterable[str]) -> list[str]:
    return value.replace(",", " ").split() if isinstance(value, str) else [str(word) for word in value]
