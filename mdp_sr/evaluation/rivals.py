"""The rules that a user sets beside a policy, and the exact cost of the best of several rules."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice, product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mdp_sr.forms.costing import PolicyEvaluator
from mdp_sr.formula import number
from mdp_sr.models import Model, Rule
from mdp_sr.policy import Policy, Signature, ThresholdPolicy
from mdp_sr.policy.declared import ANY_NUMBER
from mdp_sr.policy.words import GPLEARN, RESERVED_LABELS, YOUR_RULE
from mdp_sr.runtime import InputError

PATIENCE = 5
"""An endless list of rules is followed until this many in a row are no better."""
_MOST_COMBINATIONS = 10_000


class Tuned:
    """A family of rules, as a rival: on each instance the member with the least exact cost counts.

    Parameters
    ----------
    rule : str or mapping
        Formula text with named constants, or ``{threshold: text}``.
    **values : iterable of float
        The values to try for each constant. All combinations are tried, and there may be 10,000.

    Examples
    --------
    >>> mdp_sr.Tuned("c*sqrt(K)", c=[0.5, 1, 2]).values
    {'c': [0.5, 1.0, 2.0]}
    """

    def __init__(self, rule: Rule, /, **values: Any) -> None:
        self.rule, self.values = rule, {}
        for name, given in values.items():
            try:
                numbers = np.fromiter(islice(given, _MOST_COMBINATIONS + 1), float)
            except (TypeError, ValueError):
                numbers = np.empty(0)
            if isinstance(given, str) or not (numbers.size and np.isfinite(numbers).all()):
                raise InputError(f"cannot tune {name} over {given!r:.60}: give a list of finite numbers")
            self.values[name] = numbers.tolist()
        if math.prod(map(len, self.values.values())) > _MOST_COMBINATIONS:
            raise InputError(f"{', '.join(values)} have over {_MOST_COMBINATIONS:,} combinations: give fewer")


class RivalCost(NamedTuple):
    """How a rival does on one instance. The cost is NaN if it has none, and then `cause` says why."""

    cost: float = math.nan
    miss: float = math.nan
    converged: bool = True
    best: int = 0
    """The position of the rule that counts."""
    stopped: int = 0
    """How many rules of an endless list were tried."""
    cause: str = ""


@dataclass(frozen=True)
class Rival:
    """Checked formulas, which may hold `constants` to tune, or a function that gives the levels."""

    rule: Any
    rounding: str = "nearest"
    text: str = ""
    """What it is, if it is the user's. Only such a rival's cost is confirmed, and warned of."""
    constants: Mapping[str, list[float]] = field(default_factory=dict)
    model: type[Model] | None = None
    """The model in the rival's own form, if that is not the policy's."""

    @property
    def is_formula(self) -> bool:
        """Whether it is formulas of the policy's form, which can be simulated and remembered."""
        return not (callable(self.rule) or self.model)

    def rules(self) -> Iterator[Any]:
        for point in product(*self.constants.values()):
            numbers = dict(zip(self.constants, map(number, point), strict=True))
            yield {key: f.substitute(numbers) for key, f in self.rule.items()} if point else self.rule

    def point(self, cost: RivalCost) -> dict[str, float]:
        """The constants that gave this cost, if it has any."""
        points = islice(product(*self.constants.values()), cost.best, None)
        return dict(zip(self.constants, next(points), strict=True)) if cost.cost < math.inf else {}

    def cost(self, evaluator: PolicyEvaluator) -> RivalCost:
        if self.model:
            evaluator = PolicyEvaluator(self.model(**evaluator.instance.values), evaluator.truncation)
        return least_cost(evaluator, self.rules(), self.rounding, confirm=bool(self.text))


def least_cost(
    evaluator: PolicyEvaluator, rules: Iterable[Any], rounding: str, confirm: bool, endless: bool = False
) -> RivalCost:
    """Of the cheapest of the rules that come nearest to keeping the limits. Undefined ones are left out."""
    best, found, winner, last_gain = (math.inf, math.inf), RivalCost(), None, 0
    for position, rule in enumerate(rules):
        try:
            costed = evaluator.of(rule, rounding, confirm=False)
        except InputError as error:
            found = found if winner or found.cause else RivalCost(cause=str(error))
        else:
            violation = float(np.nan_to_num(costed.misses, nan=np.inf, posinf=np.inf).max(initial=0))
            if not winner or (violation, costed.cost + 1e-12 * abs(costed.cost)) < best:
                best, winner, last_gain = (violation, costed.cost), rule, position
                found = RivalCost(costed.cost, costed.miss, costed.converged, position)
        if endless and position == last_gain + PATIENCE:
            break
    if winner and confirm and found.converged:
        try:
            costed = evaluator.of(winner, rounding)
        except InputError as error:
            return RivalCost(cause=str(error))
        return RivalCost(costed.cost, costed.miss, costed.converged, found.best)
    return found._replace(stopped=position + 1) if endless else found


