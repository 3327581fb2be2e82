"""Symbolic derivatives. A derivative is a formula too, so it can be printed, evaluated and exported."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from mdp_sr.formula.expression import DEFINITIONS, Formula, call, name, number
from mdp_sr.formula.operators import BINDERS, TRUTHS
from mdp_sr.formula.reader import parse
from mdp_sr.formula.tidying import Tidier

ZERO, ONE = number(0), number(1)
_RELATIVE_STEP = 1e-6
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
        "mod": ("1", "-floor(u/v)"),
    }.items()
}


def derivative(formula: Formula, by: str, each: Collection[str] = ()) -> Formula:
    """d formula / d `by`, for its values. For `each`, see `readable_slopes`."""
    return Tidier(formula).simplified(_Rules(by, {}, False, each).slope(formula))


def readable_slopes(
    formula: Formula, by: str, features: Mapping[str, Formula], each: Collection[str] = ()
) -> tuple[Formula, Formula]:
    """The derivative and the elasticity, by * derivative / formula, in the shortest form that is found.

    A name in `features` stands for its formula there, and stays in the result. A short form may be 0/0
    where a factor of the formula is 0. Given the names that `each` queue has, the formula is one queue's:
    such a name moves for that queue alone, and totals follow.
    """
    tidier, rules = Tidier(formula), [_Rules(by, features, relative, each) for relative in (True, False)]
    slope = tidier.shortest(way.slope(formula) for way in rules)
    ratios = [rules[0].elasticity(formula), call("div", call("mul", name(by), slope), formula)]
    return slope, tidier.shortest(ratios)


def quick_slope(
    formula: Formula, by: str, features: Mapping[str, Formula], each: Collection[str] = ()
) -> Formula:
    """The derivative of `readable_slopes`, but never over a common denominator, which takes SymPy seconds."""
    slopes = (_Rules(by, features, relative, each).slope(formula) for relative in (True, False))
    return Tidier(formula, factor=False).shortest(slopes)


@dataclass
class _Rules:
    """If `relative`, the slope of a power or a feature is a multiple of itself: sqrt(a*x)/(2*x)."""

    by: str
    features: Mapping[str, Formula]
    relative: bool
    each: Collection[str]

    def slope(self, node: Formula) -> Formula:
        if not self._moves(node) or node.op in (*TRUTHS, "floor", "ceil", "trunc"):
            return ZERO
        if node.op in ("where", "lookup"):
            return call(node.op, node.args[0], *map(self.slope, node.args[1:]))
        if node.op in BINDERS or node.op in DEFINITIONS:
            return self._central_difference(node.substitute(self.features))
        if self.relative and node.op == "log":
            return call("div", self.elasticity(node.args[0]), name(self.by))
        is_power = node.op == "sqrt" or (node.op == "pow" and not self._moves(node.args[1]))
        is_multiple = node.op == "lambertw" or (is_power and node.args[0].op not in ("add", "sub"))
        if self.relative and (node.name in self.features or is_multiple):
            return call("div", call("mul", node, self.elasticity(node)), name(self.by))
        if self.relative and node.op == "pow" and self._moves(node.args[1]):
            return call("mul", node, self.slope(call("mul", node.args[1], call("log", node.args[0]))))
        if node.op == "sum":
            return self._of_total(node.args[0].substitute(self.features)) if self.each else ONE
        if node.op == "name":
            return self.slope(self.features[node.name]) if node.name in self.features else ONE
        total, arguments = ZERO, dict(zip("uv", node.args, strict=False))
        for argument, partial in zip(node.args, _PARTIALS[node.op], strict=True):
            if (inner := self.slope(argument)) != ZERO:
                term = inner if partial == ONE else call("mul", partial.substitute(arguments), inner)
                total = term if total == ZERO else call("add", total, term)
        return total

    def elasticity(self, node: Formula) -> Formula:
        """Products and powers are taken apart first, which makes that of sqrt(2*K/h) a plain 0.5."""
        if not self._moves(node):
            return ZERO
        if node.op == "name":
            return self.elasticity(self.features[node.name]) if node.name in self.features else ONE
        if node.op in ("mul", "div"):
            return call("add" if node.op == "mul" else "sub", *map(self.elasticity, node.args))
        if node.op == "lambertw":
            return call("div", self.elasticity(node.args[0]), call("add", node, ONE))
        power = node.args[-1] if node.op == "pow" else _POWERS.get(node.op)
        if power is not None and not self._moves(power):
            return call("mul", power, self.elasticity(node.args[0]))
        return call("div", call("mul", name(self.by), self.slope(node)), node)

    def _central_difference(self, node: Formula) -> Formula:
        """A search or a loop has no derivative in closed form. This one is good to about nine digits."""
        by, step = name(self.by), call("mul", number(_RELATIVE_STEP), name(self.by))
        ends = (node.substitute({self.by: call(op, by, step)}) for op in ("add", "sub"))
        return call("div", call("sub", *ends), call("mul", number(2 * _RELATIVE_STEP), by))

    def _of_total(self, inner: Formula) -> Formula:
        """A queue's own input moves one term. What the queues share, such as a total, moves them all."""
        slope = derivative(inner, self.by)
        if self.by not in self.each and slope != ZERO:
            slope = call("sum", slope)
        for total in filter(self._moves, outer_totals(inner)):
            through = call("mul", call("sum", derivative(inner, str(total))), self.slope(total))
            slope = call("add", slope, through)
        return slope

    def _moves(self, node: Formula) -> bool:
        """Unless the queues are known, a total is an input of its own."""
        full = node.substitute(self.features)
        return self.by in (full.names if self.each else (*full.own_names, *map(str, outer_totals(full))))


def outer_totals(formula: Formula) -> list[Formula]:
    return list(dict.fromkeys(node for node in formula.nodes(("sum",)) if node.op == "sum"))
