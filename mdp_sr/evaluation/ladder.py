"""How the optimum grows: solving the rungs of a ladder for as long as the work allows."""

import math
from dataclasses import replace

import numpy as np

from mdp_sr.forms import Failure, Solution
from mdp_sr.forms.optimise import solve_within
from mdp_sr.forms.threshold import limits_of
from mdp_sr.models import Model, State, Threshold
from mdp_sr.policy.asymptotics import Law
from mdp_sr.policy.growth import MOST_RUNGS, SAW_TEETH, Growth, Ladder
from mdp_sr.runtime import InputError

_JUMP = 20
"""A level that is past a truncation this many times as far out as the level before may be infinite."""
_OVERHEAD = 500
"""Of a solve, in states."""
_HALF = 0.5 - 1e-9


class Solves:
    """Solves each instance once, on no more than `most_states`, and counts the work in states."""

    def __init__(self, most_states: int) -> None:
        self.most_states, self.work = most_states, 0.0
        self._known: dict[str, Solution | Failure] = {}

    def of(self, instance: Model, variables: dict[str, State]) -> Solution | Failure:
        """With other first truncations for some `variables`."""
        if (key := str((instance.values, variables))) not in self._known:
            vars(instance)["variables"] = instance.variables | variables
            self._known[key] = result = solve_within(instance, self.most_states)
            if isinstance(result, Failure):
                self.work += max(self.most_states, self.work / len(self._known))
            else:  # The best rule of a form takes a costing for each rule that was tried.
                self.work += (result.states + _OVERHEAD) * (result.iterations if result.restricted else 1)
        return self._known[key]


class SolvedLadder:
    """The optimum on the first rungs of a ladder."""

    def __init__(self, model: type[Model], ladder: Ladder, solves: Solves) -> None:
        self.model, self.ladder, self._solves = model, ladder, solves
        self.levels: dict[str, list[float]] = {key: [] for key in ladder.keys}
        self.work = 0.0
        """So far, in states."""
        self._followed, self._place = list(ladder.keys), 0
        self._jumps: dict[str, str] = {}
        self._lost: dict[str, str] = {}
        self.failure: Failure | None = None
        self.is_blurred = False
        """Whether it was given up where rounding error hides a level."""

    @property
    def rungs(self) -> int:
        return max(map(len, self.levels.values()))

    @property
    def is_over(self) -> bool:
        return (
            bool(self.failure)
            or not self._followed
            or self._place == min(self.ladder.values.size, MOST_RUNGS)
        )

    def step(self) -> None:
        """Solve the next rung. A threshold whose level is not known there is followed no further."""
        point = {name: values[self._place].item() for name, values in self.ladder.points.items()}
        try:
            instance = self.model(**{name: point[name] for name in self.model.parameters})
        except InputError as error:
            self.failure = Failure(str(error))
            return
        if isinstance(solution := self._solution(instance, point), Failure):
            self.failure = solution
            return
        for key in [*self._followed]:
            if (level := self._level(instance, solution, key, point)) is None:
                self._followed.remove(key)
            else:
                self.levels[key].append(level)
        self._place += 1

    def _solution(self, instance: Model, point: dict[str, float]) -> Solution | Failure:
        """The solver widens for the states that are visited. A curve also needs this state, and its level."""
        reaches = {name: 2 * abs(value) for name, value in point.items() if name in instance.variables}
        for key in self._followed if reaches and self._place else ():
            if isinstance(declared := instance.thresholds.get(key), Threshold):
                earlier, last = np.abs([self.levels[key][0], *self.levels[key]][-2:])
                reaches[declared.on] = max(
                    reaches.get(declared.on, 0), 1.5 * last * max(last / max(earlier, 1), 2)
                )
        wider = {
            name: replace(variable, cap=2 ** math.ceil(math.log2(reach)))
            for name, reach in reaches.items()
            if isinstance(variable := instance.variables[name], State)
            and None in (variable.low, variable.high)
            and reach > (variable.cap or 8)
        }
        before, result = self._solves.work, self._solves.of(instance, wider)
        self.work += self._solves.work - before
        return result

    def _level(self, instance: Model, solution: Solution, key: str, point: dict[str, float]) -> float | None:
        if self.ladder.signature.quantity_name:
            value = quantities_of(solution).get(key, math.nan)
            return value if math.isfinite(value) else None
        curve, declared = solution.curves[key], instance.thresholds[key]
        is_here = (curve.kind != "forced") | (curve.unresolved != "")
        for name, values in curve.over.items():
            is_here &= values == point[name]
        if not is_here.any():
            return None
        if curve.unresolved[is_here][0]:
            self._lost[key], self.is_blurred = "rounding error hides which level is best", True
            return None
        # At a tie, the break-even level must still round to the one that `solve` gives.
        level = float(np.clip(curve.target, curve.level - _HALF, curve.level + _HALF)[is_here][0])
        if not isinstance(declared, Threshold):
            return level
        axis = next(axis for axis in solution.truncation if axis.name == declared.on)
        (low, high), (least, most) = limits_of(instance, declared), axis.inner
        limited = min(max(level, low), high)
        if curve.found[is_here][0] or least <= limited <= most:
            return limited
        self._lost[key] = f"it is past {level:,.0f}, out of the solver's sight"
        if abs(limited) > _JUMP * max([1, *np.abs(self.levels[key][-1:])]):
            self._jumps[key] = f"it is past {level:,.0f}, and may be infinite, at {self._name(self._place)}"
        return None

    def _name(self, place: int) -> str:
        return f"{self.ladder.growth.along} = {self.ladder.values[place]:.6g}"

    def _nears_its_bound(self, key: str, law: Law) -> bool:
        """A slow approach to a fixed bound looks like a logarithm for many rungs."""
        output, levels = self.ladder.signature.outputs[key], self.levels[key]
        if law.kind != "log" or (bound := output.high if (law.factor or 0) > 0 else output.low) is None:
            return False
        ends = np.atleast_1d(bound.evaluate(self.ladder.points))
        return abs(ends[-1] - levels[-1]) < 2 * np.ptp(levels)

    def growth(self) -> Growth:
        laws = {}
        for key, levels in self.levels.items():
            laws[key] = self.ladder.law(np.array(levels), SAW_TEETH)
            if self._nears_its_bound(key, laws[key]):
                laws[key] = Law(note="it moves as a logarithm so far, but it is nearing its bound")
            elif key in self._jumps:
                laws[key] = Law(note=self._jumps[key])
            elif laws[key].kind == "unclear":
                reached = (
                    f"no law shows up to {self._name(len(levels) - 1)}" if levels else "no level is known"
                )
                then = self._lost.get(key, self.failure and self.failure.cause)
                laws[key] = Law(note=f"{reached}, and then {then}" if then else reached)
        values = self.ladder.values[: self.rungs].tolist()
        return replace(
            self.ladder.growth, growth=laws, ladder={self.ladder.growth.along: values} | self.levels
        )


def quantities_of(solution: Solution) -> dict[str, float]:
    """What a formula can be asked for, beside the thresholds."""
    return solution.measures | {"cost": solution.cost}
