"""The policy file: JSON that is checked against a schema, and never run."""

import contextlib
import functools
import json
import math
from dataclasses import dataclass, field, is_dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ConfigDict, TypeAdapter, ValidationError

from mdp_sr.formula import Formula, parse
from mdp_sr.formula.logic import FALSE, TRUE
from mdp_sr.formula.names import one_line
from mdp_sr.formula.reader import MAX_STORED
from mdp_sr.formula.units import parse_unit
from mdp_sr.models import BUILT_IN, Parameter
from mdp_sr.policy.decisions import Decision, Offer
from mdp_sr.policy.declared import Variable
from mdp_sr.policy.front import CurvePoint, Far, FrontRow, Summary
from mdp_sr.policy.growth import Growth
from mdp_sr.policy.model_forms import Output
from mdp_sr.policy.ranges import Ranges
from mdp_sr.policy.region import Region
from mdp_sr.policy.signature import Signature
from mdp_sr.policy.task_forms import Direct, Episodes, Ranking
from mdp_sr.runtime import InputError, match_name, read_json, warn, write_json
from mdp_sr.runtime.files import plain

FORMAT = 1
MAX_ROWS = 1000
ROUNDINGS = ("nearest", "up")
_TASK_FORMS = {form.kind: form for form in (Ranking, Direct)}
KINDS = ("threshold", *_TASK_FORMS)
_FREE = ("design", "provenance", "search")
"""Records of a run, which are kept as they are."""
_CONDITIONS = {"always": TRUE, "never": FALSE}


@dataclass
class PolicyFile:
    """The schema: every key that a file may have. A policy writes those that it has."""

    __pydantic_config__ = ConfigDict(strict=True, extra="forbid")

    kind: str
    formulas: dict[str, Formula]
    model: str | None = None
    rounding: str = "nearest"
    front: tuple[FrontRow, ...] = ()

    # What the formulas mean.
    parameters: dict[str, Parameter] = field(default_factory=dict)
    variables: dict[str, Variable] = field(default_factory=dict)
    features: dict[str, Formula] = field(default_factory=dict)
    thresholds: dict[str, Output] = field(default_factory=dict)
    makes_sense_if: tuple[str, ...] = ()
    valid_if: tuple[str, ...] = ()
    subject_to: tuple[str, ...] = ()
    decisions: tuple[Decision, ...] = ()
    states: tuple[str, ...] = ()
    actions: dict[str, list[float]] = field(default_factory=dict)
    space_order: bool = False

    # How they did on a model.
    er: Summary | None = None
    baselines: dict[str, Summary] = field(default_factory=dict)
    all_seeing: Summary | None = None
    far: Far | None = None
    growth: dict[str, Growth] = field(default_factory=dict)
    ranges: Ranges = field(default_factory=dict)
    region: Region | None = None
    design: dict | None = None
    test_instances: dict[str, list[int | float | list[int | float]]] = field(default_factory=dict)
    provenance: dict = field(default_factory=dict)

    # How they did on a simulator.
    training_box: Ranges = field(default_factory=dict)
    discount: float = 0.0
    horizon: int = 0
    learning_curve: tuple[CurvePoint, ...] = ()
    search: dict = field(default_factory=dict)

    def fields(self) -> dict[str, Any]:
        """Those of its Policy. InputError if they do not fit together."""
        if not (self.model or "").isprintable():
            raise InputError(f"model must be one line of printable text, got {self.model!r:.40}")
        if (rows := max(len(self.front), len(self.learning_curve), len(self.decisions))) > MAX_ROWS:
            raise InputError(f"a table has {rows:,} rows, and the limit is {MAX_ROWS:,}: remove some")
        for key, columns in (("actions", self.actions), ("test_instances", self.test_instances)):
            if len({len(column) for column in columns.values()}) > 1:
                raise InputError(f"the columns of {key} differ in length: save the policy again")
        signature = self._of_task() if self.kind in _TASK_FORMS else self._of_model()
        region = self.region or Region()
        spans = self.ranges, self.training_box, region.ranges, region.far_ranges
        for text, ends in (item for ranges in spans for item in ranges.items()):
            if ends[0] > ends[1] or not {*parse(text).names} <= set(signature.names):
                raise InputError(f"the range of {text!r:.60} must be [lowest, highest], of known names")
        for key, column in self.test_instances.items():
            if any(isinstance(cell, list) != (key in signature.each) for cell in column):
                raise InputError(f"test_instances.{one_line(key):.40} mixes up lists and numbers")
        curve = self.learning_curve if (task := signature.task) else ()
        return {
            **{key: getattr(self, key) for key in ("model", "er", "baselines", "ranges", "design", "far")},
            "formulas": signature.read(self.formulas),
            "signature": signature,
            "rounding": match_name(self.rounding, ROUNDINGS, "rounding"),
            "front_rows": tuple(replace(row, formulas=signature.read(row.formulas)) for row in self.front),
            "curve": tuple(replace(point, formula=task.read(point.formula)) for point in curve if task),
            "test_instances": self.test_instances or None,
            "provenance": self.search if task else self.provenance,
            "all_seeing": self.all_seeing,
            "growth": {name: growth.checked(signature) for name, growth in self.growth.items()},
            "saved_region": self.region,
        }

    def _of_model(self) -> Signature:
        if not self.thresholds:  # A file written by hand for a built-in model needs only its formulas.
            return Signature.of_model(BUILT_IN[match_name(self.model or "", BUILT_IN, "model")])
        for parameter in self.parameters.values():
            parse_unit(parameter.unit)
        declared = self.parameters, self.variables, self.features, self.thresholds
        conditions = self.makes_sense_if, self.subject_to, self.decisions
        (signature := Signature(*declared, *conditions, valid_if=self.valid_if)).check()
        return signature

    def _of_task(self) -> Signature:
        if not (self.model and self.states and self.actions and set(self.states) <= set(self.training_box)):
            raise InputError(
                "model, states, actions or a part of training_box is missing: save the policy again"
            )
        if any(None in (row.score, row.stderr) for row in self.front):
            raise InputError("a score or stderr of the front is missing: save the policy again")
        if not (0 < self.discount <= 1 and self.horizon > 0):
            found = f"{self.discount} and {self.horizon}"
            raise InputError(f"discount must be in (0, 1] and horizon at least 1, got {found}")
        form = _TASK_FORMS[self.kind](self.states, tuple(self.actions), np.array([*self.actions.values()]))
        starts = {key: self.training_box[key] for key in self.states}
        return Signature.of_task(form, Episodes(starts, self.discount, self.horizon, self.space_order))


