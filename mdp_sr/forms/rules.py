"""From threshold levels to the policy that they describe."""

import functools
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mdp_sr.formula import Formula
from mdp_sr.models import Argument, Model, Threshold
from mdp_sr.runtime import InputError
from mdp_sr.solver.build import build
from mdp_sr.solver.space import Axis, Box, Space, space_of

ROUNDINGS = ("nearest", "up")

Levels = dict[str, np.ndarray]
"""For each threshold, its whole-number level in each row of `Space.grid(over)`."""


class UndefinedFormula(InputError):
    """A formula has no finite value in some state."""


def to_level(value: np.ndarray, rounding: str) -> np.ndarray:
    """The one rule from a formula's value to a threshold: floor(f + 0.5), or ceil(f) for "up"."""
    return np.ceil(value) if rounding == "up" else np.floor(value + 0.5)


def formula_levels(instance: Model, space: Space, formulas: Mapping[str, Formula], rounding: str) -> Levels:
    """The levels of formulas in the parameters and state variables."""
    levels = {}
    for key, formula in formulas.items():
        grid = space.grid(instance.thresholds[key].over)
        values = formula.evaluate(instance.values | grid).ravel()
        if (undefined := np.isnan(values)).any():
            state = ", ".join(f"{name}={column[np.argmax(undefined)]}" for name, column in grid.items())
            where = f" in {undefined.sum()} of {values.size} states, first at {state}," if grid else ""
            raise UndefinedFormula(
                f"the formula for {key} is undefined{where} for {instance!r}: "
                "keep roots, logarithms and divisors inside their domains"
            )
        levels[key] = to_level(values, rounding)
    return levels


class Switch(NamedTuple):
    """Where a threshold acts. Each row of `cells` is ordered so that the action is taken at its far end."""

    decision: int
    options: list[int]
    cells: np.ndarray
    axis: Axis
    sign: int

    def level_at(self, column: np.ndarray) -> np.ndarray:
        return self.axis.low + column if self.sign > 0 else self.axis.high - column


class Controls:
    """An instance built on one box, with the places where its thresholds act."""

    def __init__(self, instance: Model, box: Box) -> None:
        self.instance = instance
        self.space = space_of(box)
        self.problem = build(instance, self.space)
        self.switches = {
            key: self._switch(key, declared)
            for key, declared in instance.thresholds.items()
            if isinstance(declared, Threshold)
        }
        self.arguments = {
            instance.owner_of(key): key
            for key, declared in instance.thresholds.items()
            if isinstance(declared, Argument)
        }

    def switch_of(self, key: str) -> Switch:
        return self.switches[self.instance.owner_of(key)]

    def policy(self, levels: Levels) -> np.ndarray:
        chosen = self._idle_policy.copy()
        for key, switch in self.switches.items():
            values = switch.sign * switch.level_at(np.arange(switch.axis.size))
            acts = values >= switch.sign * levels[key][:, None]
            row = chosen[switch.decision]
            if key in self.arguments:
                acts |= np.isin(row[switch.cells], switch.options)
                offered = self.offered_arguments(switch)
                wanted = np.clip(levels[self.arguments[key]], offered.min(), offered.max())
                nearest = np.array(switch.options)[np.abs(offered - wanted[:, None]).argmin(axis=1)]
                options = np.broadcast_to(nearest[:, None], acts.shape)
                acts &= self.problem.tables.target[options, switch.cells] >= 0
            else:
                options = self._first_options[key]
                acts &= options >= 0
            row[switch.cells[acts]] = options[acts]
        return chosen

    def offered_arguments(self, switch: Switch) -> np.ndarray:
        offered = [self.problem.arguments[option] for option in switch.options]
        if None in offered:
            raise InputError(
                f"action {self.problem.names[switch.options[0]]!r} needs argument= for its Argument"
            )
        return np.array(offered, float)

    def first_guess(self) -> Levels:
        """Thresholds a little way from the start: few states recur, so the first evaluation is cheap."""
        levels = {}
        for key, declared in self.instance.thresholds.items():
            switch = self.switch_of(key)
            reach = 0 if isinstance(declared, Threshold) and switch.sign < 0 else math.isqrt(switch.axis.size)
            levels[key] = np.full(len(switch.cells), float(switch.axis.start + reach))
        return levels

    def taken(self, chosen: np.ndarray, action: str) -> np.ndarray:
        """Whether a policy takes `action` in each state, or at the next such event if it is decided there."""
        named = np.array(self.problem.names) == action
        if not named.any():
            raise InputError(f"no action is called {action!r}: use one of {self._action_names()}")
        post = self.problem.post_states(chosen)
        return named[chosen[0]] | named[chosen[1:, post]].any(axis=0)

    @functools.cached_property
    def _idle_policy(self) -> np.ndarray:
        return self.problem.plain_policy(
            frozenset(declared.action for declared in self.instance.thresholds.values())
        )

    @functools.cached_property
    def _first_options(self) -> dict[str, np.ndarray]:
        return {key: self.problem.first_allowed(s.options)[s.cells] for key, s in self.switches.items()}

    def _switch(self, key: str, declared: Threshold) -> Switch:
        options = [option for option, name in enumerate(self.problem.names) if name == declared.action]
        if not options:
            raise InputError(
                f"threshold {key} is for action {declared.action!r}: use one of {self._action_names()}"
            )
        decision = self.problem.decision_of(options[0])
        if decision != self.problem.decision_of(options[-1]):
            raise InputError(
                f"two decisions offer {declared.action!r}: give each a name and a threshold of its own"
            )
        sign = 1 if declared.direction == "above" else -1
        cells = self.space.cells(declared.over, declared.on, declared.at)[:, ::sign]
        return Switch(decision, options, cells, self.space.axes[declared.on], sign)

    def _action_names(self) -> str:
        return ", ".join(dict.fromkeys(filter(None, self.problem.names)))
