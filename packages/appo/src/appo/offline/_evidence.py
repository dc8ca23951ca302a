"""What is seen of a task before training: random play, and the offline policy's."""

from dataclasses import dataclass

import numpy as np

from appo._arrays import Floats
from appo._machine import Machine
from appo._settings import Settings
from appo.environment._problem import Problem
from appo.offline._actors import as_actor, resolve_offline
from appo.offline._datasets import read_demonstrations
from appo.offline._demonstrations import (
    TRIAL_ENVS,
    TRIAL_STEPS,
    Demonstrations,
    Recorder,
    random_play,
    replay,
)
from appo.play._arena import Arena
from appo.policy._policy import OfflinePolicy
from appo.reward._predictors import HoldLast
from appo.reward._shaping import Shaping, margin_scales

_LEAST_LEAD = 0.02


@dataclass
class Evidence:
    scales: Floats
    """The sizes of the predicates' margins under random play."""
    features: Floats
    """The states of that play."""
    steps: int
    """The environment steps that all this took."""
    demonstrations: Demonstrations | None = None
    offline: OfflinePolicy | None = None
    """The task's offline policy, if it can stand in the mixture as it is."""
    dropped: bool = False
    """Whether the screen found the demonstrations no better than random play."""


def gather_evidence(
    problem: Problem, settings: Settings, machine: Machine, rng: np.random.Generator
) -> Evidence:
    """Play at random, and then record or read the demonstrations if the settings use them."""
    task, count = problem.task, min(TRIAL_ENVS, settings.envs)
    trial, whole = (min(n, settings.steps // 4) for n in (TRIAL_STEPS, settings.offline_steps))
    wandering = random_play(problem, count, trial, rng, machine)
    scales = margin_scales(problem, wandering.signals(problem))
    evidence = Evidence(scales, replay(problem, wandering).features, len(wandering))
    if not settings.uses_offline:
        return evidence

    def fails_screen(shown: Demonstrations) -> bool:
        return bool(settings.screen) and not _beats_chance(problem, shown, wandering, scales)

    if task.demonstrations is not None:
        evidence.demonstrations = read_demonstrations(task.demonstrations, problem)
        evidence.dropped = fails_screen(evidence.demonstrations)
        return evidence
    offline = resolve_offline(task.offline)
    evidence.offline = offline if isinstance(offline, OfflinePolicy) else None
    with Arena.open(problem, count, rng, machine) as arena:
        recorder = Recorder(arena, as_actor(offline, problem, rng))
        first = recorder.until(min(trial, whole))
        evidence.dropped = fails_screen(first)
        evidence.demonstrations = first if evidence.dropped else recorder.until(whole)
    evidence.steps += len(evidence.demonstrations)
    return evidence


def _beats_chance(
    problem: Problem, shown: Demonstrations, wandering: Demonstrations, scales: Floats
) -> bool:
    """Whether the shown episodes earn more reward and guidance than random ones could have."""

    def scores(played: Demonstrations) -> tuple[Floats, Floats]:
        lived = replay(problem, played, Shaping(scales, 1.0, "none", True, HoldLast()))
        firsts = lived.steps == 0
        every = lived.returns(lived.rewards + lived.shaping, 1.0)[firsts]
        return every, every[lived.whole[firsts]] if lived.whole.any() else every

    # Those that were cut short may be a policy's best or may have earned too little yet, so it
    # gets the benefit of the doubt.
    own, by_chance = max(scores(shown), key=lambda totals: totals.mean()), scores(wandering)[1]
    error = by_chance.std() * np.sqrt(1 / len(own) + 1 / len(by_chance))
    return bool(own.mean() - by_chance.mean() > _LEAST_LEAD + 1.5 * error)
