"""An environment's step on a tape, against the environment itself."""

import math

import numpy as np
import pytest

from mdp_sr import GymTask, IndexSearch, MdpSrWarning
from mdp_sr.control.gym.tape import NotRecordableError, Tape
from mdp_sr.control.rollout import play
from mdp_sr.control.scoring import rule_of

gymnasium = pytest.importorskip("gymnasium")


def test_a_tape_equals_its_function_on_every_path():
    def function(inputs):
        x, y, pick = inputs
        while x > 1:
            x = x - 1.5
        smooth = np.sin(x) * np.cos(y) + np.tanh(x) - np.tan(y / 9) + np.arctan2(x, y) + np.exp(-x) * 2**y
        rough = max(x, y, 0.5) ** 1.5 + y % 0.7 + math.floor(y) + np.log(np.sqrt(abs(y))) - 1 / x**2
        return smooth, rough if x <= y or not pick else 3, [7, x, 9][int(pick)]

    rng = np.random.default_rng(0)
    inputs = np.vstack((rng.uniform(-4, 4, (2, 500)), rng.integers(-1, 3, 500)))
    expected = np.transpose([function(column) for column in inputs.T])
    np.testing.assert_allclose(Tape(function, 3)(inputs), expected, rtol=1e-12)


def test_a_value_cannot_leave_the_record():
    with pytest.raises(NotRecordableError):
        Tape(lambda inputs: [math.erf(inputs[0])], 1)(np.full((1, 1), 0.5))


@pytest.mark.parametrize(
    ("name", "direct", "formula"),
    [
        ("CartPole-v1", False, "(x2_next + x3_next)*-x3"),
        ("MountainCar-v0", False, "x1*a"),
        ("Acrobot-v1", False, "x5*a"),
        ("Pendulum-v1", True, "x2 - 3*x1"),
        ("MountainCarContinuous-v0", True, "40*x1"),
    ],
)
def test_classic_environments_earn_the_same_compiled(name, direct, formula):
    task = GymTask(name, direct=direct, horizon=130)._fastest()
    assert task._compiled
    lanes = np.zeros(3, int), np.arange(3), np.array([[5, 6, 7]])
    compiled, real = (play(task, rule_of(task, formula), *lanes, [0], rough=rough) for rough in (True, False))
    np.testing.assert_allclose(compiled.returns, real.returns, rtol=1e-4)
    assert compiled.durations.tolist() == real.durations.tolist()


class Slider(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.time = self.np_random.uniform(-1, 1), 0
        return np.float32([self.x]), {}

    def step(self, action):
        self.x, self.time = self.x + (action - 0.5) / 2 + self.push(), self.time + 1
        return np.array([self.x]).astype(np.float32), -float(abs(self.x)), False, self.time == 8, {}

    def push(self):
        return 0.0


@pytest.mark.parametrize(
    ("push", "compiles"),
    [
        (lambda self: math.sin(self.x) / 9, True),
        (lambda self: self.np_random.normal(0, 1e-9), False),
        (lambda self: np.random.default_rng().normal(), False),
        (lambda self: 0.1 * isinstance(self.x, np.floating | float), False),
    ],
)
def test_only_a_faithful_recording_is_used(push, compiles):
    kind = type("Pushed", (Slider,), {"push": push})
    assert bool(GymTask(kind, horizon=20)._fastest()._compiled) == compiles
    assert math.sin.__module__ == "math"


def test_a_wrapper_is_not_bypassed():
    task = GymTask(lambda: gymnasium.wrappers.TransformReward(Slider(), abs), horizon=20)
    assert not task._fastest()._compiled


def test_a_branch_that_cannot_be_compiled_restarts_the_search():
    class Gusty(Slider):
        def push(self):
            return self.np_random.normal() if abs(self.x) < 0.003 else 0.0

    with pytest.warns(MdpSrWarning, match="draws random numbers.*starting again"):
        search = IndexSearch(4, budget=2000, jobs=1).fit(GymTask(Gusty, horizon=20))
    assert search.predict({"x0": [-0.5, 0.5]})["a"].tolist() == [1, 0]


def crossing(chance, marks):
    """With this chance at a reset, `marks` notes a current. Rowing against it pays, and otherwise resting."""

    class Crossing(Slider):
        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.x = float(self.np_random.random() < chance)
            marks(self, self.x)
            return np.float32([self.x]), {}

        def step(self, action):
            return np.array([self.current]), 1 - abs(action - self.current), True, False, {}

    return GymTask(Crossing, horizon=1)


def test_an_attribute_that_a_reset_seldom_changes_is_part_of_the_state():
    task = crossing(0.03, lambda env, x: setattr(env, "current", x))._fastest()
    lanes = np.zeros(300, int), np.arange(300), np.arange(300)[None]
    assert task._compiled
    assert play(task, rule_of(task, "(x0 - 0.5)*a"), *lanes, [0], rough=True).returns.min() == 1


def test_a_reset_that_changes_a_constant_stops_the_compiled_step():
    task = crossing(0, lambda env, _: setattr(env, "current", float(env.np_random_seed == 7)))
    task = task._fastest()
    with pytest.raises(NotRecordableError, match="a reset gave current a new value"):
        play(task, rule_of(task, "a"), np.zeros(9, int), np.arange(9), np.arange(9)[None], [0], rough=True)


def test_a_real_step_that_differs_late_restarts_the_search():
    class Tiring(Slider):
        """A recorded number is no float, so the recording misses what happens after the trial's steps."""

        def step(self, action):
            self.time += 1
            tired = self.time > 155 and isinstance(self.time, int)
            return np.zeros(1), action * (-100 if tired else 1), False, False, {}

    with pytest.warns(MdpSrWarning, match="a real step had another result"):
        search = IndexSearch(2, budget=40, jobs=1).fit(GymTask(Tiring, horizon=160))
    assert (
        search.score_ == search.policy_.score(episodes=2).score == 0
    )  # Never to act earns 0, and always -345.
