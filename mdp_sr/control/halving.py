"""Successive halving on common starts (Karnin, Koren and Somekh, 2013).

All survivors play the same fresh episodes, and the better half goes on to twice as many. Only ranks and
paired differences are used, so the scale of the rewards does not matter.
"""

from typing import NamedTuple

import numpy as np

from mdp_sr.control.arena import Arena
from mdp_sr.control.programs import Programs
from mdp_sr.control.rollout import RACING
from mdp_sr.control.task import overrides
from mdp_sr.formula import Formula

# A race spends about this many rounds' worth of episodes.
ROUNDS = 12
FINALISTS = 4
# While more than this many compete, episodes stop where discount**t falls below the weight.
CROWD, CROWD_WEIGHT = 1000, 0.02
# An arm leaves early if, after this many episodes, it trails by this many standard errors.
EVIDENCE, STANDARD_ERRORS = 32, 4.0
SETTLED_EPISODES = 256
EXACT_EPISODES = 32


class Standings(NamedTuple):
    """Rows of the programs, best first, with their mean returns."""

    rows: np.ndarray
    means: np.ndarray

    def leaders(self, programs: Programs) -> list[Formula]:
        """The best formula of each length, best first."""
        firsts = np.unique(programs.take(self.rows).lengths, return_index=True)[1]
        return [programs.formula(row) for row in self.rows[np.sort(firsts)]]


def halve(arena: Arena, programs: Programs, budget: int) -> Standings:
    """Find the best program, and the best of each length, in about `budget` episodes."""
    per_round, lengths = max(1, budget // ROUNDS), programs.lengths
    rows, returns = np.arange(len(programs)), np.empty((len(programs), 0))
    places = len(programs)
    while True:
        count = max(1, per_round // rows.size)
        if played := returns.shape[1]:
            count = min(count, 2 * played)
        horizon = arena.task._outline.steps_above(CROWD_WEIGHT) if rows.size > CROWD else None
        fresh = arena.play_all(
            programs.take(rows), count, arena.fresh_stream(RACING), horizon=horizon, rough=True
        )
        returns = np.hstack((returns, fresh))
        order = _ranking(returns.mean(axis=1), lengths[rows], rows)
        rows, returns = rows[order], returns[order]
        standings = Standings(rows, returns.mean(axis=1))
        arena.report(standings.leaders(programs))
        places = (places + 1) // 2
        survivors, settled = _survivors(returns, lengths[rows], max(places, FINALISTS))
        if places < FINALISTS or settled:
            break
        rows, returns = rows[survivors], returns[survivors]
    return Standings(rows[survivors], standings.means[survivors])


def correct_for_roughness(arena: Arena, programs: Programs, standings: Standings) -> Standings:
    """Add to each mean what the exact step gains over the rough one, measured on common episodes."""
    if not overrides(arena.task, "rough_step"):
        return standings
    finalists, stream = programs.take(standings.rows), arena.fresh_stream(RACING)
    exact, rough = (arena.play_all(finalists, EXACT_EPISODES, stream, rough=flag) for flag in (False, True))
    means = standings.means + (exact - rough).mean(axis=1)
    order = _ranking(means, finalists.lengths, standings.rows)
    standings = Standings(standings.rows[order], means[order])
    arena.report(standings.leaders(programs))
    return standings


def _ranking(means: np.ndarray, lengths: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.lexsort((rows, lengths, -means))


def _survivors(returns: np.ndarray, lengths: np.ndarray, places: int) -> tuple[np.ndarray, bool]:
    """Of arms in order of merit, the best overall and of each length; and whether the race is decided."""
    overall = _contenders(returns, places)
    kept = [overall, np.arange(min(FINALISTS, len(returns)))]
    kinds = np.unique(lengths)
    for length in kinds:
        members = np.flatnonzero(lengths == length)
        kept.append(members[_contenders(returns[members], max(2, places // (2 * kinds.size)))])
    settled = returns.shape[1] >= SETTLED_EPISODES and (returns[overall] == returns[0]).all()
    return np.unique(np.concatenate(kept)), bool(settled)


def _contenders(returns: np.ndarray, places: int) -> np.ndarray:
    played = returns.shape[1]
    if played < EVIDENCE:
        return np.arange(min(places, len(returns)))
    gaps = returns[0] - returns
    close = gaps.mean(axis=1) <= STANDARD_ERRORS * gaps.std(axis=1, ddof=1) / np.sqrt(played)
    # Arms that have never differed may be one policy under many names, and must not fill every place.
    means = returns.mean(axis=1)
    twins_ahead = np.arange(means.size) - np.searchsorted(-means, -means)
    return np.flatnonzero(close & (twins_ahead < max(2, places // 8)))[:places]
