"""A task checked against its environment, and what a policy sees of the two."""

from collections import Counter
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

import twtl
from appo._arrays import Array, Floats, Ints, Signals
from appo._errors import AppoError, blaming, suggest
from appo.environment._backends import GymnasiumBackend, episode_limit, make_env
from appo.environment._spaces import Actions, Observations, Part
from appo.tasks._task import Task, imported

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
            probe.reset(np.ones(count, bool))
            step = probe.step(problem.actions.to_env(np.zeros((count, problem.actions.size))))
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
        layout = Observations.of(observations, task.show_image, like.observations if like else None)
        problem = cls(task, layout, Actions.of(actions), limit)
        if like is not None:
            like.require_layout(problem)
            problem = cls(task, like.observations, like.actions, limit)
        problem._check_names()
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
        names = self.task.observation or [f"obs{i}" for i in range(self.observations.size)]
        progress = twtl.Progress(self.formula).feature_names
        clock = ["episode clock"] * self.task.delay_env_reward
        return (*self.observations.input_names(names), *progress, *clock)

    @cached_property
    def stage_names(self) -> tuple[str, ...]:
        return tuple(twtl.Progress(self.formula).stage_names)

    @property
    def width(self) -> int:
        """How many features a state has."""
        return len(self.feature_names)

    @property
    def reward_horizon(self) -> int:
        """How many steps may lie between an action and the last reward that it bears on."""
        return (self.episode_steps if self.task.env_reward else None) or self.formula.horizon

    @cached_property
    def signal_names(self) -> tuple[str, ...]:
        """The signals that the task reads."""
        also = self.absorbing.signals if self.absorbing is not None else ()
        return tuple(dict.fromkeys((*self.formula.signals, *also)))

    def require_layout(self, other: "Problem") -> None:
        """Refuse to use what was learned here in an environment with other spaces."""
        for name in ("observations", "actions"):
            own, theirs = getattr(self, name), getattr(other, name)
            if own.space != theirs.space:
                raise AppoError(f"The run was trained on {own}, and the environment has {theirs}.")

    def signals(self, observation: Any, info: dict[str, Any], count: int) -> Signals:
        """The task's signals for a batch of `count` steps, each of shape (count,)."""
        found = {
            name: part.of(observation).reshape(count, -1)[:, column]
            for name, (part, column) in self._observed_signals.items()
        }
        for name in self.task.info:
            found[name] = _entry(info, name, count)
        if self.task.signals is not None:
            for name, values in self._computed(observation, info).items():
                found[name] = _numbers(values, f"The signal {name!r}", count)
        try:
            return {name: found[name] for name in self.signal_names}
        except KeyError as error:
            raise self._unknown(error.args[0], [*self.task.observation, *found]) from None

    def counts(self, info: dict[str, Any], count: int) -> list[Array]:
        """What each of the task's counts gains in a batch of `count` steps."""
        return [_entry(info, name, count) for name in self.task.counts]

    def _computed(self, observation: Any, info: dict[str, Any]) -> Mapping[str, Any]:
        with blaming("The task's signals(observations, infos), given a batch,"):
            computed = self._signal_function(observation, info)
        if not isinstance(computed, Mapping):
            raise AppoError(
                f"The task's signals gave {type(computed).__name__}, and not arrays by name."
            )
        return computed

    def __getstate__(self) -> dict[str, Any]:
        """What is cached is compiled for this process."""
        return {key.name: getattr(self, key.name) for key in fields(self)}

    @cached_property
    def _observed_signals(self) -> dict[str, tuple[Part, int]]:
        places = zip(self.task.observation, self.observations.places, strict=False)
        return {name: place for name, place in places if name in self.signal_names}

    @cached_property
    def _signal_function(self) -> Any:
        return imported(self.task.signals, "signals")

    def _unknown(self, name: str, known: list[str]) -> AppoError:
        if not known:
            hint = "Name the observation's numbers with `observation`, or give `info` or `signals`."
        else:
            hint = suggest(name, [*known, *self.task.predicates])
        return AppoError(f"The task reads the unknown signal {name!r}. {hint}")

    def _check_names(self) -> None:
        task = self.task
        if task.observation and len(task.observation) != self.observations.size:
            raise AppoError(
                f"The task's observation has {len(task.observation)} names, and the environment's "
                f"observation has {self.observations.size} numbers. Give one name for each."
            )
        for name, count in Counter((*task.observation, *task.info, *task.predicates)).items():
            if count > 1 and name != "_":
                raise AppoError(
                    f"The name {name!r} stands twice among the task's signals and predicates."
                )
        known = [*task.observation, *task.info]
        for name in self.signal_names:
            if task.signals is None and name not in known:
                raise self._unknown(name, known)

    def _check_time(self) -> None:
        samples = self.formula.horizon + 1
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
        if self.task.mode == "sliding" and self.formula.horizon > MOST_SLIDING_HORIZON:
            raise AppoError(f"A sliding task's horizon must be at most {MOST_SLIDING_HORIZON:,}.")
        if self.absorbing is not None and self.absorbing.horizon:
            raise AppoError("The task's absorbing must be about one sample: no hold or window.")


def _entry(info: dict[str, Any], name: str, count: int) -> Array:
    if name not in info:
        hint = suggest(name, [key for key in info if not key.startswith("_")])
        raise AppoError(f"The environment's info has no entry {name!r}. {hint}")
    # Gymnasium fills in zeros for the environments that gave no such entry.
    if not np.all(info.get(f"_{name}", True)):
        raise AppoError(f"The environment's info lacks {name!r} on some steps. Give it on each.")
    return _numbers(info[name], f"The info entry {name!r}", count)


def _numbers(values: Any, what: str, count: int) -> Array:
    array = np.asarray(values)
    if array.dtype == object and all(np.isscalar(value) for value in array.flat):
        array = np.array(array.tolist())
    if array.size != count or array.dtype.kind not in "biuf":
        raise AppoError(
            f"{what} must be one number for each of {count} environments, "
            f"and is {array.dtype} of shape {array.shape}."
        )
    return array.reshape(count)
