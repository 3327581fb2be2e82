"""The forms that fit some instances, in order, each with the least E_r that its rules can have."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mdp_sr.forms.actions import ActionTable, action_table
from mdp_sr.forms.best_rule import best_rule, is_restricted
from mdp_sr.forms.costing import PolicyEvaluator
from mdp_sr.forms.level_search import BRIEF_WORK
from mdp_sr.forms.proposing.candidates import named
from mdp_sr.forms.proposing.probe import Probe, Solved, solved
from mdp_sr.forms.proposing.shortlist import Entry, ranked, shortlist, unbeaten
from mdp_sr.forms.solution import Solution
from mdp_sr.models import Model, model_of
from mdp_sr.models.model import visible
from mdp_sr.models.pieces import Piece, declaration_text, in_form
from mdp_sr.runtime import InputError
from mdp_sr.solver.batch import Failure, map_instances
from mdp_sr.solver.bellman import option_values
from mdp_sr.solver.bound import Relaxed
from mdp_sr.solver.methods import Method, policy_iteration
from mdp_sr.solver.outcome import outcome_of
from mdp_sr.solver.problem import Problem
from mdp_sr.solver.space import space_of, state_count

MOST_STATES = 1_000_000
_MOST_FORMS, _MOST_RESTRICTED = 6, 3
_TABLE_ROUNDS = 8
_SCREENED_STATES, _FEWEST_SCREENED = 60_000, 4
"""Every candidate is tried on as many instances as have this many states together."""


class Judged(NamedTuple):
    form: dict[str, Piece]
    ers: np.ndarray
    """By instance."""
    confirmed: bool


def ranked_forms(instances: Sequence[Model], jobs: int | None) -> tuple[list[Judged], list[str]]:
    """The forms, the one to use first, and what the user should know."""
    model, results = model_of(instances[0]), map_instances("Solving", _solved, instances, jobs)
    found = [result for result in results if isinstance(result, Solved)]
    failures = [result.cause for result in results if isinstance(result, Failure)]
    if not found:
        raise InputError(f"no instance could be solved. The first: {failures[0]}")
    restricted = any(map(is_restricted, instances))
    entries, notes = shortlist(model, _probes(found), _MOST_RESTRICTED if restricted else _MOST_FORMS)
    forms = [named(model, entry.pieces) for entry in entries]
    work = functools.partial(_against_best_table if restricted else _against_optimum, forms)
    judged = map_instances("Judging the forms", work, found, jobs)
    failures += [result.cause for result in judged if isinstance(result, Failure)]
    if len(failures) == len(instances):
        raise InputError(f"no instance could be solved. The first: {failures[0]}")
    if failures:
        notes.append(f"{len(failures)} of {len(instances)} instances are left out. The first: {failures[0]}")
    ers, confirmed = np.array([result for result in judged if not isinstance(result, Failure)]).T
    again = [entry._replace(er=float(row.mean())) for entry, row in zip(entries, ers, strict=True)]
    order = map(again.index, unbeaten(ranked(again)))
    return [Judged(forms[k], ers[k], bool(confirmed[k].all())) for k in order], notes


def best_of_any_form(instance: Model, method: Method, most_states: float) -> Solution:
    """For an instance whose optimum is no fair rival: the best rule of the simplest form that does best."""
    model, probe = model_of(instance), Probe.of(solved(instance, min(most_states, MOST_STATES)))
    entries, _ = shortlist(model, [probe], _MOST_RESTRICTED)
    forms = [named(model, entry.pieces) for entry in entries]
    solutions = _best_rules(instance, forms, method, most_states)
    again: list[Entry] = [e._replace(er=er) for e, er in zip(entries, _excesses(solutions), strict=True)]
    form, solution = forms[k := again.index(ranked(again)[0])], solutions[k]
    assert solution is not None
    note = f"no form is declared, and this is the best one found: {declaration_text(model, form)}"
    decided = _actions(in_form(instance, form), solution)
    records = {key: piece.record() for key, piece in form.items()}
    return replace(solution, notes=[*solution.notes, note], decided=decided, form=records)


def _solved(instance: Model) -> Solved | Failure:
    try:
        return solved(instance, MOST_STATES)
    except InputError as error:
        return Failure(str(error))


def _probes(found: Sequence[Solved]) -> list[Probe]:
    sizes = np.cumsum([state_count(each.truncation) for each in found])
    return [*map(Probe.of, found[: max(int((sizes <= _SCREENED_STATES).sum()), _FEWEST_SCREENED)])]


def _against_optimum(forms: list[dict[str, Piece]], found: Solved) -> list[tuple[float, bool]]:
    return [*map(Probe.of(found).least, forms)]


def _against_best_table(forms: list[dict[str, Piece]], found: Solved) -> list[tuple[float, bool]] | Failure:
    try:
        solutions = _best_rules(found.instance, forms, policy_iteration, MOST_STATES)
    except InputError as error:
        return Failure(str(error))
    solution, form = min(
        ((s, f) for s, f in zip(solutions, forms, strict=True) if s), key=lambda p: p[0].cost
    )
    table = _best_table(in_form(found.instance, form), solution)
    return [(er, True) for er in _excesses([*solutions, replace(solution, cost=table)])[:-1]]


def _best_table(instance: Model, rule: Solution) -> float:
    """The cost of the best policy found that keeps the limits, and is any table over the visible variables.

    It is policy iteration at the limits' best prices, in which states that look alike must agree. It starts
    from the rule and from the all-seeing optimum, so with nothing hidden and no limit it is the optimum.
    """
    costed = PolicyEvaluator(instance, rule.truncation).of_levels(rule.levels, space_of(rule.truncation))
    system, chosen, outcome = costed.finest[2:]
    relaxed, space = Relaxed(system, chosen, costed.finest_bounds), system.space
    programme, seen = relaxed.programme, visible(instance.variables)
    alike = space.table(seen, [name for name in space.axes if name not in seen])
    priced, least = programme.priced(relaxed.bound.prices), outcome.cost
    for table in (chosen, *(column.chosen for _, column in relaxed.bound.mixture)):
        for _ in range(_TABLE_ROUNDS):
            table, before = _agreed(priced, table, alike), table
            (cost, *excesses), _, after = programme.column(table, outcome_of(system.problem, table))
            edge = sum(space.eighths(after.probability, side)[0].sum() for side in space.truncated)
            if max(excesses, default=0) <= 0 and edge < 1e-6 and cost < least - 1e-8 * costed.gross_cost:
                least = cost
            if np.array_equal(table, before):
                break
    return rule.cost + least - outcome.cost


def _agreed(problem: Problem, chosen: np.ndarray, alike: np.ndarray) -> np.ndarray:
    """For each row of states that look alike, the option with the least regret under a policy's values."""
    outcome = outcome_of(problem, chosen, values=True)
    table, states = problem.plain_policy(), np.arange(problem.size)
    values, tables = option_values(problem.tables, outcome.gains, outcome.bias), problem.tables
    for decision in problem.choices if np.isfinite(outcome.bias).all() else ():
        options, own = np.array(problem.options_of(decision)), values[chosen[decision], states]
        taken = np.where(tables.target[options] >= 0, options[:, None], table[decision])
        # At the best prices two policies tie, and each should stay as it is.
        regrets = values[taken, states] - own - (taken == chosen[decision]) * 1e-9 * np.abs(own)
        pace = (
            tables.rate[decision - 1]
            if decision
            else tables.total[tables.group[chosen[0]], problem.post_states(chosen)]
        )
        weights = pace * (problem.where_decided(decision, chosen, outcome.probability) + 1e-15)
        best = (regrets * weights)[:, alike].sum(axis=2).argmin(axis=0)
        table[decision, alike] = taken[best[:, None], alike]
    return table


