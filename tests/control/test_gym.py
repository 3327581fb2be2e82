import threading

import numpy as np
import pytest

from mdp_sr import GymTask, IndexPolicy, IndexSearch, InputError, parse, score
from mdp_sr.control.programs import Programs
from mdp_sr.control.rollout import by_index, play

gymnasium = pytest.importorskip("gymnasium")


class Line(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-99, 99, (1,), float)
    action_space = gymnasium.spaces.Discrete(2, start=1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-3, 3)
        return np.array([self.x]), {}

    def step(self, action):
        self.x += {1: -1, 2: 1}[action] + self.np_random.normal(0, 0.05)
        return np.array([self.x]), -abs(self.x), False, False, {}


def plain_loop(env, act, seed):
    observation, total, over = env.reset(seed=seed)[0], 0.0, False
    while not over:
        observation, reward, terminated, truncated, _ = env.step(act(observation))
        total, over = total + reward, terminated or truncated
    return total


def test_shared_and_forked_episodes_equal_a_plain_gymnasium_loop():
    task, gains = GymTask("CartPole-v1", horizon=60), (0, 0.1, 1, -1)
    programs = Programs.of([parse(f"(x2 + {gain}*x3)*a") for gain in gains], (*task.states, "a"))
    arm, episode = np.indices((4, 3)).reshape(2, -1)
    outcome = play(task, by_index(task, programs), arm, episode, np.array([[7, 8, 9]]), [0])
    env = gymnasium.make("CartPole-v1", max_episode_steps=60)
    expected = [
        plain_loop(env, lambda x, gain=gain: int(x[2] + gain * x[3] > 0), seed)
        for gain in gains
        for seed in (7, 8, 9)
    ]
    assert outcome.returns.tolist() == expected


def test_a_found_policy_is_saved_loaded_and_run(tmp_path):
    task = GymTask("CartPole-v1", horizon=80, names=["x", "v", "angle", "spin"])
    IndexSearch(3, budget=300, jobs=1).fit(task).policy_.save(tmp_path / "pole.json")
    policy = IndexPolicy.load(tmp_path / "pole.json")
    env = gymnasium.make("CartPole-v1", max_episode_steps=80)
    assert [plain_loop(env, policy.act, seed) for seed in range(3)] == [80, 80, 80]
    assert len(policy.trajectory()) == 81


def test_lookahead_runs_on_copies():
    policy = IndexPolicy.from_formula(GymTask(Line, horizon=5), "r")
    env = Line()
    observation = env.reset(seed=4)[0]
    assert observation[0] > 1
    assert policy.act(observation, env=env) == 1
    assert env.x == observation[0]
    assert policy.score().score > score(policy.task, "1").score + 3
    with pytest.raises(InputError, match="pass env="):
        policy.act(observation)


class Locked(Line):
    def __init__(self):
        self.lock = threading.Lock()


class Forgetful(Line):
    """Copied by being made anew, as physics engines often are."""

    x = 0.0

    def __reduce__(self):
        return Forgetful, ()


@pytest.mark.parametrize("env", [Locked, Forgetful])
def test_lookahead_is_refused_where_copies_fail(env):
    task = GymTask(env, horizon=5)
    assert score(task, "-x0*a").score < 0
    with pytest.raises(InputError, match="cannot be copied"):
        IndexSearch(3, lookahead=True).fit(task)
    with pytest.raises(InputError, match="cannot be copied"):
        score(task, "r")


def test_a_box_needs_a_grid():
    with pytest.raises(InputError, match="--actions=-2,0,2"):
        GymTask("Pendulum-v1")
    with pytest.raises(InputError, match="no action 3"):
        GymTask("Pendulum-v1", actions=[0, 3])
    policy = IndexPolicy.from_formula(GymTask("Pendulum-v1", actions=[-2, 0, 2], horizon=5), "a*x2")
    action = policy.act(np.array([1, 0, -0.5]))
    assert action.tolist() == [-2]
    assert action in gymnasium.make("Pendulum-v1").action_space
    assert policy.score(episodes=2).score < 0


def test_tuple_observations_and_a_missing_time_limit():
    with pytest.raises(InputError, match="--horizon"):
        GymTask("Blackjack-v1")
    task = GymTask("Blackjack-v1", horizon=10, names=["total", "dealer", "ace"])
    assert score(task, "(16.5 - total)*a").score > score(task, "a").score == -1


def test_a_broken_environment_is_reported_with_state_and_action():
    class Broken(Line):
        def step(self, action):
            return np.array([np.nan]), 0, False, False, {}

    with pytest.raises(InputError, match=r"\[nan\].* at state x0=\S+ with action a=2\.0"):
        score(GymTask(Broken, horizon=5), "a")
