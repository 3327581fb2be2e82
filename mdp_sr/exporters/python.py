"""A policy as a Python module that needs only the standard library."""

import keyword
from collections.abc import Iterable

from mdp_sr.exporters import outline
from mdp_sr.exporters.code import PYTHON_HELPERS, PythonWriter, helpers_for
from mdp_sr.exporters.outline import Input
from mdp_sr.formula.names import distinct_names, python_identifier
from mdp_sr.policy import Policy
from mdp_sr.policy.ranking import Ranking

_CHECKED = """\
def _checked(name, value, above=-math.inf, at_least=-math.inf, at_most=math.inf, below=math.inf, whole=False):
    value = float(value)
    if not (above < value < below and at_least <= value <= at_most) or (whole and value % 1):
        raise ValueError(f"{name} = {value} is not a valid value")
    return value"""
_THRESHOLD = """\
def _threshold(value, low=-math.inf, high=math.inf):
    level = min(max({rounded}, low), high)
    return int(min(max(level, -(2**62)), 2**62))"""
_WITHIN = """\
def _within(value, low, high):
    return low - 1e-9 * abs(low) <= value <= high + 1e-9 * abs(high)"""
_HELPERS = PYTHON_HELPERS | {"_checked": _CHECKED, "_within": _WITHIN, "_threshold": _THRESHOLD}
_RESERVED = {*keyword.kwlist, *_HELPERS, "__debug__", "in_tested_range", "ArithmeticError", "ValueError"}
_RESERVED |= {"math", "abs", "float", "int", "min", "max", "range"}
_CHOICE_NAMES = {
    "ACTIONS",
    "index",
    "indices",
    "action",
    "random",
    "rng",
    "enumerate",
    "zip",
    "_k",
    "_action",
}


def module(policy: Policy) -> str:
    return _Module(policy).text()


