"""A finished run's policy, put to the test."""

from pathlib import Path

import numpy as np

from appo._agent import load, trusted_task
from appo._errors import AppoError
from appo._machine import Machine
from appo.environment._backends import names_code
from appo.environment._problem import Problem
from appo.networks._device import placed
from appo.play._arena import play
from appo.reports._evaluation import Evaluation, evaluation_of
from appo.reports._video import check_video, film
from appo.tasks._task import Task


def evaluate(
    run: str | Path,
    task: str | Path | Task | None = None,
    *,
    episodes: int = 200,
    greedy: bool = False,
    seed: int = 0,
    video: str | Path | None = None,
    machine: Machine | None = None,
) -> Evaluation:
    """Play a run's policy for fresh episodes, and film one more if `video` is a GIF or MP4 path.

    Nothing that the run's files name is imported. So if its environment comes from an import path,
    or has options, pass the `task`. That may also be a variant with another environment.
    """
    if episodes < 1 or seed < 0:
        raise AppoError("There must be at least one episode, and the seed must be zero or more.")
    if video is not None:
        check_video(Path(video))
    agent = load(run, task)
    own = agent.problem.task
    if task is None and names_code(own):
        own = trusted_task(own, None)
    problem, rng = Problem.of(own, like=agent.problem), np.random.default_rng(seed)
    actor = agent.actor(problem, None if greedy else rng)
    with placed(problem, machine or Machine(device="cpu")) as chosen:
        played = play(problem, actor, episodes, rng, chosen)
        if video is not None:
            film(problem, actor, seed, Path(video))
    return evaluation_of(problem, played)
