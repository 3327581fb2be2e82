"""What every programming language shares: a policy's functions, reduced to statements on single numbers.

A language fills in the templates of a Printer, and writes the head, returns and refusals of a function.
"""

import itertools
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

from mdp_sr.exporters.fallback import Fallback
from mdp_sr.exporters.loops import without_loops
from mdp_sr.exporters.notes import described, notes
from mdp_sr.exporters.writer import Writer
from mdp_sr.forms.statements import (
    DRAW,
    Best,
    Check,
    ForEach,
    Function,
    If,
    Let,
    Result,
    Return,
    formulas_of,
    walk,
    when,
)
from mdp_sr.formula import Formula, call, name, number
from mdp_sr.formula.logic import FALSE, TRUE, all_of, any_of, is_safe
from mdp_sr.models import Rule
from mdp_sr.policy import Policy

POSITION, COUNT, VALUES = "<position>", "<count>", "<values>"
"""Along a function's axis; that axis's length; and the list that a function gives."""
_VALUE, _TOP, _TIES = map(name, ("<value>", "<top>", "<ties>"))


class Set(NamedTuple):
    """A Let whose arithmetic cannot fail."""

    name: str
    value: Formula


class Along(NamedTuple):
    """For each POSITION."""

    body: Sequence[Any]


class Store(NamedTuple):
    """Into VALUES, at the POSITION."""

    value: Formula


def scalar_statements(function: Function) -> list[Any]:
    """With its inputs checked, and with loops in place of each sum, Best and formula along the axis."""
    done = function.inputs if function.result is Result.TRUTH else ()
    match function.body:
        case [Let(_, Function() as callee), *_] if function.result is Result.LEVEL:
            done = callee.inputs  # That call checks them.
    checks = [Check(item.valid, item.fault) for item in function.inputs if item not in done]
    if function.over_queues:
        checks.insert(0, Check(call("ge", name(COUNT), number(2)), "there must be two or more queues"))
    if function.is_random:
        drawn = all_of([call("ge", name(DRAW), FALSE), call("lt", name(DRAW), TRUE)])
        checks.append(Check(drawn, "the draw must be in [0, 1)"))
    along = {*function.tables, *(item.name for item in function.inputs if item.each)}
    totals, marked = dict[Formula, Formula](), list[tuple[bool, Any]]()
    for statement in (*checks, *without_loops(function.body)):
        for total in (t for part in walk([statement]) for f in formulas_of(part) for t in f.totals):
            if total not in totals:
                own = name(f"<sum {' '.join(total.names)}{'_' * len(totals)}>")
                term = Let(_VALUE.name, _replaced(total.args[0], totals))
                added = Along([term, Set(own.name, call("add", own, _VALUE))])
                marked += [(False, Set(own.name, FALSE)), (False, added)]
                totals[total] = own
        statement = _replaced(statement, totals)
        varies = any(along.intersection(formula.names) for formula in formulas_of(statement))
        if isinstance(statement, Best):
            marked += [(False, part) for part in (_drawn if statement.random else _first_best)(statement)]
        elif isinstance(statement, Return) and function.result is Result.LIST:
            marked += [(True, Let(_VALUE.name, *statement.values)), (True, Store(_VALUE)), (False, Return())]
        else:
            marked.append((varies, statement))
        if isinstance(statement, Let):
            (along.add if varies else along.discard)(statement.name)
    found: list[Any] = []
    for varies, run in itertools.groupby(marked, lambda pair: pair[0]):
        parts = [part for _, part in run]
        found += [Along(parts)] if varies else parts
    return found


def _replaced(part: Any, totals: dict[Formula, Formula]) -> Any:
    """A formula or statements, with a name for each total."""
    if not totals or isinstance(part, str | bool | Function):
        return part
    if isinstance(part, Formula):
        return totals.get(part) or Formula(part.op, _replaced(part.args, totals), part.value, part.name)
    return getattr(part, "_make", tuple)(_replaced(field, totals) for field in part)


def _first_best(best: Best) -> list[Any]:
    is_first = call("lt", name(best.name), FALSE)
    comparable = all_of([call("defined", _VALUE), call("defined", _TOP)])
    is_better = any_of([is_first, call("gt" if best.highest else "lt", _VALUE, _TOP)])
    turn: list[Any] = [
        Let(_VALUE.name, best.value),
        Check(any_of([is_first, comparable]), "the index is undefined"),
        If(is_better, [Set(best.name, name(POSITION)), Set(_TOP.name, _VALUE)]),
    ]
    return [Set(best.name, number(-1)), Set(_TOP.name, FALSE), Along(when(best.allowed, turn))]


def _drawn(best: Best) -> list[Any]:
    """One pass counts the best positions, and a second takes the one that was drawn."""
    lowest, is_top = number(-sys.float_info.max), call("eq", _VALUE, _TOP)
    rank = [
        Let(_VALUE.name, best.value if best.highest else call("neg", best.value)),
        If(call("not", call("defined", _VALUE)), [Set(_VALUE.name, lowest)]),
    ]
    new_top = If(call("gt", _VALUE, _TOP), [Set(_TOP.name, _VALUE), Set(_TIES.name, FALSE)])
    take = If(call("eq", _TIES, FALSE), [Set(best.name, name(POSITION))])
    return [
        *(Set(best.name, FALSE), Set(_TOP.name, lowest), Set(_TIES.name, FALSE)),
        Along([*rank, new_top, If(is_top, [Set(_TIES.name, call("add", _TIES, TRUE))])]),
        Set(_TIES.name, call("floor", call("mul", name(DRAW), _TIES))),
        Along([*rank, If(is_top, [take, Set(_TIES.name, call("sub", _TIES, TRUE))])]),
    ]


