"""The one policy type: formulas, what they mean, and what is known of them."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from mdp_sr.forms.statements import Check, Function, Result
from mdp_sr.formula import Formula, name
from mdp_sr.formula.group import grouped
from mdp_sr.formula.latex import notebook_equation, notebook_table, notebook_text
from mdp_sr.formula.loops import has_loop
from mdp_sr.formula.names import one_line
from mdp_sr.formula.subscripts import Subscripts
from mdp_sr.models import Model, Rule, load_model, stored_model
from mdp_sr.policy.comparison import comparison_html
from mdp_sr.policy.decider import Decider
from mdp_sr.policy.decisions import Decision, decisions_of, default_of
from mdp_sr.policy.derived import as_html, is_derived, lines_in
from mdp_sr.policy.front import (
    CurvePoint,
    Far,
    FrontRow,
    RelativeError,
    Summary,
    margins_in,
    size_of,
    texts_of,
)
from mdp_sr.policy.growth import Growth, with_formulas
from mdp_sr.policy.inputs import Inputs, whole_numbers
from mdp_sr.policy.lowering import VALUE, Lowering
from mdp_sr.policy.policy_file import ROUNDINGS, read_policy, write_policy
from mdp_sr.policy.ranges import QUEUE_COUNT, Ranges
from mdp_sr.policy.region import Region
from mdp_sr.policy.signature import Signature
from mdp_sr.policy.task_forms import TaskForm
from mdp_sr.policy.textbook import Textbook, textbook_of
from mdp_sr.policy.words import (
    ALL_SEEING,
    BEST_RULE,
    EXACT,
    GPLEARN,
    Wording,
    model_title,
    relative_error_in_words,
)
from mdp_sr.runtime import InputError, match_name, warn
from mdp_sr.runtime.digests import digest
from mdp_sr.runtime.files import plain

if TYPE_CHECKING:
    import pandas as pd

_REMEMBERED = 50_000
_SEARCHING = "the exact rule, as derive shows it"


class Prediction(NamedTuple):
    """By threshold: the formula's real value, and the whole number to use. Numbers, or arrays of them."""

    values: dict[str, Any]
    thresholds: dict[str, Any]


