"""A whole search: islands explore, and an archive keeps the best of each complexity."""

import itertools
import json
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Protocol

import numpy as np

from mdp_sr.formula import Formula, call, number, parse
from mdp_sr.formula.complexity import PRICE, complexity
from mdp_sr.regression.dimensions import Dimensions
from mdp_sr.regression.finalists import fit_shape, polish
from mdp_sr.regression.island import Harvest, Task
from mdp_sr.regression.problem import Member, Problem, Scorer, is_law
from mdp_sr.regression.settings import Settings
from mdp_sr.runtime import Checkpoint, Deadline, InputError, parallel_map, progress

FEWEST_ROUNDS = 3
"""Without a gain, before a search counts as stalled. An island that starts afresh needs two."""
_ROWS = 4000
_POINTS = 4096
_ISLANDS = 8
_ARCHIVED = 3
_CUT_SHORT = ("time limit", "interrupt")


class Method(Protocol):
    """What a search needs of its strategy."""

    @property
    def candidates(self) -> int:
        """At an effort of 1."""

    @property
    def rounds(self) -> int:
        """Of all islands, at an effort of 1. Each takes about a second, all that an interrupt loses."""

    def breeder(self, problem: Problem, settings: Settings) -> Callable[[Task], Harvest]:
        """What runs one round on one island."""

    def merit(self, score: float, size: int, complexity: int, price: float) -> float:
        """How a formula ranks, lowest first. A step of complexity is worth the share `price`."""


@dataclass(frozen=True)
class Outcome:
    finalists: list[Member]
    history: list[tuple[int, float]] = field(default_factory=list)
    """Candidates tried, and the least loss by then."""
    stopped: str = "finished"
    """Or "exact", "stalled", "time limit" or "interrupt"."""

    @property
    def cut_short(self) -> bool:
        return self.stopped in _CUT_SHORT


@dataclass
class _State:
    populations: list[list[Formula]]
    standings: list[list[float]] = field(default_factory=list)
    """Per finished round, how good each island's formulas were; lower is better."""
    archive: list[Member] = field(default_factory=list)
    history: list[tuple[int, float]] = field(default_factory=list)
    laws: list[int] = field(default_factory=list)
    """Per round since there was one, the least complexity of a law."""

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {"state": np.frombuffer(json.dumps(vars(self), default=str).encode(), np.uint8)}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "_State":
        state = cls(**json.loads(arrays["state"].tobytes()))
        state.populations = [[parse(text) for text in texts] for texts in state.populations]
        state.archive = [
            member._replace(formula=parse(member.formula)) for member in map(Member._make, state.archive)
        ]
        return state


def search(
    problem: Problem,
    settings: Settings,
    method: Method,
    *,
    seconds: float = math.inf,
    jobs: int | None = 1,
    resume: bool = False,
    label: str = "Searching",
) -> Outcome:
    """Search until the effort is spent, a law is found, progress stalls, `seconds` have passed, or Ctrl-C."""
    deadline, rng = Deadline(seconds), np.random.default_rng(settings.seed)
    working = problem.sample(problem.loss.importance(), _ROWS, problem.domain.points.shape[2], rng)
    if problem.shape is not None:
        return Outcome([fit_shape(Scorer(working), problem.shape, rng)])
    thinned = replace(
        working, loss=replace(working.loss, sharper=()), domain=working.domain.thinned(_POINTS, rng)
    )
    run = _Run(thinned, settings, method, _checkpoint(thinned, settings) if resume else None)
    try:
        stopped = run.evolve(deadline, jobs, label)
    except KeyboardInterrupt:
        stopped = "interrupt"
    finish = partial(
        polish,
        run.state.archive + _fallbacks(problem),
        Scorer(working),
        settings,
        hurry=stopped in _CUT_SHORT,
    )
    try:
        finalists = finish()
    except KeyboardInterrupt:
        if stopped == "interrupt":
            raise
        finalists = finish()  # The search is over and this takes a moment, so one Ctrl-C should lose nothing.
    if not finalists:
        raise InputError("no formula meets the size limit, the units and the monotonicity: relax one of them")
    return Outcome(finalists, run.state.history, stopped)


def _checkpoint(problem: Problem, settings: Settings) -> Checkpoint:
    formulas = [str(formula) for formula in (*problem.seeds, *problem.head_start)]
    described = (
        problem.names,
        problem.units,
        problem.result_unit,
        formulas,
        problem.plain,
        asdict(settings),
    )
    return Checkpoint("searches", problem.loss.rows(problem.columns), problem.domain.points, described)


def _fallbacks(problem: Problem) -> list[Member]:
    """What was known before, and a constant, so that even a search that is stopped at once has a result."""
    middle = number(float(np.median(problem.loss.target)))
    scale = Dimensions(problem.names, problem.units, problem.result_unit or {}).scales()[0]
    plain = call("mul", number(1.01), scale) if scale.names else middle
    return [Member(formula, math.inf) for formula in (plain, *problem.seeds, *problem.head_start)]


