"""From parameters and states to actions, by a decision's statements.

Where a model's conditions could not be written down, its code gives their values for the same statements.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from mdp_sr.forms.running import Outcome, run
from mdp_sr.forms.statements import Function, Result
from mdp_sr.formula import call, name, number
from mdp_sr.formula.logic import FALSE
from mdp_sr.models import Model
from mdp_sr.models.describing.checking import on_arrays
from mdp_sr.policy.decisions import Decision, Offer, default_of
from mdp_sr.policy.inputs import queue_count, whole_numbers
from mdp_sr.policy.lowering import Lowering
from mdp_sr.policy.words import point_in_words
from mdp_sr.runtime import InputError, match_name

Values = Mapping[str, np.ndarray]
"""[point, queue] by name. Without queues, the second axis is 1 long."""


class Choice(NamedTuple):
    """An action's name, and its argument or None. For many states both are arrays, the second masked."""

    action: Any
    argument: Any


class Decider:
    def __init__(self, lowering: Lowering, decisions: Sequence[Decision], model: type[Model] | None) -> None:
        self._lowering, self._signature, self._model = lowering, lowering.signature, model
        self.decisions, self.functions = decisions, lowering.of_decisions(decisions)

    def action(self, event: Any, given: Mapping[str, np.ndarray]) -> Any:
        """`given` holds arrays of one shape. That is the result's too, but for a last axis over queues."""
        place = self._place_of(event)
        function, shape = self.functions[place], next((array.shape for array in given.values()), ())
        _require((item.name for item in function.inputs), given)
        width = queue_count(self._signature, given) if self._signature.each else 1
        shape = shape[:-1] if self._signature.each else shape
        values, points = {key: array.reshape(-1, width) for key, array in given.items()}, int(np.prod(shape))
        outcome = None if function.fault else run(function, values, points)
        faults = [function.fault] if outcome is None else dict.fromkeys(outcome.faults)
        unknown = function.fault or next((f for f in faults if f.startswith(("the actions", "the cond"))), "")
        if outcome is None or unknown:
            if not self._model:
                raise InputError(f"{unknown}, so decide needs the model: give it with model= or --model")
            outcome, function = self._by_model(self._model, place, values, points)
        if (failed := np.flatnonzero(outcome.faults != "")).size:
            row = failed[0]
            raise InputError(f"{outcome.faults[row]} at {self._point(values, row)}: use other values")
        action = outcome.actions.astype(str).reshape(shape) if shape else outcome.actions[0]
        if function.result is Result.ACTION:
            return action
        argument = np.ma.masked_array(whole_numbers(outcome.values[:, 0]))
        return Choice(action, argument.reshape(shape) if shape else argument.tolist()[0])

    def _place_of(self, event: Any) -> int:
        events = [decision.event for decision in self.decisions]
        if event:
            return events.index(match_name(str(event), filter(None, events), "event with a decision"))
        if default := default_of(self.decisions):
            return events.index(default.event)
        raise InputError(
            f"there are decisions at {', '.join(events)}: name one, as in decide({events[0]!r}, ...)"
        )

    def _point(self, values: Values, row: int) -> str:
        each = self._signature.each
        return point_in_words({key: v[row] if key in each else v[row, 0] for key, v in values.items()})

    def _by_model(
        self, model: type[Model], place: int, values: Values, points: int
    ) -> tuple[Outcome, Function]:
        """The model's code runs once for each set of parameters."""
        _require([*model.parameters, *self._signature.variables], values)
        table = np.hstack([np.zeros((points, 1)), *(values[key] for key in model.parameters)])
        groups = np.unique(table, axis=0, return_inverse=True)[1].ravel()
        found = Outcome(np.empty(points, object), np.empty((points, 1)), np.empty(points, object))
        function = self.functions[place]
        for rows in (np.flatnonzero(groups == group) for group in np.unique(groups)):
            own = {key: array[rows] for key, array in values.items()}
            point = {key: own[key][0] if p.each else own[key][0, 0] for key, p in model.parameters.items()}
            outcome, function = self._on_instance(model(**point), place, own, rows.size)
            found.actions[rows], found.values[rows, 0] = outcome.actions, outcome.values[:, 0]
            found.faults[rows] = outcome.faults
        return found, function

    def _on_instance(
        self, instance: Model, place: int, values: Values, points: int
    ) -> tuple[Outcome, Function]:
        """Each point is tried with every value of the hidden variables, and they must agree."""
        states, rows = self._states(instance, values)
        tries = rows.shape[1]
        choices, arises = self._choices(instance, place, states)
        given = {key: np.repeat(array, tries, axis=0) for key, array in values.items()}
        ranked = {part.action for part in self._signature.outputs.values() if part.sign}
        offers = []
        for position, choice in enumerate(choices):
            each, has_argument = choice.name in ranked, choice.argument is not None
            key = "<allowed>" if each else f"<allowed {position}>"
            earlier = given.get(key, np.empty((points * tries, 0)))
            given[key] = np.column_stack([earlier, choice.allowed[rows.ravel()]])
            argument = number(choice.argument[0]) if has_argument and not each else None
            allowed = call("ne", name(key), FALSE)
            offers.append(Offer(choice.name, allowed, has_argument, argument, argument, each))
        function = self._lowering.of_decision(Decision(offers=tuple(dict.fromkeys(offers))))
        if function.fault:
            raise InputError(function.fault)
        outcome, arises = run(function, given, points * tries), arises[rows]
        first = Outcome(*(part[tries * np.arange(points) + arises.argmax(axis=1)] for part in outcome))
        differs = outcome.actions.reshape(points, tries) != first.actions[:, None]
        differs |= np.nan_to_num(outcome.values[:, 0].reshape(points, tries) - first.values[:, :1]) != 0
        hidden = " or ".join(key for key, variable in instance.variables.items() if variable.hidden)
        first.faults[(differs & arises).any(axis=1)] = f"the action depends on {hidden}, which is hidden,"
        first.faults[~arises.any(axis=1)] = "the event cannot happen"
        return first, function

    def _states(self, instance: Model, values: Values) -> tuple[Values, np.ndarray]:
        """States for the model's code, and which of them each point may be: [point, hidden values].

        They are a truncation, as the solver gives, since code may use the ends or the order of its arrays.
        """
        from mdp_sr.solver.space import first_truncation, open_sides, space_of, widened

        truncation, visible = first_truncation(instance), self._signature.variables
        outputs, formulas = self._signature.outputs, self._lowering.formulas
        targets = [formulas[key] for key in outputs if outputs[key].direction == "argument"]
        far = [self._signature.written_out(formula).evaluate(values) for formula in targets]
        far += [values[key] for key in visible]
        reach = int(min(2 * np.abs(np.nan_to_num(far)).max(initial=0) + 16, 1e6))
        hidden = [axis.name for axis in truncation if instance.variables[axis.name].hidden]
        starts = {axis.name: abs(axis.start) for axis in truncation if axis.name not in hidden}
        sides = {side: reach + starts[side[0]] for side in open_sides(truncation) if side[0] in starts}
        truncation = widened(truncation, sides)
        if instance.has_queues:  # No truncation would fit. The lowest and the highest state stand in for it.
            states = {}
            for axis in truncation:
                stem, _, queue = axis.name.rstrip("]").partition("[")
                own = values[stem][:, int(queue or 0)]
                states[axis.name] = np.append(own, [axis.low, axis.high]).astype(int)
            return states, np.arange(len(states[axis.name]) - 2)[:, None]
        space = space_of(truncation)
        seen = sum((values[key].astype(int) - space.axes[key].low) * space.stride[key] for key in visible)
        return space.values, seen + space.table((), hidden)

    def _choices(self, instance: Model, place: int, states: Values) -> tuple[Sequence[Any], np.ndarray]:
        """The actions of the decision, and the states in which it arises."""
        try:
            if not self.decisions[place].event:
                return on_arrays(instance, states, "actions"), np.ones(len(next(iter(states.values()))), bool)
            events = on_arrays(instance, states, "events")
        except Exception as error:  # It is the user's code.
            raise InputError(f"{instance!r}: {type(error).__name__}: {error}") from error
        ruled = {part.action for part in self._signature.outputs.values()}
        deciding = [event for event in events if any(choice.name in ruled for choice in event.choose)]
        event = deciding[place - (not self.decisions[0].event)]
        return event.choose, event.when & (event.rate > 0)


def _require(names: Iterable[str], values: Mapping[str, np.ndarray]) -> None:
    if missing := [key for key in names if key not in values]:
        raise InputError(f"decide needs {', '.join(missing)}: add {missing[0]}=VALUE")
