"""Past enumeration: lines of descent grow the best short formulas, and fit their constants.

An era has its own episodes, which every survivor has played. A child plays a few of them, and more while
it promises to survive. The next era has fewer lines and more episodes, all fresh, so luck does not last.
"""

import math
from dataclasses import replace

import numpy as np

from mdp_sr.control.rollout import MUTATING, by_formula, draw_starts
from mdp_sr.control.search.arena import Arena
from mdp_sr.control.search.breeding import Breeder
from mdp_sr.control.search.lines import Lines, rank_within
from mdp_sr.control.search.probes import EPISODES, visit
from mdp_sr.evolution.table import Programs

# For each era: its lines, and its episodes as a multiple of those that every child plays.
ERAS = ((8, 16), (6, 32), (4, 48), (2, 96))
FOUNDERS, HEIRS = 8, 12
"""For each line: the formulas that it starts from, and those that it takes into the next era."""
SLACK = 2
"""Formulas may grow this far past the limit, as stepping stones to better ones within it."""
GROWTH = 3
"""Each stage plays this many times the episodes, with as many times fewer children."""
# With this budget, a generation has so many children, and each plays one episode at first.
SMALL_BUDGET, CHILDREN = 100_000, 192
PROBES = 512
PULL = 0.3
"""A child is measured against the bar that it must pass, and for this share against its line's best."""
PATIENCE, PROGRESS = 30, 0.001
"""An era ends after so many full broods in which no line gained this share of the best formula's lead."""


class LocalSearch:
    def __init__(
        self, arena: Arena, names: tuple[str, ...], columns: np.ndarray, max_length: int, budget: int
    ) -> None:
        self.arena, self.names, self.columns = arena, names, columns
        self.max_length, self.budget = max_length, budget
        self.rng = np.random.default_rng((arena.seed, MUTATING))
        scale = budget / SMALL_BUDGET
        self.first = max(1, round(scale**0.5))
        self.brood = round(CHILDREN * min(scale**0.5, scale**0.35)) + 8

    def run(self, ranked: Programs) -> tuple[Programs, Breeder]:
        """The best formulas of every line, and the last breeder. The first of `ranked` found the lines."""
        arena, end = self.arena, self.arena.plays + self.budget
        finalists = ranked.take(np.flatnonzero(rank_within(ranked.lengths) == 0))
        programs = ranked.take(np.arange(min(len(ranked), FOUNDERS * ERAS[0][0])))
        line = np.arange(len(programs)) % ERAS[0][0]
        for number, (count, episodes) in enumerate(ERAS):
            stop = arena.plays + (end - arena.plays) // (len(ERAS) - number)
            era = _Era(self, programs, line, episodes * self.first)
            era.keep_best_lines(count)
            while arena.plays < stop and era.goes_on():
                era.generation()
            lines = era.lines
            finalists += lines.programs.take(lines.front())
            if era.is_at_ceiling() and number:  # It has held on fresh episodes too.
                break
            heirs = lines.heirs(HEIRS)
            programs, line = heirs.programs, heirs.line
        return finalists, era.breeder


