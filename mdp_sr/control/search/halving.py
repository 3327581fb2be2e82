"""Successive halving on common starts (Karnin, Koren and Somekh, 2013).

In each round, each of n survivors plays the same budget/(rounds n) fresh episodes, and the half with the
higher mean return goes on. Only ranks and paired differences are used, so the scale of the rewards does
not matter.
"""

import numpy as np

from mdp_sr.control.rollout import RACING, draw_starts
from mdp_sr.control.search.evaluator import Evaluator
from mdp_sr.evolution.table import Programs

# A race spends about this many rounds' worth of episodes.
ROUNDS = 12
FINALISTS = 3
# While more than so many arms compete, episodes stop where discount**t falls below the weight.
SHORT_EPISODES = ((1000, 0.02), (50, 1e-4))
# An arm leaves early if, after this many episodes, it trails by this many standard errors.
EVIDENCE, STANDARD_ERRORS = 32, 4.0
# Arms with equal means after this many episodes count as duplicates, and after that many as one policy.
DUPLICATES, SETTLED = 8, 256
# Where rewards are rare, no arm leaves before this many episodes, at up to this many times the budget.
RARE_EPISODES, RARE_BUDGETS = 64, 24


class Race:
    """The arms still in the running, best first, with their returns as [arm, episode]."""

    def __init__(self, evaluator: Evaluator, programs: Programs, kinds: np.ndarray) -> None:
        self.evaluator, self.programs, self.kinds = evaluator, programs, kinds
        self.rows = np.arange(len(programs))
        self.returns = np.empty((len(programs), 0))
        self._out: list[np.ndarray] = []
        self._stream = evaluator.fresh_stream(RACING)

    @property
    def played(self) -> int:
        return self.returns.shape[1]

    @property
    def ranking(self) -> np.ndarray:
        """All rows of the programs, from the leader to the first that was cut."""
        return np.concatenate([self.rows, *reversed(self._out)])

    def play(self, count: int) -> None:
        """Give each arm so many more episodes, and report the new standings."""
        task = self.evaluator.task
        # One sequence serves all rounds, so that the starts are even when taken together.
        starts = draw_starts(task, np.random.default_rng(self._stream), self.played + count, spread=True)
        weights = [weight for crowd, weight in SHORT_EPISODES if self.rows.size > crowd]
        horizon = task._outline.steps_above(*weights[:1])
        fresh = self.evaluator.play_all(
            self.programs.take(self.rows), starts[:, -count:], horizon=horizon, rough=True
        )
        self.returns = np.hstack((self.returns, fresh))
        self._keep(np.lexsort((self.rows, self.programs.lengths[self.rows], -self.returns.mean(axis=1))))
        self.evaluator.report(self.programs, self.ranking)

    def cut(self, survivors: np.ndarray) -> None:
        self._out.append(np.delete(self.rows, survivors))
        self._keep(survivors)

    def _keep(self, arms: np.ndarray) -> None:
        self.rows, self.returns = self.rows[arms], self.returns[arms]

    def contenders(self, places: int) -> np.ndarray:
        """The best arms overall, and a few of the best of each kind."""
        kept, kinds = [_contenders(self.returns, places)], np.unique(self.kinds[self.rows])
        for kind in kinds:
            members = np.flatnonzero(self.kinds[self.rows] == kind)
            kept.append(members[_contenders(self.returns[members], max(2, places // (2 * kinds.size)))])
        return np.unique(np.concatenate(kept))

    def is_settled(self, places: int) -> bool:
        """Whether the leader's only rivals are duplicates, or it always earned what no arm ever exceeded."""
        if self.played < SETTLED:
            return False
        leader, rivals = self.returns[0], self.returns[_contenders(self.returns, places)]
        # Short episodes can hide a late failure, so a ceiling counts only after a round of whole ones.
        whole = self.rows.size <= SHORT_EPISODES[-1][0]
        return bool((rivals == leader).all() or (whole and leader.min() == self.returns.max()))


def halve(
    evaluator: Evaluator,
    programs: Programs,
    budget: int,
    kinds: np.ndarray | None = None,
    rounds: int = ROUNDS,
) -> np.ndarray:
    """Race in about `budget` episodes. Returns all rows of the programs, from the winner to the first out.

    The best of each kind stay to the end. By default a kind is a length.
    """
    race = Race(evaluator, programs, programs.lengths if kinds is None else kinds)
    per_round, places = budget // rounds, len(programs)
    race.play(max(1, per_round // places))
    _wait_for_rare_rewards(race, min(RARE_EPISODES, RARE_BUDGETS * budget // places))
    while (places := (places + 1) // 2) >= FINALISTS and not race.is_settled(places):
        race.cut(race.contenders(places))
        race.play(int(np.clip(per_round // race.rows.size, 1, 2 * race.played)))
    return race.ranking


def _wait_for_rare_rewards(race: Race, most: int) -> None:
    """While nine arms in ten are tied, and even the leader often ties with them, a cut would be blind."""
    while race.played < most:
        means, middle = race.returns.mean(axis=1), race.rows.size // 2
        leads_always = race.played >= 4 and (race.returns[0] != race.returns[middle]).all()
        if np.mean(means == means[middle]) < 0.9 or leads_always:
            return
        race.play(min(race.played, most - race.played))


def _contenders(returns: np.ndarray, places: int) -> np.ndarray:
    """At most `places` of the arms, which come in order of merit."""
    played, stays = returns.shape[1], np.ones(len(returns), bool)
    if played >= EVIDENCE:
        gaps = returns[0] - returns
        stays &= gaps.mean(axis=1) <= STANDARD_ERRORS * gaps.std(axis=1, ddof=1) / np.sqrt(played)
    if played >= DUPLICATES:  # They may be one policy under many names, and must not fill every place.
        losses = -returns.mean(axis=1)
        stays &= np.arange(losses.size) - np.searchsorted(losses, losses) < max(2, places // 8)
    return np.flatnonzero(stays)[:places]
