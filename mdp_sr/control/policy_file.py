"""The JSON file of an index policy. Reading one checks every field and runs nothing."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mdp_sr.control.variables import Variables
from mdp_sr.formula import Formula
from mdp_sr.runtime import InputError, read_json, write_json

if TYPE_CHECKING:
    from mdp_sr.control.policy import IndexPolicy

FORMAT = 1
MAX_ROWS = 1000
_KINDS = {dict: "an object", list: "a list", str: "text", int: "a whole number", float: "a finite number"}


class FrontRow(NamedTuple):
    length: int
    formula: Formula
    score: float
    stderr: float


class CurvePoint(NamedTuple):
    plays: int
    steps: int
    formula: Formula
    score: float
    stderr: float


def records(table: tuple[Any, ...]) -> list[dict[str, Any]]:
    return [row._asdict() | {"formula": str(row.formula)} for row in table]


def write(path: str | Path, policy: IndexPolicy) -> None:
    content = {
        "format": FORMAT,
        "kind": "index",
        "model": policy.model,
        "formulas": {"index": str(policy.formula)},
        "rounding": "nearest",
        "lookahead": policy.lookahead,
        "states": policy.states,
        "actions": policy.actions,
        "training_box": policy.training_box,
        "discount": policy.discount,
        "horizon": policy.horizon,
        "search": policy.search,
        "front": records(policy._front),
        "learning_curve": records(policy._curve),
    }
    write_json(path, content)


def read(path: str | Path) -> tuple[Any, ...]:
    """The fields of an IndexPolicy, in order."""
    content = read_json(path)
    try:
        return _fields(content)
    except InputError as error:
        raise InputError(f"{path} is not a usable index policy: {error}") from error


def _fields(content: dict[str, Any]) -> tuple[Any, ...]:
    if (version := _get(content, "format", int)) != FORMAT:
        raise InputError(f"its format is {version} and this release reads {FORMAT}; upgrade mdp-sr")
    if (kind := _get(content, "kind", str)) != "index":
        raise InputError(f"its kind is {kind!r:.40}; give a file that `mdp-sr search` wrote")
    actions = _get(content, "actions", dict)
    choices = [_numbers(actions, key) for key in actions]
    if len({len(row) for row in choices}) != 1:
        raise InputError("actions must hold one equally long list for each action variable")
    states = tuple(_get(content, "states", list))
    if not states:
        raise InputError("states must name the state variables")
    variables = Variables(states, tuple(actions), np.array(choices))
    box = {key: tuple(_numbers(_get(content, "training_box", dict), key)) for key in states}
    if any(len(ends) != 2 or ends[0] > ends[1] for ends in box.values()):
        raise InputError("training_box must hold [low, high] for each state variable")
    discount, horizon = _get(content, "discount", float), _get(content, "horizon", int)
    if not 0 < discount <= 1 or horizon < 1:
        raise InputError(f"discount must be in (0, 1] and horizon at least 1, got {discount} and {horizon}")
    return (
        variables.read(_get(_get(content, "formulas", dict), "index", str)),
        _get(content, "model", str),
        variables,
        box,
        discount,
        horizon,
        _rows(content, "front", FrontRow, variables),
        _rows(content, "learning_curve", CurvePoint, variables),
        _get(content, "search", dict),
    )


def _rows(content: dict[str, Any], key: str, row_type: Any, variables: Variables) -> tuple[Any, ...]:
    def cell(row: Any, column: str) -> Any:
        if column == "formula":
            return variables.read(_get(row, column, str))
        return _get(row, column, float if column in ("score", "stderr") else int)

    if len(rows := _get(content, key, list)) > MAX_ROWS:
        raise InputError(f"{key} has {len(rows):,} rows, and the limit is {MAX_ROWS:,}; remove some")
    return tuple(row_type(*(cell(row, column) for column in row_type._fields)) for row in rows)


def _numbers(owner: dict[str, Any], key: str) -> list[float]:
    return [_checked(value, f"each value of {key!r:.40}", float) for value in _get(owner, key, list)]


def _get(owner: Any, key: str, kind: type) -> Any:
    if not isinstance(owner, dict) or key not in owner:
        raise InputError(f"{key!r:.40} is missing; save the policy again")
    return _checked(owner[key], f"{key!r:.40}", kind)


def _checked(value: Any, what: str, kind: type) -> Any:
    if kind is float and type(value) in (int, float) and abs(value) <= sys.float_info.max:
        return float(value)
    fits = type(value) is kind and kind is not float
    if not fits or (kind is int and abs(value) >= 2**63):
        raise InputError(f"{what} must be {_KINDS[kind]}, got {value!r:.40}")
    if kind is str and not value.isprintable():
        raise InputError(f"{what} must be one line of printable text, got {value!r:.40}")
    return value
