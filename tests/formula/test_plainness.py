import ast

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mdp_sr.formula import call, name, number, parse
from mdp_sr.formula.arranging import arranged, upright
from mdp_sr.formula.plainness import FRACTIONS, FUNCTIONS, is_plain, nesting
from mdp_sr.formula.program import to_program

POINTS = {"p": np.linspace(0.1, 0.9, 9), "x": np.linspace(2, 5, 9), "y": np.linspace(9, 6, 9)}
FORMULAS = st.recursive(
    st.sampled_from([*map(name, POINTS), number(1), number(-2), number(0.5)]),
    lambda parts: (
        st.builds(call, st.sampled_from(["add", "sub", "mul", "div", "div", "max"]), parts, parts)
        | st.builds(call, st.sampled_from(["sqrt", "log", "neg"]), parts)
        | st.builds(call, st.just("pow"), parts, st.sampled_from([number(2), number(1.5)]))
    ),
    max_leaves=10,
)


@pytest.mark.parametrize(
    "text",
    [
        "(a/(b + beta1) + rho + 0.5)*sqrt(x/(1 - beta1*lam))",
        "x**(2/3) + y**(-1.5) + p**4 - x**(-1/3)",
        "1/(1 - rho**(y + 1))",
        "sqrt(log(x**2 + y**3))",
        "0.123*x + 45.6*y + 11.75 - 1/3",
        "a/(b/(c/d))/(1 + x/2)",
    ],
)
def test_plain(text):
    assert is_plain(parse(text))


@pytest.mark.parametrize(
    "text",
    [
        "x**1.25",
        "x**5",
        "x**(3/4)",
        "sqrt(x)**1.5",
        "rho**(x*y)",
        "rho**sqrt(y)",
        "(1 + log(x))**y",
        "sqrt(max(log(x), 1))",
        "(1 + log(x)**1.5)**0.5",
        "a/(1 + b/(1 + c/d))",
        "0.1*x + 0.3*y + 13",
        "0.1234*x",
        "lambertw(x)",
    ],
)
def test_not_plain(text):
    assert not is_plain(parse(text))


def parts_of(node):
    return node.args if isinstance(node, ast.Call) else [*filter(has_a_name, ast.iter_child_nodes(node))]


def has_a_name(node):
    return any(isinstance(part, ast.Name) and part.id in POINTS for part in ast.walk(node))


def functions_in(node):
    is_root = isinstance(getattr(node, "op", None), ast.Pow) and node.right.value % 1 != 0
    inside = node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node)
    return (isinstance(node, ast.Call) or is_root) + max(map(functions_in, inside), default=0)


def fractions_in(node):
    pending, bar, deepest = [(node, False)], False, 0
    while pending:
        part, below = pending.pop()
        if isinstance(getattr(part, "op", None), ast.Mult | ast.Div):
            pending += [(part.left, below), (part.right, below ^ isinstance(part.op, ast.Div))]
        else:
            bar |= below and has_a_name(part)
            deepest = max([deepest, *map(fractions_in, parts_of(part))])
    return bar + deepest


@settings(max_examples=300, derandomize=True, deadline=None)
@given(FORMULAS)
def test_nesting_is_that_of_the_printed_text(formula):
    tree = ast.parse(str(formula), mode="eval").body
    depths = nesting(to_program(formula, list(POINTS)))[-1]
    assert (depths[FUNCTIONS], depths[FRACTIONS]) == (functions_in(tree), fractions_in(tree))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2 - 6*x/(p - 1)", "6*x/(1 - p) + 2"),
        ("(p - 1)*(x - y)", "(1 - p)*(y - x)"),
        ("x*(p - 1) + y", "y - x*(1 - p)"),
        ("(x - y)**2", "(y - x)**2"),
        ("x - y*log(p)", "x - y*log(p)"),
        ("(p - x)*log(x/y)", "(x - p)*log(y/x)"),
        ("x/(y*p**(-1/3))", "x*p**(1/3)/y"),
        ("y*-x*log(p)", "-x*y*log(p)"),
    ],
)
def test_brackets_are_turned_to_be_positive(text, expected):
    assert str(arranged({"T": upright(parse(text), POINTS)})["T"]) == expected


@settings(max_examples=300, derandomize=True, deadline=None)
@given(FORMULAS)
def test_turning_keeps_the_value_and_the_size(formula):
    turned = upright(formula, POINTS)
    assert turned.size == formula.size
    np.testing.assert_allclose(turned.evaluate(POINTS), formula.evaluate(POINTS), 1e-9, 1e-12)
