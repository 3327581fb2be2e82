"""`fit` and `discover`."""

import math
import time
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from mdp_sr.dataset import Dataset, build_dataset, read_dataset, read_threshold_table, write_table
from mdp_sr.models import Model, Rule, load_model, stored_model
from mdp_sr.pipeline.model_fit import fit_model
from mdp_sr.pipeline.request import Formulas, Request
from mdp_sr.pipeline.table_fit import fit_table
from mdp_sr.policy import Signature, ThresholdPolicy
from mdp_sr.regression.domain import checked_monotone
from mdp_sr.regression.settings import FITNESSES, checked_settings, positive
from mdp_sr.runtime import InputError, MdpSrWarning

_PATIENCE = 4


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
    published method. An `effort` of 1 is 300,000 candidates. `seeds` are formulas to start from, a `shape`
    only has its constants c0, c1, ... fitted, and `monotone` maps names to "increasing" or "decreasing".
    `without` switches parts of the search off, for an ablation.

    `seed` fixes the result for any `jobs`. After `time_limit` seconds or Ctrl-C the best so far is
    returned, and the same call resumes the search.
    """
    settings = checked_settings(
        preset=preset,
        operators=operators,
        fitness=fitness,
        max_size=max_size,
        effort=effort,
        patience=_PATIENCE,
        seed=seed,
        without=without,
        fitnesses=FITNESSES if target is not None or preset else ("cost", *FITNESSES),
    )
    limit = math.inf if time_limit is None else positive("time_limit", time_limit)
    request = Request(settings, seeds, shape, checked_monotone(monotone), limit, jobs)
    if target is not None:
        if model is not None or baseline is not None:
            raise InputError(
                "a table with a target has no model or baseline: fit it, then evaluate with --model"
            )
        table = read_threshold_table(data.table if isinstance(data, Dataset) else data, target, seed=seed)
        policy = fit_table(table, request, units or {})
    else:
        if isinstance(data, pd.DataFrame) or units:
            raise InputError(
                "to fit a plain table, name its column of thresholds with target (--target COLUMN)"
            )
        dataset = data if isinstance(data, Dataset) else read_dataset(data)
        loaded = stored_model(dataset.model, model)
        if baseline is not None:
            Signature.of_model(loaded).read(baseline)
        policy = fit_model(loaded, dataset, request, baseline)
    _warn_if_cut_short(policy)
    return policy


def discover(
    model: str | type[Model], design: Any = None, *, out: str | Path | None = None, **options: Any
) -> ThresholdPolicy:
    """From a model to its formulas: solve `design` (by default the model's own), then `fit` with `options`.

    The folder `out`, if given, receives dataset.parquet, policy.json, front.csv and report.html.
    """
    started, loaded = time.time(), load_model(model)
    if out is not None:
        _make_folder(Path(out))
    dataset = build_dataset(loaded, design, seed=options.get("seed", 0), jobs=options.get("jobs"))
    if out is not None:
        dataset.write(Path(out, "dataset.parquet"))
    if (limit := options.get("time_limit")) is not None:
        options["time_limit"] = max(positive("time_limit", limit) - (time.time() - started), 1e-3)
    policy = fit(dataset, model=loaded, **options)
    if out is not None:
        policy.save(Path(out, "policy.json"))
        write_table(policy.front_table().reset_index(), Path(out, "front.csv"))
    return policy


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder} ({error.strerror}): choose another") from error


def _warn_if_cut_short(policy: ThresholdPolicy) -> None:
    causes = {search["stopped"] for search in policy.provenance["searches"].values()}
    for cause in sorted(causes & {"interrupt", "time limit"}):
        message = f"the {cause} cut the search short: this is the best so far, and a rerun goes on from here"
        warnings.warn(message, MdpSrWarning, stacklevel=3)
