"""The policy file: JSON that is checked field by field, and never run."""

import math
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mdp_sr.forms import ROUNDINGS
from mdp_sr.formula import Formula, parse
from mdp_sr.formula.units import parse_unit
from mdp_sr.models import BUILT_IN, Parameter
from mdp_sr.policy.signature import Output, Signature, Variable
from mdp_sr.policy.threshold_policy import FrontRow, Summary, ThresholdPolicy
from mdp_sr.runtime import InputError, match_name, read_json, write_json

FORMAT = 1
STATISTICS = ("median", "p95", "mean", "max")


def write_policy(policy: ThresholdPolicy, path: str | Path) -> None:
    signature = policy.signature
    front = [
        {"size": row.size, "formulas": _texts(row.formulas), "er": row.er}
        | {"validation_er": row.validation_er, "error": row.error}
        for row in policy.front
    ]
    data = {
        "format": FORMAT,
        "kind": "threshold",
        "model": policy.model,
        "formulas": _texts(policy.formulas),
        "rounding": policy.rounding,
        "er": policy.er,
        "baselines": policy.baselines,
        "ranges": policy.ranges,
        "features": _texts(signature.features),
        "parameters": {key: _parameter_fields(parameter) for key, parameter in signature.parameters.items()},
        "variables": {key: _texts(vars(variable)) for key, variable in signature.variables.items()},
        "thresholds": {key: _texts(vars(output)) for key, output in signature.outputs.items()},
        "front": front,
        "provenance": policy.provenance,
        "design": policy.design,
        "test_instances": policy.test_instances,
    }
    write_json(path, data)


def _texts(fields: Any) -> dict[str, Any]:
    return {key: str(value) if isinstance(value, Formula) else value for key, value in fields.items()}


def _parameter_fields(parameter: Parameter) -> dict[str, Any]:
    fields = {key: value for key, value in asdict(parameter).items() if key not in ("range", "log")}
    return fields | {"positive": parameter.at_least is None}


def read_policy(path: str | Path) -> ThresholdPolicy:
    data = read_json(path)
    try:
        return _policy(_Fields(data, ""))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


class _Fields:
    """A JSON object whose fields are taken by type. A missing field is null."""

    def __init__(self, data: Any, where: str) -> None:
        self.data, self.where = _typed(data, dict, where), where

    def get(self, key: str, kind: Any, default: Any = None) -> Any:
        value = self.data.get(key)
        return default if value is None else _typed(value, kind, self.path(key))

    def need(self, key: str, kind: Any) -> Any:
        return _typed(self.data.get(key), kind, self.path(key))

    def listed(self, key: str, kind: Any) -> tuple:
        return tuple(_typed(item, kind, f"each item of {self.path(key)}") for item in self.get(key, list, []))

    def formula(self, key: str) -> Formula | None:
        return None if self.data.get(key) is None else parse(self.need(key, str))

    def each(self, key: str, read: Callable[["_Fields", str], Any]) -> dict[str, Any]:
        inner = _Fields(self.get(key, dict, {}), self.path(key))
        return {name: read(inner, name) for name in inner.data}

    def objects(self, key: str, read: Callable[["_Fields"], Any]) -> dict[str, Any]:
        return self.each(key, lambda inner, name: read(_Fields(inner.data[name], inner.path(name))))

    def formulas(self, key: str) -> dict[str, Formula]:
        return self.each(key, lambda inner, name: parse(inner.need(name, str)))

    def summary(self, key: str) -> Summary | None:
        if self.data.get(key) is None:
            return None
        inner = _Fields(self.data[key], self.path(key))
        return {name: inner.get(name, float, math.inf) for name in STATISTICS}  # JSON has no infinity.

    def path(self, key: str) -> str:
        return f"{self.where}.{key:.40}" if self.where else key


def _typed(value: Any, kind: Any, where: str) -> Any:
    if kind is float and type(value) in (int, float) and abs(value) < 1e308:
        return value
    if kind is float or not isinstance(value, kind) or (kind is int and isinstance(value, bool)):
        wanted = {
            dict: "an object",
            list: "a list",
            float: "a number",
            int: "a whole number",
            bool: "true or false",
        }
        raise InputError(
            f"{where} must be {wanted.get(kind, 'text')}, got {value!r:.60}; is this a policy file?"
        )
    return value


