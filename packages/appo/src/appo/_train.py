"""The main job: a task goes in, and a run comes out."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from appo._errors import AppoError, require
from appo._machine import Machine
from appo._settings import Settings
from appo._workers import cluster
from appo.environment._problem import Problem
from appo.runs import _folder
from appo.runs._checkpoint import read_checkpoint
from appo.tasks._files import load_task
from appo.tasks._task import Task


@dataclass(frozen=True)
class Run:
    """A finished run."""

    folder: Path
    summary: dict[str, Any]
    """The contents of summary.json."""


def default_folder(task: Task, settings: Settings) -> Path:
    return Path("runs") / f"{Path(task.name).name}-{settings.method}-{settings.seed}"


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
    folder = default_folder(task, settings) if out is None else Path(out)
    _folder.check_free(folder, resume=resume)
    stored = None
    if resume and not _folder.is_unused(folder):
        settings = _folder.resumed_settings(source := _folder.newest(folder), task, changes)
        stored = read_checkpoint(source).header if _folder.has_checkpoint(source) else None
    if stored and "steps" in changes and settings.steps < stored.steps:
        _folder.refuse_resume(folder, f"it has taken {stored.steps:,} steps already")
    problem = Problem.of(task, like=stored.problem if stored else None)
    if stored and stored.episode_steps != problem.episode_steps:
        raise AppoError(
            f"The run was trained with a time limit of {stored.episode_steps} steps, "
            f"and the environment's is now {problem.episode_steps}."
        )
    finished = stored and (folder / _folder.SUMMARY).exists()
    if finished and settings == _folder.resumed_settings(folder, task, {}):
        return Run(folder, _folder.read_json(folder / _folder.SUMMARY))
    settings = settings.resolved(problem)

    # Torch takes seconds to import, which a refusal should not wait for.
    from appo.learning._device import placed
    from appo.learning._session import begin

    with (
        _folder.claimed(folder, resume=resume),
        placed(problem, machine or Machine(), settings.hidden) as chosen,
        nullcontext() if chosen.ray is None else cluster(chosen.ray),
        _folder.working_folder(folder) as working,
    ):
        session = begin(problem, settings, chosen, working)
        logs = folder if tensorboard else None
        summary = session.run(quiet=quiet, tensorboard=logs, callback=callback)
    return Run(folder, summary)
