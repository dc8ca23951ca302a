"""A vector environment that pays for a task."""

from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space, iterate
from numpy.typing import ArrayLike

from appo._arrays import Array, Mask
from appo._errors import AppoError
from appo.environment._backends import Step
from appo.tasks._files import load_task
from appo.tasks._task import Task
from appo.wrappers._scoring import Scoring, require_own_units


class VectorTaskWrapper(VectorWrapper):
    """`TaskWrapper` for a `SyncVectorEnv` or an `AsyncVectorEnv`, with one monitor for all.

    `steps` counts the steps of all the environments. `autoreset_mode` is the convention that the
    learner expects, by default that of `env`.
    """

    def __init__(
        self,
        env: VectorEnv[Any, Any, Any],
        task: str | Path | Task,
        *,
        gamma: float | None = None,
        steps: int | None = None,
        scales: ArrayLike | None = None,
        autoreset_mode: AutoresetMode | str | None = None,
    ) -> None:
        # The task ends episodes too, so this has to reset some environments and not the others.
        if not isinstance(env.unwrapped, SyncVectorEnv | AsyncVectorEnv):
            raise AppoError(
                "VectorTaskWrapper needs a SyncVectorEnv or an AsyncVectorEnv, and was given "
                f"{type(env.unwrapped).__name__}. Use make_vec(..., vectorization_mode='sync')."
            )
        if (inner_mode := env.unwrapped.autoreset_mode) == AutoresetMode.SAME_STEP:
            raise AppoError("Give autoreset_mode=SAME_STEP to the wrapper, and not to its env.")
        if inner_mode != AutoresetMode.DISABLED and not getattr(env.unwrapped, "shared_memory", 1):
            raise AppoError(
                "Without shared memory, an AsyncVectorEnv resets an environment again after it was "
                "reset. Give it autoreset_mode=DISABLED, and give the wrapper the mode you want."
            )
        super().__init__(env)
        self._mode = AutoresetMode(autoreset_mode or inner_mode)
        self.metadata = env.metadata | {"autoreset_mode": self._mode}
        spec = env.unwrapped.get_attr("spec")[0]
        limit = spec.max_episode_steps if spec else None
        layout = (env.single_observation_space, env.single_action_space, limit)
        self._scoring = Scoring(load_task(task), layout, env.num_envs, gamma, steps, scales)
        require_own_units(self._scoring.problem, env, spec)
        self._ended = np.zeros(env.num_envs, bool)
        self.single_observation_space = self._scoring.space
        self.observation_space = batch_space(self._scoring.space, env.num_envs)

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        mask = (options or {}).get("reset_mask", np.ones(self.num_envs, bool))
        observation, info = self.env.reset(seed=seed, options=options and dict(options))
        self._ended = self._ended & ~mask
        return self._scoring.observation(self._scoring.referee.reset(mask, observation)), info

    def step(self, actions: Any) -> tuple[Any, Array, Mask, Mask, dict[str, Any]]:
        if self._mode == AutoresetMode.DISABLED and self._ended.any():
            raise AppoError("An episode has ended. Reset it by options={'reset_mask': mask}.")
        step = Step(*self.env.step(actions))
        ruling, paid = self._scoring.rule(step)
        # Under NEXT_STEP, an episode's last step is followed by a row that is only a reset.
        resetting, live = self._ended, ~self._ended
        terminated, truncated = ruling.terminated & live, ruling.truncated & live
        ended = terminated | truncated
        info = dict(step.info)
        for name, values in paid.items():
            info[name], info[f"_{name}"] = values * live, live
        if ended.any():
            info["is_success"], info["_is_success"] = np.zeros(self.num_envs), ended
            for episode in ruling.episodes:
                info["is_success"][episode.env] = episode.success * live[episode.env]
        reward = info["task_reward"] + info["shaping"]
        observation = last = self._scoring.observation(ruling.state)

        if self._mode != AutoresetMode.DISABLED and (ended | resetting).any():
            # At once in either mode, so that the inner environments never reset by themselves.
            observation, _ = self.reset(options={"reset_mask": ended | resetting})
            if self._mode == AutoresetMode.SAME_STEP:
                final = np.fromiter(iterate(self.observation_space, last), object)
                final[~ended] = None
                finals = {"final_obs": final, "final_info": info}
                info = info | finals | {f"_{name}": ended for name in finals}
                return observation, reward, terminated, truncated, info
            _copy_rows(last, observation, ended)
        self._ended = ended
        return observation, reward, terminated, truncated, info


def _copy_rows(source: Any, target: Any, rows: Mask) -> None:
    for key in source if isinstance(source, dict) else [...]:
        target[key][rows] = source[key][rows]
