"""Classes from a user's own Python file."""

import hashlib
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

from mdp_sr.runtime.errors import InputError, match_name
from mdp_sr.runtime.files import read_text

# Modules imported from the folder of a user's file. They are read again on every load.
_neighbours: set[str] = set()


def load_class(spec: str) -> type:
    """Run `path/to/file.py` and return its class `Name`, given "path/to/file.py:Name".

    The class, and modules imported from the same folder, reach workers by value.
    """
    location, _, name = spec.rpartition(":")
    if not location.endswith(".py") or not name.isidentifier():
        raise InputError(f"{spec!r} does not name a class; write path/to/file.py:Name")
    module = _run_file(Path(location))
    found = vars(module).get(name)
    if isinstance(found, type):
        return found
    classes = {
        key: value
        for key, value in vars(module).items()
        if isinstance(value, type) and value.__module__ == module.__name__
    }
    return classes[match_name(name, classes, f"class in {location}")]


def load_object(spec: str) -> Any:
    """The same for anything that the file defines, such as a function."""
    location, _, name = spec.rpartition(":")
    public = {key: value for key, value in vars(_run_file(Path(location))).items() if key[:2] != "__"}
    return public[match_name(name, public, f"name in {location}")]


def _run_file(path: Path) -> ModuleType:
    import cloudpickle

    source, path = read_text(path), path.resolve()
    module = ModuleType("mdp_sr_user_" + hashlib.sha256(source.encode()).hexdigest()[:16])
    module.__file__ = str(path)
    while _neighbours:
        sys.modules.pop(_neighbours.pop(), None)
    sys.modules[module.__name__] = module
    before = set(sys.modules)
    sys.path.append(str(path.parent))
    try:
        exec(compile(source, str(path), "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise InputError(_describe_failure(error, path)) from error
    finally:
        sys.path.remove(str(path.parent))
    _neighbours.update(name for name in set(sys.modules) - before if _lies_in(name, path.parent))
    for name in (module.__name__, *_neighbours):
        cloudpickle.register_pickle_by_value(sys.modules[name])
    return module


def _lies_in(module_name: str, folder: Path) -> bool:
    file, top = getattr(sys.modules[module_name], "__file__", None), module_name.partition(".")[0]
    if not file or top == "mdp_sr":
        return False
    return Path(file) == folder / f"{top}.py" or Path(file).is_relative_to(folder / top)


def _describe_failure(error: BaseException, path: Path) -> str:
    lines = [
        frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)
    ]
    where = f"{path}, line {lines[-1]}" if lines else str(path)
    cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return f"{where}: {' '.join(cause.split())}"
