"""The ways in which a formula could rule each action of a model, and which of two forms is simpler."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from mdp_sr.forms.form import VISITED
from mdp_sr.forms.proposing.probe import Probe
from mdp_sr.models import Horizon, Mode, Model, State
from mdp_sr.models.model import visible
from mdp_sr.models.pieces import Piece

Pieces = tuple[Piece, ...]
"""In the order of their declaration, so the last overrules the rest."""

_MOST_SLICES = 3
"""A variable with no more values than this may get a threshold for each."""
_DIRECTIONS = ("above", "below")


class Candidates:
    """What some solved instances show of a model's decisions."""

    def __init__(self, model: type[Model], probes: Sequence[Probe]) -> None:
        self._model = model
        self._visible = visible(model.variables)
        self._values: dict[str, dict[str, set[int]]] = {}
        """By action: the values that each variable has where the action is a choice."""
        self._with_arguments: set[str] = set()
        self._taken: set[str] = set()
        decisions: dict[tuple[str, ...], None] = {}
        for probe in probes:
            problem = probe.system.problem
            for decision in problem.choices:
                names = dict.fromkeys(problem.names[option] for option in problem.options_of(decision))
                decisions[tuple(filter(None, names))] = None
                self._survey(probe, decision)
        counts = [_decisions_by_action(probe) for probe in probes]
        self.shared = [name for name in self._values if any(count[name] > 1 for count in counts)]
        """The actions that several decisions offer. No formula can name one."""
        self._named = {name for name in self._values if all(count[name] == 1 for count in counts)}
        nameable = (tuple(name for name in names if name in self._named) for names in decisions)
        self.decisions = list(dict.fromkeys(filter(None, nameable)))
        """The actions of each that a formula can name, in their order."""
        self._places = {name: place for names in decisions for place, name in enumerate(names)}

    def _survey(self, probe: Probe, decision: int) -> None:
        system, (chosen, outcome, *_) = probe.system, probe.optimum
        problem, options = system.problem, np.array(system.problem.options_of(decision))
        allowed, names = problem.tables.target[options] >= 0, np.array(problem.names)[options]
        free = (allowed.sum(axis=0) > 1) & system.reachable
        visited = problem.where_decided(decision, chosen, outcome.probability + outcome.passing) > VISITED
        self._taken |= {problem.names[option] for option in np.unique(chosen[decision, visited & free])}
        for action in dict.fromkeys(names.tolist()):
            if len({problem.arguments[option] for option in options[names == action]}) > 1:
                self._with_arguments.add(action)
            if action and (states := free & allowed[names == action].any(axis=0)).any():
                seen = self._values.setdefault(action, {name: set() for name in self._visible})
                for name, values in seen.items():
                    values.update(np.unique(system.space.values[name][states]).tolist())

    def ruling(self, actions: Sequence[str]) -> Iterator[Pieces]:
        """Each way to rule one of these actions. One that is never optimal needs none, if another is."""
        for action in [action for action in actions if action in self._taken] or actions:
            if action in self._with_arguments:
                free = [name for name, values in self._values[action].items() if len(values) > 1]
                yield from ((Piece(action, over=over),) for over in _subsets(free))
            for pieces in self._thresholds(action):
                if action not in self._with_arguments:
                    yield pieces
                elif len(pieces) == 1:  # An argument belongs to one threshold.
                    yield *pieces, Piece(action, over=pieces[0].over)

    def _thresholds(self, action: str) -> Iterator[Pieces]:
        values, variables = self._values[action], self._model.variables
        free = [name for name in values if len(values[name]) > 1]
        # Any other single value may follow a parameter, such as a capacity. That variable is just ignored.
        fixed = {
            name: self._slices(name, values[name])[0]
            for name, variable in variables.items()
            if name in values.keys() - free and (_has_few_values(variable) or variable.low in values[name])
        }
        for on in (name for name in free if not isinstance(variables[name], Mode)):
            others = [name for name in free if name != on]

            def piece(direction: str, over: tuple[str, ...], at: dict, on: str = on) -> Piece:
                return Piece(action, on, direction, tuple((fixed | at).items()), over)

            for over in _subsets(others):
                yield from ((piece(direction, over, {}),) for direction in _DIRECTIONS)
            yield tuple(piece(direction, (), {}) for direction in _DIRECTIONS)
            for name in others:
                slices = self._slices(name, values[name])
                few = _has_few_values(variables[name])
                alone = [value for value in slices if few or value == variables[name].low]
                for over in _subsets([other for other in others if other != name]):
                    for value, direction in itertools.product(alone, _DIRECTIONS):
                        yield (piece(direction, over, {name: value}),)
                    if few and len(slices) <= _MOST_SLICES:
                        for ways in itertools.product(_DIRECTIONS, repeat=len(slices)):
                            yield tuple(piece(w, over, {name: v}) for w, v in zip(ways, slices, strict=True))

    def _slices(self, name: str, values: set[int]) -> list[int | str]:
        variable = self._model.variables[name]
        return [variable.names[value] if isinstance(variable, Mode) else value for value in sorted(values)]

    def complexity(self, pieces: Pieces) -> float:
        """1 for each number, and 2 more for each variable of a curve. Over a mode, numbers are simpler."""

        def extra(piece: Piece, name: str) -> float:
            count = len(self._values[piece.action][name])
            return 1.1 * (count - 1) if isinstance(self._model.variables[name], Mode) else 2.0

        return round(sum(1 + sum(extra(piece, name) for name in piece.over) for piece in pieces), 6)

    def preference(self, pieces: Pieces) -> tuple[float, ...]:
        """Lower for the simpler of two forms, and then for the one that a person would sooner write."""
        variables, places = self._model.variables, [self._places[piece.action] for piece in pieces]
        ons = [piece.on for piece in pieces if piece.on]
        return (
            self.complexity(pieces),
            places.count(0),
            sum(isinstance(variables[name], Horizon) for name in ons),
            sum(len(piece.at) for piece in pieces),
            sum(piece.direction == "below" for piece in pieces),
            sum(map(self._visible.index, ons)),
            sum(before > after for before, after in itertools.pairwise(places)),
        )


