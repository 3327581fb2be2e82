"""Past enumeration: lineages grow the best short formulas, and fit their constants.

An epoch has its own episodes, which every survivor has played. A child plays a few, and more while it
promises to survive. The next epoch has fewer lineages and more episodes, all fresh, so luck does not last.
"""

import math
from dataclasses import replace

import numpy as np

from mdp_sr.control.rollout import MUTATING, by_formula, draw_starts
from mdp_sr.control.search.breeding import Breeder
from mdp_sr.control.search.evaluator import Evaluator
from mdp_sr.control.search.population import Population, rank_within
from mdp_sr.control.search.probes import EPISODES, visit
from mdp_sr.evolution.table import Programs

# For each epoch: its lineages, and its episodes as a multiple of those that every child plays.
EPOCHS = ((8, 16), (6, 32), (4, 48), (2, 96))
FOUNDERS, ELITE = 8, 12
"""For each lineage: the formulas that it starts from, and those that it takes into the next epoch."""
SLACK = 2
"""Formulas may grow this far past the limit, as stepping stones to better ones within it."""
GROWTH = 3
"""Each stage plays this many times the episodes, with as many times fewer children."""
# With this budget, a generation has so many children, and each plays one episode at first.
SMALL_BUDGET, OFFSPRING = 100_000, 192
PROBES = 512
PULL = 0.3
"""A child is measured against its cutoff, and for this share against the best of its lineage."""
PATIENCE, PROGRESS = 30, 0.001
"""An epoch ends after so many full generations in which no lineage gains this share of the means' range."""


class LocalSearch:
    def __init__(self, evaluator: Evaluator, columns: np.ndarray, max_length: int, budget: int) -> None:
        self.evaluator, self.columns = evaluator, columns
        self.max_length, self.budget = max_length, budget
        self.rng = np.random.default_rng((evaluator.seed, MUTATING))
        scale = budget / SMALL_BUDGET
        self.first = max(1, round(scale**0.5))
        self.offspring = round(OFFSPRING * min(scale**0.5, scale**0.35)) + 8

    def run(self, ranked: Programs) -> tuple[Programs, Breeder]:
        """The best formulas of every lineage, and the last breeder. The top of `ranked` founds them."""
        evaluator, end = self.evaluator, self.evaluator.plays + self.budget
        finalists = ranked.take(rank_within(ranked.lengths) == 0)
        programs = ranked.take(np.arange(min(len(ranked), FOUNDERS * EPOCHS[0][0])))
        lineage = np.arange(len(programs)) % EPOCHS[0][0]
        for number, (count, episodes) in enumerate(EPOCHS):
            stop = evaluator.plays + (end - evaluator.plays) // (len(EPOCHS) - number)
            epoch = _Epoch(self, programs, lineage, episodes * self.first)
            epoch.keep_best_lineages(count)
            while evaluator.plays < stop and epoch.goes_on():
                epoch.generation()
            population = epoch.population
            finalists += population.programs.take(population.front())
            if epoch.is_at_ceiling() and number:  # It has held on fresh episodes too.
                break
            elite = population.elite(ELITE)
            programs, lineage = elite.programs, elite.lineage
        return finalists, epoch.breeder


