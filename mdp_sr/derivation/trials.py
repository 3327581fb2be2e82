"""A derived rule on a sample of instances: which explicit formula is the rule, and whether all is right."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from mdp_sr.derivation.algebra import Budget, OutOfReach
from mdp_sr.derivation.chain import COST, Layout
from mdp_sr.derivation.checking import HIGHEST_LEVEL, Checker, Instance
from mdp_sr.formula import Formula, call, name, number
from mdp_sr.formula.logic import domain_of, poles_of
from mdp_sr.formula.operators import COMPARISONS
from mdp_sr.formula.units import parse_unit

_CHECKS, _LEAST_CHECKS, _WORK = 20, 4, 600
"""In the design and again outside it: so many instances, but the least once so many states were solved."""
_MOST_DOUBTS, _LEVELS_SEEN = 16, 40
_REFEREED = 5
"""So many of the instances that a condition would exclude are asked whether they fail too."""
_STEPS = np.array([*range(40), 48, 64, 96, 128, 256, 512, 1024])
_PRECISION, _TIE = 1e-8, 1e-5
Rule = Mapping[str, Formula]


def words_for(instance: Mapping[str, float]) -> str:
    return ", ".join(f"{key}={value:.6g}" for key, value in instance.items())


def _at(row: int, levels: Mapping[str, np.ndarray]) -> dict[str, float]:
    return {key: float(column[row]) for key, column in levels.items()}


class Trials:
    """The first instances are the design's own, and the others lie around it."""

    def __init__(
        self, layout: Layout, check: Checker, own: list[Instance], others: list[Instance], budget: Budget
    ) -> None:
        self._layout, self._check, self._budget = layout, check, budget
        self.instances, self.inside, parameters = own + others, len(own), layout.model.parameters
        self.columns = {key: np.array([row[key] for row in self.instances], float) for key in parameters}
        self.limits: list[Formula] = []
        """Conditions that the whole design meets, and off which the rule was found to fail."""
        self.fails_at: Instance | None = None
        """One outside the design that no condition explains."""
        self._values: dict[Formula, np.ndarray] = {}
        self._orders = [
            condition
            for (a, one), (b, other) in itertools.permutations(parameters.items(), 2)
            if one.unit and other.unit and parse_unit(one.unit) == parse_unit(other.unit)
            if self.holds(condition := call("lt", name(a), name(b)))[: self.inside].all()
        ]

    def values(self, formula: Formula, **more: Any) -> np.ndarray:
        return self._layout.signature.written_out(formula).evaluate(self.columns | more)

    def holds(self, *conditions: Formula) -> np.ndarray:
        everywhere = np.ones(len(self.instances), bool)
        return np.all([everywhere, *(self.values(c) == 1 for c in conditions)], axis=0)

    def levels(self, key: str, formula: Formula, nudge: float = 0) -> np.ndarray:
        signature = self._layout.signature
        if formula not in self._values:
            self._values[formula] = self.values(formula)
        level = signature.outputs[key].level(name("<value>"), "nearest", signature)
        return self.values(level, **{"<value>": self._values[formula] + nudge})

    def levels_of(self, rule: Rule, nudge: float = 0) -> dict[str, np.ndarray]:
        return {key: self.levels(key, formula, nudge) for key, formula in rule.items()}

    def is_always(self, key: str, formula: Formula, level: Formula, where: Sequence[Formula]) -> bool:
        return bool((self.levels(key, formula) == self.values(level))[self.holds(*where)].all())

    def _is_optimal(self, row: int, levels: Mapping[str, np.ndarray]) -> bool:
        if self._budget.passed:
            raise OutOfReach("the time ran out")
        own = _at(row, levels)
        is_small = all(abs(level) <= HIGHEST_LEVEL for level in own.values())  # Nor is it NaN.
        return is_small and self._check(self.instances[row], own).is_optimal

    def explicit(
        self, key: str, candidates: Sequence[Formula], levels: Mapping[str, np.ndarray]
    ) -> Formula | None:
        """The one that needs the fewest limits to give the rule's `levels`, or others as good."""
        found = []
        for formula in candidates:
            own = self.levels(key, formula)
            if np.mean(own[: self.inside] == levels[key][: self.inside]) < 0.5:
                continue
            reasons, limits = self.signs(formula), []
            is_huge = np.minimum(abs(own), abs(levels[key])) > HIGHEST_LEVEL
            doubts, seen = (own != levels[key]) & ~is_huge & self.holds(*self.limits), set[str]()
            for row in np.flatnonzero(doubts).tolist():
                if not doubts[row] or (kind := str((own[row], levels[key][row]))) in seen:
                    continue
                if len(seen) < _MOST_DOUBTS and self._is_optimal(row, {**levels, key: own}):
                    seen.add(kind)
                elif reason := self.reason(row, (own != levels[key]).__getitem__, reasons):
                    limits.append(reason)
                    doubts &= self.holds(reason)
                else:
                    break
            else:
                found.append((formula, limits))
        if not found:
            return None
        formula, limits = min(found, key=lambda pair: (len(pair[1]), pair[0].size))
        self.limits += limits
        return formula

    def signs(self, formula: Formula) -> list[Formula]:
        """Of its divisors and its domain, those that are the same all over the design."""
        signs = [call(op, pole, number(0)) for pole in poles_of(formula) for op in ("gt", "lt")]
        signs += [part for part in domain_of(formula).nodes() if part.op in COMPARISONS]
        return [sign for sign in signs if self.holds(sign)[: self.inside].all()]

    def reason(self, row: int, fails: Callable[[int], bool], signs: Sequence[Formula] = ()) -> Formula | None:
        """Of the conditions that an instance breaks, the one that excludes the fewest others.

        It is one of `signs`, or an order of two parameters in one unit, off which most instances fail.
        """
        masks = {reason: mask for reason in (*self._orders, *signs) if not (mask := self.holds(reason))[row]}
        for reason in sorted(masks, key=lambda reason: -masks[reason].sum()):
            rows = np.flatnonzero(~masks[reason] & self.holds(*self.limits))[:_REFEREED].tolist()
            if reason in signs or 2 * sum(map(fails, rows)) > len(rows):
                return reason
        return None

    def beaten(self, rule: Rule, cost: Formula) -> int | None:
        """The first instance at which other levels cost less, and that no new limit explains.

        Doubles compare the levels near each end and near the rule's own, and exact arithmetic confirms it.
        """
        signature, levels = self._layout.signature, self.levels_of(rule)
        axes, steps = [], _STEPS if len(rule) == 1 else _STEPS[:8]
        for key, own in levels.items():
            ends = signature.outputs[key].limits
            low = self.values(ends["max"]) if "max" in ends else 0 * own - steps[-1] // 2
            tried = [own + step for step in range(-2, 3)] + [low + step for step in steps]
            if len(rule) == 1 and "max" not in ends:
                tried += [0 * own + step - 20 for step in range(40)]
            tried += [self.values(ends["min"])] if "min" in ends else []
            axes.append(self.values(signature.outputs[key].level(name(key), "up", signature), **{key: tried}))
        grid = dict(zip(rule, np.array(list(itertools.product(*axes))).swapaxes(0, 1), strict=True))
        costs, own = np.nan_to_num(self.values(cost, **grid), nan=np.inf), self.values(cost, **levels)
        with np.errstate(all="ignore"):
            is_beaten = costs.min(axis=0) < own - _PRECISION * abs(own) - 1e-12
        doubts = 0
        for row in np.flatnonzero(is_beaten).tolist():
            if doubts == _REFEREED or not self.holds(*self.limits)[row]:
                continue
            best = {key: float(column[costs[:, row].argmin(), row]) for key, column in grid.items()}
            least = self._exact_cost(row, best, costs[:, row].min())
            if not least < self._exact_cost(row, _at(row, levels), own[row]):
                doubts += 1
            elif reason := self.reason(row, is_beaten.__getitem__):
                self.limits.append(reason)
            else:
                return row
        return None

    def _exact_cost(self, row: int, levels: Mapping[str, float], otherwise: float) -> float:
        if max(map(abs, levels.values())) > _STEPS[-1]:
            return otherwise
        return self._check(self.instances[row], levels).totals.get(COST, math.nan)

    def failure(self, row: int) -> Instance:
        """The instance, unless it is the design's own."""
        if row < self.inside:
            place = words_for(self.instances[row])
            raise OutOfReach(f"the threshold rule that it gives is not optimal at {place}")
        return self.instances[row]

    def agrees(self, key: str, formula: Formula, rule: Formula) -> bool:
        """Whether it is defined on most instances, and gives the rule's level wherever it is, ties aside."""
        own, value, levels = self.levels(key, formula), self.values(formula), self.levels(key, rule)
        is_huge = np.minimum(abs(own), abs(levels)) > HIGHEST_LEVEL
        is_same = (own == levels) | (abs(abs(value - levels) - 0.5) < _TIE) | is_huge
        is_defined = np.isnan(own[: self.inside]).mean() < 0.5
        return bool(is_defined and (is_same | np.isnan(own))[self.holds(*self.limits)].all())

    def evidence(self, rule: Rule, totals: Rule, excused: Callable[..., bool]) -> dict[str, Any]:
        """How many instances passed in the design and outside it, and one outside where the rule failed.

        One that is `excused`, at its levels, neither passes nor fails.
        """
        levels, counts = self.levels_of(rule), []
        is_small = np.all([abs(column) <= HIGHEST_LEVEL for column in levels.values()], axis=0)
        if (gaps := np.isnan(sum(levels.values())) & self.holds(*self.limits))[: self.inside].any():
            raise OutOfReach(f"its rule overflows at {words_for(self.instances[gaps.argmax()])}")

        def fails(row: int) -> bool:
            return is_small[row] and not self._optimum_near(row, rule, levels)

        for rows in (range(self.inside), range(self.inside, len(self.instances))):
            count, start = 0, self._check.work
            for row in rows:
                if count >= (_CHECKS if self._check.work - start < _WORK else _LEAST_CHECKS):
                    break
                if not (is_small[row] and self.holds(*self.limits)[row]):
                    continue
                if own := self._optimum_near(row, rule, levels):
                    self.compare(self.instances[row], own, totals, strict=row < self.inside)
                    count += 1
                elif (self.fails_at and row >= self.inside) or excused(self.instances[row], _at(row, levels)):
                    continue
                elif reason := self.reason(row, fails):
                    self.limits.append(reason)
                else:
                    self.fails_at = self.failure(row)
            counts.append(count)
        if not counts[0]:
            raise OutOfReach(
                f"its thresholds are above {HIGHEST_LEVEL:,} all over its design, too high to check"
            )
        claim = "is optimal among all policies"
        claim += " within the threshold's limits" if self._layout.limited else ""
        if self._layout.model.subject_to:
            claim = "keeps the limit, and no neighbouring threshold does better,"
        text = [
            f"Checked on a sample, in rational arithmetic: the rule {claim} at {counts[0]} instances of the "
            f"design and {counts[1]} outside it."
        ]
        if failure := self.fails_at:
            text.append(f"It is kept to the design, since it is not optimal at {words_for(failure)}.")
        return {
            "kind": "sample",
            "instances": counts[0],
            "outside": counts[1],
            "fails_at": failure,
            "text": text,
        }

    def is_monotone(self, key: str, index: Formula, rule: Rule) -> bool:
        """On the design's instances, over the levels around the threshold."""
        signature, levels = self._layout.signature, self.levels_of(rule)
        levels = {other: np.where(abs(own) <= HIGHEST_LEVEL, own, np.nan) for other, own in levels.items()}
        around = levels[key] + np.arange(-_LEVELS_SEEN, _LEVELS_SEEN + 1)[:, None]
        kept = self.values(signature.outputs[key].level(name(key), "nearest", signature), **{key: around})
        values = self.values(index, **levels | {key: kept})[:, : self.inside]
        steps = np.diff(values, axis=0) / np.maximum(abs(values[1:]), 1e-300)
        return not ((steps > _PRECISION).any() and (steps < -_PRECISION).any())

    def _optimum_near(
        self, row: int, rule: Rule, levels: Mapping[str, np.ndarray]
    ) -> dict[str, float] | None:
        """The rule's levels if they are optimal. Doubles cannot break a tie, so a neighbour may do."""
        for nudge in (0, -_TIE, _TIE):
            if nudge:
                levels = self.levels_of(rule, nudge)
            if self._is_optimal(row, levels):
                return _at(row, levels)
        return None

    def compare(
        self, instance: Instance, levels: Mapping[str, float], totals: Rule, strict: bool = True
    ) -> None:
        """The formulas in doubles, against the exact numbers. Unless `strict`, they may overflow."""
        result = self._check(instance, levels)
        for key, exact in result.totals.items():
            if key in totals and not math.isnan(exact):
                found = float(totals[key].evaluate({**result.instance, **levels}))
                is_close = math.isclose(found, exact, rel_tol=_PRECISION, abs_tol=1e-150 if exact else 1e-12)
                if not is_close and (strict or not math.isnan(found)):
                    raise OutOfReach(
                        f"the formula for {'its cost' if key == COST else key} gives {found:.10g} and not "
                        f"{exact:.10g} at {words_for({**instance, **levels})}"
                    )
