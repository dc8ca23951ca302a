"""A run from start or checkpoint to summary, in a folder that is already claimed."""

import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from appo._errors import AppoError, Interrupted
from appo._machine import Machine
from appo._settings import Settings
from appo.environment._problem import Problem
from appo.learning._learner import Learner
from appo.learning._saving import from_checkpoint, to_checkpoint
from appo.play._evaluation import outcomes, play, tallies
from appo.runs import _checkpoint, _folder
from appo.runs._plot import plot_run
from appo.runs._tensorboard import logging_to

CHECKPOINT_SECONDS = 5.0

Listener = Callable[[Mapping[str, float]], object]
"""Is given each row of progress.csv."""


def begin(problem: Problem, settings: Settings, machine: Machine, folder: Path) -> "Session":
    """Take up the folder's checkpoint, or else learn the prior. This writes nothing."""
    started = time.perf_counter()
    if not _folder.has_checkpoint(folder):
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
        self._saved_at, self._saved_steps = time.perf_counter(), learner.steps

    def run(
        self, *, quiet: bool, tensorboard: Path | None, callback: Listener | None
    ) -> dict[str, Any]:
        """Train to the end, and give the summary."""
        learner, folder = self._learner, self._folder
        with _deferred_signals() as received, ExitStack() as stack:
            self._settings: dict[str, Any] | None = _folder.settings_record(
                learner.problem.task, learner.settings
            )
            table = _folder.ProgressTable(folder, self._progress_bytes)
            # A resumed run changes no file until it has something to save.
            if not _folder.has_checkpoint(folder):
                self._save(table)
            listeners = [stack.enter_context(_progress_bar(learner, quiet))]
            if tensorboard:
                listeners.append(stack.enter_context(logging_to(tensorboard, learner.steps)))
            if callback is not None:
                listeners.append(callback)
            try:
                self._train(table, listeners, received)
            except AppoError as error:
                kept = f"The checkpoint of step {self._saved_steps:,} in {folder} is intact."
                raise AppoError(f"{error} {kept}") from error.__cause__
        if received:
            raise Interrupted(received[0], f"Saved at step {learner.steps:,} in {folder}.")
        return self._summarise()

    def _train(
        self, table: _folder.ProgressTable, listeners: list[Listener], received: list[int]
    ) -> None:
        learner = self._learner
        with closing(learner.run()) as rows:
            for row in rows:
                table.append(row)
                if learner.solved and "solved_steps" not in learner.prior.report:
                    learner.prior.report |= {
                        "solved_steps": learner.steps,
                        "solved_seconds": self._seconds,
                    }
                for listener in listeners:
                    listener(row)
                if received:
                    break
                if time.perf_counter() - self._saved_at > CHECKPOINT_SECONDS:
                    self._save(table)
            self._save(table)

    @property
    def _seconds(self) -> float:
        return round(time.perf_counter() - self._started, 2)

    def _save(self, table: _folder.ProgressTable) -> None:
        if self._settings is not None:
            _folder.write_json(self._folder / _folder.SETTINGS, self._settings)
            self._settings = None
        table.sync()
        checkpoint = to_checkpoint(self._learner, self._seconds, table.size)
        _checkpoint.write_checkpoint(self._folder, checkpoint)
        self._saved_at, self._saved_steps = time.perf_counter(), self._learner.steps

    def _summarise(self) -> dict[str, Any]:
        learner, settings = self._learner, self._learner.settings
        seconds = self._seconds
        rng = np.random.default_rng([settings.seed, 0, 2])
        actor = learner.policy.actor(rng)
        episodes = play(learner.problem, actor, settings.evaluation_episodes, rng, learner.machine)
        summary = {"steps": learner.steps, "seconds": seconds}
        summary |= outcomes(episodes) | tallies(episodes, learner.problem.task.counts)
        summary |= learner.prior.report
        plot_run(self._folder, f"{learner.problem.task.name}, {settings.method}")
        _folder.write_json(self._folder / _folder.SUMMARY, summary)
        return summary


@contextmanager
def _progress_bar(learner: Learner, quiet: bool) -> Iterator[Listener]:
    def show(row: Mapping[str, float]) -> None:
        if row["episodes"]:
            bar.set_postfix_str(f"success {row['success_rate']:.0%}", refresh=False)
        bar.update(row["steps"] - bar.n)

    total = max(learner.settings.steps, learner.steps)
    with tqdm(
        initial=learner.steps, total=total, unit="step", unit_scale=True, disable=quiet or None
    ) as bar:
        yield show


@contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Collect Ctrl-C and SIGTERM, to act on between updates. A second Ctrl-C acts at once."""
    received: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM)
    in_main = threading.current_thread() is threading.main_thread()

    def note(number: int, frame: object) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    previous = {number: signal.signal(number, note) for number in numbers if in_main}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
