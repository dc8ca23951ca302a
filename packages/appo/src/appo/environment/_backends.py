"""One way to step many environments, over Gymnasium's vector environments and envpool's.

Both would reset a finished environment on its next step, and give a row that is not a transition.
Here the caller resets each one as soon as it ends, so that row never exists.
"""

import warnings
from collections.abc import Callable
from functools import partial
from importlib import import_module
from operator import attrgetter
from typing import Any, NamedTuple, Protocol

import gymnasium as gym
import numpy as np

from appo._arrays import Array, Floats, Mask
from appo._errors import AppoError, blaming, suggest
from appo._machine import Machine, cores
from appo.environment._infos import batch_infos
from appo.tasks._task import Task, imported


class Step(NamedTuple):
    """What n environments did. After an episode's last step, `observation` is its last one."""

    observation: Any
    reward: Floats
    terminated: Mask
    truncated: Mask
    info: dict[str, Any]


class Backend(Protocol):
    """Environments that never reset by themselves.

    A task's `batched_env` makes one from `count`, `seed`, `threads`, `limit` (the task's
    `episode_steps`) and the task's `env_options`, all by keyword. For an `action_mask` that is not
    in the observation, it also keeps `info`: each environment's latest, from a step or a reset.
    """

    def reset(self, mask: Mask) -> Any:
        """Start new episodes where `mask` is set, and give every environment's observation."""

    def step(self, actions: Array) -> Step: ...

    def close(self) -> None: ...


def require_finite(values: Floats, what: str) -> None:
    if np.count_nonzero(np.isfinite(values)) < values.size:
        index = np.argwhere(~np.isfinite(values))[0]
        place = f", at number {index[1]}" if len(index) > 1 else ""
        raise AppoError(f"Environment {index[0]} gave {values[tuple(index)]} in its {what}{place}.")


def make_env(task: Task, **options: Any) -> gym.Env[Any, Any]:
    """One of the task's environments."""
    options = {**task.env_options, **options}
    name = task.env if isinstance(task.env, str) else task.describe()["env"]
    with blaming(f"Making the environment {name!r}"):
        try:
            if isinstance(task.env, str) and _is_id(task.env):
                return gym.make(task.env, max_episode_steps=task.episode_steps, **options)
            env = imported(task.env, "env")(**options)
        except gym.error.UnregisteredEnv:
            hint = suggest(name.rpartition(":")[2], gym.registry)
            raise AppoError(f"Unknown environment {name!r}. {hint}") from None
        except gym.error.DependencyNotInstalled as error:
            raise AppoError(f"The environment {name!r} needs another package. {error}") from None
    if not isinstance(env, gym.Env):
        raise AppoError(f"The task's env gave {type(env).__name__}, and not a gymnasium.Env.")
    return gym.wrappers.TimeLimit(env, task.episode_steps) if task.episode_steps else env


def _is_id(name: str) -> bool:
    """`module:Name` is an import path if the module has such a maker, and otherwise an id."""
    module, colon, rest = name.partition(":")
    if name.startswith("<") or not colon:
        return not name.startswith("<")
    try:
        return not callable(attrgetter(rest)(imported(module, "env")))
    except AttributeError:
        return True


def names_code(task: Task) -> bool:
    """Whether making the environment does more than call what an installed package registers."""
    registered = isinstance(task.env, str) and task.env in gym.registry
    return not registered or bool(task.env_options) or task.batched_env is not None


def episode_limit(env: gym.Env[Any, Any]) -> int | None:
    """The most steps that an episode can have, if the environment says."""
    limits = []
    while isinstance(env, gym.Wrapper):
        if isinstance(env, gym.wrappers.TimeLimit):
            limits.append(env._max_episode_steps)
        env = env.env
    return min(limits, default=None)


