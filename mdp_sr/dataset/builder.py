"""From a design to a dataset: solve, split, add features and weights, and copy to other time units."""

import json
import warnings
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from mdp_sr.dataset.dataset import FORMAT, Dataset, with_types
from mdp_sr.dataset.design import Design
from mdp_sr.dataset.design_reader import DesignSource, load_design
from mdp_sr.dataset.splits import split_instances
from mdp_sr.dataset.tables import MAX_ROWS
from mdp_sr.forms import Failure, Solution, solve_many
from mdp_sr.models import Model, load_model, units_of
from mdp_sr.runtime import InputError, MdpSrWarning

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

    # The extra instances may be far larger, so they do not share batches with the others.
    results = [result for part in (own, extra) for result in solve_many(model, part, jobs=jobs)]
    failures = {number: r.cause for number, r in enumerate(results) if isinstance(r, Failure)}
    _report(failures, len(results))
    rows = _threshold_rows(model, {number: r for number, r in enumerate(results) if isinstance(r, Solution)})
    if (count := len(rows) * (1 + len(design.time_scales))) > MAX_ROWS:
        raise InputError(
            f"the dataset would have {count:,} rows, and the limit is {MAX_ROWS:,}; "
            "use fewer instances or no time_scales"
        )
    rows = rows.join(instances, on="instance")
    rows = rows.assign(format=FORMAT, model=model.name, design=None, **_weights(model, rows))
    rows = with_types(rows)
    copies = [_in_time_unit(model, rows, scale, time_powers) for scale in (1.0, *design.time_scales)]
    table = pd.concat(copies, ignore_index=True)[list(_column_order(model))]
    table.loc[0, "design"] = _design_text(design)
    return Dataset(table, failures)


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


def _report(failures: Mapping[int, str], total: int) -> None:
    if not failures:
        return
    number, cause = next(iter(failures.items()))
    if len(failures) == total:
        raise InputError(f"no instance could be solved. The first: {cause}")
    message = f"{len(failures):,} of {total:,} instances failed and are left out. Instance {number}: {cause}"
    warnings.warn(message, MdpSrWarning, stacklevel=3)


def _curve_variables(model: type[Model]) -> list[str]:
    return [name for name in model.variables if any(name in t.over for t in model.thresholds.values())]


def _threshold_rows(model: type[Model], solutions: Mapping[int, Solution]) -> pd.DataFrame:
    curves = [(number, *item) for number, solution in solutions.items() for item in solution.curves.items()]
    numbers, names, parts = zip(*curves, strict=True)
    lengths = [len(curve.level) for curve in parts]
    states = {
        variable: np.concatenate(
            [c.over.get(variable, np.full(len(c.level), np.nan)) for c in parts], dtype=float
        )
        for variable in _curve_variables(model)
    }
    return pd.DataFrame(
        {
            "instance": np.repeat(numbers, lengths),
            **states,
            "name": np.repeat(np.array(names, dtype=object), lengths),
            "threshold": np.concatenate([curve.level for curve in parts], dtype=float),
            "kind": np.concatenate([curve.kind for curve in parts]),
            "weight_stationary": np.concatenate([curve.probability for curve in parts]),
        }
    )


def _weights(model: type[Model], rows: pd.DataFrame) -> dict[str, np.ndarray]:
    """Each weighting, with 0 where the action is forced: no formula can be wrong there."""
    weights = {"uniform": np.ones(len(rows)), "stationary": rows["weight_stationary"].to_numpy().clip(0)}
    for key, text in model.weights.items():
        formula, weights[key] = model.expand(text), np.ones(len(rows))
        for name, threshold in model.thresholds.items():
            # A weight in a state variable says nothing about a threshold that does not range over it.
            if set(formula.names) <= {*model.parameters, *threshold.over}:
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
    return rows.assign(
        **{name: model.expand(name).evaluate(rows) + np.zeros(len(rows)) for name in _features(model)}
    )


def _features(model: type[Model]) -> list[str]:
    """The features that a row determines."""
    known = {*model.parameters, *_curve_variables(model)}
    return [name for name in model.features if set(model.expand(name).names) <= known]


def _column_order(model: type[Model]) -> Iterator[str]:
    yield from ("format", "model", "instance", "split", "extra", "time_scale")
    yield from (*model.parameters, *_features(model), *_curve_variables(model), "name", "threshold", "kind")
    yield from (f"weight_{key}" for key in dict.fromkeys(["uniform", *model.weights, "stationary"]))
    yield "design"


def _design_text(design: Design) -> str | None:
    """The design for the first row. The rows themselves say what a table of instances would."""
    text = "" if design.listed else json.dumps(design.to_dict())
    return text if 0 < len(text) <= _LONGEST_CELL else None
