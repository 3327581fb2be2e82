"""A whole search: islands explore, and an archive keeps the best of each complexity.

On a model it minimises log(score + 0.15) + 0.015 complexity. The score is the mean E_r in per cent, plus
the mean of 2 e**2/(1 + e**2) over the thresholds' relative errors e (costs.py). The objective is this
package's own; the search is genetic programming (Koza 1992) with fitted constants.
"""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from mdp_sr.formula import Formula, parse
from mdp_sr.formula.complexity import PRICE, complexity
from mdp_sr.regression.finalists import fit_shape, polish
from mdp_sr.regression.island import Island, RoundResult, Task, starting_formulas
from mdp_sr.regression.problem import Member, Problem, is_law
from mdp_sr.regression.settings import FITNESSES, Settings, checked_operators, checked_parts, positive
from mdp_sr.runtime import Checkpoint, Deadline, InputError, match_name, parallel_map, progress, whole_number

FEWEST_ROUNDS = 3
"""Without a gain, before a search counts as stalled. An island that starts afresh needs two."""
_LARGEST_SIZE, _LARGEST_EFFORT = 100, 1000
_ROWS, _POINTS = 4000, 4096
_ISLANDS = 8
_ARCHIVED = 3
_CUT_SHORT = ("time limit", "interrupt")


