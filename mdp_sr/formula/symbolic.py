"""Formulas as SymPy expressions, built from the tree: SymPy's own reader would run text as Python."""

import functools
import operator
import sys
from collections.abc import Callable, Collection, Mapping

import numpy as np
import sympy

from mdp_sr.formula.loops import crossing
from mdp_sr.formula.operators import BINDERS, COMPARISONS, TRUTHS, Node
from mdp_sr.runtime import InputError


class Crossing(sympy.Function):
    """Crossing(Lambda(n, margin), low, high). It becomes a number once every parameter is one."""

    is_real, is_commutative, is_number = True, True, False

    @classmethod
    def eval(cls, margin: sympy.Lambda, low: sympy.Expr, high: sympy.Expr) -> sympy.Expr | None:
        if margin.free_symbols or low.free_symbols or high.free_symbols:
            return None
        ends = np.ceil([float(low)]), np.floor([float(high)])
        with np.errstate(all="ignore"):
            (found,) = crossing(lambda _, n: np.array([float(margin(int(n[0])).doit())]), *ends)
        return sympy.Float(found)


_AWAITED = Crossing, sympy.Piecewise


class Given(sympy.Function):
    """Given(Lambda(u, body), value). It waits while the value has a search or cases, to stay small."""

    is_real, is_commutative, is_number = True, True, False

    @classmethod
    def eval(cls, body: sympy.Lambda, value: sympy.Expr) -> sympy.Expr | None:
        is_open = body.free_symbols and body.has(sympy.Piecewise)  # A case that will not apply may be 1/0.
        return None if is_open or value.has(*_AWAITED) else body.expr.subs(body.variables[0], value)


def _recurrence(k: sympy.Expr, first: sympy.Expr, last: sympy.Expr, *parts: sympy.Expr) -> sympy.Expr:
    (start, ratio, term), j, last = parts, sympy.Dummy("j", integer=True), sympy.Max(last, first - 1)
    if ratio == 1:
        return start + sympy.Sum(term, (k, first, last))
    later = sympy.Sum(term * sympy.Product(ratio.subs(k, j), (j, k + 1, last)), (k, first, last))
    return start * sympy.Product(ratio, (k, first, last)) + (later if term != 0 else 0)


def _erlang_b(load: sympy.Expr, servers: sympy.Expr) -> sympy.Expr:
    return load**servers * sympy.exp(-load) / sympy.uppergamma(servers + 1, load)


_BUILDERS = {
    "let": lambda variable, value, body: Given(sympy.Lambda(variable, body), value),
    "recurrence": _recurrence,
    "crossing": lambda n, low, high, margin: Crossing(sympy.Lambda(n, margin), low, high),
    "sum_over": lambda k, first, last, term: _recurrence(k, first, last, 0, 1, term),
    "product_over": lambda k, first, last, part: _recurrence(k, first, last, 1, part, 0),
    "erlang_b": _erlang_b,
    "erlang_c": lambda a, c: _erlang_b(a, c) / (1 - a / c * (1 - _erlang_b(a, c))),
    "geometric": lambda x, n, m: sympy.binomial(n, m) * sympy.hyper([1, m - n], [m + 1], 1 - x),
    "lambertw_lower": lambda value: sympy.LambertW(value, -1),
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
    "floor": sympy.floor,
    "ceil": sympy.ceiling,
    "trunc": lambda value: sympy.sign(value) * sympy.floor(sympy.Max(value, -value)),
    "mod": sympy.Mod,
    "where": lambda test, then, otherwise: sympy.Piecewise((then, test), (otherwise, True)),
    "lookup": lambda place, *table: sympy.Piecewise(*((v, sympy.Eq(place, k)) for k, v in enumerate(table))),
}
_TESTS = {key: getattr(sympy, key.title()) for key in TRUTHS if key != "defined"}
QUEUE, QUEUES = sympy.symbols("queue queues", integer=True)


