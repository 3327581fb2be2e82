"""Formulas as text in Python's syntax. Reading the text back gives the same tree."""

from mdp_sr.formula.operators import ALL_OPERATORS, ATOM, COMPARISONS, PRECEDENCE, Node


def number_text(value: float) -> str:
    """The shortest text that reads back as exactly `value`."""
    return repr(value).removesuffix(".0")


def precedence(formula: Node) -> int:
    if formula.op == "number" and number_text(formula.value).startswith("-"):
        return PRECEDENCE["neg"]
    return PRECEDENCE.get(formula.op, ATOM)


def to_text(formula: Node) -> str:
    if formula.op == "number":
        return number_text(formula.value)
    if not formula.args:
        return formula.name
    symbol = ALL_OPERATORS[formula.op].symbol
    if not symbol:
        return f"{formula.op}({', '.join(map(to_text, formula.args))})"
    level = PRECEDENCE[formula.op]
    if formula.op == "neg":
        (operand,) = formula.args
        # A bare "-2" would read back as one number.
        return "-" + _operand(operand, ATOM + 1 if operand.op == "number" else level + 1)
    if formula.op == "not":
        return f"not {_operand(formula.args[0], level)}"
    left, right = formula.args
    if formula.op == "pow":
        return f"{_operand(left, ATOM)}**{_operand(right, ATOM)}"
    gap = " " if level <= PRECEDENCE["add"] else ""
    left_level = level + 1 if formula.op in COMPARISONS else level
    return f"{_operand(left, left_level)}{gap}{symbol}{gap}{_operand(right, level + 1)}"


def _operand(formula: Node, least_precedence: int) -> str:
    text = to_text(formula)
    return text if precedence(formula) >= least_precedence else f"({text})"
