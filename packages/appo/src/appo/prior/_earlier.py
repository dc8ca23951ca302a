"""Going on from another run's policy, as it is, under a task that differs in its numbers."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from appo._errors import AppoError
from appo._settings import Settings
from appo.environment._problem import Problem
from appo.runs._checkpoint import read_checkpoint
from appo.tasks._task import Task

_NUMBER = re.compile(r"(?<![\w.])-?\d[\d.]*(e[-+]?\d+)?")


def going_on(task: Task, settings: Settings, asked: Mapping[str, Any]) -> tuple[Problem, Settings]:
    """The problem and the settings of a run that starts from `settings.start_from`.

    The earlier run decides the layout, the network's size and the mixture, over the task's own
    settings. What the user has `asked` for must agree with it.
    """
    assert settings.start_from is not None
    folder = Path(settings.start_from)
    checkpoint = read_checkpoint(folder)
    before, old = checkpoint.header.settings, checkpoint.header.problem
    problem = Problem.of(task, like=old)
    if _shape(old) != _shape(problem):
        raise AppoError(
            f"The policy of {folder} sees the progress of {old.task.formula}, and can't start on "
            f"{task.formula}. Deadlines, holds, thresholds and what a name stands for may change. "
            "For another shape, give that run as the task's `offline`, and it is cloned."
        )
    if before.mixture != "none" and "clone" not in checkpoint.groups and task.offline is None:
        raise AppoError(f"The mixture of {folder} holds an OfflinePolicy. Give it as `offline`.")
    kept = {"hidden": before.hidden, "mixture": before.mixture}
    kept |= {"warm_start": True, "warm_critic": False, "screen": False}
    for name, value in (kept | dict.fromkeys(["std", "temperature"])).items():
        if asked.get(name) not in (None, value):
            raise AppoError(f"The policy of {folder} is taken as it is, so leave {name} out.")
    return problem, replace(settings, **kept)  # type: ignore[arg-type]


def _shape(problem: Problem) -> list[str]:
    """What the features of the task's progress mean, but for the numbers in them."""
    return [_NUMBER.sub("#", name) for name in problem.feature_names[problem.observations.width :]]
