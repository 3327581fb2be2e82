"""A design as a file that a user can change."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mdp_sr.dataset.design_reader import DesignSource, load_design
from mdp_sr.models import Model
from mdp_sr.runtime import read_text, write_text
from mdp_sr.tables import write_table

_SECTIONS = ("vary", "derive", "instances")


def design_text(model: type[Model], source: DesignSource = None) -> str:
    """The design as TOML. One that came from a TOML file keeps its comments."""
    origin = model.default_design() if source is None else source
    data = load_design(model, origin).to_dict()
    if isinstance(origin, str | Path) and Path(origin).suffix.lower() == ".toml":
        return read_text(origin)
    elsewhere = (*_SECTIONS, "extra", "parameters", "integers")
    blocks = [("", {key: value for key, value in data.items() if key not in elsewhere and value != []})]
    blocks += [(f"[{key}]\n", data[key]) for key in _SECTIONS if data.get(key)]
    blocks += [("[[extra]]\n", row) for row in data["extra"]]
    return "\n".join(title + "".join(f"{pair}\n" for pair in _pairs(block)) for title, block in blocks)


def write_design(model: type[Model], source: DesignSource, path: str | Path) -> None:
    """Write the design as TOML, or its instances as a table, by the suffix of `path`."""
    if Path(path).suffix.lower() == ".toml":
        write_text(path, design_text(model, source))
    else:
        write_table(load_design(model, source).instances(), path)


def _pairs(values: Mapping[str, Any]) -> list[str]:
    return [f"{key if key.isascii() else _value(key)} = {_value(value)}" for key, value in values.items()]


def _value(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(_pairs(value)) + " }"
    return json.dumps(value, ensure_ascii=False)