def write_policy(path: str | Path, policy: Any) -> None:
    content = {key: getattr(policy, key) for key in ("kind", "model", "formulas", "rounding")}
    content |= _task_keys(policy) if policy.signature.task else _model_keys(policy)
    write_json(path, {"format": FORMAT} | json.loads(json.dumps(content, default=_stored)))


def _model_keys(policy: Any) -> dict[str, Any]:
    signature = policy.signature
    optional: dict[str, Any] = {"far": policy.far, "all_seeing": policy.all_seeing}
    optional["growth"] = {name: growth.record() for name, growth in policy.growth.items()}
    for key in ("makes_sense_if", "valid_if", "subject_to", "decisions"):
        optional[key] = getattr(signature, key)
    with contextlib.suppress(InputError):  # The formulas are worth saving, and `predict` will say why.
        optional["region"] = policy.ranges and policy.region
    with contextlib.suppress(InputError):  # Likewise `decide`.
        optional["decisions"] = policy.decisions if policy.system else signature.decisions
    return {
        **{key: getattr(policy, key) for key in ("er", "baselines", "ranges")},
        **{key: part for key, part in optional.items() if part},
        **{key: getattr(signature, key) for key in ("features", "parameters", "variables")},
        "thresholds": signature.outputs,
        "front": [row.record() for row in policy.front_rows],
        **{key: getattr(policy, key) for key in ("provenance", "design", "test_instances")},
    }


def _task_keys(policy: Any) -> dict[str, Any]:
    is_index = policy.kind == "index"
    rows = [
        {"length": row.size}
        | ({"formula": row.formulas["index"]} if is_index else {"formulas": row.formulas})
        | row.figures
        for row in policy.front_rows
    ]
    content = {"lookahead": policy.lookahead} if is_index else {}
    for key in ("states", "training_box", "discount", "horizon", "search"):
        content[key] = getattr(policy, key)
    content["actions"] = policy.signature.task.columns
    if policy.signature.episodes.space_order:
        content["space_order"] = True
    return content | {"learning_curve": policy.curve, "front": rows}


