"""`derive`, which joins the steps."""

import functools
import math
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mdp_sr.dataset import load_design
from mdp_sr.derivation.algebra import ONE, Budget, OutOfReach, Rational
from mdp_sr.derivation.cases import Case, Cases
from mdp_sr.derivation.chain import COST, Chain, Layout
from mdp_sr.derivation.checking import Checker, Instance, rounded
from mdp_sr.derivation.conditions import UNDEFINED, Condition, joint_rule, piecewise
from mdp_sr.derivation.display import Display
from mdp_sr.derivation.ordering import Ordering
from mdp_sr.derivation.proof import proof_of, require_z3
from mdp_sr.derivation.result import Derivation
from mdp_sr.derivation.sample import Sample, assume_declared
from mdp_sr.derivation.space import NeedsRoot, Space
from mdp_sr.derivation.trials import Trials, words_for
from mdp_sr.derivation.writing import Writer
from mdp_sr.forms import solve
from mdp_sr.formula import Formula, call, name, number, parse
from mdp_sr.formula.logic import all_of, any_of
from mdp_sr.formula.operators import COMPARISONS
from mdp_sr.formula.reader import MAX_STORED
from mdp_sr.models import Model, load_model
from mdp_sr.models.limits import TOLERANCE
from mdp_sr.policy import ThresholdPolicy, ranges_of
from mdp_sr.policy.derived import DERIVED, Line
from mdp_sr.policy.front import texts_of
from mdp_sr.policy.words import model_title
from mdp_sr.runtime import InputError, MdpSrWarning, match_name, whole_number

_INSTANCES = 64
_AWAY_FROM_ONE = parse("abs(z - 1) > 0.01")
"""Nearer, the terms of a formula with Lambert's W cancel."""
Rule = dict[str, Formula]


def derive(
    model: str | type[Model],
    design: Any = None,
    *,
    price: str | None = None,
    prove: bool = False,
    seed: int = 0,
    time_limit: float = 120,
) -> Derivation:
    """Derive the exact cost and measures of a model's threshold rule, the optimal rule, and Whittle's index.

    The model must have one long state variable. One that is out of reach raises InputError, with the reason.

    Parameters
    ----------
    model : name or Model class
    design : Design or its source, default the model's own
        The result is checked in rational arithmetic on instances from it, and from around it.
    price
        The parameter that the index is for. By default a cost of the action itself, or else the last
        parameter that only sets costs.
    prove
        Look for a proof for all parameters. It needs the extra `prove`.
    seed
        Fixes the instances of the check.
    time_limit
        The seconds of processor time after which it gives up.

    Returns
    -------
    Derivation

    Examples
    --------
    >>> exact = mdp_sr.derive("n-policy")
    >>> float(exact.cost.evaluate({"lam": 0.5, "mu": 1, "h": 1, "K": 50, "N": 5}))  # (N + 1)/2 + 12.5/N
    5.5
    """
    loaded, seed = load_model(model), whole_number("seed", seed, 0, 2**32 - 1)
    price = price and match_name(price, loaded.parameters, "price")
    if not (isinstance(time_limit, int | float) and time_limit > 0):
        raise InputError(f"time_limit must be a positive number of seconds, got {time_limit!r:.40}")
    if prove:
        require_z3()
    refusal = f"{model_title(loaded.name)} cannot be derived: {{}}. Use discover for a short formula"
    try:
        layout = Layout(loaded)
    except InputError as cause:
        raise InputError(refusal.format(cause)) from None
    table = load_design(loaded, design).instances()
    try:
        return _derived(layout, table, price, prove, seed, Budget(time_limit))
    except (OutOfReach, ArithmeticError) as cause:
        raise InputError(
            refusal.format(cause if isinstance(cause, OutOfReach) else "it overflows or divides by 0")
        ) from None


