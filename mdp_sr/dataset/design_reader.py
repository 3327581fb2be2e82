"""From a TOML file, a mapping or a table of instances to a design that fits its model."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from mdp_sr.dataset import design_syntax as syntax
from mdp_sr.dataset.axes import Range, Values
from mdp_sr.dataset.design import FORMAT, MAX_INSTANCES, Design, check_instances
from mdp_sr.dataset.queue_design import QUEUES, QueueDesign, list_in, listing
from mdp_sr.formula import Formula, parse
from mdp_sr.formula.constraints import Constraint
from mdp_sr.models import Model, load_model
from mdp_sr.models.queues import check_totals
from mdp_sr.runtime import InputError, match_name, warn
from mdp_sr.tables.frames import ROW_LABELS, numbers, read_table, warn_unused
from mdp_sr.tables.reading import label_of

DesignSource: TypeAlias = Design | str | Path | Mapping[str, Any] | pd.DataFrame | None

_KEYS = (
    *("vary", "derive", "require", "points", "method", "seed", "time_scales", "extra", "instances"),
    *("format", "parameters", "integers", "sample_where", "each", "order"),
)
_METHODS = ("sobol", "latin")


@dataclass(frozen=True)
class _Signature:
    """What a design needs to know of its model."""

    parameters: tuple[str, ...]
    integers: tuple[str, ...]
    defaults: Mapping[str, float]
    features: Mapping[str, str]
    each: tuple[str, ...]
    """The parameters that have a value for each queue."""

    @classmethod
    def of(cls, model: type[Model]) -> _Signature:
        declared = model.parameters
        integers = tuple(name for name, parameter in declared.items() if parameter.integer)
        defaults = {name: float(p.default) for name, p in declared.items() if p.default is not None}
        each = tuple(name for name, parameter in declared.items() if parameter.each)
        return cls(tuple(declared), integers, defaults, model.features, each)

    @classmethod
    def stored(cls, keys: Mapping[str, Any]) -> _Signature:
        parameters = tuple(syntax.as_list(keys.get("parameters", ())))
        integers = tuple(syntax.as_list(keys.get("integers", ())))
        if not parameters or not all(isinstance(n, str) and n in parameters for n in parameters + integers):
            raise InputError("this design does not list its parameters; give the model with it")
        each = tuple(name for name in parameters if name in syntax.as_list(keys.get("each", ())))
        return cls(parameters, integers, {}, {}, each)

    def read(self, text: Any, known: list[str]) -> Formula:
        formula = parse(text if isinstance(text, Formula) else str(text))
        check_totals(formula, bool(self.each))
        return formula.with_names_from(known)


def load_design(model: str | type[Model] | None, source: DesignSource = None) -> Design:
    """Read a design, and check each of its instances against the model.

    Parameters
    ----------
    model : name, Model class or None
        None will do for a source that came from `Design.to_dict`.
    source : path, mapping, DataFrame or Design, default the model's own
        A TOML file or a mapping of its shape, or a table (CSV, xlsx or Parquet) with a row per instance.

    Returns
    -------
    Design

    Examples
    --------
    >>> mdp_sr.load_design("admission", {"vary": {"lam": [1, 2], "mu": [3, 4, 5]}})
    <Design of 6 instances over lam, mu>
    """
    model = load_model(model) if isinstance(model, str) else model
    if isinstance(source, Design):
        if model is not None and set(source.parameters) != set(model.parameters):
            raise InputError(f"this design is for {', '.join(source.parameters)}, not for {model.name}")
        return source
    if isinstance(source, Mapping):
        return _from_mapping(model, source, "the design")
    if model is None:
        raise InputError("give the model that the design is for")
    if source is None:
        return load_design(model, model.default_design())
    if not isinstance(source, str | Path | pd.DataFrame):
        raise InputError(f"a design is a file, a mapping or a DataFrame, got {source!r:.60}")
    if not isinstance(source, pd.DataFrame) and Path(source).suffix.lower() == ".toml":
        return _from_mapping(model, syntax.read_toml(source), str(source))
    signature, label = _Signature.of(model), label_of(source)
    table = read_table(
        source, max_rows=MAX_INSTANCES, is_list=lambda name: syntax.meant(name, signature.each)
    )
    design = _from_table(signature, table, label)
    check_instances(model, design.instances().set_axis(table.index), lambda row: f"row {row} of {label}")
    return design


@contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{error} (in {place})") from error


def _from_mapping(model: type[Model] | None, data: Mapping[str, Any], label: str) -> Design:
    with _within(label):
        given = syntax.section(data, "a design")
        if (version := syntax.as_whole(given.get("format", FORMAT), "format", 1, 10**9)) > FORMAT:
            raise InputError(f"format {version} is newer than this release reads ({FORMAT}); upgrade mdp-sr")
        if model is not None and (loose := [k for k in given if k in model.parameters and k not in _KEYS]):
            raise InputError(f"{loose[0]} stands outside any table; put it under [vary]")
        keys = syntax.settings(given, _KEYS, "the design")
        signature = _Signature.stored(keys) if model is None else _Signature.of(model)
        design = _from_columns(signature, keys) if "instances" in keys else _from_ranges(signature, keys)
        extra = [_extra(design, row) for row in syntax.as_list(keys.get("extra", []))]
        design = replace(design, time_scales=_time_scales(keys), extra=tuple(extra))
        instances = design.instances()
    if model is not None:
        check_instances(model, instances, lambda number: f"instance {number} of {label}")
        check_instances(model, design.extra_instances(), lambda _: f"an [[extra]] instance of {label}")
    return design


def _from_table(signature: _Signature, table: pd.DataFrame, label: str) -> Design:
    parameters = signature.parameters
    with _within(label):
        table = table.set_axis(syntax.spelled(table.columns, parameters), axis="columns")
        features = {name.casefold() for name in signature.features}
        for name, values in table.items():
            # R calls row names X once it has read them back.
            if name in parameters or name.casefold() in ROW_LABELS | features or name == "X":
                continue
            if values.dtype != float or values.isna().all():
                warn_unused(name, values, label)
            else:  # Labels and notes may stand beside the parameters, but a misspelt parameter must not pass.
                meant = syntax.meant(name, parameters) or match_name(name, parameters, "parameter")
                raise InputError(f"{meant} is given twice, as {meant} and {name}; delete one")
        _require_all(signature, table.columns, "add a column")

    def column(name: str) -> tuple[Any, ...]:
        if name not in table:
            return (signature.defaults[name],) * len(table)
        if name in signature.each:
            cells = table[name].items()
            return tuple(list_in(cell, f"{name} in row {row} of {label}") for row, cell in cells)
        return tuple(numbers(table, name, label))

    columns = {name: column(name) for name in parameters}
    if signature.each:
        with _within(label):
            return listing(parameters, signature.integers, signature.each, columns)
    axes = {name: Values(values) for name, values in columns.items()}
    return Design(parameters, signature.integers, axes, listed=True)


def _from_columns(signature: _Signature, keys: Mapping[str, Any]) -> Design:
    if clash := [key for key in ("vary", "derive", "require", "sample_where", "points") if key in keys]:
        raise InputError(f"a design that lists its instances cannot have {clash[0]} too; delete one")
    columns = {
        name: [
            str([syntax.as_number(number, name) for number in syntax.as_list(value)])
            if syntax.meant(name, signature.each)
            else syntax.as_number(value, name)
            for value in syntax.as_list(values)
        ]
        for name, values in syntax.section(keys["instances"], "instances").items()
    }
    if len({len(values) for values in columns.values()}) > 1:
        raise InputError("the lists under instances differ in length; give every name one value an instance")
    return _from_table(signature, read_table(pd.DataFrame(columns)), "instances")


def _require_all(signature: _Signature, given: Iterable[str], fix: str) -> None:
    known = {*given, *signature.defaults}
    if missing := [name for name in signature.parameters if name not in known]:
        raise InputError(f"no values for {', '.join(missing)}; {fix} for each")


def _from_ranges(signature: _Signature, keys: Mapping[str, Any]) -> Design:
    varied, derived = (syntax.section(keys.get(key, {}), key) for key in ("vary", "derive"))
    expected = (*signature.parameters, QUEUES) if signature.each else signature.parameters
    names = syntax.spelled([*varied, *derived], expected)
    varied = dict(zip(names, varied.values(), strict=False))
    vary = {name: syntax.read_axis(name, value, name in signature.integers) for name, value in varied.items()}
    vary |= {name: Values((value,)) for name, value in signature.defaults.items() if name not in names}
    known = list(dict.fromkeys([*signature.parameters, *names, *signature.features]))
    derive = {
        name: _derivation(signature, name, text, known)
        for name, text in zip(names[len(varied) :], derived.values(), strict=True)
    }
    require, sample_where = (
        tuple(_constraint(signature, text, known) for text in syntax.as_list(keys.get(key, [])))
        for key in ("require", "sample_where")
    )
    design = Design(
        signature.parameters, signature.integers, vary, derive, require, sample_where=sample_where
    )
    _check_helpers(signature, design)
    _require_all(signature, names, "add a line under [vary] or [derive]")
    if not vary:
        raise InputError("the design has nothing under [vary]; move a number there")
    design = replace(design, derive=_in_order(signature, design))
    if signature.each:
        design = _with_queues(design, signature, keys, varied)
    elif stray := [key for key in ("each", "order") if key in keys]:
        raise InputError(f"{stray[0]} is for a model with queues; delete it")
    return _with_sampling(design, keys)


def _with_queues(
    design: Design, signature: _Signature, keys: Mapping[str, Any], varied: Mapping[str, Any]
) -> QueueDesign:
    """A list or a grid gives the queues their values in turn."""
    known = [*design.vary, *design.derive]
    helpers = [match_name(str(name), known, "name in each") for name in syntax.as_list(keys.get("each", ()))]
    each, vary, lists = tuple(dict.fromkeys([*signature.each, *helpers])), dict(design.vary), {}
    for name in (name for name in each if name in varied):
        if len(given := syntax.as_list(varied[name])) > 1:
            lists[name] = tuple(syntax.as_number(value, name) for value in given)
        elif isinstance(axis := vary[name], Values) and len(axis.values) > 1:
            lists[name] = axis.values
    for name, values in lists.items():
        del vary[name]
        vary.setdefault(QUEUES, Values((len(values),)))
    if QUEUES not in vary or keys.get("extra"):
        raise InputError(
            "a design with queues needs their number, as in queues = [2, 3], and has no [[extra]]"
        )
    if isinstance(counts := vary[QUEUES], Range):
        vary[QUEUES] = replace(counts, integer=True, widen=False)
    order = signature.read(keys["order"], known) if "order" in keys else None
    fields: dict[str, Any] = vars(design) | {"vary": vary}
    return QueueDesign(**fields, each=each, lists=lists, order=order)


def _derivation(signature: _Signature, name: str, text: Any, known: list[str]) -> Formula:
    try:
        return signature.read(text, known)
    except InputError as error:
        raise InputError(f"cannot derive {name}: {error}") from error


def _constraint(signature: _Signature, text: Any, known: list[str]) -> Constraint:
    constraint = Constraint.read(text)
    return replace(constraint, terms=tuple(signature.read(term, known) for term in constraint.terms))


def _check_helpers(signature: _Signature, design: Design) -> None:
    """A name that is no parameter and leads to none is a slip, and would be ignored silently."""
    vary, derive = design.vary, design.derive
    derived_from = {name for formula in derive.values() for name in formula.names}
    derived_from |= {QUEUES} if signature.each else set()
    required = {name for constraint in design.constraints for term in constraint.terms for name in term.names}
    for name in (*vary, *derive):
        is_limit = name in required and (name in derive or vary[name].low == vary[name].high)
        if name not in signature.parameters and name not in derived_from and not is_limit:
            try:
                match_name(name, signature.parameters, "parameter")
            except InputError as error:
                raise InputError(f"{error}, or compute a parameter from it under [derive]") from error
            raise InputError(f"{name} is given twice, in different letter case; delete one")


def _in_order(signature: _Signature, design: Design) -> dict[str, Formula]:
    """The derived names, and the model's features that the design uses, each after what it needs."""
    formulas = dict(design.derive)
    terms = [*formulas.values(), *(term for constraint in design.constraints for term in constraint.terms)]
    wanted = [name for term in terms for name in term.names]
    for name in wanted:
        if name not in design.vary and name not in formulas:
            if name not in signature.features:
                raise InputError(f"a design cannot use a feature that depends on the state variable {name}")
            formulas[name] = parse(signature.features[name])
            wanted.extend(formulas[name].names)
    try:
        order = TopologicalSorter({name: f.names for name, f in formulas.items()}).static_order()
        return {name: formulas[name] for name in order if name in formulas}
    except CycleError as error:
        circle = " -> ".join(error.args[1])
        raise InputError(f"these are derived from each other: {circle}; put one under [vary]") from error


