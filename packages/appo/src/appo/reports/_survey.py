"""Whole episodes of an actor, and where in the task they fail."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from appo._arrays import Ints, Mask
from appo.play._arena import Actor, Arena
from appo.play._evaluation import outcomes
from appo.reward._monitor import TaskMonitor
from appo.reward._referee import Episode, Ruling

_PAST_STAGES = "after the last stage"
_Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Evaluation:
    """The true figures of a policy over fresh episodes."""

    episodes: int
    success_rate: float
    interval: tuple[float, float]
    """Wilson's 95% interval for the success rate."""
    mean_return: float
    env_return: float
    episode_steps: float
    missed: dict[str, int]
    """For each stage of the task, how many attempts failed in it."""
    cut_short: int
    """How many of those failed at a step at which the environment ended the episode."""

    def __str__(self) -> str:
        if not self.episodes:
            return "Too few episodes have ended to give a success rate."
        low, high = self.interval
        lines = [
            f"Success rate {self.success_rate:.1%} (95% interval {low:.1%} to {high:.1%}) "
            f"over {self.episodes:,} episodes.",
            f"An episode has {self.episode_steps:.0f} steps and a return of {self.mean_return:.3g} "
            f"on average. The environment's own return is {self.env_return:.4g}.",
        ]
        if failures := sum(self.missed.values()):
            lines.append("Failed attempts, by the stage that they had reached:")
            lines += [f"{n:8,} {n / failures:5.0%}  {stage}" for stage, n in self.missed.items()]
        if self.cut_short:
            lines.append(f"The environment itself ended {self.cut_short:,} of them.")
        return "\n".join(lines)


class Survey:
    """Follows episodes, with a monitor of its own that sees each attempt end."""

    def __init__(self, arena: Arena) -> None:
        self._arena, self._problem = arena, arena.referee.problem
        self._monitor = TaskMonitor(self._problem, arena.count)
        self._monitor.reset(np.ones(arena.count, bool))
        self._missed = np.zeros((arena.count, len(self._monitor.progress.stage_names) + 2), int)
        """The failures of each episode under way: by stage, and then those cut short."""
        self._episodes: list[tuple[Episode, Ints]] = []
        self._unfinished = np.zeros(arena.count, bool)

    def play(self, actor: Actor, episodes: int) -> Iterator[tuple[Ruling, Mask]]:
        """As `Arena.watch`. The caller may stop early."""
        monitor = self._monitor
        for ruling, counts in self._arena.watch(actor, episodes):
            step = self._arena.last
            judgement = monitor.update(ruling.signals, step.terminated)
            ended = ruling.terminated | ruling.truncated
            lost = judgement.closed & ~judgement.won
            if self._problem.task.mode == "once":
                lost |= ended & monitor.open
            self._missed[lost, monitor.progress.stage[lost]] += 1
            self._missed[:, -1] += lost & (step.terminated | monitor.open)
            if self._problem.task.mode != "once":
                monitor.restart(judgement.closed)
            monitor.reset(ended)
            self._episodes += [(e, self._missed[e.env].copy()) for e in ruling.episodes]
            self._missed[ended], self._unfinished = 0, counts
            yield ruling, counts
        self._unfinished = np.zeros_like(self._unfinished)

    def evaluation(self) -> Evaluation:
        """Of as many episodes as every environment has ended, so that short ones don't prevail."""
        envs = np.array([episode.env for episode, _ in self._episodes], int)
        ended = np.bincount(envs, minlength=self._arena.count)
        left = np.full_like(ended, min(ended[self._unfinished], default=len(envs)))
        episodes, failures = [], np.zeros_like(self._missed[0])
        for episode, missed_in_it in self._episodes:
            left[episode.env] -= 1
            if left[episode.env] >= 0:
                episodes.append(episode)
                failures += missed_in_it
        figures, count = outcomes(episodes), len(episodes)
        stages = self._monitor.progress.stage_names
        names = [f"stage {number}: {name}" for number, name in enumerate(stages, 1)]
        missed = dict(zip([*names, _PAST_STAGES], failures[:-1].tolist(), strict=True))
        if not missed[_PAST_STAGES]:
            del missed[_PAST_STAGES]
        return Evaluation(
            episodes=count,
            success_rate=figures["success_rate"],
            interval=wilson(figures["success_rate"], count),
            mean_return=figures["mean_return"],
            env_return=figures["env_return"],
            episode_steps=figures["episode_steps"],
            missed=missed,
            cut_short=int(failures[-1]),
        )


def wilson(rate: float, count: int) -> tuple[float, float]:
    """The 95% score interval. For a mean of shares, and not of 0 or 1, it errs on the wide side."""
    if not count:
        return 0.0, 1.0
    pull = _Z**2 / count
    centre, spread = rate + pull / 2, (pull * rate * (1 - rate) + pull**2 / 4) ** 0.5
    return max((centre - spread) / (1 + pull), 0.0), min((centre + spread) / (1 + pull), 1.0)
