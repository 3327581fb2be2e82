"""What a model's code finds in place of `range`, `int`, `math` and the like while it runs on symbols.

Python gives a symbol no say in these. Without a symbol among its arguments, each does what it always does.
"""

import dis
import functools
import itertools
import math
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from mdp_sr.formula import Formula, call, name, number, simplify
from mdp_sr.models.describing.runs import RUN
from mdp_sr.models.describing.symbols import (
    REAL,
    TURNS,
    WHOLE,
    ByQueue,
    Symbol,
    applied,
    lifted,
    queue_positions,
    selected,
)
from mdp_sr.runtime import InputError

_MOST_ENTRIES = 1000
_QUEUE_COUNT = call("sum", number(1))
_ONE_AT_A_TIME = threading.RLock()


class Table(np.ndarray):
    """An array in which a symbol can look a number up."""

    def __getitem__(self, index: Any) -> Any:
        places = index if isinstance(index, tuple) else (index,)
        if not _has_symbol(places):
            return super().__getitem__(index)
        if len(places) != self.ndim or self.size > _MOST_ENTRIES:
            RUN.get().refuse(f"it looks up more than one number, or among more than {_MOST_ENTRIES:,}")
        first, *rest = places
        rows = [row[tuple(rest)] for row in self] if rest else self.tolist()
        if not isinstance(first, Symbol):
            return rows[first]
        if any(node.op in ("sub", "neg") or node.value < 0 for node in first.formula.nodes()):
            first = applied("remainder", first, len(rows))  # A negative place counts from the end.
        return selected("lookup", first, rows)


def _has_symbol(values: Iterable[Any]) -> bool:
    return any(isinstance(value, Symbol) for value in values)


def _range(*ends: Any) -> Any:
    if not _has_symbol(ends):
        return range(*ends)
    if len(ends) == 1 and ends[0].formula == _QUEUE_COUNT:
        return queue_positions()
    if len(ends) > 2:
        RUN.get().refuse("it loops in steps up to a parameter")
    first, end = ends if len(ends) == 2 else (0, *ends)
    loop = RUN.get().loop(lifted(first).formula, simplify(lifted(end - 1).formula))
    return (Symbol(name(loop + turn), WHOLE, plain=True) for turn in TURNS[: RUN.get().turns])


def _sum(terms: Iterable[Any], start: Any = 0) -> Any:
    """Two terms that differ only in their turn come from a loop over the queues."""
    terms = list(terms)
    if len(terms) == 2 and all(isinstance(term, Symbol) for term in terms):
        first, second = (_as_own(term.formula, turn) for term, turn in zip(terms, TURNS, strict=True))
        if first == second != terms[0].formula:
            terms = [Symbol(call("sum", first), max(terms[0].kind, WHOLE), varies=terms[0].varies)]
    return sum(terms, start)


def _as_own(term: Formula, turn: str) -> Formula:
    return term.substitute({used: name(used.removesuffix(f"[{turn}]")) for used in term.names})


def _len(sized: Any) -> Any:
    return Symbol(_QUEUE_COUNT, WHOLE, plain=True) if isinstance(sized, ByQueue) else len(sized)


def _enumerate(items: Any, start: int = 0) -> Any:
    if isinstance(items, ByQueue):
        return zip((applied("add", q, start, plain=True) for q in queue_positions()), items, strict=True)
    return enumerate(items, start)


class _Conversion(type):
    """`int` and `float` are types too, for `isinstance` and for NumPy."""

    dtype: np.dtype
    usual: type

    def __call__(cls, *args: Any) -> Any:
        if not _has_symbol(args):
            return cls.usual(*args)
        converted = args[0].astype(cls.dtype)
        return Symbol(converted.formula, converted.kind, plain=True, varies=converted.varies)

    def __instancecheck__(cls, value: Any) -> bool:
        if isinstance(value, Symbol):
            return value.plain and (value.kind == REAL) == (cls.usual is float)
        return isinstance(value, cls.usual)


class _Int(metaclass=_Conversion):
    dtype, usual = np.dtype(int), int


class _Float(metaclass=_Conversion):
    dtype, usual = np.dtype(float), float


