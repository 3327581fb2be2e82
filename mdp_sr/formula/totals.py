"""Sums over a model's queues, by their text."""

from collections.abc import Iterable

from mdp_sr.formula.expression import Formula


def totals_in(formulas: Iterable[Formula]) -> dict[str, Formula]:
    return {str(total): total.args[0] for formula in formulas for total in formula.totals}
