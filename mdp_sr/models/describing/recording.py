"""One method of a model as terms: it is run on symbols along every branch, and its loops are folded up."""

import difflib
import functools
import traceback
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from mdp_sr.formula import Formula, name, number
from mdp_sr.formula.logic import FALSE, TRUE, all_of, any_of, negated, truth, where
from mdp_sr.formula.operators import TRUTHS
from mdp_sr.models.describing.runs import RUN, Run
from mdp_sr.models.describing.stand_ins import refuse_identity_tests, stand_in, standing_in
from mdp_sr.models.describing.symbols import (
    REAL,
    TRUTH,
    TURNS,
    WHOLE,
    Symbol,
    for_each_queue,
    in_words,
    lifted,
)
from mdp_sr.models.model import Model, States
from mdp_sr.models.parts import Action, Duration, Event, PerEvent, listed
from mdp_sr.models.terms import (
    ARGUMENT,
    QUEUE,
    ActionTerms,
    EventTerms,
    MeasureTerms,
    edge_name,
    mapped,
    taken_name,
)
from mdp_sr.runtime import InputError

MOST_PATHS = 128


class Recorded(NamedTuple):
    terms: Any
    assumes: Formula = TRUE
    """The parameters for which the code could be followed."""
    fault: str = ""
    """Why it could not for the others."""
    has_loop: bool = False
    """Whether it loops over a range of symbols, of which it saw only two turns."""


class Reader:
    """Terms from what a model's methods give. `value(given, words)` makes one field of them."""

    def __init__(self, instance: Model, states: States, taken: Any, value: Callable[..., Any]) -> None:
        self._instance, self._states, self._taken, self._value = instance, states, taken, value

    def actions(self) -> tuple[ActionTerms, ...]:
        return tuple(map(self._action, listed(self._instance.actions(self._states))))

    def events(self) -> tuple[EventTerms, ...]:
        return tuple(map(self._event, listed(self._instance.events(self._states))))

    def cost_rate(self) -> Any:
        instance: Any = self._instance
        return self._value(np.add(instance.cost_rate(self._states), 0) - instance.reward_rate(self._states))

    def final_cost(self) -> Any:
        method = self._instance.final_cost
        return self._value(method(self._states) if callable(method) else 0)

    def measures(self) -> tuple[MeasureTerms, ...]:
        given = self._instance.measures(self._states, self._taken).items()
        found = ((key, m if isinstance(m, PerEvent) else PerEvent("", m)) for key, m in given)
        return tuple(MeasureTerms(str(key), self._value(m.values), m.event) for key, m in found)

    def _action(self, action: Action) -> ActionTerms:
        argument = None if action.argument is None else self._value(action.argument)
        allowed, rate = self._value(action.allowed, bool), self._value(action.cost_rate)
        return ActionTerms(action.name, allowed, *self._effects(action), rate, argument)

    def _event(self, event: Event) -> EventTerms:
        rate: Any = event.probability if event.rate is None else event.rate
        scv, restart, servers, timed = 1.0, False, 1, isinstance(rate, Duration)
        if timed:
            rate, scv, restart, servers = rate.rate, rate.scv, rate.restart, rate.servers
        speed = self._value(event.when, bool), self._value(rate), self._value(scv)
        during = (event.during,) if isinstance(event.during, str) else tuple(event.during)
        choose = tuple(map(self._action, listed(event.choose)))
        flags = event.rate is None, timed, bool(restart)
        return EventTerms(
            event.name, *speed, *self._effects(event), choose, during, *flags, self._value(servers)
        )

    def _effects(self, part: Any) -> tuple[dict[str, Any], Any]:
        variables = type(self._instance).variables
        words = {key: getattr(variables.get(key.partition("[")[0]), "names", ()) for key in part.to}
        to = {key: self._value(given, words[key]) for key, given in part.to.items()}
        return to, self._value(np.add(part.cost, 0) - part.reward)


class Unrolled(NamedTuple):
    """A method's runs with two turns of each loop and with one, and each loop's first and last value."""

    twice: Recorded
    once: Recorded
    loops: dict[str, tuple[Formula, Formula]]