class _Epoch:
    def __init__(self, search: LocalSearch, programs: Programs, lineage: np.ndarray, episodes: int) -> None:
        self.search, self.evaluator, self.rng = search, search.evaluator, search.rng
        task, rng = self.evaluator.task, self.rng
        outline = task._outline
        leaders = programs.take(rank_within(lineage) < 3)
        lookahead = len(programs.names) > len(outline.variables.names(lookahead=False))
        count = min(max(EPISODES, episodes // 2), 8 * EPISODES)
        visited = visit(task, by_formula(task, leaders), len(leaders), lookahead, rng, count, rough=True)
        columns = np.concatenate((visited.columns[:, :, :PROBES], search.columns), axis=2)
        self.breeder = Breeder(outline, programs.names, columns)
        self.horizon = min(outline.steps_above(1e-3), _effective_horizon(visited.rewards) or outline.horizon)
        self.largest_gain = np.nansum(np.maximum(visited.rewards, 0), axis=0).max()
        self.starts = draw_starts(task, rng, episodes, spread=True)
        returns = self.evaluator.play_all(programs, self.starts, horizon=self.horizon, rough=True)
        defined = self.breeder.are_defined(programs)
        self.population = Population(programs, lineage, defined, returns, search.max_length).survivors()
        self.tried: dict[tuple[int, bool], int] = {}
        self.generations, self.idle = 0, 0.0
        self.records = np.full(4 * (lineage.max() + 1), -np.inf)

    def keep_best_lineages(self, count: int) -> None:
        """By turns for a leader that is defined everywhere and one that is not. Repeats come last."""
        population, leaders = self.population, self.population.leaders()
        repeats = rank_within(population.shapes[leaders])
        order = np.lexsort((rank_within(2 * repeats + population.defined[leaders]), repeats))
        kept = list(dict.fromkeys(population.lineage[leaders[order]].tolist()))[:count]
        self.population = population.take(np.isin(population.lineage, kept))

    def is_at_ceiling(self) -> bool:
        """Whether the best formula always earns the most that was seen, however its episodes differ."""
        returns = self.population.returns
        return bool(returns[self.population.leaders()[0]].min() == returns.max())

    def goes_on(self) -> bool:
        """At the ceiling, a few generations are left to find a shorter way there."""
        return self.generations < 3 if self.is_at_ceiling() else self.idle < PATIENCE

    def generation(self) -> None:
        children, parents = self._children()
        if len(children):
            self.population = (self.population + self._race(children, parents)).survivors()
        population, leaders = self.population, self.population.leaders()
        self.evaluator.report(population.programs, np.flatnonzero(population.fits))
        means, niches = population.means[leaders], population.niches[leaders]
        gained = means > self.records[niches] + PROGRESS * np.ptp(population.means)
        self.records[niches[gained]] = means[gained]
        self.idle = 0 if gained.any() else self.idle + max(0.2, len(children) / self.search.offspring)
        self.generations += 1

    def _children(self) -> tuple[Population, np.ndarray]:
        """Children and their parents. Each acts unlike all that were tried, or is shorter than its like."""
        population, search, breeder = self.population, self.search, self.breeder
        weights = population.selection_weights()
        parents, donors = self.rng.choice(len(population), (2, 2 * search.offspring), p=weights)
        limit = search.max_length + SLACK * (self.generations % 2)
        born = breeder.children(population.programs, parents, donors, limit, self.rng)
        if not self.tried:
            self._are_new(population)
        lineage, no_returns = population.lineage[parents], np.empty((len(born), 0))
        children = Population(born, lineage, breeder.are_defined(born), no_returns, population.limit)
        new = self._are_new(children)
        return children.take(new), parents[new]

    def _are_new(self, formulas: Population) -> np.ndarray:
        behaviours = self.breeder.behaviours(formulas.programs)
        keys = zip(behaviours.tolist(), formulas.defined.tolist(), strict=True)
        new, left = np.zeros(len(formulas), bool), max(self.search.offspring, len(self.population))
        for row, (key, size) in enumerate(zip(keys, formulas.sizes.tolist(), strict=True)):
            if left and size < self.tried.get(key, math.inf):
                self.tried[key], new[row], left = size, True, left - 1
        return new

    def _race(self, children: Population, parents: np.ndarray) -> Population:
        """Those that played every episode. A child is compared with its parent on the same ones."""
        population, means, order = self.population, self.population.means, self._order()
        best = np.full(population.lineage.max() + 1, -np.inf)
        np.maximum.at(best, population.lineage, means)
        cutoffs = np.minimum(population.cutoffs(children), means[parents] + np.ptp(means))
        lead = means[parents] - (1 - PULL) * cutoffs - PULL * best[children.lineage]
        # Every fourth generation has no floor, in case a prize that nobody has seen yet pays for a long loss.
        shortfall = np.median(population.returns, axis=0) - self.largest_gain
        floor = shortfall - abs(shortfall.mean()) / 2 if self.generations % 4 else None
        rows, played = np.arange(len(children)), 0
        returns = np.zeros((rows.size, order.size))
        while played < order.size and rows.size:
            stop = max(self.search.first, GROWTH * played)
            stage = order[played : stop if 3 * stop < 2 * order.size else None]
            returns[np.ix_(rows, stage)] = self.evaluator.play_all(
                children.programs.take(rows),
                self.starts[:, stage],
                horizon=self.horizon,
                rough=True,
                floor=floor[stage] if floor is not None and played <= self.search.first else None,
            )
            played += stage.size
            gaps = (returns[rows] - population.returns[parents[rows]])[:, order[:played]]
            promise = lead[rows] + gaps.mean(axis=1)
            ranking = np.argsort(-promise, kind="stable")
            ranking = ranking[np.isfinite(promise[ranking])]
            if played < order.size:
                lineage = children.lineage[rows[ranking]]
                places = np.bincount(children.lineage[rows])[lineage] / GROWTH
                ranking = ranking[rank_within(lineage) + self.rng.random() < places]
            rows = rows[ranking]
        return replace(children, returns=returns).take(rows)

    def _order(self) -> np.ndarray:
        """The episodes in an order whose every beginning has its share of the hard and the easy ones."""
        count = self.starts.shape[1]
        by_return = np.argsort(self.population.selection_weights() @ self.population.returns, kind="stable")
        golden = (self.rng.random() + np.arange(count) * (math.sqrt(5) - 1) / 2) % 1
        return by_return[np.argsort(np.argsort(golden))]


def _effective_horizon(rewards: np.ndarray) -> int | None:
    """A time after which most episodes go on, but earn next to nothing: a pendulum that stands, say."""
    earned = np.nansum(abs(rewards), axis=1).cumsum()
    steps = math.ceil(1.5 * (1 + np.searchsorted(earned, 0.99 * earned[-1])))
    return steps if earned[-1] and steps < len(rewards) and np.isnan(rewards[steps]).mean() < 0.5 else None
