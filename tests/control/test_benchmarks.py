"""Against the published tables (Maes et al., 2012) and the figures of an independent implementation."""

import numpy as np
import pytest

from mdp_sr import InputError, load_task, score, score_baseline

HIV_START = (163573, 5, 11945, 46, 63919, 24)
HIV_NEXT = (200992.4315, 56.14280731, 859.1854656, 27.02652965, 3458.457623, 26.34580113)
STEPS = [
    ("lp", (0.5, -1), (1,), 0, (0.4, -0.9), 0.84, False),
    ("lor", (8,), (2,), 0.5, (10.5,), 100, True),
    ("car", (-0.5, 0), (4,), 0, (-0.4805115005, 0.3870831435), 0, False),
    ("car", (0.9, 2), (4,), 0, (1.116402742, 2.336849585), 1, True),
    ("acrobot", (1, 0, 0, 0), (5,), 0, (0.9112453535, -1.753076924, 0.1608100683, 3.152688844), 0, False),
    (
        "acrobot",
        (-3.1, -0.6, 0.1, 1.5),
        (-5,),
        0,
        (-3.116005441, 0.2740132047, 0.1453143013, -0.5788475594),
        0.3427947923,
        True,
    ),
    (
        "bicycle",
        (0.05, 0.1, 0.2, -0.3, 1),
        (0.02, -2),
        0.01,
        (0.051, 0.09711253767, 0.197, -0.5280514282, 1.005072824),
        0,
        False,
    ),
    (
        "bicycle",
        (0.2, 1, 1.39, 2, 0),
        (0, 2),
        0.01,
        (0.21, 0.9357640657, 1.396263402, 0, 0.1369041202),
        -1,
        True,
    ),
    ("hiv", HIV_START, (0.7, 0.3), 0, HIV_NEXT, 6008.1, False),
]


def columns(values, count):
    return np.array(values, float)[:, None].repeat(count, axis=1)


@pytest.mark.parametrize(("name", "state", "action", "noise", "following", "reward", "ended"), STEPS)
def test_single_step_in_every_lane_of_a_ragged_batch(name, state, action, noise, following, reward, ended):
    count = 301
    result = load_task(name).step(columns(state, count), columns(action, count), np.full(count, float(noise)))
    np.testing.assert_allclose(result[0], columns(following, count), rtol=1e-8)
    np.testing.assert_allclose(result[1], reward, rtol=1e-8)
    assert np.all(result[2] == ended)


@pytest.mark.parametrize(
    ("name", "state", "action"),
    [
        ("acrobot", (1, -4, 2, 9), (5,)),
        ("hiv", HIV_START, (0.7, 0.3)),
        (
            "hiv",
            (978297, 944, 19, 6, 92, 17017),
            (0, 0),
        ),  # A burst of virus that long substeps cannot follow.
    ],
)
def test_rough_step_follows_the_exact_one(name, state, action):
    task = load_task(name)
    exact, rough = (
        step(columns(state, 3), columns(action, 3), None)[0] for step in (task.step, task.rough_step)
    )
    np.testing.assert_allclose(rough, exact, rtol=1e-2)


@pytest.mark.parametrize(
    ("name", "formula", "expected", "tolerance"),
    [
        ("lp", "abs(v-a)", 4.8273, 1e-3),
        ("lp", "(-y-v)*a", 5.6419, 3e-4),
        ("lp", "abs(inv(y+v'))", 5.6421, 3e-4),
        ("lor", "(x-2)*u", 64.04, 0.1),
        ("lor", "inv(sqrt(x-u))", 64.31, 0.1),
        ("car", "u/(2-s)", 0.10085, 1e-5),
        ("car", "sqrt(r)+s'", 0.24823, 1e-5),
        ("car", "r-inv(max(p',s'))", 0.28237, 1e-5),
        ("acrobot", "dth2*abs(dth2')-u", 8.239e-3, 1e-6),
        ("hiv", "e1+e2", 1910568, 1),
        ("hiv", "sqrt(E')/ln(T1')", 3.74358e9, 1e4),
    ],
)
def test_scores_of_the_published_formulas(name, formula, expected, tolerance):
    result = score(name, formula, episodes=2 if name in ("hiv", "acrobot", "car") else None)
    assert result.score == pytest.approx(expected, abs=tolerance)


def test_bicycle_scores():
    result = score("bicycle", "d*dth-abs(T)", episodes=900)
    assert abs(result.score + 0.361e-3) < 4 * result.stderr < 0.25e-3
    assert score("bicycle", "(dom'-d)/dth'", episodes=18).score == 0


@pytest.mark.parametrize(
    ("name", "baseline", "episodes", "expected", "tolerance"),
    [
        ("lp", "rand", None, 3.881, 0.02),
        ("lp", "la1", None, 3.87048, 1e-5),
        ("lp", "la5", None, 5.34128, 1e-5),
        ("lor", "rand", None, 35.97, 0.3),
        ("lor", "la1", 50_000, 47.53, 0.3),
        ("lor", "la5", 20_000, 60.34, 0.3),
        ("car", "la1", None, -0.51138, 1e-5),
        ("car", "la5", None, -0.33824, 1e-5),
        ("bicycle", "rand", 5000, -0.1709, 0.006),
        ("hiv", "LA(1)", None, 857803, 1),
    ],
)
def test_baselines(name, baseline, episodes, expected, tolerance):
    assert score_baseline(name, baseline, episodes=episodes).score == pytest.approx(expected, abs=tolerance)


def test_standard_error_matches_the_spread_over_seeds():
    results = [score("lor", "u", episodes=220, seed=seed) for seed in range(60)]
    spread = np.std([result.score for result in results], ddof=1)
    assert np.mean([result.stderr for result in results]) == pytest.approx(spread, rel=0.25)
    assert score("car", "u").stderr == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: score("lq", "1"), "unknown task 'lq'"),
        (lambda: score("lp", "z*a"), "unknown name 'z'"),
        (lambda: score("lp", "a", episodes=0), "episodes must be"),
        (lambda: score("lp", "a", starts="all"), "unknown starts"),
        (lambda: score_baseline("lp", "best"), "unknown baseline"),
        (lambda: score_baseline("bicycle", "la10"), "smaller depth"),
    ],
)
def test_bad_requests(call, message):
    with pytest.raises(InputError, match=message):
        call()
