import numpy as np
import pytest
from mdp_sr.formula.trees import to_formula, to_tree, with_constants
from scipy.optimize import least_squares

from mdp_sr.formula import parse
from mdp_sr.formula.fitting import fit_constants, linearise, regular_values, to_program
from mdp_sr.formula.shapes import Shape, enumerate_shapes

X = np.linspace(0.2, 3, 64)
KNOTS = np.array([-1.0, 0.0, 1.0])
PLAIN = np.tile(KNOTS, (X.size, 1))


def arrays(text):
    return tuple(np.array(part, float) for part in to_program(to_tree(parse(text)), {"x": 0}))


def fitted(text, target, table=PLAIN, absolute=False):
    steps, constants = arrays(text)
    loss = fit_constants(steps, constants, X[None], target, KNOTS, table, absolute, 200, np.inf, 1e-12)
    return loss, constants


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
    steps, constants = arrays(text)
    _, slopes, _ = linearise(steps, constants, X[None], np.zeros(X.size), KNOTS, PLAIN, False)

    def value(at):
        return to_formula(with_constants(to_tree(parse(text)), iter(at.tolist()))).evaluate({"x": X})

    expected = [(value(constants + h) - value(constants - h)) / 2e-6 for h in 1e-6 * np.eye(constants.size)]
    np.testing.assert_allclose(slopes[steps[::2] == -1], expected, atol=1e-6)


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


def test_an_undefined_formula_has_infinite_loss():
    assert fitted("log(x - 1.5)", X)[0] == np.inf


@pytest.mark.parametrize(
    ("text", "regular"),
    [("1/(x + 1)", True), ("1/(x - 1.001)", False), ("(x - 1.001)**-2", False), ("1/exp(900*x)", False)],
)
def test_finds_poles_between_rows_and_hidden_overflow(text, regular):
    assert regular_values(*arrays(text), X.reshape(2, 1, 32), np.empty((2, 32))) == regular


def test_enumeration_lists_each_consistent_function_once():
    a, b = np.random.default_rng(0).uniform(1, 2, (2, 16))
    shapes = enumerate_shapes({1: [Shape("a", 1, a), Shape("b", -1, b)]}, ["add", "mul", "log"], 6)
    assert [str(to_formula(shape.tree)) for shape in shapes] == ["a", "b", "a*b", "a*a", "b*b", "log(a*b)"]
