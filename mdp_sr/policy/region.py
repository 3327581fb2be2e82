"""Where a policy was tested. It is worked out once, and its file holds it, so predicting needs no design."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from mdp_sr.forms.statements import Check
from mdp_sr.formula import Formula, call, parse
from mdp_sr.formula.constraints import Constraint
from mdp_sr.formula.logic import FALSE, poles_of
from mdp_sr.policy.front import Far
from mdp_sr.policy.ranges import Ranges, outside, within
from mdp_sr.policy.signature import Signature


@dataclass(frozen=True)
class Region:
    """What was tested, as ranges of quantities in the parameters."""

    ranges: Ranges = field(default_factory=dict)
    """The lowest and highest value of each quantity, by its formula text."""
    far_ranges: Ranges = field(default_factory=dict)
    """The same for the test far outside the design."""
    names: dict[str, str] = field(default_factory=dict)
    """What the design calls a quantity, such as `load`."""
    signs: dict[str, int] = field(default_factory=dict)
    """Of the factors of the formulas' divisors that could change their sign, and never do in the region."""
    source: str = ""
    """The fingerprint of all that it was worked out from."""

    def guards(self, signature: Signature, key: str, formula: Formula) -> list[Check]:
        """Where a formula without features has a meaning. They need no input that it does not use."""
        found = []
        for condition in map(parse, signature.makes_sense_if):
            if condition.names and set(condition.names) <= set(formula.names):
                fault = f"the model makes sense only if {condition}, so the formula for {key} does not hold"
                found.append(Check(condition, fault))
        for text in signature.valid_if:
            found.append(Check(parse(text), f"the rule was derived only for {text}, so {key} is not known"))
        for factor in poles_of(formula):
            if sign := self.signs.get(str(factor)):
                side = call("gt" if sign > 0 else "lt", factor, FALSE)
                fault = f"the formula for {key} was tested only where {side}, and is past a pole"
                found.append(Check(side, fault))
        return found

    def warning(self, signature: Signature, far: Far | None, values: Mapping[str, np.ndarray]) -> str | None:
        """What to say of these points, if any lies outside."""
        said = []
        for text, (low, high) in self.ranges.items():
            quantity = signature.quantity(text)
            if set(quantity.names) <= set(values):
                found = quantity.evaluate(values)
                if (beyond := found[outside(found, (low, high))]).size:
                    named = " = ".join(dict.fromkeys([self.names.get(text, text), text]))
                    said.append(f"{named} = {beyond[0]:.4g} (tested from {low:g} to {high:g})")
        if not said:
            return None
        advice = "evaluate the policy there first"
        if far and self._is_far(signature, values):
            mean, worst = (round(far.er[key], 6) for key in ("mean", "max"))
            advice = f"the far test covers this: E_r had a mean of {mean:.3g}% and at worst {worst:.3g}%"
            advice += f" on {far.where}"
        return f"outside the tested range: {', '.join(said)}; {advice}"

    def _is_far(self, signature: Signature, values: Mapping[str, np.ndarray]) -> bool:
        if signature.each or not (self.far_ranges and signature.parameters.keys() <= values.keys()):
            return False
        makes_sense = all(Constraint.read(text).holds(values).all() for text in signature.makes_sense_if)
        return makes_sense and bool(within(signature, self.far_ranges, values).all())
