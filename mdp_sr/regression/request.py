"""The options of one fit, checked before any work starts, and the searches that they ask for."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import chain
from typing import Any

from mdp_sr.formula import Formula, parse
from mdp_sr.formula.parts import linked
from mdp_sr.formula.plainness import is_plain
from mdp_sr.regression.problem import Given, Member, Problem, with_knowledge
from mdp_sr.regression.search import Method, Outcome, search
from mdp_sr.regression.settings import Settings
from mdp_sr.runtime import Deadline, InputError, match_name

Formulas = Given | Iterable[Given] | Mapping[str, Given | Iterable[Given]] | None
"""Formulas for the one threshold or, for several, a mapping by threshold or texts such as "S=2*d"."""

_SEARCH_SHARE = 0.85
"""Of the time that is left under a limit; the rest is for costing the finalists."""
_LEAST_SECONDS = 0.5


@dataclass
class Request:
    """Runs the searches of one fit, which share its time, and keeps their record."""

    settings: Settings
    method: Method
    seeds: Formulas
    shape: Formulas
    monotone: Mapping[str, str]
    deadline: Deadline
    jobs: int | None
    _problems: dict[str, Problem] = field(default_factory=dict, init=False)
    _outcomes: dict[str, list[Outcome]] = field(default_factory=dict, init=False)

    @property
    def has_shape(self) -> bool:
        return bool(self.shape)

    def names_used(self, thresholds: Sequence[str]) -> set[str]:
        """The names in the user's seeds and shapes."""
        groups = (by_threshold(given, thresholds).values() for given in (self.seeds, self.shape))
        return {name for formula in chain(*chain(*groups)) for name in formula.names}

    def allows(self, formulas: Mapping[str, Formula]) -> bool:
        """Whether each formula is plain that has to be. Another that it holds counts as a name."""
        keys = list(formulas)
        return all(is_plain(f) for key, f in linked(formulas).items() if self._wants_plain(key, keys))

    def _wants_plain(self, key: str, thresholds: Sequence[str]) -> bool:
        given = (by_threshold(formulas, thresholds)[key] for formulas in (self.seeds, self.shape))
        return self.settings.plain and not any(given)

    def informed(self, key: str, thresholds: Sequence[str], problem: Problem) -> Problem:
        """The problem of one threshold, with the user's seeds or shape for it."""
        if len(shapes := by_threshold(self.shape, thresholds)[key]) > 1:
            raise InputError(f"there are {len(shapes)} shapes for {key}: give one")
        seeds = by_threshold(self.seeds, thresholds)[key]
        problem = replace(problem, plain=self._wants_plain(key, thresholds))
        return with_knowledge(problem, seeds, shapes[0] if shapes else None, self.settings.max_size)

    @property
    def cut_short(self) -> bool:
        return any(outcome.cut_short for outcomes in self._outcomes.values() for outcome in outcomes)

    @property
    def was_interrupted(self) -> bool:
        return any(outcomes[-1].stopped == "interrupt" for outcomes in self._outcomes.values())

    def search(
        self, key: str, problem: Problem, share: float, left: float, patience: int = 0
    ) -> list[Member]:
        """Search for one threshold with a `share` of the effort. All searches to come have `left`."""
        settings = self.settings
        seconds = 0.0 if self.was_interrupted else _SEARCH_SHARE * self.deadline.left * share / left
        outcome = search(
            problem,
            replace(settings, effort=settings.effort * share, patience=patience or settings.patience),
            self.method,
            seconds=max(seconds, _LEAST_SECONDS),
            jobs=self.jobs,
            resume=True,
            label=f"Searching for {key}" + (f" with {settings.preset}" if settings.preset else ""),
        )
        self._problems[key] = problem
        self._outcomes.setdefault(key, []).append(outcome)
        return outcome.finalists

    def interrupt(self) -> None:
        """Note a Ctrl-C that came between two searches."""
        for outcomes in self._outcomes.values():
            outcomes.append(Outcome([], stopped="interrupt"))

    def provenance(self) -> dict[str, Any]:
        settings = asdict(self.settings) | {"monotone": dict(self.monotone)}
        listed = {key: list(value) if isinstance(value, tuple) else value for key, value in settings.items()}
        searches, progress = {}, {}
        for key, problem in self._problems.items():
            searches[key] = {
                "inputs": list(problem.names),
                "seeds": [str(seed) for seed in problem.seeds],
                "shape": None if problem.shape is None else str(problem.shape),
                "stopped": self._outcomes[key][-1].stopped,
            }
            history: list[tuple[int, float]] = []
            for outcome in self._outcomes[key]:
                before = history[-1][0] if history else 0
                history += [(before + work, loss) for work, loss in outcome.history]
            progress[key] = {
                "candidates": [work for work, _ in history],
                "loss": [loss for _, loss in history],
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
