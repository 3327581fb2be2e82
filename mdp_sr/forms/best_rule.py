"""The best rule of the declared form that sees only what it may and keeps the limits.

With phases, hidden variables or limits the optimal policy is no fair rival, and this rule takes its place.
"""

import copy
import functools
import math
from dataclasses import replace

import numpy as np

from mdp_sr.forms.controls import Controls
from mdp_sr.forms.costing import MOST_DOUBT, PolicyCost, PolicyEvaluator, charge, extrapolated
from mdp_sr.forms.descent import Trial
from mdp_sr.forms.form import BLURRED, EXACT, FORCED, KINDS, LOWER, OFFSETS, UPPER, Curve, rising
from mdp_sr.forms.level_search import BRIEF_WORK, FEW, FULL_WORK, LevelSearch
from mdp_sr.forms.optimal_levels import OptimalLevels
from mdp_sr.forms.solution import Solution
from mdp_sr.models import Argument, Model, Threshold
from mdp_sr.models.model import with_curve_variables
from mdp_sr.runtime import UnsolvableError
from mdp_sr.solver.bound import Relaxed
from mdp_sr.solver.methods import Method
from mdp_sr.solver.phases import durations_of
from mdp_sr.solver.space import (
    MAX_STATES,
    Truncation,
    first_truncation,
    space_of,
    state_count,
    truncation_text,
)
from mdp_sr.solver.unit_check import check_units
from mdp_sr.solver.widening import settled_optimum

_WASTE = 0.5
"""Past a limit's edge the cost may be flat. A search counts each per cent of needless margin as this E_r."""


def is_restricted(instance: Model) -> bool:
    hides = any(variable.hidden for variable in instance.variables.values())
    return bool(instance.subject_to or hides or durations_of(instance))


def best_rule(
    instance: Model, method: Method, most_states: float, priced: bool = False, most_work: float = FULL_WORK
) -> Solution:
    search = _started(instance, method, min(most_states, MAX_STATES)).run(most_work)
    costed, levels = search.confirmed(), search.levels
    if costed.converged and costed.miss > 0:
        raise UnsolvableError(_out_of_reach(search, costed))
    notes = []
    if not costed.converged:
        widest = truncation_text(costed.finest.system.space.truncation)
        notes.append(
            f"the cost of the best rule found had not settled at {widest}, so the result is not exact; "
            "the system may be unstable, or need more states than fit: check its load"
        )
    elif costed.doubt > MOST_DOUBT:
        notes.append(f"a nearly fixed time is extrapolated, and may be off by {100 * costed.doubt:.2g}%")
    solution = Solution(
        cost=costed.cost,
        converged=costed.converged,
        error_bound=costed.doubt * costed.gross_cost + search.gap if costed.converged else math.inf,
        iterations=len(search.descent.known),
        measures=costed.measures,
        exceptions=[],
        threshold_cost=costed.cost,
        notes=notes + _unproven(search) if costed.converged else notes,
        gross_cost=costed.gross_cost,
        truncation=search.space.truncation
        if any(part.over for part in instance.thresholds.values())
        else search.evaluator.truncation,
        levels=levels,
        curves={},
        states=costed.finest.system.space.size,
        restricted=True,
    )
    return replace(solution, curves=_curves(search, costed, solution.per_cent, priced))


def _started(instance: Model, method: Method, most_states: float) -> LevelSearch:
    """From the optimum with exponential times. Under limits it is a rough one, as it may be unstable."""
    solve_on, truncation = functools.partial(OptimalLevels, instance, method), Truncation()
    if instance.subject_to and state_count(first_truncation(instance)) <= most_states:
        check_units(instance)
        start = solve_on(first_truncation(instance), None)
        if sum(level.size for level in start.levels.values()) > FEW:  # So many cannot walk to the limit.
            start.optimal = start.system.read(Relaxed(start.system, start.optimum.chosen).optimum)
    else:
        confirmed, wide = settled_optimum(instance, solve_on, most_states)
        start = confirmed or wide
        # Looking for a threshold that is not there has made the truncation far longer than any rule needs.
        if confirmed and not any(curve.beyond.all() for curve in start.optimal.values()):
            truncation = start.system.space.truncation
    evaluator, levels = PolicyEvaluator(instance, truncation, most_states), {}
    for key, curve in start.optimal.items():
        form = evaluator.systems[0].forms[key]
        level = curve.level if truncation else np.where(curve.beyond, form.first_guess(), curve.level)
        levels[key] = level[form.rows_in(start.system.space)]
    return LevelSearch(evaluator, levels, space_of(evaluator.truncation))


