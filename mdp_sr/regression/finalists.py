"""From the archive to formulas fit to print: refitted, checked on the whole domain, and rounded."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdp_sr.formula import Formula, number
from mdp_sr.formula import operators as op
from mdp_sr.formula.evaluation import to_bytecode
from mdp_sr.formula.fitting import FITTED, Program
from mdp_sr.formula.simplification import Simplifier
from mdp_sr.formula.trees import Tree, size_of, to_formula, to_tree, with_constants
from mdp_sr.formula.units import Unit, unit_of
from mdp_sr.regression.problem import Member, Scorer
from mdp_sr.regression.settings import Settings
from mdp_sr.runtime import InputError

PLACEHOLDER = re.compile(r"c\d*")
"""In a shape, the name of a constant to be fitted."""

_ROUNDING_LOSS = 0.01
"""The share by which rounding the constants may raise the loss."""
_CONTENTION = 1.15
"""A formula stays in contention while its loss is within this factor of the best that is no larger."""
_SHARP_GAIN = 0.75
_STARTS = 40


class Finalist(NamedTuple):
    formula: Formula
    loss: float


def polish(archive: list[Member], scorer: Scorer, settings: Settings) -> list[Finalist]:
    finisher = _Finisher(scorer, 30 if settings.uses("constants") else 0)
    finalists: dict[Formula, float] = {}
    bar = math.inf
    for member in sorted(archive, key=lambda member: (member.size, member.loss)):
        if member.size > settings.max_size or _CONTENTION * bar < member.loss < math.inf:
            continue
        refitted = scorer.refit(member, finisher.iterations)
        if refitted is None or refitted.loss > _CONTENTION * bar or bar <= scorer.floor:
            continue
        bar = min(bar, refitted.loss)
        tree, size = _tidied(refitted.tree, settings, scorer), math.inf
        # A constant rounded to 0 or 1 may vanish, which folds others into long numbers again.
        while size_of(tree) < size:
            loss, constants = finisher.finish(scorer.program(tree))
            finished, size = with_constants(tree, iter(constants)), size_of(tree)
            tree = _tidied(finished, settings, scorer)
        same_digits = sorted(map(abs, scorer.program(tree).constants)) == sorted(map(abs, constants))
        finalists[to_formula(tree if same_digits else finished)] = loss
    return [Finalist(*pair) for pair in finalists.items()]


def _tidied(tree: Tree, settings: Settings, scorer: Scorer) -> Tree:
    try:
        tidy = Simplifier(settings.operators)(tree)
    except ArithmeticError:
        return tree
    lawful = settings.allows(tidy, scorer.problem.seeds) and scorer.guard.admits(scorer.program(tidy))
    return tidy if lawful else tree


class _Finisher:
    """Gives a fitted program its final constants."""

    def __init__(self, scorer: Scorer, iterations: int) -> None:
        self._scorer, self.iterations = scorer, iterations
        self._sharper = [Scorer(replace(scorer.problem, loss=loss)) for loss in scorer.problem.loss.sharper]

    def finish(self, program: Program) -> tuple[float, list[float]]:
        """The loss as people read it, and the constants."""
        smooth = self._scorer
        exact = self._sharper[-1] if self._sharper else smooth
        fitter, check = smooth, smooth
        # On a staircase, a small gain is luck with these rows, and a large one means that the shape is right.
        to_beat, trial = _SHARP_GAIN * exact.fit(program, 0)[0], program
        for sharper in self._sharper[:-1] if self.iterations else ():
            trial = sharper.fit(trial, self.iterations, tolerance=1e-3)[1]
            if (loss := exact.fit(trial, 0)[0]) < to_beat and smooth.guard.admits(trial):
                to_beat, program, fitter, check = loss, trial, sharper, exact
        program = self._rounded(program, fitter, check)
        return exact.problem.loss.shown(exact.fit(program, 0)[0]), program.constants

    def _rounded(self, program: Program, fitter: Scorer, check: Scorer) -> Program:
        """Give each constant in turn the fewest digits that keep the loss, refitting those still free."""
        best, count = check.fit(program, 0)[0], len(program.constants)
        for slot in range(count):
            allowed = best * (1 + _ROUNDING_LOSS * (slot + 1) / count)
            value = program.constants[slot]
            for short in dict.fromkeys([0.0, *(float(f"{value:.{digits}g}") for digits in range(1, 18))]):
                trial = _with_fixed(program, slot, short)
                if short != value and check.fit(trial, 0)[0] > allowed:
                    trial = fitter.fit(trial, min(self.iterations, 5), tolerance=1e-3)[1]
                if short == value or (check.fit(trial, 0)[0] <= allowed and self._scorer.guard.admits(trial)):
                    program = trial
                    break
        return program


def _with_fixed(program: Program, slot: int, value: float) -> Program:
    pairs = zip(program.steps[::2], program.steps[1::2], strict=True)
    steps = (part for pair in pairs for part in ((op.NUMBER, value) if pair == (FITTED, slot) else pair))
    return Program(tuple(steps), [*program.constants[:slot], value, *program.constants[slot + 1 :]])


def fit_shape(scorer: Scorer, shape: Formula, rng: np.random.Generator) -> Finalist:
    """Fit the placeholders c, c0, c1, ... of a shape or, if it has none, every number in it."""
    names = scorer.problem.names
    free = [name for name in shape.names if name not in names]
    tree = _with_fixed_powers(to_tree(shape), scorer.problem.units)
    program = _placeholder_program(shape, names, free) if free else scorer.program(tree)
    fits = []
    for start in range(_STARTS):
        spread = rng.choice([-1.0, 1.0, 1.0], len(program.constants)) * rng.lognormal(
            0, 1.5, len(program.constants)
        )
        constants = np.array(program.constants) * (spread if start else 1.0)
        fits.append(scorer.fit(Program(program.steps, constants.tolist()), 100, tolerance=1e-7))
    for best, fitted in sorted(fits, key=lambda fit: float(f"{fit[0]:.4g}")):
        if best < math.inf and scorer.guard.admits(fitted):
            loss, values = _Finisher(scorer, 30).finish(fitted)
            if free:
                formula = shape.substitute(dict(zip(free, map(number, values), strict=True)))
            else:
                formula = to_formula(with_constants(tree, iter(values)))
            return Finalist(formula, loss)
    raise InputError(
        f"the shape {shape} is undefined, has a pole or is not monotone as asked, at every fit that was "
        "found: change the shape, or write starting values in place of its constants"
    )


def _placeholder_program(shape: Formula, names: tuple[str, ...], free: list[str]) -> Program:
    codes, operands = to_bytecode(shape, [*names, *free])
    fitted = (codes == op.NAME) & (operands >= len(names))
    steps = np.column_stack([np.where(fitted, FITTED, codes), operands - len(names) * fitted])
    return Program(tuple(steps.ravel().tolist()), [1.0] * len(free))


def _with_fixed_powers(tree: Tree, units: Mapping[str, Unit]) -> Tree:
    """Fitting the exponent of a quantity that has a unit would break the units."""
    if type(tree) is not tuple:
        return tree
    if tree[0] == "pow" and unit_of(to_formula(tree[1]), units):
        return ("power", _with_fixed_powers(tree[1], units), float(to_formula(tree[2]).evaluate({})))
    return (tree[0], *(_with_fixed_powers(argument, units) for argument in tree[1:]))
