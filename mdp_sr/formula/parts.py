"""Formulas with their shared parts named."""

from collections.abc import Mapping

from mdp_sr.formula.expression import Formula, name


def linked(formulas: Mapping[str, Formula]) -> dict[str, Formula]:
    """The formulas, each with the names of the others where it holds them whole."""
    names = {formula: name(key) for key, formula in reversed(list(formulas.items())) if formula.args}

    def short(node: Formula) -> Formula:
        return (
            Formula(node.op, tuple(names.get(arg) or short(arg) for arg in node.args)) if node.args else node
        )

    return {key: short(formula) for key, formula in formulas.items()}