def run_on_symbols(model: type[Model], instance: Model | None, method: str, free: str = "") -> Unrolled:
    """With the parameters of `instance` as numbers, except `free`. If there is none, all are symbols."""
    own = (base for base in model.__mro__ if base not in Model.__mro__)
    functions = [f for base in own for f in vars(base).values() if isinstance(f, FunctionType)]
    files, paths = {function.__code__.co_filename for function in functions}, iter(range(MOST_PATHS))

    refuse_identity_tests(functions)

    def followed(outcomes: list[bool], turns: int) -> Recorded:
        if next(paths, None) is None:
            raise InputError(f"{method} takes more than {MOST_PATHS} paths, by its branches on parameters")
        token = RUN.set(run := Run(files, outcomes, len(getattr(instance, "queues", ())), turns))
        try:
            terms = getattr(_reader(model, instance, free), method)()
            found = Recorded(None, FALSE, run.fault) if run.fault else Recorded(terms)
        except Exception as error:  # Code that was written for arrays may fail on symbols in any way.
            cause = f"{'' if isinstance(error, InputError) else type(error).__name__ + ': '}{error}"
            placed = run.placed(cause[:200], traceback.extract_tb(error.__traceback__))
            found = Recorded(None, FALSE, run.fault or placed)
        finally:
            RUN.reset(token)
        loops.update(run.loops)
        for depth in reversed(range(len(outcomes), len(run.branches))):
            other = followed([*outcomes, *[True] * (depth - len(outcomes)), False], turns)
            found = _either(run.branches[depth], found, other)
        return found

    loops: dict[str, tuple[Formula, Formula]] = {}
    with standing_in(functions), np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        found = followed([], 2)
        once = followed([], 1) if loops else found
    if found.assumes == FALSE or any(turn in used for turn in TURNS for used in found.assumes.names):
        raise InputError(found.fault)
    return Unrolled(found, once, loops)


def rolled_up(runs: Unrolled, model: type[Model], instance: Model | None, method: str) -> Recorded:
    found, once, loops = runs
    if not (loops or (model.has_queues and instance is None)):
        return found
    place = line_of(model, method)
    cause = f"{place} has a loop whose turns depend on each other, or that singles out a queue"
    terms = _folded(found.terms, loops)
    if loops:
        terms = _same_for_any_count(terms, _folded(once.terms or (), loops, twice=False), cause)
    return found._replace(terms=_without_turns(terms, cause), has_loop=bool(loops))


def line_of(model: type[Model], method: str) -> str:
    code = getattr(getattr(model, method), "__code__", None)
    return f"{Path(code.co_filename).name}, line {code.co_firstlineno}: {method}" if code else method


def _same_for_any_count(twice: Any, once: Any, cause: str) -> Any:
    """What differs between two turns of a loop and one has counted them, and is unknown."""
    if twice == once:
        return twice
    if isinstance(twice, Formula):
        return Formula("unknown", name=cause)
    if isinstance(twice, dict) and twice.keys() == once.keys():
        return {key: _same_for_any_count(twice[key], once[key], cause) for key in twice}
    if not (isinstance(twice, tuple) and isinstance(once, tuple) and len(twice) == len(once)):
        raise InputError(cause)
    fields = (_same_for_any_count(*pair, cause) for pair in zip(twice, once, strict=True))
    return getattr(twice, "_make", tuple)(fields)


def _reader(model: type[Model], instance: Model | None, free: str) -> Reader:
    def own(key: str, each: bool, make: Callable[[Formula], Symbol]) -> Any:
        return for_each_queue(key, make) if each and instance is None else make(name(key))

    def state(key: str, formula: Formula) -> Symbol:
        declared = (instance or model).variables[key]
        symbol = Symbol(formula, WHOLE, words=getattr(declared, "names", ()), varies=True)
        for end, bound in (("min", declared.low), ("max", declared.high)):
            read: Any = model.expand if isinstance(bound, str) else number
            symbol.ends[end] = name(edge_name(end, key)) if bound is None else read(bound)
        return symbol

    def taken(action: str) -> Symbol:
        return Symbol(name(taken_name(action)), TRUTH, varies=True)

    def formula_of(given: Any, words: Any = ()) -> Formula:
        symbol = lifted(given)
        if words is bool:
            return truth(symbol.formula)
        return in_words(symbol, words) if symbol.words else symbol.formula

    subject = model(
        **instance.values | ({free: Symbol(name(free), REAL, plain=True)} if free else {})
        if instance
        else {
            key: own(key, p.each, functools.partial(Symbol, kind=WHOLE if p.integer else REAL, plain=True))
            for key, p in model.parameters.items()
        }
    )
    if instance and instance.has_queues:
        vars(subject).update(queues=instance.queues, variables=instance.variables)
    for base in (*reversed(model.__mro__), subject):
        vars(subject).update({k: stand_in(v) for k, v in vars(base).items() if type(v) is np.ndarray})
    variables = subject.variables.items()
    states = States(**{key: own(key, v.each, functools.partial(state, key)) for key, v in variables})
    return Reader(subject, states, taken, formula_of)


