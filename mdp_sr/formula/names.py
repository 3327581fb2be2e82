"""Users' names and labels, made safe for another language."""

import keyword
import re
import unicodedata
from collections.abc import Callable, Iterable

from mdp_sr.formula.operators import FUNCTIONS


def one_line(text: object) -> str:
    """Text without line breaks or control characters."""
    return " ".join("".join(char if char.isprintable() else " " for char in str(text)).split())


def greek_name(char: str) -> str | None:
    """ "mu" for a small mu, "Mu" for a capital one, and None for what is not a plain Greek letter."""
    described = unicodedata.name(unicodedata.normalize("NFKC", char)[0], "")
    if not (match := re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", described)):
        return None
    word = match[2].lower().replace("lamda", "lambda")
    return word if match[1] == "SMALL" else word.title()


def heading_name(heading: str) -> str:
    """A table's heading as a name in a formula: `arrival rate (1/s)` becomes arrival_rate."""
    bare = re.sub(r"(?<=\S)\s+[(\[].*[)\]]$", "", unicodedata.normalize("NFKC", one_line(heading)))
    name = "_".join("".join(char if f"_{char}".isidentifier() else " " for char in bare).split())
    if name == "lambda":
        return "lam"
    if keyword.iskeyword(name) or name.lower() in (*FUNCTIONS, "ln"):
        return f"{name}_"
    return name if name.isidentifier() else f"column_{name}"


def python_identifier(text: str) -> str:
    letters = (char if f"a{char}".isidentifier() else "_" for char in unicodedata.normalize("NFKC", text))
    word = "".join(letters)
    return word if word.isidentifier() else f"v{word}"


def ascii_identifier(text: str) -> str:
    """Letters, digits and underscores, with a letter first."""
    spelled = (char if char.isascii() else greek_name(char) or f"u{ord(char):04x}" for char in text)
    word = re.sub(r"\W", "_", "".join(spelled))
    return word if word[:1].isalpha() else f"v{word}"


def distinct_names(
    names: Iterable[str], spell: Callable[[str], str], is_reserved: Callable[[str], bool]
) -> dict[str, str]:
    """A different identifier for each name. A name that is fine as it stands keeps its spelling."""
    wanted = {name: spell(name) for name in names}
    chosen = {name: word for name, word in wanted.items() if word == name and not is_reserved(word)}
    taken = set(chosen)
    for name, word in wanted.items():
        if name not in chosen:
            while word in taken or is_reserved(word):
                word += "_"
            chosen[name] = word
            taken.add(word)
    return {name: chosen[name] for name in wanted}
