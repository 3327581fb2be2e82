"""Whole evaluations kept between runs, so that a report does not cost again what its fit has costed."""

import json
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from mdp_sr.models import BUILT_IN, Model
from mdp_sr.runtime import Cache, ConvergenceWarning, MdpSrWarning, warn
from mdp_sr.runtime.digests import source_digest
from mdp_sr.runtime.files import plain

_CATEGORIES = {category.__name__: category for category in (MdpSrWarning, ConvergenceWarning)}

Record = dict[str, Any]


def remembered(model: type[Model], question: Any, compute: Callable[[], Record]) -> Record:
    """`compute()` with its warnings, from the cache if this JSON-able question has been asked before.

    The package's source tells whether a built-in model has changed. Nothing that cheap tells it of a user's
    model, so that is always costed afresh. So is a record with `failures`, which may be for lack of memory.
    """
    if BUILT_IN.get(model.name) is not model:
        return compute()
    cache, key = Cache("evaluations"), [source_digest(), model.name, question]
    if entry := cache.get(key):
        record, said = json.loads(entry["json"].tobytes())
        for message, category in said:
            warn(message, _CATEGORIES[category], stacklevel=3)
        return record
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", MdpSrWarning)
            record = compute()
    finally:
        for warning in caught:
            warn(str(warning.message), warning.category, stacklevel=3)
    if not record["failures"]:
        said = [(str(w.message), w.category.__name__) for w in caught if w.category in _CATEGORIES.values()]
        cache.put(key, {"json": np.frombuffer(json.dumps([record, said], default=plain).encode(), np.uint8)})
    return record
