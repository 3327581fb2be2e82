"""One instance, solved with no form, on which the rules of any form are priced."""

import functools
import math
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import numpy as np

from mdp_sr.forms.actions import carried_table
from mdp_sr.forms.best_index import best_index
from mdp_sr.forms.controls import Controls
from mdp_sr.forms.costing import PolicyEvaluator
from mdp_sr.forms.descent import best_shift
from mdp_sr.forms.form import Levels
from mdp_sr.forms.index import IndexForm
from mdp_sr.forms.level_search import BRIEF_WORK, FEW, LevelSearch
from mdp_sr.models import Model
from mdp_sr.models.pieces import Piece, in_form
from mdp_sr.runtime import InputError
from mdp_sr.solver import bellman
from mdp_sr.solver.bound import Relaxed
from mdp_sr.solver.methods import Optimum, regret_rates
from mdp_sr.solver.outcome import outcome_of
from mdp_sr.solver.space import Truncation, truncation_text
from mdp_sr.solver.system import System
from mdp_sr.solver.widening import settled_optimum

_OPTIMAL = 1e-6
"""An E_r that is not worth improving."""
_REREADINGS = 6


class Solved(NamedTuple):
    """All that a probe needs, and little to keep or send."""

    instance: Model
    truncation: Truncation
    chosen: np.ndarray


def solved(instance: Model, most_states: float) -> Solved:
    """With exponential times, nothing hidden, and the best price on each limit."""

    def solve_on(truncation: Truncation, before: Probe | None) -> Probe:
        system = System(instance, truncation)
        guess = carried_table(before.system, before.optimum.chosen, system) if before else None
        return Probe(system, system.problem.plain_policy() if guess is None else guess)

    confirmed, wide = settled_optimum(instance, solve_on, most_states)
    if confirmed is None:
        raise InputError(
            f"{instance!r}: the cost had not settled at {truncation_text(wide.system.space.truncation)}; "
            "the system may be unstable, or need more states than fit: check its load"
        )
    return Solved(instance, confirmed.system.space.truncation, confirmed.optimum.chosen)


class Probe(Relaxed):
    def __init__(self, system: System, guess: np.ndarray) -> None:
        super().__init__(system, guess)
        outcome = self.optimum.outcome
        self._likely = int(np.argmax(outcome.probability))
        # As for a Solution: where the cost is near zero, E_r is the gap itself.
        near_zero = abs(outcome.cost) <= 1e-6 * outcome.duration * outcome.gross
        self._per_cent = 1.0 if near_zero else 100 / abs(outcome.cost)
        self._known: dict[int, float] = {}

    @classmethod
    def of(cls, found: Solved) -> "Probe":
        return cls(System(found.instance, found.truncation), found.chosen)

    def screened(self, form: Mapping[str, Piece], actions: Collection[str]) -> tuple[float, float]:
        """The E_r of the levels read from the optimum, for one decision, which is among `actions`.

        Where no level applies, the first E_r takes the first action allowed, and the second the best that
        has no formula: what more formulas could reach. Other decisions stay optimal.
        """
        problem, (best, _, values, *_) = self.system.problem, self.optimum
        controls = Controls.on(self.system, in_form(self.system.instance, form))
        levels, ruled = _levels(controls, self.optimum), frozenset(piece.action for piece in form.values())
        decision = problem.decision_of(next(o for o, name in enumerate(problem.names) if name in actions))
        first, free = best.copy(), best.copy()
        first[decision] = free[decision] = problem.plain_policy(ruled)[decision]
        if rest := [option for option in problem.options_of(decision) if problem.names[option] not in ruled]:
            some = np.isfinite(values[rest]).any(axis=0)
            free[decision, some] = np.array(rest)[values[rest].argmin(axis=0)][some]
        later = self.er(controls.decisions(levels, free))
        if len(form) <= 2 and all(level.size == 1 for level in levels.values()):
            # The further a form is from the optimum, the less its reading says. A number is cheap to move.
            for key in form if self.er(controls.decisions(levels, first)) > _OPTIMAL else ():
                levels[key] += best_shift(
                    levels, key, lambda moved: self.er(controls.decisions(moved, first)), _OPTIMAL
                )
        return self.er(controls.decisions(levels, first)), later

    def er(self, chosen: np.ndarray) -> float:
        """Of a table of decisions, on this truncation."""
        problem = self.system.problem
        if (key := hash(chosen[problem.choices].tobytes())) not in self._known:
            outcome = outcome_of(problem, chosen, likely=self._likely)
            gap = outcome.cost - self.optimum.outcome.cost
            if self.system.instance.subject_to:  # Only the optimum's values hold the price of the limit.
                regrets = regret_rates(problem, self.optimum.values, chosen)
                gap = outcome.duration * (regrets * outcome.probability).sum()
            self._known[key] = math.inf if math.isnan(gap) else max(gap, 0.0) * self._per_cent
        return self._known[key]

    def least(self, form: Mapping[str, Piece]) -> tuple[float, bool]:
        """The E_r of the best rule of a form that is found, and whether its truncation holds that rule."""
        controls = Controls.on(self.system, in_form(self.system.instance, form))
        if isinstance(index := next(iter(controls.forms.values())), IndexForm):
            levels = self._reread(controls, lambda optimum: {index.key: best_index(index, optimum)}, 2)
        else:
            levels = self._reread(controls, functools.partial(_levels, controls), _REREADINGS)
        space, er = self.system.space, self.er(controls.decisions(levels))
        if er <= _OPTIMAL:
            return er, True
        evaluator = PolicyEvaluator(controls.instance, space.truncation, max(4 * space.size, 20_000))
        if isinstance(index, IndexForm):
            wide = evaluator.of_levels(levels, space, confirm=False)
        else:
            few = sum(level.size for level in levels.values()) <= FEW
            wide = LevelSearch(evaluator, levels, space).run(BRIEF_WORK * (10 if few else 0.3)).costed
        if not wide.converged:
            return er, False
        return max(wide.cost - self.optimum.outcome.cost, 0.0) * self._per_cent, True

    def _reread(self, controls: Controls, read: Callable[[Optimum], Levels], rounds: int) -> Levels:
        """Read the levels from the optimum, and then from each rule's own values while that gains."""
        problem, levels = controls.problem, read(self.optimum)
        for _ in range(rounds):
            if not _OPTIMAL < (er := self.er(chosen := controls.decisions(levels))) < math.inf:
                break
            outcome = outcome_of(problem, chosen, values=True, likely=self._likely)
            if not np.isfinite(outcome.bias).all():
                break
            values = bellman.option_values(problem.tables, outcome.gains, outcome.bias)
            again = read(Optimum(chosen, outcome, values, True, 0))
            if not self.er(controls.decisions(again)) < er:
                break
            levels = again
        return levels


def _levels(controls: Controls, optimum: Optimum) -> Levels:
    with np.errstate(invalid="ignore"):  # Under a poor rule, two actions can both have infinite values.
        return {key: curve.level for key, curve in controls.read(optimum).items()}
