"""The one expression type, with its reader, printer and evaluation."""

from mdp_sr.formula import definitions  # noqa: F401  (It registers them.)
from mdp_sr.formula.expression import Formula, call, name, number
from mdp_sr.formula.operators import OPERATORS
from mdp_sr.formula.reader import parse
from mdp_sr.formula.simplification import simplify

__all__ = ["OPERATORS", "Formula", "call", "name", "number", "parse", "simplify"]