class Method:
    """The default search. The published method overrides each part."""

    name: str | None = None
    candidates, rounds = 2_000_000, 112
    """At an effort of 1, of all islands. A round takes about a second, all that an interrupt loses."""
    operators: tuple[str, ...] = ("add", "sub", "mul", "div", "pow", "min", "max", "sqrt", "log", "lambertw")
    fitness = FITNESSES[0]
    validates = True
    """Whether the choice of a row looks past the fitness, at cost or at rows that were held out."""
    without: tuple[str, ...] = ()

    def settings(self, options: Mapping[str, Any], has_cost: bool = False) -> Settings:
        """Check the user's choices, and fill in those left out."""
        by_cost, operators, patience = has_cost and self.validates, options["operators"], options["patience"]
        fitnesses = dict.fromkeys(["cost" if by_cost else self.fitness, *FITNESSES])
        return Settings(
            preset=self.name,
            operators=checked_operators(self.operators if operators is None else operators),
            fitness=match_name(str(options["fitness"] or next(iter(fitnesses))), fitnesses, "fitness"),
            max_size=whole_number("max_size", options["max_size"], 1, _LARGEST_SIZE),
            plain=by_cost and bool(options["plain"]),
            effort=positive("effort", options["effort"], _LARGEST_EFFORT),
            patience=None if patience is None else whole_number("patience", patience, 1, 10**6),
            seed=whole_number("seed", options["seed"], 0, 2**63 - 1),
            without=tuple(sorted({*checked_parts(options.get("without", ())), *self.without})),
        )

    def breeder(self, problem: Problem, settings: Settings) -> Callable[[Task], RoundResult]:
        """What runs one round on one island."""
        return Island(problem, settings, settings.effort * self.candidates)

    def objective(self, score: float, size: int, complexity: float, price: float) -> float:
        """How a formula ranks, lowest first. A step of complexity is worth the share `price`."""
        return math.log(score + 1e-300) + price * complexity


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
    objectives: list[list[float]] = field(default_factory=list)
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
        state.archive = [Member(parse(text), loss, exact) for text, loss, exact in state.archive]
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
        return Outcome([fit_shape(working, problem.shape, rng)])
    smooth = replace(working.loss, sharper=())
    thinned = replace(working, loss=smooth, domain=working.domain.thinned(_POINTS, rng))
    run = _Run(thinned, settings, method, _checkpoint(thinned, settings) if resume else None)
    try:
        stopped = run.evolve(deadline, jobs, label)
    except KeyboardInterrupt:
        stopped = "interrupt"
    # Even a search that is stopped at once has a result.
    known = (*starting_formulas(problem), *problem.seeds, *problem.warm_start)
    archive = run.state.archive + [Member(formula, math.inf) for formula in known]
    finish = partial(polish, archive, working, settings, hurry=stopped in _CUT_SHORT)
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
    formulas = [str(formula) for formula in (*problem.seeds, *problem.warm_start)]
    described = problem.names, problem.units, problem.result_unit, formulas, problem.plain, asdict(settings)
    return Checkpoint("searches", problem.rows, problem.domain.points, described)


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
            advance(len(state.objectives) * islands * self._candidates)
            while not (stopped := self._reason_to_stop()):
                objectives, tasks = [], self._tasks(deadline)
                for island, result in enumerate(parallel_map(self._breed, tasks, jobs, kernels=kernels)):
                    state.populations[island] = result.population
                    objectives.append(self._objective(result.best))
                    advance(self._candidates, self._record(result))
                    if deadline.passed:
                        return "time limit"  # A round cut short is not saved.
                state.objectives.append(objectives)
                if laws := [m.formula for m in state.archive if is_law(m)]:
                    state.laws.append(min(map(complexity, laws)))
                if self._checkpoint:
                    self._checkpoint.put("state", state.to_arrays())
        return stopped

    def _reason_to_stop(self) -> str:
        state, patience = self.state, self._settings.patience
        if len(state.objectives) == self._rounds:
            return "finished"
        if patience is None:
            return ""
        if state.laws and state.laws.count(state.laws[-1]) > 1:
            return "exact"
        best = np.minimum.accumulate([min(objectives) for objectives in state.objectives] or [0.0])
        # The less of the loss a user would notice, the less there is to wait for.
        least = min((member.loss for member in state.archive), default=1.0)
        noticed = least / (least + self._problem.loss.unnoticed)
        lately = max(round(patience * noticed), min(patience, FEWEST_ROUNDS))
        return "stalled" if best.size > lately and best[-1 - lately] - best[-1] < PRICE else ""

    def _tasks(self, deadline: Deadline) -> list[Task]:
        """The first island builds on the best of all. Another starts afresh once it has stopped gaining."""
        state = self.state
        archive = [*self._problem.warm_start, *(member.formula for member in state.archive)]
        if state.laws:  # All that is left is a brief look for a simpler one.
            few = range(min(len(state.populations), 2))
            return [Task([], archive, i, self._rng(i), self._candidates, deadline) for i in few]
        recent, tasks = state.objectives[-2:], []
        for island, population in enumerate(state.populations):
            if island and recent[1:] and abs(recent[0][island] - recent[1][island]) < PRICE:
                population = [*self._problem.seeds]
            shared = [] if island else archive
            tasks.append(Task(population, shared, island, self._rng(island), self._candidates, deadline))
        return tasks

    def _rng(self, island: int) -> np.random.Generator:
        turn = [island, len(self.state.objectives), len(self._problem.warm_start)]
        return np.random.default_rng([self._settings.seed, *turn])

    def _record(self, result: RoundResult) -> str:
        state = self.state
        state.archive = _archived(state.archive + result.best)
        if not state.archive:
            return ""
        leader = min(state.archive, key=lambda member: member.loss)
        loss = self._problem.loss.shown(leader.loss)
        state.history.append((result.candidates + (state.history[-1][0] if state.history else 0), loss))
        return f"loss {loss:.3g} at size {leader.formula.size}"

    def _objective(self, members: list[Member]) -> float:
        objective, loss = self._method.objective, self._problem.loss
        scores = ((loss.shown(member.loss) + loss.unnoticed, member.formula) for member in members)
        return min((objective(score, f.size, complexity(f), PRICE) for score, f in scores), default=1e300)


def _archived(members: list[Member]) -> list[Member]:
    """The best few of each complexity and of each size."""
    kept: dict[Formula, Member] = {}
    for measure in (complexity, lambda formula: formula.size):
        groups: dict[int, list[Member]] = {}
        for member in sorted(members, key=lambda member: (not member.exact, member.loss)):
            group = groups.setdefault(measure(member.formula), [])
            if not group or not math.isclose(member.loss, group[-1].loss, rel_tol=0.002):
                group.append(member)
        kept |= {each.formula: each for level in sorted(groups) for each in groups[level][:_ARCHIVED]}
    return list(kept.values())
