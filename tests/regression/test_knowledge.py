import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mdp_sr.formula import parse
from mdp_sr.formula.program import to_program, units_of
from mdp_sr.formula.units import parse_unit, unit_of
from mdp_sr.regression import ThresholdRegressor
from mdp_sr.regression.dimensions import Dimensions
from mdp_sr.regression.published import Genetics
from mdp_sr.runtime import InputError

UNITS = {"lam": "1/time", "K": "money", "h": "money/time", "rho": ""}
PARSED = {key: parse_unit(text) for key, text in UNITS.items()}
DIMENSIONS = Dimensions(list(UNITS), PARSED, {})
RNG = np.random.default_rng(1)
X = pd.DataFrame(
    {"lam": RNG.uniform(1, 9, 80), "K": RNG.uniform(5, 500, 80), "h": 1.0, "rho": RNG.uniform(0.1, 0.9, 80)}
)
N_POLICY = np.sqrt(2 * X.K * X.lam * (1 - X.rho) / X.h)


def test_groups_follow_from_the_units():
    assert [str(group) for group in DIMENSIONS.groups] == ["lam*K/h"]


def test_binomials_are_every_sum_of_two_pure_numbers_and_its_inverse_in_factored_form():
    units = {"a": "time", "b": "time", "rate": "1/time", "p": ""}
    parsed = {key: parse_unit(text) for key, text in units.items()}
    dimensions = Dimensions(list(units), parsed, {})
    a, b, rate, p = point = (2.0, 7.0, 0.3, 0.11)
    pure = [1, *(value**sign for value in (p, a * rate, b * rate, a / b) for sign in (1, -1))]
    sums = [(one + other) ** sign for one, other in itertools.combinations(pure, 2) for sign in (1, -1)]
    found = {
        f: float(f.evaluate(dict(zip(units, point, strict=True)))) for f in dimensions.binomials(["add"])
    }
    assert sorted(found.values()) == pytest.approx(sorted(sums))
    assert all(unit_of(formula, parsed) == {} for formula in found)
    assert [f.size for f, value in found.items() if value == pytest.approx(rate * (a + b))] == [5]


@given(st.integers(0, 2**32 - 1))
def test_the_kernels_agree_with_the_reader_on_which_offspring_have_units_that_add_up(seed):
    genetics = Genetics(list(UNITS), ["add", "sub", "mul", "div", "sqrt", "log", "inv", "max"], (1, 3), seed)
    child = genetics.crossover(
        genetics.random_formula(), genetics.mutation(genetics.random_formula(), "point")
    )
    found = units_of(to_program(child, list(UNITS)), np.array([*map(float, DIMENSIONS.units.values())]))[-1]
    if np.isnan(found):
        with pytest.raises(InputError):
            unit_of(child, PARSED)
    else:
        assert (unit_of(child, PARSED) == {}) == (abs(found) < 1e-9)


def test_recovers_a_closed_form_with_a_parameter_that_never_varies():
    model = ThresholdRegressor(units=UNITS, effort=0.015, max_size=12).fit(X, N_POLICY)
    other = X.assign(h=np.linspace(0.1, 10, len(X)))
    np.testing.assert_allclose(model.predict(other), N_POLICY / np.sqrt(other.h), rtol=1e-6)


def test_every_row_of_the_front_is_the_same_in_microseconds():
    y = N_POLICY + X.lam  # No consistent formula fits this, which tempts a search to cheat.
    model = ThresholdRegressor(units=UNITS, effort=0.004).fit(X, y)
    for row in model.front_.index:
        in_microseconds = model.predict(X.assign(lam=X.lam * 1e-6, h=X.h * 1e-6), row=row)
        np.testing.assert_allclose(in_microseconds, model.predict(X, row=row), rtol=1e-9)


def test_the_target_may_have_a_unit():
    model = ThresholdRegressor(units=UNITS, target_unit="time", effort=0.004).fit(X, X.rho / X.lam)
    assert str(model.formula_) == "rho/lam"


def test_a_seed_is_refitted_and_kept():
    y = 3 * np.log(X.K + 7 * X.lam) / (1.2 - X.rho)
    model = ThresholdRegressor(seeds=["2*log(K + 5*lam)/(1.5 - rho)"], effort=0.0001).fit(X, y)
    np.testing.assert_allclose(model.predict(X), y, rtol=1e-8)


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ("sqrt(c0*K*lam*(1 - rho)/h)", "sqrt(2*K*lam*(1 - rho)/h)"),
        ("sqrt(K*lam*(c - c*rho)/h)", "sqrt(K*lam*(2 - 2*rho)/h)"),
        ("(1.5*K*lam*(1.2 - rho)/h)**0.4", "(2*K*lam*(1 - rho)/h)**0.5"),
        ("K**0.5*(lam*(3 - 1.5*rho)/h)**0.5", "K**0.5*(lam*(2 - 2*rho)/h)**0.5"),
    ],
)
def test_fits_the_constants_of_a_shape(shape, expected):
    assert ThresholdRegressor(shape=shape, units=UNITS).fit(X, N_POLICY).formula_ == parse(expected)


def test_constants_get_no_more_digits_than_the_fit_needs():
    y = (2.5 * X.rho + 4) * np.random.default_rng(2).lognormal(0, 0.02, len(X))
    formula = ThresholdRegressor(shape="c0*rho + c1").fit(X, y).formula_
    assert all(node.value == float(f"{node.value:.3g}") for node in formula.nodes())
    np.testing.assert_allclose(formula.evaluate(X), 2.5 * X.rho + 4, rtol=0.02)


def test_a_factor_that_only_makes_a_step_stays_small():
    steps = pd.DataFrame({"rho": np.r_[np.linspace(0.1, 0.4, 20), np.linspace(0.6, 0.9, 20)]})
    levels = np.where(steps.rho < 0.5, 2, 8)
    y = levels * np.tile([0.9, 1.1], 20)
    formula = ThresholdRegressor(shape="min(max(3000000*(rho - 0.5), 2), 8)").fit(steps, y).formula_
    assert max(abs(node.value or 0) for node in formula.nodes()) <= 1000
    np.testing.assert_allclose(formula.evaluate(steps), levels, rtol=0.05)


@pytest.mark.parametrize(("direction", "sign"), [("increasing", 1), ("decreasing", -1)])
def test_monotone_formulas_for_data_that_turn(direction, sign):
    table = pd.DataFrame({"x": np.arange(30.0)})
    y = 50 + sign * (table.x - 0.025 * table.x**2)
    free = ThresholdRegressor(effort=0.003).fit(table, y)
    bound = ThresholdRegressor(effort=0.003, monotone={"x": direction}).fit(table, y)
    assert (sign * np.diff(free.predict(table))).min() < 0
    assert bound.score(table, y) > 0.5
    for row in bound.front_.index:
        assert (sign * np.diff(bound.predict(table, row=row))).min() >= 0
