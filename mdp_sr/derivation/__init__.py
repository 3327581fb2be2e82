"""Exact results for a model with one long state variable: its cost, its optimal rule and Whittle's index."""

from mdp_sr.derivation.deriving import derive
from mdp_sr.derivation.result import Derivation

__all__ = ["Derivation", "derive"]
