"""The joint cost of several thresholds, as a table for one of them while the others follow their formulas."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import pandas as pd

from mdp_sr.dataset import CostTable
from mdp_sr.forms import Solution, to_level
from mdp_sr.forms.costing import PolicyEvaluator, charge
from mdp_sr.forms.form import Levels
from mdp_sr.forms.optimal_levels import OptimalLevels
from mdp_sr.forms.optimise import solve_each
from mdp_sr.formula import Formula
from mdp_sr.models import Model, model_of, outputs_of
from mdp_sr.solver.batch import instances_of, map_instances
from mdp_sr.solver.methods import policy_iteration
from mdp_sr.solver.space import MAX_STATES, Space, space_of

_REACH = np.array([1, 2, 4, 6, 9, 12, 16, 22, 30])
OFFSETS = np.concatenate([-_REACH[::-1], [0], _REACH])
"""Close enough to show a second valley, as when it pays as well to order for one period as for two."""
_UNSTABLE = 1e4
_Pricing = tuple[Space, np.ndarray, Callable[[Levels], np.ndarray]]
"""The states, a threshold's best levels there, and the E_r of any levels by row of that threshold."""


def response_table(
    model: type[Model], table: CostTable, key: str, formulas: Mapping[str, Formula], jobs: int | None
) -> tuple[CostTable, pd.Series]:
    """`table`, centred on the best reply to the other `formulas`, and each instance's E_r at that reply.

    The formulas may use each other's names; those that use `key` move along with it.
    """
    groups = dict(list(table.rows.groupby("instance", sort=False)))
    instances = pd.DataFrame([rows.iloc[0][list(model.parameters)] for rows in groups.values()], list(groups))
    over = outputs_of(model)[key]
    states = [{name: rows[name].to_numpy(int) for name in over} for rows in groups.values()]
    tasks = list(
        zip(
            instances_of(model, instances),
            solve_each(model, instances, jobs, most_states=MAX_STATES),
            states,
            strict=True,
        )
    )
    features = {name: model.expand(name) for name in model.features}
    others = {name: formula.substitute(features) for name, formula in formulas.items() if name != key}
    steps, costs = map(
        np.concatenate,
        zip(*map_instances(f"Pricing {key}", partial(_reply, key, others), tasks, jobs), strict=True),
    )

    rows, middle = pd.concat(groups.values()), _REACH.size
    below, best, above = costs[:, middle - 1 : middle + 2].T
    vertex = np.clip((below - above) / (2 * (below + above - 2 * best) + 1e-300), -0.49, 0.49)
    level, inner = rows["threshold"] + steps, np.minimum(below, above) > best + 1e-9
    rows = rows.assign(threshold=level, target=np.where(inner, level + vertex, rows["target"] + steps))
    base = pd.Series(best, rows["instance"].to_numpy()).groupby(level=0).sum()
    return CostTable(rows, OFFSETS, costs - best[:, None]), base


def _reply(
    key: str, others: Mapping[str, Formula], task: tuple[Model, Solution, dict[str, np.ndarray]]
) -> tuple[np.ndarray, np.ndarray]:
    """For each of the states: the step from the optimal level to the best reply, and the E_r around that."""
    instance, solution, states = task
    space, optimal, loss = (_restricted if solution.restricted else _unrestricted)(instance, solution, key)
    grids = {name: space.grid(over) for name, over in outputs_of(model_of(instance)).items()}
    known: dict[bytes, np.ndarray] = {}

    def cost(level: np.ndarray) -> np.ndarray:
        if level.tobytes() not in known:
            values = {key: level}
            for name in sorted(others, key=lambda name: _depth(name, others)):
                used = {other: values[other] for other in others[name].names if other in values}
                values[name] = others[name].evaluate(instance.values | grids[name] | used).ravel()
            levels = {name: to_level(np.nan_to_num(value), "nearest") for name, value in values.items()}
            known[level.tobytes()] = loss(levels)
        return known[level.tobytes()]

    def around(level: np.ndarray) -> np.ndarray:
        return np.column_stack([cost(level + offset) for offset in OFFSETS])

    steps = OFFSETS[np.argmin(around(optimal) + 1e-9 * np.abs(OFFSETS), axis=1)]
    rows = space.nearest_rows(states)
    return steps[rows], around(optimal + steps)[rows]


def _unrestricted(instance: Model, solution: Solution, key: str) -> _Pricing:
    optimum = OptimalLevels(instance, policy_iteration, solution.truncation, None)
    form = optimum.system.forms[key]

    def loss(levels: Levels) -> np.ndarray:
        return form.by_row(optimum.loss(levels, form.decision)) * solution.per_cent

    return optimum.system.space, solution.levels[key] * 1.0, loss


def _restricted(instance: Model, solution: Solution, key: str) -> _Pricing:
    """Each row gets the share of the whole loss that it has of the time."""
    evaluator, space = PolicyEvaluator(instance, solution.truncation), space_of(solution.truncation)
    best = evaluator.of_levels(solution.levels, space, confirm=False)
    shares = evaluator.by_row(best, space, key, best.finest.outcome.probability)

    def loss(levels: Levels) -> np.ndarray:
        costed = evaluator.of_levels(levels, space, confirm=False)
        er = (costed.cost - solution.cost) * solution.per_cent + charge(costed.miss)
        return min(float(er), _UNSTABLE) * (shares + 1e-12) / (shares + 1e-12).sum()

    return space, solution.levels[key], loss


def _depth(name: str, formulas: Mapping[str, Formula]) -> int:
    """A formula comes after those that it uses."""
    return 1 + max((_depth(used, formulas) for used in formulas[name].names if used in formulas), default=0)
