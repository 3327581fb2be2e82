"""A symbol acts as a parameter's number or a state variable's array does, and records the arithmetic."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from mdp_sr.formula import Formula, call, name, number, parse
from mdp_sr.formula.logic import FALSE, all_of, any_of, compared, negated, truth, where
from mdp_sr.models.describing.runs import RUN, unknown

TRUTH, WHOLE, REAL = range(3)
TURNS = ("<first turn>", "<second turn>")
"""A loop over symbols has two turns. They must differ in nothing but this name."""


class Symbol:
    """`kind` stands for NumPy's dtype. With `words` it is a mode, and the formula is a position in them.

    It is `plain` if it would be a number of Python's own, and `varies` if it would be an array.
    """

    shape = ()

    def __init__(
        self,
        formula: Formula,
        kind: int,
        *,
        words: Sequence[str] = (),
        plain: bool = False,
        varies: bool = False,
    ) -> None:
        self.formula, self.kind, self.words = RUN.get().shared(formula), kind, tuple(words)
        self.plain, self.varies = plain, varies
        self.ends: dict[str, Formula] = {}
        """A state variable's `min` and `max`."""
        self.quotient: tuple[Formula, ...] = ()
        """Its two sides, if it divides by an array. NumPy compares that even where the divisor is 0."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Symbol:
        if (out := options.get("out", (None,))[0]) is inputs[0] and np.shape(out) == () and len(options) == 1:
            return _in_place(*inputs, what=ufunc.__name__)
        is_simple = method == "__call__" and not options
        return applied(ufunc.__name__ if is_simple else f"{ufunc.__name__}.{method}", *inputs)

    def __array_function__(self, function: Any, types: Any, inputs: Any, options: Any) -> Any:
        if function.__name__ in _FUNCTIONS:
            return _FUNCTIONS[function.__name__](*inputs, **options)
        return Symbol(unknown(f"np.{function.__name__} cannot be written as a formula"), REAL, varies=True)

    def astype(self, dtype: Any, copy: bool = True) -> Symbol:
        dtype = np.dtype(dtype)
        if dtype.kind == "b":
            return Symbol(truth(self.formula), TRUTH, varies=self.varies)
        if dtype.kind == "i" and dtype.itemsize >= 4:
            return Symbol(applied("trunc", self).formula, WHOLE, varies=self.varies)
        if dtype == np.float64 or self.kind == TRUTH:
            return Symbol(self.formula, REAL if dtype.kind == "f" else WHOLE, varies=self.varies)
        return Symbol(unknown(f"a {dtype} may lose digits"), REAL, varies=self.varies)

    def copy(self) -> Symbol:
        return Symbol(self.formula, self.kind, words=self.words, varies=self.varies)

    def clip(self, min: Any = None, max: Any = None) -> Symbol:
        return _clip(self, min, max)

    def min(self) -> Symbol:
        return Symbol(self.ends.get("min") or unknown("only a state variable has a known min"), self.kind)

    def max(self) -> Symbol:
        return Symbol(self.ends.get("max") or unknown("only a state variable has a known max"), self.kind)

    def __setitem__(self, mask: Any, value: Any) -> None:
        if lifted(mask).kind != TRUTH:
            self._refuse()
        changed = _where(mask, value if self.words else lifted(value).astype(_DTYPES[self.kind]), self)
        self.formula, self.words, self.quotient = changed.formula, changed.words, ()

    def __bool__(self) -> bool:
        if self.varies or any(node.op == "unknown" for node in self.formula.nodes()):
            RUN.get().refuse("it branches on more than arithmetic in the parameters")
        return RUN.get().branch(truth(self.formula))

    def __format__(self, spec: str) -> str:
        return str(self)

    def __str__(self) -> str:
        if not self.formula.name.endswith(TURNS):  # Only the turn of a loop may stand in a name.
            self._refuse()
        return self.formula.name

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        RUN.get().refuse(f"it needs {self.formula!s:.40} as a plain number, text or array")

    __array__ = __float__ = __index__ = __int__ = __iter__ = __len__ = __getitem__ = __hash__ = _refuse


class ByQueue(tuple[Symbol, ...]):
    """What each of any number of queues has. It serves a loop over all queues, and no single one."""

    def __getitem__(self, queue: Any) -> Any:
        if not (isinstance(queue, Symbol) and queue.formula.name in TURNS):
            RUN.get().refuse("it singles out a queue")
        return super().__getitem__(TURNS.index(queue.formula.name))


def lifted(value: Any) -> Symbol:
    if isinstance(value, Symbol):
        return value
    if np.ndim(value):
        return Symbol(unknown("an array is mixed with the state"), REAL, varies=True)
    plain, item = type(value) in (bool, int, float), np.asarray(value).item()
    if isinstance(item, str):
        return Symbol(number(0), WHOLE, words=[item])
    kind = TRUTH if isinstance(item, bool) else WHOLE if isinstance(item, int) else REAL
    finite = min(max(item, -sys.float_info.max), sys.float_info.max)
    return Symbol(unknown("a number is NaN") if math.isnan(item) else number(finite), kind, plain=plain)


def in_words(mode: Symbol, words: Sequence[str]) -> Formula:
    """A mode's position in other `words`, or -1."""
    places = [number(words.index(word) if word in words else -1) for word in mode.words]

    def moved(node: Formula) -> Formula:
        if node.op == "number":
            return places[int(node.value)]
        if node.op in ("where", "lookup"):
            return call(node.op, node.args[0], *map(moved, node.args[1:]))
        return call("lookup", node, *places)

    return mode.formula if tuple(words[: len(places)]) == mode.words else moved(mode.formula)