def best_of_its_form(optimum: Solution, wide: OptimalLevels, priced: bool) -> Solution:
    """An optimum that is not of the declared form, with the best levels in place of those read from it."""
    system, notes = wide.system, []
    # A poor rule can need a far larger truncation than the optimum.
    evaluator = PolicyEvaluator(system.instance, system.space.truncation, max(4 * system.space.size, 200_000))
    search = LevelSearch(evaluator, wide.levels, system.space)
    read, few = search.descent.best, search.descent.point.size <= FEW
    if read.cost - optimum.cost > 100 * read.noise:
        notes = _unproven(search.run(FULL_WORK if few else 3 * BRIEF_WORK))
    costed, levels = search.confirmed(), search.levels
    if search.descent.best is not read or (few and search.gap < math.inf):
        curves = _curves(search, costed, optimum.per_cent, priced)
        truncation = (
            search.space.truncation if any(curve.over for curve in curves.values()) else optimum.truncation
        )
        optimum = replace(optimum, levels=levels, curves=curves, truncation=truncation)
    doubt = "" if costed.converged else " (not confirmed)"
    note = (
        f"the optimal policy is not of the declared threshold form; see {'; '.join(optimum.exceptions[:3])}. "
        f"The nearest threshold policy costs {costed.cost:.10g}{doubt}, against {optimum.cost:.10g}"
    )
    return replace(optimum, threshold_cost=costed.cost, notes=[note, *optimum.notes, *notes])


def best_fixed_levels(instance: Model, solution: Solution) -> LevelSearch:
    """The search in which every level is a number, and none a curve. It starts from the curves' means."""
    fixed, levels = copy.copy(instance), {}
    declared = {
        key: replace(part, over=()) if isinstance(part, Threshold) else Argument(part.action)
        for key, part in instance.thresholds.items()
    }
    vars(fixed)["thresholds"] = with_curve_variables(declared, instance.variables)
    for key, curve in solution.curves.items():
        weights = (curve.probability + 1e-12) * np.where(curve.kind == "forced", 1e-12, 1.0)
        levels[key] = np.array([np.average(curve.level, weights=weights) if weights.size else 0])
    return LevelSearch(
        PolicyEvaluator(fixed, solution.truncation), levels, space_of(solution.truncation)
    ).run()


def all_seeing_cost(instance: Model, solution: Solution) -> float:
    """The least cost of any policy that sees everything and keeps the limits; NaN if it is not confirmed."""

    def solve_on(truncation: Truncation, before: object) -> Relaxed:
        system = Controls(instance, truncation)
        return Relaxed(system, system.carried(solution.levels, space_of(solution.truncation)))

    costs = []
    # The search has been far past the best rule, so its truncation is needlessly dear.
    best = PolicyEvaluator(instance).of_levels(solution.levels, space_of(solution.truncation), confirm=False)
    for costing in best.costings:
        confirmed, wide = settled_optimum(instance, solve_on, first=costing.system.space.truncation)
        costs.append(wide.optimum.outcome.cost if confirmed else math.nan)
    return float(np.minimum(extrapolated(costs), solution.cost))


def _unproven(search: LevelSearch) -> list[str]:
    """A curve seldom closes its gap, so there it is only a figure of the result."""
    if not search.gap or search.descent.point.size > FEW:
        return []
    gap = f", by up to {search.gap:.3g}" if search.gap < math.inf else ""
    return [f"the system is too large to rule out all other levels, so another may cost less{gap}"]


