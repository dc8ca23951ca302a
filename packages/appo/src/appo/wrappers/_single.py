"""One environment that pays for a task."""

from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from appo._errors import AppoError
from appo.environment import _backends
from appo.environment._backends import Step, episode_limit
from appo.environment._infos import batch_infos
from appo.environment._problem import State
from appo.tasks._files import load_task
from appo.tasks._task import Task
from appo.wrappers._scoring import Scoring, require_own_units


class TaskWrapper(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Pays the task's reward, and adds its progress to the observation.

    Args:
        env: An environment that has the observations and the infos of the task's own.
        task: A built-in name, a TOML file or a `Task`.
        gamma: The learner's discount. With it, the reward includes the potential.
        steps: How many steps this copy of the wrapper will take in training. With it, the reward
            includes guidance, which fades to zero before they are over.
        scales: A typical margin for each predicate. By default from random play.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        task: str | Path | Task,
        *,
        gamma: float | None = None,
        steps: int | None = None,
        scales: ArrayLike | None = None,
    ) -> None:
        if isinstance(env, gym.vector.VectorEnv):
            raise AppoError("This is a vector environment. Use VectorTaskWrapper.")
        gym.utils.RecordConstructorArgs.__init__(
            self, task=task, gamma=gamma, steps=steps, scales=scales, _disable_deepcopy=True
        )
        gym.Wrapper.__init__(self, env)
        layout = (env.observation_space, env.action_space, episode_limit(env))
        self._scoring = Scoring(load_task(task), layout, 1, gamma, steps, scales)
        require_own_units(self._scoring.problem, env, None)
        self._batch = self._scoring.problem.observations.batch
        self._playing = False
        self.observation_space = self._scoring.space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._playing = True
        state = self._scoring.referee.reset(np.ones(1, bool), self._batch(observation))
        return self._observation(state), info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self._playing:
            raise gym.error.ResetNeeded("No episode is under way. Call reset first.")
        observation, reward, terminated, truncated, info = self.env.step(action)
        task = self._scoring.problem.task
        infos = batch_infos([info]) if task.info or task.signals else {}
        flags = np.array([[terminated], [truncated]], bool)
        step = Step(self._batch(observation), np.array([float(reward)]), flags[0], flags[1], infos)
        ruling, paid = self._scoring.rule(step)
        info = info | {name: values.item() for name, values in paid.items()}
        for episode in ruling.episodes:
            info["is_success"], self._playing = episode.success, False
        return (
            self._observation(ruling.state),
            info["task_reward"] + info["shaping"],
            ruling.terminated.item(),
            ruling.truncated.item(),
            info,
        )

    def _observation(self, state: State) -> Any:
        batch = self._scoring.observation(state)
        return {k: v[0] for k, v in batch.items()} if isinstance(batch, dict) else batch[0]


def make_env(
    task: str | Path | Task,
    *,
    gamma: float | None = None,
    steps: int | None = None,
    scales: ArrayLike | None = None,
    **env_options: Any,
) -> TaskWrapper:
    """The task's own environment in a `TaskWrapper`. Other keywords go to the environment."""
    task = load_task(task)
    env = _backends.make_env(task, **env_options)
    return TaskWrapper(env, task, gamma=gamma, steps=steps, scales=scales)
