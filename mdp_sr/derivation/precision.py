"""What doubles cannot hold: where a formula's terms cancel, and where its sums over levels overflow."""

import math
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from flint import arb, ctx

from mdp_sr.derivation.arranging import folded
from mdp_sr.derivation.chain import Layout
from mdp_sr.derivation.checking import Instance
from mdp_sr.formula import Formula, call, name, number, parse
from mdp_sr.formula.expression import with_bound, written_in_full

_SUMS = ("sum_over", "product_over", "erlang_b")
_BITS, _RELATIVE, _ABSOLUTE = 512, 1e-7, 1e-12
_SMALLEST, _NEAREST = 12, 8
"""The powers of ten that are tried towards 0, and towards a bound, near which the input itself is inexact."""
_FUNCTIONS = {"div": operator.truediv, "inv": lambda x: 1 / x, "min": np.minimum, "max": np.maximum}
_FUNCTIONS |= {"and": np.logical_and, "or": np.logical_or, "not": np.logical_not}
_RISES_FROM = parse("crossing(_k, first, 1e9, ratio - 1)")
_VAST_FROM = parse("floor(crossing(_k, _from, 1e9, (_k - _from)*log(max(min(middle, last), 1)) - vast))")
"""By the midpoint rule, the ratios from the first above 1 up to here multiply to about exp(vast)."""
_IF_ACCURATE = parse("where(terms <= 1e9*abs(_value), _value, 0/0)")
_balls = np.frompyfunc(lambda value: arb(float(value)), 1, 1)


def precisely(node: Formula, values: Mapping[str, np.ndarray]) -> np.ndarray:
    """On arrays of flint's numbers, of which the one under "" gives the length."""
    match node.op, node.args:
        case "number", _:
            return np.full(values[""].size, arb(node.value), object)
        case _, ():
            return values[node.name]
        case "let", (variable, value, body):
            return precisely(body, {**values, variable.name: precisely(value, values)})
        case "where", (condition, *sides):
            holds, found = precisely(condition, values).astype(bool), values[""].copy()
            for rows, side in zip((holds, ~holds), sides, strict=True):
                if rows.any():
                    found[rows] = precisely(side, {key: column[rows] for key, column in values.items()})
            return found
        case "recurrence", (variable, *parts):
            level, last, found = (precisely(part, values) for part in parts[:3])
            while (is_due := level <= last).any():
                ratio, term = (precisely(part, {**values, variable.name: level}) for part in parts[3:])
                found, level = np.where(is_due, found * ratio + term, found), level + 1
            return found
    function: Any = _FUNCTIONS.get(node.op) or getattr(operator, node.op, None) or getattr(np, node.op)
    return function(*(precisely(arg, values) for arg in node.args))


def _is_ruined(formula: Formula, columns: Mapping[str, np.ndarray]) -> np.ndarray:
    balls = {key: _balls(column) for key, column in columns.items()}
    with ctx.workprec(_BITS), np.errstate(all="ignore"):
        true = precisely(written_in_full(formula), balls | {"": next(iter(balls.values()))}).astype(float)
        is_close = np.isclose(formula.evaluate(columns), true, _RELATIVE, _ABSOLUTE)
    return np.isfinite(true) & ~is_close


def _gauges(layout: Layout, poles: Iterable[Formula]) -> Iterator[tuple[Formula, Formula, str, int]]:
    """What may be small, beside what, the parameter that makes it so, and the last power of ten to try."""
    parameters = layout.model.parameters
    ends = {key: min(parameters[key].at_most, parameters[key].below) for key in layout.rates}
    for key, end in ends.items():
        others = [name(other) for other in ends if other != key and math.isinf(ends[other])]
        if math.isfinite(end):
            yield call("sub", number(end), name(key)), number(1), key, _NEAREST
        if math.isfinite(end) or layout.is_discrete or not others:
            yield name(key), number(1), key, _SMALLEST
        else:
            yield name(key), folded("add", others), key, _SMALLEST
    for left, right in (pole.args for pole in poles):
        if free := [key for key in left.names if key not in right.names and not parameters[key].integer]:
            yield call("abs", call("sub", left, right)), right, free[0], _NEAREST


def digits_kept_if(
    layout: Layout,
    formulas: Sequence[Formula],
    points: Sequence[Instance],
    design: Mapping[str, np.ndarray],
    valid_if: Sequence[Formula],
) -> list[Formula]:
    """From each point, each rate moves by powers of ten. The last one before digits are lost is its bound."""
    gauges = list(_gauges(layout, (condition for condition in valid_if if condition.op == "ne")))
    start, blocks = {key: np.array([point[key] for point in points], float) for key in points[0]}, []
    for small, beside, key, last in gauges:
        gap = small.args[0] if small.op == "abs" else small  # It is taken to be linear in the parameter.
        at_0, at_1 = (gap.evaluate(start | {key: value}) for value in (0.0, 1.0))
        with np.errstate(all="ignore"):
            moved = [(10.0**-k * beside.evaluate(start) - at_0) / (at_1 - at_0) for k in range(1, last + 1)]
        blocks += [start | {key: np.where(column > 0, column, start[key])} for column in moved]
    columns = {key: np.concatenate([block[key] for block in (start, *blocks)]) for key in start}
    is_valid = np.all([c.evaluate(columns) == 1 for c in (number(1), *valid_if)], axis=0)
    is_ruined = np.zeros_like(is_valid)
    for formula in formulas:
        is_ruined[is_valid] |= _is_ruined(formula, {key: column[is_valid] for key, column in columns.items()})
    ruined, found = is_ruined.reshape(-1, len(points)), []
    ruined, row = ruined & ~ruined[0], 1
    for small, beside, _, last in gauges:
        if (lost := ruined[row : row + last].any(axis=1)).any():
            least = np.min(small.evaluate(design) / beside.evaluate(design))
            power = max(int(lost.argmax()), math.ceil(-math.log10(max(least, 1e-99))), 1)
            bound = parse(f"1e-{power}")
            found.append(call("ge", small, call("mul", bound, beside) if beside.names else bound))
            ruined &= (found[-1].evaluate(columns) == 1).reshape(ruined.shape)
        row += last
    return found


