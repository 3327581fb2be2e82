"""Solving instances, one or many, for the best levels of their formulas."""

import functools
import math
from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from mdp_sr.forms.actions import action_table
from mdp_sr.forms.best_rule import all_seeing_cost, best_of_its_form, best_rule, is_restricted
from mdp_sr.forms.form import VISITED, Curve
from mdp_sr.forms.optimal_levels import OptimalLevels
from mdp_sr.forms.proposing.judging import best_of_any_form
from mdp_sr.forms.solution import Solution
from mdp_sr.models import Model, load_model, model_of
from mdp_sr.models.description import describe_again
from mdp_sr.runtime import ConvergenceWarning, InputError, MdpSrWarning, warn
from mdp_sr.solver.batch import Arrays, Failure, cached_map, instances_of
from mdp_sr.solver.methods import Method, method_named, policy_iteration, regret_rates, value_margins
from mdp_sr.solver.space import first_truncation, open_sides, truncation_text
from mdp_sr.solver.widening import accuracy_of, settled_optimum

if TYPE_CHECKING:
    import pandas as pd

_NEVER = "has no value: its action is never optimal"
_BLURRED = "is not exact: the levels beside it cost the same, to within rounding error"
_OFTEN = 0.01
"""A share of the time. The far end of a curve is often only a bound, and its mark is enough."""


def solve(instance: Model, *, method: str = "pi") -> Solution:
    """Find the optimal policy of one instance, and its exact cost.

    An unbounded variable is truncated, and widened until the cost and the thresholds settle. If they do not,
    or if the policy is not of the declared form, a warning says so, and the thresholds are the best of their
    form. With a Duration, a hidden variable or a limit, the result is that best rule, and a limit that none
    keeps is an InputError.

    Parameters
    ----------
    instance
        A model with its parameters.
    method
        "pi" (policy iteration), "vi" (relative value iteration) or "hiive" (which needs that extra).

    Returns
    -------
    Solution

    Examples
    --------
    >>> solution = mdp_sr.solve(mdp_sr.load_model("admission")(lam=1, mu=1, r=5))
    >>> solution.thresholds, round(solution.cost, 4)  # Naor's queue: the least K/2 + r/(K + 1)
    ({'reject': 2}, 2.6667)
    """
    if not isinstance(instance, Model):
        raise InputError(
            f"solve needs a model with its parameters, such as MyModel(lam=1); got {instance!r:.60}"
        )
    load_model(model_of(instance))
    if open_sides(first_truncation(instance)):
        describe_again(type(instance))
    solution = _solution(instance, method_named(method), False, math.inf, tabulated=instance.has_queues)
    if solution.restricted and solution.converged:
        solution = replace(solution, all_seeing_cost=all_seeing_cost(instance, solution))
    for key, curve in () if solution.restricted or solution.notes else solution.curves.items():
        if curve.probability[curve.unresolved != ""].sum() > _OFTEN:
            solution.notes.append(f"{key} {_BLURRED}")
    for note in solution.notes:
        warn(f"{instance!r}: {note}", MdpSrWarning if solution.converged else ConvergenceWarning)
    return replace(solution, instance=instance)


def solve_many(
    model: str | type[Model], instances: "pd.DataFrame", *, jobs: int | None = None
) -> list[Solution | Failure]:
    """Solve each row of a table, in parallel. A solution is cached for as long as the model stays the same.

    Parameters
    ----------
    model : name or Model class
    instances : DataFrame
        A column for each parameter that has no default. Other columns are ignored.
    jobs : int, default all cores

    Returns
    -------
    list[Solution | Failure]
        A Failure for an instance that cannot be solved or does not converge.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"lam": 0.5, "mu": 1, "h": 1, "K": [18, 50]})
    >>> [each.thresholds for each in mdp_sr.solve_many("n-policy", table, jobs=1)]  # sqrt(K/2)
    [{'N': 3}, {'N': 5}]
    """
    return solve_each(load_model(model), instances, jobs)


def solve_each(
    model: type[Model],
    instances: "pd.DataFrame",
    jobs: int | None,
    *,
    priced: bool = False,
    most_states: float = math.inf,
) -> list[Solution | Failure]:
    """`solve_many`, with the curves' prices if asked. Under a bound on the states it warns of nothing."""
    models = instances_of(model, instances)

    def serves(arrays: Arrays) -> bool:
        return bool((arrays["priced"] or not priced) and arrays["states"] <= most_states)

    work = functools.partial(_solved, priced, most_states)
    found = cached_map("solutions", "Solving", work, models, models, jobs, serves)
    results = [
        result if isinstance(result, Failure) else Solution.from_arrays(result, instance)
        for instance, result in zip(models, found, strict=True)
    ]
    if most_states == math.inf:
        warn_of_notes([(m, r) for m, r in zip(models, results, strict=True) if isinstance(r, Solution)])
    return results


def solve_again(instance: Model, known_cost: float) -> Solution:
    """The optimum on truncations wide enough to match a policy that beat the one found before."""
    return _solution(instance, policy_iteration, False, math.inf, known_cost)


def warn_of_notes(solved: list[tuple[Model, Solution]]) -> None:
    """One line for each kind of note, however many instances have it."""
    never = Counter(key for _, solution in solved for key in _absent(solution.curves))
    for key, count in never.items():
        message = f"the action of {key} is never optimal in {count:,} of {len(solved):,} instances"
        warn(f"{message}: there {key} is only a bound", stacklevel=4)
    others = [(instance, [note for note in each.notes if _NEVER not in note]) for instance, each in solved]
    if noted := [(instance, notes[0]) for instance, notes in others if notes]:
        message = "{} of {} instances need a look. For {!r}: {}".format(len(noted), len(solved), *noted[0])
        warn(message, stacklevel=4)


