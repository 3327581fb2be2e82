"""Opening a policy file of any form."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from mdp_sr.policy.policy_file import PolicyFile, read_policy
from mdp_sr.policy.threshold_policy import ThresholdPolicy

if TYPE_CHECKING:
    from mdp_sr.control.direct_policy import DirectPolicy
    from mdp_sr.control.policy import IndexPolicy


def load_policy(path: str | Path, *, model: Any = None) -> ThresholdPolicy | IndexPolicy | DirectPolicy:
    """Read a policy file of any form. It runs no code, so give a model or a task of your own as `model`."""
    kinds: dict[str, Any] = {"threshold": ThresholdPolicy._from_file, "index": _index, "direct": _direct}
    return read_policy(path, kinds)._on(model)


# These two load the simulators, which a threshold policy does not need.


def _index(file: PolicyFile) -> IndexPolicy:
    from mdp_sr.control.policy import IndexPolicy

    return IndexPolicy._from_file(file)


def _direct(file: PolicyFile) -> DirectPolicy:
    from mdp_sr.control.direct_policy import DirectPolicy

    return DirectPolicy._from_file(file)
