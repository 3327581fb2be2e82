"""`decide` among queues, and each export of it, against the solver's table and against plain loops."""

import ctypes
import json
import math
import re
import subprocess
import warnings
from dataclasses import replace

import numpy as np
import openpyxl
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

from mdp_sr import InputError, MdpSrWarning, ThresholdPolicy, export, load_policy
from mdp_sr.forms.controls import Controls
from mdp_sr.formula.names import one_line
from mdp_sr.solver.space import first_truncation
from tests.analysis import test_export_sheet
from tests.analysis.queue_models import ODD, Farm, farm

FARM = {"lam": 1.5, "mu": [2.5, 1, 1.25], "value": [2, 3, 1]}
CLASSES = {"lam": [0.3, 0.2, 0.1], "mu": [1, 2, 1.5], "c": [3, 1.5, 2], "theta": [0.5, 0.1, 0.3]}
TOKEN = re.compile(r'"(?:[^"]|"")*"|' + test_export_sheet.TOKEN.pattern)


def stored(policy, folder):
    """As its file alone gives it, even if the model is built in."""
    policy.save(path := folder / "policy.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"model": "user:Mine"}))
    return load_policy(path)


def costed(policy, parameters):
    """Some states as [state, queue], and the solver's choice in each, away from the truncation."""
    instance = policy.load_model()(**parameters)
    controls = Controls(instance, first_truncation(instance))
    table = controls.decisions(controls.levels_of(policy.expanded, policy.rounding))
    problem, values, (form,) = controls.problem, controls.space.values, controls.forms.values()
    inside = np.flatnonzero(~problem.blocked)
    states = {
        name: np.column_stack([values[f"{name}[{i}]"] for i in instance.queues])[inside]
        if variable.each
        else values[name][inside]
        for name, variable in type(instance).variables.items()
    }
    return states, [(problem.names[o], problem.arguments[o]) for o in table[form.decision, inside]]


def pairs(choice):
    return list(zip(choice.action, choice.argument.tolist(), strict=True))


class Python:
    def __init__(self, policy):
        self.names = {}
        exec(export(policy, "python").encode(), self.names)

    def __call__(self, function, point):
        try:
            return self.names[function](**point)
        except ValueError:
            return None


class C:
    def __init__(self, policy, folder, standard="c99"):
        self.text, path = export(policy, "c"), folder / "policy.so"
        flags = [
            "-pedantic",
            "-Wall",
            "-Wextra",
            "-Wshadow",
            "-Werror",
            "-shared",
            "-fPIC",
            "-ffp-contract=off",
        ]
        language = "c++" if "+" in standard else "c"
        command = ["cc", f"-std={standard}", *flags, "-x", language, "-", "-o", path, "-lm"]
        subprocess.run(command, input=self.text.encode(), check=True)
        self.library = ctypes.CDLL(str(path))

    def __call__(self, function, point):
        name, declared = re.search(rf"^int (\w+_{function})\(int queues(.*)\)$", self.text, re.M).groups()
        count = max(map(np.size, point.values()))
        result, arguments = (ctypes.c_double * count)(), []
        for key, is_list in re.findall(r"double \*?([a-z]+)_?(\[\])?", declared):
            if key in ("values", "argument"):
                arguments.append(result)
            else:
                column = np.broadcast_to(point[key], count)
                arguments.append(
                    (ctypes.c_double * count)(*column) if is_list else ctypes.c_double(point[key])
                )
        status = getattr(self.library, name)(count, *arguments)
        if function == "in_tested_range" or status < 0:
            return None if status < 0 else bool(status)
        if function == "index":
            return list(result)
        name_of = getattr(self.library, name.replace("decide", "action_name"))
        name_of.restype = ctypes.c_char_p
        return name_of(status).decode(), None if math.isnan(result[0]) else result[0]


class Sheet(test_export_sheet.Spreadsheet):
    """With the inputs filled in, and the last row copied down as far as the queues go."""

    def __init__(self, text, point):
        self.rows, self.known = [line.split("\t") for line in text.splitlines()], {}
        count, head = max(map(np.size, point.values())), [row[0] for row in self.rows].index("queue")
        while len(self.rows) <= head + count:
            moved = (re.sub(r"(?<![$\w])([A-Z])(\d+)", self.next_row, cell) for cell in self.rows[-1])
            self.rows.append(list(moved))
        for key, value in (point | {"queues": count}).items():
            if f"input {key}" in self.rows[head]:
                for row, own in zip(self.rows[head + 1 :], np.broadcast_to(value, count), strict=False):
                    row[self.rows[head].index(f"input {key}")] = str(own)
            for row in (row for row in self.rows if row[0] == f"input {key}"):
                row[1] = str(value)

    @staticmethod
    def next_row(cell):
        return f"{cell[1]}{int(cell[2]) + 1}"

    def cell(self, reference):
        if ":" in reference:
            first, last = (int(end[1:]) for end in reference.split(":"))
            return super().cell(f"{reference[0]}{first}:{reference[0]}{min(last, len(self.rows))}")
        text = self.rows[int(reference[1:]) - 1][ord(reference[0]) - ord("A")]
        if text.startswith("=") and reference not in self.known:
            self.known[reference] = self.read(TOKEN.findall(text[1:].replace("$", "") + ")")[::-1])()
        return super().cell(reference)

    def operand(self, tokens):
        if tokens[-1] == "SUM(":
            tokens.pop()
            cells, _ = tokens.pop(), tokens.pop()
            return lambda: sum(test_export_sheet.numbers_in([self.cell(cells)]))
        if tokens[-1] == "MATCH(":  # The base class counts positions from 0.
            position = super().operand(tokens)
            return lambda: position() + 1
        return super().operand(tokens)

    def choice(self):
        action, argument = self.shown("A1"), self.shown("A2")
        return action and (action[1:-1].replace('""', '"'), None if argument == '""' else argument)


@pytest.mark.parametrize(
    ("model", "formula", "parameters"),
    [
        ("dispatch", "(n + 1)/mu", {"lam": 3.5, "mu": [4, 2, 1]}),
        ("dispatch", "(n + 1 - rho)/mu + n/sum(n + 1)", {"lam": 2, "mu": [1, 3]}),
        ("scheduling", "c*mu", CLASSES),
        ("scheduling", "c*mu*log(n)/sum(theta*n/sum(mu))", CLASSES),
        (Farm, "mu/value - load*(1 + allowed) + best", FARM),
    ],
)
def test_every_target_makes_the_choices_that_are_costed(model, formula, parameters, tmp_path):
    policy = ThresholdPolicy.from_formula(model, formula)
    states, expected = costed(policy, parameters)
    alone = stored(policy, tmp_path)
    assert not alone.has_model
    assert pairs(alone.decide(parameters | states)) == expected
    assert model is not Farm or {action for action, _ in expected} == {"send", "park", ODD}
    python, c, sheet = Python(alone), C(alone, tmp_path), export(alone, "excel")
    for row, choice in enumerate(expected):
        point = parameters | {name: values[row].tolist() for name, values in states.items()}
        assert python("decide", point) == c("decide", point) == choice
        if row % 29 == 0 or row == expected.index(choice):
            assert alone.decide(**point) == choice
            assert Sheet(sheet, point).choice() == (one_line(choice[0]), choice[1])


@pytest.fixture(scope="module")
def targets(tmp_path_factory):
    policy = ThresholdPolicy.from_formula("scheduling", "c*mu/sqrt(theta) - n/sum(n*c + 1) + rho/mu")
    policy = replace(policy, ranges={"rho": (0, 40), "mu*sum(1)/sum(mu)": (0.4, 1.7), "n": (0, 2)})
    return policy, Python(policy), C(policy, tmp_path_factory.mktemp("c")), export(policy, "excel")


@settings(max_examples=25)
@given(st.sampled_from([2, 3, 7, 30, 33, 1000]), st.integers(0, 2**32 - 1), st.sampled_from([0, 1, 2, 3]))
def test_any_number_of_queues_against_a_loop(targets, count, seed, most):
    (policy, python, c, sheet), rng = targets, np.random.default_rng(seed)
    # So few values give exact ties. An index is undefined where theta is 0.
    point = {key: rng.choice([0.5, 1.1, 2], count).tolist() for key in ("lam", "mu", "c", "theta")}
    point["n"] = rng.integers(most + 1, size=count).tolist()
    point["theta"][0] *= seed % 2
    rows = list(zip(*point.values(), strict=True))
    rho, total = math.fsum(lam / mu for lam, mu, *_ in rows), math.fsum(n * k + 1 for _, _, k, _, n in rows)
    indices = [
        k * mu / theta**0.5 - n / total + rho / mu if theta else math.nan for _, mu, k, theta, n in rows
    ]
    waiting = [queue for queue in range(count) if point["n"][queue]]
    choice = ("serve", max(waiting, key=indices.__getitem__)) if waiting else ("idle", None)
    if len(waiting) > 1 and math.isnan(indices[waiting[0]]):
        choice = None
    shares = np.array(point["mu"]) / np.mean(point["mu"])
    tested = rho <= 40 and 0.4 <= shares.min() <= shares.max() <= 1.7 and max(point["n"]) <= 2

    with warnings.catch_warnings(record=True, action="always") as caught:
        values = policy.predict(point).values["index"]
    assert any("tested range" in str(warning.message) for warning in caught) != tested
    np.testing.assert_allclose(values, indices, rtol=1e-12)
    for target in (python, c):
        np.testing.assert_array_equal(target("index", point), values)
        assert (target("decide", point), target("in_tested_range", point)) == (choice, tested)
    if count < 100:
        cells = Sheet(sheet, point)
        assert (cells.choice(), cells.shown("in the tested range")) == (choice, tested)
    with warnings.catch_warnings(action="ignore"):
        if choice:
            assert policy.decide(point) == choice
        else:
            with pytest.raises(InputError, match=r"index is undefined at .*theta=0,"):
                policy.decide(point)


@pytest.mark.parametrize("wrong", [{"mu": [1, -2]}, {"n": [1, 0.5]}, {"n": [-1, 1]}, {"c": [1, math.inf]}])
def test_every_target_refuses_what_is_not_valid(targets, wrong):
    policy, python, c, sheet = targets
    point = {"lam": [1, 1], "mu": [1, 2], "c": [1, 1], "theta": [1, 1], "n": [1, 1]} | wrong
    for function in ("index", "decide"):
        assert python(function, point) is c(function, point) is None
    assert "c" in wrong or Sheet(sheet, point).choice() is None
    with pytest.raises(InputError, match=f"{next(iter(wrong))} must be"):
        policy.decide(point)


def test_a_sheet_with_too_few_rows_gives_no_answer(targets):
    cells = Sheet(targets[-1], {"lam": 1, "mu": 1, "c": 1, "theta": 1, "n": [1] * 30})
    next(row for row in cells.rows if row[0] == "input queues")[1] = "31"
    assert cells.choice() is None


@pytest.mark.parametrize(
    ("takes", "text"),
    [
        (lambda self, s, i: s.n[i] * len(self.queues) <= sum(s.n), "n*sum(1) <= sum(n)"),
        (lambda self, s, i: 1 + sum(s.n) - s.n[i] > self.lam, "1 + sum(n) - n > lam"),
        (
            lambda self, s, i: sum((n / mu for n, mu in zip(s.n, self.mu, strict=True)), 2) < np.sum(self.mu),
            "2 + sum(n/mu) < sum(mu)",
        ),
        (lambda self, s, i: (s.n[i] + 1) % 2 == 1, "mod(n + 1, 2) == 1"),
        (
            lambda self, s, i: s.n[i] < 1 if self.mu[i] > 2 else s.n[i] < 2,
            "n < 2",
        ),
        (lambda self, s, i: s.n[i] < math.sqrt(self.mu[i]), "n < sqrt(mu)"),
    ],
)
def test_conditions_are_written_in_totals(takes, text, tmp_path):
    policy = ThresholdPolicy.from_formula(farm(takes), "mu - n")
    alone, (states, expected) = stored(policy, tmp_path), costed(policy, FARM)
    assert str(alone.decisions[0].offers[1].allowed).endswith(f"n < value and {text}")
    assert pairs(alone.decide(FARM | states)) == expected


@pytest.mark.parametrize(
    "takes",
    [
        lambda self, s, i: s.n[i] <= i,
        lambda self, s, i: s.n[i] <= s.n[0],
        lambda self, s, i: s.n[i] == np.min(s.n, axis=0),
        lambda self, s, i: sum(s.n[j] < s.n[i] for j in self.queues) == 0,
        lambda self, s, i: sum(s.n) < sum(1 for _ in self.queues),
    ],
)
def test_the_model_is_asked_where_queues_have_no_common_condition(takes, tmp_path):
    policy = ThresholdPolicy.from_formula(farm(takes), "mu - n")
    alone, (states, expected) = stored(policy, tmp_path), costed(policy, FARM)
    assert pairs(policy.decide(FARM | states)) == expected
    with pytest.raises(InputError, match="so decide needs the model"):
        alone.decide(FARM | states)
    point = FARM | {"n": [1, 0, 1]}
    assert Python(alone)("index", point) == [1.5, 1, 0.25]
    assert Python(alone)("decide", point) is None
    assert all("could not be written" in export(alone, target) for target in ("python", "c", "excel"))


def test_the_model_is_asked_about_many_queues_and_instances():
    policy = ThresholdPolicy.from_formula(farm(lambda self, s, i: s.n[i] >= s.n[i - 1]), "mu")
    mu, n = np.array([np.linspace(1, 2, 200), np.linspace(2, 1, 200)]), np.zeros(200)
    n[[198, 199]] = 2, 1
    choice = policy.decide(lam=1, mu=mu, n=n, best="up", allowed="open")
    assert choice.argument.tolist() == [197, 1]


def test_a_branch_that_resists_limits_what_the_file_knows(tmp_path):
    model = farm(lambda self, s, i: s.n[i] < [1][self.lam < 0] if self.lam > 50 else s.n[i] < 2)
    policy, point = (
        ThresholdPolicy.from_formula(model, "mu"),
        FARM | {"n": [1, 0, 0], "best": 0, "allowed": 0},
    )
    alone, beyond = stored(policy, tmp_path), point | {"lam": 60}
    python, c, sheet = Python(alone), C(alone, tmp_path), export(alone, "excel")
    assert alone.decide(point) == python("decide", point) == c("decide", point) == ("send", 0)
    assert python("decide", beyond) is c("decide", beyond) is Sheet(sheet, beyond).choice() is None
    assert policy.decide(beyond) == ("send", 2)
    with pytest.raises(InputError, match="known only where lam <= 50"):
        alone.decide(beyond)


def test_what_decide_takes():
    policy = ThresholdPolicy.from_formula("dispatch", "(n + 1)/mu")
    assert policy.decide("arrival", mu=2, n=[1, 0, 0]) == ("join", 1)
    assert policy.decide(mu=[2, 1], n=np.zeros((4, 5, 2))).argument.shape == (4, 5)
    for values, message in [
        ({"mu": [4, 2]}, "decide needs n"),
        ({"mu": 4, "n": 0}, "two or more queues"),
        ({"mu": [4, 2], "n": [0, 1, 0]}, "different shapes"),
        ({"mu": [[4, 2], [1]], "n": 0}, "lists of numbers of one length"),
    ]:
        with pytest.raises(InputError, match=message):
            policy.decide(**values)
    with pytest.raises(InputError, match="two or more queues"):
        ThresholdPolicy.from_formula("dispatch", "rho").predict(lam=1, mu=2, n=0)


@pytest.mark.parametrize(
    "change", [{"allowed": "sum(secret) > 0"}, {"allowed": "_argument > 0"}, {"each": False}]
)
def test_a_file_with_another_decision_is_refused(change, tmp_path):
    ThresholdPolicy.from_formula("scheduling", "c*mu").save(path := tmp_path / "policy.json")
    content = json.loads(path.read_text())
    content["decisions"][0]["offers"][1] |= change
    path.write_text(json.dumps(content))
    with pytest.raises(InputError, match="make the policy again"):
        load_policy(path)


def test_predict_prints_each_index_and_the_action(run):
    rule = ("predict", "scheduling", "--formula", "c*mu/n", "c=3,1,2", "mu=1,2,1/2")
    with pytest.warns(MdpSrWarning, match="a queue has no index"):
        ThresholdPolicy.from_formula("scheduling", "c*mu/n").predict(c=1, mu=1, n=[0, 1])
    status, text = run(*rule, "n=0,4,1")
    assert (status, " ".join(text.split()[2:])) == (0, "0 undefined 1 0.5 2 1 action: serve 2")
    answer = run(*rule, "n=2,1,1", "--json")[1]
    assert (answer["values"], answer["action"], answer["argument"]) == ({"index": [1.5, 2, 1]}, "serve", 1)
    assert "index at n=2" in run(*rule)[1]
    assert run("predict", "dispatch", "--formula", "n", "lam=1,5", "n=1,2")[0] == 2
    assert run("models", "dispatch", "--json")[1]["details"]["dispatch"]["each"] == ["mu", "n"]


def test_sympy_has_real_sums():
    policy = ThresholdPolicy.from_formula("dispatch", "(n + rho)/mu + sum(n*mu/sum(mu)) + sum(lam)")
    symbolic = export(replace(policy, ranges={"rho": (0.2, 0.8)}), "sympy")

    def at(expression, lam):
        names = symbolic.symbols
        written = expression.subs({names["queues"]: 3, names["queue"]: 1}).doit().subs(names["lam"], lam)
        lists = {"mu": [4, 2, 1], "n": [0, 3, 5]}
        return written.subs({sympy.IndexedBase(k)[i]: v[i] for k, v in lists.items() for i in range(3)})

    assert float(at(symbolic.values["index"], 3.5)) == pytest.approx(3.5 / 2 + 11 / 7 + 10.5)
    assert at(symbolic.tested, 3.5)
    assert not at(symbolic.tested, 6)


def test_latex_has_subscripts_and_sums():
    text = export(ThresholdPolicy.from_formula(Farm, "load/sum(load*sum(n + 1)) + rho"), "latex")
    assert r"\operatorname*{arg\,max}_{i \,:\, n_{i} < \mathrm{value}_{i} \land" in text
    assert r"\frac{\mathrm{load}_{i}}{\sum_{j} \mathrm{load}_{j} \, \left( \sum_{k} \left( n_{k} + 1" in text
    assert r"\mathrm{load}_{i} &= \frac{n_{i}}{\mu_{i}}" in text
    assert r"\rho &= \frac{\lambda}{\sum_{j} \mu_{j}}" in text


def test_users_text_stays_text(tmp_path):
    policy = ThresholdPolicy.from_formula(Farm, "mu/value")
    C(policy, tmp_path, "c++17")
    export(policy, "excel", out=tmp_path / "rule.xlsx")
    cells = [cell for row in openpyxl.load_workbook(tmp_path / "rule.xlsx").active.rows for cell in row]
    assert {cell.data_type for cell in cells if "=room" in str(cell.value)} == {"s"}
