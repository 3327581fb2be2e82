"""From a design to a dataset: solve, split, add features and weights, and copy to other time units."""

import json
import math
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from mdp_sr.dataset.dataset import FORMAT, Dataset, with_types
from mdp_sr.dataset.design_reader import DesignSource, load_design
from mdp_sr.dataset.optima import SOLVED, Portion, report_failures, solve_optima
from mdp_sr.dataset.splits import split_instances
from mdp_sr.models import Model, load_model, outputs_of, units_of
from mdp_sr.models.declarations import require_form
from mdp_sr.models.queues import as_floats, with_case_totals
from mdp_sr.runtime import Deadline, InputError, warn
from mdp_sr.solver.batch import instances_of
from mdp_sr.solver.space import first_truncation, state_count
from mdp_sr.tables.frames import MAX_ROWS

_FIRST = 3
"""So many more than the first are solved in any case. Together they hold an instance of each split."""
_STATES_A_SECOND = 20_000
"""A cautious pace, for instances that may be far larger than those that have been timed."""
_TIME_UNITS = frozenset(
    {"time", "ms", "s", "sec", "second", "min", "minute", "h", "hr", "hour", "day", "week", "month", "year"}
)


def build_dataset(
    model: str | type[Model], design: DesignSource = None, *, seed: int = 0, jobs: int | None = None
) -> Dataset:
    """Solve each instance of a design, and tabulate its thresholds. A run that was interrupted resumes.

    Parameters
    ----------
    model : name or Model class
    design : Design or its source, default the model's own
    seed
        Fixes the split into training (56%), validation (14%) and test instances (30%).
    jobs : int, default all cores

    Returns
    -------
    Dataset
        An instance that cannot be solved gives a warning and an entry in `failures`.

    Examples
    --------
    >>> design = {"vary": {"lam": 0.5, "mu": 1, "h": 1, "K": [18, 50]}}
    >>> mdp_sr.build_dataset("n-policy", design, jobs=1).table.sort_values("K")["threshold"].tolist()
    [3.0, 5.0]
    """
    return build_in(math.inf, load_model(model), design, seed, jobs)


def build_in(
    seconds: float, model: type[Model], source: DesignSource, seed: int, jobs: int | None
) -> Dataset:
    """As `build_dataset`, but of a random part of the design if there is no time for all, with a warning."""
    require_form(model)
    design = load_design(model, source)
    time_powers = _time_powers(model) if design.time_scales else {}
    own, extra = design.instances(), design.extra_instances()
    instances = as_floats(pd.concat([own, extra] if len(extra) else [own]))
    instances["split"] = [*split_instances(model, own, seed), *["test"] * len(extra)]
    instances["extra"] = instances.index >= len(own)

    optima, failures = solve_optima(model, _portions(model, instances, seconds, seed, jobs))
    tried = len(failures) + len(set(optima.get("instance", ())))
    report_failures(failures, tried)
    if tried < len(instances):
        share = f"{tried:,} of the design's {len(instances):,} instances"
        warn(f"the time limit left room to solve only {share}", stacklevel=3)
    rows = _rows(model, instances, optima)
    if (count := len(rows) * (1 + len(design.time_scales))) > MAX_ROWS:
        raise InputError(
            f"the dataset would have {count:,} rows, and the limit is {MAX_ROWS:,}; "
            "use fewer instances or no time_scales"
        )
    copies = [_in_time_unit(model, rows, scale, time_powers) for scale in (1.0, *design.time_scales)]
    table = pd.concat(copies, ignore_index=True)
    if not design.listed:  # The rows themselves say what a table of instances would.
        table.loc[0, "design"] = json.dumps(design.to_dict())
    return Dataset(table, failures, optima)


