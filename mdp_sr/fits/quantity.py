"""A formula for the optimal cost, or for a measure of the optimal policy, in the parameters alone."""

import copy
import math
from dataclasses import replace

import numpy as np
import pandas as pd

from mdp_sr.dataset import Design
from mdp_sr.dataset.optima import report_failures, solved_and_failed
from mdp_sr.dataset.sampler import FAR, InstanceSampler
from mdp_sr.evaluation.gaps import summarise
from mdp_sr.evaluation.ladder import quantities_of
from mdp_sr.fits.growth import optimal_growth, with_growth
from mdp_sr.forms import Failure, Solution
from mdp_sr.forms.optimise import solve_each, solve_within
from mdp_sr.formula import Formula, call, number
from mdp_sr.formula.arranging import arranged
from mdp_sr.formula.units import Unit
from mdp_sr.models import Model, units_of
from mdp_sr.policy import FrontRow, Signature, ThresholdPolicy, ranges_of
from mdp_sr.policy.front import RelativeError, Summary
from mdp_sr.policy.growth import with_formulas
from mdp_sr.regression.costs import UNNOTICED
from mdp_sr.regression.dimensions import Dimensions
from mdp_sr.regression.front import front_by_cost, on_convex_hull, rows_of
from mdp_sr.regression.loss import Loss
from mdp_sr.regression.problem import Member
from mdp_sr.regression.request import Request
from mdp_sr.regression.training import FAR_WEIGHT, Inputs, inputs_of, most_states
from mdp_sr.runtime import Deadline, InputError, match_name
from mdp_sr.solver.space import MAX_STATES

_MOST = {"train": 560, "validation": 140, "test": 300}
"""More of a design's instances would say no more."""
_FAR_INSTANCES, _POOL = 100, 2048
_NEAR_ZERO, _FLOOR = 1e-3, 0.02
"""As shares of a large value: one that counts as near 0, and the least divisor of an error if any is."""
_EXACT = 1e-4
"""Per cent: the accuracy of a solved cost."""
_SOLVING_SHARE = 0.25
_VALUE, _STATES, _SPLIT = "<value>", "<states>", "<split>"


def fit_quantity(
    model: type[Model],
    target: str,
    instances: pd.DataFrame,
    splits: pd.Series,
    design: Design,
    request: Request,
) -> ThresholdPolicy:
    """Minimise the mean relative error. The test instances, and fresh far ones, only measure the result."""
    if model.has_queues:
        raise InputError(
            f"{model.name} has a list of queues, and a formula for its {target} needs single numbers"
        )
    rng, shuffled = np.random.default_rng([request.settings.seed, 6]), instances.assign(**{_SPLIT: splits})
    shuffled = shuffled.sample(frac=1, random_state=rng)
    shuffled = shuffled[shuffled.groupby(_SPLIT).cumcount() < shuffled[_SPLIT].map(_MOST)]
    key, own = _solved(model, target, shuffled, request)
    test, seen = own[own[_SPLIT] == "test"], own[own[_SPLIT] != "test"]
    if test.empty or not (seen[_SPLIT] == "train").any():
        raise InputError(f"{key} is known in only {len(own)} instances: use a design with more")
    signature, bound = Signature.of_quantity(model, key), most_states(seen[_STATES])

    def drawn(factor: float, count: int) -> pd.DataFrame:
        return InstanceSampler(model, design, factor).sample(count, rng)

    count = request.settings.scaled(_FAR_INSTANCES)
    far, far_test = (_solved(model, key, drawn(FAR, count), request, bound)[1] for _ in range(2))
    far = far[: len(far) if request.settings.uses("far") and not request.has_shape else 0].assign(
        **{_SPLIT: "far"}
    )
    known = pd.concat([seen, far], ignore_index=True)
    # Where some instances cannot be solved, a right formula may be undefined.
    pools = [drawn(1, 0 if design.listed else _POOL)] if len(own) == len(shuffled) else []
    pools += [drawn(FAR, _POOL)] if len(far) and (model.makes_sense_if or len(far) == count) else []
    unit = _unit_of(model, key, seen)
    inputs = inputs_of(
        model, key, seen, known, request, units=unit is not None, pools=pools, signature=signature
    )
    errors = _Errors(_floor(seen, inputs, unit or {}))
    growth = optimal_growth(model, signature, seen[list(model.parameters)], request)

    train = known[known[_SPLIT] != "validation"]
    problem = inputs.problem(train, errors.loss(train, request.settings.fitness), result_unit=unit or {})
    finalists, whole = (
        request.search(key, request.informed(key, [key], problem), 1.0, 1.0),
        errors.loss(known, request.settings.fitness),
    )
    scores = {member.formula: whole.of(member.formula.evaluate(inputs.values(known))) for member in finalists}
    rows = rows_of({key: [Member(formula, score, score <= _EXACT) for formula, score in scores.items()]})
    if not request.has_shape:
        rows = [row._replace(formulas=arranged(row.formulas)) for row in rows]
        rows = [row for row in rows if row.size <= request.settings.max_size and request.allows(row.formulas)]
    front = front_by_cost(with_growth(rows, signature, growth.values(), request.method), request.method)

    def measured(formulas: dict[str, Formula]) -> FrontRow:
        formula = signature.written_out(formulas[key])
        beyond = errors.summary(formula, far_test) if len(far_test) else None
        found = RelativeError(
            errors.summary(formula, test), len(test), beyond, len(far_test), str(errors.floor or "")
        )
        return FrontRow(formulas, error=found.inside["mean"], relative_error=found)

    listed = [measured(row.formulas) for row in on_convex_hull(front).rows]
    chosen, counts = front.chosen.formulas, {split: int((own[_SPLIT] == split).sum()) for split in _MOST}
    return ThresholdPolicy(
        model.name,
        chosen,
        signature,
        growth={
            name: with_formulas(replace(each, ladder={}), signature, chosen) for name, each in growth.items()
        },
        ranges=ranges_of(signature, chosen.values() if unit is None else [], own[list(model.parameters)]),
        design=None if design.listed else design.to_dict(),
        test_instances=test[list(model.parameters)].to_dict("list"),
        front_rows=tuple(listed),
        provenance=request.provenance() | {"instances": counts | {"far": len(far)}, "error_on": "test"},
        system=model,
    )


