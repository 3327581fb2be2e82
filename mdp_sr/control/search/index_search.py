"""The search on a simulator: list, group, select, and go on locally where listing ends."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from mdp_sr.control.catalog import TaskLike, load_task
from mdp_sr.control.gym.tape import NotRecordableError
from mdp_sr.control.gym.task import GymTask
from mdp_sr.control.policies import DirectPolicy, IndexPolicy, TaskPolicy
from mdp_sr.control.rollout import CHECKING, PROBING, draw_starts
from mdp_sr.control.scoring import score
from mdp_sr.control.search.bandit import run_bandit
from mdp_sr.control.search.breeding import Breeder
from mdp_sr.control.search.enumeration import count_formulas, distinct_policies
from mdp_sr.control.search.evaluator import Evaluator
from mdp_sr.control.search.finalists import choose_finalist
from mdp_sr.control.search.halving import halve
from mdp_sr.control.search.local_search import LocalSearch
from mdp_sr.control.search.probes import STATED, VISITED, fingerprint, probe_columns
from mdp_sr.control.task import Task
from mdp_sr.evolution.table import Programs
from mdp_sr.formula.group import Group
from mdp_sr.policy.front import CurvePoint, FrontRow
from mdp_sr.runtime import (
    Checkpoint,
    ConvergenceWarning,
    InputError,
    match_name,
    progress,
    warn,
    whole_number,
)

MAX_LENGTH = 40
MAX_BUDGET = 10**9
# Lengths are listed while there are at most this many formulas; longer ones are left to local search.
USUAL_FORMULAS = 20_000_000
MAX_FORMULAS = 500_000_000
MAX_BYTES = 4 * 10**9
# Default episodes for a race and for a search that goes on locally; fewer where they are played one by one.
BUDGETS, SLOW_BUDGETS = (200_000, 10_000_000), (10_000, 40_000)
# A vectorised or compiled environment gets the episodes that so many steps pay for. Direct formulas need
# more, as no listing gives them a start.
FAST_RACE, INDEX_STEPS, DIRECT_STEPS = 50_000, 100_000_000, 500_000_000
# Local search starts after a race of a twentieth of the budget, and ends with three more.
RACE_SHARE = 20
# For each episode of that race, so many formulas may be listed; about one in a hundred is a new policy.
FORMULAS_PER_EPISODE = 100
MOST_GUESSES = 10_000
CURVE_POINTS, GYM_CURVE_POINTS = 24, 6


class IndexSearch:
    """The search for a short formula that ranks a simulator's actions, by its return from training starts.

    Parameters
    ----------
    max_length
        The most nodes in a formula, up to 40. Those too long to list are left to local search.
    lookahead
        Also use the reward `r` and the next state (`x_next`), simulated once per action.
    direct
        Find formulas that are the action itself, one for each action variable, in place of an index.
    selector
        "halving" (successive halving), or "bandit", the rule of Maes, Fonteneau, Wehenkel and Ernst (2012).
    budget
        About how many episodes to play; every distinct policy plays at least one. By default 200,000, or up
        to 10 million with local search. On Gymnasium it is from 10,000 to 5 million, by the speed of a step.
    exhaustive
        List every formula or refuse, with no local search.
    seed
        Fixes the result, for any `jobs`.
    jobs : int, default all cores

    Attributes
    ----------
    policy_ : IndexPolicy or DirectPolicy
    formula_ : Formula
    score_ : float
        Its mean return from the test starts.
    front_ : DataFrame
        The best formula of each length.

    Examples
    --------
    >>> mdp_sr.IndexSearch(max_length=1, budget=500, jobs=1).fit("lor").formula_  # The right pays more.
    Formula('u')
    """

    def __init__(
        self,
        max_length: int = 5,
        *,
        lookahead: bool = False,
        direct: bool = False,
        selector: str = "halving",
        budget: int | None = None,
        exhaustive: bool = False,
        seed: int = 0,
        jobs: int | None = None,
    ) -> None:
        self.max_length = whole_number("max_length", max_length, 1, MAX_LENGTH)
        self.lookahead, self.direct = bool(lookahead), bool(direct)
        self.selector = match_name(str(selector), ("halving", "bandit"), "selector")
        self.budget = None if budget is None else whole_number("budget", budget, 1, MAX_BUDGET)
        self.exhaustive = bool(exhaustive)
        self.seed = whole_number("seed", seed, 0)
        self.jobs = jobs

    def fit(self, task: TaskLike) -> IndexSearch:
        """Search. After Ctrl-C, `policy_` holds the best so far, and the same call resumes.

        Parameters
        ----------
        task : name or Task

        Returns
        -------
        IndexSearch
            Itself.

        Examples
        --------
        >>> mdp_sr.IndexSearch(1, budget=500, jobs=1).fit("lor").policy_.predict({"x": 7})
        {'u': 2.0}
        """
        task = load_task(task, direct=self.direct)
        vars(self).pop("policy_", None)
        self._check_options(task)
        if not isinstance(task, GymTask):
            return self._search(task)
        if self.lookahead:
            task.check_lookahead()
        try:
            return self._search(task._fastest())
        except NotRecordableError as error:
            message = f"the compiled step of {task.name} does not hold ({error}); starting again, more slowly"
            warn(message)
        return self._search(task)

    def _search(self, task: Task) -> IndexSearch:
        listed = self._listed_length(task)
        names = task._outline.variables.names(self.lookahead)
        budget = self.budget or self._usual_budget(task, listed)
        if listed < self.max_length:  # No more than the first race can play.
            most = FORMULAS_PER_EPISODE * budget // RACE_SHARE
            listed = max(k for k in range(listed + 1) if count_formulas(len(names), k) <= most or k <= 3)
        record: dict[str, Any] = {
            "max_length": self.max_length,
            "lookahead": self.lookahead,
            "direct": task.direct is True,
            "selector": self.selector,
            "budget": budget,
            "seed": self.seed,
            "enumerated_length": listed,
            "enumerated": count_formulas(len(names), listed),
        }
        with Checkpoint("index-search", fingerprint(task), write_seconds=1.0) as checkpoint:
            columns = probe_columns(task, self.lookahead, self.seed)
            if listed:
                programs = _listing(columns, names, listed, checkpoint)
            else:
                guesses = min(max(budget // (3 * RACE_SHARE), 8), MOST_GUESSES)
                rng = np.random.default_rng((self.seed, PROBING, 1))
                programs = Breeder(task._outline, names, columns).first_guesses(guesses, self.max_length, rng)
            record["policies"] = len(programs)
            evaluator = Evaluator(task, self.seed, self.jobs, checkpoint)
            try:
                with progress("episodes", None) as evaluator.advance:
                    self._select(evaluator, programs, columns, budget, listed)
                    record |= {"plays": evaluator.plays, "steps": evaluator.steps}
                    policy = _describe(evaluator)
                result = score(task, policy.formula, seed=self.seed)
            except KeyboardInterrupt:
                self._keep_best_so_far(evaluator, record)
                raise
        record |= {"complete": True, "score": result.score, "stderr": result.stderr}
        self.policy_: Any = dataclasses.replace(policy, provenance=record)
        if self.max_length > 1 and not policy.formula.names:
            rival = "a constant action" if record["direct"] else "random actions"
            more = "" if record["direct"] else ", or lookahead"
            message = f"no formula beat {rival}; try a larger max_length or budget{more}"
            warn(message, stacklevel=3)
        return self

    def predict(self, state: Any, *, env: Any = None, seed: int | None = None) -> dict[str, Any]:
        """The action of the best formula; see `IndexPolicy.predict`."""
        return self._fitted().predict(state, env=env, seed=seed)

    @property
    def formula_(self) -> Group:
        return self._fitted().formula

    @property
    def score_(self) -> float | None:
        return self._fitted().search["score"]

    @property
    def front_(self) -> Any:
        return self._fitted().front

    def _fitted(self) -> TaskPolicy:
        if not hasattr(self, "policy_"):
            raise InputError("this search has no result yet; call fit(task) first")
        return self.policy_

    def _check_options(self, task: Task) -> None:
        others = {
            "--lookahead": self.lookahead,
            "--exhaustive": self.exhaustive,
            "--selector": self.selector != "halving",
        }
        if task.direct is True and (given := [option for option, used in others.items() if used]):
            raise InputError(f"{given[0]} is for index formulas, and cannot go with --direct; leave one out")

    def _listed_length(self, task: Task) -> int:
        """0 for direct formulas, which are of no use until their constants are fitted."""
        if task.direct is True:
            return 0
        variables = task._outline.variables
        leaves, row_bytes = len(variables.names(self.lookahead)), 8 * variables.count * (STATED + VISITED)

        def memory(length: int) -> int:
            return row_bytes * count_formulas(leaves, max(1, length - 2)) + 8 * count_formulas(leaves, length)

        if self.selector == "halving" and not self.exhaustive:
            lengths = range(1, self.max_length + 1)
            return max(
                k for k in lengths if count_formulas(leaves, k) <= USUAL_FORMULAS and memory(k) <= MAX_BYTES
            )
        count, needed = count_formulas(leaves, self.max_length), memory(self.max_length)
        if count > MAX_FORMULAS or needed > MAX_BYTES:
            raise InputError(
                f"there are {count:,} formulas up to length {self.max_length}, which need about "
                f"{needed / 1e9:,.1f} GB (the limits are {MAX_FORMULAS:,} and {MAX_BYTES / 1e9:g} GB); lower "
                "--max-length, or leave out --exhaustive and --selector to go on by local search"
            )
        return self.max_length

    def _usual_budget(self, task: Task, listed: int) -> int:
        if self.selector == "bandit" and not isinstance(task, GymTask):
            return 10**6 if self.max_length <= 5 else 10**7
        race, with_local_search = SLOW_BUDGETS if isinstance(task, GymTask) else BUDGETS
        if isinstance(task, GymTask) and task._compiled:
            steps = DIRECT_STEPS if task.direct else INDEX_STEPS
            race, with_local_search = FAST_RACE, max(with_local_search, steps // max(task.horizon, 100))
        return with_local_search if listed < self.max_length else race

    def _select(
        self, evaluator: Evaluator, programs: Programs, columns: np.ndarray, budget: int, listed: int
    ) -> None:
        if self.selector == "bandit":
            run_bandit(evaluator, programs, budget, self.lookahead)
        elif listed == self.max_length:
            halve(evaluator, programs, budget)
        else:
            share = min(BUDGETS[0], budget // RACE_SHARE)
            ranking = halve(evaluator, programs, share)
            search = LocalSearch(evaluator, columns, self.max_length, budget - 4 * share)
            finalists, breeder = search.run(programs.take(ranking))
            spare = min((budget - evaluator.plays) // 3, BUDGETS[0])  # It may have stopped early.
            choose_finalist(evaluator, finalists, breeder, max(share, spare))

    def _keep_best_so_far(self, evaluator: Evaluator, record: dict[str, Any]) -> None:
        if evaluator.leaders:
            spent = {"plays": evaluator.plays, "steps": evaluator.steps}
            record = spent | record | {"complete": False, "score": None, "stderr": None}
            self.policy_ = policy = dataclasses.replace(_leader(evaluator), provenance=record)
            message = f"interrupted: {policy.formula} is only the best so far; run the search again to resume"
            warn(message, ConvergenceWarning, stacklevel=4)


def _listing(columns: np.ndarray, names: tuple[str, ...], length: int, checkpoint: Checkpoint) -> Programs:
    if (table := checkpoint.get(key := ("policies", columns, length))) is None:
        found = distinct_policies(columns, names, length)
        checkpoint.put(key, table := {"codes": found.codes, "operands": found.operands})
    return Programs(**table, names=names)


def _leader(evaluator: Evaluator) -> TaskPolicy:
    kind = DirectPolicy if evaluator.task.direct is True else IndexPolicy
    task = evaluator.task._with(_compiled=None) if isinstance(evaluator.task, GymTask) else evaluator.task
    return kind.from_formula(task, evaluator.leaders[0])


def _describe(evaluator: Evaluator) -> TaskPolicy:
    """The winner with its tables. They are scored on episodes that had no part in choosing them."""
    task, by_length = evaluator.task, {formula.size: formula for formula in reversed(evaluator.leaders)}
    points = GYM_CURVE_POINTS if isinstance(task, GymTask) else CURVE_POINTS
    picks = np.unique(np.linspace(0, len(evaluator.milestones) - 1, points).round().astype(int))
    milestones = [evaluator.milestones[pick] for pick in picks]
    formulas = list(dict.fromkeys([*by_length.values(), *(point.formula for point in milestones)]))
    programs = Programs.of(formulas, task._outline.variables.names(lookahead=True))
    count = min(task.score_episodes, max(50, task.score_episodes // 25))
    starts = draw_starts(task, np.random.default_rng((evaluator.seed, CHECKING)), count)
    scores = {
        formula: (float(row.mean()), float(row.std(ddof=1) / np.sqrt(count)))
        for formula, row in zip(formulas, evaluator.play_all(programs, starts), strict=True)
    }
    policy = _leader(evaluator)
    rows = (
        FrontRow(policy.signature.read(formula), score=scores[formula][0], stderr=scores[formula][1])
        for _, formula in sorted(by_length.items())
    )
    curve = tuple(CurvePoint(*point, *scores[point.formula]) for point in milestones)
    return dataclasses.replace(policy, front_rows=tuple(rows), curve=curve)
