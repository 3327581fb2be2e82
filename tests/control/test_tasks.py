"""A user's own task, and the mistakes that people make in one."""

import numpy as np
import pytest

from mdp_sr import IndexPolicy, IndexSearch, InputError, Task, load_task, score


class Walk(Task):
    states = {"x": (-1, 1)}
    actions = {"u": (-1, 1)}
    discount = 0.5
    horizon = 4
    test_starts = [0.25]

    def step(self, state, action, noise):
        (x,), (u,) = state, action
        return x + u, x, False


def variant(**changes):
    return type("Variant", (Walk,), changes)


def test_the_return_is_the_discounted_sum_up_to_the_end():
    assert score(Walk, "u").score == 0.25 + 1.25 / 2 + 2.25 / 4 + 3.25 / 8
    ending = variant(step=lambda self, state, action, noise: (state + action, state[0], state[0] > 1))
    assert score(ending, "u").score == 0.25 + 1.25 / 2


def test_a_step_may_work_in_place_and_settings_may_change():
    def step(self, state, action, noise):
        state += action
        return state, self.pay * state[0], False

    task = variant(step=step, pay=1)()
    task.horizon = 1
    assert score(task, "x_next").score == 1.25
    task.horizon, task.pay = 2, 2
    assert score(task, "x_next").score == 2.5 + 2.25


@pytest.mark.parametrize("declared", [False, True])
def test_lookahead_does_not_see_the_noise_of_the_real_move(declared):
    def step(self, state, action, noise):
        return state, noise if declared else noise.normal(size=state.shape[1]), True

    extra = {"noise": lambda self, rng, count: rng.normal(size=count)} if declared else {}
    result = score(variant(step=step, **extra), "r")
    assert abs(result.score) < 4 * result.stderr < 0.05


def test_search_on_a_noisy_task_with_its_own_starts():
    class Regulator(Walk):
        test_starts = None

        def starts(self, rng, count):
            return [rng.choice([-3.0, 3.0], count)]

        def step(self, state, action, noise):
            following = state + action + noise.normal(0, 0.1, state.shape)
            return following, -abs(following[0]), False

    search = IndexSearch(4, budget=5000, jobs=1).fit(Regulator)
    assert search.predict([[-3], [-1], [1], [3]])["u"].tolist() == [1, 1, -1, -1]


def test_nan_is_reported_with_its_state_and_action():
    task = variant(step=lambda self, state, action, noise: (state + action, np.sqrt(2 - state[0]), False))
    with pytest.raises(InputError, match=r"reward nan at state x=2\.25 with action u=1\.0"):
        score(task, "u")


def test_an_exception_is_reported_with_its_state_and_action():
    def step(self, state, action, noise):
        if ((state > 2) & (action > 0)).any():
            raise RuntimeError("off the\nmap")
        return state + action, 0, False

    with pytest.raises(InputError, match=r"RuntimeError: off the map at state x=2\.25 with action u=1\.0"):
        score(variant(step=step, test_starts=[-0.5, 0.25]), "u")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"states": ["x"]}, "states must map each name"),
        ({"states": {"x": (1, 0)}}, "put the lower first"),
        ({"states": {"x": (0, np.inf)}}, "finite"),
        ({"states": {"r": (0, 1)}}, "'r' is used twice"),
        ({"states": {"my x": (0, 1)}}, "cannot be a name"),
        ({"actions": [-1, 1]}, "actions must map each name"),
        ({"actions": {"u": [1]}}, "from 2 to 1,000 actions"),
        ({"actions": dict.fromkeys("abcdefgh", range(100))}, "from 2 to 1,000 actions"),
        ({"discount": 1.5}, "discount must be"),
        ({"horizon": 0}, "horizon must be"),
        ({"test_starts": [(1, 2)]}, "one state a row"),
        ({"step": Task.step}, "has no step"),
        ({"step": lambda self, s, a, n: (s, 0)}, r"must return \(next state, reward, ended\)"),
        ({"step": lambda self, s, a, n: (s.T, 0, False)}, "one row for each state variable"),
        ({"step": lambda self, s, a, n: (s, 1 if s[0] > 0 else 0, False)}, "must work on arrays"),
        ({"step": lambda self, s, a, n: (s, np.random.default_rng().random(), False)}, "two results"),
        ({"step": lambda self, s, a, n: (s, n.random(), False), "deterministic": True}, "draws random"),
        ({"noise": lambda self, rng, count: rng.random((count, 2))}, "last axis"),
        ({"starts": lambda self, rng, count: rng.random((count, 1))}, "starts must return 1 rows"),
        ({"__init__": lambda self, size: None}, "without arguments"),
    ],
)
def test_mistakes_are_named(changes, message):
    with pytest.raises(InputError, match=message):
        load_task(variant(**changes))


@pytest.mark.parametrize("task", [dict, 3, "gym:ID2", "path/to/file.py:Name", "task.py"])
def test_what_is_no_task_is_refused(task):
    with pytest.raises(InputError):
        load_task(task)


def test_settings_may_be_called_noise_or_name(tmp_path):
    def rename(self):
        self.name = "car"

    task = variant(noise=0.1, __init__=rename)
    assert score(task, "u") == score(Walk, "u")
    IndexPolicy.from_formula(task, "u").save(tmp_path / "mine.json")
    with pytest.raises(InputError, match="--model"):
        IndexPolicy.load(tmp_path / "mine.json").score()
