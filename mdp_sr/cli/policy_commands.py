"""`evaluate` and `predict`."""

from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mdp_sr.cli import common
from mdp_sr.cli.printing import (
    gplearn_record,
    index_text,
    print_er,
    print_findings,
    print_formulas,
    print_frame,
    print_json,
    print_ratios,
    print_reference,
    print_table,
)
from mdp_sr.runtime import InputError, cluster, write_text

if TYPE_CHECKING:
    from mdp_sr.evaluation import Evaluation, Simulation
    from mdp_sr.evaluation.worst import WorstCase
    from mdp_sr.policy import Policy

_MOST_STATES = 8
_NO_BRACKETS = str.maketrans("", "", "( )")


def evaluate(
    policy_source: common.PolicySource,
    design: common.DesignFile = None,
    rivals: common.Rivals = None,
    baseline: common.Baseline = None,
    simulate: Annotated[
        bool, typer.Option("--simulate", help="Check the cost by simulation, with 95% intervals.")
    ] = False,
    worst: Annotated[
        bool, typer.Option("--worst", help="Also search the design's ranges for the highest E_r.")
    ] = False,
    extrapolate: Annotated[
        float | None,
        typer.Option(metavar="FACTOR", help="Also test on ranges widened by this factor at both ends."),
    ] = None,
    queues: Annotated[
        int | None, typer.Option(metavar="N", help="For an index: simulate systems with this many queues.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Write a table with a row per instance or, to FILE.tex, the comparison."
        ),
    ] = None,
    *,
    work: common.Work,
    as_json: common.AsJson = False,
) -> None:
    """Give a policy's E_r, its exact extra cost over the optimal policy, in per cent.

    By default a fitted policy is costed on its test instances, and a formula on the model's whole design.
    """
    from mdp_sr import evaluation
    from mdp_sr.evaluation.evaluation import is_too_large
    from mdp_sr.evaluation.rivals import read_rivals
    from mdp_sr.tables import check_table_path

    if out and out.suffix.lower() != ".tex":
        check_table_path(out)
    policy, rule = policy_source.open(), common.read_rule(baseline)
    others = read_rivals(policy.load_model(), common.read_rivals(rivals), rule, policy.rounding)
    if queues is not None or is_too_large(policy, design):
        if worst or extrapolate is not None:
            raise InputError("so many queues can only be simulated: leave out --worst and --extrapolate")
        with cluster(work.scheduler):
            run = evaluation.simulate(policy, design, queues=queues, rivals=others, **work.keywords)
        _write(run, out)
        _print_simulation(policy, run, as_json)
        return
    with cluster(work.scheduler):
        result = evaluation.evaluate(policy, design, rivals=others, simulate=simulate, **work.keywords)
        _write(result, out)
        found = evaluation.worst_case(policy, design, **work.keywords) if worst else None
        wider = None
        if extrapolate is not None:
            wider = evaluation.extrapolate(policy, design, rivals=others, factor=extrapolate, jobs=work.jobs)
    far = result.policy.far
    if as_json:
        more = {"worst": found and vars(found), "extrapolation": wider and wider.sides.to_dict("records")}
        more["extrapolated_baselines"] = wider and wider.evaluation.baselines
        more = {key: part for key, part in more.items() if part is not None}
        print_json(_as_json(result) | {"far": far and vars(far)} | more)
        return
    _print_evaluation(result)
    if far:
        print(f"\nAs the fit measured it, on {far.where}:")
        print_er({"this policy": far.er} | far.baselines)
    if found:
        _print_worst(found)
    if wider:
        print("\nE_r outside the design, and where it first passes 1%:")
        print_frame(wider.sides.round(dict.fromkeys(result.er, 6)))
        print(f"\nOn all {wider.evaluation.instances:,} of those instances:")
        print_er({"this policy": wider.evaluation.er} | wider.evaluation.baselines)


def _write(result: "Evaluation | Simulation", out: Path | None) -> None:
    from mdp_sr.tables import write_table

    if out and out.suffix.lower() == ".tex":
        write_text(out, result.to_latex())
    elif out:
        write_table(result.full_table(), out)


def _as_json(result: "Evaluation") -> dict[str, Any]:
    keys = ["instances", "er", "baselines", "measures", "absolute_gap", "converged", "unconfirmed"]
    data = {key: getattr(result, key) for key in keys} | result.findings()
    data |= {
        "all_seeing": result.all_seeing,
        "gplearn": gplearn_record(result.policy),
        "unstable": int((result.table["cost"] == float("inf")).sum()),
        "failures": list(result.failures.values()),
    }
    if result.simulation is not None:
        data["simulation"] = {
            "mean_er": result.simulated_er,
            "instances": result.simulation.to_dict("records"),
        }
    return data