class _Era:
    def __init__(self, search: LocalSearch, programs: Programs, line: np.ndarray, episodes: int) -> None:
        self.search, self.arena, self.rng = search, search.arena, search.rng
        task, rng = self.arena.task, self.rng
        outline = task._outline
        leaders = programs.take(np.flatnonzero(rank_within(line) < 3))
        lookahead = len(search.names) > len(outline.variables.names(lookahead=False))
        count = min(max(EPISODES, episodes // 2), 8 * EPISODES)
        visited = visit(task, by_formula(task, leaders), len(leaders), lookahead, rng, count, rough=True)
        columns = np.concatenate((visited.columns[:, :, :PROBES], search.columns), axis=2)
        self.breeder = Breeder(outline.variables, search.names, columns, outline.box)
        self.horizon = min(outline.steps_above(1e-3), _telling_steps(visited.rewards) or outline.horizon)
        self.most_to_come = np.nansum(np.maximum(visited.rewards, 0), axis=0).max()
        self.starts = draw_starts(task, rng, episodes, spread=True)
        returns = self.arena.play_all(programs, self.starts, horizon=self.horizon, rough=True)
        self.lines = Lines(
            programs, line, self.breeder.are_defined(programs), returns, search.max_length
        ).survivors()
        self.tried: dict[tuple[int, bool], int] = {}
        self.generations, self.idle = 0, 0.0
        self.records = np.full(4 * (line.max() + 1), -np.inf)

    def keep_best_lines(self, count: int) -> None:
        """By turns for a leader that is defined everywhere and one that is not. Repeats come last."""
        lines, leaders = self.lines, self.lines.leaders()
        repeats = rank_within(lines.shapes[leaders])
        order = np.lexsort((rank_within(2 * repeats + lines.defined[leaders]), repeats))
        kept = list(dict.fromkeys(lines.line[leaders[order]].tolist()))[:count]
        self.lines = lines.take(np.flatnonzero(np.isin(lines.line, kept)))

    def is_at_ceiling(self) -> bool:
        """Whether the best formula always earns the most that was seen, however its episodes differ."""
        returns = self.lines.returns
        return bool(returns[self.lines.leaders()[0]].min() == returns.max())

    def goes_on(self) -> bool:
        """At the ceiling, a few generations are left to find a shorter way there."""
        return self.generations < 3 if self.is_at_ceiling() else self.idle < PATIENCE

    def generation(self) -> None:
        children, parents = self._children()
        if len(children):
            self.lines = (self.lines + self._race(children, parents)).survivors()
        lines, leaders = self.lines, self.lines.leaders()
        self.arena.report(lines.programs, np.flatnonzero(lines.fits))
        gained = leaders[
            lines.means[leaders] > self.records[lines.branches[leaders]] + PROGRESS * np.ptp(lines.means)
        ]
        self.records[lines.branches[gained]] = lines.means[gained]
        self.idle = 0 if gained.size else self.idle + max(0.2, len(children) / self.search.brood)
        self.generations += 1

    def _children(self) -> tuple[Lines, np.ndarray]:
        """Children and their parents. Each acts unlike all that were tried, or is shorter than its like."""
        lines, search, breeder = self.lines, self.search, self.breeder
        parents, donors = self.rng.choice(len(lines), (2, 2 * search.brood), p=lines.fertility())
        limit = search.max_length + SLACK * (self.generations % 2)
        born = breeder.children(lines.programs, parents, donors, limit, self.rng)
        if not self.tried:
            self._are_new(lines)
        children = Lines(
            born, lines.line[parents], breeder.are_defined(born), np.empty((len(born), 0)), lines.limit
        )
        new = np.flatnonzero(self._are_new(children))
        return children.take(new), parents[new]

    def _are_new(self, formulas: Lines) -> np.ndarray:
        keys = zip(
            self.breeder.behaviours(formulas.programs).tolist(), formulas.defined.tolist(), strict=True
        )
        new, left = np.zeros(len(formulas), bool), max(self.search.brood, len(self.lines))
        for row, (key, size) in enumerate(zip(keys, formulas.sizes.tolist(), strict=True)):
            if left and size < self.tried.get(key, math.inf):
                self.tried[key], new[row], left = size, True, left - 1
        return new

    def _race(self, children: Lines, parents: np.ndarray) -> Lines:
        """Those that played every episode. A child is compared with its parent on the same ones."""
        lines, order = self.lines, self._order()
        best = np.full(lines.line.max() + 1, -np.inf)
        np.maximum.at(best, lines.line, lines.means)
        bars = np.minimum(lines.bars(children), lines.means[parents] + np.ptp(lines.means))
        lead = lines.means[parents] - (1 - PULL) * bars - PULL * best[children.line]
        # Every fourth generation has no floor, in case a prize that nobody has seen yet pays for a long loss.
        shortfall = np.median(lines.returns, axis=0) - self.most_to_come
        floor = shortfall - abs(shortfall.mean()) / 2 if self.generations % 4 else None
        rows, played = np.arange(len(children)), 0
        returns = np.zeros((rows.size, order.size))
        while played < order.size and rows.size:
            stop = max(self.search.first, GROWTH * played)
            stage = order[played : stop if 3 * stop < 2 * order.size else None]
            returns[np.ix_(rows, stage)] = self.arena.play_all(
                children.programs.take(rows),
                self.starts[:, stage],
                horizon=self.horizon,
                rough=True,
                floor=floor[stage] if floor is not None and played <= self.search.first else None,
            )
            played += stage.size
            gaps = (returns[rows] - lines.returns[parents[rows]])[:, order[:played]]
            promise = lead[rows] + gaps.mean(axis=1)
            ranking = np.argsort(-promise, kind="stable")
            ranking = ranking[np.isfinite(promise[ranking])]
            if played < order.size:
                line = children.line[rows[ranking]]
                places = np.bincount(children.line[rows])[line] / GROWTH
                ranking = ranking[rank_within(line) + self.rng.random() < places]
            rows = rows[ranking]
        return replace(children, returns=returns).take(rows)

    def _order(self) -> np.ndarray:
        """The episodes in an order whose every beginning has its share of the hard and the easy ones."""
        count = self.starts.shape[1]
        by_return = np.argsort(self.lines.fertility() @ self.lines.returns, kind="stable")
        golden = (self.rng.random() + np.arange(count) * (math.sqrt(5) - 1) / 2) % 1
        return by_return[np.argsort(np.argsort(golden))]


def _telling_steps(rewards: np.ndarray) -> int | None:
    """A time after which most episodes go on, but earn next to nothing: a pendulum that stands, say."""
    earned = np.nansum(abs(rewards), axis=1).cumsum()
    steps = math.ceil(1.5 * (1 + np.searchsorted(earned, 0.99 * earned[-1])))
    return steps if earned[-1] and steps < len(rewards) and np.isnan(rewards[steps]).mean() < 0.5 else None
