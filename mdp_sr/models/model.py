"""The base class of every model, built-in or not."""

import copy
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from mdp_sr.formula import Formula, parse
from mdp_sr.formula.constraints import Constraint
from mdp_sr.models.describing.symbols import REAL, ByQueue, Symbol, queue_positions
from mdp_sr.models.limits import Limit
from mdp_sr.models.parts import (
    Action,
    Argument,
    Event,
    Horizon,
    Index,
    Mode,
    Parameter,
    PerEvent,
    State,
    Threshold,
)
from mdp_sr.models.queues import by_queue, check_totals, checked_lists, variables_by_queue
from mdp_sr.runtime import InputError, match_name

DESIGNS = Path(__file__).parent / "designs"

Rule = str | Formula | Mapping[str, str | Formula]
"""A formula for each threshold, by name; a model with one threshold needs no name."""
Thresholds = Mapping[str, Threshold | Argument | Index]

# A model that does not use these may have parameters of these names.
_OPTIONAL = ("total_cost", "final_cost")


class States(SimpleNamespace):
    """All states at once: one read-only array for each state variable, or a tuple with each queue's."""

    def __getattr__(self, key: str) -> Any:
        if each := tuple(values for name, values in vars(self).items() if name.startswith(f"{key}[")):
            vars(self)[key] = each
            return each
        raise AttributeError(f"there is no state variable {key!r}")


