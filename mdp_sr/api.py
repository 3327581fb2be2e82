"""`fit` and `discover`."""

import inspect
import math
import warnings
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
from mdp_sr.models import Model, Rule, load_model, outputs_of, stored_model
from mdp_sr.models.declarations import require_form
from mdp_sr.models.pieces import with_form
from mdp_sr.policy import ThresholdPolicy
from mdp_sr.regression.domain import checked_monotone
from mdp_sr.regression.model_fit import design_of, fit_model
from mdp_sr.regression.problem import PLACEHOLDER
from mdp_sr.regression.published import method_named
from mdp_sr.regression.quantity_fit import fit_quantity
from mdp_sr.regression.request import Formulas, Request
from mdp_sr.regression.settings import positive
from mdp_sr.regression.table_fit import fit_table
from mdp_sr.runtime import Deadline, InputError, MdpSrWarning, check_writable, match_name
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

    `data` is a Dataset or its file; one made with your own model needs that `model`. With `target`, it is
    any table, and that column is fitted from the others, whose `units` may be given; there is then no E_r.
    On a dataset, a `target` of "cost" or a measure's name gets a formula, with its `relative_error`.

    The search minimises cost, unless `fitness` is "wrmse", "wmape" or "rmse", or a `preset` selects the
    published method. An `effort` of 1 allows two million candidates. `seeds` are formulas to start from, a
    `shape` only has its constants c0, c1, ... fitted, and `monotone` maps names to "increasing" or
    "decreasing". `without` switches parts off: those of the search, or the run of "gplearn" beside it.

    A model's formula is plain or exact, unless `plain` is False or it has seeds, a shape or a preset.
    `rivals` and `baseline` are costed beside it, as in `evaluate`.

    Unless `derive` is False, or there are seeds, a shape, a preset or `monotone`, the exact rule is derived
    first. A formula within `max_size` is then the answer, and any other is kept in `provenance["derived"]`.

    `seed` fixes the result for any `jobs`. After `time_limit` seconds or Ctrl-C the best so far is
    returned, and the same call resumes the search.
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
        warnings.warn(message, MdpSrWarning, stacklevel=3)
    return policy


def discover(
    model: str | type[Model], design: Any = None, *, out: str | Path | None = None, **options: Any
) -> ThresholdPolicy:
    """From a model to its formulas: solve `design` (by default the model's own), then `fit` with `options`.

    The folder `out`, if given, receives dataset.parquet, policy.json, front.csv and, unless the search was
    cut short, report.html. Those of another run move to a subfolder, or after Ctrl-C stay where they are.
    Under a `time_limit`, solving gets a quarter of it, and may cover only a part of the design.
    A model that declares no form gets the first of `propose_forms`, which `provenance["form"]` records.
    With `target="cost"` or a measure's name, the formula is for that. It needs no form and writes no dataset.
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
        warnings.warn(message, MdpSrWarning, stacklevel=3)
        if isinstance(error, KeyboardInterrupt):
            return replace(policy, provenance=policy.provenance | {"report": "interrupt"})
    return policy


def _cut_short_by(policy: ThresholdPolicy) -> list[str]:
    causes = {search["stopped"] for search in policy.provenance["searches"].values()}
    return sorted(causes & {"interrupt", "time limit"})
