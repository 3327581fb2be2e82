"""`models` and `solve`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from mdp_sr.cli.common import AsJson, Assignments, Baseline, ModelName, read_assignments, read_rule
from mdp_sr.cli.form_commands import action_records, check_picture, print_actions, save_picture
from mdp_sr.cli.printing import print_json, print_table


def models(
    model: Annotated[str | None, typer.Argument(metavar="[MODEL]", help="Describe this one in full.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the built-in models, or describe one."""
    from mdp_sr.models import BUILT_IN, load_model, outputs_of

    chosen = [load_model(model)] if model else list(BUILT_IN.values())
    details: dict[str, dict[str, Any]] = {
        entry.name: {
            "description": (entry.__doc__ or "").partition("\n")[0],
            "parameters": {
                key: {"unit": p.unit, "default": p.default, "label": p.label}
                for key, p in entry.parameters.items()
            },
            "variables": list(entry.variables),
            "features": entry.features,
            "thresholds": list(outputs_of(entry)),
            "subject_to": [str(limit) for limit in entry.declared_limits()],
            "each": [key for key, part in (entry.parameters | entry.variables).items() if part.each],
        }
        for entry in chosen
    }
    if as_json:
        print_json({"models": list(details), "details": details})
    elif model is None:
        rows = (
            [name, " ".join(_shown(d, "parameters")), " ".join(d["thresholds"]), d["description"]]
            for name, d in details.items()
        )
        print_table(["model", "parameters", "thresholds", "description"], rows)
    else:
        ((name, entry),) = details.items()
        print(f"{name}: {entry['description']}")
        parameters = zip(_shown(entry, "parameters"), entry["parameters"].values(), strict=True)
        print_table(["parameter", "unit", "default", "meaning"], ([k, *p.values()] for k, p in parameters))
        print(f"state: {', '.join(_shown(entry, 'variables'))}")
        print(f"thresholds: {', '.join(entry['thresholds']) or 'none'}")
        for key, text in entry["features"].items():
            print(f"feature: {key} = {text}")
        for text in entry["subject_to"]:
            print(f"limit: {text}")
        if entry["each"]:
            print(f"A name with [] has a value for each queue: write a list, as in {entry['each'][0]}=4,2,1.")


def _shown(details: dict[str, Any], kind: str) -> list[str]:
    return [f"{key}[]" if key in details["each"] else key for key in details[kind]]


def solve(
    model: ModelName,
    assignments: Assignments = None,
    method: Annotated[
        str,
        typer.Option(
            metavar="pi|vi|hiive", help="Policy iteration, value iteration, or that of mdptoolbox-hiive."
        ),
    ] = "pi",
    baseline: Baseline = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the optimal actions: .png, .svg or .pdf.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Find the optimal thresholds of one instance, or its actions if it declares no form, and their cost."""
    from mdp_sr import forms
    from mdp_sr.models import load_model
    from mdp_sr.models.pieces import in_form
    from mdp_sr.policy.words import BEST_RULE

    loaded = load_model(model)
    lists = [key for key, parameter in loaded.parameters.items() if parameter.each]
    instance = loaded(**read_assignments(assignments, lists))
    if plot:
        check_picture(plot)
    solution = forms.solve(instance, method=method)
    if plot:
        save_picture(forms.solve(in_form(instance, {})) if instance.thresholds else solution, plot)
    keys = (
        "cost",
        "thresholds",
        "converged",
        "error_bound",
        "measures",
        "exceptions",
        "threshold_cost",
        "notes",
        "all_seeing_cost",
    )
    result = {key: getattr(solution, key) for key in keys}
    if (actions := solution.actions) is not None and as_json:
        result["actions"] = action_records(actions)
    if (rule := read_rule(baseline)) is not None:
        import pandas as pd

        from mdp_sr.evaluation import evaluate
        from mdp_sr.policy import ThresholdPolicy

        yours = evaluate(ThresholdPolicy.from_formula(loaded, rule), pd.DataFrame([instance.values]))
        figures = yours.table.iloc[0].filter(["cost", "er", "miss", "absolute_gap", "converged"])
        result["baseline"] = figures.to_dict()
    if as_json:
        print_json(result)
        return
    print("\n".join(solution.lines()))
    for limit in instance.declared_limits():
        print(f"limit: {limit}")
    if (bound := solution.all_seeing_cost) is not None:
        least = max(solution.cost - solution.error_bound, bound)
        if solution.error_bound and any(curve.over for curve in solution.curves.values()):
            print(f"This is the best rule found. None of its form costs less than {least:.10g}.")
        else:
            print(f"This is {BEST_RULE}.")
        print(f"The optimum that sees everything, and may randomise, costs {bound:.10g}.")
    if mine := result.get("baseline"):
        missed = f", but it misses the limit by {mine['miss']:.3g}%" if mine.get("miss", 0) > 0 else ""
        print(f"your rule costs {mine['cost']:.12g}: E_r = {mine['er']:.3g}%{missed}")
    if actions is not None:
        print_actions(actions)
