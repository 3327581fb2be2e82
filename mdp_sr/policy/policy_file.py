"""The policy file: JSON that is checked field by field, and never run."""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, is_dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from mdp_sr.formula import Formula
from mdp_sr.formula.units import parse_unit
from mdp_sr.models import Parameter
from mdp_sr.policy.conditions import Condition
from mdp_sr.policy.coverage import Coverage
from mdp_sr.policy.decisions import Decision
from mdp_sr.policy.front import CurvePoint, Far, FrontRow, Summary
from mdp_sr.policy.ranking import Ranking
from mdp_sr.policy.signature import Episodes, Output, Variable
from mdp_sr.policy.task_form import TaskForm
from mdp_sr.policy.typed_json import typed
from mdp_sr.runtime import InputError, read_json, write_json
from mdp_sr.runtime.files import plain

FORMAT = 1
MAX_ROWS = 1000
Loaded = TypeVar("Loaded")


@dataclass
class PolicyFile:
    """The schema: every key that a file may have. A policy writes those that it has."""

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
    subject_to: tuple[str, ...] = ()
    decisions: tuple[Decision, ...] = ()
    states: tuple[str, ...] = ()
    actions: dict[str, list[float]] = field(default_factory=dict)
    space_order: bool = False

    # How they did on a model.
    er: Summary | None = None
    baselines: dict[str, Summary | None] = field(default_factory=dict)
    all_seeing: Summary | None = None
    far: Far | None = None
    ranges: dict[str, list[float]] = field(default_factory=dict)
    coverage: Coverage | None = None
    design: dict | None = None
    test_instances: dict[str, list[float | list]] = field(default_factory=dict)
    provenance: dict = field(default_factory=dict)

    # How they did on a simulator.
    training_box: dict[str, list[float]] = field(default_factory=dict)
    discount: float | None = None
    horizon: int | None = None
    learning_curve: tuple[CurvePoint, ...] = ()
    search: dict = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not (self.model or "").isprintable():
            raise InputError(f"model must be one line of printable text, got {self.model!r:.40}")
        if (rows := max(len(self.front), len(self.learning_curve), len(self.decisions))) > MAX_ROWS:
            raise InputError(f"a table has {rows:,} rows, and the limit is {MAX_ROWS:,}: remove some")
        for key, columns in (("actions", self.actions), ("test_instances", self.test_instances)):
            if len({len(column) for column in columns.values()}) > 1:
                raise InputError(f"the columns of {key} differ in length: save the policy again")
        for key, column in self.test_instances.items():
            each = key in self.parameters and self.parameters[key].each
            typed(column, list[list[float]] if each else list[float], f"test_instances.{key:.40}")
        for text, ends in (*self.ranges.items(), *self.training_box.items()):
            if len(ends) != 2 or ends[0] > ends[1]:
                raise InputError(f"the range of {text!r:.60} must be [lowest, highest], got {ends!r:.60}")

    def form(self, kind: type[TaskForm]) -> TaskForm:
        if not (self.states and self.actions):
            raise InputError("states or actions is missing: save the policy again")
        return kind(self.states, tuple(self.actions), np.array(list(self.actions.values()), float))

    def episodes(self) -> Episodes:
        box, discount, horizon = self.training_box, self.discount, self.horizon
        if not set(self.states) <= set(box):
            raise InputError("training_box must hold [low, high] for each state variable")
        if not (discount and 0 < discount <= 1 and horizon and horizon > 0):
            raise InputError(
                f"discount must be in (0, 1] and horizon at least 1, got {discount} and {horizon}"
            )
        starts = {key: (float(box[key][0]), float(box[key][1])) for key in self.states}
        return Episodes(starts, float(discount), horizon)


def write_policy(path: str | Path, content: Mapping[str, Any]) -> None:
    write_json(path, {"format": FORMAT} | json.loads(json.dumps(content, default=_stored)))


def _stored(value: Any) -> Any:
    if isinstance(value, Formula | Condition):
        return str(value)
    if not is_dataclass(value):
        return plain(value)
    fields = {key: item for key, item in vars(value).items() if key != "each" or item}
    if isinstance(value, Parameter):
        _drop(fields, "range", "log")
        fields["positive"] = value.at_least is None
    return fields


def read_policy(path: str | Path, kinds: Mapping[str, Callable[[PolicyFile], Loaded]]) -> Loaded:
    """The file, checked and handed to what `kinds` has for its kind."""
    data = read_json(path)
    try:
        if (version := typed(data.get("format"), int, "format")) != FORMAT:
            raise InputError(f"it has format {version}, and this release reads {FORMAT}: upgrade mdp-sr")
        if (kind := typed(data.get("kind"), str, "kind")) not in kinds:
            raise InputError(f"it is of kind {kind!r:.40}: give a policy of kind {' or '.join(kinds)}")
        for row in typed(data.get("front"), list[dict] | None, "front") or []:
            row.setdefault("formulas", {Ranking.key: row.pop("formula", None)})
            _drop(row, "size", "length")
        declared = typed(data.get("parameters"), dict[str, dict] | None, "parameters") or {}
        positive = {name: fields.pop("positive", None) for name, fields in declared.items()}
        _drop(data, "format", "kind", "lookahead")
        file = typed(data, PolicyFile)
        for name, parameter in file.parameters.items():
            file.parameters[name] = _bounded(parameter, positive[name])
        return kinds[kind](file)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _drop(data: dict[str, Any], *keys: str) -> None:
    """Keys that have been read, or follow from the formulas."""
    for key in keys:
        data.pop(key, None)


def _bounded(parameter: Parameter, positive: Any) -> Parameter:
    """In a file, a null `at_least` is minus infinity, so a positive parameter says that it is."""
    parse_unit(parameter.unit)
    lowest = -math.inf if parameter.at_least is None else parameter.at_least
    return replace(parameter, at_least=None if typed(positive, bool | None, "positive") else lowest)
