"""Undoing a relapse: the choice between a run's last policy and its best."""

from collections.abc import Callable

import numpy as np

from appo._arrays import Arrays
from appo.networks._network import Saved
from appo.play._figures import RECENT, outcomes
from appo.reward._referee import Episode


class BestPolicy:
    """Keeps the state that some `parts` had when the recent success rate was at its best."""

    def __init__(self, *parts: Saved) -> None:
        self._parts = parts
        self.kept: Arrays = {}
        """Their arrays, and that success rate."""
        self.report: dict[str, float] = {}

    def consider(self, success: float) -> None:
        if success > self.kept.get("success_rate", 0):
            self.kept = self._arrays() | {"success_rate": np.array(success)}

    def choose(self, success: float, test: Callable[[], list[Episode]]) -> None:
        """After a fall in the success rate, leave the parts in the better of the two states.

        The rate lags, so either may be much worse than it says. Fresh episodes decide.
        """
        if self.kept.get("success_rate", 0) <= success + np.sqrt(success * (1 - success) / RECENT):
            return
        last, by_last = self._arrays(), test()
        self._load(self.kept)
        by_best = test()
        if outcomes(by_last)["success_rate"] >= outcomes(by_best)["success_rate"]:
            self._load(last)
        self.report = {"selection_steps": sum(episode.steps for episode in by_last + by_best)}

    def _arrays(self) -> Arrays:
        return {name: array for part in self._parts for name, array in part.arrays().items()}

    def _load(self, arrays: Arrays) -> None:
        for part in self._parts:
            part.load(arrays)