@dataclass(frozen=True, eq=False, repr=False)
class Policy:
    """Formulas, their inputs and forms, and the evidence on them.

    Get one from `fit`, `discover`, `IndexSearch`, `load_policy`, or the `from_formula` of a subclass.
    """

    model: str | None
    """The name of the model or the task; None for a formula fitted to a plain table."""
    formulas: dict[str, Formula]
    signature: Signature
    rounding: str = "nearest"
    er: Summary | None = None
    """On `test_instances`."""
    baselines: dict[str, Summary] = field(default_factory=dict)
    all_seeing: Summary | None = None
    """Where E_r is against the best rule of its form: the E_r of the best policy that sees everything."""
    far: Far | None = None
    """Its E_r far outside the design."""
    growth: dict[str, Growth] = field(default_factory=dict)
    """By input: how the optimum grows towards one of its ends, and how the formulas do."""
    ranges: Ranges = field(default_factory=dict)
    """The lowest and highest value of each quantity over the instances, by its formula text."""
    design: dict[str, Any] | None = None
    test_instances: dict[str, list[Any]] | None = None
    saved_region: Region | None = None
    """From its file. It serves for as long as what it was worked out from stays the same."""
    front_rows: tuple[FrontRow, ...] = ()
    """The best formulas of each size."""
    curve: tuple[CurvePoint, ...] = ()
    provenance: dict[str, Any] = field(default_factory=dict)
    """The settings and the progress of the search."""
    system: Any = None
    """The model's class if it was given, or a task's simulator. It is never saved."""

    # ---- Acting ----

    def predict(self, table: Any = None, /, *, env: Any = None, seed: Any = None, **values: Any) -> Any:
        """Give the thresholds at some parameters and states. Warns outside the tested range.

        Parameters
        ----------
        table : mapping or DataFrame, optional
            Numbers or arrays by name. On a simulator, the state, as for `indices`.
        env, seed
            On a simulator, as for `indices`.
        **values
            More of them. If a state variable is left out, the result gains a last axis over it, from its
            lowest value, and a state where the formula is undefined is masked.

        Returns
        -------
        Prediction or dict
            By threshold, the formula's real `values` and the whole `thresholds`. A cost, a measure or an
            index over queues has `values` alone. On a simulator, the action by action variable.

        Examples
        --------
        >>> mdp_sr.ThresholdPolicy.from_formula("admission", "r*mu/h").predict(mu=2, r=1.75)
        Prediction(values={'reject': 3.5}, thresholds={'reject': 4})
        """
        values |= {key: value for key, value in (("env", env), ("seed", seed)) if value is not None}
        if form := self.signature.task:
            return form.action(self.formulas, *self._on_task(table, values))
        inputs, prediction = Inputs(self.signature, table, values), Prediction({}, {})
        for key, formula in self.expanded.items():
            output = self.signature.outputs[key]
            point = inputs.covering(output.over, self.ranges)
            real = inputs.evaluate(formula, point, f"the formula for {key}", self.guards[key], self._gap(key))
            prediction.values[key] = real if real.ndim else real.item()
            if output.is_rounded:
                level, known = self.level(key, VALUE), point | {VALUE.name: real}
                inputs.require(level, known, f"the limit of {key}")
                whole = whole_numbers(level.evaluate(known))
                if (np.ma.getmaskarray(whole) & ~np.isnan(real)).any():
                    raise InputError(f"the limit of {key} is undefined: use other values")
                prediction.thresholds[key] = whole if whole.ndim else whole.item()
        self._warn_if_untested(inputs)
        return prediction

    def _gap(self, key: str) -> str:
        """Why a derived rule has no value, without its formula."""
        if key not in self.searching:
            return ""
        limit = " and ".join(self.signature.subject_to)
        overflow = f"the derived rule for {key} is undefined, or a term of it passes 1e308,"
        return f"no level of {key} keeps {limit}" if limit else overflow

    @cached_property
    def searching(self) -> list[str]:
        """The derived formulas that search over levels. Being for machines, they are shown by name."""
        keys = self.formulas if is_derived(self.provenance, self.formulas) else ()
        return [key for key in keys if has_loop(self.formulas[key])]

    def decide(self, event: Any = None, table: Any = None, /, **values: Any) -> Any:
        """Give the action to take, which is the one that `evaluate` costs. On a simulator it is `predict`.

        Parameters
        ----------
        event : str, optional
            Where a model has several decisions, the event at which this one is taken. It may be left out.
        table : mapping or DataFrame, optional
            The parameters and state variables that the decision uses: numbers or arrays by name.
        **values
            More of them.

        Returns
        -------
        str or tuple
            The action's name, or an array of names. If the actions have arguments, the pair `action` and
            `argument`. Under an index, the argument is the queue, counted from 0.

        Examples
        --------
        >>> mdp_sr.ThresholdPolicy.from_formula("admission", "r*mu/h").decide(mu=2, r=3, n=[5, 6]).tolist()
        ['admit', 'reject']
        """
        if self.signature.task:
            return self.predict(event, **values)
        if table is None and not isinstance(event, str):
            event, table = None, event
        # A simulation asks the same questions over and over.
        question = (event, *(table.items() if isinstance(table, dict) else [table]), *values.items())
        try:
            return self._answers[question]
        except (KeyError, TypeError) as error:
            hashable = isinstance(error, KeyError)
        inputs = Inputs(self.signature, table, values)
        action = self.decider.action(event, inputs.values)
        self._warn_if_untested(inputs)
        if hashable and not any(array.ndim for array in inputs.values.values()):
            if len(self._answers) >= _REMEMBERED:
                self._answers.clear()
            self._answers[question] = action
        return action

    def answer(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """What `mdp-sr predict` says: with the whole state the action too, and under `events` any others."""
        if form := self.signature.task:
            actions = {"actions": self.actions} if form.kind == "index" else {}
            return {"action": self.predict(values, seed=0), **actions, "values": self.indices(values, seed=0)}
        answer, given = self.predict(values)._asdict(), Inputs(self.signature, values, {}).values
        if not self.signature.variables or self.signature.variables.keys() - given.keys():
            return answer
        try:
            for decision in self.decisions:
                action = self.decider.action(decision.event, given)
                said = {"action": action} if isinstance(action, str) else action._asdict()
                if decision is default_of(self.decisions):
                    answer |= said
                else:
                    answer.setdefault("events", {})[decision.event] = said
        except InputError as error:
            warn(f"the action is left out: {error}")
        return answer

    def level(self, key: str, value: Formula | None = None) -> Formula:
        """A threshold as a formula, with its rounding and limits. `value` may stand for its real value."""
        return self.lowering.on_offer(key, self._rounded(key, value or self.expanded[key]))

    def levels_at(self, key: str, point: Mapping[str, Any]) -> np.ndarray:
        """The rounded and limited formula, without the checks of `predict`: NaN where it is undefined."""
        return self._rounded(key, self.expanded[key]).evaluate(point)

    def _rounded(self, key: str, value: Formula) -> Formula:
        return self.signature.outputs[key].level(value, self.rounding, self.signature)

    @cached_property
    def guards(self) -> dict[str, list[Check]]:
        """By formula, the checks that keep it from acting where it has no meaning."""
        return {key: self.region.guards(self.signature, key, f) for key, f in self.expanded.items()}

    @cached_property
    def decisions(self) -> tuple[Decision, ...]:
        """The actions that its formulas choose among, or InputError if it needs its model for that."""
        self._require_rule()
        if self.signature.decisions and self.system is None:
            return self.signature.decisions
        if not self.has_model:
            raise InputError(
                "this policy does not list its model's actions: give the model, with model= or --model"
            )
        return decisions_of(self.load_model(), self.signature)

    @cached_property
    def decider(self) -> Decider:
        return Decider(self.lowering, self.decisions, self.load_model() if self.has_model else None)

    @cached_property
    def functions(self) -> list[Function]:
        """All that an export has, as statements."""
        task = self.signature.task
        return task.functions(self.formulas) if task else self.functions_by(self.lowering)

    def functions_by(self, lowering: Lowering) -> list[Function]:
        found = [function for key in self.formulas for function in lowering.of_formula(key)]
        if any(output.action for output in self.signature.outputs.values()):
            try:
                found += lowering.of_decisions(self.decisions)
            except InputError as error:
                found.append(Function("decide", "", Result.ACTION, (), fault=one_line(error)))
        return [*found, lowering.of_ranges(self.tested_ranges)] if self.ranges else found

    @cached_property
    def lowering(self) -> Lowering:
        offers = []
        if any(output.direction == "argument" for output in self.signature.outputs.values()):
            with contextlib.suppress(InputError):
                offers = [offer for decision in self.decisions for offer in decision.offers]
        return Lowering(self.signature, self.formulas, self.rounding, self.guards, offers)

    @cached_property
    def _answers(self) -> dict[tuple[Any, ...], Any]:
        return {}

    def _warn_if_untested(self, inputs: Inputs) -> None:
        if message := self.region.warning(self.signature, self.far, inputs.values):
            warn(message, stacklevel=3)

    # ---- Its model ----

    @property
    def has_model(self) -> bool:
        """Whether exact costs can be computed: it has a model that is built in, or was given."""
        is_named = self.model is not None and ":" not in self.model
        is_rule = not (self.signature.task or self.signature.quantity_name)
        return is_rule and (self.system is not None or is_named)

    def load_model(self) -> type[Model]:
        """The model that gives its exact cost, or InputError if there is none at hand."""
        if self.signature.task:
            raise InputError(
                "a policy on a simulator has no design, no baseline rule and no E_r: use mdp-sr score"
            )
        self._require_rule()
        if self.model is None:
            raise InputError(
                "this formula was fitted to a table, so it has no cost: name its model with --model"
            )
        return self.system or stored_model(self.model)

    def _require_rule(self) -> None:
        if key := self.signature.quantity_name:
            raise InputError(
                f"this formula estimates {one_line(key)}, so it takes no decisions and has no E_r: "
                "use predict, or for a rule run discover without --target"
            )

    def with_model(self, model: Any) -> Any:
        """The same formulas on a model or a task, which must have their names. None changes nothing."""
        if model is None:
            return self
        if self.signature.task:
            return replace(self, system=self.system.on(model))
        if self.signature.quantity_name:
            if (model := load_model(model)).parameters.keys() != self.signature.parameters.keys():
                raise InputError(f"{model.name} has other parameters than the formula: give its own model")
            return replace(self, system=model)
        rule: Rule = self.formulas
        if self.model is None:
            (rule,) = self.formulas.values()
        elif not (model := load_model(model)).thresholds:
            model = self.signature.declared_in(model)
        bound = ThresholdPolicy.from_formula(model, rule, rounding=self.rounding)
        for key, feature in self.signature.features_in(self.formulas.values()).items():
            if bound.signature.features.get(key) != feature:
                raise InputError(
                    f"{bound.model} defines {key} differently from the policy: fit the policy again"
                )
        if self.model is None:
            return bound
        return replace(self, system=bound.system, far=self.far if bound.model == self.model else None)

    # ---- On a simulator ----

    def indices(self, state: Any, *, env: Any = None, seed: int | None = None) -> Any:
        """Give the index of every action on a simulator.

        Parameters
        ----------
        state : mapping or array
            Numbers or arrays by name, or an array with the variables along its last axis. Lookahead simulates
            each action once, unless this holds `r` and the `_next` values, with the actions last.
        env : Gymnasium environment, optional
            The running one, which lookahead copies.
        seed
            Fixes ties and the noise of lookahead, which are otherwise drawn afresh on every call.

        Returns
        -------
        ndarray
            With the actions along a new last axis; NaN where an index is invalid.

        Examples
        --------
        >>> mdp_sr.IndexPolicy.from_formula("lp", "(-y - v)*a").indices({"y": 0.5, "v": -1})
        array([-0.5,  0.5])
        """
        form, look = self._form, partial(self._simulator.look, env)
        return form.values(self.formulas, state, look, np.random.default_rng(seed))

    def act(self, observation: Any, *, env: Any = None, seed: int | None = None) -> Any:
        """Give the action for one Gymnasium observation.

        Parameters
        ----------
        observation : as the environment gives it
        env, seed
            As for `indices`.

        Returns
        -------
        int or ndarray
            Ready for `env.step`.

        Examples
        --------
        >>> mdp_sr.IndexPolicy.from_formula("gym:CartPole-v1", "x2*a").act([0, 0, 0.1, 0])  # Push right.
        1
        """
        return self._simulator.act(partial(self.predict, env=env, seed=seed), observation)

    def score(self, *, starts: str = "test", episodes: int | None = None, seed: int = 0) -> Any:
        """Simulate its mean return on its task.

        Parameters
        ----------
        starts, episodes, seed : as for `mdp_sr.score`, default "test", None and 0

        Returns
        -------
        Score

        Examples
        --------
        >>> mdp_sr.IndexPolicy.from_formula("lp", "-v*a").score(episodes=242).episodes  # Each start twice.
        242
        """
        return self._simulator.score(self.formula, starts=starts, episodes=episodes, seed=seed)

    def trajectory(self, start: Any = None, *, seed: int = 0) -> pd.DataFrame:
        """Play one episode on its task.

        Parameters
        ----------
        start : mapping or array, default a random training start
            A Gymnasium environment chooses its own.
        seed : int

        Returns
        -------
        DataFrame
            Each step's state, action and reward `r`. The last row holds the final state alone.

        Examples
        --------
        >>> mdp_sr.IndexPolicy.from_formula("lp", "a").trajectory({"y": 0, "v": 0})["v"].head(3).tolist()
        [0.0, 0.1, 0.2]
        """
        return self._simulator.trajectory(self.formula, start, seed)

    formula: ClassVar[Any] = property(lambda self: grouped(self.formulas.values()))
    task: ClassVar[Any] = property(lambda self: self._simulator.task)
    states: ClassVar[Any] = property(lambda self: self._form.states)
    actions: ClassVar[Any] = property(lambda self: {k: np.array(v) for k, v in self._form.columns.items()})
    bounds: ClassVar[Any] = property(lambda self: {k: tuple(v) for k, v in self._form.columns.items()})
    lookahead: ClassVar[Any] = property(lambda self: self._form.looks_ahead(self.formula))
    training_box: ClassVar[Any] = property(lambda self: self.signature.episodes.starts)
    discount: ClassVar[Any] = property(lambda self: self.signature.episodes.discount)
    horizon: ClassVar[Any] = property(lambda self: self.signature.episodes.horizon)
    search: ClassVar[Any] = property(lambda self: self.provenance)

    @property
    def _form(self) -> TaskForm:
        if not self.signature.task:
            raise InputError(
                "this needs a policy on a simulator: for one on a model, use policy_map or predict"
            )
        return self.signature.task

    @property
    def _simulator(self) -> Any:
        return self._form and self.system

    def _on_task(self, state: Any, values: dict[str, Any]) -> tuple[Any, Any, np.random.Generator]:
        """The state, which may be given by keywords too, the way to look ahead, and the random numbers."""
        keywords = values.keys() - self.states
        options = {key: values.pop(key) for key in ("state", "env", "seed") if key in keywords}
        state = options.get("state", state)
        if values and state is not None and not hasattr(state, "items"):
            raise InputError(
                f"the state is an array, so {', '.join(values)} cannot be added: use names for all"
            )
        if values or state is None:
            state = values if state is None else {**state, **values}
        look = partial(self.system.look, options.get("env"))
        return state, look, np.random.default_rng(options.get("seed"))

    # ---- Its file ----

    @property
    def kind(self) -> str:
        return self.signature.task.kind if self.signature.task else "threshold"

    def save(self, path: str | Path) -> None:
        """Write it as JSON, with all that is known of it and no code. `load_policy` reads it back.

        Parameters
        ----------
        path : str or Path

        Examples
        --------
        >>> mdp_sr.ThresholdPolicy.from_formula("admission", "r*mu/h").save("policy.json")
        """
        write_policy(path, self)

    # ---- The evidence ----

    @cached_property
    def region(self) -> Region:
        """Where it was tested."""
        if not self.ranges:
            return Region()
        signature, solved = self.signature, self.provenance.get("instances")
        rules = (self.formulas, *(row.formulas for row in self.front_rows))
        formulas = sorted({signature.written_out(f) for rule in rules for f in rule.values()}, key=str)
        units = {key: parameter.unit for key, parameter in signature.parameters.items()}
        evidence = self._with_simulated_sizes(self.ranges), self.design, self.test_instances, solved
        known = [evidence, units, texts_of(signature.features), [*map(str, formulas)]]
        source = digest(json.dumps(json.loads(json.dumps(known, default=plain), parse_int=float)))
        if self.saved_region and self.saved_region.source == source:
            return self.saved_region
        from mdp_sr.policy.tested import Tested  # It loads pandas and the solver.

        return Tested(signature, *evidence).region(self.far, formulas, source)

    def _with_simulated_sizes(self, ranges: Ranges) -> Ranges:
        """A fit also tries an index on more queues than its instances have."""
        if QUEUE_COUNT not in ranges:
            return ranges
        sizes = [*ranges[QUEUE_COUNT], *(margin.queues for margin in margins_in(self.provenance))]
        return ranges | {QUEUE_COUNT: (min(sizes), max(sizes))}

    @property
    def settings(self) -> dict[str, Any]:
        """What it takes to repeat the search that found it."""
        if episodes := self.signature.episodes:
            task = {"task": self.model, "discount": episodes.discount, "horizon": episodes.horizon}
            return task | self.provenance
        return {"model": self.model, "rounding": self.rounding} | self.provenance

    @property
    def front(self) -> Any:
        """The rows of the front. On a simulator, a table of the best formula of each length."""
        if not self.signature.task:
            return self.front_rows
        import pandas as pd

        rows = [(r.size, str(grouped(r.formulas.values())), r.score, r.stderr) for r in self.front_rows]
        return pd.DataFrame(rows, columns=["length", "formula", "score", "stderr"])

    @property
    def neighbours(self) -> dict[str, int]:
        """The rows to show beside the chosen one: the one before it, and the last if that does better."""
        if (chosen := self.chosen_row) is None:
            return {}
        rows = {"shorter": chosen - 1} if chosen else {}
        if self.front_rows[-1].beats(self.front_rows[chosen]):
            rows["more accurate"] = len(self.front_rows) - 1
        return rows

    @property
    def size_name(self) -> str:
        return "length" if self.signature.task else "size"

    @property
    def size(self) -> int:
        """The size of the largest formula."""
        return size_of(self.formulas)

    @cached_property
    def expanded(self) -> dict[str, Formula]:
        """The formulas with their features written out."""
        return {key: self.signature.written_out(formula) for key, formula in self.formulas.items()}

    @property
    def chosen_row(self) -> int | None:
        """The row of the front that holds these formulas."""
        return next((n for n, row in enumerate(self.front_rows) if row.formulas == self.formulas), None)

    @property
    def tested_ranges(self) -> Ranges:
        """What was tested: `ranges`, with the loads and ratios that tie the parameters together."""
        return self.region.ranges

    @property
    def rivals(self) -> dict[str, Summary]:
        """All that is shown beside its E_r."""
        return self.baselines | ({ALL_SEEING: self.all_seeing} if self.all_seeing else {})

    @cached_property
    def gplearn_formulas(self) -> dict[str, Formula]:
        """Those that gplearn found in the same fit, if it ran."""
        if (record := self.provenance.get(GPLEARN)) is None:
            return {}
        try:
            return self.signature.read(record.get("formulas") if isinstance(record, dict) else record)
        except InputError as error:
            warn(f"gplearn's formula is left out: {error}")
            return {}

    @property
    def gplearn_title(self) -> str:
        record = found if isinstance(found := self.provenance[GPLEARN], dict) else {}
        fitness = {"wrmse": "wRMSE", "wmape": "wMAPE"}.get(str(record.get("fitness")))
        count = record.get("candidates")
        under = f" under {fitness}" if fitness else ""
        effort = f", from {count:,} candidates" if isinstance(count, int) else ""
        return f"What gplearn, the published method, found{under}{effort}"

    @property
    def reference(self) -> str:
        """What its E_r is measured against."""
        return BEST_RULE if self.all_seeing else "the optimal policy"

    @property
    def relative_error(self) -> RelativeError | None:
        """Of a formula for the cost or a measure."""
        return None if self.chosen_row is None else self.front_rows[self.chosen_row].relative_error

    @property
    def exact(self) -> bool:
        """Whether the fit found these formulas to give every optimal threshold."""
        return any(row.exact and row.formulas == self.formulas for row in self.front_rows)

    def textbook(
        self, symbols: Mapping[str, str] | None = None, derived: Collection[Formula] = ()
    ) -> Textbook:
        """The formulas with their shared parts named, and those that `derived` formulas share too.

        `symbols` are other names for the formulas themselves.
        """
        names = {key: (symbols or {}).get(key, key) for key in self.formulas}
        formulas = {names[key]: f for key, f in self.formulas.items() if key not in self.searching}
        book = textbook_of(self.signature, formulas, derived)
        book.small_print.extend(f"{names[key]} is {_SEARCHING}." for key in self.searching)
        return book

    def row(self, number: int | None) -> Self:
        """Take another row of the front of a policy that a search found.

        Parameters
        ----------
        number
            Counted from 0, as in `front_table`. None changes nothing.

        Returns
        -------
        Policy

        Examples
        --------
        >>> mdp_sr.IndexSearch(2, budget=500, jobs=1).fit("lor").policy_.row(0).size
        1
        """
        if number is None:
            return self
        if not 0 <= number < len(rows := self.front_rows):
            fix = f"use 0 to {len(rows) - 1}" if rows else "only a policy that a search found has rows"
            raise InputError(f"the front has no row {number}: {fix}")
        if (row := rows[number]).formulas == self.formulas:
            return replace(self, er=row.er)
        own = ("large", "score", "stderr")  # These describe the chosen row.
        provenance = {key: part for key, part in self.provenance.items() if key not in own}
        growth = {
            key: with_formulas(each, self.signature, row.formulas, self.rounding)
            for key, each in self.growth.items()
        }
        return replace(self, formulas=row.formulas, er=row.er, far=None, growth=growth, provenance=provenance)

    def front_table(self, *, short: bool = False) -> pd.DataFrame:
        """Tabulate the front: the best formulas of each size that a search found.

        Parameters
        ----------
        short
            A formula that holds another threshold's names it.

        Returns
        -------
        DataFrame
            Sizes, E_r on the test instances or the return, and formulas. `fitted` counts the constants that
            are not round, and `exact` marks a row that has none and gave every optimal threshold.

        Examples
        --------
        >>> int(mdp_sr.IndexSearch(2, budget=500, jobs=1).fit("lor").policy_.front_table()["chosen"].sum())
        1
        """
        import pandas as pd

        rows = [
            {"chosen": number == self.chosen_row}
            | row.lengths
            | row.figures
            | ({"exact": bool(row.exact)} if row.score is None else {})
            | texts_of(row.short if short else row.formulas)
            for number, row in enumerate(self.front_rows)
        ]
        return pd.DataFrame(rows).rename_axis("row")

    @property
    def learning_curve(self) -> pd.DataFrame:
        """The leading formula against episodes (plays) and simulator steps, scored as the front is."""
        import pandas as pd

        table = pd.DataFrame(map(vars, self.curve), columns=list(CurvePoint.__annotations__))
        return table.astype({"formula": str})

    def __repr__(self) -> str:
        if self.signature.task:
            return f"{type(self).__name__}({self.model!r}, {str(self.formula)!r})"
        formulas = "; ".join(
            f"{key} is {_SEARCHING}" if key in self.searching else f"{key} = {formula}"
            for key, formula in self.formulas.items()
        )
        return f"<ThresholdPolicy for {self.model or 'a table'}: {formulas}>"

    def title(self, noun: str) -> str:
        if key := self.signature.quantity_name:
            return f"A formula for {one_line(key)} in {model_title(self.model)}"
        kind = "index" if self.signature.each else self.kind
        return f"{'An' if kind[0] in 'aeiou' else 'A'} {kind} {noun} for {model_title(self.model)}"

    def wordings(self) -> dict[str, Wording]:
        signature = self.signature
        return {key: signature.wording(key, formula, self.rounding) for key, formula in self.formulas.items()}

    def formulas_html(self) -> str:
        """For a notebook: the formulas, typeset, and the rule that they stand in."""
        book, signature = self.textbook(), self.signature
        marked = Subscripts(signature.each, book.formulas | book.where, signature.names)
        parts = [notebook_text(self.title("rule"))]
        for key, formula in (book.formulas | book.where).items():
            left = marked.by_queue(key) if signature.each and key in book.formulas else marked.on(name(key))
            parts.append(notebook_equation(left, marked.on(formula)))
        rules = [
            said.rule if said.symbol == key else f"With {said.symbol} = {key}: {said.rule}"
            for key, said in self.wordings().items()
        ]
        return "".join([*parts, *map(notebook_text, rules + book.small_print)])

    def _repr_html_(self) -> str:
        parts = [self.formulas_html(), notebook_text(repr(self).strip("<>"))]
        if self.exact:
            parts.append(notebook_text(EXACT))
        parts += [as_html(lines_in(self.provenance)), comparison_html(self)]
        parts += map(notebook_text, relative_error_in_words(self.relative_error))
        if self.front_rows:
            parts.append(notebook_table(self.front_table(short=True), 3))
        return "".join(parts)


class ThresholdPolicy(Policy):
    """A formula for each threshold of a model, or an index over its queues.

    `fit`, `discover`, `derive`, `load_policy` and `from_formula` make one.

    Attributes
    ----------
    formulas : dict
        A Formula by threshold.
    size : int
        That of the largest formula.
    model, rounding : str
        The model's name, or None for a table; "nearest" or "up".
    er : dict or None
        The `median`, `p95`, `mean` and `max` of E_r on its `test_instances`, in per cent.
    baselines : dict
        The same for each rival, by label.
    far : Far or None
        Its `er` and `baselines` on `instances` up to `factor` times outside the design.
    relative_error : RelativeError or None
        Of a formula for the cost or a measure: the same figures `inside` the design and `far` outside.
    exact : bool
        Whether the fit found it to give every optimal threshold.
    tested_ranges : dict
        The lowest and highest value of each quantity that was tested, by its formula text.
    provenance : dict
        The settings and the progress of the search.

    Examples
    --------
    >>> mdp_sr.ThresholdPolicy.from_formula("inventory", {"s": "d", "S": "3*d"}).formulas
    {'s': Formula('d'), 'S': Formula('3*d')}
    """

    @classmethod
    def from_formula(cls, model: str | type[Model], formula: Rule, *, rounding: str = "nearest") -> Self:
        """Make a policy from typed formulas.

        Parameters
        ----------
        model : name or Model class
        formula : str or {threshold: str}
            In the model's parameters, features and state variables, and the other thresholds.
        rounding
            "nearest" makes floor(f + 0.5) of a value f, and "up" ceil(f).

        Returns
        -------
        ThresholdPolicy

        Examples
        --------
        >>> mdp_sr.ThresholdPolicy.from_formula("admission", "r*mu/h")
        <ThresholdPolicy for admission: reject = r*mu/h>
        """
        signature = Signature.of_model(loaded := load_model(model))
        rounding = match_name(rounding, ROUNDINGS, "rounding")
        return cls(loaded.name, signature.read(formula), signature, rounding, system=loaded)

    @classmethod
    def load(cls, path: str | Path, *, model: str | type[Model] | None = None) -> Self:
        """Read a file as `load_policy` does, but refuse a policy on a simulator.

        Parameters
        ----------
        path : str or Path
        model : name or Model class, optional
            Your own model, which it takes to cost the policy.

        Returns
        -------
        ThresholdPolicy

        Examples
        --------
        >>> mdp_sr.ThresholdPolicy.from_formula("admission", "r*mu/h").save("policy.json")
        >>> mdp_sr.ThresholdPolicy.load("policy.json").size
        5
        """
        return cls(**read_policy(path, ("threshold",))).with_model(model)


def require_policy(policy: object) -> None:
    if not isinstance(policy, Policy):
        raise InputError(f"a policy is needed, got {policy!r:.60}: use load_policy or .from_formula")
