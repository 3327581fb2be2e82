"""Exported cells against `predict`, through a small spreadsheet that follows Excel's rules."""

import math
import operator
import re
from dataclasses import replace

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import lambertw

from mdp_sr import DirectPolicy, IndexPolicy, InputError, Parameter, ThresholdPolicy, export, load_model
from mdp_sr.formula import OPERATORS, call, name, number
from mdp_sr.policy import Signature

TOKEN = re.compile(r'"[^"]*"|[A-Z]+\d+(?::[A-Z]+\d+)?|[A-Z]+\(|[\d.]+(?:E[+-]\d+)?|<>|<=|>=|\S')


def power(base, exponent):
    if base == exponent == 0:
        raise ValueError("#NUM!")
    if base and exponent * math.log(abs(base)) < -708:
        raise ValueError("LibreOffice's #NUM! for an underflow")
    odd_root = base < 0 and exponent and abs(1 / exponent) % 2 == 1
    return -math.pow(-base, exponent) if odd_root else math.pow(base, exponent)


def numbers_in(values):
    flat = (item for value in values for item in (value if isinstance(value, list) else [value]))
    return [item for item in flat if isinstance(item, int | float)]


# Loosest first. All group from the left, and negation binds tighter than any.
LEVELS = [
    {
        "=": operator.eq,
        "<>": operator.ne,
        "<": operator.lt,
        ">": operator.gt,
        "<=": operator.le,
        ">=": operator.ge,
    },
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": operator.truediv},
    {"^": power},
]
FUNCTIONS = {
    **{"SQRT": math.sqrt, "LN": math.log, "EXP": math.exp, "ABS": abs, "POWER": power, "INT": math.floor},
    **{"MIN": lambda *v: min(numbers_in(v)), "MAX": lambda *v: max(numbers_in(v), default=0)},
    **{"AND": lambda *v: all(v), "OR": lambda *v: any(v), "COUNT": lambda *v: len(numbers_in(v))},
    **{"TRUE": lambda: True, "FALSE": lambda: False, "NA": lambda: math.nan, "RAND": lambda: 0.5},
    **{
        "ISNUMBER": lambda v: v is not None,
        "MATCH": lambda v, cells, _: cells.index(v),
        "INDEX": operator.getitem,
    },
}


class Spreadsheet:
    """An error value is an exception."""

    def __init__(self, policy, **inputs):
        self.rows = [line.split("\t") for line in export(policy, "excel").splitlines()]
        self.known = {}
        for row in self.rows:
            if (key := row[0].removeprefix("input ")) in inputs:
                row[1] = str(inputs[key])

    def shown(self, label):
        """The value in the cell of that name or beside that label; None for an error."""
        labels = {row[0]: f"B{k}" for k, row in enumerate(self.rows, 1)}
        try:
            return self.cell(labels.get(label, label))
        except (ArithmeticError, ValueError, TypeError):
            return None

    def cell(self, reference):
        if ":" in reference:
            first, last = (int(end[1:]) for end in reference.split(":"))
            return [self.cell(f"{reference[0]}{row}") for row in range(first, last + 1)]
        if reference not in self.known:
            text = self.rows[int(reference[1:]) - 1][ord(reference[0]) - ord("A")]
            formula = text.startswith("=") and self.read(TOKEN.findall(text[1:] + ")")[::-1])
            self.known[reference] = formula() if formula else float(text) if text else None
        return self.known[reference]

    def read(self, tokens, level=0):
        if level == len(LEVELS):
            return self.operand(tokens)
        left = self.read(tokens, level + 1)
        while tokens[-1] in LEVELS[level]:
            left = self.applied(LEVELS[level][tokens.pop()], [left, self.read(tokens, level + 1)])
        return left

    def operand(self, tokens):
        token = tokens.pop()
        if token == "-":
            return self.applied(operator.neg, [self.operand(tokens)])
        if not token.endswith("("):
            return lambda: (
                self.cell(token) if token[0].isalpha() else token if token[0] == '"' else float(token)
            )
        arguments = []
        while tokens[-1] != ")":
            arguments.append(self.read(tokens))
            if tokens[-1] == ",":
                tokens.pop()
        tokens.pop()
        if token == "IF(":
            return lambda: arguments[1 if arguments[0]() else 2]()
        if token == "IFERROR(":
            return lambda: self.first_that_works(*arguments)
        return arguments[0] if token == "(" else self.applied(FUNCTIONS[token[:-1]], arguments)

    def first_that_works(self, first, second):
        try:
            return first()
        except (ArithmeticError, ValueError):
            return second()

    def applied(self, function, arguments):
        def value():
            if not math.isfinite(result := function(*(argument() for argument in arguments))):
                raise ValueError("#NUM!")
            return result

        return value


def test_the_spreadsheet_has_excels_precedence(plain_policy):
    sheet = Spreadsheet(plain_policy({"T": "1"}))
    sheet.rows = [["=-2^2"], ["=2^3^2"], ["=8/4*2-1-1"]]
    assert [sheet.cell(f"A{row}") for row in (1, 2, 3)] == [4, 64, 2]


@pytest.mark.parametrize(
    ("text", "expected"),
    [("-x**2", -4), ("x**y**x", 512), ("(-x)**2", 4), ("x**-1", 0.5), ("z**z", 1), ("(-8)**(1/y)", None)],
)
def test_powers_keep_their_meaning(plain_policy, text, expected):
    assert Spreadsheet(plain_policy({"T": text}), x=2, y=3, z=0).shown("value of T") == expected


