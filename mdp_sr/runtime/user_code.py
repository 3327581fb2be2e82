"""Classes from a user's own Python file, and a fingerprint that changes when their code does."""

import hashlib
import sys
import traceback
from collections.abc import Iterator, Mapping
from functools import partial
from numbers import Number
from pathlib import Path
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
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


def fingerprint(cls: type) -> str:
    """A digest of a class: its code, its data, and the functions and constants that its code uses.

    It reads the live objects, so it also follows classes typed in a notebook or made by a function.
    Compute it once for a run, not once for an instance.
    """
    digest = hashlib.sha256()
    for part in _parts(cls, {}):
        digest.update(part.encode(errors="backslashreplace") + b"\0")
    return digest.hexdigest()[:32]


def _parts(value: Any, seen: dict[int, Any]) -> Iterator[str]:
    if isinstance(value, str | bytes | Number | range | Path | None):
        yield repr(value)
    elif isinstance(value, set | frozenset):
        yield repr(sorted(map(repr, value)))
    elif hasattr(value, "dtype") and hasattr(value, "tolist") and not isinstance(value, type):
        yield repr(value.tolist())
    elif id(value) in seen and not isinstance(value, tuple):
        yield f"object {seen[id(value)][0]}"
    else:
        if not isinstance(value, tuple):
            seen[id(value)] = len(seen), value  # Holding the object keeps its id from being used again.
        yield type(value).__name__
        for child in _children(value):
            yield from _parts(child, seen)


def _children(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return [len(value), *value]
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names, value.co_varnames]
    if isinstance(value, ModuleType):
        return [value.__name__] if _is_library(value.__name__) else _members(value)
    if isinstance(value, type | FunctionType) and _is_library(value.__module__):
        return [value.__qualname__, _library_source(value), vars(value).get("__wrapped__")]
    if isinstance(value, type):
        return [value.__name__, value.__bases__, *_members(value)]
    if isinstance(value, FunctionType):
        used = [
            (name, value.__globals__[name]) for name in _names(value.__code__) if name in value.__globals__
        ]
        cells = [cell.cell_contents for cell in value.__closure__ or () if _is_filled(cell)]
        return [value.__code__, value.__defaults__, value.__kwdefaults__, cells, used]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if hasattr(value, "__wrapped__"):
        return [value.__wrapped__]
    if hasattr(value, "to_dict"):
        return [type(value), value.to_dict()]
    slots = {name: getattr(value, name, None) for name in getattr(type(value), "__slots__", ())}
    return [type(value), getattr(value, "__name__", None), getattr(value, "__dict__", slots)]


def _is_filled(cell: CellType) -> bool:
    try:
        return cell.cell_contents is not cell
    except ValueError:
        return False


def _members(owner: type | ModuleType) -> list[tuple[str, Any]]:
    """Attributes without Python's own bookkeeping and without what mdp_sr memoises on a class."""
    return [
        (name, member)
        for name, member in vars(owner).items()
        if isinstance(member, FunctionType) or not name.startswith(("__", "_abc_", "_cached"))
    ]


def _names(code: CodeType) -> list[str]:
    inner = [
        name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names(constant)
    ]
    return sorted({*code.co_names, *inner})


def _is_library(module_name: str | None) -> bool:
    top = (module_name or "").partition(".")[0]
    folders = Path(getattr(sys.modules.get(top), "__file__", None) or "").parts
    return (
        top == "mdp_sr"
        or top in sys.stdlib_module_names
        or bool({"site-packages", "dist-packages"} & {*folders})
    )


def _library_source(value: type | FunctionType) -> str:
    """The text of the file that defines an installed class, since an upgrade may change a model."""
    file = getattr(sys.modules.get(value.__module__), "__file__", None) or ""
    if not isinstance(value, type) or not file.endswith(".py") or not Path(file).is_file():
        return ""
    return hashlib.sha256(Path(file).read_bytes()).hexdigest()
