"""Options that several commands share, and how they are read."""

import functools
import inspect
import os
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from mdp_sr.runtime import InputError, check_writable

_INPUTS = {"source": "policy"} | {key: key for key in ("dataset", "design", "model", "task", "log")}

ModelName = Annotated[str, typer.Argument(metavar="MODEL", help="A built-in name, or path/to/file.py:Name.")]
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
Baseline = Annotated[
    list[str] | None,
    typer.Option("--baseline", metavar="TEXT", help="Your current rule, written like --formula."),
]


Direct = Annotated[bool, typer.Option("--direct", help="On a simulator: the formula is the action itself.")]


@dataclass
class Work:
    seed: Seed = 0
    jobs: Jobs = None
    scheduler: Scheduler = None


@dataclass
class PolicySource:
    source: Annotated[str, typer.Argument(metavar="POLICY", help="A policy file, or a MODEL with --formula.")]
    formula: Annotated[
        list[str] | None,
        typer.Option(metavar="TEXT", help="A typed formula. For several thresholds, repeat NAME=TEXT."),
    ] = None
    rounding: Annotated[str | None, typer.Option(metavar="nearest|up", help="Default: nearest.")] = None
    model: ModelFile = None
    row: Annotated[int | None, typer.Option(metavar="N", help="Use this row of the front.")] = None
    direct: Direct = False

    def open(self) -> Any:
        """The policy in the file `source`, or the typed formulas on the model or task `source`."""
        from mdp_sr.control.loading import load_policy
        from mdp_sr.models import BUILT_IN

        source, rounding = self.source, self.rounding
        if (rule := read_rule(self.formula)) is not None:
            if source.lower().endswith(".json"):
                raise InputError(
                    f"--formula goes with a model, and {source} is a policy file: name the model instead"
                )
            from mdp_sr.control.loading import typed_policy

            return typed_policy(source, rule, rounding, self.direct).row(self.row)
        if not Path(source).is_file() and (source.lower() in BUILT_IN or ".py:" in source):
            raise InputError(f"{source} is a model, not a policy file: add --formula TEXT")
        policy = load_policy(source, model=self.model).row(self.row)
        if rounding not in (None, policy.rounding):
            raise InputError(
                f"{source} rounds {policy.rounding!r}, not {rounding!r}: use --rounding with --formula"
            )
        return policy


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """The command as Typer needs it: each parameter that is a dataclass is replaced by its fields.

    A parameter `out` is a file to write, and is checked before the command starts.
    """
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {key: p.annotation for key, p in own.items() if is_dataclass(p.annotation)}
    fields = {key: inspect.signature(group).parameters for key, group in groups.items()}

    @functools.wraps(command)
    def flat(**given: Any) -> None:
        if given.get("out") is not None:
            _check_output(Path(given["out"]), given)
        for key, group in groups.items():
            given[key] = group(**{field: given.pop(field) for field in fields[key]})
        command(**given)

    spread = [
        p.replace(kind=p.KEYWORD_ONLY) for key in own for p in fields.get(key, {key: own[key]}).values()
    ]
    spread.sort(key=lambda p: isinstance(p.annotation.__metadata__[0], typer.models.OptionInfo))
    vars(flat)["__signature__"] = inspect.Signature(spread)
    flat.__annotations__ = {p.name: p.annotation for p in spread}
    return flat


def _check_output(out: Path, given: dict[str, Any]) -> None:
    check_writable(out)
    for key, what in _INPUTS.items():
        source = Path(re.sub(r"(?<=\.py):\w+$", "", str(given.get(key) or "")))
        if out.exists() and os.path.isfile(source) and out.samefile(source):  # noqa: PTH113  (any text)
            raise InputError(f"--out {out} would overwrite the {what} itself: choose another file")


def read_assignments(assignments: list[str] | None, lists: Collection[str] = ()) -> dict[str, Any]:
    """Read name=value pairs. A value is a number, arithmetic such as 1/2.4, or else stays text.

    The names in `lists` may have several, as in mu=4,2,1. For any other that would be a decimal comma.
    """
    values: dict[str, Any] = {}
    for assignment in assignments or []:
        name, equals, text = (part.strip() for part in assignment.partition("="))
        if not (name and equals and text):
            raise InputError(
                f"cannot read {assignment!r:.60}: write name=value without spaces, such as lam=0.5"
            )
        if name in values:
            raise InputError(f"{name} is given twice: give it once")
        parts = [text] if "(" in text else text.strip("[]").split(",")
        values[name] = (
            [_value(name, part) for part in parts]
            if parts[1:] and _spelled(name) in map(_spelled, lists)
            else _value(name, text)
        )
    return values


def _spelled(name: str) -> str:
    return "lam" if name.casefold() == "lambda" else name.casefold()


def _value(name: str, text: str) -> float | str:
    from mdp_sr.formula import parse

    try:
        return float(text)
    except ValueError:
        try:
            formula = parse(text)
        except InputError:
            raise InputError(f"{name} must be a number such as 0.5, got {text!r:.60}") from None
    return text if formula.names else float(formula.evaluate({}))


def read_rule(texts: list[str] | None) -> str | dict[str, str] | None:
    """Read the repeats of an option such as --formula: one TEXT, or several NAME=TEXT."""
    if not texts or (len(texts) == 1 and "=" not in texts[0]):
        return texts[0] if texts else None
    rule = {name.strip(): text for name, equals, text in (text.partition("=") for text in texts) if equals}
    if len(rule) < len(texts):
        raise InputError(f"cannot match {texts!r:.120} to thresholds: give each threshold once, as NAME=TEXT")
    return rule
