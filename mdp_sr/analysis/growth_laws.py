"""`growth`: how the optimum, and a policy's formulas, behave as one input goes to an extreme."""

import itertools
import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, cast

from mdp_sr.analysis import domain
from mdp_sr.dataset.design import typical_instance
from mdp_sr.evaluation.ladder import SolvedLadder, Solves
from mdp_sr.formula import parse
from mdp_sr.models import BUILT_IN, Model, load_model, model_of
from mdp_sr.policy import Policy, Signature, ThresholdPolicy
from mdp_sr.policy.asymptotics import FEWEST
from mdp_sr.policy.growth import MOST_RUNGS, Growth, Ladder, first_states, with_formulas
from mdp_sr.policy.inputs import match_input
from mdp_sr.regression.settings import positive
from mdp_sr.runtime import Deadline, InputError, UnsolvableError, progress, warn

_MOST_STATES = 400_000
_BRIEF = 0.1
"""The share of the time after which a law that has held on three rungs is enough."""
_STARTS = [2.0 ** (sign * power) for power in range(30) for sign in (-1, 1)]

Values = dict[str, float | str]


def growth(
    subject: str | type[Model] | Model | Policy,
    at: Mapping[str, Any] | None = None,
    /,
    *,
    along: str,
    to: float | str = math.inf,
    time_limit: float = 60.0,
    **values: Any,
) -> Growth:
    """Say whether each threshold tends to a constant, or grows as a logarithm or a power.

    The model is solved on a ladder: at each rung `along` doubles, or halves its distance to `to`.

    Parameters
    ----------
    subject : model, instance or policy
        A policy gets the laws of its formulas too.
    at : mapping, optional
        Parameters, features, and the states of a curve. Text such as `lam="0.9*c"` ties one to the others.
        A policy takes what is missing from a typical instance.
    **values
        More of them.
    along : str
        A parameter, a feature, or a state variable of a curve. It starts at its value, if it has one.
    to : float or str
        The limit: infinity, 0 or any other number, or formula text in the parameters.
    time_limit : float
        Seconds. No rung is begun that is likely to end after them.

    Returns
    -------
    Growth
        `growth` (the optimum's) and `formula` (a policy's) map each threshold to its `kind`, `exponent` and
        `factor`, with an estimate of its `error`. A kind is "constant", "log", "power" or "unclear".
        `ladder` has the rungs and their levels.

    Examples
    --------
    >>> mdp_sr.growth("n-policy", lam=0.5, mu=1, h=1, along="K")
    <Growth as K -> inf. N: 0.707*sqrt(K)>
    """
    deadline = Deadline(positive("time_limit", time_limit))
    policy, model, fallback = None, None, {}
    if isinstance(subject, Policy):
        domain.require_levels(policy := subject, "growth")
        model = policy.system or BUILT_IN.get(policy.model or "")
    elif isinstance(subject, Model):
        model, fallback = load_model(model_of(subject)), subject.values
    else:
        model = load_model(subject)
    signature = Signature.of_model(model) if model and not policy else cast(Policy, policy).signature
    if signature.each:
        raise InputError("an index has no growth, since any increasing function of it is the same rule")
    along = match_input(along, signature.names, "name to move along")
    given = _given(signature, [*(at or {}).items(), *values.items()])
    needed = {name for name, parameter in signature.parameters.items() if parameter.default is None}
    if policy and needed - {*given, along}:
        with suppress(InputError):  # With no design, a feature may set it, or else it is asked for.
            fallback = typical_instance(domain.design_of(cast(ThresholdPolicy, policy)).instances())
    ladder = _ladder(signature, _completed(signature, given, along, fallback), along, to)
    if policy and policy.model and not model:
        warn("the model was not given, so the optimum is missing: add --model")
    result = _optimal(model, ladder, deadline) if model else ladder.growth
    return with_formulas(result, signature, policy.formulas, policy.rounding) if policy else result


def _given(signature: Signature, pairs: list[tuple[str, Any]]) -> Values:
    given: Values = {}
    for key, value in pairs:
        if (name := match_input(key, signature.names, "name")) in given:
            raise InputError(f"{name} is given twice: give it once")
        if name in signature.variables and value in signature.variables[name].modes:
            value = signature.variables[name].modes.index(value)
        formula = parse(str(value)).with_names_from(signature.names)
        given[name] = str(formula) if formula.names else float(formula.evaluate({}))
        if name in signature.parameters and not formula.names:
            signature.parameters[name].checked(name, given[name])
    return given