def _of_math(function: Callable[..., Any]) -> Callable[..., Any]:
    def following(*args: Any) -> Any:
        if not _has_symbol(args):
            return function(*args)
        if function is math.log and len(args) == 2:
            return following(args[0]) / following(args[1])
        if function is math.isqrt:
            return applied("floor", applied("sqrt", *args, plain=True), plain=True)
        return applied("power" if function is math.pow else function.__name__, *args, plain=True)

    return following


def _of_numpy(function: Callable[..., Any]) -> Callable[..., Any]:
    def following(*args: Any, **options: Any) -> Any:
        first = args[0] if args else None
        if function is np.arange and _has_symbol(args):
            return _range(*args)
        if function is np.sum and isinstance(first, tuple | list) and _has_symbol(first):
            if len(args) > 1 or (options != {"axis": 0} and (options or lifted(next(iter(first))).varies)):
                RUN.get().refuse("np.sum must run over the queues, with axis=0")
            return _sum(first)
        if function is np.take and isinstance(args[-1], Symbol) and not options:
            return _table(first)[args[1]]
        if function in (np.array, np.asarray) and isinstance(first, Symbol):
            if dtype := options.get("dtype", args[1:] and args[1]):
                return first.astype(dtype)
            return first if function is np.asarray else first.copy()
        if function in (np.array, np.asarray) and type(first) in (list, tuple) and _has_symbol(args[0]):
            return _table(first)
        return stand_in(function(*args, **options))

    return following


def _table(entries: Any) -> Table:
    is_symbolic = not isinstance(entries, np.ndarray) and _has_symbol(entries)
    return (np.fromiter(entries, object) if is_symbolic else np.asarray(entries)).view(Table)


class _Library:
    def __init__(self, module: ModuleType, wrap: Callable[[Any], Any]) -> None:
        self._module, self._wrap = module, wrap

    def __getattr__(self, key: str) -> Any:
        value = getattr(self._module, key)
        return self._wrap(value) if callable(value) and not isinstance(value, type | np.ufunc) else value


def stand_in(value: Any) -> Any:
    """For a value that the code may find under a name. Most stay as they are."""
    if value is np or value is math:
        return _Library(value, _of_numpy if value is np else _of_math)
    if isinstance(value, BuiltinFunctionType) and value.__self__ is math:
        return _of_math(value)
    return value.view(Table) if type(value) is np.ndarray and value.ndim else value


@contextmanager
def standing_in(functions: Iterable[FunctionType]) -> Iterator[None]:
    """In the modules of these functions, for the length of the block."""
    builtins = {
        "range": _range,
        "sum": _sum,
        "len": _len,
        "enumerate": _enumerate,
        "int": _Int,
        "float": _Float,
    }
    changed = []
    with _ONE_AT_A_TIME:
        try:
            for names in {id(function.__globals__): function.__globals__ for function in functions}.values():
                new = {key: other for key, value in names.items() if (other := stand_in(value)) is not value}
                changed.append((names, {key: names[key] for key in new}, builtins.keys() - names.keys()))
                names.update(builtins | names | new)
            yield
        finally:
            for names, before, added in changed:
                names.update(before)
                for key in added:
                    del names[key]


def refuse_identity_tests(functions: Iterable[FunctionType]) -> None:
    """`is True` can have no stand-in. It is looked for in the functions of their module that they use too."""
    for function in (found := list(functions)):
        names, line = _read(function.__code__)
        if line:
            place = f"{Path(function.__code__.co_filename).name}, line {line}"
            raise InputError(f"{place}: `is True` and `is False` cannot be followed, so leave them out")
        used = [*map(function.__globals__.get, names)]
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # It is empty.
                used.append(cell.cell_contents)
        own = (f for f in used if isinstance(f, FunctionType) and f.__globals__ is function.__globals__)
        found += [f for f in own if f not in found]


@functools.lru_cache(maxsize=1024)
def _read(code: CodeType) -> tuple[frozenset[str], int]:
    """The names that it uses, and the line of such a test or 0."""
    inner = [_read(part) for part in code.co_consts if isinstance(part, CodeType)]
    lines = [line for _, line in inner]
    for before, step in itertools.pairwise(dis.get_instructions(code)):
        if step.opname == "IS_OP" and before.opname == "LOAD_CONST" and isinstance(before.argval, bool):
            lines.append(getattr(step.positions, "lineno", None) or code.co_firstlineno)
    return frozenset(code.co_names).union(*(names for names, _ in inner)), max(lines, default=0)
