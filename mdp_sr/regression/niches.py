"""The compiled core of the search: a few formulas of every complexity breed, and the better children stay."""

import math
from typing import NamedTuple

import numpy as np

from mdp_sr.evolution.fitting import Rows, dot, fit_constants, free_slots, is_regular, linearise
from mdp_sr.evolution.library import Library, below, improvements
from mdp_sr.evolution.mutation import edited, regrouped, rescaled
from mdp_sr.evolution.snapping import pruned, snapped
from mdp_sr.formula import operators as op
from mdp_sr.formula.complexity import surcharge, written_size
from mdp_sr.formula.plainness import has_plain_shape, is_too_deep, nesting
from mdp_sr.formula.program import Program, copied, part, same_unit, starts_of, units_of
from mdp_sr.runtime.kernels import kernel

PLACES = 5
SLACK = 4
"""Formulas may grow this far past the size limit, as stepping stones to better ones within it."""
USUAL_DIGITS = np.int64(2)
_MOST_SURCHARGE = 12
"""Dearer formulas of a size share a niche."""
_SNAPPING_ROOM = 4
"""The nodes that snapping may be hoped to remove."""
_RESCALING = 0.08
"""Where any unit will do, the share of the children that try another."""
_ALIKE = 0.8
"""The cosine between the residuals of two formulas of one family."""
_TWIN = 3e-3
"""Losses this close betray one function, written in two ways or with a part that does nothing."""


class Grammar(NamedTuple):
    name_units: np.ndarray
    result_unit: float
    """NaN if any will do."""
    operators: np.ndarray
    """The codes that edits draw from."""
    allowed: np.ndarray
    """By code."""
    max_size: int
    plain: bool
    most_fitted: int
    """The constants that need not be round."""
    iterations: int
    floor: float
    """Losses below this count as equal."""
    unnoticed: float
    points: np.ndarray
    """Where a formula must be regular."""
    from_library: float
    """The share of the changes that come from the library. The others are edits."""


class Niches(NamedTuple):
    """Arrays over [complexity, place]. An empty place has an infinite loss."""

    codes: np.ndarray
    operands: np.ndarray
    sizes: np.ndarray
    losses: np.ndarray
    residuals: np.ndarray
    """Each member's residuals, scaled to length 1."""
    seen: np.ndarray
    """A lossy table of the shapes that were tried."""

    @classmethod
    def empty(cls, max_size: int, rows: int) -> "Niches":
        shape = (max_size + _MOST_SURCHARGE + SLACK + 1, PLACES)
        nodes = (*shape, max_size + SLACK)
        losses, seen = np.full(shape, math.inf), np.zeros(2**17, np.int64)
        sizes, residuals = np.zeros(shape, np.int64), np.zeros((*shape, rows))
        return cls(np.zeros(nodes, np.int64), np.zeros(nodes), sizes, losses, residuals, seen)


@kernel
def member(niches: Niches, level: int, place: int) -> Program:
    row = Program(niches.codes[level, place], niches.operands[level, place])
    return copied(part(row, np.int64(0), niches.sizes[level, place] - 1))


