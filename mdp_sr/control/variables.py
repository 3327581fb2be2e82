"""The names that an index formula may use. Pickles of the first release look for the class here."""

from mdp_sr.policy.ranking import MAX_ACTIONS, MAX_VARIABLES, REWARD
from mdp_sr.policy.ranking import Ranking as Variables

__all__ = ["MAX_ACTIONS", "MAX_VARIABLES", "REWARD", "Variables"]
