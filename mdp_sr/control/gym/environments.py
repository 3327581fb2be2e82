"""Making environments, in any process, and copying them."""

import copy
import dataclasses
import random
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from mdp_sr.runtime import require

_COMPARED_STEPS = 20


def source_of(env: str | Callable[[], Any]) -> Any:
    """A spec or a function that gives a new environment each time, also in a worker with its own registry."""
    gymnasium = require("gymnasium", "gym")
    if callable(env):
        first = env()
        return _copier(first) if env().unwrapped is first.unwrapped else env
    spec = gymnasium.spec(gymnasium.make(env, disable_env_checker=True).unwrapped.spec.id)
    load, point = gymnasium.envs.registration.load_env_creator, spec.entry_point
    return dataclasses.replace(spec, entry_point=load(point) if isinstance(point, str) else point)


def _copier(env: Any) -> Callable[[], Any]:
    """For a function that always returns `env`. Episodes run side by side, so each needs its own."""
    from gymnasium.utils.env_checker import data_equivalence

    def episode(played: Any) -> list[Any]:
        outcomes, space = [played.reset(seed=0)[0]], copy.deepcopy(played.action_space)
        space.seed(0)
        for _ in range(_COMPARED_STEPS):
            outcomes.append(copy.deepcopy(outcome := played.step(space.sample())[:4]))
            if any(outcome[2:]):
                break
        return outcomes

    refusal = ValueError("each call returns one environment, which cannot be copied; make a new one in each")
    try:
        source = partial(copy.deepcopy, copy.deepcopy(env))
        if data_equivalence(episode(source()), episode(env)):
            return source
    except Exception as error:
        raise refusal from error
    raise refusal


def make(source: Any, horizon: int | None) -> tuple[Any, int | None]:
    """An environment from a spec or a function, and the steps of its episodes."""
    gymnasium = require("gymnasium", "gym")
    from mdp_sr.control.gym.time_limits import with_horizon

    env = source() if callable(source) else gymnasium.make(source, disable_env_checker=True)
    return with_horizon(env, horizon)


def exact_copy(env: Any) -> Any:
    """One that goes on as the original will."""
    return copy.deepcopy(env, _shared(env))


def blind_copy(env: Any, rng: np.random.Generator) -> Any:
    """One in the same state, for lookahead, in which every generator draws anew, wherever it is kept."""
    copies = _shared(env) | {id(env.unwrapped.np_random): rng}
    blind = copy.deepcopy(env, copies)
    for part in copies.values():
        if isinstance(part, np.random.BitGenerator):
            part.state = type(part)(rng.integers(2**63)).state
        elif isinstance(part, np.random.RandomState):  # It may keep a normal number in store.
            part.set_state({**part.get_state(legacy=False), "has_gauss": 0})
        elif isinstance(part, random.Random):
            part.seed(int(rng.integers(2**63)))
    return blind


def _shared(env: Any) -> dict[int, Any]:
    """Parts that are slow to copy and that a step leaves alone. It may sample a space that was seeded."""
    core = env.unwrapped
    spaces = [
        space
        for space in (core.action_space, core.observation_space)
        if np.random.Generator not in map(type, vars(space).values())
    ]
    return {id(part): part for part in (core.spec, env.spec, *spaces)}
