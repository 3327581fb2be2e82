"""A fitted estimator as the policy that exporters and plots work on."""

from typing import Any

from mdp_sr.policy.front import FrontRow
from mdp_sr.policy.policy import Policy, ThresholdPolicy, require_policy
from mdp_sr.policy.signature import Signature
from mdp_sr.runtime import InputError


class _LossRow(FrontRow):
    """An estimator's loss is in whatever unit its fitness has."""

    @property
    def figures(self) -> dict[str, Any]:
        return {"loss": self.error}


def policy_of(source: Any) -> Policy:
    """`source` itself, or the formulas of a fitted IndexSearch or ThresholdRegressor."""
    if isinstance(source, Policy) or not hasattr(source, "fit"):
        require_policy(source)
        return source
    if not hasattr(source, "formula_"):
        raise InputError(f"this {type(source).__name__} has no formula yet: call its fit first")
    if hasattr(source, "policy_"):
        return source.policy_
    key = "y"
    while key in source._names:
        key += "_"
    rows = tuple(_LossRow({key: row.formula}, error=row.loss) for row in source.front_.itertuples())
    signature = Signature.of_table(source._names, key)
    return ThresholdPolicy(None, {key: source.formula_}, signature, front_rows=rows)
