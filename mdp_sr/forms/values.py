"""The law and the relative values of a solved policy, state by state.

With c the cost rate and Q the generator under the policy, the law p and the relative values h solve

    p Q = 0,    c - g + Q h = 0,    h(start) = 0

for the average cost g (the Poisson equation; Puterman 1994, section 8.2). For a total V, h = V - V(start).
A truncation distorts h far more than it does the cost, so it is widened until h has settled too.
"""

import dataclasses
import functools
import math
from contextlib import suppress

import numpy as np
import pandas as pd

from mdp_sr.forms.actions import carried_table, clear_of_edges
from mdp_sr.forms.controls import Controls
from mdp_sr.forms.costing import PolicyEvaluator
from mdp_sr.forms.form import VISITED, Levels
from mdp_sr.forms.optimal_levels import OptimalLevels
from mdp_sr.models import Model
from mdp_sr.runtime import InputError
from mdp_sr.runtime.heartbeat import working
from mdp_sr.solver.methods import policy_iteration
from mdp_sr.solver.outcome import outcome_of
from mdp_sr.solver.phases import WEIGHTS
from mdp_sr.solver.space import Space, Truncation, space_of, widened
from mdp_sr.solver.wells import has_large_values, wells_of
from mdp_sr.solver.widening import settled_optimum

_SETTLED = 1e-6
"""A value has settled when twice the states change it by less than this, relatively."""
_PATIENT_CELLS, _MOST_DOUBLINGS = 200_000, 3
"""Past so many states times options, only visited states are waited for, and for so many doublings."""


def state_table(instance: Model, rule: tuple[Levels, Truncation] | None) -> pd.DataFrame:
    """Under the levels of a rule, or else under the optimal policy. A value that did not settle is NaN."""
    if rule:
        costed = PolicyEvaluator(instance, rule[1]).of_levels(rule[0], space_of(rule[1]))
        policies = [(each.system, each.chosen) for each in costed.costings]
    else:
        narrow, wide = settled_optimum(instance, functools.partial(OptimalLevels, instance, policy_iteration))
        policies = [((narrow or wide).system, (narrow or wide).optimum.chosen)]
    shown = space_of(tuple(a for a in policies[-1][0].space.truncation if a.name in instance.variables))
    with working("Settling the values"):
        parts = np.array([_settled(system, chosen, shown, rule) for system, chosen in policies])
    after, before, values, reachable = parts[-1]
    if len(parts) > 1:  # A nearly fixed time. As for a measure, a tail changes by factors.
        with np.errstate(all="ignore"):
            after = np.where((parts[:, 0] > 0).all(axis=0), np.exp(WEIGHTS @ np.log(parts[:, 0])), after)
            after, values = after / after.sum(), WEIGHTS @ parts[:, 2]
    columns = {"probability": after, "before_action": before, "relative_value": values}
    if shown.truncation != policies[-1][0].space.truncation:  # A change of phase is no time to decide.
        del columns["before_action"]
    keep = reachable > 0
    if left := instance.horizon_variable():
        keep &= shown.values[left] > 0
    states = {name: np.asarray(column) for name, column in vars(shown.states()).items()}
    index = pd.DataFrame(states).set_index(list(states)).index
    table = pd.DataFrame(columns, index)[keep].sort_index()
    table.attrs["total"] = policies[-1][0].problem.criterion.total
    return table


def _settled(
    system: Controls, chosen: np.ndarray, shown: Space, rule: tuple[Levels, Truncation] | None
) -> np.ndarray:
    table, unbounded = _by_state(system, chosen, shown), len({name for name, _ in shown.truncated})
    visited = table[:2].max(axis=0) > VISITED
    # Where the model ends, as at the end of a table, the states that the policy keeps to are still right.
    stays_clear = clear_of_edges(system, system)[outcome_of(system.problem, chosen).reached].all()
    settled = (table[1] > 0) & stays_clear if unbounded else np.ones(shown.size, bool)
    doublings = 0
    with suppress(InputError):  # Nothing wider fits.
        while unbounded and doublings < _MOST_DOUBLINGS:
            sides = system.space.truncated.items()
            reaches = {side: math.ceil(reach * 2 ** (1 / unbounded)) for side, reach in sides}
            wide = Controls(system.instance, widened(system.space.truncation, reaches))
            if rule:
                chosen = wide.carried(rule[0], space_of(rule[1]))
            elif (optimum := policy_iteration(wide.problem, carried_table(system, chosen, wide))).converged:
                chosen = optimum.chosen
            else:
                break
            system, before, table = wide, table[2], _by_state(wide, chosen, shown)
            typical = np.abs(table[2, visited]) @ table[1, visited]
            settled = np.isclose(before, table[2], _SETTLED, _SETTLED * typical)
            doublings += system.problem.tables.target.size > _PATIENT_CELLS
            if settled[visited if doublings else table[3] > 0].all():
                break
    table[2, ~settled] = np.nan
    return table


def _by_state(system: Controls, chosen: np.ndarray, shown: Space) -> np.ndarray:
    """[4, state of `shown`]: the law after and before the action, the value, and whether it is reachable."""
    problem, space = system.problem, system.space
    outcome = outcome_of(problem, chosen, values=True)
    values = outcome.bias
    if not problem.criterion.total:
        # Each closed class has a constant of its own. The bias is the solution whose long-run mean is 0.
        running = np.tile(values, (len(problem.tables.running), 1))
        tables = problem.tables._replace(running=running, impulse=np.zeros_like(problem.tables.impulse))
        values = values - outcome_of(dataclasses.replace(problem, tables=tables), chosen, values=True).gains
    elif not problem.tables.discount_rate:
        never_ends = np.abs(outcome.gains) > 1e-12 * np.abs(outcome.cost_rates).max()
        values = np.where(never_ends, np.copysign(np.inf, outcome.gains), values)
    if outcome.closed_classes == 1 and math.isfinite(outcome.cost) and has_large_values(problem, outcome):
        wells = wells_of(problem.tables, chosen, system.reachable)
        alike = np.isclose(outcome.gains, outcome.gains[problem.start], 1e-9, 1e-12 * outcome.gross)
        exact = wells.values_from(problem.start) if wells else np.nan
        values = np.where(alike, exact, values - values[problem.start])
    before = system.time_shares(chosen, outcome)
    before = before / (before.sum() or 1.0)
    after = np.bincount(problem.post_states(chosen), before, space.size)
    phases = [name for name in space.axes if name not in shown.axes]
    cells = space.table(list(shown.axes), phases)[space.nearest_rows(shown.values)]
    laws = (law[cells].sum(axis=1) for law in (after, before))
    # In the first phase every duration has just begun.
    return np.array([*laws, values[cells[:, 0]] - values[problem.start], system.reachable[cells].any(axis=1)])