def named(model: type[Model], pieces: Pieces) -> dict[str, Piece]:
    """T for a threshold and A for an argument, with what tells several apart."""
    if model.has_queues:
        return {"index": pieces[0]}
    taken, form = {name.casefold() for name in (*model.parameters, *model.variables, *model.features)}, {}
    for piece in pieces:
        alike = [other for other in pieces if bool(other.on) == bool(piece.on)]
        same = [other for other in alike if other.action == piece.action]
        slices = [value for name, value in piece.at if any((name, value) not in other.at for other in same)]
        words: list[int | str] = ["T" if piece.on else "A"]
        if len(same) < len(alike):
            words.append(piece.action)
        if len(same) > 1:
            words += slices or [piece.direction]
        key = re.sub(r"\W+", "_", "_".join(map(str, words)), flags=re.ASCII)
        key = next(k for n in itertools.count() if (k := f"{key}{n or ''}").casefold() not in taken)
        form[key] = piece
        taken.add(key.casefold())
    return form


def indices(probe: Probe) -> list[Pieces]:
    """For each action that is offered once for each queue. The lowest index wins if it adds to its queue."""
    system, problem = probe.system, probe.system.problem
    queues, found = list(system.instance.queues), list[Pieces]()
    for action in dict.fromkeys(filter(None, problem.names)):
        options = system.options_named(action, "")
        if [problem.arguments[option] for option in options] == queues:
            target = problem.tables.target[options[0]]
            own = [values for name, values in system.space.values.items() if name.endswith("[0]")]
            adds = sum((values[target] - values)[target >= 0].sum() for values in own) > 0
            found.append((Piece(action, direction="lowest" if adds else "highest"),))
    return found


def _decisions_by_action(probe: Probe) -> Counter[str]:
    problem = probe.system.problem
    return Counter(name for name, _ in {(n, problem.decision_of(o)) for o, n in enumerate(problem.names)})


def _has_few_values(variable: State | Mode) -> bool:
    low, high = variable.low, variable.high
    return isinstance(variable, Mode) or (
        isinstance(low, int) and isinstance(high, int) and high - low < _MOST_SLICES
    )


def _subsets(names: Sequence[str]) -> Iterator[tuple[str, ...]]:
    """None, each alone, and all."""
    yield from dict.fromkeys([(), *((name,) for name in names), tuple(names)])
