import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import sympy
from hypothesis import assume, given
from hypothesis import strategies as st

from mdp_sr import InputError, MdpSrWarning, ThresholdPolicy, monotonicity, parse, sensitivity, sobol_indices
from mdp_sr.formula import OPERATORS, call, name, number
from mdp_sr.formula.derivatives import derivative, readable_slopes

N_POLICY = ThresholdPolicy.from_formula("n-policy", "sqrt(2*K*lam*(1 - rho)/h)")
FLUSH = ThresholdPolicy.from_formula("write-behind", "sqrt(a*x/beta1) + 2*rho + 1")
CACHE = {"lam": 1, "beta1": 0.25, "a": 0.75, "b": 0.05}

formulas = st.recursive(
    st.sampled_from([name("x"), name("x"), name("y"), number(2), number(0.3), number(-1.5)]),
    lambda inner: st.sampled_from(list(OPERATORS)).flatmap(
        lambda op: st.tuples(*[inner] * OPERATORS[op].arity).map(lambda args: call(op, *args))
    ),
    max_leaves=8,
)


@pytest.mark.parametrize("op", OPERATORS)
@given(first=formulas)
def test_derivatives_agree_with_finite_differences(op, first):
    formula = call(op, *[first, parse("x*y")][: OPERATORS[op].arity])
    x, y, step = 0.7313, 1.1917, 1e-5
    far_left, left, here, right, far_right = formula.evaluate({"x": x + step * np.arange(-2, 3), "y": y})
    slope = (8 * (right - left) - (far_right - far_left)) / (12 * step)
    found = float(derivative(formula, "x").evaluate({"x": x, "y": y}))
    assume(abs(slope) < 1e3 and 1e-3 < abs(here) < 1e3 and not math.isnan(found))
    assert found == pytest.approx(slope, rel=1e-5, abs=1e-6)
    ratio = float(readable_slopes(formula, "x", {})[1].evaluate({"x": x, "y": y}))
    assert math.isnan(ratio) or ratio == pytest.approx(x * slope / here, rel=1e-4, abs=1e-3)


@pytest.mark.parametrize("op", OPERATORS)
def test_each_operator_has_the_derivative_that_sympy_finds(op):
    formula = call(op, *[parse("x*x + y"), parse("x*y")][: OPERATORS[op].arity])
    x, y = sympy.symbols("x y", positive=True)
    expected = sympy.sympify(formula).subs({"x": x, "y": y}).diff(x).subs({x: 0.4, y: 1.3})
    assert derivative(formula, "x").evaluate({"x": 0.4, "y": 1.3}) == pytest.approx(float(expected))


def test_derivatives_go_through_features():
    result = sensitivity(N_POLICY, lam=0.8, mu=1, h=1, K=200)
    assert result.values == {"N": pytest.approx(8)}
    assert result.elasticities["N"] == pytest.approx({"lam": -1.5, "mu": 2, "h": -0.5, "K": 0.5})
    assert result.derivatives["N"] == pytest.approx({"lam": -15, "mu": 16, "h": -4, "K": 0.02})
    assert result.feature_derivatives["N"] == pytest.approx({"rho": -20})


def test_formulas_need_no_point():
    result = sensitivity(N_POLICY)
    assert str(result.elasticity_formulas["N"]["K"]) == "0.5"
    assert "sqrt(2*K*lam*(1 - rho)/h)" in str(result.derivative_formulas["N"]["h"])
    assert result.derivatives == {}
    assert r"\partial" in result._repr_html_()


def test_a_curve_gives_lists_with_nan_only_where_no_derivative_exists():
    result = sensitivity(FLUSH, CACHE)
    x = np.arange(101)
    assert result.derivatives["flush"]["a"] == pytest.approx(0.5 * np.sqrt(x / (0.75 * 0.25)) + 1)
    assert np.isnan(result.derivatives["flush"]["x"]).tolist() == [True] + [False] * 100
    assert len(result.table()) == 5 * 101


def test_kinks_and_idle_branches(plain_policy):
    policy = plain_policy({"T": "max(1, sqrt(x)) + abs(y) + min(z, 2)"})
    slopes = sensitivity(policy, x=0, y=0, z=1).derivatives["T"]
    assert (slopes["x"], slopes["z"]) == (0, 1)
    assert math.isnan(slopes["y"])


def test_stable_ranges_solve_the_rounding_rule():
    ranges = sensitivity(N_POLICY, lam=0.8, mu=1, h=1, K=200).stable_ranges["N"]
    assert ranges["K"] == pytest.approx((7.5**2 / 0.32, 8.5**2 / 0.32))
    assert ranges["lam"] == pytest.approx([0.5 + math.sqrt(0.25 - level**2 / 400) for level in (8.5, 7.5)])
    up = sensitivity(replace(N_POLICY, rounding="up"), lam=0.8, mu=1, h=1, K=190).stable_ranges["N"]
    assert up["K"] == pytest.approx((7**2 / 0.32, 8**2 / 0.32))