class Model:
    """A controlled system. A subclass describes it, and an instance of that fixes its parameters.

    Declare `Parameter`, `State` and `Mode` attributes, and write `events` and any of the other methods. Each
    receives all states at once, as the arrays `s.name`. In a state the controller first takes one of
    `actions`; time then passes in the state that results, until one of `events` happens. The long-run average
    cost is minimised, unless the model declares a discount, `total_cost` or a `Horizon`.

    Parameters
    ----------
    **values
        Each parameter that has no default, by name.

    Attributes
    ----------
    thresholds : mapping
        The formulas to find: by name, a `Threshold`, an `Argument` or an `Index`. Without it, see
        `propose_forms`.
    features : mapping
        Formula text by name. Fitted formulas may use these names.
    baselines : mapping
        Rules to compare with, by label. A function yields rules for an instance, of which the best counts.
    weights : mapping
        Formula text by name. A dataset gets a column of row weights for each, which a preset may ask for.
    discount_factor, discount_rate : float or formula text
        Per period, for events with probabilities; per unit of time, for events with rates.
    total_cost : bool
        Minimise the total until the process ends, which it does where no cost or reward can follow.
    design : path or mapping
        The default design, if the parameters' own ranges do not describe it.
    makes_sense_if : list of str
        Conditions on the parameters, such as "lam < mu". The search goes no further than they hold.
    subject_to : list of str
        Limits on measures that a rule must keep, such as "blocking_probability <= eps".
    not_fitted_if : list of str
        Conditions on the states of a curve, any of which keeps a state from bending the formula.
    queues : range
        On an instance, the positions of the queues, if some parameter has a value for `each`.

    Examples
    --------
    >>> class MM1(mdp_sr.Model):
    ...     rho = mdp_sr.Parameter(below=1)
    ...     n = mdp_sr.State(0, None)
    ...
    ...     def cost_rate(self, s):
    ...         return s.n
    ...
    ...     def events(self, s):
    ...         yield mdp_sr.Event("arrival", self.rho, to={"n": s.n + 1})
    ...         yield mdp_sr.Event("service", 1, when=s.n > 0, to={"n": s.n - 1})
    >>> round(mdp_sr.solve(MM1(rho=0.75)).cost, 6)  # rho/(1 - rho)
    3.0
    """

    thresholds: ClassVar[Thresholds] = {}
    features: ClassVar[Mapping[str, str]] = {}
    baselines: ClassVar[Mapping[str, Rule | Callable[[Any], Iterable[Rule]]]] = {}
    weights: ClassVar[Mapping[str, str]] = {}
    discount_factor: ClassVar[str | float | None] = None
    discount_rate: ClassVar[str | float | None] = None
    total_cost: ClassVar[bool] = False
    design: ClassVar[Path | Mapping[str, Any] | None] = None
    makes_sense_if: ClassVar[Sequence[str]] = ()
    subject_to: ClassVar[Sequence[str]] = ()
    not_fitted_if: ClassVar[Sequence[str]] = ()

    name: ClassVar[str] = ""
    parameters: ClassVar[dict[str, Parameter]] = {}
    variables: ClassVar[dict[str, State | Mode]] = {}
    has_queues: ClassVar[bool] = False
    values: dict[str, Any]
    queues: range

    def __init_subclass__(cls) -> None:
        members = {key: value for base in reversed(cls.__mro__) for key, value in vars(base).items()}
        cls.parameters = {key: value for key, value in members.items() if isinstance(value, Parameter)}
        cls.variables = {key: value for key, value in members.items() if isinstance(value, State | Mode)}
        for key in cls.parameters | cls.variables:
            if (hasattr(Model, key) and key not in _OPTIONAL) or key == "values":
                raise InputError(f"{cls.__name__}.{key}: every model already uses this name, choose another")
        cls.has_queues = any(parameter.each for parameter in cls.parameters.values())
        if not cls.__module__.startswith(f"{__package__}."):
            # Stored files name their model, and must never take a user's model for a built-in one.
            cls.name = f"user:{cls.__name__}"
        cls.thresholds = with_curve_variables(cls.thresholds, cls.variables)

    def __init__(self, /, **values: Any) -> None:
        if any(isinstance(value, Symbol | ByQueue) for value in values.values()):  # It is being described.
            queues = {"queues": queue_positions()} if self.has_queues else {}
            vars(self).update(values, values=values, **queues)
            return
        given: dict[str, Any] = {}
        for key, value in values.items():
            spelled = "lam" if key.lower() == "lambda" else key
            known = match_name(spelled, self.parameters, "parameter")
            if known in given:
                raise InputError(f"{known} is given twice: give it once")
            given[known] = value
        if missing := [key for key, p in self.parameters.items() if key not in given and p.default is None]:
            raise InputError(f"{self.name} needs {', '.join(missing)}: add {missing[0]}=VALUE")
        lists = checked_lists(self.parameters, given) if self.has_queues else {}
        self.values = {
            key: lists.get(key) or p.checked(key, given.get(key, p.default))
            for key, p in self.parameters.items()
        }
        vars(self).update(self.values)
        if lists:
            self.queues = range(len(next(iter(lists.values()))))
            vars(self)["variables"] = variables_by_queue(self.variables, self.queues, self._by_queue)

    def __repr__(self) -> str:
        def text(value: Any) -> str:
            numbers = [f"{number:.6g}" for number in np.ravel(value)]
            return ",".join(numbers if len(numbers) <= 6 else [*numbers[:3], "...", numbers[-1]])

        return f"{self.name}({', '.join(f'{key}={text(value)}' for key, value in self.values.items())})"

    def events(self, s: States) -> Iterable[Event]:
        """What can happen while time passes."""
        raise InputError(f"{self.name} has no events: give it a method events(self, s) that yields them")

    def actions(self, s: States) -> Iterable[Action]:
        """The decision in a state, if there is one. Decisions at an event go in `Event(choose=...)`."""
        return ()

    def cost_rate(self, s: States) -> ArrayLike:
        """Cost per unit of time, or per period."""
        return 0.0

    def reward_rate(self, s: States) -> ArrayLike:
        """Reward per unit of time, or per period. Rewards count as negative costs."""
        return 0.0

    def final_cost(self, s: States) -> ArrayLike:
        """Paid after the last period of a `Horizon`, in the state that it leaves behind."""
        return 0.0

    def measures(self, s: States, taken: Callable[[str], np.ndarray]) -> Mapping[str, ArrayLike | PerEvent]:
        """Quantities to average over time. `taken(action)` marks the states where the policy takes it."""
        return {}

    @classmethod
    def horizon_variable(cls) -> str | None:
        return next((key for key, variable in cls.variables.items() if isinstance(variable, Horizon)), None)

    @classmethod
    def default_design(cls) -> Path | Mapping[str, Any]:
        """`design` if it is declared, and otherwise a sample over the parameters' ranges."""
        if cls.design is not None:
            return cls.design
        vary, refusal = {}, f"{cls.name} has no design: give {{}} a range=(low, high), or pass --design"
        for key, parameter in cls.parameters.items():
            if parameter.range:
                vary[key] = {"low": parameter.range[0], "high": parameter.range[1], "log": parameter.log}
            elif parameter.default is None:
                raise InputError(refusal.format(key))
        if not vary:
            raise InputError(refusal.format("a parameter"))
        return {"vary": vary}

    @classmethod
    def expand(cls, formula: str | float | Formula) -> Formula:
        """Read a formula and write its features out, leaving parameters and state variables."""
        expanded = parse(formula if isinstance(formula, Formula) else str(formula))
        expanded = expanded.with_names_from([*cls.parameters, *cls.variables, *cls.features])
        for key in reversed(list(cls.features)):  # A feature may use those declared before it.
            expanded = expanded.substitute({key: parse(cls.features[key])})
        check_totals(expanded, cls.has_queues)
        return expanded

    @classmethod
    def conditions(cls, texts: str | Sequence[str]) -> list[Constraint]:
        """Read comparisons, and write their features out."""
        read = map(Constraint.read, [texts] if isinstance(texts, str) else texts)
        return [Constraint(tuple(map(cls.expand, condition.terms)), condition.signs) for condition in read]

    @classmethod
    @functools.lru_cache(maxsize=64)
    def declared_limits(cls) -> tuple[Limit, ...]:
        texts = [cls.subject_to] if isinstance(cls.subject_to, str) else cls.subject_to
        return tuple(Limit.read(text, [*cls.parameters, *cls.features], cls.expand) for text in texts)

    @classmethod
    def makes_sense(cls, instances: Any) -> np.ndarray:
        """For each row of a table of parameters, whether it meets `makes_sense_if`."""
        conditions = cls.conditions(cls.makes_sense_if)
        terms = [term for condition in conditions for term in condition.terms]
        rows = by_queue(instances.reset_index(drop=True), terms)
        wrong = ~np.all([np.ones(len(rows), bool), *(c.holds(rows) for c in conditions)], axis=0)
        return np.bincount(rows.index, wrong, len(instances)) == 0

    def value_of(self, formula: str | float) -> Any:
        """The value at this instance of a number, or of formula text in the parameters."""
        if not isinstance(formula, str):
            return formula
        if formula in self.values:
            return self.values[formula]
        if any(isinstance(value, Symbol | ByQueue) for value in self.values.values()):
            return Symbol(self.expand(formula), REAL, plain=True)
        return float(self._by_queue(formula).flat[0])

    def bounds_of(self, variable: str, reach: int) -> tuple[int, int]:
        """Its lowest and highest value. An unbounded side ends `reach` past 0, or past the other end."""
        declared = self.variables[variable]
        high = None if declared.high is None else int(self.value_of(declared.high))
        low = min(high or 0, 0) - reach if declared.low is None else int(self.value_of(declared.low))
        return low, max(low, 0) + reach if high is None else high

    def _by_queue(self, formula: str) -> np.ndarray:
        return self.expand(formula).evaluate(self.values)


