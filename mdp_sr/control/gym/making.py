"""Making environments: in any process, and without the wrappers whose work a task does itself."""

import dataclasses
from typing import Any

from mdp_sr.runtime import require


def portable_spec(name: str) -> Any:
    """The registered spec, with classes in place of their names. A worker has a registry of its own."""
    gymnasium = require("gymnasium", "gym")
    spec = gymnasium.spec(gymnasium.make(name, disable_env_checker=True).unwrapped.spec.id)
    load = gymnasium.envs.registration.load_env_creator
    points = {key: getattr(spec, key) for key in ("entry_point", "vector_entry_point")}
    return dataclasses.replace(spec, **{key: load(at) for key, at in points.items() if isinstance(at, str)})


def make(source: Any, horizon: int | None) -> tuple[Any, int | None]:
    """An environment from a spec or a function, and its time limit. `horizon` takes the place of any."""
    gymnasium = require("gymnasium", "gym")
    wrappers = gymnasium.wrappers
    idle = wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker
    env = source() if callable(source) else gymnasium.make(source, disable_env_checker=True)
    limits, layer, outermost = [], env, True
    while isinstance(layer, gymnasium.Wrapper):
        if isinstance(layer, wrappers.TimeLimit):
            limits.append(layer._max_episode_steps)
            layer._max_episode_steps = float("inf") if horizon else limits[-1]
        outermost = outermost and type(layer) in idle
        layer = layer.env
        env = layer if outermost else env
    return env, horizon or min(limits, default=getattr(env.spec, "max_episode_steps", None))


def make_vector(spec: Any, count: int, horizon: int) -> Any:
    """The environment's own form that steps `count` episodes at once."""
    return require("gymnasium", "gym").make_vec(
        dataclasses.replace(spec, max_episode_steps=horizon), count, vectorization_mode="vector_entry_point"
    )


def has_vector_form(spec: Any, single: Any, horizon: int) -> bool:
    """Whether there is one that runs here, on plain arrays of the same spaces."""
    if getattr(spec, "vector_entry_point", None) is None or single.observation_space.shape is None:
        return False
    try:
        vector = make_vector(spec, 2, horizon)
        vector.reset(seed=0)
        vector.step(vector.action_space.sample())
        spaces = vector.single_observation_space, vector.single_action_space
        return bool(spaces == (single.observation_space, single.action_space))
    except Exception:  # It only saves time, so one that fails is no reason to stop.
        return False
