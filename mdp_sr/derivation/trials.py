"""A derived rule on a sample of instances: which explicit formula is the rule, and whether all is right."""

import itertools
import math
from collections.abc import Mapping, Sequence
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
_PRECISION, _TIE = 1e-8, 1e-5
Rule = Mapping[str, Formula]


def words_for(instance: Mapping[str, float]) -> str:
    return ", ".join(f"{key}={value:.6g}" for key, value in instance.items())


class Trials:
    """The first instances are the design's own, and the others lie around it."""

    def __init__(
        self, layout: Layout, check: Checker, own: list[Instance], others: list[Instance], budget: Budget
    ) -> None:
        self._layout, self._check, self._budget = layout, check, budget
        self.instances, self.inside = instances, inside = own + others, len(own)
        self.columns = {
            key: np.array([row[key] for row in instances], float) for key in layout.model.parameters
        }
        self.limits: list[Formula] = []
        """Conditions that the whole design meets, and off which the rule was found to fail."""
        self._values: dict[Formula, np.ndarray] = {}
        self._orders = [
            condition
            for (a, one), (b, other) in itertools.permutations(layout.model.parameters.items(), 2)
            if parse_unit(one.unit) == parse_unit(other.unit) and one.integer == other.integer
            if self.holds(condition := call("lt", name(a), name(b)))[:inside].all()
        ]

    def values(self, formula: Formula, **more: Any) -> np.ndarray:
        return self._layout.signature.written_out(formula).evaluate(self.columns | more)

    def holds(self, *conditions: Formula) -> np.ndarray:
        return np.all(
            [np.ones(len(self.instances), bool), *(self.values(c) == 1 for c in conditions)], axis=0
        )

    def levels(self, key: str, formula: Formula, nudge: float = 0) -> np.ndarray:
        signature = self._layout.signature
        if formula not in self._values:
            self._values[formula] = self.values(formula)
        level = signature.outputs[key].level(name("<value>"), "nearest", signature)
        return self.values(level, **{"<value>": self._values[formula] + nudge})

    def _is_optimal(self, row: int, levels: Mapping[str, np.ndarray]) -> bool:
        if self._budget.passed:
            raise OutOfReach("the time ran out")
        own = {key: float(column[row]) for key, column in levels.items()}
        if any(map(math.isnan, own.values())):
            return False
        return (
            max(map(abs, own.values())) <= HIGHEST_LEVEL and self._check(self.instances[row], own).is_optimal
        )

    def explicit(
        self, key: str, candidates: Sequence[Formula], levels: Mapping[str, np.ndarray]
    ) -> Formula | None:
        """The one that needs the fewest limits to give the rule's `levels`, or others as good."""
        found = []
        for formula in candidates:
            own = self.levels(key, formula)
            if np.mean(own[: self.inside] == levels[key][: self.inside]) < 0.5:
                continue
            signs = [call(op, pole, number(0)) for pole in poles_of(formula) for op in ("gt", "lt")]
            signs += [part for part in domain_of(formula).nodes() if part.op in COMPARISONS]
            reasons, limits = [c for c in (*self._orders, *signs) if self.holds(c)[: self.inside].all()], []
            is_huge = np.minimum(abs(own), abs(levels[key])) > HIGHEST_LEVEL
            doubts, seen = (own != levels[key]) & ~is_huge & self.holds(*self.limits), set[str]()
            for row in np.flatnonzero(doubts).tolist():
                if not doubts[row] or (kind := str((own[row], levels[key][row]))) in seen:
                    continue
                if len(seen) < _MOST_DOUBTS and self._is_optimal(row, {**levels, key: own}):
                    seen.add(kind)
                elif reason := self._reason(row, reasons):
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

    def _reason(self, row: int, reasons: Sequence[Formula]) -> Formula | None:
        """Of the conditions that an instance breaks, the one that excludes the fewest others."""
        masks = {reason: mask for reason in reasons if not (mask := self.holds(reason))[row]}
        return max(masks, key=lambda reason: masks[reason].sum(), default=None)

    def agrees(self, key: str, formula: Formula, levels: np.ndarray) -> bool:
        """Whether it is defined on most instances, and gives these levels wherever it is, ties aside."""
        own, value = self.levels(key, formula), self.values(formula)
        is_same = (own == levels) | (abs(abs(value - levels) - 0.5) < _TIE) | (abs(levels) > HIGHEST_LEVEL)
        return bool(
            np.isnan(own[: self.inside]).mean() < 0.5
            and (is_same | np.isnan(own))[self.holds(*self.limits)].all()
        )

    def evidence(self, rule: Rule, totals: Rule) -> dict[str, Any]:
        """How many instances passed in the design and outside it, and one outside where the rule failed."""
        levels, counts, failure = {key: self.levels(key, f) for key, f in rule.items()}, [], None
        is_small = ~np.any([abs(column) > HIGHEST_LEVEL for column in levels.values()], axis=0)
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
                elif row < self.inside:
                    raise OutOfReach(
                        f"the threshold rule that it gives is not optimal at {words_for(self.instances[row])}"
                    )
                elif reason := self._reason(row, self._orders):
                    self.limits.append(reason)
                else:
                    failure = failure or self.instances[row]
            counts.append(count)
        if not counts[0]:
            raise OutOfReach(
                f"its thresholds are above {HIGHEST_LEVEL:,} all over its design, too high to check"
            )
        claim = "is optimal among all policies"
        if self._layout.model.subject_to:
            claim = "keeps the limit, and no neighbouring threshold does better,"
        text = [
            f"Checked on a sample, in rational arithmetic: the rule {claim} at {counts[0]} instances of the "
            f"design and {counts[1]} outside it."
        ]
        if failure:
            text.append(f"Outside the design it is not always optimal: it fails at {words_for(failure)}.")
        return {
            "kind": "sample",
            "instances": counts[0],
            "outside": counts[1],
            "fails_at": failure,
            "text": text,
        }

    def is_monotone(self, key: str, index: Formula, rule: Rule) -> bool:
        """On the design's instances, over the levels around the threshold."""
        signature, levels = (
            self._layout.signature,
            {other: self.levels(other, f) for other, f in rule.items()},
        )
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
                levels = {key: self.levels(key, f, nudge) for key, f in rule.items()}
            if self._is_optimal(row, levels):
                return {key: float(column[row]) for key, column in levels.items()}
        return None

    def compare(
        self, instance: Instance, levels: Mapping[str, float], totals: Rule, strict: bool = True
    ) -> None:
        """The formulas in doubles, against the exact numbers. Unless `strict`, they may overflow."""
        result = self._check(instance, levels)
        for key, exact in result.totals.items():
            if key in totals and not math.isnan(exact):
                found = float(totals[key].evaluate({**result.instance, **levels}))
                if not math.isclose(
                    found, exact, rel_tol=_PRECISION, abs_tol=1e-290 if exact else 1e-12
                ) and (strict or not math.isnan(found)):
                    raise OutOfReach(
                        f"the formula for {'its cost' if key == COST else key} gives {found:.10g} and not "
                        f"{exact:.10g} at {words_for({**instance, **levels})}"
                    )
