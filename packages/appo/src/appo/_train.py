"""The main job: a task goes in, and a run comes out."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from appo._errors import require
from appo._machine import Machine
from appo._settings import Settings
from appo._setup import Setup
from appo._workers import cluster
from appo.environment._problem import Problem
from appo.prior._earlier import going_on
from appo.runs import _folder
from appo.runs._resuming import has_checkpoint, resumed, resumed_settings, working_folder
from appo.tasks._files import load_task
from appo.tasks._task import Task


@dataclass(frozen=True)
class Run:
    """A finished run."""

    folder: Path
    summary: dict[str, Any]
    """The contents of summary.json."""


def train(
    task: str | Path | Task,
    *,
    out: str | Path | None = None,
    resume: bool = False,
    machine: Machine | None = None,
    quiet: bool = False,
    tensorboard: bool = False,
    callback: Callable[[Mapping[str, float]], object] | None = None,
    **changes: Any,
) -> Run:
    """Train a policy for a task: a built-in name, a TOML file or a `Task`.

    Other keywords are fields of `Settings`. The run goes to `out`, by default
    `runs/TASK-METHOD-SEED`, which must be new unless `resume` is set. A resumed run keeps its
    settings but for `steps` and `until_solved`. `callback` is given each row of progress.csv, and
    `tensorboard` logs the rows to the folder of that name inside the run's.
    """
    task = load_task(task)
    settings = Settings().changed({**task.settings, **changes})
    if tensorboard:
        require("tensorboard", "tensorboard")
    name = f"{Path(task.name).name}-{settings.method}-{settings.seed}"
    folder = Path("runs", name) if out is None else Path(out)
    _folder.check_free(folder, resume=resume)
    if resume and not _folder.is_unused(folder):
        problem, settings = resumed(folder, task, changes)
        if (summary := _folder.summary(folder)) and settings == resumed_settings(folder, task, {}):
            return Run(folder, summary)
    elif settings.start_from is None:
        problem = Problem.of(task)
    if settings.start_from is not None and not has_checkpoint(folder):
        problem, settings = going_on(task, settings, changes)
    settings = settings.resolved(problem)

    # Torch takes seconds to import, which a refusal should not wait for.
    from appo.networks._device import placed
    from appo.ppo._learner import PpoLearner
    from appo.training._session import Session

    with (
        _folder.claimed(folder, resume=resume),
        placed(problem, machine or Machine(), settings) as chosen,
        nullcontext() if chosen.ray is None else cluster(chosen.ray),
        working_folder(folder) as working,
    ):
        session = Session(PpoLearner, Setup(problem, settings, chosen), folder, working)
        summary = session.run(quiet=quiet, tensorboard=tensorboard, callback=callback)
    return Run(folder, summary)
