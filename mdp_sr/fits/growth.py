"""The optimum's growth in each input of a search, and how much of it each finalist gets wrong."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import pandas as pd

from mdp_sr.dataset.design import typical_instance
from mdp_sr.evaluation.ladder import SolvedLadder, Solves
from mdp_sr.forms import Solution
from mdp_sr.models import Model, units_of
from mdp_sr.policy import Signature
from mdp_sr.policy.asymptotics import FEWEST, Law
from mdp_sr.policy.growth import Growth, Ladder, first_states
from mdp_sr.regression.front import Row, contenders
from mdp_sr.regression.request import Request
from mdp_sr.regression.search import Method
from mdp_sr.regression.training import input_parameters
from mdp_sr.runtime import Deadline, progress
from mdp_sr.solver.build import build
from mdp_sr.solver.space import MAX_STATES, first_truncation, space_of

_WORK = 2_500_000
"""For each threshold, in states times options and events. It takes a second or two."""
_USUAL_SOLVES = 15
"""The work of so many of the design's instances comes on top: 2% of what a fit solves."""
_TIME_SHARE = 0.05
"""Of the time that is left under a limit."""
_NO_ROOM = Law(note="the fit had no room for so many solves")
_TRAINING_RUNGS = slice(2, 21, 2)


def optimal_growth(
    model: type[Model],
    signature: Signature,
    instances: pd.DataFrame,
    request: Request,
) -> dict[str, Growth]:
    """From a typical instance, along each input, towards the end at which the thresholds get larger.

    The ladder that has had the least work goes on. Work is counted and not timed, so a seed fixes it all.
    """
    if model.has_queues or request.settings.preset or not request.settings.uses("growth"):
        return {}
    inputs = input_parameters(model, instances, units_of(model), ())
    typical, deadline = typical_instance(instances), Deadline(_TIME_SHARE * request.deadline.left)
    at = typical | first_states(signature, typical)
    problem = build(instance := model(**typical), space_of(first_truncation(instance)))
    share = min(request.settings.effort, 1) ** 0.5
    budget = share * _WORK * len(signature.outputs) / (len(problem.names) + len(problem.events))
    names = [name for name in at if name in inputs or name not in typical]
    ladders: dict[str, SolvedLadder] = {}
    unsolved: dict[str, Growth] = {}
    solves = Solves(MAX_STATES)
    with progress("Following the growth", None) as advance:
        if not isinstance(solution := solves.of(instance, {}), Solution):
            return {}
        usual, solves.most_states = solves.work, round(max(budget / max(len(names), 1), 4 * solution.states))
        budget += _USUAL_SOLVES * usual * share
        for name in names:
            ways = [SolvedLadder(model, ladder, solves) for ladder in _ways(signature, at, name)]
            if not ways or deadline.passed:
                continue
            before = solves.work
            way = ways[0] if len(ways) == 1 or _rises(ways[0]) else ways[1]
            if max((len(ladders) + 1) * (FEWEST + 1) * usual, before + FEWEST * usual) <= budget:
                ladders[name] = way
            else:  # The formula is still followed, so its end must be the right one.
                unsolved[name] = replace(way.ladder.growth, growth=dict.fromkeys(way.levels, _NO_ROOM))
                budget += solves.work - before
        while going := [ladder for ladder in ladders.values() if not ladder.is_over]:
            if solves.work > budget or deadline.passed:
                break
            min(going, key=lambda ladder: ladder.work).step()
            advance()
    return {name: ladder.growth() for name, ladder in ladders.items()} | unsolved


def _ways(signature: Signature, at: dict[str, float], name: str) -> Iterable[Ladder]:
    """Upwards and then downwards, as far as the model makes sense. A whole number has no finite limit."""
    is_whole = name in signature.variables or signature.parameters[name].integer
    for to in (math.inf, -math.inf if is_whole or at[name] <= 0 else 0.0):
        ladder = Ladder(signature, at, name, to)
        if not (obstacle := ladder.obstacle()):
            yield ladder
        elif not is_whole and obstacle[0] != at[name]:
            yield Ladder(signature, at, name, obstacle[0])


def _rises(ladder: SolvedLadder) -> bool:
    """Whether the first step takes the levels further from 0, or out of sight."""
    for _ in range(2):
        if not ladder.is_over:
            ladder.step()
    return sum(abs(levels[1]) - abs(levels[0]) if levels[1:] else 1 for levels in ladder.levels.values()) > 0


def logarithmic_rungs(model: type[Model], growths: Iterable[Growth]) -> pd.DataFrame:
    """Instances along each parameter in which the optimum grows as a logarithm.

    The far instances tell powers apart, but it takes a ladder to tell a logarithm from a low power.
    """
    rungs = [
        growth.at | {growth.along: value}
        for growth in growths
        if growth.along in model.parameters and any(law.kind == "log" for law in growth.growth.values())
        for value in growth.ladder[growth.along][_TRAINING_RUNGS]
    ]
    return pd.DataFrame(rungs, columns=list(model.parameters))


def with_growth(
    rows: Sequence[Row], signature: Signature, growths: Iterable[Growth], method: Method
) -> list[Row]:
    """Each row with the share of the optimum's known laws that it lacks. One that cannot win is not asked."""
    known = [
        (Ladder(signature, growth.at, growth.along, growth.to), key, law)
        for growth in growths
        for key, law in growth.growth.items()
        if law.kind != "unclear"
    ]
    if not known:
        return list(rows)
    asked = contenders(rows, method)

    def wrong(row: Row) -> float:
        return sum(not law.is_like(way.law_of_formula(key, row.formulas[key])) for way, key, law in known)

    return [row._replace(wrong_growth=wrong(row) / len(known) if row in asked else 1.0) for row in rows]
