"""Everything that is learned before PPO starts: scales, the clone and the predictor."""

from dataclasses import dataclass, field

import numpy as np

from appo._arrays import Floats
from appo._machine import Machine
from appo._settings import Settings
from appo.environment._arena import Actor, Arena
from appo.environment._problem import Problem
from appo.offline._actors import as_actor, random_actor, resolve_offline
from appo.offline._cloning import fit_clone
from appo.offline._datasets import read_demonstrations
from appo.offline._demonstrations import Demonstrations, Experience, record, replay
from appo.offline._forecasting import fit_predictor
from appo.policy._policy import OfflinePolicy, Policy
from appo.reward._lstm import LstmPredictor
from appo.reward._shaping import margin_scales

RANDOM_STEPS = 2048
_ENVS = 8
"""Few environments, so that a few thousand steps are whole episodes."""


@dataclass
class Prior:
    """What a run knows before its first update."""

    scales: Floats
    clone: Policy | None = None
    offline: OfflinePolicy | None = None
    """The frozen half of the mixture: the user's own object, or else the clone."""
    predictor: LstmPredictor | None = None
    steps: int = 0
    """The environment steps that it cost."""
    report: dict[str, float] = field(default_factory=dict)


def learn_prior(
    problem: Problem, settings: Settings, machine: Machine
) -> tuple[Prior, Experience, Experience | None]:
    """The prior, with the random play and the demonstrations that it came from."""
    rng = np.random.default_rng([settings.seed, 0, 1])

    def play(actor: Actor, steps: int) -> Demonstrations:
        count = min(_ENVS, settings.envs)
        with Arena.open(problem, count, rng, machine) as arena:
            return record(arena, actor, steps=max(min(steps, settings.steps // 4), count))

    wandering = play(random_actor(problem.actions, rng), RANDOM_STEPS)
    prior = Prior(margin_scales(problem, wandering.signals(problem)), steps=len(wandering))
    if not settings.uses_offline:
        return prior, replay(problem, wandering), None

    task = problem.task
    if task.demonstrations is not None:
        demonstrations = read_demonstrations(task.demonstrations, problem)
    else:
        offline = resolve_offline(task.offline)
        demonstrations = play(as_actor(offline, problem, rng), settings.offline_steps)
        prior.steps += len(demonstrations)
        if isinstance(offline, OfflinePolicy):
            prior.offline = offline
    experience = replay(problem, demonstrations)
    if settings.warm_start or settings.mixture != "none":
        prior.clone = Policy(problem, settings.hidden, settings.seed, machine.device)
        prior.report["clone_error"] = fit_clone(prior.clone, experience, rng)
        prior.offline = prior.offline or prior.clone
    if settings.predictor == "lstm":
        prior.predictor = LstmPredictor(problem, settings.seed)
        prior.report |= fit_predictor(prior.predictor, experience, rng)
    return prior, replay(problem, wandering), experience
