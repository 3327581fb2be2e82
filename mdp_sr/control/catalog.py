"""From the name of a task to the task."""

from typing import Any

import numpy as np

from mdp_sr.control.benchmarks import BENCHMARKS
from mdp_sr.control.gym.task import PREFIX, GymTask
from mdp_sr.control.simulator import ArrayBatch, draw_states, explained
from mdp_sr.control.task import Task, overrides
from mdp_sr.runtime import InputError, load_class, match_name

TaskLike = str | Task | type[Task]


def load_task(task: TaskLike, *, direct: bool = False) -> Task:
    """Find a task, and check it.

    Parameters
    ----------
    task : str, Task or its class
        "lp", "lor", "car", "acrobot", "bicycle", "hiv", "gym:ID" or "path/to/file.py:Name", which is run.
    direct
        Its formulas are the action itself. An instance that was given stays as it is.

    Returns
    -------
    Task

    Examples
    --------
    >>> mdp_sr.load_task("lp").states
    {'y': (-1, 1), 'v': (-2, 2)}
    """
    found: Any = task
    if isinstance(task, str):
        if task.startswith(PREFIX):
            found = GymTask(task.removeprefix(PREFIX), direct=direct)
        elif ":" in task or task.endswith(".py"):
            found = load_class(task)
        else:
            found = BENCHMARKS[match_name(task, [*BENCHMARKS, "gym:ID", "path/to/file.py:Name"], "task")]
    if isinstance(found, type) and issubclass(found, Task):
        with explained(f"cannot make {found.__name__}() without arguments: "):
            found = found()
    if not isinstance(found, Task):
        raise InputError(f"{task!r:.200} is not a task; derive its class from mdp_sr.control.Task")
    if direct:
        found = found._as_direct()
    vars(found).pop("_outline", None)  # Its attributes may have changed since it was last read.
    found._outline  # noqa: B018
    if not isinstance(found, GymTask) and type(found) not in BENCHMARKS.values():
        _check_step(found)
    return found


def _check_step(task: Task) -> None:
    """Fail now, not in the middle of a search, and make sure that a seed fixes the result."""
    if not overrides(task, "step"):
        raise InputError(f"{task.name} has no step; add the method step(self, state, action, noise)")

    def trial() -> np.ndarray:
        rng = np.random.default_rng(0)
        return ArrayBatch(task, draw_states(task, "starts", rng, 64), np.arange(64), rng, rough=False).look()

    if not np.array_equal(trial(), trial()):
        raise InputError(
            f"{task.name} gave two results for one seed; draw random numbers only from the generator "
            "that it is handed, and keep nothing between calls"
        )
