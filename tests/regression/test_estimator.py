import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from mdp_sr.formula import parse
from mdp_sr.regression import PRESETS, ThresholdRegressor
from mdp_sr.runtime import InputError

QUICK = 0.004
RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {"lam": RNG.uniform(0.1, 1, 120), "mu": RNG.uniform(2, 30, 120), "x": RNG.integers(0, 20, 120)}
)
NOISY = (X.mu / (1 + X.lam) + np.sqrt(X.x)) * RNG.lognormal(0, 0.03, 120)


@parametrize_with_checks([ThresholdRegressor(effort=0.0004, max_size=7)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_what_it_prints_is_what_it_predicts_and_pickles():
    model = ThresholdRegressor(effort=QUICK, max_size=12).fit(X, NOISY)
    assert set(model.formula_.names) <= set(X)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))
    for row, formula in model.front_["formula"].items():
        np.testing.assert_array_equal(parse(str(formula)).evaluate(X), model.predict(X, row=row))
    assert model.front_["size"].max() <= 12
    assert model.front_["size"].is_monotonic_increasing
    assert model.front_["loss"].is_monotonic_decreasing
    assert model.front_.query("chosen")["formula"].tolist() == [model.formula_]


@pytest.mark.parametrize("fitness", ["wrmse", "wmape", "rmse"])
def test_reported_loss_is_the_defined_fitness(fitness):
    weights, y = np.linspace(0, 2, len(X)), NOISY / 8
    model = ThresholdRegressor(effort=0.001, fitness=fitness).fit(X, y, weights)
    error = (model.predict(X) - y) / (1 if fitness == "rmse" else np.maximum(y, 1))
    power = 1 if fitness == "wmape" else 2
    expected = np.average(np.abs(error) ** power, weights=weights) ** (1 / power)
    assert model.front_.query("chosen")["loss"].item() == pytest.approx(expected)


def test_never_loses_its_best_formula():
    model = ThresholdRegressor(preset="IV", effort=0.02).fit(X, NOISY)
    assert model.history_["loss"].is_monotonic_decreasing
    assert model.front_["loss"].min() <= 1.01 * model.history_["loss"].min()


@pytest.mark.parametrize("preset", PRESETS)
def test_presets_keep_to_their_operators(preset):
    model = ThresholdRegressor(preset=preset, effort=0.002).fit(X, NOISY)
    used = {node.op for formula in model.front_["formula"] for node in formula.nodes()}
    assert used <= {*PRESETS[preset].operators, "name", "number", "neg"}
    assert model.score(X, NOISY) > 0.3


def test_the_published_method_finds_a_difference():
    assert str(ThresholdRegressor(preset="A1", effort=0.01).fit(X, X.mu - X.lam).formula_) == "mu - lam"


def test_division_has_no_guard_at_small_values():
    tiny = X[["lam", "mu"]] * 1e-6
    assert str(ThresholdRegressor(effort=QUICK).fit(tiny, X.mu / X.lam).formula_) == "mu/lam"


def test_works_in_a_pipeline_and_a_grid_search():
    pipeline = make_pipeline(FunctionTransformer(np.sqrt), ThresholdRegressor(effort=0.001))
    grid = GridSearchCV(pipeline, {"thresholdregressor__max_size": [1, 7]}, cv=2).fit(
        X, 3 * np.sqrt(X.mu) + 2
    )
    assert grid.best_params_ == {"thresholdregressor__max_size": 7}
    assert grid.best_score_ > 0.999


def test_a_judge_overrules_the_fitness():
    model = ThresholdRegressor(effort=QUICK).fit(X, NOISY, judge=lambda formula: formula.size)
    assert model.formula_.size == 1


def test_stops_early_once_nothing_improves():
    model = ThresholdRegressor(effort=0.05, patience=1, max_size=3).fit(X, X.mu * X.lam)
    assert model.history_["candidates"].max() < 0.05 * 200_000


def test_a_time_limit_keeps_the_best_so_far():
    model = ThresholdRegressor(effort=1000, time_limit=0.3, patience=None).fit(X, NOISY)
    assert np.isfinite(model.predict(X)).all()


