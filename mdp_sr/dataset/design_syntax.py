"""The words of a design file: names, numbers, lists, grids and ranges."""

import math
import tomllib
import unicodedata
from collections.abc import Iterable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from mdp_sr.dataset.axes import Axis, Range, Values
from mdp_sr.dataset.design import MAX_INSTANCES
from mdp_sr.runtime import InputError, match_name, read_text
from mdp_sr.runtime.errors import folded
from mdp_sr.runtime.files import check_nesting
from mdp_sr.tables.cells import read_cell

MAX_TOML_BYTES = 1_000_000
MAX_NAMES = 200
_SPELLED_OUT = {"lambda": "lam", "λ": "lam", "μ": "mu"}
_LISTS = (list, tuple, range, np.ndarray, pd.Series)


def read_toml(path: str | Path) -> dict[str, Any]:
    # Text copied from a web page brings no-break spaces, which nobody can see.
    text = read_text(path, max_bytes=MAX_TOML_BYTES).replace("\N{NO-BREAK SPACE}", " ")
    try:
        data = tomllib.loads(text)
    except RecursionError as error:
        raise InputError(f"{path} is nested too deeply; check that it is the right file") from error
    except ValueError as error:
        raise InputError(
            f'{path} is not valid TOML: {error}; write numbers like 0.5 and formulas in "straight quotes"'
        ) from error
    check_nesting(data, path)
    return data


def section(value: Any, what: str) -> dict[str, Any]:
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        raise InputError(f"{what} must be a table of name = value, got {value!r:.60}")
    if len(value) > MAX_NAMES:
        raise InputError(f"{what} has {len(value):,} names, and the limit is {MAX_NAMES}; use fewer")
    # As Python reads the names of a model, in which the keyboard's micro sign is a Greek mu.
    named = {unicodedata.normalize("NFKC", key): item for key, item in value.items()}
    if len(named) < len(value):
        raise InputError(f"{what} gives a name twice, in letters that look alike; delete one")
    return named


def settings(value: Any, known: Iterable[str], what: str) -> dict[str, Any]:
    """A section whose keys all come from `known`, spelled as there."""
    given = section(value, what)
    found = {match_name(key, known, f"key in {what}"): item for key, item in given.items()}
    if len(found) < len(given):
        raise InputError(f"{what} gives a key twice, in different letter case; delete one")
    return found


def spelled(names: Iterable[str], known: tuple[str, ...]) -> list[str]:
    """Each name as the known one that it means, if any. An exact match takes its name first."""
    given = list(names)
    free = [name for name in known if name not in given]
    read = [name if name in known else meant(name, free) or name for name in given]
    for position, name in enumerate(read):
        if (first := read.index(name)) < position:
            raise InputError(f"{name} is given twice, as {given[first]} and {given[position]}; delete one")
    return read


def meant(name: str, known: Iterable[str]) -> str | None:
    """The one known name that is `name` in other letter case, or else with a Greek letter spelled out."""
    choices = list(known)
    for plain in (folded, lambda word: _SPELLED_OUT.get(folded(word), folded(word))):
        if len(matches := [choice for choice in choices if plain(choice) == plain(name)]) == 1:
            return matches[0]
    return None


def as_list(value: Any) -> list[Any]:
    if not isinstance(value, _LISTS) or getattr(value, "ndim", 1) == 0:
        return [value]
    if len(value) > MAX_INSTANCES:
        raise InputError(f"a list has {len(value):,} values, and the limit is {MAX_INSTANCES:,}; use fewer")
    return list(value)


def as_number(value: Any, what: str) -> float:
    number: Any = read_cell(value) if isinstance(value, str) else value
    if isinstance(number, bool) or not (isinstance(number, Real) and abs(cast(float, number)) < 1e308):
        hint = "; a formula belongs under [derive]" if isinstance(number, str) else ""
        raise InputError(f"{what} must be a finite number, got {value!r:.60}{hint}")
    return float(number)


def as_whole(value: Any, what: str, low: int, high: int) -> int:
    number = as_number(value, what)
    if number % 1 or not low <= number <= high:
        raise InputError(f"{what} must be a whole number from {low} to {high:,}, got {value!r:.60}")
    return int(number)


def as_flag(value: Any, what: str) -> bool:
    if str(value).lower() not in ("true", "false"):
        raise InputError(f"{what} must be true or false, got {value!r:.60}")
    return str(value).lower() == "true"


def read_axis(name: str, value: Any, integer: bool) -> Axis:
    """A number, a list, a grid {low, high, count or step} or a range {low, high} to sample."""
    if not isinstance(value, Mapping):
        values = tuple(dict.fromkeys(as_number(item, name) for item in as_list(value)))
        if not values:
            raise InputError(f"{name} has an empty list; give at least one value")
        return Values(values)
    keys = settings(value, ("low", "high", "count", "step", "log", "integer", "widen"), name)
    span = _read_range(name, keys, integer)
    if "count" in keys or "step" in keys:
        return _grid(name, keys, span)
    return span if span.low < span.high else Values((span.low,))


def _read_range(name: str, keys: dict[str, Any], integer: bool) -> Range:
    if "low" not in keys or "high" not in keys:
        raise InputError(f"{name} needs both ends, as in {name} = {{ low = 1, high = 10 }}")
    low, high = (as_number(keys[end], f"{name}.{end}") for end in ("low", "high"))
    log = as_flag(keys.get("log", False), f"{name}.log")
    integer = as_flag(keys.get("integer", False), f"{name}.integer") or integer
    if low > high:
        raise InputError(f"{name} has low = {low:g} above high = {high:g}; swap them")
    if log and low <= 0:
        raise InputError(f"{name} is on a log scale, so low must be positive, got {low:g}")
    if integer and math.ceil(low) > high:
        raise InputError(f"{name} is a whole number, and none lies from {low:g} to {high:g}; widen the range")
    if integer:
        low, high = math.ceil(low), math.floor(high)
    return Range(low, high, log, integer, as_flag(keys.get("widen", True), f"{name}.widen"))


def _grid(name: str, keys: dict[str, Any], span: Range) -> Values:
    if "step" in keys:
        step = as_number(keys["step"], f"{name}.step")
        if "count" in keys or span.log:
            raise InputError(f"{name} has a step, which does not go with count or log; delete one")
        if step <= 0 or (span.high - span.low) / step >= MAX_INSTANCES:
            raise InputError(
                f"{name}.step must be positive and give at most {MAX_INSTANCES:,} values, got {step:g}"
            )
        values = span.low + step * np.arange(math.floor((span.high - span.low) / step + 1e-9) + 1)
    else:
        count = as_whole(keys["count"], f"{name}.count", 1, MAX_INSTANCES)
        values = (np.geomspace if span.log else np.linspace)(span.low, span.high, count)
    # Fifteen digits turn 3.5999999999999996 into the 3.6 that was meant.
    return Values(tuple(dict.fromkeys(float(round(v) if span.integer else f"{v:.15g}") for v in values)))