def build_within(
    model: type[Model], instances: pd.DataFrame, *, most_states: float, jobs: int | None = None
) -> Dataset:
    """A dataset of training instances, numbered by position, for `Dataset.joined`. It may have no rows.

    An instance that fails, or whose truncation would grow past `most_states`, is left out with no warning.
    """
    instances = as_floats(instances[list(model.parameters)].reset_index(drop=True))
    optima, failures = solve_optima(model, [Portion(instances, jobs)], most_states)
    if optima.empty:
        return Dataset(with_types(pd.DataFrame(columns=list(_column_order(model)))), failures)
    rows = _rows(model, instances.assign(split="train", extra=False), optima)
    return Dataset(_in_time_unit(model, rows, 1.0, {}), failures, optima)


def _portions(
    model: type[Model], instances: pd.DataFrame, seconds: float, seed: int, jobs: int | None
) -> Iterator[Portion]:
    """What to solve next, when there may be no time for all. One portion's time sets the next one's size."""
    own, extra = instances[~instances["extra"]], instances[instances["extra"]]
    if seconds == math.inf:
        yield from _by_need(own, jobs)
        yield from _by_need(extra, jobs)  # Apart, so that the large ones do not share one batch.
        return
    waiting = _shuffled(own, seed)
    yield from _by_need(waiting.iloc[:1], 1)  # Off the clock, since it also loads or compiles the kernels.
    deadline, waiting, size = Deadline(seconds), waiting.iloc[1:], _FIRST
    while len(waiting) and size > 0:
        before = deadline.left
        yield from _by_need(waiting.iloc[:size], jobs if size > _FIRST else 1)
        seconds_each = max(before - deadline.left, 1e-6) / size
        waiting, size = waiting.iloc[size:], min(3 * size, math.floor(0.7 * deadline.left / seconds_each))
    for position, instance in enumerate(instances_of(model, extra)):
        if state_count(first_truncation(instance)) < _STATES_A_SECOND * deadline.left:
            yield from _by_need(extra.iloc[[position]], 1)


def _by_need(instances: pd.DataFrame, jobs: int | None) -> Iterator[Portion]:
    """No search trains on a test instance, so those get no prices."""
    for is_test, alike in instances.groupby(instances["split"] == "test"):
        yield Portion(alike, jobs, priced=not is_test)


def _shuffled(instances: pd.DataFrame, seed: int) -> pd.DataFrame:
    """In a random order, any start of which keeps the shares of the splits."""
    shuffled = instances.sample(frac=1, random_state=np.random.default_rng(seed))
    splits = shuffled.groupby("split")["split"]
    return shuffled.iloc[np.argsort((splits.cumcount() / splits.transform("size")).to_numpy(), kind="stable")]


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


def _rows(model: type[Model], instances: pd.DataFrame, optima: pd.DataFrame) -> pd.DataFrame:
    """The rows that people see."""
    shown = {"level": "threshold", "kind": "kind", "probability": "weight_stationary"}
    rows = optima.rename(columns={SOLVED + field: name for field, name in shown.items()})
    rows = rows.join(instances[["split", "extra"]], on="instance").astype({"threshold": float})
    rows = rows.assign(format=FORMAT, model=model.name, design=None, **_weights(model, rows))
    return with_types(rows)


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
    formulas = {name: model.expand(name) for name in _features(model)}
    rows = with_case_totals(rows, formulas.values())
    features = {name: formula.evaluate(rows) + np.zeros(len(rows)) for name, formula in formulas.items()}
    return rows.assign(**features)[list(_column_order(model))]


def _features(model: type[Model]) -> list[str]:
    """The features that a row determines."""
    known = {*model.parameters, *_curve_variables(model)}
    return [name for name in model.features if {*model.expand(name).names} <= known]


def _column_order(model: type[Model]) -> Iterator[str]:
    yield from ("format", "model", "instance", "split", "extra", "time_scale")
    yield from ("case", "queue") if model.has_queues else ()
    yield from (*model.parameters, *_features(model), *_curve_variables(model), "name", "threshold", "kind")
    yield from (f"weight_{key}" for key in dict.fromkeys(["uniform", *model.weights, "stationary"]))
    yield "design"
