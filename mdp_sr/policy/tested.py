"""Working out the Region of a policy from its design and its instances. No model is needed."""

import math
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mdp_sr.dataset import Design, load_design
from mdp_sr.dataset.sampler import continuous
from mdp_sr.formula import Formula, call, name, number, parse, simplify
from mdp_sr.formula.constraints import Constraint
from mdp_sr.formula.logic import poles_of
from mdp_sr.models.queues import by_queue, with_total_columns
from mdp_sr.policy.front import Far
from mdp_sr.policy.ranges import QUEUE_COUNT, Ranges, Scales, ranges_of, span_of, ties_of, within
from mdp_sr.policy.region import Region
from mdp_sr.policy.signature import Signature
from mdp_sr.runtime import InputError, MdpSrWarning

_POINTS = 4096
_SPLITS = ("train", "validation", "test")

# For each operator, its arguments u and v in terms of its value y.
_INVERSES = {
    op: tuple(map(parse, texts))
    for op, texts in {
        "add": ("y - v", "y - u"),
        "sub": ("y + v", "u - y"),
        "mul": ("y/v", "y/u"),
        "div": ("y*v", "u/y"),
        "pow": ("y**(1/v)", "log(y)/log(u)"),
        "neg": ("-y",),
        "inv": ("1/y",),
        "sqrt": ("y**2",),
        "log": ("exp(y)",),
        "exp": ("log(y)",),
    }.items()
}


class Tested:
    """The region of a policy's design or, if it was last evaluated elsewhere, of those instances.

    `ranges` are those of the instances, and `solved` counts them if only a part of the design was solved.
    """

    def __init__(
        self, signature: Signature, ranges: Ranges, design: Any, instances: Any, solved: Any
    ) -> None:
        self._signature, self._spans, self.ranges = signature, ranges, ranges
        self._names: dict[Formula, str] = {}
        parameters, tested = set(signature.parameters), pd.DataFrame(instances or {})
        self._points = [tested] if len(tested) and parameters <= set(tested) else []
        self._design = None if signature.each else _stored_design(design, parameters)
        if self._design:
            found = self._of(self._design)
            if tested.empty or within(signature, found, tested).all():
                # A design that was solved in part was tested only as far as those instances go.
                self.ranges = ranges | found if _is_solved(self._design, solved) else found | ranges
                self._points.append(_points_of(self._design, feasible=True))
                return
        if self._points and parameters and not signature.each:
            self.ranges = ranges | ties_of(self._scales(tested), ranges)

    def region(self, far: Far | None, formulas: Iterable[Formula], source: str) -> Region:
        far_ranges = {}
        if self._design and far and 1 < far.factor <= 1000:
            vary = {**self._design.vary, **continuous(self._design, far.factor)}
            far_ranges = self._spans | self._of(replace(self._design.unsampled(), vary=vary, listed=False))
        quantities = {text: simplify(self._signature.quantity(text)) for text in self.ranges}
        names = {text: self._names[part] for text, part in quantities.items() if part in self._names}
        names |= {QUEUE_COUNT: "queues"} if QUEUE_COUNT in self.ranges else {}
        return Region(self.ranges, far_ranges, names, self._signs(formulas), source)

    def _signs(self, formulas: Iterable[Formula]) -> dict[str, int]:
        signature, rng = self._signature, np.random.default_rng(0)
        factors = {part for formula in formulas for part in poles_of(formula) if not self._is_unsigned(part)}
        if not factors:
            return {}
        if self._points:
            points = pd.concat(self._points, ignore_index=True)
        else:  # A table's rows are not kept, but the ranges that tie its columns together are.
            names = [key for key in signature.parameters if key in self.ranges]
            low, high = np.reshape([self.ranges[key] for key in names], (-1, 2)).T
            points = pd.DataFrame(low + (high - low) * _corners_and_more(len(names)), columns=names)
            points = points[within(signature, self.ranges, points)]
        rows = by_queue(points.sample(2 * _POINTS, replace=True, random_state=0)) if len(points) else points
        groups = np.cumsum(rows.get("queue", np.zeros(len(rows))) == 0) - 1
        for key in signature.variables.keys() & self.ranges.keys():
            low, high = self.ranges[key]
            rows[key] = np.rint(low + (high - low) * rng.uniform(-0.2, 1.2, len(rows)).clip(0, 1))
        rows, signs = with_total_columns(rows, np.asarray(groups), factors), {}
        for factor in (factor for factor in factors if set(factor.names) <= set(rows)):
            values = factor.evaluate(rows)
            if len(found := set(np.sign(values[np.isfinite(values) & (values != 0)]))) == 1:
                signs[str(factor)] = int(found.pop())
        return dict(sorted(signs.items()))

    def _is_unsigned(self, node: Formula) -> bool:
        """Whether it is negative for no valid input."""
        if node.op == "name":
            ends = self._signature.inputs([node.name], checked=False)[0].bounds
            lowest = ends.get("gt") or ends.get("ge")
            return lowest is not None and lowest.op == "number" and lowest.value >= 0
        if node.op in ("add", "mul", "div", "inv", "min", "max", "sum", "pow"):
            return all(map(self._is_unsigned, node.args[: 1 if node.op == "pow" else 2]))
        return node.op in ("sqrt", "exp", "abs") or (node.op == "number" and node.value >= 0)

    def _scales(self, instances: pd.DataFrame) -> Scales:
        """The stored ranges are of pure numbers if the formulas hold in any units."""
        return Scales(self._signature, instances, map(parse, self._spans))

    def _of(self, design: Design) -> Ranges:
        """The stored quantities, the design's varied names and its conditions, over all of its ranges."""
        signature, parameters = self._signature, set(design.parameters)
        if (box := _points_of(design)).empty:
            return {}
        scales, ranges, texts = self._scales(box), Ranges(), dict[Formula, str]()

        def add(text: str, digits: int, values: np.ndarray | None = None) -> None:
            if (quantity := signature.quantity(text)).names and set(quantity.names) <= parameters:
                text = texts.setdefault(simplify(quantity), text)
                if span := span_of(quantity.evaluate(box) if values is None else values, digits):
                    low, high = ranges.get(text, span)
                    ranges[text] = max(low, span[0]), min(high, span[1])

        for text in self._spans:
            add(text, 2)
        known = _in_parameters(design)
        digits = 2 if design.derive.keys() & design.integers else 6  # Rounding blurs the ends.
        for key in (known.keys() & design.factors) - parameters:
            self._names[simplify(known[key])] = key
        for key in (key for key in design.factors if key in known and not design.listed):
            if pure := scales.pure(str(known[key])):  # A rate may be there already, as a time.
                add(texts.get(simplify(call("inv", signature.quantity(pure))), pure), digits)
        for quantity, low, high in _conditions(design, known, box):
            if pure := scales.pure(str(quantity)):
                scale = simplify(call("div", signature.quantity(pure), quantity)).evaluate(box)
                add(pure, 6, quantity.evaluate(box).clip(low, high) * scale)
        if design.listed or not set(design.factors) <= set(known):
            rows = box if design.listed else box[box["feasible"]]
            ranges |= ties_of(self._scales(rows), ranges) if len(rows) else {}
        return ranges


