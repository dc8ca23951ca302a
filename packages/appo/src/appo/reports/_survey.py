"""Whole episodes of an actor, and where in the task they fail."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from appo._arrays import Mask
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
            return "No episode has ended."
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
        self._missed = np.zeros(len(self._monitor.progress.stage_names) + 1, int)
        self._cut_short = 0
        self._episodes: list[Episode] = []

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
            np.add.at(self._missed, monitor.progress.stage[lost & counts], 1)
            self._cut_short += int(np.sum(lost & counts & (step.terminated | monitor.open)))
            if self._problem.task.mode != "once":
                monitor.restart(judgement.closed)
            monitor.reset(ended)
            self._episodes += ruling.episodes
            yield ruling, counts

    def evaluation(self) -> Evaluation:
        """Of the episodes that have ended so far."""
        figures, count = outcomes(self._episodes), len(self._episodes)
        stages = self._monitor.progress.stage_names
        names = [f"stage {number}: {name}" for number, name in enumerate(stages, 1)]
        missed = dict(zip([*names, _PAST_STAGES], self._missed.tolist(), strict=True))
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
            cut_short=self._cut_short,
        )


def wilson(rate: float, count: int) -> tuple[float, float]:
    """The 95% score interval. For a mean of shares, and not of 0 or 1, it errs on the wide side."""
    if not count:
        return 0.0, 1.0
    pull = _Z**2 / count
    centre, spread = rate + pull / 2, (pull * rate * (1 - rate) + pull**2 / 4) ** 0.5
    return max((centre - spread) / (1 + pull), 0.0), min((centre + spread) / (1 + pull), 1.0)
