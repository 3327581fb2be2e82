import numpy as np
import pytest
from scipy.stats import norm

from mdp_sr import ConvergenceWarning, IndexSearch, InputError, MdpSrWarning, Task, load_task, parse
from mdp_sr.control.rollout import by_formula, draw_starts, play
from mdp_sr.control.search.bandit import run_bandit
from mdp_sr.control.search.evaluator import Evaluator
from mdp_sr.control.search.probes import fingerprint
from mdp_sr.evolution.table import Programs
from mdp_sr.runtime import Checkpoint

LinearPoint = type(load_task("lp"))


def fit(task, *args, **options):
    return IndexSearch(*args, jobs=1, **options).fit(task)


@pytest.mark.parametrize(
    ("task", "length", "lookahead", "published"),
    [("lp", 5, False, 4.82), ("lp", 6, False, 5.635), ("lp", 5, True, 5.635), ("car", 5, False, 0.1)],
)
def test_defaults_reach_the_published_scores(task, length, lookahead, published):
    search = fit(task, length, lookahead=lookahead, seed=11)
    assert search.score_ >= published
    assert search.formula_.size <= length
    assert search.front_.length.is_monotonic_increasing
    assert str(search.formula_) in list(search.front_.formula)
    assert (search.front_.stderr > 0).all()


def test_left_or_right_turns_near_the_optimal_point():
    grid = np.linspace(0.005, 9.995, 1000)
    value = np.zeros(grid.size)
    moves = [grid[:, None] + u for u in (-2, 2)]
    exits = [50 * norm.cdf(-to[:, 0]) + 100 * norm.sf(10 - to[:, 0]) for to in moves]
    kernels = [0.75 * 0.01 * norm.pdf(grid - to) for to in moves]
    for _ in range(40):
        worth = np.array([paid + kernel @ value for paid, kernel in zip(exits, kernels, strict=True)])
        value = worth.max(axis=0)
    chosen = fit("lor", 6).predict({"x": grid})["u"] > 0
    assert np.mean(chosen != worth.argmax(axis=0)) < 0.04


def test_the_scale_of_rewards_and_the_test_starts_do_not_matter():
    class Rescaled(LinearPoint):
        test_starts = [(9, 9)]

        def step(self, state, action, noise):
            state, reward, ended = super().step(state, action, noise)
            return state, reward * 2.0**30, ended

    plain, rescaled = (fit(task, 5, budget=20_000).policy_ for task in ("lp", Rescaled))
    assert list(plain.learning_curve.formula) == list(rescaled.learning_curve.formula)
    np.testing.assert_allclose(rescaled.front.score, plain.front.score * 2.0**30)


def test_sharing_simulations_changes_no_return():
    class Unshared(LinearPoint):
        deterministic = False

    programs = Programs.of([parse(text) for text in ("1", "-v*a", "(-y-v)*a", "(-y-2*v)*a")], ("y", "v", "a"))
    arm, episode = np.indices((4, 30)).reshape(2, -1)
    starts = draw_starts(LinearPoint(), np.random.default_rng(0), 30)
    shared, alone = (
        play(task, by_formula(task, programs), arm, episode, starts, [0])
        for task in (LinearPoint(), Unshared())
    )
    assert shared.returns.tolist() == alone.returns.tolist()
    assert shared.steps < alone.steps == 4 * 30 * 50


class Needle(Task):
    """Pays only from one start in 25, and only for ten right choices in a row."""

    states = {"x": (0, 1), "y": (-1, 1), "t": (0, 0)}
    actions = {"u": (-1, 1)}
    horizon = 10
    deterministic = True

    def step(self, state, action, noise):
        x, y, t = state
        right = action[0] == np.sign(y - x + 0.5)
        reward = right & (t == 9) & (abs(x - 0.3) < 0.02)
        return (x, np.cos(1000 * y), t + 1), reward, ~right


@pytest.mark.parametrize("seed", range(3))
def test_rare_rewards_are_waited_for(seed):
    policy = fit(Needle, 5, budget=3000, seed=seed).policy_
    assert policy.score(episodes=20_000).score > 0.01


def test_local_search_fits_a_constant_that_enumeration_lacks():
    class Threshold(Task):
        states = {"x": (0, 0.01)}
        actions = {"u": (-1, 1)}
        horizon = 1
        deterministic = True

        def step(self, state, action, noise):
            return state, action[0] * (state[0] - 0.00437), True

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("mdp_sr.control.search.index_search.USUAL_FORMULAS", 10_000)
        search = fit(Threshold, 7, budget=40_000)
    assert search.policy_.search["enumerated_length"] == 4
    assert search.predict({"x": [0, 0.0042, 0.0045, 0.01]})["u"].tolist() == [-1, -1, 1, 1]


