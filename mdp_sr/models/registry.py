"""Finding a model by its name or its file."""

from typing import Any

from mdp_sr.models.builtin.admission import Admission
from mdp_sr.models.builtin.base_stock import BaseStock
from mdp_sr.models.builtin.batching import Batching
from mdp_sr.models.builtin.blending import Blending
from mdp_sr.models.builtin.buffer import Buffer
from mdp_sr.models.builtin.dispatch import Dispatch
from mdp_sr.models.builtin.inventory import Inventory
from mdp_sr.models.builtin.n_policy import NPolicy
from mdp_sr.models.builtin.replacement import Replacement
from mdp_sr.models.builtin.routing import Routing
from mdp_sr.models.builtin.scheduling import Scheduling
from mdp_sr.models.builtin.tandem import Tandem
from mdp_sr.models.builtin.write_behind import WriteBehind
from mdp_sr.models.declarations import check_declarations
from mdp_sr.models.model import Model
from mdp_sr.models.pieces import class_of
from mdp_sr.runtime import InputError, load_class, match_name

_PRICED = (WriteBehind, Admission, NPolicy, BaseStock, Replacement, Routing, Tandem, Inventory)
_ALL = (*_PRICED, Buffer, Batching, Blending, Dispatch, Scheduling)
BUILT_IN: dict[str, type[Model]] = {model.name: model for model in _ALL}


def load_model(model: str | type[Model]) -> type[Model]:
    """Find a model's class, and check its declarations.

    Parameters
    ----------
    model
        A built-in name, "path/to/file.py:Name", or the class. Naming a file runs it.

    Returns
    -------
    type[Model]

    Examples
    --------
    >>> mdp_sr.load_model("admission")(lam=9, mu=10)
    admission(lam=9, mu=10, h=1, r=1)
    """
    found: Any = model
    if isinstance(model, str):
        is_file = ":" in model or model.endswith(".py")
        found = load_class(model) if is_file else BUILT_IN[match_name(model, BUILT_IN, "model")]
    if not (isinstance(base := class_of(found), type) and issubclass(base, Model)):
        raise InputError(f"{model} is not a model class: derive it from mdp_sr.Model")
    check_declarations(found)
    return found


def stored_model(name: str, given: str | type[Model] | None = None) -> type[Model]:
    """The model that a stored file names. No file runs code, so a user's model must be `given`."""
    if given is not None:
        return load_model(given)
    if ":" in name:
        raise InputError(
            f"this was made with your own model: add --model path/to/file.py:{name.rpartition(':')[2]:.60}"
        )
    return BUILT_IN[match_name(name, BUILT_IN, "model")]
