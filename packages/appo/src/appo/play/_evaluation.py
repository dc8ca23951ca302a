"""The true figures of a policy, over fresh episodes."""

from collections.abc import Sequence

import numpy as np

from appo._machine import Machine
from appo.environment._problem import Problem
from appo.play._arena import Actor, Arena
from appo.reward._referee import Episode

_MOST_ENVS = 50


def evaluation_envs(problem: Problem, episodes: int) -> int:
    """How many environments share an evaluation."""
    return min(episodes, _MOST_ENVS, int(problem.task.settings.get("envs", episodes)))


def play(
    problem: Problem, actor: Actor, episodes: int, rng: np.random.Generator, machine: Machine
) -> list[Episode]:
    """Whole episodes in new environments, with no shaping."""
    with Arena.open(problem, evaluation_envs(problem, episodes), rng, machine) as arena:
        return arena.play(actor, episodes)


def outcomes(episodes: Sequence[Episode]) -> dict[str, float]:
    """The means that progress.csv and summary.json report. NaN if no episode has ended yet."""
    names = ("success_rate", "mean_return", "env_return", "episode_steps", "stages_met")
    figures = [(e.success, e.total, e.env_return, e.steps, e.stage) for e in episodes]
    means = np.mean(figures, axis=0) if figures else np.full(len(names), np.nan)
    return dict(zip(names, means.tolist(), strict=True)) | {"episodes": len(figures)}


def tallies(episodes: Sequence[Episode], counts: Sequence[str]) -> dict[str, float]:
    """The rates of a task's `counts`. NaN if no episode has ended yet."""
    row, steps = {}, sum(episode.steps for episode in episodes)
    for index, name in enumerate(counts):
        total = float(sum(episode.counts[index] for episode in episodes))
        row[f"{name}_per_1000"] = 1000 * total / steps if episodes else np.nan
        row[f"{name}_per_episode"] = total / len(episodes) if episodes else np.nan
    return row


def latest(episodes: Sequence[Episode], steps: int) -> list[Episode]:
    """As many of the last episodes as fit into `steps`, and at least one."""
    fitting = np.sum(np.cumsum([episode.steps for episode in reversed(episodes)]) <= steps)
    return list(episodes)[-max(int(fitting), 1) :]
