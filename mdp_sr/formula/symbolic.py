"""Formulas as SymPy expressions, built from the tree: SymPy's own reader would run text as Python."""

import math
import operator

import sympy

from mdp_sr.formula.expression import Formula
from mdp_sr.runtime import InputError

_BUILDERS = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "neg": operator.neg,
    "inv": lambda value: 1 / value,
    "pow": sympy.Pow,
    "sqrt": sympy.sqrt,
    "log": sympy.log,
    "exp": sympy.exp,
    "abs": sympy.Abs,
    "min": sympy.Min,
    "max": sympy.Max,
    "lambertw": sympy.LambertW,
}


def to_sympy(formula: Formula) -> sympy.Expr:
    """Each name becomes a plain `Symbol`, also those that SymPy uses itself, such as S, N, E and beta."""
    if formula.op == "name":
        return sympy.Symbol(formula.name)
    if formula.op == "number":
        exact = formula.value.is_integer() and abs(formula.value) < 2**53
        return sympy.Integer(int(formula.value)) if exact else sympy.Float(formula.value)
    if not formula.names and math.isnan(formula.evaluate({})):
        raise _undefined(formula)
    arguments = [to_sympy(argument) for argument in formula.args]
    if formula.op == "pow" and not formula.args[1].names and abs(formula.args[1].evaluate({})) > 64:
        return sympy.Pow(*arguments, evaluate=False)  # SymPy would work out every digit of (9*x)**1e9.
    if (expression := _BUILDERS[formula.op](*arguments)).has(sympy.zoo, sympy.nan, sympy.I):
        raise _undefined(formula)
    return expression


def _undefined(formula: Formula) -> InputError:
    return InputError(f"{str(formula)[:80]} is undefined everywhere: correct the formula")
