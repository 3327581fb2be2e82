"""`fit` and `discover`."""

import inspect
import math
import time
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from mdp_sr.dataset import Dataset, build_dataset, read_dataset, read_threshold_table, write_table
from mdp_sr.models import Model, Rule, load_model, stored_model
from mdp_sr.policy import Signature, ThresholdPolicy
from mdp_sr.regression.domain import checked_monotone
from mdp_sr.regression.finalists import PLACEHOLDER
from mdp_sr.regression.model_fit import fit_model
from mdp_sr.regression.published import strategy_named
from mdp_sr.regression.request import Formulas, Request
from mdp_sr.regression.settings import positive
from mdp_sr.regression.strategy import Strategy
from mdp_sr.regression.table_fit import fit_table
from mdp_sr.runtime import InputError, MdpSrWarning, match_name

__all__ = ["discover", "fit"]

_PATIENCE = 12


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
    effort: float = 1.0,
    time_limit: float | None = None,
    seeds: Formulas = None,
    shape: Formulas = None,
    monotone: Mapping[str, str] | None = None,
    baseline: Rule | None = None,
    without: Iterable[str] = (),
    seed: int = 0,
    jobs: int | None = None,
) -> ThresholdPolicy:
    """Find a short formula for each threshold of a dataset, with its E_r on the test instances.

    `data` is a Dataset or its file; one made with your own model needs that `model`. With `target`, it is
    any table, and that column is fitted from the others, whose `units` may be given; there is then no E_r.

    The search minimises cost, unless `fitness` is "wrmse", "wmape" or "rmse", or a `preset` selects the
    published method. An `effort` of 1 is four million candidates. `seeds` are formulas to start from, a
    `shape` only has its constants c0, c1, ... fitted, and `monotone` maps names to "increasing" or
    "decreasing". `without` switches parts of the search off, for an ablation.

    `seed` fixes the result for any `jobs`. After `time_limit` seconds or Ctrl-C the best so far is
    returned, and the same call resumes the search.
    """
    request, strategy = _request(locals())
    if target is not None:
        if model is not None or baseline is not None:
            raise InputError(
                "a table with a target has no model or baseline: fit it, then evaluate with --model"
            )
        table = read_threshold_table(data.table if isinstance(data, Dataset) else data, target, seed=seed)
        policy = fit_table(table, request, strategy, units or {})
    else:
        if isinstance(data, pd.DataFrame) or units:
            raise InputError(
                "to fit a plain table, name its column of thresholds with target (--target COLUMN)"
            )
        dataset = data if isinstance(data, Dataset) else read_dataset(data)
        loaded = stored_model(dataset.model, model)
        _check_formulas(loaded, request, baseline)
        policy = fit_model(loaded, dataset, request, strategy, baseline)
    for cause in _cut_short_by(policy):
        message = f"the {cause} cut the search short: this is the best so far, and a rerun goes on from here"
        warnings.warn(message, MdpSrWarning, stacklevel=2)
    return policy


def discover(
    model: str | type[Model], design: Any = None, *, out: str | Path | None = None, **options: Any
) -> ThresholdPolicy:
    """From a model to its formulas: solve `design` (by default the model's own), then `fit` with `options`.

    The folder `out`, if given, receives dataset.parquet, policy.json, front.csv and, unless the search was
    cut short, report.html.
    """
    started, loaded = time.time(), load_model(model)
    given = inspect.signature(fit).bind(None, **options)
    given.apply_defaults()
    request, _ = _request(given.arguments)  # Solving takes a while, so slips are caught before it.
    _check_formulas(loaded, request, options.get("baseline"))
    if out is not None:
        _make_folder(Path(out))
    dataset = build_dataset(loaded, design, seed=request.settings.seed, jobs=request.jobs)
    if out is not None:
        dataset.write(Path(out, "dataset.parquet"))
    if request.time_limit < math.inf:
        options["time_limit"] = max(request.time_limit - (time.time() - started), 1e-3)
    policy = fit(dataset, model=loaded, **options)
    if out is not None:
        _write_results(policy, Path(out), request)
    return policy


def _request(options: Mapping[str, Any]) -> tuple[Request, Strategy]:
    """From the arguments of `fit`, by name."""
    strategy = strategy_named(options["preset"])
    settings = strategy.settings(
        **{key: options[key] for key in ("operators", "fitness", "max_size", "effort", "seed", "without")},
        patience=_PATIENCE,
        has_cost=options["target"] is None,
    )
    limit = math.inf if options["time_limit"] is None else positive("time_limit", options["time_limit"])
    monotone = checked_monotone(options["monotone"])
    return Request(
        settings, strategy, options["seeds"], options["shape"], monotone, limit, options["jobs"]
    ), strategy


def _check_formulas(model: type[Model], request: Request, baseline: Rule | None) -> None:
    for name in sorted(request.names_used(list(model.thresholds))):
        if not PLACEHOLDER.fullmatch(name):
            match_name(name, [*model.parameters, *model.variables, *model.features], "name")
    if baseline is not None:
        Signature.of_model(model).read(baseline)


def _write_results(policy: ThresholdPolicy, folder: Path, request: Request) -> None:
    from mdp_sr.analysis import report  # Matplotlib is slow to load.

    policy.save(folder / "policy.json")
    write_table(policy.front_table().reset_index(), folder / "front.csv")
    try:
        if policy.er is not None and not _cut_short_by(policy):
            report(policy, folder / "report.html", seed=request.settings.seed, jobs=request.jobs)
    except (KeyboardInterrupt, InputError) as error:
        message = (
            f"the policy is saved, but not its report ({str(error) or 'interrupted'}): run mdp-sr report"
        )
        warnings.warn(message, MdpSrWarning, stacklevel=3)


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder} ({error.strerror}): choose another") from error


def _cut_short_by(policy: ThresholdPolicy) -> list[str]:
    causes = {search["stopped"] for search in policy.provenance["searches"].values()}
    return sorted(causes & {"interrupt", "time limit"})
