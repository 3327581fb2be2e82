"""An environment whose methods can run on recorded numbers.

They are the same code, with stand-ins for the parts of `math` and NumPy that insist on real floats. Those
go into copies of the code's globals, so the class and its module stay as they are.
"""

import math
from collections.abc import Callable
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from mdp_sr.control.gym.tape import Recorded


def recording_instance(kind: type) -> Any:
    """An instance with no attributes yet but its methods, which take the place of its class's."""
    env: Any = object.__new__(kind)
    vars(env).update({key: MethodType(method, env) for key, method in _methods(kind).items()})
    return env


def _methods(kind: type) -> dict[str, FunctionType]:
    scopes: dict[int, dict[str, Any]] = {}

    def rebound(function: FunctionType) -> FunctionType:
        names = function.__globals__
        if id(names) not in scopes:
            scope = scopes[id(names)] = {"float": _or_recorded(float, lambda number: number)}
            for key, value in names.items():
                is_helper = isinstance(value, FunctionType) and value.__globals__ is names
                scope[key] = rebound(value) if is_helper else _STAND_INS.get(id(value), value)
        copy = FunctionType(
            function.__code__, scopes[id(names)], None, function.__defaults__, function.__closure__
        )
        copy.__kwdefaults__ = function.__kwdefaults__
        return copy

    members = {key: value for base in reversed(kind.__mro__) for key, value in vars(base).items()}
    return {key: rebound(value) for key, value in members.items() if isinstance(value, FunctionType)}


class _Numbers(np.ndarray):
    """Objects that stay what they are when they are cast to a type of float."""

    def astype(self, dtype: Any, *args: Any, **options: Any) -> Any:
        return self.copy() if _is_float(dtype) else super().astype(dtype, *args, **options)


def as_numbers(values: Any) -> Any:
    return np.array(values, object).view(_Numbers)


def _is_float(dtype: Any) -> bool:
    return np.dtype(getattr(dtype, "original", dtype)).kind == "f"


def _or_recorded(original: Any, recorded: Callable[..., Any]) -> Any:
    def either(*numbers: Any) -> Any:
        return (recorded if any(isinstance(each, Recorded) for each in numbers) else original)(*numbers)

    vars(either).update(original=original, dtype=np.dtype(original if isinstance(original, type) else float))
    return either


def _converting(original: Any) -> Any:
    def convert(values: Any, dtype: Any = None, **options: Any) -> Any:
        array = original(values, None if _is_float(dtype) else dtype, **options)
        return array.view(_Numbers) if array.dtype == object else original(array, dtype)

    return convert


def _allocating(original: Any) -> Any:
    def allocate(*args: Any, **options: Any) -> Any:
        array = original(*args, **options)
        return as_numbers(array) if array.dtype.kind == "f" else array

    return allocate


def _module(original: ModuleType, stand_ins: dict[str, Any]) -> dict[int, Any]:
    """By the id of what they stand for: the module, and its members where they were imported by name."""
    module = ModuleType(original.__name__)
    vars(module).update(vars(original) | stand_ins)
    return {id(original): module} | {id(getattr(original, key)): new for key, new in stand_ins.items()}


_OF_MATH = {name: getattr(Recorded, name) for name in ("sin", "cos", "tan", "tanh", "sqrt", "exp", "log")}
_OF_MATH |= {"pow": pow, "fabs": abs, "atan2": Recorded.arctan2}
_STAND_INS = _module(math, {key: _or_recorded(getattr(math, key), new) for key, new in _OF_MATH.items()})
_STAND_INS |= _module(
    np,
    {key: _converting(getattr(np, key)) for key in ("array", "asarray")}
    | {key: _allocating(getattr(np, key)) for key in ("zeros", "ones", "full")}
    | {key: _or_recorded(getattr(np, key), lambda number: number) for key in ("float32", "float64")},
)
