"""The arrays of state variables: whole numbers, fit to index with, that turn real before they overflow."""

from typing import Any

import numpy as np

_GROWING = {np.multiply: np.multiply, np.power: np.power, np.square: np.square, np.left_shift: np.ldexp}


class Whole(np.ndarray):
    __slots__ = ()
    # Not in place, so that the result may be real.
    __imul__, __ipow__ = np.ndarray.__mul__, np.ndarray.__pow__  # type: ignore[assignment]

    def __array_wrap__(self, result: np.ndarray, context: Any = None, return_scalar: bool = False) -> Any:
        grows = context and context[0] in _GROWING and len(context[1]) == context[0].nin
        if grows and result.dtype.kind == "i":
            first, *rest = map(np.asarray, context[1])
            real = _GROWING[context[0]](first.astype(float), *rest)
            if not np.abs(real).max(initial=0) < 2.0**53:
                result = real
        return result[()] if return_scalar else result.view(Whole)

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        result = super().__array_function__(function, types, arguments, keywords)
        return result.view(Whole) if type(result) is np.ndarray and result.ndim else result


def as_named(words: tuple[str, ...], values: np.ndarray) -> np.ndarray:
    """A variable's values as a model's methods see them. A mode has `words`."""
    return np.array(words)[values] if words else values.view(Whole)
