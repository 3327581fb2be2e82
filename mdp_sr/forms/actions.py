"""A policy with no form: its action in each state that matters."""

from typing import Any

import numpy as np

from mdp_sr.forms.form import VISITED
from mdp_sr.models.model import visible
from mdp_sr.solver.outcome import Outcome
from mdp_sr.solver.system import System

MAX_ROWS = 100_000
"""For each decision. The likeliest states are kept."""
_MARGIN = 4
"""How far a table goes past the visited states, to show what the policy would do there."""

ActionTable = dict[str, dict[str, list[Any]]]
"""Columns, as plain data: those of the `states`, and the other `columns`."""


def carried_table(source: System, chosen: np.ndarray, system: System) -> np.ndarray:
    """The decisions of the nearest states of another truncation that are clear of its edge, where allowed."""
    states = sum(
        (system.space.values[name].clip(*_clear_range(source, name)) - axis.low) * source.space.stride[name]
        for name, axis in source.space.axes.items()
    )
    old, new, table = source.problem, system.problem, system.problem.plain_policy()
    for before, decision in zip(old.choices, new.choices, strict=False):
        places = {(new.names[option], new.arguments[option]): option for option in new.options_of(decision)}
        options = np.array([places.get(pair, -1) for pair in zip(old.names, old.arguments, strict=True)])
        wanted = options[chosen[before, states]]
        allowed = (wanted >= 0) & (new.tables.target[wanted, system.space.index] >= 0)
        table[decision, allowed] = wanted[allowed]
    return table


def clear_of_edges(narrow: System, system: System) -> np.ndarray:
    """The states of `system` that are clear of the truncation of `narrow`."""
    values = system.space.values
    return np.all([values[name] == values[name].clip(*_clear_range(narrow, name)) for name in values], axis=0)


def action_table(
    system: System, policy: tuple[np.ndarray, Outcome], narrow: System, narrow_chosen: np.ndarray
) -> ActionTable:
    """The visited states, and those around them in which the policy on a narrower truncation agrees."""
    (chosen, outcome), problem, space = policy, system.problem, system.space
    seen = visible(system.instance.variables)
    sound = clear_of_edges(narrow, system) & system.reachable
    agreed = carried_table(narrow, narrow_chosen, system) == chosen
    offered = np.array([bool(name) for name in problem.names])
    rows = []
    for decision in problem.choices:
        share = problem.where_decided(decision, chosen, outcome.probability)
        visited = problem.where_decided(decision, chosen, outcome.probability + outcome.passing) > VISITED
        near = sound & agreed[decision]
        for name in seen:
            values = space.values[name]
            near &= (values >= values[visited].min() - _MARGIN) & (values <= values[visited].max() + _MARGIN)
        arises = problem.tables.rate[decision - 1] > 0 if decision else offered[chosen[0]]
        states = np.flatnonzero((visited | near) & arises)
        states = states[np.argsort(-share[states], kind="stable")[:MAX_ROWS]]
        states = states[np.lexsort([space.values[name][states] for name in reversed(seen)])]
        rows.append((states, np.full(states.size, decision), share[states]))
    none = (np.empty(0, int),) * 3
    states, decisions, shares = map(np.concatenate, zip(none, *rows, strict=True))
    options, named = chosen[decisions, states], vars(space.states(states))
    return {
        "states": {name: named[name].tolist() for name in seen},
        "columns": {
            "event": np.array(["", *problem.events])[decisions].tolist(),
            "action": np.array(problem.names)[options].tolist(),
            "argument": [None if (a := problem.arguments[option]) is None else int(a) for option in options],
            "probability": shares.tolist(),
        },
    }


def _clear_range(system: System, name: str) -> tuple[int, int]:
    axis = system.space.axes[name]
    return int(max(axis.low, axis.inner[0])), int(min(axis.high, axis.inner[1]))
