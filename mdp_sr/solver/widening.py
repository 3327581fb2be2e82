"""Widening a truncation until a cost, or an optimum and what is read from it, no longer depends on it."""

import contextlib
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from mdp_sr.models import Model
from mdp_sr.runtime import InputError, UnsolvableError
from mdp_sr.runtime.heartbeat import working
from mdp_sr.solver.methods import Optimum
from mdp_sr.solver.outcome import Outcome, outcome_of
from mdp_sr.solver.problem import MAX_CELLS
from mdp_sr.solver.space import (
    FAR_STATES,
    MAX_STATES,
    Side,
    Truncation,
    first_truncation,
    state_count,
    widened,
)
from mdp_sr.solver.system import System
from mdp_sr.solver.trips import cost_of_reaching, rates_change
from mdp_sr.solver.unit_check import check_units
from mdp_sr.solver.wells import is_well

# An edge may hold this many times more of the cost than of the time.
_COST_ALLOWANCE = 30
# Past this many states, or states times options, a side whose mass has stopped falling counts as unstable.
_PATIENT_STATES, _PATIENT_CELLS = 40_000, 10_000_000
# So many times more, where it may yet settle.
_MORE_PATIENT = 15
# The states, and states times options, that are spent on any break point, and on going well past it.
_SPARE, _CHEAP = (400_000, 25_000_000), (4_000, 250_000)
# How much wider a truncation is than the one that it confirms, by the number of unbounded variables.
_CONFIRMING = {1: 1.5, 2: 1.25, 3: 1.25}
# A truncation this long may confirm itself. A shorter one is cheap to widen, and may be in the way of more.
_LONG = 256

Reaches = dict[Side, int]
AnySystem = TypeVar("AnySystem", bound=System)
AnyStage = TypeVar("AnyStage", bound="Stage")


class Accuracy(NamedTuple):
    edge_mass: float
    """A side is wide enough when the system spends less than this share of its time near it."""
    settled: float
    """The cost has settled when a wider truncation changes it by less than this, relatively."""


def accuracy_of(instance: Model) -> Accuracy:
    """With three queues, two more digits would take thirty times as long."""
    return Accuracy(1e-5, 1e-6) if instance.has_queues and len(instance.queues) > 2 else Accuracy(1e-9, 1e-8)


class Costing(NamedTuple, Generic[AnySystem]):
    cost: float
    """Infinite if it shows no sign of settling, as for an unstable policy."""
    converged: bool
    system: AnySystem
    chosen: np.ndarray
    outcome: Outcome


class Stage(Protocol):
    """The optimum on one truncation, with an answer read from it that must settle as well as the cost."""

    optimum: Optimum

    @property
    def system(self) -> System: ...

    def hidden_sides(self) -> set[Side]:
        """The sides behind which a part of the answer may lie."""

    def confirmed_by(self, wide: Self) -> bool:
        """Whether a wider truncation gives the same answer; or, given itself, that none is needed."""


def settled_cost(
    system: AnySystem,
    decide: Callable[[AnySystem], np.ndarray],
    switches: Callable[[AnySystem], Reaches] = lambda system: {},
    *,
    confirm: bool = True,
    most_states: float = MAX_STATES,
) -> Costing[AnySystem]:
    """The exact cost of the decisions that `decide` gives for any truncation.

    `switches` says how far out the decisions change, where that is past a truncation. Without `confirm`, one
    is trusted once its edges hold next to none of the time and the cost, which is quicker for a search.
    """
    widener, before = _Widener(system), None
    with working("Costing"):
        while True:
            chosen = decide(system)
            outcome = outcome_of(system.problem, chosen, checked=True)
            if not (touched := _touched_sides(system, outcome)):
                return Costing(outcome.cost, not math.isnan(outcome.cost), system, chosen, outcome)
            crowded = widener.crowded_sides(system, chosen, outcome)
            far = widener.far_sides(system, touched, touched)
            for side, reach in (switches(system) if crowded or confirm else {}).items():
                if side in touched and _has_room(
                    system, {side: reach}, MAX_STATES if crowded else FAR_STATES
                ):
                    far[side], widener.stalled = max(reach, far.get(side, 0)), False
            reaches = _furthest(crowded, far) or widener.to_wells(system, chosen, outcome, switches)
            reaches = widener.within_model(system, outcome, reaches)
            if not reaches and confirm and not (before and widener.same_cost(before, outcome)):
                reaches = widener.within_model(system, outcome, _confirming(system, touched))
            if not reaches:
                return Costing(outcome.cost, True, system, chosen, outcome)
            patience = _MORE_PATIENT if system.instance.horizon_variable() else 1
            truncation = widener.next_truncation(system, reaches, patience)
            if truncation is None or state_count(truncation) > most_states:
                cost = outcome.cost if widener.mass < 1e-4 else math.inf
                return Costing(cost, False, system, chosen, outcome)
            system, before = type(system)(system.instance, truncation), outcome


