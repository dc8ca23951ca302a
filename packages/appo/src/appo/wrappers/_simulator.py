"""A task in a simulator that keeps thousands of environments in tensors, as Isaac Lab does."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import ArrayLike
from torch import Tensor

from appo._arrays import Array, Floats, Mask
from appo._errors import AppoError
from appo.environment._backends import Step
from appo.environment._signals import numbers
from appo.tasks._files import load_task
from appo.tasks._task import Task
from appo.wrappers._scoring import Scoring

_READ = ("num_envs", "device", "max_episode_length", "common_step_counter")
# The simulator makes its own observations and actions, so the referee is shown none.
_SPACES = (spaces.Box(0, 1, (0,)), spaces.Discrete(1))


class SimulatorTask:
    """A task's reward, ends and progress for a simulator in the style of Isaac Lab and mjlab.

    Each step is scored once, when the first of these is asked for. All give new tensors on the
    simulator's device, of shape (num_envs,) unless they say otherwise.

    Args:
        env: The simulator. It has `num_envs`, `device`, `max_episode_length`, `episode_length_buf`,
            `common_step_counter` and, for `reward_rate`, `step_dt`.
        task: A built-in name, a TOML file or a `Task`. What it says of its environment is not used.
        signals: Gives the formula's signals by name from `env`, each (num_envs,) or (num_envs, k).
        crashed: Gives from `env` where the simulator itself ends an episode, time limits aside.
        gamma: The learner's discount. With it, the reward includes the potential.
        steps: The steps of all the environments in training. With it, the reward includes
            guidance, which fades to zero before they are over.
        scales: A typical margin for each predicate. `gamma` and `steps` need it.
    """

    def __init__(
        self,
        env: Any,
        task: str | Path | Task,
        signals: Callable[[Any], Mapping[str, Any]],
        *,
        crashed: Callable[[Any], Tensor] | None = None,
        gamma: float | None = None,
        steps: int | None = None,
        scales: ArrayLike | None = None,
    ) -> None:
        if lacking := [name for name in _READ if not hasattr(env, name)]:
            raise AppoError(f"The simulator has no {lacking[0]}. If it is wrapped, unwrap it.")
        self._env, self._signals, self._crashed = env, signals, crashed
        self._count = count = int(env.num_envs)
        task = _for_simulator(load_task(task), gamma, steps, scales)
        layout = (*_SPACES, int(env.max_episode_length))
        self._scoring = Scoring(task, layout, count, gamma, steps, scales)
        self._nothing, self._never = np.empty((count, 0), np.float32), np.zeros(count, bool)
        self._state = self._scoring.referee.reset(~self._never, self._nothing)
        self._counter, self._was_reset = int(env.common_step_counter), False
        self._terminated = self._truncated = self._never
        self._paid: dict[str, Array] = {
            name: np.zeros(count) for name in ("task_reward", "shaping", "stage", "is_success")
        }

    @property
    def feature_names(self) -> tuple[str, ...]:
        """What each column of `progress` is."""
        return self._scoring.problem.feature_names

    def reward(self) -> Tensor:
        """The latest step's task reward and shaping."""
        return self._tensor(self._reward())

    def reward_rate(self) -> Tensor:
        """`reward` over `step_dt`, for a reward manager that multiplies its terms by that."""
        return self._tensor(self._reward() / self._env.step_dt)

    def terminated(self) -> Tensor:
        """Where nothing can follow the latest step: the task has settled, or `crashed` holds."""
        self._catch_up(stepped=True)
        return self._tensor(self._terminated)

    def truncated(self) -> Tensor:
        """Where a time limit has cut an episode short. Never set together with `terminated`."""
        self._catch_up(stepped=True)
        return self._tensor(self._truncated)

    def info(self) -> dict[str, Tensor]:
        """The latest step's `task_reward`, `shaping`, `stage` and, at an end, `is_success`."""
        self._catch_up(stepped=True)
        return {name: self._tensor(values) for name, values in self._paid.items()}

    def progress(self) -> Tensor:
        """(num_envs, k) numbers from 0 to 1, for the observation. After a reset, the new ones."""
        self._catch_up(stepped=False)
        return self._tensor(self._state.features)

    def reset(self, env_ids: Tensor | Sequence[int] | slice | None = None) -> None:
        """Start new episodes, by default everywhere. The latest step's reward and ends stay."""
        fresh, counter = self._mask(env_ids), int(self._env.common_step_counter)
        if fresh.all() and counter != self._counter + 1:
            self._counter = counter
        self._catch_up(stepped=False)
        self._state = self._scoring.referee.reset(fresh, self._nothing)
        self._was_reset = True

    def _mask(self, env_ids: Any) -> Mask:
        fresh = self._never.copy()
        places = slice(None) if env_ids is None else env_ids
        try:
            if isinstance(places, slice) or (places := _array(places)).size:
                fresh[places] = True
        except (IndexError, TypeError) as error:
            raise AppoError(f"env_ids must be some of {self._count} indices: {error}.") from None
        return fresh

    def _reward(self) -> Floats:
        self._catch_up(stepped=True)
        reward: Floats = self._paid["task_reward"] + self._paid["shaping"]
        return reward

    def _catch_up(self, *, stepped: bool) -> None:
        """Score the simulator's latest step, if that is new.

        Before the first step its counter may jump, as when it is read from a checkpoint. Only a
        question about a step then shows that there has been one.
        """
        counter = int(self._env.common_step_counter)
        if not (gap := counter - self._counter):
            return
        if gap != 1 and self._state.steps.any():
            raise AppoError(
                f"The simulator's common_step_counter went from {self._counter} to {counter}. "
                "The task has to be asked in every step, or else to be reset everywhere."
            )
        if gap == 1 or stepped:
            self._score()
        self._counter = counter

    def _score(self) -> None:
        env, problem = self._env, self._scoring.problem
        if not self._was_reset:
            raise AppoError("The simulator has reset without the task. Pass its resets to `reset`.")
        given = self._signals(env)
        if not isinstance(given, Mapping):
            raise AppoError(f"signals gave {type(given).__name__}, and not tensors by name.")
        signals = {k: _array(v) if k in problem.signal_names else None for k, v in given.items()}
        crashed = self._never
        if self._crashed is not None:
            crashed = numbers(_array(self._crashed(env)), "crashed", self._count).astype(bool)
        # A learner may set this at random, so that the first episodes end at different times.
        late = _array(env.episode_length_buf >= env.max_episode_length)
        step = Step(self._nothing, np.zeros(self._count), crashed, late, signals)
        ruling, self._paid = self._scoring.rule(step)
        self._paid["is_success"] = success = np.zeros(self._count)
        for episode in ruling.episodes:
            success[episode.env] = episode.success
        self._state = ruling.state
        self._terminated, self._truncated = ruling.terminated, ruling.truncated

    def _tensor(self, array: Array) -> Tensor:
        own = array.astype(bool if array.dtype == bool else np.float32)
        return torch.from_numpy(own).to(self._env.device)


def _array(values: Any) -> Array:
    """A copy on the host, for a simulator goes on to overwrite its tensors."""
    if not isinstance(values, Tensor):
        return np.array(values)
    narrow = values.is_floating_point() and values.element_size() < 4
    return values.detach().to("cpu", torch.float32 if narrow else None, copy=True).numpy()


def _for_simulator(task: Task, gamma: float | None, steps: int | None, scales: object) -> Task:
    """The task, with its signals in a step's `info` and nothing else of its own environment."""
    if task.env_reward:
        raise AppoError("The simulator adds its own reward terms, so leave env_reward out.")
    if gamma is not None and task.predictor is not None:
        raise AppoError("The task's predictor reads observations that a simulator does not give.")
    if scales is None and (gamma is not None or steps is not None):
        names = ", ".join(task.parse(task.formula).predicates)
        raise AppoError(f"Shaping in a simulator needs scales: a typical margin for {names}.")
    unused: dict[str, Any] = dict.fromkeys(("observation", "info", "counts", "leave_out"), ())
    return replace(task, signals=lambda observation, info: info, action_mask=None, **unused)