class _KeepInfo(gym.Wrapper[Any, Any, Any, Any]):
    """Holds the `info` back from the vector environment, for `batch_infos`."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        observation, self.info = self.env.reset(seed=seed)
        return observation, {}

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, self.info = self.env.step(action)
        return observation, reward, terminated, truncated, {}


class GymnasiumBackend:
    """Any environment, stepped one after another in this process."""

    def __init__(self, make: Callable[[], gym.Env[Any, Any]], count: int, seed: int) -> None:
        self.envs = [_KeepInfo(make()) for _ in range(count)]
        if len({id(env.unwrapped) for env in self.envs}) < count:
            raise AppoError("The task's env gave the same object twice. It must make a new one.")
        self._vector: Any = gym.vector.SyncVectorEnv(
            [partial(self.envs.__getitem__, index) for index in range(count)],
            autoreset_mode=gym.vector.AutoresetMode.DISABLED,
        )
        self.seed: int | None = seed
        """What the next reset seeds the environments from, if anything."""

    def reset(self, mask: Mask) -> Any:
        seed, self.seed = self.seed, None
        with blaming("The environment's reset"):
            return self._vector.reset(seed=seed, options={"reset_mask": mask})[0]

    def step(self, actions: Array) -> Step:
        with blaming("The environment's step"):
            observation, reward, terminated, truncated, _ = self._vector.step(actions)
            info = self.info
        require_finite(reward, "reward")
        return Step(observation, reward, terminated, truncated, info)

    @property
    def info(self) -> dict[str, Any]:
        return batch_infos([env.info for env in self.envs])

    def close(self) -> None:
        self._vector.close()


class EnvpoolBackend:
    """envpool's C++ version of a Gymnasium environment."""

    def __init__(self, name: str, count: int, seed: int, limit: int, threads: int) -> None:
        import envpool

        with warnings.catch_warnings():
            # It warns about its own spaces, which nothing here reads.
            warnings.simplefilter("ignore")
            self._envs = envpool.make_gymnasium(
                name, num_envs=count, seed=seed, num_threads=threads, max_episode_steps=limit + 1
            )
            self._observation: Array = self._envs.reset()[0]
        self._limit = limit

    def reset(self, mask: Mask) -> Array:
        self._observation = self._observation.copy()
        self._observation[mask] = self._envs.reset(mask.nonzero()[0].astype(np.int32))[0]
        return self._observation

    def step(self, actions: Array) -> Step:
        self._observation, reward, terminated, _, info = self._envs.step(actions)
        # At its own limit envpool calls a crash a truncation, so the limit is kept here.
        truncated = info["elapsed_step"] >= self._limit
        return Step(self._observation, reward, terminated, truncated, {})

    def close(self) -> None:
        self._envs.close()


# Environments in which envpool matches Gymnasium, and whether a step is slow enough for threads.
ENVPOOL_TWINS = {
    "Acrobot-v1": False,
    "CartPole-v1": False,
    "MountainCar-v0": False,
    "MountainCarContinuous-v0": False,
    "Pendulum-v1": False,
    "LunarLander-v3": True,
    "LunarLanderContinuous-v3": True,
    "HalfCheetah-v5": True,
    "Hopper-v5": True,
    "InvertedPendulum-v5": True,
    "Reacher-v5": True,
    "Swimmer-v5": True,
    "Walker2d-v5": True,
}


def backend_name(task: Task, machine: Machine) -> str:
    """envpool where it imports and has the task's very environment, and otherwise Gymnasium."""
    if task.batched_env is not None and machine.backend == "auto":
        return "the task's own"
    # The two name their options and their infos differently, so those go to Gymnasium.
    plain = not (task.env_options or task.info or task.signals or task.counts or task.action_mask)
    twin = isinstance(task.env, str) and task.env in ENVPOOL_TWINS
    if machine.backend != "gymnasium" and plain and twin:
        try:
            import_module("envpool")
            return "envpool"
        except Exception as error:  # It loads system libraries, which fail in many ways.
            if machine.backend == "envpool":
                raise AppoError(f"envpool can't be imported: {error}.") from None
    if machine.backend == "envpool":
        raise AppoError(
            "envpool can't run this task. The task must have no "
            "env_options, info, counts, signals or action_mask, and its env must be one of "
            f"{', '.join(ENVPOOL_TWINS)}."
        )
    return "gymnasium"


def make_backend(task: Task, count: int, seed: int, machine: Machine) -> Backend:
    """`count` of the task's environments."""
    if (name := backend_name(task, machine)) == "gymnasium":
        return GymnasiumBackend(lambda: make_env(task), count, seed)
    if name != "envpool":
        make, threads = imported(task.batched_env, "batched_env"), machine.threads or cores()
        sizes = {"count": count, "seed": seed, "threads": threads, "limit": task.episode_steps}
        backend: Backend = make(**sizes, **task.env_options)
        return backend
    name = str(task.env)
    limit = task.episode_steps or gym.spec(name).max_episode_steps
    assert limit is not None
    threads = min(machine.threads or cores(), count // 4) if ENVPOOL_TWINS[name] else 1
    return EnvpoolBackend(name, count, seed, limit, max(threads, 1))
