"""From the archive to formulas fit to print: refitted, checked on the whole domain, and rounded."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from mdp_sr.evolution.fitting import free_slots
from mdp_sr.evolution.snapping import pruned
from mdp_sr.formula import Formula
from mdp_sr.formula import operators as op
from mdp_sr.formula.arranging import upright
from mdp_sr.formula.complexity import PRICE, complexity
from mdp_sr.formula.constants import with_digits, with_fractions, with_plain_numbers
from mdp_sr.formula.plainness import MOST_DIGITS, has_plain_shape
from mdp_sr.formula.program import Program, starts_of, to_formula, to_program, units_of
from mdp_sr.formula.simplification import Simplifier
from mdp_sr.regression.dimensions import Dimensions
from mdp_sr.regression.problem import Member, Problem
from mdp_sr.regression.settings import Settings
from mdp_sr.runtime import InputError

_CONTENTION = 1.15
"""A formula stays in contention while its loss is within this factor of the best that is no more complex."""
_SHARP_GAIN = 0.75
_MOST_DIGITS = 14
"""Folding two short constants can leave rounding error in the last digits."""
_STARTS = 60
_POINTS = 1024


def polish(archive: list[Member], whole: Problem, settings: Settings, *, hurry: bool) -> list[Member]:
    # The whole domain is large, so only what is finished is checked on it.
    problem = replace(whole, domain=whole.domain.thinned(_POINTS, np.random.default_rng(0)))
    rounder = _Rounder(problem, 30 if settings.uses("constants") else 0)
    simplify, allowed = Simplifier(settings.operators), settings.allowed(problem.seeds)
    columns = dict(zip(problem.names, problem.domain.points[0], strict=True))
    finalists: dict[Formula, Member] = {}
    for member in _in_contention(archive, 1.0 if hurry else _CONTENTION):
        if not (refitted := problem.refit(member.formula, rounder.iterations)):
            continue
        formula, size = _tidied(refitted.formula, simplify, allowed), math.inf
        # A constant rounded to 0 or 1 may vanish, which folds others into long numbers again.
        while formula.size < size:
            program = problem.program(formula)
            rounded = rounder.finished(program, free_slots(program, True)).formula
            formula, size = _tidied(rounded, simplify, allowed), rounded.size
        formula = with_digits(with_fractions(formula) if "div" in allowed else formula, _MOST_DIGITS)
        if {"add", "sub"} <= allowed:
            formula = upright(formula, columns)
        program = pruned(problem.program(formula))  # To move a minus sign may leave a factor of 1.
        formula = to_formula(program, problem.names)
        if formula.size <= settings.max_size and whole.admits(program):
            finalists[formula] = rounder.member(program)
    return [member for member in finalists.values() if whole.allows(member.formula)]


def _tidied(formula: Formula, simplify: Simplifier, allowed: set[str]) -> Formula:
    """The simplified formula, unless that is harder to read or needs other operators."""
    writings = [with_plain_numbers(formula), formula]
    with suppress(ArithmeticError):
        writings.insert(0, with_plain_numbers(simplify(formula)))
    feasible = (
        f for f in writings if f is formula or {node.op for node in f.nodes() if node.args} <= allowed
    )
    return min(feasible, key=lambda f: (not has_plain_shape(to_program(f)), complexity(f)))


def _in_contention(archive: list[Member], factor: float) -> Iterator[Member]:
    """Those that are near the best for their complexity or for their size, and any not yet scored."""
    places = np.array([(complexity(m.formula), m.formula.size) for m in archive])
    losses = np.array([member.loss for member in archive])
    for member, place in zip(archive, places, strict=True):
        bar = max(losses[places[:, axis] <= place[axis]].min() for axis in (0, 1))
        if member.exact or member.loss <= factor * bar or member.loss == math.inf:
            yield member


class _Rounder:
    """Gives a fitted program its final constants."""

    def __init__(self, problem: Problem, iterations: int) -> None:
        self._smooth, self.iterations = problem, iterations
        self._sharper = [replace(problem, loss=loss) for loss in problem.loss.sharper]
        self._true = self._sharper[-1] if self._sharper else problem

    def member(self, program: Program) -> Member:
        """With its loss as people read it."""
        loss = self._true.loss.shown(self._true.total(program))
        return Member(to_formula(program, self._smooth.names), loss, self._smooth.is_exact(program))

    def finished(self, program: Program, slots: np.ndarray) -> Member:
        fitter, check = self._smooth, self._smooth
        # On a staircase, a small gain is luck with these rows, and a large one means that the shape is right.
        to_beat, trial = _SHARP_GAIN * self._true.total(program), program
        for sharper in self._sharper[:-1] if self.iterations and slots.max() >= 0 else ():
            trial = sharper.fit(trial, slots, self.iterations, 1e-3)[1]
            if (loss := self._true.total(trial)) < to_beat and self._smooth.admits(trial):
                to_beat, program, fitter, check = loss, trial, sharper, self._true
        # The loss may hold each constant of a law a little off its round value, so all are tried at once.
        law = Program(program.codes, np.where(slots >= 0, _nearest_round(program.operands), program.operands))
        if self._smooth.is_exact(law) and self._smooth.admits(law):
            return self.member(law)
        return self.member(self._rounded(program, slots.copy(), fitter, check))

    def _rounded(self, program: Program, slots: np.ndarray, fitter: Problem, check: Problem) -> Program:
        """Give each constant in turn the digits that are worth their price, refitting those still free."""
        count = slots.max() + 1

        def score(trial: Program) -> float:
            return check.loss.shown(check.total(trial)) + check.loss.unnoticed

        best = score(program)
        for slot in range(count):
            allowed, nodes = best * (1 + PRICE * (slot + 1) / count), slots == slot
            value, slots[nodes] = program.operands[nodes][0], -1
            shorts = [float(f"{value:.{digits}g}") for digits in range(1, 18)]
            last = shorts[MOST_DIGITS - 1] if check.plain else value
            # Under a min or max, a factor that makes a step can run off towards infinity.
            tame = [math.copysign(size, value) for size in (10, 100, 1000) if 10 * size < abs(value)]
            for short in dict.fromkeys([0.0, *tame, shorts[0], float(_nearest_round(value)), *shorts]):
                trial = Program(program.codes, np.where(nodes, short, program.operands))
                if short != value and score(trial) > allowed:
                    trial = fitter.fit(trial, slots, min(self.iterations, 5), 1e-3)[1]
                if short == last or (score(trial) <= allowed and self._smooth.admits(trial)):
                    program = trial
                    break
        return program


def _nearest_round(values: np.ndarray) -> np.ndarray:
    return np.rint(4 * values) / 4 + 0.0


def fit_shape(problem: Problem, shape: Formula, rng: np.random.Generator) -> Member:
    """Fit the placeholders c, c0, c1, ... of a shape or, if it has none, every number in it."""
    program, slots = _with_slots(shape, problem)
    rounder = _Rounder(problem, 30)
    if problem.is_exact(program) and problem.admits(program):
        return rounder.member(program)
    # A constant often has to undo the scale of a column, or to supply that of the target.
    sizes = np.array([np.abs(values).mean() for values in (*problem.columns, problem.loss.target)])
    scales = np.concatenate([sizes[sizes > 0], 1 / sizes[sizes > 0], np.ones(2 * sizes.size)])
    fits = []
    for start in range(_STARTS):
        count = slots.max() + 2
        spread = rng.choice([-1.0, 1.0, 1.0], count) * rng.lognormal(0, 1, count) * rng.choice(scales, count)
        factors = np.where((slots >= 0) & (start > 0), spread[slots], 1.0)
        fits.append(problem.fit(Program(program.codes, program.operands * factors), slots, 100, 1e-7))
    for best, fitted in sorted(fits, key=lambda fit: float(f"{fit[0]:.4g}")):
        if best < math.inf and problem.admits(fitted):
            return rounder.finished(fitted, slots)
    raise InputError(
        f"the shape {shape} is undefined, has a pole or is not monotone as asked, at every fit that was "
        "found: change the shape, or write starting values in place of its constants"
    )


def _with_slots(shape: Formula, problem: Problem) -> tuple[Program, np.ndarray]:
    free = [name for name in shape.names if name not in problem.names]
    codes, operands = program = to_program(shape, [*problem.names, *free])
    if free:
        slots = np.where(codes == op.NAME, operands - len(problem.names), -1).clip(-1).astype(np.int64)
        return Program(np.where(slots >= 0, op.NUMBER, codes), np.where(slots >= 0, 1.0, operands)), slots
    fitted, starts = codes == op.NUMBER, starts_of(codes)
    units = Dimensions(problem.names, problem.units, {}).units.values()
    # Whole exponents are part of the shape, and fitting that of a quantity with a unit would break the units.
    for power in np.flatnonzero(codes == op.POW):
        base = slice(starts[power], starts[power - 1])
        has_unit = units_of(Program(codes[base], operands[base]), np.array([*map(float, units)]))[-1] != 0
        if has_unit or (codes[power - 1] == op.NUMBER and operands[power - 1] % 1 == 0):
            fitted[starts[power - 1] : power] = False
    return program, np.where(fitted, np.cumsum(fitted) - 1, -1)
