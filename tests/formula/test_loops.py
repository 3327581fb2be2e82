"""Sums over levels, crossings and the functions that are written in them, against their definitions."""

import math
from fractions import Fraction

import numpy as np
import pytest
import sympy
from scipy.special import lambertw

from mdp_sr import InputError, parse
from mdp_sr.formula.derivatives import derivative


def value(text, **values):
    return parse(text).evaluate(values)


def test_a_bound_variable_is_no_input():
    formula = parse("k + sum_over(k, 1, k, k*x)")
    assert formula.names == ("k", "x") and parse(str(formula)) == formula
    assert formula.substitute({"k": parse("3")}).evaluate({"x": 2}) == 15
    with pytest.raises(InputError, match="a name for its own variable"):
        parse("sum_over(1, 1, 2, 3)")


def test_sums_and_products():
    assert value("product_over(k, 1, n, k)", n=np.arange(6)).tolist() == [1, 1, 2, 6, 24, 120]
    assert value("sum_over(j, 0, n, 1/product_over(k, 1, j, k))", n=20) == pytest.approx(math.e, rel=1e-15)
    assert np.isnan(value("sum_over(k, 1, n, k)", n=np.array([2.5, 1e9]))).all()
    assert value("erlang_b(2, 3)") == pytest.approx(4 / 19) and value("erlang_c(2, 3)") == pytest.approx(
        4 / 9
    )


@pytest.mark.parametrize("x", [0.2, 0.97, 1 - 1e-9, 1, 1 + 1e-13, 1.004, 3])
def test_geometric_keeps_its_digits(x):
    for n, m in [(1, 1), (5, 2), (100, 2), (40, 3)]:
        exact = sum(math.comb(n - 1 - j, m - 1) * Fraction(x) ** j for j in range(n))
        assert value(f"geometric(x, {n}, {m})", x=x) == pytest.approx(float(exact), rel=1e-13)


def test_the_lower_branch_of_lambert_w():
    x = -np.geomspace(1e-300, 0.367, 200)
    assert value("lambertw_lower(x)", x=x) == pytest.approx(lambertw(x, -1).real, rel=1e-13)
    assert np.isnan(value("lambertw_lower(x)", x=np.array([-0.4, 0, 1]))).all()


def test_a_crossing_rounds_to_the_least_level():
    x = np.array([-2e9, -7.5, 0, 3, 3.25, 123456.5, 2e9])
    found = value("crossing(n, -1e9, 1e9, n - x)", x=x)
    assert found == pytest.approx(np.clip(x, -1e9, 1e9) + 0.5, rel=1e-5)
    assert np.round(value("crossing(n, 0, 1e9, 2**n - x)", x=np.array([0.5, 1024, 1025]))).tolist() == [
        0,
        10,
        11,
    ]
    assert np.isnan(value("crossing(n, 0, 9, log(n - 4))"))
    assert derivative(parse("crossing(n, 0, 99, n - x*x)"), "x").evaluate({"x": 2.5}) == pytest.approx(5)


@pytest.mark.parametrize(
    "text",
    [
        "crossing(n, 0, 1e9, geometric(x/4, n + 2, 2) - 20)",
        "let(u, x + 1, sum_over(k, 1, u, k*product_over(j, k, u, j/x)))",
        "erlang_c(x, 5) + lambertw_lower(-1/x**2) + recurrence(k, 1, x, 2, k, x)",
    ],
)
def test_sympy_agrees(text):
    found = sympy.sympify(parse(text)).subs(sympy.Symbol("x"), 3).doit()
    assert float(found) == pytest.approx(value(text, x=3))
