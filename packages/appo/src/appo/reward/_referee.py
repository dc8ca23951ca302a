"""From what environments did to what a learner is told. Trainer and wrappers both use this."""

from typing import Any, NamedTuple

import numpy as np

from appo._arrays import Floats, Ints, Mask, Signals
from appo.environment._backends import Step, require_finite
from appo.environment._problem import Problem, State
from appo.reward._monitor import Judgement, TaskMonitor
from appo.reward._shaping import WHOLE, Rates, Shaping


class Episode(NamedTuple):
    """The true figures of a finished episode."""

    env: int
    success: float
    """The share of its attempts that were satisfied: 0 or 1 for a task that runs once."""
    total: float
    """Its return: the task reward and the weighted environment's reward, with no shaping."""
    env_return: float
    steps: int
    stage: int
    """How many stages its last attempt had met."""
    counts: tuple[float, ...] = ()
    """Its total of each of the task's counts."""
    missed: tuple[int, ...] = ()
    """How many of its attempts failed in each stage, and then after the last."""
    cut_short: int = 0
    """How many of those failed at the step at which the environment ended it."""


class Ruling(NamedTuple):
    """One step of n environments, as the task sees it."""

    state: State
    """After the step. Where the episode has ended, its last state."""
    signals: Signals
    reward: Floats
    """The true reward."""
    shaping: Floats
    terminated: Mask
    """Nothing can follow, so there is no value to bootstrap from."""
    truncated: Mask
    """A time limit cut the episode short. Never set together with `terminated`."""
    episodes: list[Episode]
    judgement: Judgement


class Referee:
    """Scores the steps of n environments against the task."""

    def __init__(self, problem: Problem, count: int, shaping: Shaping | None = None) -> None:
        self.problem = problem
        self.monitor = TaskMonitor(problem, count, None if shaping is None else shaping.scales)
        self._shaper = None if shaping is None else shaping.shaper(self.monitor)
        self._tally = np.zeros((3 + len(problem.task.counts), count))
        self._failures = np.zeros((count, len(problem.stage_names) + 2), int)
        self._no_shaping: Floats = np.zeros(count)

    def reset(self, mask: Mask, observation: Any) -> State:
        """Start new episodes where `mask` is set, and give the state of all n."""
        self._tally[:, mask] = self._failures[mask] = 0
        self.monitor.reset(mask)
        if self._shaper:
            self._shaper.reset(mask)
        return self.monitor.state(observation)

    def rule(self, step: Step, rates: Rates = WHOLE) -> Ruling:
        """Score a step. Reset the episodes that it ends before the next one."""
        task, monitor = self.problem.task, self.monitor
        signals = self.problem.signals(step.observation, step.info, len(step.reward))
        judgement = monitor.update(signals, step.terminated)
        state = monitor.state(step.observation)
        satisfied, violated, env_return = self._tally[:3]
        if task.counts:
            self._tally[3:] += self.problem.counts(step.info, len(step.reward))
        satisfied += judgement.satisfied
        violated += judgement.violated
        env_return += step.reward

        terminated = step.terminated
        if task.ends_when_settled:
            terminated = terminated | judgement.closed
        elif task.delay_env_reward:
            terminated = terminated | step.truncated
        elif self.problem.ends_on_time:
            terminated = terminated | (monitor.steps >= self.problem.attempt_steps)
        ended = terminated | step.truncated
        reward = judgement.satisfied.astype(float)
        if task.env_reward:
            require_finite(step.reward, "reward")
            reward += task.env_reward * (
                env_return * ended if task.delay_env_reward else step.reward
            )
        shaping = self._no_shaping
        if self._shaper:
            shaping = self._shaper.reward(state, signals, judgement, terminated, rates)

        if (ended | judgement.closed).any():
            self._count_failures(judgement, ended, state.stage)
        episodes = self._episodes(ended.nonzero()[0], state.stage)
        if monitor.carry_on(judgement):
            state = monitor.state(step.observation)
        truncated = ended ^ terminated
        return Ruling(state, signals, reward, shaping, terminated, truncated, episodes, judgement)

    def _count_failures(self, judgement: Judgement, ended: Mask, stage: Ints) -> None:
        failed = judgement.closed & ~judgement.won
        if self.problem.task.mode == "once":
            failed |= ended & self.monitor.open
        self._failures[failed, stage[failed]] += 1
        self._failures[:, -1] += failed & (judgement.crashed | self.monitor.open)

    def _episodes(self, envs: Ints, stage: Ints) -> list[Episode]:
        if not len(envs):
            return []
        (satisfied, violated, env_return), counts = np.split(self._tally[:, envs], [3])
        failures, weight = self._failures[envs], self.problem.task.env_reward
        success = satisfied / np.maximum(satisfied + violated, 1)
        total = satisfied + weight * env_return if weight else satisfied
        figures = (envs, success, total, env_return, self.monitor.steps[envs], stage[envs])
        groups = (map(tuple, group.tolist()) for group in (counts.T, failures[:, :-1]))
        columns = (*(figure.tolist() for figure in figures), *groups, failures[:, -1].tolist())
        return list(map(Episode._make, zip(*columns, strict=True)))
