"""`derive`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mdp_sr.cli import common
from mdp_sr.cli.printing import print_json
from mdp_sr.runtime import InputError, check_writable, warn
from mdp_sr.runtime.results import added_beside, result_folder

if TYPE_CHECKING:
    from mdp_sr.policy import ThresholdPolicy

_FILES = ("dataset.parquet", "policy.json", "front.csv", "report.html")
"""With those of `discover`, since a folder holds one run."""
_REPORTED = 60
"""The instances on which the report sets the rule beside the solver's optimum and the baselines."""


def derive(
    model: common.ModelName,
    price: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The parameter that Whittle's index is for. "
            "Default: the action's own cost, or the last that only sets costs.",
        ),
    ] = None,
    prove: Annotated[
        bool, typer.Option("--prove", help="Look for a proof for all parameters (extra: prove).")
    ] = False,
    folder: Annotated[
        Path | None, typer.Option("--out", metavar="FOLDER", help="For policy.json and report.html.")
    ] = None,
    design: common.DesignFile = None,
    seed: common.Seed = 0,
    jobs: common.Jobs = None,
    as_json: common.AsJson = False,
) -> None:
    """Derive the exact cost, optimal rule and index of a model with one long state variable."""
    if folder:
        for name in _FILES:
            check_writable(folder / name)
    from mdp_sr import derivation

    result = derivation.derive(model, design, price=price, prove=prove, seed=seed)
    if not as_json:
        print(result, flush=True)
    path = folder and _written(result.policy, folder, design, seed, jobs)
    if as_json:
        print_json(result.record() | {"path": path})
    elif path:
        print(f"\nWrote {path}")


def _written(
    policy: "ThresholdPolicy", folder: Path, design: Path | None, seed: int, jobs: int | None
) -> Path:
    from mdp_sr.analysis import report
    from mdp_sr.dataset import load_design

    with result_folder(folder, _FILES, keep_previous=True) as scratch:
        policy.save(scratch / "policy.json")
        saved = (scratch / "policy.json").read_bytes()
    instances = load_design(policy.load_model(), design).instances()
    some = instances.sample(min(len(instances), _REPORTED), random_state=seed)
    with added_beside(folder / "policy.json", saved) as scratch:
        try:
            report(policy, scratch / "report.html", design=some, seed=seed, jobs=jobs)
        except InputError as error:
            warn(f"the policy is saved, but not its report ({error})", stacklevel=1)
    return folder / "policy.json"
