"""A run from start or checkpoint to summary, in a folder that is already claimed."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from appo._errors import AppoError, Interrupted
from appo._machine import Machine
from appo._settings import Settings
from appo.environment._problem import Problem
from appo.learning._evaluation import outcomes, play
from appo.learning._learner import Learner
from appo.learning._saving import from_checkpoint, to_checkpoint
from appo.runs import _checkpoint, _folder
from appo.runs._plot import plot_run

CHECKPOINT_SECONDS = 5.0


def begin(problem: Problem, settings: Settings, machine: Machine, folder: Path) -> "Session":
    """Take up the folder's checkpoint, or else learn the prior. This writes nothing."""
    started = time.perf_counter()
    if not (folder / _checkpoint.NAME).exists():
        return Session(Learner.start(problem, settings, machine), folder, started, 0)
    checkpoint = _checkpoint.read_checkpoint(folder)
    learner = from_checkpoint(checkpoint, problem, settings, machine)
    header = checkpoint.header
    return Session(learner, folder, started - header.seconds, header.progress_bytes)


class Session:
    """A learner, and the folder that it reports to."""

    def __init__(self, learner: Learner, folder: Path, started: float, progress_bytes: int) -> None:
        self._learner, self._folder, self._started = learner, folder, started
        self._progress_bytes = progress_bytes

    def run(self, *, quiet: bool) -> dict[str, Any]:
        """Train to the end, and give the summary."""
        learner, folder = self._learner, self._folder
        # A summary stands only beside a run that has reached its end.
        (folder / _folder.SUMMARY).unlink(missing_ok=True)
        _folder.write_settings(folder, learner.problem.task, learner.settings)
        table = _folder.ProgressTable(folder, self._progress_bytes)
        bar = tqdm(
            initial=learner.steps,
            total=learner.settings.steps,
            unit="step",
            unit_scale=True,
            disable=quiet,
        )
        with bar, _deferred_signals() as received:
            saved = self._save(table)
            for row in learner.run():
                table.append(row)
                if learner.solved and "solved_steps" not in learner.prior.report:
                    learner.prior.report |= {
                        "solved_steps": learner.steps,
                        "solved_seconds": self._seconds,
                    }
                bar.set_postfix_str(f"success {row['success_rate']:.0%}", refresh=False)
                bar.update(learner.steps - bar.n)
                if received:
                    break
                if time.perf_counter() - saved > CHECKPOINT_SECONDS:
                    saved = self._save(table)
            self._save(table)
        if received:
            raise Interrupted(received[0], f"Saved at step {learner.steps:,} in {folder}.")
        return self._summarise()

    @property
    def _seconds(self) -> float:
        return round(time.perf_counter() - self._started, 2)

    def _save(self, table: _folder.ProgressTable) -> float:
        table.sync()
        checkpoint = to_checkpoint(self._learner, self._seconds, table.size)
        _checkpoint.write_checkpoint(self._folder, checkpoint)
        return time.perf_counter()

    def _summarise(self) -> dict[str, Any]:
        learner, settings = self._learner, self._learner.settings
        seconds = self._seconds
        rng = np.random.default_rng([settings.seed, 0, 2])
        actor = learner.policy.actor(rng)
        episodes = play(learner.problem, actor, settings.evaluation_episodes, rng, learner.machine)
        summary = {"steps": learner.steps, "seconds": seconds} | outcomes(episodes)
        summary |= learner.prior.report
        plot_run(self._folder, f"{learner.problem.task.name}, {settings.method}")
        _folder.write_json(self._folder / _folder.SUMMARY, summary)
        return summary


@contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Collect Ctrl-C and SIGTERM, to act on between updates. A second one acts at once."""
    received: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM)
    in_main = threading.current_thread() is threading.main_thread()

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler)

    def note(number: int, frame: object) -> None:
        received.append(number)
        restore()

    previous = {number: signal.signal(number, note) for number in numbers if in_main}
    try:
        yield received
    finally:
        restore()


@contextmanager
def placed(problem: Problem, machine: Machine) -> Iterator[Machine]:
    """Choose the device, and give torch the threads that pay off until the block ends."""
    images = problem.observations.image is not None
    device = machine.device
    if device == "auto":
        device = "cuda" if images and torch.cuda.is_available() else "cpu"
    try:
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise AppoError(f"The device {device!r} can't be used: {error}") from None
    before = torch.get_num_threads()
    # Threads cost more than they save on a small network.
    torch.set_num_threads((machine.threads or before) if images else 1)
    try:
        with threadpool_limits(1, "blas"):
            yield replace(machine, device=device)
    finally:
        torch.set_num_threads(before)
