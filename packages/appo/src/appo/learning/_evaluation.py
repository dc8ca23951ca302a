"""The true figures of a policy, over fresh episodes."""

from collections.abc import Sequence

import numpy as np

from appo._machine import Machine
from appo.environment._arena import Actor, Arena
from appo.environment._problem import Problem
from appo.reward._referee import Episode

MOST_ENVS = 50


def play(
    problem: Problem, actor: Actor, episodes: int, rng: np.random.Generator, machine: Machine
) -> list[Episode]:
    """Whole episodes in new environments, with no shaping."""
    with Arena.open(problem, min(episodes, MOST_ENVS), rng, machine) as arena:
        return arena.play(actor, episodes)


def outcomes(episodes: Sequence[Episode]) -> dict[str, float]:
    """The means that progress.csv and summary.json report. NaN if no episode has ended yet."""
    names = ("success_rate", "mean_return", "env_return", "episode_steps")
    figures = [(e.success, e.total, e.env_return, e.steps) for e in episodes]
    means = np.mean(figures, axis=0) if figures else np.full(len(names), np.nan)
    return dict(zip(names, means.tolist(), strict=True)) | {"episodes": len(figures)}
