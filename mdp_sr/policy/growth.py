"""A way to a limit, as a ladder of instances, and how formulas grow along it."""

import functools
import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Annotated, Any

import numpy as np
from pydantic import Strict

from mdp_sr.formula import Formula, call, number, parse
from mdp_sr.formula.constraints import Constraint
from mdp_sr.formula.expression import written_in_full
from mdp_sr.formula.loops import has_loop
from mdp_sr.policy.asymptotics import FEWEST, Law, law_of
from mdp_sr.policy.signature import Signature
from mdp_sr.runtime import InputError

_RUNGS = 41
"""A factor of 1e12. Past that, rounding error decides a difference such as `sqrt(x + 1) - sqrt(x)`."""
_FAR_RUNGS = 121
"""For a formula that goes steadily on past those, as it would not if rounding error decided."""
MOST_RUNGS = 28
"""For a solver, a factor of 1e8. Further out, its rounding error hides the smaller costs."""
SAW_TEETH = 0.05
"""In levels: the usual error of a break-even level, which is interpolated between two states."""
_LONGEST_LOOP = 500
_NEAREST = 1e-7
"""How near a ladder comes to a limit other than 0, relatively."""
_ROOM = 4
"""A bounded state variable stays this many times below its bound, where the curve bends."""
HEADER = ("As", "Of", "The optimum", "The formula", "")
"""Of `Growth.rows`."""


@dataclass(frozen=True, repr=False)
class Growth:
    """How the thresholds grow as `along` goes from its value in `at` to `to`.

    Attributes
    ----------
    growth, formula : dict of str to Law
        By threshold: the law of the optimum, if a model was at hand, and that of a policy's formula.
    ladder : dict of str to list of float
        The values of `along` that were solved, and the break-even level of each threshold there.
    """

    along: str
    to: Annotated[float, Strict(False)]  # A file has "inf".
    at: dict[str, float | str]
    growth: dict[str, Law] = field(default_factory=dict)
    formula: dict[str, Law] = field(default_factory=dict)
    ladder: dict[str, list[float]] = field(default_factory=dict)

    @property
    def limit(self) -> str:
        return f"{self.along} -> {self.to:.6g}"

    def agrees(self, key: str) -> bool | None:
        """Whether a formula has the optimum's law, up to a factor. None if either law is not known."""
        return self.verdict(key) != "differs" if self.verdict(key) else None

    def verdict(self, key: str) -> str:
        return self.growth.get(key, Law()).verdict(self.formula.get(key, Law()))

    def text(self, law: Law) -> str:
        along, to = self.along, self.to
        if math.isinf(to):
            return law.text(along if to > 0 else f"-{along}", falls=False)
        if float(self.at[along]) < to:
            return law.text(f"{to:.6g} - {along}", falls=True)
        return law.text(f"{along} {'-' if to > 0 else '+'} {abs(to):.6g}" if to else along, falls=True)

    def rows(self) -> list[list[str]]:
        """For each threshold: the limit, its name, the optimum's law, the formula's, and a verdict."""
        return [
            [self.limit, key]
            + [self.text(laws[key]) if key in laws else "" for laws in (self.growth, self.formula)]
            + [self.verdict(key)]
            for key in self.growth | self.formula
        ]

    def checked(self, signature: Signature) -> "Growth":
        """One from a file. A fit gives a number for each parameter and for each variable of a curve."""
        needed = {self.along, *signature.parameters, *(n for o in signature.outputs.values() for n in o.over)}
        laws = [*self.growth.values(), *self.formula.values()]
        if (
            self.at.keys() != needed
            or any(isinstance(value, str) for value in self.at.values())
            or not abs(self.to - float(self.at[self.along])) > 0
            or any((law.kind == "unclear") != (None in (law.exponent, law.factor)) for law in laws)
            or not all(0 <= law.error < math.inf for law in laws)
        ):
            raise InputError(f"the growth along {self.along!r:.40} does not fit the policy: delete that key")
        return self

    def record(self) -> dict[str, Any]:
        known = {part: value for part, value in asdict(self).items() if value != {}}
        return known | {"to": self.to if math.isfinite(self.to) else str(self.to)}

    def __repr__(self) -> str:
        said = [f"{key}: {self.text(law)}" for key, law in self.growth.items()]
        said += [f"the formula for {key}: {self.text(law)}" for key, law in self.formula.items()]
        return f"<Growth as {self.limit}. {'; '.join(said)}>"