def _stored(value: Any) -> Any:
    if isinstance(value, Formula):
        return str(value)
    if not is_dataclass(value):
        return plain(value)
    fields = {key: item for key, item in vars(value).items() if key != "each" or item}
    if isinstance(value, Parameter):
        del fields["range"], fields["log"]
        fields["positive"] = value.at_least is None
    if isinstance(value, Offer | Decision):
        key = "allowed" if isinstance(value, Offer) else "assumes"
        fields[key] = next((word for word, known in _CONDITIONS.items() if known == fields[key]), fields[key])
    return fields


def read_policy(path: str | Path, kinds: tuple[str, ...] = KINDS) -> dict[str, Any]:
    """The fields of the Policy in a file, which must be of one of these kinds."""
    data = read_json(path)
    try:
        if (version := data.pop("format", None)) != FORMAT or type(version) is not int:
            fix = "upgrade mdp-sr" if type(version) is int else "is this a policy file?"
            raise InputError(f"it has format {version!r:.40}, and this release reads {FORMAT}: {fix}")
        if data.get("kind") not in kinds:
            raise InputError(
                f"it is of kind {data.get('kind')!r:.40}: give a policy of kind {' or '.join(kinds)}"
            )
        return _validated(_upgraded(data)).fields()
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _upgraded(data: dict[str, Any]) -> dict[str, Any]:
    """From format 1, in any of the ways in which releases have written it, to what the schema says."""
    data = {key: value if key in _FREE and value else _without_nulls(value) for key, value in data.items()}
    for row in _records(data.get("front")):
        row.setdefault("formulas", {"index": row.pop("formula", None)})
        row.pop("size", None), row.pop("length", None)
    for parameter in _records(data.get("parameters")):
        if parameter.pop("positive", False):
            parameter.pop("at_least", None)
        else:
            parameter.setdefault("at_least", -math.inf)
    for decision in _records(data.get("decisions")):
        offers = [(offer, "allowed") for offer in _records(decision.get("offers"))]
        for record, key in [(decision, "assumes"), *offers]:
            if record.get(key) in (*_CONDITIONS,):
                record[key] = str(_CONDITIONS[record[key]])
    unread = ("lookahead", "coverage")
    return {key: value for key, value in data.items() if value is not None and key not in unread}


def _records(parts: Any) -> list[dict[str, Any]]:
    parts = parts.values() if isinstance(parts, dict) else parts if isinstance(parts, list) else ()
    return [part for part in parts if isinstance(part, dict)]


def _without_nulls(value: Any) -> Any:
    """A null takes its key's default, except in a summary of E_r."""
    if isinstance(value, dict):
        return {key: _without_nulls(v) for key, v in value.items() if v is not None or "mean" in value}
    if type(value) in (int, float) and not abs(value) < (2**63 if type(value) is int else math.inf):
        raise InputError(f"{value!r:.40} is no number that a policy file can hold")
    return [*map(_without_nulls, value)] if isinstance(value, list) else value


@functools.cache
def _schema() -> TypeAdapter[PolicyFile]:
    return TypeAdapter(PolicyFile)


def _validated(data: dict[str, Any]) -> PolicyFile:
    """An unknown key gets a warning, not an error, since a later release may have added it."""
    try:
        return _schema().validate_json(json.dumps(data), context=functools.partial(parse, most=MAX_STORED))
    except ValidationError as error:
        problems = error.errors()
    for problem in problems:
        path: list[Any] = [step for step in problem["loc"] if step != "[key]"]
        place = one_line("".join("[]" if type(step) is int else f".{step:.40}" for step in path).lstrip("."))
        if problem["type"] not in ("unexpected_keyword_argument", "literal_error"):
            cause = problem.get("ctx", {}).get("error") or f"{problem['msg']}, got {problem['input']!r:.60}"
            raise InputError(f"{place}: {cause}")
        owner = functools.reduce(lambda part, step: part[step], path[:-1], data)
        del owner[path[-1]]
        known = [*owner, *PolicyFile.__annotations__]
        close = get_close_matches(str(path[-1]).lower(), known, n=1)
        hint = f": did you mean {close[0]}?" if close else ""
        warn(f"the policy file's key {place!r} is unknown, and has no effect{hint}")
    return _validated(data)
