"""The formula reader. It never runs its input."""

import math
import re
from typing import NamedTuple, NoReturn

from mdp_sr.formula.expression import Formula, call, name, number
from mdp_sr.formula.logic import truth
from mdp_sr.formula.operators import ALL_OPERATORS, BINDERS, COMPARISONS, PRECEDENCE
from mdp_sr.runtime import InputError

MAX_LENGTH = 10_000
MAX_STORED = 100_000
"""In a policy file, where a derived rule holds all its cases."""
MAX_DEPTH = 120

_TOKEN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)|(?P<name>[^\W\d]\w*'?)|"
    r"(?P<sign>\*\*|[<>=!]=|\S)"
)
_BINARY = {o.symbol: key for key, o in ALL_OPERATORS.items() if o.symbol and o.arity == 2} | {"^": "pow"}
_FUNCTIONS = [key for key, operator in ALL_OPERATORS.items() if not operator.symbol and key != "defined"]
_TYPOGRAPHIC = str.maketrans("\N{MINUS SIGN}\N{MULTIPLICATION SIGN}\N{PRIME}", "-*'")


class _Token(NamedTuple):
    kind: str
    text: str
    position: int


def parse(text: str | Formula, *, most: int = MAX_LENGTH) -> Formula:
    """Read a formula in Python's syntax, without running it.

    Parameters
    ----------
    text : str or Formula
        `^`, `ln`, `lambda` and a prime (`v'` for `v_next`) are accepted too.
    most : int, default 10,000
        The most characters to accept.

    Returns
    -------
    Formula

    Examples
    --------
    >>> mdp_sr.parse("(lambda/mu)^2")
    Formula('(lam/mu)**2')
    """
    if isinstance(text, Formula):
        return text
    if not isinstance(text, str):
        raise InputError(f"a formula must be text such as 'mu - lam', got {text!r:.60}")
    if len(text) > most:
        raise InputError(f"the formula has {len(text):,} characters: shorten it to {most:,} or fewer")
    return _Reader(text).read()


class _Reader:
    """Precedence climbing. Each rule returns a formula and its depth."""

    def __init__(self, text: str) -> None:
        self.text = text
        found = _TOKEN.finditer(text.translate(_TYPOGRAPHIC))
        self.tokens = [_Token(str(match.lastgroup), match.group(), match.start()) for match in found]
        self.tokens.append(_Token("end", "", len(text)))
        self.tokens.reverse()

    def read(self) -> Formula:
        formula, _ = self.expression(0, 0)
        self.expect("", "an operator (+ - * / **)")
        return formula

    def expression(self, least_precedence: int, nesting: int) -> tuple[Formula, int]:
        self.check_depth(nesting // 2)  # An operator and its brackets nest twice for one level of the tree.
        left, depth = self.operand(nesting + 1)
        compared = None
        while (op := _BINARY.get(self.tokens[-1].text)) and PRECEDENCE[op] >= least_precedence:
            self.tokens.pop()
            right_precedence = PRECEDENCE["neg"] if op == "pow" else PRECEDENCE[op] + 1
            right, right_depth = self.expression(right_precedence, nesting + 1)
            if op in COMPARISONS and compared is not None:  # As in 0 < n < B.
                left = call("and", left, call(op, compared, right))
            else:
                left = call(op, *map(truth, (left, right))) if op in ("and", "or") else call(op, left, right)
            compared = right if op in COMPARISONS else None
            depth = self.check_depth(max(depth, right_depth) + 1)
        return left, depth

    def operand(self, nesting: int) -> tuple[Formula, int]:
        token = self.tokens.pop()
        if token.kind == "number":
            if not math.isfinite(float(token.text)):
                self.fail(token, "a number below 1e308")
            return number(float(token.text)), 1
        if token.text == "not":
            operand, depth = self.expression(PRECEDENCE["not"], nesting)
            return call("not", truth(operand)), self.check_depth(depth + 1)
        if token.kind == "name":
            return self.function(token, nesting) if self.tokens[-1].text == "(" else (self.variable(token), 1)
        if token.text == "(":
            inner = self.expression(0, nesting)
            self.expect(")", "')'")
            return inner
        if token.text not in ("+", "-"):
            self.fail(token, "a number, a name or '('")
        literal = self.tokens[-1].kind == "number"
        operand, depth = self.expression(PRECEDENCE["neg"], nesting)
        if token.text == "+":
            return operand, depth
        if literal and operand.op == "number":
            return number(-operand.value), 1
        return call("neg", operand), self.check_depth(depth + 1)

    def variable(self, token: _Token) -> Formula:
        stem = token.text.removesuffix("'")
        if not stem.isidentifier():
            self.fail(token, "a name of letters, digits and underscores")
        return name(("lam" if stem == "lambda" else stem) + ("_next" if stem != token.text else ""))

    def function(self, token: _Token, nesting: int) -> tuple[Formula, int]:
        op = "log" if token.text.lower() == "ln" else token.text.lower()
        if op not in _FUNCTIONS:
            self.fail(token, f"'*' before '(', or one of the functions {', '.join(_FUNCTIONS)}")
        arity = ALL_OPERATORS[op].arity
        usage = f"as in {op}({', '.join('abcdef'[: arity or 3])})"
        self.tokens.pop()
        arguments = [self.expression(0, nesting)]
        while len(arguments) < (arity or 2) or (not arity and self.tokens[-1].text == ","):
            self.expect(",", f"',' {usage}")
            arguments.append(self.expression(0, nesting))
        self.expect(")", f"')' {usage}")
        formulas, depths = zip(*arguments, strict=True)
        if op == "where":
            formulas = (truth(formulas[0]), *formulas[1:])
        if op in BINDERS and formulas[0].op != "name":
            self.fail(token, f"a name for its own variable, {usage}")
        if op in BINDERS and any(formula.totals for formula in formulas):
            self.fail(token, "no sum over the queues inside it")
        return call(op, *formulas), self.check_depth(max(depths) + 1)

    def check_depth(self, depth: int) -> int:
        if depth > MAX_DEPTH:
            raise InputError(f"the formula is nested more than {MAX_DEPTH} levels deep: use a shorter one")
        return depth

    def expect(self, text: str, wanted: str) -> None:
        token = self.tokens.pop()
        if token.text != text:
            self.fail(token, wanted)

    def fail(self, token: _Token, wanted: str) -> NoReturn:
        found = "the end" if token.kind == "end" else repr(token.text[:30])
        shown = self.text if len(self.text) <= 80 else self.text[:77] + "..."
        hint = " (write decimals with a point)" if token.text == "," else ""
        raise InputError(
            f"cannot read the formula {shown!r}: found {found} at character {token.position + 1}, "
            f"expected {wanted}{hint}"
        )
