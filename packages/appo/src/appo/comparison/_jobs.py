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
    folder: Path

    @property
    def settings(self) -> Settings:
        return Settings().changed({**self.task.settings, **self.changes})

    def is_done(self) -> bool:
        """Whether its folder holds this very run, finished. Another run there is refused."""
        _folder.check_free(self.folder, resume=True)
        if _folder.is_unused(self.folder):
            return False
        stored = _folder.resumed_settings(self.folder, self.task, {})
        _folder.resumed_settings(self.folder, self.task, vars(self.settings))
        return stored.steps == self.settings.steps and (self.folder / _folder.SUMMARY).exists()

    def run(self, machine: Machine) -> None:
        changes = {"steps": self.settings.steps, **self.changes}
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