def _policy(fields: _Fields) -> ThresholdPolicy:
    if (version := fields.need("format", int)) != FORMAT:
        raise InputError(f"the file has format {version}, and this release reads {FORMAT}: upgrade mdp-sr")
    if (kind := fields.need("kind", str)) != "threshold":
        raise InputError(f"the policy is of kind {kind!r:.40}, and a threshold policy is needed here")
    model = fields.get("model", str)
    signature = _signature(fields, model)
    front = []
    for row in (_Fields(item, "front") for item in fields.listed("front", dict)):
        formulas = signature.read(row.formulas("formulas"))
        front.append(
            FrontRow(formulas, row.summary("er"), row.summary("validation_er"), row.get("error", float))
        )
    instances = fields.each("test_instances", lambda inner, name: list(inner.listed(name, float)))
    if len({len(column) for column in instances.values()}) > 1:
        raise InputError("the columns of test_instances differ in length: fit the policy again")
    return ThresholdPolicy(
        model=model,
        formulas=signature.read(fields.formulas("formulas")),
        signature=signature,
        rounding=match_name(fields.get("rounding", str, "nearest"), ROUNDINGS, "rounding"),
        er=fields.summary("er"),
        baselines={key: er for key, er in fields.each("baselines", _Fields.summary).items() if er},
        ranges=fields.each("ranges", lambda inner, text: _range(inner, text, signature)),
        front=tuple(front),
        design=fields.get("design", dict),
        test_instances=instances or None,
        provenance=fields.get("provenance", dict, {}),
    )


def _signature(fields: _Fields, model: str | None) -> Signature:
    outputs = fields.objects("thresholds", _output)
    if not outputs:  # A file written by hand for a built-in model needs only its formulas.
        return Signature.of_model(BUILT_IN[match_name(model or "", BUILT_IN, "model")])
    parameters, variables = fields.objects("parameters", _parameter), fields.objects("variables", _variable)
    features = fields.formulas("features")
    for name in [*parameters, *variables, *features]:
        if not name.isidentifier() or parse(name).name != name:
            raise InputError(f"{name!r:.60} cannot be a name: use letters, digits and underscores")
    parts: list[Variable | Output] = [*variables.values(), *outputs.values()]
    bounds = [bound for part in parts for bound in (part.low, part.high) if bound is not None]
    states = [name for output in outputs.values() for name in (*output.over, *output.at, output.on) if name]
    uses = [(bound.names, [*parameters]) for bound in bounds] + [(tuple(states), [*variables])]
    for names, known in uses + [(feature.names, [*parameters, *variables]) for feature in features.values()]:
        if unknown := [name for name in names if name not in known]:
            raise InputError(f"{unknown[0]!r:.60} is used but not declared: use one of {', '.join(known)}")
    return Signature(parameters, variables, features, outputs)


def _parameter(fields: _Fields) -> Parameter:
    parse_unit(unit := fields.get("unit", str, ""))
    return Parameter(
        unit,
        default=fields.get("default", float),
        at_least=None if fields.get("positive", bool) else fields.get("at_least", float, -math.inf),
        at_most=fields.get("at_most", float, math.inf),
        below=fields.get("below", float, math.inf),
        integer=fields.get("integer", bool, False),
        capacity=fields.get("capacity", bool, False),
        label=fields.get("label", str, ""),
    )


def _variable(fields: _Fields) -> Variable:
    return Variable(
        fields.formula("low"),
        fields.formula("high"),
        fields.get("label", str, ""),
        fields.listed("modes", str),
    )


def _output(fields: _Fields) -> Output:
    return Output(
        action=fields.get("action", str, ""),
        on=fields.get("on", str, ""),
        direction=match_name(
            fields.get("direction", str, "above"), ("above", "below", "argument"), "direction"
        ),
        over=fields.listed("over", str),
        at=fields.each("at", lambda inner, name: inner.need(name, int | str)),
        low=fields.formula("low"),
        high=fields.formula("high"),
    )


def _range(fields: _Fields, text: str, signature: Signature) -> tuple[float, float]:
    known = {*signature.parameters, *signature.variables, *signature.features}
    ends = fields.listed(text, float)
    if len(ends) != 2 or ends[0] > ends[1] or not set(parse(text).names) <= known:
        raise InputError(f"the range of {text!r:.60} must be [lowest, highest], for a formula in known names")
    return float(ends[0]), float(ends[1])
