"""The last choice: among formulas that are about as good on fresh starts, the safest and plainest."""

from collections.abc import Iterator

import numpy as np

from mdp_sr.control.gym.task import GymTask
from mdp_sr.control.rollout import MUTATING, RACING, draw_starts
from mdp_sr.control.search.breeding import DIGITS, Breeder, imitation
from mdp_sr.control.search.evaluator import Evaluator
from mdp_sr.control.search.halving import halve
from mdp_sr.control.search.population import rank_within
from mdp_sr.evolution.fitting import free_slots
from mdp_sr.evolution.mutation import jittered, to_digits
from mdp_sr.evolution.snapping import snapped
from mdp_sr.evolution.table import Programs, row_of
from mdp_sr.formula import Formula
from mdp_sr.formula.complexity import complexity
from mdp_sr.formula.constants import with_digits, with_plain_numbers
from mdp_sr.formula.group import Group, grouped, members
from mdp_sr.formula.program import to_formula, to_program
from mdp_sr.formula.simplification import Simplifier

# What a plainer formula may cost, and one that is defined everywhere, as shares of the range of the means.
PLAIN, SAFE = 0.0005, 0.003
MOST_VARIANTS, POLISHES = 16, 2


def choose_finalist(evaluator: Evaluator, programs: Programs, breeder: Breeder, budget: int) -> None:
    """Leave the winner first in `evaluator.leaders`, and after it the best of each shorter length.

    Each of three steps plays about `budget` episodes: for the shape, for its constants, and for their digits.
    """
    programs = _best_of_each_kind(evaluator, programs, breeder, budget)
    for _ in range(POLISHES):
        leaders = programs.take(rank_within(breeder.are_defined(programs)) == 0)
        pruned = [each for row in range(len(leaders)) for each in _prunings(leaders.formula(row))]
        programs += Programs.of([leaders.formula(0), *pruned], programs.names)
        programs += _jitters(evaluator, leaders, budget)
        programs = _best_of_each_kind(evaluator, programs, breeder, budget // POLISHES)
    front = [*map(programs.formula, np.flatnonzero(rank_within(programs.lengths) == 0).tolist())]
    safe = [*map(programs.formula, np.flatnonzero(breeder.are_defined(programs))[:1].tolist())]
    shorter = [formula for formula in front if formula.size < front[0].size]
    promising = (front[0], *safe, *shorter[:2])
    variants = [variant for formula in promising for variant in _variants(formula, breeder)]
    variants = list(dict.fromkeys([*variants, *_prunings(front[0]), *shorter]))
    winner = variants[_plainest(evaluator, Programs.of(variants, programs.names), breeder, budget)]
    front = [winner, *(formula for formula in front if formula.size < winner.size)]
    front = [grouped(map(with_plain_numbers, members(formula))) for formula in front]
    evaluator.report(Programs.of(front, programs.names), np.arange(len(front)))


def _best_of_each_kind(evaluator: Evaluator, programs: Programs, breeder: Breeder, budget: int) -> Programs:
    """Best first. A kind is a length, with being defined everywhere or not."""
    programs = Programs.of(list(dict.fromkeys(map(programs.formula, range(len(programs))))), programs.names)
    kinds = 2 * programs.lengths + breeder.are_defined(programs)
    ranking = halve(evaluator, programs, budget, kinds, rounds=max(1, len(programs).bit_length() - 2))
    return programs.take(ranking[rank_within(kinds[ranking]) == 0])


def _jitters(evaluator: Evaluator, programs: Programs, budget: int) -> Programs:
    """The same formulas with constants nearby, which take more episodes to tell apart."""
    rng = np.random.default_rng(evaluator.fresh_stream(MUTATING))
    rows = np.repeat(np.arange(len(programs)), 1 + int(budget**0.5) // 4)
    moved = [jittered(row_of(programs.codes, programs.operands, row), rng) for row in rows]
    for program in moved:
        program.operands[:] = [to_digits(operand, DIGITS) for operand in program.operands]
    return Programs.stacked(moved, programs.names)


def _plainest(evaluator: Evaluator, programs: Programs, breeder: Breeder, budget: int) -> int:
    """The row of the plainest formula that trails the best only by chance or by a small price."""
    task, rng = evaluator.task, np.random.default_rng(evaluator.fresh_stream(RACING))
    count = max(2, min(budget // len(programs), 5 * task.score_episodes))
    starts = draw_starts(task, rng, count, spread=True)
    # A vectorised environment is no approximation, as another task's rough step is.
    returns = evaluator.play_all(programs, starts, rough=isinstance(task, GymTask))
    means, defined = returns.mean(axis=1), breeder.are_defined(programs)

    def close_to_best(rows: np.ndarray, price: float) -> np.ndarray:
        best = rows[means[rows].argmax()]
        gaps = returns[best] - returns[rows]
        chance = gaps.std(axis=1) / np.sqrt(count) / 2
        return rows[gaps.mean(axis=1) <= np.maximum(chance, price * np.ptp(means))]

    rows = np.arange(len(programs))
    if defined[close_to_best(rows, SAFE)].any():
        rows = rows[defined]
    efforts = [sum(map(complexity, members(programs.formula(row)))) for row in range(len(programs))]
    return int(min(close_to_best(rows, PLAIN), key=lambda row: (efforts[row], -means[row])))


def _variants(group: Group, breeder: Breeder) -> list[Group]:
    """The formula, and the same simplified and with fewer digits or with round constants."""
    pairs = zip(members(group), breeder.bounds, strict=True)
    chains = [_roundings(formula, bounds, breeder) for formula, bounds in pairs]
    steps = range(min(max(map(len, chains)), MOST_VARIANTS))
    together = ([chain[min(step, len(chain) - 1)] for chain in chains] for step in steps)
    return [group, *(grouped(map(_tidied, formulas)) for formulas in together)]


def _prunings(group: Group) -> list[Group]:
    """The group with one operation replaced by one of its arguments, in every way."""

    def pruned(formula: Formula) -> Iterator[Formula]:
        for place, argument in enumerate(formula.args):
            yield argument
            for new in pruned(argument):
                yield Formula(formula.op, (*formula.args[:place], new, *formula.args[place + 1 :]))

    old = members(group)
    return [grouped((*old[:k], new, *old[k + 1 :])) for k in range(len(old)) for new in pruned(old[k])]


def _roundings(formula: Formula, bounds: np.ndarray, breeder: Breeder) -> list[Formula]:
    """Constants lose digits all at once; or become round one by one, while the others make up for it."""
    formula = _tidied(formula)
    found = [with_digits(formula, digits) for digits in range(DIGITS, 0, -1)]
    program = to_program(formula, breeder.names)
    rows = imitation(program, breeder.rows, bounds)._replace(absolute=False)
    for _ in range(formula.size):
        if (slots := free_slots(program, np.bool_(True))).max() < 0:
            break
        program = snapped(program, slots, rows, 1e-3 * np.var(np.clip(rows.target, *bounds)), 0.0, False)
        if not np.isfinite(program.operands).all():
            break
        found += [with_digits(to_formula(program, breeder.names), digits) for digits in (DIGITS, 2)]
    return list(dict.fromkeys(found))


def _tidied(formula: Formula) -> Formula:
    try:
        return with_plain_numbers(with_digits(Simplifier(("sqrt",))(formula), DIGITS))
    except ArithmeticError:
        return formula
