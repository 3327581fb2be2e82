"""Where a search plays its episodes: cut into fixed pieces, spread over workers, and checkpointed.

The cut depends on the work alone, so the result does not depend on the number of workers.
"""

import time
import uuid
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mdp_sr.control.rollout import RACING, Outcome, batch_type, by_formula, draw_starts, lane_limit, play
from mdp_sr.control.task import Task
from mdp_sr.evolution.table import Programs
from mdp_sr.formula.group import Group
from mdp_sr.runtime import Checkpoint, parallel_map
from mdp_sr.runtime.reporting import Advance

# Starting workers takes about this long, so with jobs=None a search that ends sooner starts none.
SOLO_SECONDS = 2.0


class Milestone(NamedTuple):
    """The leading formula after so many episodes (plays) and simulator steps."""

    plays: int
    steps: int
    formula: Group


class _Piece(NamedTuple):
    """A table of programs, and the further arguments of `play`."""

    codes: np.ndarray
    operands: np.ndarray
    arm: np.ndarray
    episode: np.ndarray
    starts: np.ndarray
    stream: tuple[int, ...]
    horizon: int | None = None
    rough: bool = False
    floor: np.ndarray | None = None

    def to_arrays(self) -> dict[str, Any]:
        arrays = self._asdict() | {"stream": [*map(str, self.stream)]}  # A seed has any size.
        return {name: value for name, value in arrays.items() if value is not None}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Any]) -> "_Piece":
        piece = cls(**{name: arrays[name] for name in cls._fields if name in arrays})
        return piece._replace(stream=tuple(map(int, piece.stream)))


def _play_piece(task: Task, piece: _Piece) -> Outcome:
    programs = Programs(piece.codes, piece.operands, task._outline.variables.names(lookahead=True))
    return play(task, by_formula(task, programs), *piece[2:])


class Evaluator:
    """Plays training episodes only. Every call gets fresh noise."""

    def __init__(self, task: Task, seed: int, jobs: int | None, checkpoint: Checkpoint) -> None:
        self.task, self.seed, self.jobs, self.checkpoint = task, seed, jobs, checkpoint
        self.plays = self.steps = 0
        self.milestones: list[Milestone] = []
        self.leaders: list[Group] = []
        """The best formula of each length so far, best first."""
        self.advance: Advance = lambda n=1, note="": None
        self._calls = 0
        self._solo_seconds = SOLO_SECONDS
        self._run = self._run_to_resume() or uuid.uuid4().hex

    def _run_to_resume(self) -> str | None:
        """The saved run, if its last piece still plays as it did. That shows edits where good play goes."""
        if (last := self.checkpoint.get(("last", self.seed))) is None:
            return None
        (again,) = parallel_map(partial(_play_piece, self.task), [_Piece.from_arrays(last)], 1)
        return str(last["run"]) if np.array_equal(again.returns, last["returns"]) else None

    def report(self, programs: Programs, ranking: np.ndarray) -> None:
        """Note the standings, given as rows of `programs` from the best down."""
        firsts = np.unique(programs.lengths[ranking], return_index=True)[1]
        self.leaders = [programs.formula(row) for row in ranking[np.sort(firsts)]]
        self.milestones.append(Milestone(self.plays, self.steps, self.leaders[0]))
        self.advance(0, f"best so far: {self.leaders[0]}")

    def play_all(
        self,
        programs: Programs,
        starts: np.ndarray,
        *,
        horizon: int | None = None,
        rough: bool = False,
        floor: np.ndarray | None = None,
    ) -> np.ndarray:
        """Returns as [program, episode], on episodes that all programs have in common."""
        count, stream = starts.shape[1], self.fresh_stream(RACING)
        lanes = lane_limit(self.task, rough)
        most_arms = lanes * batch_type(self.task, rough).SHARING
        groups = np.array_split(np.arange(len(programs)), -(-len(programs) // most_arms))
        blocks = np.array_split(np.arange(count), -(-count // max(1, lanes // groups[0].size)))
        pieces, places = [], []
        for group in groups:
            table = programs.codes[group], programs.operands[group]
            for number, block in enumerate(blocks, 1):
                arm, episode = np.indices((group.size, block.size), np.int32).reshape(2, -1)
                seed, floors = (*stream, number), None if floor is None else floor[block]
                pieces.append(_Piece(*table, arm, episode, starts[:, block], seed, horizon, rough, floors))
                places.append(np.ix_(group, block))
        returns = np.empty((len(programs), count))
        for place, outcome in zip(places, self._play(pieces), strict=True):
            returns[place] = outcome.returns.reshape(place[0].size, -1)
            self.plays += outcome.returns.size
            self.steps += int(outcome.steps)
        return returns

    def play_each(self, programs: Programs, arm: np.ndarray, purpose: int) -> tuple[np.ndarray, np.ndarray]:
        """The return and duration of one independent episode per entry of `arm`. The caller counts them."""
        pieces, stream = [], self.fresh_stream(purpose)
        for number, some in enumerate(np.array_split(arm, -(-arm.size // lane_limit(self.task))), 1):
            rows, local = np.unique(some, return_inverse=True)
            seed, table = (*stream, number), (programs.codes[rows], programs.operands[rows])
            starts = draw_starts(self.task, np.random.default_rng(seed), some.size)
            pieces.append(_Piece(*table, local, np.arange(some.size), starts, seed))
        returns, durations, _ = zip(*self._play(pieces), strict=True)
        return np.concatenate(returns), np.concatenate(durations)

    def fresh_stream(self, purpose: int) -> tuple[int, ...]:
        self._calls += 1
        return (self.seed, purpose, self._calls)

    def _play(self, pieces: list[_Piece]) -> Iterator[Outcome]:
        keys = [(self._run, piece) for piece in pieces]
        known = self.checkpoint.get_many(keys)
        fresh = self._map([piece for piece, entry in zip(pieces, known, strict=True) if entry is None])
        for piece, key, entry in zip(pieces, keys, known, strict=True):
            if entry is None:
                self.checkpoint.put(key, entry := next(fresh)._asdict())
                self.checkpoint.put(("last", self.seed), piece.to_arrays() | entry | {"run": self._run})
            outcome = Outcome(**entry)
            self.advance(outcome.returns.size)
            yield outcome
        next(fresh, None)

    def _map(self, pieces: list[_Piece]) -> Iterator[Outcome]:
        work, done = partial(_play_piece, self.task), 0
        if self.jobs is None and self._solo_seconds > 0:
            deadline = time.monotonic() + self._solo_seconds
            for outcome in parallel_map(work, pieces, 1):
                done += 1
                self._solo_seconds = deadline - time.monotonic()
                yield outcome
                if self._solo_seconds <= 0:
                    break
        yield from parallel_map(work, pieces[done:], self.jobs)
