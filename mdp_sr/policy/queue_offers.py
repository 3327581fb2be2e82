"""What a model with queues offers in given states. It needs no box, so there may be any number of queues."""

from collections.abc import Mapping

import numpy as np

from mdp_sr.models import Action, Model, States
from mdp_sr.models.whole import as_named
from mdp_sr.policy.traced import Escapes
from mdp_sr.policy.tracing import Listing, listings_of
from mdp_sr.runtime import InputError
from mdp_sr.solver.build import model_errors
from mdp_sr.solver.space import first_box


def model_states(instance: Model, values: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """From [state, queue] by name, the arrays that a model's methods see.

    Two more states follow, the lowest and the highest, since the code may take bounds from the arrays.
    """
    states = {}
    for axis in first_box(instance):
        key, _, queue = axis.name.rstrip("]").partition("[")
        column = values[key][:, int(queue or 0)].astype(np.int64)
        far = 2 * np.abs(column).max(initial=0) + 64
        ends = [
            axis.low - far * axis.open_low + axis.counts_down,
            axis.high + far * axis.open_high,
        ]
        states[axis.name] = as_named(axis.labels, np.append(column, ends))
    return states


class Offers:
    """The decision of the index, in the states that `values` holds as [state, queue]."""

    def __init__(self, instance: Model, values: Mapping[str, np.ndarray]) -> None:
        self.states = model_states(instance, values)
        size = len(next(iter(self.states.values())))
        with model_errors(instance):
            (listing,) = listings_of(instance, States(**self.states), Escapes())
            ruled, self.others = split(instance, listing)
            allowed = [np.broadcast_to(np.asarray(a.allowed, bool), size)[:-2] for a in ruled + self.others]
        self.event = listing.event
        self.allowed, self.others_allowed = np.hsplit(np.column_stack(allowed), [len(ruled)])
        """[state, queue] and [state, other action]"""


def split(instance: Model, listing: Listing) -> tuple[list[Action], list[Action]]:
    """The action of the index for each queue, and the other actions."""
    (index,) = instance.thresholds.values()
    ruled = [action for action in listing.actions if action.name == index.action]
    if [action.argument for action in ruled] != list(instance.queues):
        raise InputError(
            f"an Index needs the action {index.action!r} once for each queue: "
            "offer it with argument=i for i in self.queues"
        )
    return ruled, [action for action in listing.actions if action.name != index.action]
