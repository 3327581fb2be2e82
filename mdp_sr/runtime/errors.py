"""The errors and warnings that users see."""

import difflib
import importlib
import math
import unicodedata
import warnings
from collections.abc import Iterable
from numbers import Integral
from types import ModuleType
from typing import Any


class InputError(ValueError):
    """Bad input. The message is one line that names the value and the fix.

    Examples
    --------
    >>> mdp_sr.load_model("admission")(lam=-1, mu=2)
    Traceback (most recent call last):
    mdp_sr.runtime.errors.InputError: lam must be positive, got -1
    """


class UnsolvableError(InputError):
    """A sound model, at values that are too extreme to solve or at which no rule keeps a limit."""


class MdpSrWarning(UserWarning):
    """A result that needs a second look.

    Examples
    --------
    >>> import warnings
    >>> warnings.simplefilter("ignore", mdp_sr.MdpSrWarning)
    """


class ConvergenceWarning(MdpSrWarning):
    """A solver or a truncation did not settle, so the result is not exact.

    Examples
    --------
    >>> import warnings
    >>> warnings.simplefilter("error", mdp_sr.ConvergenceWarning)
    """


def warn(message: str, category: type[Warning] = MdpSrWarning, stacklevel: int = 2) -> None:
    """As `warnings.warn` would in the caller's place."""
    warnings.warn(message, category, stacklevel=stacklevel + 1)


def folded(name: str) -> str:
    """A name without its letter case, and with look-alikes such as the micro sign as Python reads them."""
    return unicodedata.normalize("NFKC", name).casefold()


def match_name(name: str, known: Iterable[str], what: str) -> str:
    """Return the known name that `name` means: an exact match first, otherwise in any letter case."""
    choices = list(known)
    if name in choices:
        return name
    alike = [choice for choice in choices if folded(choice) == folded(name)]
    if len(alike) == 1:
        return alike[0]
    close = alike or difflib.get_close_matches(name, choices, n=1)
    hint = f"did you mean {' or '.join(close)}? " if close else ""
    raise InputError(f"unknown {what} {name[:80]!r}: {hint}use one of {', '.join(choices) or '(none)'}")


def whole_number(what: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        limit = f" to {most:,}" if most < math.inf else ""
        raise InputError(f"{what} must be a whole number from {least}{limit}, got {value!r:.40}")
    return int(value)


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or name the command that installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f'{module} is not installed: in a clone of mdp-sr, run pip install ".[{extra}]"'
        ) from error
