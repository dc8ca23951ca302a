"""What the single and the vector wrapper share: a referee, its shaping and the spaces."""

from functools import reduce
from operator import getitem
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.envs.registration import EnvSpec
from numpy.typing import ArrayLike

from appo._arrays import Array
from appo._errors import AppoError
from appo._machine import Machine
from appo.demonstrations._demonstrations import TRIAL_ENVS, TRIAL_STEPS, random_play
from appo.environment._backends import Step
from appo.environment._problem import Problem, State
from appo.reward._guidance import guidance_weight
from appo.reward._predictors import task_predictor
from appo.reward._referee import Referee, Ruling
from appo.reward._shaping import Rates, Shaping
from appo.tasks._task import Task


class Scoring:
    """Scores n environments that somebody else steps."""

    def __init__(
        self,
        task: Task,
        layout: tuple[Space[Any], Space[Any], int | None],
        count: int,
        gamma: float | None,
        steps: int | None,
        scales: ArrayLike | None,
    ) -> None:
        """`layout` is one environment's observation space, action space and time limit."""
        observations, actions, own_limit = layout
        limit = min(filter(None, (own_limit, task.episode_steps)), default=None)
        self.problem = Problem.of_env(task, observations, actions, limit)
        self.referee = Referee(self.problem, count, _shaping(self.problem, gamma, steps, scales))
        self.space = _space(self.problem, observations)
        self._gamma, self._budget, self._taken = gamma or 0.0, steps, 0

    def rule(self, step: Step) -> tuple[Ruling, dict[str, Array]]:
        """Score a step, and give what it adds to each environment's `info`."""
        referee, count = self.referee, len(step.reward)
        guidance = guidance_weight(self._taken / self._budget) if self._budget else 0.0
        self._taken += count
        if limit := self.problem.episode_steps:
            step = step._replace(truncated=step.truncated | (referee.monitor.steps + 1 >= limit))
        ruling = referee.rule(step, Rates(self._gamma, guidance))
        paid = {
            "task_reward": ruling.reward,
            "shaping": ruling.shaping,
            "stage": ruling.state.stage,
        }
        return ruling, paid

    def observation(self, state: State) -> Any:
        """A batch of the wrapper's observations."""
        if not self.problem.observations.shown:
            return state.features
        return {"features": state.features, "image": state.image}


def require_own_units(problem: Problem, env: Any, spec: EnvSpec | None) -> None:
    """Refuse observations that a running normaliser, in `env` or in its `spec`, has rescaled."""
    inside = [wrapper.name for wrapper in spec.additional_wrappers] if spec else []
    while env is not env.unwrapped:
        inside, env = [*inside, type(env).__name__], env.env
    if (problem.task.observation or problem.sources.observed) and "NormalizeObservation" in inside:
        raise AppoError(
            "The task's names stand for the environment's own numbers, which NormalizeObservation "
            "changes. Put that wrapper outside the task's."
        )


def _shaping(
    problem: Problem, gamma: float | None, steps: int | None, scales: ArrayLike | None
) -> Shaping | None:
    if gamma is None and steps is None:
        return None
    if gamma is not None and not 0 <= gamma <= 1:
        raise AppoError(f"gamma must lie between 0 and 1, and is {gamma}.")
    if steps is not None and steps < 1:
        raise AppoError(f"steps must be positive, and is {steps}.")
    if scales is None:
        # From new environments and a fixed seed, so that every copy of a wrapper pays the same.
        own, rng = Problem.of(problem.task), np.random.default_rng(0)
        scales = random_play(own, TRIAL_ENVS, TRIAL_STEPS, rng, Machine(backend="gymnasium"))[1]
    sizes, names = np.array(scales, float), problem.formula.predicates
    if sizes.shape != (len(names),) or not np.all((sizes > 0) & np.isfinite(sizes)):
        raise AppoError(f"scales must be one positive number for each of {', '.join(names)}.")
    return Shaping(sizes) if gamma is None else Shaping(sizes, "mean", task_predictor(problem.task))


def _space(problem: Problem, inner: Space[Any]) -> Space[Any]:
    layout = problem.observations
    boxes: list[Any] = [
        spaces.flatten_space(reduce(getitem, part.path, inner))  # type: ignore[arg-type]
        for part in layout.parts
    ]
    progress = problem.width - layout.width
    with np.errstate(over="ignore"):
        low = np.concatenate([*(box.low for box in boxes), np.zeros(progress)], dtype=np.float32)
        high = np.concatenate([*(box.high for box in boxes), np.ones(progress)], dtype=np.float32)
    features = spaces.Box(low, high)
    if not layout.shown:
        return features
    image = spaces.Box(0, 255, layout.image_shape, np.uint8)
    return spaces.Dict(features=features, image=image)