class _Module:
    def __init__(self, policy: Policy) -> None:
        self.policy, self.signature = policy, policy.signature
        reserved = _RESERVED.union(*(_CHOICE_NAMES for _ in self.signature.rankings))
        inputs = [*self.signature.names, *outline.per_action(policy)]
        self.names = distinct_names(inputs, python_identifier, reserved.__contains__)
        self.writer = PythonWriter(self.names)
        self.head = ["import math"]

    def text(self) -> str:
        public = distinct_names(self.signature.outputs, python_identifier, _RESERVED.__contains__)
        taken = {*self.names.values(), *public.values(), *_RESERVED}
        reals = distinct_names([f"{name}_value" for name in public.values()], str, taken.__contains__)
        functions = []
        for key, name in public.items():
            functions += self._level(key, name, reals[f"{name}_value"])
        for ranking in self.signature.rankings:
            functions += self._choice(ranking)
        if self.policy.ranges:
            functions.append(self._in_range())
        rounded = "math.ceil(value)" if self.policy.rounding == "up" else "math.floor(value + 0.5)"
        helpers = _HELPERS | {"_threshold": _THRESHOLD.format(rounded=rounded)}
        # Python reads an encoding from a comment on the first two lines, so users' text starts on the third.
        top = ['"""Made by mdp-sr. It needs only the standard library."""', ""]
        top += [*(f"# {note}" for note in outline.code_notes(self.policy)), "", *self.head]
        return "\n\n\n".join(["\n".join(top), *functions, *helpers_for("\n".join(functions), helpers)]) + "\n"

    def _level(self, key: str, name: str, real_name: str) -> list[str]:
        inputs, output = outline.arguments_of(self.policy, key), self.signature.outputs[key]
        arguments, ends = self._arguments(inputs), {"max": "low", "min": "high"}
        limits = "".join(f", {ends[op]}={self.writer.checked(end)}" for op, end in output.limits.items())
        undefined = f'raise ValueError("the formula for {name} is undefined at these values") from error'
        return [
            _function(
                f"{name}({arguments})",
                "The threshold. Raises ValueError if an input is not valid or the formula is undefined.",
                f"return _threshold({real_name}({self._passed(item.name for item in inputs)}){limits})",
            ),
            _function(
                f"{real_name}({arguments})",
                "The value of the formula, before rounding and limits.",
                *self._value(key, f" as error:\n        {undefined}"),
            ),
        ]

    def _choice(self, ranking: Ranking) -> list[str]:
        rows = (dict(zip(ranking.actions, row, strict=True)) for row in ranking.choices.T.tolist())
        self.head += ["import random", "", "ACTIONS = [", *(f"    {row!r}," for row in rows), "]"]
        names, inputs = self.names, outline.arguments_of(self.policy, ranking.key)
        states, actions, ahead = ranking.used_by(self.policy.formulas[ranking.key])
        arguments = self._arguments([item for item in inputs if item.name not in actions])
        each = [f"{names[name]}={names[name]}" for name in states]
        each += [f"{names[name]}=_action[{name!r}]" for name in actions]
        each += [f"{names[name]}={names[name]}[_k]" for name in ahead]
        indices = f"indices({self._passed([*states, *ahead])})"
        return [
            _function(
                f"action({arguments}, rng=random)",
                "The action to take, as a row of ACTIONS. `rng` breaks ties.",
                f"ranks = [-math.inf if math.isnan(value) else value for value in {indices}]",
                "best = max(ranks)",
                "return rng.choice([row for row, rank in zip(ACTIONS, ranks) if rank == best])",
            ),
            _function(
                f"indices({arguments})",
                "The index of each of ACTIONS."
                + " Each lookahead argument is a sequence over ACTIONS." * bool(ahead),
                f"return [index({', '.join(each)}) for _k, _action in enumerate(ACTIONS)]",
            ),
            _function(
                f"index({self._arguments(inputs, ranking.actions)})",
                "The index of one action; NaN where it is undefined.",
                *self._value(ranking.key, ":\n        return math.nan"),
            ),
        ]

    def _value(self, key: str, if_undefined: str) -> list[str]:
        formula, writer = self.policy.formulas[key], self.writer
        features = self.signature.features_in([formula])
        return [
            *map(self._check, outline.arguments_of(self.policy, key)),
            "try:",
            *(f"    {self.names[used]} = {writer.checked(feature)}" for used, feature in features.items()),
            f"    return {writer.checked(formula)}",
            f"except (ArithmeticError, ValueError){if_undefined}",
        ]

    def _in_range(self) -> str:
        ranges = outline.tested_ranges(self.policy)
        tests = [
            f"_within({self.writer.text(quantity)}, {low!r}, {high!r})" for quantity, low, high in ranges
        ]
        return _function(
            f"in_tested_range({self._arguments(outline.range_inputs(self.policy))})",
            "Whether the policy was tested at such values.",
            "try:",
            "    return (",
            "        " + "\n            and ".join(tests),
            "    )",
            "except (ArithmeticError, ValueError):",
            "    return False",
        )

    def _arguments(self, needed: list[Input], also: Iterable[str] = ()) -> str:
        """Every function takes the same names, so that one set of values serves them all."""
        signature, required = self.signature, [item.name for item in needed if item.default is None]
        over = [name for output in signature.outputs.values() for name in output.over]
        accepted = outline.declared(signature, [*signature.parameters, *over])
        accepted += [outline.input_of(signature, name) for name in also]
        listed = [self.names[name] for name in required]
        listed += [
            f"{self.names[item.name]}={item.default!r}" for item in accepted if item.name not in required
        ]
        return ", ".join(["*", *listed]) if listed else ""

    def _passed(self, names: Iterable[str]) -> str:
        return ", ".join(f"{self.names[name]}={self.names[name]}" for name in names)

    def _check(self, item: Input) -> str:
        name = value = self.names[item.name]
        if item.modes:
            value = f"{ {mode: position for position, mode in enumerate(item.modes)}!r}.get({name}, {name})"
        bounds = "".join(f", {side}={self.writer.text(bound)}" for side, bound in item.bounds.items())
        return f'{name} = _checked("{name}", {value}{bounds}{", whole=True" if item.whole else ""})'


def _function(head: str, docstring: str, *body: str) -> str:
    return "\n    ".join([f"def {head}:", f'"""{docstring}"""', *body])
