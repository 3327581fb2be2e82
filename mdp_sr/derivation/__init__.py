"""Exact results for a model with one long state variable: its cost, its optimal rule and Whittle's index.

Under a threshold T, the Bellman equation c(n) - g + sum_j q(n, j) (h(j) - h(n)) = 0 is a recurrence in the
level n, whose closed form gives the cost g(T) and the values h. The best T is the first at which acting is no
dearer than not acting at n = T, as in Naor (1969). The price that makes the two equal is the index of
Whittle (1988).
"""

from mdp_sr.derivation.deriving import derive
from mdp_sr.derivation.result import Derivation

__all__ = ["Derivation", "derive"]
