"""When a truncation is wide enough, and how to widen it."""

import numpy as np

from mdp_sr.forms.rules import Controls
from mdp_sr.solver.outcome import Outcome
from mdp_sr.solver.problem import MAX_CELLS
from mdp_sr.solver.space import Box, Side, state_count, widened

EDGE_MASS = 1e-9
"""A side is wide enough when the system spends less than this share of its time near it."""
MAX_WIDENED_STATES = 1_200_000

# Past this many states, or states times options, a side whose mass has stopped falling counts as unstable.
_PATIENT_STATES, _PATIENT_CELLS = 40_000, 10_000_000


class Widener:
    """Follows one policy, or one search for the optimum, through ever wider boxes."""

    def __init__(self) -> None:
        self.mass = np.inf
        self.stalled = False

    def crowded_sides(self, controls: Controls, chosen: np.ndarray, outcome: Outcome) -> set[Side]:
        probability = outcome.probability
        if not controls.space.truncated:
            return set()
        post = controls.problem.post_states(chosen)
        masses = controls.space.edge_mass(np.maximum(probability, np.bincount(post, probability, post.size)))
        self.stalled = max(masses.values()) > max(0.5 * self.mass, EDGE_MASS)
        self.mass = max(masses.values())
        return {side for side, mass in masses.items() if not mass <= EDGE_MASS}

    def next_box(self, controls: Controls, sides: set[Side], factor: float | None = None) -> Box | None:
        """A wider box, or None if there is no hope or no room."""
        cells, space = controls.problem.tables.target.size, controls.space
        small_line = cells < 20_000 and sum(axis.size > 8 for axis in space.box) == 1
        box = widened(space.box, sides, factor or (4 if small_line and cells < 8 * space.size else 2))
        growth = state_count(box) / space.size
        no_room = state_count(box) > MAX_WIDENED_STATES or cells * growth**2 > MAX_CELLS
        no_hope = self.stalled and (space.size > _PATIENT_STATES or cells > _PATIENT_CELLS)
        return None if no_room or no_hope else box
