"""The best rule of the declared form that sees only what it may and keeps the limits.

With phases, hidden variables or limits the optimal policy is no fair rival, and this rule takes its place.
"""

import functools
import math
from dataclasses import replace

import numpy as np

from mdp_sr.forms.answer import Answer
from mdp_sr.forms.controls import Controls
from mdp_sr.forms.costing import Coster, Verdict, charge, extrapolated
from mdp_sr.forms.descent import Descent, Trial
from mdp_sr.forms.form import EXACT, FORCED, KINDS, LOWER, OFFSETS, UPPER, Levels, rising
from mdp_sr.forms.solution import Curve, Solution
from mdp_sr.models import Model, model_of, outputs_of
from mdp_sr.runtime import InputError
from mdp_sr.solver.bound import least_cost
from mdp_sr.solver.methods import Method
from mdp_sr.solver.phases import durations_of
from mdp_sr.solver.space import MAX_STATES, Box, Side, Space, box_text, space_of
from mdp_sr.solver.widening import settled_optimum

LOCAL = "is a local optimum: no step at one or two of its points does better"
_VISITED, _MOST_POINTS = 1e-6, 48
"""The points of a curve that are improved one by one: the share of the time in each, and their number."""
_NOISE = 1e-9
MOST_DOUBT = 5e-3
_WASTE = 0.5
"""Past a limit's edge the cost may be flat. A search counts each per cent of needless margin as this E_r."""


def is_restricted(instance: Model) -> bool:
    hides = any(variable.hidden for variable in instance.variables.values())
    return bool(instance.subject_to or hides or durations_of(instance))


def best_rule(instance: Model, method: Method, most_states: float) -> Solution:
    search = _Search(instance, method, min(most_states, MAX_STATES))
    search.descend()
    return search.solution()


def all_seeing_cost(instance: Model, solution: Solution) -> float:
    """The least cost of any policy that sees everything and keeps the limits; NaN if it is not confirmed."""
    coster, source = Coster(instance, solution.box), space_of(solution.box)

    class Stage:
        def __init__(self, box: Box, previous: object) -> None:
            self.system = system = Controls(instance, box)
            self.optimum = least_cost(
                system, system.decisions(coster.spread(solution.levels, source, system))
            )

        def hidden_sides(self) -> set[Side]:
            return set()

        def confirmed_by(self, wide: object) -> bool:
            return True

    costs = []
    for system in coster.systems:
        confirmed, wide = settled_optimum(instance, Stage, first=system.space.box)
        costs.append(wide.optimum.outcome.cost if confirmed else math.nan)
    return float(np.minimum(extrapolated(costs), solution.cost))


def shares_of(coster: Coster, verdict: Verdict, source: Space, key: str) -> np.ndarray:
    """The share of the time that a rule spends in each row of a formula, over the visible variables."""
    system, chosen, outcome = verdict.finest[2:]
    form = system.forms[key]
    shares = form.problem.where_decided(form.decision, chosen, outcome.probability)[form.cells].sum(axis=1)
    count = math.prod(source.axes[name].size for name in coster.instance.thresholds[key].over)
    return np.bincount(coster.rows_in(source, system, key), shares, count)


