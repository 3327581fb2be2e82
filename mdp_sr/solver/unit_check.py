"""Checks that a model's units add up, by changing each base unit and watching how the numbers follow."""

import copy
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from mdp_sr.models import Model, units_of
from mdp_sr.runtime import InputError
from mdp_sr.solver.build import build
from mdp_sr.solver.problem import REST, Problem
from mdp_sr.solver.space import Space, first_truncation, space_of

_FACTOR = 4.0
_passed: set[type[Model]] = set()


class _Term(NamedTuple):
    what: str
    before: np.ndarray
    after: np.ndarray


def check_units(instance: Model) -> None:
    """Raise InputError unless all rates share one unit and all costs another. A class is checked once."""
    model = type(instance)
    if model in _passed:
        return
    units = units_of(model)
    truncation = first_truncation(instance)
    space = space_of(truncation)
    original = build(instance, space)
    for base in sorted({base for key in model.parameters for base in units[key]}):
        scaled = copy.copy(instance)
        scaled.values = {
            key: _times(value, _FACTOR ** units[key][base]) if base in units[key] else value
            for key, value in instance.values.items()
        }
        vars(scaled).update(scaled.values)
        try:
            _compare(original, build(scaled, space), space)
        except InputError as error:
            cause = str(error).removeprefix(f"{scaled!r}: ")
            raise InputError(
                f"{model.name}: units do not add up when the unit of {base} changes: {cause}"
            ) from None
    _passed.add(model)


def _times(value: float | tuple[float, ...], factor: float) -> float | tuple[float, ...]:
    return tuple(number * factor for number in value) if isinstance(value, tuple) else value * factor


def _compare(before: Problem, after: Problem, space: Space) -> None:
    old, new = before.tables, after.tables
    if before.names != after.names or before.events != after.events:
        raise InputError("the list of actions and events changes too; check the parameters' units")
    if (moved := np.argwhere(old.target != new.target)).size:
        option, state = moved[0]
        raise InputError(
            f"{before.option_text(option)} acts differently in state {space.describe(state)}; "
            "compare and add only quantities of one unit"
        )
    rates = (
        _Term(f"the rate of event {name!r}", *pair)
        for name, *pair in zip(before.events, old.rate, new.rate, strict=True)
        if name != REST
    )
    per_time = _common_ratio(rates, space)
    used = (old.target >= 0) & np.repeat(np.insert(old.rate > 0, 0, True, axis=0), np.diff(old.first), axis=0)
    costs = []
    for action in before.options_of(0):
        what = "the cost rate" + (f" under {before.names[action]!r}" if before.names[action] else "")
        costs.append(_Term(what, used[action] * old.running[action], used[action] * new.running[action]))
    for option, pair in enumerate(zip(used * old.impulse, used * new.impulse * per_time, strict=True)):
        costs.append(_Term(f"the cost of {before.option_text(option)}, times a rate,", *pair))
    _common_ratio(costs, space)


def _common_ratio(terms: Iterable[_Term], space: Space) -> float:
    """The factor by which all terms grow; InputError if they do not agree on one."""
    ratio, source = 1.0, ""
    for what, before, after in terms:
        largest = int(np.argmax(np.abs(before)))
        if not source and before[largest]:
            ratio, source = after[largest] / before[largest], f"{what} in state {space.describe(largest)}"
        wrong = np.abs(after - ratio * before) > 1e-9 * np.abs(ratio * before[largest])
        if wrong.any():
            raise InputError(
                f"{what} in state {space.describe(int(np.argmax(wrong)))} does not have the unit of "
                f"{source}; mend the expression, or the units of its parameters"
            )
    return ratio
