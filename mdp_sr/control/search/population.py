"""The formulas that breed, with their returns on one set of episodes.

A formula competes only within its lineage, and only with those that are as short and as well defined. So a
lineage that found something early does not crowd out the others, nor a long formula the short ones.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mdp_sr.evolution.table import END, Programs
from mdp_sr.formula import operators as op

PLACES = 3
"""A formula stays while fewer than this many beat it."""


@dataclass(frozen=True, eq=False)
class Population:
    programs: Programs
    lineage: np.ndarray
    defined: np.ndarray
    """On the whole box of states."""
    returns: np.ndarray
    """[formula, episode]"""
    limit: int
    """The length that a result may have. Longer formulas are only stepping stones."""

    def __len__(self) -> int:
        return len(self.programs)

    def __add__(self, other: Population) -> Population:
        arrays = zip(*((each.lineage, each.defined, each.returns) for each in (self, other)), strict=True)
        lineage, defined, returns = map(np.concatenate, arrays)
        return Population(self.programs + other.programs, lineage, defined, returns, self.limit)

    def take(self, rows: np.ndarray) -> Population:
        return Population(
            self.programs.take(rows), self.lineage[rows], self.defined[rows], self.returns[rows], self.limit
        )

    @cached_property
    def means(self) -> np.ndarray:
        return self.returns.mean(axis=1)

    @cached_property
    def sizes(self) -> np.ndarray:
        return (self.programs.codes != END).sum(axis=1)

    @cached_property
    def fits(self) -> np.ndarray:
        return self.programs.lengths <= self.limit

    @cached_property
    def niches(self) -> np.ndarray:
        """A lineage has four, for formulas that fit or not and are defined everywhere or not."""
        return 4 * self.lineage + 2 * self.fits + self.defined

    @cached_property
    def shapes(self) -> np.ndarray:
        """Equal for formulas of the same operators and names, whatever their order and constants."""
        codes = self.programs.codes.astype(np.int64)
        kinds = np.where(codes == op.NAME, 16 + self.programs.operands, codes + 1).astype(np.uint64)
        mixed = kinds * np.uint64(0x9E3779B97F4A7C15)
        return (mixed ^ mixed >> np.uint64(29)).sum(axis=1)

    def rivals(self, others: Population) -> np.ndarray:
        """[i, j]: whether our j competes with i of `others`."""
        simpler = (self.sizes <= others.sizes[:, None]) & (self.defined >= others.defined[:, None])
        simpler &= self.programs.lengths <= others.programs.lengths[:, None]
        return simpler & (self.lineage == others.lineage[:, None])

    def survivors(self) -> Population:
        """Best first. Of formulas with one shape or one mean return, only the first."""
        ranked = self.take(np.lexsort((~self.defined, self.sizes, -self.means)))
        alike = (ranked.shapes == ranked.shapes[:, None]) | (ranked.means == ranked.means[:, None])
        ranked = ranked.take(~(ranked._beaten_by() & alike).any(axis=1))
        return ranked.take(ranked._beaten_by().sum(axis=1) < PLACES)

    def leaders(self) -> np.ndarray:
        """The row of the best survivor of each niche within the limit, best first."""
        return np.flatnonzero(self.fits & (rank_within(self.niches) == 0))

    def front(self) -> np.ndarray:
        """The rows of the survivors within the limit that no rival beats."""
        return np.flatnonzero(self.fits & ~self._beaten_by().any(axis=1))

    def elite(self, count: int) -> Population:
        """The survivors of each lineage that are selected most, and its shortest."""
        order = np.argsort(-self.selection_weights(), kind="stable")
        by_length = np.argsort(self.programs.lengths, kind="stable")
        shortest = by_length[rank_within(self.lineage[by_length]) == 0]
        return self.take(np.union1d(order[rank_within(self.lineage[order]) < count], shortest))

    def selection_weights(self) -> np.ndarray:
        """Shares of the offspring. Each lineage has the same, and gives most to the best of each niche."""
        weights = 1 / (1 + self._beaten_by().sum(axis=1)) / (2 + rank_within(self.niches))
        weights *= np.where(self.fits, 1, 0.5) * np.where(self.defined, 1, 0.7)
        weights /= np.bincount(self.lineage, weights)[self.lineage]
        return weights / weights.sum()

    def cutoffs(self, children: Population) -> np.ndarray:
        """The mean return that each child needs to survive."""
        rivals = self.rivals(children)
        last = rivals & (rivals.cumsum(axis=1) <= PLACES)
        alike = rivals & (self.shapes == children.shapes[:, None])
        weakest = np.where(last, self.means, np.inf).min(axis=1)
        return np.maximum(weakest, np.where(alike, self.means, -np.inf).max(axis=1))

    def _beaten_by(self) -> np.ndarray:
        return np.tril(self.rivals(self), -1)


def rank_within(groups: np.ndarray) -> np.ndarray:
    """For each entry, how many earlier entries are in its group."""
    order = np.argsort(groups, kind="stable")
    ranks = np.empty_like(order)
    ranks[order] = np.arange(order.size) - np.searchsorted(groups[order], groups[order])
    return ranks
