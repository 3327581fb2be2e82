import contextlib
import math

import numpy as np
import pytest
import scipy.special
from hypothesis import given, settings
from hypothesis import strategies as st

from mdp_sr.formula import OPERATORS, call, name, number, parse
from mdp_sr.formula.units import parse_unit, unit_of
from mdp_sr.runtime import InputError

leaves = st.sampled_from("xy").map(name) | st.floats(-50, 50).map(number)
formulas = st.recursive(
    leaves,
    lambda inner: st.sampled_from(list(OPERATORS)).flatmap(
        lambda op: st.tuples(*[inner] * OPERATORS[op].arity).map(lambda args: call(op, *args))
    ),
    max_leaves=10,
)
PYTHON = {"inv": lambda v: 1 / v, "sqrt": math.sqrt, "log": math.log, "exp": math.exp}


@settings(max_examples=300)
@given(formulas)
def test_printing_and_reading_give_the_same_tree(formula):
    assert parse(str(formula)) == formula


@pytest.mark.parametrize(
    "text",
    ["-x**2", "2**-x", "x**y**0.5", "x - y - 1", "x/y/3", "-2**2", "x*-y", "inv(x) + sqrt(y)*exp(-x)", "--x",
     "min(x, y) - max(log(x), abs(-y))", "2**-x*y", "1e-3*x + .5"],
)  # fmt: skip
def test_values_agree_with_python(text):
    point = {"x": 1.7, "y": 3.0}
    assert parse(text).evaluate(point) == pytest.approx(eval(text, PYTHON | point), rel=1e-14)


@pytest.mark.parametrize(("text", "size"), [("-3", 1), ("-x", 2), ("abs(inv(y+v'))", 5), ("(-y-v)*a", 6)])
def test_size(text, size):
    assert parse(text).size == size


def test_other_spellings():
    assert parse("lambda^2 + LN(v')") == parse("lam**2 + log(v_next)")
    assert parse("B + b + MU").with_names_from(["b", "B", "mu"]) == parse("B + b + mu")


@pytest.mark.parametrize(
    "text", ["inv(1/x)", "min(1, 1/x)", "max(sqrt(x - 1), 2)", "exp(log(x))", "(1/x)**0"]
)
def test_no_operator_hides_an_undefined_part(text):
    values = parse(text).evaluate({"x": [0, 2]})
    assert np.isnan(values[0])
    assert np.isfinite(values[1])


def test_integers_do_not_wrap_and_constants_fill_the_rows():
    rows = {"x": np.full(2000, 4_000_000_000)}
    assert (parse("x*x").evaluate(rows) == 1.6e19).all()
    assert parse("2").evaluate(rows).shape == (2000,)


def test_lambertw_agrees_with_scipy():
    x = np.concatenate(
        [np.logspace(-300, 300, 500), -np.logspace(-300, -0.44, 500), np.linspace(-0.3678, 3, 500)]
    )
    np.testing.assert_allclose(
        parse("lambertw(x)").evaluate({"x": x}), scipy.special.lambertw(x).real, rtol=1e-12
    )
    assert np.isnan(parse("lambertw(-0.37)").evaluate({}))


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "the end"), ("2 x", "operator"), ("sin(x)", "functions"), ("min(x)", "min"), ("(x", r"'\)'"),
     ("0,5*x", "point"), ("1e999", "1e308"), ("__import__('os')", "functions"), ("x.real", "operator"),
     ("(" * 4000 + "x" + ")" * 4000, "nested"), ("-" * 5000 + "x", "nested"), ("x+" * 4000 + "x", "nested"),
     ("x**" * 3000 + "x", "nested"), ("x" * 20_000, "characters")],
    ids=lambda value: value[:12],
)  # fmt: skip
def test_bad_text_names_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        parse(text)


@settings(max_examples=500)
@given(
    st.text() | st.lists(st.sampled_from([*"xy12.e+-*/^(),' ", "**", "min(", "ln(", "lambda"])).map("".join)
)
def test_any_text_gives_a_formula_or_a_clean_error(text):
    with contextlib.suppress(InputError):
        formula = parse(text)
        assert formula.evaluate(dict.fromkeys(formula.names, 1.5)).shape == ()


def test_units():
    units = {"lam": parse_unit("jobs/time"), "h": parse_unit("money/time"), "K": parse_unit("money")}
    assert unit_of(parse("sqrt(2*K*lam/h) + x"), units) == {}
    assert unit_of(parse("(h/K)**2"), units) == {"time": -2}
    for text in ("lam + 1", "log(K)", "K**x", "min(h, K)"):
        with pytest.raises(InputError, match="units do not add up"):
            unit_of(parse(text), units)
