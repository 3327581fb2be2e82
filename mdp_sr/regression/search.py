"""A whole search: islands explore, the better ones go on, and an archive keeps the best of each size."""

import itertools
import math
import random
import time
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from mdp_sr.formula.trees import Tree, size_of, to_tree
from mdp_sr.regression.checkpoints import Checkpoint, State
from mdp_sr.regression.dimensions import Dimensions
from mdp_sr.regression.finalists import Finalist, fit_shape, polish
from mdp_sr.regression.generations import evolve_generations
from mdp_sr.regression.island import Context, Task, evolve_island
from mdp_sr.regression.library import short_shapes
from mdp_sr.regression.problem import Member, Problem, Scorer
from mdp_sr.regression.settings import CANDIDATES_PER_EFFORT, Settings
from mdp_sr.runtime import InputError, parallel_map, progress

_ROWS = 5000
_POINTS = 8192
_ISLANDS = 8
_ROUND = 3000
"""Candidates per island and round: about a second, which is the most that an interrupt loses."""
_ARCHIVED_PER_SIZE = 3


@dataclass(frozen=True)
class Outcome:
    finalists: list[Finalist]
    history: list[tuple[int, float]] = field(default_factory=list)
    """Candidates tried, and the least loss by then."""
    stopped: str = "finished"
    """Or "stalled", "time limit" or "interrupt"."""

    @property
    def cut_short(self) -> bool:
        return self.stopped in ("time limit", "interrupt")


def search(
    problem: Problem,
    settings: Settings,
    *,
    seconds: float = math.inf,
    jobs: int | None = 1,
    resume: bool = False,
    label: str = "Searching",
) -> Outcome:
    """Search until the effort is spent, progress stalls, `seconds` have passed, or Ctrl-C."""
    deadline = time.time() + seconds
    if settings.preset and (any(problem.units.values()) or problem.result_unit):
        raise InputError(
            f"preset {settings.preset} is the published method, which ignores units: drop either"
        )
    rng = np.random.default_rng(settings.seed)
    working = problem.sample(problem.loss.importance(), _ROWS, problem.domain.points.shape[2], rng)
    if problem.shape is not None:
        return Outcome([fit_shape(Scorer(working), problem.shape, rng)])
    thinned = replace(
        working, loss=replace(working.loss, sharper=()), domain=working.domain.thinned(_POINTS, rng)
    )
    run = _Run(thinned, settings, deadline, Checkpoint(thinned, settings) if resume else None)
    try:
        stopped = run.evolve(jobs, label)
    except KeyboardInterrupt:
        stopped = "interrupt"
    finish = partial(polish, run.state.archive + run.fallbacks, Scorer(working), settings)
    try:
        finalists = finish()
    except KeyboardInterrupt:
        if stopped == "interrupt":
            raise
        finalists = finish()  # The search is over and this takes a moment, so one Ctrl-C should lose nothing.
    if not finalists:
        raise InputError("no formula meets the size limit, the units and the monotonicity: relax one of them")
    return Outcome(finalists, run.state.history, stopped)


