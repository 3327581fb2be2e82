"""`sensitivity`, `report` and `export`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mdp_sr.cli import common
from mdp_sr.cli.printing import cell_text, index_text, print_formulas, print_frame, print_json, print_table
from mdp_sr.runtime import InputError, cluster, match_name, warn

if TYPE_CHECKING:
    import pandas as pd

    from mdp_sr.analysis import Sensitivity

_LINE = 100
"""An elasticity that is longer is written through the derivative above it."""
_CURVE_ROWS = (0, 1, 2, 3, 5, 10, 20, 50, 100, 200, 500, 1000)
_TITLES = {
    "monotonicity": "Trend over the design, with the per cent of points that rise and fall:",
    "sobol": "Sobol indices over the design, with 95% intervals:",
    "misestimation": "E_r, per cent, when one parameter is wrong by `error` per cent:",
    "uncertainty": "E_r, per cent, with uncertain estimates:",
    "tolerances": "Errors, per cent, that keep E_r within the bound (- if the true values already pass it):",
}
_ONE_AT_A_TIME = "One queue's value is wrong at a time; its number is in brackets."
_BY_QUEUE = {
    "misestimation": _ONE_AT_A_TIME,
    "uncertainty": "Each queue's value is drawn independently.",
    "tolerances": _ONE_AT_A_TIME,
}


def sensitivity(
    policy_source: common.PolicySource,
    assignments: common.Assignments = None,
    sobol: Annotated[
        bool, typer.Option("--sobol", help="Add Sobol indices and trends over the design.")
    ] = False,
    error: Annotated[
        list[float] | None,
        typer.Option(
            metavar="PERCENT", help="Add E_r with each parameter this much too low and too high. Repeatable."
        ),
    ] = None,
    uncertain: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=PERCENT", help="Add E_r for an estimate with this standard error. Repeatable."
        ),
    ] = None,
    bound: Annotated[
        float | None,
        typer.Option(metavar="PERCENT", help="Add how wrong each parameter may be before E_r passes this."),
    ] = None,
    design: common.DesignFile = None,
    *,
    work: common.Work,
    as_json: common.AsJson = False,
) -> None:
    """Show how a threshold responds to its inputs, and what a wrong estimate costs.

    Costs are for the instance that NAME=VALUE gives, or for --design, or else for 100 of the policy's own.
    """
    from mdp_sr import analysis
    from mdp_sr.policy.inputs import match_input

    spreads = common.read_assignments([text.removesuffix("%") for text in uncertain or []])
    if design and not (sobol or error or spreads or bound is not None):
        raise InputError("--design changes nothing by itself: add --sobol, --error, --uncertain or --bound")
    policy = policy_source.open()
    values = common.read_assignments(assignments, each := policy.signature.each)
    named = {match_input(key, policy.signature.names, "name"): value for key, value in values.items()}
    states = {name: value for name, value in named.items() if name in policy.signature.variables}
    point = {} if len(states) == len(values) and (sobol or error or spreads or bound) else values
    local, tables = analysis.sensitivity(policy, point), {}
    if sobol:
        tables["monotonicity"] = analysis.monotonicity(policy, design, seed=work.seed)
    if sobol and each:
        message = "Sobol indices have no meaning for an index, so --sobol adds only trends"
        warn(message)
    elif sobol:
        tables["sobol"] = analysis.sobol_indices(policy, design, at=states, seed=work.seed)
    truth: dict[str, Any] = {"design": design, "at": None if design else point} | work.keywords
    with cluster(work.scheduler):
        if error:
            errors = sorted({0.0, *map(abs, error), *(-abs(size) for size in error if abs(size) < 100)})
            tables["misestimation"] = analysis.misestimation_cost(policy, errors=errors, **truth)
        if spreads:
            tables["uncertainty"] = analysis.uncertainty_cost(policy, spreads, **truth)
        if bound is not None:
            tables["tolerances"] = analysis.tolerances(policy, bound, **truth)
    if as_json:
        print_json(_as_json(local) | {name: table.to_dict("records") for name, table in tables.items()})
        return
    _print_local(local)
    for name, table in tables.items():
        print(f"\n{_TITLES[name]}")
        if each and name in _BY_QUEUE:
            print(_BY_QUEUE[name])
        _print_analysis(table)


def _as_json(local: "Sensitivity") -> dict[str, Any]:
    data = {
        key: value
        for key, value in vars(local).items()
        if key != "policy" and (key not in ("action", "argument") or local.action)
    }
    for field in ("derivative_formulas", "elasticity_formulas"):
        data[field] = {key: {name: str(f) for name, f in group.items()} for key, group in data[field].items()}
    return data


def _print_analysis(table: "pd.DataFrame") -> None:
    if "cases" in table and (table["cases"] <= 1).all() and "error" in table:
        table = table.filter(["parameter", "error", "mean", "worst_miss"]).rename(
            columns={"mean": "E_r", "worst_miss": "miss"}
        )
    noise = dict.fromkeys(("median", "p95", "mean", "max", "E_r"), 6)  # Below the solver's accuracy.
    shares = {name: 3 for name in table if name.startswith(("first", "total"))}
    print_frame(table.round(noise | shares))


def _print_local(local: "Sensitivity") -> None:
    policy, each = local.policy, local.policy.signature.each
    book = policy.textbook(derived=local.formulas(elasticities=not local.values))
    print_formulas(book)
    for key, slopes in local.derivative_formulas.items():
        used = [name for name in local.derivatives.get(key, slopes) if name in policy.expanded[key].names]
        print("\nBy a queue's own input, while the other queues' stay and totals follow:" if each else "")
        for name in filter(slopes.__contains__, used):
            print(f"d {key}/d {name} = {book.short(slopes[name])}")
        if key in policy.searching and not local.values:
            print(f"{key} has no derivative in closed form. For numbers, add NAME=VALUE for each parameter.")
        elif not used:
            print(f"{key} depends on nothing.")
        elif not local.values:
            for name in used:
                elasticity = book.short(local.elasticity_formulas[key][name])
                if len(line := f"elasticity to {name} = {elasticity}") > _LINE:
                    line = f"elasticity to {name} = {name}*(d {key}/d {name})/{key}"
                print(line)
        elif (states := local.states[key]) and not each:
            print(f"\nElasticities of {key}. For more at one state, add {next(iter(states))}=VALUE.")
            elasticities = (local.elasticities[key][name] for name in used)
            columns = [*states.values(), local.thresholds[key], *elasticities]
            rows = list(zip(*(column.ravel().tolist() for column in columns), strict=True))
            print_table([*states, key, *used], [rows[k] for k in _CURVE_ROWS if k < len(rows)])
        else:
            _print_point(local, key, used)


def _print_point(local: "Sensitivity", key: str, used: list[str]) -> None:
    """With a row for each input, and among queues for each queue."""
    import numpy as np

    from mdp_sr.policy.words import point_in_words

    states, value = dict(local.states[key]), local.values[key]
    leads = [[queue, index_text(value[queue])] for queue in states.pop("queue", ())]
    if key in local.thresholds:
        print(f"\n{key} = {local.thresholds[key]} (the formula gives {value:.6g})")
    else:
        print("" if leads else f"\n{key} = {value:.6g}")
    if states:
        print(f"At {point_in_words(states)}; for another state, give {next(iter(states))}.")
    if local.action:
        print(f"action: {local.action} {'' if local.argument is None else local.argument}".strip())
    rows = []
    for queue, lead in enumerate(leads or [[]]):
        for name in used:
            slope, ratio, low, high = (np.ravel(column)[queue] for column in local.numbers(key, name))
            rows.append([*lead, name, slope, ratio, "-" if np.isnan(low) else f"{low:.5g} to {high:.5g}"])
    header = ["input", "derivative", "elasticity", f"{local.outcome(key, key)} for"]
    print_table(["queue", key, *header] if leads else header, rows)
    for name, slope in local.feature_derivatives[key].items() if not leads else ():
        print(f"By {name} alone, the derivative is {cell_text(slope)}.")


def report(
    policy_source: common.PolicySource,
    out: Annotated[Path, typer.Option(metavar="FILE.html", help="Where to write it.")] = Path("report.html"),
    design: common.DesignFile = None,
    rivals: common.Rivals = None,
    baseline: common.Baseline = None,
    *,
    work: common.Work,
    as_json: common.AsJson = False,
) -> None:
    """Write one self-contained web page: the rule, its cost, its range, plots and sensitivity."""
    from mdp_sr import analysis

    policy, rule, others = policy_source.open(), common.read_rule(baseline), common.read_rivals(rivals)
    with cluster(work.scheduler):
        analysis.report(policy, out, design=design, rivals=others, baseline=rule, **work.keywords)
    if as_json:
        print_json({"path": out})
    else:
        print(f"Wrote {out}")


def export(
    policy_source: common.PolicySource,
    to: Annotated[
        str, typer.Option(metavar="TARGET", help="python, c, javascript, go, excel, latex or latex-table.")
    ] = "python",
    otherwise: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TEXT", help="For code: the rule where the formula does not apply, as --formula."
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write to a file. For excel, .xlsx gives a workbook.")
    ] = None,
    as_json: common.AsJson = False,
) -> None:
    """Write a policy as code or mathematics, with its rounding rule and tested range."""
    from mdp_sr import exporters

    target = match_name(to, [key for key in exporters.TARGETS if key != "sympy"], "target")
    text = exporters.export(policy_source.open(), target, out=out, otherwise=common.read_rule(otherwise))
    if as_json:
        print_json({"text": text} | ({"path": out} if out else {}))
    else:
        print(f"Wrote {out}\n" if out else text, end="")
