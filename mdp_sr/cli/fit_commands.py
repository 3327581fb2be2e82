"""`fit` and `discover`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mdp_sr.cli import common
from mdp_sr.cli.fit_output import print_result
from mdp_sr.runtime import InputError, cluster, warn
from mdp_sr.runtime.results import save_result, set_aside

if TYPE_CHECKING:
    from mdp_sr.policy import ThresholdPolicy


@dataclass
class SearchOptions:
    preset: Annotated[
        str | None,
        typer.Option(metavar="I..VII|A1..A3", help="Use the published method, in this configuration."),
    ] = None
    max_size: Annotated[int, typer.Option(metavar="N", help="The most nodes in a formula, up to 100.")] = 25
    time_limit: Annotated[
        float | None, typer.Option(metavar="S", help="Keep the best so far after S seconds.")
    ] = None
    effort: Annotated[
        float,
        typer.Option(
            metavar="X",
            help="The most work to spend; 1 is two million candidates, or 200,000 under a preset.",
        ),
    ] = 1.0
    operators: Annotated[
        str | None,
        typer.Option(
            metavar="LIST",
            help="Default: add,sub,mul,div,pow,min,max,sqrt,log,lambertw. Also inv,exp,abs,neg.",
        ),
    ] = None
    fitness: Annotated[
        str | None,
        typer.Option(
            metavar="cost|wrmse|wmape|rmse", help="What to minimise. Default: cost, or on a table wrmse."
        ),
    ] = None
    seeds: Annotated[
        list[str] | None,
        typer.Option("--seed-formula", metavar="TEXT", help="A formula to start from; repeatable."),
    ] = None
    shape: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TEXT",
            help="Only fit the constants c0, c1, ... of this formula. For several, repeat NAME=TEXT.",
        ),
    ] = None
    monotone: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=increasing|decreasing",
            help="Require this trend in a parameter or state variable; repeatable.",
        ),
    ] = None
    no_plain: Annotated[
        bool, typer.Option("--no-plain", help="Also allow free exponents, deep nesting and more constants.")
    ] = False
    no_derive: Annotated[
        bool, typer.Option("--no-derive", help="Search even where the answer can be derived.")
    ] = False
    rivals: common.Rivals = None
    baseline: common.Baseline = None

    def keywords(self, work: common.Work) -> dict[str, Any]:
        """As `fit` and `discover` take them in Python."""
        read = {
            "monotone": _pairs(self.monotone, "x=increasing"),
            "rivals": common.read_rivals(self.rivals),
            "baseline": common.read_rule(self.baseline),
        }
        options = vars(self) | read | work.keywords
        options["plain"] = not options.pop("no_plain")
        options["derive"] = not options.pop("no_derive")
        return options


def fit(
    dataset: Annotated[
        Path, typer.Argument(metavar="DATASET", help="A dataset or, with --target, any table.")
    ],
    out: Annotated[Path, typer.Option(metavar="POLICY", help="The policy file to write.")],
    model: common.ModelFile = None,
    target: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A column to fit with no model, or a dataset's cost or a measure."),
    ] = None,
    unit: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN=UNIT", help="For a table, such as lam=1/time; repeatable."),
    ] = None,
    *,
    search: SearchOptions,
    work: common.Work,
    as_json: common.AsJson = False,
) -> None:
    """Find formulas for a dataset's thresholds, and their E_r on unseen instances. A rerun resumes."""
    options = search.keywords(work)
    from mdp_sr import api

    with cluster(work.scheduler):
        policy = api.fit(dataset, model=model, target=target, units=_pairs(unit, "lam=1/time"), **options)
    before = out.read_bytes() if out.name == "policy.json" and out.is_file() else None
    saved = save_result(out, policy.save, finished=not api.was_interrupted(policy))
    if before is not None and before != out.read_bytes() and out.with_name("front.csv").is_file():
        kept = set_aside(out.parent, ("front.csv", "report.html"))  # What `discover` wrote beside it.
        warn(f"the front and report of the previous policy are now in {kept}", stacklevel=1)
    _finish(policy, saved, as_json, [model] if model else [])


def discover(
    model: common.ModelName,
    folder: Annotated[
        Path | None,
        typer.Option("--out", metavar="FOLDER", help="For the dataset, front, policy and report."),
    ] = None,
    design: common.DesignFile = None,
    target: Annotated[
        str | None,
        typer.Option(metavar="cost|MEASURE", help="Find a formula for this, not for the thresholds."),
    ] = None,
    *,
    search: SearchOptions,
    work: common.Work,
    as_json: common.AsJson = False,
) -> None:
    """From a model to its formulas: solve a design, search, and report. A rerun resumes."""
    options = search.keywords(work)
    from mdp_sr import api

    with cluster(work.scheduler):
        policy, saved = api.discover_into(folder, model, design, options | {"target": target})
    _finish(policy, saved, as_json, [model, "--design", str(design)] if design else [model])


def _finish(policy: "ThresholdPolicy", path: Path | None, as_json: bool, source: list[str]) -> None:
    from mdp_sr import api

    print_result(policy, path, as_json, source)
    if api.was_interrupted(policy):
        raise typer.Exit(130)


def _pairs(texts: list[str] | None, example: str) -> dict[str, str]:
    pairs = {
        name.strip(): value.strip() for name, sign, value in (t.partition("=") for t in texts or []) if sign
    }
    if len(pairs) < len(texts or []):
        raise InputError(f"cannot read {texts!r:.120}: give each name once, written like {example}")
    return pairs