class _Run:
    def __init__(
        self, problem: Problem, settings: Settings, deadline: float, checkpoint: Checkpoint | None
    ) -> None:
        total = settings.effort * CANDIDATES_PER_EFFORT
        islands = int(np.clip(round(math.sqrt(total / _ROUND / 2)), 1, _ISLANDS))
        each = total / islands
        self._rounds = max(round(each / _ROUND), min(round(each / 600), 6), 1)
        dimensions = Dimensions(problem.names, problem.units, problem.result_unit)
        limit = int(np.clip(total / 5, 300, 6000))
        shapes = [] if settings.preset else short_shapes(problem, dimensions, settings.operators, limit)
        candidates = math.ceil(each / self._rounds)
        self._context = Context(problem, settings, dimensions, shapes, candidates, deadline)
        self._checkpoint = checkpoint
        seeds = [to_tree(seed) for seed in problem.seeds]
        self.state = (checkpoint and checkpoint.load()) or State([seeds] * islands)
        self.fallbacks = _starting_members(self._context, seeds)

    def evolve(self, jobs: int | None, label: str) -> str:
        context, state = self._context, self.state
        step = partial(evolve_generations if context.settings.preset else evolve_island, context)
        islands = len(state.populations)
        with progress(label, self._rounds * islands * context.candidates) as advance:
            advance(len(state.scores) * islands * context.candidates)
            while len(state.scores) < self._rounds:
                if self._stalled():
                    return "stalled"
                tasks = [
                    Task(i, len(state.scores), trees) for i, trees in enumerate(self._next_populations())
                ]
                scores = []
                for task, (population, best) in zip(tasks, parallel_map(step, tasks, jobs), strict=True):
                    state.populations[task.island] = population
                    scores.append(self._score(best))
                    advance(context.candidates, self._record(best))
                    if time.time() > context.deadline:
                        return "time limit"  # A round cut short is not saved.
                state.scores.append(scores)
                if self._checkpoint:
                    self._checkpoint.save(state)
        return "finished"

    def _next_populations(self) -> list[list[Tree]]:
        """At a third of the way the better half of the islands replaces the rest; at two thirds all mix."""
        state, done = self.state, len(self.state.scores)
        populations = list(state.populations)
        cut = [round(self._rounds * fraction) for fraction in (1 / 3, 2 / 3)]
        if done and done in cut:
            order = np.argsort(state.scores[-1], kind="stable")
            kept = order[: max(1, len(order) // (2 if done == cut[0] else 4))]
            populations = [populations[kept[index % len(kept)]] for index in range(len(order))]
        if done >= cut[1] and not self._context.settings.preset:
            populations = [trees + [member.tree for member in state.archive] for trees in populations]
        return populations

    def _record(self, best: list[Member]) -> str:
        state, context = self.state, self._context
        state.archive = _archived(state.archive + best)
        if not state.archive:
            return ""
        leader = min(state.archive, key=lambda member: member.loss)
        loss = context.problem.loss.shown(leader.loss)
        state.history.append(((len(state.history) + 1) * context.candidates, loss))
        return f"loss {loss:.3g} at size {leader.size}"

    def _score(self, members: list[Member]) -> float:
        """The log of the published fitness, or else the mean log loss along the front's larger sizes."""
        settings, loss = self._context.settings, self._context.problem.loss
        if settings.published:
            fitness = [loss.shown(m.loss) + settings.published.parsimony * m.size for m in members]
            return math.log(min(fitness, default=1e300))
        sizes = range((settings.max_size + 1) // 2, settings.max_size + 1)
        return float(
            np.mean([math.log(min((m.loss for m in members if m.size <= s), default=1e300)) for s in sizes])
        )

    def _stalled(self) -> bool:
        patience = self._context.settings.patience
        best = np.minimum.accumulate([min(scores) for scores in self.state.scores] or [0.0])
        return patience is not None and best.size > patience and best[-1 - patience] - best[-1] < 1e-3


def _starting_members(context: Context, seeds: list[Tree]) -> list[Member]:
    """The user's seeds and a constant, so that even a search that is stopped at once has a result."""
    middle = float(np.median(context.problem.loss.target))
    trees = [context.dimensions.repair(tree, random.Random(0)) for tree in (middle, *seeds)]
    return [Member(math.inf, size_of(tree), tree) for tree in trees]


def _archived(members: list[Member]) -> list[Member]:
    kept: list[Member] = []
    for _, same_size in itertools.groupby(sorted(members, key=lambda m: (m.size, m.loss)), lambda m: m.size):
        distinct: list[Member] = []
        for member in same_size:
            if not distinct or member.loss > 1.002 * distinct[-1].loss:
                distinct.append(member)
        kept += distinct[:_ARCHIVED_PER_SIZE]
    return kept