NUMBERS = [0.0, 1.0, -1.0, 0.5, 2.5, -0.3, 3.0, 1e-5, 800.0]
formulas = st.recursive(
    st.sampled_from([*map(name, "xyzxyz"), *map(number, NUMBERS)]),
    lambda inner: st.sampled_from([op for op in OPERATORS if op != "lambertw"]).flatmap(
        lambda op: st.tuples(*[inner] * OPERATORS[op].arity).map(lambda args: call(op, *args))
    ),
    max_leaves=12,
)


@settings(max_examples=300)
@given(formulas, st.fixed_dictionaries(dict.fromkeys("xyz", st.sampled_from(NUMBERS))), st.booleans())
def test_any_formula_gives_what_predict_gives(plain_policy, formula, point, up):
    policy = plain_policy({"T": formula}, rounding="up" if up else "nearest")
    sheet = Spreadsheet(policy, **point)
    if math.isnan(formula.evaluate(point)):
        assert sheet.shown("A1") is None
    else:
        result = policy.predict(point)
        assert sheet.shown("value of T") == pytest.approx(result.values["T"], rel=1e-15, abs=1e-300)
        assert sheet.shown("A1") == result.thresholds["T"] or abs(result.values["T"]) > 2**62


@pytest.mark.parametrize("x", [-0.3678, -0.36, -0.2501, -0.25, -1e-3, 0, 0.5, 3, 1e4, 1e300])
def test_lambert_w_is_supplied(plain_policy, x):
    policy = plain_policy({"T": "lambertw(x)"})
    assert Spreadsheet(policy, x=x).shown("value of T") == pytest.approx(lambertw(x).real, rel=1e-12)
    assert Spreadsheet(policy, x=-0.37).shown("A1") is None


@pytest.mark.parametrize("x", [0.5, 1, 1.3])
def test_a_crossing_is_a_run_of_cells(plain_policy, x):
    policy = plain_policy({"T": "crossing(n, 0, 1e9, geometric(x, n + 2, 2) - 40)"})
    sheet = Spreadsheet(policy, x=x)
    for row in range(1, len(sheet.rows) + 1):  # From the top, as a spreadsheet works them out.
        if sheet.rows[row - 1][0] == "step":
            sheet.shown(f"B{row}")
    assert sheet.shown("A1") == next(
        n for n in range(99) if sum((n + 1 - j) * x**j for j in range(n + 1)) >= 40
    )
    with pytest.raises(InputError, match="cannot hold a sum over levels"):
        export(plain_policy({"T": "erlang_b(x, 3)"}), "excel")


def test_limits_defaults_inputs_and_range():
    policy = replace(ThresholdPolicy.from_formula("write-behind", "rho*x - b"), ranges={"rho": (0.1, 0.9)})
    point = {"lam": 1, "beta1": 0.5, "a": 0.75, "b": 0.25}
    assert [Spreadsheet(policy, **point, x=x).shown("A1") for x in (0, 9, 99, 101)] == [1, 7, 50, None]
    assert Spreadsheet(policy, **point).shown("A1") is None
    inside = [Spreadsheet(policy, **point | {"lam": lam}).shown("in the tested range") for lam in (1.2, 1.3)]
    assert inside == [True, False]


def test_an_index_policy_picks_the_best_defined_action():
    policy = IndexPolicy.from_formula("car", "sqrt(p*u) + (2 - s)*u")
    chosen = [Spreadsheet(policy, p=p, s=s).shown("A1") for p, s in ((0, 1), (0, 3), (-1, 1))]
    assert chosen == [4, -4, -4]


def test_a_direct_policy_is_clipped_and_zero_where_undefined():
    policy = DirectPolicy.from_formula("car", "p/s")
    chosen = [Spreadsheet(policy, p=p, s=s).shown("A1") for p, s in ((1, 2), (-9, 1), (1, 0))]
    assert chosen == [0.5, -4, 0]
    assert Spreadsheet(policy, p=1).shown("A1") is None


def test_labels_stay_text_in_a_workbook(plain_policy, tmp_path):
    policy = plain_policy({"=1+1": "x"})
    parameters = {"x": Parameter(label="=2+2\t=3+3\n=4+4")}
    policy = replace(policy, signature=replace(policy.signature, parameters=parameters))
    text = export(policy, "excel", out=tmp_path / "rule.xlsx")
    rows = openpyxl.load_workbook(tmp_path / "rule.xlsx").active.iter_rows()
    computed = [cell.value for row in rows for cell in row if cell.data_type == "f"]
    assert computed == [cell for cell in re.split("[\t\n]", text) if cell.startswith("=")]
    assert [cell[:4] for cell in computed] == ["=IF(", "=AND", "=IF("]


def test_a_formula_that_excel_cannot_hold_is_refused(plain_policy):
    with pytest.raises(InputError, match="Excel allows"):
        export(plain_policy({"T": "sqrt(" * 70 + "x" + ")" * 70}), "excel")


@pytest.mark.parametrize(("mu", "cost"), [(2, 0.5), (5, 7)])
def test_a_formula_for_the_cost_may_start_with_a_choice(mu, cost):
    signature = Signature.of_quantity(load_model("admission"), "cost")
    policy = ThresholdPolicy("admission", signature.read("where(mu < 3, 1/mu, 7)"), signature)
    assert Spreadsheet(policy, mu=mu).shown("A1") == policy.predict(mu=mu).values["cost"] == cost
