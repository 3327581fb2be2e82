"""A policy run on a user's own log, beside what the model predicts for it."""

from mdp_sr.logs.comparison import Replay
from mdp_sr.logs.replaying import replay

__all__ = ["Replay", "replay"]