def _solved(
    model: type[Model], target: str, instances: pd.DataFrame, request: Request, bound: float | None = None
) -> tuple[str, pd.DataFrame]:
    """The target as the model spells it, and the instances in which it is known. Under a `bound`, quietly."""
    deadline = Deadline(_SOLVING_SHARE * request.deadline.left)
    results: list[Solution | Failure] = []
    # A wrong name is refused after the first few.
    while len(results) < len(instances) and not (deadline.passed and len(results) >= 16):
        step = 8 if not results or deadline.left < math.inf else len(instances)
        part = instances[len(results) : len(results) + step]
        results += solve_each(model, part, request.jobs, most_states=bound or MAX_STATES)
        if first := next((result for result in results if isinstance(result, Solution)), None):
            target = match_name(target, quantities_of(first), "target")
    solutions, failures = solved_and_failed(instances[: len(results)], results)
    if bound is None:
        report_failures(failures, len(results))
    found = {
        _VALUE: [quantities_of(solution)[target] for solution in solutions.values()],
        _STATES: [solution.states for solution in solutions.values()],
    }
    table = instances.loc[list(solutions)].assign(**found)
    return target, table[np.isfinite(table[_VALUE].to_numpy(float))]


def _unit_of(model: type[Model], key: str, solved: pd.DataFrame) -> Unit | None:
    """From how the quantity follows a change of each base unit. None if it does not do so as a power."""
    units, unit = units_of(model), Unit()
    rows = solved.loc[solved[_VALUE].abs().nlargest(2).index].to_dict("records")
    for base in sorted({base for name in model.parameters for base in units[name]}):
        powers = []
        for row in rows:
            scaled = copy.copy(model(**{name: row[name] for name in model.parameters}))
            scaled.values = {
                n: v * 4.0 ** units[n][base] if base in units[n] else v for n, v in scaled.values.items()
            }
            vars(scaled).update(scaled.values)
            result = solve_within(scaled, MAX_STATES)
            ratio = (
                quantities_of(result)[key] / row[_VALUE]
                if isinstance(result, Solution) and row[_VALUE]
                else 1
            )
            powers.append(math.log(ratio, 4) if ratio > 0 else math.inf)
        if not np.allclose(powers, power := np.round(2 * powers[0]) / 2, atol=1e-3) or math.isinf(power):
            return None
        unit |= {base: float(power)} if power else {}
    return unit


def _floor(solved: pd.DataFrame, inputs: Inputs, unit: Unit) -> Formula | None:
    """For a quantity that comes near 0, a small amount with its unit: the least divisor of an error."""
    columns, values = inputs.values(solved), solved[_VALUE].to_numpy(float)
    if not values.any():
        raise InputError("the target is 0 in every instance, so there is nothing to fit")
    scales = Dimensions(inputs.names, inputs.units, unit).scales()
    with np.errstate(all="ignore"):
        sizes = {scale: np.abs(values / scale.evaluate(columns)) for scale in scales}
        scale = min(
            sizes, key=lambda scale: np.nan_to_num(np.log(sizes[scale][values != 0]).std(), nan=np.inf)
        )
    large = np.quantile(sizes[scale][values != 0], 0.9)
    if values.min() * values.max() > 0 and sizes[scale].min() > _NEAR_ZERO * large:
        return None
    amount = number(float(f"{_FLOOR * large:.1g}"))
    return (call("mul", amount, scale) if scale.names else amount).substitute(inputs.features)


class _Errors:
    """Relative errors, in per cent."""

    def __init__(self, floor: Formula | None) -> None:
        self.floor = floor

    def _divisors(self, rows: pd.DataFrame) -> np.ndarray:
        least = 1e-300 if self.floor is None else np.abs(self.floor.evaluate(rows))
        return np.maximum(np.abs(rows[_VALUE].to_numpy(float)), least) / 100

    def loss(self, rows: pd.DataFrame, fitness: str) -> Loss:
        is_far, is_mean = (rows[_SPLIT] == "far").to_numpy(), fitness != "wrmse"
        shares = np.where(is_far, FAR_WEIGHT / max(is_far.sum(), 1), 1 / (~is_far).sum())
        slopes, knots = (
            (shares if is_mean else shares**0.5) / self._divisors(rows),
            np.array([-1.0, 0.0, 1.0]),
        )
        return Loss(
            rows[_VALUE].to_numpy(float),
            knots,
            slopes[:, None] * knots,
            absolute=is_mean,
            rooted=not is_mean,
            negligible=_EXACT if is_mean else _EXACT**2,
            unnoticed=UNNOTICED,
        )

    def summary(self, formula: Formula, rows: pd.DataFrame) -> Summary:
        errors = np.abs(formula.evaluate(rows) - rows[_VALUE].to_numpy(float)) / self._divisors(rows)
        return summarise(np.nan_to_num(errors, nan=np.inf, posinf=np.inf))
