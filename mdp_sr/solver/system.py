"""An instance built on one box: its states, and the options that a table of decisions picks from."""

import numpy as np

from mdp_sr.models import Model
from mdp_sr.runtime import InputError
from mdp_sr.solver.build import build, model_errors
from mdp_sr.solver.outcome import Outcome, average
from mdp_sr.solver.space import Box, space_of


class System:
    def __init__(self, instance: Model, box: Box) -> None:
        self.instance = instance
        self.space = space_of(box)
        self.problem = build(instance, self.space)

    def options_named(self, action: str, complaint: str) -> list[int]:
        """The options of an action. If there are none, the error starts with `complaint`."""
        names = self.problem.names
        if action not in names:
            raise InputError(
                f"{complaint} {action!r}: use one of {', '.join(dict.fromkeys(filter(None, names)))}"
            )
        return [option for option, name in enumerate(names) if name == action]

    def measures(self, chosen: np.ndarray, outcome: Outcome) -> dict[str, float]:
        """The model's measures under a table of decisions, averaged over time."""
        post, visited = self.problem.post_states(chosen), outcome.probability > 0

        def taken(action: str) -> np.ndarray:
            """In each state, or at the next such event if it is decided there."""
            named = np.zeros(len(self.problem.names), bool)
            named[self.options_named(action, "no action is called")] = True
            return named[chosen[0]] | named[chosen[1:, post]].any(axis=0)

        with model_errors(self.instance):
            return {
                str(name): average(np.where(visited, values, 0.0), outcome.probability)
                for name, values in self.instance.measures(self.space.states(post), taken).items()
            }