def with_curve_variables(thresholds: Thresholds, variables: Mapping[str, State | Mode]) -> Thresholds:
    """The declarations with `over` filled in where it was left out: every visible variable that is free."""
    resolved = dict(thresholds)
    for key, declared in thresholds.items():
        if not isinstance(declared, Threshold | Argument | Index):
            raise InputError(
                f"thresholds[{key!r}] must be a Threshold, an Argument or an Index, got {declared!r:.60}"
            )
        owner = thresholds[owner_of(thresholds, key)]
        if isinstance(owner, Argument):
            continue
        if isinstance(declared, Argument) and declared.states_over:
            raise InputError(f"{key} is over the variables of its action's threshold: leave out its over=")
        fixed = () if isinstance(owner, Index) else (owner.on, *owner.at)
        stated = isinstance(owner, Threshold) and owner.states_over
        over = owner.over if stated else visible(variables, *fixed)
        resolved[key] = copy.copy(declared)
        object.__setattr__(resolved[key], "over", over)
    return resolved


def visible(variables: Mapping[str, State | Mode], *but: str) -> tuple[str, ...]:
    """The names of those that a rule may see, but for some."""
    return tuple(name for name, variable in variables.items() if not variable.hidden and name not in but)


def owner_of(thresholds: Thresholds, key: str) -> str:
    """The name of the threshold that decides when the action of `thresholds[key]` is taken, or `key`."""
    if isinstance(thresholds[key], Argument):
        for other, declared in thresholds.items():
            if isinstance(declared, Threshold) and declared.action == thresholds[key].action:
                return other
    return key
