"""A trained policy, ready to act."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from appo._arrays import Floats, Mask
from appo._errors import AppoError
from appo.environment._arena import Actor
from appo.environment._problem import Problem, State
from appo.policy._policy import Policy
from appo.reward._monitor import TaskMonitor
from appo.runs._checkpoint import read_checkpoint
from appo.tasks._files import built_in_tasks, load_task
from appo.tasks._task import Task, imported


class Agent:
    """A policy with its normaliser, its offline part and its own monitor of the task.

    Call `reset` when an episode starts, and then the agent with each observation.
    """

    def __init__(self, problem: Problem, policy: Policy, seed: int | None = None) -> None:
        self.problem, self.policy = problem, policy
        self._rng = np.random.default_rng(seed)
        self._monitor = TaskMonitor(problem, 1)
        self._fresh = True

    def reset(self) -> None:
        """The next observation is the first of an episode."""
        self._fresh = True

    def __call__(
        self, observation: Any, info: dict[str, Any] | None = None, *, greedy: bool = False
    ) -> Any:
        """The action for one environment. Give `info` too if the task reads it."""
        layout = self.problem.observations
        parts = [part.of(observation)[None] for part in layout.arrays]
        for part, array in zip(layout.arrays, parts, strict=True):
            if array.shape[1:] != part.shape:
                raise AppoError(
                    f"The agent takes one observation of shape {part.shape}, "
                    f"and was given {array.shape[1:]}."
                )
        state = _follow(
            self._monitor, layout.assemble(parts), _batched(info or {}), np.array([self._fresh])
        )
        self._fresh = False
        actions = self.policy.actor(None if greedy else self._rng)(state)
        return self.problem.actions.to_env(actions)[0]

    def actor(self, problem: Problem, rng: np.random.Generator | None) -> Actor:
        """The agent at play in a problem's environments, whose task may be another than its own."""
        own, act = self.problem, self.policy.actor(rng)
        own.require_layout(problem)
        if _view(own) == _view(problem):
            return act
        monitors: dict[int, TaskMonitor] = {}

        def act_for_itself(state: State) -> Floats:
            if (count := len(state.steps)) not in monitors:
                monitors[count] = TaskMonitor(own, count)
            return act(_follow(monitors[count], state.observation, {}, state.steps == 0))

        return act_for_itself


def _view(problem: Problem) -> tuple[Any, ...]:
    """All that decides a state's features."""
    task = problem.task
    return (problem.formula, task.observation, task.info, task.mode, task.delay_env_reward)


def _batched(info: dict[str, Any]) -> dict[str, Any]:
    return {
        name: _batched(value) if isinstance(value, dict) else np.asarray(value)[None]
        for name, value in info.items()
        if isinstance(value, dict | int | float | np.generic | np.ndarray)
    }


def _follow(monitor: TaskMonitor, observation: Any, info: dict[str, Any], fresh: Mask) -> State:
    """The state at these observations, of which the `fresh` ones begin an episode."""
    if not fresh.all():
        signals = monitor.problem.signals(observation, info, len(fresh))
        closed = monitor.update(signals, np.zeros_like(fresh)).closed
        if monitor.problem.task.mode != "once":
            monitor.restart(closed)
    monitor.reset(fresh)
    return monitor.state(observation)


def load(
    run: str | Path, task: str | Path | Task | None = None, *, seed: int | None = None
) -> Agent:
    """The agent that a run has trained.

    Loading runs no code that the run names. So if its task has a `signals` function, or an
    `OfflinePolicy` object in the mixture, pass that `task`.
    """
    checkpoint = read_checkpoint(Path(run))
    header, problem = checkpoint.header, checkpoint.header.problem
    settings = header.settings
    needs_object = settings.mixture != "none" and "clone" not in checkpoint.groups
    if problem.task.signals is not None or needs_object or task is not None:
        problem = replace(problem, task=trusted_task(problem.task, task))
    policy = checkpoint.policy("policy", problem)
    if needs_object:
        policy.offline = imported(problem.task.offline, "offline")
    elif settings.mixture != "none":
        policy.offline = checkpoint.policy("clone", problem)
    return Agent(problem, policy, seed)


def trusted_task(stored: Task, given: str | Path | Task | None) -> Task:
    """A run's task from a source that may name code: the user, or an installed package."""
    if given is None and stored.name in built_in_tasks():
        built_in = load_task(stored.name)
        if built_in.describe() == stored.describe():
            return built_in
    if given is None:
        raise AppoError(
            "This run's task names Python code, and a run is never allowed to import any. "
            "Give the task as well: its file, or its Task object."
        )
    task = load_task(given)
    if task.parse(task.formula) != stored.parse(stored.formula):
        raise AppoError(
            f"The run was trained on {stored.formula!r}, and the task has another formula."
        )
    return task