def test_stable_ranges_respect_limits_and_whole_numbers():
    policy = ThresholdPolicy.from_formula("write-behind", "a*lam + x/10")
    ranges = sensitivity(policy, CACHE, x=22, B=3).stable_ranges["flush"]
    assert ranges["a"] == (pytest.approx(0.3), math.inf)
    assert (ranges["x"], ranges["B"], ranges["b"]) == ((18, 100), (3, math.inf), (0, math.inf))


def test_sobol_indices_of_the_g_function(plain_policy):
    # Sobol's g-function has partial variances 1/(3 (1 + a)^2).
    text = "*".join(f"(abs(4*{x} - 2) + {a})/{1 + a}" for x, a in zip("xyz", (0, 1, 9), strict=True))
    policy = plain_policy({"T": text}, "xyzw", ranges=dict.fromkeys("xyzw", (0, 1)))
    partial = np.array([1 / 3, 1 / 12, 1 / 300, 0])
    product = np.prod(1 + partial)
    table = sobol_indices(policy)
    for order, variance in (("first", partial), ("total", partial * product / (1 + partial))):
        exact = variance / (product - 1)
        assert table[order].to_numpy() == pytest.approx(exact, abs=0.005)
        assert ((table[f"{order}_low"] <= exact) & (exact <= table[f"{order}_high"])).all()
        assert (table[f"{order}_high"] - table[f"{order}_low"]).max() < 0.12
    pd.testing.assert_frame_equal(table, sobol_indices(policy))


def test_sobol_indices_on_a_triangle():
    # With lam < mu uniform, f = lam: Var f = 1/18, and E[f | mu] = mu/2 has a quarter of that.
    unit = {"low": 1, "high": 2}
    design = {"vary": {"lam": unit, "mu": unit}, "require": ["lam < mu"], "points": 8}
    table = sobol_indices(ThresholdPolicy.from_formula("admission", "lam"), design, samples=2**15)
    assert table["first"].tolist() == pytest.approx([1, 0.25], abs=0.02)
    assert table["total"].tolist() == pytest.approx([0.75, 0], abs=0.02)


def test_a_state_is_a_factor_unless_it_is_fixed():
    policy = ThresholdPolicy.from_formula("write-behind", "x + a/beta1")
    assert sobol_indices(policy, samples=512).set_index("factor")["first"]["x"] > 0.98
    fixed = sobol_indices(policy, at={"x": 3}, samples=512).set_index("factor")
    assert "x" not in fixed.index
    assert fixed["total"].idxmax() == "a_ratio"


def test_a_table_of_instances_keeps_its_loads(recwarn):
    table = pd.DataFrame({"lam": [0.5, 2, 9], "mu": [1, 10, 10], "h": [1, 0.5, 2], "K": [50, 100, 500]})
    assert sobol_indices(N_POLICY, table, samples=256)["total"].max() > 0
    assert not recwarn.list


def test_undefined_values_are_reported(plain_policy):
    ranges = dict.fromkeys("xyz", (-1, 1))
    with pytest.warns(MdpSrWarning, match="undefined on 50%"):
        table = sobol_indices(plain_policy({"T": "sqrt(x)"}, ranges=ranges), samples=1024)
    assert table["total"].tolist() == pytest.approx([1, 0, 0], abs=0.1)
    with pytest.raises(InputError, match="under 1%"):
        sobol_indices(plain_policy({"T": "sqrt(x - 2)"}, ranges=ranges))


def test_trends():
    trends = monotonicity(N_POLICY).set_index("input")
    assert trends["trend"].to_dict() == {
        "lam": "mixed",
        "mu": "increasing",
        "h": "decreasing",
        "K": "increasing",
    }
    assert trends["rising"]["lam"] == pytest.approx(50, abs=2)  # It rises while rho < 0.5, in 0.1 to 0.9.
    curve = ThresholdPolicy.from_formula("write-behind", "x*(150 - x) + a/a")
    assert monotonicity(curve)["trend"].tolist() == ["constant", "mixed"]


def test_a_deep_formula_is_differentiated(plain_policy):
    policy = plain_policy({"T": "sqrt(1 + " * 50 + "x" + ")" * 50})
    golden = (1 + math.sqrt(5)) / 2
    assert sensitivity(policy, x=golden).derivatives["T"]["x"] == pytest.approx(
        (2 * golden) ** -50, rel=1e-12, abs=0
    )
