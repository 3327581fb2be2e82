"""Formulas as a textbook would set them, with their shared parts named."""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from mdp_sr.formula import Formula
from mdp_sr.formula.parts import LONG, Parts
from mdp_sr.policy.signature import Signature


class Textbook(NamedTuple):
    """A policy's formulas for reading. One that another holds stands there by its name."""

    formulas: dict[str, Formula]
    where: dict[str, Formula]
    """The shared parts and the features."""
    short: Callable[[Formula], Formula]
    """Writes any formula in these names."""
    small_print: list[str]


def textbook_of(
    signature: Signature, formulas: Mapping[str, Formula], derived: Collection[Formula]
) -> Textbook:
    taken = {*signature.names, *(name for formula in formulas.values() for name in formula.names)}
    taken.update(signature.task.actions if signature.task else ())  # Such a name means the action itself.
    parts = Parts({key: f for key, f in formulas.items() if key not in taken}, signature.features, taken)
    parts.name_shared(dict.fromkeys(formulas.values()))
    parts.name_shared(derived, LONG)
    shown = {key: parts.inside(formula) for key, formula in formulas.items()}
    where = parts.definitions | signature.features_in(formulas.values())
    used = {name for f in (*shown.values(), *where.values(), *map(parts.short, derived)) for name in f.names}
    held = " or ".join(key for key in shown if key in used - taken)
    notes = [f"Inside a formula, {held} means the value before rounding."] if held else []
    return Textbook(shown, where, parts.short, notes)
