"""A task checked against its environment, and what a policy sees of the two."""

from contextlib import closing
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

import twtl
from appo._arrays import Array, Floats, Ints, Mask, Signals
from appo._errors import AppoError
from appo.environment._backends import GymnasiumBackend, episode_limit, make_env
from appo.environment._masks import UNRESTRICTED, Masks
from appo.environment._signals import Sources, entry, numbers
from appo.environment._spaces import Actions, Observations
from appo.tasks._task import Task

MOST_SLIDING_HORIZON = 10_000


class State(NamedTuple):
    """What policies and predictors see of n environments."""

    observation: Any
    """As the environment gave it, with a leading axis of n."""
    features: Floats
    """(n, k): the observation's numbers, and then the task's progress."""
    image: Array
    """(n, channels, height, width), of size zero if the observation has no image."""
    stage: Ints
    """(n,): how many stages of the task have been met."""
    clock: Ints
    """(n,): how many samples the current attempt at the task has seen."""
    steps: Ints
    """(n,): how many steps the episode has had."""
    legal: Mask = UNRESTRICTED
    """(n, choices): which actions may be taken, entry after entry. Empty with no mask."""


@dataclass(frozen=True)
class Problem:
    """A task with the layout of its environment."""

    task: Task
    observations: Observations
    actions: Actions
    episode_steps: int | None

    @classmethod
    def of(cls, task: Task, like: "Problem | None" = None) -> Self:
        """Check a task against one step of its environment.

        A run keeps the layout that it was trained with, so give its problem as `like`.
        """
        task.parse(task.formula)
        if task.forecast is not None:
            task.parse(task.forecast, "forecast")
        # Two environments show up a signals function that takes the batch for one observation.
        count = 1 if task.signals is None else 2
        with closing(GymnasiumBackend(lambda: make_env(task), count, seed=0)) as probe:
            env = probe.envs[0]
            spaces = (env.observation_space, env.action_space)
            problem = cls.of_env(task, *spaces, episode_limit(env), like)
            legal = problem.masks.of(probe.reset(np.ones(count, bool)), probe, count)
            rows = problem.actions.made_legal(np.zeros((count, problem.actions.size)), legal, None)
            step = probe.step(problem.actions.to_env(rows))
        problem.signals(step.observation, step.info, count)
        problem.counts(step.info, count)
        return problem

    @classmethod
    def of_env(
        cls,
        task: Task,
        observations: Any,
        actions: Any,
        limit: int | None,
        like: "Problem | None" = None,
    ) -> Self:
        """Check a task against an environment's spaces and time limit."""
        earlier = like.observations if like else None
        layout = Observations.of(observations, task.show_image, earlier, task.leave_out)
        problem = cls(task, layout, Actions.of(actions), limit)
        if like is not None:
            like.require_layout(problem)
            problem = cls(task, like.observations, like.actions, limit)
        problem.sources.check()
        problem.masks.check()
        problem._check_time()
        return problem

    @cached_property
    def formula(self) -> twtl.Formula:
        return self.task.parse(self.task.formula)

    @cached_property
    def absorbing(self) -> twtl.Formula | None:
        text = self.task.absorbing
        return None if text is None else self.task.parse(text, "absorbing")

    @cached_property
    def feature_names(self) -> tuple[str, ...]:
        """What each of a state's features is."""
        names = self.sources.number_names()
        progress = twtl.Progress(self.formula).feature_names
        clock = ["episode clock"] * self.ends_on_time
        return (*self.observations.input_names(names), *progress, *clock)

    @cached_property
    def stage_names(self) -> tuple[str, ...]:
        return tuple(twtl.Progress(self.formula).stage_names)

    @property
    def width(self) -> int:
        """How many features a state has."""
        return len(self.feature_names)

    @cached_property
    def ends_on_time(self) -> bool:
        """Whether a payment comes with the time limit, which so is a true end, and in the state."""
        return self.task.delay_env_reward or self.formula.endless

    @cached_property
    def attempt_steps(self) -> int:
        """The most steps that an attempt at the task can take."""
        return (self.episode_steps if self.formula.endless else None) or self.formula.horizon + 1

    @property
    def reward_horizon(self) -> int:
        """How many steps may lie between an action and the last reward that it bears on."""
        return (self.episode_steps if self.task.env_reward else None) or self.attempt_steps - 1

    @cached_property
    def sources(self) -> Sources:
        formulas = [self.formula] if self.absorbing is None else [self.formula, self.absorbing]
        return Sources(self.task, self.observations, formulas)

    @cached_property
    def masks(self) -> Masks:
        return Masks(self.task.action_mask, self.observations, self.actions)

    @property
    def signal_names(self) -> tuple[str, ...]:
        """The signals that the task reads."""
        return self.sources.names

    def require_layout(self, other: "Problem") -> None:
        """Refuse to use what was learned here in an environment with other spaces."""
        for name in ("observations", "actions"):
            own, theirs = getattr(self, name), getattr(other, name)
            if own.space != theirs.space:
                raise AppoError(f"The run was trained on {own}, and the environment has {theirs}.")

    def signals(self, observation: Any, info: dict[str, Any], count: int) -> Signals:
        """The task's signals for `count` steps: of shape (count,), or (count, k) for a vector."""
        return self.sources.read(observation, info, count)

    def counts(self, info: dict[str, Any], count: int) -> list[Array]:
        """What each of the task's counts gains in a batch of `count` steps."""
        names = self.task.counts
        return [numbers(entry(info, name), f"The info entry {name!r}", count) for name in names]

    def __getstate__(self) -> dict[str, Any]:
        """What is cached is compiled for this process."""
        return {key.name: getattr(self, key.name) for key in fields(self)}

    def _check_time(self) -> None:
        samples, mode = self.formula.horizon + 1, self.task.mode
        if self.formula.endless and mode != "once":
            raise AppoError(
                f"`always` without bounds lasts the whole episode, so mode = {mode!r} has no "
                "second attempt to make. Leave the mode out, or write always[a,b]."
            )
        if self.formula.endless and self.episode_steps is None:
            raise AppoError(
                "A task with `always` is satisfied when its episode reaches the time limit, and "
                "this environment has none. Set episode_steps."
            )
        if self.episode_steps is not None and samples > self.episode_steps:
            raise AppoError(
                f"The task can't settle within an episode: its horizon of {samples - 1} takes "
                f"{samples} steps, and an episode has {self.episode_steps}. Shorten the windows, "
                f"or set episode_steps = {samples}."
            )
        if self.episode_steps is None and not self.task.ends_when_settled:
            raise AppoError(
                "This task goes on until the episode ends, and its environment has no time limit. "
                "Set episode_steps."
            )
        if mode == "sliding" and self.formula.horizon > MOST_SLIDING_HORIZON:
            raise AppoError(f"A sliding task's horizon must be at most {MOST_SLIDING_HORIZON:,}.")
        if self.absorbing is not None and (self.absorbing.horizon or self.absorbing.endless):
            raise AppoError("The task's absorbing must be about one sample: no hold or window.")
