"""What is learned before PPO starts, and then frozen: scales, the clone and the predictor."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from appo._arrays import Floats, Groups
from appo._settings import Settings
from appo._setup import CLONE, Setup
from appo.environment._problem import Problem
from appo.play._figures import outcomes
from appo.policy._policy import Policy
from appo.policy._storing import Storable, restored
from appo.prior._cloning import fit_clone
from appo.prior._lstm import LstmPredictor, fit_predictor
from appo.prior._trials import Trials
from appo.reward._predictors import HoldLast, Predictor, task_predictor
from appo.reward._referee import Episode
from appo.runs._checkpoint import Checkpoint
from appo.tasks._task import imported


@dataclass(frozen=True)
class Prior:
    """What a run knows before its first update."""

    scales: Floats
    predictor: Predictor
    report: dict[str, float]
    """Figures for the summary."""
    clone: Policy | None = None
    trial: Sequence[Episode] = ()
    """The clone's fresh episodes."""

    @classmethod
    def learn(cls, setup: Setup, trials: Trials, rng: np.random.Generator) -> Self:
        """Fit what the settings ask for, and measure it."""
        problem, settings, machine = setup
        predictor, shown, clone = _predictor(problem, settings), trials.shown, None
        if shown is None:
            return cls(trials.scales, predictor, {})
        report: dict[str, float] = {"offline_dropped": int(trials.dropped)}
        if shown.source.lossy:
            report["offline_lossy"] = 1
        if shown.finished:
            report["offline_success_rate"] = outcomes(shown.finished)["success_rate"]
        trial: list[Episode] = []
        if settings.needs_clone:
            clone = Policy(problem, settings.hidden, settings.seed, machine.device)
            # Scales from the demonstrations alone would make every slip look enormous.
            clone.normaliser.observe(np.concatenate([shown.features, trials.random.features]))
            report["clone_error"] = fit_clone(clone, shown, rng)
            trial = setup.test(clone.actor, CLONE)
            report["clone_success_rate"] = outcomes(trial)["success_rate"]
        if isinstance(predictor, LstmPredictor):
            report |= fit_predictor(predictor, shown, rng)
        return cls(trials.scales, predictor, report, clone, trial)

    def groups(self, offline: object) -> Groups:
        """Its arrays. A predictor that is also the mixture's `offline` half is stored as that."""
        groups = {"run": {"scales": self.scales}}
        if isinstance(self.predictor, LstmPredictor):
            groups["lstm"] = self.predictor.network.arrays()
        elif isinstance(self.predictor, Storable) and self.predictor is not offline:
            groups["predictor"] = self.predictor.arrays()
        return groups

    @classmethod
    def restore(cls, setup: Setup, checkpoint: Checkpoint, offline: Any) -> Self:
        problem, groups = setup.problem, checkpoint.groups
        predictor = restored(_predictor(problem, setup.settings), "predictor", groups)
        if isinstance(predictor, LstmPredictor):
            predictor.build(len(groups["lstm"]["spread"])).load(groups["lstm"])
        elif "offline" in groups and predictor is imported(problem.task.offline, "offline"):
            predictor = offline
        return cls(groups["run"]["scales"], predictor, checkpoint.header.report)


def _predictor(problem: Problem, settings: Settings) -> Predictor:
    """The predictor that a run uses, before any weights of the run's are put in."""
    if settings.predictor == "lstm":
        return LstmPredictor(problem, settings.seed)
    return HoldLast() if settings.potential == "none" else task_predictor(problem.task)