def selected(op: str, by: Symbol, choices: Sequence[Any]) -> Symbol:
    """A `where` or a `lookup`."""
    parts = [*map(lifted, choices)]
    words = tuple(dict.fromkeys(word for part in parts for word in part.words))
    formulas = [in_words(part, words) if part.words else part.formula for part in parts]
    formula = where(by.formula, *formulas) if op == "where" else call(op, by.formula, *formulas)
    varies = any(part.varies for part in (by, *parts))
    return Symbol(formula, max(part.kind for part in parts), words=words, varies=varies)


def applied(what: str, *inputs: Any, plain: bool = False) -> Symbol:
    """`what` is NumPy's name for the operation. It is `plain` if one of Python's operators asked for it."""
    args = [*map(lifted, inputs)]
    plain = plain and all(arg.plain for arg in args)
    formulas, kind = [arg.formula for arg in args], max(arg.kind for arg in args)
    if any(arg.words for arg in args):
        longest = max((arg.words for arg in args), key=len)
        words = tuple(dict.fromkeys([*longest, *(word for arg in args for word in arg.words)]))
        formulas = [in_words(arg, words) if arg.words else number(-1) for arg in args]
        what = what if what in ("equal", "not_equal") else f"{what} of a mode"
    if kind == TRUTH:  # Python's own truths add up, and NumPy's do not.
        what = _ON_BITS.get(what, what) if plain else (_ON_BITS | _ON_TRUTHS).get(what, what)
    if what in _COMPARISONS:
        formula, kind = compared(_COMPARISONS[what], *formulas), TRUTH
        for side, quotient in enumerate(arg.quotient for arg in args):
            if quotient:
                endless = [FALSE, FALSE]
                endless[side] = quotient[0]  # Infinity has the sign of what was divided.
                strict = {"le": "lt", "ge": "gt"}.get(op := _COMPARISONS[what], op)
                at_zero = number(op == "ne") if op in ("eq", "ne") else compared(strict, *endless)
                formula = any_of([all_of([quotient[1], formula]), all_of([negated(quotient[1]), at_zero])])
    elif what in _LOGIC:
        formula, kind = _LOGIC[what](formulas), TRUTH
    elif what in _ROUNDINGS:
        formula, kind = _ROUNDINGS[what](*formulas) if kind == REAL else formulas[0], WHOLE
    elif what == "floor_divide":
        exact = args[1].kind != REAL or (formulas[1].op == "number" and formulas[1].value.is_integer())
        formula, kind = _filled("floor(u/v)" if exact else "floor((u - mod(u, v))/v + 0.5)", *formulas), WHOLE
    elif what in ("add", "subtract") and formulas[1] == number(0):
        formula, kind = formulas[0], max(kind, WHOLE)
    elif what == "add" and formulas[0] == number(0):
        formula, kind = formulas[1], max(kind, WHOLE)
    elif what in _ARITHMETIC:
        formula = _filled(_ARITHMETIC[what], *formulas)
        kind = max(kind, WHOLE) if what in _KEEP_WHOLE else REAL
    else:
        formula, kind = unknown(f"{what} cannot be written as a formula"), REAL
    result = Symbol(formula, kind, plain=plain, varies=any(arg.varies for arg in args))
    result.quotient = tuple(formulas) if what == "divide" and args[1].varies else ()
    return result


def _in_place(target: Any, other: Any, *, what: str) -> Symbol:
    """An array changes under all its names. A number does not."""
    result = applied(what, target, other, plain=True)
    if isinstance(target, Symbol) and target.varies:
        vars(target).update(vars(result))
        return target
    result.varies |= isinstance(target, np.ndarray)
    return result


_template = functools.cache(parse)


def _filled(template: str, *args: Formula) -> Formula:
    return _template(template).substitute(dict(zip("uv", args, strict=False)))