def _completed(signature: Signature, given: Values, along: str, fallback: Mapping[str, float]) -> Values:
    """With the defaults, and without the parameter that each feature fixes. `along` may still be missing."""
    parameters = signature.parameters
    defaults = {name: float(p.default) for name, p in parameters.items() if p.default is not None}
    real = {name for name, parameter in parameters.items() if not parameter.integer}
    at, fixed = defaults | dict(fallback) | given, {along}
    for name in (name for name in signature.features if name in given or name == along):
        feature = signature.features[name]
        free = [used for used in feature.names if used in real - fixed]
        free.sort(key=lambda used: (used in given, used in at))
        if not free or (name in given and free[0] in given):
            raise InputError(f"{name} is {feature}, so it needs a parameter to set: leave one of those out")
        if name not in at and all(isinstance(at.get(used), float | int) for used in feature.names):
            at[name] = float(feature.evaluate({used: at[used] for used in feature.names}))
        at.pop(free[0], None)
        fixed.add(free[0])
    if missing := [name for name in parameters if name not in {*at, *fixed}]:
        raise InputError(f"growth needs {', '.join(missing)}: add {missing[0]}=VALUE")
    if isinstance(at.get(along), str):
        raise InputError(f"{along} moves by itself, so it cannot be {at[along]}: give a number, or none")
    curves = [name for output in signature.outputs.values() for name in output.over]
    for name in signature.variables.keys() & {*given, along}:
        if name not in curves or (name == along and signature.variables[name].modes):
            raise InputError(f"no threshold is a curve along {name}: use {', '.join([*parameters, *curves])}")
    return at


def _ladder(signature: Signature, at: Values, along: str, to: float | str) -> Ladder:
    """From the value of `along` or else from one that makes sense."""
    numbers = {name: value for name, value in at.items() if not isinstance(value, str)}
    try:
        limit = float(to)
    except ValueError:
        formula = parse(str(to)).with_names_from(numbers.keys() - {along})
        limit = float(formula.evaluate(numbers))
    parameter = signature.parameters.get(along)
    is_whole = along in signature.variables or (parameter is not None and parameter.integer)
    if math.isnan(limit) or limit == at.get(along):
        raise InputError(
            f"{along} cannot move from {at.get(along, 'its start')} to {to}: change one of the two"
        )
    if is_whole and math.isfinite(limit):
        raise InputError(f"{along} is a whole number, and comes to {limit:g} itself: use solve there")
    at = first_states(signature, dict.fromkeys(signature.parameters, 1.0) | numbers) | at
    scale = limit if 0 < abs(limit) < math.inf else 1.0
    usual = [scale * s for s in _STARTS if scale * s != limit and (s >= 1 or not is_whole)]
    obstacles = []
    for start in [at[along]] if along in at else usual:
        ladder = Ladder(signature, at | {along: start}, along, limit)
        if not (obstacle := ladder.obstacle()):
            return ladder
        obstacles.append((obstacle[0] == float(f"{start:.11g}"), *obstacle))
        if math.isinf(limit) and not obstacles[-1][0]:
            break  # Every start meets the same one.
    at_once, end, condition = min(obstacles, key=lambda obstacle: obstacle[0])
    if at_once:
        raise InputError(f"these values make no sense, since {condition} fails: change them")
    fix = "give it a parameter as its bound" if along in signature.variables else f"add --to {end:.11g}"
    raise InputError(f"{along} cannot go to {limit:g}, since {condition} fails past {end:.6g}: {fix}")


def _optimal(model: type[Model], ladder: Ladder, deadline: Deadline) -> Growth:
    """A start may be too far out to leave room for a ladder, or so far in that it has no threshold."""
    solves = Solves(_MOST_STATES)
    best = _solved(SolvedLadder(model, ladder, solves), deadline, 0)
    for rungs in () if best.rungs >= FEWEST else (-8,) if best.rungs else (3, -8, 8, -16, -32):
        other = None if deadline.passed else ladder.shifted(rungs)
        if other and (tried := _solved(SolvedLadder(model, other, solves), deadline, -rungs)).rungs >= FEWEST:
            best = tried
            break
    if best.is_blurred and not deadline.passed:  # A full ladder that ends where this one does.
        longer = (best.ladder.shifted(-rungs) for rungs in range(MOST_RUNGS - 1 - best.rungs, 0, -1))
        for other in itertools.islice(filter(None, longer), 0, None, 4):
            tried = _solved(SolvedLadder(model, other, solves), deadline, MOST_RUNGS)
            if tried.is_blurred:
                best = tried
                break
    if (failure := best.failure) and failure.error and not (best.rungs and failure.error is UnsolvableError):
        raise InputError(failure.cause)
    return best.growth()


def _solved(solved: SolvedLadder, deadline: Deadline, least: int) -> SolvedLadder:
    """A law that shows in the `least` first rungs is not enough."""
    ladder, start = solved.ladder, solved.ladder.growth
    whole, seen = deadline.left, []
    with progress(f"Solving as {start.limit}", min(MOST_RUNGS, ladder.values.size)) as advance:
        while not solved.is_over:
            before = deadline.left
            solved.step()
            advance()
            seen.append({(key, law.kind, law.exponent) for key, law in solved.growth().growth.items()})
            is_clear = seen[-3:] == [seen[-1]] * 3 and all(kind != "unclear" for _, kind, _ in seen[-1])
            if len(seen) == 1:  # It may have loaded the kernels.
                whole = before = deadline.left
            if deadline.left < 3 * (before - deadline.left) or (
                is_clear and solved.rungs > least and deadline.left < (1 - _BRIEF) * whole
            ):
                break
    return solved
