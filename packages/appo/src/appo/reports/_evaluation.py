"""How often a policy succeeds, and where in the task it fails."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

from appo.environment._problem import Problem
from appo.play._figures import outcomes
from appo.reward._referee import Episode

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


def evaluation_of(problem: Problem, episodes: Sequence[Episode]) -> Evaluation:
    names = [f"stage {number}: {name}" for number, name in enumerate(problem.stage_names, 1)]
    missed = {n: sum(e.missed[i] for e in episodes) for i, n in enumerate([*names, _PAST_STAGES])}
    if not missed[_PAST_STAGES]:
        del missed[_PAST_STAGES]
    figures: dict[str, Any] = outcomes(episodes)
    del figures["stages_met"]
    interval = wilson(figures["success_rate"], len(episodes))
    cut = sum(episode.cut_short for episode in episodes)
    return Evaluation(**figures, interval=interval, missed=missed, cut_short=cut)


def wilson(rate: float, count: int) -> tuple[float, float]:
    """The 95% score interval. For a mean of shares, and not of 0 or 1, it errs on the wide side."""
    if not count:
        return 0.0, 1.0
    pull = _Z**2 / count
    centre, spread = rate + pull / 2, (pull * rate * (1 - rate) + pull**2 / 4) ** 0.5
    return max((centre - spread) / (1 + pull), 0.0), min((centre + spread) / (1 + pull), 1.0)
