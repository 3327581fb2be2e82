"""What it costs to move a threshold, part by part.

A policy's extra cost is its mean regret under the optimal values. Shifting a whole curve by d and splitting
that mean by the other variables prices each part of the curve, exactly for uniform shifts. Regrets keep
their digits where the two costs would be the same double.
"""

import numpy as np

from mdp_sr.forms.costing import regret_rates
from mdp_sr.forms.rules import Controls, Levels
from mdp_sr.solver.methods import Optimum
from mdp_sr.solver.outcome import outcome_of

OFFSETS = np.array([-16, -8, -4, -2, -1, 0, 1, 2, 4, 8, 16])


def shift_costs(controls: Controls, optimum: Optimum, best: Levels) -> dict[str, np.ndarray]:
    """For each threshold, [row, offset]: the extra cost of adding the offset there."""
    problem = controls.problem
    likely = int(np.argmax(optimum.outcome.probability))

    def losses(key: str, levels: Levels) -> np.ndarray:
        chosen, switch = controls.policy(levels), controls.switch_of(key)
        probability = outcome_of(problem, chosen, likely=likely).probability
        loss = probability * regret_rates(problem, optimum.values, chosen).sum(axis=0)
        if len(switch.cells) == 1:
            return loss.sum(keepdims=True)
        if switch.decision:
            loss = np.bincount(problem.post_states(chosen), loss, problem.size)
        return loss[switch.cells].sum(axis=1)

    tables, middle = {}, len(OFFSETS) // 2
    for key in best:
        shifted = [best | {key: best[key] + offset} for offset in OFFSETS]
        table = np.column_stack([losses(key, levels) for levels in shifted])
        table -= table[:, [middle]]
        # A large shift can steer the system away from a part of the curve, but a larger error is no cheaper.
        table[:, middle:] = np.maximum.accumulate(table[:, middle:], axis=1)
        table[:, middle::-1] = np.maximum.accumulate(table[:, middle::-1], axis=1)
        tables[key] = problem.cost_of(1.0) * table
    return tables
