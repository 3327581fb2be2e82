"""From a design to a dataset: solve, split, add features and weights, and copy to other time units."""

import json
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from mdp_sr.dataset.dataset import FORMAT, Dataset, with_types
from mdp_sr.dataset.design_reader import DesignSource, load_design
from mdp_sr.dataset.optima import SOLVED, optima_of, report_failures, solved_and_failed
from mdp_sr.dataset.splits import split_instances
from mdp_sr.dataset.tables import MAX_ROWS
from mdp_sr.forms import Solution
from mdp_sr.forms.optimise import solve_each
from mdp_sr.models import Model, load_model, outputs_of, units_of
from mdp_sr.runtime import InputError, fingerprint

_TIME_UNITS = frozenset(
    {"time", "ms", "s", "sec", "second", "min", "minute", "h", "hr", "hour", "day", "week", "month", "year"}
)
_LONGEST_CELL = 32_767  # in a spreadsheet


def build_dataset(
    model: str | type[Model], design: DesignSource = None, *, seed: int = 0, jobs: int | None = None
) -> Dataset:
    """Solve each instance of `design` (by default the model's own) and tabulate its thresholds.

    `seed` fixes the split. Solved instances are cached, so a run that was interrupted resumes. An instance
    that cannot be solved gives a warning and an entry in `Dataset.failures`; the rest are kept.
    """
    model = load_model(model)
    design = load_design(model, design)
    time_powers = _time_powers(model) if design.time_scales else {}
    own, extra = design.instances(), design.extra_instances()
    instances = pd.concat([own, extra] if len(extra) else [own]).astype(float)
    instances["split"] = [*split_instances(model, own, seed), *["test"] * len(extra)]
    instances["extra"] = instances.index >= len(own)

    # The extra instances may be far larger, and no search trains on them: they go apart, and get no prices.
    results = solve_each(model, own, jobs, priced=True) + solve_each(model, extra, jobs)
    solutions, failures = solved_and_failed(instances, results)
    report_failures(failures, len(results))
    rows, optima = _rows(model, instances, solutions)
    if (count := len(rows) * (1 + len(design.time_scales))) > MAX_ROWS:
        raise InputError(
            f"the dataset would have {count:,} rows, and the limit is {MAX_ROWS:,}; "
            "use fewer instances or no time_scales"
        )
    copies = [_in_time_unit(model, rows, scale, time_powers) for scale in (1.0, *design.time_scales)]
    table = pd.concat(copies, ignore_index=True)
    # The rows themselves say what a table of instances would.
    whole = None if design.listed else design.to_dict()
    if whole and len(text := json.dumps(whole)) <= _LONGEST_CELL:
        table.loc[0, "design"] = text
    return Dataset(table, failures, optima, fingerprint(model), whole)


def build_within(
    model: type[Model], instances: pd.DataFrame, *, most_states: float, jobs: int | None = None
) -> Dataset:
    """A dataset of training instances, numbered by position, for `Dataset.joined`. It may have no rows.

    An instance that fails, or whose box would grow past `most_states`, is left out with no warning.
    """
    instances = instances[list(model.parameters)].reset_index(drop=True).astype(float)
    results = solve_each(model, instances, jobs, priced=True, most_states=most_states)
    solutions, failures = solved_and_failed(instances, results)
    if not solutions:
        return Dataset(with_types(pd.DataFrame(columns=list(_column_order(model)))), failures)
    rows, optima = _rows(model, instances.assign(split="train", extra=False), solutions)
    return Dataset(_in_time_unit(model, rows, 1.0, {}), failures, optima, fingerprint(model))


def _time_powers(model: type[Model]) -> dict[str, float]:
    """The power of time in the unit of each parameter."""
    units = units_of(model)
    powers = {
        name: sum(
            power for base, power in units[name].items() if {base, base.removesuffix("s")} & _TIME_UNITS
        )
        for name in model.parameters
    }
    if not any(powers.values()):
        raise InputError(
            f"no parameter of {model.name} has time in its unit; "
            "declare units such as '1/time', or delete time_scales from the design"
        )
    return powers


def _curve_variables(model: type[Model]) -> list[str]:
    return [name for name in model.variables if any(name in over for over in outputs_of(model).values())]


def _rows(
    model: type[Model], instances: pd.DataFrame, solutions: Mapping[int, Solution]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows that people see, and the optima behind them."""
    optima = optima_of(instances[list(model.parameters)], solutions)
    shown = {"level": "threshold", "kind": "kind", "probability": "weight_stationary"}
    rows = optima.rename(columns={SOLVED + field: name for field, name in shown.items()})
    rows = rows.join(instances[["split", "extra"]], on="instance").astype({"threshold": float})
    rows = rows.assign(format=FORMAT, model=model.name, design=None, **_weights(model, rows))
    return with_types(rows), optima


def _weights(model: type[Model], rows: pd.DataFrame) -> dict[str, np.ndarray]:
    """Each weighting, with 0 where the action is forced: no formula can be wrong there."""
    weights = {"uniform": np.ones(len(rows)), "stationary": rows["weight_stationary"].to_numpy().clip(0)}
    for key, text in model.weights.items():
        formula, weights[key] = model.expand(text), np.ones(len(rows))
        for name, over in outputs_of(model).items():
            # A weight in a state variable says nothing about a threshold that does not range over it.
            if set(formula.names) <= {*model.parameters, *over}:
                mine = (rows["name"] == name).to_numpy()
                weights[key][mine] = formula.evaluate(rows[mine])
        if not (valid := weights[key] >= 0).all():
            number = rows["instance"][~valid].iloc[0]
            raise InputError(f"the weight {text!r} is negative or undefined in instance {number}; change it")
    free = (rows["kind"] != "forced").to_numpy()
    return {f"weight_{key}": np.where(free, values, 0.0) for key, values in weights.items()}


def _in_time_unit(
    model: type[Model], rows: pd.DataFrame, scale: float, powers: Mapping[str, float]
) -> pd.DataFrame:
    """The rows with every time multiplied by `scale`, which leaves the optimal policy as it is."""
    scaled = {name: rows[name] * scale**power for name, power in powers.items()}
    rows = rows.assign(time_scale=scale, **scaled)
    features = {name: model.expand(name).evaluate(rows) + np.zeros(len(rows)) for name in _features(model)}
    return rows.assign(**features)[list(_column_order(model))]


def _features(model: type[Model]) -> list[str]:
    """The features that a row determines."""
    known = {*model.parameters, *_curve_variables(model)}
    return [name for name in model.features if set(model.expand(name).names) <= known]


def _column_order(model: type[Model]) -> Iterator[str]:
    yield from ("format", "model", "instance", "split", "extra", "time_scale")
    yield from (*model.parameters, *_features(model), *_curve_variables(model), "name", "threshold", "kind")
    yield from (f"weight_{key}" for key in dict.fromkeys(["uniform", *model.weights, "stationary"]))
    yield "design"