def unless_cancelled(node: Formula, is_factor: bool = True) -> Formula:
    """It is undefined where a factor that holds sums over levels is far smaller than its own terms."""
    if node.op in _SUMS or not has_sums(node):
        return node
    is_sum = node.op in ("add", "sub")
    args = (
        unless_cancelled(arg, (is_factor and not is_sum) or (node.op == "div" and place == 1))
        for place, arg in enumerate(node.args)
    )
    found = Formula(node.op, tuple(args))
    if is_sum and is_factor:
        return call("let", name("_value"), found, _IF_ACCURATE.substitute({"terms": _magnitude(node)}))
    return found


def _magnitude(node: Formula) -> Formula:
    """With every term taken as positive. Times the doubles' precision, it bounds the rounding error."""
    if node.op in ("add", "sub", "mul"):
        return call("mul" if node.op == "mul" else "add", *map(_magnitude, node.args))
    if node.op == "div":
        return call("div", _magnitude(node.args[0]), call("abs", node.args[1]))
    return _magnitude(node.args[0]) if node.op == "neg" else call("abs", node)


def has_sums(formula: Formula) -> bool:
    return any(node.op in _SUMS for node in formula.nodes())


def with_settled_sums(formula: Formula, vast: float = 170) -> Formula:
    """Its sums and products over levels stop once they are vast, so that it has a value at any level.

    By then their quotients have converged, and all that stands beside them is negligible. That is so only
    in a case where all of them grow by one ratio, so any other case is left to overflow.
    """
    ends: dict[Formula, Formula] = {}

    def settled(node: Formula) -> Formula:
        choices = (part for part in node.nodes() if part.op in ("where", "crossing"))
        if any(part.args[1] != Formula("bound", name="_value") for part in choices):  # It has several cases.
            return Formula(node.op, tuple(map(settled, node.args)))
        sums = [part for part in node.nodes(_SUMS) if part.op in _SUMS and _is_bound(*_span(part))]
        levels = {_vast_from(part, vast) for part in sums}
        if len(levels) == 1 and (level := levels.pop()):
            end = ends.setdefault(level, name(f"_end{len(ends)}"))
            for part in sums:
                last = _span(part)[1]
                node = replaced(node, part, replaced(part, last, call("min", last, end)))
        return node

    powers = (node for node in formula.nodes() if node.op in ("pow", "geometric", "exp"))
    if any(node.op == "exp" or _is_bound(node.args[1]) for node in powers):
        return formula  # A power of the level need not be negligible.
    formula = settled(formula)
    for level, own in ends.items():
        formula = call("let", own, level, formula)
    return formula


def _span(total: Formula) -> tuple[Formula, ...]:
    return (number(1), total.args[1]) if total.op == "erlang_b" else total.args[1:3]


def _vast_from(total: Formula, vast: float) -> Formula | None:
    """None unless each step multiplies it by a ratio that has no pole, and its first level is fixed."""
    (first, last), k = _span(total), Formula("bound", name="_k")
    if total.op == "erlang_b":
        ratio = call("div", k, total.args[0])
    elif own := next((p for p in total.nodes() if p.op == "product_over" and p.args[2] == last), None):
        ratio = with_bound(own.args[3], own.args[0], k)
    else:
        return None
    has_pole = any(k in pole.nodes() for node in ratio.nodes() if node.op == "div" for pole in node.args[1:])
    if has_pole or _is_bound(first, with_bound(ratio, k, number(1))):
        return None
    middle = call("div", call("add", k, name("_from")), number(2))
    parts = {"middle": with_bound(ratio, k, middle), "last": with_bound(ratio, k, number(1e9))}
    rises = _RISES_FROM.substitute({"first": first, "ratio": ratio})
    return call("let", name("_from"), rises, _VAST_FROM.substitute(parts | {"vast": number(vast)}))


def _is_bound(*formulas: Formula) -> bool:
    return any(node.op == "bound" for formula in formulas for node in formula.nodes())


def replaced(node: Formula, part: Formula, stead: Formula) -> Formula:
    if node == part or node.size < part.size:
        return stead if node == part else node
    return Formula(node.op, tuple(replaced(arg, part, stead) for arg in node.args), node.value, node.name)
