"""`design`, `dataset` and `cache`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from mdp_sr.cli import common
from mdp_sr.cli.printing import print_json
from mdp_sr.runtime import cluster
from mdp_sr.runtime.cache import cache_folder, cache_limit, cache_sizes, clear_cache
from mdp_sr.runtime.results import save_result


def design(
    model: common.ModelName,
    design: common.DesignFile = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write .toml, or the instances as .csv, .xlsx or .parquet."),
    ] = None,
    as_json: common.AsJson = False,
) -> None:
    """Print a model's default design, to copy and change, or check one of your own."""
    from mdp_sr.dataset import load_design
    from mdp_sr.dataset.design_writer import design_text, write_design
    from mdp_sr.models import load_model

    model_class = load_model(model)
    loaded = load_design(model_class, design)
    count = len(loaded.instances())
    if out:
        save_result(out, partial(write_design, model_class, design))
    if as_json:
        print_json({"instances": count, "extra": len(loaded.extra), "design": loaded.to_dict()})
    elif out or design:
        extra = f", and {len(loaded.extra)} extra for testing" if loaded.extra else ""
        print(f"{out or design}: {count:,} instances{extra}")
    else:
        print(design_text(model_class), end="")


def dataset(
    model: common.ModelName,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .csv, .parquet or .xlsx file.")],
    design: common.DesignFile = None,
    *,
    work: common.Work,
    as_json: common.AsJson = False,
) -> None:
    """Solve each instance of a design, and write the optimal thresholds. A rerun resumes."""
    from mdp_sr.dataset import build_dataset
    from mdp_sr.tables import check_table_path

    check_table_path(out)
    with cluster(work.scheduler):
        result = build_dataset(model, design, **work.keywords)
    save_result(out, result.write)
    splits, rows = result.split_sizes, len(result.table)
    instances = sum(splits.values())
    if as_json:
        failures = [{"instance": number, "cause": cause} for number, cause in result.failures.items()]
        print_json(
            {"instances": instances, "rows": rows, "splits": splits, "failures": failures, "path": out}
        )
        return
    shares = ", ".join(f"{count:,} {split}" for split, count in splits.items())
    print(f"{out}: {rows:,} rows from {instances:,} instances ({shares})")
    if result.failures:
        print(f"{len(result.failures):,} more could not be solved; --json lists each cause.")


def cache(
    clear: Annotated[bool, typer.Option("--clear", help="Delete all that it holds.")] = False,
    as_json: common.AsJson = False,
) -> None:
    """Show where solved instances and checkpoints are kept, and how much room they take."""
    if clear:
        clear_cache()
    size, limit = sum(cache_sizes().values()), cache_limit()
    if as_json:
        print_json({"path": cache_folder(), "bytes": size, "limit_bytes": int(limit)})
    else:
        print(f"{cache_folder()}: {size / 1e6:,.1f} MB, of at most {limit / 1e6:,g} (MDP_SR_CACHE_MB)")