class Ladder:
    """The points on the way to a limit. From one to the next, the value doubles or its distance halves.

    A value of `at` may be formula text in the others. A feature there fixes one parameter that is not there.
    """

    def __init__(
        self, signature: Signature, at: Mapping[str, float | str], along: str, to: float, rungs: int = _RUNGS
    ) -> None:
        self.signature, self.growth = signature, Growth(along, to, dict(at))
        start, doublings = float(at[along]), 2.0 ** np.arange(rungs)
        if math.isinf(to):
            self.scale = (abs(start) if start * to > 0 else 1.0) * doublings
            self.values = np.copysign(self.scale, to)
        else:
            distances = (start - to) / doublings
            distances = distances[np.abs(distances) > _NEAREST * abs(to)]
            self.scale, self.values = 1 / np.abs(distances), to + distances
        self.points = self._points_at(self.values)
        moved = {along} & signature.variables.keys()
        self.keys = [key for key, output in signature.outputs.items() if moved <= set(output.over)]
        """The thresholds that it bears on."""

    def _points_at(self, values: np.ndarray) -> dict[str, np.ndarray]:
        signature, ones = self.signature, np.ones(values.size)
        at: dict[str, Any] = self.growth.at | {self.growth.along: values}
        known = {name: value * ones for name, value in at.items() if not isinstance(value, str)}
        for name, text in at.items():
            if isinstance(text, str):
                known[name] = parse(text).evaluate(known)
        for name in [name for name in known if name in signature.features]:
            feature = signature.features[name]
            free = next(used for used in feature.names if used not in known)
            known[free] = _solved_for(free, feature, known.pop(name), known)
        variable = signature.variables.get(self.growth.along)
        bound = variable and (variable.high if self.growth.to > 0 else variable.low)
        if bound and bound.names:
            room = 2 ** np.ceil(np.log2(np.maximum(_ROOM * np.abs(values / bound.evaluate(known)), 1)))
            for name, parameter in signature.parameters.items():
                if (parameter.capacity or name in bound.names) and not isinstance(at.get(name), str):
                    known[name] = known[name] * room
        whole = [name for name, p in signature.parameters.items() if p.integer] + [*signature.variables]
        return {name: np.rint(column) if name in whole else column for name, column in known.items()}

    def shifted(self, rungs: int) -> "Ladder | None":
        """The same from so many rungs further out, or further in, if that makes sense."""
        along, to, at = self.growth.along, self.growth.to, self.growth.at
        start = self.values[0] * 2.0**rungs if math.isinf(to) else to + (self.values[0] - to) / 2.0**rungs
        other = Ladder(self.signature, at | {along: float(start)}, along, to)
        is_rounded = (other.points.get(along, other.values) != other.values).any()
        return None if is_rounded or other.obstacle() else other

    def obstacle(self) -> tuple[float, str] | None:
        """The value past which the points make no sense, and the condition that they break."""
        # Nearer to a finite limit, a condition such as lam < mu + d fails by its tolerance alone.
        values = self.values if math.isinf(self.growth.to) else self.values[:MOST_RUNGS]
        values = np.append(float(self.growth.at[self.growth.along]), values)
        if not (found := self._first_broken(values)):
            return None
        for _ in range(5):
            values = np.linspace(values[max(found[0] - 1, 0)], values[found[0]], 1024)
            found = self._first_broken(values) or found
        return float(f"{values[found[0]]:.11g}"), found[1]

    def _first_broken(self, values: np.ndarray) -> tuple[int, str] | None:
        points = self._points_at(values)
        holds = {f"the need for a value of {name}": ~np.isnan(column) for name, column in points.items()}
        holds |= {text: Constraint.read(text).holds(points) for text in self.signature.makes_sense_if}
        for item in self.signature.inputs(points):
            for op, end in item.bounds.items():
                # A bound such as `at_most=1000` spares the solver, and is no part of the theory.
                if not (op == "le" and end.value > 1 and item.name in self.signature.parameters):
                    condition = call(op, Formula("name", name=item.name), end)
                    holds[str(condition)] = condition.evaluate(points) > 0
        broken = [(int(np.argmin(ok)), text) for text, ok in holds.items() if not ok.all()]
        return min(broken, key=lambda pair: pair[0], default=None)

    def law(self, values: np.ndarray, noise: float) -> Law:
        """Of the values on its first rungs. Only a level has `noise`."""
        whole = not self.signature.quantity_name
        slip = 1e-10 * abs(self.growth.to) if math.isfinite(self.growth.to) else 0.0  # `obstacle` rounds it.
        law = law_of(self.scale[: values.size], values, noise if whole else 0.0, whole, slip)
        return replace(law, exponent=-law.exponent) if law.exponent and math.isfinite(self.growth.to) else law

    def law_of_formula(self, key: str, formula: Formula) -> Law:
        output = self.signature.outputs[key]
        for op, limit in output.limits.items():
            formula = call(op, formula, limit)
        if has_loop(written_in_full(formula := self.signature.written_out(formula))):
            return self.law(np.array([*self._while_small(formula)]), SAW_TEETH)
        values = formula.evaluate(self.points)
        if np.isnan(values[-1]):
            first = self.values[np.argmax(np.isnan(values))]
            return Law(note=f"it is undefined, or too large to hold, at {self.growth.along} = {first:.6g}")
        if self.values.size == _RUNGS:
            far = formula.evaluate(self._longer.points)
            steps = np.diff(far[_RUNGS - 1 :]) if np.isfinite(far[_RUNGS - 1 :]).all() else np.zeros(1)
            is_steady = (steps * np.sign(steps[0]) > 0).all()
            if is_steady and (law := self._longer.law(np.nan_to_num(far), 0.0)).grows:
                return law
        return self.law(np.nan_to_num(values), 0.0)

    @functools.cached_property
    def _longer(self) -> "Ladder":
        return Ladder(self.signature, self.growth.at, self.growth.along, self.growth.to, _FAR_RUNGS)

    def _while_small(self, formula: Formula) -> Iterator[float]:
        """A derived rule loops over the levels, so it is followed only as far as a solver would be."""
        for place in range(min(self.values.size, MOST_RUNGS)):
            value = float(formula.evaluate({name: column[place] for name, column in self.points.items()}))
            if math.isnan(value):
                return
            yield value
            if abs(value) > _LONGEST_LOOP and place >= FEWEST:
                return


