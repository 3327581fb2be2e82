"""The optimal policy of an instance, and the exact and simulated cost of any policy."""

from mdp_sr.solver.batch import Failure, solve_many
from mdp_sr.solver.optimise import solve
from mdp_sr.solver.solution import Curve, Solution
from mdp_sr.solver.toolbox import ArraySolution, solve_arrays

__all__ = ["ArraySolution", "Curve", "Failure", "Solution", "solve", "solve_arrays", "solve_many"]
