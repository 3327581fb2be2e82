"""Understanding a policy: sensitivity, plots and the report."""

from mdp_sr.analysis import plots
from mdp_sr.analysis.cost import misestimation_cost, tolerances, uncertainty_cost
from mdp_sr.analysis.growth_laws import growth
from mdp_sr.analysis.local import sensitivity
from mdp_sr.analysis.over_design import monotonicity, sobol_indices
from mdp_sr.analysis.reporting import report
from mdp_sr.analysis.result import Sensitivity

__all__ = [
    "Sensitivity",
    "growth",
    "misestimation_cost",
    "monotonicity",
    "plots",
    "report",
    "sensitivity",
    "sobol_indices",
    "tolerances",
    "uncertainty_cost",
]
