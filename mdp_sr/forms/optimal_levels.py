"""The optimum on one truncation, as each form reads it: the stage that the solver widens until it settles."""

import numpy as np

from mdp_sr.forms.actions import carried_table
from mdp_sr.forms.controls import Controls
from mdp_sr.forms.form import KINDS, OFFSETS, Curve, Levels, OptimalCurve
from mdp_sr.forms.threshold import SEARCH_FOR_CURVE
from mdp_sr.models import Model
from mdp_sr.solver.bellman import regrets
from mdp_sr.solver.methods import Method, Optimum
from mdp_sr.solver.outcome import outcome_of
from mdp_sr.solver.space import Side, Truncation


class OptimalLevels:
    levels: Levels
    optimum: Optimum

    def __init__(
        self, instance: Model, method: Method, truncation: Truncation, previous: "OptimalLevels | None"
    ) -> None:
        self.system = system = Controls(instance, truncation)
        if previous and not system.forms:
            guess = carried_table(previous.system, previous.optimum.chosen, system)
        elif previous:
            guess = system.carried(previous.levels, previous.system.space)
        else:
            levels = {key: np.full(len(form.cells), form.first_guess()) for key, form in system.forms.items()}
            guess = system.decisions(levels)
        self.optimum = method(system.problem, guess)
        self.optimal = system.read(self.optimum)
        self.levels = {key: self.optimal[key].level for key in system.grids}

    def hidden_sides(self) -> set[Side]:
        forms = self.system.forms
        return {side for key, curve in self.optimal.items() for side in forms[key].hidden_sides(curve)}

    def confirmed_by(self, wide: "OptimalLevels") -> bool:
        if wide is self:  # One level, which the policy comes to, and which is optimal in every state.
            form, chosen = next(iter(self.system.forms.values()), None), self.optimum.chosen
            if not form or len(self.levels) > 1 or len(form.cells) > 1:
                return False
            taken = set(chosen[form.decision][self.optimum.outcome.reached].tolist())
            is_reached = not taken.isdisjoint(form.options)
            return is_reached and np.array_equal(self.system.decisions(self.levels), chosen)
        # Part of a curve can be so flat that no truncation settles it. In the end that part is left out.
        last_try = wide.system.space.size > 2 * SEARCH_FOR_CURVE
        return all(
            settled[curve.matters].all() or (last_try and settled.size > 1 and settled.any())
            for curve, settled in (self._beside(wide, key) for key in self.levels)
        )

    def curve(self, key: str, wide: "OptimalLevels", priced: bool) -> Curve:
        """The rows that `wide` confirms."""
        form, (curve, keep) = self.system.forms[key], self._beside(wide, key)
        keep = keep & form.shown(curve)
        if (left := self.system.instance.horizon_variable()) in form.grid:
            keep = keep & (form.grid[left] > 0)
        level, kind, target, found, probability, onset, _, unresolved = (column[keep] for column in curve)
        over = {name: values[keep] for name, values in form.grid.items()}
        prices = np.full((keep.size, OFFSETS.size), np.nan)
        if priced:
            prices = form.price(self.levels[key], lambda level, decision: self.loss({key: level}, decision))
        kinds, level, onset = np.array(KINDS)[kind], level.astype(int), onset.astype(int)
        return Curve(over, level, kinds, target, found, probability, onset, prices[keep], unresolved)

    def _beside(self, wide: "OptimalLevels", key: str) -> tuple[OptimalCurve, np.ndarray]:
        form, own = self.system.forms[key], self.optimal[key]
        if wide is self:
            return own._replace(found=own.found & (own.beyond == 0)), np.ones(own.level.size, bool)
        rows = form.rows_in(wide.system.space)
        return form.settled(own, OptimalCurve(*(column[rows] for column in wide.optimal[key])))

    def loss(self, levels: Levels, decision: int) -> np.ndarray:
        """The extra cost of levels, as regrets: these keep their digits where two costs are one double."""
        problem, chosen = self.system.problem, self.system.decisions(self.levels | levels)
        outcome = outcome_of(problem, chosen, likely=int(self.optimum.outcome.probability.argmax()))
        loss = regrets(problem.tables, self.optimum.values, chosen, outcome.probability, decision > 0)
        return outcome.duration * loss
