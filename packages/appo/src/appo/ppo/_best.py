"""Keeping a solved task solved, and ending a run with its best policy."""

from collections import deque
from collections.abc import Callable

import numpy as np

from appo._arrays import Arrays
from appo.networks._network import Saved
from appo.play._figures import RECENT, SOLVED_RATE, Scoreboard, outcomes
from appo.reward._referee import Episode

TRIAL_EPISODES = 50
_REST = 4
"""How many times as long as a trial the learning between two trials is."""
_RELAPSE = 0.2
_LAG = 2 / 3
"""How long ago the recent episodes were played on average, as a share of all their steps."""
_PAST_STATES = 16


class BestPolicy:
    """Keeps the best state that some `parts` have had.

    The recent success rate lags the policy. So once the task is solved, the policy is held still
    from time to time, and only episodes that lie wholly in such a *trial* vouch for it.
    """

    def __init__(self, *parts: Saved) -> None:
        self._parts = parts
        self.kept: Arrays = {}
        """Their arrays, their figures, and whether those are a trial's."""
        self.report: dict[str, float] = {}
        self.begin()

    def begin(self) -> None:
        """Go on in new environments. Time is counted in the steps of one of them."""
        self._trial: list[Episode] | None = None
        self._clock = self._duration = 0
        self._past: deque[tuple[int, Arrays]] = deque()

    @property
    def vouched(self) -> float:
        """The kept state's success rate in its trial, or 0 if it has had none."""
        return float(self.kept["success_rate"]) if self.kept.get("tried") else 0.0

    @property
    def on_trial(self) -> bool:
        return self._trial is not None

    def follow(self, score: Scoreboard, length: int, ended: list[Episode], left: int) -> None:
        """After a rollout of this length, with `left` steps of each environment to come."""
        self._clock += length
        if not score.solved:
            self._consider(score)
        elif self._trial is not None:
            # To count from the first new episodes on would favour the short ones.
            if self._trial or self._clock - length >= max(e.steps for e in score.recent):
                self._trial += ended
            if len(self._trial) >= TRIAL_EPISODES:
                self.judge(outcomes(self._trial))
                self._trial, self._duration, self._clock = None, self._clock, 0
        else:
            rest = self._duration * (_REST if self.vouched >= SOLVED_RATE else 1)
            # The last trial is timed to end shortly before the budget does.
            closing = left <= 1.5 * self._duration < left + length
            if self._clock >= rest or closing:
                self._trial, self._clock = [], 0

    def _consider(self, score: Scoreboard) -> None:
        """Episodes yet to come count as failures. With no success, the furthest is the best."""
        success = sum(episode.success for episode in score.recent) / RECENT
        stages = sum(episode.stage for episode in score.recent) / RECENT
        # The figures are of an earlier state than this one, which may have drifted since.
        lag, past = _LAG * sum(episode.steps for episode in score.recent), self._past
        if not past or score.steps - past[-1][0] >= lag / _PAST_STATES:
            past.append((score.steps, self._arrays()))
        while len(past) > 1 and past[1][0] <= score.steps - lag:
            past.popleft()
        if (success, stages) > self._figures and self.vouched < SOLVED_RATE:
            self._keep(past[0][1], success, stages, tried=False)

    def judge(self, found: dict[str, float]) -> None:
        """Take in the `outcomes` of a trial of the present state."""
        if (success := found["success_rate"]) < self._figures[0] - _RELAPSE:
            self._load(self.kept)
            # A state that has had no trial is gone back to once: it may be no better.
            self.kept["success_rate"] = np.array(self.vouched)
        elif success >= self.vouched:
            self._keep(self._arrays(), success, found["stages_met"], tried=True)

    def choose(self, score: Scoreboard, test: Callable[[], list[Episode]]) -> None:
        """End a run: leave the parts in the state that was vouched for.

        Without one, and after a fall, fresh episodes decide between the last state and the best.
        """
        if self.vouched >= SOLVED_RATE:
            self._load(self.kept)
            self.report = {"vouched_success_rate": self.vouched}
            return
        figures = np.array(
            [(episode.success, episode.stage) for episode in score.recent] or [(0, 0)]
        )
        level = figures.mean(axis=0) + figures.std(axis=0) / np.sqrt(RECENT)
        if self._figures <= tuple(level):
            return
        last, by_last = self._arrays(), test()
        self._load(self.kept)
        by_best = test()
        if _rank(by_last) >= _rank(by_best):
            self._load(last)
        self.report = {"selection_steps": sum(episode.steps for episode in by_last + by_best)}

    @property
    def _figures(self) -> tuple[float, float]:
        return float(self.kept.get("success_rate", 0)), float(self.kept.get("stages_met", 0))

    def _keep(self, arrays: Arrays, success: float, stages: float, *, tried: bool) -> None:
        figures = {"success_rate": success, "stages_met": stages, "tried": tried}
        self.kept = arrays | {name: np.array(value) for name, value in figures.items()}

    def _arrays(self) -> Arrays:
        return {name: array for part in self._parts for name, array in part.arrays().items()}

    def _load(self, arrays: Arrays) -> None:
        for part in self._parts:
            part.load(arrays)


def _rank(episodes: list[Episode]) -> tuple[float, float]:
    found = outcomes(episodes)
    return found["success_rate"], found["stages_met"]