def first_states(signature: Signature, parameters: Mapping[str, float]) -> dict[str, float]:
    """For each variable of a curve, one above its lowest value, at which the action is often forced."""
    states = {}
    for name in dict.fromkeys(name for output in signature.outputs.values() for name in output.over):
        variable = signature.variables[name]
        first = 0.0 if variable.low is None else max(float(variable.low.evaluate(parameters)) + 1, 0.0)
        high = math.inf if variable.high is None else variable.high.evaluate(parameters)
        states[name] = float(np.minimum(first, high))
    return states


def with_formulas(
    growth: Growth, signature: Signature, formulas: Mapping[str, Formula], rounding: str = "nearest"
) -> Growth:
    if rounding == "up":  # A constant is the nearest level.
        formulas = {key: call("add", formula, number(0.5 - 1e-9)) for key, formula in formulas.items()}
    ladder = Ladder(signature, growth.at, growth.along, growth.to)
    return replace(growth, formula={key: ladder.law_of_formula(key, formulas[key]) for key in ladder.keys})


def _solved_for(
    name: str, feature: Formula, wanted: np.ndarray, known: Mapping[str, np.ndarray]
) -> np.ndarray:
    """The positive value of a parameter at which a monotone feature has each wanted value, or NaN."""
    low, high = np.full(wanted.size, 1e-60), np.full(wanted.size, 1e60)
    first = feature.evaluate({**known, name: low}) > wanted
    for _ in range(64):
        middle = np.sqrt(low * high)
        is_before = (feature.evaluate({**known, name: middle}) > wanted) == first
        low, high = np.where(is_before, middle, low), np.where(is_before, high, middle)
    return np.where(np.isclose(feature.evaluate({**known, name: low}), wanted, 1e-12, 0), low, np.nan)
