"""What C, JavaScript and Go share: blocks in braces, and arithmetic that gives NaN where Python raises."""

import re
from collections.abc import Mapping
from typing import ClassVar

from mdp_sr.exporters.printer import POSITION, Printer, local_names
from mdp_sr.formula.names import ascii_identifier, distinct_names
from mdp_sr.formula.operators import COMPARISONS

HELPER = r"mdp_\w*[^_]"
"""The pattern of the names of our own helper functions."""


def operator_templates(library: Mapping[str, str], defined: str) -> dict[str, str]:
    """`library` names the language's functions for those that pass a NaN on. The others need a helper."""
    return {
        **{op: f"{word}({{}})" for op, word in library.items()},
        **{op: f"mdp_{op}({{}})" for op in ("exp", "lambertw")},
        **{op: f"mdp_{op}({{}}, {{}})" for op in ("pow", "min", "max", "mod", *COMPARISONS)},
        "and": "mdp_where({}, {}, 0.0)",
        "or": "mdp_where({}, 1.0, {})",
        "not": "mdp_where({}, 0.0, 1.0)",
        "where": "mdp_where({}, {}, {})",
        "defined": defined,
    }


class Braces(Printer):
    """Each name in the file is a different one, so that none hides another."""

    finite = "mdp_finite({})"
    reserved: ClassVar[str]
    """The pattern of the words that it must not use."""

    def spell(self, function_name: str) -> str:
        return function_name

    def spell_input(self, name: str) -> str:
        return name

    def name_all(self) -> None:
        self._taken: set[str] = set()
        self.words = [self.new(self.spell(function.name)) for function in self.parts]
        self.callees = {f.name: word for f, word in reversed(self.named)}
        self.aliases = {f.alias: self.new(self.spell(f.alias)) for f in self.parts if f.alias}
        plain = distinct_names(self.inputs, ascii_identifier, self.is_taken)
        words = {key: self.spell_input(word) for key, word in plain.items()} | local_names(self.parts)
        self.identifiers = {key: self.new(word) for key, word in words.items()}
        self.tables = {key: self.new(self.spell(f"actions_{key}")) for key in self.parts[0].tables}

    def table_entry(self, key: str) -> str:
        return f"{self.tables[key]}[{self.identifiers[POSITION]}]"

    def defaults(self) -> dict[str, float]:
        """For a language whose functions have none."""
        items = (item for function in self.parts for item in function.inputs)
        return {i.name: float(i.default) for i in items if i.default is not None}

    def new(self, text: str) -> str:
        (word,) = distinct_names([text], ascii_identifier, self.is_taken).values()
        self._taken.add(word)
        return word

    def is_taken(self, word: str) -> bool:
        return word in self._taken or bool(re.fullmatch(self.reserved, word))
