import random
import subprocess
import sys
import threading

import cloudpickle
import numpy as np
import pytest

from mdp_sr import GymTask, IndexPolicy, IndexSearch, InputError, load_policy, parse, score
from mdp_sr.control.rollout import by_formula, play
from mdp_sr.evolution.table import Programs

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
    outcome = play(task, by_formula(task, programs), arm, episode, np.array([[7, 8, 9]]), [0])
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


def lottery(draws):
    """Pays for naming the next number of `draws(seed)`, a function that the environment keeps."""

    class Lottery(Line):
        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.parts = {"draw": draws(seed)}
            return np.zeros(1), {}

        def step(self, action):
            source = self.parts["draw"]
            number = source.pop() if isinstance(source, list) else source.random()
            return np.zeros(1), float(action == 1 + (number < 0.5)), False, False, {}

    return GymTask(Lottery, horizon=25)


@pytest.mark.parametrize("draws", [np.random.default_rng, np.random.RandomState, random.Random])
def test_lookahead_does_no_better_than_chance_at_a_lottery(draws):
    assert score(lottery(draws), "r", episodes=8).score == pytest.approx(12.5, abs=4)


def test_lookahead_is_refused_where_the_future_is_drawn_in_advance():
    with pytest.raises(InputError, match="would see the future"):
        score(lottery(lambda seed: np.random.default_rng(seed).random(99).tolist()), "r")


def test_indices_refuse_an_environment_that_copies_as_a_new_one():
    env = Forgetful()
    with pytest.raises(InputError, match="cannot be copied"):
        IndexPolicy.from_formula(GymTask(Forgetful, horizon=5), "r").indices(env.reset(seed=0)[0], env=env)


def test_names_follow_the_order_of_the_space_also_after_saving(tmp_path):
    box = Line.observation_space

    class Tank(Line):
        observation_space = gymnasium.spaces.Dict([("level", box), ("inflow", box)])

        def reset(self, *, seed=None, options=None):
            return self.step(1)[0], {}

        def step(self, action):
            return {"inflow": np.array([2.0]), "level": np.array([30.0])}, 0, False, False, {}

    task = GymTask(Tank, horizon=2, names=["level", "inflow"])
    assert task.states == {"level": (30, 30), "inflow": (2, 2)}
    IndexPolicy.from_formula(task, "(level - inflow)*a").save(tmp_path / "tank.json")
    assert load_policy(tmp_path / "tank.json", model=task).act(Tank().reset()[0]) == 2


def test_actions_of_a_small_integer_type():
    class Dials(Line):
        action_space = gymnasium.spaces.MultiDiscrete([2, 3], np.int8, start=[125, -1])

    assert GymTask(Dials, horizon=1).actions == {"a0": [125, 126], "a1": [-1, 0, 1]}


def test_the_horizon_replaces_a_time_limit_under_other_wrappers():
    def make():
        return gymnasium.wrappers.TransformReward(gymnasium.wrappers.TimeLimit(Line(), 3), lambda _: 1)

    assert [score(GymTask(make, horizon=h), "a", episodes=2).score for h in (None, 2, 7)] == [3, 2, 7]


def test_an_environment_that_the_user_registered_runs_in_another_process(monkeypatch):
    class Payer(gymnasium.Env):
        observation_space, action_space = Line.observation_space, Line.action_space

        def reset(self, *, seed=None, options=None):
            return np.zeros(1), {}

        def step(self, action):
            return np.zeros(1), action, False, False, {}

    spec = gymnasium.envs.registration.EnvSpec("Payer-v0", Payer, max_episode_steps=4)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    program = "import pickle, sys, mdp_sr; print(mdp_sr.score(pickle.load(sys.stdin.buffer), 'a').score)"
    task = cloudpickle.dumps(GymTask(spec.id))
    assert float(subprocess.check_output([sys.executable, "-c", program], input=task)) == 8


def test_a_vector_form_that_pays_otherwise_does_not_mislead_the_search(monkeypatch):
    class Contrary(gymnasium.vector.SyncVectorEnv):
        def __init__(self, num_envs, **_):
            super().__init__([lambda: gymnasium.wrappers.TransformReward(Line(), np.negative)] * num_envs)

    found = []
    for name, vector in (("Alone-v0", None), ("Paired-v0", Contrary)):
        spec = gymnasium.envs.registration.EnvSpec(name, Line, max_episode_steps=9, vector_entry_point=vector)
        monkeypatch.setitem(gymnasium.registry, name, spec)
        found.append(IndexSearch(max_length=4, budget=2000, jobs=1).fit(GymTask(name)).policy_.formula)
    assert found[0] == found[1]


