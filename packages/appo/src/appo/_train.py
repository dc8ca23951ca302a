"""The main job: a task goes in, and a run comes out."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from appo._machine import Machine
from appo._settings import Settings
from appo.environment._problem import Problem
from appo.runs import _folder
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
    **changes: Any,
) -> Run:
    """Train a policy for a task: a built-in name, a TOML file or a `Task`.

    Other keywords are fields of `Settings`. The run goes to `out`, by default
    `runs/TASK-METHOD-SEED`, which must be new unless `resume` is set. A resumed run keeps its
    settings, and may be given more `steps`.
    """
    task, settings = load_task(task), Settings().changed(changes)
    folder = default_folder(task, settings) if out is None else Path(out)
    _folder.check_free(folder, resume=resume)
    if resume and not _folder.is_unused(folder):
        settings = _folder.resumed_settings(folder, task, changes)
    problem = Problem.of(task)
    settings = settings.resolved(horizon=problem.reward_horizon, has_offline=task.has_offline)

    # Torch takes seconds to import, which a refusal should not wait for.
    from appo.learning._session import begin, placed

    with placed(problem, machine or Machine()) as chosen, _folder.claimed(folder, resume=resume):
        return Run(folder, begin(problem, settings, chosen, folder).run(quiet=quiet))
