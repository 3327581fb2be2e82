"""Options that several commands share, and how they are read."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mdp_sr.runtime import InputError

if TYPE_CHECKING:
    from mdp_sr.policy import ThresholdPolicy

ModelName = Annotated[str, typer.Argument(metavar="MODEL", help="A built-in name, or path/to/file.py:Name.")]
PolicyOrModel = Annotated[
    str, typer.Argument(metavar="POLICY", help="A policy file, or a MODEL with --formula.")
]
Assignments = Annotated[list[str] | None, typer.Argument(metavar="NAME=VALUE...", show_default=False)]

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Seed = Annotated[int, typer.Option("--seed", min=0, max=2**32 - 1, metavar="N", help="Fixes the result.")]
Jobs = Annotated[
    int | None, typer.Option("--jobs", metavar="N", help="Processes to use. Default: all cores.")
]
Scheduler = Annotated[
    str | None, typer.Option("--scheduler", metavar="ADDRESS", help="Work on a Dask cluster.")
]
DesignFile = Annotated[
    Path | None, typer.Option("--design", metavar="FILE", help="Ranges (TOML) or a table of instances.")
]
ModelFile = Annotated[str | None, typer.Option("--model", metavar="FILE.py:NAME", help="Your own model.")]
Row = Annotated[int | None, typer.Option("--row", metavar="N", help="Use this row of the front.")]
Formulas = Annotated[
    list[str] | None,
    typer.Option(
        "--formula", metavar="TEXT", help="A typed formula. For several thresholds, repeat NAME=TEXT."
    ),
]
Rounding = Annotated[str | None, typer.Option("--rounding", metavar="nearest|up", help="Default: nearest.")]
Baseline = Annotated[
    list[str] | None,
    typer.Option("--baseline", metavar="TEXT", help="Your current rule, written like --formula."),
]


def read_assignments(assignments: list[str] | None) -> dict[str, Any]:
    """Read name=value pairs. A value is a number, arithmetic such as 1/2.4, or else stays text."""
    from mdp_sr.formula import parse

    values: dict[str, Any] = {}
    for assignment in assignments or []:
        name, equals, text = (part.strip() for part in assignment.partition("="))
        if not (name and equals and text):
            raise InputError(
                f"cannot read {assignment!r:.60}: write name=value without spaces, such as lam=0.5"
            )
        if name in values:
            raise InputError(f"{name} is given twice: give it once")
        try:
            values[name] = float(text)
        except ValueError:
            try:
                formula = parse(text)
            except InputError:
                raise InputError(f"{name} must be a number such as 0.5, got {text!r:.60}") from None
            values[name] = text if formula.names else float(formula.evaluate({}))
    return values


def read_rule(texts: list[str] | None) -> str | dict[str, str] | None:
    """Read the repeats of an option such as --formula: one TEXT, or several NAME=TEXT."""
    if not texts or (len(texts) == 1 and "=" not in texts[0]):
        return texts[0] if texts else None
    rule = {name.strip(): text for name, equals, text in (text.partition("=") for text in texts) if equals}
    if len(rule) < len(texts):
        raise InputError(f"cannot match {texts!r:.120} to thresholds: give each threshold once, as NAME=TEXT")
    return rule


def is_index_policy(source: str, formulas: list[str] | None = None) -> bool:
    from mdp_sr.runtime import read_json

    return not formulas and Path(source).is_file() and read_json(source).get("kind") == "index"


def open_policy(
    source: str,
    formulas: list[str] | None = None,
    rounding: str | None = None,
    model: str | None = None,
    row: int | None = None,
) -> "ThresholdPolicy":
    """The policy in the file `source`, or the typed `formulas` on the model `source`."""
    from mdp_sr.models import BUILT_IN
    from mdp_sr.policy import ThresholdPolicy

    if (rule := read_rule(formulas)) is not None:
        if source.lower().endswith(".json"):
            raise InputError(
                f"--formula goes with a model, and {source} is a policy file: name the model instead"
            )
        return ThresholdPolicy.from_formula(source, rule, rounding=rounding or "nearest").row(row)
    if not Path(source).is_file() and (source.lower() in BUILT_IN or ".py:" in source):
        raise InputError(f"{source} is a model, not a policy file: add --formula TEXT")
    policy = ThresholdPolicy.load(source, model=model).row(row)
    if rounding not in (None, policy.rounding):
        raise InputError(
            f"{source} rounds {policy.rounding!r}, not {rounding!r}: use --rounding with --formula"
        )
    return policy