class _Run:
    def __init__(
        self, problem: Problem, settings: Settings, method: Method, checkpoint: Checkpoint | None
    ) -> None:
        self._problem, self._settings, self._method, self._checkpoint = problem, settings, method, checkpoint
        turns = settings.effort * method.rounds
        islands = 2 * round(min(math.sqrt(turns / 5), _ISLANDS) / 2) or 1
        self._rounds = max(round(turns / islands), min(round(5 * turns / islands), 4), 1)
        self._candidates = math.ceil(settings.effort * method.candidates / islands / self._rounds)
        self._breed = method.breeder(problem, settings)
        stored = checkpoint and checkpoint.get("state")
        self.state = _State.from_arrays(stored) if stored else _State([[*problem.seeds]] * islands)

    def evolve(self, deadline: Deadline, jobs: int | None, label: str) -> str:
        state, islands = self.state, len(self.state.populations)
        kernels = f"search {self._settings.preset}"
        with progress(label, self._rounds * islands * self._candidates) as advance:
            advance(len(state.standings) * islands * self._candidates)
            while not (stopped := self._reason_to_stop()):
                standings = []
                for island, harvest in enumerate(
                    parallel_map(self._breed, self._tasks(deadline), jobs, kernels=kernels)
                ):
                    state.populations[island] = harvest.population
                    standings.append(self._standing(harvest.best))
                    advance(self._candidates, self._record(harvest))
                    if deadline.passed:
                        return "time limit"  # A round cut short is not saved.
                state.standings.append(standings)
                if laws := [m.formula for m in state.archive if is_law(m)]:
                    state.laws.append(min(map(complexity, laws)))
                if self._checkpoint:
                    self._checkpoint.put("state", state.to_arrays())
        return stopped

    def _reason_to_stop(self) -> str:
        state, patience = self.state, self._settings.patience
        if len(state.standings) == self._rounds:
            return "finished"
        if patience is None:
            return ""
        if state.laws and state.laws.count(state.laws[-1]) > 1:
            return "exact"
        best = np.minimum.accumulate([min(standings) for standings in state.standings] or [0.0])
        # The less of the loss a user would notice, the less there is to wait for.
        least = min((member.loss for member in state.archive), default=1.0)
        lately = max(
            round(patience * least / (least + self._problem.loss.unnoticed)), min(patience, FEWEST_ROUNDS)
        )
        return "stalled" if best.size > lately and best[-1 - lately] - best[-1] < PRICE else ""

    def _tasks(self, deadline: Deadline) -> list[Task]:
        """The first island builds on the best of all. Another starts afresh once it has stopped gaining."""
        state = self.state
        archive = [*self._problem.head_start, *(member.formula for member in state.archive)]
        if state.laws:  # All that is left is a brief look for a simpler one.
            few = range(min(len(state.populations), 2))
            return [Task([], archive, i, self._rng(i), self._candidates, deadline) for i in few]
        recent, tasks = state.standings[-2:], []
        for island, population in enumerate(state.populations):
            if island and recent[1:] and abs(recent[0][island] - recent[1][island]) < PRICE:
                population = [*self._problem.seeds]
            shared = [] if island else archive
            tasks.append(Task(population, shared, island, self._rng(island), self._candidates, deadline))
        return tasks

    def _rng(self, island: int) -> np.random.Generator:
        turn = [island, len(self.state.standings), len(self._problem.head_start)]
        return np.random.default_rng([self._settings.seed, *turn])

    def _record(self, harvest: Harvest) -> str:
        state = self.state
        state.archive = _archived(state.archive + harvest.best)
        if not state.archive:
            return ""
        leader = min(state.archive, key=lambda member: member.loss)
        loss = self._problem.loss.shown(leader.loss)
        state.history.append((harvest.candidates + (state.history[-1][0] if state.history else 0), loss))
        return f"loss {loss:.3g} at size {leader.formula.size}"

    def _standing(self, members: list[Member]) -> float:
        merit, loss = self._method.merit, self._problem.loss
        return min(
            (
                merit(loss.shown(m.loss) + loss.unnoticed, m.formula.size, complexity(m.formula), PRICE)
                for m in members
            ),
            default=1e300,
        )


def _archived(members: list[Member]) -> list[Member]:
    """The best few of each complexity and of each size."""
    kept: dict[Formula, Member] = {}
    for measure in (complexity, lambda formula: formula.size):
        ranked = sorted(
            ((measure(m.formula), m) for m in members), key=lambda p: (p[0], not p[1].exact, p[1].loss)
        )
        for _, alike in itertools.groupby(ranked, lambda pair: pair[0]):
            distinct: list[Member] = []
            for _, member in alike:
                if not distinct or not math.isclose(member.loss, distinct[-1].loss, rel_tol=0.002):
                    distinct.append(member)
            kept |= {member.formula: member for member in distinct[:_ARCHIVED]}
    return list(kept.values())
