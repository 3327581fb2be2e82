"""A derived result, and its lines as a textbook would set them."""

from dataclasses import dataclass
from typing import Any

from mdp_sr.formula import Formula
from mdp_sr.policy import ThresholdPolicy
from mdp_sr.policy.derived import as_html, as_latex, lines_in
from mdp_sr.policy.front import texts_of


@dataclass(frozen=True, repr=False)
class Derivation:
    """Exact results. Each formula is in the parameters and the thresholds' names, and holds every case.

    It prints as a textbook would set it, and `latex()` gives that as LaTeX.

    Attributes
    ----------
    policy : ThresholdPolicy
        The optimal rule.
    formulas : dict
        By threshold, to be rounded to nearest and kept within its limits: explicit, or else a `crossing`.
    conditions : dict
        By threshold: 1 if it is best to act at that level, when the threshold stands there.
    index, prices, monotone : dict
        By threshold that has a price: the price at which acting and not acting at a level cost the same; its
        name; and whether it was monotone on the sample. If not, it is no Whittle index.
    cost, measures : Formula, dict
        Of the rule with any thresholds.
    valid_if : tuple of Formula
        The conditions under which all this holds.
    evidence : dict
        Its `kind`, "sample" or "proof"; the counts `instances` and `outside`; `fails_at`; any `assumptions`.

    Examples
    --------
    >>> mdp_sr.derive("n-policy").policy.predict(lam=0.5, mu=1, h=1, K=50).thresholds
    {'N': 5}
    """

    policy: ThresholdPolicy
    conditions: dict[str, Formula]
    index: dict[str, Formula]
    prices: dict[str, str]
    monotone: dict[str, bool]
    formulas: dict[str, Formula]
    cost: Formula
    measures: dict[str, Formula]
    valid_if: tuple[Formula, ...]
    evidence: dict[str, Any]

    def record(self) -> dict[str, Any]:
        """As plain data."""
        return {
            "model": self.policy.model,
            **{key: texts_of(getattr(self, key)) for key in ("conditions", "index", "formulas", "measures")},
            **{key: getattr(self, key) for key in ("prices", "monotone", "evidence")},
            "cost": str(self.cost),
            "valid_if": [*map(str, self.valid_if)],
        }

    def latex(self) -> str:
        return as_latex(lines_in(self.policy.provenance))

    def __repr__(self) -> str:
        return "\n".join(map(str, lines_in(self.policy.provenance)))

    def _repr_html_(self) -> str:
        return as_html(lines_in(self.policy.provenance))
