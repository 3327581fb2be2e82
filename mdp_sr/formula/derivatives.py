"""Symbolic derivatives. A derivative is a formula too, so it can be printed, evaluated and exported."""

import math
from collections.abc import Mapping

from mdp_sr.formula.expression import Formula, call, name, number
from mdp_sr.formula.reader import parse
from mdp_sr.formula.simplification import simplify

ZERO, ONE = number(0), number(1)
_POWERS = {"sqrt": number(0.5), "inv": number(-1), "neg": ONE, "abs": ONE}

# For each operator, its partial derivatives by its arguments u and v. Those of abs, min and max hold
# the sign of a difference as d/abs(d), which leaves them undefined at the kink.
_PARTIALS = {
    op: tuple(map(parse, texts))
    for op, texts in {
        "add": ("1", "1"),
        "sub": ("1", "-1"),
        "mul": ("v", "u"),
        "div": ("1/v", "-u/v**2"),
        "pow": ("v*u**(v - 1)", "u**v*log(u)"),
        "min": ("(1 - (u - v)/abs(u - v))/2", "(1 + (u - v)/abs(u - v))/2"),
        "max": ("(1 + (u - v)/abs(u - v))/2", "(1 - (u - v)/abs(u - v))/2"),
        "neg": ("-1",),
        "inv": ("-1/u**2",),
        "sqrt": ("0.5/sqrt(u)",),
        "log": ("1/u",),
        "exp": ("exp(u)",),
        "abs": ("u/abs(u)",),
        "lambertw": ("1/(u + exp(lambertw(u)))",),
    }.items()
}


def derivative(formula: Formula, by: str, features: Mapping[str, Formula] | None = None) -> Formula:
    """d formula / d `by`. A name in `features` stands for its formula there, and stays in the result."""
    return _tidy(_differentiate(formula, by, features or {}))


def elasticity(formula: Formula, by: str, features: Mapping[str, Formula] | None = None) -> Formula:
    """by * derivative / formula: the per cent by which the formula moves when `by` rises by one per cent."""
    return _tidy(_elasticity(formula, by, features or {}))


def _elasticity(node: Formula, by: str, features: Mapping[str, Formula]) -> Formula:
    """Products and powers are taken apart first, which is what makes that of sqrt(2*K/h) a plain 0.5."""
    if by not in node.substitute(features).names:
        return ZERO
    if node.op == "name":
        return _elasticity(features[node.name], by, {}) if node.name in features else ONE
    if node.op in ("mul", "div"):
        parts = (_elasticity(argument, by, features) for argument in node.args)
        return call("add" if node.op == "mul" else "sub", *parts)
    power = node.args[-1] if node.op == "pow" else _POWERS.get(node.op)
    if power is not None and by not in power.substitute(features).names:
        return call("mul", power, _elasticity(node.args[0], by, features))
    return call("div", call("mul", name(by), _differentiate(node, by, features)), node)


def _tidy(formula: Formula) -> Formula:
    """Simplified, with its roots left as the user wrote them and 0.8370000000000001 as 0.837."""
    roots: dict[Formula, Formula] = {}

    def hidden(node: Formula) -> Formula:
        if node.op == "sqrt" and node.names:
            return roots.setdefault(node, name(f"~{len(roots)}"))
        return Formula(node.op, tuple(map(hidden, node.args))) if node.args else node

    def rounded(node: Formula) -> Formula:
        if node.op == "number" and math.isclose(
            short := float(f"{node.value:.12g}"), node.value, rel_tol=4e-15
        ):
            return number(short)
        return Formula(node.op, tuple(map(rounded, node.args))) if node.args else node

    simplified = rounded(simplify(hidden(formula)))
    return simplified.substitute({stand_in.name: root for root, stand_in in roots.items()})


def _differentiate(node: Formula, by: str, features: Mapping[str, Formula]) -> Formula:
    if node.op == "name" and node.name in features:
        return _differentiate(features[node.name], by, {})
    if not node.args:
        return ONE if node.name == by else ZERO
    total, arguments = ZERO, dict(zip("uv", node.args, strict=False))
    for argument, partial in zip(node.args, _PARTIALS[node.op], strict=True):
        if (inner := _differentiate(argument, by, features)) != ZERO:
            term = inner if partial == ONE else call("mul", partial.substitute(arguments), inner)
            total = term if total == ZERO else call("add", total, term)
    return total
