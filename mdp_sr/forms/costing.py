"""The exact cost of a threshold policy, on a box as wide as that policy needs."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mdp_sr.forms.rules import Controls, Levels
from mdp_sr.forms.truncation import Widener
from mdp_sr.solver.build import model_errors
from mdp_sr.solver.outcome import Outcome, average, outcome_of
from mdp_sr.solver.problem import Problem
from mdp_sr.solver.space import Space


class Costing(NamedTuple):
    cost: float
    """Infinite if it does not settle, as for an unstable policy."""
    controls: Controls
    chosen: np.ndarray
    outcome: Outcome


def settled_cost(controls: Controls, levels_on: Callable[[Space], Levels]) -> Costing:
    """Evaluate a policy, widening the box of `controls` until the policy stays clear of the truncation."""
    widener = Widener()
    while True:
        chosen = controls.policy(levels_on(controls.space))
        outcome = outcome_of(controls.problem, chosen)
        sides = widener.crowded_sides(controls, chosen, outcome)
        if not sides:
            return Costing(controls.problem.cost_of(outcome.gain), controls, chosen, outcome)
        box = widener.next_box(controls, sides)
        if box is None:
            return Costing(math.inf, controls, chosen, outcome)
        controls = Controls(controls.instance, box)


def cost_of_levels(controls: Controls, levels: Levels) -> Costing:
    return settled_cost(controls, lambda space: carried(controls, levels, space))


def carried(source: Controls, levels: Levels, space: Space) -> Levels:
    """Levels from the box of `source` on a wider one, with the outermost repeated."""
    return {
        key: levels[key][source.space.nearest_rows(space.grid(declared.over))]
        for key, declared in source.instance.thresholds.items()
    }


def measures_of(controls: Controls, chosen: np.ndarray, outcome: Outcome) -> dict[str, float]:
    """The model's measures, averaged over time."""
    states = controls.space.states(controls.problem.post_states(chosen))
    with model_errors(controls.instance):
        measures = controls.instance.measures(states, lambda action: controls.taken(chosen, action))
        visited = outcome.probability > 0
        return {
            str(name): average(np.where(visited, values, 0.0), outcome.probability)
            for name, values in measures.items()
        }


def regret_rates(problem: Problem, values: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """[choice, state]: the rate at which a policy loses against the best options under `values`.

    Under the optimal values, its mean over the policy's own distribution is exactly the policy's extra gain.
    """
    tables, states, post = problem.tables, np.arange(problem.size), problem.post_states(chosen)
    group = tables.group[chosen[0]]
    regrets = np.empty((len(problem.choices), problem.size))
    for row, decision in zip(regrets, problem.choices, strict=True):
        options = problem.options_of(decision)
        loss = values[chosen[decision], states] - values[options.start : options.stop].min(axis=0)
        if decision:
            row[:] = (tables.members == decision - 1).any(axis=1)[group] * (tables.rate[decision - 1] * loss)[
                post
            ]
        else:
            row[:] = tables.total[group, post] * loss
    return regrets
