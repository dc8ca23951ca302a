"""The true figures of episodes, and the score of a run."""

from collections import deque
from collections.abc import Iterable, Sequence

import numpy as np

from appo.reward._referee import Episode

RECENT = 100
"""How many of the latest episodes a row of progress is about."""
SOLVED_RATE, SOLVED_REPORTS = 0.8, 3
"""A task counts as solved once this many rows running have this success rate."""
_COUNTED_STEPS = 50_000
"""A row's counts reach no further back, because 100 long episodes can be most of a run."""


class Scoreboard:
    """How far a run has come, and how its latest episodes went."""

    def __init__(
        self, counts: Sequence[str], steps: int, recent: Iterable[Episode] = (), streak: int = 0
    ) -> None:
        self._counts, self.steps, self.recent = counts, steps, deque(recent, RECENT)
        self.streak = streak
        """For how many rows the success rate has been high enough, up to `SOLVED_REPORTS`."""

    def add(self, steps: int, episodes: Iterable[Episode]) -> dict[str, float]:
        """Count more steps and the episodes that ended in them, and give a row's first figures."""
        self.steps += steps
        self.recent.extend(episodes)
        row = {"steps": self.steps} | outcomes(self.recent)
        if self._counts:
            row |= tallies(latest(self.recent, _COUNTED_STEPS), self._counts)
        if not self.solved:
            high = row["episodes"] == RECENT and row["success_rate"] >= SOLVED_RATE
            self.streak = self.streak + 1 if high else 0
        return row

    @property
    def solved(self) -> bool:
        return self.streak == SOLVED_REPORTS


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


def by_stage(episodes: Sequence[Episode], stages: int) -> dict[str, float]:
    """The share of the episodes that met each stage, if there are several. NaN with no episode."""
    met = np.array([episode.stage for episode in episodes])
    shown = range(1, stages + 1) if stages > 1 else ()
    return {f"stage_{k}": float(np.mean(met >= k)) if episodes else np.nan for k in shown}