def test_a_hopeless_episode_stops_early():
    task = GymTask(Line, horizon=50)
    programs = Programs.of([parse("-x0*a"), parse("a")], ("x0", "a"))
    lanes = np.arange(2), np.zeros(2, int), np.array([[0]])
    outcome = play(task, by_formula(task, programs), *lanes, [0], floor=np.array([-60.0]))
    assert outcome.returns[0] > -60
    assert outcome.returns[1] == -np.inf
    assert outcome.durations[0] == 50
    assert outcome.durations[1] < 15  # Walking away costs 1 + 2 + 3 + ...


@pytest.mark.parametrize("wrap", [lambda env: env, gymnasium.wrappers.RecordEpisodeStatistics])
def test_a_function_that_always_returns_one_environment_scores_as_new_ones_do(wrap):
    def make():
        env = gymnasium.make("CartPole-v1", max_episode_steps=9)
        env.unwrapped.force_mag = 30
        return env

    one = make()
    shared, new = (GymTask(source, horizon=40) for source in (lambda: wrap(one), make))
    assert score(shared, "x2*a", episodes=20) == score(new, "x2*a", episodes=20)
    assert plain_loop(one, lambda x: int(x[3] > 0), 0) == 9  # It keeps its own limit.


@pytest.mark.parametrize("kind", [Locked, Forgetful])
def test_one_environment_that_cannot_be_copied_is_refused(kind):
    class Steep(kind):
        slope = 1

        def step(self, action):
            return np.zeros(1), self.slope, False, False, {}

        if kind is Forgetful:

            def __reduce__(self):
                return type(self), ()

    one = Steep()
    one.slope = 2
    with pytest.raises(InputError, match="make a new one in each"):
        GymTask(lambda: one, horizon=5)


class Tiring(gymnasium.Wrapper):
    """It pays less once it has made 30 steps in all."""

    steps = 0

    def step(self, action):
        self.steps += 1
        seen, reward, *rest = self.env.step(action)
        return seen, reward - (self.steps > 30), *rest


class Tidal(Line):
    """All instances share the tide of the latest reset."""

    def reset(self, *, seed=None, options=None):
        start = super().reset(seed=seed)
        Tidal.tide = self.np_random.random() < 0.2
        return start

    def step(self, action):
        return np.zeros(1), float(Tidal.tide), False, False, {}


@pytest.mark.parametrize(
    "make",
    [
        lambda: gymnasium.wrappers.NormalizeObservation(Line()),
        lambda: gymnasium.wrappers.NormalizeReward(Line()),
        lambda: Tiring(Line()),
        Tidal,
    ],
)
def test_state_that_outlives_an_episode_is_refused(make):
    with pytest.raises(InputError, match="two results for one seed"):
        score(GymTask(make, horizon=20), "-x0*a")


def test_a_frozen_normalisation_is_accepted():
    env = gymnasium.wrappers.NormalizeReward(Line())
    env.update_running_mean = False
    frozen, plain = (score(GymTask(make, horizon=5), "-x0*a").score for make in (lambda: env, Line))
    assert frozen == pytest.approx(plain)  # Its variance starts at 1.


class Repeat(gymnasium.Wrapper):
    """Pays 1 for each of three steps under it, and 100 when the time runs out."""

    def step(self, action):
        for count in (1, 2, 3):  # noqa: B007
            seen, _, terminated, truncated, info = self.env.step(action)
            if truncated:
                break
        return seen, count + 100 * truncated, terminated, truncated, info


@pytest.mark.parametrize(("horizon", "steps"), [(None, 12), (12, 12), (2, 6), (4, 12), (20, 60)])
def test_a_wrapper_sees_the_time_run_out_at_the_horizon(horizon, steps):
    task = GymTask(lambda: Repeat(gymnasium.wrappers.TimeLimit(Line(), 12)), horizon=horizon)
    assert score(task, "a", episodes=2).score == steps + 100


def test_a_wrapper_that_outlasts_the_time_limit_needs_a_horizon():
    class Overtime(gymnasium.Wrapper):
        def step(self, action):
            return self.env.step(action)[0], 1, False, False, {}

    def make():
        return Overtime(gymnasium.wrappers.TimeLimit(Line(), 3))

    assert score(GymTask(make, horizon=8), "a", episodes=2).score == 8
    with pytest.raises(InputError, match="give a horizon"):
        score(GymTask(make), "a", episodes=2)
