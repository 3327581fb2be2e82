"""Formulas bound to a system: the policy, its file and its front. Nothing here loads the solver or pandas."""

from mdp_sr.policy.front import FrontRow
from mdp_sr.policy.policy import Policy, ThresholdPolicy
from mdp_sr.policy.ranges import ranges_of
from mdp_sr.policy.signature import Signature

__all__ = ["FrontRow", "Policy", "Signature", "ThresholdPolicy", "ranges_of"]
