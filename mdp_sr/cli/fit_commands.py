"""`fit` and `discover`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mdp_sr.cli import common
from mdp_sr.cli.printing import print_er, print_formulas, print_json, print_table
from mdp_sr.runtime import InputError, cluster

if TYPE_CHECKING:
    from mdp_sr.policy import ThresholdPolicy


@dataclass
class SearchOptions:
    preset: Annotated[str | None, typer.Option(metavar="I..VII|A1..A3", help="Use the published method.")] = (
        None
    )
    max_size: Annotated[int, typer.Option(metavar="N", help="The largest formula allowed.")] = 25
    time_limit: Annotated[
        float | None, typer.Option(metavar="S", help="Keep the best so far after S seconds.")
    ] = None
    effort: Annotated[float, typer.Option(metavar="X", help="Work to spend; 1 is 200,000 candidates.")] = 1.0
    operators: Annotated[
        str | None, typer.Option(metavar="LIST", help="Default: add,sub,mul,div,sqrt,log,pow.")
    ] = None
    fitness: Annotated[
        str | None,
        typer.Option(metavar="cost|wrmse|wmape|rmse", help="What to minimise. Default: cost, if known."),
    ] = None
    seeds: Annotated[
        list[str] | None,
        typer.Option("--seed-formula", metavar="TEXT", help="A formula to start from; repeatable."),
    ] = None
    shape: Annotated[
        list[str] | None,
        typer.Option(metavar="TEXT", help="Only fit the constants c0, c1, ... of this formula."),
    ] = None
    monotone: Annotated[
        list[str] | None, typer.Option(metavar="NAME=increasing|decreasing", help="Require this; repeatable.")
    ] = None
    baseline: common.Baseline = None

    def keywords(self, work: common.Work) -> dict[str, Any]:
        """As `fit` and `discover` take them in Python."""
        read = {
            "monotone": _pairs(self.monotone, "x=increasing"),
            "baseline": common.read_rule(self.baseline),
        }
        return vars(self) | read | {"seed": work.seed, "jobs": work.jobs}


def fit(
    dataset: Annotated[
        Path, typer.Argument(metavar="DATASET", help="A dataset or, with --target, any table.")
    ],
    out: Annotated[Path, typer.Option(metavar="POLICY", help="The policy file to write.")],
    model: common.ModelFile = None,
    target: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Fit this column, with no model.")
    ] = None,
    unit: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN=UNIT", help="With --target, such as lam=1/time.")
    ] = None,
    *,
    search: SearchOptions,
    work: common.Work,
    as_json: common.AsJson = False,
) -> None:
    """Find formulas for a dataset's thresholds, and their E_r on unseen instances. A rerun resumes."""
    options = search.keywords(work)
    from mdp_sr import api

    if out.is_dir() or out.resolve() == dataset.resolve():
        raise InputError(f"--out {out} is a folder or the dataset itself: name a file such as policy.json")
    with cluster(work.scheduler):
        policy = api.fit(dataset, model=model, target=target, units=_pairs(unit, "lam=1/time"), **options)
    policy.save(out)
    _print_result(policy, out, as_json)


def discover(
    model: common.ModelName,
    out: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="For the dataset, front, policy and report.")
    ] = None,
    design: common.DesignFile = None,
    *,
    search: SearchOptions,
    work: common.Work,
    as_json: common.AsJson = False,
) -> None:
    """From a model to its formulas: solve a design, search, and report. A rerun resumes."""
    options = search.keywords(work)
    from mdp_sr import api

    with cluster(work.scheduler):
        policy = api.discover(model, design, out=out, **options)
    _print_result(policy, out and out / "policy.json", as_json)


def _pairs(texts: list[str] | None, example: str) -> dict[str, str]:
    pairs = {
        name.strip(): value.strip() for name, sign, value in (t.partition("=") for t in texts or []) if sign
    }
    if len(pairs) < len(texts or []):
        raise InputError(f"cannot read {texts!r:.120}: give each name once, written like {example}")
    return pairs


def _print_result(policy: "ThresholdPolicy", path: Path | None, as_json: bool) -> None:
    found = policy.provenance
    if as_json:
        front = [row.record() | {"chosen": n == policy.chosen_row} for n, row in enumerate(policy.front)]
        formulas = {key: str(formula) for key, formula in policy.formulas.items()}
        result = {"formulas": formulas, "size": policy.size, "er": policy.er, "front": front}
        stopped = {key: search["stopped"] for key, search in found["searches"].items()}
        more = {key: found.get(key) for key in ("instances", "threshold_error", "extra")}
        print_json(result | more | {"baselines": policy.baselines, "stopped": stopped, "path": path})
        return
    _print_front(policy)
    print()
    print_formulas(policy)
    if policy.er:
        print(f"\nOn {found['instances']['test']:,} test instances, which the search did not see:")
        print_er({"this formula": policy.er} | policy.baselines)
        print(f"Median threshold error: {found['threshold_error']:.3g}%")
    if extra := found.get("extra"):
        print(f"\nOn {extra['instances']:,} more, outside the design:")
        print_er({extra["label"]: extra["er"]})
    if path:
        print(f"\nWrote {path}")


def _print_front(policy: "ThresholdPolicy") -> None:
    table = policy.front_table().reset_index()
    table["chosen"] = table["chosen"].map({True: "*", False: ""})
    if policy.model is None:
        print(f"Front: relative error in per cent on the {policy.provenance['error_on']} rows; * is chosen")
    else:
        print("Front: E_r in per cent on the test instances; * was chosen without them")
    columns = ["chosen", *(name for name in table if name != "chosen")]
    print_table(["", *columns[1:]], table[columns].round(6).to_dict("split")["data"])
