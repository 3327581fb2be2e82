"""The state of a search between rounds, saved so that a rerun resumes where it stopped."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path

import numpy as np

from mdp_sr.formula.trees import Tree, from_json
from mdp_sr.regression.problem import Member, Problem
from mdp_sr.regression.settings import Settings
from mdp_sr.runtime import Cache


@dataclass
class State:
    populations: list[list[Tree]]
    scores: list[list[float]] = field(default_factory=list)
    """Per finished round, how good each island's formulas were; lower is better."""
    archive: list[Member] = field(default_factory=list)
    history: list[tuple[int, float]] = field(default_factory=list)
    """Candidates tried, and the least loss by then."""


class Checkpoint:
    def __init__(self, problem: Problem, settings: Settings) -> None:
        digest = hashlib.sha256()
        for array in (problem.columns, problem.domain.points, *problem.loss.arguments):
            digest.update(np.ascontiguousarray(array).tobytes())
        described = [problem.names, problem.units, problem.result_unit, [str(seed) for seed in problem.seeds]]
        self._key = [_code_version(), digest.hexdigest(), described, asdict(settings)]
        self._cache = Cache("searches")

    def load(self) -> State | None:
        stored = self._cache.get(self._key)
        if stored is None:
            return None
        populations, scores, archive, history = from_json(json.loads(stored["state"].tobytes()))
        members = [Member(*member) for member in archive]
        return State([*map(list, populations)], [*map(list, scores)], members, list(history))

    def save(self, state: State) -> None:
        text = json.dumps([state.populations, state.scores, state.archive, state.history])
        self._cache.put(self._key, {"state": np.frombuffer(text.encode(), np.uint8)})


@cache
def _code_version() -> str:
    """A checkpoint of other code would not resume to the result of an unbroken run."""
    here = Path(__file__).parent
    sources = sorted([*here.glob("*.py"), *(here.parent / "formula").glob("*.py")])
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
