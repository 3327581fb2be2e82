from dataclasses import replace

import pytest
import sympy

from mdp_sr import IndexPolicy, InputError, ThresholdPolicy, export, parse
from mdp_sr.analysis.reporting.pictures import equation
from mdp_sr.formula.latex import latex_text, to_latex

FLUSH = replace(ThresholdPolicy.from_formula("write-behind", "rho*x - b"), ranges={"rho": (0.1, 0.9)})


@pytest.mark.parametrize(
    ("text", "latex"),
    [
        ("lam/beta1", r"\frac{\lambda}{\beta_{1}}"),
        ("a - (b - c)", r"a - \left( b - c \right)"),
        ("a*-2", r"a \, \left( -2 \right)"),
        ("-x**2", "-{x}^{2}"),
        ("(-x)**2", r"{\left( -x \right)}^{2}"),
        ("(x**2)**3", r"{\left( {x}^{2} \right)}^{3}"),
        ("2*3*x", r"2 \cdot 3 \, x"),
        ("2*inv(3)", r"2 \cdot \frac{1}{3}"),
        ("1e-07**x", r"{\left( 1 \times 10^{-7} \right)}^{x}"),
        ("abs(v') + log(store_rate)", r"\left| {v}' \right| + \ln\left( \mathrm{store\_rate} \right)"),
        (
            "max(lambertw(μ), sqrt(c_low))",
            r"\max\left( W_0\left( \mu \right), \sqrt{c_{\mathrm{low}}} \right)",
        ),
    ],
)
def test_latex_keeps_the_meaning_and_can_be_typeset(text, latex):
    assert to_latex(parse(text)) == latex
    assert latex in parse(text)._repr_latex_()
    assert all(term.width > 0.3 for term in equation("T", parse(text)).terms[1:])


def test_the_symbols_of_a_label_become_commands():
    assert latex_text("x₁² ≠ √∞") == r"x\textsubscript{1}\textsuperscript{2} $\ne$ $\surd$$\infty$"


def test_latex_has_the_rounding_the_limits_and_the_range():
    text = export(FLUSH, "latex")
    assert (
        r"\min\left( \max\left( \left\lfloor \rho \, x - b + \frac{1}{2} \right\rfloor, 1 \right), B" in text
    )
    assert r"\rho &\in [0.1, 0.9]" in text
    assert r"\lceil" in export(replace(FLUSH, rounding="up"), "latex")
    assert r"arg\,max" in export(IndexPolicy.from_formula("car", "s*u"), "latex")


def test_a_title_cannot_bring_latex_commands(plain_policy):
    text = export(plain_policy({"\\input{a}\n$%": "x"}), "latex")
    assert all(line.startswith("%") for line in text.splitlines() if r"\input" in line)


@pytest.mark.parametrize(("x", "level"), [(0, 1), (9, 7), (99, 50)])
def test_sympy_objects_give_the_thresholds(x, level):
    symbolic, point = export(FLUSH, "sympy"), {"lam": 1, "beta1": 0.5, "a": 0.75, "b": 0.25, "x": x}
    assert symbolic.thresholds["flush"].subs(point).subs(symbolic.defaults) == level
    assert symbolic.tested.subs(point) == sympy.true
    assert symbolic.tested.subs(point | {"lam": 2}) == sympy.false


def test_sympys_own_names_stay_symbols():
    names = "S", "N", "E", "I", "Q", "beta"
    assert sympy.sympify(parse("*".join(names))) == sympy.Mul(*sympy.symbols(names))


@pytest.mark.parametrize("text", ["9**9**9**9", "min(x/0, 1)", "log(-1)*x"])
def test_sympy_is_not_given_what_is_undefined_everywhere(plain_policy, text):
    with pytest.raises(InputError, match="undefined everywhere"):
        export(plain_policy({"T": text}), "sympy")


def test_a_notebook_shows_mathematics():
    assert r"$$\mathrm{flush} = \rho \, x - b$$" in FLUSH._repr_html_()
    assert r"= s \, u$$" in IndexPolicy.from_formula("car", "s*u")._repr_html_()