def _print_evaluation(result: "Evaluation") -> None:
    print_formulas(result.policy.textbook())
    print(f"\nOn {result.instances:,} instances{result.doubt}:")
    print_er({"this policy": result.er} | result.policy.rivals)
    print_reference(result.policy)
    gap = result.absolute_gap
    print(f"Absolute gap, in the unit of the cost: mean {gap['mean']:.3g}, max {gap['max']:.3g}")
    if result.policy.signature.each:
        print(f"\n{result.thresholds_found:.4g}% of its choices are optimal.")
    print_findings(result.policy, result.findings())
    if result.measures:
        print()
        rows = ([name, *pair.values()] for name, pair in result.measures.items())
        print_table(["mean of", "this policy", "optimal"], rows)
    if er := result.simulated_er:
        print("\nSimulated mean E_r: {mean:.3g}%, 95% interval {low:.3g} to {high:.3g}.".format(**er))


def _print_simulation(policy: "Policy", run: "Simulation", as_json: bool) -> None:
    if as_json:
        summary = {"instances": len(run.instances), "ratios": run.ratios, "converged": run.converged}
        print_json(summary | {"simulation": run.full_table().to_dict("records")})
        return
    print_formulas(policy.textbook())
    print("\nSimulated on common random numbers, with 95% intervals. With no optimum there is no E_r.")
    print("above: by how many per cent this policy costs more than that rule")
    print_frame(run.table)
    print(f"\nOver the {len(run.instances):,} instances:")
    print_ratios(run.ratios)


def _print_worst(found: "WorstCase") -> None:
    why = " (a formula is undefined there, or the policy is unstable)" if found.er == float("inf") else ""
    harm = f"has an E_r of {round(found.er, 6):.3g}%{why}"
    if found.miss is not None and not why:
        harm = f"misses the limit by {found.miss:.3g}%" if found.miss else f"keeps the limit, and {harm}"
    print(f"\nThe worst case found in the design's ranges {harm}:")
    # Every digit counts, since the worst case often lies where a threshold is about to change.
    print(" ", *(f"{name}={value!r}".translate(_NO_BRACKETS) for name, value in found.instance.items()))
    unsolved = f"; {found.unsolved:,} more could not be solved" if found.unsolved else ""
    print(f"This is a search over {found.tried:,} instances, not a proof{unsolved}.")


def predict(
    policy_source: common.PolicySource,
    assignments: common.Assignments = None,
    as_json: common.AsJson = False,
) -> None:
    """Give a policy's thresholds, and with the whole state its action. Leave a variable out for the curve.

    For a model with queues, give lists such as mu=4,2,1, and get each queue's index.
    """
    import numpy as np

    policy = policy_source.open()
    values = common.read_assignments(assignments, policy.signature.each)
    answer = policy.answer(values)
    if as_json:
        print_json(answer)
        return
    for key, output in policy.signature.outputs.items():
        if output.sign:
            _print_indices(policy, values, answer["values"][key])
        elif output.is_rounded:
            level = answer["thresholds"][key]
            real = "" if np.ndim(level) else f" (the formula gives {answer['values'][key]:.6g})"
            print(f"{key} = {np.asanyarray(level).tolist()}{real}")
        else:
            print(f"{key} = {answer['values'][key]:.6g}")
    actions = {"": answer} if isinstance(answer.get("action"), str) else {}
    for event, said in (actions | answer.get("events", {})).items():
        argument = "" if said.get("argument") is None else f" {said['argument']}"
        print(f"action{event and ' at '}{event}: {said['action']}{argument}")
    if policy.kind == "direct":
        for key, value in answer["values"].items():
            real = "is undefined" if np.isnan(value) else f"gives {value:.6g}"
            print(f"{key} = {answer['action'][key]:.6g} (the formula {real})")
    elif policy.kind == "index":
        print(", ".join(f"{key} = {value:g}" for key, value in answer["action"].items()), end="\n\n")
        rows = zip(*policy.actions.values(), answer["values"], strict=True)
        print_table([*policy.actions, str(policy.formula)], rows)


def _print_indices(policy: "Policy", given: dict[str, Any], indices: Any) -> None:
    """`indices` has an axis over the queues, and one more for each state variable that was left out."""
    import numpy as np

    from mdp_sr.policy.inputs import Inputs, queue_count

    signature, used = policy.signature, policy.expanded["index"].names
    inputs = Inputs(signature, given, {})
    queue_count(signature, inputs.values)
    point = inputs.covering(tuple(signature.variables), policy.ranges)
    missing = {name: np.unique(point[name]) for name in signature.variables if name not in inputs.values}
    sizes, columns = [values.size if name in used else 1 for name, values in missing.items()], {}
    for place in islice(np.ndindex(*sizes), _MOST_STATES):
        states = zip(missing, place, strict=True)
        at = " ".join(f"{name}={missing[name][k]:g}" for name, k in states if name in used)
        columns[f"index at {at}" if at else "index"] = indices[(slice(None), *place)]
    rows = ([queue, *map(index_text, row)] for queue, row in enumerate(zip(*columns.values(), strict=True)))
    print_table(["queue", *columns], rows)
    if missing:
        print(f"For the action, add {', '.join(f'{name}=...' for name in missing)}")
