"""The errors and warnings that users see."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class InputError(ValueError):
    """Bad input. The message is one line that names the value and the fix."""


class MdpSrWarning(UserWarning):
    """A result that needs a second look."""


class ConvergenceWarning(MdpSrWarning):
    """A solver or a truncation did not settle, so the result is not exact."""


def match_name(name: str, known: Iterable[str], what: str) -> str:
    """Return the known name that `name` means: an exact match first, otherwise in any letter case."""
    choices = list(known)
    if name in choices:
        return name
    folded = [choice for choice in choices if choice.casefold() == name.casefold()]
    if len(folded) == 1:
        return folded[0]
    close = folded or difflib.get_close_matches(name, choices, n=1)
    hint = f"did you mean {' or '.join(close)}? " if close else ""
    raise InputError(f"unknown {what} {name[:80]!r}: {hint}use one of {', '.join(choices) or '(none)'}")


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or name the command that installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f'{module} is not installed: in a clone of mdp-sr, run pip install ".[{extra}]"'
        ) from error
