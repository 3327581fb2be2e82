"""`derive`, which joins the steps."""

import functools
import itertools
import math
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mdp_sr.dataset import load_design
from mdp_sr.derivation.algebra import ONE, Budget, OutOfReach, Rational
from mdp_sr.derivation.cases import Case, Cases
from mdp_sr.derivation.chain import COST, Chain, Layout
from mdp_sr.derivation.checking import Checker, Instance, rounded
from mdp_sr.derivation.conditions import Condition, joint_rule, nearest, piecewise
from mdp_sr.derivation.display import Display
from mdp_sr.derivation.ordering import Ordering
from mdp_sr.derivation.precision import digits_kept_if, has_sums, with_settled_sums
from mdp_sr.derivation.proof import proof_of, require_z3
from mdp_sr.derivation.result import Derivation
from mdp_sr.derivation.sample import Sample, assume_declared
from mdp_sr.derivation.space import NeedsRoot, Space
from mdp_sr.derivation.trials import Trials, words_for
from mdp_sr.derivation.writing import VAST, Writer, for_its_sign
from mdp_sr.forms import solve
from mdp_sr.formula import Formula, call, name, number, parse
from mdp_sr.formula.logic import TRUE, UNDEFINED, all_of, domain_of, where
from mdp_sr.formula.operators import BINDERS, COMPARISONS
from mdp_sr.formula.reader import MAX_STORED
from mdp_sr.models import Model, load_model
from mdp_sr.models.limits import TOLERANCE
from mdp_sr.policy import ThresholdPolicy
from mdp_sr.policy.derived import DERIVED, Line
from mdp_sr.policy.front import texts_of
from mdp_sr.policy.words import model_title
from mdp_sr.runtime import InputError, MdpSrWarning, match_name, whole_number

_INSTANCES, _SURVEYED, _SURVEY_FACTOR = 64, 1000, 30
_STARTS, _WITNESSES = 3, 4
"""The instances and the levels from which the loss of digits is measured."""
_IS_DEFINED = {
    "pow": parse("a > 0 and abs(b*log(a)) < 500"),
    "lambertw": parse("a > -0.36"),
    "lambertw_lower": parse("a > -0.36 and a < -1e-300"),
}
_AWAY_FROM_ONE = parse("abs(z - 1) > 0.01")
"""Nearer, the terms of a formula with Lambert's W cancel."""
_PLAIN = 7
"""The size of a condition such as mu*c - lam > 0."""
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
        reason = cause if isinstance(cause, OutOfReach) else "it overflows or divides by 0"
        raise InputError(refusal.format(reason)) from None