@kernel
def breed(
    niches: Niches, grammar: Grammar, rows: Rows, library: Library, count: int, rng: np.random.Generator
) -> None:
    """Try about `count` children."""
    while count > 0:
        parent = _parent(niches, rng)
        for _ in range(below(2 * parent.codes.size, rng) // 2):
            parent = regrouped(parent, rng)
        at, units = linearise(parent, rows), units_of(parent, grammar.name_units)
        room = grammar.max_size + SLACK - parent.codes.size
        for _ in range(6):
            draw, keep_round = rng.random(), rng.random() < 0.5
            if math.isnan(grammar.result_unit) and rng.random() < _RESCALING:
                children = [rescaled(parent, grammar.name_units.size, rng)]
            elif draw < grammar.from_library:
                children = improvements(parent, at, free_slots(parent, keep_round), units, library, room, rng)
            else:
                children = [edited(parent, at.values, units, grammar.operators, library, room < SLACK, rng)]
            for child in children:
                consider(pruned(child), keep_round, niches, grammar, rows, rng.random())
            count -= max(len(children), 1)


@kernel
def _parent(niches: Niches, rng: np.random.Generator) -> Program:
    """Any complexity may breed, but only through formulas that are good for it."""
    losses = niches.losses
    level = int(len(losses) * rng.random() ** 0.8)
    while losses[level, 0] == math.inf:
        level = (level - 1) % len(losses)
    place = int(PLACES * rng.random() ** 1.5)
    return member(niches, level, place if losses[level, place] < math.inf else np.int64(0))


@kernel
def consider(
    child: Program, keep_round: bool, niches: Niches, grammar: Grammar, rows: Rows, draw: float
) -> None:
    """Fit a child, and offer it a place; then again after each of its constants is made round."""
    if not _is_feasible(child, grammar):
        return
    slots = free_slots(child, keep_round)
    key = _shape_key(child, slots)
    if niches.seen[key % niches.seen.size] == key and (draw > 0.03 or slots.max() < 0):
        return
    niches.seen[key % niches.seen.size] = key
    while True:
        hoped_size = child.codes.size - min(2 * slots.max() + 2, _SNAPPING_ROOM)
        goal = _bar(niches, min(hoped_size, grammar.max_size))
        loss = max(fit_constants(child, slots, rows, grammar.iterations, goal, 5e-3), grammar.floor)
        if not loss < goal or not _is_feasible(child, grammar):
            return
        slots = free_slots(child, np.bool_(True))
        fitted = slots.max() + 1
        if fitted <= grammar.most_fitted and (not grammar.plain or has_plain_shape(child)):
            _offer(child, loss, niches, grammar, rows)
        if not fitted or not grammar.iterations:
            return
        child = snapped(child, slots, rows, loss + grammar.unnoticed, draw, grammar.plain)
        slots = free_slots(child, np.bool_(True))


@kernel
def _is_feasible(program: Program, grammar: Grammar) -> bool:
    """Within the limits, with units that add up, and with no operator on numbers alone."""
    codes = program.codes
    if codes.size > grammar.max_size + SLACK + _SNAPPING_ROOM:
        return False
    starts = starts_of(codes)
    for node in range(codes.size):
        if not grammar.allowed[codes[node]] or not math.isfinite(program.operands[node]):
            return False
        first = starts[node]
        if 0 < node - first < 3 and codes[first] == codes[node - 1] == op.NUMBER:
            return False
    if grammar.plain and is_too_deep(nesting(program)):
        return False
    unit = units_of(program, grammar.name_units)[-1]
    return same_unit(unit, unit if math.isnan(grammar.result_unit) else grammar.result_unit)


@kernel
def _shape_key(program: Program, slots: np.ndarray) -> int:
    key = 0
    for node in range(slots.size):
        operand = 77_777 if slots[node] >= 0 else int(program.operands[node] * 27_720)
        key = (key * 1_000_003 + operand * 17 + program.codes[node] + 1) % 2_305_843_009_213
    return key


@kernel
def _bar(niches: Niches, level: int) -> float:
    """The loss to beat for a place at this complexity: that of the last in the best full niche so far."""
    bar = math.inf
    for simpler in range(max(level, 1) + 1):
        bar = min(bar, niches.losses[simpler, PLACES - 1])
    return bar


@kernel
def _offer(program: Program, loss: float, niches: Niches, grammar: Grammar, rows: Rows) -> None:
    """A formula that errs much like a member competes with that one alone, so no family fills a niche."""
    size, losses = written_size(program), niches.losses
    level = size + min(surcharge(program, USUAL_DIGITS), _MOST_SURCHARGE)
    level = level if size <= grammar.max_size else size + _MOST_SURCHARGE
    if size > grammar.max_size + SLACK or not loss < _bar(niches, level):
        return
    for simpler in range(level):
        for place in range(PLACES):
            if abs(losses[simpler, place] - loss) < _TWIN * loss:
                return
    residuals = linearise(program, rows).residual
    residuals /= math.sqrt(dot(residuals, residuals)) + 1e-300
    leaving, others = PLACES - 1, niches.residuals[level]
    for place in range(PLACES):
        alike = dot(residuals, others[place]) > _ALIKE
        if alike or abs(losses[level, place] - loss) < _TWIN * loss:
            leaving = place
            break
    if loss < losses[level, leaving] and is_regular(program, grammar.points):
        while leaving and losses[level, leaving - 1] > loss:
            above = member(niches, level, leaving - 1)
            _put(niches, level, leaving, above, losses[level, leaving - 1], others[leaving - 1])
            leaving -= 1
        _put(niches, level, leaving, program, loss, residuals)


@kernel
def _put(niches: Niches, level: int, place: int, program: Program, loss: float, errors: np.ndarray) -> None:
    niches.sizes[level, place], niches.losses[level, place] = program.codes.size, loss
    for node in range(program.codes.size):
        niches.codes[level, place, node] = program.codes[node]
        niches.operands[level, place, node] = program.operands[node]
    for row in range(errors.size):
        niches.residuals[level, place, row] = errors[row]
