"""Short, readable formulas for the policies of Markov decision processes, with their exact cost.

The names in `__all__` are the public interface. Each is imported on first use, so that importing is quick.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mdp_sr.analysis import (
        Sensitivity,
        growth,
        misestimation_cost,
        monotonicity,
        plots,
        report,
        sensitivity,
        sobol_indices,
        tolerances,
        uncertainty_cost,
    )
    from mdp_sr.api import discover, fit
    from mdp_sr.control import (
        DirectPolicy,
        GymTask,
        IndexPolicy,
        IndexSearch,
        Task,
        load_policy,
        load_task,
        score,
        score_baseline,
    )
    from mdp_sr.dataset import (
        Dataset,
        Design,
        Proposal,
        build_dataset,
        load_design,
        propose_forms,
        read_dataset,
    )
    from mdp_sr.derivation import Derivation, derive
    from mdp_sr.evaluation import Evaluation, Simulation, Tuned, evaluate, extrapolate, simulate, worst_case
    from mdp_sr.exporters import export
    from mdp_sr.forms import Failure, Solution, solve, solve_many
    from mdp_sr.formula import Formula, parse, simplify
    from mdp_sr.logs import Replay, replay
    from mdp_sr.models import (
        Action,
        Argument,
        Duration,
        Event,
        Horizon,
        Index,
        Mode,
        Model,
        Parameter,
        PerEvent,
        State,
        Threshold,
        load_model,
    )
    from mdp_sr.policy import ThresholdPolicy
    from mdp_sr.regression import ThresholdRegressor
    from mdp_sr.runtime import ConvergenceWarning, InputError, MdpSrWarning, cluster
    from mdp_sr.solver import solve_arrays

__all__ = [
    "Action",
    "Argument",
    "ConvergenceWarning",
    "Dataset",
    "Derivation",
    "Design",
    "DirectPolicy",
    "Duration",
    "Evaluation",
    "Event",
    "Failure",
    "Formula",
    "GymTask",
    "Horizon",
    "Index",
    "IndexPolicy",
    "IndexSearch",
    "InputError",
    "MdpSrWarning",
    "Mode",
    "Model",
    "Parameter",
    "PerEvent",
    "Proposal",
    "Replay",
    "Sensitivity",
    "Simulation",
    "Solution",
    "State",
    "Task",
    "Threshold",
    "ThresholdPolicy",
    "ThresholdRegressor",
    "Tuned",
    "build_dataset",
    "cluster",
    "derive",
    "discover",
    "evaluate",
    "export",
    "extrapolate",
    "fit",
    "growth",
    "load_design",
    "load_model",
    "load_policy",
    "load_task",
    "misestimation_cost",
    "monotonicity",
    "parse",
    "plots",
    "propose_forms",
    "read_dataset",
    "replay",
    "report",
    "score",
    "score_baseline",
    "sensitivity",
    "simplify",
    "simulate",
    "sobol_indices",
    "solve",
    "solve_arrays",
    "solve_many",
    "tolerances",
    "uncertainty_cost",
    "worst_case",
]

# Lightest first, since a name is looked for in each until it is found.
_FOLDERS = (
    "runtime",
    "formula",
    "models",
    "forms",
    "policy",
    "control",
    "exporters",
    "solver",
    "dataset",
    "evaluation",
    "logs",
    "analysis",
    "regression",
    "api",
)


def __getattr__(name: str) -> Any:
    if name in __all__:
        # Any other search would load the algebra, or `derive` all the rest.
        for folder in ["derivation"] if name.lower().startswith("deriv") else _FOLDERS:
            module = importlib.import_module(f"mdp_sr.{folder}")
            if name in module.__all__:
                return getattr(module, name)
    raise AttributeError(f"module 'mdp_sr' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