def _best_rules(
    instance: Model, forms: list[dict[str, Piece]], method: Method, most_states: float
) -> list[Solution | None]:
    """None for a form with no rule that settles and keeps the limits. InputError if that is all of them."""
    solutions: list[Solution | None] = []
    causes = []
    for form in forms:
        try:
            solution = best_rule(in_form(instance, form), method, most_states, most_work=10 * BRIEF_WORK)
        except InputError as error:
            solutions.append(None)
            causes.append(str(error))
            continue
        solutions.append(solution if solution.converged else None)
        if solution.converged:  # A poor form's rules can need ever larger truncations, to no purpose.
            most_states = min(most_states, max(8 * solution.states, 20_000))
        else:
            causes.append(f"{instance!r}: {solution.notes[0]}")
    if len(causes) == len(forms):
        raise InputError(causes[0])
    return solutions


def _excesses(solutions: list[Solution | None]) -> list[float]:
    """The E_r of each against the best of them."""
    best = min(filter(None, solutions), key=lambda solution: solution.cost)
    return [(each.cost - best.cost) * best.per_cent if each else math.inf for each in solutions]


def _actions(instance: Model, solution: Solution) -> ActionTable:
    """The rule's action over the visible variables: in each state, that of its likeliest phase."""
    import pandas as pd

    evaluator = PolicyEvaluator(instance, solution.truncation)
    system, chosen, outcome = evaluator.of_levels(solution.levels, space_of(solution.truncation)).finest[2:]
    table = action_table(system, (chosen, outcome), system, chosen)
    states, columns = pd.DataFrame(table["states"]), pd.DataFrame(table["columns"], dtype=object)
    alike = columns["probability"].astype(float).groupby([columns["event"], *(states[key] for key in states)])
    rows: Any = alike.idxmax()
    columns = columns.loc[rows].assign(probability=alike.sum().to_numpy())
    return {"states": states.loc[rows].to_dict("list"), "columns": columns.to_dict("list")}
