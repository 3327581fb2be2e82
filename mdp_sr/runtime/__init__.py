"""Errors, atomic files, the cache, parallel work and progress."""

from mdp_sr.runtime.errors import ConvergenceWarning, InputError, MdpSrWarning, match_name, require

__all__ = ["ConvergenceWarning", "InputError", "MdpSrWarning", "match_name", "require"]
