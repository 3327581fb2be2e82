"""Instances that differ only in their rates have the same moves and costs, so a batch builds those once."""

import functools
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from mdp_sr.formula.logic import TRUE
from mdp_sr.models import Model
from mdp_sr.models.description import describe_again
from mdp_sr.models.parts import listed
from mdp_sr.models.terms import formulas_in
from mdp_sr.solver.build import model_errors
from mdp_sr.solver.criterion import criterion_of
from mdp_sr.solver.phases import expanded
from mdp_sr.solver.problem import Problem
from mdp_sr.solver.space import Space, Truncation

_MOST_CELLS, _MOST_TRUNCATIONS = 200_000, 8

_Shared = tuple[list[str], dict[Truncation, "_Built"]]
"""The parameters that bear on more than the rates, and what was last built on each truncation."""
_shared: ContextVar[_Shared | None] = ContextVar("shared", default=None)


@contextmanager
def sharing_tables(model: Any, run: Hashable) -> Iterator[None]:
    """Among instances of this model, in the blocks of one `run`. Its code may have changed since the last."""
    token = _shared.set(_of_run(model, run))
    try:
        yield
    finally:
        _shared.reset(token)


@functools.lru_cache(maxsize=1)
def _of_run(model: type[Model], run: Hashable) -> _Shared | None:
    description = describe_again(model)
    if not description.is_complete("cost_rate", "actions", "events"):
        return None
    if any(event.timed or event.per_period for event in description.events):
        return None
    events = [event._replace(rate=TRUE) for event in description.events]
    formulas = formulas_in([description.cost_rate, description.actions, events])
    return [*{name for formula in formulas for name in formula.names} & model.parameters.keys()], {}


def problem_on(instance: Model, truncation: Truncation) -> tuple[Space, Problem]:
    if not (shared := _shared.get()):
        return expanded(instance, truncation)
    names, built = shared
    with model_errors(instance):
        key = type(instance), criterion_of(instance, False), [instance.values[name] for name in names]
    if (like := built.get(truncation)) and like.key == key and (problem := like.at_rates_of(instance)):
        return like.space, problem
    space, problem = expanded(instance, truncation)
    if problem.tables.target.size <= _MOST_CELLS and (like or len(built) < _MOST_TRUNCATIONS):
        built[truncation] = _Built(key, instance, space, problem)
    return space, problem


class _Built:
    def __init__(self, key: Any, instance: Model, space: Space, problem: Problem) -> None:
        self.key, self.space, self._instance, self._problem = key, space, instance, problem

    def at_rates_of(self, instance: Model) -> Problem | None:
        """None if its events can happen in other states, or if there is a mistake for the builder to name."""
        rates, old = self._rates(instance), self._problem.tables.rate
        if rates.shape != old.shape or not np.isfinite(rates.sum()) or (np.sign(rates) != self._signs).any():
            return None
        return self._problem.with_rates(np.where(old > 0, rates, 0.0))

    @functools.cached_property
    def _signs(self) -> np.ndarray:
        return np.sign(self._rates(self._instance))

    def _rates(self, instance: Model) -> np.ndarray:
        with model_errors(instance):
            events = listed(instance.events(self.space.states()))
        rates = np.empty((len(events), self.space.size))
        for row, event in zip(rates, events, strict=True):
            row[:] = event.rate
        return rates
