"""Comparing methods over seeds."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from appo._errors import AppoError
from appo._machine import Machine
from appo._settings import Settings
from appo.comparison._jobs import Job, run_jobs
from appo.comparison._results import Comparison
from appo.environment._problem import Problem
from appo.tasks._files import load_task
from appo.tasks._task import Task


def compare(
    tasks: Iterable[str | Path | Task],
    methods: Iterable[str] | Mapping[str, Mapping[str, Any]],
    seeds: Iterable[int],
    out: str | Path,
    *,
    workers: int | None = None,
    machine: Machine | None = None,
    quiet: bool = False,
    **changes: Any,
) -> Comparison:
    """Train each method on each task with each seed, and write `table.md` and `curves.png`.

    `methods` are names, or a mapping from labels to settings. Other keywords are settings for
    all of them. Runs go to `out/TASK/LABEL/SEED`. Those that are finished are kept and the
    others resumed, so the same call goes on after any interruption. `workers` of them run at a
    time: by default one for each core of this machine, or of the Ray cluster in `machine.ray`.
    """
    if workers is not None and workers < 1:
        raise AppoError(f"workers must be positive, and is {workers}.")
    if not isinstance(methods, Mapping):
        methods = {method: {"method": method} for method in methods}
    seeds, out, jobs = list(seeds), Path(out), []
    for task in map(load_task, tasks):
        problem = Problem.of(task)
        for label, own in methods.items():
            folder = out / _file_name(task.name) / _file_name(label)
            for seed in seeds:
                given = {**changes, **own, "seed": seed}
                settings = Settings().changed({**task.settings, **given}).resolved(problem)
                jobs.append(Job(task, label, given, settings, folder / str(seed)))
    if not jobs:
        raise AppoError("A comparison needs at least one task, one method and one seed.")
    if (shared := Counter(job.folder for job in jobs).most_common(1)[0])[1] > 1:
        raise AppoError(f"Two runs would share {shared[0]}. Name each task, method and seed once.")

    waiting = [job for job in jobs if not job.is_done()]
    machine = machine or Machine()
    machine = replace(machine, threads=machine.threads or 1)
    bar = tqdm(initial=len(jobs) - len(waiting), total=len(jobs), unit="run", disable=quiet or None)
    with bar, closing(run_jobs(waiting, workers, machine)) as finished:
        for _ in finished:
            bar.update()
    comparison = Comparison(jobs)
    comparison.write(out)
    return comparison


def _file_name(name: str) -> str:
    return re.sub(r"[^\w=,+-]", "_", name)
