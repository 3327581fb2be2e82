"""The options of one fit, checked before any work starts, and the searches that they ask for."""

import re
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from mdp_sr.formula import Formula, parse
from mdp_sr.regression.knowledge import with_knowledge
from mdp_sr.regression.problem import Problem
from mdp_sr.regression.search import Outcome, search
from mdp_sr.regression.settings import Settings
from mdp_sr.runtime import InputError, match_name

Given = str | Formula
Formulas = Given | Iterable[Given] | Mapping[str, Given | Iterable[Given]] | None
"""Formulas for the one threshold or, for several, a mapping by threshold or texts such as "S=2*d"."""

_SEARCH_SHARE = 0.85
"""Of the time that is left under a limit; the rest is for costing the finalists."""
_LEAST_SECONDS = 0.5


@dataclass(frozen=True)
class Request:
    settings: Settings
    seeds: Formulas
    shape: Formulas
    monotone: Mapping[str, str]
    time_limit: float
    jobs: int | None
    started: float = field(default_factory=time.time)

    def names_used(self, thresholds: Sequence[str]) -> set[str]:
        """The names in the user's seeds and shapes."""
        groups = [
            *by_threshold(self.seeds, thresholds).values(),
            *by_threshold(self.shape, thresholds).values(),
        ]
        return {name for group in groups for formula in group for name in formula.names}

    def informed(self, key: str, thresholds: Sequence[str], problem: Problem) -> Problem:
        """The problem of one threshold, with the user's seeds or shape for it."""
        if len(shapes := by_threshold(self.shape, thresholds)[key]) > 1:
            raise InputError(f"there are {len(shapes)} shapes for {key}: give one")
        shape = shapes[0] if shapes else None
        return with_knowledge(
            problem, by_threshold(self.seeds, thresholds)[key], shape, self.settings.max_size
        )

    def run(self, problems: Mapping[str, Problem]) -> dict[str, Outcome]:
        """Search for each threshold in turn. They share the effort and the time."""
        settings = replace(self.settings, effort=self.settings.effort / len(problems))
        end = time.time() + _SEARCH_SHARE * (self.time_limit - (time.time() - self.started))
        outcomes: dict[str, Outcome] = {}
        for key, problem in problems.items():
            seconds = max((end - time.time()) / (len(problems) - len(outcomes)), _LEAST_SECONDS)
            label = f"Searching for {key}"
            outcomes[key] = search(
                problem, settings, seconds=seconds, jobs=self.jobs, resume=True, label=label
            )
            if outcomes[key].stopped == "interrupt":
                end = time.time()
        return outcomes

    def provenance(self, problems: Mapping[str, Problem], outcomes: Mapping[str, Outcome]) -> dict[str, Any]:
        settings = asdict(self.settings) | {"monotone": dict(self.monotone)}
        searches = {
            key: {
                "inputs": list(problem.names),
                "seeds": [str(seed) for seed in problem.seeds],
                "shape": None if problem.shape is None else str(problem.shape),
                "stopped": outcomes[key].stopped,
            }
            for key, problem in problems.items()
        }
        listed = {key: list(value) if isinstance(value, tuple) else value for key, value in settings.items()}
        progress = {
            key: {
                "candidates": [work for work, _ in found.history],
                "loss": [loss for _, loss in found.history],
            }
            for key, found in outcomes.items()
        }
        return {"settings": listed, "searches": searches, "progress": progress}


def by_threshold(given: Formulas, thresholds: Sequence[str]) -> dict[str, list[Formula]]:
    if isinstance(given, Mapping):
        pairs = [(key, item) for key, items in given.items() for item in _listed(items)]
    else:
        pairs = [_named(item, thresholds) for item in _listed(given)]
    formulas: dict[str, list[Formula]] = {key: [] for key in thresholds}
    for key, item in pairs:
        formulas[match_name(key, thresholds, "threshold")].append(parse(item))
    return formulas


def _listed(items: Given | Iterable[Given] | None) -> list[Given]:
    return [] if items is None else [items] if isinstance(items, Given) else list(items)


def _named(item: Given, thresholds: Sequence[str]) -> tuple[str, Given]:
    if isinstance(item, str) and (named := re.fullmatch(r"\s*(\w+)\s*=(.*)", item, re.DOTALL)):
        return named[1], named[2]
    if len(thresholds) > 1:
        raise InputError(f"say which threshold {str(item)[:60]!r} is for, as {thresholds[0]}=TEXT")
    return thresholds[0], item
