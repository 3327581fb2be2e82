"""`fit` and `discover`."""

import inspect
import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from mdp_sr.dataset import Dataset, load_design, read_dataset, read_threshold_table
from mdp_sr.dataset.builder import build_in
from mdp_sr.dataset.proposals import SAMPLE, propose_forms
from mdp_sr.dataset.splits import split_instances
from mdp_sr.evaluation.rivals import read_rivals
from mdp_sr.fits.model import design_of, fit_model
from mdp_sr.fits.quantity import fit_quantity
from mdp_sr.fits.table import fit_table
from mdp_sr.models import Model, Rule, load_model, outputs_of, stored_model
from mdp_sr.models.declarations import require_form
from mdp_sr.models.pieces import with_form
from mdp_sr.policy import ThresholdPolicy
from mdp_sr.regression.domain import checked_monotone
from mdp_sr.regression.problem import PLACEHOLDER
from mdp_sr.regression.published import method_named
from mdp_sr.regression.request import Formulas, Request
from mdp_sr.regression.settings import positive
from mdp_sr.runtime import Deadline, InputError, check_writable, match_name, warn
from mdp_sr.runtime.results import added_beside, folder_for, result_folder
from mdp_sr.tables import write_table

__all__ = ["discover", "fit"]

RESULT_FILES = ("dataset.parquet", "policy.json", "front.csv", "report.html")
_PATIENCE = 10
_SOLVING_SHARE, _LEAST_SEARCH_SHARE = 0.25, 0.5
_SECONDS_FOR_FULL_SAMPLE = 120
_SECONDS_WORTH_WORKERS = 20
"""Workers take seconds to start, so by default a fit with less time than this starts none."""


def fit(
    data: str | Path | Dataset | pd.DataFrame,
    *,
    model: str | type[Model] | None = None,
    target: str | None = None,
    units: Mapping[str, str] | None = None,
    preset: str | None = None,
    operators: Iterable[str] | None = None,
    fitness: str | None = None,
    max_size: int = 25,
    plain: bool = True,
    derive: bool = True,
    effort: float = 1.0,
    time_limit: float | None = None,
    seeds: Formulas = None,
    shape: Formulas = None,
    monotone: Mapping[str, str] | None = None,
    rivals: Mapping[str, Any] | None = None,
    baseline: Rule | None = None,
    without: Iterable[str] = (),
    seed: int = 0,
    jobs: int | None = None,
) -> ThresholdPolicy:
    """Find a short formula for each threshold of a dataset, with its E_r on the test instances.

    After `time_limit` or Ctrl-C the best so far is returned, with a warning, and the same call resumes.

    Parameters
    ----------
    data : Dataset or its file
        With `target`, any table: a DataFrame, or a CSV, xlsx or Parquet file.
    model : name or Model class, optional
        Needed for a dataset of your own model.
    target
        A table's column, to fit from the others with no model and no E_r. Or, on a dataset, "cost" or a
        measure's name, whose formula comes with its `relative_error`.
    units
        Of a table's columns, such as {"lam": "1/time"}.
    preset
        "I" to "VII" or "A1" to "A3": the published method, in that configuration.
    operators
        By default add, sub, mul, div, pow, min, max, sqrt, log and lambertw. Also inv, exp, abs and neg.
    fitness
        "cost", the default on a model, or a threshold error: "wrmse", "wmape" or "rmse".
    max_size
        A hard limit on the numbers, names, operators and functions in each formula, up to 100.
    plain
        A model's formula must be plain or exact, unless it has seeds, a shape or a preset.
    derive
        Derive the exact rule first, unless there are seeds, a shape, a preset or `monotone`. A formula within
        `max_size` is then the answer, and any other is kept in `provenance["derived"]`.
    effort
        The most work for each threshold, up to 1,000: 1 is two million candidates, or 200,000 under a preset.
    time_limit
        In seconds. The result then depends on the machine.
    seeds : formulas, or a mapping by threshold, optional
        To start from.
    shape : formula, or a mapping by threshold, optional
        Search nothing, and fit only its constants c0, c1, ... or, if it has none, its numbers.
    monotone
        By parameter or state variable, "increasing" or "decreasing".
    rivals, baseline : as for `evaluate`, optional
        They are costed beside the result.
    without
        Parts to switch off: "enumeration", "edits", "constants", "far", "infill", "growth" or "gplearn".
    seed
        Fixes the result, for any `jobs`.
    jobs : int, default all cores

    Returns
    -------
    ThresholdPolicy

    Examples
    --------
    >>> design = {"vary": {"lam": [0.3, 0.5], "mu": 1, "h": 1, "K": [10, 20, 40, 80]}}
    >>> policy = mdp_sr.fit(mdp_sr.build_dataset("n-policy", design, jobs=1), effort=0.001, jobs=1)
    >>> policy.predict(lam=0.5, mu=1, h=1, K=32).thresholds  # sqrt(2*K*lam*(1 - rho)/h)
    {'N': 4}
    """
    options, dataset = dict(locals()), _dataset_in(data, target)
    request = _request(options, has_model=dataset is not None)
    if dataset is None:
        if target is None:
            raise InputError(
                "to fit a plain table, name its column of thresholds with target (--target COLUMN)"
            )
        if model is not None or baseline is not None or rivals:
            raise InputError(
                "a table with a target has no model or rival: fit it, then evaluate with --model"
            )
        table = read_threshold_table(data.table if isinstance(data, Dataset) else data, target, seed=seed)
        return _warned(fit_table(table, request, units or {}))
    loaded = stored_model(dataset.model, model)
    if target is not None:
        instances = dataset.instances(loaded)
        splits = dataset.table.groupby("instance")["split"].first()[instances.index]
        return _warned(fit_quantity(loaded, target, instances, splits, design_of(loaded, dataset), request))
    if dataset.form and not loaded.thresholds:
        loaded = load_model(with_form(loaded, dataset.form))
    require_form(loaded)
    _check_formulas(loaded, request)
    return _warned(fit_model(loaded, dataset, request, read_rivals(loaded, rivals, baseline), derive))


