"""How often a policy succeeds, and why it fails."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from statistics import NormalDist
from typing import Any

from appo.environment._problem import Problem
from appo.examination._attempts import CauseCount, Spread
from appo.examination._deadlines import AS_THEN, Curve
from appo.examination._failures import Failure, as_json
from appo.examination._search import Search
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
    causes: tuple[CauseCount, ...] = ()
    """The failed attempts by the part of the formula that broke, the commonest first."""
    robustness: Spread | None = None
    """Over all attempts."""
    time_to_spare: Spread | None = None
    """By how many steps every deadline could be earlier, over the attempts that succeeded."""
    fixed_timetable: bool = False
    """Whether the stages are joined by `*`. Times to spare are then as if by `then`."""
    success_by_shift: Curve = ()
    """Steps added to every deadline, and the success rate from there on. Above 0 with a plot."""
    failures: tuple[Failure, ...] = ()
    """The least robust of each cause, then the next of each. A counter-example comes first."""
    search: Search | None = None
    """With one, every other figure is for the setting that it found."""

    def json(self) -> str:
        """Every field, as `appo-evaluate --json` prints it."""
        return as_json(self)

    def __str__(self) -> str:
        if not self.episodes:
            return "Too few episodes have ended to give a success rate."
        low, high = self.interval
        lines = [f"{self.search}\nAt that setting:"] if self.search else []
        lines += [
            f"Success rate {self.success_rate:.1%} (95% interval {low:.1%} to {high:.1%}) "
            f"over {self.episodes:,} episodes.",
            f"An episode has {self.episode_steps:.0f} steps and a return of {self.mean_return:.3g} "
            f"on average. The environment's own return is {self.env_return:.4g}.",
        ]
        lines += self._causes() if self.causes else self._stages()
        spare = f"Steps to spare in the successes{AS_THEN * self.fixed_timetable}"
        for name, spread in (("Robustness", self.robustness), (spare, self.time_to_spare)):
            if spread:
                least, tenth, median, ninetieth, most = (
                    f"{value:.4g}" for value in astuple(spread)
                )
                spans = f"80% from {tenth} to {ninetieth}, all from {least} to {most}"
                lines.append(f"{name}: median {median}, {spans}.")
        if self.failures:
            worst = self.failures[0]
            lines.append(f"The worst failure has the seed {worst.seed}. {worst.reason}")
            if worst.check:
                lines.append(f"To explain its file:\n  {worst.check}")
        return "\n".join(lines)

    def _causes(self) -> list[str]:
        total, lines = sum(cause.count for cause in self.causes), ["Failed attempts, by cause:"]
        for kind, stage, text, count in map(astuple, self.causes):
            where = f" in stage {stage}" if stage else ""
            lines.append(f"{count:8,} {count / total:5.0%}  {kind}{where}: {text}")
        return lines

    def _stages(self) -> list[str]:
        lines = []
        if failures := sum(self.missed.values()):
            lines.append("Failed attempts, by the stage that they had reached:")
            lines += [f"{n:8,} {n / failures:5.0%}  {stage}" for stage, n in self.missed.items()]
        if self.cut_short:
            lines.append(f"The environment itself ended {self.cut_short:,} of them.")
        return lines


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
