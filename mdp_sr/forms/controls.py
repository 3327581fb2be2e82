"""From formulas to levels, and through each formula's form to a table of decisions."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, cast

import numpy as np

from mdp_sr.forms.argument import ArgumentForm, LoneArgumentForm
from mdp_sr.forms.form import Form, LevelForm, Levels, OptimalCurve
from mdp_sr.forms.index import IndexForm
from mdp_sr.forms.threshold import ThresholdForm
from mdp_sr.formula import Formula
from mdp_sr.models import Index, Model, States, Threshold
from mdp_sr.models.model import owner_of, visible
from mdp_sr.runtime import InputError
from mdp_sr.solver.build import model_errors
from mdp_sr.solver.methods import Optimum
from mdp_sr.solver.space import Side, Space, Truncation
from mdp_sr.solver.system import System
from mdp_sr.solver.widening import Costing, settled_cost

LevelFunction = Callable[[Model, States], Any]


class UndefinedFormula(InputError):
    """A formula has no finite value in some state."""


def _form_of(instance: Model, key: str) -> type[Form]:
    if isinstance(instance.thresholds[key], Threshold):
        return ThresholdForm
    if isinstance(instance.thresholds[key], Index):
        return IndexForm
    return LoneArgumentForm if owner_of(instance.thresholds, key) == key else ArgumentForm


class Controls(System):
    """A system with the form of each of its formulas."""

    def __init__(self, instance: Model, truncation: Truncation) -> None:
        super().__init__(instance, truncation)
        self._add_forms()

    @classmethod
    def on(cls, system: System, instance: Model) -> "Controls":
        """On the tables of a system whose instance differs from this one only in its declared form."""
        controls = cls.__new__(cls)
        controls.instance, controls.space, controls.problem = instance, system.space, system.problem
        controls._add_forms()
        return controls

    def _add_forms(self) -> None:
        instance, declared = self.instance, self.instance.thresholds
        # In the order of reading: the last declared overrules the rest, and owners precede what they own.
        self.forms: dict[str, Form] = {}
        owners_last = sorted(declared, key=lambda key: owner_of(declared, key) == key)
        for key in reversed(owners_last):
            self.forms[key] = _form_of(instance, key)(self, key, self.forms)
        self._deciding = [*{owner_of(declared, key): form for key, form in self.forms.items()}.values()][::-1]
        self._idle = self.problem.plain_policy(frozenset(part.action for part in declared.values()))

    @functools.cached_property
    def grids(self) -> dict[str, dict[str, np.ndarray]]:
        return {key: self.forms[key].grid for key in self.instance.thresholds}

    @property
    def level_forms(self) -> dict[str, LevelForm]:
        """Those of a model that has no index."""
        return cast(dict[str, LevelForm], self.forms)

    def decisions(self, levels: Levels, otherwise: np.ndarray | None = None) -> np.ndarray:
        """Where no formula applies, those of the table `otherwise`: by default the first action allowed."""
        chosen = (self._idle if otherwise is None else otherwise).copy()
        for form in self._deciding:
            form.decide(chosen, levels)
        return chosen

    def read(self, optimum: Optimum) -> dict[str, OptimalCurve]:
        optimal: dict[str, OptimalCurve] = {}
        for key, form in self.forms.items():
            optimal[key] = form.read(optimum, optimal)
        return optimal

    def options_between(self, low: Levels, high: Levels) -> np.ndarray:
        """[option, state]: whether some levels from `low` to `high` may take it there."""
        possible = np.zeros(self.problem.tables.target.shape, bool)
        np.put_along_axis(possible, self._idle, True, axis=0)
        for form in self._deciding:
            self.level_forms[form.key].allow(possible, low, high)
        return possible

    def carried(self, levels: Levels, source: Space) -> np.ndarray:
        """The decisions of levels from a narrower truncation, with the outermost repeated."""
        return self.decisions({key: levels[key][form.rows_in(source)] for key, form in self.forms.items()})

    def levels_of(self, rule: Mapping[str, Formula] | LevelFunction, rounding: str) -> Levels:
        """Of formulas in the parameters and state variables, or of a user's function."""
        if callable(rule):
            with model_errors(self.instance):
                levels = self._returned_by(rule, rounding)
        else:
            levels = {key: self.forms[key].levels(rule[key], rounding) for key in self.instance.thresholds}
        return {key: self._defined(key, values) for key, values in levels.items()}

    def _returned_by(self, function: LevelFunction, rounding: str) -> Levels:
        """Like a formula, it sees no hidden variable and no phase."""
        instance, states = self.instance, vars(self.space.states())
        seen = {name: states[name] for name in visible(instance.variables)}
        given, keys = function(instance, States(**seen)), list(instance.thresholds)
        given = given if isinstance(given, Mapping) else {keys[0]: given}
        if given.keys() != set(keys):
            raise InputError(f"return a dict with the level of each of {', '.join(keys)}")
        return {key: self.forms[key].given_levels(given[key], rounding) for key in keys}

    def cost_of(
        self, levels_on: Callable[["Controls"], Levels], confirm: bool, most_states: float
    ) -> "Costing[Controls]":
        """The exact cost of the levels that a function gives for any truncation."""
        latest: Levels = {}

        def decisions(wide: Controls) -> np.ndarray:
            latest.update(levels_on(wide))
            return wide.decisions(latest)

        def switches(wide: Controls) -> dict[Side, int]:
            """The nearest on each side. The next truncation shows the one after it."""
            found = (form.switch_past_truncation(latest[key]) for key, form in wide.forms.items())
            return dict(sorted((item for sides in found for item in sides.items()), reverse=True))

        return settled_cost(self, decisions, switches, confirm=confirm, most_states=most_states)

    def _defined(self, key: str, values: np.ndarray) -> np.ndarray:
        """NaN is left only in rows in which no policy ever has a choice."""
        form = self.forms[key]
        if not np.count_nonzero(undefined := np.isnan(values)):
            return values
        undefined &= (form.choices() & self.reachable[form.cells]).any(axis=1)
        if undefined.any():
            grid = {name: column for name, column in form.grid.items() if name != "case"}
            state = ", ".join(f"{name}={column[np.argmax(undefined)]}" for name, column in grid.items())
            where = f" in {undefined.sum()} of {values.size} states, first at {state}," if grid else ""
            raise UndefinedFormula(
                f"the formula for {key} is undefined{where} for {self.instance!r}: "
                "keep roots, logarithms and divisors inside their domains"
            )
        return values