def test_the_bandit_follows_the_published_rule():
    class Payouts(Task):
        states = {"x": (0, 0)}
        actions = {"u": (1, 2, 3)}
        horizon = 3

        def step(self, state, action, noise):
            return state + 1, action[0] / 100, state[0] + 1 >= action[0]

    # Action u earns u * u / 100 in u steps, so the count of steps tells how often each arm was played.
    plays, means = np.ones(3), np.array([0.01, 0.04, 0.09])
    for _ in range(497):
        plays[np.argmax(means + 2 / plays)] += 1
    task = Payouts()
    evaluator = Evaluator(task, 0, 1, Checkpoint("bandit"))
    run_bandit(
        evaluator, Programs.of([parse(text) for text in ("-u", "-abs(u - 2)", "u")], ("x", "u")), 500, False
    )
    assert (evaluator.plays, evaluator.steps) == (500, plays @ [1, 2, 3])
    assert str(evaluator.leaders[0]) == "u"


def test_the_bandit_has_a_learning_curve():
    curve = fit("lor", 5, selector="bandit", budget=20_000).policy_.learning_curve
    assert curve.plays.is_monotonic_increasing
    assert curve.plays.iloc[-1] == 20_000
    assert curve.score.iloc[-1] > 55


@pytest.mark.parametrize("options", [{"exhaustive": True}, {"selector": "bandit"}])
def test_too_large_a_search_is_refused_with_the_count(options):
    with pytest.raises(InputError, match=r"there are [\d,]{13,} formulas up to length 9"):
        fit("hiv", 9, lookahead=True, **options)


@pytest.mark.parametrize(
    "options", [{"max_length": 0}, {"max_length": 5.5}, {"budget": -1}, {"selector": "ucb"}, {"seed": -1}]
)
def test_bad_settings_are_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        IndexSearch(**options)


def test_a_task_where_nothing_helps_says_so():
    class Flat(Needle):
        def step(self, state, action, noise):
            return state, 1, True

    with pytest.warns(MdpSrWarning, match="no formula beat random"):
        fit(Flat, 3, budget=100)


def test_ctrl_c_keeps_the_best_so_far_and_a_rerun_resumes(monkeypatch):
    unbroken, calls, step = fit("lp", 4, seed=5).policy_, [], LinearPoint.step

    def counted(*args):
        calls.append(1)
        if len(calls) == 350:
            raise KeyboardInterrupt
        return step(*args)

    monkeypatch.setattr(LinearPoint, "step", counted)
    search = IndexSearch(4, seed=5, jobs=1)
    with pytest.raises(KeyboardInterrupt), pytest.warns(ConvergenceWarning, match="best so far"):
        search.fit("lp")
    assert not search.policy_.search["complete"]
    assert search.predict({"y": 0, "v": 1}) == {"a": -1}
    assert search.fit("lp").policy_.search == unbroken.search
    resumed = len(calls) - 350
    search.fit("lp")  # A finished search leaves no checkpoint.
    afresh = len(calls) - 350 - resumed
    assert resumed < 0.8 * afresh


@pytest.mark.parametrize("edited", ["everywhere", "only where good play goes"])
def test_an_edited_task_does_not_resume(edited):
    world = {"prize": 1.0}

    class Corridor(Task):
        """Only a walk that follows the changing side gets to the far end."""

        states, actions = {"x": (0, 0), "side": (1, 1)}, {"u": [-1, 1]}
        horizon, deterministic = 30, True

        def step(self, state, action, noise):
            x = np.where(action[0] == state[1], state[0] + 1, 0)
            return (x, -state[1]), world["prize"] * ((x > 25) | (edited == "everywhere")), False

    def play():
        task = load_task(Corridor)
        programs = Programs.of([task._outline.variables.read("u*side")], ("x", "side", "u"))
        evaluator = Evaluator(task, 0, 1, Checkpoint("edited", edited, fingerprint(task)))
        return evaluator.play_all(programs, np.array([[0.0], [1.0]])).item()

    steps = 30 if edited == "everywhere" else 5
    assert play() == steps
    world["prize"] = 3.0
    assert play() == 3 * steps


def test_local_search_returns_a_defined_formula_with_a_round_constant():
    class Line(Task):
        """Formulas such as u/(x - 4*y) choose as well as (x - 4*y)*u, but have a pole."""

        states = {"x": (-4, 4), "y": (-1, 1)}
        actions = {"u": (-1, 1)}
        horizon = 1
        deterministic = True

        def step(self, state, action, noise):
            return state, action[0] * (state[0] - 4 * state[1]), True

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("mdp_sr.control.search.index_search.USUAL_FORMULAS", 10_000)
        policy = fit(Line, 9, budget=100_000).policy_
    x, y = np.mgrid[-4:4.1:0.5, -1:1.1:0.25].reshape(2, -1)
    assert np.isfinite(policy.indices({"x": x, "y": y})).all()
    off = x != 4 * y
    assert (policy.predict({"x": x[off], "y": y[off]})["u"] == np.sign(x - 4 * y)[off]).all()
    assert {abs(node.value) for node in policy.formula.nodes() if node.op == "number"} <= {4, 0.25}
