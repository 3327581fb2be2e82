"""How a model is described, and the built-in models."""

from mdp_sr.models.declarations import outputs_of, units_of
from mdp_sr.models.model import Model, Rule, States
from mdp_sr.models.parts import (
    Action,
    Argument,
    Duration,
    Event,
    Horizon,
    Index,
    Mode,
    Parameter,
    PerEvent,
    State,
    Threshold,
)
from mdp_sr.models.pieces import model_of
from mdp_sr.models.registry import BUILT_IN, load_model, stored_model

__all__ = [
    "BUILT_IN",
    "Action",
    "Argument",
    "Duration",
    "Event",
    "Horizon",
    "Index",
    "Mode",
    "Model",
    "Parameter",
    "PerEvent",
    "Rule",
    "State",
    "States",
    "Threshold",
    "load_model",
    "model_of",
    "outputs_of",
    "stored_model",
    "units_of",
]
