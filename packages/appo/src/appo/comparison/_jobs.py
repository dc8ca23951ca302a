"""The runs of a comparison, and a pool of processes that works through them."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import Future, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from appo._errors import AppoError
from appo._machine import Machine, cores
from appo._settings import Settings
from appo._train import train
from appo._workers import LOST, processes, shipped
from appo.runs import _folder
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
        ended = (folder / _folder.SUMMARY).exists()
        summary = _folder.read_json(folder / _folder.SUMMARY) if ended else {}
        stored = _folder.resumed_settings(folder, self.task, {})
        dropped = bool(asked.screen and summary.get("offline_dropped", not stored.needs_clone))
        wanted = _folder.resumed_settings(folder, self.task, vars(asked.started(dropped=dropped)))
        if (budget := max(stored.steps, summary.get("steps", 0))) > asked.steps:
            _folder.refuse_resume(folder, f"it was given {budget:,} steps, not {asked.steps:,}")
        if asked.until_solved and not stored.until_solved:
            _folder.refuse_resume(folder, "it was not told to stop once solved")
        return ended and stored == wanted

    def run(self, machine: Machine) -> None:
        budget = {"steps": self.settings.steps, "until_solved": self.settings.until_solved}
        changes: dict[str, Any] = {**self.changes, **budget}
        train(self.task, out=self.folder, resume=True, machine=machine, quiet=True, **changes)

    @contextmanager
    def named(self) -> Iterator[None]:
        """Say which run a refusal is about."""
        try:
            yield
        except AppoError as error:
            raise AppoError(f"In the run {self.folder}: {error}") from error.__cause__


def run_locally(
    jobs: Sequence[Job], workers: int | None, machine: Machine
) -> Generator[Job, None, None]:
    """Run the jobs, and give each as it ends."""
    count = min(workers or cores(), len(jobs))
    if count <= 1:
        for job in jobs:
            with job.named():
                job.run(machine)
            yield job
        return
    waiting, running = iter(jobs), dict[Future[None], Job]()
    with processes(count) as pool:
        try:
            while True:
                # No job waits in the pool, where it would start after a failure or a Ctrl-C.
                for job in islice(waiting, count - len(running)):
                    running[pool.submit(shipped(partial(job.run, machine)))] = job
                if not running:
                    return
                done = next(as_completed(running))
                with running[done].named():
                    done.result()
                yield running.pop(done)
        except BrokenProcessPool:
            raise AppoError(f"{LOST} Run the same comparison again to go on with it.") from None
