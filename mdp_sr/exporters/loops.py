"""The operators that bind a variable, as statements that every language prints. See `formula/loops.py`."""

import itertools
from collections.abc import Sequence
from typing import Any

from mdp_sr.forms.statements import Check, ForEach, If, Let
from mdp_sr.formula import Formula, call, name, parse
from mdp_sr.formula.expression import with_bound, written_in_full
from mdp_sr.formula.logic import FALSE, TRUE
from mdp_sr.formula.loops import FARTHEST, MOST_TERMS, PROBES, UNDER_HALF, has_loop

_UNDEFINED = parse("0/0")
# The steps of a crossing, which a spreadsheet takes too.
IS_VALID = parse(f"low >= {-FARTHEST} and low <= high and high <= {FARTHEST}")
START = parse("min(max(0, low), high)")
PROBE = parse("min(max(floor((under + over)/2), start - reach), start + reach)")
BETWEEN = parse(f"where(under < low, over, over + min(0.5 - excess/(excess - lack), {UNDER_HALF}))")


def without_loops(body: Sequence[Any]) -> list[Any]:
    """The statements, with those that work out a formula's loops before it."""
    return _Lowering().statements(body)


class _Lowering:
    def __init__(self) -> None:
        self._count = itertools.count(1)

    def statements(self, body: Sequence[Any]) -> list[Any]:
        found: list[Any] = []
        for part in body:
            if isinstance(part, Let) and isinstance(part.value, Formula):
                part = part._replace(value=self._hoisted(written_in_full(part.value), found))
            if isinstance(part, Check | If):
                part = part._replace(condition=self._hoisted(written_in_full(part.condition), found))
            if isinstance(part, If | ForEach):
                part = part._replace(body=self.statements(part.body))
            found.append(part)
        return found

    def _hoisted(self, node: Formula, steps: list[Any]) -> Formula:
        if not has_loop(node):
            return node
        match node.op, node.args:
            case "let", (variable, value, body):
                own = self._let(variable.name, value, steps)
                return self._hoisted(with_bound(body, variable, own), steps)
            case "where", (condition, *sides):
                holds, found = self._let("holds", condition, steps), self._let("case", _UNDEFINED, steps)
                for truth, side in zip((TRUE, FALSE), sides, strict=True):
                    inner: list[Any] = []
                    inner.append(Let(found.name, self._hoisted(side, inner)))
                    steps.append(If(call("eq", holds, truth), inner))
                return found
            case "recurrence", _:
                return self._recurrence(steps, *node.args)
            case "crossing", _:
                return self._crossing(steps, *node.args)
        return Formula(node.op, tuple(self._hoisted(arg, steps) for arg in node.args))

    def _new(self, word: str) -> Formula:
        return name(f"<{word.strip('_')} {next(self._count)}>")

    def _let(self, word: str, value: Formula, steps: list[Any]) -> Formula:
        steps.append(Let((own := self._new(word)).name, self._hoisted(value, steps)))
        return own

    def _recurrence(self, steps: list[Any], variable: Formula, *parts: Formula) -> Formula:
        first, last = self._let("first", parts[0], steps), self._let("last", parts[1], steps)
        is_valid = parse(f"b - a + 1 <= {MOST_TERMS} and a == floor(a) and b == floor(b)")
        valid = self._let("valid", is_valid.substitute({"a": first, "b": last}), steps)
        total, level = self._let("total", call("where", valid, parts[2], _UNDEFINED), steps), self._new("k")
        turn: list[Any] = []
        step = with_bound(call("add", call("mul", total, parts[3]), parts[4]), variable, level)
        turn.append(Let(total.name, self._hoisted(step, turn)))
        steps.append(If(call("eq", valid, TRUE), [ForEach(level.name, first, last, turn)]))
        return total

    def _crossing(self, steps: list[Any], variable: Formula, *parts: Formula) -> Formula:
        ends = {"low": call("ceil", parts[0]), "high": call("floor", parts[1])}
        own = {word: self._let(word, value, steps) for word, value in ends.items()}

        def new(word: str, value: str | Formula, into: list[Any]) -> None:
            own[word] = self._let(word, parse(value).substitute(own), into)

        def when(condition: str, **values: str) -> If:
            changes = [Let(own[word].name, parse(text).substitute(own)) for word, text in values.items()]
            return If(parse(condition).substitute(own), changes)

        new("over", f"where({IS_VALID}, high, 0/0)", steps)
        new("start", START, steps)
        for word, value in {"under": "low - 1", "lack": "-1", "excess": "0", "reach": "1"}.items():
            new(word, value, steps)
        turn: list[Any] = []
        new("probe", PROBE, turn)
        own["margin"] = self._let("margin", with_bound(parts[2], variable, own["probe"]), turn)
        turn += [
            when("margin >= 0", over="probe", excess="margin", reach="2*reach"),
            when("margin < 0", under="probe", lack="margin", reach="2*reach"),
            when("not (margin >= 0 or margin < 0)", over="margin"),
        ]
        is_open = parse("over - under > 1").substitute(own)
        steps.append(ForEach(self._new("turn").name, TRUE, parse(str(PROBES)), [If(is_open, turn)]))
        return BETWEEN.substitute(own)
