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
        problem = self._scoring.problem
        width = problem.actions.width * (problem.masks.name is not None)
        self._legal = np.ones((env.num_envs, width), bool)
        self._first: Any = None
        self.single_observation_space = self._scoring.space
        self.observation_space = batch_space(self._scoring.space, env.num_envs)

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        mask = (options or {}).get("reset_mask", np.ones(self.num_envs, bool))
        observation, info = self.env.reset(seed=seed, options=options and dict(options))
        self._ended = self._ended & ~mask
        self._note_masks(observation, info, mask)
        return self._scoring.observation(self._scoring.referee.reset(mask, observation)), info

    def step(self, actions: Any) -> tuple[Any, Array, Mask, Mask, dict[str, Any]]:
        if self._mode == AutoresetMode.DISABLED and self._ended.any():
            raise AppoError("An episode has ended. Reset it by options={'reset_mask': mask}.")
        if self._legal.size and self._ended.any():
            # A row that is only a reset still reaches the environment, which has begun anew.
            layout, actions = self._scoring.problem.actions, np.array(actions)
            rows = np.zeros((self.num_envs, layout.size), np.float32)
            first = layout.to_env(layout.made_legal(rows, self._legal, None))
            actions[self._ended] = first[self._ended]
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
                info = self._with_masks(info, ended) | finals | {f"_{n}": ended for n in finals}
                return observation, reward, terminated, truncated, info
            _copy_rows(last, observation, ended)
            info = self._with_masks(info, resetting)
        self._ended = ended
        return observation, reward, terminated, truncated, info

    def _note_masks(self, observation: Any, info: dict[str, Any], fresh: Mask) -> None:
        """Keep the masks with which these episodes begin."""
        masks = self._scoring.problem.masks
        if masks.name is not None:
            self._first = masks.part.of(observation) if masks.part else info.get(masks.name)
            if self._first is None:
                raise AppoError(f"The info of a reset has no entry {masks.name!r}.")
            self._legal[fresh] = masks.read(self._first[fresh], fresh.sum())

    def _with_masks(self, info: dict[str, Any], fresh: Mask) -> dict[str, Any]:
        """A step's info, with the masks of the episodes that have just begun in their rows."""
        masks = self._scoring.problem.masks
        if not masks.in_info or not fresh.any():
            return info
        values = np.array(info.get(name := str(masks.name), self._first))
        values[fresh] = self._first[fresh]
        return info | {name: values, f"_{name}": info.get(f"_{name}", False) | fresh}


def _copy_rows(source: Any, target: Any, rows: Mask) -> None:
    for key in source if isinstance(source, dict) else [...]:
        target[key][rows] = source[key][rows]
