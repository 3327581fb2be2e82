import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mdp_sr.formula import call, name, number, parse
from mdp_sr.formula.arranging import arranged
from mdp_sr.formula.parts import linked
from mdp_sr.formula.simplification import Simplifier, simplify

LEAVES = st.sampled_from([*map(name, "xyz"), *map(number, (-1, 0.5, 1, 2, 1.7, -0.3))])
FORMULAS = st.recursive(
    LEAVES,
    lambda part: (
        st.builds(call, st.sampled_from(["add", "sub", "mul", "div", "mul", "pow", "max"]), part, part)
        | st.builds(call, st.sampled_from(["sqrt", "log", "neg", "inv", "abs"]), part)
    ),
    max_leaves=10,
)
POINTS = dict(zip("xyz", np.random.default_rng(0).uniform(-1, 3, (3, 40)), strict=True))


@settings(max_examples=400)
@given(FORMULAS)
def test_keeps_the_value_and_never_grows(formula):
    shorter = simplify(formula)
    before, after = formula.evaluate(POINTS), shorter.evaluate(POINTS)
    defined = np.abs(before) < 1e6
    assert shorter.size <= formula.size
    np.testing.assert_allclose(after[defined], before[defined], rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("lam*a + lam*b", "lam*(a + b)"),
        ("(lam*a + 2*lam*b)/lam", "a + 2*b"),
        ("(a/beta)*(lam*beta)", "a*lam"),
        ("2*(3*x + 1) + 4", "6*x + 6"),
        ("a/b + c/b", "(a + c)/b"),
        ("sqrt(x)*sqrt(y)", "sqrt(x*y)"),
        ("sqrt(x)*sqrt(x)", "x"),
        ("x*x**0.25", "x**1.25"),
        ("-2*(rho - 1)*x", "2*x*(1 - rho)"),
        ("0.5*a + 0.5*b - 0.5*c", "0.5*(a + b - c)"),
        ("x - x + 1*y + 0*z", "y"),
        ("sqrt(2*x*y/y)", "sqrt(2*x)"),
        ("sqrt(4*x)", "2*sqrt(x)"),
        ("1/(x - x)", "1/(x - x)"),
    ],
)
def test_cancels_and_factors(text, expected):
    assert str(simplify(parse(text))) == expected


def test_arrangements_of_one_formula_come_out_alike():
    assert simplify(parse("y*(z + x) + 3")) == simplify(parse("3 + x*y + y*z"))


def test_brings_in_no_operator_that_was_not_allowed():
    assert str(Simplifier(["add", "mul"])(parse("x*x*x"))) == "x*x*x"


@settings(max_examples=300)
@given(FORMULAS)
def test_arranging_keeps_the_value_and_every_name_and_number(formula):
    neat = arranged({"T": formula})["T"]
    before, after = formula.evaluate(POINTS), neat.evaluate(POINTS)
    defined = np.abs(before) < 1e6
    leaves = [sorted(str(n).lstrip("-") for n in each.nodes() if not n.args) for each in (formula, neat)]
    assert neat.size == formula.size
    assert leaves[0] == leaves[1]
    np.testing.assert_allclose(after[defined], before[defined], rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1.75 + (y - 1.5*rho)", "y - 1.5*rho + 1.75"),
        ("a - (b - (c - 2))", "a - b + c - 2"),
        ("-1.5*rho + y + 1.75", "y - 1.5*rho + 1.75"),
        ("-0.5 - log(b)", "-0.5 - log(b)"),
        ("1 - (a + b)", "1 - a - b"),
        ("mu*(sqrt(y)*(h/g))/nu/3.25", "mu*h*sqrt(y)/(3.25*g*nu)"),
        ("log(a/(b/c))", "log(a*c/b)"),
        ("x**(2/3)*(y*(1/3))", "1/3*y*x**(2/3)"),
    ],
)
def test_arranging_drops_needless_brackets(text, expected):
    assert str(arranged({"T": parse(text)})["T"]) == expected


def test_an_arranged_threshold_still_holds_the_other():
    neat = arranged({"s": parse("1 + d"), "S": parse("2 + (sqrt(K) + (1 + d))")})
    assert linked(neat) == {"s": parse("d + 1"), "S": parse("sqrt(K) + s + 2")}
    negative = arranged({"s": parse("-2*d"), "S": parse("K + -2*d")})
    assert linked(negative)["S"] == parse("K + s")


@pytest.mark.parametrize("text", ["sqrt(x + x + 6*x*y)", "sqrt(6*y + 2)*sqrt(x)"])
def test_no_factor_is_taken_out_that_would_leave_an_odd_constant(text):
    assert str(simplify(parse(text))) == "sqrt(x*(6*y + 2))"
