"""A run from start or checkpoint to summary, in a folder that is already claimed."""

import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from tqdm import tqdm

from appo._errors import AppoError, Interrupted
from appo._setup import SUMMARY, Setup
from appo.play._figures import outcomes, tallies
from appo.runs import _folder
from appo.runs._checkpoint import Checkpoint, read_checkpoint, write_checkpoint
from appo.runs._plot import plot_run
from appo.runs._progress import ProgressTable, stage_columns
from appo.runs._resuming import has_checkpoint, settings_record
from appo.training._learner import Learner
from appo.training._tensorboard import logging_to

CHECKPOINT_SECONDS = 5.0

Listener = Callable[[Mapping[str, float]], object]
"""Is given each row of progress.csv."""


class Session:
    """A learner, and the folder that it reports to."""

    def __init__(self, kind: type[Learner], setup: Setup, home: Path, folder: Path) -> None:
        """Take up the checkpoint, or else start a learner. This writes nothing.

        `home` is the run's folder, and `folder` is where it works: that, or its extension.
        """
        self._home, self._folder = home, folder
        self._started, self._solved = time.perf_counter(), dict[str, float]()
        if has_checkpoint(folder):
            header = (checkpoint := read_checkpoint(folder)).header
            self._table = ProgressTable(folder, header.progress_bytes)
            self.learner = kind.restore(setup, checkpoint)
            self._started -= header.seconds
            self._solved = {k: v for k, v in header.report.items() if k.startswith("solved_")}
        else:
            self._table = ProgressTable(folder, 0)
            self.learner = kind.start(setup)
        self._unwritten = settings_record(setup.problem.task, self.learner.setup.settings)
        self._saved_at, self._saved_steps = time.perf_counter(), self.learner.scoreboard.steps

    def run(self, *, quiet: bool, tensorboard: bool, callback: Listener | None) -> dict[str, Any]:
        """Train to the end, and give the summary."""
        folder, score = self._home, self.learner.scoreboard
        with _deferred_signals() as received, ExitStack() as stack:
            # A resumed run changes no file until it has something to save.
            if not has_checkpoint(self._folder):
                self._save()
            listeners = [stack.enter_context(_progress_bar(self.learner, quiet))]
            if tensorboard:
                listeners.append(stack.enter_context(logging_to(folder, score.steps)))
            if callback is not None:
                listeners.append(callback)
            try:
                self._train(listeners, received)
            except AppoError as error:
                kept = f"The checkpoint of step {self._saved_steps:,} in {folder} is intact."
                raise AppoError(f"{error} {kept}") from error.__cause__
        if received:
            raise Interrupted(received[0], f"Saved at step {score.steps:,} in {folder}.")
        return self._summarise()

    def _train(self, listeners: list[Listener], received: list[int]) -> None:
        with closing(self.learner.run()) as rows:
            for row in rows:
                self._table.append(row)
                if self.learner.scoreboard.solved and not self._solved:
                    self._solved = {"solved_steps": row["steps"], "solved_seconds": self._seconds}
                for listener in listeners:
                    listener(row)
                if received:
                    break
                if time.perf_counter() - self._saved_at > CHECKPOINT_SECONDS:
                    self._save()
            self._save()

    @property
    def _seconds(self) -> float:
        return round(time.perf_counter() - self._started, 2)

    def _save(self) -> None:
        learner, score = self.learner, self.learner.scoreboard
        if self._unwritten:
            _folder.write_json(self._folder / _folder.SETTINGS, self._unwritten)
            self._unwritten = {}
        self._table.sync()
        where = {"seconds": self._seconds, "progress_bytes": self._table.size}
        report = learner.report() | self._solved
        checkpoint = Checkpoint.of(learner.setup, score, learner.groups(), **where, report=report)
        write_checkpoint(self._folder, checkpoint)
        self._saved_at, self._saved_steps = time.perf_counter(), score.steps

    def _summarise(self) -> dict[str, Any]:
        learner, (problem, settings, _) = self.learner, self.learner.setup
        summary = {"steps": learner.scoreboard.steps, "seconds": self._seconds}
        episodes = learner.setup.test(learner.policy.actor, SUMMARY)
        summary |= outcomes(episodes) | tallies(episodes, problem.task.counts)
        summary |= learner.report() | self._solved
        plot_run(self._folder, f"{problem.task.name}, {settings.method}")
        _folder.write_json(self._folder / _folder.SUMMARY, summary)
        return summary


@contextmanager
def _progress_bar(learner: Learner, quiet: bool) -> Iterator[Listener]:
    def show(row: Mapping[str, float]) -> None:
        if row["episodes"]:
            text = f"success {row['success_rate']:.0%}"
            if stages := [f"{row[name]:.0%}" for name in stage_columns(row)]:
                text += f", by stage {' '.join(stages)}"
            bar.set_postfix_str(text, refresh=False)
        bar.update(row["steps"] - bar.n)

    done, total = learner.scoreboard.steps, learner.setup.settings.steps
    with tqdm(
        initial=done, total=total, unit="step", unit_scale=True, disable=quiet or None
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
