"""Widening a truncation until a cost, or an optimum and what is read from it, no longer depends on it."""

import math
from collections.abc import Callable
from typing import Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from mdp_sr.models import Model
from mdp_sr.runtime import InputError
from mdp_sr.solver.methods import Optimum
from mdp_sr.solver.outcome import Outcome, outcome_of
from mdp_sr.solver.problem import MAX_CELLS
from mdp_sr.solver.space import Box, Side, first_box, state_count, widened
from mdp_sr.solver.system import System
from mdp_sr.solver.unit_check import check_units

EDGE_MASS = 1e-9
"""A side is wide enough when the system spends less than this share of its time near it."""
SETTLED = 1e-8
"""The cost has settled when a box half as wide again changes it by less than this, relatively."""
MAX_WIDENED_STATES = 1_200_000

# Past this many states, or states times options, a side whose mass has stopped falling counts as unstable.
_PATIENT_STATES, _PATIENT_CELLS = 40_000, 10_000_000

AnySystem = TypeVar("AnySystem", bound=System)
AnyStage = TypeVar("AnyStage", bound="Stage")


class Costing(NamedTuple, Generic[AnySystem]):
    cost: float
    """Infinite if it does not settle, as for an unstable policy."""
    system: AnySystem
    chosen: np.ndarray
    outcome: Outcome


class Stage(Protocol):
    """The optimum on one box, with an answer read from it that must settle as well as the cost."""

    optimum: Optimum

    @property
    def system(self) -> System: ...

    def hidden_sides(self) -> set[Side]:
        """The sides behind which a part of the answer may lie."""

    def confirmed_by(self, wide: Self) -> bool:
        """Whether a wider box gives the same answer."""


def settled_cost(system: AnySystem, decide: Callable[[AnySystem], np.ndarray]) -> Costing[AnySystem]:
    """The exact cost of the decisions that `decide` gives for any box, on one that they stay clear of."""
    widener = _Widener()
    while True:
        chosen = decide(system)
        outcome = outcome_of(system.problem, chosen)
        if not (sides := widener.crowded_sides(system, chosen, outcome)):
            return Costing(system.problem.cost_of(outcome.gain), system, chosen, outcome)
        if (box := widener.next_box(system, sides)) is None:
            return Costing(math.inf, system, chosen, outcome)
        system = type(system)(system.instance, box)


def settled_optimum(
    instance: Model, solve_on: Callable[[Box, AnyStage | None], AnyStage], most_states: float = math.inf
) -> tuple[AnyStage | None, AnyStage]:
    """A stage and the wider one that confirms it, or else None and the last one tried.

    `solve_on` gets a box and the stage before. A box of more than `most_states` is an InputError.
    """

    def affordable(box: Box) -> Box:
        if state_count(box) > most_states:
            raise InputError(f"{instance!r} needs more than {most_states:,} states")
        return box

    first = affordable(first_box(instance))
    check_units(instance)
    stage, widener = solve_on(first, None), _Widener()
    while stage.optimum.converged:
        if not (truncated := stage.system.space.truncated):
            return stage, stage
        sides = widener.crowded_sides(stage.system, stage.optimum.chosen, stage.optimum.outcome)
        sides |= stage.hidden_sides()
        if (box := widener.next_box(stage.system, sides or truncated, None if sides else 1.5)) is None:
            break
        narrow, stage = stage, solve_on(affordable(box), stage)
        before, after = narrow.optimum.outcome, stage.optimum.outcome
        same_cost = stage.optimum.converged and abs(before.gain - after.gain) <= SETTLED * after.gross
        if not sides and same_cost and narrow.confirmed_by(stage):
            return narrow, stage
    return None, stage


class _Widener:
    """Follows one policy, or one search for the optimum, through ever wider boxes."""

    def __init__(self) -> None:
        self.mass = np.inf
        self.stalled = False

    def crowded_sides(self, system: System, chosen: np.ndarray, outcome: Outcome) -> set[Side]:
        if not system.space.truncated:
            return set()
        after = np.bincount(system.problem.post_states(chosen), outcome.probability, system.space.size)
        masses = system.space.edge_mass(np.maximum(outcome.probability, after))
        self.stalled = max(masses.values()) > max(0.5 * self.mass, EDGE_MASS)
        self.mass = max(masses.values())
        return {side for side, mass in masses.items() if not mass <= EDGE_MASS}

    def next_box(self, system: System, sides: set[Side], factor: float | None = None) -> Box | None:
        """A wider box, or None if there is no hope or no room."""
        cells, space = system.problem.tables.target.size, system.space
        small_line = cells < 20_000 and sum(axis.size > 8 for axis in space.box) == 1
        box = widened(space.box, sides, factor or (4 if small_line and cells < 8 * space.size else 2))
        growth = state_count(box) / space.size
        no_room = state_count(box) > MAX_WIDENED_STATES or cells * growth**2 > MAX_CELLS
        no_hope = self.stalled and (space.size > _PATIENT_STATES or cells > _PATIENT_CELLS)
        return None if no_room or no_hope else box