def _derived(
    layout: Layout, table: pd.DataFrame, price: str | None, prove: bool, seed: int, budget: Budget
) -> Derivation:
    """A root is named only if the cases that need none do not give the rule."""
    drawn = table.iloc[np.random.default_rng(seed).permutation(len(table))[:_INSTANCES]].to_dict("records")
    if not (inside := rounded(layout.model, drawn) or rounded(layout.model, drawn, 17)):
        raise OutOfReach("no instance of its design makes sense")
    space = Space(layout.model, inside)
    while True:
        assume_declared(layout, space)
        cases = Cases(layout, space, budget)
        faults = [case.fault for case in cases.all if case.fault]
        try:
            if faults and not any(case.values and not case.order.ties for case in cases.all):
                raise faults[0]
            return _Steps(layout, space, cases, inside, price, seed, budget).result(prove, table)
        except OutOfReach:
            needs = next((fault for fault in faults if isinstance(fault, NeedsRoot)), None)
            if not (needs and space.name_root(needs.quadratic)):
                raise


class _Steps:
    """From the solved cases to the rule, its checks and its display."""

    def __init__(
        self,
        layout: Layout,
        space: Space,
        cases: Cases,
        inside: list[Instance],
        price: str | None,
        seed: int,
        budget: Budget,
    ) -> None:
        self.layout, self.space, self.cases, self.budget = layout, space, cases, budget
        self.signature, self.writer = layout.signature, Writer(layout.signature, space)
        self.stable = functools.cache(self._stable)
        self.general = next(case for case in cases.all if case.values)
        self.sample = Sample(layout, space, self.general.order, inside, seed)
        self.conditions = {
            key: Condition(layout, space, cases, key, price, self.sample.mixed)
            for key in layout.model.thresholds
        }
        self.pieces = {key: cases.pieces(functools.partial(_total, key)) for key in self.general.totals}
        self.totals = {key: self._formula(key) for key, (pieces, _) in self.pieces.items() if pieces}
        self.rule = joint_rule(
            self.conditions, {key: c.stops(self.stable) for key, c in self.conditions.items()}
        )
        self.indices = {key: index for key, c in self.conditions.items() if (index := c.index(self.stable))}
        self.check = Checker(layout, space)
        self.trials = Trials(layout, self.check, *self.sample.valid(), budget)
        self.trials.limits += self.sample.assumptions(self.writer)

    def _stable(self, order: Ordering, value: Rational) -> Formula:
        if self.budget.passed:
            raise OutOfReach("the time ran out")
        return self.writer.stable(order, value)

    def _formula(self, key: str) -> Formula:
        return piecewise(
            self.cases, *self.pieces[key], lambda case: self.stable(case.order, case.totals[key])
        )

    def result(self, prove: bool, table: pd.DataFrame) -> Derivation:
        model, trials, rule, out = self.layout.model, self.trials, self.rule, self.signature.written_out
        notes, explicit = ([self._keep_limit()], {}) if model.subject_to else ([], self._explicit())
        if (length := max(len(str(formula)) for formula in rule.values())) > MAX_STORED:
            raise OutOfReach(f"its rule has {length:,} characters, and a policy file holds {MAX_STORED:,}")
        totals = {key: out(formula) for key, formula in self.totals.items()}
        evidence = trials.evidence(rule, totals)
        self._check_each_formula(totals)
        if Chain(self.layout, self.general.order).is_total and (self.check.may_wait or len(totals) > 1):
            self._check_with_solver(totals)
        evidence = self._with_proof(evidence) if prove else evidence
        monotone = {key: trials.is_monotone(key, index, rule) for key, index in self.indices.items()}
        valid_if = tuple(dict.fromkeys([*trials.limits, *self._covered()]))

        show, lines = Display(self.signature, self.cases, self.writer), list[Line]()
        for key, condition in self.conditions.items():
            lines += show.rule(condition, monotone.get(key), explicit.get(key))
        lines += [
            *notes,
            Line(f"The {'cost and the measures' if len(totals) > 1 else 'cost'} of a threshold rule:"),
        ]
        lines += [line for key in totals for line in show.total(key, *self.pieces[key])]
        lines = show.named([*lines, *show.validity(valid_if)])
        lines += [] if valid_if or evidence["fails_at"] else [Line("It is valid for all parameters.")]
        policy = self._policy(valid_if, [*lines, *map(Line, evidence["text"])])
        if evidence["fails_at"]:  # So that `predict` warns outside the design.
            policy = replace(policy, ranges=ranges_of(policy.signature, rule.values(), table))
        acts = {
            key: out(piecewise(self.cases, own.pieces, True, functools.partial(own.acts, self.stable)))
            for key, own in self.conditions.items()
        }
        return Derivation(
            policy=policy,
            conditions=acts,
            index={key: out(index) for key, index in self.indices.items()},
            prices={key: str(self.conditions[key].price) for key in self.indices},
            monotone=monotone,
            formulas={key: out(_where_it_holds(key, explicit.get(key), rule[key])) for key in rule},
            cost=totals.pop(COST),
            measures=totals,
            valid_if=valid_if,
            evidence=evidence,
        )

    def _policy(self, valid_if: tuple[Formula, ...], lines: list[Line]) -> ThresholdPolicy:
        """It refuses where the result is not valid."""
        parameters = self.signature.parameters.keys()
        guards = (str(c) for c in valid_if if c.op in COMPARISONS and {*c.names} <= parameters)
        senses = tuple(dict.fromkeys([*self.signature.makes_sense_if, *guards]))
        policy = ThresholdPolicy.from_formula(self.layout.model, self.rule)
        record = {"policy": texts_of(policy.formulas), "lines": [line.record() for line in lines]}
        return replace(
            policy, signature=replace(self.signature, makes_sense_if=senses), provenance={DERIVED: record}
        )

    def _covered(self) -> Iterator[Formula]:
        """The thresholds that have a formula, unless all do."""
        if not self.pieces[COST][1]:
            (covered,), _ = self.cases.pieces(lambda case: ("", ONE) if case.values else None)
            yield any_of(map(self.cases.condition, covered.regions))

    def _explicit(self) -> dict[str, Line]:
        """A root takes the crossing's place in the rule, unless it has Lambert's W, which can lose digits."""
        trials, rule, found = self.trials, self.rule, {}
        levels = {key: trials.levels(key, formula) for key, formula in rule.items()}
        for key, condition in self.conditions.items():
            roots = {
                f: case for f, case in condition.explicit(self.writer).items() if not {*f.names} & rule.keys()
            }
            if root := trials.explicit(key, [f for f in roots if not _lambert_bases(f)], levels):
                found[key], rule[key], levels[key] = Line("", root), root, trials.levels(key, root)
            elif line := next(
                (own for own in self._partial(key, roots) if self._agrees(key, own, levels[key])), None
            ):
                found[key] = line
        return found

    def _partial(self, key: str, roots: dict[Formula, Formula]) -> Iterator[Line]:
        for root, case in roots.items():
            away = [_AWAY_FROM_ONE.substitute({"z": base}) for base in _lambert_bases(root)[:1]]
            if {*case.names} & self.rule.keys() <= {key}:
                yield from (Line("if", root, "", all_of(parts)) for parts in (away, [*away, case]) if parts)

    def _agrees(self, key: str, line: Line, levels: np.ndarray) -> bool:
        return self.trials.agrees(key, _where_it_holds(key, line, UNDEFINED), levels)

    def _keep_limit(self) -> Line:
        """The rule moves to the nearest threshold that keeps the model's limit."""
        (limit, *more), (key, *others), trials = self.layout.model.declared_limits(), self.rule, self.trials
        if others or more or limit.measure not in self.totals:
            raise OutOfReach("only one limit is derived, on a measure, and with one threshold")
        slack = call("mul", number(TOLERANCE), call("abs", limit.bound))
        sides = [self.totals[limit.measure], call("add" if limit.sign > 0 else "sub", limit.bound, slack)]
        sides, own, symbol = sides[:: limit.sign], self.conditions[key], self.signature.symbol(key)
        for op, side, end in (("min", -1, own.rule.low), ("max", 1, own.rule.high)):
            found = call(op, self.rule[key], own.crossing(call("sub", *sides[::-side]), side))
            if (trials.values(call("le", *sides), **{key: trials.levels(key, found)}) == 1)[
                : trials.inside
            ].all():
                said = f"{symbol} is then {'lowered' if side < 0 else 'raised'} until {limit}."
                if end:
                    trials.limits.append(can := call("let", name(key), end, call("le", *sides)))
                    found, said = (
                        call("where", can, found, UNDEFINED),
                        f"{said} That must hold at {symbol} = {end}.",
                    )
                self.rule[key] = found
                return Line(said)
        raise OutOfReach(f"no threshold was found that keeps {limit} all over its design")

    def _check_each_formula(self, totals: Rule) -> None:
        """At fixed levels, since the optimal ones reach few of the cases."""
        trials, space = self.trials, self.space
        valid = [trials.instances[row] for row in np.flatnonzero(trials.holds(*trials.limits))]
        for case in {id(piece.case): piece.case for own, _ in self.pieces.values() for piece in own}.values():
            whole = {
                key: int(case.order.witness[slot]) for key, slot in space.slots.items() if slot in space.whole
            }
            levels = {key: whole.pop(key) for key in self.rule}
            moved = (each for instance in valid for each in rounded(self.layout.model, [instance | whole]))
            if instance := next((each for each in moved if space.holds(space.point(each))), None):
                trials.compare(instance, levels, totals)

    def _check_with_solver(self, totals: Rule) -> None:
        """A total may also end by waiting for ever at no cost, which the Bellman inequalities do not show."""
        instance = self.trials.instances[0]
        point = instance | {key: self.trials.levels(key, formula)[0] for key, formula in self.rule.items()}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", MdpSrWarning)
            best = solve(self.layout.model(**instance))
        for key, value in ({COST: best.cost} | best.measures).items():
            if key in totals and not math.isclose(
                totals[key].evaluate(point), value, rel_tol=1e-5, abs_tol=1e-9
            ):
                if key == COST:
                    raise OutOfReach(f"the solver finds another optimum at {words_for(instance)}")
                del totals[key]

    def _with_proof(self, evidence: dict[str, Any]) -> dict[str, Any]:
        price = next(iter(self.conditions.values())).price
        if evidence["fails_at"] or not (proof := proof_of(self.layout, self.space, price, self.budget)):
            return evidence | {"text": [*evidence["text"], "z3 did not settle it for all parameters."]}
        bases = dict.fromkeys(self.writer.base(case.order, base) for case, base in proof.bases)
        assumes = [f"0 < {base} < 1" for base in bases]
        assumes += [f"not ({self.cases.condition(case.order.bounds)})" for case in proof.left_out]
        assumes += ["the threshold is finite", "the values meet the usual growth condition"]
        text = f"Proved by z3 for all valid parameters. It assumes: {'; '.join(assumes)}."
        return evidence | {"kind": "proof", "assumptions": assumes, "text": [*evidence["text"], text]}


def _total(key: str, case: Case) -> tuple[str, Rational] | None:
    return None if (value := case.totals.get(key)) is None else ("", value)


def _where_it_holds(key: str, explicit: Line | None, otherwise: Formula) -> Formula:
    """An explicit formula under its condition, which may be on the threshold itself."""
    if not (explicit and explicit.formula and explicit.condition):
        return otherwise
    holds = explicit.condition.substitute({key: call("floor", call("add", explicit.formula, number(0.5)))})
    return call("where", holds, explicit.formula, otherwise)


def _lambert_bases(formula: Formula) -> list[Formula]:
    """Of the power that ends the argument of each Lambert's W in it."""
    return [node.args[0].args[1].args[0] for node in formula.nodes() if node.op.startswith("lambertw")]
