"""What a model's cost, limits and conditions are, in words, from its description."""

from collections.abc import Iterator
from contextlib import suppress

from mdp_sr.analysis.reporting.content import Subject, table
from mdp_sr.formula import Formula, name
from mdp_sr.formula.logic import FALSE, TRUE, any_of, negated
from mdp_sr.models import Model
from mdp_sr.models.description import describe
from mdp_sr.models.limits import Limit
from mdp_sr.models.terms import ARGUMENT, known, taken_name
from mdp_sr.policy import Policy, ThresholdPolicy
from mdp_sr.runtime import InputError


def objective(subject: Subject) -> list:
    policy = subject.policy
    tuned = policy.provenance.get("tuned")
    origin = [f"Its levels were tuned on {tuned}."] if tuned else []
    if not policy.has_model:
        return [*(f"A rule must keep {limit}." for limit in policy.signature.subject_to), *origin]
    model = policy.load_model()
    try:
        charges = [(when, known(cost)) for when, cost in dict.fromkeys(_charges(model)) if cost != FALSE]
    except InputError:
        charges = []
    rows = [(when, cost.substitute({ARGUMENT: name("argument")})) for when, cost in charges]
    lead = f"The cost is {_criterion(model)} of"
    parts: list = [f"{lead} these, with a reward as a negative cost:", table(["When", "Cost"], rows)]
    if len(rows) == 1 and rows[0][0] == "All the time":
        parts = [f"{lead} {rows[0][1]}."]
    elif not rows:
        parts = [f"{lead} the model's costs. Its code gives no formula for them."]
    limits = model.declared_limits()
    parts += [_limit_text(model, limit) for limit in limits] or ["The model has no limit to keep."]
    used = (
        key for formula in (*dict(rows).values(), *(each.bound for each in limits)) for key in formula.names
    )
    labels = {key: label for key in used if (label := policy.signature.label(key))}
    if labels:
        parts.append(f"Symbols. {'; '.join(f'{key}: {label}' for key, label in labels.items())}.")
    return parts + origin


def conditions(policy: Policy, key: str) -> Iterator[str]:
    """Where the model, or another threshold, overrules the rule of one formula."""
    if not (isinstance(policy, ThresholdPolicy) and (output := policy.signature.outputs[key]).action):
        return
    offers, outputs = [], [*policy.signature.outputs.items()]
    with suppress(InputError):
        offers = next(
            ([*d.offers] for d in policy.decisions if output.action in {o.action for o in d.offers}), []
        )
    if not offers:
        yield "That holds only where the model's own conditions leave the choice."
        return

    def text(part: Formula) -> Formula:
        """With a mode under its name."""
        variable = policy.signature.variables.get(part.args[0].name) if part.op in ("eq", "ne") else None
        if variable and part.args[1].op == "number" and part.args[1].value in range(len(variable.modes)):
            return Formula(part.op, (part.args[0], name(variable.modes[int(part.args[1].value)])))
        return Formula(part.op, tuple(map(text, part.args))) if part.args else part

    allowed = any_of(offer.possible for offer in offers if offer.action == output.action)
    forced = negated(any_of(offer.possible for offer in offers if offer.action != output.action))
    if allowed != TRUE:
        yield f"The model allows {output.action} only where {text(allowed)}."
    if output.on and forced != FALSE:
        yield f"It allows nothing else where {text(forced)}, and there the level does not count."
    later = outputs[outputs.index((key, output)) + 1 :]
    if rivals := {o.action for _, o in later if o.on} & {offer.action for offer in offers} - {output.action}:
        yield f"Where the rule for {' or '.join(sorted(rivals))} applies too, that comes first."


def _criterion(model: type[Model]) -> str:
    factor, rate = model.discount_factor, model.discount_rate
    discount = "" if rate is None else f", discounted at the rate {rate},"
    if factor is not None:
        discount = f", discounted by {factor} a period,"
    if left := model.horizon_variable():
        return f"the expected total over {model.variables[left].high} periods{discount}"
    if discount:
        return f"the expected total from the start{discount}"
    return (
        "the expected total until the end" if model.total_cost is True else "the long-run average over time"
    )


def _charges(model: type[Model]) -> Iterator[tuple[str, Formula]]:
    description = describe(model)
    yield "All the time", description.cost_rate
    for action in description.actions:
        yield f"While the action is {action.name}", action.cost_rate
        yield f"At each {action.name}", action.cost
    for event in description.events:
        yield f"At each {event.name}", event.cost
        yield from ((f"At each {action.name}", action.cost) for action in event.choose)
    if model.horizon_variable():
        yield "At the end", description.final_cost


def _limit_text(model: type[Model], limit: Limit) -> str:
    text = f"A rule must keep {limit.measure} at {'most' if limit.sign > 0 else 'least'} {limit.bound}."
    with suppress(InputError):
        description = describe(model)
        actions = [action for _, names in description.choices() for action in names]
        for measure in (known(each) for each in description.measures if each.name == limit.measure):
            over = f"the {measure.event} events" if measure.event else "the time"
            values = str(measure.values)
            for action in actions:
                if values == taken_name(action):
                    return f"{text} That is the share of {over} at which its action is {action}."
                values = values.replace(taken_name(action), f"taken({action})")
            return f"{text} That is the average of {values} over {over}."
    return text
