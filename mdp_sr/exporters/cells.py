"""Formulas as spreadsheet cells.

In Excel -2^2 is 4 and 2^3^2 is 64, so a power is always written as POWER. An undefined part is an error
value, which every function used here passes on.
"""

from collections.abc import Callable
from itertools import accumulate

from mdp_sr.exporters.loops import BETWEEN, IS_VALID, PROBE, START
from mdp_sr.exporters.writer import Writer
from mdp_sr.formula.expression import DEFINITIONS, Formula, call, name, with_bound, written_in_full
from mdp_sr.formula.loops import FARTHEST
from mdp_sr.formula.operators import ATOM, BINDERS, COMPARISONS
from mdp_sr.formula.printer import number_text
from mdp_sr.formula.reader import parse
from mdp_sr.runtime import InputError

SIGNS = COMPARISONS | {"eq": "=", "ne": "<>"}
MAX_LENGTH = 8192
MAX_NESTING = 64
_LONGEST_REPEAT = 40
_LARGEST_PLAIN_POWER = 10
_HALLEY_STEPS = 3


class CellWriter(Writer):
    """`names` are cell references. `store(text)` puts a step into a cell of its own and returns that cell."""

    functions = {op: f"{op.upper()}({{}})" for op in ("sqrt", "exp", "abs", "trunc")}
    functions |= {op: f"{op.upper()}({{}},{{}})" for op in ("min", "max", "mod")}
    functions |= {"log": "LN({})", "floor": "INT({})", "ceil": "(-INT(-({})))", "pow": "", "lambertw": ""}
    # AND and OR would work out what is not needed, and may be undefined.
    functions |= {"and": "IF({}=1,{},0)", "or": "IF({}=1,1,{})", "not": "(1-{})", "where": "IF({}=1,{},{})"}
    functions |= {op: f"IF({{}}{sign}{{}},1,0)" for op, sign in SIGNS.items()}
    functions |= dict.fromkeys([*BINDERS, *DEFINITIONS], "")
    gap = ""

    def __init__(self, names: dict[str, str], store: Callable[[str], str]) -> None:
        self.names, self._store = names, store
        self._loops: dict[Formula, str] = {}

    def checked(self, node: Formula) -> str:
        return self.text(node, ATOM)

    def number(self, value: float) -> str:
        return number_text(value).upper()

    def function(self, node: Formula) -> str:
        if node.op in BINDERS or node.op in DEFINITIONS:
            if node not in self._loops:
                self._loops[node] = self._loop(written_in_full(node))
            return self._loops[node]
        if node.op == "pow":
            return self._power(*node.args)
        return self._lambertw(self._repeated(*node.args)) if node.op == "lambertw" else super().function(node)

    def _loop(self, node: Formula) -> str:
        inside = [part.op for part in node.nodes()]
        if "recurrence" in inside or (node.op == "crossing" and "crossing" in inside[1:]):
            raise InputError(
                "a sheet cannot hold a sum over levels, or one crossing inside another: export to python or c"
            )
        if node.op == "let":
            return self.text(with_bound(node.args[2], node.args[0], self._cell(node.args[1])), ATOM)
        return self.text(self._crossing(*node.args))

    def _cell(self, value: Formula) -> Formula:
        cell = self._store(self.text(value))
        self.names[f"<{cell}>"] = cell
        return name(f"<{cell}>")

    def _crossing(self, variable: Formula, low: Formula, high: Formula, margin: Formula) -> Formula:
        """A few cells for each probe that could be needed."""
        own = {"low": self._cell(call("ceil", low)), "high": self._cell(call("floor", high))}

        def step(**texts: object) -> None:
            own.update({key: self._cell(parse(str(text)).substitute(own)) for key, text in texts.items()})

        step(start=START, under="low - 1", over=f"where({IS_VALID}, high, 0/0)", lack=-1, excess=0)
        for turn in range(2 * FARTHEST.bit_length()):
            step(probe=f"where(over - under > 1, {PROBE.substitute({'reach': parse(str(2**turn))})}, start)")
            own["margin"] = self._cell(with_bound(margin, variable, own["probe"]))
            step(side="where(over - under > 1, where(margin < 0, -1, 1), 0)")
            step(over="where(side > 0, probe, over)", excess="where(side > 0, margin, excess)")
            step(under="where(side < 0, probe, under)", lack="where(side < 0, margin, lack)")
        return self._cell(BETWEEN.substitute(own))

    def _repeated(self, node: Formula) -> str:
        text = self.text(node, ATOM)
        return text if len(text) <= _LONGEST_REPEAT else self._store(text)

    def _power(self, base: Formula, exponent: Formula) -> str:
        """Spreadsheets take odd roots of negative numbers, and may refuse 0^0 and what underflows to 0."""
        if exponent.op == "number" and 0 < abs(exponent.value) <= _LARGEST_PLAIN_POWER:
            if exponent.value.is_integer():
                return f"POWER({self.text(base)},{self.text(exponent)})"
            a = self._repeated(base)
            return f"IF({a}<0,NA(),POWER({a},{self.text(exponent)}))"
        a, b = self._repeated(base), self._repeated(exponent)
        power = f"IF({b}*LN(MAX(ABS({a}),1E-307))<-707,0,POWER({a},{b}))"
        return f"IF(AND({a}<0,{b}<>INT({b})),NA(),IF({b}=0,1,{power}))"

    def _lambertw(self, x: str) -> str:
        """Excel has no Lambert W: a first guess and steps of Halley's iteration, a cell each."""
        root, log = f"SQRT(2*(EXP(1)*{x}+1))", f"LN(1+{x})"
        near_branch = f"-1+{root}*(1-{root}*(1/3-{root}*11/72))"
        w = self._store(f"IF({x}<-0.25,{near_branch},{log}*(1-LN(1+{log})/(2+{log})))")
        for _ in range(_HALLEY_STEPS):
            residual = f"({w}-{x}*EXP(-{w}))"
            w = self._store(f"IF({w}<-0.9999,{w},{w}-{residual}/({w}+1-({w}+2)*{residual}/(2*{w}+2)))")
        return w


def cell_formula(text: str) -> str:
    """`text` as a cell's formula, if Excel can hold it."""
    nesting = max(accumulate((char == "(") - (char == ")") for char in text))
    if len(text) >= MAX_LENGTH or nesting > MAX_NESTING:
        raise InputError(
            f"a cell would need {len(text):,} characters and {nesting} levels of brackets, and Excel allows "
            f"{MAX_LENGTH:,} and {MAX_NESTING}: use a shorter formula, or export to python or c"
        )
    return f"={text}"
