"""From formulas to levels, and through each formula's form to a table of decisions."""

from collections.abc import Mapping

import numpy as np

from mdp_sr.forms.argument import ArgumentForm
from mdp_sr.forms.form import Form, Levels
from mdp_sr.forms.threshold import ThresholdForm
from mdp_sr.formula import Formula
from mdp_sr.models import Argument, Model, Threshold, outputs_of
from mdp_sr.runtime import InputError
from mdp_sr.solver.space import Box, Space
from mdp_sr.solver.system import System
from mdp_sr.solver.widening import Costing, settled_cost

ROUNDINGS = ("nearest", "up")
_FORMS: dict[type, type[Form]] = {Threshold: ThresholdForm, Argument: ArgumentForm}


class UndefinedFormula(InputError):
    """A formula has no finite value in some state."""


def to_level(value: np.ndarray, rounding: str) -> np.ndarray:
    """The one rule from a formula's value to a threshold: floor(f + 0.5), or ceil(f) for "up"."""
    return np.ceil(value) if rounding == "up" else np.floor(value + 0.5)


class Controls(System):
    """A system with the form of each of its formulas."""

    def __init__(self, instance: Model, box: Box) -> None:
        super().__init__(instance, box)
        declared = instance.thresholds
        self.grids = {key: self.space.grid(over) for key, over in outputs_of(type(instance)).items()}
        # In the order of reading: the last declared overrules the rest, and owners precede what they own.
        self.forms: dict[str, Form] = {}
        owners_last = sorted(declared, key=lambda key: instance.owner_of(key) == key)
        for key in reversed(owners_last):
            form = next(form for part, form in _FORMS.items() if isinstance(declared[key], part))
            self.forms[key] = form(self, key, self.forms)
        self._deciding = [*{instance.owner_of(key): form for key, form in self.forms.items()}.values()][::-1]
        self._idle = self.problem.plain_policy(frozenset(part.action for part in declared.values()))

    def decisions(self, levels: Levels) -> np.ndarray:
        chosen = self._idle.copy()
        for form in self._deciding:
            form.decide(chosen, levels)
        return chosen

    def carried(self, levels: Levels, source: Space) -> np.ndarray:
        """The decisions of levels from a narrower box, with the outermost repeated."""
        return self.decisions(
            {key: levels[key][source.nearest_rows(grid)] for key, grid in self.grids.items()}
        )

    def cost_of(self, formulas: Mapping[str, Formula], rounding: str) -> "Costing[Controls]":
        """The exact cost of formulas in the parameters and state variables."""
        return settled_cost(self, lambda wide: wide.decisions(wide._levels(formulas, rounding)))

    def _levels(self, formulas: Mapping[str, Formula], rounding: str) -> Levels:
        levels = {}
        for key, grid in self.grids.items():
            values = formulas[key].evaluate(self.instance.values | grid).ravel()
            if (undefined := np.isnan(values)).any():
                state = ", ".join(f"{name}={column[np.argmax(undefined)]}" for name, column in grid.items())
                where = f" in {undefined.sum()} of {values.size} states, first at {state}," if grid else ""
                raise UndefinedFormula(
                    f"the formula for {key} is undefined{where} for {self.instance!r}: "
                    "keep roots, logarithms and divisors inside their domains"
                )
            levels[key] = to_level(values, rounding)
        return levels
