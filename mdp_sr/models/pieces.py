"""A form of rule as plain data: it can be stored, written as a declaration, and given to a model."""

import copy
import functools
import json
from collections.abc import Mapping
from typing import Any, NamedTuple, cast

from mdp_sr.models.model import Model, visible, with_curve_variables
from mdp_sr.models.parts import Argument, Index, Threshold


class Piece(NamedTuple):
    """One entry of `thresholds`. `direction` is a Threshold's, an Index's `best`, or "argument"."""

    action: str
    on: str = ""
    direction: str = "argument"
    at: tuple[tuple[str, int | str], ...] = ()
    over: tuple[str, ...] = ()
    limits: tuple[str | None, str | None] | None = None

    def record(self) -> dict[str, Any]:
        at, over = dict(self.at), list(self.over)
        return {"action": self.action, "on": self.on, "direction": self.direction, "at": at, "over": over}

    @classmethod
    def read(cls, record: Mapping[str, Any]) -> "Piece":
        action, on, direction = (str(record[key]) for key in ("action", "on", "direction"))
        at = tuple((key, value if type(value) is int else str(value)) for key, value in record["at"].items())
        return cls(action, on, direction, at, tuple(map(str, record["over"])))


class FormedModel:
    """A model's class and another form, as a pair that serves wherever the class does.

    Its instances are of that class, and hold the form themselves. The baselines were formulas for another.
    """

    def __init__(self, base: type[Model], pieces: tuple[tuple[str, Piece], ...]) -> None:
        self.base, self._pieces, self.__doc__ = base, pieces, base.__doc__
        declared = {}
        for key, piece in pieces:
            kind, keywords = _call(base, piece, tuple(other for _, other in pieces))
            declared[key] = kind(piece.action, **keywords)
        self.thresholds = with_curve_variables(declared, base.variables)
        self.baselines: dict[str, Any] = {}

    def __call__(self, /, **values: Any) -> Model:
        return self.given_to(self.base(**values))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.base, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return _formed, (self.base, self._pieces)

    def given_to(self, instance: Model) -> Model:
        vars(instance).update(thresholds=self.thresholds, baselines=self.baselines, _formed=self)
        return instance


@functools.lru_cache(maxsize=1024)
def _formed(base: Any, pieces: tuple[tuple[str, Piece], ...]) -> FormedModel:
    return FormedModel(base, pieces)


def with_form(model: type[Model], form: Mapping[str, Piece]) -> type[Model]:
    return cast(type[Model], _formed(class_of(model), tuple(form.items())))


def in_form(instance: Model, form: Mapping[str, Piece]) -> Model:
    return _formed(class_of(model_of(instance)), tuple(form.items())).given_to(copy.copy(instance))


def model_of(instance: Model) -> type[Model]:
    """What made an instance. Unlike `type`, it keeps a form that the class does not declare."""
    return vars(instance).get("_formed", type(instance))


def class_of(model: Any) -> Any:
    return model.base if isinstance(model, FormedModel) else model


def declaration_text(model: type[Model], form: Mapping[str, Piece]) -> str:
    """The line of Python that declares the form."""
    entries = []
    for key, piece in form.items():
        kind, keywords = _call(model, piece, tuple(form.values()))
        words = [_literal(piece.action), *(f"{name}={_literal(value)}" for name, value in keywords.items())]
        entries.append(f"{_literal(key)}: {kind.__name__}({', '.join(words)})")
    return f"thresholds = {{{', '.join(entries)}}}"


def _call(model: type[Model], piece: Piece, pieces: tuple[Piece, ...]) -> tuple[type, dict[str, Any]]:
    """The class that declares a piece, and the keywords that differ from their defaults."""
    if piece.direction in ("lowest", "highest"):
        return Index, {"best": piece.direction}
    if piece.direction == "argument":
        owned = any(other.on and other.action == piece.action for other in pieces)
        return Argument, {"over": piece.over} if piece.over and not owned else {}
    others = visible(model.variables, piece.on, *dict(piece.at))
    given = piece._asdict() | {"at": dict(piece.at)}
    defaults: dict[str, Any] = {"on": None, "direction": "above", "at": {}, "over": others, "limits": None}
    return Threshold, {name: given[name] for name, default in defaults.items() if given[name] != default}


def _literal(value: Any) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(_literal, value))}{',' if len(value) == 1 else ''})"
    return "None" if value is None else json.dumps(value, ensure_ascii=False)
