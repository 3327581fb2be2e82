"""A policy run on a user's own log, beside what the model predicts for it."""

from mdp_sr.logs.replaying import replay
from mdp_sr.logs.result import Replay

__all__ = ["Replay", "replay"]
