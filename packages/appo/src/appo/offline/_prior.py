"""What is learned before PPO starts, and then frozen: scales, the clone and the predictor."""

from dataclasses import dataclass, field

import numpy as np

from appo._arrays import Floats
from appo._machine import Machine
from appo._settings import Settings
from appo.environment._problem import Problem
from appo.offline._cloning import fit_clone
from appo.offline._demonstrations import replay
from appo.offline._evidence import Evidence
from appo.offline._forecasting import fit_predictor
from appo.play._evaluation import outcomes, play
from appo.policy._policy import OfflinePolicy, Policy
from appo.reward._lstm import LstmPredictor
from appo.reward._predictors import Predictor, own_predictor


@dataclass
class Prior:
    """What a run knows before its first update."""

    scales: Floats
    clone: Policy | None = None
    offline: OfflinePolicy | None = None
    """The frozen half of the mixture: the user's own object, or else the clone."""
    predictor: Predictor | None = None
    report: dict[str, float] = field(default_factory=dict)


def learn_prior(
    problem: Problem,
    settings: Settings,
    machine: Machine,
    evidence: Evidence,
    rng: np.random.Generator,
) -> Prior:
    """Fit what the settings ask for, and measure it."""
    prior = Prior(evidence.scales)
    if settings.potential != "none":
        prior.predictor = own_predictor(problem.task)
    if evidence.demonstrations is None:
        return prior
    lived = replay(problem, evidence.demonstrations)
    prior.report["offline_dropped"] = int(evidence.dropped)
    if evidence.demonstrations.lossy:
        prior.report["offline_lossy"] = 1
    if lived.finished:
        prior.report["offline_success_rate"] = outcomes(lived.finished)["success_rate"]
    if settings.needs_clone:
        clone = prior.clone = Policy(problem, settings.hidden, settings.seed, machine.device)
        # Scales from the demonstrations alone would make every slip look enormous.
        clone.normaliser.observe(np.concatenate([lived.features, evidence.features]))
        prior.report["clone_error"] = fit_clone(clone, lived, rng)
        prior.offline = clone if evidence.offline is None else evidence.offline
        # Nothing is learned from these episodes, so they have random numbers of their own.
        aside, count = np.random.default_rng([settings.seed, 0, 3]), settings.evaluation_episodes
        episodes = play(problem, clone.actor(aside), -(-count // 4), aside, machine)
        prior.report["clone_success_rate"] = outcomes(episodes)["success_rate"]
    if settings.predictor == "lstm":
        prior.predictor = lstm = LstmPredictor(problem, settings.seed)
        prior.report |= fit_predictor(lstm, lived, rng)
    return prior