def settled_optimum(
    instance: Model,
    solve_on: Callable[[Truncation, AnyStage | None], AnyStage],
    most_states: float = math.inf,
    known_cost: float = math.inf,
    first: Truncation | None = None,
) -> tuple[AnyStage | None, AnyStage]:
    """A stage and the wider one that confirms it, or else None and the last one tried.

    `solve_on` gets a truncation and the stage before. One of more than `most_states` is an InputError.
    No optimum is believed that costs more than `known_cost`, which some policy is known to reach.
    """

    def affordable(truncation: Truncation) -> Truncation:
        if state_count(truncation) > most_states:
            raise UnsolvableError(f"{instance!r} needs more than {most_states:,} states")
        return truncation

    first = affordable(first or first_truncation(instance))
    with working("Solving"):
        check_units(instance)
        stage = solve_on(first, None)
        widener = _Widener(stage.system)
        while stage.optimum.converged:
            system, (chosen, outcome, *_) = stage.system, stage.optimum
            truncated = system.space.truncated
            needed = widener.crowded_sides(system, chosen, outcome) if truncated else {}
            if math.isinf(outcome.cost) and widener.may_end_further_out(system, outcome):
                widener.stalled = False
            beaten = outcome.cost - known_cost > widener.accuracy.settled * outcome.scale * outcome.duration
            needed |= {
                side: _doubled(system, side) for side in (truncated if beaten else stage.hidden_sides())
            }
            needed = widener.within_model(
                system, outcome, needed or widener.to_wells(system, chosen, outcome)
            )
            needed = needed or widener.worth_reaching(system, outcome)
            reaches = needed or widener.within_model(system, outcome, _confirming(system, truncated))
            is_ample = reaches and not needed and widener.is_ample(system, outcome)
            if not reaches or (is_ample and stage.confirmed_by(stage)):
                return stage if math.isfinite(outcome.cost) else None, stage
            patience = _MORE_PATIENT if widener.stalled and widener.may_settle(system, outcome) else 1
            if (truncation := widener.next_truncation(system, reaches, patience)) is None:
                break
            bold = affordable(truncation if needed else widener.bold_truncation(system, outcome, truncation))
            narrow, stage = stage, _solved_far(solve_on, bold, truncation, stage)
            same_cost = stage.optimum.converged and widener.same_cost(outcome, stage.optimum.outcome)
            if not needed and same_cost and math.isinf(outcome.cost):
                break
            if not needed and same_cost and narrow.confirmed_by(stage):
                return narrow, stage
    return None, stage


def truncation_with_break_points(system: System, outcome: Outcome | None) -> Truncation:
    """`outcome` is that of the best rule so far, if its cost is known."""
    widener = _Widener(system)
    near = widener.far_sides(system, system.space.truncated, ())
    far = widener.worth_reaching(system, outcome) if outcome else {}
    return widened(system.space.truncation, _furthest(near, far))


def _solved_far(
    solve_on: Callable[[Truncation, AnyStage | None], AnyStage],
    bold: Truncation,
    modest: Truncation,
    stage: AnyStage,
) -> AnyStage:
    """A model need not be defined far from where it is ever used."""
    if bold != modest:
        with contextlib.suppress(InputError):
            return solve_on(bold, stage)
    return solve_on(modest, stage)


def _touched_sides(system: System, outcome: Outcome) -> list[Side]:
    """The sides that the policy can come near, however rarely. The others change nothing."""
    space = system.space
    if not space.truncated or np.count_nonzero(outcome.reached & system.problem.blocked):
        return list(space.truncated)
    return [side for side in space.truncated if np.count_nonzero(space.eighths(outcome.reached, side)[0])]


def _furthest(one: Reaches, other: Reaches) -> Reaches:
    return {side: max(one.get(side, 0), other.get(side, 0)) for side in one | other}


def _variables(sides: Iterable[Side]) -> int:
    return len({name for name, _ in sides})


def _doubled(system: System, side: Side) -> int:
    """Twice as far, or four times along a short line."""
    cells, space = system.problem.tables.target.size, system.space
    short_line = cells < min(20_000, 8 * space.size) and sum(axis.size > 8 for axis in space.truncation) == 1
    return space.truncated[side] * (4 if short_line and _variables(space.truncated) == 1 else 2)


