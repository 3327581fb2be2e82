"""JSON values, checked against annotations and turned into what those name."""

import math
import warnings
from collections.abc import Collection, Iterable, Mapping
from difflib import get_close_matches
from inspect import signature
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

from mdp_sr.formula import Formula, parse
from mdp_sr.formula.names import one_line
from mdp_sr.policy.conditions import Condition
from mdp_sr.runtime import InputError, MdpSrWarning

_WANTED = {
    dict: "an object",
    list: "a list",
    str: "text",
    float: "a finite number",
    int: "a whole number",
    bool: "true or false",
}
_LARGEST = {float: 1e308, int: 2**63}


def typed(value: Any, kind: Any, where: str = "") -> Any:
    """`value` as a `kind`: a plain type, a Formula, a container or union of kinds, or a class with fields."""
    origin, parts = get_origin(kind), get_args(kind)
    if kind is Any or (value is None and NoneType in parts):
        return value
    if kind in _WANTED:
        return _plain(value, kind, where)
    if kind is Formula:
        return parse(_plain(value, str, where))
    if kind is Condition:
        return Condition.read(_plain(value, str, where))
    if origin in (Union, UnionType):
        return typed(value, type(value) if type(value) in parts else parts[0], where)
    if origin is Annotated:  # Figures with fixed names. JSON has no infinity, so null stands for it.
        figures = typed(value, dict[str, float | None], where)
        names = [*parts[1], *(key for key in parts[2] if key in figures)]  # The latter are optional.
        _name_unknown(figures, names, where)
        return {key: math.inf if figures.get(key) is None else figures[key] for key in names}
    if origin in (dict, Mapping):
        items = _plain(value, dict, where).items()
        return {key: typed(item, parts[1], _inside(where, key)) for key, item in items}
    if origin is tuple and parts[-1] is not ...:
        if len(_plain(value, list, where)) != len(parts):
            raise InputError(f"{where} must be a list of {len(parts)}, got {value!r:.60}")
        return tuple(typed(item, part, f"{where}[]") for item, part in zip(value, parts, strict=True))
    if origin in (list, tuple):
        return origin(typed(item, parts[0], f"{where}[]") for item in _plain(value, list, where))
    return _record(_plain(value, dict, where), kind, where)


def _record(data: dict[str, Any], kind: type, where: str) -> Any:
    """A field that is null or missing takes its default, if it has one."""
    _name_unknown(data, signature(kind).parameters, where)
    hints = get_type_hints(kind, include_extras=True)
    fields = {
        key: typed(data.get(key), hints[key], _inside(where, key))
        for key, field in signature(kind).parameters.items()
        if data.get(key) is not None or field.default is field.empty
    }
    return kind(**fields)


def _name_unknown(keys: Iterable[str], known: Collection[str], where: str) -> None:
    """A warning, not an error, since a later release may have added the key."""
    for key in (key for key in keys if key not in known):
        hint = "".join(f": did you mean {close}?" for close in get_close_matches(key.lower(), known, n=1))
        message = f"the policy file's key {_inside(where, key)!r} is unknown, and has no effect{hint}"
        warnings.warn(message, MdpSrWarning, stacklevel=2)


def _plain(value: Any, kind: type, where: str) -> Any:
    fits = type(value) is kind or (kind is float and type(value) is int)
    if not fits or (kind in _LARGEST and not abs(value) < _LARGEST[kind]):
        raise InputError(f"{where} must be {_WANTED[kind]}, got {value!r:.60}; is this a policy file?")
    return value


def _inside(where: str, key: str) -> str:
    return f"{where}.{one_line(key):.40}".removeprefix(".")