def to_sympy(
    formula: Node,
    *,
    real: bool = False,
    each: Collection[str] = (),
    depth: int = 0,
    bound: Mapping[str, sympy.Expr] = {},
) -> sympy.Expr:
    """Each name becomes a `Symbol`, also those that SymPy uses itself, such as S.

    One that `each` queue has is indexed by QUEUE or, `depth` sums deep, by the index of that sum.
    """
    inner = functools.partial(to_sympy, real=real, each=each, depth=depth, bound=bound)
    if formula.op == "name":
        assumed = {"real": True} if real else {}
        if formula.name in each:
            return sympy.IndexedBase(formula.name, **assumed)[_index(depth)]
        return sympy.Symbol(formula.name, **assumed)
    if formula.op == "bound":
        return bound.get(formula.name, sympy.Symbol(formula.name, real=True, finite=True))
    if formula.op == "sum":
        term, index = inner(formula.args[0], depth=depth + 1), _index(depth + 1)
        return sympy.Sum(term, (index, 0, QUEUES - 1)) if term.has(index) else QUEUES * term
    if formula.op in TRUTHS:
        return sympy.Piecewise((1, to_condition(formula, inner)), (0, True))
    if formula.op == "number" and formula.value == 0.5:
        return sympy.S.Half
    if formula.op == "number":
        exact = formula.value.is_integer() and abs(formula.value) < 2**53
        return sympy.Integer(int(formula.value)) if exact else sympy.Float(formula.value)
    if formula.op == "let" and (value := inner(formula.args[1])).free_symbols and not value.has(*_AWAITED):
        # To substitute afterwards would make SymPy compare the sides of every min and max.
        return inner(formula.args[2], bound={**bound, formula.args[0].name: value})
    if scope := BINDERS.get(formula.op):
        free = {key: value for key, value in bound.items() if key != formula.args[0].name}
        parts = (
            inner(arg, bound=bound if 0 < place < scope else free) for place, arg in enumerate(formula.args)
        )
        return _BUILDERS[formula.op](*parts)
    if formula.op == "where" and _is_gap(formula.args[2]):  # Where no case applies, SymPy gives NaN.
        return sympy.Piecewise((inner(formula.args[1]), to_condition(formula.args[0], inner)))
    arguments = [inner(argument) for argument in formula.args]
    if formula.op == "where":
        arguments[0] = to_condition(formula.args[0], inner)
    if formula.op == "pow" and arguments[1].is_number and abs(arguments[1]) > 64:
        expression = sympy.Pow(*arguments, evaluate=False)  # SymPy would work out all of (9*x)**1e9.
    elif formula.op in ("min", "max"):  # To compare the sides takes SymPy long, and seldom settles anything.
        expression = _BUILDERS[formula.op](*arguments, evaluate=all(side.is_number for side in arguments))
    else:
        expression = _BUILDERS[formula.op](*arguments)
    if expression.has(sympy.zoo, sympy.nan, sympy.I) or (expression.is_number and not _is_finite(expression)):
        raise InputError(f"{str(formula)[:80]} is undefined everywhere: correct the formula")
    return expression


def _is_gap(formula: Node) -> bool:
    return formula.op == "div" and all(side.op == "number" and not side.value for side in formula.args)


def _index(depth: int) -> sympy.Symbol:
    return sympy.Symbol("j" * depth, integer=True) if depth else QUEUE


def to_condition(condition: Node, inner: Callable[[Node], sympy.Expr]) -> sympy.Basic:
    if condition.op not in TRUTHS:
        return sympy.Ne(inner(condition), 0)
    is_logic = condition.op not in COMPARISONS
    return _TESTS[condition.op](
        *(to_condition(arg, inner) if is_logic else inner(arg) for arg in condition.args)
    )


def _is_finite(constant: sympy.Expr) -> bool:
    value = constant.evalf()
    return bool(value.is_real and abs(value) < sys.float_info.max)
