"""Past enumeration: grow the best short formulas, and fit their constants, by mutation and racing.

Each generation races the elite against its mutants on fresh episodes, so a lucky formula does not last.
The return is a step function of the constants, so they are fitted by random steps and not by gradients.
Formulas that choose alike on a few visited states form a niche, and no niche may crowd out the others.
"""

from collections import Counter

import numpy as np

from mdp_sr.control.arena import Arena
from mdp_sr.control.enumeration import policy_keys
from mdp_sr.control.halving import Race
from mdp_sr.control.mutation import Mutator
from mdp_sr.control.probes import visited_columns
from mdp_sr.control.programs import Programs
from mdp_sr.control.rollout import MUTATING, by_index
from mdp_sr.formula import Formula

# A budget is split into generations of about this many episodes, and into no fewer than this many.
GENERATION_EPISODES, FEWEST_GENERATIONS = 60_000, 12
# Each stage of a generation plays equally many episodes, on a third of the arms of the stage before.
STAGES = 5
# The elite skips the first cuts, which rest on few episodes.
BYES = 3
ELITE, ABOVE_NICHES, PER_SHAPE = 40, 8, 2
PROBES, NICHE_PROBES = 384, 48
REFITTED_SHARE = 0.1


def improve(
    arena: Arena,
    start: list[Formula],
    columns: np.ndarray,
    names: tuple[str, ...],
    max_length: int,
    budget: int,
) -> Programs:
    """The elite after about `budget` episodes, from the formulas `start`, which come best first."""
    task, rng = arena.task, np.random.default_rng((arena.seed, MUTATING))
    lookahead = len(names) > len(task._outline.variables.names(lookahead=False))
    generations = max(FEWEST_GENERATIONS, budget // GENERATION_EPISODES)
    per_stage = budget // (generations * STAGES)
    # A small budget has both fewer mutants and fewer first episodes for each.
    children, places = round(11 * per_stage**0.5) + 1, int(np.clip(per_stage // 40, ABOVE_NICHES, ELITE))
    elite, tried = start, set[Formula]()
    earned, stalled = set[float](), 0
    for _ in range(generations):
        leaders = Programs.of(elite[:ABOVE_NICHES], names)
        visited = visited_columns(task, by_index(task, leaders), len(leaders), lookahead, rng, PROBES)
        mutator = Mutator(names, visited, int(rng.integers(2**63)))
        mutants = _mutants(mutator, elite, max_length, children, tried)
        programs = Programs.of(elite + mutants, names)
        # Of formulas that act alike the shortest races, and the elite always does.
        keys = policy_keys(programs, np.concatenate((columns, visited), axis=2))
        by_length = np.argsort(programs.lengths, kind="stable")
        shortest = by_length[_rank_within(keys[by_length]) == 0]
        programs = programs.take(np.union1d(shortest, np.arange(len(elite))))
        niches = policy_keys(programs, visited[:, :, :NICHE_PROBES])
        race = _race(arena, programs, niches, len(elite), per_stage)
        elite = _varied(programs, race.ranking, niches, places)
        # A leader that always earns the same, and is not beaten, has most likely reached the task's ceiling.
        earned.update(race.returns[0].tolist())
        earned, stalled = (earned, stalled + 1) if len(earned) == 1 else ({*race.returns[0].tolist()}, 0)
        if stalled >= generations // 6:
            break
    return Programs.of(elite, names)


def _mutants(
    mutator: Mutator, elite: list[Formula], max_length: int, count: int, tried: set[Formula]
) -> list[Formula]:
    """New formulas. The better a parent ranks among those no longer than itself, the more children it has."""
    sizes = np.array([formula.size for formula in elite])
    ranks = np.array([np.count_nonzero(sizes[:place] <= size) for place, size in enumerate(sizes)])
    weights = np.cumsum(1 / (ranks + 1) / np.sqrt(np.arange(sizes.size) + 4)).tolist()
    children = []
    for _ in range(3 * count):
        parent, partner = mutator.random.choices(elite, cum_weights=weights, k=2)
        refit = mutator.random.random() < REFITTED_SHARE
        child = mutator.refit(parent) if refit else mutator.mutate(parent, partner, max_length)
        if child not in tried:
            tried.add(child)
            children.append(child)
            if len(children) == count:
                break
    return children


def _race(arena: Arena, programs: Programs, niches: np.ndarray, incumbents: int, per_stage: int) -> Race:
    """One generation's race. The first `incumbents` rows are the elite."""
    race = Race(arena, programs)
    for stage in range(STAGES):
        if stage:
            places = max(2, len(programs) // 3**stage)
            stays = _rank_within(niches[race.rows]) < max(4, places // 4)
            stays &= np.cumsum(stays) <= places
            if stage < BYES:
                stays |= (race.rows < incumbents) | (_rank_within(race.lengths) == 0)
            race.cut(np.flatnonzero(stays))
        race.play(max(1, per_stage // race.rows.size), short=stage < BYES)
    race.report()
    return race


def _varied(programs: Programs, ranking: np.ndarray, niches: np.ndarray, places: int) -> list[Formula]:
    """The next elite: the very best, the best of other niches and shapes, and the best of each length."""
    elite: list[Formula] = []
    shapes: Counter[str] = Counter()
    taken = set()
    for row, leads_length in zip(ranking, _rank_within(programs.lengths[ranking]) == 0, strict=True):
        if leads_length or len(elite) < ABOVE_NICHES or (len(elite) < places and niches[row] not in taken):
            formula = programs.formula(row)
            shape = " ".join(sorted(part.name or part.op for part in formula.nodes() if part.op != "number"))
            if leads_length or shapes[shape] < PER_SHAPE:
                elite.append(formula)
                shapes[shape] += 1
                taken.add(niches[row])
    return elite


def _rank_within(groups: np.ndarray) -> np.ndarray:
    """For each entry, how many earlier entries are in its group."""
    order = np.argsort(groups, kind="stable")
    ranks = np.empty_like(order)
    ranks[order] = np.arange(order.size) - np.searchsorted(groups[order], groups[order])
    return ranks