def _absent(curves: dict[str, Curve]) -> list[str]:
    return [key for key, curve in curves.items() if not (curve.found.any() or any(curve.unresolved))]


def solve_within(instance: Model, most_states: float, priced: bool = False) -> Solution | Failure:
    """With no cache and no warning. A result that is not confirmed on so many states is a Failure."""
    try:
        solution = _solution(instance, policy_iteration, priced, most_states)
    except InputError as error:
        return Failure(str(error), type(error))
    except MemoryError:
        return Failure(f"{instance!r}: out of memory; use smaller capacities or fewer --jobs")
    return solution if solution.converged else Failure(f"{instance!r}: {solution.notes[0]}")


def _solved(priced: bool, most_states: float, instance: Model) -> Arrays | Failure:
    if isinstance(solution := solve_within(instance, most_states, priced), Failure):
        return solution
    return solution.to_arrays() | {"priced": np.array(priced), "states": np.array(solution.states)}


def _solution(
    instance: Model,
    method: Method,
    priced: bool,
    most_states: float,
    known_cost: float = math.inf,
    *,
    tabulated: bool = False,
) -> Solution:
    if is_restricted(instance):
        if not instance.thresholds:
            return best_of_any_form(instance, method, most_states)
        return best_rule(instance, method, most_states, priced)
    solve_on = functools.partial(OptimalLevels, instance, method)
    confirmed, wide = settled_optimum(instance, solve_on, most_states, known_cost)
    narrow, system, optimum = confirmed or wide, wide.system, wide.optimum
    problem, outcome, truncation = system.problem, optimum.outcome, truncation_text(system.space.truncation)
    system.refuse_dead_ends(optimum.chosen, outcome)
    curves = {key: narrow.curve(key, wide, priced and bool(confirmed)) for key in wide.levels}
    cost = outcome.cost
    exceptions = _exceptions(narrow, wide) if confirmed and system.forms and not instance.has_queues else []
    if not optimum.converged:
        notes = [f"no convergence in {optimum.iterations:,} iterations, so the policy may not be optimal"]
    elif math.isinf(cost):
        within = f" within {truncation}" if system.space.truncated else ""
        notes = [
            f"the best policy never ends{within}, and goes on at a cost rate of {outcome.gain:.6g}, so there "
            "is no total: give it an end after which nothing is paid, or use the average or a discount"
        ]
    elif not confirmed:
        notes = [
            f"the cost and thresholds had not settled at {truncation}, so the result is not exact; "
            "the system may be unstable, or need more states than fit: check its load"
        ]
    else:
        notes = [] if exceptions else [f"{key} {_NEVER} in {truncation}" for key in _absent(curves)]
    differ = accuracy_of(instance).settled * outcome.scale
    gains = outcome.gains
    if not problem.criterion.total and np.ptp(gains) > differ < np.ptp(gains[system.reachable]):
        start = system.space.describe(problem.start)
        notes.append(f"there are several closed classes, and the cost is that from the start state, {start}")
    regret = float(regret_rates(problem, optimum.values, optimum.chosen).max())
    solution = Solution(
        cost=cost,
        converged=bool(confirmed),
        error_bound=outcome.duration * regret if confirmed else math.inf,
        iterations=optimum.iterations,
        measures=system.measures(optimum.chosen, outcome),
        exceptions=exceptions,
        threshold_cost=cost,
        notes=notes,
        gross_cost=outcome.duration * outcome.gross,
        truncation=narrow.system.space.truncation,
        levels=narrow.levels,
        curves=curves,
        states=system.space.size,
        decided=None
        if system.forms and not tabulated
        else action_table(system, optimum[:2], narrow.system, narrow.optimum.chosen),
    )
    return best_of_its_form(solution, wide, priced) if exceptions else solution


def _exceptions(narrow: OptimalLevels, wide: OptimalLevels) -> list[str]:
    """The likeliest states where the levels' action is not the best, unless the truncation is why."""
    space, problem, optimum = wide.system.space, wide.system.problem, wide.optimum
    nearest = wide.system.decisions(wide.levels)
    decisions, states = np.divmod(np.flatnonzero(nearest != optimum.chosen), space.size)
    if not states.size:
        return []
    options, probability = optimum.chosen[decisions, states], optimum.outcome.probability[states]
    best, own = optimum.values[options, states], optimum.values[nearest[decisions, states], states]
    wrong = own - best > 1e-10 * np.abs(best) + value_margins(problem, optimum.outcome, 1e-6)[states]
    central = np.ones(states.size, bool)
    for axis in narrow.system.space.truncation:
        twice_as_far = 2 * space.values[axis.name][states] - axis.start
        central &= (axis.inner[0] <= twice_as_far) & (twice_as_far <= axis.inner[1])
    wrong &= central | (probability > VISITED)
    if wrong.any():
        wrong &= wide.system.reachable[states]
    likeliest = np.flatnonzero(wrong)[np.argsort(-probability[wrong], kind="stable")]
    return [
        f"state {space.describe(states[k])}, where {problem.option_text(options[k])} is best"
        for k in likeliest[:20]
    ]
