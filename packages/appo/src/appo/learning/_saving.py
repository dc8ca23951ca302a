"""A learner as a checkpoint, and back."""

import numpy as np

from appo._agent import stored_policy
from appo._machine import Machine
from appo._settings import Settings
from appo.environment._problem import Problem
from appo.learning._bound import Probe
from appo.learning._learner import Learner
from appo.offline._prior import Prior
from appo.policy._policy import Policy
from appo.reward._lstm import LstmPredictor
from appo.reward._referee import Episode
from appo.runs._checkpoint import Checkpoint, Header
from appo.runs._stored import Storable, restored
from appo.tasks._task import imported


def to_checkpoint(learner: Learner, seconds: float, progress_bytes: int) -> Checkpoint:
    problem, prior = learner.problem, learner.prior
    groups = {
        "policy": learner.policy.arrays(),
        "optimiser": learner.optimiser.arrays(),
        "run": {
            "scales": prior.scales,
            "recent": np.array([e[:-1] + e.counts for e in learner.recent]),
        },
    }
    if isinstance(learner.policy.offline, Policy):
        groups["clone"] = learner.policy.offline.arrays()
    elif isinstance(learner.policy.offline, Storable):
        groups["offline"] = learner.policy.offline.arrays()
    if learner.best is not None:
        groups["best"] = learner.best
    if learner.probe is not None:
        groups["probe"] = learner.probe._asdict()
    if isinstance(prior.predictor, LstmPredictor):
        groups["lstm"] = prior.predictor.arrays()
    elif isinstance(prior.predictor, Storable) and prior.predictor is not learner.policy.offline:
        groups["predictor"] = prior.predictor.arrays()
    header = Header(
        task=problem.task.describe(),
        observations=problem.observations,
        actions=problem.actions,
        episode_steps=problem.episode_steps,
        settings=learner.settings,
        steps=learner.steps,
        streak=learner.streak,
        seconds=seconds,
        progress_bytes=progress_bytes,
        report=prior.report,
    )
    return Checkpoint(header, groups)


def from_checkpoint(
    checkpoint: Checkpoint, problem: Problem, settings: Settings, machine: Machine
) -> Learner:
    header, groups = checkpoint.header, checkpoint.groups
    prior = Prior(groups["run"]["scales"], report=header.report)
    if "clone" in groups:
        prior.offline = stored_policy(checkpoint, "clone", problem, machine.device)
    elif settings.mixture != "none":
        prior.offline = restored(problem.task.offline, "offline", groups)
    if "lstm" in groups:
        prior.predictor = lstm = LstmPredictor(problem, settings.seed)
        lstm.load(groups["lstm"])
    elif settings.potential != "none" and problem.task.predictor is not None:
        own = restored(problem.task.predictor, "predictor", groups)
        is_both = "offline" in groups and own is imported(problem.task.offline, "offline")
        prior.predictor = prior.offline if is_both else own  # type: ignore[assignment]
    policy = stored_policy(checkpoint, "policy", problem, machine.device)
    learner = Learner(problem, settings, machine, prior, policy, header.steps, streak=header.streak)
    learner.best = groups.get("best")
    if "probe" in groups:
        learner.probe = Probe(**groups["probe"])
    learner.optimiser.load(groups["optimiser"])
    for row in groups["run"]["recent"].tolist():
        plain = len(row) - len(problem.task.counts)
        learner.recent.append(Episode(*row[:plain])._replace(counts=tuple(row[plain:])))
    return learner