def _with_sampling(design: Design, keys: Mapping[str, Any]) -> Design:
    if "points" in keys and not design.sampled:
        warn("points has no effect on a design without a range: every combination of its values is used")
    return replace(
        design,
        points=syntax.as_whole(keys.get("points", design.points), "points", 1, MAX_INSTANCES),
        method=match_name(str(keys.get("method", design.method)).strip(), _METHODS, "method"),
        seed=syntax.as_whole(keys.get("seed", design.seed), "seed", 0, 2**53),
    )


def _time_scales(keys: Mapping[str, Any]) -> tuple[float, ...]:
    scales = [syntax.as_number(scale, "time_scales") for scale in syntax.as_list(keys.get("time_scales", []))]
    if len(scales) > 10 or not all(1e-12 <= scale <= 1e12 for scale in scales):
        raise InputError(f"time_scales takes up to 10 factors from 1e-12 to 1e12, got {scales!r:.60}")
    return tuple(scale for scale in dict.fromkeys(scales) if scale != 1)


def _extra(design: Design, row: Any) -> dict[str, float]:
    """The parameters of one extra instance. What it leaves out is fixed or derived as in the design."""
    values = {name: axis.low for name, axis in design.vary.items() if name not in design.factors}
    given, known = syntax.section(row, "extra"), (*design.vary, *design.derive)
    for name, value in zip(syntax.spelled(given, known), given.values(), strict=True):
        if name not in known:
            raise InputError(f"{match_name(name, known, 'name in [[extra]]')} is given twice; delete one")
        values[name] = syntax.as_number(value, name)
    for name, formula in design.derive.items():
        if name not in values and set(formula.names) <= set(values) and not formula.totals:
            result = formula.evaluate(values)
            values[name] = float(result.round() if name in design.integers else result)
    if missing := [name for name in design.parameters if name not in values]:
        raise InputError(f"an [[extra]] instance has no value for {', '.join(missing)}; add it")
    return {name: values[name] for name in design.parameters}