_DTYPES = (bool, int, float)
_KEEP_WHOLE = {
    **{"add": "u + v", "subtract": "u - v", "multiply": "u*v", "negative": "-u", "positive": "u"},
    **{"minimum": "min(u, v)", "maximum": "max(u, v)", "absolute": "abs(u)", "fabs": "abs(u)"},
    **{"remainder": "mod(u, v)", "square": "u*u", "sign": "(u > 0) - (u < 0)"},
}
# At a power of the base NumPy is exact, and a quotient of logarithms is not.
_EXACT_LOG = "where({0}**floor({1} + 0.5) == u, floor({1} + 0.5), {1})"
_ARITHMETIC = _KEEP_WHOLE | {
    "divide": "u/v",
    **dict.fromkeys(("power", "float_power"), "u**v"),
    **{"sqrt": "sqrt(u)", "log": "log(u)", "log1p": "log(1 + u)"},
    **{"exp": "exp(u)", "exp2": "2**u", "expm1": "exp(u) - 1"},
    "tanh": "where(u < 0, -1, 1)*(2/(1 + exp(-2*abs(u))) - 1)",
    **{f"log{base}": _EXACT_LOG.format(base, f"log(u)/log({base})") for base in (2, 10)},
}
_ROUNDINGS: dict[str, Callable[..., Formula]] = {
    **{op: functools.partial(call, op) for op in ("floor", "ceil", "trunc")},
    "rint": functools.partial(_filled, "floor(u + 0.5) - (mod(u, 2) == 0.5)"),
}
_COMPARISONS = {"less": "lt", "less_equal": "le", "equal": "eq"}
_COMPARISONS |= {"not_equal": "ne", "greater_equal": "ge", "greater": "gt"}
_LOGIC: dict[str, Callable[[list[Formula]], Formula]] = {
    "logical_and": all_of,
    "logical_or": any_of,
    "logical_xor": lambda parts: compared("ne", *map(truth, parts)),
    "logical_not": lambda parts: negated(*parts),
}
_ON_BITS = {f"bitwise_{op}": f"logical_{op}" for op in ("and", "or", "xor")}
_ON_TRUTHS = {"invert": "logical_not", "add": "logical_or", "maximum": "logical_or"}
_ON_TRUTHS |= {"multiply": "logical_and", "minimum": "logical_and"}


def _where(condition: Any, then: Any, otherwise: Any) -> Symbol:
    return selected("where", lifted(condition), (then, otherwise))


def _select(conditions: Sequence[Any], choices: Sequence[Any], default: Any = 0) -> Any:
    for condition, choice in zip(conditions[::-1], choices[::-1], strict=True):
        default = _where(condition, choice, default)
    return default


def _clip(value: Any, a_min: Any = None, a_max: Any = None) -> Any:
    value = value if a_min is None else applied("maximum", value, a_min)
    return value if a_max is None else applied("minimum", value, a_max)


def _isin(value: Symbol, members: Any, invert: bool = False) -> Symbol:
    found = any_of(applied("equal", value, member).formula for member in members)
    return Symbol(negated(found) if invert else found, TRUTH, varies=value.varies)


def _full_like(like: Symbol, fill_value: Any, dtype: Any = None) -> Symbol:
    filled = lifted(fill_value).astype(dtype or _DTYPES[like.kind])
    return Symbol(filled.formula, filled.kind, varies=like.varies)


def _round(value: Symbol, decimals: int | None = None) -> Symbol:
    return applied("round to decimals" if decimals else "rint", value, plain=True)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{"where": _where, "select": _select, "clip": _clip, "isin": _isin, "round": _round, "around": _round},
    **{"min": Symbol.min, "max": Symbol.max, "astype": Symbol.astype, "copy": Symbol.copy},
    "choose": lambda place, choices: selected("lookup", lifted(place), choices),
    "full_like": _full_like,
    "zeros_like": lambda like, dtype=None: _full_like(like, 0, dtype),
    "ones_like": lambda like, dtype=None: _full_like(like, 1, dtype),
    "shape": lambda _: (),
}
_OPERATORS = {
    **{"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "pow": "power"},
    **{"floordiv": "floor_divide", "mod": "remainder", "lshift": "left_shift", "rshift": "right_shift"},
    **{"and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor", "invert": "invert"},
    **{"neg": "negative", "pos": "positive", "abs": "absolute"},
    **{op: op for op in ("floor", "ceil", "trunc")},
    **{op: what for what, op in _COMPARISONS.items()},
}


def _operator(what: str, order: int) -> Callable[..., Symbol]:
    return lambda *operands: applied(what, *operands[::order], plain=True)


for _op, _what in _OPERATORS.items():
    setattr(Symbol, f"__{_op}__", _operator(_what, 1))
    if hasattr(int, f"__r{_op}__"):
        setattr(Symbol, f"__r{_op}__", _operator(_what, -1))
for _op in ("add", "sub", "truediv", "floordiv", "mod", "and", "or", "xor"):  # As for `Whole`: not * and **.
    setattr(Symbol, f"__i{_op}__", functools.partialmethod(_in_place, what=_OPERATORS[_op]))
Symbol.__round__ = Symbol.round = _round  # type: ignore[attr-defined]


def for_each_queue(key: str, make: Callable[[Formula], Symbol]) -> ByQueue:
    return ByQueue(make(name(f"{key}[{turn}]")) for turn in TURNS)


def queue_positions() -> ByQueue:
    return ByQueue(Symbol(name(turn), WHOLE, plain=True) for turn in TURNS)