def _confirming(system: System, sides: Iterable[Side]) -> Reaches:
    truncated = system.space.truncated
    factor = _CONFIRMING.get(_variables(truncated), 1.15)
    return {side: math.ceil(factor * truncated[side]) for side in sides}


def _has_room(
    system: System, reaches: Mapping[Side, int], most_states: int, most_cells: int = MAX_CELLS
) -> bool:
    states, options = state_count(widened(system.space.truncation, reaches)), len(system.problem.names)
    if options > 30:  # So many are likely to be one for each level.
        options = options * states // system.space.size
    return states <= most_states and states * options <= most_cells


class _Widener:
    """Follows one policy, or one search for the optimum, through ever wider truncations."""

    def __init__(self, first: System) -> None:
        self.first, self.accuracy = first, accuracy_of(first.instance)
        self.mass = np.inf
        self.stalled = False
        self._endless_gain = 0.0

    def may_end_further_out(self, system: System, outcome: Outcome) -> bool:
        """Whether the reward for going on at the edge is dwindling, or the model changes past it."""
        before, self._endless_gain = self._endless_gain, outcome.gain
        return before * (1 - self.accuracy.settled) < outcome.gain < 0 or any(
            reach < self.first.tails[side].break_point < MAX_STATES
            for side, reach in system.space.truncated.items()
        )

    def may_settle(self, system: System, outcome: Outcome) -> bool:
        """Whether a crowded edge is no sign of an unstable system."""
        sides, is_total = system.space.truncated.items(), system.problem.criterion.total
        changes = (rates_change(system.instance, self.first.tails, *each) for each in sides)
        return math.isfinite(outcome.cost) and (is_total or any(changes))

    def same_cost(self, before: Outcome, after: Outcome) -> bool:
        margin = self.accuracy.settled * after.scale * after.duration
        return before.cost == after.cost or abs(before.cost - after.cost) <= margin

    def crowded_sides(self, system: System, chosen: np.ndarray, outcome: Outcome) -> Reaches:
        """How far each side should go whose edge holds too much of the time or of the cost."""
        space, share, allowed = system.space, outcome.probability, self.accuracy.edge_mass
        burden = np.abs(outcome.cost_rates - outcome.gain) / (_COST_ALLOWANCE * outcome.scale or 1.0)
        mass = share * np.maximum(burden, 1.0) + outcome.passing
        mass = np.maximum(mass, np.bincount(system.problem.post_states(chosen), mass, space.size))
        masses = {side: [float(part.sum()) for part in space.eighths(mass, side)] for side in space.truncated}
        worst = float(np.max([edge for edge, _ in masses.values()]))
        self.stalled, self.mass = not (worst <= 0.5 * self.mass or min(worst, self.mass) <= allowed), worst
        reaches = {}
        for side, (edge, before) in masses.items():
            if not edge <= allowed:
                reaches[side], reach = _doubled(system, side), space.truncated[side]
                if edge < before / 2:  # Follow the decay to where it is enough.
                    eighths = math.log(0.3 * allowed / edge) / math.log(edge / before)
                    enough = reach + (reach // 8 + 1) * eighths * 8 / 7
                    reaches[side] = min(reaches[side], math.ceil(max(enough, 1.15 * reach)))
        return reaches

    def to_wells(
        self,
        system: AnySystem,
        chosen: np.ndarray,
        outcome: Outcome,
        switches: Callable[[AnySystem], Reaches] | None = None,
    ) -> Reaches:
        """Where the drift turns outwards, at an edge or past it, a region may outweigh all that is held.

        The optimum minds that only if no decision can turn back, and a rule unless it `switches` before.
        """
        space, reaches = system.space, {}
        if system.problem.tables.discount_rate or system.instance.horizon_variable():
            return {}
        for side in _touched_sides(system, outcome):
            if space.truncated[side] < (turn := self.first.turns[side][switches is None]):
                if not (switches and switches(system).get(side, math.inf) < turn):
                    reaches[side] = int(1.25 * turn)
            elif any(self.first.turns[side]):
                at_edge = outcome.reached & np.isin(space.index, space.eighths(space.index, side)[0])
                if is_well(system.problem.tables, chosen, at_edge):
                    reaches[side] = 2 * space.truncated[side]
        if reaches:
            self.stalled = False
        if reaches and not _has_room(system, reaches, MAX_STATES):
            name = next(iter(reaches))[0]
            raise UnsolvableError(
                f"{system.instance!r} drifts outwards at large {name}, which may set its "
                "long-run cost, and no truncation can reach that far: give it a bound, or use a discount"
            )
        return reaches

    def is_ample(self, system: System, outcome: Outcome) -> bool:
        """Whether a long truncation is already wide enough to confirm all that the policy can reach."""
        space = system.space
        for (name, sign), reach in space.truncated.items():
            if reach < _LONG:
                return False
            furthest = (sign * (space.values[name][outcome.reached] - space.axes[name].start)).max()
            if _CONFIRMING[1] * furthest > reach * 7 / 8:
                return False
        is_free = not np.count_nonzero(outcome.reached & system.problem.blocked)
        return is_free and not self.far_sides(system, space.truncated, ())

    def within_model(self, system: System, outcome: Outcome, reaches: Reaches) -> Reaches:
        """Stop where the model does, as at the end of a table. If the policy goes on, building fails."""
        space, kept = system.space, {}
        for side, reach in reaches.items():
            if not space.truncated[side] <= (end := self.first.tails[side].defined) < reach:
                kept[side] = reach
            elif space.truncated[side] < end:
                kept[side] = int(end)
            elif space.eighths(outcome.probability, side)[0][:, 0].sum() > self.accuracy.edge_mass:
                kept[side] = reach
        return kept

    def far_sides(self, system: System, open_to: Iterable[Side], touched: Iterable[Side]) -> Reaches:
        """How far sides should go to hold the break points and, if `touched`, a tail that may thicken."""
        reaches: Reaches = {}
        for side in open_to:
            tail = self.first.tails[side]
            wishes = [1.5 * tail.turn, 1.02 * tail.turn]
            for point in tail.break_points:
                wishes += [1.5 * point, 1.02 * point]
                for past in (4 * point, 8 * point):  # The best policy may lie well past it.
                    if past > system.space.truncated[side] and _has_room(system, {side: past}, *_CHEAP):
                        wishes.append(past)
            for wish in sorted([*wishes, tail.thickens] if side in touched else wishes, reverse=True):
                if (reach := int(min(wish, tail.finite, tail.defined))) <= system.space.truncated[side]:
                    break
                if _has_room(system, reaches | {side: reach}, *_SPARE):
                    reaches[side] = reach
                    break
        return reaches

    def worth_reaching(self, system: System, outcome: Outcome) -> Reaches:
        """The break points that are dear to hold, unless a trip there costs more than any return can save."""
        space, tails, reaches = system.space, self.first.tails, {}
        if all(tails[side].break_point <= reach for side, reach in space.truncated.items()):
            return {}
        planned = space.truncated | self.far_sides(system, space.truncated, ())
        criterion, values = system.problem.criterion, outcome.bias
        rate = 0.0 if criterion.total and not criterion.discount_rate else outcome.gain
        saved = values[outcome.reached].max() - values.min() if values.size else 0.0
        for side in _touched_sides(system, outcome._replace(reached=system.reachable)):
            end = min(tails[side].finite, tails[side].defined)
            points = [point for point in tails[side].break_points if planned[side] < point <= end]
            trip = system.instance, tails, side, points, rate, criterion.discount_rate
            if not points or cost_of_reaching(*trip) >= saved:
                continue
            reaches[side] = int(min(1.02 * points[-1] + 2, end))
            if not _has_room(system, reaches, int(MAX_STATES / _CONFIRMING[1] ** len(planned))):
                name, sign = side
                near = {f"{space.axes[name].start + sign * point:.3g}": None for point in points}
                raise UnsolvableError(
                    f"{system.instance!r} changes near {name} = {' and '.join([*near][:3])}, where a better "
                    f"policy may lie, and no truncation can reach that far: count {name} in larger units, or "
                    "give it a bound"
                )
        return reaches

    def bold_truncation(self, system: System, outcome: Outcome, modest: Truncation) -> Truncation:
        """`modest`, taken as far as the model gives cause to."""
        truncated = system.space.truncated
        thickens = any(tail.thickens for tail in self.first.tails.values())
        touched = _touched_sides(system, outcome) if thickens else []
        return widened(modest, self.far_sides(system, truncated, touched))

    def next_truncation(self, system: System, reaches: Reaches, patience: int = 1) -> Truncation | None:
        """A wider truncation, or None if there is no hope or no room."""
        cells, space, reaches = system.problem.tables.target.size, system.space, self._below_ceiling(reaches)
        no_hope = self.stalled and max(space.size / _PATIENT_STATES, cells / _PATIENT_CELLS) > patience
        if (
            no_hope
            or (truncation := widened(space.truncation, reaches)) == space.truncation
            or not _has_room(system, reaches, MAX_STATES)
        ):
            return None
        return truncation

    def _below_ceiling(self, reaches: Reaches) -> Reaches:
        return {side: int(min(reach, self.first.tails[side].finite)) for side, reach in reaches.items()}
