"""From the archive to formulas fit to print: refitted, checked on the whole domain, and rounded."""

import math
import re
from collections.abc import Mapping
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
_STARTS = 40


class Finalist(NamedTuple):
    formula: Formula
    loss: float


def polish(archive: list[Member], scorer: Scorer, settings: Settings) -> list[Finalist]:
    iterations = 30 if settings.uses("constants") else 0
    simplify = Simplifier(settings.operators)
    finalists: dict[Formula, float] = {}
    bar = math.inf
    for member in sorted(archive, key=lambda member: (member.size, member.loss)):
        if member.size > settings.max_size or _CONTENTION * bar < member.loss < math.inf:
            continue
        refitted = scorer.refit(member, iterations)
        if refitted is None or refitted.loss > _CONTENTION * bar or bar <= scorer.floor:
            continue
        bar, tree = min(bar, refitted.loss), refitted.tree
        while True:  # A constant rounded to 0 or 1 may vanish, which folds others into long numbers again.
            loss, constants = _rounded(scorer, scorer.program(tree), refitted.loss, iterations)
            tree = with_constants(tree, iter(constants))
            try:
                shorter = simplify(tree)
            except ArithmeticError:
                break
            if size_of(shorter) == size_of(tree) or not scorer.guard.admits(scorer.program(shorter)):
                break
            tree = shorter
        finalists[to_formula(tree)] = scorer.problem.loss.shown(loss)
    return [Finalist(*pair) for pair in finalists.items()]


def _rounded(scorer: Scorer, program: Program, best: float, iterations: int) -> tuple[float, list[float]]:
    """Give each constant in turn the fewest digits that keep the loss, refitting those still free."""
    count = len(program.constants)
    loss = scorer.fit(program, 0)[0]
    for slot in range(count):
        allowed = max(loss, best * (1 + _ROUNDING_LOSS * (slot + 1) / count))
        value = program.constants[slot]
        steps = list(program.steps)
        for place in range(0, len(steps), 2):
            if steps[place : place + 2] == [FITTED, slot]:
                steps[place] = op.NUMBER
                steps[place + 1] = math.nan
        for short in dict.fromkeys([0.0, *(float(f"{value:.{digits}g}") for digits in range(1, 18))]):
            constants = [*program.constants[:slot], short, *program.constants[slot + 1 :]]
            fixed = Program(tuple(short if math.isnan(step) else step for step in steps), constants)
            trial_loss, trial = scorer.fit(fixed, min(iterations, 5), allowed, 1e-3)
            if short == value or (trial_loss <= allowed and scorer.guard.admits(trial)):
                loss, program = (loss, fixed) if short == value else (trial_loss, trial)
                break
    return loss, program.constants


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
            loss, values = _rounded(scorer, fitted, best, 30)
            if free:
                formula = shape.substitute(dict(zip(free, map(number, values), strict=True)))
            else:
                formula = to_formula(with_constants(tree, iter(values)))
            return Finalist(formula, scorer.problem.loss.shown(loss))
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