def _out_of_reach(search: LevelSearch, costed: PolicyCost) -> str:
    instance = search.evaluator.instance
    limit = instance.declared_limits()[int(np.argmax(costed.misses))]
    rule = f"value of {', '.join(search.shifts)}" if search.descent.point.size == 1 else "rule of this form"
    kept = f"keeps the limit {limit}{' together with the other limits' if costed.misses.size > 1 else ''}"
    cause = f"the search ran out of work before it found a rule that {kept}, though there may be one"
    return (
        f"{instance!r}: {cause if search.gap else f'no {rule} {kept}'}. The nearest found gives "
        f"{costed.measures[limit.measure]:.4g}, against a bound of {limit.value(instance.values):.4g}: "
        "loosen the limit, or add capacity"
    )


def _curves(search: LevelSearch, costed: PolicyCost, per_cent: float, priced: bool) -> dict[str, Curve]:
    point, here, curves = search.descent.point, search.descent.best, {}

    def at(step: np.ndarray) -> Trial:
        return search.exact(point + step.astype(np.int64), widest=True)

    for key, shift in search.shifts.items():
        form, (rows, shares) = costed.finest.system.level_forms[key], search.visited(key, costed)
        level, steps = search.levels_at(point)[key][rows], search.steps(key, rows)
        strides = [beside - level for beside in form.neighbours(level)]
        with np.errstate(invalid="ignore"):  # An unstable rule's cost is infinite.
            down, up = (
                np.array([at(step).cost - here.cost for step in stride[:, None] * steps]).clip(max=1e100)
                for stride in strides
            )
            slope, bend = (up - down) / 2, (up + down) / 2
            free_up, free_down = np.abs(up) <= here.noise, np.abs(down) <= here.noise
            kind = np.select([free_up & free_down, free_up, free_down], [FORCED, LOWER, UPPER], EXACT)
            gap = np.where(kind == EXACT, np.clip(-slope / (2 * bend + 1e-300), -0.49, 0.49), 0.0)
            prices = np.full(OFFSETS.size, np.nan)
            if priced:
                trials = [at(offset * shift) for offset in OFFSETS]
                prices = np.array(
                    [t.cost - here.cost + charge(t.misses.max(initial=0)) / per_cent for t in trials]
                )
                prices = np.where(np.isnan(prices), np.inf, prices)
            for side in (-1, 1) if here.misses.size else ():
                if math.isfinite((past := at(side * shift)).cost) and past.violation:
                    kind[:], gap[:] = EXACT, side * (_crossing(here, past) - 0.5)
                    size = max(np.average(np.abs(level), weights=shares + 1e-300), 1)
                    prices += _WASTE * 100 * np.maximum(-side * OFFSETS, 0) / size / per_cent
            # A shift of the whole curve is exact, and is split among its points as single steps suggest.
            parts = np.abs(slope[:, None] * OFFSETS + bend[:, None] * OFFSETS**2) + 1e-300
            table = rising(prices * (parts / parts.sum(axis=0)))
        taken = np.isin(costed.finest.chosen[form.decision][form.cells], form.options).any(axis=1)
        found = np.bincount(form.rows_in(search.space), taken, shift.sum())[rows] > 0
        grid, whole = search.space.grid(search.evaluator.instance.thresholds[key].over), level.astype(int)
        over = {name: values[rows] for name, values in grid.items()}
        # A step that changes no decision is free too, but then the step to the other side is not nearly so.
        has_choice = (
            np.bincount(form.rows_in(search.space), form.choices().any(axis=1), shift.sum())[rows] > 0
        )
        blurred = found & has_choice & (np.maximum(up, down) <= BLURRED * here.noise)
        unresolved = np.where(blurred, np.array(["", ">=", "<=", "~"])[kind], "")
        curves[key] = Curve(
            over, whole, np.array(KINDS)[kind], level + gap, found, shares, whole, table, unresolved
        )
    return curves


def _crossing(kept: Trial, missed: Trial) -> float:
    """The share of the step between two rules at which a measure reaches its bound."""
    tightest = np.argmax(missed.misses)
    before, after = kept.misses[tightest], missed.misses[tightest]
    if before > -1:  # A tail falls by a constant factor.
        before, after = math.log1p(before), math.log1p(after)
    return float(np.clip(before / (before - after), 0.01, 0.99))
