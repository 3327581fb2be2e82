"""Understanding a policy and putting it to work: sensitivity, plots, the report and export."""

from mdp_sr.analysis import plots
from mdp_sr.analysis.cost import misestimation_cost, tolerances, uncertainty_cost
from mdp_sr.analysis.local import Sensitivity, sensitivity
from mdp_sr.analysis.over_design import monotonicity, sobol_indices
from mdp_sr.analysis.reporting import report
from mdp_sr.exporters import export

__all__ = [
    "Sensitivity",
    "export",
    "misestimation_cost",
    "monotonicity",
    "plots",
    "report",
    "sensitivity",
    "sobol_indices",
    "tolerances",
    "uncertainty_cost",
]
