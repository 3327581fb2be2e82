"""Optimal actions and their values, and the exact or simulated cost of any table of decisions."""

from mdp_sr.solver.toolbox import ArraySolution, solve_arrays

__all__ = ["ArraySolution", "solve_arrays"]