def _derived(
    layout: Layout, table: pd.DataFrame, price: str | None, prove: bool, seed: int, budget: Budget
) -> Derivation:
    """A root is named only if the cases that need none do not give the rule."""
    drawn = table.iloc[np.random.default_rng(seed).permutation(len(table))[:_INSTANCES]].to_dict("records")
    if not (inside := rounded(layout.model, drawn) or rounded(layout.model, drawn, 17)):
        raise OutOfReach("no instance of its design makes sense")
    if layout.rates and not layout.discount:  # Bases are turned to lie below 1 here: a load, not its inverse.
        inside.insert(0, inside.pop(int(np.argmin([instance[layout.rates[0]] for instance in inside]))))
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
        self.seed, features = seed, self.signature.features.items()
        if poles := self.sample.poles[::3]:
            cases.poles = {key: np.array([pole[key] for pole in poles]) for key in poles[0]}
            cases.poles |= {key: f.evaluate(cases.poles) for key, f in features if {*f.names} <= {*poles[0]}}
        self.conditions = {
            key: Condition(layout, space, cases, key, price, self.sample.mixed)
            for key in layout.model.thresholds
        }
        self.pieces = {key: cases.pieces(functools.partial(_total, key)) for key in self.general.totals}
        self.totals = {key: self._formula(key) for key, (pieces, _) in self.pieces.items() if pieces}
        self.margins = {key: own.stops(self.stable) for key, own in self.conditions.items()}
        rule = joint_rule(self.conditions, self.margins)
        self.rule = {key: with_settled_sums(formula) for key, formula in rule.items()}
        self.indices = {key: index for key, c in self.conditions.items() if (index := c.index(self.stable))}
        self.keeps = TRUE
        """Whether a threshold keeps the model's limit."""
        self.check = Checker(layout, space)
        self.trials = Trials(layout, self.check, *self.sample.valid(), budget)
        self.trials.limits += self.sample.assumptions(self.writer)

    def _stable(self, order: Ordering, value: Rational) -> Formula:
        if self.budget.passed:
            raise OutOfReach("the time ran out")
        return self.writer.stable(order, value)

    def _formula(self, key: str) -> Formula:
        """The smallest thresholds keep their own short totals, since a longer one may be 0/0 there."""

        def write(case: Case) -> Formula:
            return self.stable(case.order, case.totals[key])

        found = piecewise(self.cases, *self.pieces[key], write)
        for lead, _, served in self.pieces[key][0]:
            if (lead.totals[key] or ONE).denominator.slots & lead.order.atoms.keys():
                for case in served:
                    if len(own := case.totals[key] or ONE) == 1 and not own.slots & case.order.atoms.keys():
                        found = where(self.cases.condition(case.order.bounds), write(case), found)
        return found

    def _at_any_level(self, formula: Formula, clips: bool) -> Formula:
        """Past the state's bounds a threshold acts as at them, if it `clips`. Past its limits it is NaN."""
        for key, output in self.signature.outputs.items():
            level, ends = name(key), output.limits.items()
            clipped = functools.reduce(lambda value, end: call(end[0], value, end[1]), ends, level)
            if key in formula.names and (ends or has_sums(formula)):
                formula = call("let", level, clipped, formula)
            if key in self.layout.limited or not clips:
                is_within = all_of(call("ge" if op == "max" else "le", level, end) for op, end in ends)
                formula = where(is_within, formula, UNDEFINED)
        return formula

    def _digits_kept_if(self) -> list[Formula]:
        trials, out = self.trials, self.signature.written_out
        pieces = [*self.pieces[COST][0], *(piece for own in self.conditions.values() for piece in own.pieces)]
        levels = [*{id(piece.case): self.cases.witness(piece.case) for piece in pieces}.values()][:_WITNESSES]
        starts = trials.instances[: min(_STARTS, trials.inside)]
        formulas = [*self.totals.values(), *(self.indices.get(key, f) for key, f in self.margins.items())]
        design = {key: column[: trials.inside] for key, column in trials.columns.items()}
        points = [start | own for start in starts for own in levels]
        return digits_kept_if(self.layout, [*map(out, formulas)], points, design, trials.limits)

    def _survey(self, table: pd.DataFrame) -> Trials:
        """Many more instances, for the formulas in doubles alone. Two thresholds take too long for that."""
        if len(self.rule) > 1:
            return self.trials
        model, count = self.layout.model, _SURVEYED // (4 if has_sums(self.totals[COST]) else 1)
        own = rounded(model, table.iloc[:: 1 + 2 * len(table) // count].to_dict("records"))
        own = [*self.trials.instances[: self.trials.inside], *own]
        others = self.sample.far_from(own, self.seed + 1, count, _SURVEY_FACTOR)
        survey = Trials(self.layout, self.check, own, others, self.budget)
        survey.limits = self.trials.limits
        return survey

    def _compare_levels(self, survey: Trials, assumed: int) -> bool:
        """Whether the rule gave way to one that compares costs, which needs only the limits `assumed`."""
        cost, (key, *others) = where(self.keeps, self.totals[COST], UNDEFINED), self.rule
        row = survey.beaten(self.rule, with_settled_sums(self._at_any_level(cost, True)))
        if compares := row is not None and not others and self.keeps == TRUE:
            del survey.limits[assumed:]
            self.rule[key] = with_settled_sums(self.conditions[key].cheapest(self.margins[key], cost))
            row = survey.beaten(self.rule, with_settled_sums(self._at_any_level(cost, True)))
        if row is not None:
            self.trials.fails_at = survey.failure(row)
        return compares

    def result(self, prove: bool, table: pd.DataFrame) -> Derivation:
        model, trials, rule, out = self.layout.model, self.trials, self.rule, self.signature.written_out
        trials.limits += (digits := self._digits_kept_if())
        survey, assumed, free = self._survey(table), len(trials.limits), dict(rule)
        side, explicit = (self._keep_limit(survey), {}) if model.subject_to else (0, self._explicit(survey))
        if compares := self._compare_levels(survey, assumed):
            explicit = {}
        if (length := max(len(str(formula)) for formula in rule.values())) > MAX_STORED:
            raise OutOfReach(f"its rule has {length:,} characters, and a policy file holds {MAX_STORED:,}")

        def finished(formula: Formula, clips: bool = True) -> Formula:
            return where(all_of(digits), out(self._at_any_level(formula, clips)), UNDEFINED)

        totals = {key: with_settled_sums(finished(formula), VAST) for key, formula in self.totals.items()}
        evidence = trials.evidence(rule, totals, lambda *at: compares and self._is_solvers_cost(*at))
        self._check_each_formula(totals)
        if Chain(self.layout, self.general.order).is_total and (self.check.may_wait or len(totals) > 1):
            self._check_with_solver(totals)
        evidence = self._with_proof(evidence) if prove else evidence
        monotone = {key: not compares and trials.is_monotone(key, f, rule) for key, f in self.indices.items()}
        valid_if = (*trials.limits, *self._covered(), *(_ranges(table, model) if trials.fails_at else ()))
        valid_if = tuple(dict.fromkeys(valid_if))

        optima = trials.columns | trials.levels_of(rule)
        optima = {key: column[: trials.inside] for key, column in optima.items()}
        show = Display(self.layout, self.cases, self.writer, optima)
        stated, lines = list[Line](), list[Line]()
        for key, own in self.conditions.items():
            if side and survey.is_always(key, free[key], own.ends[side < 0], digits):  # Only the limit acts.
                words = [show.opening(own, side), *(Line("", parse(c)) for c in self.signature.subject_to)]
            else:
                words = [*show.rule(own, monotone.get(key)), *show.amendments(key, side, compares)]
            stated += words
            lines += [*words, *(show.explicit(key, explicit[key]) if key in explicit else ())]
        if any(condition.op == "let" for condition in valid_if):
            lines.append(Line("Where no level keeps that limit, there is no rule."))
        subject = "cost and the measures" if len(totals) > 1 else "cost"
        lines.append(Line(f"The {subject} of a threshold rule:"))
        lines += [line for key in totals for line in show.total(key, *self.pieces[key])]
        lines = show.named([*lines, *show.validity(valid_if)])
        lines += [] if valid_if else [Line("It is valid for all parameters.")]
        stated = show.named([*stated, *show.validity(valid_if)])
        policy = self._policy(valid_if, lines=[*lines, *map(Line, evidence["text"])], rule=stated)
        acts, formulas = {}, {}
        for key, own in self.conditions.items():
            by_case = piecewise(self.cases, own.pieces, True, functools.partial(own.acts, self.stable))
            acts[key] = with_settled_sums(finished(for_its_sign(by_case)))
            best = _where_it_holds(key, explicit.get(key), rule[key])
            formulas[key] = where(all_of(digits), out(best), UNDEFINED)
        return Derivation(
            policy=policy,
            conditions=acts,
            index={key: finished(index, clips=False) for key, index in self.indices.items()},
            prices={key: str(self.conditions[key].price) for key in self.indices},
            monotone=monotone,
            formulas=formulas,
            cost=totals.pop(COST),
            measures=totals,
            valid_if=valid_if,
            evidence=evidence,
        )

    def _policy(self, valid_if: tuple[Formula, ...], **shown: list[Line]) -> ThresholdPolicy:
        """It refuses where the result is not valid."""
        parameters = self.signature.parameters.keys()
        guards = (str(c) for c in valid_if if c.op in COMPARISONS and {*c.names} <= parameters)
        added = tuple(text for text in guards if text not in self.signature.makes_sense_if)
        policy = ThresholdPolicy.from_formula(self.layout.model, self.rule)
        record: dict[str, Any] = {part: [line.record() for line in lines] for part, lines in shown.items()}
        record["policy"] = texts_of(policy.formulas)
        return replace(
            policy, signature=replace(self.signature, valid_if=added), provenance={DERIVED: record}
        )

    def _covered(self) -> Iterator[Formula]:
        """The thresholds that have a formula, unless all do."""
        if not self.pieces[COST][1]:
            (covered,), _ = self.cases.pieces(lambda case: ONE if case.values else None)
            yield self.cases.condition(*covered.regions)

    def _explicit(self, survey: Trials) -> dict[str, Line]:
        """A root takes the crossing's place in the rule, unless it has Lambert's W, which can lose digits."""
        trials, rule, found = self.trials, self.rule, {}
        levels = trials.levels_of(rule)
        for key, condition in self.conditions.items():
            roots = condition.explicit(self.writer)
            roots = {root: case for root, case in roots.items() if not {*root.names} & rule.keys()}
            if root := trials.explicit(key, [f for f in roots if not _lambert_bases(f)], levels):
                found[key], rule[key], levels[key] = Line("", root), root, trials.levels(key, root)
                continue
            for line in self._partial(key, roots):
                formula = _where_it_holds(key, line, UNDEFINED)
                if trials.agrees(key, formula, rule[key]) and survey.agrees(key, formula, rule[key]):
                    found[key] = line
                    break
        return found

    def _partial(self, key: str, roots: dict[Formula, Formula]) -> Iterator[Line]:
        """Each root under conditions: first with no more than its case, and then with a sign too."""
        roots = {root: case for root, case in roots.items() if {*case.names} & self.rule.keys() <= {key}}
        single = (root for root in roots if not any(node.op in ("min", "max") for node in root.nodes()))
        signed = ((root, [s]) for root in single for s in self.trials.signs(root) if s.size <= _PLAIN)
        for root, sign in itertools.chain(((root, []) for root in roots), signed):
            away = [*(_AWAY_FROM_ONE.substitute({"z": base}) for base in _lambert_bases(root)[:1]), *sign]
            for parts in filter(None, (away, [*away, roots[root]])):
                yield Line("if", root, "", all_of(parts))

    def _keep_limit(self, survey: Trials) -> int:
        """The rule moves to the nearest threshold that keeps the model's limit. This is the way it goes."""
        (limit, *more), (key, *others), trials = self.layout.model.declared_limits(), self.rule, self.trials
        if others or more or limit.measure not in self.totals:
            raise OutOfReach("only one limit is derived, on a measure, and with one threshold")
        slack = call("mul", number(TOLERANCE), call("abs", limit.bound))
        bound = call("add" if limit.sign > 0 else "sub", limit.bound, slack)
        sides = (self.totals[limit.measure], bound)[:: limit.sign]
        own, moved = self.conditions[key], name("_moved")
        self.keeps, reached = call("le", *sides), name("_reached")
        measure = with_settled_sums(call("let", name(key), nearest(moved), self.totals[limit.measure]))
        kept = where(call("le", *(reached, bound)[:: limit.sign]), moved, UNDEFINED)
        for op, side in (("min", -1), ("max", 1)):
            edge = with_settled_sums(own.crossing(call("sub", *sides[::-side]), side))
            found = call("let", moved, call(op, self.rule[key], edge), call("let", reached, measure, kept))
            if not np.isnan(trials.levels(key, found)[: trials.inside]).any():
                can = with_settled_sums(call("let", name(key), own.ends[side > 0], self.keeps))
                if (survey.values(can)[survey.holds(*trials.limits)] == 0).any():
                    trials.limits.append(can)
                self.rule[key] = found
                return side
        raise OutOfReach(f"no threshold was found that keeps {limit} all over its design")

    def _check_each_formula(self, totals: Rule) -> None:
        """At fixed levels, since the optimal ones reach few of the cases."""
        trials, space = self.trials, self.space
        valid = [trials.instances[row] for row in np.flatnonzero(trials.holds(*trials.limits))]
        for case in {id(piece.case): piece.case for own, _ in self.pieces.values() for piece in own}.values():
            whole = self.cases.witness(case)
            levels = {key: whole.pop(key) for key in self.rule}
            moved = (each for instance in valid for each in rounded(self.layout.model, [instance | whole]))
            if instance := next((each for each in moved if space.holds(space.point(each))), None):
                trials.compare(instance, levels, totals)

    def _solution(self, instance: Instance) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", MdpSrWarning)
            return solve(self.layout.model(**instance))

    def _is_solvers_cost(self, instance: Instance, levels: dict[str, float]) -> bool:
        """The best of several turns may be optimal, yet act wrongly in states that it never reaches."""
        cost = self.check(instance, levels).totals.get(COST, math.nan)
        with suppress(InputError):
            return bool(cost <= self._solution(instance).cost + 1e-7 * abs(cost) + 1e-9)
        return False

    def _check_with_solver(self, totals: Rule) -> None:
        """A total may also end by waiting for ever at no cost, which the Bellman inequalities do not show."""
        instance = self.trials.instances[0]
        point = instance | {key: levels[0] for key, levels in self.trials.levels_of(self.rule).items()}
        best = self._solution(instance)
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
        assumes, covers = list[str](), list[str]()
        for case, base in proof.bases:
            shown = self.writer.base(case.order, base)
            is_free = not self.space.known_sign(base - 1, case.order.ties)
            assumes.append(f"{shown} != 1" if is_free and proof.covers_above else f"0 < {shown} < 1")
            covers += assumes[-1:] if is_free else []
        assumes, scope = [*dict.fromkeys(assumes)], " and ".join(dict.fromkeys(covers))
        assumes += [f"not ({self.cases.condition(case.order.bounds)})" for case in proof.left_out]
        assumes += ["the threshold is finite", "the values meet the usual growth condition"]
        scope = f"the valid parameters with {scope}" if scope else "all valid parameters"
        text = f"Proved by z3 for {scope}. It assumes: {'; '.join(assumes)}."
        return evidence | {"kind": "proof", "assumptions": assumes, "text": [*evidence["text"], text]}


def _total(key: str, case: Case) -> Rational | None:
    return case.totals.get(key)


def _where_it_holds(key: str, explicit: Line | None, otherwise: Formula) -> Formula:
    """An explicit formula under its condition, which may be on the threshold itself."""
    if not (explicit and explicit.formula and explicit.condition):
        return otherwise
    holds = explicit.condition.substitute({key: nearest(explicit.formula)})
    return call("where", all_of([_is_defined(explicit.formula), holds]), explicit.formula, otherwise)


@functools.lru_cache(maxsize=1024)
def _is_defined(formula: Formula) -> Formula:
    """Also short of an overflow, and clear of the branch point of Lambert's W."""
    if formula.op in BINDERS:
        return TRUE
    if formula.op == "where":
        return where(formula.args[0], *map(_is_defined, formula.args[1:]))
    parts = dict(zip("ab", formula.args, strict=False))
    own = _IS_DEFINED.get(formula.op) or domain_of(Formula(formula.op, tuple(map(name, parts))))
    if formula.op == "pow" and not parts["b"].names:
        own = TRUE
    return all_of([*map(_is_defined, formula.args), own.substitute(parts)])


def _ranges(table: pd.DataFrame, model: type[Model]) -> Iterator[Formula]:
    for key in model.parameters:
        low, high = table[key].min(), table[key].max()
        for op, end in [("eq", low)] if low == high else [("ge", low), ("le", high)]:
            yield call(op, name(key), number(end))


def _lambert_bases(formula: Formula) -> list[Formula]:
    """Of the power that ends the argument of each Lambert's W in it."""
    return [node.args[0].args[1].args[0] for node in formula.nodes() if node.op.startswith("lambertw")]
