"""The runs of a comparison, and a pool of processes that works through them."""

import multiprocessing
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from appo._errors import AppoError
from appo._machine import Machine
from appo._settings import Settings
from appo._train import train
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
        return Settings().changed(self.changes)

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


def run_locally(jobs: Sequence[Job], workers: int, machine: Machine) -> Iterator[Job]:
    """Run the jobs, and give each as it ends."""
    if workers == 1:
        for job in jobs:
            job.run(machine)
            yield job
        return
    # A forked child would inherit torch's and envpool's threads in an unknown state.
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"))
    try:
        futures = {pool.submit(job.run, machine): job for job in jobs}
        for future in as_completed(futures):
            future.result()
            yield futures[future]
    except BrokenProcessPool:
        raise AppoError("A worker died. Run the same comparison again to go on with it.") from None
    finally:
        pool.shutdown(cancel_futures=True)