class _Search:
    """It starts from the optimum with exponential times and no limit. All levels lie in one vector."""

    def __init__(self, instance: Model, method: Method, most_states: float) -> None:
        self._instance, self._outputs, self._most_states = (
            instance,
            outputs_of(model_of(instance)),
            most_states,
        )
        confirmed, wide = settled_optimum(instance, functools.partial(Answer, instance, method), most_states)
        answer = confirmed or wide
        box = answer.system.space.box
        # A box on which nothing settled is large, and no guide.
        self._coster = Coster(instance, box if confirmed else (), most_states)
        self._space = space_of(self._coster.box)
        levels = {}
        for key, reading in answer.readings.items():
            rows = self._coster.rows_in(self._space, answer.system, key)
            weights = reading.probability + 1e-200
            levels[key] = np.bincount(rows, weights * reading.level) / np.bincount(rows, weights)
        self._start_from(levels)

    def _start_from(self, levels: Levels) -> None:
        owners = np.repeat(list(self._outputs), [levels[key].size for key in self._outputs])
        self._shifts = {key: (owners == key).astype(np.int64) for key in self._outputs}
        start = np.rint(np.concatenate([levels[key] for key in self._outputs])).astype(np.int64)
        self._descent = Descent(self._trial, start)

    def _levels(self, point: np.ndarray) -> Levels:
        return {key: point[shift > 0] * 1.0 for key, shift in self._shifts.items()}

    def _verdict(self, point: np.ndarray, confirm: bool = False) -> Verdict:
        return self._coster.of_levels(self._levels(point), self._space, confirm=confirm)

    def _trial(self, point: np.ndarray) -> Trial:
        self._coster.keep_boxes(verdict := self._verdict(point))
        return Trial(verdict.cost, verdict.misses, _NOISE * verdict.gross_cost)

    def descend(self) -> None:
        self._descent.shift(list(self._shifts.values()))
        while self._descent.point.size > 1:
            self._cover_box()
            verdict = self._verdict(self._descent.point)
            steps = [self._steps(key, self._visited(key, verdict)[0]) for key in self._outputs]
            if not self._descent.reshape(np.vstack(steps)):
                self._descent.shift(list(self._shifts.values()))
                if verdict.cost == self._verdict(self._descent.point).cost:
                    break
        for key, over in self._outputs.items():
            if not over and not self._descent.at().violation:
                self._descent.tighten(self._shifts[key])

    def _cover_box(self) -> None:
        """Give the curves a point for each state that the search has come to."""
        old, new = self._space, space_of(self._coster.box)
        if any(old.axes[name] != new.axes[name] for over in self._outputs.values() for name in over):
            levels, self._space = self._levels(self._descent.point), new
            self._start_from({k: levels[k][old.nearest_rows(new.grid(o))] for k, o in self._outputs.items()})

    def _visited(self, key: str, verdict: Verdict) -> tuple[np.ndarray, np.ndarray]:
        shares = shares_of(self._coster, verdict, self._space, key)
        likeliest = np.argsort(-shares, kind="stable")[:_MOST_POINTS]
        rows = np.sort(likeliest[: max(np.count_nonzero(shares > _VISITED), 1)])
        return rows, shares[rows]

    def _steps(self, key: str, rows: np.ndarray) -> np.ndarray:
        places = np.flatnonzero(self._shifts[key])[rows]
        return (places[:, None] == np.arange(self._descent.point.size)).astype(np.int64)

    def solution(self) -> Solution:
        point = self._descent.point
        verdict, levels = self._verdict(point, confirm=True), self._levels(point)
        box = box_text(verdict.finest.system.space.box)
        if verdict.converged and verdict.miss > 0:
            raise InputError(self._out_of_reach(verdict, levels))
        notes = [f"the rule {LOCAL}"] if point.size > 1 else []
        if not verdict.converged:
            notes = [
                f"the cost of the best rule found had not settled at {box}, so the result is not exact; "
                "the system may be unstable, or need more states than fit: check its load"
            ]
        elif verdict.doubt > MOST_DOUBT:
            notes.append(f"a nearly fixed time is extrapolated, and may be off by {100 * verdict.doubt:.2g}%")
        solution = Solution(
            cost=verdict.cost,
            converged=verdict.converged,
            error_bound=verdict.doubt * verdict.gross_cost if verdict.converged else math.inf,
            iterations=self._descent.trials,
            measures=verdict.measures,
            exceptions=[],
            threshold_cost=verdict.cost,
            notes=notes,
            gross_cost=verdict.gross_cost,
            box=self._space.box if any(self._outputs.values()) else self._coster.box,
            levels=levels,
            curves={},
            states=verdict.finest.system.space.size,
            restricted=True,
        )
        with np.errstate(invalid="ignore"):  # An unstable rule's cost is infinite.
            return replace(solution, curves={key: self._curve(key, verdict, solution) for key in levels})

    def _out_of_reach(self, verdict: Verdict, levels: Levels) -> str:
        instance = self._instance
        limit = instance.declared_limits()[int(np.argmax(verdict.misses))]
        single = not any(self._outputs.values()) and len(levels) == 1
        others = " together with the other limits" * (verdict.misses.size > 1)
        return (
            f"{instance!r}: no {'value of ' + ', '.join(levels) if single else 'rule that was tried'} keeps "
            f"the limit {limit}{others}. The nearest gives {verdict.measures[limit.measure]:.4g}, against a "
            f"bound of {float(limit.bound.evaluate(instance.values)):.4g}: loosen the limit, or add capacity"
        )

    def _curve(self, key: str, verdict: Verdict, solution: Solution) -> Curve:
        descent, shift = self._descent, self._shifts[key]
        (rows, shares), here = self._visited(key, verdict), descent.at()
        level, steps = solution.levels[key][rows], self._steps(key, rows)
        down, up = (
            np.array([descent.at(sign * step).cost - here.cost for step in steps]).clip(max=1e100)
            for sign in (-1, 1)
        )
        slope, bend = (up - down) / 2, (up + down) / 2
        free_up, free_down = np.abs(up) <= here.noise, np.abs(down) <= here.noise
        kind = np.select([free_up & free_down, free_up, free_down], [FORCED, LOWER, UPPER], EXACT)
        gap = np.where(kind == EXACT, np.clip(-slope / (2 * bend + 1e-300), -0.49, 0.49), 0.0)

        trials = [descent.at(offset * shift) for offset in OFFSETS]
        prices = np.array([trial.cost - here.cost for trial in trials])
        prices += charge(np.array([trial.misses.max(initial=0) for trial in trials])) / solution.per_cent
        for side in (-1, 1):
            if math.isfinite((past := descent.at(side * shift)).cost) and past.violation:
                kind, gap = (
                    np.full(rows.size, EXACT),
                    np.full(rows.size, side * (_crossing(here, past) - 0.5)),
                )
                margin = np.maximum(-side * OFFSETS, 0) / max(
                    np.average(np.abs(level), weights=shares + 1e-300), 1
                )
                prices += _WASTE * 100 * margin / solution.per_cent
        # A shift of the whole curve is exact, and is split among its points as single steps suggest.
        parts = np.abs(slope[:, None] * OFFSETS + bend[:, None] * OFFSETS**2) + 1e-300
        table = np.nan_to_num(prices, nan=np.inf, posinf=np.inf) * (parts / parts.sum(axis=0))
        over = {name: values[rows] for name, values in self._space.grid(self._outputs[key]).items()}
        whole, found = level.astype(int), self._is_taken(key, verdict)[rows]
        return Curve(over, whole, np.array(KINDS)[kind], level + gap, found, shares, whole, rising(table))

    def _is_taken(self, key: str, verdict: Verdict) -> np.ndarray:
        system, chosen, _ = verdict.finest[2:]
        form = system.forms[key]
        taken = np.isin(chosen[form.decision][form.cells], form.options).any(axis=1)
        rows = self._coster.rows_in(self._space, system, key)
        return np.bincount(rows, taken, np.count_nonzero(self._shifts[key])) > 0


def _crossing(kept: Trial, missed: Trial) -> float:
    """The share of the step between two rules at which a measure reaches its bound."""
    tightest = np.argmax(missed.misses)
    before, after = kept.misses[tightest], missed.misses[tightest]
    if before > -1:  # A tail falls by a constant factor.
        before, after = math.log1p(before), math.log1p(after)
    return float(np.clip(before / (before - after), 0.01, 0.99))
