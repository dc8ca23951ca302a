"""A trained policy, ready to act."""

from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from appo._arrays import Floats, Mask
from appo._errors import AppoError
from appo.environment._infos import batch_infos
from appo.environment._problem import Problem, State
from appo.play._arena import Actor
from appo.policy._policy import Policy
from appo.policy._storing import require_same_network, stored_policy
from appo.reward._monitor import TaskMonitor
from appo.runs._checkpoint import read_checkpoint
from appo.tasks._files import built_in_tasks, load_task
from appo.tasks._task import Task


class Agent:
    """A policy with its normaliser, its offline part and its own monitor of the task.

    Call `reset` when an episode starts, and then the agent with each observation.
    """

    def __init__(self, problem: Problem, policy: Policy, seed: int | None = None) -> None:
        self.problem, self.policy = problem, policy
        self._rng = np.random.default_rng(seed)
        self._follower = _Follower(problem, 1)
        self._state: State | None = None
        self._fresh = True

    def reset(self) -> None:
        """The next observation is the first of an episode."""
        self._fresh, self._state = True, None
        self._follower.verdict[:] = 0

    def __call__(
        self, observation: Any, info: dict[str, Any] | None = None, *, greedy: bool = False
    ) -> Any:
        """The action for one environment. Give `info` too if the task reads it."""
        batch = self.problem.observations.batch(observation)
        task = self.problem.task
        if task.info and info is None and not self._fresh:
            raise AppoError(f"The task reads {task.info[0]!r}, so give the step's info as well.")
        if (masks := self.problem.masks).in_info and info is None:
            raise AppoError(f"The task's mask is {masks.name!r}, so give the latest info as well.")
        infos = batch_infos([info or {}]) if task.info or task.signals or masks.in_info else {}
        self._state = state = self._follower.see(batch, infos, np.array([self._fresh]))
        self._fresh = False
        if masks.name is not None:
            self._state = state = state._replace(legal=masks.at(batch, infos, 1))
        actions = self.policy.actor(None if greedy else self._rng)(state)
        return self.problem.actions.to_env(actions)[0]

    @property
    def verdict(self) -> bool | None:
        """How the episode's latest settled attempt went, or None before one has settled."""
        return {1: True, -1: False, 0: None}[int(self._follower.verdict[0])]

    @property
    def state(self) -> State | None:
        """What the agent last saw in this episode, as a batch of one, or None before it has."""
        return self._state

    @property
    def feature_names(self) -> tuple[str, ...]:
        """What each of the policy's inputs is, before it is normalised."""
        return self.problem.feature_names

    def export(self, path: str | Path) -> None:
        """Write the greedy policy to a new file: ONNX for .onnx, and `torch.export` for .pt2."""
        from appo.policy._export import export_policy

        export_policy(self.policy, self.problem, Path(path))

    def actor(self, problem: Problem, rng: np.random.Generator | None) -> Actor:
        """The agent at play in a problem's environments, whose task may be another than its own."""
        own, act = self.problem, self.policy.actor(rng)
        own.require_layout(problem)
        layouts = (own.observations, own.actions), (problem.observations, problem.actions)
        if _view(own.task) == _view(problem.task) and layouts[0] == layouts[1]:
            return act
        follower = cache(partial(_Follower, own))

        def act_for_itself(state: State) -> Floats:
            seen = follower(len(state.steps)).see(state.observation, {}, state.steps == 0)
            rows = act(seen._replace(legal=state.legal))
            if own.actions == problem.actions:
                return rows
            return problem.actions.from_env(own.actions.to_env(rows), len(rows))

        return act_for_itself


def _view(task: Task) -> dict[str, Any]:
    """All that decides a state's features."""
    keys = ("observation", "info", "mode", "delay_env_reward", "leave_out", "action_mask")
    described = task.describe()
    return {"formula": task.parse(task.formula)} | {key: described[key] for key in keys}


class _Follower:
    """Works out the states of n environments from their observations alone."""

    def __init__(self, problem: Problem, count: int) -> None:
        self._monitor = TaskMonitor(problem, count)
        self.verdict = np.zeros(count, int)
        self._never = np.zeros(count, bool)

    def see(self, observation: Any, info: dict[str, Any], fresh: Mask) -> State:
        """The state at these observations, of which the `fresh` ones begin an episode."""
        monitor = self._monitor
        # Counting is several times quicker than `any` and `all`, which matters for one environment.
        starting = np.count_nonzero(fresh)
        if starting < len(fresh):
            signals = monitor.problem.signals(observation, info, len(fresh))
            judgement = monitor.update(signals, self._never)
            if np.count_nonzero(judgement.closed):
                self.verdict[judgement.closed] = 2 * judgement.won[judgement.closed] - 1
                monitor.carry_on(judgement)
        if starting:
            self.verdict[fresh] = 0
            monitor.reset(fresh)
        return monitor.state(observation)


def load(
    run: str | Path, task: str | Path | Task | None = None, *, seed: int | None = None
) -> Agent:
    """The agent that a run has trained.

    Loading runs no code that the run names. So if its task has a `signals` function, a `network`,
    or an `OfflinePolicy` object in the mixture, pass that `task`.
    """
    checkpoint = read_checkpoint(Path(run))
    settings, problem = checkpoint.header.settings, checkpoint.header.problem
    needs_object = settings.mixture != "none" and "clone" not in checkpoint.groups
    if problem.task.signals or problem.task.network or needs_object or task is not None:
        trusted = trusted_task(problem.task, task)
        require_same_network(run, problem.task, trusted)
        problem = replace(problem, task=trusted)
    return Agent(problem, stored_policy(problem, settings, checkpoint.groups, "cpu"), seed)


def trusted_task(stored: Task, given: str | Path | Task | None) -> Task:
    """A run's task from a source that may name code: the user, or an installed package."""
    if given is None and stored.name in built_in_tasks():
        built_in = load_task(stored.name)
        if built_in.describe() == stored.describe():
            return built_in
    if given is None:
        raise AppoError(
            "This run's task names Python code or options for it, and a run is never allowed to "
            "run any. Give the task as well: its file (--task), or its Task object."
        )
    task = load_task(given)
    trained = _view(stored)
    for key, value in _view(task).items():
        if value != trained[key]:
            raise AppoError(f"The run's {key} was {trained[key]}, and this task's is {value}.")
    return task