def read_rivals(
    model: type[Model], rivals: Mapping[str, Any] | None, baseline: Any = None, rounding: str = "nearest"
) -> dict[str, Rival]:
    """What a user gave as `rivals` and `baseline`, checked. A saved policy keeps its own rounding."""
    if not isinstance(rivals := {} if rivals is None else rivals, Mapping):
        raise InputError(f"rivals are given by label, as in {{'mine': '2*x'}}, got {rivals!r:.60}")
    found: dict[str, Rival] = {}
    for label, rule in [*([] if baseline is None else [(YOUR_RULE, baseline)]), *rivals.items()]:
        if not isinstance(label, str) or not label.strip() or label in (*RESERVED_LABELS, *found):
            raise InputError(f"{label!r:.60} cannot label a rival: give each a text of its own")
        try:
            found[label] = rule if isinstance(rule, Rival) else _read(model, rule, rounding)
        except InputError as error:
            raise InputError(f"rival {label!r:.60}: {error}") from None
    return found


def require_costs(rivals: Mapping[str, Rival], instances: list[Model]) -> None:
    """Before long work, refuse a rival that has a cost on none of the instances."""
    for label, rival in rivals.items():
        if all(cause := rival.cost(PolicyEvaluator(instance)).cause for instance in instances):
            raise InputError(f"rival {label!r:.60}: {cause}")


def with_gplearn(rivals: Mapping[str, Rival], policy: Policy) -> dict[str, Rival]:
    """And what gplearn found in the policy's fit, if it ran."""
    formulas = policy.gplearn_formulas
    return {**rivals, **({GPLEARN: Rival(policy.signature.expanded(formulas))} if formulas else {})}


def _read(model: type[Model], rule: Any, rounding: str) -> Rival:
    signature, constants = Signature.of_model(model), {}
    if isinstance(rule, Path) or (isinstance(rule, str) and rule.lower().endswith(".json")):
        rule = ThresholdPolicy.load(rule)
    if isinstance(rule, Policy):
        return _of_policy(model, signature, rule)
    if callable(rule):
        return Rival(rule, rounding, f"the Python function {getattr(rule, '__name__', type(rule).__name__)}")
    if isinstance(rule, Tuned):
        rule, constants = rule.rule, rule.values
        if taken := [name for name in constants if name in signature.names]:
            raise InputError(f"{taken[0]} is a name in the model: give the constant another")
        signature = replace(
            signature, parameters={**signature.parameters, **dict.fromkeys(constants, ANY_NUMBER)}
        )
    formulas = signature.read(rule)
    if unused := constants.keys() - {name for formula in formulas.values() for name in formula.names}:
        raise InputError(f"no formula holds the constant {min(unused)}: use it, or leave it out")
    texts = [f"{key} = {formula}" for key, formula in formulas.items()]
    texts += [f"the best {name} of {len(v):,} from {min(v):g} to {max(v):g}" for name, v in constants.items()]
    return Rival(signature.expanded(formulas), rounding, "; ".join(texts), constants)


def _of_policy(model: type[Model], signature: Signature, policy: Policy) -> Rival:
    if policy.signature.task:
        raise InputError("it is a policy on a simulator: give one for this model")
    if policy.model is None:  # It was fitted to a table, and takes the model's form.
        policy = policy.with_model(model)
    formed = None if policy.signature.outputs == signature.outputs else policy.signature.declared_in(model)
    formulas = Signature.of_model(formed or model).expanded(policy.expanded)
    text = "; ".join(f"{key} = {formula}" for key, formula in policy.formulas.items())
    text = "the derived rule" if policy.searching else text
    text += "; rounded up" if policy.rounding == "up" else ""
    return Rival(formulas, policy.rounding, text, model=formed)