def _dataset_in(data: str | Path | Dataset | pd.DataFrame, target: str | None) -> Dataset | None:
    """None for a plain table, and for a dataset of which `target` is a column."""
    if isinstance(data, pd.DataFrame):
        return None
    try:
        dataset = data if isinstance(data, Dataset) else read_dataset(data)
    except InputError:
        if target is None:
            raise
        return None
    return None if str(target).casefold() in dataset.table.columns.str.casefold() and target else dataset


def _warned(policy: ThresholdPolicy) -> ThresholdPolicy:
    for cause in _cut_short_by(policy):
        message = f"the {cause} cut the search short: this is the best so far, and a rerun goes on from here"
        warn(message, stacklevel=3)
    return policy


def discover(
    model: str | type[Model], design: Any = None, *, out: str | Path | None = None, **options: Any
) -> ThresholdPolicy:
    """Go from a model to its formulas: solve a design, then `fit`.

    Parameters
    ----------
    model : name or Model class
        One that declares no form gets the first of `propose_forms`, which `provenance["form"]` records.
    design : Design or its source, default the model's own
    out
        A folder for dataset.parquet, policy.json, front.csv and, unless the search was cut short,
        report.html. Those of another run move to a subfolder, or after Ctrl-C stay where they are.
    **options
        Those of `fit`. Under a `time_limit`, solving gets a quarter of it, and may cover only a part of the
        design. A `target` of "cost" or a measure's name needs no form, and writes no dataset.

    Returns
    -------
    ThresholdPolicy

    Examples
    --------
    >>> design = {"vary": {"lam": [0.3, 0.5], "mu": 1, "h": 1, "b": [2, 5, 9, 20]}}
    >>> mdp_sr.discover("base-stock", design, effort=0.001, jobs=1).formulas  # The critical fractile.
    {'S': Formula('log(h/(b + h))/log(rho) - 0.5')}
    """
    return discover_into(None if out is None else Path(out), model, design, options)[0]


def discover_into(
    out: Path | None, model: str | type[Model], design: Any, options: dict[str, Any]
) -> tuple[ThresholdPolicy, Path | None]:
    """`discover`, and the file that holds its policy."""
    loaded, given = load_model(model), inspect.signature(fit).bind(None, **options)
    given.apply_defaults()
    request = _request(given.arguments, True)  # Solving takes a while, so slips are caught before it.
    if out is not None:
        for name in RESULT_FILES:
            check_writable(out / name)
    if (target := options.get("target")) is None:
        dataset, policy = _discovered(loaded, design, request, options)
    else:
        instances = (planned := load_design(loaded, design)).instances()
        splits = split_instances(loaded, instances, request.settings.seed)
        dataset, policy = None, _warned(fit_quantity(loaded, target, instances, splits, planned, request))
    if out is None:
        return policy, None
    finished = not was_interrupted(policy)
    folder = folder_for(out, RESULT_FILES, finished=finished)
    with result_folder(folder, RESULT_FILES, keep_previous=finished) as scratch:
        if dataset:
            dataset.write(scratch / "dataset.parquet")
        policy.save(scratch / "policy.json")
        write_table(policy.front_table().reset_index(), scratch / "front.csv")
        saved = (scratch / "policy.json").read_bytes()
    if finished and (policy.er or policy.relative_error) and not _cut_short_by(policy):
        with added_beside(folder / "policy.json", saved) as scratch:
            policy = _reported(policy, scratch / "report.html", request)
    return policy, folder / "policy.json"