def local_names(functions: Sequence[Function]) -> dict[str, str]:
    """The words for all that the statements of these functions bring in, other than features."""
    over_queues = any(function.over_queues for function in functions)
    words = {POSITION: "queue" if over_queues else "k", COUNT: "queues", DRAW: "draw", VALUES: "values"}
    for statement in (part for function in functions for part in walk(scalar_statements(function))):
        if (key := getattr(statement, "name", "")).startswith("<"):
            words[key] = key.strip("<>_ ")[:40]
    return words


class Printer(Writer, ABC):
    """A policy's file. Its `parts` are the functions."""

    statements: ClassVar[dict[str, str]]
    """Templates: "new" and "set" for a variable, "lenient" for a value that is NaN where it is undefined,
    "store", "if", "count" and "along", and "end" for a block."""
    indent = "    "

    identifiers: dict[str, str]
    """For the names in formulas."""
    words: list[str]
    """For the parts."""
    callees: dict[str, str]

    def __init__(self, policy: Policy, otherwise: Rule | None = None) -> None:
        fallback, task = otherwise is not None and Fallback(policy, otherwise), policy.signature.task
        self.policy, self._otherwise = policy, fallback.otherwise if fallback else {}
        self.parts = policy.functions_by(fallback) if fallback else policy.functions
        self.inputs = [*policy.signature.names, *(task.actions + task.ahead if task else ())]
        self.name_all()

    @abstractmethod
    def name_all(self) -> None: ...

    @abstractmethod
    def source(self) -> str: ...

    @abstractmethod
    def check(self, function: Function, test: str | None, fault: str) -> str:
        """The refusal, unless the test holds."""

    @abstractmethod
    def returned(self, function: Function, statement: Return) -> list[str]: ...

    @abstractmethod
    def table_entry(self, key: str) -> str:
        """An action variable's value at the POSITION."""

    def notes(self) -> list[str]:
        """Those of every export, what the inputs are, and which functions are missing."""
        signature, lines = self.policy.signature, notes(self.policy, self._otherwise)
        items = signature.inputs(item.name for function in self.parts for item in function.inputs)
        if inputs := [f"  {item.name}: {text}" for item in items if (text := described(signature, item))]:
            lines += ["Inputs:", *inputs]
        return lines + [f"{word} could not be written: {f.fault}." for f, word in self.named if f.fault]

    @property
    def named(self) -> list[tuple[Function, str]]:
        return list(zip(self.parts, self.words, strict=True))

    def called(self, function: Function, target: str, call: str, is_new: bool) -> str:
        """An assignment from another of the functions, which may refuse."""
        return self.statements["new" if is_new else "set"].format(target, call)

    def indented(self, lines: Iterable[str]) -> list[str]:
        return [f"{self.indent}{line}" for text in lines for line in text.split("\n")]

    def passed(self, function: Function) -> str:
        """The arguments of a call from a function that has the same inputs."""
        return ", ".join(self.identifiers[item.name] for item in function.inputs)

    def body(self, function: Function) -> list[str]:
        position = self.identifiers[POSITION]
        self.names = self.identifiers | {key: self.table_entry(key) for key in function.tables}
        self.names |= {i.name: f"{self.names[i.name]}[{position}]" for i in function.inputs if i.each}
        if function.tables:
            self.names[COUNT] = str(len(next(iter(function.tables.values()))))
        self.surely_finite = set() if function.result is Result.TRUTH else {i.name for i in function.inputs}
        return list(self._lines(function, scalar_statements(function), set()))

    def _lines(self, function: Function, body: Sequence[Any], known: set[str]) -> Iterator[str]:
        forms, names, known = self.statements, self.names, set(known)

        def block(head: str, inner: Sequence[Any], *counter: str) -> list[str]:
            lines = self._lines(function, inner, known.union(counter))
            return [head, *self.indented(lines), *filter(None, [forms["end"]])]

        for statement in body:
            match statement:
                case Let(key, Function() as callee):
                    text = f"{self.callees[callee.name]}({self.passed(callee)})"
                    yield self.called(function, names[key], text, key not in known)
                    known.add(key)
                case Let(key, Formula() as value) | Set(key, value):
                    text = self.text(value)
                    if isinstance(statement, Let) and value.args:
                        text = forms["lenient"].format(text)
                    yield forms["set" if key in known else "new"].format(names[key], text)
                    known.add(key)
                case Check(condition, fault):
                    yield self.check(function, None if condition == FALSE else self._test(condition), fault)
                case If(condition, inner):
                    yield from block(forms["if"].format(self._test(condition)), inner)
                case ForEach(key, first, last, inner):
                    ends = (self.checked(end) if end.args else self.text(end) for end in (first, last))
                    yield from block(forms["count"].format(names[key], *ends), inner, key)
                case Along(inner):
                    yield from block(forms["along"].format(names[POSITION], names[COUNT]), inner)
                case Store(value):
                    yield forms["store"].format(names[VALUES], names[POSITION], self.text(value))
                case Return():
                    yield from self.returned(function, statement)

    def _test(self, condition: Formula) -> str:
        if is_safe(condition):
            return self.condition(condition)
        return f"{self.statements['lenient'].format(self.text(condition))} == 1"
