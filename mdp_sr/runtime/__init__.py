"""Errors, atomic files, the cache, checkpoints, parallel work and progress."""

from mdp_sr.runtime.cache import Cache, Checkpoint
from mdp_sr.runtime.errors import (
    ConvergenceWarning,
    InputError,
    MdpSrWarning,
    UnsolvableError,
    match_name,
    require,
    warn,
    whole_number,
)
from mdp_sr.runtime.files import atomic_path, check_writable, read_json, read_text, write_json, write_text
from mdp_sr.runtime.parallel import Deadline, cluster, parallel_map
from mdp_sr.runtime.reporting import progress
from mdp_sr.runtime.user_code import load_class

__all__ = [
    "Cache",
    "Checkpoint",
    "ConvergenceWarning",
    "Deadline",
    "InputError",
    "MdpSrWarning",
    "UnsolvableError",
    "atomic_path",
    "check_writable",
    "cluster",
    "load_class",
    "match_name",
    "parallel_map",
    "progress",
    "read_json",
    "read_text",
    "require",
    "warn",
    "whole_number",
    "write_json",
    "write_text",
]
