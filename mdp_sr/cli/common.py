"""Options that several commands share, and how they are read."""

import functools
import inspect
import itertools
import operator
import os
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from mdp_sr.runtime import InputError, check_writable
from mdp_sr.runtime.user_code import load_object

_INPUTS = {"source": "policy"} | {key: key for key in ("dataset", "design", "model", "task", "log")}
_NAMED = re.compile(r"([^=<>!(]+)=(?!=)(.*)", re.DOTALL)
"""NAME=TEXT, and not a comparison inside a formula."""

ModelName = Annotated[str, typer.Argument(metavar="MODEL", help="A built-in name, or path/to/file.py:Name.")]
Assignments = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="NAME=VALUE...", show_default=False, help="Such as lam=0.5, mu=1/2.4 or, by queue, mu=4,2,1."
    ),
]

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Seed = Annotated[int, typer.Option("--seed", min=0, max=2**32 - 1, metavar="N", help="Fixes the result.")]
Jobs = Annotated[
    int | None, typer.Option("--jobs", metavar="N", help="Processes to use. Default: all cores.")
]
DesignFile = Annotated[
    Path | None,
    typer.Option(
        "--design", metavar="FILE", help="Ranges (TOML) or a table of instances, in place of the default."
    ),
]
ModelFile = Annotated[
    str | None,
    typer.Option(
        "--model", metavar="FILE.py:NAME", help="Your own model or task, which a stored file only names."
    ),
]
Baseline = Annotated[
    list[str] | None,
    typer.Option(
        "--baseline",
        metavar="TEXT",
        help="Your current rule, to compare with. For several thresholds, repeat NAME=TEXT.",
    ),
]
Rivals = Annotated[
    list[str] | None,
    typer.Option(
        "--rival",
        metavar="LABEL=RULE",
        help="A rule to compare with; repeatable. TEXT, 's=TEXT; S=TEXT', a family to tune such as "
        "'c*x; c in 0.5,1,2' or 'k; k in 1..20', a policy's FILE.json, or a function's FILE.py:NAME.",
    ),
]
Direct = Annotated[bool, typer.Option("--direct", help="On a simulator: the formula is the action itself.")]


@dataclass
class Work:
    seed: Seed = 0
    jobs: Jobs = None
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Work on the Dask cluster at tcp://HOST:PORT.")
    ] = None

    @property
    def keywords(self) -> dict[str, Any]:
        """As the functions take them in Python."""
        return {"seed": self.seed, "jobs": self.jobs}


@dataclass
class PolicySource:
    source: Annotated[
        str, typer.Argument(metavar="POLICY", help="A policy file, or a MODEL or TASK with --formula.")
    ]
    formula: Annotated[
        list[str] | None,
        typer.Option(metavar="TEXT", help="A typed formula. For several thresholds, repeat NAME=TEXT."),
    ] = None
    rounding: Annotated[
        str | None,
        typer.Option(metavar="nearest|up", help="How --formula becomes a level. Default: nearest."),
    ] = None
    model: ModelFile = None
    row: Annotated[
        int | None, typer.Option(metavar="N", help="Use this row of the front, counted from 0.")
    ] = None
    direct: Direct = False

    def open(self) -> Any:
        """The policy in the file `source`, or the typed formulas on the model or task `source`."""
        from mdp_sr.control.loading import load_policy, typed_policy
        from mdp_sr.models import BUILT_IN

        source, rounding = self.source, self.rounding
        if (rule := read_rule(self.formula)) is not None:
            if source.lower().endswith(".json"):
                raise InputError(
                    f"--formula goes with a model, and {source} is a policy file: name the model instead"
                )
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
    rivals = [(text.partition("=")[2].strip(), "rival") for text in given.get("rivals") or []]
    for text, what in [*((given.get(key), what) for key, what in _INPUTS.items()), *rivals]:
        source = Path(re.sub(r"(?<=\.py):\w+$", "", str(text or "")))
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


def _value(name: str, text: str) -> Any:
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
    named = [*filter(None, map(_NAMED.fullmatch, texts or []))]
    if not texts or (len(texts) == 1 and not named):
        return texts[0] if texts else None
    if len(rule := {match[1].strip(): match[2] for match in named}) < len(texts):
        raise InputError(f"cannot match {texts!r:.120} to thresholds: give each threshold once, as NAME=TEXT")
    return rule


def read_rivals(texts: list[str] | None) -> dict[str, Any]:
    """Read the repeats of --rival. Only a name such as FILE.py:NAME runs code."""
    rivals: dict[str, Any] = {}
    for text in texts or []:
        label, _, rule = (part.strip() for part in text.partition("="))
        if not rule or label in rivals:
            raise InputError(f"cannot read --rival {text!r:.60}: write LABEL=RULE, with each label once")
        if rule.lower().endswith(".json"):
            rivals[label] = Path(rule)
        else:
            rivals[label] = load_object(rule) if re.search(r"\.py:\w+$", rule) else _family(rule)
    return rivals


def _family(text: str) -> Any:
    """Formulas, and the values of any constants, between semicolons."""
    from mdp_sr.evaluation import Tuned

    formulas, values = [], dict[str, Any]()
    for part in filter(None, map(str.strip, text.split(";"))):
        if not (match := re.fullmatch(r"(\w+)\s+in\s+(.+)", part)):
            formulas.append(part)
        elif span := re.fullmatch(r"([-+.\d]+?)\s*\.\.\s*([-+.\d]+)(?:\s+by\s+(\S+))?", match[2]):
            low, high, step = (_value(match[1], end or "1") for end in span.groups())
            if isinstance(step, str) or not (step > 0 and low <= high):
                raise InputError(f"cannot read {part!r:.60}: count upwards, as in 'c in 1..3 by 0.5'")
            points = (round(low + k * step, 12) for k in itertools.count())
            values[match[1]] = itertools.takewhile(functools.partial(operator.ge, high), points)
        else:
            values[match[1]] = [_value(match[1], number) for number in match[2].strip("[]").split(",")]
    return Tuned(read_rule(formulas) or "", **values)
