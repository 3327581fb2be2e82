"""A task's horizon in place of an environment's time limit. Import this only once Gymnasium is needed."""

import copy
from types import SimpleNamespace
from typing import Any

from gymnasium import Wrapper
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

# Outermost, these do only what a task does itself.
_IDLE = TimeLimit, OrderEnforcing, PassiveEnvChecker


def with_horizon(env: Any, horizon: int | None) -> tuple[Any, int | None]:
    """The environment without its idle wrappers, and the steps of an episode: by default its time limit."""
    layers = [env]
    while isinstance(layers[-1], Wrapper):
        layers.append(layers[-1].env)
    limits = {place: _limit_of(layer) for place, layer in enumerate(layers) if isinstance(layer, TimeLimit)}
    own = min(limits.values(), default=getattr(env.spec, "max_episode_steps", None))
    outermost = next(place for place, layer in enumerate(layers) if type(layer) not in _IDLE)
    inner = [place for place in limits if place >= outermost]
    if not inner or horizon == own:
        return layers[outermost], horizon or own
    if horizon is None:
        is_outer = any(limits[place] == own for place in limits if place < outermost)
        return _Clock(layers[outermost], own, must_end=not is_outer), own
    clock = _Clock(layers[outermost], horizon, must_end=False)
    for place in reversed(inner):
        if type(layers[place]) is not TimeLimit:
            name = type(layers[place]).__name__
            raise ValueError(f"a horizon cannot replace its {name}; set the limit there, and give no horizon")
        layers[place - 1].env = _InnerLimit(layers[place].env, clock)
    return clock, horizon


def _limit_of(layer: Any) -> int:
    """A time limit shows only in the spec, and only if the environment under it has one."""
    probe = copy.copy(layer)
    probe.env = SimpleNamespace(spec=EnvSpec("Probe-v0"))
    return probe.spec.max_episode_steps


class _Clock(Wrapper):
    """Counts a policy's steps. Further in there may be more or fewer, as where frames are skipped."""

    def __init__(self, env: Any, horizon: Any, *, must_end: bool) -> None:
        super().__init__(env)
        self.horizon, self.must_end, self.time = horizon, must_end, 0

    def reset(self, **options: Any) -> Any:
        self.time = 0
        return self.env.reset(**options)

    def step(self, action: Any) -> Any:
        self.time += 1
        outcome = self.env.step(action)
        if self.must_end and self.time == self.horizon and not (outcome[2] or outcome[3]):
            raise ValueError(f"a wrapper goes on past the time limit of {self.horizon}; give a horizon")
        return outcome


class _InnerLimit(Wrapper):
    """Truncates in the policy's last step, once that has taken as many steps here as the one before."""

    def __init__(self, env: Any, clock: _Clock) -> None:
        super().__init__(env)
        self.clock, self.time, self.steps, self.usual_steps = clock, 0, 0, 0

    def reset(self, **options: Any) -> Any:
        self.time = self.steps = 0
        return self.env.reset(**options)

    def step(self, action: Any) -> Any:
        if self.time != self.clock.time:
            self.time, self.steps, self.usual_steps = self.clock.time, 0, self.steps
        self.steps += 1
        observation, reward, terminated, truncated, info = self.env.step(action)
        is_last = self.time == self.clock.horizon and self.steps >= self.usual_steps
        return observation, reward, terminated, truncated or is_last, info
