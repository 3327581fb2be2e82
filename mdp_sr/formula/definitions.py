"""Operators that are defined by other ones, so that every back end gives them the same value."""

import functools
import math

from mdp_sr.formula.expression import DEFINITIONS, Formula, call, number, with_bound
from mdp_sr.formula.reader import parse
from mdp_sr.runtime import InputError

_NEWTON = "let(_w, {}, where(_w < -1, _w*((1 + _l - log(-_w))/(1 + _w)), -1))"
_TEXTS = {
    "erlang_b": "1/recurrence(_k, 1, b, 1, _k/a, 1)",
    "erlang_c": "let(_b, erlang_b(a, b), _b/(1 - a/b*(1 - _b)))",
    # Newton's method on w + log(-w) = log(-x), from between the bounds -1 - sqrt(2u) - u and - 2u/3.
    "lambertw_lower": "let(_l, log(-a), {})".format(
        functools.reduce(lambda w, _: _NEWTON.format(w), range(4), "-1 - sqrt(-2*(1 + _l)) + 0.75*(1 + _l)")
    ),
}
_SERIES_TERMS = 14
"""Within half a step of 1 the next term is below 1e-16 of the first."""
_HIGHEST_ORDER = 12


def _from_text(text: str, *args: Formula) -> Formula:
    return parse(text).substitute(dict(zip("ab", args, strict=False)))


def _geometric(base: Formula, count: Formula, order: Formula) -> Formula:
    """What is left of the binomial series of (1 + d)**n after m terms, over d**m."""
    if order.op != "number" or (m := int(order.value)) != order.value or not 1 <= m <= _HIGHEST_ORDER:
        raise InputError(
            f"the order of geometric is {order!s:.40}: use a whole number, 1 to {_HIGHEST_ORDER}"
        )
    rest, head = "1", "1"
    for k in reversed(range(m, m + _SERIES_TERMS)):
        rest = f"1 + _d*(_n - {k})/{k + 1}*({rest})"
    for k in reversed(range(m - 1)):
        head = f"1 + _d*(_n - {k})/{k + 1}*({head})"
    first = "*".join(f"(_n - {k})" for k in range(m)) + f"/{math.factorial(m)}"
    value = f"where(abs(_d)*(abs(_n) + 1) < 0.5, {first}*({rest}), (a**_n - ({head}))/_d**{m})"
    return _from_text(f"let(_d, a - 1, let(_n, b, {value}))", base, count)


def _sum(k: Formula, first: Formula, last: Formula, term: Formula) -> Formula:
    """If each term is multiplied by all later ratios, Horner's rule takes one pass."""
    own, later = term.args if term.op == "mul" else (number(1), term)
    if later.op == "product_over" and later.args[1:3] == (call("add", k, number(1)), last):
        j, ratio = later.args[0], later.args[3]
        if k not in (*ratio.nodes(), *last.nodes()):
            return call("recurrence", k, first, last, number(0), with_bound(ratio, j, k), own)
    return call("recurrence", k, first, last, number(0), number(1), term)


DEFINITIONS.update({op: functools.partial(_from_text, text) for op, text in _TEXTS.items()})
DEFINITIONS.update(
    geometric=_geometric,
    sum_over=_sum,
    product_over=lambda k, first, last, part: call("recurrence", k, first, last, number(1), part, number(0)),
)
