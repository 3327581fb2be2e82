"""Formulas as LaTeX, in the order in which they are written and with every digit."""

import html
import re
import unicodedata
from typing import Any

from mdp_sr.formula.names import greek_name, one_line
from mdp_sr.formula.operators import Node
from mdp_sr.formula.printer import number_text

_GREEK = re.compile(
    "alpha|beta|gamma|delta|epsilon|zeta|eta|theta|iota|kappa|lambda|mu|nu|xi|pi|rho|sigma|tau|upsilon|phi|chi|"
    "psi|omega|Gamma|Delta|Theta|Lambda|Xi|Pi|Sigma|Upsilon|Phi|Psi|Omega"
)
_FUNCTIONS = {"log": r"\ln", "exp": r"\exp", "min": r"\min", "max": r"\max", "lambertw": "W_0"}
_FUNCTIONS |= {"lambertw_lower": "W_{-1}", "erlang_b": r"\mathrm{B}", "erlang_c": r"\mathrm{C}"}
_FUNCTIONS |= {op: rf"\operatorname{{{op}}}" for op in ("trunc", "geometric", "recurrence")}
_RELATIONS = {"lt": "<", "le": r"\le", "eq": "=", "ne": r"\ne", "ge": r"\ge", "gt": ">"}
_SPECIAL = {char: f"\\{char}" for char in "#$%&_{}"} | {'"': "''"}
_SPECIAL |= {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}", "`": "{}`"}
_SPECIAL |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\N{MINUS SIGN}": "$-$"}
_SIGNS = "le ge ne approx ll gg propto in infty surd sum prod int partial lfloor rfloor lceil rceil cdot"
_SPECIAL |= {char: rf"$\{word}$" for char, word in zip("≤≥≠≈≪≫∝∈∞√∑∏∫∂⌊⌋⌈⌉⋅", _SIGNS.split(), strict=True)}
_UNTYPESET = '<div class="tex2jax_ignore mathjax_ignore">{}</div>'
"""Between two dollar signs, a notebook would take a user's text for mathematics."""
_OR, _AND, _RELATION, _SUM, _SIGNED, _PRODUCT, _FRACTION, _POWER, _ATOM = range(9)


def to_latex(formula: Node) -> str:
    return " ".join(latex_terms(formula))


def latex_terms(formula: Node) -> list[str]:
    """The terms of a sum, each after its sign: the places where a line may break."""
    if formula.op not in ("add", "sub"):
        return [_written(formula)[0]]
    left, right = formula.args
    lead = [_operand(left, _SUM)] if left.op not in ("add", "sub") else latex_terms(left)
    return [*lead, f"{'+' if formula.op == 'add' else '-'} {_operand(right, _PRODUCT)}"]


def symbol(name: str) -> str:
    r"""`beta1` as \beta_{1}, `v_next` as v', and a word upright."""
    if name.endswith("_next") and name != "_next":
        return f"{{{symbol(name.removesuffix('_next'))}}}'"
    word = "".join(char if f"_{char}".isidentifier() else "_" for char in name)
    if match := re.fullmatch(r"([^\W\d_]+)(?:_([^\W\d_]\w*)|([0-9]+))", word):
        stem, below = _word(match[1]), match[3] or _word(match[2])
        if not stem.startswith((r"\mathrm", r"\text")) or match[3]:
            return f"{stem}_{{{below}}}"
    return _word(word)


def latex_number(value: float) -> str:
    digits, _, exponent = number_text(value).partition("e")
    return rf"{digits} \times 10^{{{int(exponent)}}}" if exponent else digits


def _word(word: str) -> str:
    if not word.isascii() and any(map(greek_name, word)):
        runs = "".join(f" {greek} " if (greek := greek_name(char)) else char for char in word).split()
        spelled = list(map(_word, runs))
        return spelled[0] if len(spelled) == 1 else f"{{{' '.join(spelled)}}}"
    word = "lambda" if word == "lam" else word
    if _GREEK.fullmatch(word):
        return f"\\{word}"
    escaped = word.replace("_", r"\_")
    if not word.isascii():  # Accents and other scripts exist only in text mode.
        return rf"\text{{{escaped}}}"
    return word if len(word) == 1 else rf"\mathrm{{{escaped}}}"


