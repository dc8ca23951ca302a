"""The runs of a comparison on a Ray cluster, whose nodes need share no disk."""

import tempfile
from collections.abc import Generator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from appo._errors import AppoError
from appo._machine import Machine
from appo._workers import cluster, shipped
from appo.comparison._jobs import Job
from appo.runs import _folder

_RETRIES = 3


def run_on_ray(
    jobs: Sequence[Job], workers: int | None, machine: Machine
) -> Generator[Job, None, None]:
    """Run the jobs, and give each as it ends.

    A lost worker's job starts again from what its folder here holds, so the loss changes no result.
    """
    assert machine.ray is not None
    there, waiting, running = replace(machine, ray=None), iter(jobs), dict[Any, Job]()
    with cluster(machine.ray) as ray:
        cores = (machine.threads or 1) + (machine.collectors or 0)
        gpus = int(machine.device.startswith("cuda"))
        remote = ray.remote(num_cpus=cores, num_gpus=gpus, max_retries=_RETRIES)(_apply)
        try:
            while True:
                for job in islice(waiting, (workers or len(jobs)) - len(running)):
                    call = partial(
                        _run_in_scratch, job, there, _folder.read_files(_folder.newest(job.folder))
                    )
                    running[remote.remote(shipped(call))] = job
                if not running:
                    return
                (done,), _ = ray.wait(list(running))
                job = running.pop(done)
                with job.named():
                    files = _result(ray, done)
                    with _folder.claimed(job.folder, resume=True):
                        _folder.write_files(job.folder, files)
                yield job
        finally:
            for call in running:
                ray.cancel(call, force=True)


def _result(ray: Any, call: Any) -> dict[str, bytes]:
    try:
        return dict(ray.get(call))
    except ray.exceptions.RayTaskError as error:
        raise error.cause from error
    except ray.exceptions.RayError as error:
        raise AppoError(
            f"Its worker was lost {_RETRIES + 1} times ({type(error).__name__}). "
            "Run the same comparison again to go on with it."
        ) from error


def _apply(function: Any) -> Any:
    return function()


def _run_in_scratch(job: Job, machine: Machine, files: dict[str, bytes]) -> dict[str, bytes]:
    with tempfile.TemporaryDirectory() as name:
        _folder.write_files(Path(name), files)
        replace(job, folder=Path(name)).run(machine)
        return _folder.read_files(Path(name))
