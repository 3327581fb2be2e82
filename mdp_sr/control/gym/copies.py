"""Copies of a running environment, for lookahead. They must not share its future random numbers."""

import copy
import random
from typing import Any

import numpy as np


def exact_copy(env: Any) -> Any:
    """One that goes on as the original will."""
    return copy.deepcopy(env, _shared(env))


def blind_copy(env: Any, rng: np.random.Generator) -> Any:
    """One in the same state, in which every generator draws anew, wherever it is kept."""
    copies = _shared(env) | {id(env.unwrapped.np_random): rng}
    twin = copy.deepcopy(env, copies)
    for part in copies.values():
        if isinstance(part, np.random.Generator) and part is not rng:
            part = part.bit_generator
        if isinstance(part, np.random.BitGenerator):
            part.state = type(part)(rng.integers(2**63)).state
        elif isinstance(part, np.random.RandomState):
            part.set_state(
                np.random.RandomState(type(part._bit_generator)(rng.integers(2**63))).get_state(False)
            )
        elif isinstance(part, random.Random):
            part.seed(int(rng.integers(2**63)))
    return twin


def _shared(env: Any) -> dict[int, Any]:
    """Parts that are slow to copy and that a step leaves alone. It may sample a space that was seeded."""
    core = env.unwrapped
    spaces = [space for space in (core.action_space, core.observation_space) if space._np_random is None]
    return {id(part): part for part in (core.spec, env.spec, *spaces)}
