import numpy as np
import pytest
from scipy.optimize import least_squares

from mdp_sr.evolution.fitting import Rows, fit_constants, free_slots, is_regular, linearise
from mdp_sr.evolution.library import Shape, enumerate_shapes
from mdp_sr.formula import name, parse
from mdp_sr.formula.program import to_formula, to_program

X = np.linspace(0.2, 3, 64)
KNOTS = np.array([-1.0, 0.0, 1.0])
PLAIN = np.tile(KNOTS, (X.size, 1))


def program(text):
    return to_program(parse(text), ["x"])


def rows(target, table=PLAIN, absolute=False, slack=0.0):
    return Rows(X[None], target, np.full(X.size, slack), KNOTS, table, absolute)


def fitted(text, *data, **options):
    fit = program(text)
    slots = free_slots(fit, False)
    loss = fit_constants(fit, slots, rows(*data, **options), 200, np.inf, 1e-12)
    return loss, fit.operands[slots >= 0]


@pytest.mark.parametrize(
    "text",
    [
        "1.5*x**0.7 - 0.3/(x + 1.1)",
        "sqrt(x + 0.4)*log(2.5*x)",
        "exp(-0.6*x) + lambertw(1.3*x) + inv(x + 0.2)",
        "min(1.1*x, 2.01) + max(0.9, x*0.77) - abs(x - 1.234)",
        "-(0.8**x) + (x + 0.1)**2",
    ],
)
def test_derivatives_match_finite_differences(text):
    start = program(text)
    free = free_slots(start, False) >= 0
    slopes = linearise(start, rows(np.zeros(X.size))).slopes

    def value(step):
        return to_formula(start._replace(operands=start.operands + step), ["x"]).evaluate({"x": X})

    expected = [(value(h) - value(-h)) / 2e-6 for h in 1e-6 * np.eye(free.size)[free]]
    np.testing.assert_allclose(slopes[free], expected, atol=1e-6)


def test_agrees_with_scipy_on_noisy_data():
    target = 2 * X**0.4 + 1 + np.random.default_rng(0).normal(0, 0.05, X.size)
    reference = least_squares(lambda c: c[0] * X ** c[1] + c[2] - target, [1, 1, 0], xtol=1e-14, ftol=1e-14)
    loss, constants = fitted("1.1*x**1.1 + 0.1", target)
    assert loss == pytest.approx(2 * reference.cost, rel=1e-8)
    np.testing.assert_allclose(constants, reference.x, rtol=1e-4)


def test_absolute_loss_finds_the_median():
    _, (constant,) = fitted("1.5", X**3, absolute=True)
    assert constant == pytest.approx(np.median(X**3), rel=0.05)


def test_a_bound_costs_nothing_on_its_free_side():
    target, table = np.maximum(4 - 2 * X, 0), PLAIN.copy()
    table[target == 0, 0] = 0
    loss, constants = fitted("1.5 - 0.1*x", target, table)
    assert loss < 1e-20
    np.testing.assert_allclose(constants, [4, 2])


def test_errors_within_the_slack_are_free():
    assert fitted("x", X + 0.1, slack=0.11)[0] == 0
    assert fitted("x", X + 0.3, slack=0.1)[0] == pytest.approx(X.size * 0.2**2)


def test_an_undefined_formula_has_infinite_loss():
    assert fitted("log(x - 1.5)", X)[0] == np.inf


@pytest.mark.parametrize(
    ("text", "regular"),
    [("1/(x + 1)", True), ("1/(x - 1.001)", False), ("(x - 1.001)**-2", False), ("1/exp(900*x)", False)],
)
def test_finds_poles_between_rows_and_hidden_overflow(text, regular):
    assert is_regular(program(text), X.reshape(2, 1, 1, 32)) == regular


def test_enumeration_lists_each_consistent_function_once():
    a, b = np.random.default_rng(0).uniform(1, 2, (2, 16))
    shapes = enumerate_shapes(
        {1: [Shape(name("a"), 1, a), Shape(name("b"), -1, b)]}, ["add", "mul", "log"], 6
    )
    assert [str(shape.formula) for shape in shapes] == ["a", "b", "a*b", "a*a", "b*b", "log(a*b)"]