def _discovered(
    loaded: type[Model], design: Any, request: Request, options: dict[str, Any]
) -> tuple[Dataset, ThresholdPolicy]:
    limit = options.get("time_limit") or math.inf
    chosen, seed = None, request.settings.seed
    if not loaded.thresholds:
        sample = SAMPLE // 4 if limit < _SECONDS_FOR_FULL_SAMPLE else SAMPLE
        chosen = propose_forms(loaded, design, instances=sample, seed=seed, jobs=request.jobs)[0]
        loaded = chosen.model
    _check_formulas(loaded, request)
    read_rivals(loaded, options.get("rivals"), options.get("baseline"))
    dataset = build_in(_SOLVING_SHARE * limit, loaded, design, seed, request.jobs)
    if limit < math.inf:
        # Compiling, or one slow instance, may have taken it all, and without a search there is no result.
        options["time_limit"] = max(request.deadline.left, _LEAST_SEARCH_SHARE * limit)
    policy = fit(dataset, model=loaded, **options)
    if chosen:
        dataset = replace(dataset, form=chosen.pieces)
        policy = replace(policy, provenance=policy.provenance | {"form": chosen.record()})
    return dataset, policy


def was_interrupted(policy: ThresholdPolicy) -> bool:
    """Whether Ctrl-C cut short the `fit` or `discover` that returned it."""
    return "interrupt" in (*_cut_short_by(policy), *map(policy.provenance.get, ("costing", "report")))


def _request(options: Mapping[str, Any], has_model: bool) -> Request:
    """From the arguments of `fit`, by name."""
    if has_model and options["units"]:
        raise InputError(
            "units are for a plain table: name its column of thresholds with target (--target COLUMN)"
        )
    if has_model and options["target"] is not None:
        refused = [name for name in ("preset", "baseline", "rivals") if options[name]]
        if refused := refused + (["fitness"] if options["fitness"] == "rmse" else []):
            raise InputError(
                f"a formula for {options['target']} is judged by its error alone: leave out {refused[0]}"
            )
    method = method_named(options["preset"])
    settings = method.settings({**options, "patience": _PATIENCE}, has_cost=has_model)
    limit = math.inf if options["time_limit"] is None else positive("time_limit", options["time_limit"])
    monotone = checked_monotone(options["monotone"])
    jobs = 1 if options["jobs"] is None and limit < _SECONDS_WORTH_WORKERS else options["jobs"]
    return Request(settings, method, options["seeds"], options["shape"], monotone, Deadline(limit), jobs)


def _check_formulas(model: type[Model], request: Request) -> None:
    if model.has_queues and request.settings.fitness != "cost":
        raise InputError(
            "an index has no right value to measure errors from: leave out the preset and the fitness"
        )
    for name in sorted(request.names_used(list(outputs_of(model)))):
        if not PLACEHOLDER.fullmatch(name):
            match_name(
                name, [*model.parameters, *model.variables, *model.features, *outputs_of(model)], "name"
            )


def _reported(policy: ThresholdPolicy, path: Path, request: Request) -> ThresholdPolicy:
    try:
        from mdp_sr.analysis import report  # Matplotlib is slow to load.

        report(policy, path, seed=request.settings.seed, jobs=request.jobs)
    except (KeyboardInterrupt, InputError) as error:
        message = (
            f"the policy is saved, but not its report ({str(error) or 'interrupted'}): run mdp-sr report"
        )
        warn(message, stacklevel=3)
        if isinstance(error, KeyboardInterrupt):
            return replace(policy, provenance=policy.provenance | {"report": "interrupt"})
    return policy


def _cut_short_by(policy: ThresholdPolicy) -> list[str]:
    causes = {search["stopped"] for search in policy.provenance["searches"].values()}
    return sorted(causes & {"interrupt", "time limit"})
