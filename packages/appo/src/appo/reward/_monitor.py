"""The task reward of eq. 8, paid when a verdict settles."""

from typing import Any, NamedTuple

import numpy as np

import twtl
from appo._arrays import Floats, Ints, Mask, Signals
from appo._errors import AppoError
from appo.environment._backends import require_finite
from appo.environment._problem import Problem, State
from appo.environment._signals import Past


class Judgement(NamedTuple):
    """What one sample meant for the task, in each of n environments."""

    satisfied: Ints
    """How many attempts it settled as true. This is the task reward."""
    violated: Ints
    """How many it settled as false, or cut off by ending the episode."""
    closed: Mask
    """Where the attempt that the progress follows has just ended."""
    won: Mask
    """Where that attempt ended well."""
    crashed: Mask
    """Where the environment ended the episode."""
    resting: Mask | None
    """Where it did so at rest, so that this sample repeats. None is nowhere."""


class TaskMonitor:
    """Follows the task in n environments: its verdicts, and its progress for a policy to see."""

    def __init__(self, problem: Problem, count: int, scales: Floats | None = None) -> None:
        self.problem = problem
        self.progress = twtl.Progress(problem.formula, count, scales)
        self.steps = np.zeros(count, np.int64)
        """How many samples each episode has had."""
        self._count = count
        self._attempt = _Attempts(problem.formula, count)
        self._past = Past(0 if problem.absorbing is None else problem.absorbing.lookback)
        self._windows = None
        if problem.task.mode == "sliding":
            self._windows = _Attempts(problem.formula, count * (problem.formula.horizon + 1))

    def reset(self, mask: Mask) -> None:
        """Start new episodes."""
        self.steps[mask] = 0
        self._restart(mask, keep_past=False)
        if self._windows is not None:
            self._windows.monitor.reset(mask.repeat(self.problem.formula.horizon + 1))
            self._windows.open.reshape(self._count, -1)[mask] = False

    def update(self, signals: Signals, terminated: Mask) -> Judgement:
        """Read the next sample."""
        try:
            resting = self._resting(signals, terminated)
            won, lost = self._attempt.update(signals, terminated, resting, self._lasted(resting))
        except twtl.TwtlError as error:
            raise AppoError(f"The environment gave a sample that can't be read: {error}") from None
        self.progress.advance(self._attempt.monitor.margins, self._attempt.monitor.truths)
        satisfied: Ints
        violated: Ints
        if self._windows is None:
            satisfied, violated = won.astype(np.int64), lost.astype(np.int64)
        else:
            satisfied, violated = self._slide(self._windows, signals, terminated, resting)
        self.steps += 1
        return Judgement(satisfied, violated, won | lost, won, terminated, resting)

    def carry_on(self, judgement: Judgement) -> bool:
        """Follow each attempt that has ended by a new one, if the task repeats. True if any is."""
        if again := self.problem.task.mode != "once" and bool(judgement.closed.any()):
            self._restart(judgement.closed, keep_past=True)
        return again

    def _restart(self, mask: Mask, keep_past: bool) -> None:
        self._attempt.start(mask, keep_past)
        self.progress.reset(mask)

    @property
    def open(self) -> Mask:
        """Where the attempt that the progress follows is undecided."""
        return self._attempt.open

    def state(self, observation: Any) -> State:
        """What a policy sees, given the environments' latest observations."""
        problem, progress = self.problem, self.progress
        blocks = [*problem.observations.inputs(observation), progress.features]
        if problem.ends_on_time:
            assert problem.episode_steps is not None
            blocks.append(self.steps[:, None] / problem.episode_steps)
        features = np.concatenate(blocks, axis=1, dtype=np.float32)
        require_finite(features, "observation")
        image = problem.observations.pixels(observation, self._count)
        counters = (progress.stage.copy(), progress.clock.copy(), self.steps.copy())
        return State(observation, features, image, *counters)

    def _resting(self, signals: Signals, terminated: Mask) -> Mask | None:
        absorbing = self.problem.absorbing
        if absorbing is None or not (absorbing.lookback or np.count_nonzero(terminated)):
            return None
        recent = self._past.extend(signals, self.steps == 0)
        if not terminated.any():
            return None
        if self.problem.formula.endless:
            # Rest adds no samples after the time limit.
            terminated = terminated & (self.steps + 1 < self.problem.attempt_steps)
        return np.asarray(terminated & self._past.at_end(absorbing).satisfied(recent))

    def _lasted(self, resting: Mask | None) -> Mask | None:
        """Where an endless task has nothing more to survive after this sample.

        Its horizon fits into the episode, so by then a part that runs once has its verdict.
        """
        if not self.problem.formula.endless:
            return None
        on_time: Mask = self.steps + 1 >= self.problem.attempt_steps
        return on_time if resting is None else on_time | resting

    def _slide(
        self, windows: "_Attempts", signals: Signals, terminated: Mask, resting: Mask | None
    ) -> tuple[Ints, Ints]:
        """Open a window at this sample, in the slot of one that has passed its horizon."""
        slots = self.problem.formula.horizon + 1
        windows.start((np.arange(slots) == self.steps[:, None] % slots).ravel(), keep_past=True)
        won, lost = windows.update(
            {name: values.repeat(slots, axis=0) for name, values in signals.items()},
            terminated.repeat(slots),
            None if resting is None else resting.repeat(slots),
        )
        return won.reshape(-1, slots).sum(axis=1), lost.reshape(-1, slots).sum(axis=1)


class _Attempts:
    """Runs of a formula, each of which is settled once."""

    def __init__(self, formula: twtl.Formula, count: int) -> None:
        self.monitor = formula.monitor(streams=count)
        self.open, self._none = np.zeros(count, bool), np.zeros(count, bool)
        self._none.flags.writeable = False

    def start(self, mask: Mask, keep_past: bool) -> None:
        self.monitor.reset(mask, keep_past=keep_past)
        self.open |= mask

    def update(
        self, signals: Signals, terminated: Mask, resting: Mask | None, lasted: Mask | None = None
    ) -> tuple[Mask, Mask]:
        """Which open runs this sample wins, and which it loses. To have `lasted` is to win."""
        verdict = self.monitor.update(signals).verdict
        if lasted is None and not (np.count_nonzero(verdict) or np.count_nonzero(terminated)):
            return self._none, self._none
        if resting is not None and (undecided := resting & (verdict == 0)).any():
            verdict = self.monitor.finish(signals, where=undecided).verdict
        won = self.open & (verdict > 0 if lasted is None else lasted & (verdict >= 0))
        lost = self.open & ~won & (terminated | (verdict < 0))
        self.open ^= won | lost
        return won, lost
