"""From parameters and states to actions: by a decision's steps, or else from the solver's own table."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from mdp_sr.formula import Formula
from mdp_sr.policy.base import Policy
from mdp_sr.policy.decisions import Decision, default_of
from mdp_sr.policy.stepping import Chosen, Columns, by_steps, holds, point_at
from mdp_sr.policy.steps import Plan
from mdp_sr.runtime import InputError, match_name


class Choice(NamedTuple):
    """An action's name, and its argument or None. For many states both are arrays, the second masked."""

    action: Any
    argument: Any


class Decider:
    """`levels_at` gives a formula's levels at some points, with NaN where it is undefined."""

    def __init__(self, policy: Policy, levels_at: Callable[[str, Columns], np.ndarray]) -> None:
        self.policy, self.levels_at, self.decisions = policy, levels_at, policy.decisions
        self.plans: list[tuple[Plan, list[str]] | str] = []
        """For each decision, its plan and the inputs of that, or why it has none."""
        for decision in self.decisions:
            try:
                plan = Plan(decision, policy.signature)
                self.plans.append((plan, plan.inputs(policy.expanded)))
            except InputError as error:
                self.plans.append(str(error))

    def action(self, event: Any, given: Columns) -> Any:
        """`given` holds arrays of one shape, which is that of the result."""
        shape = next((array.shape for array in given.values()), ())
        values = {key: array.ravel() for key, array in given.items()}
        return as_actions(self._chosen(place_of(event, self.decisions), values, int(np.prod(shape))), shape)

    def _chosen(self, place: int, values: Columns, size: int) -> Chosen:
        if isinstance(found := self.plans[place], str):
            why = found
        else:
            plan, inputs = found
            require(inputs, values)
            if holds(plan.decision.assumes, values, np.ones(size, bool)).all():
                return by_steps(plan, values, {key: self.levels_at(key, values) for key in plan.levels}, size)
            why = f"the actions are known only where {plan.decision.assumes}"
        if not self.policy.has_model:
            raise InputError(f"{why}, so decide needs the model: give it with model= or --model")
        return self._by_solver(self.policy.load_model(), place, values, size)

    def _by_solver(self, model: Any, place: int, values: Columns, size: int) -> Chosen:
        policy, visible = self.policy, list(self.policy.signature.variables)
        require([*model.parameters, *visible], values)
        # The box must hold the states, and any state that an argument may stand for, well inside.
        outputs = policy.signature.outputs
        far = [self.levels_at(key, values) for key in outputs if outputs[key].direction == "argument"]
        reach = np.nan_to_num(np.abs([*far, *(values[key] for key in visible)])).max(axis=0)
        points = np.column_stack(
            [np.ceil(np.log2(2 * reach + 16)), *(values[key] for key in model.parameters)]
        )
        distinct, groups = np.unique(points, axis=0, return_inverse=True)
        names, arguments, has_argument = np.empty(size, object), np.full(size, np.nan), False
        for group, (doublings, *point) in enumerate(distinct.tolist()):
            rule = tuple(policy.expanded.items())
            controls, table = _table(model, tuple(point), 2 ** int(doublings), rule, policy.rounding)
            problem, space, rows = controls.problem, controls.space, groups.ravel() == group
            decision = sorted({form.decision for form in controls.forms.values()})[place]
            states = sum((values[k][rows].astype(int) - space.axes[k].low) * space.stride[k] for k in visible)
            unseen = np.flatnonzero(np.all([space.values[k] == space.axes[k].low for k in visible], axis=0))
            cells = np.add.outer(states, unseen)
            # Where an event cannot happen, the table holds no decision.
            arises = problem.tables.rate[decision - 1, cells] > 0 if decision else cells >= 0
            options, seen = table[decision, cells], {key: values[key][rows] for key in visible}
            option = np.where(arises, options, -1).max(axis=1)
            if (option < 0).any():
                where = point_at(seen, option < 0)
                raise InputError(f"the event cannot happen at {where}: give a state in which it can")
            if (unclear := (arises & (options != option[:, None])).any(axis=1)).any():
                hidden = " or ".join(key for key in model.variables if key not in visible)
                raise InputError(
                    f"at {point_at(seen, unclear)} the action depends on {hidden}, which is hidden: "
                    "make it visible"
                )
            names[rows] = np.array(problem.names)[option]
            arguments[rows] = np.array(problem.arguments, float)[option]
            has_argument |= any(problem.arguments[o] is not None for o in problem.options_of(decision))
        return names.astype(str), arguments if has_argument else None


def as_actions(chosen: Chosen, shape: tuple[int, ...]) -> Any:
    """What `decide` returns."""
    names, arguments = chosen
    action = names.reshape(shape) if shape else str(names[0])
    if arguments is None:
        return action
    none, whole = np.isnan(arguments), np.nan_to_num(arguments).clip(-(2.0**62), 2.0**62).astype(np.int64)
    if shape:
        return Choice(action, np.ma.masked_array(whole, none).reshape(shape))
    return Choice(action, None if none[0] else int(whole[0]))


def place_of(event: Any, decisions: tuple[Decision, ...]) -> int:
    events = [decision.event for decision in decisions]
    if event:
        return events.index(match_name(str(event), filter(None, events), "event with a decision"))
    if default := default_of(decisions):
        return events.index(default.event)
    raise InputError(
        f"there are decisions at {', '.join(events)}: name one, as in decide({events[0]!r}, ...)"
    )


def require(names: Iterable[str], values: Columns) -> None:
    if missing := [key for key in names if key not in values]:
        raise InputError(f"decide needs {', '.join(missing)}: add {missing[0]}=VALUE")


@functools.lru_cache(maxsize=8)
def _table(
    model: Any,
    point: tuple[float, ...],
    reach: int,
    rule: tuple[tuple[str, Formula], ...],
    rounding: str,
) -> tuple[Any, np.ndarray]:
    """The Controls of an instance, and their table of decisions. Only this way to decide loads the solver."""
    from mdp_sr.forms.controls import Controls
    from mdp_sr.solver.space import first_box, open_sides, widened

    instance = model(**dict(zip(model.parameters, point, strict=True)))
    box = first_box(instance)
    starts = {axis.name: abs(axis.start) for axis in box}
    controls = Controls(instance, widened(box, {side: reach + starts[side[0]] for side in open_sides(box)}))
    return controls, controls.decisions(controls.levels_of(dict(rule), rounding))
