"""The runs of a comparison, and the workers that go through them."""

import tempfile
from collections.abc import Generator, Mapping, Sequence
from concurrent.futures import Future, as_completed
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from appo._errors import AppoError
from appo._machine import Machine, cores
from appo._settings import Settings
from appo._train import train
from appo._workers import Call, WorkerLost, pool, shipped
from appo.runs import _folder
from appo.runs._resuming import newest, refuse_resume, resumed_settings
from appo.tasks._task import Task


@dataclass(frozen=True)
class Job:
    """One run of a comparison."""

    task: Task
    label: str
    """What the table calls its method."""
    changes: Mapping[str, Any]
    """Its settings, where they are not the defaults."""
    settings: Settings
    """All of them, resolved."""
    folder: Path

    def is_done(self) -> bool:
        """Whether its folder holds this very run, finished. Another run there is refused."""
        folder, asked = self.folder, self.settings
        _folder.check_free(folder, resume=True)
        if _folder.is_unused(folder):
            return False
        summary, stored = _folder.summary(folder), resumed_settings(folder, self.task, {})
        dropped = bool(asked.screen and summary.get("offline_dropped", not stored.needs_clone))
        wanted = resumed_settings(folder, self.task, vars(asked.started(dropped=dropped)))
        if (budget := max(stored.steps, summary.get("steps", 0))) > asked.steps:
            refuse_resume(folder, f"it was given {budget:,} steps, not {asked.steps:,}")
        if asked.until_solved and not stored.until_solved:
            refuse_resume(folder, "it was not told to stop once solved")
        return bool(summary) and stored == wanted

    def run(self, machine: Machine, out: Path | None = None) -> None:
        """Train in its folder, or in `out`."""
        budget = {"steps": self.settings.steps, "until_solved": self.settings.until_solved}
        changes: dict[str, Any] = {**self.changes, **budget, "out": out or self.folder}
        try:
            train(self.task, resume=True, machine=machine, quiet=True, **changes)
        except AppoError as error:
            raise AppoError(f"In the run {self.folder}: {error}") from error.__cause__

    def run_elsewhere(self, machine: Machine, files: dict[str, bytes]) -> dict[str, bytes]:
        """Go on from these files on a node that shares no disk, and give the finished run's."""
        with tempfile.TemporaryDirectory() as name:
            _folder.write_files(Path(name), files)
            self.run(replace(machine, ray=None), Path(name))
            return _folder.read_files(Path(name))

    def call(self, machine: Machine) -> Call:
        """What a worker is sent. If it is lost the same call starts again, so no result changes."""
        if machine.ray is None:
            return shipped(partial(self.run, machine))
        files = _folder.read_files(newest(self.folder))
        return shipped(partial(self.run_elsewhere, machine, files))


def run_jobs(
    jobs: Sequence[Job], workers: int | None, machine: Machine
) -> Generator[Job, None, None]:
    """Run the jobs, here or on a Ray cluster, and give each as it ends."""
    count = min(workers or (len(jobs) if machine.ray else cores()), len(jobs))
    if count <= (0 if machine.ray else 1):
        for job in jobs:
            job.run(machine)
            yield job
        return
    waiting, running = iter(jobs), dict[Future[Any], Job]()
    try:
        with pool(machine, count) as submit:
            for _ in jobs:
                # No job waits in the pool, where it would start after a failure or a Ctrl-C.
                for job in islice(waiting, count - len(running)):
                    running[submit(job.call(machine))] = job
                job = running.pop(done := next(as_completed(running)))
                if files := done.result():
                    with _folder.claimed(job.folder, resume=True):
                        _folder.write_files(job.folder, files)
                yield job
    except WorkerLost as error:
        raise AppoError(f"{error} Run the same comparison again to go on with it.") from None