def _written(node: Node) -> tuple[str, int]:
    """The text, and how tightly it binds."""
    if node.op in ("name", "bound"):
        return symbol(node.name), _ATOM
    if node.op == "number":
        text = latex_number(node.value)
        return text, _SIGNED if text.startswith("-") else _PRODUCT if " " in text else _ATOM
    first, last = node.args[0], node.args[-1]
    if node.op in _RELATIONS:
        return f"{_operand(first, _SUM)} {_RELATIONS[node.op]} {_operand(last, _SUM)}", _RELATION
    match node.op:
        case "and":
            return rf"{_operand(first, _AND)} \land {_operand(last, _AND)}", _AND
        case "or":
            return rf"{to_latex(first)} \lor {to_latex(last)}", _OR
        case "not":
            return rf"\lnot {_operand(first, _ATOM)}", _RELATION
        case "where":
            cases = rf"{to_latex(node.args[1])} & {to_latex(first)} \\ {to_latex(last)} & \text{{otherwise}}"
            return rf"\begin{{cases}} {cases} \end{{cases}}", _SUM
        case "floor" | "ceil":
            return rf"\left\l{node.op} {to_latex(first)} \right\r{node.op}", _ATOM
        case "mod":
            return rf"{_operand(first, _FRACTION)} \bmod {_operand(last, _FRACTION)}", _SUM
        case "lookup":
            return rf"\left( {', '.join(map(to_latex, node.args[1:]))} \right)_{{{to_latex(first)}}}", _POWER
        case "add" | "sub":
            return to_latex(node), _SUM
        case "neg":
            return f"-{_operand(first, _PRODUCT)}", _SIGNED
        case "mul":
            left, right = _operand(first, _SIGNED), _operand(last, _PRODUCT)
            # Side by side, 2 and 1/3 would read as a mixed number.
            dot = right[0].isdigit() or (left[-1].isdigit() and re.match(r"\\frac\{\d", right))
            sign = r" \cdot " if dot else r" \, "
            return left + sign + right, _SIGNED if left.startswith("-") else _PRODUCT
        case "div":
            return rf"\frac{{{to_latex(first)}}}{{{to_latex(last)}}}", _FRACTION
        case "inv":
            return rf"\frac{{1}}{{{to_latex(first)}}}", _FRACTION
        case "pow":
            return f"{{{_operand(first, _ATOM)}}}^{{{to_latex(last)}}}", _POWER
        case "sqrt":
            return rf"\sqrt{{{to_latex(first)}}}", _POWER
        case "subscript":  # It comes from `Subscripts`, as does the name of a sum.
            stem = to_latex(first)
            return (f"{{{stem}}}" if "_" in stem else stem) + f"_{{{node.name}}}", _ATOM
        case "sum":
            return rf"\sum_{{{node.name}}} {_operand(first, _PRODUCT)}", _SUM
        case "sum_over" | "product_over":
            sign, (low, high) = "sum" if node.op == "sum_over" else "prod", map(to_latex, node.args[1:3])
            return rf"\{sign}_{{{to_latex(first)} = {low}}}^{{{high}}} {_operand(last, _PRODUCT)}", _SUM
        case "let":
            variable, value, body = map(to_latex, node.args)
            return rf"\left[ {body} \right]_{{{variable} = {value}}}", _POWER
        case "crossing":
            among = r" \le ".join(to_latex(node.args[place]) for place in (1, 0, 2))
            return rf"\operatorname{{crossing}}_{{{among}}} \left( {to_latex(last)} \right)", _POWER
        case "abs":
            return rf"\left| {to_latex(first)} \right|", _ATOM
    return rf"{_FUNCTIONS[node.op]}\left( {', '.join(map(to_latex, node.args))} \right)", _POWER


def _operand(node: Node, least: int) -> str:
    text, binding = _written(node)
    return text if binding >= least else rf"\left( {text} \right)"


def latex_text(text: str) -> str:
    """A user's text, to be printed as it stands."""

    def escaped(char: str) -> str:
        if (shift := unicodedata.decomposition(char).partition(" ")[0]) in ("<sub>", "<super>"):
            return rf"\text{shift[1:-1]}script{{{latex_text(unicodedata.normalize('NFKC', char))}}}"
        greek = greek_name(char) or ""
        return rf"$\{greek}$" if _GREEK.fullmatch(greek) else _SPECIAL.get(char, char)

    return re.sub("-(?=-)", "-{}", "".join(map(escaped, one_line(text))))


def notebook_text(text: str) -> str:
    return _UNTYPESET.format(f"<p>{html.escape(one_line(text))}</p>")


def notebook_table(table: Any, digits: int, **options: Any) -> str:
    """Of a DataFrame. pandas escapes its cells and labels."""
    return _UNTYPESET.format(table.to_html(float_format=f"{{:.{digits}g}}".format, max_rows=60, **options))


def notebook_equation(left: str | Node, formula: Node) -> str:
    """HTML that a notebook typesets."""
    side = symbol(left) if isinstance(left, str) else to_latex(left)
    return f"<div>$${side} = {html.escape(to_latex(formula), quote=False)}$$</div>"