def test_columns_that_cannot_be_names_go_by_position():
    table = pd.DataFrame({"arrival rate": X.lam, "lambda": X.mu, "x0": X.x})
    assert str(ThresholdRegressor(effort=QUICK).fit(table, X.lam * X.mu).formula_) == "x0_*x1"


def test_is_finite_on_rows_of_weight_zero():
    y = 10 / np.maximum(X.x, 1)
    model = ThresholdRegressor(effort=QUICK).fit(X, y, sample_weight=X.x > 0)
    assert np.isfinite(model.predict(X)).all()
    assert model.score(X, y, sample_weight=X.x > 0) > 0.9


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"preset": "IX"}, "unknown preset"),
        ({"operators": ["add", "sine"]}, "unknown operator 'sine'"),
        ({"operators": []}, "operators is empty"),
        ({"fitness": "mse"}, "unknown fitness"),
        ({"max_size": 0}, "max_size must be"),
        ({"effort": float("nan")}, "effort must be"),
        ({"time_limit": -1}, "time_limit must be"),
        ({"units": {"nu": "time"}}, "unknown column 'nu'"),
        ({"target_unit": "metre"}, "no product of the inputs"),
        ({"monotone": {"x": "up"}}, "direction for x"),
        ({"monotone": ["x"]}, "monotone must map"),
        ({"seeds": ["mu + nu"]}, "unknown input 'nu'"),
        ({"seeds": ["mu + lam"], "max_size": 2}, "raise the size limit"),
        ({"seeds": ["mu + 1"], "units": {"mu": "1/time"}}, "units do not add up"),
        ({"shape": "c0*mu", "units": {"mu": "1/time"}}, "has the unit 1/time"),
        ({"shape": "c0*log(-x)"}, "is undefined"),
        ({"preset": "IV", "units": {"mu": "1/time"}}, "ignores units"),
        ({"shape": "c0", "seeds": ["x"]}, "one or the other"),
    ],
)
def test_bad_settings_name_the_cause(option, message):
    with pytest.raises(InputError, match=message):
        ThresholdRegressor(**option).fit(X, NOISY)


@pytest.mark.parametrize(("column", "target"), [(1e-9, 1.0), (1e7, 1e12), (1.0, 1e-19)])
def test_the_scale_of_a_column_or_of_the_target_does_not_matter(column, target):
    table, y = X.assign(mu=X.mu * column), target * (X.mu / X.lam + 7 * X.x)
    model = ThresholdRegressor(effort=0.02).fit(table, y)
    np.testing.assert_allclose(model.predict(table), y, rtol=1e-6)


@pytest.mark.parametrize("scale", [1e-6, 1.0, 1e5])
def test_a_shape_is_fitted_at_any_scale(scale):
    table, y = X[["mu"]] * scale, 90 * (1 - np.exp(-0.013 * X.mu))
    model = ThresholdRegressor(shape="c0*(1 - exp(-c1*mu))").fit(table, y)
    np.testing.assert_allclose(model.predict(table), y, rtol=1e-5)


def test_an_input_that_changes_sign_may_be_a_divisor():
    table = X.assign(lam=X.lam - 0.5)
    assert str(ThresholdRegressor(effort=QUICK).fit(table, table.mu / table.lam).formula_) == "mu/lam"


def test_a_failed_fit_leaves_it_unfitted():
    model = ThresholdRegressor(effort=0.001, n_jobs=-2).fit(X, NOISY)
    with pytest.raises(InputError):
        model.set_params(shape="c0*log(-x)").fit(X, NOISY)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_ctrl_c_is_raised_and_keeps_the_best_so_far(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("mdp_sr.regression.island.Island.__call__", interrupt)
    model = ThresholdRegressor(seeds="mu/(1 + lam)")
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, NOISY)
    assert str(model.formula_) == "mu/(lam + 1)"


def test_a_minus_sign_that_is_moved_leaves_no_factor_of_one():
    table = pd.DataFrame(np.random.default_rng(0).uniform(0.2, 0.8, (60, 3)), columns=[*"abq"])
    law = parse("-1*((sqrt(a) - (b - 1)/9)/log(q) - 0.5)")
    found = ThresholdRegressor(seeds=law, effort=0.001).fit(table, law.evaluate(table)).formula_
    assert found.size <= law.size - 2
    np.testing.assert_allclose(found.evaluate(table), law.evaluate(table))
