"""Whatever a user calls a policy, as something that can play."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from appo._agent import Agent, load
from appo._arrays import Floats
from appo._errors import AppoError
from appo.environment._problem import Problem, State
from appo.environment._spaces import Actions
from appo.play._arena import Actor
from appo.policy._policy import OfflinePolicy, draw, offline_rows
from appo.tasks._task import imported


def resolve_offline(offline: Any) -> Any:
    """The object that a task's `offline` stands for."""
    if isinstance(offline, Path) or (isinstance(offline, str) and not _is_import(offline)):
        return load(offline)
    policy = imported(offline, "offline")
    if not (callable(policy) or isinstance(policy, OfflinePolicy)):
        raise AppoError(
            f"The offline policy is a {type(policy).__name__}. Give a function of a batch of "
            "observations, a run's folder, or an object with a `distribution` method."
        )
    return policy


def _is_import(text: str) -> bool:
    return text.startswith("<") or (":" in text and not Path(text).exists())


def as_actor(policy: Any, problem: Problem, rng: np.random.Generator | None) -> Actor:
    """Play a resolved offline policy in the problem's environments. Greedily, without `rng`."""
    if isinstance(policy, Agent):
        return policy.actor(problem, rng)
    if not isinstance(policy, OfflinePolicy):
        return _script(policy, problem.actions, rng)

    def act(state: State) -> Floats:
        rows = offline_rows(policy, state, problem.actions)
        return draw(rows, offline_rows(None, state, problem.actions), problem.actions, rng)

    return act


def _script(
    function: Callable[..., Any], actions: Actions, rng: np.random.Generator | None
) -> Actor:
    """A function of the observations, which may take `stage`, `clock`, `legal` and `rng` too."""
    names = inspect.signature(function).parameters

    def act(state: State) -> Floats:
        offered = {"stage": state.stage, "clock": state.clock, "legal": state.legal, "rng": rng}
        count = len(state.features)
        try:
            chosen = function(state.observation, **{k: offered[k] for k in offered if k in names})
            # Stable-Baselines3's `predict` gives the actions and a recurrent state.
            rows = actions.from_env(chosen[0] if isinstance(chosen, tuple) else chosen, count)
        except (ValueError, TypeError, IndexError) as error:
            raise AppoError(
                f"The offline policy failed on a batch of {count} observations: {error}. "
                "It must take a batch, and give one action for each."
            ) from error
        return actions.made_legal(rows, state.legal, rng)

    return act
