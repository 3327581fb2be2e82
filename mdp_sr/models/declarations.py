"""Checks on what a model class declares, made before anything is solved."""

import functools
import keyword

from mdp_sr.formula import parse
from mdp_sr.formula.operators import FUNCTIONS
from mdp_sr.formula.units import Unit, parse_unit, unit_of
from mdp_sr.models.model import Model, visible
from mdp_sr.models.parts import Horizon, Index, Mode, Threshold
from mdp_sr.models.queues import check_totals
from mdp_sr.runtime import InputError

# The tables of results have a column for each parameter, feature and state variable, beside these.
_COLUMNS = (
    "format", "model", "design", "instance", "split", "extra", "time_scale", "name", "threshold", "kind",
    "position", "target", "probability", "cost", "optimal_cost", "er", "threshold_error", "found", "feasible",
    "absolute_gap", "converged",
)  # fmt: skip


@functools.cache
def check_declarations(model: type[Model]) -> None:
    try:
        _check_names(model)
        _check_queues(model)
        units_of(model)
        model.conditions(model.not_fitted_if)
        for condition in model.conditions(model.makes_sense_if):
            if states := set(condition.names) - set(model.parameters):
                raise InputError(
                    f"makes_sense_if uses the state variable {min(states)}: use parameters alone"
                )
        for limit in model.declared_limits():
            if states := set(limit.bound.names) - set(model.parameters):
                raise InputError(f"the limit {limit} uses the state variable {min(states)}: use parameters")
        for key, threshold in model.thresholds.items():
            if isinstance(threshold, Threshold):
                _check_threshold(model, key, threshold)
            _check_over(model, key)
    except InputError as error:
        raise InputError(f"{model.name}: {error}") from None


def units_of(model: type[Model]) -> dict[str, Unit]:
    """The unit of each parameter, state variable and feature."""
    units = {key: parse_unit(parameter.unit) for key, parameter in model.parameters.items()}
    units |= {key: {} for key in model.variables}
    for key, text in model.features.items():
        formula = parse(text)
        if unknown := [used for used in formula.names if used not in units]:
            raise InputError(f"feature {key} uses {unknown[0]!r}: use one of {', '.join(units)}")
        try:
            check_totals(formula, model.has_queues)
            units[key] = unit_of(formula, units)
        except InputError as error:
            raise InputError(f"feature {key}: {error}") from None
    return units


def outputs_of(model: type[Model]) -> dict[str, tuple[str, ...]]:
    """The name of each formula that a rule needs, and the state variables that it may use."""
    return {key: declared.over for key, declared in model.thresholds.items()}


def require_form(model: type[Model]) -> None:
    if not model.thresholds:
        raise InputError(
            f"{model.name} has no threshold, so a formula has no meaning in it: paste a declaration that "
            "`mdp-sr forms` proposes, or let `mdp-sr discover` choose one"
        )


def _check_names(model: type[Model]) -> None:
    if not model.variables:
        raise InputError("there is no state variable: declare one, such as n = State(0, None)")
    if sum(isinstance(variable, Horizon) for variable in model.variables.values()) > 1:
        raise InputError("there are two horizons: declare one")
    has_final_cost = model.final_cost is not Model.final_cost and callable(model.final_cost)
    if has_final_cost and not model.horizon_variable():
        raise InputError(
            'final_cost is paid at the end of a horizon: declare one, such as left = Horizon("N")'
        )
    inputs = [*model.parameters, *model.variables, *model.features]
    for key in [*inputs, *model.thresholds]:
        if not key.isidentifier() or keyword.iskeyword(key) or key in FUNCTIONS:
            raise InputError(f"{key!r} cannot be a name in a formula: use letters, digits and underscores")
        if key in inputs and (key in _COLUMNS or key.startswith("weight_")):
            raise InputError(f"{key!r} is a column of the result tables: choose another name")
        if inputs.count(key) > 1:
            raise InputError(f"{key!r} names both a feature and a parameter or state variable: rename one")


def _check_queues(model: type[Model]) -> None:
    indices = [declared for declared in model.thresholds.values() if isinstance(declared, Index)]
    if not model.has_queues:
        if indices or any(variable.each for variable in model.variables.values()):
            raise InputError("nothing says how many queues there are: give a Parameter each=True")
        return
    if model.thresholds and not (indices and list(model.thresholds) == ["index"]):
        raise InputError('a model with queues has one rule: use {"index": Index("join", best="lowest")}')
    if wrong := [index.best for index in indices if index.best not in ("lowest", "highest")]:
        raise InputError(f"the index has best={wrong[0]!r}: use 'lowest' or 'highest'")
    if taken := {"case", "queue", "queues"} & {*model.parameters, *model.variables, *model.features}:
        raise InputError(f"a model with queues already uses the name {min(taken)!r}: choose another")
    if model.subject_to or any(variable.hidden for variable in model.variables.values()):
        raise InputError("a model with queues can have no limit and no hidden variable: use a price instead")


def _check_threshold(model: type[Model], key: str, threshold: Threshold) -> None:
    if threshold.direction not in ("above", "below"):
        raise InputError(f"threshold {key} has direction {threshold.direction!r}: use 'above' or 'below'")
    for variable in (threshold.on, *threshold.at):
        if variable not in model.variables:
            raise InputError(
                f"threshold {key} refers to {variable!r}: use one of {', '.join(model.variables)}"
            )
        if model.variables[variable].hidden:
            raise InputError(
                f"threshold {key} refers to {variable!r}, which is hidden: use a visible variable"
            )
    if isinstance(model.variables[threshold.on], Mode) or threshold.on in threshold.at:
        raise InputError(f"threshold {key} is on {threshold.on!r}: use a State that `at` does not fix")


def _check_over(model: type[Model], key: str) -> None:
    declared = model.thresholds[key]
    fixed = (declared.on, *declared.at) if isinstance(declared, Threshold) else ()
    free = visible(model.variables, *fixed)
    for name in declared.over:
        if name not in free or declared.over.count(name) > 1:
            fix = f"name each of {', '.join(free)} once at most" if free else "leave out over="
            raise InputError(f"{key} cannot be over {name!r:.40}: {fix}")