def tied(signature: Signature, design: Design) -> Design:
    """A table's columns are drawn independently, so keep loads and ratios within what its rows span."""
    if not design.listed or signature.each:
        return design
    spans = ranges_of(signature, [], rows := design.instances())
    spans |= ties_of(Scales(signature, rows, []), spans)
    require = [
        Constraint((number(low), signature.quantity(text), number(high)), ("<=", "<="))
        for text, (low, high) in spans.items()
    ]
    return replace(design, require=tuple(require))


def _stored_design(stored: Mapping[str, Any] | None, parameters: set[str]) -> Design | None:
    """A record that cannot be read must not stop a prediction: the stored ranges still hold."""
    with suppress(InputError), warnings.catch_warnings(action="ignore", category=MdpSrWarning):
        if stored and set((design := load_design(None, stored)).parameters) == parameters:
            return design
    return None


def _is_solved(design: Design, solved: Any) -> bool:
    try:
        return sum(solved[split] for split in _SPLITS) >= len(design.instances())
    except (KeyError, TypeError):
        return True


def _points_of(design: Design, feasible: bool = False) -> pd.DataFrame:
    if design.listed:
        return design.instances().dropna()
    points = design.from_unit(_corners_and_more(len(design.factors))).dropna()
    return points[points["feasible"]] if feasible else points


def _corners_and_more(dimensions: int) -> np.ndarray:
    """Points of the unit cube, of which half are corners and many others lie on faces."""
    unit = np.random.default_rng(0).uniform(-0.5, 1.5, (_POINTS, dimensions)).clip(0, 1)
    return np.vstack([unit, unit.round()])


def _in_parameters(design: Design) -> dict[str, Formula]:
    """Each of the design's names that can be worked out from an instance, such as load from lam = load*mu."""
    helpers = {key: number(axis.low) for key, axis in design.vary.items() if key not in design.factors}
    known = helpers | {key: name(key) for key in design.parameters}
    derived: dict[str, Formula] = {}
    for key, formula in design.derive.items():
        derived[key] = formula.substitute({other: f for other, f in derived.items() if other not in known})
    for _ in design.factors:
        for key in (key for key in design.parameters if key in derived):
            unknown = [node.name for node in derived[key].nodes() if node.name and node.name not in known]
            if len(unknown) != 1:
                continue
            if found := _solved(derived[key].substitute(known), name(key), unknown[0]):
                known[unknown[0]] = simplify(found)
    return {key: formula.substitute(known) for key, formula in derived.items()} | known


def _solved(formula: Formula, value: Formula, unknown: str) -> Formula | None:
    """`unknown` from formula = value, where it stands once."""
    while formula.op in _INVERSES:
        place = int(unknown not in formula.args[0].names)
        parts = dict(zip("yuv", (value, *formula.args), strict=False))
        formula, value = formula.args[place], _INVERSES[formula.op][place].substitute(parts)
    return None if formula.args else value


def _conditions(
    design: Design, known: Mapping[str, Formula], box: pd.DataFrame
) -> Iterator[tuple[Formula, float, float]]:
    """Each comparison of the design, as a quantity with its lowest and highest value."""
    for condition in design.require + design.sample_where:
        terms = [term.substitute(known) for term in condition.terms]
        for left, sign, right in zip(terms, condition.signs, terms[1:], strict=False):
            if not left.names:
                left, sign, right = right, sign.translate(str.maketrans("<>", "><")), left
            if sign == "!=" or not left.names or not {*left.names, *right.names} <= set(design.parameters):
                continue
            if not right.names:
                quantity, bound = left, float(right.evaluate({}))
            elif (right.evaluate(box) > 0).all():
                quantity, bound = call("div", left, right), 1.0
            else:
                quantity, bound = call("sub", left, right), 0.0
            gap = 0 if "=" in sign else 1e-5 * abs(bound)
            low = -math.inf if "<" in sign else bound + gap
            high = math.inf if ">" in sign else bound - gap
            yield quantity, low, high
