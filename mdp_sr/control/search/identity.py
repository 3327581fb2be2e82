"""What tells one task from another, and from itself before an edit, when a search resumes."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from mdp_sr.control.rollout import PROBING, batch_type, draw_starts, play
from mdp_sr.control.search.probes import EPISODES, wander
from mdp_sr.control.task import Task, overrides


def identity_of(task: Task) -> list[Any]:
    """What the task declares and what it does under random play.

    No sample visits every state, so its files count too, and `Arena` replays the best formulas' episodes.
    """
    outline = task._outline
    declared = [outline.variables.names(False), outline.box, outline.discount, outline.horizon]
    played = [_random_play(task, rough) for rough in sorted({False, overrides(task, "rough_step")})]
    way = [batch_type(task, rough=True).__name__, bool(task.deterministic)]
    return [task.name, way, declared, outline.variables.choices, played, _files(task)]


def _random_play(task: Task, rough: bool) -> list[np.ndarray]:
    rng, lanes, seen = np.random.default_rng(PROBING), np.arange(EPISODES), []
    starts = draw_starts(task, rng, EPISODES)

    def watch(batch: Any, _: np.ndarray, reward: np.ndarray) -> None:
        seen.append(np.append(batch.state.sum(axis=1), reward.sum()))

    play(task, wander(task, rng), lanes * 0, lanes, starts, [PROBING], rough=rough, watch=watch)
    return [starts, np.array(seen)]


def _files(task: Task) -> list[bytes]:
    texts = []
    for base in type(task).__mro__:
        with suppress(KeyError, AttributeError, TypeError, OSError):  # A notebook's class has no file.
            texts.append(Path(str(sys.modules[base.__module__].__file__)).read_bytes())
    return texts