def _either(condition: Formula, then: Recorded, otherwise: Recorded) -> Recorded:
    sides = all_of([condition, then.assumes]), all_of([negated(condition), otherwise.assumes])
    assumes = then.assumes if then.assumes == otherwise.assumes else any_of(sides)
    if FALSE in (then.assumes, otherwise.assumes):
        terms = otherwise.terms if then.assumes == FALSE else then.terms
    else:
        terms = _merged(condition, then.terms, otherwise.terms)
    return Recorded(terms, assumes, then.fault or otherwise.fault)


def _merged(condition: Formula, then: Any, otherwise: Any) -> Any:
    """What both sides of a branch have is merged field by field. The rest holds only on its side."""
    if then == otherwise:
        return then
    if isinstance(then, Formula):
        if all(side.op in TRUTHS or side in (TRUE, FALSE) for side in (then, otherwise)):
            return any_of([all_of([condition, then]), all_of([negated(condition), otherwise])])
        return where(condition, then, otherwise)
    if isinstance(then, dict):
        stays = {key: name(key) for key in then | otherwise}
        return {key: where(condition, (stays | then)[key], (stays | otherwise)[key]) for key in stays}
    if isinstance(then, bool):  # A Duration on one side only.
        return True
    if hasattr(then, "_fields"):
        return then._make(_merged(condition, *pair) for pair in zip(then, otherwise, strict=True))
    found: list[Any] = []
    matcher = difflib.SequenceMatcher(None, [*map(_key, then)], [*map(_key, otherwise)], autojunk=False)
    for tag, first, end, other_first, other_end in matcher.get_opcodes():
        ours, theirs = then[first:end], otherwise[other_first:other_end]
        if tag == "equal":
            found += map(functools.partial(_merged, condition), ours, theirs)
        else:
            found += [_only_if(condition, part) for part in ours]
            found += [_only_if(negated(condition), part) for part in theirs]
    return tuple(found)


def _key(part: Any) -> Any:
    fixed = ("name", "argument", "during", "per_period", "restart", "event")
    return tuple(getattr(part, field, None) for field in fixed)


def _only_if(condition: Formula, part: Any) -> Any:
    if isinstance(part, MeasureTerms):
        return part
    if getattr(part, "argument", None):  # Which argument is nearest depends on all that are offered.
        raise InputError(f"the arguments of {part.name!r} change with a branch on the parameters")
    field = "allowed" if isinstance(part, ActionTerms) else "when"
    return part._replace(**{field: all_of([condition, getattr(part, field)])})


def _folded(parts: Any, loops: Mapping[str, tuple[Formula, Formula]], twice: bool = True) -> Any:
    """What the two turns of a loop gave alike stands once, with its span or for each queue."""
    if isinstance(parts, Formula):
        return parts
    parts = [
        p._replace(choose=_folded(p.choose, loops, twice)) if isinstance(p, EventTerms) else p for p in parts
    ]
    for loop in ("", *loops):
        variable, field = (ARGUMENT, {"span": loops[loop]}) if loop else (QUEUE, {"each": True})
        first, second = ([_renamed(part, loop + turn, variable) for part in parts] for turn in TURNS)
        once, again = ([n for n, part in enumerate(parts) if new[n] != part] for new in (first, second))
        ours, theirs = [first[n] for n in once if n not in again], [second[n] for n in again if n not in once]
        is_alike = ours == theirs or (loop and not twice)
        if is_alike and not any(isinstance(part, MeasureTerms) for part in ours):
            if loop and len(ours) > 1 and isinstance(ours[0], ActionTerms):
                raise InputError("a loop up to a parameter gives several actions in each turn")
            kept = [(n, part) for n, part in enumerate(parts) if n in once or n not in again]
            parts = [first[n]._replace(**field) if n in once and n not in again else part for n, part in kept]
    return tuple(parts)


def _renamed(part: Any, turn: str, variable: str) -> Any:
    def new(used: str) -> Formula:
        return name(variable if used == turn else used.removesuffix(f"[{turn}]"))

    def in_text(text: str) -> str:
        return text.replace(f"[{turn}]", f"[{variable}]") if turn in TURNS else text.replace(turn, variable)

    return mapped(part, lambda formula: formula.substitute({n: new(n) for n in formula.names}), in_text)


def _without_turns(terms: Any, cause: str) -> Any:
    def checked(formula: Formula) -> Formula:
        leaks = any(turn in used for turn in TURNS for used in formula.names)
        return Formula("unknown", name=cause) if leaks else formula

    def in_text(text: str) -> str:
        if any(turn in text for turn in TURNS):
            raise InputError(cause)
        return text

    return mapped(terms, checked, in_text)
